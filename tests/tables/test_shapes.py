"""Tables as models write them and people save them. Each must read as the clean table does."""

import gzip
import json
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import collect_rows, embedded, make_pairs, make_scores, on_spark, write_table

import recblend

ROWS = [(1, 10, 1.5), (1, 20, 0.25), (2, 10, -3.0)]
CLEAN = "user,item,score\n1,10,1.5\n1,20,0.25\n2,10,-3\n"
BODY = CLEAN.partition("\n")[2]


@pytest.fixture
def read(lib, tmp_path):
    """A model table's rows, through a blend that changes no score."""

    def rows(data, name="a.csv", **options):
        if data is not None:
            (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        top = lib.ensemble(tmp_path / name, method="score", k=1000, **options)
        return collect_rows(top.iloc[:, [0, 1, 3]])

    return rows


TEXTS = {
    "bom-crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old-mac": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "quotes": '"user","item","score"\n"1","10","1,5"\n"1","20","0,25"\n"2","10","-3"\n',
    "header-style": " User ID , Item_Id,SCORE\n" + BODY.replace(",", ", "),
    "column-order": "score,item,user\n1.5,10,1\n0.25,20,1\n-3,10,2",
    "empty-rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Top items for each user, January\n\n" + CLEAN,
    "separator-line": "sep=,\n" + CLEAN,
    "trailing-separator": CLEAN.replace("\n", ",\n"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "pandas": ",user,item,score\n0,1.0,10,1.5\n1,1.0,20,0.25\n2,2.0,10,-3\n",
    "recbole": "user_id:token\titem_id:token\tscore:float\n" + BODY.replace(",", "\t"),
    "trec": "1 Q0 10 1 1.5 run\n1 Q0 20 2 0.25 run\n2  Q0\t10 1 -3 run\n",
    "lists": 'user,items,scores\n1,"[10, 20]","[1.5, 0.25]"\n2,[10],[-3]\n',
    "json-lines": "\n".join(map(json.dumps, make_scores(ROWS).to_dict("records"))),
}


BY_QUERY = {"1": {"10": 1.5, "20": 0.25}, "2": {"10": -3}, "3": {}}
#: These differ from the texts above only in what the engines share.
NAMES_AND_FORMS = {
    "beir": "query-id\tcorpus-id\tscore\n" + BODY.replace(",", "\t"),
    "ranx": "q_id,doc_id,score\n" + BODY,
    "lenskit": "user_id,item_id,score,rank\n1,10,1.5,1\n1,20,0.25,2\n2,10,-3,1\n",
    "long-trec": "# a run\n1 Q0 10 0 1.5 x 1\n1 Q0 20 1 0.25 x 0 more\n# next\n2 Q0 10 0 -3 x\n",
    "by-query": json.dumps(BY_QUERY),
    "by-query-indented": json.dumps(BY_QUERY, indent=2),
    "pandas-json": make_scores(ROWS).to_json(),
    "json-array": make_scores(ROWS).to_json(orient="records", indent=1),
    "mixed-line-ends": CLEAN.replace("\n", "\r\n", 2),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TEXTS)
@embedded
def test_text_reads_as_the_clean_file(read, name):
    assert read(TEXTS[name]) == ROWS


def test_every_dialect_in_one_run(lib, tmp_path):
    paths = {f"model{index}": tmp_path / f"{name}.csv" for index, name in enumerate(TEXTS)}
    for path, data in zip(paths.values(), TEXTS.values(), strict=True):
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
    actual = lib.ensemble(paths, method="score", explain=True)
    for name in paths:
        assert collect_rows(actual[[*actual.columns[:2], f"{name}_points"]]) == ROWS, paths[name]


@embedded
@pytest.mark.parametrize("name", NAMES_AND_FORMS)
def test_the_fields_names_and_forms(read, name):
    assert read(NAMES_AND_FORMS[name]) == ROWS


@embedded
@pytest.mark.parametrize(
    "header", ["user_id,item_list", "user,item", "customer_id,prediction", "playlist_id,next", ""]
)
def test_a_submission_under_any_header_or_none(lib, tmp_path, header):
    (tmp_path / "a.csv").write_text(f"{header}\n1,20 10 30\n2,10\n")
    (tmp_path / "b.csv").write_text("user,items\n1,20 10 30\n2,10\n")
    top = lib.ensemble([tmp_path / "a.csv", tmp_path / "b.csv"], layout="list")
    assert collect_rows(top) == [(1, [20, 10, 30]), (2, [10])]


@embedded
def test_titles_are_no_lists(lib, tmp_path):
    titles = [(1, "Star Wars"), (2, "Apollo 13"), (3, "Alien")]
    assert [
        row[:2]
        for row in collect_rows(lib.ensemble(write_table(tmp_path / "a.csv", make_pairs(titles))))
    ] == titles


def test_adjacency_lists(lib, tmp_path):
    (tmp_path / "train.txt").write_text("0 4 7 9 \n1 7\n2\n3 4 9\n")
    train = lib.split(tmp_path / "train.txt", valid=0, test=0).train
    assert collect_rows(train) == [(0, 4), (0, 7), (0, 9), (1, 7), (3, 4), (3, 9)]


@embedded
@pytest.mark.parametrize("gap", ["\t", " ", "::"])
def test_counts_above_a_headerless_file(read, gap):
    text = "7\n9\n" + "1,10,2\n2,20,1\n3,10,5\n".replace(",", gap)
    assert read(text, columns="user,item,score") == [(1, 10, 2), (2, 20, 1), (3, 10, 5)]
    with pytest.raises(recblend.InputError, match="no header"):
        read(text)


def test_sessions_with_their_events(lib, tmp_path):
    events = [{"aid": 6, "ts": 2, "type": "carts"}, {"aid": 5, "ts": 1, "type": "clicks"}]
    (tmp_path / "otto.jsonl").write_text(json.dumps({"session": 1, "events": events}))
    train, _, test = lib.split(tmp_path / "otto.jsonl", by="last", valid=0, test=1)
    assert train.to_dict("records") == [{"session": 1, **events[1]}]
    assert test.to_dict("records") == [{"session": 1, **events[0]}]


def test_nested_fields_are_named_with_dots(read):
    lines = (
        json.dumps({"in": {"id": user}, "out": {"best": items, "scores": scores}, "error": None})
        for user, items, scores in [(1, [10, 20], [1.5, 0.25]), (2, [10], [-3])]
    )
    text = "\n".join(lines)
    with pytest.raises(recblend.InputError, match=r"in\.id.*columns=.user=NAME"):
        read(text)
    assert read(text, columns="user=in.id,item=out.best,score=out.scores") == ROWS


def test_gzip_headerless_files_and_globs(read, tmp_path):
    assert read(gzip.compress(CLEAN.encode()), "a.csv.gz") == ROWS
    assert read(BODY.replace(",", "::"), "ratings.dat", columns="user,item,score") == ROWS
    write_table(tmp_path / "part1.csv", make_scores(ROWS[:1]))
    write_table(tmp_path / "part2.csv", make_scores(ROWS[1:]))
    assert read(None, "part*.csv") == ROWS


@pytest.mark.parametrize(
    ("user", "encoding"),
    [
        ("007", "utf-8"),
        ("김민준", "utf-8"),
        ("김민준", "cp949"),
        ("Zoë Müller", "cp1252"),
        ("NA", "utf-8"),
    ],
)
def test_ids_stay_as_typed(read, user, encoding):
    assert read(f"user,item,score\n{user},1,1\n~,1,1\n".encode(encoding)) == sorted(
        [(user, 1, 1), ("~", 1, 1)]
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BODY, "no header.*columns=.user,item,score"),
        (CLEAN + "3,10,1,5\n", "does not have the header's 3 fields: 3,10,1,5"),
        (CLEAN + "3,10\n", "does not have the header's 3 fields"),
        ('user,item,score\n1,1,"1,500"\n', "the decimal mark"),
        ("user,item,score\n1.23E+11,1,1\n", "reformatted as a number"),
        ("user;item;score\n1;1.030;0,5\n", "reformatted as a number"),
        (b"PK\x03\x04....", "spreadsheet"),
    ],
)
def test_unclear_text_names_the_cause(read, text, cause):
    with pytest.raises(recblend.InputError, match=cause):
        read(text)


def test_a_late_text_id_makes_all_ids_text(run_command):
    write_table("a.csv", make_scores([(user, 1, 1.0) for user in [*range(30_000), "007"]]))
    assert run_command("ensemble a.csv --output top")["users"] == 30_001
    assert {"7", "007"} < set(pd.read_parquet("top").user)


def test_pandas_index_columns(lib, engine, read, tmp_path):
    table = make_scores(ROWS).astype({"user": "uint64", "item": "category", "score": "float16"})
    table["made"] = pd.Timestamp("2027-01-01 00:00:00.000000001")
    table.index = [5, 7, 8]
    table.to_parquet(tmp_path / "a.parquet")
    if engine == "spark" and version("pyspark").startswith("3."):
        with pytest.raises(recblend.InputError, match="Save them as float32"):
            read(None, "a.parquet")
        table.astype({"score": "float32"}).to_parquet(tmp_path / "a.parquet")
    assert read(None, "a.parquet") == ROWS
    for input_table in (table, pa.Table.from_pandas(table), make_scores(ROWS).astype(float)):
        assert [row[:2] for row in collect_rows(lib.ensemble({"a": input_table}))] == [
            r[:2] for r in ROWS
        ]


def test_arrays_of_items(lib):
    lists = pd.DataFrame({"user": [1, 2, 3], "items": [[20, 10], [10], []]})
    by_place = collect_rows(lib.ensemble({"a": lists}, layout="list"))
    assert by_place == [(1, [20, 10]), (2, [10])]
    lists["scores"] = [[0.25, 1.5], [-3.0], []]
    assert [
        row[:2] + row[3:4] for row in collect_rows(lib.ensemble({"a": lists}, method="score"))
    ] == ROWS


@pytest.mark.slow
def test_spark_als(spark):
    from pyspark.ml.recommendation import ALS

    log = make_pairs(np.random.default_rng(0).integers(0, 12, (60, 2))).assign(rating=1.0)
    als = ALS(rank=2, maxIter=2, numUserBlocks=1, numItemBlocks=1, seed=0)
    lists = als.fit(spark.createDataFrame(log)).recommendForAllUsers(3).cache()
    expected = sorted(
        (row.user, [element.item for element in row.recommendations]) for row in lists.collect()
    )
    assert (
        collect_rows(recblend.ensemble({"als": lists}, method="zscore", layout="list")) == expected
    )


def test_long_table_with_a_model_column(lib, run_command):
    both = pd.concat(
        [make_scores(ROWS).assign(model="x"), make_scores([(1, 20, 1.0)]).assign(model="y")]
    )
    actual = run_command("ensemble", write_table("all.parquet", both), "--models y,x --output top")
    assert list(actual["missing_users"].items()) == [("y", 1), ("x", 0)]
    assert collect_rows(lib.ensemble(both, models=["y", "x"])) == collect_rows(
        pd.read_parquet("top")
    )


@on_spark
def test_catalog_table_and_leading_zeros(run_command, spark):
    spark.createDataFrame(
        make_scores([(1, 108775015, 1.0), (1, 108775016, 2.0)])
    ).write.saveAsTable("recs")
    assert run_command("ensemble table:recs --output top")["rows"] == 2
    Path("b.csv").write_text("user,item\n1,0108775015\n1,0108775016\n")
    message = run_command("ensemble table:recs b.csv --output other", code=2)
    assert "0108775015, 0108775016 against 108775015, 108775016" in message
    assert run_command("ensemble table:recs b.csv --output other --allow-disjoint")["rows"] == 4


def test_an_empty_frame_with_a_list_column(lib):
    seen = pa.table({"user": pa.array([], pa.int64()), "items": pa.array([], pa.list_(pa.int64()))})
    assert len(lib.ensemble({"a": make_scores(ROWS)}, seen=seen)) == len(ROWS)
