"""Writing tables as Parquet directories, Delta tables and text files."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from recblend.backends import types
from recblend.backends.protocols import Backend, ResultRows
from recblend.errors import OutputError
from recblend.storage import destinations, listing, markers, object_store, partitions, staging
from recblend.storage.destinations import RECORD
from recblend.storage.listing import DataFile
from recblend.storage.paths import StoragePath
from recblend.storage.staging import Stage
from recblend.tables.writers import delta, schemas, text_file
from recblend.tables.writers.base import FileOutput, Publish, build_move_step, verify_staged_count


@dataclass(frozen=True)
class TableOutput:
    """A validated output path for a table. `format` is parquet, delta or text."""

    backend: Backend
    root: StoragePath
    format: str
    overwrite: bool
    partition: Mapping[str, str] = field(default_factory=dict)
    #: Replaces the column names of a CSV file, unless it is empty.
    csv_header: Sequence[str] = ()

    @property
    def path(self) -> StoragePath:
        """The path that is replaced."""
        return self.root / partitions.format_directory(self.partition)

    def stage_tables(
        self, stage: Stage, tables: Mapping[str, ResultRows], record: dict[str, Any]
    ) -> Publish:
        """Stage one table, or several as subdirectories. A CSV file adds to the record's counts."""
        staged_directory, rows = stage.directory / "table", next(iter(tables.values()))
        if self.format == "text" and (text_format := text_file.detect_format(self.root.name)):
            file, formula_count = text_file.stage_file(
                self.backend, stage, rows, text_format, self.csv_header
            )
            if formula_count:
                record["counts"]["formula_cells"] = formula_count
            return build_move_step(stage, file, "", self.overwrite)
        for table in tables.values():
            schemas.validate_partition_names(table.schema.names, list(self.partition))
        if self.format == "delta":
            staged = self.backend.reader.scan_parquet(
                *self._write_parquet(stage, rows, staged_directory)
            )
            rows = ResultRows(staged.rows, rows.schema, rows.row_count)
            return delta.stage_commit(
                self.backend, stage, rows, self.partition, record, self.overwrite
            )
        subdirectories = {name if len(tables) > 1 else "": table for name, table in tables.items()}
        for name, table in subdirectories.items():
            files, schema = self._write_parquet(stage, table, staged_directory / name)
        if self.partition:  # then there is one table
            staged_directory = self._match_other_partitions(
                stage, staged_directory, files, schema, rows.row_count
            )
        (staged_directory / RECORD).write_text(json.dumps(record, indent=2, ensure_ascii=False))
        if (
            staged_directory.renames_atomically
        ):  # on an object store, publishing writes _SUCCESS last
            for name in {*subdirectories, ""}:
                (staged_directory / name / markers.SUCCESS).write_text("")
        relative_path = partitions.format_directory(self.partition)
        return build_move_step(stage, staged_directory, relative_path, self.overwrite)

    def _write_parquet(
        self, stage: Stage, rows: ResultRows, directory: StoragePath
    ) -> tuple[list[DataFile], pa.Schema]:
        """Write and verify Parquet files. Return them with their schema."""
        self.backend.writer.write_parquet(rows, directory)
        files = [
            entry.path for entry in directory.list_entries() if entry.path.name.endswith(".parquet")
        ]
        footers = []
        for file in files:
            with file.open() as stream:
                footers.append(pq.read_metadata(stream))
        staged_count = sum(footer.num_rows for footer in footers)
        verify_staged_count(stage, staged_count, rows.row_count, "rows")
        if not files:
            raise OutputError(f"No file was staged for {stage.root}, so nothing was published.")
        schema = types.normalize_schema(footers[0].schema.to_arrow_schema())
        return [DataFile(file) for file in files], schema

    def _match_other_partitions(
        self,
        stage: Stage,
        directory: StoragePath,
        files: Sequence[DataFile],
        schema: pa.Schema,
        row_count: int | None,
    ) -> StoragePath:
        """Return the staged `directory`, or a copy in the integer types of the other partitions."""
        other_file = destinations.find_other_partition_file(self.root, self.path)
        if other_file is None:
            return directory
        with other_file.open() as stream:
            table_schema = types.normalize_schema(pq.read_schema(stream))
        schemas.validate_column_names(self.root, table_schema.names, schema.names)
        table_schema = pa.schema(table_schema.field(name) for name in schema.names)
        if table_schema == schema:
            return directory
        rows = ResultRows(self.backend.reader.scan_parquet(files, schema).rows, schema, row_count)
        schemas.validate_column_types(self.backend.executor, self.root, rows, table_schema)
        self._write_parquet(
            stage, schemas.cast_integers(rows, table_schema), stage.directory / "cast"
        )
        return stage.directory / "cast"


def get_replaced_path(path: StoragePath, partition: Mapping[str, str]) -> StoragePath:
    """Return the path that writing here would replace."""
    root, path_partition = partitions.split_partition(path)
    return root / partitions.format_directory({**path_partition, **partition})


def validate_table_output(
    backend: Backend,
    path: StoragePath,
    overwrite: bool,
    requested_format: str | None = None,
    partition: Mapping[str, str] = {},
    subtables: Sequence[str] = (),
) -> TableOutput:
    """Validate `path` for a table, one partition of it, or a directory of `subtables`."""
    if text_file.detect_format(path.name):
        if subtables:
            raise OutputError(f"This writes several tables, so {path} should be a directory.")
        if requested_format or partition:
            raise OutputError(
                f"{path} is one text file; --format and --partition need a directory."
            )
        return TableOutput(backend, FileOutput.from_path(path, overwrite).path, "text", overwrite)
    root, path_partition = partitions.split_partition(path)
    partition = {**path_partition, **partition}
    if not all(re.fullmatch(r"[A-Za-z]\w*", name) and value for name, value in partition.items()):
        raise OutputError("partition: write COLUMN=VALUE, as in dt=2027-01-01.")
    destinations.validate_writable(root)
    staging.recover_output(root)
    is_delta = listing.get_latest_version(root) is not None
    if not is_delta:
        destinations.validate_directory_name(root, requested_format)
    if is_delta and (requested_format == "parquet" or subtables):
        raise OutputError(f"{root} is a Delta table. Write Parquet to another path.")
    output_format = "delta" if is_delta else requested_format or "parquet"
    output = TableOutput(backend, root, output_format, overwrite, partition)
    if output.format == "delta":
        backend.writer.require_delta()
    if is_delta:
        backend.writer.validate_delta_writable(root)
        _validate_partition_columns(output, backend.reader.read_delta_layout(root).partitions)
        if not overwrite and (not partition or delta.has_partition(backend, root, partition)):
            destinations.validate_overwrite(output.path, overwrite)
    elif markers.is_incomplete(root):
        if partition and output.format == "parquet":
            raise OutputError(
                f"{root} holds the files of an incomplete run. Repeat that run, or delete {root}."
            )
    elif output.format == "parquet" or not (root / "_delta_log").exists():
        _validate_directory(output, subtables)
    return output


def is_published(output: StoragePath) -> bool:
    """Whether `output` holds a result, as opposed to nothing or the files of a failed run."""
    if not output.is_dir():
        return output.exists()
    if output.renames_atomically:
        return bool(output.list_entries())
    return object_store.has_files(output) and not markers.is_incomplete(output)


def _validate_directory(output: TableOutput, subtables: Sequence[str]) -> None:
    root, path = output.root, output.path
    destinations.validate_replaceable(root, subtables, replaced=path)
    if _has_data(root):
        _validate_partition_columns(output, partitions.list_partition_columns(root))
        if output.partition and output.format == "delta":
            raise OutputError(f"{root} is a Parquet table. Write Delta to another path.")
    if is_published(path):
        destinations.validate_overwrite(path, output.overwrite)
        if not root.renames_atomically:
            raise OutputError(
                f"{path} is on an object store, where a directory cannot be replaced safely. "
                "Write to a new path, or keep the output as a Delta table (--format delta)."
            )


def _has_data(root: StoragePath) -> bool:
    if not root.is_dir():
        return root.exists()
    return any(
        child.name[0] not in "._" and (not is_dir or object_store.has_files(child))
        for child, is_dir, _ in root.list_entries()
    )


def _validate_partition_columns(output: TableOutput, column_names: Sequence[str]) -> None:
    if list(column_names) == list(output.partition):
        return
    if not column_names:
        raise OutputError(
            f"{output.root} is not partitioned, so it takes no partition. Use another path."
        )
    example = ",".join(f"{name}=VALUE" for name in column_names)
    raise OutputError(
        f"{output.root} is partitioned by {', '.join(column_names)}. Name the one partition to "
        f"write, as in --partition {example}."
    )
