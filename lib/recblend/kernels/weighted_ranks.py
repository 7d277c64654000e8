"""The ranks of a few candidates under many weight vectors, without sorting.

A rank is 1 plus the number of competitors that are ahead. For all pairs of a target and a
competitor, and all vectors, the differences of the scores are one matrix product.
"""

import numpy as np

from recblend.kernels.ragged import (
    Array,
    Floats,
    Ints,
    compute_offsets,
    concatenate_ranges,
    count_by_run,
    split_runs,
)

#: Targets are processed in groups with about this many comparisons, to bound memory.
MAX_COMPARISONS = 100_000
#: OpenBLAS runs a larger product on several threads, which stall when all cores are busy.
_MAX_MULTIPLICATIONS = 2**18
_SUM_BYTES = np.uint64(0x0101010101010101)


def compute_weighted_ranks(
    points: Floats,
    weights: Floats,
    tie_breakers: Ints,
    counts: Ints,
    targets: Ints,
    k: int,
    tolerance: float,
) -> Ints:
    """Return the rank of each of `targets` by vector and target, or any number over k past k.

    The ranks are those of `select_top_k(vector @ points, tie_breakers, counts, k)` for each vector
    of non-negative `weights`. Scores that differ by less than `tolerance` are equal.
    """
    offsets = compute_offsets(counts)
    users = np.searchsorted(offsets, targets, "right") - 1
    weights = np.hstack([weights, np.full((len(weights), 1), tolerance)])
    ranks = np.full((len(weights), len(targets)), k + 1)
    for start, end in split_runs(counts[users], MAX_COMPARISONS):
        group, sizes = targets[start:end], counts[users[start:end]]
        competitors = concatenate_ranges(offsets[users[start:end]], sizes)
        wins_tie = tie_breakers[competitors] < tie_breakers[group].repeat(sizes)
        differences = points.take(competitors, 1) - points[:, group].repeat(sizes, 1)
        # A competitor that is ahead, or behind, in every row of points needs no product.
        is_ahead = wins_tie & (differences.min(0) >= 0)
        is_behind = ~wins_tie & (differences.max(0) <= 0)
        best_ranks = 1 + count_by_run(is_ahead, sizes)
        can_reach_k = best_ranks <= k
        is_undecided = can_reach_k.repeat(sizes) & ~(is_ahead | is_behind)
        if can_reach_k.any():
            undecided = np.flatnonzero(is_undecided)
            terms = np.vstack([differences.take(undecided, 1), 2.0 * wins_tie[undecided] - 1])
            lengths = count_by_run(is_undecided, sizes)[can_reach_k]
            ahead_counts = _count_positive_products(weights, terms, lengths)
            ranks[:, start + np.flatnonzero(can_reach_k)] = best_ranks[can_reach_k] + ahead_counts
    return ranks


def _count_positive_products(weights: Floats, terms: Floats, lengths: Ints) -> Array:
    """Count the positive values of `weights @ terms` in each run of `lengths` columns."""
    # Each run is padded to whole 8-byte words, so that one multiplication adds up 8 booleans.
    word_offsets = compute_offsets(lengths // 8 + 1)
    padded = np.zeros((len(terms), word_offsets[-1] * 8))
    padded[:, concatenate_ranges(word_offsets[:-1] * 8, lengths)] = terms
    is_positive = np.empty((len(weights), padded.shape[1]), bool)
    column_count = _MAX_MULTIPLICATIONS // weights.size // 8 * 8 or 8
    for start in range(0, padded.shape[1], column_count):
        columns = slice(start, start + column_count)
        np.greater(weights @ padded[:, columns], 0, out=is_positive[:, columns])
    words = is_positive.view(np.uint64)
    words *= _SUM_BYTES
    words >>= np.uint64(56)
    return np.add.reduceat(words.view(np.int64), word_offsets[:-1], axis=1)
