"""Ids of any type as non-negative integer codes that keep their order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recblend.kernels.arrow import view_as_arrow, view_as_numpy
from recblend.kernels.ragged import Array, Ints, compute_offsets

#: Text ids that match this are ordered as numbers, before all others.
WHOLE_NUMBER_PATTERN = "-?[0-9]{1,37}"
_MAX_PLAIN_CODE = 2**31 - 1


@dataclass(frozen=True)
class EncodedIds:
    """Several arrays of ids, with one set of codes below `code_count`."""

    codes: list[Ints]
    code_count: int
    #: The id of each code, or None if the ids are their own codes.
    dictionary: pa.Array | None = None

    def decode_ids(self, codes: Ints) -> pa.Array:
        """Return the ids of `codes`."""
        indices = view_as_arrow(codes)
        return indices if self.dictionary is None else self.dictionary.take(indices)

    def mark_ids(self, code_arrays: Sequence[Ints], ids: pa.Array) -> list[Array]:
        """Return, for each array of codes, whether each code stands for one of `ids`."""
        if self.dictionary is not None or self.code_count <= sum(map(len, code_arrays)):
            is_member = view_as_numpy(pc.is_in(self.decode_ids(np.arange(self.code_count)), ids))
            return [is_member[codes] for codes in code_arrays]
        is_member = view_as_numpy(pc.is_in(view_as_arrow(np.concatenate(code_arrays)), ids))
        return np.split(is_member, np.cumsum([len(codes) for codes in code_arrays])[:-1])


def encode_users(arrays: Sequence[pa.Array]) -> EncodedIds:
    """Number the distinct ids from 0, in ascending order."""
    return _encode_densely(arrays, numbers_first=False)


def encode_items(arrays: Sequence[pa.Array]) -> EncodedIds:
    """Encode items so that the codes ascend in the order that breaks ties within a list."""
    if all(pa.types.is_integer(array.type) for array in arrays):
        codes = [view_as_numpy(array) for array in arrays]
        max_code = max((int(values.max(initial=0)) for values in codes), default=0)
        if max_code <= _MAX_PLAIN_CODE and all(values.min(initial=0) == 0 for values in codes):
            return EncodedIds(codes, max_code + 1)
    return _encode_densely(arrays, numbers_first=arrays[0].type == pa.large_string())


def match_pattern(ids: pa.Array, pattern: str) -> pa.Array:
    """Return whether the whole of each text id matches a regular expression."""
    return pc.match_substring_regex(ids, rf"(?s)^(?:{pattern})\z")


def _encode_densely(arrays: Sequence[pa.Array], *, numbers_first: bool) -> EncodedIds:
    encoded = pa.concat_arrays(arrays).dictionary_encode()
    dictionary = encoded.dictionary
    sort_keys = {"id": dictionary}
    if numbers_first:
        is_number = match_pattern(dictionary, WHOLE_NUMBER_PATTERN)
        numbers = pc.if_else(is_number, dictionary, pa.nulls(len(dictionary), dictionary.type))
        sort_keys = {"number": numbers.cast(pa.decimal128(38, 0))} | sort_keys
    order = pc.sort_indices(
        pa.RecordBatch.from_arrays(list(sort_keys.values()), list(sort_keys)),
        [(name, "ascending") for name in sort_keys],
    )
    ordered_codes = np.empty(len(order), np.int64)
    ordered_codes[view_as_numpy(order)] = np.arange(len(order))
    offsets = compute_offsets(np.array([len(array) for array in arrays]))
    codes = np.split(ordered_codes[view_as_numpy(encoded.indices)], offsets[1:-1])
    return EncodedIds(codes, len(dictionary), dictionary.take(order))
