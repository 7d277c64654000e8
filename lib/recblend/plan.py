"""Plans: relations that are described in SQL, and that either engine can compute.

The SQL is what Spark and DuckDB have in common, under Spark's function names. It names only
recblend's own columns.
"""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from recblend.sql import (
    LITERAL,
)

if TYPE_CHECKING:  # `--help` needs this file, and should not wait for Arrow
    import pyarrow as pa

BatchFunction: TypeAlias = "Callable[[Iterator[pa.Table]], Iterator[pa.Table]]"
#: Takes each input's `UserRuns`, and returns rows and one more small result.
PartitionFunction: TypeAlias = "Callable[[Sequence[Any]], tuple[pa.Table, Any]]"
#: The paths of Parquet files, a function that lists them, or a table in memory.
ArrowSource: TypeAlias = "Sequence[str] | Callable[[], Sequence[str]] | pa.Table"


class InvalidRowsError(Exception):
    """A `MapUsers` step met a row that is invalid, or that only SQL can read."""


class StoredColumn(NamedTuple):
    """A column that Arrow can take as it is stored, unless a value is null or breaks a limit."""

    name: str = ""
    is_negated: bool = False
    #: Regular expressions that every text must match, and that none may match.
    required_pattern: str | None = None
    rejected_pattern: str | None = None
    max_magnitude: float | None = None


class StoredRows(NamedTuple):
    """Where Arrow finds the rows of a query, and some of its columns by name."""

    source: ArrowSource
    columns: Mapping[str, StoredColumn]


@dataclass(frozen=True, eq=False)
class TableScan:
    """Rows that an engine has scanned or materialized. Only that engine understands the handle."""

    handle: Any
    #: The same rows under the user's column names, if Arrow can read them without the engine.
    arrow_source: "ArrowSource | None" = None


@dataclass(frozen=True, eq=False)
class Query:
    """One `select`, in which `$name` stands for an input."""

    sql: str
    inputs: Mapping[str, "Relation"]
    #: The stored column whose values are this query's `user`, so that its statistics apply.
    user_column: str | None = None
    stored: StoredRows | None = None
    name: str = "step"


@dataclass(frozen=True, eq=False)
class PartitionByUser:
    """The same rows, with each user's brought together. `row_count` is about how many there are."""

    source: "Relation"
    row_count: int


@dataclass(frozen=True, eq=False)
class MapBatches:
    """The result of a function of the source's rows, which it gets as Arrow tables.

    With `needs_whole_users`, the rows of one user are adjacent and in one table, and the source
    must be a plan that `Executor.materialize_by_user` could compute.
    """

    source: "Relation"
    function: BatchFunction
    schema: "pa.Schema"
    needs_whole_users: bool = True


@dataclass(frozen=True, eq=False)
class UserInput:
    """An input of `MapUsers`. `rows` has `is_invalid` and the `schema`, with `user` first."""

    rows: "Relation"
    schema: "pa.Schema"
    stored: StoredRows | None = None
    #: 0 if it is not known.
    row_count: int = 0


@dataclass(frozen=True, eq=False)
class MapUsers:
    """The rows that a function makes of some whole users at a time, from all inputs."""

    inputs: Sequence[UserInput]
    function: PartitionFunction
    schema: "pa.Schema"


#: A step that is not SQL.
Leaf: TypeAlias = TableScan | PartitionByUser | MapBatches | MapUsers
Relation: TypeAlias = Query | Leaf


def build_query(sql: str, **inputs: Relation) -> Query:
    """Return a step of a plan, as in `build_query("select user from $rows", rows=rows)`.

    It is named after the function that builds it, which leads from a logged statement to the code.
    """
    return Query(sql, inputs, name=sys._getframe(1).f_code.co_name.strip("_<>"))


def union_all(relations: Iterable[Relation]) -> Relation:
    """All rows of relations that have the same columns in the same order."""
    named = {f"part{index}": relation for index, relation in enumerate(relations)}
    if len(named) == 1:
        return named["part0"]
    return Query(
        " union all ".join(f"select * from ${name}" for name in named), named, name="union"
    )


def render_plan(
    relation: Relation, render_leaf: Callable[[Leaf], str], cte_keyword: str | None = "as"
) -> str:
    """Return a plan as one statement, with a named CTE for each step.

    `render_leaf` gives the `select` of a step that is not SQL. Without `cte_keyword`, the steps
    are nested subqueries.
    """
    names: dict[Relation, str] = {}
    ctes: list[str] = []

    def render_step(step: Relation) -> str:
        if not isinstance(step, Query):
            return render_leaf(step)
        inputs = {name: add_cte(source) for name, source in step.inputs.items()}
        return re.sub(rf"{LITERAL}|\$(\w+)", lambda m: inputs[m[1]] if m[1] else m[0], step.sql)

    def add_cte(step: Relation) -> str:
        if cte_keyword is None:
            return f"({render_step(step)})"
        if step not in names:
            select = render_step(step)
            names[step] = f"{step.name if isinstance(step, Query) else 'input'}_{len(ctes) + 1}"
            ctes.append(f"{names[step]} {cte_keyword} ({select})")
        return names[step]

    select = render_step(relation)
    return "with " + ",\n".join(ctes) + f"\n{select}" if ctes else select


def find_user_inputs(relation: Relation) -> list[PartitionByUser]:
    """Return the steps at which rows enter the per-user part of a plan."""
    if isinstance(relation, Query):
        steps = (step for child in relation.inputs.values() for step in find_user_inputs(child))
        return list(dict.fromkeys(steps))
    if isinstance(relation, MapBatches):
        return find_user_inputs(relation.source) if relation.needs_whole_users else []
    return [relation] if isinstance(relation, PartitionByUser) else []
