"""The description of one input table, and the options for reading tables."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from recblend.config.base import (
    CaseInsensitive,
    CommaSeparated,
    Fraction,
    Name,
    Options,
    build_choice_validator,
    declare_option,
    normalize_name,
    parse_list,
    parse_mapping,
    suggest_choice,
)

ROLES = "user item items score rank label rating grade time model segment boost title".split()  # noqa: SIM905
#: The options that take tables. Each is a prefix in `--columns truth.item=NAME`.
TABLE_OPTIONS = (
    *("inputs", "truth", "seen", "history", "features", "exclude", "catalog", "fallback"),
    *("users", "previous", "segments", "hard", "impressions", "pin", "boost"),
)
#: As a column's name, this says that no column has the role.
NO_COLUMN = "_"
#: The key, in place of a role, of a skipped last field's number: 3 in `--columns user,items,_`.
LAST_FIELD = "_"


def _parse_columns(value: Any) -> Any:
    """Parse roles in field order, ROLE=NAME pairs, or a mapping that may nest by table."""
    if isinstance(value, Mapping):
        flat = {key: name for key, name in value.items() if not isinstance(name, Mapping)}
        for table in (key for key in value if key not in flat):
            flat |= {f"{table}.{role}": name for role, name in value[table].items()}
        return flat
    parts = parse_list(value)
    if not (isinstance(parts, list) and all(isinstance(part, str) for part in parts)):
        return value
    per_table = [part for part in parts if re.match(r"[^=]+\.\w+ *=", part)]
    roles = [part for part in parts if part not in per_table]
    if any("=" in role for role in roles):
        return parse_mapping(",".join(parts))
    by_field = {role: str(index) for index, role in enumerate(roles, 1) if role not in ("_", "-")}
    if by_field and roles[-1] in ("_", "-"):
        by_field[LAST_FIELD] = str(len(roles))
    return by_field | parse_mapping(",".join(per_table))


def _validate_role(name: str) -> str:
    if name == LAST_FIELD:
        return name
    return "time" if name == "timestamp" else build_choice_validator(ROLES)(name)


def _validate_prefixed_role(key: str) -> str:
    table, dot, role = key.rpartition(".")
    return normalize_name(table) + dot + _validate_role(role)


def merge_columns(shared: Mapping[str, str], specific: Mapping[str, str]) -> dict[str, str]:
    """Merge column names by role. A `specific` name replaces each conflicting `shared` one."""
    has_item = "item" in specific or "items" in specific
    has_fields = any(name.isdecimal() for name in specific.values())
    return {
        role: name
        for role, name in shared.items()
        if name not in specific.values()
        and not (has_item and role in ("item", "items"))
        and not (has_fields and name.isdecimal())
    } | dict(specific)


def overlay_columns(recipe_columns: Any, flag_columns: Any) -> Any:
    """A flag with only TABLE.ROLE names adds to a recipe's columns; any other replaces them."""
    stored, flags = (
        TableOptions.parse({"columns": value}).columns for value in (recipe_columns, flag_columns)
    )
    return stored | flags if flags and all("." in key for key in flags) else flags


Columns = Annotated[
    dict[Annotated[str, AfterValidator(_validate_role)], str], BeforeValidator(_parse_columns)
]
PrefixedColumns = Annotated[
    dict[Annotated[str, AfterValidator(_validate_prefixed_role)], str],
    BeforeValidator(_parse_columns),
]
TextMapping = Annotated[dict[str, str], BeforeValidator(parse_mapping)]
Path = Annotated[str, BeforeValidator(lambda v: os.fspath(v) if isinstance(v, os.PathLike) else v)]


class Input(Options):
    """One table to read: a path, or in the library a frame."""

    path: Annotated[Path, Field(min_length=1)] | None = None
    table: Any = Field(None, exclude=True)
    name: str | None = None
    columns: Columns = {}
    version: int | None = None
    partition: TextMapping = {}
    lower_is_better: bool = False
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None

    @model_validator(mode="after")
    def _validate_location(self) -> Self:
        if self.path is None and (self.table is None or isinstance(self.table, str)):
            raise ValueError("each table needs a path.")
        return self


def describe_input(value: Any) -> Any:
    """Return a path or a frame as the mapping that describes an input."""
    if isinstance(value, Mapping | Input):
        return value
    if isinstance(value, list):
        raise ValueError("give one table here, not a list.")
    return {"path": value} if isinstance(value, str | os.PathLike) else {"table": value}


def normalize_inputs(value: Any) -> Any:
    """Convert `NAME=PATH`, lists of them and mappings by name to a list of mappings."""
    if isinstance(value, dict) and "path" not in value:
        value = [{name: entry} for name, entry in value.items()]
    entries = []
    for entry in value if isinstance(value, list) else [value]:
        if isinstance(entry, str):
            match = re.fullmatch(r"([^/=]+)=(.+)", entry, re.DOTALL)
            entry = {"name": match[1], "path": match[2]} if match else {"path": entry}
        elif isinstance(entry, dict) and len(entry) == 1 and not {"name", "path"} & set(entry):
            ((name, description),) = entry.items()
            entry = {
                "name": name,
                **(description if isinstance(description, dict) else {"path": description}),
            }
        entries.append(entry)
    return entries


SingleInput = Annotated[Input, BeforeValidator(describe_input)]
InputList = Annotated[
    list[SingleInput], BeforeValidator(lambda v: list(v) if isinstance(v, list | tuple) else [v])
]


class EngineOptions(Options):
    """The choice of engine."""

    heading = "Running"
    engine: Annotated[Literal["auto", "duckdb", "spark"], CaseInsensitive] = declare_option(
        "auto", "Embedded DuckDB, or Spark. By default Spark only where it is set up or needed."
    )


class TableOptions(EngineOptions):
    """How tables are read and checked."""

    heading = "Reading tables"
    inputs: Annotated[list[Input], BeforeValidator(normalize_inputs)] = []
    columns: PrefixedColumns = declare_option(
        {},
        "Column names, where they are not the usual ones: user=visitor,item=sku. "
        "For one table, after its option or model name: truth.items=bought. "
        "For a file without a header, its columns in order: user,item,rating,time.",
        "ROLE=NAME,...",
    )
    input_partition: TextMapping = declare_option(
        {}, "Read this partition of each input.", "COLUMN=VALUE"
    )
    encoding: str | None = declare_option(
        None, "Encoding of text files, if detection is wrong.", "NAME"
    )
    decimal: Literal[".", ","] | None = declare_option(None, "Decimal mark of text files.")
    max_bad_rows: Fraction = declare_option(
        0, "Drop and count bad rows, up to this fraction.", "FRACTION"
    )
    allow_disjoint: bool = declare_option(
        False, "Accept tables whose ids do not match the others'."
    )
    numeric_ids: bool = declare_option(False, "Compare ids of digits as numbers, so that 007 is 7.")

    @model_validator(mode="after")
    def _distribute_columns(self) -> Self:
        """Move each TABLE.ROLE of `columns` into the `columns` of the tables that it names."""
        by_prefix: dict[str, dict[str, str]] = {}
        for key, name in self.columns.items():
            prefix, _, role = key.rpartition(".")
            by_prefix.setdefault(prefix, {})[role] = name
        shared = by_prefix.pop("", {})
        # `overlay_columns` validates the names before there are tables.
        if not (by_prefix and any(self.iterate_inputs())):
            return self
        input_names = [table.name for table in self.inputs if table.name]
        for prefix in by_prefix:
            if prefix not in input_names and prefix not in TABLE_OPTIONS:
                hint = suggest_choice(prefix, [*input_names, *TABLE_OPTIONS])
                raise ValueError(f"columns: no option or input is named '{prefix}'. {hint}")
            if prefix in input_names and prefix in dict(self.iterate_inputs()):
                raise ValueError(
                    f"columns: '{prefix}' is an option and an input. Rename the input: NAME=PATH."
                )

        def add_columns(option_name: str, table: Input) -> Input:
            columns = merge_columns(table.columns, by_prefix.get(option_name, {}))
            if option_name == "inputs":
                columns = merge_columns(columns, by_prefix.get(table.name or "", {}))
            return table.model_copy(update={"columns": columns})

        update: dict[str, Any] = {"columns": shared}
        for name in dict(self.iterate_inputs()):
            value = getattr(self, name)
            is_list = isinstance(value, list)
            tables = [add_columns(name, table) for table in (value if is_list else [value])]
            update[name] = tables if is_list else tables[0]
        return self.model_copy(update=update)

    def iterate_inputs(self) -> Iterator[tuple[str, Input]]:
        """Yield every table to read, with the option that names it."""
        names = sorted(type(self).model_fields, key=lambda name: name != "inputs")
        for name in names:
            value = getattr(self, name)
            for table in value if isinstance(value, list) else [value]:
                if isinstance(table, Input):
                    yield name, table


class ModelOptions(TableOptions):
    """How model tables are read."""

    lower_is_better: Annotated[list[Name], CommaSeparated] = declare_option(
        [], "Models whose best items have the lowest scores.", "NAME,..."
    )
    models: Annotated[list[str], CommaSeparated] = declare_option(
        [], "The models to take from a table with a model column, best first.", "NAME,..."
    )
    seen: InputList = declare_option(
        [], "Pairs to remove from the inputs first.", "PATH", repeatable=True
    )
    zero_rating: Annotated[Literal["disliked", "unrated"], CaseInsensitive] | None = declare_option(
        None, "What a truth's rating of 0 or less means: disliked is no hit, unrated is a hit."
    )


class HistoryOptions(ModelOptions):
    """The log of earlier interactions."""

    history: InputList = declare_option(
        [],
        "The log that popularity and activity come from; by default --seen.",
        "PATH",
        repeatable=True,
    )
