"""The embedded engine on an S3 server."""

import json

import pandas as pd
import pytest
import servers
from helpers import SAMPLE, SAMPLE_MODELS, collect_rows, embedded

pytestmark = [pytest.mark.slow, embedded]


@pytest.fixture(scope="module")
def server():
    with servers.start_s3_server() as (client, environment):
        for file in SAMPLE.glob("*.csv"):
            client.upload_file(str(file), "recs", f"in/{file.name}")
        yield client, environment


@pytest.fixture(autouse=True)
def keys(server, monkeypatch):
    """The names of the objects below a prefix."""
    for name, value in server[1].items():
        monkeypatch.setenv(name, value)

    def list_keys(prefix):
        objects = server[0].list_objects_v2(Bucket="recs", Prefix=prefix).get("Contents", [])
        return [
            entry["Key"].removeprefix(prefix)
            for entry in objects
            if entry["Size"] or entry["Key"][-1] != "/"
        ]

    return list_keys


def test_every_format_goes_out_and_comes_back(run_command, keys):
    run_command("ensemble", SAMPLE_MODELS[0], "--output expected")
    run_command("ensemble s3://recs/in/als.csv --output s3://recs/formats/top")
    assert {"_SUCCESS", "_recblend.json"} < set(keys("formats/top/"))
    run_command("ensemble s3://recs/formats/top --output s3://recs/formats/delta --format delta")
    run_command("ensemble s3://recs/formats/delta --output s3://recs/formats/top.csv")
    run_command("ensemble s3a://recs/formats/t*.csv --output back")
    back, expected = (pd.read_parquet(f)[["user", "item", "rank"]] for f in ("back", "expected"))
    assert collect_rows(back) == collect_rows(expected)
    assert not keys("formats/.")


def test_files_and_delta_are_replaced_and_a_parquet_directory_is_not(run_command):
    for output in ("top.csv", "delta --format delta --partition dt=1"):
        for k in (2, 3):
            run_command(
                f"ensemble s3://recs/in/als.csv -k {k} --overwrite --output s3://recs/{output}"
            )
        back = run_command(f"ensemble s3://recs/{output.split()[0]} --output back --overwrite")
        assert back["rows"] == 900
    arguments = "ensemble s3://recs/in/als.csv --overwrite --output s3://recs/folder"
    run_command(arguments)
    assert "cannot be replaced safely" in run_command(arguments, code=2)


def test_a_tuned_recipe_is_written_and_read(run_command):
    models = "s3://recs/in/als.csv s3://recs/in/ease.csv"
    run_command(
        f"tune {models} --truth s3://recs/in/truth.csv --method rrf --output s3://recs/b.yaml"
    )
    assert (
        run_command(f"ensemble {models} --config s3://recs/b.yaml --output top")["method"] == "rrf"
    )
    assert "Cannot read the recipe" in run_command("ensemble --config s3://recs/no.yaml", code=2)


def test_the_output_may_be_the_previous_lists_before_it_exists(run_command):
    gate = "--output s3://recs/daily --format delta --previous s3://recs/daily --overwrite"
    assert run_command("ensemble s3://recs/in/als.csv --min-overlap 0.99", gate)["previous"] is None
    assert "overlap" in run_command(
        "ensemble s3://recs/in/ease.csv --min-overlap 0.99", gate, code=3
    )


def test_split_marks_each_part(run_command, server, keys):
    run_command("split s3://recs/in/log.csv --output s3://recs/parts")
    assert {f"{part}/_SUCCESS" for part in ("train", "valid", "test")} < set(keys("parts/"))
    record = server[0].get_object(Bucket="recs", Key="parts/_recblend.json")["Body"].read()
    assert json.loads(record)["engine"] == "duckdb"


def test_mistakes_are_explained(run_command):
    assert "nothing at s3://recs/none" in run_command(
        "ensemble s3://recs/none --output top", code=2
    )
    assert "bucket" in run_command("ensemble s3://recs/in/als.csv --output s3://other/top", code=2)
    message = run_command("ensemble s3://key:hidden@recs/in/als.csv --output top", code=2)
    assert "AWS_SECRET_ACCESS_KEY" in message
    assert "hidden" not in message
