"""Partition inputs that are stored in order of user, without moving their rows.

Only the segments' bounds matter. The rows within a segment may be in any order.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from recblend.backends.vectorized.reading import Segment
from recblend.kernels.arrow import view_as_numpy
from recblend.kernels.runs import UserRuns
from recblend.plan import InvalidRowsError

#: A task passes its finished users on once it holds this many rows.
PARTITION_ROWS = 1_000_000
#: Each one scans all buffered runs.
_MAX_PARTITIONS_AT_ONCE = 6
#: Past this, a shuffle costs less than decoding the segments that several ranges share.
_MAX_READ_FACTOR = 3


@dataclass(frozen=True)
class UserRange:
    """The users from `start` up to `end`, and the segments that may hold them."""

    start: int
    end: int
    #: In ascending order of their lowest user.
    segments: Sequence[Segment]

    def read_partitions(self, schemas: Sequence[pa.Schema]) -> Iterator[list[UserRuns]]:
        """Yield each input's rows for some whole users at a time."""
        buffers: list[list[UserRuns]] = [[] for _ in schemas]
        watermark = self.start
        for segment in self.segments:
            min_user, max_user = _get_bounds(segment)
            buffered_rows = sum(runs.row_count for buffer in buffers for runs in buffer)
            if min_user > watermark and buffered_rows >= PARTITION_ROWS:
                yield from _pop_partitions(min_user, buffers, schemas)  # no unread segment has them
            watermark = max(watermark, min_user)
            for runs in segment.read_runs(PARTITION_ROWS // 4):
                users = view_as_numpy(runs.users)
                if len(users) and not min_user <= int(users.min()) <= int(users.max()) <= max_user:
                    raise InvalidRowsError  # the footer's statistics are wrong
                if min_user < self.start or max_user >= self.end:
                    runs = _select_users(runs, self.start, self.end)
                buffers[segment.input_index].append(runs)
        yield from _pop_partitions(self.end, buffers, schemas)


def plan_user_ranges(
    segments: Sequence[Segment], range_count: int, max_buffered_rows: int
) -> list[UserRange] | None:
    """Divide the users into ranges, or return None if the segments overlap too much for that."""
    if not segments or any(segment.user_bounds is None for segment in segments):
        return None
    segments = sorted(segments, key=_get_bounds)
    bounds = [(*_get_bounds(segment), segment.row_count) for segment in segments]
    changes = sorted([(low, n) for low, _, n in bounds] + [(high + 1, -n) for _, high, n in bounds])
    if np.cumsum([change for _, change in changes]).max() > max_buffered_rows:
        return None
    edges = [-(2**63), *compute_range_edges(bounds, range_count), 2**63]
    ranges = []
    for start, end in pairwise(edges):
        overlapping = (
            segment
            for segment, (low, high, _) in zip(segments, bounds, strict=True)
            if low < end and high >= start
        )
        ranges.append(UserRange(start, end, list(overlapping)))
    rows_read = sum(segment.row_count for user_range in ranges for segment in user_range.segments)
    return ranges if rows_read <= _MAX_READ_FACTOR * sum(n for *_, n in bounds) else None


def compute_range_edges(bounds: Sequence[tuple[int, int, int]], range_count: int) -> list[int]:
    """Return the ids that divide rows evenly, from each segment's lowest and highest id and rows.

    The rows of a segment are assumed to be spread evenly between its bounds.
    """
    origin = min(low for low, _, _ in bounds)
    starts, ends, row_counts = np.array(
        [(low - origin, high + 1 - origin, row_count) for low, high, row_count in bounds], float
    ).T
    densities = row_counts / np.maximum(ends - starts, 1)
    points, indices = np.unique(np.append(starts, ends), return_inverse=True)
    slopes = np.bincount(indices, np.append(densities, -densities)).cumsum().clip(0)
    rows_below = np.append(0, np.cumsum(slopes[:-1] * np.diff(points)))
    targets = np.arange(1, range_count) * rows_below[-1] / range_count
    edges = (origin + round(edge) for edge in np.interp(targets, rows_below, points))
    return sorted({min(edge, 2**63 - 1) for edge in edges})


def _get_bounds(segment: Segment) -> tuple[int, int]:
    assert segment.user_bounds is not None
    return segment.user_bounds


def _select_users(runs: UserRuns, start: int, end: int) -> UserRuns:
    users = view_as_numpy(runs.users).astype(np.int64, copy=False)
    return runs.take_runs(np.flatnonzero((users >= start) & (users <= end - 1)))


def _pop_partitions(
    end: int, buffers: list[list[UserRuns]], schemas: Sequence[pa.Schema]
) -> Iterator[list[UserRuns]]:
    """Yield the buffered users below `end` in a few partitions, whose copies stay small."""
    bounds = [
        (int(users.min()), int(users.max()), runs.row_count)
        for buffer in buffers
        for runs in buffer
        if len(users := view_as_numpy(runs.users))
    ]
    count = min(sum(n for *_, n in bounds) // PARTITION_ROWS, _MAX_PARTITIONS_AT_ONCE)
    for edge in compute_range_edges(bounds, count) if count > 1 else ():
        if -(2**63) < edge < end:  # no user is below the minimum of int64
            yield _pop_users_below(edge, buffers, schemas)
    yield _pop_users_below(end, buffers, schemas)
    # A small remainder is copied, since a slice would keep its whole segment in memory.
    for buffer in buffers:
        buffer[:] = [r.copy_columns() if r.row_count < PARTITION_ROWS // 8 else r for r in buffer]


def _pop_users_below(
    end: int, buffers: list[list[UserRuns]], schemas: Sequence[pa.Schema]
) -> list[UserRuns]:
    partition = []
    for buffer, schema in zip(buffers, schemas, strict=True):
        finished = [_select_users(runs, -(2**63), end) for runs in buffer]
        remainders = [_select_users(runs, end, 2**63) for runs in buffer if end < 2**63]
        buffer[:] = [runs for runs in remainders if len(runs.users)]
        partition.append(UserRuns.concatenate(finished, schema))
    return partition
