"""Shuffled batches of training rows, from memory or from Parquet files. Copy it freely."""

from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import recblend


def create_epoch_loader(log, *, fresh=True, **options):
    """Return a function from an epoch to its NumPy columns, which are resampled if `fresh`."""
    sampler = recblend.NegativeSampler(log, **options)

    def sample_epoch(epoch):
        return list(sampler.epoch(epoch).values())

    sample_first_epoch = cache(lambda: sample_epoch(0))
    return sample_epoch if fresh else lambda epoch: sample_first_epoch()


def iterate_batches(columns, size, rng):
    """Yield every row once, shuffled, in batches of about `size` rows."""
    order = rng.permutation(len(columns[0]))
    for indices in np.array_split(order, max(1, round(len(order) / size))):
        yield [column[indices] for column in columns]


def iterate_stored_batches(directory, size, rng, buffer_rows=5_000_000):
    """Yield batches from the files of `recblend negatives`, for tables larger than memory.

    Row groups are read in random order into a buffer of `buffer_rows` rows, which is shuffled.
    """
    files = sorted(Path(directory).glob("*.parquet"))
    groups = [
        (file, row_group)
        for file in files
        for row_group in range(pq.read_metadata(file).num_row_groups)
    ]
    buffer = []
    for groups_read, index in enumerate(rng.permutation(len(groups)), 1):
        file, row_group = groups[index]
        buffer.append(pq.ParquetFile(file).read_row_group(row_group))
        if sum(map(len, buffer)) >= buffer_rows or groups_read == len(groups):
            table, buffer = pa.concat_tables(buffer), []
            yield from iterate_batches([column.to_numpy() for column in table.columns], size, rng)
