"""The embedded engine on an S3 server that fails requests, and runs that race there."""

import datetime
import importlib

import pandas as pd
import pytest
import s3_faults
import servers
from helpers import ROOT, SAMPLE, SAMPLE_MODELS, embedded, make_scores, write_table
from s3_faults import read_items

import recblend
from recblend.backends.duckdb import delta
from recblend.storage import paths, s3
from recblend.tables.writers.table_output import TableOutput

pytestmark = [pytest.mark.slow, embedded]


@pytest.fixture(scope="module")
def server():
    with (
        servers.start_s3_server() as (client, direct),
        servers.start_fault_proxy(direct) as (proxy, proxied),
    ):
        yield client, proxy, proxied


@pytest.fixture
def client(server):
    return server[0]


@pytest.fixture(autouse=True)
def proxy(server, run_command, monkeypatch):
    for name, value in server[2].items():
        monkeypatch.setenv(name, value)
    for item in (1, 2):
        write_table(f"{item}.csv", make_scores([(1, item, 1.0)]))
    server[1].set_fault()
    return server[1]


def list_keys(client, prefix):
    objects = client.list_objects_v2(Bucket="recs", Prefix=prefix).get("Contents", [])
    return [entry["Key"] for entry in objects if not entry["Key"].endswith("/")]


@pytest.mark.parametrize(("name", "is_outage"), [("seen", False), ("parquet", True)])
def test_any_failed_request_leaves_the_old_or_new_output(client, proxy, name, is_outage):
    """`benchmarks/faults.py requests` runs every scenario."""
    assert s3_faults.fail_each_request(client, proxy, name, is_outage) > 20


@pytest.mark.parametrize(("status", "path"), [(503, "log"), (403, "log"), (403, "l*/*/*.csv")])
def test_an_unreadable_partition_is_not_empty(
    run_command, client, proxy, monkeypatch, status, path
):
    for day in (1, 2):
        client.upload_file(f"{day}.csv", "recs", f"log/dt={day}/part.csv")
    proxy.set_fault(lambda _, request: "dt=2" in request.replace("%3D", "="), status)
    message = run_command(f"ensemble 2.csv --seen s3://recs/{path} --output top", code=2)
    assert "AWS Error" in message


def test_an_unreadable_delta_file_is_explained(run_command, proxy):
    run_command("ensemble 1.csv --format delta --output s3://recs/denied")
    proxy.set_fault(lambda _, request: request.startswith("GET /recs/denied/part-"))
    assert "cannot be read" in run_command("ensemble s3://recs/denied --output top", code=2)


def test_a_failed_parquet_publish_is_rolled_back(run_command, client, proxy):
    proxy.set_fault(lambda _, request: request.startswith("PUT /recs/rollback/part-"))
    run_command("ensemble 1.csv --output s3://recs/rollback", code=2)
    assert list_keys(client, "rollback/") == []


@pytest.mark.parametrize(
    ("name", "flags", "commit"),
    [("half", "", "_SUCCESS"), ("orphan", "--format delta --partition dt=1", "_delta_log/0")],
)
def test_uncommitted_files_are_no_table(run_command, client, proxy, name, flags, commit):
    url = f"s3://recs/{name}"
    output = f"--output {url} {flags} --previous {url}{'/dt=1' if flags else ''}"
    failing_requests = f"PUT /recs/{name}/{commit}", "DELETE", "POST /recs?delete"
    proxy.set_fault(lambda _, request: request.startswith(failing_requests))
    run_command("ensemble 1.csv", output, code=2)
    proxy.set_fault()
    (data_file,) = (key for key in list_keys(client, f"{name}/") if key.endswith(".parquet"))
    directory = f"s3://recs/{data_file.rpartition('/')[0]}"
    for path in (url, directory, f"{directory}/*.parquet"):
        assert "is incomplete" in run_command(f"ensemble {path} --output back", code=2)
    assert run_command("ensemble 2.csv", output)["previous"] is None
    assert read_items(url) == [2]
    assert not list_keys(client, f"{name}/_recblend.incomplete")


def test_an_interrupted_split_is_replaced_whole(run_command, proxy):
    words = "split", SAMPLE / "log.csv", "--output s3://recs/parts"
    failing_requests = "PUT /recs/parts/train/_SUCCESS", "DELETE"
    proxy.set_fault(lambda _, request: request.startswith(failing_requests))
    run_command(*words, code=2)
    proxy.set_fault()
    assert "is incomplete" in run_command("split s3://recs/parts/train --output again", code=2)
    run_command(*words)
    row_count = 0
    for part in ("train", "valid", "test"):
        with paths.resolve_s3_path(f"s3://recs/parts/{part}/part-00000.parquet").open() as file:
            row_count += len(pd.read_parquet(file))
    assert row_count == len(pd.read_csv(SAMPLE / "log.csv"))


@pytest.mark.parametrize(
    ("owner", "function", "output"),
    [
        (TableOutput, "stage_tables", "race1"),
        (delta, "commit_rows", "race2 --format delta"),
        (delta, "_make_reader", "race3/dt=1 --format delta"),
    ],
)
def test_one_of_two_runs_creates_a_table(run_command, monkeypatch, owner, function, output):
    original = getattr(owner, function)

    def run_competitor_first(*arguments):
        monkeypatch.setattr(owner, function, original)
        run_command(f"ensemble 2.csv --output s3://recs/{output}")
        return original(*arguments)

    monkeypatch.setattr(owner, function, run_competitor_first)
    assert "Another run" in run_command(f"ensemble 1.csv --output s3://recs/{output}", code=2)
    assert read_items(f"s3://recs/{output.split()[0]}") == [2]


def test_a_delta_table_created_during_the_upload_is_kept(run_command, client, proxy):
    run_command("ensemble 2.csv --format delta --output s3://recs/winner")

    def create_table_before_commit(_, request):
        if request.startswith("PUT /recs/late/part-"):
            for key in list_keys(client, "winner/"):
                client.copy_object(
                    Bucket="recs", Key=key.replace("winner", "late"), CopySource=f"recs/{key}"
                )
        return False

    proxy.set_fault(create_table_before_commit)
    assert "Another run" in run_command(
        "ensemble 1.csv --format delta --output s3://recs/late", code=2
    )
    assert read_items("s3://recs/late") == [2]


@pytest.mark.parametrize("output_format", ["delta", "parquet"])
def test_url_characters_are_part_of_the_key(run_command, client, output_format):
    base = f"s3://recs/{output_format}/top"
    run_command(f"ensemble 1.csv --format {output_format} --output {base}")
    for suffix in ("#2", "?2", "%232"):
        run_command(f"ensemble 2.csv --format {output_format} --overwrite --output {base}{suffix}")
        assert read_items(base + suffix) == [2]
        assert list_keys(client, f"{output_format}/top{suffix}/part-")
    assert read_items(base) == [1]


def test_a_file_above_the_copy_limit_is_uploaded(run_command, proxy, monkeypatch):
    monkeypatch.setattr(s3, "MAX_COPY_BYTES", 10)
    monkeypatch.setattr(s3.S3FileSystem, "copy_object", None)
    for name in ("large", "large.csv"):
        run_command(f"ensemble 1.csv --output s3://recs/{name}")
        assert read_items(f"s3://recs/{name}") == [1]


def test_a_tuned_blend_is_saved_to_s3(client, tmp_path):
    blend = recblend.tune(SAMPLE_MODELS[:2], SAMPLE / "truth.csv", method="rrf", engine="duckdb")
    blend.save("s3://recs/blend.yaml")
    body = client.get_object(Bucket="recs", Key="blend.yaml")["Body"].read()
    assert body.decode() == blend.to_yaml()
    with pytest.raises(recblend.InputError, match="neither a local path"):
        blend.save("gs://recs/blend.yaml")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["1.csv", "2.csv"]


def test_the_dags_keep_their_gate_and_blend(run_command, client, proxy, monkeypatch, tmp_path):
    run_command("ensemble 1.csv --format delta --output s3://recs/daily/dt=2027-01-01")
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path / "airflow"))
    monkeypatch.syspath_prepend(ROOT / "airflow_dags")
    tables, day = importlib.import_module("recblend_airflow.tables"), datetime.date(2027, 1, 2)
    client.put_object(Bucket="recs", Key="daily/2027-01-01.yaml", Body=b"k: 1")
    for find_path in (tables.find_previous_lists, tables.find_latest_blend):
        proxy.set_fault()
        assert "2027-01-01" in find_path("s3://recs/daily", day)
        proxy.set_fault(lambda index, _: index == 0)
        with pytest.raises(OSError, match="ACCESS_DENIED"):
            find_path("s3://recs/daily", day)
