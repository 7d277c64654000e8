"""Resolving and validating a run's tables. No check depends on a result being computed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, product

from recblend.backends import types
from recblend.backends.protocols import Executor
from recblend.config import limits
from recblend.config.base import suggest_choice
from recblend.config.evaluation import EvaluateOptions
from recblend.config.splitting import SplitOptions
from recblend.config.tables import NO_COLUMN, ModelOptions, TableOptions
from recblend.errors import InputError
from recblend.kernels.statistics import TableStatistics
from recblend.plan import Query, build_query
from recblend.tables import (
    columns,
    global_lists,
    models,
    relevance,
    shapes,
    statistics,
    unused_keys,
)
from recblend.tables.matching import IDS, IdMatcher, strip_leading_zeros
from recblend.tables.source import Source
from recblend.tables.table import Table
from recblend.tables.unvalidated import UnvalidatedTable


@dataclass(frozen=True)
class TableSet:
    """A run's tables, by the option that named them."""

    by_option: Mapping[str, Sequence[Table]]

    def __getitem__(self, option: str) -> list[Table]:
        return list(self.by_option.get(option, ()))

    def get_single(self, option: str) -> Table | None:
        """Return the table of an option that takes one, if it was given."""
        return next(iter(self[option]), None)

    @property
    def tables(self) -> list[Table]:
        """All tables, in order."""
        return [table for tables in self.by_option.values() for table in tables]

    @property
    def target_indices(self) -> list[int]:
        """The indices of the tables whose users are to get lists: `users`, or else the models."""
        return [self.tables.index(table) for table in self["users"] or self["inputs"]]

    def group_tables(self, tables: Iterable[Table]) -> dict[str, list[Table]]:
        """Give each of `tables` to the option of the table at the same index."""
        remaining = iter(tables)
        lengths = {option: len(option_tables) for option, option_tables in self.by_option.items()}
        return {option: list(islice(remaining, length)) for option, length in lengths.items()}


@dataclass(frozen=True)
class ResolvedTables(TableSet):
    """Tables whose columns are found and whose ids have one type. Their rows are not counted."""

    options: TableOptions
    unvalidated: Sequence[UnvalidatedTable]
    #: Each of `unvalidated` before the ids got one type.
    typed: Sequence[Table]


@dataclass(frozen=True)
class ValidatedTables(TableSet):
    """Tables with valid rows only, and their counts."""

    statistics: Mapping[Table, TableStatistics]
    #: The number of invalid rows that were dropped, by table.
    dropped_counts: Mapping[str, int]
    matching: IdMatcher | None
    #: The truth's rating column, if each row counts as a hit whatever its rating.
    ignored_rating: str | None = None

    @property
    def target_user_count(self) -> int:
        """The number of users who are to get a list."""
        return sum(counts.new_target_user_count for counts in self.statistics.values())

    def validate_model_ids(self) -> None:
        """Raise unless each model shares ids with the truth, or without one, with another model."""
        self.require_shared(self["inputs"], self["truth"] or self["inputs"])
        self.require_shared(self["seen"] + self["history"], self["inputs"])

    def require_shared(
        self, tables: Sequence[Table], peers: Sequence[Table], roles: Sequence[str] = IDS
    ) -> None:
        """Raise unless each of `tables` shares ids with a peer other than itself."""
        if self.matching:
            for table, role in product(tables, roles):
                # A global list has the other tables' users, so it is no evidence that they match.
                if _has_own_ids(table, role):
                    eligible = [peer for peer in peers if _has_own_ids(peer, role)]
                    self.matching.require_shared(table, eligible, role)


def resolve_tables(
    executor: Executor,
    sources: Mapping[str, Sequence[Source]],
    options: TableOptions,
    *,
    needs_scores: bool = False,
) -> ResolvedTables:
    """Find every table's columns, and give the ids one type."""
    _validate_named_columns(options, list(chain.from_iterable(sources.values())))
    if isinstance(options, ModelOptions):
        inputs = models.split_by_model(executor, sources["inputs"], options)
        sources = {**sources, "inputs": list(map(global_lists.detect_global_list, inputs))}
    if sum(map(len, sources.values())) > limits.TABLES:
        raise InputError(f"There are over {limits.TABLES} tables in this run.")
    unvalidated = []
    typed: dict[str, list[Table]] = {option: [] for option in sources}
    for option, option_sources in sources.items():
        for source in option_sources:
            is_scored = needs_scores and option == "inputs"
            table = UnvalidatedTable.from_source(executor, source, needs_scores=is_scored)
            unvalidated.append(table)
            typed[option].append(_build_typed_table(executor, table, options))
    tables = TableSet(typed)
    by_option = tables.group_tables(_unify_id_types(tables.tables))
    by_option = global_lists.expand_global_lists(by_option, options)
    return ResolvedTables(by_option, options, unvalidated, tables.tables)


def validate_tables(
    executor: Executor, resolved: ResolvedTables, counts: Sequence[TableStatistics] | None = None
) -> ValidatedTables:
    """Refuse invalid rows and tables. The tables' `counts` are computed unless they are given."""
    if counts is None:
        resolved, counts = _count_tables(executor, resolved)
    options, tables, dropped_counts = resolved.options, resolved.tables, {}
    for index, (table, count) in enumerate(zip(resolved.tables, counts, strict=True)):
        if count.invalid_count:
            if table.spec == global_lists.GLOBAL_LIST:  # count each row once, not for each user
                count = count._replace(
                    row_count=count.max_list_length,
                    invalid_count=count.invalid_count // count.user_count,
                )
            _validate_invalid_count(
                executor, resolved.unvalidated[index], count, options.max_bad_rows
            )
            valid_rows = build_query(
                "select * from $rows where not is_invalid", rows=table.all_rows
            )
            tables[index] = replace(table, all_rows=valid_rows)
            dropped_counts[table.name] = count.invalid_count
    if dropped_counts:
        counts = statistics.compute_statistics(executor, tables, resolved.target_indices)
    by_table, flat_sources, ignored_rating = {}, {}, None
    for unvalidated, table, count in zip(resolved.unvalidated, tables, counts, strict=True):
        table = replace(
            table,
            row_count=count.row_count,
            user_count=count.user_count,
            max_list_length=count.max_list_length,
        )
        _validate_whole_table(executor, unvalidated, table)
        if table.names.get("time") == shapes.LIST_POSITION:
            _validate_positions_as_times(executor, table, options)
        if table.spec.has_relevance and table.has_column("rating"):
            assert isinstance(options, ModelOptions)
            table = relevance.apply_zero_rating(executor, table, options.zero_rating)
            ignored_rating = None if table.has_column("label") else table.names["rating"]
        by_table[table], flat_sources[table] = count, unvalidated.flat
    matching = None if options.allow_disjoint else IdMatcher(executor, by_table)
    if matching:
        for role in IDS:
            matching.validate_leading_zeros(role)
    by_option = resolved.group_tables(by_table)
    for truth, model in product(by_option.get("truth", ()), by_option.get("inputs", ())):
        relevance.validate_distinct_sources(flat_sources[model], flat_sources[truth])
    if not isinstance(options, EvaluateOptions):  # whose catalog is no rule
        unused_keys.validate_rule_tables(executor, by_option, flat_sources)
    return ValidatedTables(by_option, by_table, dropped_counts, matching, ignored_rating)


def _has_own_ids(table: Table, role: str) -> bool:
    return role != "user" or table.spec != global_lists.GLOBAL_LIST


def _validate_named_columns(options: TableOptions, sources: Sequence[Source]) -> None:
    header = list(dict.fromkeys(name for source in sources for name in source.all_names))
    for role, name in options.columns.items():
        is_name = name != NO_COLUMN and not name.isdecimal()
        if is_name and not columns.match_columns(role, header, name):
            raise InputError(f"columns: no table has '{name}'. {suggest_choice(name, header)}")


def _build_typed_table(
    executor: Executor, unvalidated: UnvalidatedTable, options: TableOptions
) -> Table:
    table = unvalidated.build_table()
    table = strip_leading_zeros(table) if options.numeric_ids else table
    if unvalidated.source.is_text:  # parse it only once
        table = replace(table, all_rows=executor.materialize(table.all_rows))
    if table.spec == global_lists.GLOBAL_LIST:
        global_lists.validate_global_list(executor, unvalidated.source, table)
    return table


def _count_tables(
    executor: Executor, resolved: ResolvedTables
) -> tuple[ResolvedTables, list[TableStatistics]]:
    """Count the tables, and again if invalid rows change the types inferred from the first rows."""
    counts = statistics.compute_statistics(executor, resolved.tables, resolved.target_indices)
    unvalidated, typed = list(resolved.unvalidated), list(resolved.typed)
    for index, (table, count) in enumerate(zip(resolved.unvalidated, counts, strict=True)):
        if count.invalid_count and (revised := table.revise_examples(executor)) is not table:
            unvalidated[index] = revised
            typed[index] = _build_typed_table(executor, revised, resolved.options)
    if typed == resolved.typed:
        return resolved, counts
    by_option = resolved.group_tables(_unify_id_types(typed))
    by_option = global_lists.expand_global_lists(by_option, resolved.options)
    return _count_tables(executor, ResolvedTables(by_option, resolved.options, unvalidated, typed))


def _unify_id_types(tables: Sequence[Table]) -> list[Table]:
    tables = list(tables)
    for role in IDS:
        id_types = {table.types[role] for table in tables if table.has_column(role)}
        common_type = types.find_common_id_type(id_types)
        cast = f"cast({role} as {types.to_sql_type(common_type)}) as {role}"
        for index, table in enumerate(tables):
            if table.has_column(role) and table.types[role] != common_type:
                selected = ", ".join(cast if name == role else name for name in table.columns)
                stored = table.all_rows.stored if isinstance(table.all_rows, Query) else None
                select = f"select {selected}, is_invalid from $rows"
                rows = Query(select, {"rows": table.all_rows}, stored=stored)
                tables[index] = replace(
                    table, all_rows=rows, types={**table.types, role: common_type}
                )
    return tables


def _validate_invalid_count(
    executor: Executor, unvalidated: UnvalidatedTable, count: TableStatistics, max_fraction: float
) -> None:
    """Raise if the fraction of invalid rows exceeds `max_fraction`."""
    if count.invalid_count <= max_fraction * count.row_count:
        return
    name, example = unvalidated.source.name, unvalidated.describe_first_error(executor)
    raise InputError(
        f"{name}: {count.invalid_count:,} of {count.row_count:,} rows are bad, "
        f"more than --max-bad-rows {max_fraction:g} allows. For example, {example}."
        if max_fraction
        else f"{name}: {example}. Fix the table, or drop such rows with --max-bad-rows FRACTION."
    )


def _validate_positions_as_times(executor: Executor, table: Table, options: TableOptions) -> None:
    """Raise if positions in lists would have to order events across lists."""
    if isinstance(options, SplitOptions) and options.by == "time":
        raise InputError(
            f"{table.name} has no time column, which --by time needs. "
            "--by last takes the order of each list as its time."
        )
    repeated_users = build_query(
        "select user from $rows group by user, time having count(*) > 1 order by user limit 1",
        rows=table.rows,
    )
    for row in executor.collect_rows(repeated_users):
        raise InputError(
            f"{table.name} has no time column and several lists for user {row['user']}, so the "
            "order of that user's items is unknown. Give each user one list, or add times."
        )


def _validate_whole_table(executor: Executor, unvalidated: UnvalidatedTable, table: Table) -> None:
    """Raise if a table with valid rows is unusable as a whole, such as an empty one."""
    name, selection = table.name, unvalidated.source.selection
    if not table.row_count and selection:
        raise InputError(f"{name} is empty: no row is in the partition {selection}.")
    if not table.row_count and not table.spec.may_be_empty:
        raise InputError(f"{name} is empty: it has no rows.")
    if table.spec.is_ranked and table.max_list_length > limits.LIST_LENGTH:
        raise InputError(f"{name} has a list of over {limits.LIST_LENGTH:,} items.")
    if table.spec.keeps_all_columns and (lost := unvalidated.find_lost_column(executor)):
        raise InputError(
            f"{name}: Spark cannot hold the values of the column '{lost}' "
            f"({unvalidated.source.columns[lost].type}). Use --engine duckdb, or store it as text."
        )
    if table.has_column("part") and table.has_column("user"):
        mixed = "having min(part) <> max(part)"
        repeats = build_query(
            f"""select user, item from $rows
            where user in (select user from $rows group by user {mixed})
            group by user, item {mixed} limit 1""",
            rows=table.rows,
        )
        for row in executor.collect_rows(repeats):
            raise InputError(
                f"{name} lists item {row['item']} for user {row['user']} in several partitions. "
                "Choose one, as in PATH/dt=2027-01-01."
            )
