"""What every operation gets when it runs, and what it returns."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Literal, NotRequired, TypedDict, TypeVar

from recblend import __version__
from recblend.backends.protocols import Backend, Executor, ResultRows
from recblend.config.base import to_flag_name
from recblend.config.tables import TableOptions
from recblend.errors import InputError
from recblend.storage.paths import redact_secrets
from recblend.tables import validation
from recblend.tables.readers.loader import TableLoader
from recblend.tables.source import Source
from recblend.tables.validation import ResolvedTables, ValidatedTables

RECORD_VERSION = 1
Summary = dict[str, Any]
Plan = Literal["sql", "vectorized"]
SummaryT = TypeVar("SummaryT", bound=Mapping[str, Any], covariant=True)


class RunSummary(TypedDict):
    """The keys that every operation's summary has."""

    engine: str
    #: For an operation that has two plans, the one that ran.
    plan: NotRequired[Plan]
    #: The number of invalid rows that were dropped, by table.
    bad_rows: NotRequired[dict[str, int]]
    #: The truth's rating column, if each row counts as a hit whatever its rating.
    ignored_rating: NotRequired[str]


@dataclass(frozen=True)
class RunResult(Generic[SummaryT]):
    """An operation's summary, as `--json` prints it, and its output tables by name."""

    #: None if the context did not need it.
    summary: SummaryT | None
    tables: Mapping[str, ResultRows] = field(default_factory=dict)


@dataclass(frozen=True)
class RunContext:
    """One operation on one engine. Its tables are found, but none of their rows is read yet."""

    command: str
    backend: Backend
    options: TableOptions
    loader: TableLoader
    #: The tables, by the option that names them.
    sources: Mapping[str, Sequence[Source]]
    #: The directory at which relative paths start, if not the working directory.
    base_directory: Path | None = None
    #: Whether the caller uses the summary of an operation that also returns rows.
    needs_summary: bool = True
    #: Whether the rows are returned as a plan, to be computed after the run has ended.
    returns_lazy: bool = False
    #: Tells the user what is being done.
    report_step: Callable[[str], None] = field(default=lambda step: None)

    @property
    def executor(self) -> Executor:
        """The backend's executor."""
        return self.backend.executor

    def resolve_tables(self, *, needs_scores: bool = False) -> ResolvedTables:
        """Find every table's columns. With `needs_scores`, the models must have scores."""
        return validation.resolve_tables(
            self.executor, self.sources, self.options, needs_scores=needs_scores
        )

    def validate_tables(self, *, needs_scores: bool = False) -> ValidatedTables:
        """Resolve every table, and validate it in SQL."""
        self.report_step("Checking the tables")
        resolved = self.resolve_tables(needs_scores=needs_scores)
        return validation.validate_tables(self.executor, resolved)

    def select_plan(self, requested: str, unsupported_option: str | None) -> Plan:
        """Return the plan to run. `unsupported_option` is one that only the SQL plan covers."""
        if requested == "vectorized" and unsupported_option:
            raise InputError(
                f"The vectorized plan does not cover {unsupported_option}. Use --plan sql or auto."
            )
        is_default = requested == "auto" and self.backend.name != "spark" and not unsupported_option
        return "vectorized" if is_default or requested == "vectorized" else "sql"

    def summarize_run(self, tables: ValidatedTables) -> RunSummary:
        """Return the keys that every operation's summary has."""
        summary = RunSummary(engine=self.backend.name)
        if tables.dropped_counts:
            summary["bad_rows"] = dict(tables.dropped_counts)
        if tables.ignored_rating:
            summary["ignored_rating"] = tables.ignored_rating
        return summary

    def describe_options(self) -> dict[str, Any]:
        """Return the options without Spark's settings or a URL's password: they may be secret."""
        hidden = {"conf", "master", "json_", "verbose", "tuning"}
        values = self.options.model_dump(mode="json", exclude=hidden, exclude_none=True)
        return {to_flag_name(key): _redact_value(value) for key, value in values.items()}

    def build_record(self, counts: Mapping[str, Any]) -> dict[str, Any]:
        """Return what an output stores about the run that wrote it."""
        return {
            "record-version": RECORD_VERSION,
            "recblend": __version__,
            "command": self.command,
            "engine": self.backend.name,
            **({"plan": counts["plan"]} if "plan" in counts else {}),
            "written": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "options": self.describe_options(),
            "inputs": self.loader.record,
            "counts": _redact_value({"bad_rows": {}, **counts}),
        }


def _redact_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _redact_value(element) for key, element in value.items()}
    if isinstance(value, list):
        return [_redact_value(element) for element in value]
    return redact_secrets(value) if isinstance(value, str) else value
