"""recblend outside the suite's session: installed, submitted, with Comet and over Connect."""

import json
import os
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import (
    QUICK_JVM,
    ROOT,
    SAMPLE,
    SAMPLE_MODELS,
    collect_rows,
    read_delta,
    run_process,
    write_table,
)
from servers import create_worker_environment

from recblend import cli
from recblend.backends.request import parse_properties
from recblend.backends.spark import delta, launch

pytestmark = pytest.mark.slow
QUICK_JVM_FLAGS = "--conf", f"spark.driver.extraJavaOptions={QUICK_JVM[1]}"


@pytest.fixture(autouse=True)
def expected(tmp_path, monkeypatch):
    """The embedded engine's blend of the sample."""
    monkeypatch.chdir(tmp_path)
    assert cli.run(["ensemble", *map(str, SAMPLE_MODELS), "--output", "expected"]) == 0
    return collect_rounded_rows(pd.read_parquet("expected"))


def collect_rounded_rows(blend):
    return collect_rows(blend.round(9))


def test_installed_from_git_and_run_without_java(expected, tmp_path):
    python, source = create_worker_environment(tmp_path / "env"), tmp_path / "source"
    for name in ("lib", "conf/spark"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=ignore)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    for arguments in ("init", "add .", "-c user.name=t -c user.email=t@localhost commit -m t"):
        run_process("git", *arguments.split(), cwd=source)
    run_process(python, "-m", "pip", "wheel", "--no-deps", f"git+{source.as_uri()}")
    run_process(python, "-m", "pip", "install", "--no-deps", *tmp_path.glob("*.whl"))
    flags = "--output", "top", "--format", "delta", "--report", "r.html"
    no_java = os.environ | {"PATH": str(python.parent), "JAVA_HOME": str(tmp_path)}
    process = run_process(
        python.with_name("recblend"), "ensemble", *SAMPLE_MODELS, *flags, env=no_java
    )
    assert process.stdout.startswith("Wrote 3,000 rows for 300 users")
    assert collect_rounded_rows(read_delta("top")) == expected
    # The wheel needs the contents of fast.properties, which the checkout has as a symbolic link.
    (properties,) = (tmp_path / "env").rglob("recblend/backends/spark/fast.properties")
    assert properties.read_text() == (ROOT / "conf" / "spark" / "fast.properties").read_text()


@pytest.mark.spark
def test_spark_submit_without_delta_gives_the_command(tmp_path):
    arguments = (
        ROOT / "jobs" / "ensemble.py",
        SAMPLE_MODELS[0],
        "--output",
        "top",
        "--format",
        "delta",
    )
    process = run_process("spark-submit", *QUICK_JVM, *arguments, code=2, cwd=tmp_path)
    assert f"spark-submit --packages {delta.get_package()} {arguments[0]}" in process.stderr
    assert not process.stdout


@pytest.mark.spark
def test_comet_gives_the_same_rows_and_errors(expected):
    Path("events").mkdir()
    flags = ["--output", "top", "--comet", "--json", *QUICK_JVM_FLAGS]
    for setting in ("enabled=true", "compress=false", f"dir={Path('events').resolve().as_uri()}"):
        flags += ["--conf", f"spark.eventLog.{setting}"]
    process = run_process("recblend", "ensemble", *SAMPLE_MODELS, *flags)
    event_logs = [path.read_bytes() for path in Path("events").rglob("*") if path.is_file()]
    assert any(b'"nodeName":"Comet' in log for log in event_logs), "no operator ran in Comet"
    assert json.loads(process.stdout)["missing_users"] == {"als": 0, "ease": 0, "lightgcn": 0}
    assert collect_rounded_rows(pd.read_parquet("top")) == expected
    table = pd.concat([pd.read_csv(SAMPLE_MODELS[0])] * 2, ignore_index=True)
    table.loc[len(table) - 1, "score"] = float("inf")
    arguments = write_table("bad.parquet", table), "--output", "other", "--comet", *QUICK_JVM_FLAGS
    assert (
        "bad: the score is infinite"
        in run_process("recblend", "ensemble", *arguments, code=2).stderr
    )


def test_properties_files_match_the_command():
    def read_properties(name):
        return parse_properties((ROOT / "conf" / "spark" / f"{name}.properties").read_text())

    assert read_properties("comet") == launch.COMET_SETTINGS
    assert read_properties("delta") == {"spark.jars.packages": delta.get_package()}


CONNECT_SCRIPT = """
import json, sys, pandas as pd, recblend
from pyspark.sql import SparkSession
settings = {"spark.connect.grpc.binding.address": "127.0.0.1", "spark.ui.enabled": "false"}
settings |= {"spark.sql.shuffle.partitions": 2, "spark.driver.extraJavaOptions": sys.argv[2]}
spark = SparkSession.builder.config(map=settings).remote("local[2]").getOrCreate()
assert "connect" in type(spark).__module__
read = lambda name: spark.createDataFrame(pd.read_csv(f"{sys.argv[1]}/{name}.csv"))
models, log, truth = {n: read(n) for n in ("als", "ease", "lightgcn")}, read("log"), read("truth")
recblend.ensemble(models).write.parquet("top")
recblend.sample_negatives(log).write.parquet("drawn")
print(json.dumps({
    "recall": recblend.evaluate(models, truth, metrics="recall").loc["als", "recall@10"],
    "overlap": recblend.overlap(models, truth)["recall"]["als"],
    "tuned": recblend.tune(models, truth, method="rrf", depth=10).summary["singles"]["als"],
    "rows": sum(part.count() for part in recblend.split(log)) - log.count(),
}))
"""


@pytest.mark.spark
def test_library_over_spark_connect(expected):
    assert cli.run(["negatives", str(SAMPLE / "log.csv"), "--output", "local"]) == 0
    result = json.loads(
        run_process(sys.executable, "-c", CONNECT_SCRIPT, SAMPLE, QUICK_JVM[1]).stdout
    )
    assert result["recall"] == pytest.approx(result["overlap"]) == pytest.approx(result["tuned"])
    assert result["rows"] == 0
    assert collect_rounded_rows(pd.read_parquet("top")) == expected
    assert collect_rows(pd.read_parquet("drawn")) == collect_rows(pd.read_parquet("local"))
