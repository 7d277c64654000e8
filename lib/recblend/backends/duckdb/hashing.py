"""Spark's `xxhash64`, so that a seed gives the same splits, folds and negatives on both engines.

It is XXH64, chained: the seed starts at 42, and each argument's hash seeds the next one's.
"""

from collections.abc import Callable
from typing import Any

import duckdb
import pyarrow as pa


def _encode_big_integer(digits: str) -> bytes:
    """Encode a decimal of over 18 digits as Java's BigInteger does."""
    number = int(digits)
    return number.to_bytes((number + (number < 0)).bit_length() // 8 + 1, "big", signed=True)


#: For each SQL type: the type in which Python gets it, and the bytes that Spark hashes.
_TYPES: dict[str, tuple[str, Callable[[Any], bytes] | None]] = {
    "VARCHAR": ("varchar", None),
    "BIGINT": ("bigint", lambda number: number.to_bytes(8, "little", signed=True)),
    "INTEGER": ("integer", lambda number: number.to_bytes(4, "little", signed=True)),
    "DECIMAL": ("varchar", _encode_big_integer),
}


def install_hash_functions(connection: Any) -> None:
    """Define `xxhash64` for one to four arguments."""
    cases = []
    for sql_type, (argument_type, encode) in _TYPES.items():
        types = [duckdb.sqltype("bigint"), duckdb.sqltype(argument_type)]
        function = _build_hash_function(encode)
        connection.create_function(f"xxh_{sql_type}", function, types, types[0], type="arrow")
        cases.append(f"when '{sql_type}' then xxh_{sql_type}(seed, cast(value as {argument_type}))")
    dispatch = f"case split_part(typeof(value), '(', 1) {' '.join(cases)} end"
    connection.execute(f"create macro xxh(seed, value) as {dispatch}")
    chains, chain = [], "42"
    for count in range(1, 5):
        chain = f"xxh({chain}, {'abcd'[count - 1]})"
        chains.append(f"({', '.join('abcd'[:count])}) as {chain}")
    connection.execute(f"create macro xxhash64{', '.join(chains)}")


def _build_hash_function(
    encode: Callable[[Any], bytes] | None,
) -> Callable[[pa.Array, pa.Array], pa.Array]:
    import numpy as np
    from xxhash import xxh64_intdigest

    def hash_values(seeds: pa.Array, values: pa.Array) -> pa.Array:
        data = map(encode, values.to_pylist()) if encode else values.cast("binary").to_pylist()
        hashes = map(xxh64_intdigest, data, seeds.to_numpy().view(np.uint64).tolist())
        return pa.array(np.fromiter(hashes, np.uint64, len(values)).view(np.int64))

    return hash_values
