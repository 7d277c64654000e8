"""Splits by date and duration, kept repeats, rolling windows and backtests."""

from datetime import date, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import embedded

import recblend
from recblend.api.operations import start_run
from recblend.config.splitting import SplitOptions
from recblend.splitting.backtest import cut_backtest_windows

RNG = np.random.default_rng(0)
START = pd.Timestamp("2027-01-01")
#: 60 days with many repeats. `event` identifies a row.
LOG = pd.DataFrame(
    {
        "user": RNG.integers(40, size=600) ** 2 // 40,
        "item": RNG.integers(30, size=600),
        "day": RNG.permutation(600) // 10,
        "event": range(600),
    }
).assign(time=lambda log: START + pd.to_timedelta(log.day, "D"))
UNIQUE_TIMES = LOG.assign(time=LOG.time + pd.to_timedelta(LOG.event, "s"))


def list_events(parts):
    return [sorted(part.event) for part in parts]


def cut_days(valid_start, test_start, end=60, keeps_repeats=True):
    """Return the events of each part, by a reference implementation."""
    first_day = LOG.day if keeps_repeats else LOG.groupby(["user", "item"]).day.transform("min")
    bounds = [(0, valid_start), (valid_start, test_start), (test_start, end)]
    return list_events(LOG[(first_day >= start) & (LOG.day < stop)] for start, stop in bounds)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("valid", "test", "expected_starts"),
    [
        ("14d", "2 Weeks", (32, 46)),
        (timedelta(days=7), pd.Timedelta("36h"), (51, 58)),
        (np.timedelta64(7, "D"), np.datetime64("2027-02-20"), (43, 50)),
        (date(2027, 2, 1), "2027-02-20T00:00:01", (31, 51)),
        ("2027-02-01", "10d", (31, 50)),
        (0, datetime(2027, 2, 20, 1, tzinfo=timezone(timedelta(hours=1))), (50, 50)),
        ("5d", 0, (55, 60)),
    ],
)
def test_dates_and_durations_place_the_cutoffs(valid, test, expected_starts):
    for repeats in ("drop", "keep"):
        parts = recblend.split(LOG, by="time", valid=valid, test=test, repeats=repeats)
        assert list_events(parts) == cut_days(*expected_starts, keeps_repeats=repeats == "keep")


@pytest.mark.parametrize(
    ("valid", "test", "expected_starts"),
    [(0.15, "2027-02-20", (41, 50)), (0.1, "10d", (44, 50)), ("7d", 0.2, (41, 48))],
)
def test_fractions_of_events_mix_with_other_sizes(valid, test, expected_starts):
    parts = recblend.split(LOG, by="time", valid=valid, test=test, repeats="keep")
    assert list_events(parts) == cut_days(*expected_starts)


SECONDS = LOG.day * 86_400 + int(START.timestamp())
TIME_COLUMNS = {
    "seconds": SECONDS.astype("int32"),
    "milliseconds": SECONDS * 1e3,
    "microsecond text": (SECONDS * 10**6).astype(str),
    "nanoseconds": SECONDS * 10**9 + 1,
    "date text": LOG.time.dt.strftime("%d.%m.%Y"),
    "fractional seconds": LOG.time.astype("datetime64[us]") + pd.Timedelta("123457us"),
}


@pytest.mark.parametrize(
    ("engine", "name"),
    [*(("duckdb", name) for name in TIME_COLUMNS), ("spark", "nanoseconds")],
    indirect=["engine"],
)
def test_every_time_type_gives_the_same_parts(lib, name):
    log = LOG.assign(time=TIME_COLUMNS[name])
    parts = lib.split(log, by="time", valid="2027-02-01", test="14d")
    assert list_events(parts) == cut_days(31, 46, keeps_repeats=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "random", "test": "14d"}, "needs .*by.*time"),
        ({"test": "3m"}, "no known unit"),
        ({"test": "0d"}, "from 1 second"),
        ({"test": "01/02/2027"}, "or a date"),
        ({"test": "nan"}, "or a date"),
        ({"test": -0.1}, "or a date"),
        ({"test": 20270201}, "durations .14d. or dates"),
        ({"test": "2028-01-01"}, "leaves test empty.* from 2027-01-01 to 2027-03-01"),
        ({"test": "2026-01-01"}, "leaves train empty"),
        ({"valid": "2027-02-20", "test": "2027-02-01"}, "leaves valid empty"),
        ({"test": "25d", "windows": 3}, "leaves train of window-1 empty"),
        ({"test": 0.3, "windows": 4}, "add up to less than 1"),
        ({"test": "2027-02-01", "windows": 2}, "Use a duration"),
        ({"by": "random", "windows": 2}, "needs .*by.*time"),
        ({"by": "random", "repeats": "keep"}, "needs .*by.*time"),
        ({"test": "7d", "columns": "time=day"}, "from 0 to 59, which are neither dates nor Unix"),
    ],
)
def test_an_impossible_size_is_rejected(options, message):
    with pytest.raises(recblend.InputError, match=message):
        recblend.split(LOG, **{"by": "time", **options})


def test_windows_by_time_are_consecutive():
    windows = recblend.split(LOG, by="time", valid="3d", test="1w", windows=3)
    expected = [cut_days(end - 10, end - 7, end, keeps_repeats=False) for end in (46, 53, 60)]
    assert list(map(list_events, windows)) == expected
    windows = recblend.split(LOG, by="time", test=0.1, windows=2, repeats="keep")
    assert list(map(list_events, windows)) == [cut_days(48, 48, 54), cut_days(54, 54)]


def cut_last_events(size, later_windows):
    """Return each user's earlier and held-out rows, by a reference implementation."""
    by_user = UNIQUE_TIMES.groupby("user").time
    window, is_first = (by_user.rank(ascending=False) - 1) // size, by_user.rank() == 1
    history = UNIQUE_TIMES[(window > later_windows) | is_first]
    return history, UNIQUE_TIMES[(window == later_windows) & ~is_first]


def test_windows_of_last_events(engine):
    options = {"by": "last", "test": 4, "windows": 2, "repeats": "keep", "engine": engine}
    for later_windows, parts in enumerate(recblend.split(UNIQUE_TIMES, **options)[::-1]):
        train, test = (part.toPandas() if engine == "spark" else part for part in parts[::2])
        assert list_events([train, test]) == list_events(cut_last_events(4, later_windows))


@embedded
def test_the_command_writes_and_replaces_windows(run_command):
    LOG.to_parquet("log.parquet")
    recipe = "inputs: log.parquet\nby: time\ntest: 7d\nrepeats: keep\noutput: out"
    Path("split.yaml").write_text(recipe)
    summary = run_command("split --config split.yaml --windows 3")
    starts = [window["start_dates"]["test"] for window in summary["windows"].values()]
    assert starts == ["2027-02-09", "2027-02-16", "2027-02-23"]
    parts = [pd.read_parquet(f"out/window-1/{part}") for part in ("train", "valid", "test")]
    assert list_events(parts) == cut_days(39, 39, 46)
    assert '"test": "7d"' in Path("out/_recblend.json").read_text()

    text = run_command("split --config split.yaml --windows 2 --overwrite", text=True)
    assert "window-2     530       0     70       2027-02-23" in text
    assert sorted(path.name for path in Path("out").glob("w*")) == ["window-1", "window-2"]
    Path("out/window-1/als.csv").write_text("user,item")
    assert "als.csv" in run_command("split --config split.yaml --windows 2 --overwrite", code=2)


def run_backtest(log, size, max_count, engine="duckdb", **keywords):
    """Return the events of each window's history, and the pairs of its truth."""
    by = "last" if "time" in log else "random"
    options = SplitOptions.parse({"inputs": [{"name": "log", "table": log}], "by": by})
    with start_run(options.model_copy(update={"engine": engine})) as context:
        executor, table = context.executor, context.validate_tables()["inputs"][0]
        event_column = next(column for column, name in table.names.items() if name == "event")
        results = []
        for history, truth in cut_backtest_windows(executor, table, size, max_count, **keywords):
            events = executor.collect_table(history.rows)[event_column].to_pylist()
            pairs = [tuple(row.values()) for row in executor.collect_rows(truth.rows)]
            assert (history.row_count, truth.row_count) == (len(events), len(pairs))
            results.append((sorted(events), set(pairs)))
        return results


def build_expected_window(history, period, keeps_repeats=True):
    history_pairs, pairs = (set(zip(t.user, t.item, strict=True)) for t in (history, period))
    pairs = {pair for pair in pairs if pair[0] in set(history.user)}
    return sorted(history.event), pairs if keeps_repeats else pairs - history_pairs


def test_backtest_by_duration_omits_windows_without_a_history(engine):
    assert run_backtest(LOG, timedelta(days=29), 3, engine) == [
        build_expected_window(LOG[LOG.day < start], LOG[LOG.day.between(start, start + 28)])
        for start in (2, 31)
    ]


def test_backtest_by_count(engine):
    assert run_backtest(UNIQUE_TIMES, 3, 2, engine, keeps_repeats=False) == [
        build_expected_window(*cut_last_events(3, later_windows), keeps_repeats=False)
        for later_windows in (1, 0)
    ]


def test_backtest_without_times_holds_out_random_pairs():
    log = LOG.drop(columns="time")
    ((events, pairs),) = run_backtest(log, 1, 1)
    assert len(pairs) == (log.groupby("user").item.nunique() > 1).sum()
    assert events == [row.event for row in log.itertuples() if (row.user, row.item) not in pairs]
    with pytest.raises(recblend.InputError, match="no time column"):
        run_backtest(log, timedelta(days=1), 1)
    with pytest.raises(recblend.InputError, match="90d holds out nothing"):
        run_backtest(LOG, timedelta(days=90), 2)
