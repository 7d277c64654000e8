"""A seed gives the rows that it gave in the first release, on both engines.

stored/seeds.json holds a digest of each case's rows, as commit 3e7ac83 made them.
"""

import hashlib
import json
from pathlib import Path

import pandas as pd
import pytest
from helpers import SAMPLE, collect_rows

LOG, HARD = (pd.read_csv(SAMPLE / name).query("user <= 60") for name in ("log.csv", "als.csv"))
IDS = {
    "integers": lambda ids: ids,
    "text": lambda ids: "é" + ids.astype(str) * 20,
    "unsigned": lambda ids: ids.astype("uint64") + 2**63,
}
CASES = {
    "random": ("split", "integers", {"seed": -3}),
    "random-text": ("split", "text", {}),
    "last": ("split", "unsigned", {"by": "last", "valid": 1, "test": 2}),
    "time": ("split", "integers", {"by": "time"}),
    "uniform": ("sample_negatives", "integers", {"probability": True}),
    "unsigned": ("sample_negatives", "unsigned", {"layout": "triplet", "epoch": 2}),
    "popularity": ("sample_negatives", "text", {"strategy": "popularity", "layout": "list"}),
    "distinct": ("sample_negatives", "integers", {"distinct": "user", "n": 30, "layout": "list"}),
    "per-user": ("sample_negatives", "text", {"per": "user", "layout": "triplet", "seed": 7}),
    "per-user-list": ("sample_negatives", "integers", {"per": "user", "layout": "list"}),
    "hard": ("sample_negatives", "text", {"strategy": "hard", "layout": "triplet"}),
}
#: The engines share the sampler, so Spark needs only each id type and each hashed plan.
SPARK_CASES = ["random-text", "last", "unsigned", "per-user", "hard"]


def compute_digest(lib, case):
    function, ids, options = CASES[case]
    log, hard = (
        table.assign(user=IDS[ids](table.user), item=IDS[ids](table.item)) for table in (LOG, HARD)
    )
    if case == "hard":
        options = options | {"hard": hard, "exclude": hard[::7][["user", "item"]]}
    result = getattr(lib, function)(log, **options)
    if "probability" in options:  # the stored rows have none for positives
        result.loc[result.label == 1, "probability"] = 0
    parts = result if function == "split" else [result]
    rows = [sorted([str(value) for value in row] for row in collect_rows(part)) for part in parts]
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:16]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "case"),
    [*(("duckdb", case) for case in CASES), *(("spark", case) for case in SPARK_CASES)],
    indirect=["engine"],
)
def test_rows_are_those_of_the_first_release(lib, case):
    stored = json.loads((Path(__file__).parents[1] / "stored" / "seeds.json").read_text())
    assert compute_digest(lib, case) == stored[case]
