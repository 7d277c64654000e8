"""Exact draws without replacement, for many groups at once.

Each slot is an interval on an axis, as long as its mass. With a user's excluded intervals removed
from the axis, a random point on the remainder always hits an eligible slot, so no draw is rejected
for being a positive. A group that drew a slot twice draws again with its own slots removed too, so
each round adds at least one slot to every incomplete group.
"""

import numpy as np

from recblend.kernels.ragged import (
    Floats,
    Ints,
    compute_offsets,
    concatenate_ranges,
    expand_run_indices,
)
from recblend.sampling.hashing import Streams, draw_fractions

#: The masses add up to about this, so that 2**19 axes fit end to end in 63 bits.
TOTAL_MASS = 2**44
_LOW_BITS = 2**32 - 1
_MAX_BUCKETS = 2**22
#: Up to this many draws for each group, the first round is faster as a matrix.
_MAX_MATRIX_DRAWS = 64


class GuideTable:
    """`np.searchsorted(edges, points, "right")` by table lookup, which is several times as fast."""

    def __init__(self, edges: Ints, bucket_count: int) -> None:
        self._edges = np.append(edges, np.iinfo(np.int64).max)
        self._shift = (int(edges[-1]) // bucket_count).bit_length() if len(edges) else 0
        self._earlier_counts = compute_offsets(np.bincount(edges >> self._shift))

    def count_edges(self, points: Ints) -> Ints:
        """Return the number of edges at or below each point."""
        counts = self._earlier_counts.take(points >> self._shift, mode="clip")
        counts += self._edges.take(counts) <= points
        misses = np.flatnonzero(self._edges.take(counts) <= points)
        counts.put(misses, np.searchsorted(self._edges, points.take(misses), "right"))
        return counts


class CumulativeWeights:
    """The intervals of `slot_count` slots. Without `weights`, each has mass 1."""

    def __init__(self, slot_count: int, weights: Floats | None = None) -> None:
        self.slot_count = self.total_mass = slot_count
        self._edges, self._scale = None, 1.0
        if weights is not None and slot_count:
            self._scale = TOTAL_MASS / weights.sum()
            self._edges = compute_offsets(self.convert_weights(weights).astype(np.int64))
            self.total_mass = int(self._edges[-1])
            self._guide_table = GuideTable(self._edges[1:], min(4 * slot_count, _MAX_BUCKETS))

    def convert_weights(self, weights: Floats) -> Floats:
        """Return the whole-number mass of each weight."""
        return np.maximum(np.rint(weights * self._scale), 1)

    def get_starts(self, slots: Ints) -> Ints:
        """Return the point at which each slot starts."""
        return slots if self._edges is None else self._edges[slots]

    def get_masses(self, slots: Ints) -> Ints:
        """Return the mass of each slot."""
        return self.get_starts(slots + 1) - self.get_starts(slots)

    def find_slots(self, points: Ints) -> Ints:
        """Return the slot that covers each point."""
        return points if self._edges is None else self._guide_table.count_edges(points)


class ExcludedIntervals:
    """An axis for each owner, from which `counts` intervals in ascending order are removed."""

    def __init__(self, axis_length: int, counts: Ints, starts: Ints, masses: Ints) -> None:
        # The axes lie end to end, so that one binary search serves all owners.
        self._origins = np.arange(len(counts)) * axis_length
        self._starts = np.repeat(self._origins, counts) + starts
        self._cumulative_masses = compute_offsets(masses)
        self._reduced_starts = self._starts - self._cumulative_masses[:-1]
        earlier_masses = self._cumulative_masses[compute_offsets(counts)]
        self._reduced_origins = self._origins - earlier_masses[:-1]
        #: The mass that is removed from each axis.
        self.removed_masses = np.diff(earlier_masses)

    def expand_points(self, owners: Ints, points: Ints) -> Ints:
        """Map points on the reduced axes to the full axes."""
        points = self._reduced_origins[owners] + points
        skipped_counts = GuideTable(self._reduced_starts, points.size).count_edges(points)
        points += self._cumulative_masses.take(skipped_counts)
        points -= self._origins[owners]
        return points

    def reduce_points(self, owners: Ints, points: Ints) -> Ints:
        """Map points on the full axes to the reduced axes."""
        points = self._origins[owners] + points
        skipped_counts = np.searchsorted(self._starts, points)
        return points - self._cumulative_masses[skipped_counts] - self._reduced_origins[owners]


class ExclusionSampler:
    """Draws for groups, each from the slots that its owner does not exclude."""

    def __init__(self, weights: CumulativeWeights, excluded: tuple[Ints, Ints]) -> None:
        """`excluded` is the count for each owner, and their sorted slots end to end."""
        counts, slots = excluded
        self._weights = weights
        self._excluded = ExcludedIntervals(
            weights.total_mass, counts, weights.get_starts(slots), weights.get_masses(slots)
        )

    def sum_eligible_masses(self, owners: Ints, slot_limits: Ints | None) -> Ints:
        """Return the mass that each owner may draw from, below its limit if there are limits."""
        if slot_limits is None:
            return (self._weights.total_mass - self._excluded.removed_masses)[owners]
        return self._excluded.reduce_points(owners, self._weights.get_starts(slot_limits))

    def draw_slots(
        self,
        owners: Ints,
        streams: Streams,
        counts: Ints,
        eligible_masses: Ints,
        preset: tuple[Ints, Ints] | None = None,
    ) -> Ints:
        """Return `counts` distinct slots for each group, in the order of drawing.

        `preset` is the count and the slots with which each group starts.
        """
        offsets, drawn_counts = compute_offsets(counts), np.zeros_like(counts)
        slots = np.empty(offsets[-1], np.int64)
        round_index = 0
        if not (preset and len(preset[1])) and 0 < counts.max() <= _MAX_MATRIX_DRAWS:
            preset = self._draw_first_round(owners, streams, counts, eligible_masses)
            round_index = 1
        if preset:
            drawn_counts += preset[0]
            slots[concatenate_ranges(offsets[:-1], drawn_counts)] = preset[1]
        groups = np.flatnonzero(drawn_counts < counts)
        while len(groups):
            starts, held_counts = offsets[groups], drawn_counts[groups]
            missing_counts = counts[groups] - held_counts
            new_slots, repeats, repeat_rows = self._draw_round(
                owners[groups],
                streams[groups],
                round_index,
                missing_counts,
                np.repeat(eligible_masses[groups], missing_counts),
                (held_counts, slots[concatenate_ranges(starts, held_counts)]),
            )
            new_counts = missing_counts - np.bincount(repeat_rows, minlength=len(groups))
            targets = concatenate_ranges(starts + held_counts, new_counts)
            slots[targets] = np.delete(new_slots, repeats)
            drawn_counts[groups] += new_counts
            groups, round_index = groups[new_counts < missing_counts], round_index + 1
        return slots

    def draw_sequences(self, streams: Streams, counts: Ints, eligible_masses: Ints) -> Ints:
        """Return `counts` distinct slots for each owner, with an eligible mass for each draw.

        An owner's masses must ascend. A round keeps only the draws before the first repeat, so
        that no later draw takes a slot that an earlier one needs.
        """
        offsets, drawn_counts = compute_offsets(counts), np.zeros_like(counts)
        slots = np.empty(offsets[-1], np.int64)
        owners, round_index = np.flatnonzero(counts), 0
        while len(owners):
            starts, held_counts = offsets[owners], drawn_counts[owners]
            missing_counts = counts[owners] - held_counts
            targets = concatenate_ranges(starts + held_counts, missing_counts)
            slots[targets], repeats, repeat_rows = self._draw_round(
                owners,
                streams[owners],
                round_index,
                missing_counts,
                eligible_masses[targets],
                (held_counts, slots[concatenate_ranges(starts, held_counts)]),
            )
            ends = offsets[owners + 1]
            np.minimum.at(ends, repeat_rows, targets[repeats])
            drawn_counts[owners] = ends - starts
            owners, round_index = owners[ends < offsets[owners + 1]], round_index + 1
        return slots

    def _draw_first_round(
        self, owners: Ints, streams: Streams, counts: Ints, eligible_masses: Ints
    ) -> tuple[Ints, Ints]:
        """Return the counts and the slots that remain of `_draw_round` 0 without its repeats.

        A matrix with a column for each group needs no index arrays and no sort.
        """
        counters = np.arange(counts.max())[:, None]
        points = (draw_fractions(streams, counters) * eligible_masses).astype(np.int64)
        slots = self._weights.find_slots(self._excluded.expand_points(owners, points))
        is_kept = counters < counts
        for distance in range(1, len(slots)):
            is_kept[distance:] &= slots[distance:] != slots[:-distance]
        return is_kept.sum(axis=0), slots.T.ravel()[is_kept.T.ravel()]

    def _draw_round(
        self,
        owners: Ints,
        streams: Streams,
        round_index: int,
        counts: Ints,
        eligible_masses: Ints,
        held: tuple[Ints, Ints],
    ) -> tuple[Ints, Ints, Ints]:
        """Draw `counts` slots for each row, with replacement, but none that the row has `held`.

        Return the slots, the indices of the repeats among them, and the row of each repeat.
        """
        rows = expand_run_indices(counts)
        fractions = draw_fractions(streams[rows], concatenate_ranges(round_index << 32, counts))
        if len(held[1]):
            intervals = self._locate_held(owners, *held)
            free_masses = eligible_masses - intervals.removed_masses[rows]
            points = intervals.expand_points(rows, (fractions * free_masses).astype(np.int64))
        else:
            points = (fractions * eligible_masses).astype(np.int64)
        slots = self._weights.find_slots(self._excluded.expand_points(owners[rows], points))
        repeats = _find_repeats(rows, slots)
        return slots, repeats, rows[repeats]

    def _locate_held(self, owners: Ints, counts: Ints, slots: Ints) -> ExcludedIntervals:
        """Return the intervals of each row's `slots` on its owner's reduced axis."""
        weights, rows = self._weights, expand_run_indices(counts)
        slots = np.sort(rows << 32 | slots) & _LOW_BITS
        starts = self._excluded.reduce_points(owners[rows], weights.get_starts(slots))
        return ExcludedIntervals(weights.total_mass, counts, starts, weights.get_masses(slots))


def _find_repeats(rows: Ints, slots: Ints) -> Ints:
    """Return the indices of the slots that occur earlier in the same row."""
    keys = np.sort(slots << 32 | np.arange(len(slots)))
    slots, indices = keys >> 32, keys & _LOW_BITS
    rows = rows[indices]
    return np.asarray(indices[1:][(slots[1:] == slots[:-1]) & (rows[1:] == rows[:-1])])
