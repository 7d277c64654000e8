import random
from pathlib import Path

import pandas as pd
import pytest
from helpers import collect_rows, embedded, write_table

import recblend

RNG = random.Random(0)
LOG = pd.DataFrame(
    [(u, RNG.randrange(40), RNG.randrange(1000), "x") for u in range(30) for _ in range(u + 1)],
    columns=["userId", "item", "timestamp", "note"],
)


def split_disjointly(lib, **options):
    parts = lib.split(LOG, **options)
    keys = [set(zip(part.userId, part.item, strict=True)) for part in parts]
    assert sum(map(len, keys)) == len(set().union(*keys)) == len(LOG.groupby(["userId", "item"]))
    return parts


@embedded
def test_random_split_keeps_every_row_and_each_users_fractions(lib):
    parts = split_disjointly(lib, valid=0.1, test=0.25)
    assert collect_rows(pd.concat(parts)) == collect_rows(LOG)
    for user, n in LOG.groupby("userId").item.nunique().items():
        train, valid, test = (part.item[part.userId == user].nunique() for part in parts)
        assert (valid, test) == ((n + 5) // 10, (n + 2) // 4)
        assert train
    reversed_parts = lib.split(LOG[::-1], valid=0.1, test=0.25)
    assert collect_rows(reversed_parts.test) == collect_rows(parts[2])
    assert collect_rows(lib.split(LOG, valid=0.1, test=0.25, seed=1).test) != collect_rows(parts[2])


@embedded
def test_last_items(lib):
    train, valid, test = (
        part.groupby(["userId", "item"]).timestamp.min().groupby("userId")
        for part in split_disjointly(lib, by="last", valid=1, test=1)
    )
    assert set(test.size()) == set(valid.size()) == {1}
    assert not (valid.min() - train.max() < 0).any()
    assert not (test.min() - valid.max() < 0).any()
    assert train.ngroups == 30


@embedded
def test_time_cutoffs(lib):
    train, valid, test = split_disjointly(lib, by="time", valid=0.2, test=0.1)
    assert (
        train.timestamp.max()
        < valid.timestamp.min()
        <= valid.timestamp.max()
        < test.timestamp.min()
    )
    total = len(LOG.groupby(["userId", "item"]))
    assert len(test.groupby(["userId", "item"])) / total == pytest.approx(0.1, abs=0.01)


def test_command_writes_three_tables_with_numbers_as_numbers(run_command):
    rows = [f"1;{item};{item},5;2027-01-{item + 1:02}" for item in range(10)]
    Path("log.csv").write_text("\n".join(["User;Item;Rating;Date", *rows]))
    for _ in range(2):
        summary = run_command(
            "split log.csv --output parts --by time --valid 0 --test 0.2 --overwrite"
        )
    assert summary["rows"] == {"train": 8, "valid": 0, "test": 2}
    assert collect_rows(pd.read_parquet("parts/test")) == [
        (1, 8, 8.5, "2027-01-09"),
        (1, 9, 9.5, "2027-01-10"),
    ]
    assert pd.read_parquet("parts/valid").empty
    assert "less than 1" in run_command("split log.csv --output x --valid 0.5 --test 0.5", code=2)


#: Pairs of times in which the first is the later one.
DAY_FIRST_TIMES = ["2/11/2026,14/3/2026 9:30", "02.11.2026,04.03.2026", "2026/11/02,14 Mar 2026"]
MONTH_FIRST_TIMES = [
    "11/2/2026,3/14/2026",
    "1/25/2027 5:00:00 PM,1/25/2027 10:00:00 AM",
    "1/25/2027 1:00 am,1/25/2027 12:30 am",
    "1/25/2027 1:00 PM,1/25/2027 12:30 PM",
]
ISO_TIMES = [
    "2027-01-01T05:00:00Z,2027-01-01T10:00:00+09:00",
    "2027-01-01 5:00,2027-01-01 10:00 +0900",
    "2027-01-01 05:00:00.5 UTC,2027-01-01 10:00:00 Asia/Tokyo",
    "2026-12-31 23:00-05,2027-01-01",
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "time_pairs"),
    [
        *(("duckdb", [pair]) for pair in DAY_FIRST_TIMES + MONTH_FIRST_TIMES + ISO_TIMES),
        ("spark", DAY_FIRST_TIMES),
        ("spark", MONTH_FIRST_TIMES + ISO_TIMES),
    ],
    indirect=["engine"],
)
def test_dates_as_spreadsheets_save_them(run_command, time_pairs):
    lines = [
        f"{user},{item},{time}"
        for user, pair in enumerate(time_pairs)
        for item, time in enumerate(pair.split(","))
    ]
    Path("log.csv").write_text("\n".join(["user,item,date", *lines]))
    run_command("split log.csv --output parts --by last --valid 0 --test 1")
    assert pd.read_parquet("parts/test").item.tolist() == [0] * len(time_pairs)


@embedded
def test_ambiguous_dates(run_command):
    Path("log.csv").write_text("user,item,date\n1,1,01/02/2026\n")
    assert "day and the month" in run_command("split log.csv --output parts --by last", code=2)


@pytest.mark.parametrize("time", ["2027-01-01 05:00:00 noonish", "2027-01-01 17:00 PM", "10:00:00"])
def test_a_time_that_cannot_be_read_whole_is_rejected(lib, time):
    log = pd.DataFrame({"user": 1, "item": [1, 2], "time": ["2027-01-01", time]})
    with pytest.raises(recblend.InputError, match=f"the time {time} is not a date"):
        lib.split(log, by="last")


def test_pandas_columns_come_back_exactly_or_are_rejected():
    log = pd.DataFrame({"user": 1, "item": [1, 2], "order": pd.array([2**60 + 1, None])})
    assert pd.concat(recblend.split(log, valid=0, test=1)).order.dropna().tolist() == [2**60 + 1]
    with pytest.raises(recblend.InputError, match="column 'note'"):
        recblend.split(log.assign(note=[1, "x"]))


def build_log(times):
    return pd.DataFrame({"user": 1, "item": range(len(times)), "time": times})


@pytest.mark.slow
@embedded
@pytest.mark.parametrize("row_counts", [(10, 10, 10), (98, 1, 1), (1, 98, 1), (1, 1, 98)])
def test_three_days_give_three_parts(run_command, row_counts):
    days = ["2027-01-01", "2027-01-02", "2027-01-03"]
    write_table("log.csv", build_log(pd.Series(days).repeat(row_counts).tolist()))
    summary = run_command("split log.csv --output parts --by time")
    assert tuple(summary["rows"].values()) == row_counts
    assert summary["start_dates"] == {"valid": days[1], "test": days[2]}
    assert days[2] in run_command("split log.csv --output parts --by time --overwrite", text=True)


@pytest.mark.slow
def test_rare_times_outside_the_sample_get_their_parts():
    parts = recblend.split(build_log([1] * 400_000 + [2, 3]), by="time")
    assert list(map(len, parts)) == [400_000, 1, 1]


@embedded
def test_a_requested_part_is_never_empty(run_command):
    write_table("log.csv", build_log(["2026-05-04"] * 3))
    assert "1 distinct time." in run_command("split log.csv --output parts --by time", code=2)
    assert "leaves test empty" in run_command("split log.csv --output parts", code=2)
    with pytest.raises(recblend.InputError, match="leaves valid empty"):
        recblend.split(build_log([1, 2]), by="last", valid=1, test=1)
    assert not Path("parts").exists()


@embedded
def test_summary_counts_ties_and_shows_unix_times_as_dates(run_command):
    times = [1_800_000_000 + offset for offset in (0, 1, 1, 0, 0, 2, 3, 3, 3)]
    write_table("log.csv", build_log(times).assign(user=[1, 1, 1, 2, 2, 2, 3, 3, 3]))
    flags = "split log.csv --output parts --overwrite --valid 0"
    assert run_command(flags, "--by last --test 1")["tied_users"] == 2
    assert "For 2 users" in run_command(flags, "--by last --test 1", text=True)
    assert "2027-01-15 08:00:03 UTC" in run_command(flags, "--by time --test 0.3", text=True)


def test_time_zones_and_weekday_formats(lib):
    """Each time is one minute after the one before it."""
    times = [
        "2026-07-03 10:00 UTC",
        "2026-07-03 11:01 BST",
        "2026-07-03 11:02:00 CET",
        "2026-07-03 02:03 PST",
        "Fri Jul 03 10:04:00 +0000 2026",
        "Fri Jul  3 06:05:00 EDT 2026",
        "Fri Jul  3 10:06:00 2026",
        "Fri, 03 Jul 2026 15:37:00 +0530",
        "Fri Jul 03 2026 12:08:00 GMT+0200 (Central European Summer Time)",
        "July 3, 2026 12:09 PM CEST",
        "03-Jul-2026 07:10 UTC-3",
        "2026-07-03 11:11 Europe/London",
        "2026-07-03T10:12:00Z",
    ]
    log = pd.concat(
        build_log(times)[index : index + 2].assign(user=index) for index in range(len(times) - 1)
    )
    test = lib.split(log, by="last", valid=0, test=1).test
    assert collect_rows(test[["user", "item"]]) == [
        (user, user + 1) for user in range(len(times) - 1)
    ]


@pytest.mark.parametrize("zone", ["IST", "CST"])
def test_an_ambiguous_zone_abbreviation_is_rejected(zone):
    with pytest.raises(recblend.InputError, match="ambiguous time zone"):
        recblend.split(build_log(["2027-01-01", f"2027-01-01 12:00 {zone}"]), by="last")


NANOSECONDS = pd.Series(range(20)) + 1_800_000_000_000_000_001


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "times"),
    [
        *((engine, NANOSECONDS) for engine in ("duckdb", "spark")),
        ("duckdb", NANOSECONDS.astype("uint64")),
        ("duckdb", NANOSECONDS.astype(str)),
        ("duckdb", pd.to_datetime(NANOSECONDS)),
        *((engine, pd.to_datetime(NANOSECONDS).astype(str)) for engine in ("duckdb", "spark")),
    ],
    indirect=["engine"],
)
def test_nanoseconds_keep_their_order(lib, times):
    for by in ("last", "time"):
        parts = lib.split(build_log(times), by=by, valid=0.25, test=0.25)
        assert [sorted(part.item) for part in parts[1:]] == [[*range(10, 15)], [*range(15, 20)]]


@pytest.mark.slow
def test_day_and_month_are_resolved_in_a_log_with_many_times_each_day():
    times = pd.date_range("2027-01-01", "2027-01-20", freq="20s")
    log = build_log([f"{time.month}/{time.day}/{time:%Y %H:%M:%S}" for time in times])
    assert recblend.split(log, by="last", valid=0, test=1).test.item.tolist() == [len(log) - 1]
