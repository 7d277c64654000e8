"""Splitting at times that are the same for all users."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from recblend import sql
from recblend.backends.protocols import Executor
from recblend.config.periods import PeriodSize
from recblend.config.splitting import SplitOptions
from recblend.errors import InputError, format_count
from recblend.plan import Relation, build_query
from recblend.splitting.by_user import ROUNDING_OFFSET
from recblend.tables.timeline import Time, Timeline

QUANTILE_SAMPLE_SIZE = 100_000


class Cutoff(NamedTuple):
    """The start of a part, which includes `time` itself unless `is_exclusive`."""

    time: Time
    is_exclusive: bool = False
    #: The requested fraction of the log after the cutoff, if only fractions have placed it.
    later_fraction: float | None = None

    def format_condition(self, column: str) -> str:
        """Return SQL for whether the time in `column` is past the cutoff."""
        if isinstance(self.time, int):
            literal = sql.format_bigint(self.time)
        elif isinstance(self.time, float):
            literal = sql.format_double(self.time)
        else:
            literal = f"({self.time:f})"
        return f"{column} {'>' if self.is_exclusive else '>='} {literal}"

    def count_earlier(self, sorted_times: Sequence[Time]) -> int:
        """Return how many of `sorted_times` precede the cutoff."""
        return (bisect_right if self.is_exclusive else bisect_left)(sorted_times, self.time)


class WindowCutoffs(NamedTuple):
    """The starts of one window's valid and test parts, and the window's end."""

    valid: Cutoff
    test: Cutoff
    end: Cutoff


@dataclass(frozen=True)
class CutoffFinder:
    """Places the cutoffs, backward from the end of `rows`, which have the sort keys."""

    executor: Executor
    rows: Relation
    timeline: Timeline
    options: SplitOptions

    def find_windows(self) -> list[WindowCutoffs]:
        """Return each window's cutoffs, oldest first. A window ends where the next test starts."""
        valid, test = self.options.valid, self.options.test
        end = Cutoff(self.timeline.max_time, is_exclusive=True, later_fraction=0)
        windows = []
        for earlier_windows in reversed(range(self.options.windows or 1)):
            test_start = self._find_start(end, test, 1 + bool(valid) + earlier_windows)
            windows.append(WindowCutoffs(self._find_start(test_start, valid, 1), test_start, end))
            end = test_start
        return windows[::-1]

    def _find_start(self, end: Cutoff, size: PeriodSize, earlier_parts: int) -> Cutoff:
        """Return the start of a part. A fraction leaves a time to it and to each earlier part."""
        if isinstance(size, datetime):
            return Cutoff(self.timeline.convert_date(size))
        if isinstance(size, timedelta):
            return Cutoff(self.timeline.subtract_duration(end.time, size), end.is_exclusive)
        if not size:
            return end
        times, distinct_times = self._sampled_times, self._distinct_times
        max_index = end.count_earlier(distinct_times) - 1
        if end.later_fraction is None:
            later_fraction = size + 1 - end.count_earlier(times) / len(times)
        else:
            later_fraction = size + end.later_fraction
        position = math.floor(len(times) * max(1 - later_fraction, 0) + ROUNDING_OFFSET)
        index = bisect_left(distinct_times, times[min(position, len(times) - 1)])
        if max_index < 0:  # no time precedes `end`, which the check for empty parts reports
            return end
        index = min(max(index, earlier_parts), max_index)
        return Cutoff(distinct_times[index], later_fraction=later_fraction)

    @cached_property
    def _sampled_times(self) -> list[Time]:
        """The sorted times of a seeded sample: of rows if repeats are kept, and else of pairs."""
        if self.options.repeats == "keep":
            query = "select sort_time from $rows order by hash_key, sort_time"
        else:
            query = """select hash_key, min(sort_time) as sort_time from $rows
                group by hash_key order by hash_key"""
        return sorted(self._collect_times(f"{query} limit {QUANTILE_SAMPLE_SIZE}"))

    @cached_property
    def _distinct_times(self) -> list[Time]:
        options, times = self.options, set(self._sampled_times)
        part_count = 1 + bool(options.valid) + bool(options.test) * (options.windows or 1)
        if len(times) < part_count:  # the sample can miss a rare time
            query = f"select distinct sort_time from $rows order by sort_time limit {part_count}"
            times.update(self._collect_times(query))
        if len(times) < part_count:
            remedy = "fewer --windows" if options.windows else "--valid 0 or --by random"
            raise InputError(
                f"--by time needs {part_count} distinct times for {part_count} parts, and the "
                f"log's pairs start at {format_count(len(times), 'distinct time')}. "
                f"Use {remedy if len(times) > 1 else '--by random'}."
            )
        return sorted(times)

    def _collect_times(self, query: str) -> list[Time]:
        table = self.executor.collect_table(build_query(query, rows=self.rows))
        return list(table["sort_time"].to_pylist())


def assign_parts(rows: Relation, cutoffs: WindowCutoffs) -> Relation:
    """Add the `part` of each row in the window. It is null if `sort_time` is in another part."""
    row_part, pair_part = (
        f"""case when {cutoffs.test.format_condition(column)} then 'test'
        when {cutoffs.valid.format_condition(column)} then 'valid' else 'train' end"""
        for column in ("time", "sort_time")
    )
    return build_query(
        f"""select *, if({row_part} = {pair_part}, {row_part}, null) as part from $rows
        where not {cutoffs.end.format_condition("time")}""",
        rows=rows,
    )
