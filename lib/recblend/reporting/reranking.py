"""The summary of `candidates` as text."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from recblend.errors import format_count
from recblend.reporting.text import format_destination

if TYPE_CHECKING:
    from recblend.reranking.candidates import CandidatesSummary


def describe_candidates(summary: "CandidatesSummary") -> Iterator[str]:
    """Yield the summary's lines."""
    rows, users = format_count(summary["rows"], "candidate"), format_count(summary["users"], "user")
    yield f"Wrote {rows} for {users}{format_destination(summary)}"
    yield f"Features: {', '.join(summary['features'])}"
    if "positives" in summary:
        pairs = format_count(summary["truth_pairs"], "relevant pair")
        yield f"The candidates hold {summary['positives']:,} of the truth's {pairs}."
