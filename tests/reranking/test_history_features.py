"""The features from a history's events and from text columns, and trees that use them."""

import numpy as np
import pandas as pd
import pytest
import reference_history as reference
from helpers import collect_rows, make_pairs, make_scores

import recblend

PAIR = ["user", "item"]
LOG = reference.generate_log(max_length=14)
#: User 30 and item 25 are not in the log.
MODEL = make_scores([(u, i, -float(i)) for u in range(31) for i in range(26) if (u + i) % 3])


def compute_expected_features():
    rows, log = MODEL[PAIR].copy(), LOG.assign(age=reference.compute_ages(LOG))
    by_item, by_user, by_pair = (log.groupby(key) for key in ("item", "user", PAIR))
    item_columns = {
        f"trend_{name}": reference.compute_trends(log, half_life)
        for name, half_life in {"short": 0.01, "medium": 0.04, "long": 0.15}.items()
    }
    item_columns |= {
        "trend_short_ratio": item_columns["trend_short"] / item_columns["trend_long"],
        "trend_medium_ratio": item_columns["trend_medium"] / by_item.size() * len(log),
        "item_repeat_rate": (by_item.size() - by_item.user.nunique()) / (by_item.size() + 10),
        "recent_5": ((log.age < 0.05).groupby(log.item).sum() + 0.25) / (by_item.size() + 5),
        "recent_20": ((log.age < 0.2).groupby(log.item).sum() + 1) / (by_item.size() + 5),
    }
    user_columns = {
        "user_last_age": by_user.age.min(),
        "user_visits": by_user.time.nunique(),
        "user_repeat_rate": 1 - by_user.item.nunique() / by_user.size(),
    }
    pair_columns = {
        "pair_count": by_pair.size(),
        "pair_decayed": reference.compute_decayed_counts(log),
        "pair_visit_rate": by_pair.time.nunique().div(by_user.time.nunique(), level="user"),
        "pair_last_age": by_pair.age.min(),
        "pair_first_age": by_pair.age.max(),
        "pair_later_visits": reference.count_later_visits(log),
    }
    for key, columns in ("item", item_columns), ("user", user_columns), (PAIR, pair_columns):
        rows = rows.join(pd.DataFrame(columns), on=key)
    for name, affinities in {
        "affinity_recent": reference.compute_affinities(log),
        "affinity_last": reference.compute_affinities(log, lambda visits, items: visits == 0),
        "affinity_all": reference.compute_affinities(log, lambda visits, items: 1),
    }.items():
        rows[name] = [affinities.get(pair, 0) for pair in zip(rows.user, rows.item, strict=True)]
        rows[f"{name}_ratio"] = (rows[name] / rows.groupby("user")[name].transform("max")).fillna(0)
    return rows.fillna(dict.fromkeys(["pair_count", "pair_decayed", "pair_visit_rate"], 0))


def test_history_features_and_categories_follow_their_definitions(lib):
    items = pd.DataFrame({"item": range(24), "brand": ["a", "it's", None, " a "] * 6})
    actual = lib.candidates({"a": MODEL}, history=LOG, features=items).sort_values(PAIR)
    expected = compute_expected_features()
    brands = items.set_index("item").brand.str.strip()
    pairs = LOG[PAIR].drop_duplicates().assign(brand=LOG.item.map(brands).fillna("missing"))
    fractions = pairs.groupby("user").brand.value_counts(normalize=True)
    expected_brands = expected.item.map(brands)
    expected["brand_affinity"] = [
        fractions.get((user, brand), 0) if pd.notna(brand) else np.nan
        for user, brand in zip(expected.user, expected_brands, strict=True)
    ]
    assert actual.brand.fillna("").tolist() == expected_brands.fillna("").tolist()
    actual = actual[expected.columns].reset_index(drop=True).astype(float)
    pd.testing.assert_frame_equal(actual, expected.astype(float), atol=3e-4, rtol=1e-4)


def test_features_are_left_out_where_the_log_cannot_give_them():
    def list_features(**tables):
        return set(recblend.candidates({"a": MODEL}, **tables))

    timed, untimed = list_features(history=LOG), list_features(history=LOG[PAIR])
    assert timed - list_features(seen=LOG) == {name for name in timed if name.startswith("pair_")}
    assert {"pair_count", "item_repeat_rate", "user_repeat_rate"} < untimed
    assert not any(name.startswith(("trend", "affinity")) for name in untimed)


def test_a_column_never_takes_the_name_of_a_feature_that_another_log_would_give():
    items = pd.DataFrame({"item": [1], "pair_count": [5], "trend_short": [6]})
    rows = recblend.candidates({"a": MODEL}, seen=LOG[PAIR], features=items)
    assert rows.columns[-2:].tolist() == ["item_pair_count", "item_trend_short"]


def test_trees_rerank_repeats_that_the_models_rank_last():
    rng = np.random.default_rng(0)
    models = {
        name: make_scores([(u, i, rng.random() - i) for u in range(100) for i in range(90)])
        for name in "ab"
    }
    repeats = make_pairs([(user, 70 + user % 20) for user in range(100)])
    truth = pd.concat([repeats, make_pairs([(user, user % 50) for user in range(100)])])
    blend = recblend.tune(models, truth, history=repeats, method="trees")
    top = recblend.ensemble(models, blend, history=repeats)
    assert len(top.merge(repeats)) == len(repeats)


def test_trees_keep_the_meaning_of_each_category(tmp_path):
    rng = np.random.default_rng(0)
    models = {
        name: make_scores([(u, i, rng.random()) for u in range(200) for i in range(40)])
        for name in "ab"
    }
    brands = np.array(["null", "007", "it's: {x}", "é"])
    items = pd.DataFrame({"item": range(40), "brand": np.tile(brands, 10)})
    truth = make_pairs([(user, 4 * (user % 10) + 2) for user in range(200)])
    recblend.tune(models, truth, features=items, method="trees").save(tmp_path / "blend.yaml")
    # Other items have the brand now, and another brand is the most frequent.
    items["brand"] = [*brands[[2] * 10], *["new"] * 20, *brands[[0, 1] * 5]]
    top = recblend.ensemble(models, tmp_path / "blend.yaml", features=items)
    assert top.item.lt(10).mean() > 0.9
    shuffled = recblend.ensemble(models, tmp_path / "blend.yaml", features=items[::-1])
    assert collect_rows(shuffled) == collect_rows(top)
    with pytest.raises(recblend.InputError, match="held text in tuning, and holds numbers"):
        recblend.ensemble(models, tmp_path / "blend.yaml", features=items.assign(brand=1))
