"""What `ensemble` reports about a blend: its counts, its changes and its metrics."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NotRequired, TypedDict

from recblend.context import Plan, RunContext, RunSummary
from recblend.errors import InputError
from recblend.evaluation import agreement
from recblend.evaluation.evaluator import Evaluator, MetricSummary, PairedTest
from recblend.evaluation.top_lists import materialize_top_lists
from recblend.evaluation.user_metrics import Metric, select_accuracy
from recblend.fusion import input_agreement
from recblend.fusion.blend import Blend
from recblend.fusion.sample_lists import SampleList, collect_sample_lists
from recblend.plan import Relation, build_query
from recblend.ranking.attributes import find_unsplit_cell
from recblend.tables import records
from recblend.tables.table import Table
from recblend.tables.validation import ValidatedTables


class GateCheck(TypedDict):
    """One threshold of the gate. `check` is its flag, and `model` the input that it concerns."""

    check: str
    model: str | None
    threshold: float
    value: float
    passed: bool


class GateSummary(TypedDict):
    """Every check that ran, and whether all passed."""

    passed: bool
    checks: list[GateCheck]


class EnsembleSummary(RunSummary):
    """What `recblend ensemble --json` prints."""

    method: str
    k: int
    users: int
    rows: int
    #: With `--layout list`, where a row is a user's list.
    items: NotRequired[int]
    short_lists: int
    users_without_list: int
    missing_users: dict[str, int]
    picks_by_votes: dict[str, int]
    share_of_picks: dict[str, float]
    removed: NotRequired[dict[str, int]]
    #: The pins that were `placed`, `blocked` by a filter, and `unused`.
    pins: NotRequired[dict[str, int]]
    #: The picks that a boost `raised`, and the items within rank k that one `lowered`.
    boosts: NotRequired[dict[str, int]]
    #: By model: the picks that its quota `added`, and the lists in which it is `unmet`.
    quotas: NotRequired[dict[str, dict[str, int]]]
    #: By capped column: a cell that counted as one value and looks like several.
    unsplit_cells: NotRequired[dict[str, str]]
    truth_in_seen: NotRequired[int]
    truth_in_history: NotRequired[int]
    input_overlap: NotRequired[input_agreement.Overlaps]
    previous: NotRequired[agreement.Change | None]
    agreement: NotRequired[dict[str, Any] | None]
    #: By table and metric. The blend comes first.
    metrics: NotRequired[dict[str, dict[str, float]]]
    intervals: NotRequired[dict[str, dict[str, list[float]]]]
    against_first: NotRequired[dict[str, dict[str, PairedTest]]]
    best_input: NotRequired[dict[str, str]]
    metrics_without_rules: NotRequired[dict[str, float]]
    overlap: NotRequired[dict[str, dict[str, float]]]
    depth: NotRequired[int]
    #: By user. Only the report shows them.
    sample_lists: NotRequired[dict[str, list[SampleList]]]
    gate: NotRequired[GateSummary]


@dataclass(frozen=True)
class ComputedBlend:
    """A blend's rows, as either plan returns them."""

    plan: Plan
    blend: Blend
    tables: ValidatedTables
    #: Materialized if the run needs a summary.
    top: Relation
    #: Exactly `blend.columns`. In a lazy result, these rows outlive the run.
    output_rows: Relation
    #: `rows`, `users`, `full` lists, picks by `votes{n}` and `listed{model}`, and rows by rule.
    counts: Counter[str]
    #: How many of the truth's pairs are in `--seen` and in `--history`.
    truth_counts: Mapping[str, int]
    #: The rows of `Blend.drop_list_rules`, if they are to be scored.
    top_without_rules: Relation | None = None


def summarize_blend(context: RunContext, computed: ComputedBlend) -> EnsembleSummary:
    """Return all that the gate needs."""
    executor, options, tables = context.executor, computed.blend.options, computed.tables
    summary, models = _summarize_counts(context, computed), tables["inputs"]
    _add_rule_effects(context, computed, summary)
    blended = _build_blend_table(computed, computed.top)
    if len(models) > 1 and (options.has_gate or options.previous):
        context.report_step("Comparing the inputs")
        summary["input_overlap"] = input_agreement.measure_overlaps(executor, models, computed.top)
    if previous := tables.get_single("previous"):
        context.report_step("Comparing with the previous lists")
        summary["previous"] = agreement.summarize_change(
            executor, blended, previous, options.k, computed.plan
        )
    if options.previous and len(models) > 1:
        record = records.read_record(context.backend, options.previous, context.base_directory)
        summary["agreement"] = input_agreement.compare_with_record(
            summary, context.describe_options(), record
        )
    if truth := tables.get_single("truth"):
        context.report_step("Scoring")
        metrics = [Metric("recall", options.k), Metric("ndcg", options.k)]

        def score_tables(scored: Sequence[Table]) -> MetricSummary:
            rows = select_accuracy(executor, computed.plan, scored, truth, tables["seen"], metrics)
            user_rows = executor.materialize_by_user(rows)
            return Evaluator(executor, scored, truth, metrics, user_rows).summarize_users()

        scores = score_tables([blended, *models])
        summary["metrics"], summary["intervals"] = scores["metrics"], scores["intervals"]
        summary["against_first"] = scores["against_first"]
        summary["best_input"] = {
            label: max(models, key=lambda model: scores["metrics"][model.name][label]).name
            for label in map(str, metrics)
        }
        if computed.top_without_rules:
            plain = _build_blend_table(computed, computed.top_without_rules)
            summary["metrics_without_rules"] = score_tables([plain])["metrics"][plain.name]
    return summary


def add_report_data(context: RunContext, computed: ComputedBlend, summary: EnsembleSummary) -> None:
    """Add what only the report needs: a few users' lists, and the inputs' overlap at k."""
    blended = _build_blend_table(computed, computed.top)
    summary["sample_lists"] = collect_sample_lists(context.executor, computed.tables, blended)
    models, k = computed.tables["inputs"], computed.blend.options.k
    if len(models) > 1:
        context.report_step("Comparing the inputs")
        top = materialize_top_lists(
            context.executor, models, computed.tables["seen"], k, computed.plan
        )
        overlaps = agreement.summarize_agreement(context.executor, top, [m.name for m in models], k)
        summary["overlap"], summary["depth"] = overlaps["overlap"], k


def _summarize_counts(context: RunContext, computed: ComputedBlend) -> EnsembleSummary:
    blend, tables, counts = computed.blend, computed.tables, computed.counts
    if not counts["rows"]:
        raise InputError("The blend is empty: --seen, --users and the rules leave no user an item.")
    by_votes = {str(n): counts[f"votes{n}"] for n in range(len(blend.models), -1, -1)}
    summary: EnsembleSummary = {
        "method": blend.options.method,
        "k": blend.options.k,
        "users": counts["users"],
        "rows": counts["rows"],
        "short_lists": counts["users"] - counts["full"],
        "users_without_list": tables.target_user_count - counts["users"],
        "missing_users": {
            model.name: tables.target_user_count - tables.statistics[model].target_user_count
            for model in tables["inputs"]
        },
        "picks_by_votes": {n: count for n, count in by_votes.items() if count or n != "0"},
        "share_of_picks": {
            model.name: counts[f"listed{blend.models.index(model)}"] / counts["rows"]
            for model in tables["inputs"]
        },
        **context.summarize_run(tables),
        "plan": computed.plan,
    }
    if count := computed.truth_counts.get("truth_in_seen"):
        summary["truth_in_seen"] = count
    if count := computed.truth_counts.get("truth_in_history"):
        summary["truth_in_history"] = count
    return summary


def _add_rule_effects(
    context: RunContext, computed: ComputedBlend, summary: EnsembleSummary
) -> None:
    blend, options, counts = computed.blend, computed.blend.options, computed.counts
    is_set = {"exclude": options.exclude, "catalog": options.catalog, "max-per": options.max_per}
    if removed := {rule: counts[rule] for rule in is_set if is_set[rule]}:
        summary["removed"] = removed
    if options.pin:
        summary["pins"] = {key: counts[f"pins_{key}"] for key in ("placed", "blocked", "unused")}
    if options.boost:
        summary["boosts"] = {key: counts[f"boosts_{key}"] for key in ("raised", "lowered")}
    if options.min_from:
        indices = {model.name: index for index, model in enumerate(blend.models)}
        summary["quotas"] = {
            name: {key: counts[f"{key}{indices[name]}"] for key in ("added", "unmet")}
            for name in options.min_from
        }
    for column, segments in zip(options.max_per, blend.cap_segments, strict=True):
        if cell := find_unsplit_cell(context.executor, segments):
            summary.setdefault("unsplit_cells", {})[column] = cell


def _build_blend_table(computed: ComputedBlend, top: Relation) -> Table:
    """Return the rows `top` as one more model, under a name that no input has."""
    name, models = "blend", computed.tables["inputs"]
    while any(model.name == name for model in models):
        name = f"new {name}"
    select = "select user, item, cast(rank as double) as key, false as is_invalid from $top"
    return replace(
        models[0],
        name=name,
        all_rows=build_query(select, top=top),
        columns=("user", "item", "key"),
        key_is_score=False,
        row_count=computed.counts["rows"],
        user_count=computed.counts["users"],
        max_list_length=computed.blend.options.k,
    )
