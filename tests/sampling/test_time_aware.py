"""Negatives that existed at the time of their positive."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from helpers import collect_rows, embedded, make_scores, write_table
from scipy.stats import chisquare

import recblend

RNG = np.random.default_rng(0)
DAYS = RNG.integers(30, size=300)
#: New items appear throughout, and times tie. Pairs repeat, with either label.
LOG = pd.DataFrame(
    {
        "user": RNG.integers(25, size=300),
        "item": RNG.integers(DAYS + 2) * 7 % 31,
        "label": (RNG.random(300) < 0.7).astype(int),
        "time": DAYS,
    }
)
HARD = make_scores([(user, item, 1.0) for user in range(25) for item in range(0, 31, 3)])
OPTIONS = {"time_aware": True, "layout": "list"}


def list_eligible_items(release_times=None):
    """Return the eligible items of each positive, by a reference implementation."""
    if release_times is None:
        release_times = LOG.groupby("item").time.min()
    positives = LOG[LOG.label == 1]
    return {
        (user, item): set(release_times.index[release_times <= time])
        - set(positives.item[positives.user == user])
        for (user, item), time in positives.groupby(["user", "item"]).time.min().items()
    }


def collect_negatives(rows):
    return {row[:2]: set(row[2]) for row in collect_rows(rows)}


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["uniform", "popularity", "hard", "impressions"])
def test_counts_are_exact_and_negatives_existed(strategy, monkeypatch):
    options = OPTIONS | {"strategy": strategy, "hard": HARD if strategy == "hard" else None}
    eligible, summaries = list_eligible_items(), []
    assert collect_negatives(recblend.sample_negatives(LOG, n=40, **options)) == eligible
    options |= {"n": 6, "probability": True, "on_summary": summaries.append}
    rows = recblend.sample_negatives(LOG, **options)
    for pair, negatives in collect_negatives(rows).items():
        assert negatives <= eligible[pair]
        assert len(negatives) == min(6, len(eligible[pair]))
    short_users = {user for (user, _), items in eligible.items() if len(items) < 6}
    assert summaries[0]["short_users"] == len(short_users) > 0
    assert summaries[0]["negatives"] == rows.negatives.map(len).sum()

    monkeypatch.setattr("recblend.sampling.batches.MAX_CHUNK_POSITIVES", 2)
    monkeypatch.setattr("recblend.sampling.batches._BATCH_DRAWS", 20)
    assert collect_rows(recblend.sample_negatives(LOG[::-1], **options)) == collect_rows(rows)
    assert summaries[1] == summaries[0]


def test_probabilities_are_relative_to_the_items_of_the_time():
    options = {"strategy": "popularity", "alpha": 1, "probability": True, "time_aware": True}
    weights = LOG[LOG.label == 1].groupby("item").user.nunique().reindex(range(31), fill_value=1)
    eligible = list_eligible_items()
    for row in recblend.sample_negatives(LOG, layout="triplet", **options).itertuples():
        total = weights[list(eligible[row.user, row.positive])].sum()
        assert row.probability == pytest.approx(weights[row.negative] / total)
        assert row.positive_probability == pytest.approx(weights[row.positive] / total)


def convert_days(days, form):
    seconds = days.astype("int64") * 86_400 + 1_800_000_000
    dates = pd.to_datetime(seconds, unit="s")
    return {
        "seconds": seconds.astype("int32"),
        "milliseconds": seconds * 1e3,
        "dates": dates.astype("datetime64[us]"),
        "nanosecond dates": dates.astype("datetime64[ns]"),
        "date text": dates.astype(str),
        "nanoseconds": days + 1_800_000_000_000_000_001,
        "nanosecond text": (days + 1_800_000_000_000_000_001).astype(str),
    }[form]


RELEASE_DAYS = pd.Series(RNG.integers(-5, 35, size=40), range(5, 45))


@pytest.mark.parametrize(
    ("log_form", "catalog_form"),
    [
        ("seconds", "date text"),
        ("dates", "milliseconds"),
        ("milliseconds", "nanosecond dates"),
        ("nanosecond dates", "seconds"),
        ("nanoseconds", "nanosecond text"),
    ],
)
def test_the_catalogs_times_apply_in_any_unit(log_form, catalog_form):
    log = LOG.assign(time=convert_days(LOG.time, log_form))
    catalog = convert_days(RELEASE_DAYS, catalog_form).rename_axis("item").reset_index(name="date")
    rows = recblend.sample_negatives(log, catalog=catalog, n=50, **OPTIONS)
    assert collect_negatives(rows) == list_eligible_items(RELEASE_DAYS)


def test_without_times_in_the_catalog_an_item_needs_an_event():
    catalog = pd.DataFrame({"item": RELEASE_DAYS.index})
    rows = recblend.sample_negatives(LOG, catalog=catalog, n=50, **OPTIONS)
    assert collect_negatives(rows) == list_eligible_items(LOG.groupby("item").time.min().loc[5:])


def test_both_engines_give_the_same_rows(spark):
    log = LOG.assign(item="i" + LOG.item.astype(str), time=convert_days(LOG.time, "date text"))
    catalog = pd.DataFrame({"item": "i" + RELEASE_DAYS.index.astype(str)})
    catalog["time"] = convert_days(RELEASE_DAYS, "seconds").to_numpy()
    cases = [
        (log, {"strategy": "popularity", "probability": True, "distinct": "user"}),
        (log, {"strategy": "impressions", "catalog": catalog}),
        (
            LOG.assign(time=convert_days(LOG.time, "nanosecond text")),
            {"strategy": "hard", "hard": HARD},
        ),
    ]
    for table, options in cases:
        actual = recblend.sample_negatives(
            spark.createDataFrame(table).repartition(5), **OPTIONS, **options
        )
        expected = recblend.sample_negatives(table, **OPTIONS, **options)
        assert collect_rows(actual) == collect_rows(expected)


@embedded
def test_the_command_rejects_times_that_cannot_be_compared(run_command):
    write_table("log.csv", LOG.assign(time=convert_days(LOG.time, "date text")))
    write_table("catalog.csv", pd.DataFrame({"item": range(31), "date": 1999}))
    flags = "negatives log.csv --time-aware --catalog catalog.csv --output out"
    assert "cannot compare" in run_command(flags, code=2)
    summary = run_command(flags, "--columns catalog.time=_")
    assert summary["negatives"] == sum(min(4, len(s)) for s in list_eligible_items().values())


@pytest.mark.parametrize("strategy", ["uniform", "popularity"])
def test_distinct_negatives_are_drawn_in_order_of_time(strategy, monkeypatch):
    options = OPTIONS | {"strategy": strategy, "distinct": "user", "n": 4}
    eligible, rows = list_eligible_items(), recblend.sample_negatives(LOG, **options)
    negatives, drawn_items = collect_negatives(rows), defaultdict(set)
    # Among positives with the same eligible items, those that drew first have the longest lists.
    for pair in sorted(eligible, key=lambda pair: (len(eligible[pair]), -len(negatives[pair]))):
        remaining_items = eligible[pair] - drawn_items[pair[0]]
        assert negatives[pair] <= remaining_items
        assert len(negatives[pair]) == min(4, len(remaining_items))
        drawn_items[pair[0]] |= negatives[pair]
    monkeypatch.setattr("recblend.sampling.batches._BATCH_DRAWS", 20)
    assert collect_rows(recblend.sample_negatives(LOG[::-1], **options)) == collect_rows(rows)


def test_distinct_negatives_are_uniform_among_the_remaining_items():
    """One positive draws two of the items 0 to 2, and the next two of the rest of 0 to 4."""
    catalog = pd.DataFrame({"item": range(6), "time": [0, 0, 0, 1, 1, 1]})
    log = pd.DataFrame(
        {"user": np.arange(12_000) // 2, "item": [7, 5] * 6000, "time": [0, 1] * 6000}
    )
    rows = recblend.sample_negatives(log, catalog=catalog, distinct="user", n=2, **OPTIONS)
    rows = rows.sort_values(["user", "positive"])
    sequences = pd.Series(map(tuple, np.stack(rows.negatives).reshape(-1, 4)))
    assert sequences.nunique() == 3 * 2 * 3 * 2
    assert chisquare(sequences.value_counts()).pvalue > 0.001


@pytest.mark.parametrize(
    "options", [{"per": "user"}, {"distinct": "user", "strategy": "impressions"}]
)
def test_unsupported_combinations_are_rejected(options):
    with pytest.raises(recblend.InputError, match="needs"):
        recblend.sample_negatives(LOG, **OPTIONS, **options)
