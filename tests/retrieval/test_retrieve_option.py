"""`--retrieve`: the sources as models of `ensemble`, `candidates` and `tune`."""

import pandas as pd
import pytest
from helpers import SAMPLE, collect_rows, embedded, make_pairs, make_scores, on_spark, write_table
from reference_history import generate_log

import recblend

SOURCES = ["repeat", "covisit", "trending"]
LOG = generate_log(item_count=90, max_length=20, time_count=30)
MODEL = make_scores(
    [(user, 100 + user % 3 - 50 * i, 1.0 * i) for user in range(32) for i in (0, 1)]
)


@pytest.mark.parametrize(
    ("engine", "plan"),
    [("duckdb", "sql"), ("duckdb", "vectorized"), ("spark", "sql")],
    indirect=["engine"],
)
def test_sources_blend_as_their_written_tables_do(lib, plan):
    rules = {"seen": LOG[::4], "users": pd.DataFrame({"user": [0, 5, 31, 40]})}
    tables = {"a": MODEL} | {name: recblend.retrieve(LOG, name, **rules) for name in SOURCES}
    options = {"method": "zscore", "weights": {"covisit": 2}, "explain": True, **rules}
    actual = lib.ensemble({"a": MODEL}, history=LOG, retrieve="all", plan=plan, **options)
    expected = recblend.ensemble(tables, **options)
    assert collect_rows(actual.fillna(0).round(9)) == collect_rows(expected.fillna(0).round(9))
    assert actual.groupby("user").size().to_dict() == {0: 10, 5: 10, 31: 10, 40: 10}


def test_without_the_option_no_item_is_added():
    assert set(recblend.ensemble({"a": MODEL}, history=LOG).item) == set(MODEL.item)


def test_seen_serves_as_the_history():
    rows = recblend.candidates(seen=LOG, retrieve="all")
    assert rows.filter(like="_rank").columns.tolist() == ["covisit_rank", "trending_rank"]
    assert rows.merge(LOG).empty


def test_lists_are_full_under_a_cap_that_the_best_items_break():
    log = make_pairs([(user, item) for item in range(70) for user in range(70 - item)])
    catalog = pd.DataFrame({"item": range(70), "brand": [0] * 60 + list(range(1, 11))})
    for source in ("repeat", "trending"):
        top = recblend.ensemble(history=log, retrieve=source, catalog=catalog, max_per={"brand": 2})
        assert sorted(top[top.user == 0].item) == [0, 1, *range(60, 68)]


def test_lists_are_as_long_as_k():
    top = recblend.ensemble(history=LOG, retrieve="trending", k=60)
    assert set(top.groupby("user").size()) == {60}


def test_a_source_may_be_empty():
    log, truth = SAMPLE / "log.csv", SAMPLE / "truth.csv"
    blend = recblend.tune(None, truth, history=log, seen=log, retrieve="all", method="borda,trees")
    assert len(recblend.ensemble(None, blend, history=log, seen=log)) == 3000


@on_spark
def test_trees_on_sources_give_the_same_rows_on_spark(lib):
    tables = {"history": SAMPLE / "log.csv", "features": SAMPLE / "catalog.csv"}
    blend = recblend.tune(None, SAMPLE / "truth.csv", retrieve="all", method="trees", **tables)
    assert blend.method == "trees"
    actual, expected = (api.ensemble(None, blend, **tables) for api in (lib, recblend))
    assert collect_rows(actual.round(9)) == collect_rows(expected.round(9))


@embedded
def test_a_recipe_needs_only_a_log_with_its_own_column_names(run_command):
    names = {"user": "shopper", "item": "article", "timestamp": "bought"}
    for name in ("log", "truth"):
        write_table(f"{name}.csv", pd.read_csv(SAMPLE / f"{name}.csv").rename(columns=names))
    flags = "--seen log.csv --columns user=shopper,item=article,seen.time=bought"
    run_command("tune --retrieve all --truth truth.csv --method rrf --output blend.yaml", flags)
    summary = run_command("ensemble --config blend.yaml --output top.csv", flags)
    assert (summary["users"], summary["short_lists"]) == (300, 0)
    assert summary["missing_users"] == {"covisit": 0, "trending": 0}
    assert pd.read_csv("top.csv").columns.tolist()[:2] == ["shopper", "article"]


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (None, {"retrieve": "all"}, "computed from a log"),
        (None, {"retrieve": "repeat", "seen": LOG}, "'repeat' lists the pairs"),
        (None, {"retrieve": "all", "history": LOG[:0]}, "history is empty"),
        ({"repeat": MODEL}, {"retrieve": "all", "history": LOG}, "Rename the input"),
        ({"a": MODEL}, {"retrieve": "all", "history": LOG + 1000}, "shares no users with a"),
        (None, {"retrieve": "all", "history": LOG, "truth": LOG[["user", "item"]]}, "leak"),
        (None, {"retrieve": "all", "history": LOG, "seen": LOG + 1000}, "seen shares no users"),
    ],
)
def test_invalid_runs_raise(models, options, message):
    with pytest.raises(recblend.InputError, match=message):
        recblend.ensemble(models, **options)
