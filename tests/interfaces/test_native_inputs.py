"""Dictionaries, plain ids, sparse matrices and Arrow streams give the rows that frames give."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import collect_rows, make_pairs, make_scores, on_spark, write_table
from scipy import sparse

import recblend

SCORES = {1: {10: 3.0, 11: 2.5, 12: 1}, 2: {12: 0.5, 10: 0.25}}
FRAME = make_scores([(user, *entry) for user, row in SCORES.items() for entry in row.items()])
LOG = make_pairs([(1, 11), (2, 10), (2, 11), (2, 13)])
MATRIX = sparse.csr_array((np.ones(len(LOG)), (LOG.user, LOG.item)))


@pytest.mark.parametrize(
    ("table", "method"),
    [
        (SCORES, "zscore"),
        ({user: list(row.items()) for user, row in SCORES.items()}, "zscore"),
        ({user: list(row) for user, row in SCORES.items()} | {3: []}, "borda"),
        ({np.int64(user): np.array(list(row)) for user, row in SCORES.items()}, "borda"),
        ({"table": SCORES, "lower_is_better": False}, "zscore"),
        (FRAME.to_dict("list"), "zscore"),
        (FRAME.groupby("user").item.agg(list), "borda"),
        (sparse.dok_array(sparse.coo_array((FRAME.score, (FRAME.user, FRAME.item)))), "zscore"),
    ],
)
def test_a_model_in_a_native_form(table, method):
    top = recblend.ensemble({"a": table}, method=method)
    pd.testing.assert_frame_equal(
        top.sort_values(["user", "rank"], ignore_index=True),
        recblend.ensemble({"a": FRAME}, method=method).sort_values(
            ["user", "rank"], ignore_index=True
        ),
    )


@pytest.mark.slow
@pytest.mark.parametrize("log", [MATRIX, MATRIX.astype(bool), {1: {11}, 2: {10, 11, 13}}])
def test_a_log_seen_or_truth_in_a_native_form(log):
    models = {"a": FRAME}
    assert collect_rows(recblend.ensemble(models, seen=[log])) == collect_rows(
        recblend.ensemble(models, seen=LOG)
    )
    assert recblend.evaluate(models, log).equals(recblend.evaluate(models, LOG))
    assert collect_rows(recblend.sample_negatives(log, n=1)) == collect_rows(
        recblend.sample_negatives(LOG, n=1)
    )


def test_the_numbers_of_a_truth_are_grades_and_those_of_a_log_are_ratings():
    ndcg = recblend.evaluate({"a": {1: [10, 11]}}, {1: {10: 0, 11: 2, 12: 1}})["ndcg@10"]["a"]
    assert ndcg == pytest.approx((2 / np.log2(3)) / (2 + 1 / np.log2(3)))
    rows = recblend.sample_negatives(SCORES, min_rating=2, catalog=range(10, 20), layout="triplet")
    assert {row[:2] for row in collect_rows(rows)} == {(1, 10), (1, 11)}


@pytest.mark.parametrize(
    "convert", [list, tuple, set, np.array, pd.Series, pd.Index, pl.Series, pa.array]
)
def test_plain_ids(convert):
    rules = {"exclude": convert([10]), "catalog": convert([10, 12]), "users": convert([1])}
    assert [row[:3] for row in collect_rows(recblend.ensemble({"a": FRAME}, **rules))] == [
        (1, 12, 1)
    ]


def test_strings_in_exclude_are_ids_unless_they_look_like_paths(tmp_path):
    models = {"a": {"u": ["sku1", "sku2", "a/b"]}}
    path = str(write_table(tmp_path / "blocked.csv", pd.DataFrame({"item": ["sku1"]})))
    for exclude in (["sku1"], [path], [["sku1"], path]):
        assert set(recblend.ensemble(models, exclude=exclude).item) == {"sku2", "a/b"}
    assert set(recblend.ensemble(models, exclude={"a/b"}).item) == {"sku1", "sku2"}
    for exclude, message in ((["typo.csv"], "nothing at"), (["typo"], "shares no items")):
        with pytest.raises(recblend.InputError, match=message):
            recblend.ensemble(models, exclude=exclude)


@pytest.mark.parametrize("empty", [[], set(), {}, {1: []}, sparse.csr_array((3, 3))])
def test_nothing_is_excluded_by_an_empty_collection(empty):
    assert collect_rows(recblend.ensemble({"a": FRAME}, exclude=empty)) == collect_rows(
        recblend.ensemble({"a": FRAME})
    )


def test_a_list_of_items_is_a_fallback_in_its_order():
    top = recblend.ensemble({"a": SCORES}, users=[2, 3], fallback=[14, 10, 13], k=2)
    assert [row[:3] for row in collect_rows(top)] == [
        (2, 10, 2),
        (2, 12, 1),
        (3, 10, 2),
        (3, 14, 1),
    ]


def test_a_native_table_does_not_determine_the_result_type():
    assert isinstance(recblend.ensemble({"a": SCORES, "b": pl.from_pandas(FRAME)}), pl.DataFrame)


def test_arrow_streams():
    expected = collect_rows(recblend.ensemble({"a": FRAME}, seen=LOG))
    reader = pa.Table.from_pandas(LOG).to_reader()
    assert collect_rows(recblend.ensemble({"a": duckdb.from_df(FRAME)}, seen=reader)) == expected
    with pytest.raises(recblend.InputError, match="only once"):
        recblend.ensemble({"a": FRAME}, seen=reader)


@pytest.mark.parametrize(
    ("tables", "options", "message"),
    [
        (SCORES, {}, "Give the models by name"),
        ({1: [10, 11]}, {}, "Give the models by name"),
        ({"a": {1: {10, 11}}}, {}, "a set has no order"),
        ({"a": {1: "10 11"}}, {}, "a: the value of 1"),
        ({"a": {1: [10, "x"]}}, {}, "a cannot be read"),
        ({"a": {1: [10, (11, 0.5)]}}, {}, "only pairs"),
        ({"a": {1: {10: np.nan}}}, {}, "a: the score"),
        ({"a": {1: pd.Series({10: 5.0})}}, {}, "items or their scores"),
        ({"a": {}}, {}, "a is empty"),
        ({"a": FRAME}, {"catalog": []}, "catalog is empty"),
        ({"a": FRAME}, {"seen": {"pth": "log.csv"}}, '"path"'),
        ({"a": FRAME}, {"catalog": LOG.item.value_counts()}, "may be counts"),
    ],
)
def test_invalid_native_tables(tables, options, message):
    with pytest.raises(recblend.InputError, match=message):
        recblend.ensemble(tables, **options)


@on_spark
def test_native_tables_on_spark(engine):
    models = {"a": SCORES, "b": {1: [12, 13], 3: []}, "c": recblend.from_scores(np.eye(14), 2)}
    rules = {
        "seen": [MATRIX, {}, {1: []}],
        "exclude": [0],
        "users": range(1, 5),
        "fallback": [13, 12],
    }
    top = recblend.ensemble(models, **rules, engine=engine)
    expected = recblend.ensemble(models, **rules)
    assert [row[:3] for row in collect_rows(top)] == [row[:3] for row in collect_rows(expected)]
