"""A table as it was read, before its columns have roles."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from recblend import sql
from recblend.backends import types
from recblend.backends.protocols import Executor, Scan
from recblend.errors import InputError
from recblend.plan import Relation, build_query, union_all
from recblend.storage import cells
from recblend.tables import columns
from recblend.tables.specs import TableSpec

HEAD_ROWS = 2_000


@dataclass(frozen=True)
class Column:
    """One of the user's columns, as SQL over the source's rows."""

    raw: str
    type: pa.DataType
    #: Whether it comes from a text file, where numbers are text too.
    is_parsed: bool = False
    #: Whether it is a whole cell of such a file, which may start with an escaping apostrophe.
    is_escaped: bool = False

    @property
    def value(self) -> str:
        """The value that the column stands for."""
        return cells.decode_cell(self.raw) if self.is_escaped else self.raw

    def get_fields(self) -> dict[str, "Column"]:
        """Return the fields of a struct column, or an empty mapping."""
        if not pa.types.is_struct(self.type):
            return {}
        return {
            child.name: Column(f"{self.raw}[{sql.quote_literal(child.name)}]", child.type)
            for child in self.type
        }


@dataclass(frozen=True)
class Source:
    """Rows, and what their reader knows about them."""

    name: str
    rows: Relation
    columns: Mapping[str, Column]
    spec: TableSpec = field(default=TableSpec(()))
    #: The columns that the user named, by role.
    named_columns: Mapping[str, str] = field(default_factory=dict)
    #: The name of this table in `--columns PREFIX.ROLE=NAME`.
    prefix: str = ""
    #: Equal for two sources that read the same files or frame.
    origin: Hashable = None
    lower_is_better: bool = False
    decimal: str | None = None
    partitions: Sequence[str] = ()
    #: The choice of partitions, as the user wrote it.
    selection: str = ""
    #: The partition columns by which the scan has selected its rows already.
    pruned_by: Sequence[str] = ()
    #: Whether the rows have a `row_order`.
    has_row_order: bool = False
    #: SQL for why a row cannot be read, or null.
    row_error: str = "null"
    #: See `Scan.lost_column`.
    lost_column: str | None = None
    #: Whether each pass parses text, so that the typed rows are worth materializing.
    is_text: bool = False
    #: False if the reader made up the column names.
    has_header: bool = True
    #: See `Dialect.form`.
    form: str = ""

    @classmethod
    def from_scan(cls, name: str, scan: Scan) -> "Source":
        """Wrap a scan, under its own column names."""
        names = scan.schema.names
        if len(set(names)) < len(names):
            raise InputError(f"{name} has two columns with one name: {', '.join(names)}.")
        by_name = {
            field.name: Column(f"c{index}", field.type) for index, field in enumerate(scan.schema)
        }
        return cls(
            name,
            scan.rows,
            by_name,
            partitions=scan.partitions,
            pruned_by=scan.partitions if scan.is_pruned else (),
            has_row_order=scan.has_row_order,
            lost_column=scan.lost_column,
        )

    @property
    def header(self) -> list[str]:
        """The names of the columns."""
        return list(self.columns)

    @property
    def nested(self) -> dict[str, Column]:
        """The fields inside structs, named with dots."""

        def iterate_fields(prefix: str, column: Column) -> Iterator[tuple[str, Column]]:
            for name, child in column.get_fields().items():
                yield f"{prefix}.{name}", child
                yield from iterate_fields(f"{prefix}.{name}", child)

        return dict(
            pair for name, column in self.columns.items() for pair in iterate_fields(name, column)
        )

    @property
    def all_names(self) -> list[str]:
        """Every name that `--columns` may give, the fields of listed structs among them."""
        element_fields = [
            spelling
            for name, column in self.all_columns.items()
            if types.is_list(column.type) and pa.types.is_struct(column.type.value_type)
            for child in column.type.value_type
            for spelling in (f"{name}.{child.name}", child.name)
        ]
        return [*self.all_columns, *element_fields]

    @property
    def all_columns(self) -> dict[str, Column]:
        """The columns and their nested fields."""
        return {**self.nested, **self.columns}

    def find_column(self, role: str, assigned: Sequence[str] = ()) -> str | None:
        """Return the column for `role`, among those that are not `assigned`."""
        available = [name for name in self.header if name not in assigned]
        return columns.find_column(
            self.name, available, role, self.named_columns, list(self.nested), self.prefix
        )

    def filter_rows(self, condition: str) -> "Source":
        """Return the rows that meet a condition."""
        rows = build_query(f"select * from $rows where {condition}", rows=self.rows)
        return replace(self, rows=rows)

    def drop_column(self, name: str) -> "Source":
        """Return the same rows without one column."""
        remaining = {other: column for other, column in self.columns.items() if other != name}
        partitions = [other for other in self.partitions if other != name]
        return replace(self, columns=remaining, partitions=partitions)

    def read_head(self, executor: Executor, expressions: Sequence[str]) -> list[list[str]]:
        """Return the first non-empty values of each of `expressions`, which are text."""
        if not expressions:
            return []
        values = ", ".join(
            f"{expression} as v{index}" for index, expression in enumerate(expressions)
        )
        query = f"select {values} from $rows where {self.row_error} is null limit {HEAD_ROWS}"
        head = executor.collect_table(build_query(query, rows=self.rows))
        return [list(filter(None, column.to_pylist())) for column in head.columns]


def combine_sources(parts: Mapping[str, Source]) -> Source:
    """Union sources that are stored differently. Each key of `parts` is one of a part's files."""
    (first_file, first), *others = parts.items()
    if not others:
        return first
    header = [name for name in first.header if not columns.is_index(name)]
    for file, part in others:
        mismatched = set(header) ^ {name for name in part.header if not columns.is_index(name)}
        if mismatched:
            lacking, having = (
                (file, first_file) if min(mismatched) in header else (first_file, file)
            )
            raise InputError(
                f"{first.name} is not one table: {lacking} lacks the column '{min(mismatched)}', "
                f"which {having} has."
            )
    data_types = [_find_common_type(first.name, name, parts) for name in header]

    def conform_part(part: Source) -> Relation:
        values = [
            _cast_column(part.columns[name], data_type)
            for name, data_type in zip(header, data_types, strict=True)
        ]
        selected = ", ".join(f"{value} as c{index}" for index, value in enumerate(values))
        selected += f", cast({part.row_error} as string) as row_error"
        selected += f", cast({part.lost_column or 'null'} as string) as lost"
        return build_query(f"select {selected} from $rows", rows=part.rows)

    sources = list(parts.values())
    by_name = {}
    for index, (name, data_type) in enumerate(zip(header, data_types, strict=True)):
        is_parsed = all(part.columns[name].is_parsed for part in sources)
        is_escaped = any(part.columns[name].is_escaped for part in sources)
        by_name[name] = Column(f"c{index}", data_type, is_parsed, is_escaped)
    return replace(
        first,
        rows=union_all(map(conform_part, sources)),
        columns=by_name,
        has_row_order=False,
        pruned_by=(),
        row_error="row_error",
        lost_column="lost" if any(part.lost_column for part in sources) else None,
        is_text=any(part.is_text for part in sources),
    )


def _find_common_type(table_name: str, name: str, parts: Mapping[str, Source]) -> pa.DataType:
    data_types = {part.columns[name].type: file for file, part in parts.items()}
    known_types = [data_type for data_type in data_types if data_type != pa.null()]
    if {data_type for data_type in known_types if not types.is_number(data_type)} == {pa.string()}:
        return pa.string()
    try:
        schemas = [pa.schema([(name, data_type)]) for data_type in data_types]
        # Files hold a duration as a bare number, so two units cannot be joined as they are read.
        if len(known_types) < 2 or not any(map(pa.types.is_duration, known_types)):
            return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        pass
    description = " and ".join(f"{data_type} in {file}" for data_type, file in data_types.items())
    raise InputError(f"{table_name} is not one table: the column '{name}' is {description}.")


def _cast_column(column: Column, data_type: pa.DataType) -> str:
    if column.type == pa.null():
        return "null"
    needs_cast = data_type == pa.string() and column.type != pa.string()
    return f"cast({column.raw} as string)" if needs_cast else column.raw
