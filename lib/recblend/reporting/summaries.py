"""Each operation's summary as text."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from recblend.errors import format_count
from recblend.reporting.ensemble import describe_ensemble
from recblend.reporting.escaping import escape_control_characters
from recblend.reporting.evaluation import describe_evaluate, describe_overlap
from recblend.reporting.reranking import describe_candidates
from recblend.reporting.retrieval import describe_retrieve
from recblend.reporting.sampling import describe_negatives
from recblend.reporting.splitting import describe_split
from recblend.reporting.text import Summary
from recblend.reporting.tuning import describe_tune


def format_summary(operation: str, summary: Summary) -> str:
    """Format an operation's summary for the terminal."""
    summary = _escape_strings(summary)
    lines = list(_DESCRIBERS[operation](summary))
    if removed := summary.get("truth_in_seen"):
        lines.append(
            f"--seen holds {format_count(removed, 'pair')} of the truth, which no list can hit."
        )
    if repeats := summary.get("truth_in_history"):
        lines.append(
            f"--history holds {format_count(repeats, 'pair')} of the truth. Unless they are "
            "repeats of earlier events, they leak the truth."
        )
    if column := summary.get("ignored_rating"):
        lines.append(f"Each row of the truth counts as a hit, whatever its '{column}'.")
    for name, rows in summary.get("bad_rows", {}).items():
        lines.append(f"Dropped {format_count(rows, 'bad row')} of {name}.")
    if cells := summary.get("formula_cells"):
        lines.append(
            f"Put an apostrophe before {format_count(cells, 'cell')} that a spreadsheet could run."
        )
    if "plan" in summary:
        lines.append(f"Plan: {summary['plan']}")
    return "\n".join([*lines, f"Engine: {summary['engine']}"])


def _escape_strings(value: Any) -> Any:
    """Escape control characters in all keys and values, before column widths are measured."""
    if isinstance(value, Mapping):
        return {_escape_strings(key): _escape_strings(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_escape_strings(item) for item in value]
    return escape_control_characters(value) if isinstance(value, str) else value


_DESCRIBERS: dict[str, Callable[[Any], Iterator[str]]] = {
    "ensemble": describe_ensemble,
    "evaluate": describe_evaluate,
    "overlap": describe_overlap,
    "tune": describe_tune,
    "candidates": describe_candidates,
    "retrieve": describe_retrieve,
    "negatives": describe_negatives,
    "split": describe_split,
}
