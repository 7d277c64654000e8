"""`evaluate`, `evaluate_users` and `overlap`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import pandas as pd

from recblend.api.arguments import build_options
from recblend.api.keywords import bind_options
from recblend.api.results import compute_frames, compute_result
from recblend.api.types import (
    Columns,
    DecimalMark,
    Engine,
    FilePath,
    Metric,
    Models,
    Names,
    Partition,
    SummaryCallback,
    Table,
    Tables,
    ZeroRating,
    infer_frame_type,
)
from recblend.config.evaluation import EvaluateOptions, OverlapOptions
from recblend.config.plans import PlanName


@bind_options(
    EvaluateOptions,
    details="Return a row for each table and metric, with the 95% interval and the paired test "
    "against the first table.",
)
def evaluate(
    tables: Models,
    truth: Table,
    *,
    details: bool = False,
    k: int | Sequence[int] | None = None,
    metrics: Metric | Sequence[Metric] | None = None,
    segments: Literal["activity"] | Table | None = None,
    catalog: Table | None = None,
    diversity_by: str | None = None,
    history: Tables | None = None,
    report: FilePath | None = None,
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
) -> pd.DataFrame:
    """Score tables against held-out pairs: a row for each table, a column for each metric.

    With `segments`, the rows are indexed by segment too, and all users together are `all`. A
    segment that is itself named `all` becomes `all (segment)`.

    Example:
        recblend.evaluate({"blend": top, "als": als}, truth, k=[10, 20]).loc["blend", "ndcg@10"]
    """
    summary = compute_result(build_options(EvaluateOptions, locals()), on_summary).summary
    build_frame = _build_details_frame if details else _build_means_frame
    if "segments" not in summary:
        return build_frame(summary)
    alias = "all"
    while alias in summary["segments"]:
        alias += " (segment)"
    frames = {"all": build_frame(summary)}
    for name, segment_summary in summary["segments"].items():
        frames[alias if name == "all" else name] = build_frame(segment_summary)
    return pd.concat(frames, names=["segment"])


@infer_frame_type
@bind_options(EvaluateOptions)
def evaluate_users(
    tables: Models,
    truth: Table,
    *,
    k: int | Sequence[int] | None = None,
    metrics: Metric | Sequence[Metric] | None = None,
    segments: Literal["activity"] | Table | None = None,
    catalog: Table | None = None,
    diversity_by: str | None = None,
    history: Tables | None = None,
    report: FilePath | None = None,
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
    """As `evaluate`, but return a frame with a row for each truth user and table.

    Example:
        recblend.evaluate_users({"als": als, "ease": ease}, truth, metrics="ndcg")
    """
    return compute_frames(build_options(EvaluateOptions, locals()), on_summary)["users"]


@bind_options(OverlapOptions)
def overlap(
    tables: Models,
    truth: Table | None = None,
    *,
    depth: int | None = None,
    persistence: float | None = None,
    report: FilePath | None = None,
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
) -> dict[str, Any]:
    """Measure how far models agree, and return the summary.

    Example:
        recblend.overlap({"als": als, "ease": ease}, depth=10)["overlap"]["als"]["ease"]
    """
    return compute_result(build_options(OverlapOptions, locals()), on_summary).summary


def _build_means_frame(summary: Mapping[str, Any]) -> pd.DataFrame:
    return pd.DataFrame.from_dict(summary["metrics"], orient="index").rename_axis("model")


def _build_details_frame(summary: Mapping[str, Any]) -> pd.DataFrame:
    rows = [
        {"model": name, "metric": metric, "mean": mean}
        | dict(zip(("low", "high"), summary["intervals"][name].get(metric, ()), strict=False))
        | {
            f"difference_{key}" if key in ("low", "high") else key: value
            for key, value in summary["against_first"].get(name, {}).get(metric, {}).items()
        }
        for name, means in summary["metrics"].items()
        for metric, mean in means.items()
    ]
    return pd.DataFrame(rows).set_index(["model", "metric"])
