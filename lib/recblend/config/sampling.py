"""The options of `negatives`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from recblend.config import limits
from recblend.config.base import (
    CaseInsensitive,
    Fraction,
    declare_option,
)
from recblend.config.common import Depth, Seed
from recblend.config.tables import (
    InputList,
    SingleInput,
    TableOptions,
)

Strategy = Literal["uniform", "popularity", "hard", "impressions"]


def _parse_range(value: Any) -> Any:
    return value.split("-") if isinstance(value, str) else value


class NegativeOptions(TableOptions):
    """Draw negative samples for an interaction log."""

    heading = "Drawing"
    n: int = declare_option(
        4, "Negatives for each positive or user.", "N", ge=1, le=limits.NEGATIVES
    )
    per: Annotated[Literal["positive", "user"], CaseInsensitive] = declare_option(
        "positive", "What n counts for."
    )
    distinct: Annotated[Literal["positive", "user"], CaseInsensitive] = declare_option(
        "positive", "Within what negatives never repeat."
    )
    strategy: Annotated[Strategy, CaseInsensitive] = declare_option(
        "uniform", "How items are drawn."
    )
    layout: Annotated[Literal["pointwise", "triplet", "list"], CaseInsensitive] = declare_option(
        "pointwise", "Output shape."
    )
    catalog: SingleInput | None = declare_option(
        None, "The items to draw from; by default the log's.", "PATH"
    )
    exclude: InputList = declare_option(
        [], "Pairs or items never to draw.", "PATH", repeatable=True
    )
    alpha: float = declare_option(
        0.75, "The power of an item's count, for popularity.", "A", ge=0, le=2
    )
    hard: SingleInput | None = declare_option(
        None, "The model's top-N table, for --strategy hard.", "PATH"
    )
    hard_places: Annotated[tuple[Depth, Depth], BeforeValidator(_parse_range)] = declare_option(
        "1-100", "The ranks of the model's list that hard draws come from.", "FROM-TO"
    )
    impressions: SingleInput | None = declare_option(
        None,
        "The pairs that were shown, for --strategy impressions; by default the rows of label 0.",
        "PATH",
    )
    hard_share: Fraction | None = declare_option(
        None,
        "The fraction of draws from --hard (default 0.5) or from the impressions (default 1); "
        "the rest is uniform.",
        "SHARE",
    )
    time_aware: bool = declare_option(
        False, "Draw only items that existed at the time of the positive."
    )
    min_rating: float | None = declare_option(None, "The lowest rating that is a positive.", "R")
    probability: bool = declare_option(
        False, "Add the single-draw probability of each negative and positive."
    )
    seed: Seed = declare_option(0, "Seed of the draws.", "N")
    epoch: Seed = declare_option(0, "Each epoch gets fresh draws.", "N")

    @property
    def pool_fraction(self) -> float:
        """The fraction of draws from a user's hard items or impressions."""
        if self.hard_share is None:
            return 1.0 if self.strategy == "impressions" else 0.5
        return self.hard_share

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.hard_places[0] > self.hard_places[1]:
            raise ValueError("hard-places: write the lower rank first, as in 10-100.")
        if (self.strategy == "hard") != (self.hard is not None):
            raise ValueError("--strategy hard and --hard TABLE, a model's top-N, go together.")
        if self.impressions is not None and self.strategy != "impressions":
            raise ValueError("--impressions needs --strategy impressions.")
        if self.time_aware and self.per == "user":
            raise ValueError(
                "--time-aware uses the time of each positive, so it needs --per positive."
            )
        has_pool = self.strategy in ("hard", "impressions")
        if self.time_aware and self.distinct == "user" and has_pool:
            raise ValueError(
                "--time-aware with --distinct user needs the strategy uniform or popularity."
            )
        return self
