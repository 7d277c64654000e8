"""The summary of `ensemble` in words."""

from collections.abc import Iterator
from typing import Any

from recblend.errors import format_count
from recblend.reporting.text import SIGNIFICANT, Summary, format_destination, format_table


def describe_ensemble(summary: Summary) -> Iterator[str]:
    """Yield the lines of the summary."""
    verb = "Wrote" if summary.get("gate", {"passed": True})["passed"] else "Withheld"
    rows, users = format_count(summary["rows"], "row"), format_count(summary["users"], "user")
    items = f" with {format_count(summary['items'], 'item')}" if "items" in summary else ""
    yield f"{verb} {rows}{items} for {users}{format_destination(summary)}"
    yield f"Method {summary['method']}; lists short of {summary['k']}: {summary['short_lists']:,}"
    if summary["users_without_list"]:
        yield f"Users without a list: {summary['users_without_list']:,}; --fallback gives them one."
    yield from _describe_rules(summary)
    votes = "; ".join(f"{n}: {count:,}" for n, count in summary["picks_by_votes"].items())
    yield f"Picks by number of votes: {votes}"
    yield from _describe_changes(summary)
    yield from _describe_metrics(summary)
    if gate := summary.get("gate"):
        passed_count = sum(check["passed"] for check in gate["checks"])
        checks = format_count(len(gate["checks"]), "check")
        yield f"Quality gate: {passed_count} of {checks} passed."


def drop_sample_lists(summary: Summary) -> dict[str, Any]:
    """Return a summary without the users' lists, which belong only in the report."""
    return {key: value for key, value in summary.items() if key != "sample_lists"}


def _describe_rules(summary: Summary) -> Iterator[str]:
    for rule, count in summary.get("removed", {}).items():
        noun = "pick" if rule == "max-per" else "input row"
        yield f"--{rule} removed {format_count(count, noun)}."
    for column, cell in summary.get("unsplit_cells", {}).items():
        yield f"In '{column}', {cell:.60} counted as one value. --value-separator splits it."
    if pins := summary.get("pins"):
        yield (
            f"--pin placed {format_count(pins['placed'], 'item')}. Blocked by --seen, --exclude or "
            f"--catalog: {pins['blocked']:,}. Beyond k or for other users: {pins['unused']:,}."
        )
    if boosts := summary.get("boosts"):
        yield (
            f"--boost raised {format_count(boosts['raised'], 'pick')} and lowered "
            f"{format_count(boosts['lowered'], 'item')} from the top {summary['k']}."
        )
    for name, quota in summary.get("quotas", {}).items():
        yield (
            f"--min-from added {format_count(quota['added'], 'pick')} from {name}, and is not met "
            f"in {format_count(quota['unmet'], 'list')}."
        )


def _describe_changes(summary: Summary) -> Iterator[str]:
    if change := summary.get("previous"):
        users = format_count(change["shared_users"], "shared user")
        items = format_count(change["distinct_items"], "distinct item")
        yield (
            f"Against the previous lists: overlap {change['overlap']:.1%} for {users}, "
            f"{change['users_gained']:,} gained, {change['users_lost']:,} lost; {items}, "
            f"from {change['distinct_items_before']:,}."
        )
    elif "previous" in summary:
        yield "There are no previous lists yet, so nothing was compared."
    if agreement := summary.get("agreement"):
        changes = (
            f"{name} {agreement['now'][name]:.1%}, from {previous:.1%}"
            for name, previous in agreement["before"].items()
        )
        yield f"Agreement with the other inputs: {'; '.join(changes)}."
    elif "agreement" in summary:
        yield "The inputs' agreement was not compared: --previous has no comparable record."


def _describe_metrics(summary: Summary) -> Iterator[str]:
    metrics, labels = summary.get("metrics", {}), list(summary.get("best_input", ()))
    fractions = {name: f"{value:.1%}" for name, value in summary["share_of_picks"].items()}
    rows = (
        [
            name,
            summary["missing_users"].get(name, ""),
            fractions.get(name, ""),
            *(f"{metrics[name][label]:.5f}" for label in labels),
        ]
        for name in metrics or fractions
    )
    yield "\n" + format_table(["list", "missing users", "share of picks", *labels], rows) + "\n"
    blend_metrics: Summary = next(iter(metrics.values()), {})
    for label, best in summary.get("best_input", {}).items():
        value, best_value = blend_metrics[label], metrics[best][label]
        p_value = summary["against_first"][best][label]["p_corrected"]
        verdict = "beats" if value > best_value else "is worse than"
        verdict = verdict if p_value < SIGNIFICANT else "cannot be told from"
        yield (
            f"On {label} the blend {verdict} the best "
            f"input, {best} ({value:.5f} against {best_value:.5f}, p = {p_value:.2g})."
        )
    for label, value in summary.get("metrics_without_rules", {}).items():
        yield f"{label} is {blend_metrics[label]:.5f} with the rules, and {value:.5f} without."
