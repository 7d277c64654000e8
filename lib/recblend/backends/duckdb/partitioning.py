"""Running a per-user plan on one slice of users at a time.

A slice's hash tables and sorts fit the processor's caches far better than the whole job's would,
and memory no longer grows with the input. Where Parquet files are in order of user, a slice is a
range of ids, and the files' statistics let DuckDB skip the rest. Other rows are first dealt into
a directory for each slice.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from recblend.backends import types
from recblend.backends.duckdb.database import Database
from recblend.backends.duckdb.sources import ScanHandle, build_parquet_scan
from recblend.backends.scratch import ScratchDirectory
from recblend.plan import PartitionByUser, Query, Relation, TableScan
from recblend.sql import quote_literal

ROWS_PER_PARTITION = 1_250_000
#: Fewer rows than this are not worth a thread of their own.
_LEAST_ROWS = 100_000
#: Reading this many rows again costs less than dealing them out.
_CHEAP_ROWS = 3_000_000


class RowGroupRange(NamedTuple):
    """A row group's lowest and highest user, and its rows."""

    low: int
    high: int
    rows: int


class Partitioner:
    """Cuts the per-user inputs of plans into slices. `render` gives a relation's `select`."""

    def __init__(
        self, database: Database, scratch: ScratchDirectory, render: Callable[[Relation], str]
    ) -> None:
        self._database, self._scratch, self._render = database, scratch, render
        self._shuffle_directories: dict[tuple[Relation, str], str] = {}

    def partition_inputs(
        self, inputs: Sequence[PartitionByUser]
    ) -> list[dict[PartitionByUser, str]]:
        """For each slice, the `select` that stands for each input."""
        total, threads = sum(user_input.row_count for user_input in inputs), self._database.threads
        count = max(-(-total // ROWS_PER_PARTITION), min(threads, total // _LEAST_ROWS))
        if count < 2:
            return [{}]
        count += -count % min(threads, count)
        spans = {user_input: self._get_spans(user_input.source, count) for user_input in inputs}
        if 2 * sum(user_input.row_count for user_input in inputs if spans[user_input]) > total:
            bounds = _compute_bounds(
                [span for user_input in inputs for span in spans[user_input]], count
            )
            number, tests = _range_number(bounds, 0), _range_tests(bounds)
        else:
            number = f"hash(user) % {count}"
            tests, spans = [f"{number} = {index}" for index in range(count)], {}
        slices: list[dict[PartitionByUser, str]] = [{} for _ in tests]
        for user_input in inputs:
            rows = self._render(user_input.source)
            filtered = spans.get(user_input) or user_input.row_count * (count - 1) <= _CHEAP_ROWS
            for index, test in enumerate(tests):
                slices[index][user_input] = (
                    f"select * from ({rows}) where {test}"
                    if filtered
                    else self._select_shuffled_slice(user_input.source, rows, number, index)
                )
        return slices

    def _get_spans(self, source: Relation, slice_count: int) -> list[RowGroupRange]:
        """The source's spans, or none if its stored integer ids are cast to text."""
        if not (spans := _read_spans(source, slice_count)):
            return []
        schema = self._database.fetch_table(
            f"select user from ({self._render(source)}) limit 0"
        ).schema
        return spans if types.is_number(schema.types[0]) else []

    def _select_shuffled_slice(self, source: Relation, rows: str, number: str, index: int) -> str:
        if (source, number) not in self._shuffle_directories:
            directory = self._shuffle_directories[source, number] = str(
                self._scratch.make_directory()
            )
            self._database.execute(
                f"""copy (select *, {number} as slice from ({rows})) to {quote_literal(directory)} (
                format parquet, partition_by slice, compression uncompressed,
                write_bloom_filter false)"""
            )
        directory = f"{self._shuffle_directories[source, number]}/slice={index}"
        if not os.path.isdir(directory):
            return f"select * from ({rows}) where false"
        paths = [f"{directory}/{name}" for name in os.listdir(directory)]
        return f"select * from {build_parquet_scan(paths)}"


def _iter_leaves(
    relation: Relation, user: str | None
) -> Iterator[tuple[ScanHandle | None, str | None]]:
    """What a relation reads, each with the stored column that holds its users, if one does."""
    if isinstance(relation, Query):
        for child in relation.inputs.values():
            yield from _iter_leaves(child, relation.user_column or user)
    elif isinstance(relation, TableScan):
        yield relation.handle, relation.handle.user or user
    else:
        yield None, None


def _read_spans(relation: Relation, slices: int) -> list[RowGroupRange]:
    """The row groups of a relation's files, or none unless they are in order of user."""
    all_spans: list[RowGroupRange] = []
    for source, user in _iter_leaves(relation, None):
        spans = (
            [RowGroupRange(*value_range) for value_range in source.get_value_ranges(user)]
            if source and user
            else []
        )
        if not spans:
            return []
        width = max(span.high for span in spans) - min(span.low for span in spans) + 1
        overlap = sum(span.high - span.low + 1 for span in spans) / width
        # Each slice that touches a row group decodes it again, though little of a sorted one.
        readers = slices * overlap / len(spans)
        if readers > (16 if overlap < 1.5 else 2):
            return []
        all_spans += spans
    return all_spans


def _compute_bounds(spans: Sequence[RowGroupRange], count: int) -> list[int]:
    """Ids that part the rows evenly, supposing that each row group's are spread evenly."""
    low, high, rows = np.array(spans, float).T
    edges = np.unique([low, high + 1])
    below = [np.clip((edge - low) / np.maximum(high + 1 - low, 1), 0, 1) @ rows for edge in edges]
    target_row_counts = np.arange(1, count) * rows.sum() / count
    return sorted({round(bound) for bound in np.interp(target_row_counts, below, edges)})


def _range_tests(bounds: Sequence[int]) -> list[str]:
    between = (f"user >= {low} and user < {high}" for low, high in pairwise(bounds))
    return [f"user < {bounds[0]}", *between, f"user >= {bounds[-1]}"]


def _range_number(bounds: Sequence[int], first: int) -> str:
    """SQL for the number of a user's range, as a binary search."""
    if not bounds:
        return str(first)
    half = len(bounds) // 2
    lower = _range_number(bounds[:half], first)
    upper = _range_number(bounds[half + 1 :], first + half + 1)
    return f"if(user < {bounds[half]}, {lower}, {upper})"
