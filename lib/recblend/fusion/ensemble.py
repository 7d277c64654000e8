"""`ensemble`: blend the lists by one of the two plans, summarize the result, and apply the gate."""

from collections import Counter
from dataclasses import replace

from recblend.backends.protocols import Executor
from recblend.config.ensemble import EnsembleOptions
from recblend.config.methods import METHODS
from recblend.context import RunContext, RunResult
from recblend.errors import InputError
from recblend.fusion import checks, gate, layouts, rule_step, sql_plan, vectorized_plan
from recblend.fusion.blend import Blend, build_rules
from recblend.fusion.sql_plan import SqlPlan
from recblend.fusion.summary import (
    ComputedBlend,
    EnsembleSummary,
    add_report_data,
    summarize_blend,
)
from recblend.plan import Relation, build_query
from recblend.ranking import history
from recblend.reranking import inference
from recblend.retrieval.models import add_sources
from recblend.tables import specs
from recblend.tables.validation import TableSet, ValidatedTables
from recblend.tables.vectorized import KernelStep, run_kernel, validate_and_run_kernel


def get_table_specs(options: EnsembleOptions) -> dict[str, specs.TableSpec]:
    """Return what each option's tables are."""
    catalog = specs.build_capped_catalog_spec(list(options.max_per), has_title=bool(options.report))
    return inference.get_table_specs(options, reranks=METHODS[options.method].reranks) | {
        "inputs": specs.MODEL,
        "exclude": specs.EXCLUDE,
        "catalog": catalog,
        "pin": specs.PINS,
        "boost": specs.BOOSTS,
        "fallback": specs.FALLBACK,
        "users": specs.SEGMENTED_USERS if options.fallback else specs.USERS,
        "truth": specs.TRUTH,
        "previous": specs.MODEL,
    }


def run_ensemble(context: RunContext, options: EnsembleOptions) -> RunResult[EnsembleSummary]:
    """Return the blend as the table `top`."""
    plan = context.select_plan(options.plan, vectorized_plan.find_unsupported_option(options))
    computed = (_run_vectorized_plan if plan == "vectorized" else _run_sql_plan)(context, options)
    first_input = computed.tables["inputs"][0]
    rows = layouts.apply_layout(computed.blend, computed.output_rows, first_input)
    if not context.needs_summary:
        return RunResult(None, {"top": rows})
    summary = summarize_blend(context, computed)
    if options.report:
        add_report_data(context, computed, summary)
    if options.layout == "list":
        summary["items"], summary["rows"] = summary["rows"], summary["users"]
    gate.enforce_gate(options, summary)
    return RunResult(summary, {"top": rows._replace(row_count=summary["rows"])})


def _load_tables(context: RunContext, options: EnsembleOptions) -> ValidatedTables:
    """Validate the tables, and add the lists of the sources to the models."""
    tables = context.validate_tables(needs_scores=METHODS[options.method].needs_scores)
    if not options.retrieve:
        return tables
    context.report_step("Retrieving")
    rules = build_rules(context.executor, options, tables)
    return add_sources(context.executor, options, tables, k=options.k, rules=rules)


def _run_vectorized_plan(context: RunContext, options: EnsembleOptions) -> ComputedBlend:
    executor, needs_scores = context.executor, METHODS[options.method].needs_scores

    def build_step(tables: TableSet) -> KernelStep:
        blend = Blend.from_tables(executor, options, tables)
        checks.validate_rules(executor, blend)
        return vectorized_plan.build_step(executor, blend)

    lazy_rows: Relation | None = None
    # No check may wait for the caller to compute the result, and sources need a valid history.
    if context.returns_lazy or options.retrieve:
        tables = _load_tables(context, options)
        step = build_step(tables)
        lazy_rows = step.build_relation() if context.returns_lazy else None
        top, counts = (
            (lazy_rows, [])
            if lazy_rows and not context.needs_summary
            else run_kernel(executor, step)
        )
    else:
        resolved = context.resolve_tables(needs_scores=needs_scores)
        context.report_step("Blending")
        tables, top, counts = validate_and_run_kernel(executor, resolved, build_step)
    blend = Blend.from_tables(executor, options, tables)
    truth_counts = checks.validate_blend(context, blend, tables)
    total = sum(counts, Counter[str]())
    computed = ComputedBlend(
        "vectorized", blend, tables, top, lazy_rows or top, total, truth_counts
    )
    if _scores_without_rules(context, options):
        step = vectorized_plan.build_step(executor, blend.drop_list_rules())
        return replace(computed, top_without_rules=run_kernel(executor, step)[0])
    return computed


def _run_sql_plan(context: RunContext, options: EnsembleOptions) -> ComputedBlend:
    executor = context.executor
    tables = _load_tables(context, options)
    blend = Blend.from_tables(executor, options, tables)
    truth_counts = checks.validate_blend(context, blend, tables)
    checks.validate_rules(executor, blend)
    plan = _prepare_sql_plan(context, blend, tables)
    context.report_step("Blending")
    lazy_rows = top = plan.select_top()
    counts = Counter[str]()
    if blend.needs_rule_step and context.returns_lazy:
        lazy_rows = top = rule_step.build_step_after_sql(executor, blend, top).build_relation()
    if context.needs_summary or not context.returns_lazy:
        top = sql_plan.materialize_top(executor, plan)
        if blend.needs_rule_step:
            top, parts = run_kernel(executor, rule_step.build_step_after_sql(executor, blend, top))
            counts = sum(parts, counts)
        elif context.needs_summary:
            counts = sql_plan.count_picks(executor, blend, top)
    if context.needs_summary:
        counts += sql_plan.count_removed_rows(executor, blend)
    output_rows = build_query(
        f"select {', '.join(blend.columns)} from $top",
        top=lazy_rows if context.returns_lazy else top,
    )
    computed = ComputedBlend("sql", blend, tables, top, output_rows, counts, truth_counts)
    if _scores_without_rules(context, options):
        plain = blend.drop_list_rules()
        plan = replace(
            plan, blend=plain, fallback_items=_materialize_fallback_items(executor, plain)
        )
        return replace(computed, top_without_rules=sql_plan.materialize_top(executor, plan))
    return computed


def _scores_without_rules(context: RunContext, options: EnsembleOptions) -> bool:
    return context.needs_summary and options.has_list_rules and options.truth is not None


def _materialize_fallback_items(executor: Executor, blend: Blend) -> Relation | None:
    if not blend.expands_fallback:
        return None
    return executor.materialize(blend.rules.select_fallback_items(blend.options.k))


def _prepare_sql_plan(context: RunContext, blend: Blend, tables: ValidatedTables) -> SqlPlan:
    """Compute what the plan joins to the lists: the history, the fallback and the trees' scores."""
    options, rules = blend.options, blend.rules
    plan = SqlPlan(blend, fallback_items=_materialize_fallback_items(context.executor, blend))
    if blend.uses_history_counts:
        counts = history.load_history(context.executor, tables)
        if counts is None:
            raise InputError(history.MISSING_HISTORY_MESSAGE)
        counts.validate_size(options.history_pairs or 0)
        plan = replace(plan, history=counts)
    if blend.method.reranks:
        corrections = inference.compute_corrections(
            context, options, tables, blend.active_models, rules
        )
        plan = replace(plan, corrections=corrections)
    return plan
