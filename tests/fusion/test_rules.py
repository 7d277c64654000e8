"""Filters, a lone cap, explanations and the comparison with earlier lists."""

from pathlib import Path

import pandas as pd
import pytest
import reference
from helpers import (
    SAMPLE_MODELS,
    collect_rows,
    embedded,
    generate_models,
    make_frames,
    make_pairs,
    make_scores,
    read_delta,
    snapshot_files,
    write_table,
)

import recblend

MODEL = make_scores([(user, item, -float(item)) for user in (1, 2) for item in range(1, 10)])
CATALOG = pd.DataFrame({"item": range(2, 10), "Brand's": [*"xxxxxx", "y", None]})


@pytest.mark.parametrize("method", ["borda", "bordafuse", "copeland"])
def test_the_summary_counts_what_each_rule_removed(run_command, method):
    write_table("blocked.csv", pd.DataFrame({"item": [2]}))
    rules = (
        "--exclude blocked.csv --catalog",
        write_table("stock.csv", CATALOG),
        "--max-per Brand's=1",
    )
    summary = run_command(
        "ensemble", write_table("a.csv", MODEL), *rules, "-k 2 --output top --method", method
    )
    assert collect_rows(pd.read_parquet("top")[["user", "item"]]) == [
        (1, 3),
        (1, 8),
        (2, 3),
        (2, 8),
    ]
    assert summary["removed"] == {"exclude": 2, "catalog": 2, "max-per": 8}


@embedded
@pytest.mark.parametrize(
    ("catalog", "flags", "cause"),
    [
        (CATALOG.assign(item=CATALOG.item + 100), "", "catalog shares no items with a"),
        (CATALOG, "--max-per colour=1", "has no column 'colour'"),
        (CATALOG, "--max-per Brand's=1,b=1", "has no column 'b'"),
        (CATALOG, "--explain --layout list", "needs --layout long"),
    ],
)
def test_invalid_catalogs_and_layouts_are_refused(run_command, catalog, flags, cause):
    tables = write_table("a.csv", MODEL), "--catalog", write_table("stock.csv", catalog)
    assert cause in run_command("ensemble", *tables, flags, "--output top", code=2)


@pytest.mark.parametrize(("flags", "items"), [({}, [2, 8]), ({"depth": 2}, [2])])
def test_a_cap_reaches_past_a_tuned_depth_but_not_past_the_users_own(tmp_path, flags, items):
    (tmp_path / "r.yaml").write_text("blend-version: 1\nk: 2\ndepth: 2\nweights: {a: 1}")
    rules = {"catalog": CATALOG, "max_per": {"Brand's": 1}}
    top = recblend.ensemble({"a": MODEL}, tmp_path / "r.yaml", **rules, **flags)
    assert sorted(top.query("user == 1").item) == items


def test_explanations_need_names_that_differ_in_more_than_case():
    with pytest.raises(recblend.InputError, match="'A' and 'a'"):
        recblend.ensemble({"A": MODEL, "a": MODEL}, explain=True)


@pytest.mark.parametrize("method", ["zscore", "borda-norm"])
def test_explanations_give_ranks_and_add_up(lib, method):
    models = generate_models(3)
    top = lib.ensemble(make_frames(models), method=method, weights={"m0": 0, "m1": 2}, explain=True)
    assert top.filter(like="_points").sum(axis=1).tolist() == pytest.approx(top.score.tolist())
    for name, rows in models.items():
        lists = reference.rank_items(rows)
        ranks = {(u, i): r for u, rows in lists.items() for r, (i, _) in enumerate(rows, 1)}
        expected = [ranks.get(pair, 0) for pair in zip(top.user, top.item, strict=True)]
        assert top[f"{name}_rank"].fillna(0).tolist() == expected


@embedded
def test_each_models_share_of_the_picks(run_command):
    summary = run_command("ensemble", *SAMPLE_MODELS, "--explain --output top")
    ranks = pd.read_parquet("top").filter(like="_rank")
    assert list(summary["share_of_picks"].values()) == ranks.notna().mean().tolist()


def test_change_against_the_previous_lists(run_command):
    write_table(
        "old.csv", make_scores([(1, 1, 2.0), (1, 7, 1.0), (2, 1, 1.0), (9, 8, 1.0), (8, 8, 1.0)])
    )
    write_table("a.csv", pd.concat([MODEL, make_scores([(3, 1, 1.0)])]))
    assert run_command("ensemble a.csv -k 2 --previous old.csv --output top")["previous"] == {
        **{"overlap": 0.5, "shared_users": 2, "users_gained": 1, "users_lost": 2},
        **{"distinct_items": 2, "distinct_items_before": 3},
    }


@pytest.mark.slow
@embedded
@pytest.mark.parametrize("output", ["top", "top.csv", "top --format delta", "top --layout list"])
def test_scrambled_items_fail_the_gate_against_the_output_itself(run_command, output):
    flags = "--min-overlap 0.5 --overwrite --previous", output.split()[0], "--output", output
    assert run_command("ensemble", *SAMPLE_MODELS, *flags)["previous"] is None
    assert run_command("ensemble", *SAMPLE_MODELS, *flags)["previous"]["overlap"] == 1
    scrambled = pd.read_csv(SAMPLE_MODELS[0]).assign(item=lambda t: t.item * 7 % 199)
    write_table("als.csv", scrambled)
    files = snapshot_files()
    message = run_command("ensemble als.csv", SAMPLE_MODELS[1], "--weights als=3", *flags, code=3)
    assert "below --min-overlap 0.5. Users: 300 in both, 0 gained, 0 lost" in message
    assert snapshot_files() == files


@embedded
def test_rules_in_a_recipe_hold_in_the_command_and_the_library(run_command, lib):
    write_table("a.csv", MODEL)
    write_table("stock.csv", CATALOG)
    write_table("no.csv", make_pairs([(1, 2)]))
    Path("r.yaml").write_text(
        "inputs: [a.csv]\nk: 2\ncatalog: stock.csv\nexclude: [no.csv]\nmax-per: {Brand's: 1}\n"
        "output: top\nformat: delta"
    )
    run_command("ensemble --config r.yaml")
    assert collect_rows(read_delta("top")) == collect_rows(lib.ensemble({"a": MODEL}, "r.yaml"))
    assert collect_rows(read_delta("top")[["user", "item"]]) == [(1, 3), (1, 8), (2, 2), (2, 8)]
