"""The blend of the vectorized plan: points, their combination by item, and each user's top k."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from recblend.kernels.arrow import view_as_arrow
from recblend.kernels.filters import RowFilter
from recblend.kernels.formulas import LazyColumns, evaluate_formula
from recblend.kernels.lists import Lists
from recblend.kernels.partitions import UserPartition
from recblend.kernels.ragged import (
    Array,
    Floats,
    Ints,
    concatenate_ranges,
    expand_run_indices,
    order_within_runs,
)
from recblend.kernels.top_k import select_top_k


@dataclass(frozen=True)
class FusionKernel:
    """One blend. Its formulas are those that the SQL plan runs."""

    #: The inputs with lists: the models that have `weights`, the other models, and any fallback.
    list_inputs: Sequence[int]
    model_count: int
    weights: Sequence[float]
    row_filter: RowFilter
    depth: int | None
    k: int
    #: Pairs of formulas for an index into a model's `learned` numbers, and for their factor.
    #: Without `learned`, the one factor is the points.
    terms: Sequence[tuple[str, str]]
    learned: Sequence[Sequence[float]]
    combiner: str
    #: Rounds a `value`, given the `magnitude` of the item's points.
    rounding: str
    explain: bool

    def __call__(self, partition: UserPartition) -> tuple[pa.Table, Counter[str]]:
        """Return the blended rows, and the counts of the summary."""
        counts: Counter[str] = Counter()
        chunk_columns = []
        for chunk, lists, broken in self.row_filter.iterate_lists(partition, self.list_inputs):
            counts.update({rule: int(n[: self.model_count].sum()) for rule, n in broken.items()})
            columns = self._blend_lists(lists, counts)
            chunk_columns.append(columns | {"user": columns["user"] + chunk.first_user})
        columns = {n: np.concatenate([part[n] for part in chunk_columns]) for n in chunk_columns[0]}
        arrays = [
            partition.users.decode_ids(columns.pop("user")),
            partition.items.decode_ids(columns.pop("item")),
            *(
                view_as_arrow(values, values > 0 if name.startswith("model_rank") else None)
                for name, values in columns.items()
            ),
        ]
        return pa.Table.from_arrays(arrays, ["user", "item", *columns]), counts

    def _blend_lists(self, lists: Lists, counts: Counter[str]) -> dict[str, Array]:
        depths = np.full(len(self.list_inputs), lists.row_count)
        depths[: self.model_count] = self.depth or lists.row_count
        lists = lists.rank_items(depths)
        items = self._aggregate_items(lists)
        scores = self._round_values(evaluate_formula(self.combiner, items), items)
        if len(self.list_inputs) > len(self.weights):
            scores = np.where(items["votes"] > 0, scores, -np.inf)
        pairs = lists.pairs
        top, lengths = select_top_k(scores, pairs.first_rows, lists.count_pairs_by_user(), self.k)

        row_counts = pairs.row_counts[top]
        rows = pairs.rows[concatenate_ranges(pairs.starts[top], row_counts)]
        picks, models = expand_run_indices(row_counts), lists.table_indices[rows]
        votes = np.bincount(picks[models < len(self.weights)], minlength=len(top))
        columns = {
            "user": expand_run_indices(lengths),
            "item": lists.columns["item"][pairs.first_rows[top]],
            "rank": concatenate_ranges(1, lengths).astype(np.int32),
            "score": np.where(votes > 0, scores[top], 0.0),
            "votes": votes.astype(np.int32),
        }
        for model in range(self.model_count) if self.explain else ():
            model_picks, model_rows = picks[models == model], rows[models == model]
            ranks, points = np.zeros(len(top), np.int32), np.zeros(len(pairs.keys))
            ranks[model_picks] = lists.ranks[model_rows]
            if model < len(self.weights):
                points[top[model_picks]] = self.weights[model] * items["points"][model_rows]
            columns[f"model_rank{model}"] = ranks
            columns[f"model_points{model}"] = self._round_values(points, items)[top]
        counts.update(rows=len(top), users=int((lengths > 0).sum()))
        counts.update(full=int((lengths == self.k).sum()))
        for name, values in (("votes", votes), ("listed", models)):
            counts.update({f"{name}{i}": n for i, n in enumerate(np.bincount(values).tolist())})
        return columns

    def _round_values(self, values: Floats, items: LazyColumns) -> Floats:
        variables = LazyColumns({"magnitude": lambda: items["magnitude"]}, value=values)
        return evaluate_formula(self.rounding, variables)

    def _aggregate_items(self, lists: Lists) -> LazyColumns:
        """Return a combiner's variables: each row's weight and points, and the aggregates."""
        pairs = lists.pairs
        weights = np.zeros((len(self.list_inputs), 1))
        weights[: len(self.weights), 0] = self.weights
        # The rows of the models that vote come first. Aggregates skip the others, as nulls in SQL.
        voting_rows = int(lists.lengths[: len(self.weights)].sum())

        def fill_other_rows(values: Any, neutral: float) -> Floats:
            values = np.broadcast_to(values, lists.row_count)
            if voting_rows == lists.row_count:
                return values
            return np.append(values[:voting_rows], np.full(lists.row_count - voting_rows, neutral))

        def compute_sum(values: Any) -> Floats:
            return pairs.sum_values(fill_other_rows(values, 0))

        @cache
        def count_votes() -> Floats:
            return compute_sum(1.0)

        def compute_median(values: Floats) -> Floats:
            values = fill_other_rows(values, np.inf)[pairs.rows]
            values = values[order_within_runs(pairs.pair_indices, values, pairs.rows)]
            votes: Ints = np.maximum(count_votes(), 1).astype(np.int64)
            return (values[pairs.starts + (votes - 1) // 2] + values[pairs.starts + votes // 2]) / 2

        return LazyColumns(
            {"votes": count_votes, "magnitude": "sum(abs(weight * points))"},
            weight=lists.expand_by_list(weights) if len(set(self.weights)) > 1 else self.weights[0],
            points=np.broadcast_to(self._compute_points(lists), lists.row_count),
            sum=compute_sum,
            count=lambda _: count_votes(),
            avg=lambda values: compute_sum(values) / count_votes(),
            min=lambda values: pairs.reduce_values(np.minimum, fill_other_rows(values, np.inf)),
            max=lambda values: pairs.reduce_values(np.maximum, fill_other_rows(values, -np.inf)),
            median=compute_median,
        )

    def _compute_points(self, lists: Lists) -> Any:
        columns: Mapping[str, Any] = lists.get_formula_columns()
        if not self.learned:
            return evaluate_formula(self.terms[0][1], columns)
        width = max(map(len, self.learned))
        numbers = np.zeros((len(self.list_inputs), width + 1))  # 0 past a model's last number
        for model, learned in enumerate(self.learned):
            numbers[model, : len(learned)] = learned
        return sum(
            numbers[
                lists.table_indices, np.minimum(evaluate_formula(index, columns), width).astype(int)
            ]
            * evaluate_formula(factor, columns)
            for index, factor in self.terms
        )
