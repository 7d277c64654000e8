"""The lists of some users from several tables: filtered, ordered, cut and grouped by item."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recblend.kernels.formulas import LazyColumns
from recblend.kernels.ragged import (
    Array,
    Ints,
    compute_offsets,
    concatenate_ranges,
    count_by_run,
    expand_run_indices,
    mark_run_starts,
    order_within_runs,
    sort_with_indices,
)

#: The statistics that the methods' formulas name. `expand` gives each row its list's value.
_LIST_STATISTICS = {
    "list_low": "min(score)",
    "list_high": "max(score)",
    "list_mean": "sum(x) / list_n",
    "list_sd": "sqrt(sum(centered * centered) / greatest(list_n - 1, 1))",
    **{name: f"expand(list_{name})" for name in ("n", "low", "high", "mean", "sd")},
    "centered": "x - mean",
    # In a constant list the dividends are 0, so any divisor gives x = z = 0.
    "x": "(score - low) / expand(if(list_high > list_low, list_high - list_low, 1))",
    "z": "centered / expand(if(list_sd > 0, list_sd, 1))",
}


@dataclass(frozen=True)
class Pairs:
    """The distinct (user, item) pairs of some lists, in ascending order."""

    #: Each pair's `user * item_count + item`.
    keys: Ints
    #: The indices of the lists' rows, ordered by pair and then by index.
    rows: Ints
    #: Whether each of `rows` is the first of its pair, and where those are.
    is_start: Array
    starts: Ints

    @cached_property
    def pair_indices(self) -> Ints:
        """The pair of each of `rows`."""
        return np.cumsum(self.is_start) - 1

    @cached_property
    def first_rows(self) -> Ints:
        """Each pair's first row, which belongs to the first table that has the pair."""
        return self.rows[self.starts]

    @property
    def row_counts(self) -> Ints:
        """Each pair's number of rows."""
        return np.diff(self.starts, append=len(self.rows))

    def sum_values(self, values: Array) -> Array:
        """Return each pair's sum of a column of the lists."""
        return np.bincount(self.pair_indices, values[self.rows]).astype(np.float64, copy=False)

    def reduce_values(self, function: np.ufunc, values: Array) -> Array:
        """Reduce a column of the lists by pair, with a function such as `np.maximum`."""
        return function.reduceat(values[self.rows], self.starts)

    def find_keys(self, keys: Ints) -> Ints:
        """Return the index of the pair with each of `keys`, or -1."""
        indices = np.searchsorted(self.keys, keys)
        return np.where(np.append(self.keys, -1)[indices] == keys, indices, -1)


@dataclass(frozen=True)
class Lists:
    """Rows in order of table and then of user. Each table and user is one list."""

    #: By table and user.
    lengths: Ints
    item_count: int
    #: `item`, and in ranked tables `key`, which ascends from the best item, and perhaps `score`.
    columns: Mapping[str, Array]

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return len(self.columns["item"])

    def expand_by_list(self, values: Array) -> Array:
        """Return each row's value, from values by table and user or that broadcast to those."""
        return np.repeat(np.broadcast_to(values, self.lengths.shape), self.lengths.ravel())

    @cached_property
    def table_indices(self) -> Array:
        """Each row's table."""
        return np.repeat(np.arange(len(self.lengths), dtype=np.int8), self.lengths.sum(1))

    @cached_property
    def user_indices(self) -> Ints:
        """Each row's user."""
        return self.expand_by_list(np.arange(self.lengths.shape[1]))

    @cached_property
    def ranks(self) -> Ints:
        """Each row's position in its list, from 1."""
        return concatenate_ranges(1, self.lengths.ravel())

    @cached_property
    def pair_keys(self) -> Ints:
        """Each row's `user * item_count + item`."""
        user_keys = np.arange(self.lengths.shape[1]) * self.item_count
        return self.expand_by_list(user_keys) + self.columns["item"]

    @cached_property
    def pairs(self) -> Pairs:
        """The rows grouped by user and item. One sort takes the place of a hash table."""
        keys, rows = sort_with_indices(self.pair_keys, self.lengths.shape[1] * self.item_count)
        is_start = mark_run_starts(keys)
        starts = np.flatnonzero(is_start)
        return Pairs(keys[starts], rows, is_start, starts)

    def count_pairs_by_user(self) -> Ints:
        """Return each user's number of distinct items."""
        user_keys = np.arange(self.lengths.shape[1] + 1) * self.item_count
        return np.diff(np.searchsorted(self.pairs.keys, user_keys))

    def filter_rows(self, mask: Array) -> "Lists":
        """Keep the rows where `mask` is true."""
        if mask.all():
            return self
        return self._take_rows(np.flatnonzero(mask), count_by_run(mask, self.lengths.ravel()))

    def mark_pairs_of(self, other: "Lists") -> Array:
        """Return whether each row's user and item are in `other`, which has the same users."""
        is_shared = np.zeros(len(self.pairs.keys) + 1, bool)
        is_shared[self.pairs.find_keys(np.sort(other.pair_keys))] = True
        mask = np.empty(self.row_count, bool)
        mask[self.pairs.rows] = is_shared[self.pairs.pair_indices]
        return mask

    def rank_items(self, depths: Ints | int | None) -> "Lists":
        """Order each list by key and item, drop its repeats, and cut it to its table's depth."""
        ordered = self.sort_rows()
        top = ordered._cut_lists(depths)
        # A repeat below the depth changes nothing, unless it can have the higher score.
        if (ordered if "score" in self.columns else top)._find_repeats().any():
            return ordered._drop_repeats()._cut_lists(depths)
        return top

    def get_formula_columns(self) -> LazyColumns:
        """Return the columns that the methods' formulas name. The lists must be ranked."""
        lengths = self.lengths.ravel()
        lengths = lengths[lengths > 0]
        starts = compute_offsets(lengths)[:-1]

        return LazyColumns(
            {
                **_LIST_STATISTICS,
                "rank": lambda: self.ranks,
                "score": lambda: (
                    self.columns["score"] if "score" in self.columns else -self.columns["key"]
                ),
            },
            list_n=lengths,
            expand=lambda values: np.repeat(values, lengths),
            min=lambda values: np.minimum.reduceat(values, starts),
            max=lambda values: np.maximum.reduceat(values, starts),
            sum=lambda values: np.add.reduceat(values, starts),
        )

    def _take_rows(self, rows: Ints, lengths: Ints) -> "Lists":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return Lists(lengths.reshape(self.lengths.shape), self.item_count, columns)

    def sort_rows(self) -> "Lists":
        """Order each list by key and item."""
        key, item, lengths = self.columns["key"], self.columns["item"], self.lengths.ravel()
        is_ordered = np.ones(len(key) + 1, bool)
        np.less(key[:-1], key[1:], out=is_ordered[1:-1])
        is_ordered[compute_offsets(lengths)] = True
        rows = np.flatnonzero(~is_ordered)
        if ((key[rows - 1] == key[rows]) & (item[rows - 1] <= item[rows])).all():
            return self
        return self._take_rows(order_within_runs(expand_run_indices(lengths), key, item), lengths)

    def _cut_lists(self, depths: Ints | int | None) -> "Lists":
        if depths is None:
            return self
        lengths = np.minimum(self.lengths, np.reshape(depths, (-1, 1))).ravel()
        if lengths.sum() == self.row_count:
            return self
        starts = compute_offsets(self.lengths.ravel())[:-1]
        return self._take_rows(concatenate_ranges(starts, lengths), lengths)

    def _find_repeats(self) -> Array:
        """Return whether each of `pairs.rows` repeats an item of its own list."""
        return ~(self.pairs.is_start | mark_run_starts(self.table_indices[self.pairs.rows]))

    def _drop_repeats(self) -> "Lists":
        """Keep the first row of a repeated item, with the highest of its scores."""
        rows, starts = self.pairs.rows, np.flatnonzero(~self._find_repeats())
        mask = np.zeros(self.row_count, bool)
        mask[rows[starts]] = True
        if "score" not in self.columns:
            return self.filter_rows(mask)
        score = self.columns["score"].copy()
        score[rows[starts]] = np.maximum.reduceat(score[rows], starts)
        return replace(self, columns={**self.columns, "score": score}).filter_rows(mask)
