"""Option types for the size of a held-out period: a number, a duration or a date."""

import math
import re
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any, TypeAlias

from pydantic import PlainSerializer, PlainValidator

#: A fraction or a count, a duration, or the start time with a time zone.
PeriodSize: TypeAlias = float | timedelta | datetime

_UNIT_SECONDS = {"week": 604_800, "day": 86_400, "hour": 3_600, "minute": 60, "second": 1}
_UNIT_SYMBOLS = {"w": "week", "d": "day", "h": "hour", "min": "minute", "s": "second"}
_MAX_SECONDS = 1_000 * 365 * 86_400


def parse_duration(value: Any) -> timedelta | None:
    """Return a `timedelta`, or text such as `14d`, as a duration. Return None for other values."""
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif match := re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]+)", str(value).strip().lower()):
        unit = _UNIT_SYMBOLS.get(match[2], match[2].removesuffix("s"))
        if unit not in _UNIT_SECONDS:
            raise ValueError(
                f"'{value}' has no known unit. Use w, d, h, min or s, and write a month as 30d."
            )
        seconds = round(float(match[1]) * _UNIT_SECONDS[unit], 6)
    else:
        return None
    if not 1 <= seconds <= _MAX_SECONDS or seconds % 1:
        raise ValueError(f"'{value}' must be whole seconds, from 1 second to 1,000 years.")
    return timedelta(seconds=seconds)


def _parse_number(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError):
        return None


def _parse_date(value: Any) -> datetime | None:
    """Return a date or ISO 8601 text as a time in UTC, which is also the default time zone."""
    try:
        time = datetime.fromisoformat(value.isoformat() if isinstance(value, date) else value)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (TypeError, ValueError, OverflowError):
        return None


def _parse_period_size(value: Any) -> PeriodSize:
    if getattr(getattr(value, "dtype", None), "kind", "") in ("m", "M"):  # NumPy's times
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    number = _parse_number(value)
    size = number if number is not None else parse_duration(value) or _parse_date(value)
    if size is None or (number is not None and not 0 <= number < math.inf):
        raise ValueError(
            f"'{value}' is not a fraction (0.15), a count (1), a duration (14d) "
            "or a date (2027-01-31)."
        )
    return size


def _parse_backtest_size(value: Any) -> int | timedelta:
    if duration := parse_duration(value):
        return duration
    if not re.fullmatch(r"[1-9]\d{0,8}", str(value).strip()):
        raise ValueError(f"'{value}' is not a duration (14d) or a count of items (1).")
    return int(value)


def format_period_size(size: PeriodSize) -> str:
    """Return a size as its option accepts it."""
    if isinstance(size, datetime):
        return size.isoformat().removesuffix("+00:00").removesuffix("T00:00:00")
    if isinstance(size, timedelta):
        seconds = int(size.total_seconds())
        lengths = {
            symbol: _UNIT_SECONDS[_UNIT_SYMBOLS[symbol]] for symbol in ("d", "h", "min", "s")
        }
        symbol = next(symbol for symbol, length in lengths.items() if seconds % length == 0)
        return f"{seconds // lengths[symbol]}{symbol}"
    return str(size).removesuffix(".0")


_SERIALIZER = PlainSerializer(
    lambda size: size if isinstance(size, int | float) else format_period_size(size),
    when_used="json",
)
#: The type of `--valid` and `--test`.
PartSize = Annotated[PeriodSize, PlainValidator(_parse_period_size), _SERIALIZER]
#: The length of one backtest window: a duration, or a count of each user's last items.
BacktestSize = Annotated[int | timedelta, PlainValidator(_parse_backtest_size), _SERIALIZER]
