"""Each user's k best candidates."""

import numpy as np

from recblend.kernels.ragged import (
    Floats,
    Ints,
    compute_offsets,
    concatenate_ranges,
    order_within_runs,
)


def select_top_k(scores: Floats, tie_breakers: Ints, counts: Ints, k: int) -> tuple[Ints, Ints]:
    """Return the indices of each user's best candidates in order, and how many each user has.

    The candidates are grouped by user, with `counts` in each group. The highest score is best,
    and of equal scores the one with the lowest tie breaker.
    """
    offsets, top_counts = compute_offsets(counts), np.minimum(counts, k)
    # Only the candidates that reach their user's k-th score, as a 32-bit float, are sorted exactly.
    keys = np.repeat(np.arange(len(counts)) << 32, counts) - _encode_floats(scores)
    thresholds = np.sort(keys)[(offsets[:-1] + top_counts - 1)[counts > 0]]
    contenders = np.flatnonzero(keys <= np.repeat(thresholds, counts[counts > 0]))
    contender_offsets = np.searchsorted(contenders, offsets)
    users = np.repeat(np.arange(len(counts)), np.diff(contender_offsets))
    order = order_within_runs(users, -scores[contenders], tie_breakers[contenders])
    return contenders[order[concatenate_ranges(contender_offsets[:-1], top_counts)]], top_counts


def _encode_floats(values: Floats) -> Ints:
    """Return 32-bit integers that never descend where `values` ascend."""
    with np.errstate(over="ignore"):
        bits = values.astype(np.float32).view(np.int32)
    sign = bits >> 31
    return (bits ^ (sign & 0x7FFFFFFF)) - sign
