"""What a tuned recipe stores, how options override it, and that stored recipes still open."""

from pathlib import Path

import pandas as pd
import pytest
from helpers import SAMPLE, SAMPLE_MODELS, collect_rows, embedded

import recblend

STORED = Path(__file__).parents[1] / "stored"
MODELS = {path.stem: pd.read_csv(path) for path in SAMPLE_MODELS}
LOG, TRUTH = (pd.read_csv(SAMPLE / f"{name}.csv") for name in ("log", "truth"))


def test_a_stored_stacker_gives_its_stored_rows(lib):
    top = lib.ensemble(MODELS, STORED / "stacker-version-1.yaml", seen=LOG)
    expected = pd.read_csv(STORED / "stacker-version-1.csv")
    assert collect_rows(top[top.user.isin(expected.user)].round(7)) == collect_rows(
        expected.round(7)
    )


def test_another_log_is_rejected_and_an_extended_one_passes():
    blend = recblend.tune(MODELS, TRUTH, seen=LOG, method="stacker")
    assert blend.options["history_pairs"] == len(LOG.drop_duplicates(["user", "item"]))
    with pytest.raises(recblend.InputError, match="Give the whole log"):
        recblend.ensemble(MODELS, blend, seen=TRUTH)
    assert len(recblend.ensemble(MODELS, blend, seen=[LOG, TRUTH])) == 3000


def test_the_library_saves_and_applies_an_inputs_own_options(tmp_path):
    distances = MODELS["ease"].assign(score=lambda rows: -rows.score)
    tables = {"als": MODELS["als"], "ease": distances}
    described = tables | {"ease": {"table": distances, "lower_is_better": True}}
    recblend.tune(described, TRUTH, method="rrf").save(tmp_path / "b.yaml")
    clean = {name: MODELS[name] for name in tables}
    expected = recblend.ensemble(clean, recblend.tune(clean, TRUTH, method="rrf"))
    assert collect_rows(recblend.ensemble(tables, tmp_path / "b.yaml")) == collect_rows(expected)


def test_a_larger_k_stays_with_the_one_chosen_model():
    noise = MODELS["ease"].assign(item=lambda rows: rows.item.sample(frac=1, random_state=0).array)
    tables = {"noise": noise, "als": MODELS["als"]}
    blend = recblend.tune(tables, TRUTH, method="borda")
    assert blend.summary["verdict"] == "none"
    tops = recblend.ensemble(tables, blend, k=20), recblend.ensemble({"als": MODELS["als"]}, k=20)
    assert collect_rows(tops[0][["user", "item", "rank"]]) == collect_rows(
        tops[1][["user", "item", "rank"]]
    )


@embedded
def test_one_weight_changes_over_a_recipe(run_command):
    Path("b.yaml").write_text("blend-version: 1\nmethod: rrf\nweights: {als: 1, ease: 3}")
    run_command("ensemble --config b.yaml --weights als=2 --output top", *SAMPLE_MODELS[:2])
    expected = recblend.ensemble(SAMPLE_MODELS[:2], method="rrf", weights={"als": 2, "ease": 3})
    assert collect_rows(pd.read_parquet("top")) == collect_rows(expected)


def test_a_later_version_is_rejected(tmp_path):
    (tmp_path / "b.yaml").write_text("blend-version: 4\nmethod: rrf")
    with pytest.raises(recblend.InputError, match="reads blend-version 1 to 3, not 4"):
        recblend.ensemble(MODELS, tmp_path / "b.yaml")
