"""What the search chooses, and the recipe that it writes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SAMPLE, SAMPLE_MODELS, embedded
from tuning_data import generate_noisy_models

import recblend
from recblend.config.methods import METHODS
from recblend.tuning import search, space


def test_few_users_of_similar_models_keep_equal_weights():
    summaries = [
        recblend.tune(
            *generate_noisy_models([1.2] * 4, 150, seed)[:2], method="min-max,rrf"
        ).summary
        for seed in (1, 2)
    ]
    assert [summary["choice"] for summary in summaries] == ["equal_weights"] * 2
    assert summaries[0]["weights"] == {f"m{index}": 0.25 for index in range(4)}
    assert summaries[0]["verdict"] == "gain"
    assert summaries[0]["cross_validated"] == summaries[0]["equal_weights"]["score"]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["trees", "borda"])
def test_a_model_of_noise_gets_almost_no_weight(method):
    models, truth, _ = generate_noisy_models([1.2, 1000, 1.2], user_count=400)
    tuned = recblend.tune(models, truth, method=method)
    assert tuned.weights["m1"] < 0.08 < 0.3 < min(tuned.weights["m0"], tuned.weights["m2"])
    costs = tuned.summary["cost_of_dropping"]
    assert costs["m1"] < 0.005 < 0.02 < min(costs["m0"], costs["m2"])


@pytest.mark.slow
def test_two_rounds_choose_as_well_as_one(monkeypatch):
    models, truth, later_truth = generate_noisy_models([0.8, 1.2, 3], user_count=1000)
    methods = "borda,rrf,min-max,posfuse"
    one = recblend.tune(models, truth, method=methods)
    monkeypatch.setattr(search, "FIRST_ROUND_USERS", 300)
    two = recblend.tune(models, truth, method=methods)
    lists = {"one": recblend.ensemble(models, one), "two": recblend.ensemble(models, two)}
    later, tuning = (recblend.evaluate(lists, pairs)["recall@10"] for pairs in (later_truth, truth))
    assert later["two"] == pytest.approx(later["one"], abs=0.005)
    assert two.summary["score_on_tuning_users"] == pytest.approx(tuning["two"])
    for key in ("users", "singles"):
        assert two.summary[key] == one.summary[key]
    assert two.summary["methods"].keys() == one.summary["methods"].keys()
    assert two.summary["methods"] != one.summary["methods"]


def test_a_truth_too_sparse_for_a_first_round_is_tuned_on_all_users(monkeypatch):
    models, truth, _ = generate_noisy_models([1.2] * 2, user_count=400)
    truth.loc[truth.user > 0, "item"] += 1000
    monkeypatch.setattr(search, "FIRST_ROUND_USERS", 30)
    assert 0 < recblend.tune(models, truth).summary["cross_validated"] <= 1 / 400


@pytest.mark.slow
def test_a_shuffled_truth_shows_no_gain_and_a_sample_is_reported():
    models, truth, _ = generate_noisy_models([1.2] * 3, user_count=600)
    truth["user"] = (truth.user + 1) % 600
    summary = recblend.tune(models, truth, max_users=300).summary
    assert summary["verdict"] == "none"
    assert summary["choice"] != "tuned"
    assert 250 < summary["users"] < 350 < summary["truth_users"]


def test_a_model_that_no_blend_beats_is_the_recipe():
    models, truth, _ = generate_noisy_models([0.01, 1000], user_count=300)
    tuned = recblend.tune(models, truth, method="borda")
    assert (tuned.summary["verdict"], tuned.summary["choice"]) == ("none", "best_single")
    assert tuned.weights == {"m0": 1, "m1": 0}


@pytest.mark.slow
@embedded
def test_the_recipe_applies_to_later_tables(run_command):
    logs = "--truth", SAMPLE / "truth.csv", "--seen", SAMPLE / "log.csv"
    tuned = run_command(
        "tune", *SAMPLE_MODELS, *logs, "--output b.yaml --method stacker --report r.html"
    )
    applied = run_command("ensemble --config b.yaml", *SAMPLE_MODELS[::-1], *logs, "--output top")
    assert METHODS[applied["method"]].terms
    assert applied["metrics"]["blend"]["recall@10"] == pytest.approx(tuned["score_on_tuning_users"])
    report = Path("r.html").read_text()
    assert "<h2>Weights" in report
    assert "period only" in report
    two_models = "ensemble --config b.yaml --output other", *SAMPLE_MODELS[:2]
    assert "needs 'lightgcn'" in run_command(*two_models, *logs, code=2)
    assert "Give --seen" in run_command(*two_models, SAMPLE_MODELS[2], code=2)


def test_a_version_1_recipe_opens(lib):
    models = {path.stem: pd.read_csv(path) for path in SAMPLE_MODELS}
    recipe = Path(__file__).parents[1] / "stored" / "blend-version-1.yaml"
    top = lib.ensemble(models, recipe).query("user == 1 and rank == 1").iloc[0]
    items = [table[table.user == 1].item.tolist()[:3] for table in models.values()]
    points = 0.5 * np.array([[0.3, 0.2, 0.1], [0.25, 0.2, 0.05]])
    totals = pd.Series(points.ravel(), np.ravel(items[:2])).groupby(level=0).sum()
    assert (top["item"], top["score"]) == (totals.idxmax(), pytest.approx(totals.max()))


def test_the_grid_starts_with_equal_weights_and_has_a_limit():
    grid = space.build_grid(0.1, 5, 1)
    assert len(np.unique(grid, axis=0)) == len(grid) == 1001
    assert space.build_grid(0.5, 3, 1)[0].tolist() == [1 / 3] * 3
    assert grid.sum(1) == pytest.approx(1)
    with pytest.raises(recblend.InputError, match="larger --step"):
        space.build_grid(0.05, 20, 1)


def test_a_gain_with_one_weighted_model_is_reported_as_a_gain():
    """The second model gets weight 0, and fills the first one's short lists."""
    models, truth, _ = generate_noisy_models([0.1, 8], user_count=400)
    models["m0"] = models["m0"].groupby("user").head(3)
    tuned = recblend.tune(models, truth, method="borda", step=1, metric="ndcg@10")
    assert tuned.weights == {"m0": 1, "m1": 0}
    assert tuned.summary["best_single"]["low"] > 0
    assert tuned.summary["verdict"] == "gain"
    scores = recblend.evaluate({"top": recblend.ensemble(models, tuned)}, truth)
    assert tuned.summary["score_on_tuning_users"] == pytest.approx(scores.loc["top", "ndcg@10"])


@pytest.mark.parametrize("ascending", [False, True])
def test_score_methods_are_searched_unless_ranks_contradict_the_scores(ascending):
    models, truth, _ = generate_noisy_models([1.2] * 2, user_count=15)
    for model in models.values():
        model["rank"] = model.groupby("user").score.rank(ascending=ascending)
    methods = recblend.tune(models, truth, depth=[10]).summary["methods"]
    score_methods = {"zscore", "zscore-floor", "min-max", "segfuse"}
    assert score_methods & set(methods) == (set() if ascending else score_methods)
