"""Which column has which role in which table, and columns whose meaning is ambiguous."""

import random
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from helpers import (
    collect_rows,
    embedded,
    generate_models,
    make_frames,
    make_pairs,
    make_scores,
    write_table,
)

import recblend

MODEL = make_scores([(1, 10, 3.0), (1, 11, 2.0), (2, 10, 3.0), (2, 11, 2.0)])
BOTH = 'user,bought,knn\n1,"[5, 6]","[5, 9]"\n2,"[7, 8]","[3, 4]"\n'


def get_metric(summary):
    (metrics,) = summary["metrics"].values()
    (value,) = metrics.values()
    return value


def read_pairs(path="top"):
    return collect_rows(pd.read_parquet(path).iloc[:, :2])


@pytest.mark.slow
@embedded
@pytest.mark.parametrize(
    "columns",
    [
        "--columns item=knn,truth.items=bought",
        "--columns both.items=knn,truth.item=bought",
        "--columns inputs.items=knn,items=bought",
        "--config nested.yaml",
        "--config shared.yaml --columns truth.items=bought",
    ],
)
def test_columns_of_one_table(run_command, columns):
    Path("both.csv").write_text(BOTH)
    Path("nested.yaml").write_text("columns: {both.items: knn, truth: {items: bought}}")
    Path("shared.yaml").write_text("columns: {items: knn}")
    summary = run_command("evaluate both.csv --truth both.csv -k 2 --metrics precision", columns)
    assert get_metric(summary) == 0.25


@embedded
def test_fields_of_one_headerless_table(run_command):
    Path("a.csv").write_text("1,10,1\n1,11,2\n")
    Path("truth.csv").write_text("11,1\n")
    flags = "--columns user,item,rank,truth.item=1,truth.user=2 --metrics mrr"
    assert get_metric(run_command("evaluate a.csv --truth truth.csv", flags)) == 0.5


def test_columns_of_one_table_in_the_library():
    table = pd.DataFrame({"user": [1], "bought": [[5, 6]], "knn": [[5, 9]]})
    options = {"k": 2, "metrics": "precision"}
    columns = {"v1.2.items": "knn", "truth.items": "bought"}
    assert recblend.evaluate({"v1.2": table}, table, columns=columns, **options).iloc[0, 0] == 0.5
    with pytest.raises(recblend.InputError, match="Did you mean 'truth'"):
        recblend.evaluate({"a": table}, table, columns={"truht.items": "bought"})
    with pytest.raises(recblend.InputError, match=r"columns=.truth\.item=NAME"):
        recblend.evaluate({"a": MODEL}, table)


@embedded
def test_a_model_is_not_its_own_truth(run_command):
    Path("both.csv").write_text(BOTH)
    message = run_command("evaluate both.csv --truth ./both.csv --columns item=knn", code=2)
    assert "own truth" in message
    assert "truth.items=NAME" in message
    table = pd.read_csv("both.csv")
    with pytest.raises(recblend.InputError, match="own truth"):
        recblend.evaluate({"a": table}, table, columns={"item": "knn"})
    write_table("labelled.csv", MODEL.assign(label=[0, 1, 1, 0]))
    summary = run_command("evaluate labelled.csv --truth labelled.csv -k 1 --metrics precision")
    assert get_metric(summary) == 0.5


@pytest.mark.parametrize(("meaning", "precision"), [("disliked", 0), ("unrated", 1)])
def test_zero_ratings_in_a_truth(run_command, meaning, precision):
    write_table("a.csv", MODEL)
    Path("stars.csv").write_text("user,item,rating\n1,10,0\n1,11,5\n2,10,-1\n2,11,\n")
    flags = "evaluate a.csv --truth stars.csv -k 1 --metrics precision"
    assert f"--zero-rating {meaning}" in run_command(flags, code=2, on="duckdb")
    summary = run_command(flags, "--zero-rating", meaning)
    assert (get_metric(summary), summary["users"]) == (precision, 2)


def test_numeric_ids(run_command):
    Path("a.csv").write_text("customer_id,prediction\na,0412 0698\nb,0412 0698\n")
    Path("truth.csv").write_text("customer_id,article_id\na,412\nb,698\n")
    flags = "evaluate a.csv --truth truth.csv -k 2 --metrics map_capped"
    message = run_command(flags, code=2, on="duckdb")
    assert "--numeric-ids" in message
    assert "--allow-disjoint" not in message
    assert get_metric(run_command(flags, "--numeric-ids")) == 0.75


@embedded
@pytest.mark.parametrize(
    ("option", "text", "per_user", "for_all"),
    [
        ("exclude", "shopper,item\n1,10", [(1, 11), (2, 10), (2, 11)], [(1, 11), (2, 11)]),
        ("catalog", "shopper,item\n1,10\n1,11\n2,11", [(1, 10), (1, 11), (2, 11)], None),
    ],
)
def test_an_unused_column_of_user_ids(run_command, option, text, per_user, for_all):
    write_table("a.csv", MODEL)
    Path("rule.csv").write_text(text)
    flags = f"ensemble a.csv --{option} rule.csv --output top --overwrite"
    message = run_command(flags, code=2)
    for column, expected in [
        ("shopper", per_user),
        ("_", for_all or collect_rows(MODEL.iloc[:, :2])),
    ]:
        assert f"--columns {option}.user={column}" in message
        run_command(flags, f"--columns {option}.user={column}")
        assert read_pairs() == expected


def test_attributes_of_items_are_no_keys(lib):
    exclude = pd.DataFrame({"item": [10], "reason": ["recalled"]})
    catalog = pd.DataFrame({"item": [10, 11], "stock": [1, 2]})
    top = lib.ensemble({"a": MODEL}, exclude=exclude, catalog=catalog)
    assert collect_rows(top.iloc[:, :2]) == [(1, 11), (2, 11)]


def test_negatives_take_no_catalog_by_user():
    with pytest.raises(recblend.InputError, match=r"exclude.*catalog\.user=_"):
        recblend.sample_negatives(make_pairs([(1, 10), (2, 11)]), catalog=MODEL)


@embedded
def test_a_fallback_by_segment_needs_the_users_segments(run_command):
    write_table("a.csv", MODEL)
    Path("users.csv").write_text("user,age\n1,adult\n9,child\n")
    Path("fallback.csv").write_text("age,item,score\nadult,90,9\nchild,91,1\n")
    flags = "ensemble a.csv --users users.csv --fallback fallback.csv -k 1 --output top --overwrite"
    message = run_command(flags, code=2)
    for columns, item in [
        ("fallback.segment=age,users.segment=age", 91),
        ("fallback.segment=_", 90),
    ]:
        assert columns in message
        run_command(flags, "--columns", columns)
        assert read_pairs() == [(1, 10), (9, item)]
    assert "each user's segment" in run_command(flags, "--columns fallback.segment=age", code=2)


@pytest.mark.parametrize("has_allowed_pairs", [False, True])
def test_rules_by_user_and_segment_agree_with_picking_one_by_one(lib, has_allowed_pairs):
    rng, users, items = random.Random(0), range(20), range(15)
    lists = {user: rng.sample(items, rng.randrange(4)) for user in users}
    segments = {user: rng.choice(["x", "y", "z", None]) for user in users}
    fallbacks = {segment: rng.sample(items, 12) for segment in ("x", "y", None)}
    seen = {(user, item) for user in users for item in rng.sample(items, 5)}
    allowed = [(u, i) for u in users for i in items if not has_allowed_pairs or rng.random() < 0.6]
    catalog = make_pairs(allowed).assign(brand=lambda table: table.item % 3)
    top = lib.ensemble(
        {"a": pd.DataFrame({"user": lists.keys(), "items": lists.values()})},
        **{"k": 4, "max_per": {"brand": 2}, "seen": make_pairs(sorted(seen)), "layout": "list"},
        catalog=catalog if has_allowed_pairs else catalog[["item", "brand"]].drop_duplicates(),
        users=pd.DataFrame({"user": segments.keys(), "segment": segments.values()}),
        fallback=pd.DataFrame(
            [(s, item, rank) for s, own in fallbacks.items() for rank, item in enumerate(own)],
            columns=["segment", "item", "rank"],
        ),
    )
    expected = {}
    for user in users:
        brand_counts = Counter()
        for item in dict.fromkeys([*lists[user], *fallbacks.get(segments[user], [])]):
            is_eligible = (user, item) in allowed and (user, item) not in seen
            if is_eligible and brand_counts[item % 3] < 2 and brand_counts.total() < 4:
                brand_counts[item % 3] += 1
                expected.setdefault(user, []).append(item)
    assert dict(collect_rows(top)) == expected


@embedded
@pytest.mark.parametrize("name", ["votes", "Votes", "a_points"])
def test_output_columns_have_distinct_names(run_command, name):
    write_table("a.csv", MODEL.rename(columns={"item": name}))
    run_command(f"ensemble a.csv --columns item={name} --explain --output top.csv")
    header = Path("top.csv").read_text().splitlines()[0]
    assert header == "user,item,rank,score,votes,a_rank,a_points"


def test_explanations_are_equal_on_both_engines(spark):
    models, options = make_frames(generate_models(3)), {"method": "zscore", "explain": True}
    on_spark = recblend.ensemble(models, engine="spark", **options).toPandas()
    on_duckdb = recblend.ensemble(models, engine="duckdb", **options)
    assert collect_rows(on_spark.fillna(0)) == collect_rows(on_duckdb.fillna(0))


def test_tiny_weights():
    with pytest.raises(recblend.InputError, match="at least 1e-250, not 1e-300"):
        recblend.ensemble({"a": MODEL}, weights={"a": 1e-300})
    top = recblend.ensemble({"a": MODEL}, weights={"a": 1e-250})
    assert sorted(top.score * 1e250) == pytest.approx([0.5, 0.5, 1, 1])


@embedded
def test_the_summary_says_that_each_rating_is_a_hit(run_command):
    (
        write_table("a.csv", MODEL),
        write_table("stars.csv", make_pairs([(1, 10), (2, 11)]).assign(rating=[1, 5])),
    )
    assert "counts as a hit" in run_command("evaluate a.csv --truth stars.csv", text=True)
    assert "own truth" in run_command("evaluate a.csv --truth a.csv", code=2)


def test_a_tuned_blend_keeps_numeric_ids():
    models = make_frames(generate_models(0))
    blend = recblend.tune(models, models["m0"][::2], method="rrf", numeric_ids=True)
    assert blend.options["numeric_ids"]


def test_other_outputs_have_distinct_column_names():
    log = pd.DataFrame({"user": [1, 2], "label": [10, 11]})
    negatives = recblend.sample_negatives(log, columns={"item": "label"})
    assert list(negatives) == ["user", "item", "label"]
    model = MODEL.rename(columns={"item": "votes"})
    assert list(recblend.candidates({"a": model}, columns={"item": "votes"})).count("votes") == 1
    truth = pd.DataFrame({"Model": [1], "item": [10]})
    per_user = recblend.evaluate_users({"a": MODEL}, truth, columns={"truth.user": "Model"})
    assert list(per_user)[:2] == ["user", "model"]
