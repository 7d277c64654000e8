"""The quality gate: the thresholds that a blend must reach to be published."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from recblend.config.ensemble import ALL_MODELS, EnsembleOptions
from recblend.errors import GateError, format_count
from recblend.evaluation.agreement import Change
from recblend.fusion.summary import EnsembleSummary, GateCheck

#: The default of `min_users` and `min_agreement`, once any gate on the previous lists is set.
DEFAULT_MIN_RATIO = 0.5
#: An agreement below this is mostly chance, so its relative change is not checked.
MIN_BASELINE_AGREEMENT = 0.02


class _Measurement(NamedTuple):
    """A value that must reach the threshold of a flag, with the words for its failure."""

    check: str
    threshold: float
    value: float
    description: str
    detail: str = ""
    model: str | None = None


def enforce_gate(options: EnsembleOptions, summary: EnsembleSummary) -> None:
    """Add each check to the summary as `gate`. If any fails, raise with that summary."""
    if not options.has_gate:
        return
    checks, messages = [], []
    for check, threshold, value, description, detail, model in _measure_blend(options, summary):
        passed = value >= threshold
        if threshold:
            checks.append(
                GateCheck(check=check, model=model, threshold=threshold, value=value, passed=passed)
            )
        if not passed:
            messages.append(f"{description}, below --{check} {threshold:g}. {detail}".rstrip())
    summary["gate"] = {"passed": not messages, "checks": checks}
    if messages:
        heading = "The quality gate failed; nothing was published."
        raise GateError("\n".join([heading, *messages]), dict(summary))


def _measure_blend(options: EnsembleOptions, summary: EnsembleSummary) -> Iterator[_Measurement]:
    user_count = summary["users"] + summary["users_without_list"]
    for name, missing_count in summary["missing_users"].items():
        threshold = options.min_coverage.get(name, options.min_coverage.get(ALL_MODELS, 0))
        count = user_count - missing_count
        description = f"{name} covers {count:,} of {user_count:,} users ({count / user_count:.2%})"
        yield _Measurement("min-coverage", threshold, count / user_count, description, model=name)
    count = summary["users"] - summary["short_lists"]
    yield _Measurement(
        "min-full",
        options.min_full,
        count / user_count,
        f"{count:,} of {user_count:,} users ({count / user_count:.2%}) have {options.k} items",
    )
    if options.min_ratio:
        label, metrics = f"recall@{options.k}", summary["metrics"]
        best = summary["best_input"][label]
        recall, best_recall = next(iter(metrics.values()))[label], metrics[best][label]
        if best_recall:
            ratio = recall / best_recall
            description = (
                f"The blend's {label} is {recall:.5f}, {ratio:.3f} of {best}'s {best_recall:.5f}"
            )
            yield _Measurement("min-ratio", options.min_ratio, ratio, description, model=best)
    if (change := summary.get("previous")) and options.gates_on_previous:
        yield from _measure_change(options, change)
        if agreement := summary.get("agreement"):
            yield from _measure_agreement(options, agreement)


def _measure_change(options: EnsembleOptions, change: Change) -> Iterator[_Measurement]:
    yield _Measurement(
        "min-overlap",
        options.min_overlap,
        change["overlap"],
        f"The lists overlap the previous ones by {change['overlap']:.2%}",
        f"Users: {change['shared_users']:,} in both, {change['users_gained']:,} gained, "
        f"{change['users_lost']:,} lost. Distinct items: {change['distinct_items']:,}, from "
        f"{change['distinct_items_before']:,}.",
    )
    count = change["shared_users"] + change["users_gained"]
    if previous_count := change["shared_users"] + change["users_lost"]:
        yield _Measurement(
            "min-users",
            DEFAULT_MIN_RATIO if options.min_users is None else options.min_users,
            count / previous_count,
            f"The lists are for {format_count(count, 'user')}, {count / previous_count:.3f} of "
            f"the previous {previous_count:,}",
        )


def _measure_agreement(
    options: EnsembleOptions, agreement: Mapping[str, Any]
) -> Iterator[_Measurement]:
    ratios = {
        name: agreement["now"][name] / previous
        for name, previous in agreement["before"].items()
        if previous >= MIN_BASELINE_AGREEMENT
    }
    for name in sorted(ratios, key=ratios.__getitem__):
        yield _Measurement(
            "min-agreement",
            DEFAULT_MIN_RATIO if options.min_agreement is None else options.min_agreement,
            ratios[name],
            f"{name}'s agreement with the other inputs fell from {agreement['before'][name]:.1%} "
            f"to {agreement['now'][name]:.1%}, a ratio of {ratios[name]:.3f}",
            "Check its item ids.",
            name,
        )
