"""`candidates`."""

from __future__ import annotations

from typing import Any

from recblend.api.arguments import build_options
from recblend.api.keywords import bind_options
from recblend.api.results import compute_frames
from recblend.api.types import (
    Columns,
    DecimalMark,
    Engine,
    Models,
    Names,
    Partition,
    SummaryCallback,
    Table,
    Tables,
    ZeroRating,
    infer_frame_type,
)
from recblend.config.reranking import CandidateOptions
from recblend.config.retrieval import Sources


@infer_frame_type
@bind_options(CandidateOptions)
def candidates(
    tables: Models | None = None,
    truth: Table | None = None,
    *,
    depth: int | None = None,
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
) -> Any:
    """Return a row for each user and item that any model lists, with features for a reranker.

    Example:
        recblend.candidates({"als": als, "ease": ease}, truth, seen=log, depth=50)
    """
    return compute_frames(build_options(CandidateOptions, locals()), on_summary)["rows"]
