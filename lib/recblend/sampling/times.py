"""The times of time-aware sampling, as 64-bit numbers that NumPy compares without loss."""

import math
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from recblend.backends.protocols import Executor
from recblend.errors import InputError
from recblend.tables import shapes
from recblend.tables.table import Table
from recblend.tables.timeline import Timeline


class TimeKeys(NamedTuple):
    """SQL for the time key of a row of the log, and of the catalog if that has times."""

    log: str
    catalog: str | None = None
    #: The factor that converts the catalog's keys to the unit of the log's.
    catalog_factor: Fraction = Fraction(1)


def build_time_keys(executor: Executor, log: Table, catalog: Table | None) -> TimeKeys:
    """Return the time keys, or raise if the times of `log` and `catalog` cannot be compared."""
    if log.names["time"] == shapes.LIST_POSITION:
        raise InputError(f"{log.name} has no time column, which --time-aware needs.")
    log_timeline = Timeline.from_rows(executor, log, log.rows)
    log_key, log_scale = _build_key(log_timeline)
    if catalog is None or not catalog.has_column("time"):
        return TimeKeys(log_key)
    timeline = Timeline.from_rows(executor, catalog, catalog.rows)
    if (timeline.ticks_per_second is None) != (log_timeline.ticks_per_second is None):
        raise InputError(
            f"{log_timeline.describe()}. {timeline.describe()}. --time-aware cannot compare them. "
            "Store both as dates, or ignore the catalog's with --columns catalog.time=_."
        )
    catalog_key, catalog_scale = _build_key(timeline)
    return TimeKeys(log_key, catalog_key, Fraction(log_scale, catalog_scale))


def _build_key(timeline: Timeline) -> tuple[str, int]:
    """Return SQL for a double or a bigint, and its ticks per second or per unknown unit."""
    ticks = timeline.ticks_per_second or 1
    if isinstance(timeline.max_time, float):
        return "time", ticks
    if not isinstance(timeline.max_time, Decimal):
        return "cast(time as bigint)", ticks
    magnitude = max(-float(timeline.min_time), float(timeline.max_time), 1)
    decimal_places = min(math.floor(math.log10(2**63 / magnitude)), 9)
    if decimal_places < 0:
        return "cast(time as double)", ticks
    return f"cast(floor(time * {10**decimal_places}) as bigint)", ticks * 10**decimal_places
