"""The summary of `split` as text."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from recblend.errors import format_count
from recblend.reporting.text import format_destination, format_table
from recblend.tables.timeline import format_date, infer_ticks_per_second

if TYPE_CHECKING:
    from recblend.splitting.summary import PartsSummary, SplitSummary


def describe_split(summary: "SplitSummary") -> Iterator[str]:
    """Yield the lines of the summary."""
    if dropped_counts := summary.get("below_min_count"):
        users, items, pairs = (
            format_count(dropped_counts[f"{noun}s"], noun) for noun in ("user", "item", "pair")
        )
        yield f"--min-count dropped {users}, {items} and {pairs}.\n"
    windows = summary.get("windows")
    yield _format_windows(windows) if windows else _format_parts(summary)
    scope = " in the latest window" if windows else ""
    if tied_users := summary.get("tied_users"):
        yield (
            f"\nFor {format_count(tied_users, 'user')}{scope}, items with equal times lie in "
            "different parts; --seed broke those ties."
        )
    if repeats := summary.get("repeats_dropped"):
        yield (
            f"\nDropped {format_count(repeats, 'repeat')} of an earlier part's pairs{scope}. "
            "--repeats keep keeps them."
        )
    scope = f" for {format_count(len(windows), 'window')}" if windows else ""
    yield f"\nWrote train, valid and test{scope}{format_destination(summary)}"


def _format_parts(summary: "PartsSummary") -> str:
    total = max(sum(summary["rows"].values()), 1)
    header = ["part", "rows", "share", *(["from time"] if "starts" in summary else [])]
    rows = [
        [part, count, f"{count / total:.1%}", _format_start(summary, part)][: len(header)]
        for part, count in summary["rows"].items()
    ]
    return format_table(header, rows)


def _format_windows(windows: "dict[str, PartsSummary]") -> str:
    has_starts = any("starts" in window for window in windows.values())
    header = ["window", "train", "valid", "test", *(["test from time"] if has_starts else [])]
    rows = [
        [name, *window["rows"].values(), _format_start(window, "test")][: len(header)]
        for name, window in windows.items()
    ]
    return format_table(header, rows)


def _format_start(summary: "PartsSummary", part: str) -> str:
    """Return a part's first time. A number that is a Unix time is followed by its date."""
    start = summary.get("starts", {}).get(part)
    if start is None or not summary["rows"][part]:
        return ""
    if date := summary.get("start_dates", {}).get(part):
        return date
    number, ticks_per_second = str(start).removesuffix(".0"), infer_ticks_per_second(start)
    if ticks_per_second is None:
        return number
    return f"{number} (as Unix time, {format_date(start // ticks_per_second)})"
