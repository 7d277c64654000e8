"""`split`."""

from __future__ import annotations

from datetime import date, timedelta
from typing import Any, Literal

from recblend.api.arguments import build_options
from recblend.api.keywords import bind_options
from recblend.api.results import compute_frames
from recblend.api.types import (
    Columns,
    DecimalMark,
    Engine,
    Partition,
    Split,
    SummaryCallback,
    Table,
    infer_split_type,
)
from recblend.config.splitting import SplitOptions


@infer_split_type
@bind_options(SplitOptions)
def split(
    log: Table,
    *,
    by: Literal["random", "time", "last"] | None = None,
    valid: float | str | timedelta | date | None = None,
    test: float | str | timedelta | date | None = None,
    repeats: Literal["drop", "keep"] | None = None,
    windows: int | None = None,
    min_count: int | None = None,
    seed: int | None = None,
    columns: Columns | None = None,
    input_partition: Partition | None = None,
    encoding: str | None = None,
    decimal: DecimalMark | None = None,
    max_bad_rows: float | None = None,
    allow_disjoint: bool | None = None,
    numeric_ids: bool | None = None,
    engine: Engine | None = None,
    on_summary: SummaryCallback | None = None,
) -> Split[Any] | list[Split[Any]]:
    """Split a log into train, valid and test. With `windows`, return a list, oldest first.

    Example:
        train, valid, test = recblend.split(log, by="random", valid=0.15, test=0.15, seed=0)
        oldest, middle, latest = recblend.split(log, by="time", test="14d", windows=3)
    """
    options = build_options(SplitOptions, locals())
    frames = list(compute_frames(options, on_summary).values())
    splits = [Split(*frames[start : start + 3]) for start in range(0, len(frames), 3)]
    return splits if options.windows else splits[0]
