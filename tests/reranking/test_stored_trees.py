"""Trees of blend-version 2 keep their features' meaning.

Commit 301bd93 wrote stored/trees-version-2.yaml, by `tune` with `method="trees"` on these tables,
and the first 40 users' rows of `ensemble` in stored/trees-version-2.csv.
"""

from pathlib import Path

import pandas as pd
import pytest
from helpers import SAMPLE, SAMPLE_MODELS, collect_rows

import recblend
from recblend.retrieval.events import EventLog

STORED = Path(__file__).parents[1] / "stored"
RECIPE = STORED / "trees-version-2.yaml"
ITEMS = pd.DataFrame({"item": range(1, 201)})
TABLES = {
    "history": SAMPLE / "log.csv",
    # `pair_count` is now the name of a built-in feature, and text in `size` is now a feature too.
    "features": [
        ITEMS.assign(pair_count=ITEMS.item * 7 % 11, size=ITEMS.item % 5),
        pd.DataFrame({"user": range(1, 301), "size": ["small", "large"] * 150}).assign(age=1.0),
    ],
}


def test_stored_trees_give_the_stored_rows(lib):
    expected = pd.read_csv(STORED / "trees-version-2.csv")
    actual = lib.ensemble(SAMPLE_MODELS, RECIPE, **TABLES)
    assert collect_rows(actual[actual.user.isin(expected.user)].round(7)) == collect_rows(
        expected.round(7)
    )


def test_stored_trees_compute_no_statistics_of_pairs(monkeypatch):
    monkeypatch.setattr(EventLog, "pairs", property(lambda log: pytest.fail("pairs were read")))
    assert len(recblend.ensemble(SAMPLE_MODELS, RECIPE, **TABLES)) == 3000
