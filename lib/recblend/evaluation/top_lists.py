"""Each model's first items as materialized rows of `user, item, model, rank, n`, by either plan."""

from collections.abc import Sequence

import pyarrow as pa

from recblend.backends.protocols import Executor
from recblend.context import Plan, RunContext
from recblend.kernels.top_lists import TopListKernel
from recblend.plan import PartitionByUser, Relation, build_query
from recblend.ranking import kernel_inputs, lists
from recblend.ranking.rules import Rules
from recblend.tables.table import Table
from recblend.tables.validation import ValidatedTables
from recblend.tables.vectorized import KernelInputs, KernelStep, run_kernel, validate_and_run_kernel


def materialize_top_lists(
    executor: Executor,
    tables: Sequence[Table],
    seen: Sequence[Table],
    depth: int,
    plan: Plan = "sql",
) -> PartitionByUser:
    """Rank validated tables."""
    if plan == "vectorized":
        rows = run_kernel(executor, _build_step(executor, tables, seen, depth))[0]
    else:
        top = lists.rank_tables(tables, seen, depth)
        rows = executor.materialize_by_user(
            build_query("select user, item, model, rank, n from $top", top=top)
        )
    return _partition_rows(rows, tables, depth)


def validate_and_rank_inputs(
    context: RunContext, plan: Plan, depth: int
) -> tuple[ValidatedTables, PartitionByUser]:
    """Validate a run's tables, and rank its models."""
    executor = context.executor
    if plan == "sql" or context.returns_lazy:
        tables = context.validate_tables()
        if plan == "sql":
            return tables, materialize_top_lists(executor, tables["inputs"], tables["seen"], depth)
        # A lazy result must be able to compute its rows again after the run.
        step = _build_step(executor, tables["inputs"], tables["seen"], depth)
        rows = executor.materialize(step.build_relation())
    else:
        tables, rows, _ = validate_and_run_kernel(
            executor,
            context.resolve_tables(),
            lambda tables: _build_step(executor, tables["inputs"], tables["seen"], depth),
        )
    return tables, _partition_rows(rows, tables["inputs"], depth)


def _build_step(
    executor: Executor, tables: Sequence[Table], seen: Sequence[Table], depth: int
) -> KernelStep:
    inputs = KernelInputs()
    kernel = TopListKernel(
        kernel_inputs.add_ranked_tables(inputs, tables, with_scores=False),
        kernel_inputs.build_row_filter(executor, inputs, Rules(seen)),
        depth,
    )
    ids = [kernel_inputs.get_id_field(tables[0], role) for role in ("user", "item")]
    return KernelStep(
        inputs, kernel, pa.schema([*ids, *((name, pa.int32()) for name in ("model", "rank", "n"))])
    )


def _partition_rows(rows: Relation, tables: Sequence[Table], depth: int) -> PartitionByUser:
    return PartitionByUser(rows, sum(min(t.row_count, t.user_count * depth) for t in tables))
