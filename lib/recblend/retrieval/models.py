"""`--retrieve`: the sources' lists, as further models of a run."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace

from recblend.backends.protocols import Executor
from recblend.config import limits
from recblend.config.retrieval import MIN_SOURCE_LENGTH, SourceOptions
from recblend.errors import InputError
from recblend.ranking.history import get_history_tables
from recblend.ranking.rules import Rules
from recblend.retrieval import sources
from recblend.retrieval.events import EventLog
from recblend.tables import statistics
from recblend.tables.matching import IDS
from recblend.tables.table import Table
from recblend.tables.validation import ValidatedTables


@dataclass(frozen=True)
class _TablesWithSources(ValidatedTables):
    """Tables whose last inputs are `source_tables`, which were computed from `log`."""

    log: EventLog = field(kw_only=True)
    source_tables: Sequence[Table] = field(kw_only=True)

    def require_shared(
        self, tables: Sequence[Table], peers: Sequence[Table], roles: Sequence[str] = IDS
    ) -> None:
        """A source has the history's ids, so the history is compared in its stead."""
        input_tables, input_peers = (
            [table for table in group if table not in self.source_tables]
            for group in (tables, peers)
        )
        if len(input_peers) < len(peers):
            input_tables = [table for table in input_tables if table not in self.log.tables]
            input_peers += self.log.tables
        super().require_shared(input_tables, input_peers, roles)


def get_event_log(
    executor: Executor, options: SourceOptions, tables: ValidatedTables
) -> EventLog | None:
    """Return the history's events, if there is a history. This runs no job.

    For the result of `add_sources`, this is the log that the sources used, with its aggregates.
    """
    logs = get_history_tables(tables)
    if isinstance(tables, _TablesWithSources) and tables.log.tables == logs:
        return tables.log
    return EventLog(executor, logs, options.history or options.seen, options) if logs else None


def add_sources(
    executor: Executor,
    options: SourceOptions,
    tables: ValidatedTables,
    *,
    k: int,
    rules: Rules | None = None,
) -> ValidatedTables:
    """Return `tables` with a model for each source of `--retrieve`, after the other inputs.

    The lists are long enough for a blend of `k` items. They depend only on the history in `tables`
    and on `rules`, which by default remove the `seen` pairs.
    """
    if not options.retrieve:
        return tables
    models, log = tables["inputs"], get_event_log(executor, options, tables)
    assert log is not None  # the options require it
    _validate_sources(options.source_names, tables, log)
    # Trees compare users with each other, so `--users` adds to the users and removes none.
    rules = replace(rules or Rules(seen=tables["seen"]), users=None)
    user_tables = [*log.tables, *models, *tables["users"]]
    source_tables = []
    for name in options.source_names:
        rows = sources.select_lists(log, name, rules, max(k, MIN_SOURCE_LENGTH), user_tables)
        rows = executor.materialize_by_user(rows)
        source_tables.append(sources.build_model_table(log, name, rows, IDS))
    counted = [*tables["users"], *models, *source_tables]
    target_indices = range(len(tables["users"]) or len(counted))
    counts = statistics.compute_statistics(executor, counted, target_indices)
    source_tables = [
        replace(
            table,
            row_count=count.row_count,
            user_count=count.user_count,
            max_list_length=count.max_list_length,
        )
        for table, count in zip(source_tables, counts[-len(source_tables) :], strict=True)
    ]
    models = [*models, *source_tables]
    values = {member.name: getattr(tables, member.name) for member in fields(ValidatedTables)}
    values["by_option"] = {**tables.by_option, "inputs": models}
    values["statistics"] = dict(zip([*tables["users"], *models], counts, strict=True))
    return _TablesWithSources(**values, log=log, source_tables=source_tables)


def _validate_sources(names: Sequence[str], tables: ValidatedTables, log: EventLog) -> None:
    models = tables["inputs"]
    for model in models:
        if model.name in names:
            raise InputError(
                f"'{model.name}' is the name of an input and of a source of --retrieve. "
                "Rename the input with NAME=PATH."
            )
    if len(models) + len(names) > limits.MODELS:
        raise InputError(f"The inputs and the sources are over {limits.MODELS} models.")
    if not log.row_count:
        raise InputError(f"{log.tables[0].name} is empty, and --retrieve needs a history.")
    tables.require_shared(log.tables, models)
    tables.require_shared(tables["truth"], [*models, *log.tables])
