"""A batch's negatives as the columns of each layout."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recblend.kernels.ragged import (
    Array,
    Floats,
    Ints,
    compute_offsets,
    concatenate_ranges,
    expand_run_indices,
)
from recblend.sampling.batches import Runs, SamplingBatch
from recblend.sampling.hashing import hash_int32


class Sample(NamedTuple):
    """The negatives of a batch's groups, as indices in the catalog."""

    negatives: Runs
    #: Under `--probability`, a value for each negative and for each of the batch's positives.
    probabilities: Floats | None = None
    positive_probabilities: Floats | None = None


@dataclass(frozen=True)
class LayoutBuilder:
    """Builds the output columns of one batch."""

    batch: SamplingBatch
    sample: Sample
    #: The id of each chunk's user, and of each item in the catalog.
    user_ids: pa.Array
    item_ids: pa.Array
    #: Under `--per user`, each chunk's seed for pairing its negatives with random positives.
    positive_seeds: Ints | None

    def build_pointwise(self) -> list[pa.Array]:
        """Return `user, item, label`, with each chunk's positives before its negatives."""
        positives, sample = self.batch.positives, self.sample
        row_counts = positives.lengths + self._count_by_chunk()
        is_positive = np.zeros(row_counts.sum(), bool)
        is_positive[concatenate_ranges(compute_offsets(row_counts)[:-1], positives.lengths)] = True

        def merge_values(positive_values: Array, negative_values: Array) -> Array:
            values = np.empty(len(is_positive), positive_values.dtype)
            values[is_positive], values[~is_positive] = positive_values, negative_values
            return values

        columns = [
            self.user_ids.take(expand_run_indices(row_counts)),
            self.item_ids.take(merge_values(positives.values, sample.negatives.values)),
            pa.array(is_positive.astype(np.int32)),
        ]
        if sample.probabilities is not None and sample.positive_probabilities is not None:
            probabilities = merge_values(sample.positive_probabilities, sample.probabilities)
            columns.append(pa.array(probabilities))
        return columns

    def build_triplets(self) -> list[pa.Array]:
        """Return `user, positive, negative`."""
        counts = self._count_by_chunk()
        chunks = expand_run_indices(counts)
        if self.positive_seeds is None:
            positive_indices = expand_run_indices(self._count_by_positive())
        else:
            positive_indices = self._choose_positives(chunks, concatenate_ranges(0, counts))
        return self._build_columns(chunks, positive_indices, lambda values: values)

    def build_lists(self) -> list[pa.Array]:
        """Return `user, positive, negatives`, with a row for each positive or for each user."""
        if self.positive_seeds is None:
            counts = self._count_by_positive()
            chunks = expand_run_indices(self.batch.positives.lengths)
            positive_indices = np.arange(len(counts))
        else:
            counts = self.sample.negatives.lengths
            chunks = np.arange(len(counts))
            positive_indices = self._choose_positives(chunks, np.zeros_like(chunks))
        offsets = pa.array(compute_offsets(counts), pa.int32())
        return self._build_columns(
            chunks, positive_indices, lambda values: pa.ListArray.from_arrays(offsets, values)
        )

    def _build_columns(
        self, chunks: Ints, positive_indices: Ints, build_column: Callable[[pa.Array], pa.Array]
    ) -> list[pa.Array]:
        """Return a row for each index. `build_column` lays out one value for each negative."""
        sample = self.sample
        columns = [
            self.user_ids.take(chunks),
            self.item_ids.take(self.batch.positives.values[positive_indices]),
            build_column(self.item_ids.take(sample.negatives.values)),
        ]
        if sample.positive_probabilities is not None:
            columns.append(build_column(pa.array(sample.probabilities)))
            columns.append(pa.array(sample.positive_probabilities[positive_indices]))
        return columns

    def _count_by_chunk(self) -> Ints:
        offsets = compute_offsets(self.sample.negatives.lengths)
        return np.diff(offsets[compute_offsets(self.batch.group_counts)])

    def _count_by_positive(self) -> Ints:
        """Return each positive's number of negatives. Positives divide a shared group evenly."""
        positives, counts = self.batch.positives, self.sample.negatives.lengths
        if len(counts) == len(positives.values):
            return counts
        chunks, ranks = (
            expand_run_indices(positives.lengths),
            concatenate_ranges(0, positives.lengths),
        )
        starts = -(-ranks * counts[chunks] // positives.lengths[chunks])
        return np.diff(compute_offsets(counts)[chunks] + starts, append=counts.sum())

    def _choose_positives(self, chunks: Ints, counters: Ints) -> Ints:
        """Return the index of a random positive of each chunk."""
        assert self.positive_seeds is not None
        lengths = self.batch.positives.lengths
        ranks = hash_int32(counters, self.positive_seeds[chunks]) % lengths[chunks]
        return compute_offsets(lengths)[chunks] + ranks


LAYOUTS = {
    "pointwise": LayoutBuilder.build_pointwise,
    "triplet": LayoutBuilder.build_triplets,
    "list": LayoutBuilder.build_lists,
}
