"""Points by model and rank, estimated from how often each rank held a relevant item."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from recblend.config.methods import SEGMENTS
from recblend.kernels.ragged import Floats, concatenate_ranges
from recblend.tuning.blocks import Block

_BAYES_EDGES = (0, 5, 10, 15, 20, 30, 100, 200, 500, 1000)
_SEGFUSE_EDGES = (0, *(10 * 2**k - 5 for k in range(9)))


@dataclass(frozen=True)
class HitStatistics:
    """One model's sums over users."""

    #: By rank: the number of hits, and of lists that reach the rank.
    hit_counts: Floats
    list_counts: Floats
    #: The precision in each of a list's SEGMENTS parts.
    segment_precision: Floats
    average_precision: Floats

    @classmethod
    def from_sums(cls, sums: Floats) -> "HitStatistics":
        """Read one row of `sum_hit_statistics`."""
        depth = (len(sums) - SEGMENTS - 1) // 2
        return cls(*np.split(sums, [depth, 2 * depth, -1]))

    @property
    def user_count(self) -> float:
        """The number of users with a list, or 1 if there are none."""
        return max(float(self.list_counts[0]), 1)

    @property
    def hit_rates(self) -> Floats:
        """The probability of a hit at each rank."""
        return self.hit_counts / np.maximum(self.list_counts, 1)

    def compute_band_rates(self, edges: tuple[int, ...]) -> Floats:
        """Return the probability of a hit in each band of ranks."""
        counts = [self.hit_counts[low:high].sum() / (high - low) for low, high in pairwise(edges)]
        return np.array(counts) / self.user_count


def sum_hit_statistics(block: Block, depth: int) -> Floats:
    """Return each model's HitStatistics as one row, so that they can be added up."""
    view = block.get_view(depth)
    lists, model_rows = view.lists, []
    for model, all_lengths in enumerate(np.minimum(block.all_list_lengths, depth)):
        hits = view.hit_rows[lists.table_indices[view.hit_rows] == model]
        users, ranks = lists.user_indices[hits], lists.ranks[hits]
        lengths = lists.lengths[model, users]
        sizes = -(-lengths // SEGMENTS)
        segments = (ranks - 1) // sizes
        precision = concatenate_ranges(1, np.bincount(users)) / ranks
        sums = [
            np.bincount(ranks - 1, minlength=depth),
            np.bincount(all_lengths, minlength=depth + 1)[:0:-1].cumsum()[::-1],
            np.bincount(segments, 1 / np.minimum(sizes, lengths - segments * sizes), SEGMENTS),
            (precision / block.relevant_counts[users]).sum(keepdims=True),
        ]
        model_rows.append(np.concatenate(sums))
    return np.array(model_rows)


def _estimate_log_odds(statistics: HitStatistics) -> Floats:
    rates = statistics.compute_band_rates(_BAYES_EDGES)
    rates = np.where(rates == 0, 0.001, rates)
    log_odds = np.log(rates / np.where(rates == 1, 0.001, 1 - rates))
    return np.repeat(log_odds, np.diff(_BAYES_EDGES))[: len(statistics.hit_counts)]


_ESTIMATORS: dict[str, Callable[[HitStatistics], Floats]] = {
    "posfuse": lambda statistics: statistics.hit_rates,
    "slidefuse": lambda statistics: np.append(0, statistics.hit_rates.cumsum()),
    "probfuse": lambda statistics: statistics.segment_precision / statistics.user_count,
    "segfuse": lambda statistics: statistics.compute_band_rates(_SEGFUSE_EDGES),
    "mapfuse": lambda statistics: statistics.average_precision / statistics.user_count,
    "bayesfuse": _estimate_log_odds,
}


def estimate_parameters(method: str, sums: Floats) -> Floats:
    """Return a method's `learned` numbers by model, from the models' summed statistics."""
    estimate = _ESTIMATORS[method]
    return round_parameters(np.array([estimate(HitStatistics.from_sums(row)) for row in sums]))


def round_parameters(values: Floats) -> Floats:
    """Round to the 8 digits that a recipe stores, so that the saved blend is the scored one."""
    return np.array([float(f"{value:.8g}") for value in values.ravel()]).reshape(values.shape)


def find_informative_models(model_scores: Floats, sums: Floats) -> list[bool]:
    """Mark the models that score half as well as the best, or have more hits near their top.

    A learned blend would give a model of pure noise a large weight, only to cancel its votes.
    """
    is_informative = []
    for score, statistics in zip(model_scores, map(HitStatistics.from_sums, sums), strict=True):
        hits, ranks = statistics.hit_counts, np.arange(len(statistics.hit_counts))
        probabilities = statistics.list_counts / max(statistics.list_counts.sum(), 1)
        deviations = probabilities @ ranks - ranks
        standard_error = np.sqrt(hits.sum() * probabilities @ deviations**2)
        is_top_heavy = hits @ deviations > 3 * standard_error
        is_informative.append(bool(score >= model_scores.max() / 2 or is_top_heavy))
    return is_informative
