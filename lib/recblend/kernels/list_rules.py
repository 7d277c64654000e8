"""Pins, boosts, quotas and caps, applied to the candidates of a batch of users."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recblend.kernels.greedy import Caps, Selection, order_by_boosted_rank
from recblend.kernels.lists import Lists
from recblend.kernels.ragged import (
    Array,
    Floats,
    Ints,
    compute_offsets,
    concatenate_ranges,
    count_by_run,
    expand_run_indices,
)

#: The values of the column `rule`, by code. Where several apply, the highest code is used.
RULE_NAMES = (None, "max-per", "boost", "min-from", "pin")
_NO_INDICES = np.zeros(0, np.int64)


class Picks(NamedTuple):
    """The selected items of some users, in order of user and rank."""

    lengths: Ints
    items: Ints
    #: Each item's row among the candidates, or -1 for a pin that is no candidate.
    rows: Ints
    #: Indices into RULE_NAMES.
    rules: Ints
    #: Each rule's effect, by user.
    counts: Mapping[str, Ints]
    #: By user: a further candidate changes nothing if it competes at this rank or a later one.
    deciding_ranks: Floats


class _Pass(NamedTuple):
    """One selection. Its indices are into the queue: the unpinned candidates in boosted order."""

    indices: Ints
    #: The picks that no quota reserved, and how many candidates the caps rejected before each.
    fill_indices: Ints
    rejected_counts: Ints
    is_closed: Array


@dataclass(frozen=True)
class ListRules:
    """The rules of one batch. `candidates` has `item` and `listed`, in blended order."""

    k: int
    candidates: Lists
    #: The eligible pins up to rank k, in order of their rank, which is the column `value`.
    pins: Lists
    #: The rows of `candidates` whose boost is not 1, and those boosts.
    boosted_rows: Ints
    boosts: Floats
    #: The minimum number of items, by the index of the model.
    quotas: Mapping[int, int]
    caps: Caps
    #: `Caps.list_covering_values` of the items that may yet be appended to the candidates.
    covering_values: Sequence[Ints]

    def select_items(self) -> Picks:
        """Return each user's list."""
        plain = self._fill_lists(self._start_selection(), _NO_INDICES, self.k)
        final = self._apply_quotas(plain)
        rows = self._queue[final.indices]
        is_added = np.ones(len(self._queue), bool)
        is_added[plain.indices] = is_added[final.fill_indices] = False
        is_added = is_added[final.indices]
        rules = np.zeros(len(rows), np.int64)
        moved = np.searchsorted(final.indices, final.fill_indices[final.rejected_counts > 0])
        rules[moved] = RULE_NAMES.index("max-per")
        rules[self._get_boosts(rows) != 1] = RULE_NAMES.index("boost")
        rules[is_added] = RULE_NAMES.index("min-from")

        # A pin at rank r follows r - 1 items, of which some are the user's earlier pins.
        pins, lengths = self.pins, self._count_by_user(rows)
        targets = np.minimum(pins.columns["value"] - pins.ranks, lengths[pins.user_indices])
        targets = targets.astype(np.int64) + compute_offsets(lengths)[pins.user_indices]
        pin_rows = np.full(pins.row_count, -1)
        pin_rows[self._pin_matches[1]] = self._pin_matches[0]
        return Picks(
            lengths + pins.lengths[0],
            np.insert(self._items[final.indices], targets, pins.columns["item"]),
            np.insert(rows, targets, pin_rows),
            np.insert(rules, targets, RULE_NAMES.index("pin")),
            self._count_effects(final, rows[is_added]),
            np.maximum(self._compute_deciding_ranks(plain), self._compute_deciding_ranks(final)),
        )

    @cached_property
    def _offsets(self) -> Ints:
        return compute_offsets(self.candidates.lengths[0])

    @cached_property
    def _pin_matches(self) -> tuple[Ints, Ints]:
        """The rows of the candidates that are pinned, and the rows of their pins."""
        return match_pairs(self.candidates, self.pins)

    @cached_property
    def _queue(self) -> Ints:
        """The rows of the candidates that are not pinned, in boosted order."""
        order = order_by_boosted_rank(self.candidates.lengths[0], self.boosted_rows, self.boosts)
        if not len(self._pin_matches[0]):
            return order
        is_unpinned = np.ones(len(order), bool)
        is_unpinned[self._pin_matches[0]] = False
        return order[is_unpinned[order]]

    @cached_property
    def _queue_lengths(self) -> Ints:
        return self.candidates.lengths[0] - self._count_by_user(self._pin_matches[0])

    @cached_property
    def _items(self) -> Ints:
        return self.candidates.columns["item"][self._queue]

    def _start_selection(self) -> Selection:
        selection = Selection(self.caps, self.pins.lengths.shape[1], self.k)
        selection.add_items(self.pins.user_indices, self.pins.columns["item"])
        return selection

    def _apply_quotas(self, plain: _Pass) -> _Pass:
        """Select again, and reserve items for the quotas of the lists that `plain` leaves short."""
        is_unmet = np.zeros(len(self._queue_lengths), bool)
        for model in self.quotas:
            is_unmet |= self._count_missing(model, plain.indices) > 0
        if not is_unmet.any():
            return plain
        selection, reserved = self._start_selection(), _NO_INDICES
        lengths = self._queue_lengths * is_unmet
        indices = concatenate_ranges(compute_offsets(self._queue_lengths)[:-1], lengths)
        for model in self.quotas:
            mask = self._mark_listed(model, self._queue[indices])
            mask[np.searchsorted(indices, reserved)] = False
            listed, missing_counts = indices[mask], self._count_missing(model, reserved)
            taken = selection.take_items(
                self._items[listed], count_by_run(mask, lengths), missing_counts
            )
            reserved = np.sort(np.append(reserved, listed[taken]))
        refilled = self._fill_lists(selection, reserved, self.k * is_unmet)
        is_kept = ~is_unmet[self._find_users(self._queue[plain.fill_indices])]
        fill_indices = np.append(refilled.fill_indices, plain.fill_indices[is_kept])
        return _Pass(
            np.sort(np.append(reserved, fill_indices)),
            fill_indices,
            np.append(refilled.rejected_counts, plain.rejected_counts[is_kept]),
            np.where(is_unmet, refilled.is_closed, plain.is_closed),
        )

    def _fill_lists(self, selection: Selection, reserved: Ints, max_counts: Ints | int) -> _Pass:
        """Fill the free ranks from the queue. The ascending `reserved` indices are taken."""
        offsets = compute_offsets(self._queue_lengths)
        offsets -= np.searchsorted(reserved, offsets)
        items = np.delete(self._items, reserved) if len(reserved) else self._items
        taken = selection.take_items(items, np.diff(offsets), max_counts)
        taken_counts = np.diff(np.searchsorted(taken, offsets))
        rejected_counts = taken - concatenate_ranges(offsets[:-1], taken_counts)
        taken += np.searchsorted(reserved - np.arange(len(reserved)), taken, "right")
        is_closed = selection.mark_closed_lists(self.covering_values)
        return _Pass(np.sort(np.append(taken, reserved)), taken, rejected_counts, is_closed)

    def _count_effects(self, final: _Pass, added_rows: Ints) -> dict[str, Ints]:
        rows = self._queue[final.indices]
        lowered = self.boosted_rows[self.boosts < 1]
        lowered = lowered[self._get_ranks(lowered) <= self.k]
        counts = {
            "max-per": np.zeros(len(self._queue_lengths), np.int64),
            "pins_placed": self.pins.lengths[0],
            "boosts_raised": self._count_by_user(rows[self._get_boosts(rows) > 1]),
            "boosts_lowered": self._count_by_user(lowered[~np.isin(lowered, self._pin_matches[0])]),
        }
        fill_users = self._find_users(self._queue[final.fill_indices])
        np.maximum.at(counts["max-per"], fill_users, final.rejected_counts)
        has_list = self._count_by_user(rows) + self.pins.lengths[0] > 0
        for model in self.quotas:
            is_listed = self._mark_listed(model, added_rows)
            counts[f"added{model}"] = self._count_by_user(added_rows[is_listed])
            counts[f"unmet{model}"] = has_list & (self._count_missing(model, final.indices) > 0)
        return counts

    def _compute_deciding_ranks(self, selected: _Pass) -> Floats:
        """Return each closed list's last boosted rank, and infinity for the other lists."""
        rows, ranks = self._queue[selected.fill_indices], np.where(selected.is_closed, 0, np.inf)
        np.maximum.at(ranks, self._find_users(rows), self._get_ranks(rows) / self._get_boosts(rows))
        return ranks

    def _count_missing(self, model: int, indices: Ints) -> Ints:
        """Return how many items each list lacks for a quota, given its pins and these picks."""
        rows = np.append(self._pin_matches[0], self._queue[indices])
        counts = self._count_by_user(rows[self._mark_listed(model, rows)])
        return np.maximum(self.quotas[model] - counts, 0)

    def _find_users(self, rows: Ints) -> Ints:
        return np.searchsorted(self._offsets, rows, "right") - 1

    def _count_by_user(self, rows: Ints) -> Ints:
        return np.bincount(self._find_users(rows), minlength=len(self._offsets) - 1)

    def _get_ranks(self, rows: Ints) -> Ints:
        return rows - self._offsets[self._find_users(rows)] + 1

    def _mark_listed(self, model: int, rows: Ints) -> Array:
        return self.candidates.columns["listed"][rows] & (1 << model) != 0

    def _get_boosts(self, rows: Ints) -> Floats:
        indices = np.searchsorted(self.boosted_rows, rows)
        is_boosted = np.append(self.boosted_rows, -1)[indices] == rows
        return np.where(is_boosted, np.append(self.boosts, 1)[indices], 1)


def match_pairs(lists: Lists, other: Lists) -> tuple[Ints, Ints]:
    """Return the rows of `lists` whose user and item are in `other`, and a row of `other` for each.

    `lists` must be one table. Only the rows with an item of `other` are searched for.
    """
    if not other.row_count:
        return _NO_INDICES, _NO_INDICES
    is_present = np.zeros(lists.item_count, bool)
    is_present[other.columns["item"]] = True
    mask = is_present[lists.columns["item"]]
    rows, users = np.flatnonzero(mask), expand_run_indices(count_by_run(mask, lists.lengths[0]))
    pairs = other.pairs.find_keys(users * lists.item_count + lists.columns["item"][rows])
    return rows[pairs >= 0], other.pairs.first_rows[pairs[pairs >= 0]]
