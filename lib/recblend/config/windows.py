"""The placeholder `{window}` in paths and partitions."""

import re
from datetime import date, timedelta

from recblend.config.tables import Input

#: `{window}`, or with an offset such as `{window+7}`.
WINDOW_PLACEHOLDER = re.compile(r"\{window([+-]\d{1,4})?\}")


def has_placeholder(table: Input) -> bool:
    """Return whether a table's path or partition differs by window."""
    return any(
        WINDOW_PLACEHOLDER.search(text) for text in [table.path or "", *table.partition.values()]
    )


def remove_placeholders(path: str) -> str:
    """Return a path without its placeholders, or a file name that is only a placeholder."""
    placeholder = WINDOW_PLACEHOLDER.pattern
    return re.sub(rf"/{placeholder}(\.\w+)*$|[-_]?{placeholder}[-_]?", "", path)


def substitute_window(table: Input, window: str) -> Input:
    """Return the table of one window. An offset adds days to a date, or adds to an integer."""

    def format_window(match: re.Match[str]) -> str:
        if match[1] is None:
            return window
        if window.isdecimal():
            return str(int(window) + int(match[1])).zfill(len(window) if window[0] == "0" else 1)
        try:
            return str(date.fromisoformat(window) + timedelta(int(match[1])))
        except (ValueError, OverflowError):
            raise ValueError(
                f"{match[0]} needs windows that are integers or dates such as 2027-01-31, "
                f"not '{window}'."
            ) from None

    path = table.path and WINDOW_PLACEHOLDER.sub(format_window, table.path)
    partition = {
        column: WINDOW_PLACEHOLDER.sub(format_window, value)
        for column, value in table.partition.items()
    }
    return table.model_copy(update={"path": path, "partition": partition})
