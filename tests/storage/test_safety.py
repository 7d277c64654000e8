"""Nothing of the user's is lost, and no summary misleads."""

import json
import os
import stat
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from helpers import (
    SAMPLE_MODELS,
    collect_rows,
    embedded,
    make_pairs,
    make_scores,
    on_spark,
    snapshot_files,
    write_table,
)

from recblend.storage.paths import redact_secrets

MODEL = make_scores([(1, 1, 3.0), (1, 2, 2.0), (1, 3, 1.0), (2, 1, 1.0)])


@embedded
@pytest.mark.parametrize(
    "names",
    [
        ["2027-01-01.parquet", "feed.parquet"],
        ["20270101.parquet"],
        ["01.parquet", "02.parquet"],
        ["part-a.parquet"],
        ["part-0.parquet", "notes/part-0.parquet"],
        ["d41d8cd98f00b204e9800998ecf8427e.parquet"],
    ],
)
def test_a_directory_of_the_users_own_files_is_never_replaced(run_command, names):
    for name in names:
        write_table(f"mine/{name}", MODEL)
    write_table("a.csv", MODEL)
    before = snapshot_files()
    assert "no part of a table" in run_command("ensemble a.csv --output mine --overwrite", code=2)
    assert snapshot_files() == before


@embedded
def test_parts_make_one_table_only_if_their_columns_agree(run_command):
    write_table("mine/part-1.parquet", MODEL)
    write_table("mine/part-2.parquet", make_pairs([(1, 1)]))
    flags = "ensemble", write_table("a.csv", MODEL), "--output mine --overwrite"
    assert "different columns" in run_command(*flags, code=2)
    write_table("mine/part-2.parquet", MODEL)
    assert run_command(*flags)["rows"] == len(pd.read_parquet("mine")) == 4


@embedded
@pytest.mark.parametrize("through", [False, True])
def test_an_input_that_links_into_the_output_is_safe(run_command, through):
    real = write_table("elsewhere/a.parquet" if through else "top/part-0.parquet", MODEL)
    if through:
        Path("top").mkdir()
        Path("top/part-0.parquet").symlink_to(real.resolve())
    Path("in").mkdir()
    Path("in/part-0.parquet").symlink_to("../top/part-0.parquet")
    assert "holds the input" in run_command("ensemble in --output top --overwrite", code=2)
    assert collect_rows(pd.read_parquet("in")) == collect_rows(MODEL)


@on_spark
def test_a_csv_is_whole_whatever_spark_allows_in_a_file(run_command, spark):
    spark.conf.set("spark.sql.files.maxRecordsPerFile", 1000)
    try:
        actual = run_command("ensemble", *SAMPLE_MODELS, "--output top.csv")
    finally:
        spark.conf.unset("spark.sql.files.maxRecordsPerFile")
    assert actual["rows"] == len(pd.read_csv("top.csv")) == 3000


@embedded
@pytest.mark.parametrize(
    ("report", "cause"),
    [
        ("afile/r.html", "afile is a file"),
        ("top/r.html", "overlap"),
        ("other/r.html", "inside the table"),
        ("r.txt", "should end in .html"),
    ],
)
def test_every_destination_is_checked_first(run_command, report, cause):
    for output in ("top", "other"):
        run_command("ensemble", write_table("a.csv", MODEL), "-k 1 --output", output)
    Path("afile").touch()
    before = snapshot_files()
    assert cause in run_command("ensemble a.csv --output top --overwrite --report", report, code=2)
    assert snapshot_files() == before


@embedded
def test_nothing_is_published_until_all_is_built(run_command, monkeypatch):
    run_command("ensemble", write_table("a.csv", MODEL), "-k 1 --output top")
    before = snapshot_files()

    def raise_disk_full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("recblend.reporting.page.render_page", raise_disk_full)
    assert "No space" in run_command(
        "ensemble a.csv --output top --overwrite --report r.html", code=2
    )
    assert snapshot_files() == before


@pytest.mark.slow
def test_a_closed_standard_output_is_no_failure(tmp_path):
    arguments = "recblend", "ensemble", SAMPLE_MODELS[0], "--output", tmp_path / "top"
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        run.stdout.close()
        assert (run.stderr.read(), run.wait()) == (b"", 0)
    assert len(pd.read_parquet(tmp_path / "top")) == 3000


@pytest.mark.parametrize("output", ["top.csv", "top"])
def test_a_replacement_is_as_private_as_what_it_replaces(run_command, output):
    def get_modes():
        paths = [Path(output), *Path(output).glob("part-*")]
        return {stat.S_IMODE(path.stat().st_mode) for path in paths}

    flags = "ensemble", write_table("a.csv", MODEL), "--overwrite --output", output
    run_command(*flags)
    for path in [Path(output), *Path(output).glob("*")]:
        os.chmod(path, 0o700 if path.is_dir() else 0o600)
    before = get_modes()
    run_command(*flags)
    assert get_modes() == before


def test_seen_tables_are_pooled(run_command, lib):
    train, valid = (
        write_table("train.csv", make_pairs([(1, 1)])),
        write_table("valid.parquet", make_pairs([(1, 2)])),
    )
    Path("r.yaml").write_text("seen: [train.csv, valid.parquet]")
    expected = [(1, 3), (2, 1)]
    for flags in ("--seen train.csv --seen valid.parquet", "--config r.yaml"):
        run_command("ensemble", write_table("a.csv", MODEL), flags, "--output top --overwrite")
        assert collect_rows(pd.read_parquet("top")[["user", "item"]]) == expected
    top = lib.ensemble({"a": MODEL}, seen=[pd.read_csv(train), valid])
    assert collect_rows(top[["user", "item"]]) == expected


@embedded
@pytest.mark.parametrize("flag", ["-k", "--truth", "--weights", "--config", "--output"])
def test_a_flag_with_one_value_is_an_error_when_given_twice(run_command, flag):
    one = "list with commas" if flag == "--weights" else "value"
    assert f"{flag} takes one {one}" in run_command("ensemble a", flag, 1, flag, 2, code=2)


@pytest.mark.slow
@embedded
@pytest.mark.parametrize(
    "job", ["evaluate", "overlap", "tune --method rrf --output b.yaml", "ensemble --output top"]
)
def test_seen_pairs_in_the_truth_are_counted_and_most_is_refused(run_command, job):
    write_table("truth.csv", make_pairs([(1, 1), (1, 2), (2, 1)]))
    flags = (
        job,
        write_table("a.csv", MODEL),
        write_table("b.csv", MODEL),
        "--truth truth.csv --seen",
    )
    majority, one = (
        write_table("most.csv", make_pairs([(1, 1), (1, 2)])),
        write_table("one.csv", make_pairs([(1, 1)])),
    )
    assert "--seen holds 2 of the truth's 3 pairs" in run_command(*flags, majority, code=2)
    assert "--seen holds 1 pair of the truth" in run_command(*flags, one, text=True)


@embedded
@pytest.mark.parametrize(("lost", "verdict"), [(1, "cannot be told from"), (20, "is worse than")])
def test_a_blend_is_called_worse_only_by_the_paired_test(run_command, lost, verdict):
    write_table("good.csv", make_scores([(u, i, -i) for u in range(40) for i in (1, 2)]))
    write_table("bad.csv", make_scores([(u, 2, 1.0) for u in range(lost)]))
    write_table("truth.csv", make_pairs([(u, 1) for u in range(40)]))
    message = run_command(
        "ensemble good.csv bad.csv -k 1 --truth truth.csv --output top", text=True
    )
    assert f"On recall@1 the blend {verdict} the best input, good" in message


@pytest.mark.parametrize(
    ("path", "recorded"),
    [
        ("hdfs://nn:8020/recs/als@v3", "hdfs://nn:8020/recs/als@v3"),
        ("hdfs://nn:8020/user/me@home/als", "hdfs://nn:8020/user/me@home/als"),
        ("abfss://box@account.example/als", "abfss://box@account.example/als"),
        ("s3a://KEY:12/secret@bucket/als@v3", "s3a://bucket/als@v3"),
        ("ftp://me:p@ss@host/als", "ftp://host/als"),
    ],
)
def test_the_record_drops_passwords_and_nothing_else(path, recorded):
    assert redact_secrets(path) == recorded


def test_the_record_names_the_engine_and_the_inputs(run_command, engine):
    actual = run_command("ensemble", write_table("a.csv", MODEL), "--output top")
    record = json.loads(Path("top/_recblend.json").read_text())
    assert actual["engine"] == record["engine"] == engine
    assert (record["record-version"], record["counts"]["rows"]) == (1, 4)
    assert record["inputs"] == [{"name": "a", "path": "a.csv", "partition": {}}]
