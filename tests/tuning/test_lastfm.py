"""Real model outputs, against figures computed independently with pandas and trec_eval."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest
from deltalake import write_deltalake
from helpers import collect_rows, embedded, run_process, submit_job

from recblend.backends.spark import delta

pytestmark = pytest.mark.slow
NAMES = ["als", "ease", "itemknn", "puresvd", "bpr"]
FIGURES = {
    "vote --depth 15": (0.17238, 0.17819),
    "vote --depth 20": (0.16949, 0.17491),
    "borda --depth 20": (0.17135, 0.18026),
    "zscore --depth 20": (0.15888, 0.17273),
    "zscore": (0.17142, 0.18032),
    "zscore-floor --depth 20": (0.17167, 0.18116),
    "rrf": (0.16919, 0.17733),
}


def paths(lastfm_directory):
    return [lastfm_directory / "models" / f"{name}.parquet" for name in NAMES]


def round_metrics(metrics):
    return round(metrics["recall@10"], 5), round(metrics["ndcg@10"], 5)


def test_every_blend(lastfm_directory, run_command):
    outputs = [f"top{index}" for index in range(len(FIGURES))]
    for flags, output in zip(FIGURES, outputs, strict=True):
        assert (
            run_command(
                "ensemble", *paths(lastfm_directory), f"--method {flags} --output {output}"
            )["rows"]
            == 18_920
        )
    actual = run_command("evaluate", *outputs, "--truth", lastfm_directory / "test.parquet")[
        "metrics"
    ]
    assert [round_metrics(metrics) for metrics in actual.values()] == list(FIGURES.values())


def test_delta_without_java_and_by_spark_submit(lastfm_directory, spark, tmp_path):
    for path in paths(lastfm_directory):
        write_deltalake(tmp_path / path.stem, pd.read_parquet(path))
    flags = *NAMES, "--method", "vote", "--truth", lastfm_directory / "test.parquet", "--output"
    no_java = {"PATH": str(Path(sys.executable).parent)}
    done = run_process("recblend", "ensemble", *flags, "here", "--json", cwd=tmp_path, env=no_java)
    there = submit_job(
        "ensemble", *flags, "there", spark=["--packages", delta.get_package()], cwd=tmp_path
    )
    for actual, engine in ((json.loads(done.stdout), "duckdb"), (there, "spark")):
        assert actual["engine"] == engine
        assert round_metrics(actual["metrics"]["blend"]) == FIGURES["vote --depth 20"]
        assert round_metrics(actual["metrics"]["als"]) == (0.17284, 0.17896)
        assert actual["picks_by_votes"] == {"5": 7084, "4": 8001, "3": 3249, "2": 577, "1": 9}
    assert collect_rows(pd.read_parquet(tmp_path / "here")) == collect_rows(
        pd.read_parquet(tmp_path / "there")
    )


def test_negative_counts(lastfm_directory, run_command):
    log = lastfm_directory / "train.parquet"
    assert run_command("negatives", log, "-n 4 --output a")["negatives"] == 252_608
    assert run_command("negatives", log, "-n 4 --per user --output b")["negatives"] == 7_568
    assert [(pd.read_parquet(name).label == 0).sum() for name in "ab"] == [252_608, 7_568]


@embedded
def test_tuned_blend_gains_on_test(lastfm_directory, lib):
    models, seen = paths(lastfm_directory), lastfm_directory / "train.parquet"
    top = lib.ensemble(
        models, lib.tune(models, lastfm_directory / "valid.parquet", seen=seen), seen=seen
    )
    assert (
        lib.evaluate({"top": top}, lastfm_directory / "test.parquet").loc["top", "recall@10"]
        >= 0.1805
    )


@embedded
def test_the_gate_catches_lost_users_and_a_scrambled_model(lastfm_directory, run_command):
    gate = "--previous top --min-overlap 0.3 --min-coverage 0.95 --min-full 0.95 --output top"
    als, *others = paths(lastfm_directory)[:3]
    run_command("ensemble", als, *others, gate)
    table = pd.read_parquet(als)
    table[["user"]].drop_duplicates()[:20].to_csv("users.csv", index=False)
    message = run_command("ensemble", als, *others, gate, "--overwrite --users users.csv", code=3)
    assert "20 users, 0.011 of the previous 1,892" in message
    table.assign(item=table.item * 7919 % 17_632).to_parquet("als.parquet")
    assert "als's agreement" in run_command(
        "ensemble als.parquet", *others, gate, "--overwrite", code=3
    )
