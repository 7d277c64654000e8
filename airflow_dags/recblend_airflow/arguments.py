"""Builds a command's arguments from a DAG run and the settings."""

import datetime
from collections.abc import Iterator, Mapping
from typing import Any

from recblend_airflow.settings import REPEATABLE_OPTIONS


def get_run_day(context: Mapping[str, Any]) -> datetime.date:
    """Return the `day` parameter, else the logical date, else the date of `run_after`."""
    if day := (context["dag_run"].conf or {}).get("day"):
        return datetime.date.fromisoformat(day)
    timestamp: datetime.datetime = context["dag_run"].logical_date or context["dag_run"].run_after
    return timestamp.date()


def format_flags(options: Mapping[str, Any], day: datetime.date) -> Iterator[str]:
    """Yield each flag with its value as one argument, so that no value is parsed as a flag."""
    for name, value in options.items():
        if isinstance(value, bool):
            yield f"--{name}" if value else f"--no-{name}"
            continue
        if isinstance(value, dict):
            value = [f"{key}={text}" for key, text in value.items()]
        values = list(map(str, value if isinstance(value, list) else [value]))
        for text in values if name in REPEATABLE_OPTIONS else [",".join(values)]:
            yield f"--{name}={substitute_day(text, day)}"


def substitute_day(text: str, day: datetime.date) -> str:
    """Replace {day} in `text`."""
    return text.replace("{day}", day.isoformat())
