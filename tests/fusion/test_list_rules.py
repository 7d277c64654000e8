"""Caps, pins, boosts and quotas, against a reference in plain Python and by example."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import reference
from helpers import collect_rows, embedded, make_pairs, make_scores, on_spark, write_table
from rule_reference import apply_rules, build_arguments, generate_case

import recblend

PLANS = ["sql", "vectorized"]
MODEL = make_scores([(user, item, -float(item)) for user in (1, 2) for item in range(1, 21)])
GENRES = {item: ["x"] if item < 3 else ["x", "y"] if item < 5 else ["y"] for item in range(1, 7)}


def make_table(**columns):
    return pd.DataFrame(columns)


def list_items(top, user=1):
    return top[top.user == user].sort_values("rank").item.tolist()


def flatten_counts(counts, prefix=""):
    flat = Counter()
    for key, value in counts.items():
        is_nested = isinstance(value, dict)
        flat += flatten_counts(value, f"{prefix}{key}.") if is_nested else {prefix + key: value}
    return flat


def assert_matches_reference(lib, case, plan, arguments=None):
    summaries, arguments = [], arguments or build_arguments(case)
    top = lib.ensemble(**arguments, plan=plan, explain=True, on_summary=summaries.append)
    top = top.assign(user=top.user.astype(int), item=top.item.astype(int))
    top = top.sort_values(["user", "rank"])
    expected_rows, expected_counts = apply_rules(case)
    reference.assert_same_lists(collect_rows(top.iloc[:, :5]), [row[:5] for row in expected_rows])
    counts = flatten_counts(
        {key: summaries[0].get(key, {}) for key in ("removed", "pins", "boosts", "quotas")}
    )
    del counts["removed.exclude"], counts["removed.catalog"]
    other_rules = case.pins or case.boosts or case.options["min_from"]
    # Under a lone cap, SQL drops fallback items that no list can need before they are counted.
    if other_rules or (case.options["max_per"] and not case.fallback):
        assert counts == +expected_counts
        assert top.rule.fillna("").tolist() == [row[5] or "" for row in expected_rows]
        assert top.rank_before_rules.fillna(0).tolist() == [row[6] or 0 for row in expected_rows]
    return top, summaries[0]


@pytest.mark.slow
@embedded
@pytest.mark.parametrize("seed", range(30))
def test_vectorized_plan_matches_the_reference(lib, seed):
    assert_matches_reference(lib, generate_case(seed), "vectorized")


@pytest.mark.slow
@embedded
@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 30))]
)
def test_sql_plan_matches_the_reference_and_the_vectorized_plan(lib, seed):
    (top, summary), (other_top, other_summary) = (
        assert_matches_reference(lib, generate_case(seed), plan) for plan in PLANS
    )
    pd.testing.assert_frame_equal(top.reset_index(drop=True), other_top.reset_index(drop=True))
    assert summary | {"plan": None} == other_summary | {"plan": None}


def generate_full_case(seed, user_count=14, **options):
    """Return the first case from `seed` on that has every rule and a fallback without users."""
    options = {"max_per": {"brand": 2, "genre": 3}, "min_from": {"m0": 1}} | options
    cases = (generate_case(seed + offset, user_count, **options) for offset in range(1000))
    return next(
        case
        for case in cases
        if case.pins and case.boosts and case.options["k"] > 4 and not case.allowed_pairs
        if case.fallback and case.fallback_key != "user"
    )


@pytest.mark.slow
@embedded
@pytest.mark.parametrize("seed", [100, 200, 300])
def test_small_batches_and_steps_give_the_same_lists(lib, monkeypatch, seed):
    monkeypatch.setattr("recblend.kernels.rules.BATCH_ROWS", 150)
    monkeypatch.setattr("recblend.kernels.partitions.CHUNK_ROWS", 60)
    monkeypatch.setattr("recblend.kernels.greedy.MIN_STEP_CANDIDATES", 3)
    assert_matches_reference(lib, generate_full_case(seed, 40), "vectorized")


@embedded
@pytest.mark.parametrize(
    ("method", "combine"), [("borda", "median"), ("min-max", "min"), ("isr", None), ("zmuv", "anz")]
)
def test_the_plans_agree_on_other_methods_beyond_a_tuned_depth(lib, tmp_path, method, combine):
    (tmp_path / "r.yaml").write_text("blend-version: 1\ndepth: 3\nweights: {m0: 1, m1: 2, m2: 0}")
    case = generate_full_case(600, method=method, combine=combine, depth=None, weights=None)
    arguments = build_arguments(case) | {"blend": tmp_path / "r.yaml", "explain": True, "k": None}
    tops = (lib.ensemble(**arguments, plan=plan) for plan in PLANS)
    pd.testing.assert_frame_equal(
        *(t.sort_values(["user", "rank"], ignore_index=True) for t in tops)
    )


def convert_ids(arguments, convert):
    def convert_frame(value):
        if isinstance(value, dict):
            return {name: convert_frame(element) for name, element in value.items()}
        if not isinstance(value, pd.DataFrame):
            return value
        return value.assign(**{n: convert(value[n]) for n in ("user", "item") if n in value})

    return convert_frame(arguments)


@embedded
@pytest.mark.parametrize("plan", PLANS)
def test_text_ids(lib, plan):
    case = generate_full_case(400)
    arguments = convert_ids(build_arguments(case), lambda ids: ids.map("{:03}".format))
    assert_matches_reference(lib, case, plan, arguments)


@pytest.mark.parametrize("factor", [10**7, 10**12])
def test_sparse_integer_ids(factor):
    case = generate_full_case(500)
    top = recblend.ensemble(**convert_ids(build_arguments(case), lambda ids: ids * factor))
    expected = sorted((u * factor, i * factor, rank) for u, i, rank, *_ in apply_rules(case)[0])
    assert collect_rows(top[["user", "item", "rank"]]) == expected


@on_spark
@pytest.mark.parametrize(("plan", "seed"), [("sql", 100), ("vectorized", 200)])
def test_spark_matches_the_reference(lib, plan, seed):
    assert_matches_reference(lib, generate_full_case(seed), plan)


@on_spark
def test_a_lone_cap_needs_no_python_on_sparks_executors(lib, monkeypatch):
    monkeypatch.delattr("recblend.backends.spark.workers.map_frame")
    case = generate_case(1, max_per={"brand": 1}, min_from={})
    assert_matches_reference(lib, replace(case, pins={}, boosts={}), "auto")


@pytest.mark.parametrize("method", ["borda", "zscore", "bordafuse", "copeland"])
def test_a_boost_divides_the_rank_with_any_method(method):
    boost = make_table(item=[12, 2, 3], boost=[4, 0.5, 0.3])
    top = recblend.ensemble({"a": MODEL}, method=method, boost=boost)
    assert list_items(top) == [1, 12, 2, 4, 5, 6, 7, 8, 9, 3]


def test_scores_that_differ_in_their_last_digits_keep_their_order():
    model = make_scores(
        [(user, item, 1 + item * 1e-11) for user in range(500) for item in range(99)]
    )
    model = model.assign(rank=model.item)
    top = recblend.ensemble({"a": model}, method="score", k=3, pin=make_table(item=[5], rank=[1]))
    assert top.item.tolist() == [5, 98, 97] * 500


def test_a_fallback_is_searched_as_far_as_the_caps_need():
    items = range(1, 1001)
    catalog = make_table(item=items, brand=[max(item, 990) for item in items], size="S")
    options = {"catalog": catalog, "fallback": make_table(item=items, rank=items), "k": 4}
    for size, expected in ((4, [1, 991, 992, 993]), (2, [1, 991])):
        top = recblend.ensemble({"a": MODEL}, max_per={"brand": 1, "size": size}, **options)
        assert list_items(top) == expected


@embedded
@pytest.mark.parametrize("form", ["array", "rows", "pipes", "saved lists", "wide"])
def test_each_form_of_several_values(run_command, form):
    catalog, flags = make_table(item=GENRES.keys(), artist=GENRES.values()), "--max-per artist=3"
    if form in ("rows", "wide"):
        catalog = catalog.explode("artist")
    if form == "wide":
        catalog = catalog[["item"]].assign(
            **{f"c{n}": "-" for n in range(70)}, artist=catalog.artist
        )
    if form == "pipes":
        catalog["artist"] = catalog.artist.map("|".join)
    path = write_table("catalog.parquet" if form == "array" else "catalog.csv", catalog)
    arguments = "ensemble", write_table("a.csv", MODEL), "--catalog", path, flags, "--overwrite"
    separator = {"pipes": "--value-separator |", "saved lists": "--value-separator ,"}.get(form, "")
    assert "unsplit_cells" not in run_command(*arguments, separator, "--output top")
    assert list_items(pd.read_parquet("top")) == [1, 2, 3, 5, 6]
    if separator:
        assert "counted as one value" in run_command(*arguments, "--output top", text=True)


@embedded
@pytest.mark.parametrize("plan", PLANS)
def test_all_rules_from_a_recipe_with_the_metrics_without_them(run_command, lib, plan):
    write_table("a.csv", MODEL)
    write_table("new.csv", make_scores([(1, 30, 2.0), (1, 31, 1.0)]))
    write_table("seen.csv", make_pairs([(2, 99), (2, 20)]))
    write_table("truth.csv", make_pairs([(1, 3), (2, 1)]))
    write_table("pins.csv", make_table(item=[99, 98], rank=[2, 9]))
    write_table("boosts.parquet", make_table(user=[2], item=[6], boost=[7]))
    Path("r.yaml").write_text(
        "inputs: [a.csv, new.csv]\nk: 3\nweights: {new: 0}\nmin-from: {new: 1}\npin: pins.csv\n"
        "boost: boosts.parquet\nseen: seen.csv\ntruth: truth.csv\noutput: top\nallow-disjoint: true"
    )
    summary, top = run_command("ensemble --config r.yaml --plan", plan), pd.read_parquet("top")
    assert (list_items(top), list_items(top, 2)) == ([1, 99, 30], [6, 1, 2])
    assert summary["pins"] == {"placed": 1, "blocked": 1, "unused": 2}
    assert summary["quotas"] == {"new": {"added": 1, "unmet": 1}}
    assert summary["metrics"]["blend"]["recall@3"] == 0.5
    assert summary["metrics_without_rules"]["recall@3"] == 1
    assert collect_rows(lib.ensemble(["a.csv", "new.csv"], "r.yaml")) == collect_rows(top)


@embedded
@pytest.mark.parametrize(
    ("flags", "table", "cause"),
    [
        ("--pin", "item,rank\n1,2\n3,2", "gives rank 2 two items: 1 and 3"),
        ("--pin", "user,item,rank\n1,1,2\n1,1,3", "gives item 1 two ranks for user 1: 2 and 3"),
        ("--pin", "user,item,rank\n1,1,-4", "is -4. It must be a whole number from 1"),
        ("--pin", "item,rank\n1,1.5", "is 1.5. It must be a whole number from 1"),
        ("--pin", "item,rank\n1,2\n2,", "the rank is missing"),
        ("--pin", "item\n1", "has no rank column"),
        ("--pin", "shopper,item,rank\n1,1,1", "the unused column 'shopper' holds user ids"),
        ("--pin", "user,item,rank\n7,1,1", "pin shares no users"),
        ("--boost", "item,boost\n1,0", "To remove an item, use --exclude"),
        ("--boost", "item,boost\n1,2\n1,3", "gives item 1 two boosts: 2 and 3"),
        ("--boost", "item,boost\n77,2", "boost shares no items"),
        ("--min-from b=1 --exclude", "item\n1", "no input is named 'b'"),
        ("--min-from a=11 --exclude", "item\n1", "more than a list's 10 items"),
    ],
)
def test_invalid_rules_are_refused(run_command, flags, table, cause):
    Path("table.csv").write_text(table)
    arguments = "ensemble", write_table("a.csv", MODEL), flags, "table.csv --output top"
    assert cause in run_command(*arguments, code=2)


@embedded
@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("user", ["", "user,"])
def test_empty_tables_change_nothing(run_command, plan, user):
    Path("pins.csv").write_text(f"{user}item,rank\n")
    Path("boosts.csv").write_text(f"{user}item,boost\n")
    flags = "--pin pins.csv --boost boosts.csv -k 3 --output top --plan", plan
    run_command("ensemble", write_table("a.csv", MODEL), *flags)
    assert list_items(pd.read_parquet("top")) == [1, 2, 3]
