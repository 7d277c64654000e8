"""`ensemble`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Literal

from recblend.api.arguments import build_options
from recblend.api.keywords import bind_options
from recblend.api.results import compute_frames
from recblend.api.types import (
    Columns,
    Combiner,
    DecimalMark,
    Engine,
    FilePath,
    Method,
    Models,
    Names,
    Partition,
    SummaryCallback,
    Table,
    Tables,
    ZeroRating,
    infer_frame_type,
)
from recblend.config.base import to_flag_name
from recblend.config.commands import EnsembleCommand
from recblend.config.ensemble import EnsembleOptions
from recblend.config.plans import PlanName
from recblend.config.retrieval import Sources
from recblend.storage import recipes
from recblend.tuning.tuned_blend import TunedBlend


@infer_frame_type
@bind_options(
    EnsembleOptions, blend="What `tune` returned, or the path of a recipe. Keywords override it."
)
def ensemble(
    tables: Models | None = None,
    blend: TunedBlend | FilePath | None = None,
    *,
    method: Method | None = None,
    k: int | None = None,
    depth: int | None = None,
    weights: Mapping[str, float] | None = None,
    combine: Combiner | None = None,
    rrf_c: float | None = None,
    phi: float | None = None,
    gamma: float | None = None,
    sigma: float | None = None,
    explain: bool | None = None,
    layout: Literal["long", "pairs", "list"] | None = None,
    exclude: Tables | None = None,
    catalog: Table | None = None,
    max_per: Mapping[str, int] | None = None,
    value_separator: Literal["|", ",", ";", "/", " "] | None = None,
    pin: Table | None = None,
    boost: Table | None = None,
    min_from: Mapping[str, int] | None = None,
    fallback: Table | None = None,
    users: Table | None = None,
    truth: Table | None = None,
    previous: Table | None = None,
    min_coverage: float | Mapping[str, float] | None = None,
    min_full: float | None = None,
    min_ratio: float | None = None,
    min_overlap: float | None = None,
    min_users: float | None = None,
    min_agreement: float | None = None,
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
    plan: PlanName | None = None,
    on_summary: SummaryCallback | None = None,
) -> Any:
    """Blend top-N tables into a frame of `user, item, rank, score, votes`.

    Example:
        recblend.ensemble({"als": als, "ease": ease}, method="borda", k=10, weights={"als": 2})
    """
    options = build_options(EnsembleOptions, locals(), _load_recipe(blend))
    return compute_frames(options, on_summary, needs_summary=options.has_gate)["top"]


def _load_recipe(blend: TunedBlend | FilePath | None) -> dict[str, Any]:
    """Return a recipe's options, without those that only concern a command and its outputs."""
    if blend is None:
        return {}
    if isinstance(blend, TunedBlend):
        stored = {to_flag_name(key): value for key, value in blend.options.items()}
    else:
        stored = recipes.read_recipe(os.fspath(blend))
    library_fields = EnsembleOptions.model_fields.keys() - {"report"}
    unused = {to_flag_name(name) for name in EnsembleCommand.model_fields.keys() - library_fields}
    gates = {"truth": {"min-ratio"}, "previous": {"min-overlap", "min-users", "min-agreement"}}
    unused |= {table for table, thresholds in gates.items() if not thresholds & stored.keys()}
    return {key: value for key, value in stored.items() if key not in unused}
