"""Each DAG through `dag.test()`, from a copy of the DAG directory outside the checkout."""

import json
import sys

import pandas as pd
import pytest
import yaml
from airflow_home import AirflowHome, read_example_settings
from deltalake import DeltaTable
from helpers import QUICK_JVM, SAMPLE, SAMPLE_MODELS, read_delta, write_table

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return AirflowHome.create(tmp_path_factory.mktemp("airflow"))


@pytest.fixture
def data(tmp_path):
    """On the 10th ease lacks most users, and on the 11th all items are new."""
    directory = tmp_path / "a $(b) {{ c }}"  # text that a shell or a template would expand
    for model in SAMPLE_MODELS[:2]:
        for day in ("01", "08", "09", "10", "11"):
            table = pd.read_csv(model)
            table = table[:200] if (model.stem, day) == ("ease", "10") else table
            table = table.assign(item=table.item + 10_000) if day == "11" else table
            file = write_table(
                directory / model.stem / f"dt=2027-01-{day}" / "part-0.parquet", table
            )
            (file.parent / "_SUCCESS").touch()
    truth = pd.read_csv(SAMPLE / "truth.csv")
    log = {"01": truth.assign(user=901), "02": truth, "08": truth.assign(user=902)}
    for day, rows in log.items():
        write_table(directory / "log" / f"dt=2027-01-{day}" / "part-0.parquet", rows)
    return directory


@pytest.fixture
def settings(data):
    values = read_example_settings()
    values["spark"]["conf"] = {"spark.driver.extraJavaOptions": QUICK_JVM[1]}
    values["models"] = {name: f"{data}/{name}/dt={{day}}" for name in ("als", "ease")}
    values["blend"]["output"] = f"{data.parent}/top"
    values["tune"] |= {"truth": f"{data}/log/dt={{days}}", "blends": f"{data}/blends"}
    values["tune"]["options"]["method"] = "rrf"
    values["negatives"] |= {"log": str(SAMPLE / "log.csv"), "output": f"{data}/negatives"}
    return values


def read_commit_options(table):
    history = reversed(list(DeltaTable(table).history()))
    return [json.loads(commit["userMetadata"])["options"] for commit in history]


def test_days_of_tuning_blending_and_failed_gates(home, data, settings):
    runs, log = home.run(
        settings | {"plan": "sql"},
        ("tune", "2027-01-08", None),
        ("blend", "2027-01-08", None),
        ("blend", None, {"day": "2027-01-09"}),
        ("blend", "2027-01-10", None),
        ("blend", "2027-01-11", None),
        ("blend", None, {"day": "2027-01-11", "accept_change": True}),
    )
    states = [state for state, _ in runs]
    assert states == [*["success"] * 3, "failed", "failed", "success"], log[-5000:]
    assert ["ensemble", "failed", 1] in runs[3][1]
    assert ["ensemble", "failed", 1] in runs[4][1]
    assert "ease covers 10 of 300 users" in log
    assert "overlap the previous ones by 0.00%, below --min-overlap 0.1" in log
    assert yaml.safe_load((data / "blends/2027-01-08.yaml").read_text())["tuning"]["users"] == 300
    rows = read_delta(data.parent / "top").groupby("dt").size().to_dict()
    assert rows == {f"2027-01-{day}": 3000 for day in ("08", "09", "11")}
    first, second, _ = read_commit_options(data.parent / "top")
    assert (first["method"], second["method"]) == ("borda", "rrf")
    assert first["plan"] == second["plan"] == "sql"
    assert "previous" not in first
    assert second["previous"]["path"].endswith("top/dt=2027-01-08")


def test_tuning_uses_the_earlier_windows_that_exist(home, data, settings):
    truth = pd.read_csv(SAMPLE / "truth.csv")
    write_table(data / "log/dt=2027-01-14/part-0.parquet", truth[truth.user <= 100])
    runs, log = home.run(settings, ("tune", "2027-01-15", None))
    assert runs[0][0] == "success", log[-5000:]
    assert "Tuning on the lists of 2027-01-01, 2027-01-08" in log
    tuning = yaml.safe_load((data / "blends/2027-01-15.yaml").read_text())["tuning"]
    assert tuning["users"] == 300 + truth[truth.user <= 100].user.nunique()


def test_negatives_have_a_partition_for_each_epoch(home, data, settings):
    runs, log = home.run(settings, ("negatives", None, None))
    assert runs == [["success", [["negatives", "success", 1]] * 2]], log[-5000:]
    first, second = (pd.read_parquet(data / f"negatives/epoch={epoch}") for epoch in (0, 1))
    assert len(first) == len(second) == 5 * len(pd.read_csv(SAMPLE / "log.csv"))
    assert sorted(first.item) != sorted(second.item)


@pytest.mark.spark
def test_settings_without_an_engine_submit_to_spark(home, data, settings):
    del settings["engine"]
    (data / "blends").mkdir()
    (data / "blends" / "2027-01-08.yaml").write_text("method: rrf")
    runs, log = home.run(
        settings,
        ("blend", "2027-01-09", None),
        AIRFLOW_CONN_SPARK_DEFAULT='{"conn_type":"spark","host":"local[2]"}',
    )
    assert runs[0][0] == "success", log[-5000:]
    assert len(read_delta(data.parent / "top")) == 3000
    (options,) = read_commit_options(data.parent / "top")
    assert (options["engine"], options["method"]) == ("spark", "rrf")


#: A fake spark-submit that prints Spark's output when a driver on YARN exits with 3.
FAKE_SPARK_SUBMIT = """
import json, pathlib, sys
pathlib.Path(__file__).with_name("called.json").write_text(json.dumps(sys.argv))
print("ERROR Client: Application diagnostics message: User application exited with status 3")
print('Exception in thread "main" org.apache.spark.SparkException: '
      "Application application_1_0001 finished with failed status")
sys.exit(1)
"""


def test_yarn_cluster_mode_gets_the_recipe_and_does_not_retry_the_gate(home, data, settings):
    (data / "blends").mkdir()
    (data / "blends" / "2027-01-08.yaml").write_text("method: rrf")
    program = data.parent / "spark-submit"
    program.write_text(f"#!{sys.executable}{FAKE_SPARK_SUBMIT}")
    program.chmod(0o700)
    connection = {"conn_type": "spark", "host": "yarn", "extra": {"deploy-mode": "cluster"}}
    runs, log = home.run(
        settings | {"engine": "spark"},
        ("blend", "2027-01-09", None),
        AIRFLOW_CONN_SPARK_DEFAULT=json.dumps(connection),
        PATH=f"{data.parent}:{home.environment['PATH']}",
    )
    assert ["ensemble", "failed", 1] in runs[0][1], log[-5000:]
    arguments = json.loads((data.parent / "called.json").read_text())
    assert "spark.yarn.maxAppAttempts=1" in arguments
    assert f"--config=file://{data}/blends/2027-01-08.yaml" in arguments
