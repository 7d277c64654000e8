"""SQL that parses dates and times in text."""

import re
from collections.abc import Sequence

from recblend import sql

_YEAR_FIRST, _YEAR_LAST = r"^(\d{4})[/.](\d+)[/.](\d+)(.*)", r"^(\d\d?)[/.-](\d\d?)[/.-](\d{4})(.*)"
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec "
_MONTH = f"({_MONTHS.strip().replace(' ', '|')})[a-z]*"
_WEEKDAY = "(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
#: Formats with a month name, each with the group indexes of year, month, day and clock time.
_NAMED_MONTH_FORMATS = {
    rf"{_WEEKDAY}(\d\d?)[ -]{_MONTH}[ -](\d{{4}}),?(.*)": (3, 2, 1, 4),
    rf"{_WEEKDAY}{_MONTH} +(\d\d?),? (\d{{4}}),?(.*)": (3, 1, 2, 4),
    rf"{_WEEKDAY}{_MONTH} +(\d\d?)( \d+:.*) (\d{{4}})$": (4, 1, 2, 3),
}
#: Groups: the date with the clock time, AM or PM, and the time zone.
_ISO_PARTS = r"^(\d{4}-\d+-\d+(?:[ T]\d+:[\d:.]+)?) *([AaPp][Mm]\b)? *(.*?)(?: \(.*\))?$"
#: Groups: the sign, the hours and the minutes.
_OFFSET = r"^(?:UTC|GMT)?([-+])([01]?\d)(?::?([0-5]\d))?$"
#: Hours ahead of UTC. The engines' own tables map BST to Bangladesh, and apply summer time to CET.
_ZONE_HOURS = {
    **{"": 0, "Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1},
    **{"CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9},
    **{"AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "EDT": -4, "EST": -5, "CDT": -5},
    **{"MDT": -6, "MST": -7, "PDT": -7, "PST": -8, "AKDT": -8, "AKST": -9, "HST": -10},
}
_KNOWN_ZONE = rf" ({'|'.join(filter(None, _ZONE_HOURS))})\b"


def parse_microseconds(raw: str, examples: Sequence[str]) -> str:
    """Return SQL for the microseconds since 1970, or null. The default time zone is UTC."""
    text = _normalize_date(raw, examples)
    local_time, meridiem, zone = (_extract_group(text, _ISO_PARTS, index) for index in (1, 2, 3))
    # Both engines read a zone name after whole seconds.
    padding = f"""case length(regexp_extract({local_time}, ':.*:|:', 0)) when 0 then ' 00:00:00'
        when 1 then ':00' else '' end"""
    region = f"coalesce(' ' || nullif(regexp_extract({zone}, '.*/.*', 0), ''), '+00:00')"
    hour = f"try_cast(regexp_extract({local_time}, '[ T](0?[1-9]|1[0-2]):', 1) as int)"
    hours = f"""case upper({meridiem}) when '' then 0
        else if(upper({meridiem}) = 'PM', 12, 0) - 12 * cast(floor({hour} / 12) as int) end"""
    minutes = f"60 * ({hours}) - ({_parse_offset_minutes(zone)})"
    timestamp = f"try_to_timestamp({local_time} || {padding} || {region})"
    return f"(unix_micros({timestamp}) + {sql.format_bigint(60_000_000)} * ({minutes}))"


def describe_error(text: str) -> str:
    """Return SQL for why a value cannot be read as a time."""
    has_abbreviation = sql.match_pattern(
        text, r".*:\d\d[\d.]*(?: ?[AP]M)? (?:[A-Z]{3,5})(?: \d{4})?"
    )
    has_known_zone = f"regexp_like({text}, {sql.quote_literal(_KNOWN_ZONE)})"
    return f"""case when {has_abbreviation} and not {has_known_zone}
        then ' has an unknown or ambiguous time zone abbreviation (use an offset, as in +05:30)'
        when regexp_like({text}, {sql.quote_literal(_YEAR_LAST)})
        then ' has no clear order of the day and the month (save dates as in 2027-01-31)'
        else ' is not a date or number' end"""


def _extract_group(text: str, pattern: str, index: int) -> str:
    return f"regexp_extract({text}, {sql.quote_literal(pattern)}, {index})"


def _parse_offset_minutes(zone: str) -> str:
    """Return SQL for the UTC offset in minutes. The engine resolves a region, which gets 0."""
    sign, hours, minutes = (_extract_group(zone, _OFFSET, index) for index in (1, 2, 3))
    offset = f"""if({sign} = '-', -1, 1)
        * (60 * try_cast({hours} as int) + coalesce(try_cast({minutes} as int), 0))"""
    # One lookup, because Spark repeats the operand of a `case` in each branch.
    names = sql.quote_literal("".join(f"{f'<{name}>':6}" for name in _ZONE_HOURS))
    index = f"cast((nullif(instr({names}, '<' || upper({zone}) || '>'), 0) + 5) / 6 as int)"
    named = f"60 * try_element_at({sql.build_array(map(str, _ZONE_HOURS.values()))}, {index})"
    return f"coalesce({named}, {offset}, if({zone} like '%/%', 0, null))"


def _normalize_date(raw: str, examples: Sequence[str]) -> str:
    """Return SQL that rewrites a date in any supported format as 2027-01-31."""

    def build_case(pattern: str, groups: Sequence[int], *, by_name: bool = False) -> str:
        year, month, day, clock_time = (_extract_group(raw, pattern, index) for index in groups)
        if by_name:
            month = f"cast((instr('{_MONTHS}', lower({month})) + 3) / 4 as int)"
        date = f"{year} || '-' || {month} || '-' || {day} || {clock_time}"
        return f"when regexp_like({raw}, {sql.quote_literal(pattern)}) then {date}"

    # Only the formats that `examples` show are tested, which keeps the expression small.
    cases = [f"when substr({raw}, 5, 1) = '-' then {raw}"]
    for pattern, groups in {_YEAR_FIRST: (1, 2, 3, 4), **_NAMED_MONTH_FORMATS}.items():
        if any(re.match(pattern, text) for text in examples):
            cases.append(build_case(pattern, groups, by_name=pattern in _NAMED_MONTH_FORMATS))
    dates = [match for text in examples if (match := re.match(_YEAR_LAST, text))]
    day_first = any(int(date[1]) > 12 or date[0][date.end(1)] == "." for date in dates)
    month_first = any(int(date[2]) > 12 for date in dates)
    if day_first != month_first:
        cases.append(build_case(_YEAR_LAST, (3, 2, 1, 4) if day_first else (3, 1, 2, 4)))
    return f"case {' '.join(cases)} end"
