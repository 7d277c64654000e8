"""The gate on the previous output: its user count, and the inputs' agreement in its record."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from deltalake import DeltaTable
from helpers import SAMPLE_MODELS, embedded, on_spark, snapshot_files, write_table

import recblend

ENSEMBLE = "ensemble als.csv ease.csv lightgcn.csv --overwrite"
GATE = "--min-overlap 0.3 --min-coverage 0.95 --min-full 0.95"
REPLACE_TOP = f"{ENSEMBLE} {GATE} --previous top --output top"


def write_models(transform=lambda table: table):
    for path in SAMPLE_MODELS:
        write_table(path.name, transform(pd.read_csv(path)))


def scramble_items(path, catalog_size=200):
    table = pd.read_csv(path)
    items = table.item.unique()
    mapping = dict(zip(items, np.random.default_rng(0).permutation(catalog_size), strict=False))
    write_table(path, table.assign(item=table.item.map(mapping)))


@embedded
@pytest.mark.parametrize("output", ["top", "top.csv"])
def test_losing_over_half_of_the_users_fails(run_command, output):
    arguments = f"{ENSEMBLE} {GATE} --previous {output} --output {output}"
    write_models()
    run_command(arguments)
    write_models(lambda table: table[table.user.rank(method="dense") <= 149])
    files = snapshot_files()
    assert "149 users, 0.497 of the previous 300, below --min-users 0.5" in run_command(
        arguments, code=3
    )
    assert snapshot_files() == files
    assert run_command(arguments, "--min-users 0.4")["users"] == 149


@pytest.mark.parametrize(
    ("engine", "output", "previous"),
    [
        ("duckdb", "top", "top"),
        ("duckdb", "top/dt=1", "top/dt=1"),
        ("duckdb", "top --format delta", "top"),
        ("duckdb", "top --format delta", "top@v0"),
        ("duckdb", "top --format delta --partition dt=1", "top/dt=1"),
        ("spark", "top --format delta --partition dt=1", "top/dt=1"),
    ],
    indirect=["engine"],
)
def test_one_scrambled_input_of_three_fails(run_command, output, previous):
    write_models()
    run_command(ENSEMBLE, "--min-full 0.9 --output", output)
    scramble_items("lightgcn.csv")
    message = run_command(ENSEMBLE, GATE, "--previous", previous, "--output new", code=3)
    assert message.splitlines()[1].startswith("lightgcn's agreement with the other inputs fell")
    assert "--min-overlap" not in message
    assert not Path("new").exists()


@on_spark
def test_spark_reads_the_embedded_engines_record_and_measures_the_same(run_command):
    write_models()
    run_command(REPLACE_TOP, on="duckdb")
    agreement = run_command(REPLACE_TOP)["agreement"]
    assert agreement["now"] == agreement["before"]


@embedded
def test_the_record_is_that_of_the_partition_and_version(run_command):
    write_models()
    flags = f"{ENSEMBLE} --min-full 0.9 --format delta --output top --partition"
    intact = run_command(flags, "dt=1")["input_overlap"]
    scramble_items("lightgcn.csv")
    scrambled = run_command(flags, "dt=2")["input_overlap"]
    DeltaTable("top").alter.set_table_properties({"delta.logRetentionDuration": "interval 9 days"})
    for day, overlaps in ((1, intact), (2, scrambled)):
        summary = run_command(ENSEMBLE, f"--previous top/dt={day} --output new")
        assert summary["agreement"]["before"]["lightgcn"] == max(overlaps["lightgcn"].values())
    run_command(flags, "dt=1")
    run_command(ENSEMBLE, GATE, "--previous top/dt=1 --output new")
    with pytest.raises(recblend.GateError, match="lightgcn's agreement"):
        recblend.ensemble(
            [path.name for path in SAMPLE_MODELS],
            previous={"path": "top", "partition": {"dt": "1"}, "version": 2},
            min_agreement=0.5,
        )


@embedded
def test_input_overlap_is_the_overlap_of_the_first_ten_items(run_command):
    write_models()
    als, ease = (
        pd.read_csv(path).sort_values("score", ascending=False).groupby("user").head(10)
        for path in SAMPLE_MODELS[:2]
    )
    expected = len(als.merge(ease, on=["user", "item"])) / len(als)
    assert run_command(REPLACE_TOP)["input_overlap"]["als"]["ease"] == pytest.approx(
        expected, abs=1e-3
    )


@embedded
def test_a_record_without_input_overlap_is_compared_by_share_of_picks(run_command):
    write_models()
    run_command(ENSEMBLE, "--output top")
    assert "input_overlap" not in json.loads(Path("top/_recblend.json").read_text())["counts"]
    flags = f"{ENSEMBLE} {GATE} --previous top --output new"
    assert run_command(flags)["agreement"]["measure"] == "share_of_picks"
    assert "agreement was not compared" in run_command(flags, "--weights ease=0", text=True)
    scramble_items("lightgcn.csv", catalog_size=2000)
    assert "lightgcn's agreement" in run_command(flags, code=3)
    run_command(flags, "--min-agreement 0")


@embedded
def test_ordinary_changes_pass(run_command):
    write_models()
    run_command(REPLACE_TOP)
    rng = np.random.default_rng(0)
    write_models(
        lambda table: table[table.user.rank(method="dense") > 60].assign(
            score=lambda rows: rows.score + rng.normal(0, rows.score.std() / 3, len(rows))
        )
    )
    assert run_command(REPLACE_TOP)["agreement"]["measure"] == "input_overlap"
    run_command(REPLACE_TOP, "--method zscore --weights ease=0,lightgcn=0 -k 5")
    assert set(run_command(REPLACE_TOP.replace("ease.csv", ""))["agreement"]["now"]) == {
        "als",
        "lightgcn",
    }


@embedded
@pytest.mark.parametrize("flag", ["--min-users", "--min-agreement"])
def test_thresholds_need_previous(run_command, flag):
    assert f"{flag} compares" in run_command(ENSEMBLE, flag, "0.5 --output top", code=2)
