"""`overlap`: compare the models' lists."""

from typing import NotRequired

from recblend.config.evaluation import OverlapOptions
from recblend.context import RunContext, RunResult, RunSummary
from recblend.errors import InputError
from recblend.evaluation import agreement, top_lists
from recblend.ranking.truth import validate_seen
from recblend.tables import specs


class OverlapSummary(RunSummary, agreement.Agreement, agreement.Hits):
    """What `recblend overlap --json` prints."""

    truth_in_seen: NotRequired[int]


def get_table_specs(options: OverlapOptions) -> dict[str, specs.TableSpec]:
    """Return what each option's tables are."""
    return {"inputs": specs.MODEL, "truth": specs.TRUTH, "seen": specs.SEEN}


def run_overlap(context: RunContext, options: OverlapOptions) -> RunResult[OverlapSummary]:
    """Return the overlap of each pair and, with a truth, each model's own hits."""
    plan = context.select_plan(options.plan, None)
    context.report_step("Comparing")
    tables, top = top_lists.validate_and_rank_inputs(context, plan, options.depth)
    tables.validate_model_ids()
    names = [model.name for model in tables["inputs"]]
    if len(names) < 2:
        raise InputError("overlap compares models, so it needs two or more.")
    executor, truth = context.executor, tables.get_single("truth")
    truth_counts = validate_seen(executor, tables)
    hits: agreement.Hits = agreement.summarize_hits(executor, top, names, truth) if truth else {}
    summary: OverlapSummary = {
        **agreement.summarize_agreement(executor, top, names, options.depth, options.persistence),
        **hits,
        **context.summarize_run(tables),
        "plan": plan,
    }
    if count := truth_counts.get("truth_in_seen"):
        summary["truth_in_seen"] = count
    return RunResult(summary)
