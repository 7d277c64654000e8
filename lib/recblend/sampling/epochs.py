"""Fresh negatives for each epoch of a training loop, as NumPy arrays."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh64_intdigest

from recblend.errors import InputError
from recblend.kernels.ragged import Array
from recblend.sampling.sampler import Sampler

_SQL_HASH_SEED = 42
_MAX_THREADS = 8


class EpochSampler:
    """Holds all users' batches in memory. Users and items are indexed in order of id."""

    def __init__(self, sampler: Sampler, users: pa.Table, schema: pa.Schema) -> None:
        users, item_ids = users.sort_by("user").combine_chunks(), sampler.catalog.ids
        item_order = pc.sort_indices(item_ids).to_numpy()
        self.user_ids = _convert_ids(users["user"].chunk(0))
        self.item_ids = _convert_ids(item_ids.take(item_order))
        self._names = schema.names
        self._batches = list(sampler.split_users(users))
        # The sampler gets indices in place of ids, and so returns indices.
        catalog = replace(sampler.catalog, ids=pa.array(np.argsort(item_order)))
        self._sampler = replace(sampler, catalog=catalog)
        self._users = pa.table({"user": np.arange(len(users)), "user_hash": users["user_hash"]})

    def draw_epoch(self, epoch: int, *, shuffle: bool, indices: bool) -> dict[str, Array]:
        """Return each column of an epoch's rows as a writable array."""
        rows, settings = self._draw_rows(epoch), self._sampler.settings
        order = None
        if shuffle:
            entropy = [settings.seed % 2**64, epoch % 2**64]
            order = np.random.default_rng(entropy).permutation(len(rows))
        id_column_count = 2 if settings.layout == "pointwise" else 3
        arrays = {}
        for position, (name, column) in enumerate(zip(self._names, rows.columns, strict=True)):
            is_id = position < id_column_count
            if pa.types.is_list(column.type):
                values = _pad_lists(column, settings.n, -1 if is_id else 1.0)
            else:
                values = np.concatenate([chunk.to_numpy() for chunk in column.chunks])
            if order is not None:
                values = values.take(order, axis=0)
            if is_id and not indices:
                values = _lookup_ids(self.item_ids if position else self.user_ids, values)
            arrays[name] = values
        return arrays

    def _draw_rows(self, epoch: int) -> pa.Table:
        settings, users = replace(self._sampler.settings, epoch=epoch), self._users
        sampler = replace(self._sampler, settings=settings)
        if settings.per == "user":
            users = users.append_column("positive_seed", self._hash_users(epoch))
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
            tables = pool.map(lambda batch: sampler.build_rows(users, batch), self._batches)
            return pa.concat_tables(tables)

    def _hash_users(self, epoch: int) -> pa.Array:
        """Return the plan's `xxhash64(seed, epoch, user)` for another epoch."""
        state = _SQL_HASH_SEED
        for number in (self._sampler.settings.seed, epoch):
            state = xxh64_intdigest(number.to_bytes(8, "little", signed=True), state)
        hashes = [xxh64_intdigest(str(user).encode(), state) for user in self.user_ids.tolist()]
        return pa.array(np.array(hashes, np.uint64).view(np.int64))


def _convert_ids(ids: pa.Array) -> Array:
    """Return ids as an array. Unsigned ones, which travel as decimals, become int64 if they fit."""
    values: Array = ids.to_numpy(zero_copy_only=False)
    if pa.types.is_decimal(ids.type) and len(ids) and -(2**63) <= values[0] <= values[-1] < 2**63:
        return values.astype(np.int64)
    return values


def _pad_lists(lists: pa.ChunkedArray, width: int, padding: float) -> Array:
    """Return a matrix with one row for each list, in which `padding` fills short rows."""
    values = np.concatenate([chunk.flatten().to_numpy() for chunk in lists.chunks])
    if len(values) == len(lists) * width:
        return values.reshape(-1, width)
    matrix = np.full((len(lists), width), padding, values.dtype)
    matrix[np.arange(width) < pc.list_value_length(lists).to_numpy()[:, None]] = values
    return matrix


def _lookup_ids(ids: Array, indices: Array) -> Array:
    """Return the id at each index. The index -1 gives -1 among integers, and else None."""
    values: Array = ids[indices]
    if indices.min(initial=0) < 0:
        is_integer = ids.dtype.kind == "i"
        if is_integer and -1 in ids:
            raise InputError(
                "Short rows are padded with -1, which is an item id here. Pass indices=True."
            )
        values[indices < 0] = -1 if is_integer else None
    return values
