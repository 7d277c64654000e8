"""`retrieve`."""

from __future__ import annotations

from typing import Any

from recblend.api.arguments import build_options
from recblend.api.keywords import bind_options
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
from recblend.config.retrieval import RetrieveOptions, SourceName


@infer_frame_type
@bind_options(RetrieveOptions)
def retrieve(
    log: Table,
    source: SourceName,
    *,
    k: int | None = None,
    seen: Tables | None = None,
    exclude: Tables | None = None,
    catalog: Table | None = None,
    users: Table | None = None,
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
    """Return a frame of `user, item, rank, score` that is computed from a log alone.

    `trending` is one list without `user`, unless `users`, `seen` or a rule differs by user.

    Example:
        recblend.retrieve(log, "covisit", k=20, seen=log)
    """
    return compute_frames(build_options(RetrieveOptions, locals()), on_summary)["top"]
