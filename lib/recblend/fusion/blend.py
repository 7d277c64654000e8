"""What a blend is, whichever plan computes it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from recblend import sql
from recblend.backends.protocols import Executor
from recblend.config.ensemble import ALL_MODELS, BlendOptions, EnsembleOptions
from recblend.config.methods import COMBINERS, METHODS, FusionMethod
from recblend.errors import InputError
from recblend.fusion.points import substitute_constants
from recblend.plan import Relation
from recblend.ranking import attributes
from recblend.ranking.rules import Rules
from recblend.tables.models import validate_model_names
from recblend.tables.table import Table
from recblend.tables.validation import TableSet

#: Scores are rounded to this many digits, so that equal sums tie whatever their terms.
DIGITS = 12
#: The digits are counted from the largest weight, which must leave a finite scale.
MIN_LARGEST_WEIGHT = 1e-250


@dataclass(frozen=True)
class Blend:
    """The `models` with `weights` come first, in the order that breaks ties. Others only fill."""

    models: Sequence[Table]
    weights: Sequence[float]
    options: EnsembleOptions
    rules: Rules
    pins: Table | None = None
    boosts: Table | None = None

    @classmethod
    def from_tables(cls, executor: Executor, options: EnsembleOptions, tables: TableSet) -> "Blend":
        """Give each model its weight. This reads no rows but the catalog's."""
        models = tables["inputs"]
        names = [model.name for model in models]
        weights = _resolve_weights(options, names)
        validate_model_names("min-from", options.min_from, names)
        validate_model_names("min-coverage", options.min_coverage, [*names, ALL_MODELS])
        for first, second in combinations(weights if options.explain else (), 2):
            if first.casefold() == second.casefold():
                raise InputError(
                    f"--explain names columns after '{first}' and '{second}', which Delta and "
                    "Spark cannot tell apart. Rename one with NAME=PATH."
                )
        if options.blend_version:  # ties fall as they did in tuning, however the inputs are given
            models.sort(key=lambda model: list(options.weights).index(model.name))
        models.sort(key=lambda model: not weights[model.name])
        return cls(
            models,
            [weights[model.name] for model in models if weights[model.name]],
            options,
            build_rules(executor, options, tables),
            tables.get_single("pin"),
            tables.get_single("boost"),
        )

    def drop_list_rules(self) -> "Blend":
        """Return the same blend without caps, pins, boosts and quotas. The filters remain."""
        unset: dict[str, object] = {
            "max_per": {},
            "pin": None,
            "boost": None,
            "min_from": {},
            "explain": False,
        }
        rules = replace(self.rules, max_per_segment=None)
        return Blend(self.models, self.weights, self.options.model_copy(update=unset), rules)

    @property
    def needs_rule_step(self) -> bool:
        """Whether there are rules that SQL cannot apply."""
        return self.options.has_list_rules and not self.rules.max_per_segment

    @property
    def keeps_deep_items(self) -> bool:
        """Whether the lists may reach beyond the depth, which the user then did not choose."""
        options = self.options
        is_needed = bool(options.max_per or options.min_from)
        return is_needed and (options.depth_is_tuned or not options.depth)

    @property
    def expands_fallback(self) -> bool:
        """Whether a fallback without users becomes rows by user, since SQL can bound those."""
        fallback, catalog = self.rules.fallback, self.rules.catalog
        is_bounded = not self.needs_rule_step or bool(catalog and catalog.has_column("user"))
        return bool(fallback and not fallback.has_column("user") and is_bounded)

    @property
    def cap_segments(self) -> list[Relation]:
        """The rows of `item, segment` for each cap."""
        return _select_cap_segments(self.options, self.rules.catalog)

    @property
    def method(self) -> FusionMethod:
        """The blend's row in the table of methods."""
        return METHODS[self.options.method]

    @property
    def active_models(self) -> Sequence[Table]:
        """The models that give points."""
        return self.models[: len(self.weights)]

    @property
    def depth(self) -> int | None:
        """How many ranks of each model's list count, or None for all."""
        return self.options.depth or (2 * self.options.k if self.method.has_default_depth else None)

    @property
    def combiner(self) -> str | None:
        """The aggregate over an item's weights and points, or None for pairwise comparisons."""
        name = self.options.combine or self.method.combine
        return substitute_constants(COMBINERS[name], self.options) if name else None

    @property
    def uses_history_counts(self) -> bool:
        """Whether the score has terms for the item's popularity or the user's activity."""
        return self.method.has_context and bool(set(self.options.context) - {"votes"})

    @property
    def explain_columns(self) -> list[str]:
        """The columns that `--explain` adds: for each model, its rank and its points."""
        indices = range(len(self.models)) if self.options.explain else ()
        return [f"model_{what}{index}" for index in indices for what in ("rank", "points")]

    @property
    def columns(self) -> list[str]:
        """The columns of the blended rows."""
        has_rules = self.options.explain and self.options.has_list_rules
        rule_columns = ["rule", "rank_before_rules"] if has_rules else []
        return ["user", "item", "rank", "score", "votes", *self.explain_columns, *rule_columns]

    def round_points(self, value: str) -> str:
        """Return the formula that rounds a value to DIGITS, relative to the points' scale."""
        if self.method.is_unscaled:
            return round_value(
                value, f"pow(10, {DIGITS} - ceil(log10(greatest(magnitude, 1e-290))))"
            )
        exponent = DIGITS - math.ceil(math.log10(max(self.weights)))
        return round_value(value, sql.format_double(10.0**exponent))


def build_rules(executor: Executor, options: EnsembleOptions, tables: TableSet) -> Rules:
    """Return the rules that SQL applies: the filters, the fallback, and a cap that is alone."""
    rules = Rules(
        seen=tables["seen"],
        exclude=tables["exclude"],
        catalog=tables.get_single("catalog"),
        users=tables.get_single("users"),
        fallback=tables.get_single("fallback"),
    )
    if len(options.max_per) != 1 or options.pin or options.boost or options.min_from:
        return rules
    (segments,), (limit,) = _select_cap_segments(options, rules.catalog), options.max_per.values()
    if not attributes.is_single_valued(executor, segments):
        return rules
    return replace(rules, max_per_segment=limit, segments=segments)


def _select_cap_segments(options: EnsembleOptions, catalog: Table | None) -> list[Relation]:
    return [
        attributes.select_segments(catalog, index, options.value_separator)
        for index in range(len(options.max_per))
        if catalog
    ]


def round_value(value: str, scale: str) -> str:
    """Return the formula that rounds to multiples of 1 / `scale`. Adding 0 turns -0 into 0."""
    return f"rint(({value}) * {scale}) / {scale} + 0"


def _resolve_weights(options: BlendOptions, names: Sequence[str]) -> Mapping[str, float]:
    if options.blend_version:
        needed = (name for name, weight in options.weights.items() if weight)
        if missing := [name for name in needed if name not in names]:
            raise InputError(f"The tuned blend needs '{missing[0]}'. Give it as {missing[0]}=PATH.")
        if extra := [name for name in names if name not in options.weights]:
            tuned_on = ", ".join(options.weights)
            raise InputError(f"The blend was tuned on {tuned_on}, not on '{extra[0]}'.")
    else:
        validate_model_names("weights", options.weights, names)
    weights = {name: options.weights.get(name, 1.0) for name in names}
    if not any(weights.values()):
        raise InputError("weights: at least one model needs a weight above 0.")
    if max(weights.values()) < MIN_LARGEST_WEIGHT:
        raise InputError(
            f"weights: the largest must be at least {MIN_LARGEST_WEIGHT:g}, not "
            f"{max(weights.values()):g}. Multiply all weights by one factor."
        )
    unlearned = [name for name in names if weights[name] and name not in options.learned]
    if METHODS[options.method].terms and unlearned:
        raise InputError(f"learned: there are no numbers for '{unlearned[0]}'.")
    return weights
