"""Passes over pickled values that the engine stores. Only their results reach the driver."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from recblend.kernels.partitions import retain_freed_memory
from recblend.kernels.ragged import Array
from recblend.plan import MapBatches, Relation

if TYPE_CHECKING:
    from recblend.backends.protocols import Executor
    from recblend.tuning.blocks import Block

PICKLED_SCHEMA = pa.schema([("pickled", pa.binary()), ("is_first_round", pa.bool_())])
#: Computes arrays from a block. Their shapes are the same for every block.
BlockTask = Callable[["Block"], list[Array]]


def pickle_value(value: Any, *, is_first_round: bool = False) -> pa.Table:
    """Return a value as a table of one row."""
    return pa.table([[pickle.dumps(value)], [is_first_round]], schema=PICKLED_SCHEMA)


def unpickle_values(tables: Iterator[pa.Table], *, first_round_only: bool = False) -> Iterator[Any]:
    """Yield the values in tables of PICKLED_SCHEMA."""
    for table in tables:
        cells = table["pickled"]
        if first_round_only:
            cells = compress(cells, table["is_first_round"].to_pylist())
        yield from (pickle.loads(cell.as_buffer()) for cell in cells)


def collect_values(
    executor: "Executor", rows: Relation, function: Callable[[Iterator[pa.Table]], Any]
) -> list[Any]:
    """Apply a function from pickled rows to pickled rows, and return the resulting values."""
    results = MapBatches(rows, function, PICKLED_SCHEMA, needs_whole_users=False)
    return list(unpickle_values(iter([executor.collect_table(results)])))


@dataclass(frozen=True)
class ValueMapper:
    """Applies `task` to each pickled value."""

    task: Callable[[Any], Any]

    def __call__(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        return (pickle_value(self.task(value)) for value in unpickle_values(tables))


@dataclass(frozen=True)
class BlockStore:
    """The materialized blocks of every window."""

    executor: "Executor"
    relations: Sequence[Relation]
    fold_count: int
    first_round_only: bool = False

    def sum_by_fold(self, task: BlockTask) -> list[Array]:
        """Return each of the task's arrays, summed over blocks, with a first axis for the fold."""
        summer = _FoldSummer(task, self.fold_count, self.first_round_only)
        parts = [
            sums for rows in self.relations for sums in collect_values(self.executor, rows, summer)
        ]
        return [np.sum(arrays, 0) for arrays in zip(*parts, strict=True)]


@dataclass(frozen=True)
class _FoldSummer:
    task: BlockTask
    fold_count: int
    first_round_only: bool

    def __call__(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        retain_freed_memory()
        totals: list[Array] = []
        for block in unpickle_values(tables, first_round_only=self.first_round_only):
            arrays = self.task(block)
            totals = totals or [np.zeros((self.fold_count, *array.shape)) for array in arrays]
            for total, array in zip(totals, arrays, strict=True):
                total[block.fold] += array
        if totals:
            yield pickle_value(totals)
