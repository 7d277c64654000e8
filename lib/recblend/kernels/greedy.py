"""Boosts and greedy selection under caps, for many users at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recblend.kernels.ragged import (
    Array,
    Floats,
    Ints,
    compute_offsets,
    concatenate_ranges,
    expand_run_indices,
    mark_run_starts,
    order_within_runs,
)

#: A step tests about this many or more candidates, so that a few long lists take few steps.
MIN_STEP_CANDIDATES = 256
#: Quotients are compared at about 12 digits, so that 3 / 0.3 ties with 10.
_MANTISSA_SCALE = 2.0**40


@dataclass(frozen=True)
class Caps:
    """Each item's values in the capped columns. The values of all columns are numbered together."""

    #: By item: where its values start in `values`, and their number.
    starts: Ints
    lengths: Ints
    values: Ints
    #: By value: the maximum number of items in one list, and the index of its column.
    limits: Ints
    columns: Ints

    def expand_values(self, items: Ints) -> tuple[Ints, Ints]:
        """Return the values of `items`, each after the index into `items` that it belongs to."""
        lengths = self.lengths[items]
        values = self.values[concatenate_ranges(self.starts[items], lengths)]
        return expand_run_indices(lengths), values

    def list_covering_values(self, items: Ints) -> list[Ints]:
        """Return the distinct values of `items` in each column where all of them have a value."""
        indices, values = self.expand_values(items)
        masks = (
            self.columns[values] == column for column in range(self.columns.max(initial=-1) + 1)
        )
        return [np.unique(values[m]) for m in masks if len(np.unique(indices[m])) == len(items)]


class Selection:
    """The state of some users' lists while items are added to them."""

    def __init__(self, caps: Caps, user_count: int, k: int) -> None:
        self._caps = caps
        self._value_counts = np.zeros((user_count, len(caps.limits)), np.int16)
        #: Each list's number of free ranks.
        self.free_counts = np.full(user_count, k)

    def add_items(self, users: Ints, items: Ints) -> None:
        """Add items, whether or not they fit the caps."""
        indices, values = self._caps.expand_values(items)
        cells = users[indices] * len(self._caps.limits) + values
        np.add.at(self._value_counts.reshape(-1), cells, np.int16(1))
        np.subtract.at(self.free_counts, users, 1)

    def take_items(self, items: Ints, lengths: Ints, max_counts: Ints | int) -> Ints:
        """Go down each user's `items`, and add up to `max_counts` of those that fit the caps.

        Return their indices, in ascending order.
        """
        offsets, remaining = compute_offsets(lengths), np.minimum(max_counts, self.free_counts)
        starts, ends, is_taken = offsets[:-1].copy(), offsets[1:], np.zeros(len(items), bool)
        while len(users := np.flatnonzero((remaining > 0) & (starts < ends))):
            widths = np.minimum(ends[users] - starts[users], 1 + MIN_STEP_CANDIDATES // len(users))
            rows, row_users = concatenate_ranges(starts[users], widths), np.repeat(users, widths)
            fitting = np.flatnonzero(self._mark_fitting(row_users, items[rows]))
            first = fitting[mark_run_starts(row_users[fitting])]
            starts[users] += widths
            rows, users = rows[first], row_users[first]
            starts[users], is_taken[rows] = rows + 1, True
            remaining[users] -= 1
            self.add_items(users, items[rows])
        return np.flatnonzero(is_taken)

    def mark_closed_lists(self, value_sets: Sequence[Ints]) -> Array:
        """Return whether each list is full, or is at the cap of all values in one of the sets."""
        is_closed = self.free_counts == 0
        for values in value_sets:
            users = np.flatnonzero(~is_closed)
            counts = self._value_counts[np.ix_(users, values)]
            is_closed[users] = (counts >= self._caps.limits[values]).all(1)
        return is_closed

    def _mark_fitting(self, users: Ints, items: Ints) -> Array:
        indices, values = self._caps.expand_values(items)
        is_capped = self._value_counts[users[indices], values] >= self._caps.limits[values]
        fits = np.ones(len(items), bool)
        fits[indices[is_capped]] = False
        return fits


def order_by_boosted_rank(lengths: Ints, boosted_rows: Ints, boosts: Floats) -> Ints:
    """Return the order of the lists' rows by rank / boost, and then by rank.

    Only the ascending `boosted_rows` are sorted. They are then merged with the other rows.
    """
    offsets = compute_offsets(lengths)
    users = np.searchsorted(offsets, boosted_rows, "right") - 1
    ranks = boosted_rows - offsets[users] + 1
    with np.errstate(over="ignore"):
        mantissas, exponents = np.frexp(ranks / boosts)
    quotients = np.ldexp(np.rint(mantissas * _MANTISSA_SCALE) / _MANTISSA_SCALE, exponents)
    # The number of ranks that come first, if the items there have no boost.
    earlier_counts = np.where(ranks > quotients, np.floor(quotients), np.ceil(quotients) - 1)
    targets = offsets[users] + np.minimum(earlier_counts, lengths[users]).astype(np.int64)
    targets -= np.searchsorted(boosted_rows, targets)
    order = order_within_runs(users, quotients, ranks)
    other_rows = np.delete(np.arange(offsets[-1]), boosted_rows)
    return np.insert(other_rows, targets[order], boosted_rows[order])
