"""Every blend method: the points that one model gives an item, and how points combine.

Points are SQL over one row of one user's list from one model, after the cut to depth:

    rank, n     the item's rank from 1, and the length of the list
    score        the model's score; higher is better
    low, high    the list's lowest and highest score
    x            the score on a scale from 0 (low) to 1 (high); 0 throughout a constant list
    mean, sd     the mean and sample standard deviation of x
    z            the score's distance from the list's mean, in sample standard deviations

`{rrf_c}` and the like are options. Methods that give points to unlisted items see `rank`, `n`
and `candidates`, the number of items that any model lists for the user.
"""

from dataclasses import dataclass
from itertools import chain
from math import log

from recblend.sql import uses_columns

NEVER_RELEVANT = log(0.001 / 0.999)
SEGMENTS = 10
SLIDE = 5
#: The blend that a reranker starts from. Its points are whole numbers, so that its ties are exact.
STARTING_POINTS = "floor(1e6 / (10 + rank))"


@dataclass(frozen=True)
class FusionMethod:
    """One row of the table of methods."""

    points: str = "0"
    #: A row of COMBINERS, or None if the items of a user duel with each other.
    combine: str | None = "sum"
    #: Points for an item that only other models list.
    unlisted_points: str | None = None
    #: For learned methods: the points are the sum of numbers[index] * factor over these pairs,
    #: where `numbers` is what tuning learned for the model.
    terms: tuple[tuple[str, str], ...] = ()
    #: Whether the score also has learned terms from CONTEXT.
    has_context: bool = False
    #: Whether the score is the logarithm of the total, plus a correction by trees that were tuned
    #: on the features of `ranking.candidates`.
    reranks: bool = False
    needs_scores: bool = False
    refuses_negative_scores: bool = False
    #: Whether the points have the models' own scale, which may be far from 1.
    is_unscaled: bool = False
    #: Whether depth defaults to 2k and not to the whole list.
    has_default_depth: bool = False

    def uses_columns(self, *columns: str) -> bool:
        """Whether the points depend on any of these columns."""
        return uses_columns(" ".join([self.points, *chain(*self.terms)]), *columns)

    @property
    def ignores_ranks(self) -> bool:
        """Whether the points follow from scores alone, so that no list needs sorting."""
        return self.needs_scores and not self.uses_columns("rank")


_ABOVE_LOWEST = "if(sd > 0, x / sd, 0)"
_FROM, _TO = f"greatest(rank - 1 - {SLIDE}, 0)", f"least(rank + {SLIDE}, n)"
_SEGMENT = f"floor((rank - 1) / ceil(n / {SEGMENTS}))"

METHODS = {
    "vote": FusionMethod("1", has_default_depth=True),
    "borda": FusionMethod("(n - rank + 1) / n", has_default_depth=True),
    "zscore": FusionMethod("z", needs_scores=True),
    "zscore-floor": FusionMethod(_ABOVE_LOWEST, needs_scores=True),
    "rrf": FusionMethod("1 / ({rrf_c} + rank)"),
    "score": FusionMethod("score", needs_scores=True, is_unscaled=True),
    "min-max": FusionMethod("x", needs_scores=True),
    "min-max-inverted": FusionMethod("if(high > low, 1 - x, 0)", needs_scores=True),
    "max-norm": FusionMethod(
        "if(high > 0, score / high, 0)", needs_scores=True, refuses_negative_scores=True
    ),
    "sum-norm": FusionMethod("if(mean > 0, x / (mean * n), 0)", needs_scores=True),
    "zmuv": FusionMethod("if(n > 1, z / sqrt((n - 1) / n), 0)", needs_scores=True),
    "isr": FusionMethod("1 / rank / rank", "mnz"),
    "log-isr": FusionMethod("1 / rank / rank", "log-mnz"),
    "logn-isr": FusionMethod("1 / rank / rank", "logn-mnz"),
    "rbc": FusionMethod("(1 - {phi}) * pow({phi}, rank - 1)"),
    "bordafuse": FusionMethod("candidates - rank + 1", unlisted_points="(candidates - n + 1) / 2"),
    "borda-norm": FusionMethod(
        "1 - (rank - 1) / candidates", unlisted_points="(1 - (n - 1) / candidates) / 2"
    ),
    "copeland": FusionMethod(combine=None, has_default_depth=True),
    "posfuse": FusionMethod(terms=(("rank - 1", "1"),)),
    "mapfuse": FusionMethod(terms=(("0", "1 / rank"),)),
    "probfuse": FusionMethod(terms=((_SEGMENT, f"1 / ({_SEGMENT} + 1)"),)),
    "segfuse": FusionMethod(
        terms=(("floor(log2((rank + 4.5e0) / 5))", "1 + x"),), needs_scores=True
    ),
    # The numbers are running totals of the hit rate by rank, so a window is a difference.
    "slidefuse": FusionMethod(
        terms=((_TO, f"1 / ({_TO} - {_FROM})"), (_FROM, f"1 / ({_FROM} - {_TO})"))
    ),
    "bayesfuse": FusionMethod(terms=(("rank - 1", "1"),), unlisted_points=f"{NEVER_RELEVANT}e0"),
    # For a model without scores, x follows its ranks.
    "stacker": FusionMethod(
        terms=(("0", "1"), ("1", "-ln(rank)"), ("2", "1 / rank"), ("3", _ABOVE_LOWEST)),
        has_context=True,
    ),
    "trees": FusionMethod(STARTING_POINTS, reranks=True),
}

#: The stacker's terms for the item as a whole. `popularity` and `activity` are the logarithms of
#: 1 + the item's and the user's number of distinct pairs in the history.
CONTEXT = {
    "votes": "ln(greatest(votes, 1))",
    "popularity": "popularity",
    "popularity-squared": "popularity * popularity",
    "popularity-activity": "popularity * activity",
    "votes-activity": "ln(greatest(votes, 1)) * activity",
}

#: Aggregates over the models that give an item `points`, each with its `weight`.
COMBINERS = {
    "sum": "sum(weight * points)",
    "min": "min(weight * points)",
    "max": "max(weight * points)",
    "median": "median(weight * points)",
    "anz": "avg(weight * points)",
    "mnz": "sum(weight * points) * count(weight)",
    "gmnz": "sum(weight * points) * pow(count(weight), {gamma})",
    "mixed": "sum(weight * points) * sqrt(count(weight))",
    "wmnz": "sum(points) * sum(weight)",
    "log-mnz": "sum(weight * points) * ln(greatest(count(weight), 1))",
    "logn-mnz": "sum(weight * points) * ln(greatest(count(weight), 1) + {sigma})",
}
