"""Folders, globs and odd names. No file is passed over in silence."""

from pathlib import Path

import pandas as pd
import pytest
from helpers import collect_rows, embedded, make_pairs, make_scores, read_delta, write_table

MODEL = make_scores([(1, item, 1.0) for item in range(6)])


def test_files_with_names_that_spark_skips(run_command):
    names = ["_seen.csv", "log/a.parquet", "log/.b.parquet", "log/run 10:00.parquet", "lr=0.1.csv"]
    for item, name in enumerate(names):
        write_table(name, make_pairs([(1, item)]))
    Path("log/_stats.json").write_text('{"rows": 3}')
    write_table("a.csv", MODEL)
    run_command("ensemble a.csv --seen _seen.csv --seen log --seen lr=0.1.csv --output top")
    assert list(pd.read_parquet("top").item) == [5]


@embedded
@pytest.mark.parametrize("path", ["a", "a/*", "a/*.parquet"])
@pytest.mark.parametrize("sign", ["part-1.parquet", "part-1.parquet._COPYING_", "_temporary/0"])
def test_a_directory_that_is_being_written(run_command, path, sign):
    write_table("a/part-0.parquet", MODEL)
    Path("a", sign).parent.mkdir(exist_ok=True)
    Path("a", sign).touch()
    message = run_command(f"ensemble {path} --output top", code=2)
    assert "still being written" in message
    assert sign.removesuffix("/0") in message


@embedded
def test_parts_that_differ_are_named(run_command):
    write_table("truth/part-0.parquet", make_pairs([(1, 1)]))
    write_table("truth/part-1.parquet", make_pairs([(1, 2)]).assign(label=0))
    message = run_command("evaluate", write_table("a.csv", MODEL), "--truth truth", code=2)
    assert "part-0.parquet lacks the column 'label'" in message
    write_table("truth/part-0.parquet", make_pairs([(1, 1)]).assign(label=pd.Timestamp(0)))
    assert "int64 in" in run_command("evaluate a.csv --truth truth", code=2)


def test_parts_with_other_time_units_and_column_orders(run_command):
    days = pd.to_datetime(["2027-01-01", "2027-01-20"])
    write_table("log/part-0.parquet", make_pairs([(1, 1)]).assign(time=days[:1].as_unit("ns")))
    late = make_pairs([(1, 9)]).astype("int32").assign(time=days[1:].as_unit("ms"))
    write_table("log/part-1.parquet", late[["time", "item", "user"]])
    run_command("split log --by last --valid 0 --test 1 --output parts")
    assert collect_rows(pd.read_parquet("parts/test")) == [(1, 9, days[1])]


@embedded
def test_selections_of_partitions(run_command):
    for item, day in enumerate(["2026-12-31", "2027-01-01", "2027-01-02"]):
        write_table(f"log/dt={day}/part.csv", make_pairs([(1, item)]))
    run = f"ensemble {write_table('a.csv', MODEL)} --overwrite --output top --seen"
    for selection in ("dt=2027-01-*", "dt=2027-01-01..2027-01-02", "dt=2027-*/*.csv"):
        run_command(run, f"log/{selection}")
        assert sorted(pd.read_parquet("top").item) == [0, 3, 4, 5]
    assert "no data in the chosen partitions" in run_command(run, "log/dt=2028-*", code=2)


def test_names_and_paths_stay_text(run_command):
    text = "a'b\"c {d} ${e} $f %25 *?#`"
    user, item, directory = (f"u {text}.[1]", f"i {text}\\", Path(f"{text}[1]"))
    table = pd.DataFrame({user: [1], item: [text], "score": [1.0]})
    write_table(directory / "p" / "dt=a%3Ab" / f"{text}.parquet", table)
    write_table(directory / f"{text}.csv", table)
    table.to_json(directory / f"{text}.jsonl", orient="records", lines=True)
    # Paths are words of their own, where the command's texts are split at spaces.
    inputs = [
        f"m {text}={directory}/p",
        f"{text}={directory}/{text}.csv",
        f"j={directory}/{text}.jsonl",
    ]
    columns, delta = Path(f"user={user},item={item}"), Path(text, "delta")
    blend_arguments = ["ensemble", *map(Path, inputs), "--columns", columns, "--output"]
    assert list(run_command(*blend_arguments, directory / "top")["missing_users"]) == [
        f"m {text}",
        text,
        "j",
    ]
    with next((directory / "top").glob("*.parquet")).open("rb") as file:
        assert list(pd.read_parquet(file))[:2] == [user, item]
    write_table("plain.csv", make_scores([(1, text, 1.0)]))
    run_command(
        "ensemble plain.csv --format delta --partition", Path(f"dt={text}"), "--output", delta
    )
    run_command("ensemble", delta, "--input-partition", Path(f"dt={text}"), "--output again")
    assert list(pd.read_parquet("again").item) == list(read_delta(delta).dt) == [text]
