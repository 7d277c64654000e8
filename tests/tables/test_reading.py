"""A value means the same wherever it stands, and each remedy that a message offers works."""

import lzma
import random
import re
import uuid
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import pytrec_eval
from helpers import collect_rows, embedded, make_pairs, make_scores, on_spark, write_table

import recblend

HEADER = "user,item,score\n"
#: More rows, and more bytes, than the reader looks at first.
MANY_ROWS = "".join(f"{user},{user},1\n" for user in range(1, 25_000))
NAN = float("nan")


def write_file(path, data):
    Path(path).write_bytes(data if isinstance(data, bytes) else data.encode())
    return Path(path)


def read_ids(path="top"):
    return collect_rows(pd.read_parquet(path).iloc[:, :2])


@embedded
@pytest.mark.parametrize("item", ["Lië Tüvô", "AÇÃO", "ÄÖ", "é", "김"])
@pytest.mark.parametrize("above", ["", MANY_ROWS], ids=["early", "late"])
def test_valid_utf8_is_utf8(run_command, item, above):
    run_command("ensemble", write_file("a.csv", f"{HEADER}{above}0,{item},1\n"), "--output top")
    assert read_ids()[0] == (0, item)


def test_the_encoding_holds_for_every_format_and_file(run_command):
    Path("run").mkdir()
    write_file("run/0.txt", "1 Q0 plain 1 1 x\n")
    write_file("run/1.txt", "1 Q0 чай 1 2 x\n".encode("cp1251"))
    write_file("b.jsonl", '{"user":1,"item":"чай","score":2}\n'.encode("cp1251"))
    write_file("c.csv.xz", lzma.compress(f"{HEADER}1,чай,1\n".encode("cp1251")))
    run_command("ensemble run b.jsonl c.csv.xz --encoding cp1251 --output top")
    assert collect_rows(pd.read_parquet("top")[["item", "votes"]]) == [("plain", 1), ("чай", 3)]


def test_quotes_far_down_a_file_with_cr_line_ends(run_command):
    text = (HEADER + MANY_ROWS).replace(
        "\n", "\r"
    ) + '0,"a,1\r5,b",3\r0,"Weird Al" Yankovic,2\r0,5" b,1'
    assert run_command("ensemble", write_file("a.csv", text), "--output top")["users"] == 25_000
    # Spark gives the file's line end, where it stands inside quotes, as a line feed.
    items = [item.replace("\n", "\r") for _, item in read_ids()[:3]]
    assert items == ['"Weird Al" Yankovic', '5" b', "a,1\r5,b"]


def test_a_quote_that_never_closes_swallows_no_rows(run_command):
    write_file("a.csv", 'user,item\n1,a\n1,"b\n2,c\n')
    assert "quote that never closes" in run_command("ensemble a.csv --output top", code=2)


@pytest.mark.slow
@embedded
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0,9.78E+12,1", "9.78E+12 was reformatted"),
        ("0,,1", "item id is null or empty"),
        ("0,NA,1", "item id NA stands for a missing value"),
        ("0,#REF!,1", "item id #REF! stands for a missing value"),
        ("0,1,nan", "score is NaN"),
    ],
)
@pytest.mark.parametrize("late", [False, True])
def test_a_bad_value_is_bad_in_any_row(run_command, row, cause, late):
    write_file("a.csv", HEADER + (f"{MANY_ROWS}{row}\n" if late else f"{row}\n{MANY_ROWS}"))
    assert cause in run_command("ensemble a.csv --output top", code=2)
    assert run_command("ensemble a.csv --output top --max-bad-rows 0.01")["bad_rows"] == {"a": 1}


@pytest.mark.parametrize(
    ("item", "time", "cause"),
    [("b", NAN, "time nan is not"), ("", 2.0, "null or empty"), ("9.78E+12", 2.0, "9.78e+12")],
)
def test_bad_values_in_parquet(run_command, item, time, cause):
    log = pa.table({"user": [1, 1, 1], "item": ["a", item, "c"], "time": [1.0, time, 3.0]})
    pq.write_table(log, "log.parquet")
    assert cause in run_command("split log.parquet --by last --output parts", code=2).lower()


@embedded
def test_statistics_hide_no_nan_score(run_command):
    pq.write_table(pa.table({"user": [1, 1], "item": [1, 2], "score": [1.0, NAN]}), "a.parquet")
    assert "score is NaN" in run_command("ensemble a.parquet --output top", code=2)


def test_an_ids_spelling_is_judged_whatever_its_type(lib):
    model = make_scores([(1, 10, 3.0), (1, 11, 2.0), (1, 12, 1.0)])
    seen = [make_pairs([("1", "10.0"), ("1", "x")]), make_pairs([(1.0, 11.0)])]
    assert [row[:2] for row in collect_rows(lib.ensemble(model, seen=seen))] == [("1", "12")]


@embedded
def test_json_ids_past_63_bits_keep_their_digits(run_command):
    rows = (f'{{"user":{user},"item":1,"score":1}}\n' for user in (1, 2**64 - 1))
    run_command("ensemble", write_file("a.jsonl", "".join(rows)), "--output top")
    assert read_ids() == [(1, 1), (2**64 - 1, 1)]


JUDGED = [(1, 10, 0), (1, 11, 2), (2, 10, 1)]
NESTED = [[{"item": 10, "label": 0}, {"item": 11, "label": 2}], [{"item": 10, "label": 1}]]
TRUTHS = {
    "score": make_scores(JUDGED),
    "structs": pd.DataFrame({"user": [1, 2], "items": NESTED}),
    "arrays": pd.DataFrame({"user": [1, 2], "items": [[10, 11], [10]], "labels": [[0, 2], [1]]}),
}


@pytest.mark.parametrize("name", TRUTHS)
def test_truth_keeps_its_judgments(lib, name):
    model = make_scores([(1, 10, 2.0), (1, 11, 1.0), (2, 10, 1.0)])
    assert lib.evaluate(model, TRUTHS[name], k=1, metrics="hit_rate").iloc[0, 0] == 0.5


def test_trec_files_get_trec_evals_metrics(run_command):
    rng = random.Random(0)

    def table(values):
        return {
            str(query): {str(doc): rng.choice(values) for doc in rng.sample(range(5, 25), 12)}
            for query in range(30)
        }

    run, qrels = table([0.5, 0.25, 1.0]), table([-1, 0, 0, 1, 2, 3])
    qrels["0"] = {"5": 0}
    for name, form, rows in (("run", "{} Q0 {} 1 {} x\n", run), ("judged", "{} 0 {} {}\n", qrels)):
        write_file(
            name, "".join(form.format(q, *element) for q in rows for element in rows[q].items())
        )
    actual = run_command("evaluate run --truth judged -k 5")["metrics"]["run"]
    theirs = {"ndcg": "ndcg_cut_5", "map": "map_cut_5", "precision": "P_5", "recall": "recall_5"}
    by_query = pytrec_eval.RelevanceEvaluator(qrels, set(theirs.values())).evaluate(run)
    for ours, name in theirs.items():
        assert actual[f"{ours}@5"] == pytest.approx(pd.DataFrame(by_query).loc[name].mean())


@embedded
def test_qrels_as_a_log_hold_only_their_relevant_pairs(run_command):
    write_file("a.qrels", "1 0 10 1\n1 0 11 0\n2 0 12 1\n")
    run_command("negatives a.qrels --output rows")
    assert collect_rows(pd.read_parquet("rows").query("label == 1")) == [(1, 10, 1), (2, 12, 1)]


UUIDS = pa.array([uuid.UUID(int=n).bytes for n in (1, 2)], pa.uuid())
UNUSUAL_COLUMNS = {
    "watched": pa.array([1, 2], pa.duration("ns")),
    "clock": pa.array([1, 2], pa.time64("ns")),
    "moment": pa.array([1, 2], pa.timestamp("ns", "Asia/Seoul")),
    "moments": pa.array([[1], [2]], pa.list_(pa.timestamp("ns"))),
    "event": UUIDS,
    "big": pa.array([2**64 - 1, 0], pa.uint64()),
    "tags": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int64())),
}


def make_log(**columns):
    return pa.table({"user": [1, 2], "item": [1, 2], **columns})


@embedded
def test_split_passes_odd_types_through(run_command):
    pq.write_table(make_log(**UNUSUAL_COLUMNS), "log.parquet")
    run_command("split log.parquet --valid 0 --test 0 --output parts")
    assert pq.read_table("parts/train").sort_by("user").equals(pq.read_table("log.parquet"))
    train = recblend.split(make_log(**UNUSUAL_COLUMNS), valid=0, test=0).train
    assert train.sort_by("user").equals(make_log(**UNUSUAL_COLUMNS))
    with pytest.raises(recblend.InputError, match=r"'price' .* Store it as text"):
        recblend.split(make_log(price=[Decimal(10**45 + 1)] * 2))


@on_spark
@pytest.mark.parametrize("name", ["watched", "moments"])
def test_spark_says_what_it_cannot_hold(lib, tmp_path, name):
    pq.write_table(make_log(**{name: UNUSUAL_COLUMNS[name]}), tmp_path / "log.parquet")
    for log in (tmp_path / "log.parquet", make_log(**{name: UNUSUAL_COLUMNS[name]})):
        with pytest.raises(recblend.InputError, match=f"cannot hold .* '{name}'.*engine=.duckdb"):
            lib.split(log)


def test_uuid_ids_match_their_text(run_command):
    pq.write_table(pa.table({"user": [1, 1], "item": UUIDS, "score": [1, 2]}), "a.parquet")
    write_table("seen.csv", make_pairs([(1, uuid.UUID(int=2))]))
    run_command("ensemble a.parquet --seen seen.csv --output top")
    assert read_ids() == [(1, str(uuid.UUID(int=1)))]


@pytest.mark.slow
@embedded
@pytest.mark.parametrize(
    ("text", "offered", "names", "rows"),
    [
        ("1,10,2\n", "--columns user,item,score", [], [(1, 10)]),
        ("1 10 11\n2 10 12\n", "--columns user,items", [], [(1, 10), (1, 11), (2, 10), (2, 12)]),
        ("who,what\n1,10\n", "--columns user=NAME,item=NAME", ["who", "what"], [(1, 10)]),
        ("user,what,rank\n1,10,1\n", "--columns item=NAME", ["what"], [(1, 10)]),
        ("user,item,sku,rank\n1,10,7,1\n", "--columns item=item", [], [(1, 10)]),
        ("user,item,dot\n1,10,1\n", "--columns rank=NAME", ["dot"], [(1, 10)]),
        ("user,item\n1,ab cd\n", "--columns items=item", [], [(1, "ab"), (1, "cd")]),
        ("user,item\n1,ab cd\n", "--columns item=item", [], [(1, "ab cd")]),
        ('user,item,score\n1,10,"1,500"\n', "--decimal ,", [], [(1, 10)]),
        ('{"user":1,"recs":[{"a":10,"b":7}]}', "--columns item=recs.NAME", ["a"], [(1, 10)]),
        (f"{HEADER}{MANY_ROWS}0,é,1\n", "--encoding", [], [(0, "é")]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_each_remedy_works(run_command, text, offered, names, rows):
    write_file("a.txt", text.encode("cp1252"))
    assert offered in run_command("ensemble a.txt --output top", code=2)
    followed = re.sub("NAME", "{}", offered).format(*names).replace("coding", "coding cp1252")
    run_command("ensemble a.txt --output top", followed)
    assert read_ids()[: len(rows)] == rows


@embedded
def test_a_shared_name_counts_in_the_tables_that_have_it(run_command):
    write_file("a.csv", "user,prediction\n1,10 11\n")
    write_file("b.csv", "user,item,prediction\n1,10,0.5\n")
    run_command("ensemble a.csv b.csv --columns items=prediction --output top")
    assert read_ids() == [(1, 10), (1, 11)]
    write_file("c.csv", "user,code,score\n1,10,1\n")
    write_file("d.csv", "user,other,score\n1,10,1\n")
    message = run_command("ensemble c.csv d.csv --columns item=code --output both", code=2)
    assert "in a recipe: `columns: {item: NAME}`" in message
    write_file("r.yaml", "inputs:\n- c.csv\n- path: d.csv\n  columns: {item: other}\n")
    assert run_command("ensemble --config r.yaml --columns item=code --output both")["rows"] == 1
