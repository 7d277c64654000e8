"""Scores against ranx's, on lists without ties, where its order is defined."""

import importlib
import os

import numpy as np
import pytest
from helpers import collect_rows, make_frames, make_pairs, make_scores

import recblend
from recblend.tuning import verdict

pytestmark = pytest.mark.slow
USERS, WEIGHTS = 12, [0.5, 0.3, 0.2]
RNG = np.random.default_rng(0)
MODELS = {
    f"m{m}": [
        (f"u{user}", f"i{item}", float(RNG.random() * 10**m))
        for user in range(USERS)
        for item in RNG.permutation(40)[: RNG.integers(12, 25)]
    ]
    for m in range(3)
}
TRUTH = [(f"u{user}", f"i{item}") for user in range(USERS) for item in RNG.permutation(40)[:9]]


@pytest.fixture(scope="module")
def ranx():
    os.environ["NUMBA_DISABLE_JIT"] = "1"  # compiling it takes minutes
    return importlib.import_module("ranx")


def nest_by_user(rows):
    results = {}
    for user, item, *score in rows:
        results.setdefault(user, {})[item] = score[0] if score else 1
    return results


def assert_parity(ranx, top, norm, method, params=None):
    runs = [ranx.Run(nest_by_user(rows), name=name) for name, rows in MODELS.items()]
    theirs = ranx.fuse(runs, norm=norm, method=method, params=params or {}).to_dict()
    expected = {(user, item): s for user, scores in theirs.items() for item, s in scores.items()}
    assert {(r[0], r[1]): r[3] for r in collect_rows(top)} == pytest.approx(
        expected, rel=1e-6, abs=1e-7
    )


@pytest.mark.parametrize(
    ("norm", "method", "params", "ours"),
    [
        ("min-max", "sum", {}, "min-max"),
        ("min-max-inverted", "max", {}, "min-max-inverted max"),
        ("max", "min", {}, "max-norm min"),
        ("sum", "med", {}, "sum-norm median"),
        ("zmuv", "anz", {}, "zmuv anz"),
        ("rank", "mnz", {}, "borda mnz"),
        ("borda", "sum", {}, "borda-norm"),
        (None, "gmnz", {"gamma": 0.5}, "score gmnz"),
        ("min-max", "wsum", {"weights": WEIGHTS}, "min-max"),
        ("min-max", "wmnz", {"weights": WEIGHTS}, "min-max wmnz"),
        ("min-max", "mixed", {"weights": WEIGHTS}, "min-max mixed"),
        (None, "rrf", {}, "rrf"),
        (None, "isr", {}, "isr"),
        (None, "log_isr", {}, "log-isr"),
        (None, "logn_isr", {"sigma": 0.2}, "logn-isr"),
        (None, "rbc", {"phi": 0.7}, "rbc"),
        (None, "bordafuse", {}, "bordafuse"),
        (None, "w_bordafuse", {"weights": WEIGHTS}, "bordafuse"),
    ],
)
def test_method(lib, ranx, norm, method, params, ours):
    options = dict(zip(("method", "combine"), ours.split(), strict=False)) | params
    if "weights" in params:
        options["weights"] = dict(zip(MODELS, WEIGHTS, strict=True))
    top = lib.ensemble(make_frames(MODELS), k=40, allow_disjoint=True, **options)
    assert_parity(ranx, top, norm, method, params)


@pytest.mark.parametrize(
    ("method", "key", "train_options"),
    [
        ("posfuse", "probs", {}),
        ("slidefuse", "probs", {}),
        ("segfuse", "probs", {}),
        ("probfuse", "probs", {"n_segments": 10}),
        ("mapfuse", "map_scores", {}),
        ("bayesfuse", "log_odds", {}),
    ],
)
def test_learned_method(lib, ranx, monkeypatch, method, key, train_options):
    # The fit to all users, whether or not it would beat the best model.
    monkeypatch.setattr(
        verdict, "decide_blend", lambda _, tuned, *args, **kwargs: (tuned[None], {})
    )
    tuned = lib.tune(make_frames(MODELS), make_pairs(TRUTH), method=method, depth=30)
    top = lib.ensemble(make_frames(MODELS), tuned, k=40, weights=dict.fromkeys(MODELS, 1))
    runs = [ranx.Run(nest_by_user(rows), name=name) for name, rows in MODELS.items()]
    learned = getattr(ranx.fusion, f"{method}_train")(
        ranx.Qrels(nest_by_user(TRUTH)), runs, **train_options
    )
    params = {key: learned} | ({"w": 5} if method == "slidefuse" else {})
    assert_parity(ranx, top, "min-max", method, params)


def test_copeland_counts_duels(lib):
    def get_positions(rows, user):
        user_rows = sorted((row for row in rows if row[0] == user), key=lambda row: -row[2])
        return {row[1]: position for position, row in enumerate(user_rows)}

    weights = dict(zip(MODELS, WEIGHTS, strict=True))
    top = collect_rows(lib.ensemble(make_frames(MODELS), method="copeland", k=40, weights=weights))
    for user, item, _, score, _ in top:
        lists = [get_positions(rows, user) for rows in MODELS.values()]
        leads = [
            np.dot(
                WEIGHTS,
                [
                    np.sign(positions.get(rival, 99) - positions.get(item, 99))
                    for positions in lists
                ],
            )
            for rival in set().union(*lists)
        ]
        assert score == np.sign(np.round(leads, 9)).sum()
    assert len(top) == len({row[:2] for rows in MODELS.values() for row in rows})


def test_max_norm_refuses_negative_scores(lib):
    with pytest.raises(recblend.InputError, match="a has negative scores"):
        lib.ensemble({"a": make_scores([(1, 1, -1.0)])}, method="max-norm")
