"""Time-aware negatives that are distinct within a user: positives draw in order of time.

A user's eligible items only grow with time, so ordering the positives by their number or mass
of eligible items orders them by time.
"""

import numpy as np

from recblend.kernels.ragged import Ints, compute_offsets, concatenate_ranges, expand_run_indices
from recblend.sampling.draws import ExclusionSampler
from recblend.sampling.hashing import Streams


def count_negatives(positive_counts: Ints, eligible_counts: Ints, n: int) -> Ints:
    """Return each positive's count: `n`, or all eligible items that earlier positives left."""
    users, ranks = expand_run_indices(positive_counts), concatenate_ranges(1, positive_counts)
    order = np.lexsort((eligible_counts, users))
    # The cumulative shortfall is the running maximum of the deficits within each user.
    deficits = np.maximum(n * ranks - eligible_counts[order], 0)
    user_offsets = users * (deficits.max() + 1)
    shortfalls = np.maximum.accumulate(user_offsets + deficits) - user_offsets
    counts = np.empty_like(shortfalls)
    counts[order] = n - np.where(ranks == 1, shortfalls, np.diff(shortfalls, prepend=0))
    return counts


def draw_slots(
    sampler: ExclusionSampler,
    positive_counts: Ints,
    streams: Streams,
    counts: Ints,
    eligible_masses: Ints,
) -> Ints:
    """Return `counts` slots for each positive. No slot repeats within a user."""
    order = np.lexsort((eligible_masses, expand_run_indices(positive_counts)))
    offsets, user_offsets = compute_offsets(counts), compute_offsets(positive_counts)
    slots = np.empty(offsets[-1], np.int64)
    slots[concatenate_ranges(offsets[order], counts[order])] = sampler.draw_sequences(
        streams[user_offsets[:-1]],
        np.diff(offsets[user_offsets]),
        np.repeat(eligible_masses[order], counts[order]),
    )
    return slots
