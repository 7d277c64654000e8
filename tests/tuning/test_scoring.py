"""The tuner's scores equal those of `ensemble` on the SQL plan and then `evaluate`."""

from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd
import pytest
from helpers import generate_models, make_frames, make_pairs
from tuning_data import generate_noisy_models

import recblend
from recblend.api.operations import start_run
from recblend.config.methods import CONTEXT, METHODS
from recblend.config.metrics import ACCURACY
from recblend.config.tuning import TUNABLE_METHODS, TuneOptions
from recblend.kernels import weighted_ranks
from recblend.kernels.ragged import concatenate_ranges
from recblend.kernels.top_k import select_top_k
from recblend.tuning import space, tasks, user_sample
from recblend.tuning.scoring import Scorer
from recblend.tuning.tune import describe_trial
from recblend.tuning.tuned_blend import TunedBlend
from recblend.tuning.windows import load_windows

K = 4
WEIGHTS = np.array([[1 / 3] * 3, [0, 0.5, 0.5], [0.2, 0, 0.8], [0.3, 0.3, 0.4]])


def generate_trials(rng):
    methods = [name for name in TUNABLE_METHODS if not METHODS[name].reranks]
    for method, depth, weights in zip(methods, cycle([5, 20, 20]), cycle(WEIGHTS)):
        trial = replace(space.build_trials(method, depth)[0], weights=weights[None])
        if METHODS[method].terms:
            trial = replace(trial, learned=rng.normal(-6 * (method == "bayesfuse"), 2, (3, 21)))
        if METHODS[method].has_context:
            context = dict(zip(CONTEXT, rng.normal(size=5).tolist(), strict=True))
            trial = replace(trial, context=context)
        yield trial


def sum_all_metrics(trials, block):
    scorers = [Scorer(metric, K) for metric in ACCURACY]
    return [np.array([[s.score_blend(block, trial).sum() for s in scorers] for trial in trials])]


@pytest.mark.slow
def test_every_method_and_metric_equals_ensemble_then_evaluate():
    """The lists have ties and repeats, and there are weights of 0, grades and every rule."""
    rng = np.random.default_rng(0)
    models = make_frames(generate_models(3, users=80, positive=True))
    truth, seen = (
        make_pairs([row[:2] for row in rows])
        for rows in generate_models(4, users=85, models=2).values()
    )
    truth["stars"] = rng.integers(0, 4, len(truth))
    rules = {
        "seen": seen,
        "exclude": pd.DataFrame({"item": [3]}),
        "catalog": pd.DataFrame({"item": range(11)}),
        "fallback": pd.DataFrame({"item": rng.permutation(12), "rank": range(1, 13)}),
    }
    trials, columns = list(generate_trials(rng)), {"grade": "stars"}
    inputs = [{"name": name, "table": table} for name, table in models.items()]
    options = TuneOptions.parse({"inputs": inputs, "truth": truth, "columns": columns, **rules})
    with start_run(options) as context:
        samples = user_sample.sample_users(
            context.executor, options, load_windows(context, options), None
        )
        blocks = user_sample.build_blocks(context.executor, samples, 20, K, needs_history=True)
        sums = blocks.sum_by_fold(partial(sum_all_metrics, trials))[0].sum(0)
        for trial in trials:  # many vectors take another path than one
            if trial.learned is None:
                many = [dict.fromkeys(range(5), (replace(trial, weights=WEIGHTS),))]
                many += [
                    dict.fromkeys(range(5), (replace(trial, weights=w[None]),)) for w in WEIGHTS
                ]
                task = partial(tasks.sum_trial_gains, Scorer("map", K), 0, trial, many)
                together, *separate = blocks.sum_by_fold(task)
                assert together == pytest.approx(np.concatenate(separate, -1)), trial.method
    users = truth[["user"]].drop_duplicates()
    lists = {
        trial.method: recblend.ensemble(
            models,
            TunedBlend({"blend_version": 1, **describe_trial(trial, list(models), K)}, {}),
            users=users,
            plan="sql",
            **rules,
        )
        for trial in trials
    }
    expected = recblend.evaluate(
        lists, truth, k=K, metrics=list(ACCURACY), columns=columns, plan="sql"
    )
    assert sums / len(users) == pytest.approx(expected.to_numpy(), abs=1e-12)


@pytest.mark.parametrize("max_comparisons", [50, 100_000])
def test_weighted_ranks_equal_those_of_top_k(monkeypatch, max_comparisons):
    monkeypatch.setattr(weighted_ranks, "MAX_COMPARISONS", max_comparisons)
    rng, k = np.random.default_rng(0), 7
    counts = np.append(rng.integers(0, 30, 60), 3000)
    points = rng.integers(-2, 4, (3, counts.sum())).astype(float)
    weights, tie_breakers = rng.integers(0, 4, (40, 3)) / 4, rng.permutation(counts.sum())
    targets = np.flatnonzero(rng.random(counts.sum()) < 0.3)
    actual = weighted_ranks.compute_weighted_ranks(
        points, weights, tie_breakers, counts, targets, k, 1e-12
    )
    for vector, ranks in zip(weights, actual, strict=True):
        top, lengths = select_top_k(vector @ points, tie_breakers, counts, k)
        expected = np.full(counts.sum(), k + 1)
        expected[top] = concatenate_ranges(1, lengths)
        assert np.minimum(ranks, k + 1).tolist() == expected[targets].tolist()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["trees", "rrf"])
def test_scores_are_those_of_the_published_lists(method):
    """The rules shorten most lists, and a fallback fills them and serves users without a list."""
    models, truth, _ = generate_noisy_models([1.0, 1.2], user_count=300)
    models = {name: rows[rows.user >= 30] for name, rows in models.items()}
    rules = {
        "exclude": truth[["user", "item"]][::7],
        "catalog": pd.DataFrame({"item": range(25)}),
        "fallback": pd.DataFrame({"item": range(40), "rank": range(1, 41)}),
    }
    tuned = recblend.tune(models, truth, method=method, metric="map@10", **rules)
    assert tuned.method == method
    users = truth[["user"]].drop_duplicates()
    lists = {
        "blend": recblend.ensemble(models, tuned, users=users, **rules),
        "m1": recblend.ensemble({"m1": models["m1"]}, users=users, **rules),
    }
    expected = recblend.evaluate(lists, truth, metrics="map")["map@10"]
    assert tuned.summary["score_on_tuning_users"] == pytest.approx(expected["blend"])
    assert tuned.summary["singles"]["m1"] == pytest.approx(expected["m1"])
