import random

import numpy as np
import pandas as pd
import pytest
import pytrec_eval
import reference
from helpers import (
    SAMPLE,
    SAMPLE_MODELS,
    collect_rows,
    generate_models,
    make_frames,
    make_pairs,
    make_scores,
)
from scipy import stats

import recblend

MODELS = generate_models(1, users=40)
RNG = random.Random(2)
#: Repeated rows, grades of 0, users whom no model has, and more relevant items than k.
TRUTH = pd.DataFrame(
    [
        (u, RNG.randrange(14), RNG.randrange(4))
        for u in range(3, 45)
        for _ in range(RNG.randint(1, 12))
    ],
    columns=["user", "item", "stars"],
)
TREC = {"recall": "recall", "precision": "P", "ndcg": "ndcg_cut", "map": "map_cut"}
TREC |= {"hit_rate": "success", "mrr": "recip_rank"}


def compute_trec_metric(name, k, graded=False):
    """Each truth user's figures by trec_eval."""
    grades = TRUTH.groupby(["user", "item"]).stars.max()
    qrels = {str(user): {} for user in TRUTH.user}
    for (user, item), grade in grades.items():
        qrels[str(user)][str(item)] = int(grade) if graded else 1
    run = {
        str(user): {str(item): -float(position) for position, (item, _) in enumerate(user_rows)}
        for user, user_rows in reference.rank_items(MODELS[name], depth=k).items()
    }
    asked = {ours: theirs if ours == "mrr" else f"{theirs}_{k}" for ours, theirs in TREC.items()}
    actual = pytrec_eval.RelevanceEvaluator(qrels, set(asked.values())).evaluate(run)
    return {
        f"{m}@{k}": np.array([actual.get(u, {}).get(t, 0) for u in qrels]) for m, t in asked.items()
    }


@pytest.mark.parametrize("graded", [False, True])
def test_agrees_with_trec_eval(lib, graded):
    columns = {"grade": "stars"} if graded else {}
    table = lib.evaluate(make_frames(MODELS), TRUTH, k=[3, 10], columns=columns)
    for name in MODELS:
        expected = {
            m: v.mean() for k in (3, 10) for m, v in compute_trec_metric(name, k, graded).items()
        }
        assert table.loc[name].to_dict() == pytest.approx(expected, abs=1e-9)


def test_capped_metrics_and_coverage(lib, spark):
    from pyspark.ml.evaluation import RankingEvaluator

    lists, relevant = (
        reference.rank_items(MODELS["m0"], depth=3),
        TRUTH.groupby("user").item.agg(set),
    )
    both = [
        ([float(i) for i, _ in lists.get(u, [])], list(map(float, t))) for u, t in relevant.items()
    ]
    frame = spark.createDataFrame(both, "prediction array<double>, label array<double>")
    metrics = ["recall", "map_capped", "recall_capped", "coverage"]
    actual = lib.evaluate({"m0": make_scores(MODELS["m0"])}, TRUTH, k=3, metrics=metrics)
    used = {item for user_rows in lists.values() for item, _ in user_rows}
    expected = [
        RankingEvaluator(metricName="recallAtK", k=3).evaluate(frame),
        RankingEvaluator(metricName="meanAveragePrecisionAtK", k=3).evaluate(frame),
        np.mean([len({*top} & {*truth}) / min(3, len(truth)) for top, truth in both]),
        len(used) / len({*TRUTH.item} | {row[1] for row in MODELS["m0"]}),
    ]
    assert list(actual.loc["m0"]) == pytest.approx(expected, abs=1e-9)


def test_intervals_and_paired_tests(lib):
    actual = lib.evaluate(make_frames(MODELS), TRUTH, metrics="ndcg", details=True)
    first, *others = (compute_trec_metric(name, 10)["ndcg@10"] for name in MODELS)
    tests = [stats.ttest_rel(other, first).pvalue for other in others]
    assert list(actual.p[1:]) == pytest.approx(tests)
    assert actual.p_corrected.min() == pytest.approx(min(1, 2 * min(tests)))
    assert (actual.low.iloc[0], actual.high.iloc[0]) == pytest.approx(
        stats.ttest_1samp(first, 0).confidence_interval()
    )
    assert list(actual.wins[1:]) == [(other > first + 1e-12).sum() for other in others]
    assert list(actual.losses[1:]) == [(other < first - 1e-12).sum() for other in others]


def test_label_0_is_no_hit_and_graded_ndcg_tops_at_1(lib):
    truth = pd.DataFrame(
        {"user": 1, "item": [1, 2, 2, 3], "label": [0, 1, 1, 1], "g": [9, 2, 5, 1]}
    )
    lists = {
        "best": make_scores([(1, 2, 3.0), (1, 2, 2.5), (1, 3, 2.0)]),
        "worst": make_scores([(1, 1, 1.0)]),
    }
    rows = lib.evaluate_users(lists, truth, metrics="ndcg,recall", columns={"grade": "g"})
    assert collect_rows(rows) == [(1, "best", 1, 1), (1, "worst", 0, 0)]


@pytest.mark.parametrize(("row", "role"), [((77, 1), "users"), ((1, 77), "items")])
def test_disjoint_truth_shows_ids(lib, row, role):
    with pytest.raises(recblend.InputError, match=f"no {role}.*Ids in a: 1. Ids in truth: 77"):
        lib.evaluate({"a": make_scores([(1, 1, 1.0)])}, make_pairs([row]))


def test_overlap_against_sets(lib):
    depth, p = 4, 0.9
    tops = {
        name: {
            u: [i for i, _ in user_rows]
            for u, user_rows in reference.rank_items(rows, depth=depth).items()
        }
        for name, rows in MODELS.items()
    }
    actual = lib.overlap(make_frames(MODELS | {"copy": MODELS["m2"]}), TRUTH, depth=depth)
    both = [(a, tops["m1"][user]) for user, a in tops["m0"].items() if user in tops["m1"]]

    def compute_rbo(a, b):
        shares = [len({*a[:d]} & {*b[:d]}) / d for d in range(1, depth + 1)]
        return (1 - p) * sum(s * p**d for d, s in enumerate(shares)) + shares[-1] * p**depth

    assert actual["overlap"]["m0"]["m1"] == pytest.approx(
        np.mean([len({*a} & {*b}) / max(len(a), len(b)) for a, b in both])
    )
    assert actual["rank_biased_overlap"]["m1"]["m0"] == pytest.approx(
        np.mean([compute_rbo(a, b) / compute_rbo(*[max(a, b, key=len)] * 2) for a, b in both])
    )
    assert actual["near_duplicates"] == [["m2", "copy"]]
    listed = [
        {(u, i) for u, top in top_by_user.items() for i in top} for top_by_user in tops.values()
    ]
    truth = set(zip(TRUTH.user, TRUTH.item, strict=True))
    assert actual["items_by_models"]["4"] == len(set.intersection(*listed))
    assert actual["unique_hits"]["m0"] == len(truth & listed[0] - listed[1] - listed[2])
    reached = make_pairs(list(truth)).assign(hit=[pair in set.union(*listed) for pair in truth])
    assert actual["recall_ceiling"] == pytest.approx(reached.groupby("user").hit.mean().mean())


@pytest.mark.slow
def test_command_writes_users_and_a_report_where_names_stay_text(run_command, tmp_path):
    name = "<script>$x$"
    inputs = f"{name}={SAMPLE_MODELS[0]}", SAMPLE_MODELS[1], "--truth", SAMPLE / "truth.csv"
    actual = run_command("evaluate", *inputs, "--per-user users.csv --report r.html")
    by_user = pd.read_csv("users.csv").groupby("model")["recall@10"].mean()
    assert by_user[name] == pytest.approx(actual["metrics"][name]["recall@10"])
    for job in ("evaluate", "overlap", "ensemble --output top"):
        assert "Report: " in run_command(job, *inputs, "--report r.html", text=True)
        page = (tmp_path / "r.html").read_text()
        assert "&lt;script&gt;" in page
        assert "<script" not in page
        assert "http:" not in page
    assert page.count("data:image/svg+xml") == 4
