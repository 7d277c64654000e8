"""Rows in runs of one user, which is how the vectorized plan reads and moves a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recblend.kernels.arrow import view_as_arrow, view_as_numpy
from recblend.kernels.ragged import Ints, compute_offsets, concatenate_ranges, mark_run_starts


@dataclass(frozen=True)
class UserRuns:
    """A user may have any number of runs, in any order. A run of length 0 is an empty list."""

    #: The user of each run.
    users: pa.Array
    lengths: Ints
    #: The other columns, with a value for each row and no nulls.
    columns: Mapping[str, pa.Array]

    @classmethod
    def from_columns(cls, users: pa.Array, columns: Mapping[str, pa.Array]) -> "UserRuns":
        """Find the runs in a column of users."""
        codes = users.indices if pa.types.is_dictionary(users.type) else users
        if pa.types.is_integer(codes.type):
            is_start = mark_run_starts(view_as_numpy(codes))
        else:
            is_start = np.ones(len(users), bool)
            is_start[1:] = view_as_numpy(pc.not_equal(users[1:], users[:-1]))
        starts = np.flatnonzero(is_start)
        return cls(users.take(view_as_arrow(starts)), np.diff(starts, append=len(users)), columns)

    @classmethod
    def concatenate(cls, parts: Sequence["UserRuns"], schema: pa.Schema) -> "UserRuns":
        """Join any number of parts. `schema` has `user` and the other columns."""
        parts = [part for part in parts if len(part.users)]
        if len(parts) == 1:
            return parts[0]

        def concatenate_column(name: str) -> pa.Array:
            arrays = (part.users if name == "user" else part.columns[name] for part in parts)
            return pa.concat_arrays([pa.nulls(0, schema.field(name).type), *arrays])

        lengths = np.concatenate([np.zeros(0, np.int64), *(part.lengths for part in parts)])
        columns = {name: concatenate_column(name) for name in schema.names}
        return cls(columns.pop("user"), lengths, columns)

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return int(self.lengths.sum())

    def take_runs(self, indices: Ints) -> "UserRuns":
        """Return the runs at `indices`, in that order."""
        users, lengths = self.users.take(view_as_arrow(indices)), self.lengths[indices]
        if (np.diff(indices) == 1).all():
            start = int(self.lengths[: indices[0]].sum()) if len(indices) else 0
            rows = slice(start, start + int(lengths.sum()))
            return UserRuns(users, lengths, {n: values[rows] for n, values in self.columns.items()})
        starts = compute_offsets(self.lengths)[indices]
        row_indices = view_as_arrow(concatenate_ranges(starts, lengths))
        columns = {name: values.take(row_indices) for name, values in self.columns.items()}
        return UserRuns(users, lengths, columns)

    def copy_columns(self) -> "UserRuns":
        """Return the same runs in buffers of their own."""
        columns = {name: pa.concat_arrays([values]) for name, values in self.columns.items()}
        return UserRuns(self.users, self.lengths, columns)


def has_users(partition: Sequence[UserRuns]) -> bool:
    """Return whether any input has a user in this partition."""
    return any(len(runs.users) for runs in partition)
