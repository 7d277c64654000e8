"""The options of `ensemble`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, model_validator

from recblend.config.base import (
    CaseInsensitive,
    Fraction,
    Name,
    Options,
    build_choice_validator,
    declare_option,
    parse_mapping,
    to_flag_name,
)
from recblend.config.common import Depth, K, ReportOptions, Weight
from recblend.config.methods import COMBINERS, CONTEXT, METHODS
from recblend.config.plans import PlanOptions
from recblend.config.reranking import FeatureOptions, Reranker
from recblend.config.tables import InputList, SingleInput

#: The key of `min_coverage` for the models that it does not name.
ALL_MODELS = "*"


class BlendOptions(Options):
    """How lists are blended."""

    heading = "Blending"
    method: Annotated[str, AfterValidator(build_choice_validator(METHODS))] = declare_option(
        "borda", f"Points from one model: {', '.join(METHODS)}.", "NAME"
    )
    k: K = declare_option(10, "Length of each blended list.", "N")
    depth: Depth | None = declare_option(
        None, "Ranks used from each model. By default 2k for vote, borda, copeland, else all.", "N"
    )
    weights: Annotated[dict[Name, Weight], BeforeValidator(parse_mapping)] = declare_option(
        {}, "Weights by model, 1 by default. 0 only fills short lists.", "NAME=W,..."
    )
    combine: Annotated[str, AfterValidator(build_choice_validator(COMBINERS))] | None = (
        declare_option(
            None, f"How points combine, if not as the method says: {', '.join(COMBINERS)}.", "NAME"
        )
    )
    rrf_c: float = declare_option(60, "The constant of rrf.", "C", ge=0)
    phi: float = declare_option(0.9, "The persistence of rbc.", "P", gt=0, lt=1)
    gamma: float = declare_option(1, "The exponent of gmnz.", "G", ge=-10, le=10)
    sigma: Fraction = declare_option(0.01, "The offset of logn-isr.", "S")
    explain: bool = declare_option(
        False, "Add each model's rank and points, and any rule, to every row."
    )
    # Written by `tune`; fields without a description have no flag.
    blend_version: int | None = None
    learned: dict[Name, Annotated[list[float], Field(min_length=1)]] = {}
    context: dict[Annotated[str, AfterValidator(build_choice_validator(CONTEXT))], float] = {}
    history_pairs: int | None = None
    reranker: Reranker | None = None
    tuning: dict[str, Any] = {}
    #: Whether tuning chose the depth, and not the user.
    depth_is_tuned: bool = Field(False, exclude=True)

    @model_validator(mode="after")
    def _validate_method(self) -> Self:
        method, version = METHODS[self.method], self.blend_version
        if version not in (None, 1, 2, 3):
            raise ValueError(f"This recblend reads blend-version 1 to 3, not {version}.")
        if (method.terms and not self.learned) or (method.reranks and not self.reranker):
            raise ValueError(
                f"{self.method} learns from held-out data. Run `recblend tune --method "
                f"{self.method}` and pass the file that it writes as --config."
            )
        if self.combine and (method.reranks or not method.combine):
            raise ValueError(f"{self.method} has no points to combine.")
        return self


class RuleOptions(Options):
    """What a list may hold, and which users get one."""

    heading = "Rules"
    exclude: InputList = declare_option(
        [], "Items or pairs never to recommend.", "PATH", repeatable=True
    )
    catalog: SingleInput | None = declare_option(None, "Recommend only these items.", "PATH")
    max_per: Annotated[dict[str, K], BeforeValidator(parse_mapping)] = declare_option(
        {}, "At most N items of a list share a value of this catalog column.", "COLUMN=N,..."
    )
    value_separator: Literal["|", ",", ";", "/", " "] | None = declare_option(
        None, "The character between several values in one cell of a capped column.", "CHAR"
    )
    pin: SingleInput | None = declare_option(
        None, "Items that take a fixed rank: item, rank, and optionally user.", "PATH"
    )
    boost: SingleInput | None = declare_option(
        None, "Divisors of items' blended ranks: item, boost, and optionally user.", "PATH"
    )
    min_from: Annotated[dict[Name, K], BeforeValidator(parse_mapping)] = declare_option(
        {}, "At least N items of a list come from this model.", "NAME=N,..."
    )
    fallback: SingleInput | None = declare_option(
        None, "Ranked items that fill short lists.", "PATH"
    )
    users: SingleInput | None = declare_option(None, "The users to write lists for.", "PATH")

    @property
    def has_list_rules(self) -> bool:
        """Whether there is a rule that works on the blended order: a cap, pin, boost or quota."""
        return any((self.max_per, self.pin, self.boost, self.min_from))

    @model_validator(mode="after")
    def _validate_caps(self) -> Self:
        if self.max_per and not self.catalog:
            raise ValueError("--max-per reads its column from the catalog, so it needs --catalog.")
        return self


def _parse_coverage(value: Any) -> Any:
    """Parse a fraction, `a=0.9,b=0.2` or `0.9,b=0.2` as a mapping by model."""
    if isinstance(value, Mapping):
        return value
    if not isinstance(value, str):
        return {ALL_MODELS: value}
    first, _, rest = value.partition(",")
    return parse_mapping(value if "=" in first else f"{ALL_MODELS}={first},{rest}")


def _serialize_coverage(value: dict[str, float]) -> float | dict[str, float]:
    return value if value.keys() - {ALL_MODELS} else value.get(ALL_MODELS, 0.0)


Coverage = Annotated[
    dict[Name, Fraction], BeforeValidator(_parse_coverage), PlainSerializer(_serialize_coverage)
]


class GateOptions(Options):
    """What is measured before a blend is published, and the thresholds that it must reach."""

    heading = "The quality gate"
    truth: SingleInput | None = declare_option(
        None, "Held-out pairs to score the blend and inputs on.", "PATH"
    )
    previous: SingleInput | None = declare_option(
        None, "Earlier lists to compare with; may be the output.", "PATH"
    )
    min_coverage: Coverage = declare_option(
        {},
        "Minimum fraction of users that each input covers. By model: 0.95,new=0.2.",
        "FRACTION,...",
    )
    min_full: Fraction = declare_option(
        0, "Minimum fraction of users with a full list.", "FRACTION"
    )
    min_ratio: float = declare_option(0, "Minimum recall@k over the best input's.", "RATIO", ge=0)
    min_overlap: Fraction = declare_option(
        0, "Minimum mean overlap with the previous lists.", "FRACTION"
    )
    min_users: float | None = declare_option(
        None, "Minimum user count over the previous one; 0.5 with --min-overlap.", "RATIO", ge=0
    )
    min_agreement: Fraction | None = declare_option(
        None,
        "Minimum agreement of each input with the others, over the previous run's; 0.5 with "
        "--min-overlap.",
        "RATIO",
    )

    @property
    def gates_on_previous(self) -> bool:
        """Whether any threshold on the previous lists is set."""
        return any((self.min_overlap, self.min_users, self.min_agreement))

    @property
    def has_gate(self) -> bool:
        """Whether any threshold is set."""
        thresholds = *self.min_coverage.values(), self.min_full, self.min_ratio
        return any(thresholds) or self.gates_on_previous

    @model_validator(mode="after")
    def _validate_gate_tables(self) -> Self:
        if self.min_ratio and not self.truth:
            raise ValueError("--min-ratio compares recall, so it needs --truth.")
        for name in ("min_overlap", "min_users", "min_agreement"):
            if getattr(self, name) and not self.previous:
                raise ValueError(
                    f"--{to_flag_name(name)} compares with earlier lists, so it needs --previous."
                )
        return self


class EnsembleOptions(
    PlanOptions, FeatureOptions, ReportOptions, GateOptions, RuleOptions, BlendOptions
):
    """Blend several models' top-N tables into one top-K table."""

    heading = "Writing"
    layout: Annotated[Literal["long", "pairs", "list"], CaseInsensitive] = declare_option(
        "long", "Output shape."
    )

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.explain and self.layout != "long":
            raise ValueError("--explain adds columns to each pick, so it needs --layout long.")
        for name, count in self.min_from.items():
            if count > self.k:
                raise ValueError(f"min-from: {name}={count} is more than a list's {self.k} items.")
        # A job may pass its features every night, whichever method tuning chose.
        if self.features and not (METHODS[self.method].reranks or self.blend_version):
            raise ValueError("--features are for trees. Give a recipe from `tune` as --config.")
        return self
