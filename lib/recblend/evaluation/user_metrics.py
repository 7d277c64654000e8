"""The table of metrics, applied to ranked lists."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from recblend import sql
from recblend.backends.protocols import Executor
from recblend.config.metrics import ACCURACY, FROM_CATALOG, FROM_HISTORY, OVER_ITEMS
from recblend.context import Plan
from recblend.kernels.metrics import MetricKernel
from recblend.plan import Relation, build_query
from recblend.ranking import kernel_inputs, lists, truth
from recblend.ranking.history import History
from recblend.ranking.rules import Rules
from recblend.tables.table import Table
from recblend.tables.vectorized import KernelInputs, KernelStep


@dataclass(frozen=True)
class Metric:
    """A metric at a cut-off."""

    name: str
    k: int

    def __str__(self) -> str:
        return f"{self.name}@{self.k}"

    @property
    def column(self) -> str:
        """Its name in a plan."""
        return f"{self.name}_{self.k}"


def build_step(
    executor: Executor,
    models: Sequence[Table],
    truth_table: Table,
    seen: Sequence[Table],
    metrics: Sequence[Metric],
) -> KernelStep:
    """Return the kernel that computes the rows of `compute_user_metrics` for accuracy metrics."""
    inputs = KernelInputs()
    kernel = MetricKernel(
        kernel_inputs.add_ranked_tables(inputs, models, with_scores=False),
        kernel_inputs.add_truth(inputs, truth_table),
        kernel_inputs.build_row_filter(executor, inputs, Rules(seen)),
        {metric.column: (metric.name, metric.k) for metric in metrics},
    )
    keys = (
        kernel_inputs.get_id_field(truth_table, "user"),
        ("model", pa.int32()),
        ("listed", pa.bool_()),
    )
    return KernelStep(
        inputs, kernel, pa.schema([*keys, *((m.column, pa.float64()) for m in metrics)])
    )


def select_accuracy(
    executor: Executor,
    plan: Plan,
    models: Sequence[Table],
    truth_table: Table,
    seen: Sequence[Table],
    metrics: Sequence[Metric],
) -> Relation:
    """Return `compute_user_metrics` for accuracy metrics and validated tables, by either plan."""
    if plan == "vectorized":
        return build_step(executor, models, truth_table, seen, metrics).build_relation()
    top = lists.rank_tables(models, seen, max(metric.k for metric in metrics))
    return compute_user_metrics(top, len(models), truth_table, metrics)


def compute_user_metrics(
    top: Relation,
    model_count: int,
    truth_table: Table,
    metrics: Sequence[Metric],
    history: History | None = None,
    catalog: Table | None = None,
) -> Relation:
    """Return `user, model, listed` and each metric, for every user of the truth and every model.

    A user without a list scores 0 in accuracy, and has no other metrics.
    """
    pairs, accuracy = truth.select_gains(truth_table), [m for m in metrics if m.name in ACCURACY]
    users = build_query(
        f"select *, explode(sequence(0, {model_count - 1})) as model from $users",
        users=truth.aggregate_users(pairs, {m.k for m in accuracy}),
    )
    columns = [
        sql.divide_or_zero(f"coalesce({m.column}, 0)", ACCURACY[m.name].divisor.format(k=m.k))
        + f" as {m.column}"
        for m in accuracy
    ]
    listed = ", ".join(
        ["a.user", "cast(a.model as int) as model", "b.user is not null as listed", *columns]
    )
    same_list = "on a.user = b.user and a.model = b.model"
    scores = build_query(
        f"select {listed} from $users a left join $sums b {same_list}",
        users=users,
        sums=_sum_hits(truth.add_gain(top, pairs), accuracy),
    )
    for metric in (m for m in metrics if m.name in FROM_HISTORY | FROM_CATALOG):
        scores = build_query(
            f"select a.*, {metric.column} from $scores a left join $more b {same_list}",
            scores=scores,
            more=_compute_list_metric(top, metric, history, catalog),
        )
    return scores


def _sum_hits(rows: Relation, metrics: Sequence[Metric]) -> Relation:
    """Sum the values of each list's hits. Its first row stays too, to show that there is a list."""
    hits = build_query(
        """select *, count(if(gain > 0, 1, null))
            over (partition by user, model order by rank rows unbounded preceding) as nth
        from $rows where gain > 0 or rank = 1""",
        rows=rows,
    )
    sums = "".join(
        f", sum(if(gain > 0 and rank <= {m.k}, {ACCURACY[m.name].hit_value}, 0e0)) as {m.column}"
        for m in metrics
    )
    return build_query(f"select user, model{sums} from $hits group by user, model", hits=hits)


def _compute_list_metric(
    top: Relation, metric: Metric, history: History | None, catalog: Table | None
) -> Relation:
    rows: Relation = build_query(f"select * from $top where rank <= {metric.k}", top=top)
    if metric.name in FROM_HISTORY:
        assert history is not None
        rows = build_query(
            f"""select a.*, coalesce(b.item_user_count, 0) as item_user_count,
                {max(history.users.row_count, 1)} as history_user_count
            from $rows a left join $items b on a.item = b.item""",
            rows=rows,
            items=history.items,
        )
    else:
        earlier = "row_number() over (partition by user, model, segment order by rank) - 1"
        rows = build_query(
            f"select *, if(segment is null, 0, {earlier}) as alike from $rows",
            rows=Rules(catalog=catalog).add_segment(rows),
        )
    formula = (FROM_HISTORY | FROM_CATALOG)[metric.name]
    return build_query(
        f"""select user, model, cast({formula} as double) as {metric.column}
        from $rows group by user, model""",
        rows=rows,
    )


def compute_item_metric(top: Relation, metric: Metric, item_count: int) -> Relation:
    """Return `segment, model, value`, from lists that have their user's `segment`."""
    picks = build_query(
        f"""select segment, model, count(*) as picks, {item_count} as items from $top
        where rank <= {metric.k} group by segment, model, item""",
        top=top,
    )
    # Items that nobody is offered come first in the order, and add nothing.
    nth = "items + 1 - row_number() over (partition by segment, model order by picks desc)"
    return build_query(
        f"""select segment, model, cast({OVER_ITEMS[metric.name]} as double) as value
        from (select *, {nth} as nth from $picks) group by segment, model""",
        picks=picks,
    )


def compute_moments(scores: Relation, metrics: Sequence[Metric]) -> Relation:
    """For each `segment` and model: the moments of each metric, and of its lead over model 0."""
    first = "over (partition by user, segment order by model rows unbounded preceding)"
    leads = "".join(
        f", {m.column} - first_value({m.column}) {first} as {m.column}_lead" for m in metrics
    )
    totals = ["count(*) as users", "count(if(listed, 1, null)) as listed"]
    for column in (metric.column for metric in metrics):
        for name in (column, f"{column}_lead"):
            totals += [
                f"count({name}) as {name}_n",
                f"avg({name}) as {name}_mean",
                f"stddev({name}) as {name}_sd",
            ]
        totals.append(f"count(if({column}_lead > 1e-12, 1, null)) as {column}_wins")
        totals.append(f"count(if({column}_lead < -1e-12, 1, null)) as {column}_losses")
    return build_query(
        f"""select segment, model, {", ".join(totals)} from (select *{leads}
        from $scores) group by segment, model""",
        scores=scores,
    )
