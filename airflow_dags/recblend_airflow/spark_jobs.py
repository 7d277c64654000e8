"""The operator that submits a command to Spark. Only this file needs Airflow's Spark provider."""

import inspect
import re
from collections.abc import Iterator
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator

from recblend.errors import GateError
from recblend_airflow.jobs import SCRIPT, ArgumentBuilder, build_command_line, create_gate_error

#: A driver's exit code, as the provider reports it (client mode, Kubernetes) and as YARN does.
_FAILED_GATE = re.compile(
    rf"((Error|exit) code is:|User application exited with( status)?) {GateError.exit_code}\b"
)


def add_defaults(settings: dict[str, Any]) -> dict[str, Any]:
    """Add the defaults for YARN's cluster mode to the operator's arguments."""
    # Airflow does the retrying. YARN would also run a job again whose gate has failed.
    defaults: dict[str, Any] = {}
    conf = {"spark.yarn.maxAppAttempts": "1"} | settings.get("conf", {})
    # On YARN, the provider rejects `durable` unless it can track the job through an API.
    tracking_keys = {
        "durable",
        "reconnect_on_retry",
        "yarn_track_via_rm_api",
        "track_driver_via_k8s_api",
    }
    if not tracking_keys & set(settings):
        parameters = inspect.signature(SparkSubmitOperator.__init__).parameters
        if names := [name for name in ("durable", "reconnect_on_retry") if name in parameters]:
            defaults[names[0]] = False
    return defaults | settings | {"conf": conf}


class SparkOperator(SparkSubmitOperator):
    """Builds its arguments when it runs, and does not retry a failed gate."""

    # Nothing is rendered as a template: paths and options are text.
    template_fields = ()

    def __init__(
        self, *, job: str, arguments: ArgumentBuilder, epoch: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(application=SCRIPT, **kwargs)
        self.job, self.arguments, self.epoch = job, arguments, epoch
        self._gate_failed = False

    def execute(self, context: Any) -> None:
        self.application_args = build_command_line(
            self.job, "spark", self.epoch, self.arguments(context)
        )
        if self.packages and "{delta}" in self.packages:
            from recblend.backends.spark import delta

            self.packages = self.packages.replace("{delta}", delta.get_package())
        try:
            super().execute(context)
        except Exception as error:
            if self._gate_failed or _FAILED_GATE.search(str(error)):
                raise create_gate_error() from error
            raise

    def _get_hook(self) -> Any:
        """On YARN spark-submit itself exits with 1, and only its log has the driver's code."""
        hook: Any = super()._get_hook()
        process_log = hook._process_spark_submit_log
        hook._process_spark_submit_log = lambda lines: process_log(self._detect_gate_failure(lines))
        return hook

    def _detect_gate_failure(self, lines: Iterator[str]) -> Iterator[str]:
        for line in lines:
            self._gate_failed |= _FAILED_GATE.search(line) is not None
            yield line
