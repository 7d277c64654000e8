"""Ragged arrays: runs of different lengths that are stored end to end."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
_KEY_BITS = 63


def compute_offsets(lengths: Ints) -> Ints:
    """Return the index at which each run starts, followed by the end of the last run."""
    return np.concatenate(([0], np.cumsum(lengths)))


def expand_run_indices(lengths: Ints) -> Ints:
    """Return the index of each element's run."""
    return np.repeat(np.arange(len(lengths)), lengths)


def concatenate_ranges(starts: Ints | int, lengths: Ints) -> Ints:
    """Return `range(start, start + length)` for each run, concatenated."""
    offsets = compute_offsets(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


def mark_run_starts(values: Array) -> NDArray[np.bool_]:
    """Return whether each value differs from its predecessor. The first one does."""
    is_start = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_start[1:])
    return is_start


def count_by_run(mask: NDArray[np.bool_], lengths: Ints) -> Ints:
    """Return the number of true elements in each run."""
    return np.diff(np.searchsorted(np.flatnonzero(mask), compute_offsets(lengths)))


def split_runs(lengths: Ints, target_size: int) -> Iterator[tuple[int, int]]:
    """Yield ranges of runs with about `target_size` elements. A longer run is a range by itself."""
    is_long = lengths > target_size
    chunk = compute_offsets(lengths)[:-1] // target_size + np.cumsum(is_long)
    return pairwise([*np.flatnonzero(mark_run_starts(chunk)).tolist(), len(lengths)])


def sort_with_indices(keys: Ints, key_count: int) -> tuple[Ints, Ints]:
    """Sort keys below `key_count` stably. Return them with the index that each came from."""
    index_bits = len(keys).bit_length()
    if int(key_count).bit_length() + index_bits > _KEY_BITS:
        order = np.argsort(keys, kind="stable")
        return keys[order], order
    # NumPy sorts plain integers with SIMD instructions, several times as fast as `argsort`.
    packed = keys.astype(np.int64, copy=False) << index_bits
    packed |= np.arange(len(keys))
    packed.sort()
    return packed >> index_bits, packed & ((1 << index_bits) - 1)


def order_within_runs(run_indices: Ints, values: Floats, tie_breakers: Ints) -> Ints:
    """Return the order by run, then by ascending value, then by non-negative tie breaker."""
    by_value = np.argsort(values)
    dense_ranks = np.cumsum(mark_run_starts(values[by_value]))
    keys = run_indices[by_value] * (len(values) + 1) + dense_ranks
    key_count = (int(run_indices.max(initial=0)) + 1) * (len(values) + 1)
    keys, order = sort_with_indices(keys, key_count)
    order = by_value[order]
    is_start = mark_run_starts(keys)
    tied = np.flatnonzero(~(is_start & np.roll(is_start, -1)))
    order[tied] = order[tied][np.lexsort((tie_breakers[order[tied]], keys[tied]))]
    return order
