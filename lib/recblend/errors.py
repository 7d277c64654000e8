"""The errors that recblend raises for expected failures."""

from collections.abc import Mapping
from typing import Any


class RecblendError(Exception):
    """The base class of recblend's errors. Commands print them without a traceback."""

    exit_code = 2


class InputError(RecblendError, ValueError):
    """An option, recipe or table is invalid."""


class OutputError(RecblendError):
    """The result cannot be written to the requested path."""


class GateError(RecblendError):
    """The result failed a quality gate and was not published. `summary` is that of the run."""

    exit_code = 3

    def __init__(self, message: str, summary: Mapping[str, Any] = {}) -> None:
        super().__init__(message)
        self.summary = dict(summary)

    @property
    def checks(self) -> list[dict[str, Any]]:
        """Every check of the gate: its `check`, `model`, `threshold`, `value` and `passed`."""
        return list(self.summary.get("gate", {}).get("checks", ()))


class EngineError(RecblendError):
    """The engine failed with an error that recblend does not recognize."""

    exit_code = 1


def format_count(number: int, noun: str) -> str:
    """Format a number with its noun: 1 user, 2,000 users."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
