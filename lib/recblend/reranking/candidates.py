"""`candidates`: every user's candidate items with their features, for a reranker to learn from."""

from typing import NotRequired, cast

import pyarrow as pa

from recblend.backends import types
from recblend.backends.protocols import Executor, ResultRows
from recblend.config.reranking import CandidateOptions
from recblend.context import RunContext, RunResult, RunSummary
from recblend.plan import Relation, build_query
from recblend.ranking import lists, truth
from recblend.reranking import inference
from recblend.reranking.features import Candidates
from recblend.retrieval.models import add_sources
from recblend.tables import specs
from recblend.tables.table import build_output_schema


class CandidatesSummary(RunSummary):
    """What `candidates --json` prints."""

    rows: int
    users: int
    features: list[str]
    #: With a truth: its relevant pairs, and those of them that are candidates.
    truth_pairs: NotRequired[int]
    positives: NotRequired[int]
    truth_in_seen: NotRequired[int]
    truth_in_history: NotRequired[int]


def get_table_specs(options: CandidateOptions) -> dict[str, specs.TableSpec]:
    """Return the spec of each option's table."""
    return {"inputs": specs.MODEL, "truth": specs.TRUTH, **inference.get_table_specs(options)}


def run_candidates(context: RunContext, options: CandidateOptions) -> RunResult[CandidatesSummary]:
    """Return the candidates as the table `rows`."""
    executor, tables = context.executor, context.validate_tables()
    tables.validate_model_ids()
    counts = truth.validate_seen(executor, tables)
    counts |= truth.validate_history(executor, tables, options.max_truth_in_history)
    context.report_step("Computing features")
    tables = add_sources(executor, options, tables, k=options.depth or 0)
    models = tables["inputs"]
    candidates = Candidates(
        executor,
        models,
        lists.remove_pairs(lists.union_models(models), tables["seen"]),
        inference.load_feature_sources(context, options, tables),
        scored=[model.has_column("score") for model in models],
        depth=options.depth,
    )
    rows, columns = candidates.select_rows(), dict(candidates.columns)
    if truth_table := tables.get_single("truth"):
        gains = truth.select_gains(truth_table)
        rows, columns["label"] = truth.add_gain(rows, gains), "if(gain > 0, 1, 0)"
        if context.needs_summary:
            labelled = truth.add_gain(candidates.shortlist, gains)
            counts["positives"] = _count_relevant(executor, labelled)
            counts["truth_pairs"] = _count_relevant(executor, gains)
    integers = ["votes", "points", "blend_place", "label", *(f"{m.name}_rank" for m in models)]
    data_types = dict.fromkeys(integers, pa.int32())
    data_types |= dict.fromkeys(candidates.text_features, pa.string())
    fields = [pa.field(name, data_types.get(name, pa.float64())) for name in columns]
    selected = (
        f"cast({columns[field.name]} as {types.to_sql_type(field.type)}) as x{index}"
        for index, field in enumerate(fields)
    )
    rows = build_query(f"select user, item, {', '.join(selected)} from $rows", rows=rows)
    schema = build_output_schema([*map(models[0].get_field, ("user", "item")), *fields])
    result = ResultRows(
        rows if context.returns_lazy else executor.materialize_by_user(rows),
        schema,
        candidates.row_count,
        order=(0, 2 + list(columns).index("blend_place")),
    )
    summary = {
        "rows": candidates.row_count,
        "users": candidates.user_count,
        "features": list(candidates.columns),
        **counts,
        **context.summarize_run(tables),
    }
    return RunResult(cast(CandidatesSummary, summary), {"rows": result})


def _count_relevant(executor: Executor, rows: Relation) -> int:
    count = build_query("select count(*) as n from $rows where gain > 0", rows=rows)
    return int(executor.collect_row(count)["n"])
