"""The windows of a weekly tuning run. Each is named after the day of its lists."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import Any

from recblend_airflow import tables
from recblend_airflow.arguments import substitute_day
from recblend_airflow.settings import Tune

#: The options of `tune` whose tables may differ by window.
_TABLE_OPTIONS = {"seen", "history", "features", "exclude", "catalog", "fallback"}


def find_window_days(section: Tune, models: Mapping[str, str], run_day: date) -> list[date]:
    """Return the latest window's day and those of the earlier ones that exist, oldest first."""
    days = [
        run_day - timedelta(section.days_ago * count) for count in range(1, section.windows + 1)
    ]
    if "{days}" not in section.truth or not all("{day}" in path for path in models.values()):
        return days[:1]  # earlier versions of these tables are not kept
    paths = [*models.values(), *(p for paths in _get_table_paths(section).values() for p in paths)]
    dated_paths = [path for path in paths if "{day}" in path and "..{day}" not in path]

    def has_tables(day: date) -> bool:
        truth_days = (day + timedelta(offset) for offset in range(1, section.days_ago))
        truths = (section.truth.replace("{days}", str(truth_day)) for truth_day in truth_days)
        return all(_is_ready(path, day) for path in dated_paths) and any(
            _is_ready(truth, day) or tables.resolve_url(substitute_day(truth, day)).exists()
            for truth in truths
        )

    return [*filter(has_tables, days[:0:-1]), days[0]]


def build_window_options(section: Tune, days: Sequence[date]) -> dict[str, Any]:
    """Return `windows`, and the options of the truth and the other tables with its placeholder."""
    truth = section.truth.replace("{days}", f"{{window+1}}..{{window+{section.days_ago - 1}}}")
    paths_by_option = _get_table_paths(section) | {"truth": [truth]}
    options = {
        name: list(map(insert_placeholder, paths)) for name, paths in paths_by_option.items()
    }
    return options | {"windows": list(days)}


def insert_placeholder(path: str) -> str:
    """Replace {day} with the placeholder of `tune --windows`."""
    return path.replace("{day}", "{window}")


def _get_table_paths(section: Tune) -> dict[str, list[str]]:
    return {name: paths for name, paths in section.options.items() if name in _TABLE_OPTIONS}


def _is_ready(path: str, day: date) -> bool:
    return tables.get_wait_reason(substitute_day(path, day)) is None
