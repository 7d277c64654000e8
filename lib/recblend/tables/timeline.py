"""A log's range of times, and the conversion of dates and durations to its unit."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Self

from recblend.backends.protocols import Executor
from recblend.errors import InputError
from recblend.plan import Relation, build_query
from recblend.tables.table import Table
from recblend.tables.values import DATE_TYPE

Time = int | float | Decimal
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
#: Numbers are Unix times if the latest one lies in these seconds: the years 1990 to 2099.
_MIN_UNIX_SECONDS, _MAX_UNIX_SECONDS = 631_152_000, 4_102_444_800


def infer_ticks_per_second(time: Time) -> int | None:
    """Return the unit of a Unix time in s, ms, us or ns, or None for any other number."""
    units = (10**exponent for exponent in (0, 3, 6, 9))
    return next((u for u in units if _MIN_UNIX_SECONDS <= time / u < _MAX_UNIX_SECONDS), None)


def format_date(epoch_seconds: Time) -> str:
    """Return a date in UTC, with the clock time unless that is midnight."""
    try:
        time = _EPOCH.replace(tzinfo=None) + timedelta(seconds=float(epoch_seconds))
    except OverflowError:  # a number among dates, or a year past 9999
        return str(epoch_seconds)
    return f"{time} UTC" if epoch_seconds % 86_400 else str(time.date())


@dataclass(frozen=True)
class Timeline:
    """The earliest and the latest time of a log."""

    log_name: str
    min_time: Time
    max_time: Time
    #: None if the times are numbers in an unknown unit.
    ticks_per_second: int | None

    @classmethod
    def from_rows(cls, executor: Executor, log: Table, rows: Relation) -> Self:
        """Read the range of `time` from `rows`, which are some or all rows of `log`."""
        query = "select min(time) as min_time, max(time) as max_time from $rows"
        min_time, max_time = executor.collect_row(build_query(query, rows=rows)).values()
        if max_time is None:
            raise InputError(f"{log.name} has no row with a time.")
        is_date = log.types["time"] == DATE_TYPE
        return cls(log.name, min_time, max_time, 1 if is_date else infer_ticks_per_second(max_time))

    def convert_duration(self, duration: timedelta) -> Time:
        """Return a duration in the log's unit, in a type that adds to its times exactly."""
        if self.ticks_per_second is None:
            raise InputError(
                f"{self.describe()}, which are neither dates nor Unix times, so no date or "
                "duration applies to them. Give the size as a number, or store the times as dates."
            )
        ticks = Decimal(duration // timedelta(microseconds=1) * self.ticks_per_second) / 10**6
        return float(ticks) if isinstance(self.max_time, float) else ticks

    def convert_date(self, date: datetime) -> Time:
        """Return a date in the log's unit."""
        return self.convert_duration(date - _EPOCH)

    def subtract_duration(self, time: Time, duration: timedelta) -> Time:
        """Return the time that lies `duration` before `time`."""
        ticks = self.convert_duration(duration)
        return float(time) - ticks if isinstance(ticks, float) else Decimal(time) - ticks

    def describe(self) -> str:
        """Return the range as a clause for error messages."""
        first, last = (
            format_date(time / self.ticks_per_second)
            if self.ticks_per_second
            else str(time).removesuffix(".0")
            for time in (self.min_time, self.max_time)
        )
        return f"The times of {self.log_name} run from {first} to {last}"
