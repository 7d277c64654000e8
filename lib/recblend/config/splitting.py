"""The options of `split`."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from recblend.config.base import CaseInsensitive, declare_option
from recblend.config.common import Seed
from recblend.config.periods import PartSize
from recblend.config.tables import TableOptions

PARTS = ("train", "valid", "test")
MAX_WINDOWS = 100


def format_window_name(number: int) -> str:
    """Return the name of a window's directory. The oldest window has the `number` 1."""
    return f"window-{number}"


def list_output_tables() -> list[str]:
    """Return the relative path of each table that an earlier run may have written."""
    windows = map(format_window_name, range(1, MAX_WINDOWS + 1))
    return [*PARTS, *(f"{window}/{part}" for window in windows for part in PARTS)]


class SplitOptions(TableOptions):
    """Split an interaction log into train, valid and test."""

    heading = "Splitting"
    by: Annotated[Literal["random", "time", "last"], CaseInsensitive] = declare_option(
        "random", "Hold out random items of each user, the log's end, or each user's last items."
    )
    valid: PartSize = declare_option(
        0.15,
        "The part for tuning: a fraction, or a count of items for each user; "
        "with --by time, a fraction, a duration (14d) or a start date (2027-01-31).",
        "SIZE",
    )
    test: PartSize = declare_option(0.15, "The same for the final score.", "SIZE")
    repeats: Annotated[Literal["drop", "keep"], CaseInsensitive] = declare_option(
        "drop", "With keep, a repeated (user, item) stays in the part that its own time falls in."
    )
    windows: int | None = declare_option(
        None,
        "Write this many rolling splits, from window-1, the oldest. --valid then defaults to 0.",
        "N",
        ge=1,
        le=MAX_WINDOWS,
    )
    min_count: int = declare_option(
        1, "First drop users and items with fewer pairs than this.", "N", ge=1
    )
    seed: Seed = declare_option(0, "Seed of the random split.", "N")

    @model_validator(mode="before")
    @classmethod
    def _apply_window_defaults(cls, raw_options: Any) -> Any:
        """Earlier windows serve for tuning, so `windows` needs no `valid` part."""
        has_windows = isinstance(raw_options, Mapping) and raw_options.get("windows") is not None
        if has_windows and raw_options.get("valid") is None:
            return {**raw_options, "valid": 0}
        return raw_options

    @model_validator(mode="after")
    def _validate_sizes(self) -> Self:
        sizes = [self.valid, *[self.test] * (self.windows or 1)]
        numbers = [size for size in sizes if isinstance(size, float)]
        counts = [size for size in numbers if size >= 1]
        if self.by != "time" and len(numbers) < len(sizes):
            raise ValueError("A date or a duration for valid or test needs --by time.")
        if self.by == "time" and counts:
            raise ValueError(
                "With --by time, valid and test are fractions below 1, durations (14d) or dates "
                "(2027-01-31). For a count of each user's items, use --by last."
            )
        if any(count % 1 for count in counts):
            raise ValueError("valid and test are fractions below 1, or whole numbers of items.")
        if not counts and sum(numbers) >= 1:
            tests = "the test parts of all windows" if self.windows else "test"
            raise ValueError(f"valid and {tests} must add up to less than 1.")
        return self

    @model_validator(mode="after")
    def _validate_time_options(self) -> Self:
        if self.by == "random" and (self.windows or self.repeats == "keep"):
            flag = "--windows" if self.windows else "--repeats keep"
            raise ValueError(f"{flag} needs --by time or --by last.")
        has_date = isinstance(self.valid, datetime) or isinstance(self.test, datetime)
        if self.windows and (has_date or not self.test):
            raise ValueError(
                "--windows moves the split back by the size of test, so --test must be above 0, "
                "and neither valid nor test can be a date. Use a duration, as in --test 14d."
            )
        return self
