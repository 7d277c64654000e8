"""Text files without a header: those whose fields `--columns` lists, and well-known formats."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

from recblend.errors import InputError
from recblend.storage import text
from recblend.storage.text import WHITESPACE, Dialect, Rows

#: A first field that holds another separator was split at a character inside a later field.
_OTHER_SEPARATOR = re.compile(r"[\t;,]|::|^\d+\||^\d+ +[\[\d]")


@dataclass(frozen=True)
class Sample:
    """A file's first lines, and what the options say about it."""

    name: str
    lines: Sequence[str]
    #: The dialect, apart from its separator and header.
    base: Dialect
    #: The role of each field, counted from 1, if the user listed the columns.
    field_roles: Mapping[int, str]
    #: The number of fields that the user listed, skipped ones included.
    field_count: int
    is_truth: bool
    #: Whether a cell is a name for the user column. Names for items, such as `book`, can be ids.
    is_user_column_name: Callable[[str], bool]

    @cached_property
    def whitespace_dialect(self) -> Dialect:
        """The dialect in which any whitespace separates the fields."""
        return replace(self.base, separator=WHITESPACE)

    @cached_property
    def whitespace_rows(self) -> Rows:
        """The rows in `whitespace_dialect`, without comments."""
        lines = [line for line in self.lines if not line.startswith("#")]
        return text.parse_rows(lines, self.whitespace_dialect)

    @cached_property
    def dialect(self) -> Dialect:
        """The dialect whose separator ends the first field of most rows."""
        candidates = []
        for separator in (*text.SEPARATORS, WHITESPACE):
            dialect = replace(self.base, separator=separator)
            rows = text.parse_rows(self.lines, dialect)
            if text.get_common_width(rows) > 1:
                first_fields = [row[0].replace(separator, "") for row in rows]
                mixed_count = sum(bool(_OTHER_SEPARATOR.search(field)) for field in first_fields)
                if 2 * mixed_count <= len(rows):
                    return text.detect_escape(self.lines, dialect)
                candidates.append(dialect)
        return text.detect_escape(self.lines, candidates[0]) if candidates else self.base

    @cached_property
    def rows(self) -> Rows:
        """The rows in `dialect`."""
        return text.parse_rows(self.lines, self.dialect)


def _detect_listed_fields(sample: Sample) -> Dialect | None:
    field_roles, rows = sample.field_roles, sample.rows
    if not field_roles or _keeps_trec_form(sample):
        return None
    validate_no_padded_title(sample)
    if field_roles[max(field_roles)] == "items" and (rest_dialect := _detect_item_fields(sample)):
        rows = sample.whitespace_rows if rest_dialect == sample.whitespace_dialect else rows
        # Other short lines are users with short lists, so only Excel's `sep=,` is a title.
        titles = tuple(row for row in rows[:1] if row[0] == "sep=")
        _validate_no_header(sample, rows[len(titles) :])
        header = tuple(field_roles.get(position, "") for position in range(1, max(field_roles) + 1))
        return replace(rest_dialect, header=header, preamble=titles, form="rest")
    width, titles = text.get_common_width(rows), _find_titles(rows)
    if not all(1 <= position <= width for position in field_roles):
        raise InputError(
            f"columns: {sample.name} has columns 1 to {width}, not {list(field_roles)}."
        )
    _validate_no_header(sample, rows[len(titles) :])
    positions = range(1, width + 1)
    header = tuple(field_roles.get(position, f"column {position}") for position in positions)
    id_indexes = tuple(position - 1 for position in field_roles)
    return replace(sample.dialect, header=header, preamble=titles, id_indexes=id_indexes)


def _keeps_trec_form(sample: Sample) -> bool:
    """Whether this is a TREC file, and `--columns` therefore describes the run's other files.

    A list that was meant for a TREC file would skip its constant second field.
    """
    if 2 not in sample.field_roles:
        return False
    rows = sample.whitespace_rows
    has_grades = all(len(row) >= 4 and re.fullmatch(r"-?\d", row[3]) for row in rows)
    is_qrels = _has_iteration_field(rows) and (has_grades or "qrel" in sample.name.lower())
    return bool(_detect_trec_run(sample) or (is_qrels and _detect_trec_qrels(sample)))


def _detect_item_fields(sample: Sample) -> Dialect | None:
    """Return the dialect if the last listed role, `items`, spans all remaining fields."""
    separator, index = sample.dialect.separator, max(sample.field_roles) - 1
    cells = [row[index] for row in sample.rows if len(row) > index]
    widths = {len(row) for row in sample.rows}
    if sample.field_count > index + 1:  # a skipped field follows, so the list is one field
        if max(widths) > sample.field_count and not any(map(_is_list_cell, cells)):
            raise InputError(
                f"columns: {sample.name} has rows of {max(widths)} fields, and "
                f"{sample.field_count} are listed. If all further fields are items, end the list "
                "with items. Otherwise add a _ for each other field."
            )
        return None
    if separator == WHITESPACE:
        return sample.whitespace_dialect
    if widths == {index + 1} or max(widths) <= index:
        return None
    if any(map(_is_list_cell, cells)):
        # Tabs and spaces both separate the items of an adjacency list.
        is_adjacency = separator == "\t" and index == 1 and len(widths) > 1
        return sample.whitespace_dialect if is_adjacency else None
    if len(widths) == 1 and (example := _find_ambiguous_cell(sample.rows, index)):
        raise InputError(
            f"{sample.name}: with '{example:.60}', the fields after field {index + 1} could be "
            "more items or other columns. Add a header line that names each column, or save "
            "one row for each item."
        )
    return sample.dialect


def _is_list_cell(cell: str) -> bool:
    """Return whether a cell holds a whole list: in brackets, or as several ids with digits."""
    tokens = re.split(r"[ ,;|]+", cell)
    return cell.startswith("[") or (len(tokens) > 1 and all(map(has_digit, tokens)))


def _find_ambiguous_cell(rows: Rows, index: int) -> str | None:
    """Return a cell that contradicts one item in each field from `index` on."""
    first_column, *other_columns = list(zip(*rows, strict=True))[index:]
    for column in other_columns if all(map(str.isdecimal, first_column)) else ():
        if all(re.match(r"-?\d+[-.:/]\d", cell) for cell in column):  # scores or dates
            return str(column[0])
    return next((cell for cell in first_column if " " in cell), None)


def validate_no_padded_title(sample: Sample) -> None:
    """Raise if the first row is a title that a spreadsheet padded with separators."""
    if len(sample.rows) < 2:
        return
    (title, *padding), *rows = sample.rows
    if not padding or any(padding) or title == "sep=" or not any(map(str.isalpha, title)):
        return
    # A user with an empty list is padded too, but resembles the other ids.
    ids = [row[0] for row in rows]
    if (
        all(map(str.isdecimal, ids))
        or (" " in title and " " not in "".join(ids))
        or (not has_digit(title) and all(map(has_digit, ids)))
    ):
        raise InputError(
            f"{sample.name} starts with the title row '{title:.100}', and no header with known "
            "column names follows it. Delete that row, or put a header such as user,item below it."
        )


def _validate_no_header(sample: Sample, rows: Rows) -> None:
    """Raise if the first row has a column name at a position that the user listed."""
    if not rows:
        return
    first_row = rows[0]
    for position, role in sample.field_roles.items():
        if position <= len(first_row) and _is_header_cell(sample, rows, position - 1, role):
            raise InputError(
                f"{sample.name} seems to start with a header: {', '.join(first_row):.200}. "
                "Name its columns, as in --columns user=NAME,item=NAME."
            )


def _is_header_cell(sample: Sample, rows: Rows, index: int, role: str) -> bool:
    """Whether the first row's cell names the user column, or is a word above ids or numbers."""
    cell = rows[0][index]
    values = [row[index] for row in rows[1:] if len(row) > index]
    is_word = not has_digit(cell) and any(map(str.isalpha, cell))
    if is_word and values and all(map(has_digit, values)):
        return True
    return role == "user" and sample.is_user_column_name(cell) and cell not in values


def _detect_trec_run(sample: Sample) -> Dialect | None:
    if sample.whitespace_rows and all(
        len(row) >= 6 and row[1].upper() == "Q0" for row in sample.whitespace_rows[:3]
    ):
        return replace(
            sample.whitespace_dialect, header=("user", "", "item", "", "score", ""), form="run"
        )
    return None


def _detect_trec_qrels(sample: Sample) -> Dialect | None:
    has_judgments = sample.is_truth and _has_iteration_field(sample.whitespace_rows)
    if text.get_common_width(sample.whitespace_rows) >= 4 and (
        has_judgments or "qrel" in sample.name.lower()
    ):
        return replace(
            sample.whitespace_dialect, header=("user", "", "item", "relevance"), form="qrels"
        )
    return None


def _has_iteration_field(rows: Rows) -> bool:
    return all(row[1:2] in (("0",), ("Q0",)) for row in rows)


def _detect_adjacency_lists(sample: Sample) -> Dialect | None:
    rows = sample.whitespace_rows
    # Lines of one length could as well be `user item rating`, with or without counts on top.
    lengths_vary = len({len(row) for row in rows[len(_find_titles(rows)) :]}) > 1
    if (
        lengths_vary
        and _has_unique_users(rows)
        and all(cell.isdecimal() for row in rows for cell in row)
    ):
        return replace(sample.whitespace_dialect, header=("user", "items"), form="rest")
    return None


def are_impressions(cells: Sequence[str]) -> bool:
    """Whether cells are lists of the MIND data set, as in `N123-0 N456-1`: ids with labels."""
    return bool(cells) and all(re.match(r"N\d+-[01]( |$)", cell) for cell in cells)


def _detect_mind_behaviors(sample: Sample) -> Dialect | None:
    rows = sample.rows
    if {len(row) for row in rows} != {5} or not are_impressions([row[4] for row in rows]):
        return None
    return replace(sample.dialect, header=("impression", "user", "time", "history", "items"))


def _detect_submission(sample: Sample) -> Dialect | None:
    rows = sample.rows
    if {len(row) for row in rows} != {2} or not _has_unique_users(rows):
        return None
    first_user, *other_users = (row[0] for row in rows)
    is_name = first_user[:1].isalpha() and other_users and all(map(str.isdecimal, other_users))
    if is_name or _is_header_cell(sample, rows, 0, "user"):  # as in user_id,knn50
        return None
    lists = [row[1].split() for row in rows]
    if max(map(len, lists)) > 1 and all(
        has_digit(word) for whitespace_rows in lists for word in whitespace_rows
    ):
        return replace(sample.dialect, header=("user", "items"))
    return None


#: Each returns the dialect if the sample has its format, and the first match wins.
_FORMAT_DETECTORS = (
    _detect_listed_fields,  # 1::10::5, with --columns user,item,rating
    _detect_trec_run,  # 1 Q0 10 1 0.9 tag
    _detect_trec_qrels,  # 1 0 10 2
    _detect_mind_behaviors,  # 1, U7, 11/15/2019 9:05:58 AM, N1 N2, N123-0 N456-1
    _detect_submission,  # 1,10 11 12
    _detect_adjacency_lists,  # 1 10 11 12
)


def detect_dialect(sample: Sample) -> Dialect | None:
    """Return the dialect of a file without a header, or None if its format is unknown."""
    return next(filter(None, (detect(sample) for detect in _FORMAT_DETECTORS)), None)


def suggest_columns(sample: Sample) -> str:
    """The `--columns` for a file of user and item pairs, with `rank` for a field that counts."""
    rows = sample.rows[len(_find_titles(sample.rows)) :]
    width = text.get_common_width(rows)
    if width == 2:
        return "--columns user,item"
    rank_index = next((index for index in range(2, width) if _is_rank_field(rows, index)), None)
    if rank_index is None:
        return "--columns user,item,score (with rank for score if the lowest value is best)"
    return f"--columns user,item,{'_,' * (rank_index - 2)}rank"


def _is_rank_field(rows: Rows, index: int) -> bool:
    """Return whether each user's values count up from 0 or 1, in any row order."""
    values_by_user = defaultdict(list)
    for row in rows:
        if len(row) <= index or not re.fullmatch(r"[0-9]{1,9}(\.0)?", row[index]):
            return False
        values_by_user[row[0]].append(int(float(row[index])))
    lists = values_by_user.values()
    # Integer scores often count down to 1, best first.
    if all(values == sorted(values, reverse=True) for values in lists):
        return False
    return any(
        all(sorted(values) == list(range(start, start + len(values))) for values in lists)
        for start in (0, 1)
    )


def _find_titles(rows: Rows) -> tuple[tuple[str, ...], ...]:
    """Return the short lines above the data, such as the counts of users and items."""
    width = text.get_common_width(rows)
    return tuple(takewhile(lambda row: len(row) < width, rows))


def _has_unique_users(rows: Rows) -> bool:
    return len({row[0] for row in rows}) == len(rows)


def has_digit(word: str) -> bool:
    """Return whether a word looks like an id or a number, and not like a name."""
    return any(map(str.isdigit, word))
