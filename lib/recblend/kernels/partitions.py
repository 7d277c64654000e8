"""All rows of some users in several tables, ordered by user and cut into cache-sized chunks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from recblend.kernels.arrow import view_as_numpy
from recblend.kernels.ids import EncodedIds, encode_items, encode_users
from recblend.kernels.lists import Lists
from recblend.kernels.ragged import (
    Array,
    Ints,
    compute_offsets,
    concatenate_ranges,
    sort_with_indices,
    split_runs,
)
from recblend.kernels.runs import UserRuns

#: The temporary arrays of this many rows fit the processor's caches.
CHUNK_ROWS = 120_000


def retain_freed_memory() -> None:
    """Make glibc reuse the memory of temporary arrays, which saves a fifth of a blend's time.

    Until it has freed one block this large, it returns smaller ones to the system at once.
    """
    np.empty(31 * 2**20, np.uint8)


@dataclass(frozen=True)
class UserPartition:
    """Tables are numbered as the plan's inputs are, and users from 0 in ascending order of id."""

    users: EncodedIds
    items: EncodedIds
    #: By table and user: whether the table names the user, and its number of rows.
    has_user: Array
    lengths: Ints
    #: Each table's columns, ordered by user. `item` holds codes.
    tables: Sequence[Mapping[str, Array]]

    @classmethod
    def from_runs(cls, inputs: Sequence[UserRuns]) -> "UserPartition":
        """Encode the ids, and order each table by user unless it is so already."""
        retain_freed_memory()
        users = encode_users([runs.users for runs in inputs])
        items = encode_items([runs.columns["item"] for runs in inputs if "item" in runs.columns])
        item_codes = iter(items.codes)
        has_user = np.zeros((len(inputs), users.code_count), bool)
        lengths, tables = np.zeros(has_user.shape, np.int64), []
        for index, (runs, run_users) in enumerate(zip(inputs, users.codes, strict=True)):
            has_user[index, run_users] = True
            lengths[index] = np.bincount(run_users, runs.lengths, users.code_count)
            columns = {
                name: next(item_codes) if name == "item" else view_as_numpy(values)
                for name, values in runs.columns.items()
            }
            if (run_users[1:] < run_users[:-1]).any():
                order = sort_with_indices(run_users, users.code_count)[1]
                rows = concatenate_ranges(compute_offsets(runs.lengths)[order], runs.lengths[order])
                columns = {name: values[rows] for name, values in columns.items()}
            tables.append(columns)
        return cls(users, items, has_user, lengths, tables)

    def mark_items(self, column: str, items: pa.Array, indices: Sequence[int]) -> "UserPartition":
        """Add a `column` to the tables at `indices`: whether the row's item is among `items`."""
        masks = self.items.mark_ids([self.tables[index]["item"] for index in indices], items)
        tables = list(self.tables)
        for index, mask in zip(indices, masks, strict=True):
            tables[index] = {**tables[index], column: mask}
        return replace(self, tables=tables)

    def iterate_chunks(self) -> Iterator["UserChunk"]:
        """Yield consecutive users with about CHUNK_ROWS rows in all."""
        row_starts = np.zeros(len(self.tables), np.int64)
        for start, end in split_runs(self.lengths.sum(0) + 1, CHUNK_ROWS):
            lengths = self.lengths[:, start:end]
            row_ends = row_starts + lengths.sum(1)
            tables = [
                {name: values[row_start:row_end] for name, values in columns.items()}
                for columns, row_start, row_end in zip(
                    self.tables, row_starts, row_ends, strict=True
                )
            ]
            yield UserChunk(
                start, self.items.code_count, self.has_user[:, start:end], lengths, tables
            )
            row_starts = row_ends


@dataclass(frozen=True)
class UserChunk:
    """Consecutive users of a partition, numbered from 0 again."""

    first_user: int
    item_count: int
    has_user: Array
    lengths: Ints
    tables: Sequence[Mapping[str, Array]]

    def get_lists(self, table_indices: Sequence[int]) -> Lists:
        """Return the rows of some tables, with the columns that they all have."""
        tables = [self.tables[index] for index in table_indices]
        names = [name for name in tables[0] if all(name in table for table in tables)]
        columns = {name: np.concatenate([table[name] for table in tables]) for name in names}
        return Lists(self.lengths[list(table_indices)], self.item_count, columns)
