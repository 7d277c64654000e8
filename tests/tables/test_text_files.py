"""Encodings, size limits and headerless forms of text files, through the command and library."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
from helpers import ROOT, collect_rows, embedded, on_spark

import recblend

HEADER = "user,item,score\n"
LEGACY_CHARSETS_KEY = "spark.sql.legacy.javaCharsets"
MAX_LINE_BYTES = 16_000_000


def write_file(path, data):
    Path(path).write_bytes(data if isinstance(data, bytes) else data.encode())
    return Path(path)


def read_lists(path="top"):
    """Each user's items in rank order, from an output in the long layout."""
    table = pd.read_parquet(path).sort_values("rank")
    return table.groupby(table.columns[0])[table.columns[1]].agg(list).to_dict()


def build_ascii_head():
    """More than 256 kB of ASCII that statistical detection takes for Windows-1252."""
    body = "1,dune,0.9\n1,alien,0.7\n2,dune,0.4\n"
    return HEADER + body * (300_000 // len(body) + 1)


@embedded
@pytest.mark.parametrize("first_row", ["", "x,a\vb\x7f,1\n"], ids=["printable", "control"])
def test_utf8_below_an_ascii_head(run_command, first_row):
    head = build_ascii_head().replace(HEADER, HEADER + first_row)
    write_file("a.csv", f"{head}late,Amélie,3\nlate,김민준,2\nlate,Zoë,1\n")
    write_file("seen.csv", "user,item\nlate,Amélie\n")
    run_command("ensemble a.csv --seen seen.csv --output top")
    assert read_lists()["late"] == ["김민준", "Zoë"]


@on_spark
def test_encodings_on_a_callers_session(engine, spark, tmp_path):
    session = spark.newSession()
    session.conf.unset(LEGACY_CHARSETS_KEY)
    items = ["Zoë Müller", "Cœur € \u2019", "김민준", "Amélie"]
    files = [
        write_file(tmp_path / "a.csv", f"{HEADER}0,{items[0]},1\n0,{items[1]},1".encode("cp1252")),
        write_file(tmp_path / "b.csv", f"{HEADER}0,{items[2]},1\n".encode("cp949")),
        write_file(tmp_path / "c.csv", f"{build_ascii_head()}0,{items[3]},1\n"),
        ROOT / "examples" / "als.csv",
    ]
    seen = session.createDataFrame([("0", "x")], "user string, item string")
    top = recblend.ensemble(files, seen=seen, allow_disjoint=True)
    assert top.sparkSession is session
    assert {item for user, item, *_ in collect_rows(top) if user == "0"} == set(items)


def build_long_row(byte_count, line_break):
    chunk = "x" * 999 + (line_break or "x")
    return f'2,"{chunk * (byte_count // 1000)}x",1' if line_break else f"2,{'x' * byte_count},1"


@pytest.mark.parametrize("line_break", ["", "\n"], ids=["one-line", "quoted-lines"])
def test_a_last_row_past_the_line_limit_is_rejected(run_command, line_break):
    write_file("a.csv", f"{HEADER}1,a,1\n{build_long_row(35_000_000, line_break)}")
    assert "line of over 16,000,000 bytes" in run_command("ensemble a.csv --output top", code=2)


@embedded
@pytest.mark.parametrize("line_end", ["\n", "\r"])
def test_the_line_limit_is_exact(run_command, line_end):
    for excess, code in ((0, 0), (1, 2)):
        lines = ["user,item,score,note", "1,a,1,", "2,b,1,".ljust(MAX_LINE_BYTES + excess, "x")]
        write_file("a.csv", line_end.join([*lines, "3,c,1,"]))
        run_command("ensemble a.csv --output top --overwrite", code=code)
    assert read_lists() == {1: ["a"], 2: ["b"], 3: ["c"]}


@embedded
def test_ids_after_many_empty_columns(run_command):
    names = ",".join(f"feature{index}" for index in range(300))
    empty_cells = "," * 300
    rows = f"{empty_cells}1, a ,1\n{empty_cells},,\n{empty_cells}1,b,2\n"
    write_file("a.csv", f"{names},{HEADER}{rows}" * 2)
    run_command("ensemble a.csv --output top")
    assert read_lists() == {1: ["b", "a"]}


@embedded
def test_too_many_columns_are_rejected(run_command):
    write_file("a.csv", "user,item," + ",".join(f"f{index}" for index in range(19_999)))
    assert "over 20,000 columns" in run_command("ensemble a.csv --output top", code=2)


def test_control_characters_stay_in_ids_with_or_without_quotes(run_command):
    write_file("plain.csv", f"{HEADER}1,a\vb,3\n1, \vc\f ,2\n1,c,1\n")
    write_file("quoted.csv", f'{HEADER}2,"\vd",2\n2,"e\v",1\n')
    run_command("ensemble plain.csv quoted.csv --allow-disjoint --output top.csv")
    run_command("ensemble top.csv --output top", on="duckdb")
    assert read_lists() == {1: ["a\vb", "\vc\f", "c"], 2: ["\vd", "e\v"]}


@on_spark
def test_spark_rejects_control_characters_beside_padded_quotes(run_command):
    write_file("a.csv", f'{HEADER}1,a\v,2\n1," b",1\n')
    assert "control character" in run_command("ensemble a.csv --output top", code=2)


def test_json_ids_past_64_bits_keep_their_digits(run_command):
    big = 2**64
    entries = [{"item": 7, "score": 2}, {"item": big + 1, "score": 1.5}]
    rows = [{"user": 1, "recs": entries}, {"user": big + 3, "recs": entries[:1]}]
    write_file("a.jsonl", "\n".join(map(json.dumps, rows)))
    run_command("ensemble a.jsonl --output top")
    assert read_lists() == {1: [7, big + 1], big + 3: [7]}


def build_nested_row(depth):
    return f'{{"user":1,"item":2,"score":1,"x":{"[" * (depth - 1)}0{"]" * (depth - 1)}}}'


@pytest.mark.parametrize("depth", [33, 100, 900])
def test_deep_json_below_the_head_is_rejected(run_command, depth):
    write_file("a.jsonl", '{"user":1,"item":1,"score":1}\n' * 10_000 + build_nested_row(depth))
    assert re.search("nested over 32|depth", run_command("ensemble a.jsonl --output top", code=2))


@embedded
@pytest.mark.parametrize("template", ["{0}\n{0}", "[{0}]", "{0}"])
def test_json_nesting_limit(run_command, template):
    for depth, code in ((32, 0), (33, 2), (100_000, 2)):
        row = build_nested_row(depth)
        write_file("a.json", template.format(row.replace(",", ",\n") if template == "{0}" else row))
        result = run_command("ensemble a.json --output top --overwrite", code=code)
        assert not code or "nested over 32 deep" in result
    assert read_lists() == {1: [2]}


@embedded
@pytest.mark.parametrize("users", [[12, 13], ["ann", "bob"]])
def test_a_list_column_named_after_a_model_has_a_header(run_command, users):
    write_file("a.csv", f"user_id,knn50\n{users[0]},52 31\n{users[1]},31 7\n")
    run_command("ensemble a.csv --output top")
    assert read_lists() == {users[0]: [52, 31], users[1]: [31, 7]}


@embedded
@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("key,knn50\n1,5 6\n2,7 8\n", ""),
        ("col0,col1\n1,5 6\n2,7 8\n", ""),
        ("user,knn50\nann,5 6\nbob,7 8\n", "--columns user,items"),
        ("who top1 top2\n1 5 6\n2 7 8\n", "--columns user,items"),
        ("who,top1,top2\n1,5,6\n2,7,8\n", "--columns user,items"),
        ("Who is it,What is it\n1,5\n2,7\n", "--columns user,item"),
    ],
)
def test_an_unknown_header_is_not_data(run_command, text, columns):
    write_file("a.csv", text)
    assert "header" in run_command("ensemble a.csv --output top", columns, code=2)


def test_one_item_in_each_field(run_command):
    write_file(
        "a.csv", '\ufeffsep=,\r\n1,b,"c,d", Star Wars\r\n2,e,,\r\n,,,\r\n3\r\n4,"f ""g""",5" h\r\n'
    )
    run_command("ensemble a.csv --columns user,items --output top")
    assert read_lists() == {1: ["b", "c,d", "Star Wars"], 2: ["e"], 4: ['f "g"', '5" h']}


@pytest.mark.slow
@embedded
@pytest.mark.parametrize("separator", [",", ";", "\t", "|", "::", " "])
@pytest.mark.parametrize("items", ["15 92 48", "15,92,48", "[15, 92, 48]", None])
def test_a_headerless_list_in_one_field_or_in_many(run_command, separator, items):
    cell = items or separator.join(["15", "92", "48"])
    cell = f'"{cell}"' if separator == "," and "," in (items or "") else cell
    write_file("a.txt", f"1{separator}{cell}\n2{separator}{cell}\n")
    run_command("ensemble a.txt --columns user,items --output top")
    assert read_lists() == {1: [15, 92, 48], 2: [15, 92, 48]}


@embedded
@pytest.mark.parametrize("text", ["1,10,0.5\n2,11,0.4\n", "1,red hat,x\n", '1,a,b\n2,"c,d\n'])
def test_ambiguous_item_fields_are_rejected(run_command, text):
    write_file("a.csv", text)
    message = run_command("ensemble a.csv --columns user,items --output top", code=2)
    assert re.search("more items or other columns|does not have", message)


@embedded
def test_tabs_separate_fields_that_hold_spaces(run_command):
    rows = [
        "1\tU7\t5/2/2026 4:40:10 AM\tN1 N2 N3\tN8-1 N9-0",
        "2\tU9\t5/23/2026 9:05:00 PM\tN2\tN7-1",
    ]
    write_file("behaviors.tsv", "\n".join(rows))
    run_command("negatives behaviors.tsv -n 1 --columns _,user,time,items,_ --output rows")
    positives = collect_rows(pd.read_parquet("rows").query("label == 1")[["user", "item"]])
    assert positives == [("U7", "N1"), ("U7", "N2"), ("U7", "N3"), ("U9", "N2")]


@embedded
def test_commas_in_a_tab_separated_cell_do_not_split_it(run_command):
    write_file("a.tsv", "11\t[7:4.5,3:4.1]\n12\t[3:3.9,8:1.5]\n")
    run_command("ensemble a.tsv --columns user,items --output top")
    assert read_lists() == {11: [7, 3], 12: [3, 8]}


def test_only_the_first_header_valued_row_of_each_file_is_the_header(run_command):
    write_file("a.csv", f"{HEADER}1,item,3\n1,sku,2\n1,pen,1\n")
    Path("blocked").mkdir()
    write_file("blocked/0.csv", "\ufeffitem\nitem\n")
    write_file("blocked/1.csv", "sku\nink\n")
    write_file("blocked/2.csv", "sku\ncup\n")
    exclusions = "--exclude blocked/0.csv --exclude blocked/[12].csv"
    run_command("ensemble a.csv --allow-disjoint --output top", exclusions)
    assert read_lists() == {1: ["sku", "pen"]}


@embedded
def test_concatenated_files_of_numeric_ids_keep_no_header(run_command):
    write_file("a.csv", f"{HEADER}1,5,1\n{HEADER}2,5,1\n3,5,1\n")
    write_file("users.csv", "user\n1\nuser\n2\n")
    run_command("ensemble a.csv --users users.csv --output top")
    assert read_lists() == {1: [5], 2: [5]}


@embedded
@pytest.mark.parametrize(
    ("text", "expected_columns"),
    [
        ("1 7 1\n1 5 2\n1 9 3\n", "user,item,rank"),
        ("1,9,2\n1,7,0\n1,5,1\n", "user,item,rank"),
        ("1,7,0.1,1\n1,5,0.2,2\n1,9,0.3,3\n", "user,item,_,rank"),
        ("1,7,3\n1,5,2\n1,9,1\n", "user,item,score"),
        ("1;7;0,9\n1;5;0,8\n1;9;0,1\n", "user,item,score"),
        ("1,7\n1,5\n1,9\n", "user,item"),
    ],
)
def test_the_suggested_columns_keep_the_order(run_command, text, expected_columns):
    write_file("a.txt", text)
    message = run_command("ensemble a.txt --output top", code=2)
    assert re.search(r"list the columns: --columns ([\w,]*\w)", message)[1] == expected_columns
    run_command("ensemble a.txt --output top --columns", expected_columns)
    assert read_lists() == {1: [7, 5, 9]}


@embedded
@pytest.mark.parametrize("truth_name", ["dev-qrels.tsv", "truth.tsv"])
def test_trec_files_ignore_the_columns_of_other_files(run_command, truth_name):
    write_file("ranked.tsv", "1\t7\t1\n1\t5\t2\n2\t5\t1\n2\t7\t2\n")
    write_file("run.txt", "1 Q0 5 1 0.9 x\n1 Q0 7 2 0.1 x\n2 Q0 5 1 0.9 x\n")
    write_file(truth_name, "1\t0\t7\t1\n2\t0\t5\t1\n")
    options = f"--truth {truth_name} --metrics mrr --columns user,item,rank"
    metrics = run_command("evaluate ranked.tsv run.txt", options)["metrics"]
    assert (metrics["ranked"]["mrr@10"], metrics["run"]["mrr@10"]) == (1, 0.75)


@embedded
@pytest.mark.parametrize("title", ["Recommendations,,", "Top 10 items,,", '"Run 7, final",,'])
@pytest.mark.parametrize("flags", ["", "--columns user,item,score", "--columns user,items"])
def test_a_padded_title_above_a_headerless_file_is_named(run_command, title, flags):
    write_file("a.csv", f"{title}\nu1,10,2\nu2,11,1\n")
    message = run_command("ensemble a.csv --output top", flags, code=2)
    assert f"the title row '{title.strip(',').strip(chr(34))}'" in message


@embedded
def test_a_padded_empty_list_is_no_title(run_command):
    write_file("a.csv", "u1,,\nu2,11,12\n")
    run_command("ensemble a.csv --columns user,items --output top")
    assert read_lists() == {"u2": [11, 12]}


@embedded
@pytest.mark.parametrize("separator", [",", "\t", " "])
@pytest.mark.parametrize("fields", ["user,items,_", "user,items,-"])
def test_a_skipped_last_field_is_not_an_item(run_command, separator, fields):
    write_file("a.txt", "1,10,2027\n2,11,2026\n".replace(",", separator))
    run_command(f"ensemble a.txt --columns {fields} --output top")
    assert read_lists() == {1: [10], 2: [11]}
    stored = json.loads(Path("top/_recblend.json").read_text())["options"]["columns"]
    assert len(recblend.ensemble({"a": "a.txt"}, columns=stored, engine="duckdb")) == 2
    write_file("a.txt", "1,10,12,2027\n2,11,13,2026\n".replace(",", separator))
    message = run_command(f"ensemble a.txt --columns {fields} --output other", code=2)
    assert "rows of 4 fields, and 3 are listed" in message
