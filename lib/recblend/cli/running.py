"""A command's run: validate the output paths, compute, stage all outputs, then publish."""

import errno
import json
import time
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from recblend.api.operations import run_operation, start_run
from recblend.backends import selection
from recblend.backends.request import BackendRequest
from recblend.cli import console, interrupts, progress
from recblend.config.commands import Command, EnsembleCommand
from recblend.config.splitting import list_output_tables
from recblend.context import RunContext, RunResult, Summary
from recblend.errors import GateError, OutputError
from recblend.reporting import summaries
from recblend.reporting.ensemble import drop_sample_lists
from recblend.storage import destinations, listing, markers, partitions, staging
from recblend.storage.paths import StoragePath
from recblend.tables import submissions
from recblend.tables.writers import base, delta, table_output
from recblend.tables.writers.base import FileOutput
from recblend.tables.writers.table_output import TableOutput

_OUTPUT_OPTIONS = ("output", "per_user", "report")
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class _Outputs:
    """A command's validated outputs."""

    table: TableOutput | None
    recipe: FileOutput | None
    report: FileOutput | None


def _get_output_paths(options: Command) -> dict[str, str]:
    return {key: path for key in _OUTPUT_OPTIONS if (path := getattr(options, key, None))}


def build_backend_request(
    name: str, options: Command, base_directory: Path | None = None
) -> BackendRequest:
    """Return the engine settings and output paths of a command."""
    return BackendRequest(
        engine=options.engine,
        paths=list(_get_output_paths(options).values()),
        settings=options.conf | ({"spark.master": options.master} if options.master else {}),
        comet=options.comet,
        creates_delta=getattr(options, "format", None) == "delta",
        verbose=options.verbose,
        base=base_directory,
        command=name,
    )


def run_command(name: str, options: Command, base_directory: Path | None) -> None:
    """Run a command and print its summary. Relative paths start at `base_directory`."""
    paths, request = (
        _get_output_paths(options),
        build_backend_request(name, options, base_directory),
    )
    gate_error = None
    try:
        options, extra_summary = _drop_missing_previous(options, request)
        with (
            console.log_statements() if options.verbose else nullcontext(),
            start_run(options, request) as initial_context,
            progress.show_progress(initial_context) as context,
        ):
            start_time = time.perf_counter()
            outputs = _validate_outputs(context, options, paths, base_directory)
            try:
                result = run_operation(context)
            except GateError as error:  # only the report is published
                gate_error, result = error, RunResult(error.summary)
                outputs = _Outputs(None, None, outputs.report)
            summary, text = _publish_outputs(context, outputs, result, extra_summary)
    except OSError as error:
        if options.verbose:
            raise
        message = f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}"
        cause = "The disk is full: " if error.errno in _DISK_FULL else ""
        raise OutputError(f"{cause}{message.rstrip('.')}.") from None
    seconds = {"seconds": round(time.perf_counter() - start_time, 2)}
    console.print_result(json.dumps(summary | seconds) if options.json_ else text)
    if gate_error:
        raise gate_error


def _drop_missing_previous(options: Any, request: BackendRequest) -> tuple[Command, Summary]:
    """Drop `previous` if it is the run's own output and that does not exist yet."""
    previous = getattr(options, "previous", None)
    if previous and previous.path and not previous.path.startswith("table:"):
        request = request.add_tables(
            options.engine, [table.path for _, table in options.iterate_inputs()], ()
        )
        path = selection.resolve_path(request, previous.path)
        output = selection.resolve_path(request, options.output)
        is_output = path == table_output.get_replaced_path(output, options.partition)
        if is_output and not _has_previous_output(request, path):
            return options.model_copy(update={"previous": None}), {"previous": None}
    return options, {}


def _has_previous_output(request: BackendRequest, output: StoragePath) -> bool:
    """Return whether `output` was published. The files of a failed run do not count."""
    root, partition = partitions.split_partition(output)
    staging.recover_output(root)
    if listing.get_latest_version(root) is None:
        return table_output.is_published(output) and not markers.is_incomplete(root)
    if not partition:
        return True
    if selection.select_engine(request) == "spark":
        # A session that was started here would lack the run's settings.
        return output.exists()
    with selection.open_backend(request) as backend:  # only the log tells which partitions exist
        is_same_layout = list(backend.reader.read_delta_layout(root).partitions) == list(partition)
        return is_same_layout and delta.has_partition(backend, root, partition)


def _validate_outputs(
    context: RunContext, options: Command, paths: dict[str, str], base_directory: Path | None
) -> _Outputs:
    resolved = {
        key: context.backend.reader.resolve_path(path, base_directory)
        for key, path in paths.items()
    }
    partition, report = getattr(options, "partition", {}), resolved.pop("report", None)
    path = next(iter(resolved.values()), None)
    replaced = [table_output.get_replaced_path(output, partition) for output in resolved.values()]
    if report:
        destinations.validate_no_overlap([report], context.loader.list_input_paths())
        destinations.validate_no_overlap([*resolved.values(), report], ())
    destinations.validate_no_overlap(replaced, context.loader.list_input_paths(but="previous"))
    table = recipe = None
    if path and context.command == "tune":
        recipe = base.validate_recipe_output(path, options.overwrite)
    elif path:
        output_format = getattr(options, "format", None)
        subtables = list_output_tables() if context.command == "split" else ()
        table = table_output.validate_table_output(
            context.backend, path, options.overwrite, output_format, partition, subtables
        )
        if isinstance(options, EnsembleCommand) and (users := context.sources.get("users")):
            header = submissions.find_header(context.executor, users[0], options.layout)
            table = replace(table, csv_header=header)
    return _Outputs(
        table, recipe, base.validate_report_output(report, options.overwrite) if report else None
    )


def _publish_outputs(
    context: RunContext, outputs: _Outputs, result: RunResult[Any], extra_summary: Summary
) -> tuple[Summary, str]:
    """Publish every output, and return the summary and its text."""
    context.report_step("Writing")
    summary, publishers = drop_sample_lists(result.summary or {}) | extra_summary, []
    if main_output := outputs.table or outputs.recipe:
        summary = {
            "per_user" if context.command == "evaluate" else "output": str(main_output.path)
        } | summary
    with ExitStack() as stages:
        if outputs.table:
            record = context.build_record(summary)
            stage = stages.enter_context(staging.open_stage(outputs.table.root))
            publishers.append(outputs.table.stage_tables(stage, result.tables, record))
            summary |= {
                key: count for key, count in record["counts"].items() if key == "formula_cells"
            }
        if outputs.recipe:
            from recblend.tuning.tune import TuneResult

            assert isinstance(result, TuneResult)
            stage = stages.enter_context(staging.open_stage(outputs.recipe.path))
            publishers.append(outputs.recipe.stage_text(stage, result.blend.to_yaml()))
        text = summaries.format_summary(context.command, summary)
        if outputs.report:
            from recblend.reporting.page import render_page

            stage = stages.enter_context(staging.open_stage(outputs.report.path))
            page_summary = {**(result.summary or {}), **summary}
            page = render_page(context.command, page_summary, text, context.describe_options())
            publishers.append(outputs.report.stage_text(stage, page))
            text += f"\nReport: {outputs.report.path}"
        interrupts.ignore_interrupts()
        for publish in publishers:
            publish()
    return summary, text
