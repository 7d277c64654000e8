"""Quotes and long rows in delimited text, where DuckDB's own reading would change a value.

DuckDB does not report which cells were quoted, so trimming would also remove spaces inside quotes.
It also garbles a cell that merely starts with a quote, such as `"Weird Al" Yankovic`.
"""

import mmap
import re

from recblend.config import limits
from recblend.errors import InputError
from recblend.storage.paths import StoragePath
from recblend.storage.text import Dialect, build_line_length_error

_BOM = "\ufeff".encode()


def has_quotes(path: str, dialect: Dialect) -> bool:
    """Return whether a file holds any quote."""
    return _map_file(path).find(dialect.quote.encode()) >= 0


def has_plain_quotes(path: str, dialect: Dialect, *, line_breaks: bool) -> bool:
    """Return whether all quotes enclose whole cells, with no space next to them.

    Without `line_breaks`, a cell that holds one is not plain either.
    """
    quote, inner = dialect.quote, f"[^{re.escape(dialect.separator)}\r\n]"
    content = _build_content_pattern(dialect, "" if line_breaks else "\r\n")
    cell = f"(?<!{inner}){quote}(?![ \t]){content}(?<![ \t]){quote}(?!{inner})"
    pattern = f"(?:[^{quote}]++|{cell})*+".encode()
    return bool(re.fullmatch(pattern, _map_text(path), re.DOTALL))


def copy_normalized(file: StoragePath, path: str, dialect: Dialect, target: str) -> None:
    """Copy a file without the spaces around its cells, and with its stray quotes escaped."""
    quote, escape = dialect.quote.encode(), dialect.escape.encode()
    padding = " *" if dialect.separator == "\t" else "[ \t]*"
    quoted = f"{dialect.quote}{_build_content_pattern(dialect)}{dialect.quote}"
    cell = (
        rf"{padding}(?:({quoted})|([^\r\n]*?)){padding}({re.escape(dialect.separator)}|[\r\n]|\Z)"
    )

    def normalize_cell(match: re.Match[bytes]) -> bytes:
        quoted_cell, bare, end = match.groups(b"")
        if not bare.startswith(quote):
            return quoted_cell + bare + end
        if bare.count(quote) % 2:
            excerpt = bare[:60].decode(errors="replace")
            raise InputError(f"{file} has a quote that never closes: {excerpt}")
        return quote + bare.replace(quote, escape + quote) + quote + end

    cells = re.finditer(cell.encode(), _map_text(path), re.DOTALL)
    with open(target, "wb") as copy:
        copy.writelines(map(normalize_cell, cells))


def validate_line_length(file: StoragePath, path: str) -> None:
    """Raise if a line exceeds `limits.LINE_BYTES`. DuckDB would drop a long last line."""
    data, start = _map_file(path), 0
    while (end := start + limits.LINE_BYTES + 1) <= len(data):
        start = data.rfind(b"\n", start, end) + 1 or data.rfind(b"\r", start, end) + 1
        if not start:
            raise build_line_length_error(str(file))


def validate_row_length(file: StoragePath, path: str, dialect: Dialect) -> None:
    """As `validate_line_length`, for a plain file that has line breaks inside quotes."""
    quote, data = dialect.quote, _map_text(path)
    row = f"(?:[^{quote}\r\n]++|{quote}{_build_content_pattern(dialect)}{quote})*+[\r\n]"
    whole_rows, start = re.compile(f"(?:{row})++".encode(), re.DOTALL), 0
    while (end := start + limits.LINE_BYTES + 1) <= len(data):
        if not (match := whole_rows.match(data, start, end)):
            raise build_line_length_error(str(file))
        start = match.end()


def _build_content_pattern(dialect: Dialect, excluded: str = "") -> str:
    """Return the pattern of the text between a cell's quotes."""
    quote = dialect.quote
    if dialect.escape == quote:
        return f"(?:[^{quote}{excluded}]++|{quote}{quote})*+"
    escaped = f"[^{excluded}]" if excluded else "."
    return rf"(?:[^{quote}{excluded}\\]++|\\{escaped})*+"


def _map_file(path: str) -> mmap.mmap:
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _map_text(path: str) -> memoryview:
    data = memoryview(_map_file(path))
    return data[len(_BOM) :] if data[: len(_BOM)] == _BOM else data
