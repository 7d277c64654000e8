"""The reranker: its gain, its stability, and the runs that it rejects."""

from functools import cache
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import collect_rows, embedded, write_table

import recblend

ITEM_COUNT = 150


@cache
def generate_tables(user_count=600, seed=0):
    """Two models that overrate the same items, a log, and two truths.

    Only the item-side features can remove that bias.
    """
    rng, bias = np.random.default_rng(seed), np.random.default_rng(99).normal(size=ITEM_COUNT)
    preference = rng.normal(size=(user_count, ITEM_COUNT))

    def generate_lists(count, noise, bias=0):
        scores = preference + bias + noise * rng.normal(size=preference.shape)
        items = np.argsort(-scores, axis=1)[:, :count]
        rows = {"user": np.arange(user_count).repeat(count), "item": items.ravel()}
        return pd.DataFrame(rows | {"score": np.take_along_axis(scores, items, 1).ravel()})

    models = {name: generate_lists(30, 0.6, bias) for name in "ab"}
    return models, *(generate_lists(6, noise)[["user", "item"]] for noise in (50, 0.5, 0.5))


@cache
def tune_default_blend():
    models, log, valid, _ = generate_tables()
    return recblend.tune(models, valid, seen=log)


def measure_gain_over_borda(blend, user_count=600, seed=0):
    models, log, _, test = generate_tables(user_count, seed)
    tops = {
        n: recblend.ensemble(models, b, seen=log) for n, b in (("borda", None), ("ours", blend))
    }
    return np.diff(recblend.evaluate(tops, test)["recall@10"])[0]


def test_the_default_search_chooses_trees_where_they_hold_up():
    summary = tune_default_blend().summary
    assert tune_default_blend().method == next(iter(summary["methods"])) == "trees"
    assert summary["cross_validated"] > summary["methods"]["borda"] + 0.05
    assert sum(summary["feature_importance"].values()) == pytest.approx(1, abs=0.01)
    assert measure_gain_over_borda(tune_default_blend()) > 0.05


@pytest.mark.slow
@pytest.mark.parametrize("user_count", [300, 1200])
def test_the_gain_holds_for_half_and_twice_as_many_new_users(user_count):
    assert measure_gain_over_borda(
        tune_default_blend(), user_count, seed=1
    ) > 0.7 * measure_gain_over_borda(tune_default_blend(), seed=1)


@pytest.mark.slow
def test_a_rerun_gives_the_same_recipe_on_either_engine(lib):
    models, log, valid, _ = generate_tables()
    shuffled = {name: rows.sample(frac=1, random_state=0) for name, rows in models.items()}
    again = lib.tune(shuffled, valid, seen=log, method="trees")
    assert again.options["reranker"] == tune_default_blend().options["reranker"]


@pytest.mark.slow
@embedded
def test_the_recipe_ranks_as_lightgbm_does_on_the_candidates(run_command):
    models, log, _, _ = generate_tables()
    tune_default_blend().save("blend.yaml")
    recipe = yaml.safe_load(Path("blend.yaml").read_text())
    assert recipe["blend-version"] == 3
    paths = [write_table(f"{name}.parquet", rows) for name, rows in models.items()]
    run_command(
        "ensemble --config blend.yaml",
        *paths,
        "--seen",
        write_table("log.csv", log),
        "--output top",
    )
    rows = recblend.candidates(models, seen=log)
    trees = lightgbm.Booster(model_str=recipe["reranker"]["model"])
    features = rows[recipe["reranker"]["features"]].to_numpy(np.float32)
    rows["score"] = np.log(rows.points) + trees.predict(features, raw_score=True)
    expected = rows.sort_values(["user", "score"], ascending=[True, False]).groupby("user").head(10)
    actual = pd.read_parquet("top").sort_values(["user", "rank"])
    assert actual.score.to_numpy() == pytest.approx(expected.score.to_numpy(), abs=1e-9)
    assert (actual.item.to_numpy() == expected.item.to_numpy()).mean() > 0.999  # all but ties


def test_chosen_users_get_the_lists_that_they_get_among_all_users():
    models, log, _, _ = generate_tables()
    all_lists = recblend.ensemble(models, tune_default_blend(), seen=log)
    subset = recblend.ensemble(
        models, tune_default_blend(), seen=log, users=pd.DataFrame({"user": [3, 7]})
    )
    assert collect_rows(subset) == collect_rows(all_lists[all_lists.user.isin([3, 7])])


@embedded
def test_rules_hold_under_trees(lib):
    models, log, _, _ = generate_tables()
    catalog = pd.DataFrame({"item": range(5, ITEM_COUNT)}).assign(brand=lambda rows: rows.item % 7)
    rules = {"catalog": catalog, "max_per": {"brand": 2}, "exclude": pd.DataFrame({"item": [9]})}
    top = lib.ensemble(models, tune_default_blend(), seen=log, explain=True, **rules)
    assert set(top.item) <= set(catalog.item) - {9}
    assert top.groupby([top.user, top.item % 7]).size().max() == 2
    assert set(top.groupby("user").size()) == {10}
    assert (top[["a_rank", "b_rank"]].count(axis=1) == top.votes).all()


def test_runs_that_differ_from_tuning_raise():
    models, log, _, _ = generate_tables()
    few = {name: rows[rows.user < 5] for name, rows in models.items()}
    ranks = {n: r.assign(rank=-r.score).drop(columns="score") for n, r in models.items()}
    for tables, seen, message in [
        (few, log, "this run has 5. Give everyone's lists"),
        (models, None, "Give seen= or history="),
        (models, log[::6], "tuned on a log of 3,600 pairs"),
        (ranks, log, "with its scores"),
    ]:
        with pytest.raises(recblend.InputError, match=message):
            recblend.ensemble(tables, tune_default_blend(), seen=seen)


def test_edited_trees_are_refused(tmp_path):
    (tmp_path / "b.yaml").write_text(
        tune_default_blend().to_yaml().replace("left_child=", "left_child=9", 1)
    )
    with pytest.raises(recblend.InputError, match="edited or cut short"):
        recblend.ensemble(generate_tables()[0], tmp_path / "b.yaml")


@pytest.mark.slow
def test_trees_need_neither_history_nor_scores():
    models, _, valid, test = generate_tables()
    ranks = {n: r.assign(rank=-r.score).drop(columns="score") for n, r in models.items()}
    blends = {"borda": None, "trees": recblend.tune(ranks, valid, method="trees")}
    tops = {name: recblend.ensemble(ranks, blend) for name, blend in blends.items()}
    assert np.diff(recblend.evaluate(tops, test)["recall@10"])[0] > 0.03


@pytest.mark.slow
def test_a_table_feature_is_learned_and_then_needed():
    models, _, valid, _ = generate_tables()
    clicks = valid.assign(clicked=1)
    blend = recblend.tune(models, valid, features=clicks, method="trees")
    assert next(iter(blend.summary["feature_importance"])) == "clicked"
    with pytest.raises(recblend.InputError, match="use 'clicked', which this run lacks"):
        recblend.ensemble(models, blend)


def test_too_few_users_get_no_trees():
    models, _, valid, _ = generate_tables()
    assert "trees" not in recblend.tune(models, valid[valid.user < 15]).summary["methods"]
    with pytest.raises(recblend.InputError, match="trees needs 20 users"):
        recblend.tune(models, valid[valid.user < 15], method="trees")


@pytest.mark.slow
@embedded
def test_summary_and_report_show_methods_features_and_a_leak(run_command):
    models, _, valid, _ = generate_tables()
    paths = (
        write_table("a.parquet", models["a"]),
        write_table("leaky.parquet", valid.assign(score=1.0)),
    )
    flags = (
        "--method trees,rrf --output b.yaml --report r.html --truth",
        write_table("valid.csv", valid),
    )
    summary_text = run_command("tune", *paths, *flags, text=True)
    assert (
        "leaky finds 100% of what its lists could, which may be too good to be true" in summary_text
    )
    for text in (summary_text, Path("r.html").read_text()):
        assert "method, at its best" in text
        assert "feature of the trees" in text
