"""The DAGs' readiness checks and path resolution."""

import datetime
import importlib
import os
import re
import sys

import pandas as pd
import pytest
import yaml
from deltalake import DeltaTable, write_deltalake
from helpers import ROOT, run_process, write_table

from recblend.config.base import to_flag_name
from recblend.config.commands import COMMANDS

pytestmark = pytest.mark.slow
ROW = pd.DataFrame({"user": [1]})
TODAY = datetime.datetime.now(datetime.UTC).date()


@pytest.fixture
def import_dag_module(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path_factory.getbasetemp() / "airflow-home"))
    monkeypatch.syspath_prepend(ROOT / "airflow_dags")
    return lambda name: importlib.import_module(f"recblend_airflow.{name}")


@pytest.fixture
def tables(import_dag_module):
    return import_dag_module("tables")


@pytest.fixture
def get_wait_reason(tables, tmp_path):
    return lambda name, *since: tables.get_wait_reason(f"file://{tmp_path}/{name}", *since)


def test_a_directory_needs_a_marker_newer_than_its_files(get_wait_reason, tmp_path):
    assert get_wait_reason("t/dt=a") == "it does not exist"
    file = write_table(tmp_path / "t/dt=a/part-0.parquet", ROW)
    assert get_wait_reason("t/dt=a/part-0.parquet") is None
    assert "no _SUCCESS" in get_wait_reason("t/dt=a")
    (tmp_path / "t/_SUCCESS").touch()
    assert get_wait_reason("t/dt=a") is None
    (tmp_path / "t/_temporary").mkdir()
    assert "still writing" in get_wait_reason("t/dt=a")
    os.utime(tmp_path / "t/_SUCCESS", (0, 0))
    assert "no _SUCCESS" in get_wait_reason("t/dt=a")
    (file.parent / "_SUCCESS").touch()
    assert get_wait_reason("t/dt=a") is None


def test_tables_that_spark_partitioned_or_column_mapped(get_wait_reason, spark, tmp_path):
    rows = spark.sql("select 1 user, 'a' dt").write.partitionBy("dt")
    rows.parquet(str(tmp_path / "plain"))
    mapped = rows.format("delta").option("delta.columnMapping.mode", "name")
    mapped.save(str(tmp_path / "mapped"))
    for name in ("plain", "mapped"):
        assert get_wait_reason(f"{name}/dt=a") is None
        assert get_wait_reason(f"{name}/dt=b")


def test_a_delta_partition_counts_while_the_log_has_its_rows(get_wait_reason, tmp_path):
    write_deltalake(tmp_path / "t", ROW.assign(dt=datetime.date(2027, 1, 1)), partition_by="dt")
    write_table(tmp_path / "t/dt=2027-01-02/uncommitted.parquet", ROW)
    assert get_wait_reason("t/dt=2027-01-01") is None
    assert get_wait_reason("t/dt=2027-01-02") == "it has no rows"
    DeltaTable(tmp_path / "t").delete("dt = '2027-01-01'")
    assert get_wait_reason("t/dt=2027-01-01") == "it has no rows"
    assert get_wait_reason("t@v0") is None


def test_an_undated_delta_table_must_be_fresh(get_wait_reason, tmp_path):
    write_deltalake(tmp_path / "t", ROW)
    write_deltalake(tmp_path / "t", ROW, mode="append")
    assert get_wait_reason("t", TODAY) is None
    for commit in (tmp_path / "t/_delta_log").glob("*.json"):  # both go back to 1970
        commit.write_text(re.sub(r'"timestamp":\d+', '"timestamp":1', commit.read_text()))
    DeltaTable(tmp_path / "t").optimize.compact()
    assert "not been written" in get_wait_reason("t", TODAY)
    assert get_wait_reason("t@v0", TODAY) is None


def test_a_backfill_never_sees_a_later_blend(tables, tmp_path):
    for day in (1, 8, 15):
        (tmp_path / f"2027-01-{day:02}.yaml").touch()
    directory = f"file://{tmp_path}"
    blends = [tables.find_latest_blend(directory, datetime.date(2027, 1, day)) for day in (1, 8, 9)]
    assert blends == [None, f"{directory}/2027-01-01.yaml", f"{directory}/2027-01-08.yaml"]


@pytest.mark.parametrize(
    ("engine", "prefix"), [("spark", "hdfs://namenode:8020"), ("duckdb", "file://")]
)
def test_paths_mean_to_airflow_what_they_mean_to_the_job(
    import_dag_module, tmp_path, monkeypatch, engine, prefix
):
    (tmp_path / "core-site.xml").write_text(
        "<configuration><property><name>fs.defaultFS</name><value>hdfs://namenode:8020/</value>"
        "</property></configuration>"
    )
    tune = {"truth": "conf/sample/truth.csv", "blends": "/blends", "options": {"seen": "/log"}}
    raw_settings = {"start-date": "2027-01-01", "engine": engine, "tune": tune}
    (tmp_path / "dags.yaml").write_text(yaml.safe_dump(raw_settings))
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    monkeypatch.setenv("RECBLEND_AIRFLOW_CONFIG", str(tmp_path / "dags.yaml"))
    section = import_dag_module("settings").load_settings().tune
    assert (section.blends, section.options["seen"]) == (f"{prefix}/blends", [f"{prefix}/log"])
    assert section.truth == f"file://{ROOT}/conf/sample/truth.csv"


def test_path_options_follow_the_option_models(import_dag_module):
    settings = import_dag_module("settings")
    for command in ("ensemble", "tune", "negatives"):
        for name, field in COMMANDS[command].model_fields.items():
            if name != "inputs" and "Input" in str(field.annotation):
                assert to_flag_name(name) in settings.PATH_OPTIONS
    assert {"config", "report"} <= settings.PATH_OPTIONS
    options = {"seen": ["a,b", "c"], "metrics": ["ndcg", "recall"], "conf": {"x": 1, "y": 2}}
    flags = " ".join(import_dag_module("arguments").format_flags(options, TODAY))
    assert flags == "--seen=a,b --seen=c --metrics=ndcg,recall --conf=x=1 --conf=y=2"


@pytest.mark.spark
def test_the_sensor_reaches_hadoop_paths_with_the_jobs_settings(tmp_path):
    """A viewfs mount of a local directory replaces HDFS. The task starts its own JVM."""
    for name in ("ready/dt=a", "unmarked"):
        write_table(tmp_path / name / "part-0.parquet", ROW)
    (tmp_path / "ready/_SUCCESS").touch()
    (tmp_path / "2027-01-01.yaml").touch()
    conf = {"spark.hadoop.fs.viewfs.mounttable.main.link./data": tmp_path.as_uri()}
    settings = {"start-date": "2027-01-01", "spark": {"conf": conf}}
    (tmp_path / "dags.yaml").write_text(yaml.safe_dump(settings))
    script = """
import datetime, os
from recblend_airflow import tables
environment, root = dict(os.environ), "viewfs://main/data"
assert tables.get_wait_reason(f"{root}/ready/dt=a") is None
assert tables.get_wait_reason(f"{root}/ready/dt=b") == "it does not exist"
assert "no _SUCCESS" in tables.get_wait_reason(f"{root}/unmarked")
assert tables.find_latest_blend(root, datetime.date(2027, 1, 2)) == f"{root}/2027-01-01.yaml"
assert os.environ == environment
"""
    environment = os.environ | {
        "AIRFLOW_HOME": str(tmp_path / "home"),
        "RECBLEND_AIRFLOW_CONFIG": str(tmp_path / "dags.yaml"),
    }
    run_process(sys.executable, "-c", script, cwd=ROOT / "airflow_dags", env=environment)


def test_an_azure_container_is_not_a_connection_id(import_dag_module):
    is_hadoop_url = import_dag_module("hadoop").is_hadoop_url
    assert is_hadoop_url("abfss://container@account.example/recs")
    assert is_hadoop_url("hdfs://namenode:8020/recs")
    assert not is_hadoop_url("abfs://connection@container/recs")
    assert not is_hadoop_url("gs://connection@bucket/recs")


def test_a_typed_partition_is_ready_in_any_spelling(get_wait_reason, tmp_path):
    write_deltalake(tmp_path / "t", ROW.assign(hour=2), partition_by="hour")
    assert get_wait_reason("t/hour=02") is None
    assert get_wait_reason("t/hour=1.9") == get_wait_reason("t/hour=noon") == "it has no rows"
