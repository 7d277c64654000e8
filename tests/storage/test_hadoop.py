"""Paths that only Hadoop can reach. A viewfs mount of a local directory stands for HDFS."""

import json
import os

import pandas as pd
import pytest
from deltalake import write_deltalake
from helpers import QUICK_JVM, SAMPLE, SAMPLE_MODELS, on_spark, run_process, submit_job, write_table


def build_mount_settings(name, directory):
    return {f"fs.viewfs.mounttable.{name}.link./data": directory.as_uri()}


@pytest.fixture
def disk(tmp_path):
    directory = tmp_path / "disk"
    write_table(directory / "als.csv", pd.read_csv(SAMPLE_MODELS[0]))
    write_table(directory / "ease" / "dt=1" / "part-0.parquet", pd.read_csv(SAMPLE_MODELS[1]))
    (directory / "blend.yaml").write_text("method: rrf\nk: 3\n")
    return directory


@pytest.fixture
def remote(spark, disk, tmp_path):
    """The URL of `disk` in the suite's session."""
    name = tmp_path.name.replace("_", "")
    for key, value in build_mount_settings(name, disk).items():
        spark.sparkContext._jsc.hadoopConfiguration().set(key, value)
    return f"viewfs://{name}/data"


@on_spark
def test_tables_and_a_recipe_are_read_and_outputs_replaced(run_command, remote, disk):
    models = f"{remote}/a*.csv {remote}/ease/dt=1 --overwrite"
    gate = f"--previous {remote}/top --min-overlap 0.5"
    first = run_command(
        f"ensemble {models} --config {remote}/blend.yaml --output {remote}/top {gate}"
    )
    assert (first["method"], first["rows"], first["previous"]) == ("rrf", 900, None)
    run_command(f"ensemble {models} -k 2 --output {remote}/top")
    assert len(pd.read_parquet(disk / "top")) == 600
    (disk / "top.csv").write_text("old")
    run_command(f"ensemble {remote}/top --output {remote}/top.csv --overwrite")
    assert len(pd.read_csv(disk / "top.csv")) == 600
    assert not [name for name in os.listdir(disk) if name.endswith(".recblend")]


@on_spark
def test_an_unknown_file_system_is_explained(run_command):
    assert "nowhere" in run_command("ensemble --config nowhere://a/b.yaml", code=2)
    assert "lacks the JARs" in run_command("ensemble nowhere://a/b --output top", code=2)


def settings(disk):
    actual = build_mount_settings("main", disk) | {"fs.defaultFS": "viewfs://main/"}
    return [f"--conf=spark.hadoop.{key}={value}" for key, value in actual.items()]


@pytest.mark.slow
@pytest.mark.spark
def test_a_command_finds_delta_and_its_recipe_on_the_default_file_system(disk, tmp_path):
    write_deltalake(disk / "delta", pd.read_csv(SAMPLE_MODELS[0]))
    arguments = "/data/delta", "--config", "/data/blend.yaml", "--output", "/data/top", "--json"
    quick = f"--conf=spark.driver.extraJavaOptions={QUICK_JVM[1]}"
    done = run_process("recblend", "ensemble", *arguments, *settings(disk), quick, cwd=tmp_path)
    assert json.loads(done.stdout)["output"] == "viewfs://main/data/top"
    assert not done.stderr
    assert len(pd.read_parquet(disk / "top")) == 900


@pytest.mark.slow
@pytest.mark.spark
def test_a_submitted_driver_reads_a_remote_recipe(disk, tmp_path):
    arguments = (SAMPLE / "als.csv").as_uri(), "--config", "viewfs://main/data/blend.yaml"
    actual = submit_job(
        "ensemble", *arguments, "--output", "/data/top", spark=settings(disk), cwd=tmp_path
    )
    assert (actual["method"], actual["rows"]) == ("rrf", 900)
