"""The grammar of a list in a text cell, compiled to SQL. A cell parses whole or not at all.

    cell    = "[" entries "]" | "(" entries ")" | "{" entries "}" | entries | words
    entries = entry, separated either all by commas or all by whitespace
    entry   = atom | (atom, score) | [atom, score] | {atom, score} | atom:score
              | Row(item=atom, rating=score) | {"item": atom, "score": score}
    atom    = 71 | 'a b' | "a b" | np.int64(71)
    words   = any ids, separated by spaces, as in a Kaggle submission

The patterns mean the same in Python, Java and RE2. None repeats a group, since Java's matcher
recurses on that and overflows its stack on a long list. Instead, a cell is valid if the entries
that were found in it concatenate to the cell.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from recblend import sql
from recblend.plan import Relation, build_query
from recblend.tables.source import Column

_WHITESPACE = " \t\r\n"
_SPACE = r"[ \t\r\n]"
_COMMA = f"{_SPACE}*,{_SPACE}*"
_SYNTAX = r""" \t\r\n,'"()\[\]{}"""
#: Backslash escapes are not decoded, so a string with one does not parse.
_QUOTED = r"'[^'\\]*'" + r'|"[^"\\]*"'
#: An unquoted value. The ellipsis of a truncated list is none.
_BARE = rf"\.?[^{_SYNTAX}.…][^{_SYNTAX}]*"
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_FLOAT = r"[-+]?(?:(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+)"
#: The id of a pair is no float, so that (score, id) does not parse as (id, score).
_PAIR_ID = f"{_QUOTED}|[^{_SYNTAX}.:]+"
_SCORE_KEY = "(?:rating|score|prediction)"
_CONSTRUCTOR = r"(?:(?:np|numpy)\.\w+|tensor|Decimal|UUID|Timestamp)\("


def _build_atom(value: str, group: str = "(") -> str:
    return rf"{group}{_CONSTRUCTOR}(?:{value})\)|{value})"


def _build_pairs(group: str) -> list[str]:
    """Return the patterns of a pair. `group` opens the groups of the id and of the score."""
    item = _build_atom(_PAIR_ID, group)
    score, float_score = _build_atom(_NUMBER, group), _build_atom(_FLOAT, group)
    return [
        rf"[({{]{item}{_COMMA}{score}[)}}]",
        rf"\[{item}{_COMMA}{float_score}\]",  # [71, 12] could be a nested list of ids
        rf"\w+\(\w+={item}{_COMMA}{_SCORE_KEY}={score}\)",
        rf"""\{{['"]\w+['"]: ?{item}{_COMMA}['"]{_SCORE_KEY}['"]: ?{score}\}}""",
        rf"{_build_atom(_QUOTED + r'|-?[0-9]+', group)}: ?{score}",
        rf"{item}: ?{float_score}",  # movie:12 is an id
    ]


_PAIRS = _build_pairs("(")
_ATOM = _build_atom(f"{_QUOTED}|{_BARE}", "(?:")
#: Without capturing groups, which make RE2 several times slower.
_ENTRY = "|".join([*_build_pairs("(?:"), _ATOM])
_ENCLOSED = r"\[.*\]|\(.*\)|\{.*\}"
#: Cells that are never read as words, also when they are truncated or have a trailer.
_STRUCTURED = "|".join(
    [
        r"\[.*\]|\{\w*\}|\{.*[,:].*\}|\(\w+,.*\)|\(\)",
        r"""[\w.]*[\[({][^ ]*[\w'")], [^ ].*|[\w.]+\(\[.*""",
        rf"""\[ *(?:\d+|{_QUOTED})[ ,]+[\d'"].*|\[[\d ,]+\]{_SPACE}.*""",
        rf"\[(?:{_CONSTRUCTOR}|Row\().*",
        r"\d+:-?\d+\.\d+(?: .*)?",
    ]
)


class ParsedList(NamedTuple):
    """`rows` with a parsed cell, and SQL over them. The arrays are null if `is_invalid`."""

    rows: Relation
    values: str
    scores: str
    is_invalid: str


def is_structured(cell: str) -> bool:
    """Return whether a cell has the syntax of a list, well-formed or not."""
    return re.fullmatch(_STRUCTURED, cell.strip(" "), re.DOTALL | re.ASCII) is not None


def has_scores(cell: str) -> bool:
    """Return whether the first entry of a cell is a pair of an id and a score."""
    pair = rf"[\[({{]?{_SPACE}*(?:{'|'.join(_PAIRS)})"
    is_single_pair = re.fullmatch(f"{_PAIRS[0]}|{_PAIRS[1]}", cell, re.ASCII)
    is_list = is_structured(cell) or "," in cell
    return is_list and not is_single_pair and re.match(pair, cell, re.ASCII) is not None


def are_scores_ascending(examples: Sequence[str]) -> bool:
    """Return whether the examples have lists of pairs, in all of which the scores increase."""
    pairs = re.compile("|".join(_PAIRS), re.ASCII)
    steps = []
    for cell in filter(has_scores, examples[:100]):
        atoms = (match[match.lastindex or 0] for match in pairs.finditer(cell))
        scores = [float(atom.rpartition("(")[2].rstrip(")")) for atom in atoms]
        steps += [later > earlier for earlier, later in pairwise(scores)]
    return len(steps) > 1 and all(steps)


def detect_separator(examples: Sequence[str]) -> str | None:
    """Return the separator of lists without brackets, or None if no example has one."""
    cells = [cell for cell in examples if not is_structured(cell)]
    spaced = [cell for cell in cells if " " in cell]
    for separator in ",;|":
        delimited = [
            cell
            for cell in cells
            if re.search(rf"\w['\")]? ?[{separator}] ?['\"(-]?\w", cell)
            and not re.search(r"[\t\r\n\\\[\]]", cell)
        ]
        # In `12,3 14,5` the comma is part of each id, or a decimal mark.
        is_inside_words = spaced and all(
            re.fullmatch(rf"[^{separator}]+[{separator}][^{separator}]+", word)
            for cell in cells
            for word in cell.split()
        )
        if len(delimited) > sum(separator not in cell for cell in spaced) and not is_inside_words:
            return separator
    return " " if spaced or any("," in cell for cell in cells) else None


def parse_cells(rows: Relation, column: Column, examples: Sequence[str], alias: str) -> ParsedList:
    """Parse a text column. The columns that this adds to `rows` start with `alias`."""
    cell, body, entries = f"trim({column.raw})", f"{alias}_body", f"{alias}_entries"
    separator = detect_separator(examples)
    # Where a column's lists have brackets, any cell that opens one must be such a list.
    has_brackets = 2 * sum(map(is_structured, examples)) > len(examples)
    opens_bracket = r"[\[({].*|" if has_brackets else ""
    is_structured_cell = sql.match_pattern(cell, opens_bracket + _STRUCTURED)
    if separator is None:
        unbracketed = f"if({cell} like '%,%', {cell}, null)"
    elif separator == " ":
        unbracketed = "null"
    else:
        unbracketed = f"replace({cell}, {sql.quote_literal(separator)}, ',')"
    inner = f"substr({cell}, 2, length({cell}) - 2)"
    inner = f"trim(both {sql.quote_literal(_WHITESPACE)} from {inner})"
    # `body` is null for a cell of words.
    rows = build_query(
        f"""select *, case when not {is_structured_cell} then {unbracketed}
            when {sql.match_pattern(cell, _ENCLOSED)} then trim(trailing ',' from {inner})
            else {cell} end as {body} from $rows""",
        rows=rows,
    )
    has_commas = sql.match_pattern(body, f"(?:{_ENTRY}){_COMMA}.*")
    if separator not in (None, " "):
        has_commas += f" or not {is_structured_cell}"
    rows = build_query(
        f"""select *, if({has_commas}, {_find_entries(body, ",", _COMMA)},
            {_find_entries(body, " ", f"{_SPACE}+")}) as {entries} from $rows""",
        rows=rows,
    )
    is_complete = f"{body} = '' or array_join({entries}, '') in ({body} || ',', {body} || ' ')"
    # (71, 4.5) is one pair or two ids; 4.5 would be a fragment.
    is_pair = sql.match_pattern(body, rf"(?:{_PAIR_ID}){_COMMA}-?\d+\.\d*[1-9]\d*")
    is_complete = f"({is_complete}) and not {is_pair}"
    is_invalid = f"({body} is not null and not coalesce({is_complete}, false))"
    values = f"transform({entries}, lambda entry: {_unwrap_atom(_extract_id('entry'))})"
    # Most lists hold only bare values, which need no unwrapping: that halves the time.
    is_bare = sql.match_pattern(body, r"""[^:'"(\[{]*""")
    bare_values = f"regexp_extract_all({body}, {sql.quote_literal(f'[^{_SYNTAX}]+')}, 0)"
    scores = f"transform({entries}, lambda entry: {_unwrap_atom(_extract_score('entry'))})"
    words = f"regexp_extract_all({column.value}, '[^ ]+', 0)"
    return ParsedList(
        rows,
        f"""case when {body} is null then {words} when {is_invalid} then null
        when {is_bare} then {bare_values} else {values} end""",
        f"if({is_invalid}, null, {scores})",
        is_invalid,
    )


def _find_entries(body: str, terminator: str, separator_pattern: str) -> str:
    pattern = sql.quote_literal(f"(?:{_ENTRY}){separator_pattern}")
    return f"regexp_extract_all({body} || '{terminator}', {pattern}, 0)"


def _extract_group(entry: str, group: int) -> str:
    """Return the `when` clauses that give one group of whichever pair an entry is."""
    return " ".join(
        f"when {sql.match_pattern(entry, f'{pair}(?:{_SPACE}|,).*')} "
        f"then regexp_extract({entry}, {sql.quote_literal(f'^{pair}')}, {group})"
        for pair in _PAIRS
    )


def _extract_id(entry: str) -> str:
    atom = f"regexp_extract({entry}, {sql.quote_literal(f'^{_ATOM}')}, 0)"
    may_be_pair = sql.match_pattern(entry, r".*[:(\[{].*")
    return f"case when not {may_be_pair} then {atom} {_extract_group(entry, 1)} else {atom} end"


def _extract_score(entry: str) -> str:
    return f"case {_extract_group(entry, 2)} end"


def _unwrap_atom(atom: str) -> str:
    """Return an atom without its constructor and quotes."""
    pattern = rf"""(?s)^(?:{_CONSTRUCTOR})?['"]?(.*?)(?:['"]?\)|['"])?\z"""
    return f"regexp_extract({atom}, {sql.quote_literal(pattern)}, 1)"
