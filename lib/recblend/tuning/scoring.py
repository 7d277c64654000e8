"""Each user's metric under a blend, as `ensemble` and then `evaluate` would compute it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from recblend.config.methods import CONTEXT, METHODS, NEVER_RELEVANT
from recblend.kernels.formulas import LazyColumns, evaluate_formula
from recblend.kernels.metrics import score_hits
from recblend.kernels.ragged import Array, Floats, Ints, concatenate_ranges
from recblend.kernels.top_k import select_top_k
from recblend.kernels.weighted_ranks import compute_weighted_ranks
from recblend.tuning.blocks import Block, DepthView

#: Scores that agree to this many digits tie.
TIE_DIGITS = 12
_VECTORS_PER_BATCH = 256
#: The points of a candidate that no model with a weight lists.
_FILLER_POINTS = -1e300


class RankedHits(NamedTuple):
    """The relevant items among some users' first k, in ascending order of hash key."""

    hash_keys: Ints
    ranks: Ints
    gains: Floats


@dataclass(frozen=True)
class Trial:
    """A method at one depth, with the weight vectors to try as rows of `weights`."""

    method: str
    depth: int
    weights: Floats = field(default_factory=lambda: np.ones((0, 0)))
    constants: Mapping[str, float] = field(default_factory=dict)
    #: The method's points, with the constants substituted.
    formula: str = ""
    learned: Floats | None = None
    context: Mapping[str, float] = field(default_factory=dict)
    #: For trees, which rank the candidates in passes of their own: the result by fold.
    ranked_hits: Mapping[int, RankedHits] | None = None


def rank_hits(
    scores: Floats, tie_breakers: Ints, counts: Ints, gains: Floats, k: int
) -> tuple[Ints, Ints]:
    """Return the candidates with a gain among each user's first k, and their ranks."""
    top, lengths = select_top_k(scores, tie_breakers, counts, k)
    is_hit = gains[top] > 0
    return top[is_hit], concatenate_ranges(1, lengths)[is_hit]


def evaluate_context(view: DepthView, is_active: Array, name: str) -> Floats:
    """Return one of the stacker's CONTEXT terms for each candidate."""
    variables = LazyColumns(
        {
            "votes": lambda: view.lists.pairs.sum_values(view.expand_by_model(is_active)),
            "popularity": lambda: view.get_candidate_column("popularity"),
            "activity": lambda: view.get_candidate_column("activity"),
        }
    )
    return np.asarray(evaluate_formula(CONTEXT[name], variables))


@dataclass(frozen=True)
class Scorer:
    """Computes one metric for the users of a block."""

    metric: str
    k: int

    def score_model(self, block: Block, model: int) -> Floats:
        """Return each user's metric under one model's list, filled from any fallback."""
        view = block.get_view()
        lists = view.lists
        if len(lists.lengths) == block.model_count:
            rows = view.hit_rows[lists.table_indices[view.hit_rows] == model]
            users, gains = lists.user_indices[rows], lists.columns["gain"][rows]
            return self._score_hits(block, users, lists.ranks[rows], gains)[0]
        is_used = np.isin(np.arange(len(lists.lengths)), [model, block.model_count])
        first_rows, is_listed = view.find_first_rows(is_used)
        scores, gains = -first_rows.astype(np.float64), view.gains * is_listed
        hits, ranks = rank_hits(scores, first_rows, view.candidate_counts, gains, self.k)
        return self._score_hits(block, view.users[hits], ranks, gains[hits])[0]

    def score_blend(self, block: Block, trial: Trial) -> Floats:
        """Return each user's metric under a trial that has one weight vector."""
        view, (weights,) = block.get_view(trial.depth), trial.weights
        tie_breakers, has_vote = view.find_first_rows(weights > 0)
        # For trees, this ranks only the candidates that fill short lists.
        scores = 0.0 if trial.ranked_hits else _compute_scores(view, trial)
        scores = np.where(has_vote, scores, -np.inf)
        gains = view.gains * ~has_vote if trial.ranked_hits else view.gains
        hits, ranks = rank_hits(scores, tie_breakers, view.candidate_counts, gains, self.k)
        columns: list[Array] = [view.users[hits], ranks, gains[hits]]
        if trial.ranked_hits:
            reranked = _select_block_hits(block, trial.ranked_hits[block.fold])
            columns = [np.concatenate(parts) for parts in zip(reranked, columns, strict=True)]
        return self._score_hits(block, *columns)[0]

    def score_vectors(self, block: Block, trial: Trial) -> Iterator[tuple[Ints, Floats]]:
        """Yield the indices of some weight vectors, with the metric by vector and user."""
        if len(trial.weights) == 1:
            yield np.zeros(1, np.int64), self.score_blend(block, trial)[None]
            return
        view = block.get_view(trial.depth)
        points = view.build_model_matrix(view.evaluate_rows(trial.formula))[: block.model_count]
        tolerance = 10.0**-TIE_DIGITS / 2 * _get_scale(trial, points)
        hits = np.flatnonzero(view.gains)
        supports, support_indices = np.unique(trial.weights > 0, axis=0, return_inverse=True)
        for support_index, is_active in enumerate(supports):
            tie_breakers, has_vote = view.find_first_rows(is_active)
            active_points = np.where(has_vote, points[is_active], _FILLER_POINTS)
            vectors = np.flatnonzero(support_indices.ravel() == support_index)
            for batch in np.array_split(vectors, -(-len(vectors) // _VECTORS_PER_BATCH)):
                weights, counts = trial.weights[batch][:, is_active], view.candidate_counts
                ranks = compute_weighted_ranks(
                    active_points, weights, tie_breakers, counts, hits, self.k, tolerance
                )
                yield batch, self._score_hits(block, view.users[hits], ranks, view.gains[hits])

    def _score_hits(self, block: Block, users: Ints, ranks: Ints, gains: Floats) -> Floats:
        """Return the metric by vector and user. `ranks` is by hit, or by vector and hit."""
        ranks, user_count = np.atleast_2d(ranks), len(block.hash_keys)
        vectors, hits = np.nonzero(ranks <= self.k)
        return score_hits(
            self.metric,
            self.k,
            (len(ranks), user_count),
            list_indices=vectors * user_count + users[hits],
            ranks=ranks[vectors, hits],
            gains=gains[hits],
            relevant_counts=block.relevant_counts,
            get_ideal_dcg=lambda: block.ideal_dcg,
        )


def _compute_scores(view: DepthView, trial: Trial) -> Floats:
    """Return each candidate's rounded score under the trial's one weight vector."""
    method, (weights,) = METHODS[trial.method], trial.weights
    points: Any
    if trial.learned is None:
        points = view.evaluate_rows(trial.formula)
    else:
        offsets = view.expand_by_model(np.arange(len(weights)) * trial.learned.shape[1])
        points = sum(
            trial.learned.take(offsets + view.evaluate_rows(index).astype(np.int64), mode="clip")
            * view.evaluate_rows(factor)
            for index, factor in method.terms
        )
    if method.unlisted_points:  # the same order as with these points for every unlisted item
        points = points - NEVER_RELEVANT
    points = view.expand_by_model(weights) * points
    scores: Array = np.bincount(view.row_candidates, points, len(view.users))
    for name, coefficient in trial.context.items():
        scores = scores + coefficient * evaluate_context(view, weights > 0, name)
    return np.round(scores / _get_scale(trial, points), TIE_DIGITS)


def _get_scale(trial: Trial, points: Floats) -> float:
    """Return the magnitude from which TIE_DIGITS are counted."""
    return float(np.abs(points).max(initial=1e-290)) if METHODS[trial.method].is_unscaled else 1.0


def _select_block_hits(block: Block, hits: RankedHits) -> list[Array]:
    """Return the users, ranks and gains of the hits that belong to the block's users."""
    starts = np.searchsorted(hits.hash_keys, block.hash_keys)
    counts = np.searchsorted(hits.hash_keys, block.hash_keys, "right") - starts
    indices = concatenate_ranges(starts, counts)
    return [np.arange(len(counts)).repeat(counts), hits.ranks[indices], hits.gains[indices]]
