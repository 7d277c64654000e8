"""The candidates' features, against pandas and the definitions in docs/candidates.md."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reference
from helpers import (
    SAMPLE,
    SAMPLE_MODELS,
    embedded,
    generate_models,
    make_frames,
    make_pairs,
    make_scores,
    write_table,
)

import recblend

PAIR = ["user", "item"]


def compute_midranks(rows, by):
    """Return the number of users ahead for the item, plus half of those who tie."""
    return rows.groupby("item")[by].rank(ascending=False) - 0.5


def compute_expected_features(models, log, depth):
    seen, parts = set(log.itertuples(index=False, name=None)), {}
    for name, rows in models.items():
        listed = []
        for user, items in reference.rank_items(rows, seen, depth).items():
            z = reference.compute_points("zscore", [score for _, score in items])
            listed += [(user, i, r + 1, s, round(z[r], 9)) for r, (i, s) in enumerate(items)]
        part = pd.DataFrame(listed, columns=[*PAIR, "rank", "score", "z"])
        part["by_score"], part["by_z"] = (compute_midranks(part, by) for by in ("score", "z"))
        parts[name] = part.set_index(PAIR).add_prefix(f"{name}_")
    rows = pd.concat(parts.values(), axis=1).reset_index()
    ranks, users = rows.filter(like="_rank"), rows.user.nunique()
    rows["votes"], rows["points"] = ranks.count(axis=1), (10**6 // (10 + ranks)).sum(axis=1)
    rows = rows.sort_values(["user", "points", "item"], ascending=[True, False, True])
    rows["blend_place"] = rows.groupby("user").cumcount() + 1
    events, log = log, log.drop_duplicates()
    popularity = (log.item.value_counts().reindex(range(99), fill_value=0) + 1) / len(log)
    rows["popularity"] = rows.item.map(popularity)
    audience, offered = users * rows.popularity, rows.groupby("item").user.transform("size")
    for name in rows.filter(regex="_by_"):
        rows[name] /= audience
    exposure = rows.groupby("item").points.transform("sum") / 1e6
    by_blend, item_counts = compute_midranks(rows, "points"), log.user.value_counts()
    mean_log_popularity = np.log(log.item.map(popularity)).groupby(log.user).mean()
    return rows.assign(
        item_repeat_rate=rows.item.map(
            (events.item.value_counts() - log.item.value_counts())
            / (events.item.value_counts() + 10)
        ),
        user_repeat_rate=rows.user.map(1 - item_counts / events.user.value_counts()),
        offered=offered / users,
        exposure=exposure / users,
        blend_item_place=by_blend / users,
        blend_item_share=by_blend / offered,
        mean_item_ratio=np.log(rows.filter(like="_by_score")).mean(axis=1),
        activity=rows.user.map(item_counts).fillna(0) / item_counts.mean(),
        popularity_gap=np.log(rows.popularity) - rows.user.map(mean_log_popularity),
        offered_ratio=offered / audience,
        exposure_ratio=exposure / audience,
        blend_item_ratio=by_blend / audience,
    )


def test_every_feature_and_the_label(lib):
    models = generate_models(5, users=40, items=25)
    log, truth = (make_pairs([r[:2] for r in t]) for t in generate_models(6, 40, 25, 2).values())
    actual = lib.candidates(make_frames(models), truth, seen=log, depth=6)
    expected = compute_expected_features(models, log, 6)
    relevant = set(truth.itertuples(index=False, name=None))
    expected["label"] = [
        pair in relevant for pair in zip(expected.user, expected.item, strict=True)
    ]
    assert sorted(actual) == sorted(expected)
    actual, expected = (t.set_index(PAIR).sort_index().astype(float) for t in (actual, expected))
    pd.testing.assert_frame_equal(actual, expected, check_like=True, atol=1e-6)


@embedded
def test_a_history_gives_popularity_and_removes_nothing(lib):
    model = make_scores([(1, 10, 2.0), (1, 11, 1.0), (2, 10, 1.0)])
    log = make_pairs([(1, 10), (2, 10), (2, 12)]).assign(time=[1, 2, 3])
    actual = lib.candidates({"a": model}, history=log).set_index(PAIR).sort_index()
    assert actual.popularity.tolist() == pytest.approx([1, 1 / 3, 1])
    assert actual.last_age[1, 10] == pytest.approx(0.5)
    assert actual.first_age[1, 10] == pytest.approx(5 / 6)


@embedded
def test_feature_tables_join_by_user_item_or_both(run_command):
    write_table("a.csv", make_scores([(1, 10, 2.0), (1, 11, 1.0), (2, 10, 1.0)]))
    Path("users.csv").write_text("user,age,city\n1,30,Oslo\n")
    Path("items.csv").write_text("item;\"price, 'net'\"\n10;9,5\n11;NA\n")
    Path("both.csv").write_text("user,item,clicks\n2,10,7\n")
    flags = "--features users.csv --features items.csv --features both.csv"
    summary = run_command("candidates a.csv --output rows", flags)
    assert summary["features"][-4:] == ["age", "city", "price, 'net'", "clicks"]
    actual = pd.read_parquet("rows").sort_values(PAIR).iloc[:, -4:].drop(columns="city").fillna(-1)
    assert actual.to_numpy().tolist() == [[30, 9.5, -1], [30, -1, -1], [-1, 9.5, 7]]


@embedded
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"item": [10, 10], "price": [1, 2]}, "several rows for item 10"),
        ({"item": [10], "added": [pd.Timestamp(0)]}, "no column of numbers or text"),
        ({"item": [10, 11, 12], "price": ["1", "2", "ask"]}, "holds 'ask'"),
        ({"thing": [10], "price": [1]}, "for each user, item or both"),
        ({"item": [99], "price": [1]}, "shares no item"),
    ],
)
def test_invalid_feature_tables_raise(lib, rows, message):
    with pytest.raises(recblend.InputError, match=message):
        lib.candidates({"a": make_scores([(1, 10, 1.0)])}, features=pd.DataFrame(rows))


@embedded
def test_the_summary_counts_the_relevant_candidates(run_command):
    summary = run_command(
        "candidates", *SAMPLE_MODELS, "--truth", SAMPLE / "truth.csv", "--output c.csv"
    )
    listed = pd.concat(map(pd.read_csv, SAMPLE_MODELS))[PAIR].drop_duplicates()
    hits = listed.merge(pd.read_csv(SAMPLE / "truth.csv"))
    assert (summary["rows"], summary["positives"]) == (len(listed), len(hits))
    assert pd.read_csv("c.csv").label.sum() == len(hits)
