"""Execution of an operation for a library call, and conversion of its rows to frames."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from recblend.api.native import NativeTable
from recblend.api.operations import run_operation, start_run
from recblend.api.types import SummaryCallback
from recblend.backends import frames
from recblend.backends.protocols import ResultRows
from recblend.config.tables import TableOptions
from recblend.context import RunContext, RunResult
from recblend.errors import GateError
from recblend.reporting.ensemble import drop_sample_lists
from recblend.storage import destinations, staging
from recblend.tables.writers.base import validate_report_output


def compute_result(options: TableOptions, on_summary: SummaryCallback | None) -> Any:
    """Run an operation for its summary. The result's tables cannot be read afterwards."""
    with start_run(options) as context:
        return _run_and_report(context, on_summary, needs_summary=True)


def compute_frames(
    options: TableOptions, on_summary: SummaryCallback | None, *, needs_summary: bool = False
) -> dict[str, Any]:
    """Run an operation, and return its tables by name, in the frame type of its inputs."""
    with start_run(options) as context:
        result = _run_and_report(context, on_summary, needs_summary=needs_summary)
        return {name: _convert_rows(context, rows) for name, rows in result.tables.items()}


def _run_and_report(
    context: RunContext, on_summary: SummaryCallback | None, *, needs_summary: bool
) -> RunResult[Any]:
    report_path = getattr(context.options, "report", None)
    context = replace(
        context,
        needs_summary=needs_summary or bool(report_path) or on_summary is not None,
        returns_lazy=_select_frame_library(context) == "pyspark",
    )
    result = _run_with_page(context, report_path) if report_path else run_operation(context)
    if on_summary is not None:
        on_summary(drop_sample_lists(result.summary or {}))
    return result


def _run_with_page(context: RunContext, report_path: str) -> RunResult[Any]:
    from recblend.reporting.page import render_page
    from recblend.reporting.summaries import format_summary

    path = context.backend.reader.resolve_path(report_path)
    destinations.validate_no_overlap([path], context.loader.list_input_paths())
    output = validate_report_output(path, overwrite=False)

    def write_page(summary: Mapping[str, Any]) -> None:
        text = format_summary(context.command, summary)
        page = render_page(context.command, summary, text, context.describe_options())
        with staging.open_stage(path) as stage:
            publish = output.stage_text(stage, page)
            publish()

    try:
        result = run_operation(context)
    except GateError as error:
        write_page(error.summary)
        error.summary = drop_sample_lists(error.summary)
        raise
    assert result.summary is not None
    write_page(result.summary)
    return result


def _select_frame_library(context: RunContext) -> str:
    """Return the name of the package whose frames the call returns."""
    libraries = [
        frames.get_frame_library(table.table)
        for _, table in context.options.iterate_inputs()
        if table.path is None and not isinstance(table.table, NativeTable)
    ]
    if context.options.engine == "spark" or "pyspark" in libraries:
        return "pyspark"
    if libraries:
        return libraries[0] or "pyarrow"
    return "pyspark" if context.backend.name == "spark" else "pandas"


def _convert_rows(context: RunContext, rows: ResultRows) -> Any:
    if rows.sort_only_count:
        rows = rows.sort_rows()
    library = _select_frame_library(context)
    if library == "pyspark":
        return context.executor.to_lazy_frame(rows)
    return frames.from_arrow(context.executor.to_arrow(rows), library)
