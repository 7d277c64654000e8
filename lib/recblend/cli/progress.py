"""Progress on standard error: a bar on a terminal, else a line at intervals."""

import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from recblend.backends.protocols import Executor
from recblend.cli import console
from recblend.context import RunContext

SECONDS_BETWEEN_LINES = 10
SECONDS_BEFORE_BAR = 1


@contextmanager
def show_progress(context: RunContext) -> Iterator[RunContext]:
    """Yield a context whose latest step is shown, with its progress."""
    steps, stopped = ["Reading"], threading.Event()

    def show_until_stopped() -> None:
        with suppress(Exception):  # the run itself reports an engine that has failed
            (_show_bar if sys.stderr.isatty() else _print_lines)(context.executor, steps, stopped)

    thread = threading.Thread(target=show_until_stopped, daemon=True)
    thread.start()
    try:
        yield replace(context, report_step=steps.append)
    finally:
        stopped.set()
        thread.join()


def _print_lines(executor: Executor, steps: Sequence[str], stopped: threading.Event) -> None:
    start_time = time.monotonic()
    while not stopped.wait(SECONDS_BETWEEN_LINES):
        completed, total = executor.get_progress()
        parts = f": {completed} of {total} parts" if total else ""
        console.print_error(f"{steps[-1]}{parts} ({time.monotonic() - start_time:.0f} s)")


def _show_bar(executor: Executor, steps: Sequence[str], stopped: threading.Event) -> None:
    if stopped.wait(SECONDS_BEFORE_BAR):
        return
    from rich import progress as rich
    from rich.console import Console

    columns = rich.TextColumn("{task.description}"), rich.BarColumn(), rich.TimeElapsedColumn()
    with rich.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(steps[-1], total=None)
        while not stopped.wait(0.3):
            completed, total = executor.get_progress()
            bar.update(task, description=steps[-1], completed=completed, total=total + 1)
