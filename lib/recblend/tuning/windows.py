"""Windows: each is the models' lists and the history at one cutoff, and the truth after it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import pyarrow as pa

from recblend.config import limits
from recblend.config.methods import METHODS
from recblend.config.tuning import TuneOptions
from recblend.context import RunContext
from recblend.errors import InputError
from recblend.fusion.checks import validate_nonnegative_scores
from recblend.plan import build_query, union_all
from recblend.ranking import lists
from recblend.ranking.history import get_history_tables
from recblend.ranking.rules import Rules
from recblend.ranking.truth import count_seen_pairs, validate_history, validate_seen
from recblend.reranking import inference
from recblend.reranking.features import FeatureSources
from recblend.retrieval.models import add_sources
from recblend.splitting.backtest import cut_backtest_windows
from recblend.tables.table import Table
from recblend.tables.times import select_events
from recblend.tables.validation import ValidatedTables
from recblend.tuning import space


@dataclass(frozen=True)
class Window:
    """One window's validated tables. The sources of `--retrieve` are among the `models`."""

    name: str
    tables: ValidatedTables
    #: In the same order in every window.
    models: Sequence[Table]
    truth: Table
    rules: Rules
    feature_sources: FeatureSources
    #: How many of the truth's pairs the logs hold, under the summary's keys.
    truth_counts: Mapping[str, int]


def load_windows(context: RunContext, options: TuneOptions) -> list[Window]:
    """Return the windows of `--backtest` or `--windows`, oldest first, or else the only one."""
    needs_scores = any(METHODS[name].needs_scores for name in options.method)
    if options.backtest:
        tables_by_name = _cut_log(context, options, context.validate_tables())
    else:
        tables_by_name = {}
        for name, window_context in _split_context(context, options):
            with _name_window_in_errors(name):
                tables_by_name[name] = window_context.validate_tables(needs_scores=needs_scores)
        _validate_order(context, options, tables_by_name)
    windows: list[Window] = []
    for name, tables in tables_by_name.items():
        with _name_window_in_errors(name):
            window = _build_window(context, options, name, tables)
            windows.append(_order_models(window, windows[0]) if windows else window)
    return windows


@contextmanager
def _name_window_in_errors(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if not name:
            raise
        raise InputError(f"Window {name}: {error}") from None


def _split_context(context: RunContext, options: TuneOptions) -> Iterator[tuple[str, RunContext]]:
    """Yield each window's own sources. `TuneOptions.iterate_inputs` lists window after window."""
    names = options.window_names or [""]
    for index, name in enumerate(names):
        sources = {}
        for option, all_sources in context.sources.items():
            count = len(all_sources) // len(names)
            sources[option] = all_sources[index * count : (index + 1) * count]
        yield name, replace(context, sources=sources)


def _validate_order(
    context: RunContext, options: TuneOptions, tables_by_name: Mapping[str, ValidatedTables]
) -> None:
    """Refuse windows whose first history holds the last truth, while the last history does not."""
    names = list(tables_by_name)
    first, last = tables_by_name[names[0]], tables_by_name[names[-1]]
    if first is last or not get_history_tables(first):
        return

    def contains_last_truth(tables: ValidatedTables) -> bool:
        query = count_seen_pairs(last["truth"][0], get_history_tables(tables))
        counts = context.executor.collect_row(query)
        return bool(counts["seen"] > options.max_truth_in_history * counts["pairs"])

    if contains_last_truth(first) and not contains_last_truth(last):
        raise InputError(
            f"The history of window {names[0]} holds the truth of window {names[-1]}. "
            "List --windows from the oldest to the newest."
        )


def _cut_log(
    context: RunContext, options: TuneOptions, tables: ValidatedTables
) -> dict[str, ValidatedTables]:
    """Return the tables of each window of `--backtest`, numbered from 1 for the oldest."""
    assert options.backtest is not None
    executor, log_option = context.executor, "history" if options.history else "seen"
    logs = tables[log_option]
    _validate_rule_ids(tables, logs)
    tables.require_shared(tables["features"], logs)
    context.report_step("Cutting the log into windows")
    parts = []
    for log, log_input in zip(logs, options.history or options.seen, strict=True):
        time_column = (options.columns | log_input.columns).get("time")
        parts.append(select_events(executor, log, time_column, options.max_bad_rows))
    events = executor.materialize(union_all(parts))
    timed_event = build_query("select 1 from $rows where time is not null limit 1", rows=events)
    columns = ["user", "item", *(["time"] if executor.collect_rows(timed_event) else [])]
    log = replace(
        logs[0],
        all_rows=events,
        columns=columns,
        layout=columns,
        names={"user": logs[0].names["user"], "item": logs[0].names["item"], "time": "time"},
        types={**logs[0].types, "time": pa.float64()},
        row_count=sum(table.row_count for table in logs),
    )
    windows = cut_backtest_windows(
        executor,
        log,
        options.backtest,
        options.backtest_window_count,
        keeps_repeats=log_option == "history",
        seed=options.seed,
    )
    by_name = {}
    for number, window in enumerate(windows, 1):
        cut_tables = {log_option: [_to_history_table(window.history)], "truth": [window.truth]}
        by_name[str(number)] = replace(
            tables, by_option={**tables.by_option, **cut_tables}, matching=None
        )
    return by_name


def _to_history_table(log: Table) -> Table:
    """Return a cut log as a `--history` is read: with its time among the other columns."""
    time = "time" if log.has_column("time") else "cast(null as double)"
    return replace(
        log,
        all_rows=log.select(f"user, item, {time} as other0, false as is_invalid"),
        columns=["user", "item", "other0"],
        names={**log.names, "other0": "time"},
        types={**log.types, "other0": pa.float64()},
    )


def _build_window(
    context: RunContext, options: TuneOptions, name: str, tables: ValidatedTables
) -> Window:
    executor, methods = context.executor, [METHODS[method] for method in options.method]
    rules = Rules(
        seen=tables["seen"],
        exclude=tables["exclude"],
        catalog=tables.get_single("catalog"),
        fallback=tables.get_single("fallback"),
    )
    if rules.fallback and rules.has_segment_fallback:
        raise InputError(
            f"{rules.fallback.name} has the segment column '{rules.fallback.names['segment']}', "
            "and tune takes one fallback for all users or one for each user. To ignore the column, "
            "pass --columns fallback.segment=_."
        )
    truth_counts, uses_trees = {}, space.includes_trees(options)
    if not options.backtest:  # whose histories end before their truths
        truth_counts = validate_seen(executor, tables)
        if uses_trees or options.retrieve or any(method.has_context for method in methods):
            truth_counts |= validate_history(executor, tables, options.max_truth_in_history)
    if tables["inputs"]:
        tables.validate_model_ids()
    if options.retrieve:
        context.report_step("Retrieving candidates")
        tables = add_sources(executor, options, tables, k=options.k, rules=rules)
    models = tables["inputs"]
    _validate_rule_ids(tables, models)
    if len(models) < 2:
        raise InputError("tune looks for a blend, so it needs two or more models.")
    if any(method.refuses_negative_scores for method in methods):
        rows = lists.drop_repeats(rules.filter_eligible(lists.union_models(models)))
        ranked = lists.cut_to_depth(rows, models, max(options.depth, default=limits.TUNE_DEPTH))
        validate_nonnegative_scores(executor, models, ranked)
    sources = inference.load_feature_sources(context, options, tables, uses_times=uses_trees)
    return Window(name, tables, models, tables["truth"][0], rules, sources, truth_counts)


def _validate_rule_ids(tables: ValidatedTables, models: Sequence[Table]) -> None:
    with_users = [*models, *tables["fallback"]]
    tables.require_shared(tables["fallback"], models, ["user"])
    tables.require_shared(tables["catalog"], models, ["item"])
    tables.require_shared(tables["catalog"], with_users, ["user"])
    tables.require_shared(tables["exclude"], with_users + tables["catalog"])


def _order_models(window: Window, first: Window) -> Window:
    """Return `window` with its models in the order of the `first` window's."""
    by_name, names = {m.name: m for m in window.models}, [m.name for m in first.models]
    if by_name.keys() != set(names):
        raise InputError(
            f"its models are {', '.join(by_name)}, and those of window {first.name} are "
            f"{', '.join(names)}. Choose the same ones with --models."
        )
    return replace(window, models=[by_name[name] for name in names])
