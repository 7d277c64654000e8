"""SQL that converts a column of any type to ids, numbers or times.

Each parser infers a text column's format from `examples` of its values. A value in another
format becomes null, and is added to the examples for a second attempt.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import pyarrow as pa

from recblend import sql
from recblend.backends import types
from recblend.errors import InputError
from recblend.plan import StoredColumn
from recblend.tables import dates
from recblend.tables.source import Column, Source
from recblend.tables.specs import ATTRIBUTE

#: Libraries pad short lists with the lowest float, -3.4028235e38.
_PADDING, _HALF_PADDING = 3.4e38, 65504
_INTEGER, _ZEROS = "0|-?[1-9][0-9]*", r"\.00?|\.0000+"
_MISSING = ["NA", "N/A", "n/a", "NaN", "nan", "<NA>", "NULL", "null", "None", "\\N"]
_MISSING += ["#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"]  # a spreadsheet's
_SCIENTIFIC = r"\d([.,]\d+)?E\+\d\d|\d\.\d+e\+\d\d"
_GROUPED = "[1-9]\\d{0,2}([.,\u00a0\u202f]\\d{3})+"
_EXACT_TIME = "decimal(38, 18)"
_DATE_SIGN = r"\d[-/:]\d|\d\.\d+\.\d|[A-Za-z]{3}.*\d{4}"
#: The type that marks a time as seconds since 1970, and not a number in the user's own unit.
DATE_TYPE = pa.timestamp("s")


class TypedColumn(NamedTuple):
    """SQL for a typed value, for whether it is unusable, and for why."""

    sql: str
    is_invalid: str
    cause: str
    type: pa.DataType = pa.float64()
    #: The limits within which the stored value is the typed one, if there are any.
    stored: StoredColumn | None = None


def _cast_to_text(column: Column) -> str:
    return f"coalesce(cast({column.raw} as string), 'null')"


def parse_id(source: Source, role: str, column: Column, examples: Sequence[str]) -> TypedColumn:
    """Convert a column to integer or text ids."""
    raw, data_type = column.raw, column.type
    value, cause = raw, sql.quote_literal(f"the {role} id is null or empty")

    def add_cause(condition: str, reason: str) -> str:
        message = f"'the {role} id ' || {_cast_to_text(column)} || {sql.quote_literal(reason)}"
        return f"if({condition}, {message}, {cause})"

    stored = StoredColumn() if pa.types.is_integer(types.to_portable_type(data_type)) else None
    if types.is_text(data_type):
        numeric = all(
            _is_int64_text(example) or _is_invalid_id(example, column) for example in examples
        )
        value = _parse_integer(raw) if numeric else _parse_text_id(column, source.is_text)
        stored = StoredColumn(rejected_pattern=rf"|.*\.0.*|{_SCIENTIFIC}")
        if numeric:
            stored = StoredColumn(required_pattern="0|-?[1-9][0-9]{0,17}")
        if numeric and column.is_parsed:
            data_type = pa.int64()
        elif numeric:
            value = f"cast({value} as string)"
        cause = add_cause(f"{raw} <> ''", " stands for a missing value")
        cause = add_cause(
            sql.match_pattern(raw, f"{_SCIENTIFIC}|{_GROUPED}"),
            " was reformatted as a number and may have lost digits (export ids as text)",
        )
        cause = add_cause(
            f"{raw} like '%\ufffd%'", " is in another encoding (name it with --encoding)"
        )
    elif (
        pa.types.is_floating(data_type) or data_type == pa.null() or getattr(data_type, "scale", 0)
    ):
        # Past these bounds a float no longer says which integer it was.
        max_exact = 2 ** {pa.float16(): 11, pa.float32(): 24}.get(data_type, 53)
        value = f"if(abs({raw}) < {max_exact} and {raw} % 1 = 0, cast({raw} as bigint), null)"
        data_type = pa.int64()
        cause = add_cause(f"not isnan(cast({raw} as double))", " is not an exact whole number")
    elif not (types.is_number(data_type) or data_type == pa.uuid()):
        raise InputError(f"{source.name}: {role} ids must be integers or text, not {data_type}.")
    elif types.to_portable_type(data_type) != data_type:
        value = f"cast({raw} as {types.to_sql_type(data_type)})"
    return TypedColumn(value, f"{role} is null", cause, data_type, stored)


def _is_int64_text(text: str) -> bool:
    match = re.fullmatch(f"({_INTEGER})({_ZEROS})?", text) if len(text) < 60 else None
    return match is not None and -(2**63) <= int(match[1]) < 2**63


def _is_invalid_id(text: str, column: Column) -> bool:
    """Return whether `text`, in a column of integers, is a missing or reformatted id."""
    reformatted = f"{_SCIENTIFIC}|{_GROUPED}" if column.is_parsed else _SCIENTIFIC
    return text in _MISSING or re.fullmatch(reformatted, text) is not None


def _strip_decimal_zeros(raw: str) -> str:
    """Return the digits of `12.0`, and null for any other text."""
    with_zeros = sql.match_pattern(raw, f"({_INTEGER})({_ZEROS})")
    return f"if({with_zeros}, substr({raw}, 1, instr({raw}, '.') - 1), null)"


def _parse_integer(raw: str) -> str:
    number = f"try_cast({raw} as bigint)"
    other = f"try_cast({_strip_decimal_zeros(raw)} as bigint)"
    return f"if(cast({number} as string) = {raw}, {number}, {other})"


def _parse_text_id(column: Column, from_text: bool) -> str:
    raw = column.raw
    unusable = f"{raw} = '' or ({raw} like '%+%' and {sql.match_pattern(raw, _SCIENTIFIC)})"
    if from_text or column.is_parsed:
        unusable += f" or {raw} like '%\ufffd%'"
    return f"""case when {unusable} then null
        when {raw} like '%.0%' then coalesce({_strip_decimal_zeros(raw)}, {column.value})
        else {column.value} end"""


def parse_number(source: Source, role: str, column: Column, examples: Sequence[str]) -> TypedColumn:
    """Convert a column to doubles."""
    raw, data_type = column.raw, column.type
    if types.is_text(data_type):
        value = _parse_number_text(
            raw, source.decimal or _detect_decimal_mark(source, role, examples)
        )
        if role == "label":
            yes, no = "'true', 't', 'yes', 'y'", "'false', 'f', 'no', 'n'"
            cases = f"when lower({raw}) in ({yes}) then 1 when lower({raw}) in ({no}) then 0"
            value = f"coalesce({value}, case {cases} end)"
    elif types.is_number(data_type) or data_type in (pa.bool_(), pa.null()):
        value = f"cast({raw} as double)"
    else:
        raise InputError(f"{source.name}: the {role} must be a number, not {data_type}.")
    limit = _HALF_PADDING if data_type == pa.float16() else _PADDING
    is_plain = pa.types.is_integer(data_type) or pa.types.is_floating(data_type)
    stored = StoredColumn(max_magnitude=limit) if is_plain else None
    cause = f"""'the {role} is ' || case when {raw} is null then 'missing'
        when {role} is null then 'not a number' when isnan({role}) then 'NaN'
        when abs({role}) > 1e308 then 'infinite' else 'a float''s limit, as used for padding' end
        || ' (' || {_cast_to_text(column)} || ')'"""
    return TypedColumn(
        value,
        f"not coalesce(abs({role}) < {sql.format_double(limit)}, false)",
        cause,
        stored=stored,
    )


def _parse_number_text(raw: str, mark: str | None) -> str:
    if mark is None:
        # Each engine also takes a spelling of its own: 1_000, or 1f, 1d and 0x1p3.
        is_nonstandard = " or ".join(f"instr({raw}, '{character}') > 0" for character in "_xX")
        is_nonstandard += f" or right({raw}, 1) in ('d', 'D', 'f', 'F')"
        is_rejected = f"({is_nonstandard}) and lower({raw}) not like '%inf'"
        return f"if({is_rejected}, null, try_cast({raw} as double))"
    groups = f"{',' if mark == '.' else '.'} '\u00a0\u202f"
    integer_part = f"[-+\u2212]?(\\d*|[1-9]\\d{{0,2}}([{groups}]\\d{{3}})+)"
    is_well_formed = sql.match_pattern(raw, rf"{integer_part}([{mark}]\d*)?([eE][-+]?\d+)?")
    # Characters that have no counterpart in the last argument are deleted.
    replaced = sql.quote_literal(f"{mark}\u2212{groups}")
    normalized = f"translate({raw}, {replaced}, '.-')"
    return f"if({is_well_formed}, try_cast({normalized} as double), null)"


def _detect_decimal_mark(source: Source, role: str, examples: Sequence[str]) -> str | None:
    """Return the decimal mark of the examples, or None if they are plain numeric literals."""
    formatted = [
        text for text in examples if re.search(r"\d[, '\u00a0\u202f]\d|\u2212|\..*\.", text)
    ]
    if not formatted:
        return None
    for text in examples:
        marks = re.findall("[.,]", text)
        if len(marks) > 1 and len(set(marks)) == 1:
            return "," if marks[0] == "." else "."
        if marks and not re.fullmatch(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}", text):
            return str(marks[-1])
    if ambiguous := [text for text in formatted if "," in text]:
        raise InputError(
            f"{source.name}: in the {role} {ambiguous[0]} the comma could mark decimals or "
            "thousands. Say which is the decimal mark: --decimal , or --decimal ."
        )
    return "."


def parse_time(source: Source, role: str, column: Column, examples: Sequence[str]) -> TypedColumn:
    """Convert numbers or dates to numbers in the same order, without loss of digits.

    A date becomes seconds since 1970, and the value's type is then DATE_TYPE.
    """
    raw, data_type, value_type = column.raw, column.type, pa.float64()
    if pa.types.is_floating(data_type):
        value = f"cast({raw} as double)"
    elif types.is_number(data_type):
        value = f"cast({raw} as {types.to_sql_type(data_type)})"
    elif types.is_text(data_type):
        value, value_type = _parse_text_time(raw, examples)
    elif pa.types.is_timestamp(data_type) or pa.types.is_date(data_type):
        microseconds, value_type = f"unix_micros(to_timestamp_ltz({raw}))", DATE_TYPE
        value = f"{microseconds} / 1e6"
        if getattr(data_type, "unit", None) == "ns":
            value = _build_exact_seconds(microseconds, f"cast({raw} as string)")
    else:
        raise InputError(f"{source.name}: the time must be a date or a number, not {data_type}.")
    cause = (
        f"'the time ' || {_cast_to_text(column)} || {dates.describe_error(_cast_to_text(column))}"
    )
    is_invalid = f"not coalesce(abs(cast({role} as double)) < 1e300, false)"
    return TypedColumn(value, is_invalid, cause, value_type)


def _parse_text_time(raw: str, examples: Sequence[str]) -> tuple[str, pa.DataType]:
    """SQL for a time in a text column, and its type. Doubles hold 15 digits; decimals hold more."""
    number = _parse_number_text(raw, None)
    if not any(re.search(_DATE_SIGN, text) for text in examples):
        if any(len(text) > 15 for text in examples):
            exact = f"try_cast({raw} as {_EXACT_TIME})"
            return f"if({number} is null, null, {exact})", pa.float64()
        # A longer value becomes null, and so an example for the branch above.
        return f"if(length({raw}) > 15, null, {number})", pa.float64()
    microseconds = dates.parse_microseconds(raw, examples)
    if any(re.search(r":\d\d\.\d{7}", text) for text in examples):
        seconds = _build_exact_seconds(microseconds, raw)
        return f"coalesce(try_cast({number} as {_EXACT_TIME}), {seconds})", DATE_TYPE
    return f"coalesce({number}, {microseconds} / 1e6)", DATE_TYPE


def _build_exact_seconds(microseconds: str, text: str) -> str:
    """Decimal seconds, with the nanosecond digits of `text`, which `microseconds` truncates."""
    digits = f"rpad(regexp_extract({text}, ':[0-9]{{2}}[.][0-9]{{6}}([0-9]{{1,3}})', 1), 3, '0')"
    nanoseconds = f"cast({microseconds} as decimal(19, 0)) * 1000 + cast({digits} as int)"
    return f"cast(cast({nanoseconds} as decimal(24, 0)) * 0.000000001 as {_EXACT_TIME})"


def parse_label(source: Source, role: str, column: Column, examples: Sequence[str]) -> TypedColumn:
    """Convert a column of group labels to text. A label may be null."""
    if types.is_list(column.type) or pa.types.is_struct(column.type):
        raise InputError(f"{source.name}: a {role} must be one value, not {column.type}.")
    value = f"cast({column.value} as string)"
    if pa.types.is_floating(column.type):
        value = f"if(isnan({column.raw}), null, {value})"
    return TypedColumn(f"nullif({value}, '')", "false", "null", pa.string())


def parse_title(source: Source, role: str, column: Column, examples: Sequence[str]) -> TypedColumn:
    """Convert a column of any type to text for display."""
    return TypedColumn(f"cast({column.value} as string)", "false", "null", pa.string())


def parse_labels(source: Source, role: str, column: Column, examples: Sequence[str]) -> TypedColumn:
    """Read a column of labels, or of arrays of them, as arrays of text."""
    name = f"value of '{source.named_columns[role]}'"
    if types.is_list(column.type):
        label = parse_label(source, name, Column("label_value", column.type.value_type), ()).sql
        labels = f"transform({column.raw}, lambda label_value: {label})"
    else:
        labels = sql.build_array([parse_label(source, name, column, examples).sql])
    return TypedColumn(labels, "false", "null", pa.list_(pa.string()))


_PARSERS = {
    "user": parse_id,
    "item": parse_id,
    "time": parse_time,
    "segment": parse_label,
    "title": parse_title,
}


def get_parser(role: str) -> Callable[[Source, str, Column, Sequence[str]], TypedColumn]:
    """Return the function that reads the column of `role`."""
    return parse_labels if role.startswith(ATTRIBUTE) else _PARSERS.get(role, parse_number)
