"""Feature batches: some users' candidates as NumPy arrays, for fitting and scoring trees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from recblend.kernels.ragged import (
    Array,
    Floats,
    Ints,
    compute_offsets,
    concatenate_ranges,
    mark_run_starts,
    split_runs,
)
from recblend.reranking import prediction
from recblend.tuning.passes import pickle_value
from recblend.tuning.scoring import TIE_DIGITS, RankedHits, rank_hits

_VALUES_PER_BATCH = 4_000_000
#: LightGBM ranks at most this many rows for one user.
_MAX_GROUP_ROWS = 10_000
_GOLDEN_RATIO_STEP = 0.6180339887498949


@dataclass(frozen=True)
class FeatureBatch:
    """Columns by row, in order of user and then of the starting blend."""

    features: Array
    user_hash: Ints
    hash_key: Ints
    fold: Ints
    #: The logarithm of the starting blend's points.
    initial_score: Floats
    tie_breaker: Ints
    gain: Floats

    def take_rows(self, rows: Any) -> "FeatureBatch":
        """Return the rows at some indices, or under a mask."""
        return FeatureBatch(*(column[rows] for column in vars(self).values()))

    def count_rows_by_user(self) -> Ints:
        """Return each user's number of rows. A user is counted once in each window."""
        starts = np.flatnonzero(mark_run_starts(self.hash_key) | mark_run_starts(self.fold))
        return np.diff(starts, append=len(self.fold))


@dataclass(frozen=True)
class BatchPacker:
    """Turns rows that are grouped by user into pickled batches."""

    feature_count: int

    def __call__(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        for table in filter(len, tables):
            starts = np.flatnonzero(mark_run_starts(table["hash_key"].to_numpy()))
            lengths = np.diff(starts, append=len(table))
            offsets = compute_offsets(lengths)
            for start, end in split_runs(lengths, _VALUES_PER_BATCH // self.feature_count):
                rows = table[offsets[start] : offsets[end]]
                batch = FeatureBatch(
                    prediction.build_feature_matrix(rows, self.feature_count),
                    *(rows[name].to_numpy() for name in list(FeatureBatch.__annotations__)[1:]),
                )
                order = np.lexsort((rows["blend_place"].to_numpy(), batch.hash_key))
                yield pickle_value(batch.take_rows(order))


def concatenate_batches(batches: Sequence[FeatureBatch]) -> FeatureBatch:
    """Join batches, in an order that does not depend on how the engine partitioned the users."""
    columns = zip(*(vars(batch).values() for batch in batches), strict=True)
    joined = FeatureBatch(*map(np.concatenate, columns))
    return joined.take_rows(np.lexsort((joined.fold, joined.user_hash)))


def sample_rows(
    user_fraction: float, negative_fraction: float, batch: FeatureBatch
) -> FeatureBatch:
    """Return a fraction of the users, each with all relevant rows and a fraction of the others."""
    user_draws = batch.hash_key // 5 % 2**32 / 2**32  # independent of the fold
    indices = concatenate_ranges(0, batch.count_rows_by_user())
    # Steps of the golden ratio spread each user's draws evenly over the list.
    row_draws = (user_draws * 2**16 + indices * _GOLDEN_RATIO_STEP) % 1
    is_sampled = (user_draws < user_fraction) & ((batch.gain > 0) | (row_draws < negative_fraction))
    return batch.take_rows(is_sampled & (indices < _MAX_GROUP_ROWS))


def rerank_batch(k: int, models: Sequence[str], batch: FeatureBatch) -> list[Array]:
    """Return the fold and the RankedHits of each hit, under each fold's model in `models`."""
    scores = batch.initial_score.copy()
    for model in set(models):
        is_scored = np.array([other == model for other in models])[batch.fold]
        if is_scored.any():
            scores[is_scored] += prediction.predict_corrections(model, batch.features[is_scored])
    counts = batch.count_rows_by_user()
    hits, ranks = rank_hits(scores.round(TIE_DIGITS), batch.tie_breaker, counts, batch.gain, k)
    return [batch.fold[hits], batch.hash_key[hits], ranks, batch.gain[hits]]


def group_hits_by_fold(results: Sequence[list[Array]], fold_count: int) -> dict[int, RankedHits]:
    """Join the results of `rerank_batch`."""
    folds, *columns = map(np.concatenate, zip(*results, strict=True))
    order = np.argsort(columns[0], kind="stable")
    return {
        fold: RankedHits(*(column[order[folds[order] == fold]] for column in columns))
        for fold in range(fold_count)
    }
