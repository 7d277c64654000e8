"""Each user's accuracy metrics, from the formulas that the SQL plan runs."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recblend.config.metrics import ACCURACY, DISCOUNT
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
    count_by_run,
    expand_run_indices,
    order_within_runs,
    sort_with_indices,
)


@dataclass(frozen=True)
class Truth:
    """The held-out pairs of a chunk's users."""

    lists: Lists
    #: The gain of each of `lists.pairs`, and one more of 0 for any other pair.
    gains: Floats
    #: Each user's number of relevant items.
    relevant_counts: Ints

    @classmethod
    def from_lists(cls, lists: Lists) -> "Truth":
        """Read a table with a `gain` column. Without one, every pair has a gain of 1."""
        row_gains = lists.columns.get("gain", np.ones(lists.row_count))
        gains = lists.pairs.reduce_values(np.maximum, row_gains)
        return cls(lists, np.append(gains, 0), count_by_run(gains > 0, lists.count_pairs_by_user()))

    def get_gains(self, pair_keys: Ints) -> Floats:
        """Return the gain of each pair."""
        return self.gains[self.lists.pairs.find_keys(pair_keys)]

    def compute_ideal_dcg(self, k: int) -> Array:
        """Return the highest DCG that k items can reach, for each user."""
        counts = self.lists.count_pairs_by_user()
        users, ranks = expand_run_indices(counts), concatenate_ranges(1, counts)
        gains = self.gains[order_within_runs(users, -self.gains[:-1], ranks)]
        values = gains * evaluate_formula(DISCOUNT, {"rank": ranks})
        return np.bincount(users, np.where(ranks <= k, values, 0), len(counts))


def score_hits(
    name: str,
    k: int,
    shape: tuple[int, ...],
    *,
    list_indices: Ints,
    ranks: Ints,
    gains: Floats,
    relevant_counts: Ints,
    get_ideal_dcg: Callable[[], Floats],
) -> Floats:
    """Return a metric for lists of `shape`, whose last axis is the user.

    Each hit has a flat index into `shape`, a rank of at most `k` and a gain, in any order.
    """

    def number_hits() -> Ints:
        order = sort_with_indices(list_indices * (k + 1) + ranks, list_count * (k + 1))[1]
        numbers = np.empty(len(order), np.int64)
        numbers[order] = concatenate_ranges(1, np.bincount(list_indices))
        return numbers

    metric, list_count = ACCURACY[name], math.prod(shape)
    values = evaluate_formula(
        metric.hit_value, LazyColumns({"nth": number_hits}, rank=ranks, gain=gains)
    )
    totals = np.bincount(list_indices, np.broadcast_to(values, ranks.shape), list_count)
    by_user = LazyColumns(
        {f"ideal{k}": get_ideal_dcg}, relevant=relevant_counts, total=totals.reshape(shape)
    )
    divisor = metric.divisor.format(k=k)
    return evaluate_formula(f"if({divisor} > 0, total / ({divisor}), 0.0)", by_user)


def compute_accuracy(
    name: str, k: int, lists: Lists, hits: Ints, gains: Floats, truth: Truth
) -> Floats:
    """Return a metric by table and user. `hits` are the relevant rows of ranked `lists`."""
    ranks = lists.ranks[hits]
    is_counted = ranks <= k
    return score_hits(
        name,
        k,
        lists.lengths.shape,
        list_indices=np.searchsorted(np.cumsum(lists.lengths), hits[is_counted], "right"),
        ranks=ranks[is_counted],
        gains=gains[is_counted],
        relevant_counts=truth.relevant_counts,
        get_ideal_dcg=lambda: truth.compute_ideal_dcg(k),
    )


@dataclass(frozen=True)
class MetricKernel:
    """Scores every model for every user of the truth."""

    model_inputs: Sequence[int]
    truth_input: int
    row_filter: RowFilter
    #: Each output column's metric and cut-off.
    metrics: Mapping[str, tuple[str, int]]

    def __call__(self, partition: UserPartition) -> tuple[pa.Table, None]:
        """Return `user, model, listed` and a column for each metric."""
        depth, chunk_columns = max(k for _, k in self.metrics.values()), []
        for chunk, lists, _ in self.row_filter.iterate_lists(partition, self.model_inputs):
            lists, truth = (
                lists.rank_items(depth),
                Truth.from_lists(chunk.get_lists([self.truth_input])),
            )
            gains = np.empty(lists.row_count)
            gains[lists.pairs.rows] = truth.get_gains(lists.pairs.keys)[lists.pairs.pair_indices]
            hits = np.flatnonzero(gains > 0)
            models, users = np.meshgrid(*map(np.arange, lists.lengths.shape), indexing="ij")
            columns: dict[str, Array] = {
                "user": users + chunk.first_user,
                "model": models,
                "listed": lists.lengths,
            }
            for column, (name, k) in self.metrics.items():
                columns[column] = compute_accuracy(name, k, lists, hits, gains[hits], truth)
            is_judged = chunk.has_user[self.truth_input]
            chunk_columns.append([values.T[is_judged].ravel() for values in columns.values()])
        user_codes, *others = map(np.concatenate, zip(*chunk_columns, strict=True))
        arrays = [partition.users.decode_ids(user_codes), *map(view_as_arrow, others)]
        return pa.Table.from_arrays(arrays, ["user", "model", "listed", *self.metrics]), None
