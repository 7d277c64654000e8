"""An output's name, its partitions and its schema must leave a table that can be read."""

import json
import os
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from fsspec.implementations.local import LocalFileSystem
from helpers import embedded, make_scores, read_delta, snapshot_files, write_table

from recblend.backends.duckdb import delta


def save_model(path, *items):
    return write_table(path, make_scores([(1, item, 1.0) for item in items]))


@embedded
@pytest.mark.parametrize(
    "output",
    [
        "top.jsonl.zst",
        "top.JSON",
        "sub.csv.bz2",
        "top.xlsx",
        "top.csv/dt=1",
        "t.json --format delta",
    ],
)
def test_an_extension_of_another_format_is_refused(run_command, output):
    message = run_command("ensemble", save_model("a.csv", 1), "--output", output, code=2)
    assert "would be a Parquet or Delta directory" in message
    assert os.listdir() == ["a.csv"]


@embedded
def test_other_dots_in_a_name_are_accepted(run_command):
    save_model("a.csv", 1)
    for output in ("top.parquet", "top.v1.2", "top/source=a.json"):
        run_command("ensemble a.csv --output", output)
        assert list(pd.read_parquet(output).item) == [1]
    assert "--format delta" in run_command("ensemble a.csv --output top.delta", code=2)


@embedded
@pytest.mark.parametrize("output_format", ["delta", "parquet"])
@pytest.mark.parametrize("partition", ["Rank=5", "rank=5", "dt=1,DT=2"])
def test_a_partition_may_not_repeat_a_column_name(run_command, output_format, partition):
    flags = f"--output top --format {output_format} --partition {partition}"
    assert "of its own" in run_command("ensemble", save_model("a.csv", 1), flags, code=2)
    assert os.listdir() == ["a.csv"]


@embedded
def test_a_parquet_partition_must_match_the_others(run_command):
    run_command("ensemble", save_model("a.csv", 1), "--output top/dt=1")
    save_model("text.csv", "x")
    before = snapshot_files()
    assert "keeps 'item' as int64" in run_command("ensemble text.csv --output top/dt=2", code=2)
    assert "has the columns" in run_command(
        "ensemble a.csv --layout list --output top/dt=2", code=2
    )
    assert snapshot_files() == before
    run_command("ensemble text.csv --output top/dt=1 --overwrite")
    assert list(pd.read_parquet("top").item) == ["x"]


@pytest.mark.parametrize("layout", ["long", "list"])
def test_integer_ids_take_the_type_of_the_other_partitions(run_command, layout):
    write_table(
        "narrow.parquet", make_scores([(1, 1, 1.0)]).astype({"user": "int32", "item": "int32"})
    )
    flags = f"--layout {layout} --output"
    run_command("ensemble narrow.parquet", flags, "top/dt=1", on="duckdb")
    run_command("ensemble", save_model("wide.parquet", 2), flags, "top/dt=2")
    column_types = {tuple(pq.read_schema(file).types[:2]) for file in Path("top").glob("*/part*")}
    assert [user_type for user_type, _ in column_types] == [pa.int32()]
    assert len(pd.read_parquet("top")) == 2
    save_model("wide.parquet", 2**40)
    assert "does not fit" in run_command(
        "ensemble wide.parquet", flags, "top/dt=3", code=2, on="duckdb"
    )


@embedded
def test_a_kill_between_the_renames_hides_no_partition(run_command, monkeypatch):
    for day in (1, 2):
        run_command("ensemble", save_model("a.csv", day), f"--output log/dt={day}")
    run_directory = Path(".log.recblend/1-killed")
    run_directory.mkdir(parents=True)
    (run_directory / "target").write_text("dt=2")
    Path("log/dt=2").rename(run_directory / "old")
    blend_arguments = "ensemble", save_model("b.csv", 1, 2, 3), "--output top --overwrite --seen"
    for path in ("log", "log/dt=2", "log/dt=1..2", "log/*/*.parquet", "l*", "log/dt=*/part*"):
        assert "log/dt=2 is missing" in run_command(*blend_arguments, path, code=2)
    run_command(*blend_arguments, "log/dt=1")
    run_command("ensemble a.csv --output log/dt=3")  # any writer restores it
    run_command(*blend_arguments, "log/dt=1..2")
    assert list(pd.read_parquet("top").item) == [3]


@pytest.mark.slow
@embedded
@pytest.mark.parametrize("path", ["log", "log/*/*.csv", "**/part.csv"])
@pytest.mark.parametrize("method", ["info", "ls"])
def test_a_local_error_is_not_an_empty_directory(run_command, monkeypatch, method, path):
    for day in (1, 2):
        save_model(f"log/dt={day}/part.csv", day)
    blend_arguments = (
        "ensemble",
        save_model("a.csv", 1, 2, 3),
        "--overwrite --output top --seen",
        path,
    )
    assert run_command(*blend_arguments)["rows"] == 1
    original = getattr(LocalFileSystem, method)

    def fail_on_partition(self, name, **options):
        if isinstance(name, str) and name.endswith("dt=2"):
            raise OSError(5, "Input/output error", name)
        return original(self, name, **options)

    monkeypatch.setattr(LocalFileSystem, method, fail_on_partition)
    assert "Input/output error" in run_command(*blend_arguments, code=2)


def test_replacing_a_delta_table_keeps_constraints_and_comments(run_command, engine):
    run_command("ensemble", save_model("a.csv", 1), "--output plain", on="duckdb")
    rows = pq.read_table("plain").replace_schema_metadata()
    user = pa.field("user", pa.int64(), nullable=False)
    item = pa.field("item", pa.int64(), metadata={"comment": "The SKU"})
    write_deltalake("top", rows.cast(rows.schema.set(0, user).set(1, item)))
    write_deltalake("commented", rows.cast(rows.schema.set(1, item)))
    save_model("b.csv", 2)
    save_model("text.csv", "x")

    def get_fields(path):
        user_field, item_field = DeltaTable(path).schema().fields[:2]
        return user_field.nullable, item_field.metadata, list(read_delta(path).item)

    run_command("ensemble b.csv --output top --overwrite")
    assert get_fields("top") == (False, {"comment": "The SKU"}, [2])
    run_command("ensemble text.csv --output commented --overwrite")
    assert get_fields("commented") == (True, {"comment": "The SKU"}, ["x"])
    if engine == "spark":
        assert "NOT NULL" in run_command("ensemble text.csv --output top --overwrite", code=2)
    run_command("ensemble text.csv --output top --overwrite", on="duckdb")
    assert get_fields("top") == (False, {"comment": "The SKU"}, ["x"])


@embedded
@pytest.mark.parametrize("feature", ["rowTracking", "clustering", "typeWidening"])
def test_an_unwritable_delta_table_is_refused_first(run_command, monkeypatch, feature):
    run_command("ensemble", save_model("a.csv", 1), "--format delta --output top")
    protocol = {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": [feature]}
    if feature == "typeWidening":
        protocol |= {"minReaderVersion": 3, "readerFeatures": [feature]}
    Path(f"top/_delta_log/{1:020}.json").write_text(json.dumps({"protocol": protocol}))
    monkeypatch.setattr("recblend.cli.running.run_operation", None)
    message = run_command("ensemble a.csv --output top --overwrite", code=2)
    assert f"uses {feature}. Use --engine spark" in message


@embedded
def test_one_of_two_runs_adds_a_delta_partition(run_command, monkeypatch):
    run_command("ensemble", save_model("a.csv", 1), "--format delta --output top/dt=1")
    commit = delta.commit_rows

    def run_competitor_first(*arguments):
        monkeypatch.setattr(delta, "commit_rows", commit)
        run_command("ensemble", save_model("b.csv", 2), "--output top/dt=2")
        return commit(*arguments)

    monkeypatch.setattr(delta, "commit_rows", run_competitor_first)
    assert "Another run" in run_command("ensemble a.csv --output top/dt=2", code=2)
    assert sorted(read_delta("top").item) == [1, 2]


@embedded
def test_an_uncommitted_delta_partition_is_no_previous_output(run_command):
    run_command("ensemble", save_model("a.csv", 1), "--format delta --output top/dt=1")
    save_model("top/dt=2/part-0.parquet", 2)
    arguments = "ensemble a.csv --output top/dt=2 --previous top/dt=2 --overwrite"
    assert run_command(arguments)["previous"] is None
    assert run_command(arguments)["previous"]["shared_users"] == 1
