"""The inputs of the kernel that applies caps, pins, boosts and quotas to a plan's candidates."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from recblend.backends.protocols import Executor
from recblend.fusion.blend import Blend
from recblend.kernels.arrow import join_chunks, view_as_numpy
from recblend.kernels.candidates import CandidateKernel
from recblend.kernels.filters import RowFilter
from recblend.kernels.greedy import Caps
from recblend.kernels.rules import ItemValues, RuleKernel, SharedFallback
from recblend.kernels.runs import UserRuns
from recblend.plan import Relation, UserInput, build_query, union_all
from recblend.ranking import lists
from recblend.ranking.kernel_inputs import build_row_filter, get_id_field
from recblend.tables.table import Table
from recblend.tables.vectorized import KernelInputs, KernelStep, build_kernel_schema


def build_output_schema(blend: Blend) -> pa.Schema:
    """Return the types of `blend.columns`."""

    def get_type(name: str) -> pa.DataType:
        if name == "rule":
            return pa.string()
        return pa.float64() if name == "score" or "points" in name else pa.int32()

    ids = [get_id_field(blend.models[0], role) for role in ("user", "item")]
    return pa.schema([*ids, *((name, get_type(name)) for name in blend.columns[2:])])


def build_step_after_sql(executor: Executor, blend: Blend, candidates: Relation) -> KernelStep:
    """Return the step for the rows of `SqlPlan.select_top`, which are not cut to k."""
    inputs, first = KernelInputs(), blend.models[0]
    numbers = ["score", "votes", "listed", *blend.explain_columns]
    values = ", ".join(f"cast(coalesce({name}, 0) as double) as {name}" for name in numbers)
    rows = build_query(
        f"select user, item, cast(rank as double) as key, {values} from $rows", rows=candidates
    )
    index = inputs.add_rows(rows, first, ["key", *numbers])
    # Without an estimate, Spark would compute the candidates once more to count them.
    row_count = sum(model.row_count for model in blend.models)
    inputs.inputs[index] = replace(inputs.inputs[index], row_count=row_count)
    default_users = []
    if not blend.rules.users:
        users = blend.rules.select_target_users(blend.models).source
        users = build_query("select distinct user from $users", users=users)
        user_count = max(model.user_count for model in blend.models)
        default_users.append(_add_user_rows(inputs, users, first, user_count))
    row_filter = build_row_filter(executor, inputs, blend.rules, default_users)
    return build_step(executor, blend, inputs, index, row_filter)


def build_step(
    executor: Executor,
    blend: Blend,
    inputs: KernelInputs,
    candidates: CandidateKernel | int,
    row_filter: RowFilter,
) -> KernelStep:
    """Add the rules' tables to `inputs`, and return the kernel that computes `blend.columns`."""
    indices = {model.name: index for index, model in enumerate(blend.models)}
    capped_items, caps = _collect_caps(executor, blend)
    kernel = RuleKernel(
        k=blend.options.k,
        model_count=len(blend.models),
        candidates=candidates,
        row_filter=row_filter,
        target_user_inputs=row_filter.target_user_inputs
        or [inputs.table_indices[model] for model in blend.models],
        pins=_add_values(executor, blend, inputs, blend.pins, "rank"),
        boosts=_add_values(executor, blend, inputs, blend.boosts, "boost"),
        quotas={indices[name]: count for name, count in blend.options.min_from.items()},
        caps=caps,
        capped_items=capped_items,
        fallback=_collect_fallback(executor, blend, inputs),
        columns=blend.columns[3:],
    )
    return KernelStep(inputs, kernel, build_output_schema(blend))


def _add_values(
    executor: Executor, blend: Blend, inputs: KernelInputs, table: Table | None, column: str
) -> ItemValues | int:
    """Add a table that has users to `inputs`, or collect one that has none."""
    if table is None:
        return ItemValues(_make_empty_items(blend), np.zeros(0))
    if table.has_column("user"):
        return inputs.add_table(table, {"value": column})
    rows = executor.collect_table(table.select(f"distinct item, {column} as value"))
    return ItemValues(_get_items(blend, rows), view_as_numpy(join_chunks(rows["value"])))


def _collect_caps(executor: Executor, blend: Blend) -> tuple[pa.Array, Caps]:
    """Return the items that have a value in a capped column, and their values."""
    zero = np.zeros(1, np.int64)
    if not blend.cap_segments:
        return _make_empty_items(blend), Caps(zero, zero, zero[:0], zero[:0], zero[:0])
    parts = (
        build_query(
            f"select item, {index} as cap, '{index}:' || segment as value from $rows", rows=rows
        )
        for index, rows in enumerate(blend.cap_segments)
    )
    rows = executor.collect_table(
        build_query(
            "select * from $rows where item is not null order by item", rows=union_all(parts)
        )
    )
    runs = UserRuns.from_columns(_get_items(blend, rows), {})
    encoded = join_chunks(rows["value"]).dictionary_encode()
    values = view_as_numpy(encoded.indices).astype(np.int64)
    columns = np.zeros(len(encoded.dictionary), np.int64)
    columns[values] = view_as_numpy(join_chunks(rows["cap"]))
    limits, lengths = np.array([*blend.options.max_per.values()]), np.append(runs.lengths, 0)
    return runs.users, Caps(np.cumsum(lengths) - lengths, lengths, values, limits[columns], columns)


def _collect_fallback(executor: Executor, blend: Blend, inputs: KernelInputs) -> SharedFallback:
    """Collect the fallback, unless it is among the candidates already."""
    rules = blend.rules
    if not rules.fallback or rules.fallback.has_column("user") or blend.expands_fallback:
        return SharedFallback(_make_empty_items(blend), np.zeros(1, np.int64), None)
    items = rules.select_eligible_fallback()
    order = f"audience, key, {lists.build_item_order(rules.fallback)}"
    rows = executor.collect_table(
        build_query(f"select audience, item from $items order by {order}", items=items)
    )
    if not (len(rows) and rules.users and rules.has_segment_fallback):
        return SharedFallback(_get_items(blend, rows), np.array([len(rows)]), None)
    segments = build_query(
        """select audience, cast(row_number() over (order by audience) - 1 as double) as segment
        from (select distinct audience from $items)""",
        items=items,
    )
    users = build_query(
        """select user, min(b.segment) as segment
        from $users a join $segments b on coalesce(a.segment, '') = b.audience group by user""",
        users=rules.users.rows,
        segments=segments,
    )
    return SharedFallback(
        _get_items(blend, rows),
        UserRuns.from_columns(join_chunks(rows["audience"]), {}).lengths,
        _add_user_rows(inputs, users, rules.users, rules.users.row_count, "segment"),
    )


def _add_user_rows(
    inputs: KernelInputs, rows: Relation, like: Table, row_count: int, *numbers: str
) -> int:
    """Add computed rows that have a `user` and no item."""
    rows = build_query("select *, user is null as is_invalid from $rows", rows=rows)
    schema = build_kernel_schema(replace(like, columns=["user"]), numbers)
    inputs.inputs.append(UserInput(rows, schema, row_count=row_count))
    return len(inputs.inputs) - 1


def _make_empty_items(blend: Blend) -> pa.Array:
    return pa.nulls(0, build_kernel_schema(blend.models[0], ()).field("item").type)


def _get_items(blend: Blend, rows: pa.Table) -> pa.Array:
    return join_chunks(rows["item"].cast(_make_empty_items(blend).type))
