"""The sources, against a plain implementation of the definitions in docs/retrieval.md."""

import pandas as pd
import pytest
from helpers import collect_rows, embedded, make_pairs, write_table
from reference_history import compute_source_scores, generate_log

import recblend
from recblend.backends.duckdb import partitioning
from recblend.retrieval import covisitation

SOURCES = ["repeat", "covisit", "trending"]


def get_scores(top):
    return {(user, item): score for user, item, _, score in collect_rows(top)}


@pytest.mark.parametrize("source", SOURCES)
def test_scores_follow_the_definitions(source):
    log = generate_log(max_length=22, time_count=1000)
    top = recblend.retrieve(log, source, users=log)
    assert get_scores(top) == pytest.approx(compute_source_scores(log)[source], abs=2e-5)
    top = top.sort_values(["user", "score", "item"], ascending=[True, False, True])
    assert (top["rank"] == top.groupby("user").cumcount() + 1).all()


@pytest.mark.slow
def test_ties_give_the_same_rows_in_any_row_order_and_on_each_engine(lib):
    log = generate_log(item_count=130, max_length=90, time_count=3)
    log = log.assign(item="i" + log.item.astype(str), time=log.time.where(log.index % 17 > 0))
    for source in SOURCES:
        actual = lib.retrieve(log.sample(frac=1, random_state=0), source, seen=log[::9])
        assert collect_rows(actual) == collect_rows(recblend.retrieve(log, source, seen=log[::9]))


@pytest.mark.slow
def test_several_partitions_give_the_same_rows(monkeypatch):
    log = generate_log(time_count=5)
    expected = [collect_rows(recblend.retrieve(log, source, seen=log[::2])) for source in SOURCES]
    monkeypatch.setattr(partitioning, "ROWS_PER_PARTITION", 150)
    assert [
        collect_rows(recblend.retrieve(log, source, seen=log[::2])) for source in SOURCES
    ] == expected


def test_without_times_the_sources_use_counts():
    log = make_pairs([(1, 10), (1, 10), (1, 11), (2, 11), (2, 11), (2, 12)])
    assert get_scores(recblend.retrieve(log, "repeat")) == pytest.approx(
        {(1, 10): 2 + 2 / 6, (1, 11): 1 + 3 / 6, (2, 11): 2 + 3 / 6, (2, 12): 1 + 1 / 6}
    )
    trending = recblend.retrieve(log, "trending").sort_values("rank")
    assert trending.item.tolist() == [11, 10, 12]
    assert set(get_scores(recblend.retrieve(log, "covisit", seen=log))) == {(1, 12), (2, 10)}


def test_a_long_history_contributes_a_bounded_number_of_links():
    log = pd.DataFrame({"user": 1, "item": range(2000), "time": range(2000)})
    top = recblend.retrieve(log, "covisit", k=2000)
    assert len(top) == covisitation.PROFILE_LENGTH + covisitation.MAX_DISTANCE


@pytest.mark.slow
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("has_user_catalog", [False, True])
def test_a_list_is_the_best_of_the_eligible_items(source, has_user_catalog):
    log = generate_log()
    seen, excluded_pairs = log[::3], make_pairs([(user, user % 7) for user in range(30)])
    catalog = make_pairs(
        [(u, i) for u in range(30) for i in range(25) if (u * has_user_catalog + i) % 4]
    )
    rules = {
        "seen": seen,
        "exclude": [excluded_pairs, pd.DataFrame({"item": [1]})],
        "catalog": catalog if has_user_catalog else catalog[["item"]],
        "users": pd.DataFrame({"user": range(5, 30)}),
    }
    eligible = set(collect_rows(catalog)) - set(collect_rows(excluded_pairs))
    eligible -= set(collect_rows(seen[["user", "item"]]))
    rows = recblend.retrieve(log, source, users=log).sort_values(["user", "rank"])
    rows = rows[[pair in eligible for pair in zip(rows.user, rows.item, strict=True)]]
    expected = rows[(rows.user >= 5) & (rows.item != 1)].groupby("user").head(4)
    assert get_scores(recblend.retrieve(log, source, k=4, **rules)) == get_scores(expected)


def test_neighbors_are_chosen_among_the_catalog(monkeypatch):
    monkeypatch.setattr(covisitation, "NEIGHBOR_COUNT", 1)
    log = make_pairs([(1, 10), (2, 10), (2, 11), (3, 10), (3, 11), (4, 10), (4, 12)])
    for catalog, expected in (None, [11]), (pd.DataFrame({"item": [12]}), [12]):
        top = recblend.retrieve(log, "covisit", catalog=catalog)
        assert top[top.user == 1].item.tolist() == expected


@pytest.mark.slow
@embedded
@pytest.mark.parametrize("flags", ["", "--users users.csv"])
def test_trending_is_a_fallback_for_cold_users(run_command, flags):
    write_table("log.csv", make_pairs([(1, 10), (1, 11), (2, 11)]).assign(time=[2, 1, 1]))
    write_table("users.csv", pd.DataFrame({"user": [1, 9]}))
    summary = run_command("retrieve log.csv --source repeat --users users.csv --output repeat.csv")
    assert (summary["users"], summary["short_lists"], summary["users_without_list"]) == (1, 1, 1)
    text = run_command("retrieve log.csv --source trending --output trending.csv", flags, text=True)
    assert "rows of trending" in text
    run_command("ensemble repeat.csv --fallback trending.csv --users users.csv --output top.csv")
    assert pd.read_csv("top.csv").query("user == 9").item.tolist() == [10, 11]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("repeat", {"seen": make_pairs([(1, 10)])}, "repeat lists no item"),
        ("trending", {"catalog": pd.DataFrame({"item": [99]})}, "shares no items"),
    ],
)
def test_invalid_runs_raise(source, options, message):
    with pytest.raises(recblend.InputError, match=message):
        recblend.retrieve(make_pairs([(1, 10)]), source, **options)
