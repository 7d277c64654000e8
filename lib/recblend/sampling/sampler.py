"""From Arrow tables of users to their negatives. This module runs in Spark's workers too."""

from collections.abc import Iterator
from dataclasses import dataclass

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
from recblend.sampling import batches, chronological, layouts
from recblend.sampling.batches import Runs, SamplingBatch
from recblend.sampling.catalog import Catalog
from recblend.sampling.draws import CumulativeWeights, ExclusionSampler
from recblend.sampling.hashing import Streams, draw_fractions, mix_bits
from recblend.sampling.layouts import Sample

COUNT_NAMES = ("users", "positives", "negatives", "short_users", "shortfall")
#: The counters of a group's stream that serve other purposes than its ordinary draws.
_SHUFFLE_COUNTER, _ROUNDING_COUNTER, _POOL_COUNTER = -1, -2, -3


@dataclass(frozen=True)
class Settings:
    """The options that the draws depend on."""

    n: int
    per: str
    distinct: str
    strategy: str
    layout: str
    pool_fraction: float
    probability: bool
    seed: int
    epoch: int


@dataclass(frozen=True)
class Sampler:
    """Draws for the rows of `SamplingPlan.group_entries`."""

    settings: Settings
    catalog: Catalog

    def split_users(self, users: pa.Table) -> Iterator[SamplingBatch]:
        """Yield the batches of `users`, which are the same in every epoch."""
        settings = self.settings
        return batches.split_into_batches(
            users, self.catalog, settings.n, settings.per, settings.distinct
        )

    def count_rows(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        """Yield one row with the COUNT_NAMES of what `generate_rows` gives, without drawing."""
        totals = np.zeros(len(COUNT_NAMES), np.int64)
        for users in tables:
            is_short = np.zeros(len(users), bool)
            for batch in self.split_users(users):
                chunks = expand_run_indices(batch.group_counts)
                counts = self._count_negatives(batch, chunks)
                shortfalls = batch.requested_counts[chunks] - counts
                is_short[batch.user_indices[chunks[shortfalls > 0]]] = True
                totals += [0, len(batch.positives.values), counts.sum(), 0, shortfalls.sum()]
            totals += [len(users), 0, 0, is_short.sum(), 0]
        yield pa.table(dict(zip(COUNT_NAMES, totals[:, None], strict=True)))

    def generate_rows(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        """Yield the rows of the layout."""
        for table in tables:
            users = table.combine_chunks()
            for batch in self.split_users(users):
                yield self.build_rows(users, batch)

    def build_rows(self, users: pa.Table, batch: SamplingBatch) -> pa.Table:
        """Return the rows of one batch of `users`, with the columns c0, c1 and so on."""
        sample = self.draw_sample(batch, users["user_hash"].to_numpy()[batch.user_indices])
        positive_seeds = None
        if self.settings.per == "user":
            positive_seeds = users["positive_seed"].to_numpy()[batch.user_indices]
        user_ids = users["user"].chunk(0).take(batch.user_indices)
        builder = layouts.LayoutBuilder(batch, sample, user_ids, self.catalog.ids, positive_seeds)
        columns = layouts.LAYOUTS[self.settings.layout](builder)
        return pa.table(columns, [f"c{index}" for index in range(len(columns))])

    def draw_sample(self, batch: SamplingBatch, user_hashes: Ints) -> Sample:
        """Return the negatives of each group. `user_hashes` has a value for each chunk."""
        settings, chunks = self.settings, expand_run_indices(batch.group_counts)
        counts = self._count_negatives(batch, chunks)
        root = mix_bits(mix_bits(np.zeros(1, np.uint64), settings.seed), settings.epoch)
        group_numbers = concatenate_ranges(batch.first_groups, batch.group_counts)
        streams = mix_bits(mix_bits(root, user_hashes)[chunks], group_numbers)

        pool_sizes = _count_available(batch.pool, chunks, batch.slot_limits)
        pool_draws = self._draw_from_pool(batch.pool, chunks, pool_sizes, streams, counts)
        sampler = ExclusionSampler(self.catalog.weights, batch.excluded)
        masses = sampler.sum_eligible_masses(chunks, batch.slot_limits)
        if self._is_chronological:
            slots = chronological.draw_slots(sampler, batch.group_counts, streams, counts, masses)
        else:
            slots = sampler.draw_slots(chunks, streams, counts, masses, pool_draws)
            # Pooled items are drawn first, and popular ones tend to be. Without a shuffle, a
            # user's first positives would get them wherever one group serves all positives.
            is_shared = settings.distinct == "user" and settings.per == "positive"
            is_skewed = is_shared and settings.strategy == "popularity"
            slots = _shuffle_groups(
                Runs(counts, slots), streams, (pool_draws.lengths > 0) | is_skewed
            )

        sample = Sample(Runs(counts, self.catalog.slot_items[slots]))
        if not settings.probability:
            return sample
        return self._add_probabilities(sample, batch, slots, masses, pool_sizes)

    @property
    def _is_chronological(self) -> bool:
        return self.catalog.slot_times is not None and self.settings.distinct == "user"

    def _count_negatives(self, batch: SamplingBatch, chunks: Ints) -> Ints:
        """Return each group's requested count, or the number of its eligible slots if lower."""
        limits = self.catalog.weights.slot_count if batch.slot_limits is None else batch.slot_limits
        eligible_counts = limits - _count_available(batch.excluded, chunks, batch.slot_limits)
        if self._is_chronological:
            return chronological.count_negatives(
                batch.group_counts, eligible_counts, self.settings.n
            )
        return np.minimum(batch.requested_counts[chunks], eligible_counts)

    def _draw_from_pool(
        self, pool: Runs, chunks: Ints, pool_sizes: Ints, streams: Streams, counts: Ints
    ) -> Runs:
        """Return each group's slots from the first `pool_sizes` of its chunk's pool."""
        no_draws = Runs(np.zeros_like(counts), pool.values[:0])
        if not len(pool.values):
            return no_draws
        # Rounding at random keeps the fraction exact on average, whatever the count is.
        rounded = self.settings.pool_fraction * counts + draw_fractions(streams, _ROUNDING_COUNTER)
        counts = np.minimum(np.minimum(rounded.astype(np.int64), counts), pool_sizes)
        weights = CumulativeWeights(int(pool.lengths.max()))
        no_exclusions = Runs(np.zeros_like(pool.lengths), no_draws.values)
        sampler = ExclusionSampler(weights, no_exclusions)
        indices = sampler.draw_slots(chunks, mix_bits(streams, _POOL_COUNTER), counts, pool_sizes)
        pool_starts = np.repeat(compute_offsets(pool.lengths)[chunks], counts)
        return Runs(counts, pool.values[pool_starts + indices])

    def _add_probabilities(
        self,
        sample: Sample,
        batch: SamplingBatch,
        slots: Ints,
        eligible_masses: Ints,
        pool_sizes: Ints,
    ) -> Sample:
        """Add the single-draw probabilities. A positive's is that of an eligible item like it."""
        counts, pool = sample.negatives.lengths, batch.pool
        pool_fractions = np.minimum(self.settings.pool_fraction, pool_sizes / np.maximum(counts, 1))

        def compute_probabilities(groups: Ints, items: Ints, is_pooled: Array) -> Floats:
            masses, totals = self.catalog.compute_masses(items), eligible_masses[groups]
            fractions = pool_fractions[groups]
            from_catalog = masses / np.where(totals > 0, totals, masses)
            from_pool = is_pooled * fractions / np.maximum(pool_sizes[groups], 1)
            return np.asarray((1 - fractions) * from_catalog + from_pool)

        groups = expand_run_indices(counts)
        chunks = expand_run_indices(batch.group_counts)[groups]
        is_pooled = np.isin(
            chunks << 32 | slots, expand_run_indices(pool.lengths) << 32 | pool.values
        )
        # A group belongs to one positive, or else to all positives of its chunk.
        positives = batch.positives
        positive_groups = np.arange(len(counts))
        if len(counts) < len(positives.values):
            positive_groups = expand_run_indices(positives.lengths)
        was_shown = self.settings.strategy == "impressions"
        return sample._replace(
            probabilities=compute_probabilities(groups, sample.negatives.values, is_pooled),
            positive_probabilities=compute_probabilities(
                positive_groups, positives.values, batch.is_pooled | was_shown
            ),
        )


def _count_available(slots: Runs, chunks: Ints, slot_limits: Ints | None) -> Ints:
    """Return how many of its chunk's `slots` are below each group's limit, if there are limits."""
    if slot_limits is None or not len(slots.values):
        return slots.lengths[chunks]
    return slots.count_below(chunks, slot_limits)


def _shuffle_groups(slots: Runs, streams: Streams, is_selected: Array) -> Ints:
    """Return the slots, in a random order within each selected group."""
    if not is_selected.any():
        return slots.values
    groups, counters = expand_run_indices(slots.lengths), concatenate_ranges(0, slots.lengths)
    bits = mix_bits(mix_bits(streams, _SHUFFLE_COUNTER)[groups], counters) >> np.uint64(24)
    keys = groups << 40 | bits.view(np.int64) * is_selected[groups]
    return slots.values[np.argsort(keys, kind="stable")]
