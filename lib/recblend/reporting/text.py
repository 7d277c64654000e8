"""Plain-text tables and phrases that the summaries share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Summary = Mapping[str, Any]
SIGNIFICANT = 0.05


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Format rows as plain text, with all columns but the first aligned right."""
    # Importing `rich.table` would add 25 ms to every command.
    from rich.cells import cell_len

    cells = [
        [f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row]
        for row in (header, *rows)
    ]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def format_row(row: Sequence[str]) -> str:
        paddings = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        right_aligned = (
            padding + cell for padding, cell in zip(paddings[1:], row[1:], strict=True)
        )
        return "   ".join([row[0] + paddings[0], *right_aligned]).rstrip()

    rule = "─" * (sum(widths) + 3 * (len(widths) - 1))
    return "\n".join([format_row(cells[0]), rule, *map(format_row, cells[1:])])


def format_destination(summary: Summary) -> str:
    return f" to {summary['output']}" if "output" in summary else ""
