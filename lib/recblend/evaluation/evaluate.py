"""`evaluate`: score every table, for all users and for each segment."""

from collections.abc import Sequence
from typing import NotRequired

from recblend.config.evaluation import EvaluateOptions
from recblend.config.metrics import ACCURACY, FROM_CATALOG, FROM_HISTORY, OVER_ITEMS
from recblend.context import Plan, RunContext, RunResult, RunSummary
from recblend.errors import InputError
from recblend.evaluation import segments, top_lists, user_metrics
from recblend.evaluation.evaluator import Evaluator, MetricSummary
from recblend.evaluation.user_metrics import Metric
from recblend.ranking.history import load_history
from recblend.ranking.rules import validate_single_segment
from recblend.ranking.truth import validate_seen
from recblend.tables import specs
from recblend.tables.validation import TableSet, ValidatedTables
from recblend.tables.vectorized import KernelStep, validate_and_run_kernel


class EvaluateSummary(RunSummary, MetricSummary):
    """What `recblend evaluate --json` prints."""

    segments: NotRequired[dict[str, MetricSummary]]
    truth_in_seen: NotRequired[int]


def get_table_specs(options: EvaluateOptions) -> dict[str, specs.TableSpec]:
    """Return what each option's tables are."""
    catalog = specs.build_catalog_spec(options.diversity_by)
    if set(options.metrics) & set(FROM_CATALOG):
        if not options.catalog:
            raise InputError("diversity needs --catalog, and its column as --diversity-by COLUMN.")
        catalog = catalog if options.diversity_by else specs.TableSpec(("item", "segment"))
    return {
        "inputs": specs.MODEL,
        "truth": specs.TRUTH,
        "seen": specs.SEEN,
        "history": specs.SEEN,
        "segments": specs.SEGMENTS,
        "catalog": catalog,
    }


def run_evaluate(context: RunContext, options: EvaluateOptions) -> RunResult[EvaluateSummary]:
    """Return the means, and each user's metrics as the table `users`."""
    needs_history = [name for name in options.metrics if name in FROM_HISTORY]
    needs_history += ["--segments activity"] if options.segments == "activity" else []
    if needs_history and not (options.history or options.seen):
        raise InputError(
            f"{needs_history[0]} needs the log of past interactions, as --history or --seen."
        )
    metrics = [Metric(n, k) for n in dict.fromkeys(options.metrics) for k in sorted(set(options.k))]
    plan = context.select_plan(options.plan, None)
    tables, evaluator = _score_users(context, plan, metrics)
    tables.validate_model_ids()
    tables.require_shared(tables["segments"], tables["truth"])
    tables.require_shared(tables["catalog"], tables["inputs"])
    validate_single_segment(context.executor, tables.get_single("catalog"))
    truth_counts = validate_seen(context.executor, tables)
    output = {"users": evaluator.select_user_metrics()}
    if not context.needs_summary:
        return RunResult(None, output)
    summary: EvaluateSummary = {
        **evaluator.summarize_users(),
        **context.summarize_run(tables),
        "plan": plan,
    }
    if count := truth_counts.get("truth_in_seen"):
        summary["truth_in_seen"] = count
    if options.segments:
        summary["segments"] = _summarize_segments(evaluator, tables)
    return RunResult(summary, output)


def _score_users(
    context: RunContext, plan: Plan, metrics: Sequence[Metric]
) -> tuple[ValidatedTables, Evaluator]:
    """Validate the tables, and compute each user's metrics."""
    executor, top = context.executor, None
    context.report_step("Scoring")

    def build_step(tables: TableSet) -> KernelStep:
        return user_metrics.build_step(
            executor, tables["inputs"], tables["truth"][0], tables["seen"], metrics
        )

    if any(metric.name not in ACCURACY for metric in metrics):
        tables, top = top_lists.validate_and_rank_inputs(context, plan, max(m.k for m in metrics))
        needs_history = any(metric.name in FROM_HISTORY for metric in metrics)
        rows = user_metrics.compute_user_metrics(
            top,
            len(tables["inputs"]),
            tables["truth"][0],
            [metric for metric in metrics if metric.name not in OVER_ITEMS],
            load_history(executor, tables) if needs_history else None,
            tables.get_single("catalog"),
        )
    elif plan == "vectorized" and not context.returns_lazy:
        tables, rows, _ = validate_and_run_kernel(executor, context.resolve_tables(), build_step)
    else:
        tables = context.validate_tables()
        rows = user_metrics.select_accuracy(
            executor, plan, tables["inputs"], tables["truth"][0], tables["seen"], metrics
        )
    rows, catalog = executor.materialize_by_user(rows), tables.get_single("catalog")
    return tables, Evaluator(
        executor, tables["inputs"], tables["truth"][0], metrics, rows, top, catalog
    )


def _summarize_segments(evaluator: Evaluator, tables: ValidatedTables) -> dict[str, MetricSummary]:
    executor, truth = evaluator.executor, evaluator.truth
    if table := tables.get_single("segments"):
        users, names = segments.segment_by_table(executor, truth, table)
    else:
        history = load_history(executor, tables)
        assert history is not None
        users, names = segments.segment_by_activity(executor, truth, history)
    summaries = evaluator.summarize_segments(executor.materialize(users))
    return {name: summaries[name] for name in names if name in summaries}
