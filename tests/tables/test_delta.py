"""Delta tables: only live rows count, and each engine reads and adds to what the other wrote."""

import json
from pathlib import Path

import pandas as pd
import pytest
from deltalake import DeltaTable, write_deltalake
from helpers import collect_rows, embedded, make_scores, on_spark, read_delta, write_table

DAYS = ["2026-12-31", "2027-01-01", "2027-01-02"]


def make_model(*items):
    return make_scores([(1, item, 1.0) for item in items])


def read_items(path="top"):
    return sorted(pd.read_parquet(path).item)


def write_daily_table(path):
    write_deltalake(path, make_model(0, 1, 2).assign(dt=DAYS), partition_by=["dt"])


@embedded
@pytest.mark.parametrize("path", ["recs/al*", "recs/als/*.parquet", "recs/als/*", "r*/*/part-*"])
def test_a_glob_reads_only_live_files(run_command, path):
    write_deltalake("recs/als", make_model(1))
    write_deltalake("recs/als", make_model(2), mode="overwrite")
    run_command(f"ensemble {path} --output top")
    assert read_items() == [2]


@embedded
def test_a_table_that_is_named_like_a_partition(run_command):
    write_deltalake("recs/model=als", make_model(1))
    write_deltalake("recs/model=als", make_model(2), mode="overwrite")
    run_command("ensemble recs/model=als --output top")
    assert read_items() == [2]
    assert "model=als is a Delta table" in run_command("ensemble recs --output all", code=2)


def test_a_pattern_selects_partitions(run_command):
    write_daily_table("log")
    arguments = (
        f"ensemble {write_table('a.csv', make_model(0, 1, 2, 3))} --output top --overwrite --seen"
    )
    run_command(arguments, "log/dt=2027-01-*")
    assert read_items() == [0, 3]
    assert "no row is in the partition dt=2028-*" in run_command(arguments, "log/dt=2028-*", code=2)


def test_one_day_needs_no_other_days_file(run_command):
    write_daily_table("recs")
    for file in Path("recs").glob("dt=2027*/*.parquet"):
        file.write_text("spoilt")
    run_command("ensemble recs/dt=2026-12-31 --output top")
    assert read_items() == [0]


@embedded
def test_one_partition_is_read_while_another_is_written(run_command):
    run_command(
        "ensemble", write_table("a.csv", make_model(1)), "--format delta --output recs/model=als"
    )
    run_command("ensemble recs/model=als --output recs/model=blend")
    assert sorted(read_delta("recs").model) == ["als", "blend"]
    for path in ("recs/model=als", "recs/model=a*", "recs"):
        assert "the input" in run_command(
            f"ensemble {path} --overwrite --output recs/model=als", code=2
        )


@embedded
def test_a_partition_is_the_same_however_it_is_spelled(run_command):
    run_command("ensemble", write_table("a.csv", make_model(1)), "--output top")
    write_deltalake("recs", pd.read_parquet("top").assign(hour=7), partition_by=["hour"])
    assert "--overwrite" in run_command("ensemble a.csv --output recs/hour=07", code=2)
    assert "noon is not one" in run_command("ensemble a.csv --output recs/hour=noon", code=2)
    run_command(
        "ensemble", write_table("b.csv", make_model(2)), "--output recs/hour=07 --overwrite"
    )
    assert collect_rows(read_delta("recs")[["item", "hour"]]) == [(2, 7)]


@embedded
def test_ids_that_do_not_fit_the_table(run_command):
    write_table("a.parquet", make_model(1).astype({"item": "int32"}))
    run_command("ensemble a.parquet --format delta --output recs/dt=1")
    for item, data_type in ((2**40, "int64"), ("x", "string")):
        message = run_command(
            "ensemble", write_table("b.parquet", make_model(item)), "--output recs/dt=2", code=2
        )
        assert f"keeps 'item' as int32, and this result has {data_type}" in message


@on_spark
@pytest.mark.parametrize("order", [("duckdb", "spark"), ("spark", "duckdb")], ids="-then-".join)
def test_each_engine_adds_to_the_others_table(run_command, order):
    first, second = order
    write_table("wide.parquet", make_model(1))
    write_table("narrow.parquet", make_model(2).astype({"user": "int32", "item": "int32"}))
    run_command("ensemble wide.parquet --format delta --output recs/dt=1", on=first)
    run_command("ensemble narrow.parquet --output recs/dt=2", on=second)
    run_command("ensemble recs --output top", on=first)
    assert read_items() == [1, 2]
    run_command("ensemble recs@v0 --output before", on="duckdb")
    assert read_items("before") == [1]
    records = [json.loads(commit["userMetadata"]) for commit in DeltaTable("recs").history()]
    assert [record["engine"] for record in records] == [second, first]


@on_spark
def test_embedded_honours_deletion_vectors_and_column_mapping(run_command, spark):
    run_command("ensemble", write_table("a.csv", make_model(1, 2, 3)), "--output top", on="duckdb")
    features = {"delta.enableDeletionVectors": "true", "delta.columnMapping.mode": "name"}
    rows = spark.read.parquet(str(Path("top").resolve())).selectExpr("*", "date'2027-01-01' dt")
    path = str(Path("recs").resolve())
    rows.write.format("delta").options(**features).partitionBy("dt").save(path)
    spark.sql(f"delete from delta.`{path}` where item = 2")
    assert list(Path("recs").rglob("deletion_vector*"))
    run_command("ensemble recs/dt=2027-01-01 --output live", on="duckdb")
    assert read_items("live") == [1, 3]
    run_command(
        "ensemble", write_table("b.csv", make_model(4)), "--output recs/dt=2027-01-02", on="duckdb"
    )
    assert sorted(row.item for row in spark.read.format("delta").load(path).collect()) == [1, 3, 4]
    run_command("ensemble b.csv --output recs/dt=2027-01-01 --overwrite", on="duckdb")
    assert list(read_delta("recs").item) == [4, 4]


@embedded
def test_a_path_that_the_embedded_engine_cannot_reach(run_command):
    message = run_command(
        "ensemble", write_table("a.csv", make_model(1)), "--format delta --output r[1]", code=2
    )
    assert "--engine spark" in message


@pytest.mark.slow
def test_a_typed_partition_is_read_by_the_path_that_wrote_it(run_command):
    run_command("ensemble", write_table("a.csv", make_model(1)), "--output top", on="duckdb")
    rows = pd.read_parquet("top")
    partitions = {
        "integer": (1, "02"),
        "date": (pd.Timestamp("2027-01-01").date(), "2027-1-2"),
        "boolean": (False, "True"),
        "double": (1.5, "2.50"),
        "timestamp": (pd.Timestamp("2027-01-01").as_unit("us"), "2027-01-02"),
        "text": ("2", "02"),
    }
    write_table("b.csv", make_model(2))
    for table, (old_value, spelling) in partitions.items():
        write_deltalake(table, rows.assign(dt=old_value), partition_by=["dt"])
        run_command(f"ensemble b.csv --output {table}/dt={spelling}", on="duckdb")
        run_command(f"ensemble {table}/dt={spelling} --output back --overwrite")
        assert read_items("back") == [2], table
    assert "no row" in run_command("ensemble integer/dt=1.9 --output none", code=2, on="duckdb")
