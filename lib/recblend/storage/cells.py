"""SQL that escapes CSV cells, so that a spreadsheet runs none and each reads back unchanged."""

from recblend import sql

#: A spreadsheet would run this as a formula. Ids such as -Xy7, +4479 and @name are harmless.
_FORMULA = r"[ \t\r\n]*(=.*|[-+@].*[(|!].*)"
#: The reader would parse this as a list.
_BRACKETED = r"\[.*\]"
#: The reader strips one apostrophe from these, so such a value is written with one more.
_ESCAPED = rf"'+({_FORMULA}|{_BRACKETED})"


def is_formula(cell: str) -> str:
    """Return whether a spreadsheet could run this text."""
    return sql.match_pattern(cell, _FORMULA)


def escape_cell(cell: str, *, is_list: bool = False) -> str:
    """Prefix an apostrophe to a cell that could be taken for a formula or a bracketed list."""
    pattern = "|".join([_FORMULA, _ESCAPED, _BRACKETED if is_list else r"\[.* .*\]"])
    return f"if({sql.match_pattern(cell, pattern)}, '''' || {cell}, {cell})"


def quote_cell(cell: str, separator: str) -> str:
    """Quote a cell that holds a quote, a line break or `separator`, or has whitespace at an end."""
    pattern = rf'[\x00-\x20].*|.*[\x00-\x20]|.*["\r\n{separator}].*'
    quoted = f"""'"' || replace({cell}, '"', '""') || '"'"""
    return f"if({sql.match_pattern(cell, pattern)}, {quoted}, {cell})"


def decode_cell(cell: str) -> str:
    """Strip the apostrophe that `escape_cell` added."""
    unescaped = f"if({sql.match_pattern(cell, _ESCAPED)}, substr({cell}, 2), {cell})"
    return f"if({cell} like '''%', {unescaped}, {cell})"
