"""The options of `evaluate` and `overlap`."""

from typing import Annotated, Literal

from pydantic import AfterValidator

from recblend.config.base import (
    CommaSeparated,
    build_choice_validator,
    declare_option,
)
from recblend.config.common import K, ReportOptions
from recblend.config.metrics import DEFAULT_METRICS, METRICS
from recblend.config.plans import PlanOptions
from recblend.config.tables import (
    HistoryOptions,
    ModelOptions,
    SingleInput,
)


class EvaluateOptions(PlanOptions, HistoryOptions, ReportOptions):
    """Score top-N tables against held-out pairs, and compare each with the first."""

    heading = "Evaluating"
    truth: SingleInput = declare_option(..., "Held-out pairs.", "PATH")
    k: Annotated[list[K], CommaSeparated] = declare_option(
        [10], "Cut-offs.", "N,...", min_length=1, max_length=20
    )
    metrics: Annotated[
        list[Annotated[str, AfterValidator(build_choice_validator(METRICS))]], CommaSeparated
    ] = declare_option(list(DEFAULT_METRICS), f"From {', '.join(METRICS)}.", "M,...", min_length=1)
    segments: Literal["activity"] | SingleInput | None = declare_option(
        None,
        "Also score groups of users: by their activity in the history, or as a table of user and "
        "segment says.",
        "activity|PATH",
        union_mode="left_to_right",
    )
    catalog: SingleInput | None = declare_option(
        None, "All items, for coverage, gini and diversity.", "PATH"
    )
    diversity_by: str | None = declare_option(None, "The catalog column of diversity.", "COLUMN")


class OverlapOptions(PlanOptions, ModelOptions, ReportOptions):
    """Show how far models agree, and what each adds."""

    heading = "Comparing"
    truth: SingleInput | None = declare_option(
        None, "Held-out pairs, to count each model's own hits.", "PATH"
    )
    depth: K = declare_option(10, "Places compared.", "N")
    persistence: float = declare_option(0.9, "The p of rank-biased overlap.", "P", gt=0, lt=1)
