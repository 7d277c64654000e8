"""Loading a path or a frame as a `Source`, in any format."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from recblend.backends import frames, types
from recblend.backends.protocols import Backend, get_partition_sql_type
from recblend.config.tables import NO_COLUMN, Input, TableOptions, merge_columns
from recblend.errors import InputError
from recblend.storage import listing, partitions
from recblend.storage.listing import DataFile
from recblend.storage.paths import StoragePath, redact_secrets
from recblend.tables import columns
from recblend.tables.readers import text_files
from recblend.tables.source import Source, combine_sources
from recblend.tables.specs import TIMED_LOG, WHOLE_LOG, TableSpec


class TableLoader:
    """Loads a run's tables, and records their paths and versions."""

    def __init__(self, backend: Backend, options: TableOptions, base: Path | None = None) -> None:
        self._backend, self._options, self._base = backend, options, base
        self._input_paths: dict[str, list[StoragePath]] = defaultdict(list)
        self.record: list[dict[str, Any]] = []

    def load_sources(self, specs: Mapping[str, TableSpec]) -> dict[str, list[Source]]:
        """Load every table of the options. `specs` has the spec of each option's tables."""
        sources: dict[str, list[Source]] = {"inputs": []}
        inputs = list(self._options.iterate_inputs())
        for option, table in inputs:
            name = option
            if sum(other == option for other, _ in inputs) > 1:
                name = f"{option} {redact_secrets(table.path or '')}".strip()
            source = self._load_source(table.name or name, option, table, specs[option])
            sources.setdefault(option, []).append(source)
        return sources

    def _load_source(self, name: str, option: str, table_input: Input, spec: TableSpec) -> Source:
        """Load one table of `option`. A model's own partition overrides `input_partition`."""
        default_partition = self._options.input_partition if option == "inputs" else {}
        selection = {**default_partition, **table_input.partition}
        if table_input.path is not None:
            path = redact_secrets(table_input.path)
            self.record.append({"name": name, "path": path, "partition": dict(selection)})
            source, selection = self._load_path(name, table_input, spec, selection)
        elif frames.get_frame_library(table_input.table) == "pyspark":
            source = Source.from_scan(name, self._backend.reader.scan_frame(table_input.table))
        else:
            table = frames.to_arrow(name, table_input.table, exact=spec in (WHOLE_LOG, TIMED_LOG))
            source = Source.from_scan(name, self._backend.reader.scan_frame(table))
        source = replace(
            source,
            prefix=name if option == "inputs" else option,
            origin=(source.origin or id(table_input.table), frozenset(selection.items())),
        )
        return self._apply_options(source, table_input, spec, selection)

    def list_input_paths(self, but: str | None = None) -> list[StoragePath]:
        """Return the directories and files of all tables, except the one named `but`."""
        return [
            location
            for name, locations in self._input_paths.items()
            if name != but
            for location in locations
        ]

    def _apply_options(
        self, source: Source, table_input: Input, spec: TableSpec, selection: Mapping[str, str]
    ) -> Source:
        """Apply the partition selection and the options that concern this table."""
        for name, selector in selection.items():
            if name not in source.columns:
                column_list = columns.format_columns(source.header)
                raise InputError(f"{source.name} has no partition '{name}'. {column_list}")
            column = source.columns[name]
            sql_type = get_partition_sql_type(column.type)
            if name not in source.pruned_by:
                condition = partitions.build_condition(selector, column.raw, sql_type)
                source = source.filter_rows(condition)
            source = source.drop_column(name) if partitions.is_single_value(selector) else source
        named_columns = table_input.columns | dict(spec.named_columns)
        for role, name in named_columns.items():
            if name.isdecimal() or name == NO_COLUMN:
                continue
            if not columns.match_columns(role, source.all_names, name):
                column_list = columns.format_columns(source.all_names)
                raise InputError(f"{source.name} has no column '{name}'. {column_list}")
        return replace(
            source,
            spec=spec,
            named_columns=merge_columns(self._options.columns, named_columns),
            lower_is_better=table_input.lower_is_better,
            decimal=table_input.decimal or self._options.decimal,
            selection=",".join(f"{name}={selector}" for name, selector in selection.items()),
        )

    def _load_path(
        self, name: str, table_input: Input, spec: TableSpec, default_partition: Mapping[str, str]
    ) -> tuple[Source, dict[str, str]]:
        path, version = listing.split_version(table_input.path or "")
        version = table_input.version if version is None else version
        if path.startswith("table:"):
            scan, locations = self._backend.reader.scan_catalog(
                path.removeprefix("table:"), version
            )
            self._input_paths[name] += locations
            return replace(Source.from_scan(name, scan), origin=(path, version)), dict(
                default_partition
            )
        location = self._backend.reader.resolve_path(path, self._base)
        contents = listing.list_table_files(location, default_partition)
        self._input_paths[name] += [*contents.roots, *(file.path for file in contents.files)]
        if not (contents.roots or contents.delta_tables):
            raise InputError(f"{name}: there is nothing at {location}.")
        if version is not None and (contents.files or len(contents.delta_tables) != 1):
            raise InputError(f"{name}: {location} is no Delta table, so it has no versions.")
        selection, files, parts = contents.selection, contents.files, {}
        for table in contents.delta_tables:
            parts[str(table)] = self._load_delta(name, table, version, selection)
        if contents.files:
            parts |= self._load_files(name, contents.files, table_input, spec)
        if not parts:
            scope = " in the chosen partitions" if contents.selection else ""
            raise InputError(f"{name} is empty: there is no data{scope} at {location}.")
        paths = frozenset(map(str, [*contents.delta_tables, *(file.path for file in files)]))
        source = replace(combine_sources(parts), origin=(paths, version))
        if not contents.delta_tables:
            pruned_by = [
                column
                for column in source.partitions
                if all(file.partition.get(column) == selection.get(column) for file in files)
            ]
            source = replace(source, pruned_by=pruned_by)
        return source, contents.selection

    def _load_delta(
        self, name: str, table: StoragePath, version: int | None, selection: Mapping[str, str]
    ) -> Source:
        latest = listing.get_latest_version(table) or 0
        if version is not None and not 0 <= version <= latest:
            raise InputError(f"{name}: {table} has versions to {latest}, not {version}.")
        self.record[-1]["version"] = version = latest if version is None else version
        scan = self._backend.reader.scan_delta(table, version, selection)
        # A run may write one partition of a table while it reads another.
        partition = {}
        for column in scan.partitions:
            if not partitions.is_single_value(selection.get(column, "*")):
                break
            partition[column] = selection[column]
        self._input_paths[name].append(table / partitions.format_directory(partition))
        return Source.from_scan(name, scan)

    def _load_files(
        self, name: str, files: Sequence[DataFile], table_input: Input, spec: TableSpec
    ) -> dict[str, Source]:
        """Load files, with one scan for each group that has the same layout."""
        named_columns = merge_columns(self._options.columns, table_input.columns)
        encoding = table_input.encoding or self._options.encoding

        def detect_layout(file: DataFile) -> pa.Schema | text_files.Layout | None:
            with file.path.open() as stream:
                if stream.read(4) != b"PAR1":
                    return text_files.detect_layout(name, file.path, spec, named_columns, encoding)
                try:
                    footer = pq.ParquetFile(stream)
                except (pa.ArrowException, OSError) as error:
                    raise InputError(f"{file.path} is not a whole Parquet file: {error}") from None
            return types.normalize_schema(footer.schema_arrow)

        groups = defaultdict(list)
        for file, file_layout in zip(files, _map_files(detect_layout, files), strict=True):
            groups[file_layout, tuple(file.partition)].append(file)
        sources = {}
        for (file_layout, _), group in groups.items():
            key = str(group[0].path)
            if isinstance(file_layout, pa.Schema):
                scan = self._backend.reader.scan_parquet(group, file_layout)
                sources[key] = Source.from_scan(name, scan)
            elif file_layout is not None:
                sources[key] = text_files.read_text_files(self._backend, name, group, file_layout)
        return sources


def _map_files(function: Callable[[DataFile], Any], files: Sequence[DataFile]) -> list[Any]:
    if files[0].path.is_local:
        return [function(file) for file in files]
    with ThreadPoolExecutor(16) as pool:  # each call waits for the network
        return list(pool.map(function, files))
