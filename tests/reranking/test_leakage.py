"""A history that includes the truth, and the times in a history."""

import pandas as pd
import pytest
from helpers import SAMPLE, SAMPLE_MODELS, embedded, make_scores, write_table

import recblend

LOG, TRUTH = (pd.read_csv(SAMPLE / f"{name}.csv")[["user", "item"]] for name in ("log", "truth"))
MODEL = {"a": make_scores([(1, 10, 2.0), (1, 11, 1.0)])}


@pytest.mark.parametrize(
    ("engine", "command_name"),
    [("duckdb", "tune"), ("duckdb", "candidates"), ("spark", "candidates")],
    indirect=["engine"],
)
def test_a_history_that_includes_the_truth_is_refused(run_command, command_name):
    write_table("log.csv", pd.concat([LOG, TRUTH]))
    flags = (
        "--truth",
        SAMPLE / "truth.csv",
        "--history log.csv --output",
        {"tune": "out.yaml"}.get(command_name, "out"),
    )
    message = run_command(command_name, *SAMPLE_MODELS, *flags, code=2)
    assert "--history holds 1,783 of the truth's 1,783 pairs" in message


@pytest.mark.slow
def test_a_blend_that_uses_a_history_is_not_scored_with_a_leaking_one():
    blend = recblend.tune(SAMPLE_MODELS, TRUTH, history=LOG, method="stacker")
    with pytest.raises(recblend.InputError, match="leak the truth"):
        recblend.ensemble(SAMPLE_MODELS, blend, history=[LOG, TRUTH], truth=TRUTH, min_ratio=0.9)


@pytest.mark.slow
@embedded
@pytest.mark.parametrize(("repeats", "flags"), [(1600, ""), (1783, "--max-truth-in-history 1")])
def test_repeat_purchases_pass_and_are_counted(run_command, repeats, flags):
    write_table("log.csv", pd.concat([LOG, TRUTH[:repeats]]))
    tables = *SAMPLE_MODELS, "--truth", SAMPLE / "truth.csv", "--history log.csv"
    assert run_command("candidates", *tables, flags, "--output rows")["truth_in_history"] == repeats


def test_day_and_month_are_resolved_from_the_whole_history(lib):
    times = pd.date_range("2027-01-01", periods=2600, freq="6min").append(
        pd.to_datetime(["2027-01-13", "2027-02-01"])
    )
    log = pd.DataFrame({"user": 1, "item": [10] * 2601 + [11], "time": times})
    as_text = log.assign(time=[f"{time.month}/{time.day}/{time:%Y %H:%M}" for time in times])
    actual, expected = (
        rows.sort_values("item").last_age.tolist()
        for rows in (
            lib.candidates(MODEL, history=as_text),
            recblend.candidates(MODEL, history=log),
        )
    )
    assert actual == pytest.approx(expected)
    assert actual[0] > actual[1]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["1/2/2027", "2/1/2027"], "day and the month"),
        (["2027-01-01", "soon"], "soon is not a date"),
    ],
)
def test_unreadable_times_in_a_history_are_refused(times, message):
    with pytest.raises(recblend.InputError, match=message):
        recblend.candidates(MODEL, history=pd.DataFrame({"user": 1, "item": 10, "time": times}))


def test_empty_and_tolerated_times_are_left_out():
    log = pd.DataFrame({"user": 1, "item": [10, 11, 11, 11], "time": ["1", "2", None, "soon"]})
    rows = recblend.candidates(MODEL, history=log, max_bad_rows=0.25)
    assert rows.sort_values("item").last_age.tolist() == [0.75, 0.25]
