"""Detecting a text file's encoding, dialect and header from its first lines."""

import codecs
import csv
import io
import re
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product

from fsspec.utils import infer_compression

from recblend.config import limits
from recblend.errors import InputError
from recblend.storage.paths import StoragePath

HEAD_BYTES = 256 * 1024
TITLE_LINES, SAMPLE_LINES = 50, 300
#: The separator of files whose fields are separated by any run of spaces and tabs.
WHITESPACE = " "
#: Without --encoding, text is one of these. Guesses among all code pages garble ids silently.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp949"]
SEPARATORS = (",", "\t", ";", "|", "::")
_OTHER_FORMATS = {b"PK\x03\x04": "a spreadsheet or zip file", b"ORC": "ORC", b"Obj\x01": "Avro"}

Rows = list[tuple[str, ...]]


@dataclass(frozen=True)
class Dialect:
    """How to read a delimited file."""

    encoding: str
    separator: str = ","
    quote: str = '"'
    escape: str = '"'
    #: A name for every field of a row; fields that only a trailing separator makes have "".
    header: tuple[str, ...] = ()
    #: The header row and the rows above it.
    preamble: tuple[tuple[str, ...], ...] = ()
    #: "run" or "qrels" for TREC's files; "rest" where the last column takes all further fields.
    form: str = ""
    #: The indexes of a wide table's columns that could hold user or item ids.
    id_indexes: tuple[int, ...] = ()
    #: The indexes of a wide table's columns that have no role. A scan need not trim their cells.
    unused_indexes: frozenset[int] = frozenset()
    #: Whether only a file's first row with the header's value is the header. A text scan
    #: then also has the columns `file_id` and `row_order`.
    header_can_be_id: bool = False


def build_line_length_error(file_name: str) -> InputError:
    """Return the error for a row that exceeds `limits.LINE_BYTES`."""
    return InputError(
        f"{file_name} has a line of over {limits.LINE_BYTES:,} bytes. "
        "Write one row for each item, or save the table as Parquet."
    )


def build_nesting_error(file_name: str) -> InputError:
    """Return the error for JSON that exceeds `limits.JSON_NESTING`."""
    return InputError(f"{file_name} has JSON that is nested over {limits.JSON_NESTING} deep.")


def read_head(file: StoragePath) -> bytes:
    """Return a file's first bytes, decompressed and truncated to whole lines if possible."""
    try:
        with file.open_decompressed() as stream:
            data = bytes(stream.read(HEAD_BYTES))
    except (OSError, EOFError) as error:
        raise InputError(f"{file} cannot be read: {error}.") from None
    # In UTF-16 and UTF-32, the zeros that follow are a part of the line end.
    lines = re.match(rb".*[\r\n]\0*", data, re.DOTALL) if len(data) == HEAD_BYTES else None
    return lines[0] if lines else data


def get_compression(file: StoragePath) -> str | None:
    """Return the compression that a file's extension implies, such as `gzip`."""
    return infer_compression(file.name)


def copy_as_utf8(file: StoragePath, encoding: str, target: str) -> None:
    """Decompress and decode a file that an engine cannot read as it is."""
    try:
        with (
            io.TextIOWrapper(file.open_decompressed(), encoding, newline="") as source,
            open(target, "w", encoding="utf-8", newline="") as copy,
        ):
            shutil.copyfileobj(source, copy, 2**20)
    except UnicodeError:
        raise InputError(
            f"{file} is not all in {encoding}. Name its encoding with --encoding."
        ) from None
    except EOFError as error:
        raise InputError(f"{file} cannot be read: {error}.") from None


def decode_head(name: str, data: bytes, encoding: str | None) -> tuple[str, str]:
    """Decode a file's first bytes. Return the text and its encoding."""
    for magic, format_name in _OTHER_FORMATS.items():
        if data.startswith(magic) and re.search(b"[\0-\x08]", data):
            raise InputError(f"{name} is {format_name}. Save it as Parquet or CSV.")
    if encoding is None and data.isascii() and b"\0" not in data:
        encoding = "utf-8"  # an ASCII head fits every code page, so a guess would be arbitrary
    elif encoding is None:
        import chardet  # here, because loading it takes a tenth of a small run

        detection = chardet.detect(data, max_bytes=HEAD_BYTES, include_encodings=ENCODINGS)
        encoding = detection["encoding"]
    if encoding is None:
        raise InputError(
            f"{name} is not Parquet, nor text in a usual encoding. "
            "If it is text, name its encoding with --encoding."
        )
    try:
        text = codecs.getincrementaldecoder(encoding)("replace").decode(data)
    except (LookupError, UnicodeError):
        raise InputError(f"encoding: '{encoding}' is not known. Try utf-8 or cp1252.") from None
    return text.removeprefix("\ufeff"), codecs.lookup(encoding).name.removesuffix("-sig")


def split_lines(text: str) -> list[str]:
    """Return the lines that are not blank."""
    return [line for line in io.StringIO(text, newline="") if line.strip(" \t\r\n,;")]


def find_header(
    lines: Sequence[str], candidates: Sequence[Dialect], count_roles: Callable[[Sequence[str]], int]
) -> tuple[Dialect, int]:
    """Return the dialect whose header maximizes `count_roles`, and that count.

    The lines above the header are titles.
    """

    def score_header(index: int, candidate: Dialect) -> tuple[int, int, int]:
        rows = parse_rows(lines[index : index + 1], candidate)
        if candidate.separator != WHITESPACE:
            return sum(map(count_roles, rows)), -index, get_common_width(rows)
        is_prose = re.search("[,;|]", lines[index])  # as in "Top items for each user, January"
        return 0 if is_prose else sum(map(count_roles, rows)), -index, 0

    headers = product(range(min(len(lines), TITLE_LINES)), candidates)
    index, dialect = max(headers, key=lambda pair: score_header(*pair))
    dialect = detect_escape(lines[index:], dialect)
    first_row, *rows = parse_rows(lines[index:], dialect) or [("",)]
    header = list(first_row)
    while header and not header[-1]:
        header.pop()
    if any(len(row) > len(header) and not any(row[len(header) :]) for row in rows):
        header += [""] * (get_common_width(rows) - len(header))  # rows end in separators
    titles = [row for line in lines[:index] for row in parse_rows([line], dialect)]
    role_count = score_header(index, dialect)[0]
    return replace(dialect, header=tuple(header), preamble=(*titles, first_row)), role_count


def get_common_width(rows: Rows) -> int:
    """Return the number of fields that most rows have."""
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def detect_escape(lines: Sequence[str], dialect: Dialect) -> Dialect:
    """Select backslash escapes, as Spark writes them, if doubled quotes do not parse."""
    if dialect.separator in (WHITESPACE, "::") or f"\\{dialect.quote}" not in "".join(lines):
        return dialect
    try:
        list(csv.reader(lines, delimiter=dialect.separator, quotechar=dialect.quote, strict=True))
    except csv.Error as error:
        if "end of data" not in str(error):  # the lines may end inside a cell
            return replace(dialect, escape="\\")
    return dialect


def parse_rows(lines: Sequence[str], dialect: Dialect) -> Rows:
    """Parse the first `SAMPLE_LINES` rows into trimmed cells, without the empty rows."""
    if dialect.separator in (WHITESPACE, "::"):
        pattern = "[ \t]+" if dialect.separator == WHITESPACE else dialect.separator
        rows = [re.split(pattern, line.strip(" \t\r\n")) for line in lines[:SAMPLE_LINES]]
    else:
        csv.field_size_limit(max(csv.field_size_limit(), HEAD_BYTES))
        reader = csv.reader(
            lines,
            delimiter=dialect.separator,
            quotechar=dialect.quote,
            escapechar=None if dialect.escape == dialect.quote else dialect.escape,
            skipinitialspace=True,
        )
        rows = list(islice(reader, SAMPLE_LINES))
    return [row for cells in rows if any(row := tuple(cell.strip(" \t\r\n") for cell in cells))]
