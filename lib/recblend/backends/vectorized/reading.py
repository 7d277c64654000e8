"""Read the inputs of a `MapUsers` step from Parquet files and Arrow tables."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recblend.kernels.arrow import join_chunks, view_as_numpy
from recblend.kernels.ids import match_pattern
from recblend.kernels.ragged import count_by_run
from recblend.kernels.runs import UserRuns
from recblend.plan import InvalidRowsError, StoredColumn

#: Smaller row groups are read together, up to this many rows. Larger ones are read in pieces.
SEGMENT_ROWS = 2**20


@dataclass(frozen=True)
class BatchConverter:
    """Turns Arrow batches into runs with the columns of `schema`."""

    schema: pa.Schema
    #: The stored form of each column, or None for the batches of `UserInput.rows`.
    stored_columns: Mapping[str, StoredColumn] | None = None

    @property
    def column_names(self) -> list[str]:
        """The columns that a batch must have."""
        if self.stored_columns is None:
            return [*self.schema.names, "is_invalid"]
        return list(
            dict.fromkeys(self.stored_columns[name].name for name in ("user", *self.stored_columns))
        )

    @property
    def has_integer_users(self) -> bool:
        """Whether the run's users are integers."""
        return pa.types.is_integer(self.schema.field("user").type)

    def convert_batch(self, batch: pa.RecordBatch) -> UserRuns:
        """Convert one batch, or raise InvalidRowsError."""
        if self.stored_columns is not None:
            return self._convert_stored_batch(batch, self.stored_columns)
        if batch["is_invalid"].true_count:
            raise InvalidRowsError
        runs = UserRuns.from_columns(batch["user"], {})
        lengths = runs.lengths
        if "item" in self.schema.names and batch["item"].null_count:  # users with empty lists
            has_item = batch["item"].is_valid()
            batch, lengths = batch.filter(has_item), count_by_run(view_as_numpy(has_item), lengths)
        columns = {name: self._cast_column(name, batch[name]) for name in self.schema.names[1:]}
        return UserRuns(self._cast_column("user", runs.users), lengths, columns)

    def _convert_stored_batch(
        self, batch: pa.RecordBatch, stored_columns: Mapping[str, StoredColumn]
    ) -> UserRuns:
        if any(column.null_count for column in batch.columns):
            raise InvalidRowsError
        runs = UserRuns.from_columns(batch[stored_columns["user"].name], {})
        columns = {}
        for name in self.schema.names:
            stored = stored_columns[name]
            values = self._cast_column(name, runs.users if name == "user" else batch[stored.name])
            _validate_values(values, stored)
            columns[name] = pc.negate(values) if stored.is_negated else values
        validated = {stored_columns[name].name for name in columns}
        for stored in stored_columns.values():
            if stored.name not in validated:  # the kernel does not use it, but it must be valid
                _validate_values(batch[stored.name], stored)
        return UserRuns(columns.pop("user"), runs.lengths, columns)

    def _cast_column(self, name: str, values: pa.Array) -> pa.Array:
        data_type = self.schema.field(name).type
        return values if values.type == data_type else values.cast(data_type, safe=False)


def _validate_values(values: pa.Array, stored: StoredColumn) -> None:
    if pattern := stored.required_pattern or stored.rejected_pattern:
        distinct = values.unique()
        distinct.validate(full=True)  # raises for text that is not UTF-8
        matches = match_pattern(distinct, pattern)
        if matches.false_count if stored.required_pattern else matches.true_count:
            raise InvalidRowsError
    if stored.max_magnitude:
        numbers = view_as_numpy(values)
        low, high = float(numbers.min(initial=0)), float(numbers.max(initial=0))
        if not -stored.max_magnitude < low <= high < stored.max_magnitude:  # true for NaN
            raise InvalidRowsError


@dataclass(frozen=True)
class RowGroups:
    """Consecutive row groups of one Parquet file. Without a `file_system`, it is a local file."""

    path: str
    indices: Sequence[int]
    file_system: Any = None


@dataclass(frozen=True)
class Segment:
    """Some rows of one input, which one task reads."""

    input_index: int
    converter: BatchConverter
    source: RowGroups | pa.RecordBatch
    row_count: int
    #: The lowest and the highest user, if they are integers and are known.
    user_bounds: tuple[int, int] | None

    def read_runs(self, batch_rows: int = SEGMENT_ROWS) -> Iterator[UserRuns]:
        """Read and convert the rows, `batch_rows` at a time."""
        source, converter = self.source, self.converter
        if not isinstance(source, RowGroups):
            yield converter.convert_batch(source)
            return
        names = converter.column_names
        try:
            # As a dictionary, a text user is decoded once for its run, and not for each row.
            with pq.ParquetFile(
                source.path,
                filesystem=source.file_system,
                read_dictionary=names[:1],
                pre_buffer=False,
            ) as file:
                batches = file.iter_batches(batch_rows, source.indices, names, use_threads=False)
                yield from map(converter.convert_batch, batches)
        except (pa.ArrowException, OSError) as error:  # the engine's own scan explains it
            raise InvalidRowsError from error


def list_segments(
    input_index: int, converter: BatchConverter, source: Any, file_system: Any = None
) -> list[Segment]:
    """Divide a table in memory, or Parquet files, into segments."""
    if isinstance(source, pa.Table):
        return list(_list_table_segments(input_index, converter, source))

    def list_file(path: str) -> list[Segment]:
        return list(_list_file_segments(input_index, converter, path, file_system))

    with ThreadPoolExecutor(16 if file_system else 1) as pool:  # each footer is a round trip
        return [segment for segments in pool.map(list_file, source) for segment in segments]


def _list_file_segments(
    input_index: int, converter: BatchConverter, path: str, file_system: Any = None
) -> Iterator[Segment]:
    footer = pq.read_metadata(path, filesystem=file_system)
    names = [leaf.path for leaf in footer.schema]
    if not set(converter.column_names) <= set(names):  # added to a Delta table later, so null
        raise InvalidRowsError
    user_column = names.index(converter.column_names[0])
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    batches: list[list[int]] = []
    row_count = SEGMENT_ROWS
    for index, group in enumerate(groups):
        if group.num_rows:
            row_count += group.num_rows
            if row_count > SEGMENT_ROWS:
                batches.append([])
                row_count = group.num_rows
            batches[-1].append(index)
    for indices in batches:
        statistics = [groups[index].column(user_column).statistics for index in indices]
        bounds = None
        is_known = all(entry and entry.has_min_max for entry in statistics)
        if is_known and converter.has_integer_users:
            bounds = min(entry.min for entry in statistics), max(entry.max for entry in statistics)
        row_count = sum(groups[index].num_rows for index in indices)
        source = RowGroups(path, indices, file_system)
        yield Segment(input_index, converter, source, row_count, bounds)


def _list_table_segments(
    input_index: int, converter: BatchConverter, table: pa.Table
) -> Iterator[Segment]:
    names = converter.column_names
    for start in range(0, len(table), SEGMENT_ROWS // 4):
        columns = [join_chunks(table[name][start : start + SEGMENT_ROWS // 4]) for name in names]
        bounds = None
        if converter.has_integer_users and not columns[0].null_count:
            users = view_as_numpy(columns[0])
            bounds = int(np.min(users)), int(np.max(users))
        batch = pa.RecordBatch.from_arrays(columns, names)
        yield Segment(input_index, converter, batch, len(batch), bounds)
