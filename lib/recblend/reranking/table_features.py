"""Features from the tables of `--features`: their columns, and affinities to categories."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from recblend import sql
from recblend.backends.protocols import Executor
from recblend.errors import InputError
from recblend.plan import PartitionByUser, Relation, build_query
from recblend.ranking.history import History
from recblend.reranking.history_features import join_columns
from recblend.tables.features import FeatureTable

#: Trees tell this many of a column's most frequent values apart, and treat the others as missing.
MAX_CATEGORY_COUNT = 100


class TableFeature(NamedTuple):
    """A feature's name and SQL. A category's SQL gives text."""

    name: str
    expression: str
    table: FeatureTable
    is_category: bool = False


def list_table_features(
    tables: Sequence[FeatureTable], reserved_names: Collection[str], *, has_history: bool
) -> list[TableFeature]:
    """Return the tables' features. A name that is not unique gets its table's keys as a prefix."""
    features = []
    for table in tables:
        features += [TableFeature(name, c, table) for name, c in table.numeric_columns.items()]
        for name, column in table.text_columns.items():
            features.append(TableFeature(name, column, table, is_category=True))
            if has_history and table.keys == ["item"]:
                affinity = f"if({column} is null, null, coalesce({column}_affinity, 0))"
                features.append(TableFeature(f"{name}_affinity", affinity, table))
    counts = Counter(name.casefold() for name in [*reserved_names, *(f.name for f in features)])
    return [
        feature._replace(name="_".join([*feature.table.keys, feature.name]))
        if counts[feature.name.casefold()] > 1
        else feature
        for feature in features
    ]


def validate_unique_names(names: Sequence[str]) -> None:
    """Raise if two feature names differ only in letter case, or not at all."""
    for name, count in Counter(name.casefold() for name in names).items():
        if count > 1:
            raise InputError(f"Two features would be named '{name}'. Rename one of them.")


def collect_categories(executor: Executor, feature: TableFeature) -> list[str]:
    """Return a text column's most frequent values. A value in only one row is no category."""
    column = feature.expression
    values = build_query(
        f"""select {column} as value, count(*) as n from $rows where {column} is not null
        group by 1 having count(*) > 1 order by n desc, value limit {MAX_CATEGORY_COUNT}""",
        rows=feature.table.rows,
    )
    return [row["value"] for row in executor.collect_rows(values)]


def encode_categories(column: str, categories: Sequence[str]) -> str:
    """Return SQL for the index of a value in `categories`, or null."""
    if not categories:
        return "cast(null as int)"
    cases = (f"when {sql.quote_literal(value)} then {i}" for i, value in enumerate(categories))
    return f"case {column} {' '.join(cases)} end"


def join_table(
    rows: Relation, table: FeatureTable, history: History | None, expressions: str
) -> Relation:
    """Add the columns of `table` that `expressions` use, and the affinities to its categories."""
    columns = [*table.numeric_columns.values(), *table.text_columns.values()]
    if columns := [column for column in columns if sql.uses_columns(expressions, column)]:
        rows = join_columns(rows, table.rows, table.keys, *columns)
    for column in table.text_columns.values():
        if history and sql.uses_columns(expressions, f"{column}_affinity"):
            pairs = PartitionByUser(history.pairs, history.pair_count)
            affinities = build_query(
                f"""select user, {column},
                    n / cast(sum(n) over (partition by user) as double) as {column}_affinity
                from (select user, {column}, count(*) as n from $pairs group by user, {column})""",
                pairs=join_columns(pairs, table.rows, ["item"], column),
            )
            rows = join_columns(rows, affinities, ["user", column], f"{column}_affinity")
    return rows
