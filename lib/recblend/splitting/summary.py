"""The summary of `split`, as `--json` prints it."""

from typing import NotRequired, TypedDict

from recblend.context import RunSummary


class PartsSummary(TypedDict):
    """One split into train, valid and test."""

    rows: dict[str, int]
    #: Under `--by time`, the first times of valid and test, in the log's unit or epoch seconds.
    starts: NotRequired[dict[str, float | None]]
    #: The same as text, if the log's times are dates.
    start_dates: NotRequired[dict[str, str | None]]
    repeats_dropped: NotRequired[int]
    #: Under `--by last`, the users who have items with equal times in different parts.
    tied_users: NotRequired[int]


class SplitSummary(PartsSummary, RunSummary):
    """With `--windows`, the keys of `PartsSummary` describe the latest window."""

    by: str
    below_min_count: NotRequired[dict[str, int]]
    #: By the name of each window's directory, oldest first.
    windows: NotRequired[dict[str, PartsSummary]]
    output: NotRequired[str]
