"""The embedded engine's operator, and the code that it shares with Spark's."""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from airflow.providers.common.compat.sdk import AirflowException, AirflowFailException
from airflow.providers.standard.hooks.subprocess import SubprocessHook
from airflow.sdk import BaseOperator

from recblend.errors import GateError

SCRIPT = str(Path(__file__).with_name("job.py"))
#: Builds a command's arguments from the task's context, when the task runs.
ArgumentBuilder = Callable[[Mapping[str, Any]], Sequence[str]]


def build_command_line(
    job: str, engine: str, epoch: int | None, arguments: Sequence[str]
) -> list[str]:
    """Return the arguments that follow the script's name."""
    epoch_flags = [] if epoch is None else [f"--epoch={epoch}", f"--partition=epoch={epoch}"]
    return [job, f"--engine={engine}", *epoch_flags, *arguments]


def create_gate_error() -> Exception:
    """Return an error that Airflow does not retry, since the same tables would fail again."""
    return AirflowFailException("The quality gate failed; the job's log has the metrics.")


class EmbeddedOperator(BaseOperator):
    """Runs a command on the Airflow worker, with DuckDB."""

    def __init__(
        self, *, job: str, arguments: ArgumentBuilder, epoch: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.job, self.arguments, self.epoch = job, arguments, epoch
        self._process: SubprocessHook | None = None

    def execute(self, context: Any) -> None:
        arguments = build_command_line(self.job, "duckdb", self.epoch, self.arguments(context))
        self._process = SubprocessHook()
        result = self._process.run_command([sys.executable, SCRIPT, *arguments])
        if result.exit_code == GateError.exit_code:
            raise create_gate_error()
        if result.exit_code:
            raise AirflowException(f"recblend exited with {result.exit_code}: {result.output}")

    def on_kill(self) -> None:
        if self._process:
            self._process.send_sigterm()  # type: ignore[no-untyped-call]
