"""A real master with two workers, on which recblend is not installed."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import pyspark
import pytest
from helpers import QUICK_JVM, ROOT, SAMPLE, SAMPLE_MODELS, collect_rows, run_process
from servers import create_worker_environment, find_free_port, start_process

import recblend

pytestmark = [pytest.mark.slow, pytest.mark.spark]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    environment = os.environ | {
        "PYSPARK_PYTHON": str(create_worker_environment(directory / "env")),
        "SPARK_DAEMON_JAVA_OPTS": QUICK_JVM[1],
        "SPARK_HOME": str(Path(pyspark.__file__).parent),
        "SPARK_SCALA_VERSION": "2.13",
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
    }
    environment.pop("PYTHONPATH", None)
    port = find_free_port()
    url = f"spark://127.0.0.1:{port}"

    def start_daemon(name, *flags):
        arguments = (
            f"org.apache.spark.deploy.{name}",
            "--host",
            "127.0.0.1",
            "--webui-port",
            0,
            *flags,
        )
        return start_process("spark-class", *arguments, env=environment)

    def start_worker(name):
        flags = "--cores", 1, "--memory", "1g", "--work-dir", directory / name, url
        return start_daemon("worker.Worker", *flags)

    flags = [*QUICK_JVM, "--master", url, "--conf", "spark.driver.host=127.0.0.1"]
    flags += ["--conf", "spark.ui.enabled=false", "--conf", "spark.sql.shuffle.partitions=2"]
    flags += ["--conf", f"spark.executor.extraJavaOptions={QUICK_JVM[1]}"]
    with (
        start_daemon("master.Master", "--port", port),
        start_worker("one") as first,
        start_worker("two") as second,
    ):
        yield SimpleNamespace(flags=flags, environment=environment, workers=[first, second])


@pytest.mark.parametrize("plan", ["sql", "vectorized"])
def test_a_killed_executor_changes_no_row(cluster, tmp_path, plan):
    """The driver lacks recblend too, and takes it from the zip file."""
    run_process("make", "package", f"DIST={tmp_path}", cwd=ROOT)
    arguments = (
        *cluster.flags,
        "--py-files",
        tmp_path / "recblend.zip",
        ROOT / "jobs" / "ensemble.py",
    )
    # With text ids, the vectorized plan's first shuffle is that of the packed lists.
    paths = [tmp_path / f"{model.stem}.parquet" for model in SAMPLE_MODELS]
    for model, path in zip(SAMPLE_MODELS, paths, strict=True):
        pd.read_csv(model, dtype={"user": str}).to_parquet(path)
    arguments = "spark-submit", *arguments, *paths, "--plan", plan, "--output", tmp_path / "top"
    job, executors = subprocess.Popen(list(map(str, arguments)), env=cluster.environment), []
    while job.poll() is None and not (
        executors := _find_executors_with_shuffle_files(cluster.workers)
    ):
        time.sleep(0.1)
    executors[0].kill()
    assert job.wait(300) == 0
    expected = recblend.ensemble(paths)
    assert collect_rows(pd.read_parquet(tmp_path / "top").round(9)) == collect_rows(
        expected.round(9)
    )


def _find_executors_with_shuffle_files(workers):
    executors = []
    for executor in (child for parent in workers for child in parent.children()):
        try:
            directory = executor.environ().get("SPARK_EXECUTOR_DIRS")
        except psutil.Error:
            continue
        if directory and any(
            files and files[0].startswith("shuffle") for _, _, files in os.walk(directory)
        ):
            executors.append(executor)
    return executors


LIBRARY_SCRIPT = """
import json, sys, recblend
from pyspark.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
read = lambda name: spark.read.csv(f"{sys.argv[1]}/{name}.csv", header=True, inferSchema=True)
models = {name: read(name) for name in ("als", "ease")}
drawn = recblend.sample_negatives(read("log")).collect()
tuned = recblend.tune(models, read("truth"), method="rrf", depth=10)
print(json.dumps({"drawn": sorted(map(list, drawn)), "singles": tuned.summary["singles"]}))
"""


def test_the_library_ships_its_code_to_the_workers(cluster, tmp_path):
    (tmp_path / "program.py").write_text(LIBRARY_SCRIPT)
    environment = cluster.environment | {"PYSPARK_DRIVER_PYTHON": sys.executable}
    process = run_process(
        "spark-submit", *cluster.flags, tmp_path / "program.py", SAMPLE, env=environment
    )
    result = json.loads(process.stdout.splitlines()[-1])
    negatives = recblend.sample_negatives(SAMPLE / "log.csv")
    assert list(map(tuple, result["drawn"])) == collect_rows(negatives)
    models = {model.stem: model for model in SAMPLE_MODELS[:2]}
    tuned = recblend.tune(models, SAMPLE / "truth.csv", method="rrf", depth=10)
    assert result["singles"] == pytest.approx(tuned.summary["singles"])
