"""The summaries of `evaluate` and `overlap` in words."""

from collections.abc import Iterator

from recblend.errors import format_count
from recblend.reporting.text import Summary, format_table


def describe_evaluate(summary: Summary) -> Iterator[str]:
    yield from _format_metric_lines("Means over", summary)
    for name, segment_summary in summary.get("segments", {}).items():
        yield from _format_metric_lines(f"\nSegment {name}: means over", segment_summary)
    yield f"\nEach user's figures: {summary['per_user']}" if "per_user" in summary else ""


def _format_metric_lines(heading: str, summary: Summary) -> Iterator[str]:
    metrics, first = summary["metrics"], next(iter(summary["metrics"]))

    def cell(name: str, label: str) -> str:
        mean, interval = metrics[name][label], summary["intervals"][name].get(label)
        margin = f" +-{max(interval[1] - mean, mean - interval[0]):.4f}" if interval else ""
        return f"{mean:.5f}{margin}"

    yield f"{heading} {format_count(summary['users'], 'user')}, with 95% intervals\n"
    rows = [[label, *(cell(name, label) for name in metrics)] for label in metrics[first]]
    rows.append(["users without a list", *summary["users_without_list"].values()])
    yield format_table(["metric", *metrics], rows)
    tests = [
        [
            name,
            label,
            f"{t['difference']:+.5f}",
            f"{t['p_corrected']:.3g}",
            t["wins"],
            t["ties"],
            t["losses"],
        ]
        for name, by_label in summary["against_first"].items()
        for label, t in by_label.items()
    ]
    if tests:
        yield f"\nAgainst {first}, by paired t-test with Holm's correction\n"
        yield format_table(["table", "metric", "difference", "p", "wins", "ties", "losses"], tests)


def describe_overlap(summary: Summary) -> Iterator[str]:
    names, depth = list(summary["overlap"]), summary["depth"]
    for key, title in (("overlap", "Overlap"), ("rank_biased_overlap", "Rank-biased overlap")):
        rows = ([a, *(f"{summary[key][a][b]:.3f}" for b in names)] for a in names)
        yield format_table([f"{title} at {depth}", *names], rows) + "\n"
    counts = "; ".join(f"{n}: {count:,}" for n, count in summary["items_by_models"].items())
    yield f"Items by the number of models that list them: {counts}"
    if "hits" in summary:
        hits = (
            [n, f"{summary['recall'][n]:.5f}", summary["hits"][n], summary["unique_hits"][n]]
            for n in names
        )
        yield "\n" + format_table(["model", f"recall@{depth}", "hits", "found by it alone"], hits)
        yield f"\nThe lists together reach a recall of {summary['recall_ceiling']:.5f}."
    for one, other in summary["near_duplicates"]:
        share = summary["overlap"][one][other]
        yield f"{one} and {other} are near-duplicates ({share:.0%}); blending them gains little."
