"""Means over users, with their intervals and the paired tests between tables."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NotRequired, TypedDict

import pyarrow as pa

from recblend import sql
from recblend.backends.protocols import Executor, ResultRows
from recblend.config.metrics import FROM_HISTORY, OVER_ITEMS
from recblend.evaluation import significance, user_metrics
from recblend.evaluation.user_metrics import Metric
from recblend.plan import Relation, build_query
from recblend.ranking.rules import Rules
from recblend.tables.table import Table, build_output_schema, union_tables

#: One table's row of `user_metrics.compute_moments`.
Moments = dict[str, Any]


class PairedTest(TypedDict):
    """One table's lead over the first, in one metric."""

    difference: float
    low: float
    high: float
    wins: int
    ties: int
    losses: int
    p: float
    p_corrected: NotRequired[float]


class MetricSummary(TypedDict):
    """The metrics of one group of users, by table and metric."""

    users: int
    users_without_list: dict[str, int]
    metrics: dict[str, dict[str, float]]
    intervals: dict[str, dict[str, list[float]]]
    against_first: dict[str, dict[str, PairedTest]]


@dataclass(frozen=True)
class Evaluator:
    """Summarizes each user's metrics for some tables and one truth."""

    executor: Executor
    tables: Sequence[Table]
    truth: Table
    metrics: Sequence[Metric]
    #: The materialized rows of `user_metrics.compute_user_metrics`.
    user_rows: Relation
    #: For metrics over items: the ranked lists, and the catalog if there is one.
    top: Relation | None = None
    catalog: Table | None = None

    @property
    def _user_metrics(self) -> list[Metric]:
        return [metric for metric in self.metrics if metric.name not in OVER_ITEMS]

    def select_user_metrics(self) -> ResultRows:
        """Return each truth user's metrics for each table."""
        name = sql.select_by_index("model", [sql.quote_literal(t.name) for t in self.tables])
        columns = "".join(f", {metric.column}" for metric in self._user_metrics)
        rows = build_query(f"select user, {name} as model{columns} from $rows", rows=self.user_rows)
        fields = [self.truth.get_field("user"), ("model", pa.string())]
        fields += [(str(metric), pa.float64()) for metric in self._user_metrics]
        row_count = self.truth.user_count * len(self.tables)
        return ResultRows(rows, build_output_schema(fields, ["user"]), row_count)

    def summarize_users(self) -> MetricSummary:
        """Return the metrics of all users together."""
        return self.summarize_segments(None)[""]

    def summarize_segments(self, segments: Relation | None) -> dict[str, MetricSummary]:
        """Return the metrics of each group, given each truth user's `segment`."""

        def add_segment(rows: Relation) -> Relation:
            if segments is None:
                return build_query("select *, '' as segment from $rows", rows=rows)
            join = "select a.*, segment from $rows a join $segments b on a.user = b.user"
            return build_query(join, rows=rows, segments=segments)

        moments: dict[str, dict[int, Moments]] = defaultdict(dict)
        rows = user_metrics.compute_moments(add_segment(self.user_rows), self._user_metrics)
        for row in self.executor.collect_rows(rows):
            moments[row["segment"]][row["model"]] = row
        for metric in (metric for metric in self.metrics if metric.name in OVER_ITEMS):
            assert self.top is not None
            top = add_segment(Rules(catalog=self.catalog).filter_eligible(self.top))
            rows = user_metrics.compute_item_metric(top, metric, self._item_count)
            for row in self.executor.collect_rows(rows):
                moments[row["segment"]][row["model"]][f"{metric.column}_mean"] = row["value"]
        return {segment: self._summarize_moments(rows) for segment, rows in moments.items()}

    @cached_property
    def _item_count(self) -> int:
        items = union_tables([self.catalog] if self.catalog else [*self.tables, self.truth], "item")
        count = build_query("select count(distinct item) as n from $items", items=items)
        return int(self.executor.collect_row(count)["n"])

    def _summarize_moments(self, by_index: Mapping[int, Moments]) -> MetricSummary:
        rows = {table.name: by_index[index] for index, table in enumerate(self.tables)}
        tests = {
            name: {str(m): _compute_paired_test(row, m.column) for m in self._user_metrics}
            for name, row in list(rows.items())[1:]
        }
        all_tests = [test for by_metric in tests.values() for test in by_metric.values()]
        corrected = significance.apply_holm_correction([test["p"] for test in all_tests])
        for test, p_value in zip(all_tests, corrected, strict=True):
            test["p_corrected"] = p_value
        return {
            "users": by_index[0]["users"],
            "users_without_list": {name: r["users"] - r["listed"] for name, r in rows.items()},
            "metrics": {
                name: {str(m): row.get(f"{m.column}_mean") or 0.0 for m in self.metrics}
                for name, row in rows.items()
            },
            "intervals": {
                name: {str(m): _compute_interval(row, m) for m in self._user_metrics}
                for name, row in rows.items()
            },
            "against_first": tests,
        }


def _get_moments(row: Moments, column: str) -> tuple[float, float | None, int]:
    return row[f"{column}_mean"] or 0.0, row[f"{column}_sd"], row[f"{column}_n"]


def _compute_interval(row: Moments, metric: Metric) -> list[float]:
    mean, deviation, count = _get_moments(row, metric.column)
    low, high = significance.compute_interval(mean, deviation, count)
    return [max(low, 0.0), max(high, mean) if metric.name in FROM_HISTORY else min(high, 1.0)]


def _compute_paired_test(row: Moments, column: str) -> PairedTest:
    mean, deviation, count = _get_moments(row, f"{column}_lead")
    wins, losses = row[f"{column}_wins"], row[f"{column}_losses"]
    low, high = significance.compute_interval(mean, deviation, count)
    return {
        "difference": mean,
        "low": low,
        "high": high,
        "wins": wins,
        "ties": count - wins - losses,
        "losses": losses,
        "p": significance.compute_p_value(mean, deviation, count),
    }
