"""Random numbers as hashes of a stream and a counter, so that no draw depends on another."""

import numpy as np
from numpy.typing import NDArray

from recblend.kernels.ragged import Array, Floats, Ints

Streams = NDArray[np.uint64]
_XXH64_PRIMES = np.array(
    [0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x27D4EB2F165667C5], np.uint64
)


def mix_bits(streams: Array, counters: Ints | int) -> Streams:
    """Return the value at each counter of the SplitMix64 sequence that starts at its stream."""
    steps = np.atleast_1d(np.asarray(counters, np.int64)).view(np.uint64) + np.uint64(1)
    bits: Streams = streams.view(np.uint64) + steps * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits


def draw_fractions(streams: Array, counters: Ints | int) -> Floats:
    """Return uniform random numbers in [0, 1)."""
    mantissas: Array = (mix_bits(streams, counters) >> np.uint64(12)).view(np.int64)
    return mantissas * 2.0**-52


def hash_int32(numbers: Ints, seeds: Ints) -> Ints:
    """Return the XXH64 hashes of 32-bit `numbers`, as SQL's `xxhash64` chains them to `seeds`."""
    first, second, third, fifth = _XXH64_PRIMES
    bits = (seeds.view(np.uint64) + fifth + np.uint64(4)) ^ (numbers.view(np.uint64) * first)
    bits = (bits << np.uint64(23) | bits >> np.uint64(41)) * second + third
    for shift, factor in ((33, second), (29, third), (32, np.uint64(1))):
        bits = (bits ^ bits >> np.uint64(shift)) * factor
    return bits.view(np.int64)
