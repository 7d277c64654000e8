"""Blends against the reference in plain Python, and on unusual scores and ids."""

import random

import pandas as pd
import pyarrow as pa
import pytest
import reference
from helpers import (
    collect_rows,
    embedded,
    generate_models,
    make_frames,
    make_pairs,
    make_scores,
    on_spark,
)
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import recblend

METHODS = ["vote", "borda", "zscore", "zscore-floor", "rrf"]


def list_items(top):
    lists = {}
    for row in top.sort_values("rank").itertuples(index=False):
        lists.setdefault(row[0], []).append(row[1])
    return lists


def blend_tables(lib, models, **options):
    return lib.ensemble(models, allow_disjoint=True, **options)


def assert_matches_reference(lib, plan, seed, options, has_filters):
    models = generate_models(seed)
    plain, tables = {}, {}
    if has_filters:
        seen = [row[:2] for row in generate_models(seed + 1)["m0"]]
        plain = {"seen": seen, "fallback": [3, 20, 1, 3, 21, 5], "users": range(5, 30)}
        tables = {
            "seen": make_pairs(seen),
            "fallback": pd.DataFrame({"item": plain["fallback"], "rank": range(6)}),
            "users": pd.DataFrame({"user": plain["users"]}),
        }
    actual = collect_rows(blend_tables(lib, make_frames(models), plan=plan, **options, **tables))
    reference.assert_same_lists(actual, reference.blend_models(models, **options, **plain))


@pytest.mark.slow
@embedded
@pytest.mark.parametrize("plan", ["sql", "vectorized"])
@settings(max_examples=100, phases=[Phase.generate, Phase.shrink])
@given(
    method=st.sampled_from(METHODS),
    seed=st.integers(0, 10**6),
    k=st.integers(2, 8),
    depth=st.sampled_from([None, 3, 6]),
    weights=st.sampled_from([{}, {"m0": 0}, {"m1": 2.5, "m2": 0.1}]),
    has_filters=st.booleans(),
)
def test_random_blends_match_the_reference(lib, plan, method, seed, k, depth, weights, has_filters):
    options = {"method": method, "k": k, "depth": depth, "weights": weights}
    assert_matches_reference(lib, plan, seed, options, has_filters)


#: Between them: the default and a short depth, a weight of 0, unequal weights, and the filters.
OPTION_CASES = [
    ({"k": 2}, False),
    ({"k": 8, "depth": 3, "weights": {"m0": 0, "m1": 2.5, "m2": 0.1}}, True),
    ({"k": 3, "weights": {"m1": 2.5}}, True),
]


@embedded
@pytest.mark.parametrize("plan", ["sql", "vectorized"])
@pytest.mark.parametrize("method", METHODS)
def test_each_plan_matches_the_reference(lib, plan, method):
    for seed, (options, has_filters) in enumerate(OPTION_CASES):
        assert_matches_reference(lib, plan, seed, options | {"method": method}, has_filters)


@on_spark
@pytest.mark.parametrize(("index", "method"), list(enumerate(METHODS)))
def test_spark_matches_the_reference(lib, index, method):
    options, has_filters = OPTION_CASES[index % len(OPTION_CASES)]
    assert_matches_reference(lib, "sql", index, options | {"method": method}, has_filters)


@embedded
@pytest.mark.parametrize("order", ["by user", "shuffled", "mixed"])
def test_partitions_of_users_change_nothing(lib, tmp_path, monkeypatch, order):
    monkeypatch.setattr("recblend.backends.duckdb.partitioning.ROWS_PER_PARTITION", 250)
    monkeypatch.setattr("recblend.backends.duckdb.partitioning._CHEAP_ROWS", 0)
    models = generate_models(7, users=90)
    seen = [row[:2] for row in generate_models(8, users=90)["m0"]]
    paths = {name: tmp_path / f"{name}.parquet" for name in [*models, "seen"]}
    for name, table in (make_frames(models) | {"seen": make_pairs(seen)}).items():
        in_order = order == "by user" or (order == "mixed" and name != "seen")
        table = table if in_order else table.sample(frac=1, random_state=0)
        table.to_parquet(paths[name], index=False, row_group_size=100)
    options = {
        "seen": paths.pop("seen"),
        "fallback": pd.DataFrame({"item": [3, 20], "rank": [1, 2]}),
    }
    actual = collect_rows(lib.ensemble(paths, method="zscore", plan="sql", **options))
    reference.assert_same_lists(
        actual, reference.blend_models(models, "zscore", seen=seen, fallback=[3, 20])
    )


def test_partitioning_changes_nothing(spark):
    models = generate_models(7, users=60)
    seen = [row[:2] for row in generate_models(8, users=60)["m0"]]
    results = []
    for count in (1, 3, 17):
        spark.conf.set("spark.sql.shuffle.partitions", count)
        tables = {
            n: spark.createDataFrame(f).repartition(count) for n, f in make_frames(models).items()
        }
        results.append(
            collect_rows(recblend.ensemble(tables, method="zscore", seen=make_pairs(seen)))
        )
    spark.conf.set("spark.sql.shuffle.partitions", 3)
    assert results[0] == results[1] == results[2]
    reference.assert_same_lists(results[0], reference.blend_models(models, "zscore", seen=seen))


@pytest.mark.parametrize("method", ["zscore", "rrf"])
def test_long_lists_of_every_length_with_many_seen_items(lib, method):
    rng = random.Random(0)
    models = {
        name: [(n, rng.randrange(150), rng.random()) for n in range(1, 130) for _ in range(n)]
        for name in "ab"
    }
    seen = [(n, item) for n in range(1, 130) for item in rng.sample(range(150), 25 * (n % 5))]
    actual = collect_rows(
        blend_tables(lib, make_frames(models), method=method, k=200, seen=make_pairs(seen))
    )
    reference.assert_same_lists(actual, reference.blend_models(models, method, k=200, seen=seen))


def test_constant_negative_and_large_scores(lib):
    rows = [(1, 1, 5.0), *((2, i, 0.1) for i in range(3)), *((3, i, -1.0 - i) for i in range(3))]
    rows += [(4, i, 1e9 + i) for i in range(3)] + [(5, i, 1e9 + i / 2**20) for i in (0, 1, 3)]
    actual = {
        (r[0], r[1]): r[3]
        for r in collect_rows(lib.ensemble({"a": make_scores(rows)}, method="zscore"))
    }
    assert [actual[1, 1], actual[2, 0], actual[2, 2]] == [0, 0, 0]
    assert [actual[3, i] for i in range(3)] == [actual[4, 2 - i] for i in range(3)] == [1, 0, -1]
    assert actual[5, 3] == pytest.approx((3 - 4 / 3) / (7 / 3) ** 0.5, abs=1e-11)


def test_rounding_noise_decides_nothing(lib):
    def make_list(rank, item):
        return make_scores([(1, item if r == rank else f"{rank}-{r}", -r) for r in range(1, 21)])

    models = {"a": make_list(18, "x"), "b": make_list(20, "y"), "c": make_list(19, "y")}
    top = list_items(blend_tables(lib, models, k=60, depth=20))[1]
    assert top.index("x") < top.index("y")


def test_ids_come_out_as_they_went_in(lib):
    large_id = 2**53 + 1
    first = pd.DataFrame(
        {"customer_id": ["0108775015"] * 2, "movieId": [large_id, large_id - 1], "rank": [0, 7]}
    )
    top = lib.ensemble({"a": first})
    assert list(top.columns) == ["customer_id", "movieId", "rank", "score", "votes"]
    assert list_items(top) == {"0108775015": [large_id, large_id - 1]}


def test_integer_and_text_ids_mix_and_tie_in_numeric_order(lib):
    numbers = make_scores([(1, 10, 1.0), (1, 9, 1.0)])
    top = lib.ensemble({"a": numbers.astype({"user": str, "item": str}), "b": numbers})
    assert collect_rows(top) == [("1", "10", 2, 1.0, 2), ("1", "9", 1, 2.0, 2)]


def test_rank_orders_and_score_counts(lib):
    table = pd.DataFrame(
        {"user": 1, "item": [1, 2, 3], "rank": [3, 2, 1], "score": [9.0, 2.0, 1.0]}
    )
    top = blend_tables(lib, {"a": table, "b": make_scores([(2, 1, 1.0)])}, method="zscore", depth=2)
    assert list_items(top)[1] == [2, 3]


def test_lower_is_better_and_per_user_fallback(lib):
    fallback = make_scores([(1, 1, 9.0), (1, 7, 1.0), (1, 8, 2.0), (2, 9, 1.0)])
    models = {"a": make_scores([(1, 1, 0.2), (1, 2, 0.1)])}
    top = lib.ensemble(models, lower_is_better=["a"], fallback=fallback, k=3, layout="list")
    assert collect_rows(top) == [(1, [2, 1, 8])]


def test_many_seen_items(lib):
    rows = [(1, item, float(item)) for item in range(100)]
    top = lib.ensemble({"a": make_scores(rows)}, seen=make_pairs([(1, i) for i in range(3, 100)]))
    assert list_items(top) == {1: [2, 1, 0]}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ((None, 2, 1.0), "user id is null"),
        ((1, None, 1.0), "item id is null"),
        ((1, 2, None), "score is missing"),
        ((1, 2, float("nan")), "score is NaN"),
        ((1, 2, float("-inf")), "score is infinite"),
        ((1, 2, -3.4028235e38), "padding"),
    ],
)
def test_invalid_values_fail_at_the_call(lib, row, cause):
    table = pa.table(list(zip((1, 1, 1.0), row, strict=True)), ["user", "item", "score"])
    with pytest.raises(recblend.InputError, match=f"als: .*{cause}"):
        lib.ensemble({"als": table})
    assert len(lib.ensemble({"als": table}, max_bad_rows=0.5)) == 1


@embedded
@pytest.mark.parametrize(
    ("columns", "options", "cause"),
    [
        ("user thing score", {}, "no item column. Its columns are: user, thing, score"),
        ("user user_id item score", {}, "2 columns that could be the user"),
        ("user item", {}, "no rank or score column"),
        ("user item rank", {"method": "zscore"}, "no score column"),
        ("user item rank", {"weights": {"a": -1}}, "weights a: should be greater"),
        ("user item rank", {"weights": {"b": 1}}, "no input is named 'b'"),
        ("user item rank", {"weights": {"a": 0}}, "at least one model"),
        ("user item rank", {"k": 0}, "k: should be greater"),
        ("user item rank", {"depth": 0}, "depth: should be greater"),
        ("user item rank", {"metod": "rrf"}, "Did you mean 'method'"),
        ("user item rank", {"method": "posfuse"}, "recblend tune"),
    ],
)
def test_invalid_options_fail_at_the_call(lib, columns, options, cause):
    with pytest.raises(recblend.InputError, match=cause):
        lib.ensemble({"a": pd.DataFrame(1, [0], columns.split())}, **options)
