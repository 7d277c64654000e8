"""The summary of `negatives` as text."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from recblend.errors import format_count

if TYPE_CHECKING:
    from recblend.sampling.negatives import NegativesSummary


def describe_negatives(summary: "NegativesSummary") -> Iterator[str]:
    """Yield the lines of the summary."""
    yield (
        f"Drew {format_count(summary['negatives'], 'negative')} for "
        f"{format_count(summary['positives'], 'positive')} of "
        f"{format_count(summary['users'], 'user')}: {summary['ratio']:.4g} per positive"
    )
    if summary["shortfall"]:
        yield (
            f"For {format_count(summary['short_users'], 'user')} there are too few eligible items, "
            f"so the sample falls short by {format_count(summary['shortfall'], 'negative')}."
        )
    yield f"Wrote {summary['output']}"
