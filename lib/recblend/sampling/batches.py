"""Users' items as NumPy arrays, in batches that fit the processor's cache."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recblend.kernels.ragged import (
    Array,
    Ints,
    compute_offsets,
    concatenate_ranges,
    count_by_run,
    expand_run_indices,
    mark_run_starts,
    sort_with_indices,
    split_runs,
)
from recblend.sampling.catalog import Catalog

#: The roles of an item for a user. Of several roles, the lowest applies.
POSITIVE, EXCLUDED, POOLED = 0, 1, 2
#: An entry is an item's index in the catalog times this, plus its role.
ROLE_STRIDE = 4
#: A user with more draws or positives than this is split into several chunks.
MAX_CHUNK_DRAWS, MAX_CHUNK_POSITIVES = 2**20, 2**17
_BATCH_DRAWS = 2**16


class Runs(NamedTuple):
    """Lists that are stored end to end."""

    lengths: Ints
    values: Ints

    def select_runs(self, run_indices: Ints) -> "Runs":
        """Return the lists at `run_indices`."""
        starts, lengths = compute_offsets(self.lengths)[run_indices], self.lengths[run_indices]
        return Runs(lengths, self.values[concatenate_ranges(starts, lengths)])

    def count_below(self, run_indices: Ints, limits: Ints) -> Ints:
        """Return how many values are below each limit, in the sorted list at its run index."""
        keys = expand_run_indices(self.lengths) << 32 | self.values
        ends = np.searchsorted(keys, run_indices << 32 | limits)
        return ends - compute_offsets(self.lengths)[run_indices]


class SamplingBatch(NamedTuple):
    """Some chunks, each with consecutive groups of one user.

    A group is a set of distinct negatives: those of one positive, or all of a user's.
    """

    user_indices: Ints
    #: The index of each chunk's first group among its user's groups.
    first_groups: Ints
    group_counts: Ints
    #: The number of negatives that each of a chunk's groups requests.
    requested_counts: Ints
    #: Each chunk's positives, as indices in the catalog.
    positives: Runs
    #: The sorted slots that each chunk must not draw, and those of its hard items or impressions.
    excluded: Runs
    pool: Runs
    #: For each positive, whether the user's pool lists it too.
    is_pooled: NDArray[np.bool_]
    #: In time-aware sampling, the number of slots that existed at the time of each positive.
    slot_limits: Ints | None


def split_into_batches(
    users: pa.Table, catalog: Catalog, n: int, per: str, distinct: str
) -> Iterator[SamplingBatch]:
    """Yield the batches for rows of `entries`, and of `times` in time-aware sampling."""
    entries = users["entries"].combine_chunks()
    times = users["times"].combine_chunks() if catalog.slot_times is not None else None
    lengths = entries.value_lengths().to_numpy().astype(np.int64)
    for start, end in split_runs(lengths * (1 + n), _BATCH_DRAWS):
        batch = _build_batch(
            np.arange(start, end),
            Runs(lengths[start:end], entries[start:end].flatten().to_numpy()),
            None if times is None else times[start:end].flatten().to_numpy(),
            catalog,
            n,
        )
        single_groups = np.ones_like(batch.group_counts)
        if per == "user":
            yield batch._replace(group_counts=single_groups)
        elif distinct == "positive":
            yield from _split_large_users(batch, n)
        elif times is None:
            yield batch._replace(
                group_counts=single_groups, requested_counts=n * batch.group_counts
            )
        else:  # each positive has its own limit, and a user's positives depend on each other
            yield batch


def _build_batch(
    user_indices: Ints, entries: Runs, times: Array | None, catalog: Catalog, n: int
) -> SamplingBatch:
    """Return a batch with one chunk for each user, and one group for each distinct positive."""
    keys = expand_run_indices(entries.lengths) << 32 | entries.values
    if times is None:
        keys.sort()
    else:
        keys, order = sort_with_indices(keys, len(user_indices) << 32)
        starts = np.flatnonzero(mark_run_starts(keys))
        keys, times = keys[starts], np.minimum.reduceat(times[order], starts)
    is_first = mark_run_starts(keys // ROLE_STRIDE)
    is_pooled = keys[np.roll(is_first, -1)] % ROLE_STRIDE == POOLED  # the item's highest role
    keys = keys[is_first]
    lengths = np.bincount(keys >> 32, minlength=len(user_indices))
    roles, items = keys % ROLE_STRIDE, (keys & 0xFFFFFFFF) // ROLE_STRIDE
    slots = catalog.item_slots[items]

    def select_values(mask: NDArray[np.bool_], values: Ints) -> Runs:
        return Runs(count_by_run(mask, lengths), values[mask])

    is_positive, is_drawable = roles == POSITIVE, slots >= 0
    positives = select_values(is_positive, items)
    return SamplingBatch(
        user_indices,
        first_groups=np.zeros_like(user_indices),
        group_counts=positives.lengths,
        requested_counts=np.full_like(user_indices, n),
        positives=positives,
        excluded=select_values((roles != POOLED) & is_drawable, slots),
        pool=select_values((roles == POOLED) & is_drawable, slots),
        is_pooled=is_pooled[is_positive],
        slot_limits=None if times is None else catalog.count_slots(times[is_first][is_positive]),
    )


def _split_large_users(batch: SamplingBatch, n: int) -> Iterator[SamplingBatch]:
    """Yield `batch`, or smaller ones if a user has too many positives for one chunk."""
    max_groups = min(MAX_CHUNK_DRAWS // n, MAX_CHUNK_POSITIVES)
    if batch.group_counts.max() <= max_groups:
        yield batch
        return
    chunk_counts = -(-batch.group_counts // max_groups)
    owners = expand_run_indices(chunk_counts)
    first_groups = concatenate_ranges(0, chunk_counts) * max_groups
    group_counts = np.minimum(batch.group_counts[owners] - first_groups, max_groups)
    offsets = compute_offsets(group_counts)
    for start, end in split_runs(group_counts * n, _BATCH_DRAWS):
        chunks, positives = slice(start, end), slice(offsets[start], offsets[end])
        yield SamplingBatch(
            batch.user_indices[owners[chunks]],
            first_groups[chunks],
            group_counts[chunks],
            batch.requested_counts[owners[chunks]],
            Runs(group_counts[chunks], batch.positives.values[positives]),
            batch.excluded.select_runs(owners[chunks]),
            batch.pool.select_runs(owners[chunks]),
            batch.is_pooled[positives],
            None if batch.slot_limits is None else batch.slot_limits[positives],
        )
