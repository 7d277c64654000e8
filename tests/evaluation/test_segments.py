"""Figures by segment, and metrics beyond accuracy, against plain Python."""

from collections import Counter
from itertools import combinations
from math import log2
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reference
from helpers import (
    SAMPLE,
    SAMPLE_MODELS,
    collect_rows,
    embedded,
    generate_models,
    make_frames,
    make_pairs,
)

import recblend

MODELS = generate_models(1, users=40, items=30)
TRUTH = make_pairs([row[:2] for row in generate_models(2, users=44, items=30)["m0"]])
LOG = make_pairs([row[:2] for row in generate_models(3, users=50, items=26)["m0"]])
CATALOG = pd.DataFrame({"item": range(40), "genre": [f"g{item % 4}" for item in range(40)]})


def test_metrics_beyond_accuracy(lib):
    names = ["novelty", "popularity", "diversity", "coverage", "gini"]
    actual = lib.evaluate(
        make_frames(MODELS), TRUTH, k=4, metrics=names, history=LOG, catalog=CATALOG
    )
    fans, everyone = LOG.groupby("item").user.nunique(), LOG.user.nunique()
    for name, rows in MODELS.items():
        tops = {u: [i for i, _ in own] for u, own in reference.rank_items(rows, depth=4).items()}
        judged = [top for user, top in tops.items() if user in set(TRUTH.user)]
        picks = Counter(item for top in tops.values() for item in top)
        counts = np.array([picks[item] for item in CATALOG.item])
        expected = [
            np.mean([np.mean([log2(everyone / fans.get(i, 1)) for i in top]) for top in judged]),
            np.mean([np.mean([fans.get(i, 0) for i in top]) for top in judged]),
            np.mean(
                [np.mean([a % 4 != b % 4 for a, b in combinations(t, 2)] or 0) for t in judged]
            ),
            len(picks) / 40,
            np.abs(counts[:, None] - counts).mean() / counts.mean() / 2,
        ]
        assert actual.loc[name].tolist() == pytest.approx(expected)


def test_figures_of_rectools_and_recbole():
    """The first three are from RecTools 0.19 and the others from RecBole 1.2, on the same files."""
    theirs = {"novelty": 3.8381010625, "popularity": 32.414, "diversity": 0.9171111111}
    theirs |= {"coverage": 0.995, "gini": 0.33969}
    beside = {"history": SAMPLE / "log.csv", "catalog": SAMPLE / "catalog.csv"}
    actual = recblend.evaluate(
        SAMPLE_MODELS[0], SAMPLE / "truth.csv", metrics=list(theirs), diversity_by="brand", **beside
    )
    assert actual.iloc[0].tolist() == pytest.approx(list(theirs.values()), abs=1e-9)


@embedded
def test_with_a_catalog_coverage_does_not_move_with_other_inputs(lib):
    other = make_frames(MODELS)["m1"].assign(item=lambda table: table.item + 5)
    actual = [
        lib.evaluate(tables, TRUTH, metrics="coverage", catalog=CATALOG).loc["m0"].item()
        for tables in (make_frames(MODELS), make_frames(MODELS) | {"m1": other})
    ]
    assert actual[0] == actual[1] == 30 / 40


def assert_segments(actual, users_by_segment):
    assert list(actual.index.unique("segment")) == ["all", *users_by_segment]
    for name, users in users_by_segment.items():
        own = TRUTH[TRUTH.user.isin(users)]
        alone = recblend.evaluate(make_frames(MODELS), own, details=True, allow_disjoint=True)
        pd.testing.assert_frame_equal(actual.loc[name], alone)


def test_a_segment_gets_the_figures_that_its_users_get_alone(lib):
    table = pd.DataFrame({"user": [*range(30), *range(10)], "tier": ["b'", "a"] * 15 + ["c"] * 10})
    actual = lib.evaluate(make_frames(MODELS), TRUTH, segments=table, details=True)
    groups = {name: set(rows.user) for name, rows in table.groupby("tier")}
    assert_segments(actual, groups | {"(no segment)": set(range(30, 44))})


def test_segments_by_activity(lib):
    actual = lib.evaluate(
        make_frames(MODELS), TRUTH, segments="activity", history=LOG, details=True
    )
    owned = LOG.groupby("user").item.nunique().reindex(TRUTH.user.unique(), fill_value=0)
    groups = {"cold": set(owned.index[owned == 0])}
    for name in actual.index.unique("segment")[2:]:
        ends = [int(end) for end in name.split()[0].split("-")]
        groups[name] = set(owned.index[owned.between(ends[0], ends[-1])])
    assert len(groups) >= 4
    assert sum(map(len, groups.values())) == len(owned)
    assert_segments(actual, groups)


@pytest.mark.slow
@embedded
def test_the_command_prints_and_draws_segments(run_command):
    flags = "evaluate", *SAMPLE_MODELS[:2], "--truth", SAMPLE / "truth.csv", "--segments activity"
    assert "needs the log" in run_command(*flags, code=2)
    stdout = run_command(*flags, "--seen", SAMPLE / "log.csv", "--report r.html", text=True)
    assert stdout.count("\nSegment ") == Path("r.html").read_text().count("<h2>Segment ") == 4


def test_min_count_keeps_the_core(lib):
    core = LOG.drop_duplicates()
    while True:
        sizes = [core.groupby(role)[role].transform("size") for role in ("user", "item")]
        if (enough := np.minimum(*sizes) >= 4).all():
            break
        core = core[enough]
    assert 0 < len(core) < len(LOG.drop_duplicates()) * 0.9
    assert collect_rows(pd.concat(lib.split(LOG, min_count=4))) == collect_rows(LOG.merge(core))


@embedded
def test_min_count_reports_what_went(run_command):
    # Item 3 goes, and then user 3, who is left with one item.
    make_pairs([(1, 1), (1, 2), (2, 1), (2, 2), (3, 2), (3, 3)]).to_csv("log.csv", index=False)
    stdout = run_command("split log.csv --min-count 2 --valid 0 --test 1 --output parts", text=True)
    assert "dropped 1 user, 1 item and 2 pairs" in stdout
    assert "leaves nothing" in run_command("split log.csv --min-count 3 --output other", code=2)
