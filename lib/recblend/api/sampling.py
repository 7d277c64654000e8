"""`sample_negatives` and `NegativeSampler`."""

from __future__ import annotations

from typing import Any, Literal

from numpy.typing import NDArray

from recblend.api.arguments import build_options
from recblend.api.keywords import bind_options
from recblend.api.operations import start_run
from recblend.api.results import compute_frames
from recblend.api.types import (
    Columns,
    DecimalMark,
    Engine,
    Partition,
    SummaryCallback,
    Table,
    Tables,
    infer_frame_type,
)
from recblend.config.sampling import NegativeOptions, Strategy
from recblend.sampling import negatives
from recblend.sampling.epochs import EpochSampler


@infer_frame_type
@bind_options(NegativeOptions)
def sample_negatives(
    log: Table,
    *,
    n: int | None = None,
    per: Literal["positive", "user"] | None = None,
    distinct: Literal["positive", "user"] | None = None,
    strategy: Strategy | None = None,
    layout: Literal["pointwise", "triplet", "list"] | None = None,
    catalog: Table | None = None,
    exclude: Tables | None = None,
    alpha: float | None = None,
    hard: Table | None = None,
    hard_places: tuple[int, int] | str | None = None,
    impressions: Table | None = None,
    hard_share: float | None = None,
    time_aware: bool | None = None,
    min_rating: float | None = None,
    probability: bool | None = None,
    seed: int | None = None,
    epoch: int | None = None,
    columns: Columns | None = None,
    input_partition: Partition | None = None,
    encoding: str | None = None,
    decimal: DecimalMark | None = None,
    max_bad_rows: float | None = None,
    allow_disjoint: bool | None = None,
    numeric_ids: bool | None = None,
    engine: Engine | None = None,
    on_summary: SummaryCallback | None = None,
) -> Any:
    """Draw negatives for an interaction log.

    Example:
        recblend.sample_negatives(log, n=4, per="positive", layout="triplet", seed=0)
    """
    return compute_frames(build_options(NegativeOptions, locals()), on_summary)["rows"]


class NegativeSampler:
    """Prepares a log once and holds it in memory, to draw fresh negatives for each epoch.

    It gives the same rows as `sample_negatives`.

    Example:
        sampler = recblend.NegativeSampler(log, n=4, layout="triplet")
        user, positive, negative = sampler.epoch(0).values()
    """

    @bind_options(NegativeOptions)
    def __init__(
        self,
        log: Table,
        *,
        n: int | None = None,
        per: Literal["positive", "user"] | None = None,
        distinct: Literal["positive", "user"] | None = None,
        strategy: Strategy | None = None,
        layout: Literal["pointwise", "triplet", "list"] | None = None,
        catalog: Table | None = None,
        exclude: Tables | None = None,
        alpha: float | None = None,
        hard: Table | None = None,
        hard_places: tuple[int, int] | str | None = None,
        impressions: Table | None = None,
        hard_share: float | None = None,
        time_aware: bool | None = None,
        min_rating: float | None = None,
        probability: bool | None = None,
        seed: int | None = None,
        columns: Columns | None = None,
        input_partition: Partition | None = None,
        encoding: str | None = None,
        decimal: DecimalMark | None = None,
        max_bad_rows: float | None = None,
        allow_disjoint: bool | None = None,
        numeric_ids: bool | None = None,
        engine: Engine | None = None,
    ) -> None:
        """Validate and prepare the log. The epoch is an argument of `epoch`."""
        options = build_options(NegativeOptions, locals())
        with start_run(options) as context:
            tables = context.validate_tables()
            sampler, users, schema = negatives.prepare_sampler(context, options, tables)
            self._sampler = EpochSampler(sampler, context.executor.collect_table(users), schema)

    @property
    def user_ids(self) -> NDArray[Any]:
        """The sorted ids of the users with a positive, which maps each index to its id."""
        return self._sampler.user_ids.copy()

    @property
    def item_ids(self) -> NDArray[Any]:
        """The sorted ids of the drawable and the positive items, which maps indices to ids."""
        return self._sampler.item_ids.copy()

    def epoch(
        self, epoch: int, *, shuffle: bool = False, indices: bool = False
    ) -> dict[str, NDArray[Any]]:
        """Return each column of an epoch's rows as an array.

        In the `list` layout, `negatives` and `probability` have the shape (rows, n). A short row
        is padded at its end: `negatives` with -1, or None among text ids, and `probability` with 1.

        Args:
            epoch: Each epoch gets fresh draws.
            shuffle: Order the rows at random, by the seed and the epoch, instead of by user.
            indices: Return indices into `user_ids` and `item_ids` instead of ids.
        """
        return self._sampler.draw_epoch(int(epoch), shuffle=shuffle, indices=indices)
