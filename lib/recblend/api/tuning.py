"""`tune`."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, timedelta

from recblend.api.arguments import build_options
from recblend.api.keywords import bind_options
from recblend.api.results import compute_result
from recblend.api.types import (
    Columns,
    DecimalMark,
    Engine,
    FilePath,
    Models,
    Names,
    Partition,
    SummaryCallback,
    Table,
    Tables,
    TunableMethod,
    ZeroRating,
)
from recblend.config.retrieval import Sources
from recblend.config.tuning import TuneOptions
from recblend.tuning.tuned_blend import TunedBlend


@bind_options(TuneOptions)
def tune(
    tables: Models | None = None,
    truth: Table | None = None,
    *,
    windows: int | str | Sequence[int | str | date] | None = None,
    backtest: int | str | timedelta | None = None,
    metric: str | None = None,
    method: TunableMethod | Sequence[TunableMethod] | None = None,
    depth: int | Sequence[int] | None = None,
    step: float | None = None,
    max_users: int | None = None,
    seed: int | None = None,
    exclude: Tables | None = None,
    catalog: Table | None = None,
    fallback: Table | None = None,
    report: FilePath | None = None,
    history: Tables | None = None,
    retrieve: Sources | None = None,
    features: Tables | None = None,
    max_truth_in_history: float | None = None,
    seen: Tables | None = None,
    lower_is_better: Names | None = None,
    models: Names | None = None,
    zero_rating: ZeroRating | None = None,
    columns: Columns | None = None,
    input_partition: Partition | None = None,
    encoding: str | None = None,
    decimal: DecimalMark | None = None,
    max_bad_rows: float | None = None,
    allow_disjoint: bool | None = None,
    numeric_ids: bool | None = None,
    engine: Engine | None = None,
    on_summary: SummaryCallback | None = None,
) -> TunedBlend:
    """Find the blend that scores best on users and windows that it was not fitted to.

    Example:
        best = recblend.tune({"als": als, "ease": ease}, truth, metric="recall@10", method="rrf")
        top = recblend.ensemble({"als": als, "ease": ease}, best)
    """
    return compute_result(build_options(TuneOptions, locals()), on_summary).blend
