"""Recognizing a competition's sample submission, whose header a submission must repeat."""

from recblend.backends import types
from recblend.backends.protocols import Executor
from recblend.tables import columns, shapes
from recblend.tables.source import Source


def find_header(executor: Executor, users: Source, layout: str) -> list[str]:
    """Return the header of `users` if it is a sample submission in `layout`, else an empty list.

    A sample has two columns: the user, then the item (`pairs`) or the list of items (`list`).
    """
    header = users.header
    if not users.has_header or len(header) != 2 or users.find_column("user") != header[0]:
        return []
    name, column = header[1], users.columns[header[1]]
    if layout == "pairs":
        return header if columns.find_candidate_columns([name], "item", users.named_columns) else []
    if layout != "list":
        return []
    if columns.find_candidate_columns([name], "items", users.named_columns):
        return header
    cells = users.read_head(executor, [column.raw])[0] if types.is_text(column.type) else []
    # A timestamp also consists of several words with digits.
    has_id_lists = shapes.reads_as_lists(cells) and not any(":" in cell for cell in cells)
    return header if has_id_lists else []
