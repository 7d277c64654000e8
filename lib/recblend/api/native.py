"""Tables that are no frames: dictionaries by user, ids, sparse matrices and LensKit's lists."""

import os
import re
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa

from recblend.errors import InputError
from recblend.tables.columns import match_columns

#: The options that take a plain collection of ids, and the role of those ids.
_ID_ROLES = {"exclude": "item", "catalog": "item", "fallback": "item", "users": "user"}
#: The options whose tables are lists, best first. A number beside an item is its score there.
_RANKED_OPTIONS = ("inputs", "fallback", "previous", "hard")
_PATH_PATTERN = re.compile(r"^table:|/|\*|@v\d+$|\.(csv|tsv|txt|dat|jsonl?|parquet|gz|bz2)$", re.I)


@dataclass(frozen=True)
class NativeTable:
    """A converted table. Unlike a frame, it does not determine the type of the result."""

    table: pa.Table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)


def convert_native_table(option: str, name: str, value: Any) -> Any:
    """Convert the table `name` of `option` to a `NativeTable`. Return any other value as it is."""
    try:
        if hasattr(value, "tocoo"):  # first, because a DOK matrix is also a dictionary
            return NativeTable(_convert_sparse_matrix(option, value))
        if any(base.__name__ == "ItemListCollection" for base in type(value).__mro__):
            return NativeTable(pa.Table.from_pandas(value.to_df(), preserve_index=False))
        if _is_series_of_lists(value):
            return NativeTable(_convert_mapping(option, name, value.to_dict()))
        if isinstance(value, Mapping):
            return NativeTable(_convert_mapping(option, name, value))
        if is_id_collection(option, value):
            return NativeTable(_convert_ids(option, name, value))
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"{name} cannot be read as a table: {error}") from None
    return value


def is_id_collection(option: str, value: Any) -> bool:
    """Return whether `value` holds plain ids, and not tables."""
    if option not in _ID_ROLES or _is_series_of_lists(value):
        return False
    if not isinstance(value, list | tuple):
        return isinstance(value, Set | range) or _is_vector(value)
    if any(_is_table(element) for element in value):
        return False
    # `exclude` also takes a list of paths.
    return option != "exclude" or (bool(value) and not any(map(_is_path, value)))


def _is_vector(value: Any) -> bool:
    """Return whether `value` is a one-dimensional array, tensor, series or index."""
    return len(getattr(value, "shape", ())) == 1 or isinstance(value, pa.Array | pa.ChunkedArray)


def _is_series(value: Any) -> bool:
    return _is_vector(value) and hasattr(value, "iloc")


def _is_series_of_lists(value: Any) -> bool:
    """Return whether `value` is a pandas Series by user, as `groupby(...).agg(list)` gives."""
    return (
        _is_series(value) and len(value) > 0 and _is_table(value.iloc[0]) and value.index.is_unique
    )


def _is_indexed_by(role: str, series: Any) -> bool:
    return bool(match_columns(role, [str(series.index.name)]))


def _is_table(value: Any) -> bool:
    is_container = isinstance(value, Collection) and not isinstance(value, str | bytes)
    return (
        is_container
        or isinstance(value, os.PathLike)
        or any(hasattr(value, name) for name in ("__arrow_c_stream__", "collect", "tocoo", "to_df"))
    )


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and bool(_PATH_PATTERN.search(value) or os.path.exists(value))


def _to_list(values: Any) -> list[Any]:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values.to_pylist()
    return values.tolist() if hasattr(values, "tolist") else list(values)


def _convert_sparse_matrix(option: str, matrix: Any) -> pa.Table:
    from recblend.api.arrays import from_sparse

    table = pa.Table.from_pandas(from_sparse(matrix), preserve_index=False)
    return table.rename_columns(
        ["user", "item", "score" if option in _RANKED_OPTIONS else "rating"]
    )


def _convert_ids(option: str, name: str, ids: Any) -> pa.Table:
    if _is_series(ids) and _is_indexed_by(_ID_ROLES[option], ids):
        raise InputError(
            f"{name} is a Series with the index '{ids.index.name}', so its values may be "
            "counts. Pass the ids as its .index or as its .values."
        )
    columns = {_ID_ROLES[option]: pa.array(_to_list(ids))}
    if option in _RANKED_OPTIONS:
        _validate_ordered(name, ids)
        columns["rank"] = pa.array(range(1, len(ids) + 1))
    return pa.table(columns)


def _validate_ordered(name: str, items: Any) -> None:
    if isinstance(items, set | frozenset) and len(items) > 1:
        raise InputError(f"{name} needs ranked items, and a set has no order. Use a list.")


def _convert_mapping(option: str, name: str, mapping: Mapping[Any, Any]) -> pa.Table:
    """Convert `{user: [items]}`, `{user: {item: number}}` or `{column: [values]}`."""
    if not mapping:
        if option in _RANKED_OPTIONS:
            raise InputError(f"{name} is empty: it has no rows.")
        return pa.table({"user": [], "item": []})
    for key, entries in mapping.items():
        if not isinstance(entries, Collection) or isinstance(entries, str | bytes):
            raise InputError(
                f"{name}: the value of {key!r} is {entries!r:.60}. A dictionary must be "
                '{user: [items]}, {user: {item: score}}, or have a "path" or a "table".'
            )
    if _has_column_keys(mapping):
        return pa.table({key: _to_list(values) for key, values in mapping.items()})
    for key, entries in mapping.items():
        if option in _RANKED_OPTIONS:
            _validate_ordered(name, entries)
        if _is_series(entries) and (entries.dtype.kind == "f" or _is_indexed_by("item", entries)):
            raise InputError(
                f"{name}: the Series of {key!r} could hold items or their scores. Pass its "
                "tolist() for items, or its to_dict() for scores by item."
            )
    lists = [
        list(entries.items()) if isinstance(entries, Mapping) else _to_list(entries)
        for entries in mapping.values()
    ]
    offsets = pa.array(accumulate(map(len, lists), initial=0), pa.int32())
    flat = list(chain.from_iterable(lists))
    columns = {"item": flat}
    if any(isinstance(entry, tuple | list) for entry in flat):
        if not all(isinstance(entry, tuple | list) and len(entry) == 2 for entry in flat):
            raise InputError(f"{name} must hold only items, or only pairs of item and score.")
        number = "score" if option in (*_RANKED_OPTIONS, "truth") else "rating"
        columns = {"item": [item for item, _ in flat], number: [value for _, value in flat]}
    arrays = {key: pa.ListArray.from_arrays(offsets, pa.array(v)) for key, v in columns.items()}
    return pa.table({"user": pa.array(list(mapping)), **arrays})


def _has_column_keys(mapping: Mapping[Any, Any]) -> bool:
    """Return whether `mapping` is `{column: [values]}`, with the usual name of an id column."""
    if len(mapping) > 100 or not all(isinstance(key, str) for key in mapping):
        return False
    lengths = {-1 if isinstance(v, Mapping) else len(v) for v in mapping.values()}
    has_ids = any(match_columns(role, list(mapping)) for role in ("user", "item"))
    return has_ids and len(lengths) == 1 and lengths != {-1}
