"""The summary of `retrieve` as text."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from recblend.errors import format_count
from recblend.reporting.text import format_destination

if TYPE_CHECKING:
    from recblend.retrieval.retrieve import RetrieveSummary


def describe_retrieve(summary: "RetrieveSummary") -> Iterator[str]:
    """Yield the summary's lines."""
    users = f" for {format_count(summary['users'], 'user')}" if "users" in summary else ""
    rows = format_count(summary["rows"], "row")
    yield f"Wrote {rows} of {summary['source']}{users}{format_destination(summary)}"
    if short_count := summary.get("short_lists"):
        yield f"Lists with fewer than {summary['k']:,} items: {short_count:,}"
    if missing_count := summary.get("users_without_list"):
        yield f"Users without a list: {missing_count:,}"
    if not summary["has_times"]:
        yield "The log has no times that differ, so the lists come from counts."
