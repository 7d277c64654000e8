import json
import random
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from helpers import collect_rows, embedded, make_pairs, make_scores, read_delta, write_table
from pyspark import TaskContext
from scipy.stats import kruskal

import recblend
from recblend.config import limits

RNG = random.Random(0)
IDS = [-(2**63), -5, 0, *range(10, 600, 20), 2**53 + 1, 2**63 - 1]
LOG = [(user, RNG.choice(IDS)) for user in range(-3, 30) for _ in range(RNG.randint(1, 6))]
POSITIVES = set(LOG)


@embedded
@pytest.mark.parametrize(
    ("per", "distinct", "strategy", "id_type"),
    [
        ("positive", "positive", "uniform", int),
        ("positive", "user", "popularity", str),
        ("user", "positive", "uniform", str),
    ],
)
def test_layouts_hold_the_same_exact_draws(lib, per, distinct, strategy, id_type):
    log = make_pairs(LOG).astype(id_type)
    positives = set(collect_rows(log))
    options = {"n": 3, "per": per, "distinct": distinct, "strategy": strategy, "probability": True}
    points, triplets, lists = (
        collect_rows(lib.sample_negatives(log, layout=layout, **options))
        for layout in ("pointwise", "triplet", "list")
    )
    assert sorted(row[:2] for row in points if row[2] == 1) == sorted(positives)
    negatives = Counter((user, item, p) for user, item, label, p in points if label == 0)
    assert negatives == Counter((user, item, p) for user, _, item, p, _ in triplets)
    assert negatives == Counter(
        (row[0], *draw) for row in lists for draw in zip(*row[2:4], strict=True)
    )
    positive_rows = {(user, item, p) for user, item, label, p in points if label == 1}
    assert {(*row[:2], row[4]) for row in triplets + lists} <= positive_rows
    assert negatives.total() == 3 * (len(positives) if per == "positive" else log.user.nunique())
    assert not {row[:2] for row in negatives} & positives
    assert {row[1] for row in negatives} <= set(log.item)
    assert {row[:2] for row in triplets + lists} <= positives
    assert all(len(set(row[2])) == 3 for row in lists)
    assert (max(negatives.values()) == 1) == ("user" in (per, distinct))


def test_same_rows_on_any_partitioning_in_chunks_and_after_a_retry(spark, monkeypatch, tmp_path):
    def draw_triplets(log, **options):
        options |= {"layout": "triplet", "strategy": "popularity"}
        return recblend.sample_negatives(log, **options)

    def fail_once(batches):
        for batch in batches:
            yield batch
            if TaskContext.get().attemptNumber() == 0:
                (tmp_path / "failed").touch()
                raise RuntimeError("lost")

    expected = collect_rows(draw_triplets(make_pairs(LOG)))
    assert collect_rows(draw_triplets(make_pairs(LOG), epoch=1)) != expected
    monkeypatch.setattr("recblend.sampling.batches.MAX_CHUNK_POSITIVES", 2)
    assert collect_rows(draw_triplets(make_pairs(LOG))) == expected
    spark.conf.set("spark.sql.shuffle.partitions", 5)
    rows = draw_triplets(spark.createDataFrame(make_pairs(LOG[::-1] + LOG)).repartition(17))
    actual = collect_rows(rows.mapInArrow(fail_once, rows.schema))
    spark.conf.set("spark.sql.shuffle.partitions", 3)
    assert actual == expected
    assert (tmp_path / "failed").exists()


def test_catalog_exclusions_labels_and_ratings(lib):
    log = pd.DataFrame(
        {"user": 1, "item": [1, 2, 3, 99], "label": [1, 0, 1, 1], "rating": [5, 5, 2, 4]}
    )
    rows = lib.sample_negatives(
        log,
        n=9,
        per="user",
        min_rating=4,
        catalog=pd.DataFrame({"item": range(1, 8)}),
        exclude=[make_pairs([(1, 4), (2, 5)]), pd.DataFrame({"item": [6]})],
    )
    assert collect_rows(rows) == [(1, 1, 1), (1, 2, 0), (1, 3, 0), (1, 5, 0), (1, 7, 0), (1, 99, 1)]


@embedded
def test_popularity_counts_distinct_positives_and_unseen_items_as_one(lib):
    log = make_pairs([(1, 1), *[(2, 2)] * 5, *((user, 3) for user in range(3, 7))])
    options = {"strategy": "popularity", "alpha": 0.5, "probability": True, "layout": "triplet"}
    rows = lib.sample_negatives(log, catalog=pd.DataFrame({"item": [1, 2, 3, 4]}), **options)
    actual = {row[2]: row[3] for row in collect_rows(rows) if row[0] == 1}
    assert actual == pytest.approx({2: 0.25, 3: 0.5, 4: 0.25})


@embedded
def test_hard_draws_come_from_the_requested_ranks(lib):
    model = make_scores([(1, item, -float(item)) for item in range(1, 20)])
    rows = lib.sample_negatives(
        make_pairs([(1, 4), (2, 4)]),
        catalog=pd.DataFrame({"item": range(5000)}),
        **{"strategy": "hard", "hard": model, "hard_places": (3, 6), "hard_share": 1, "n": 5},
        layout="list",
    )
    (_, _, listed), (_, _, unlisted) = collect_rows(rows)
    assert sorted(listed)[:3] == [3, 5, 6]
    assert len(set(listed)) == len(set(unlisted)) == 5


@pytest.mark.parametrize(
    ("engine", "output"),
    [
        ("spark", "out"),
        *(("duckdb", output) for output in ("out", "out.csv", "out --format delta")),
    ],
    indirect=["engine"],
)
def test_shortfall_is_counted(run_command, output):
    # User 1 has seen everything, user 2 all but one item, and user 3 all but three.
    write_table(
        "log.csv", make_pairs([(1, i) for i in range(4)] + [(2, 0), (2, 1), (2, 2), (3, 0)])
    )
    summary = run_command("negatives log.csv --strategy popularity --output", output)
    counts = {"positives": 8, "negatives": 6, "short_users": 3, "shortfall": 26, "ratio": 0.75}
    assert counts.items() <= summary.items()
    read = {"out": pd.read_parquet, "out.csv": pd.read_csv}.get(output, read_delta)
    rows = read(summary["output"]).query("label == 0")
    assert Counter(f"{u} {i}" for u, i, _ in collect_rows(rows)) == {
        "2 3": 3,
        "3 1": 1,
        "3 2": 1,
        "3 3": 1,
    }


@embedded
@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("user,item\n", "", "empty"),
        ("user,item\n1,2\n,3\n", "", "user id is null"),
        ("user,item,label\n1,2,0\n", "", "no positives"),
        ("user,item\n1,2\n", "-n 0", "n: should be greater"),
        ("user,item\n1,2\n", "--strategy hard", "go together"),
        ("user,item\n1,2\n", "--time-aware", "no time column"),
        ("user,items\n1,2 3\n", "--time-aware", "no time column"),
        ("user,item\n1,2\n", "--strategy impressions", "needs rows of label 0"),
        ("user,item,label\n1,2,1\n", "--strategy impressions", "needs rows of label 0"),
        ("user,item\n1,2\n", "--impressions log.csv", "needs --strategy impressions"),
        ("user,item\n1,1\n1,2\n1,3\n", "", "over 2 items"),
    ],
)
def test_invalid_input_leaves_the_output_intact(
    run_command, tmp_path, monkeypatch, text, flags, cause
):
    monkeypatch.setattr(limits, "CATALOG", 2)
    before = write_table("out/part-0.parquet", make_pairs([(1, 2)])).read_bytes()
    (tmp_path / "log.csv").write_text(text)
    assert cause in run_command("negatives log.csv --output out --overwrite", flags, code=2)
    assert (tmp_path / "out/part-0.parquet").read_bytes() == before


@embedded
def test_output_records_its_options_and_counts(run_command, tmp_path):
    run_command("negatives", write_table("log.parquet", make_pairs(LOG)), "--output out --seed 5")
    record = json.loads((tmp_path / "out/_recblend.json").read_text())
    assert (record["options"]["seed"], record["counts"]["positives"]) == (5, len(POSITIVES))


@pytest.mark.slow
@embedded
@pytest.mark.parametrize("strategy", ["uniform", "popularity", "hard"])
@pytest.mark.parametrize("distinct", ["positive", "user"])
def test_a_negative_does_not_depend_on_its_positives_rank(lib, strategy, distinct):
    rng = np.random.default_rng(0)
    weights = 1 / np.arange(1, 201) / (1 / np.arange(1, 201)).sum()
    items = [rng.choice(200, 10, replace=False, p=weights) for _ in range(1500)]
    log = make_pairs([(user, item) for user, user_items in enumerate(items) for item in user_items])
    hard = make_scores([(u, i, -float(i)) for u in range(1500) for i in range(60)])
    options = {"strategy": strategy, "distinct": distinct, "layout": "triplet"}
    rows = lib.sample_negatives(log, hard=hard if strategy == "hard" else None, **options)
    ranks = rows.groupby("user").positive.rank(method="dense")
    by_rank = [negatives for _, negatives in rows.negative.groupby(ranks)]
    assert kruskal(*by_rank).pvalue > 0.001


def test_a_positive_has_the_probability_of_an_eligible_item_with_its_weight():
    log = make_pairs([(1, 1), (2, 1), (3, 1), (1, 9), (2, 2), (3, 2), (3, 3)])
    options = {"strategy": "popularity", "alpha": 1, "probability": True}
    rows = recblend.sample_negatives(log, catalog=pd.DataFrame({"item": range(1, 6)}), **options)
    actual = {item: p for user, item, _, p in collect_rows(rows) if user == 1}
    assert actual == pytest.approx({1: 3 / 5, 9: 1 / 5, 2: 2 / 5, 3: 1 / 5, 4: 1 / 5, 5: 1 / 5})


def test_a_positive_in_the_hard_list_has_the_probability_of_a_hard_item():
    rows = recblend.sample_negatives(
        make_pairs([(1, 0), (1, 11)]),
        catalog=pd.DataFrame({"item": range(12)}),
        strategy="hard",
        hard=make_scores([(1, item, 1.0) for item in range(6)]),
        layout="list",
        probability=True,
    )
    actual = dict(zip(rows.positive, rows.positive_probability, strict=True))
    assert actual == pytest.approx({0: 0.5 / 10 + 0.5 / 5, 11: 0.5 / 10})


#: User 1 skipped five items and took a sixth on its second showing. User 2 skipped one.
SHOWN = pd.DataFrame(
    [(1, item, 0) for item in range(6)] + [(1, 5, 1), (1, 6, 1), (2, 7, 0), (2, 0, 1), (3, 1, 0)],
    columns=["user", "item", "label"],
)


def test_impressions_are_drawn_first_and_topped_up(lib):
    options = {"strategy": "impressions", "n": 3, "layout": "list", "probability": True}
    options["catalog"] = pd.DataFrame({"item": range(5000)})
    rows = collect_rows(lib.sample_negatives(SHOWN, **options))
    assert [row[:2] for row in rows] == [(1, 5), (1, 6), (2, 0)]
    for _, _, negatives, probabilities, positive_probability in rows[:2]:
        assert len(set(negatives) & set(range(5))) == 3
        assert [*probabilities, positive_probability] == pytest.approx([0.2] * 4)
    assert 7 in rows[2][2]
    assert len(set(rows[2][2]) - {0}) == 3
    clicks, shown = SHOWN[SHOWN.label == 1], SHOWN[["user", "item"]]
    assert collect_rows(lib.sample_negatives(clicks, impressions=shown, **options)) == rows


def test_an_impressions_table_adds_to_the_catalog_and_excludes_what_was_taken():
    rows = recblend.sample_negatives(
        make_pairs([(1, 6)]), strategy="impressions", impressions=SHOWN, n=9, layout="triplet"
    )
    assert sorted(rows.negative) == [0, 1, 2, 3, 4, 7]
