"""JSON Lines, gzip and a sample submission's header, against Python's own parsers."""

import gzip
import json
import os
from pathlib import Path

import pandas as pd
import pytest
from helpers import collect_rows, embedded, make_scores, snapshot_files, write_table

from recblend.backends.duckdb.writer import DuckDBWriter

IDS = [
    "007",
    "a b",
    "a,b;c|d",
    '"',
    "\\",
    "a\r\nb\t\x01",
    "=1",
    "'=1",
    "[7, 3]",
    "김😀\u2028",
    "$x",
]


def write_lists(lists):
    rows = [(user, item, -index) for user in lists for index, item in enumerate(lists[user])]
    write_table("a.parquet", make_scores(rows))


def read_json_lines(path):
    with (gzip.open if path.endswith(".gz") else open)(path, "rb") as file:
        return [json.loads(line) for line in file]


def read_back(run_command, path):
    run_command(f"ensemble {path} -k 99 --layout list --overwrite --output back", on="duckdb")
    return dict(collect_rows(pd.read_parquet("back")))


@pytest.mark.parametrize(("layout", "path"), [("long", "top.jsonl"), ("list", "top.jsonl.gz")])
def test_json_lines_equal_parquet_and_read_back(run_command, layout, path):
    lists = {"007": IDS, 'u"\n': IDS[::-1]}
    write_lists(lists)
    write_table("b.parquet", make_scores([("007", "007", 1.0)]))
    flags = f"-k 99 --layout {layout} {'--explain' * (layout == 'long')} --output"
    run_command("ensemble a.parquet b.parquet", flags, path)
    run_command("ensemble a.parquet b.parquet", flags, "top", on="duckdb")
    expected = pd.read_parquet("top", dtype_backend="pyarrow").to_dict("records")
    assert read_json_lines(path) == sorted(expected, key=lambda row: (row["user"], row.get("rank")))
    assert read_back(run_command, path) == lists


def test_gzip_holds_the_same_bytes(run_command):
    write_lists({user: [user + 1, 7_000_000_000] for user in range(50)})
    run_command("ensemble a.parquet --layout pairs --output top.tsv", on="duckdb")
    run_command("ensemble a.parquet --layout pairs --output top.tsv.gz")
    assert gzip.decompress(Path("top.tsv.gz").read_bytes()) == Path("top.tsv").read_bytes()
    assert sorted(os.listdir()) == ["a.parquet", "top.tsv", "top.tsv.gz"]


@embedded
@pytest.mark.parametrize("path", ["top.jsonl", "top.csv"])
def test_a_ranked_row_holds_one_item(run_command, path):
    write_lists({1: ["(7,3)", "x"], 2: ["[8,4]", "x"]})
    run_command("ensemble a.parquet -k 1 --output", path)
    assert read_back(run_command, path) == {1: ["(7,3)"], 2: ["[8,4]"]}


@embedded
def test_other_commands_write_json_lines(run_command):
    write_lists({1: [10], 2: [20]})
    run_command("negatives a.parquet -n 1 --layout list --output negatives.ndjson")
    assert read_json_lines("negatives.ndjson") == [
        {"user": 1, "positive": 10, "negatives": [20]},
        {"user": 2, "positive": 20, "negatives": [10]},
    ]
    Path("truth.csv").write_text("user,item\n1,10\n2,10\n")
    run_command("evaluate a.parquet --truth truth.csv -k 1 --metrics recall --per-user u.jsonl.gz")
    assert [list(row.values())[-1] for row in read_json_lines("u.jsonl.gz")] == [1.0, 0.0]
    assert "directory" in run_command("split a.parquet --output parts.jsonl", code=2)


@embedded
@pytest.mark.parametrize("path", ["top.jsonl", "top.jsonl.gz", "top.csv.gz"])
def test_a_truncated_file_is_not_published(run_command, monkeypatch, path):
    write_lists({1: [10, 11]})
    run_command("ensemble a.parquet --output", path)
    assert "--overwrite" in run_command("ensemble a.parquet --output", path, code=2)
    before, write_lines = snapshot_files(), DuckDBWriter.write_lines

    def write_truncated(self, *arguments):
        write_lines(self, *arguments)
        (file,) = Path(arguments[-1].path).iterdir()
        file.write_bytes(file.read_bytes()[:-5])

    monkeypatch.setattr(DuckDBWriter, "write_lines", write_truncated)
    message = run_command("ensemble a.parquet -k 1 --overwrite --output", path, code=2)
    assert "nothing was published" in message
    assert snapshot_files() == before


@pytest.mark.slow
@embedded
@pytest.mark.parametrize(
    "lists",
    [
        {1: ["a,b"], 2: ["c,d"]},
        {1: ["a;b", "c"], 2: ["d;e"]},
        {1: ["7|3"], 2: ["8|4"]},
        {1: ["(7,3)"], 2: ["8"]},
        {1: ["7:4.5"]},
        {1: ["N1-0", "N2-1"]},
    ],
)
def test_a_csv_list_that_would_be_split_is_refused(run_command, lists):
    write_lists({user: items * 2 for user, items in lists.items()})
    message = run_command("ensemble a.parquet --layout list --output top.csv", code=2)
    assert "would read back from CSV as other ids" in message
    run_command("ensemble a.parquet --layout list --output top.jsonl")
    assert read_back(run_command, "top.jsonl") == lists


@embedded
@pytest.mark.parametrize("separator", [",", " "])
def test_csv_pairs_that_would_read_as_lists_are_refused(run_command, separator):
    lists = {1: [f"a1{separator}b2", "e5"], 2: [f"c3{separator}d4", "e5"]}
    write_lists(lists)
    message = run_command("ensemble a.parquet -k 1 --layout pairs --output one.csv", code=2)
    assert f"The id 'a1{separator}b2' would read back from CSV as a list" in message
    assert not Path("one.csv").exists()
    run_command("ensemble a.parquet -k 2 --layout pairs --output two.csv")
    assert read_back(run_command, "two.csv") == lists


def test_a_csv_list_with_separators_is_written_if_it_reads_back(run_command):
    lists = {1: ["a|1", "b|2"], 2: ["c|3"]}
    write_lists(lists)
    run_command("ensemble a.parquet --layout list --output top.csv")
    assert read_back(run_command, "top.csv") == lists
    message = run_command("ensemble a.parquet -k 1 --layout list --output one.csv", code=2)
    assert "The list 'a|1'" in message


@embedded
@pytest.mark.parametrize(
    ("users_text", "layout", "expected"),
    [
        ("customer_id,prediction\n1,0 0\n", "list", "customer_id,prediction\n1,10 11\n"),
        ("session_type,labels\n1,\n", "list", "session_type,labels\n1,10 11\n"),
        ("UserId,top 10\n1,5 6\n", "list", "UserId,top 10\n1,10 11\n"),
        ("userId,movieId\n1,0\n1,0\n", "pairs", "userId,movieId\n1,10\n1,11\n"),
        ("1,5 6\n", "list", "user,item\n1,10 11\n"),
        ("customer_id,age\n1,30\n", "list", "user,item\n1,10 11\n"),
        ("customer_id,joined\n1,2027-01-01 10:00\n", "list", "user,item\n1,10 11\n"),
        ("customer_id,prediction\n1,0 0\n", "pairs", "user,item\n1,10\n1,11\n"),
    ],
)
def test_a_submission_takes_the_header_of_the_sample(run_command, users_text, layout, expected):
    write_lists({1: [10, 11], 2: [12]})
    Path("sample.csv").write_text(users_text)
    run_command(f"ensemble a.parquet --users sample.csv --layout {layout} --output top.csv")
    assert Path("top.csv").read_text() == expected
