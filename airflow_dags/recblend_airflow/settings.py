"""The DAGs' YAML settings. Paths become URLs, which the sensor and the job resolve alike."""

import datetime
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo

from recblend.backends.request import get_default_file_system, parse_properties, read_spark_defaults
from recblend.config.base import to_flag_name
from recblend.config.commands import COMMANDS
from recblend.config.plans import PlanName

_DAG_DIRECTORY = Path(__file__).resolve().parents[1]
_CHECKOUT_SETTINGS = _DAG_DIRECTORY.parent / "conf" / "airflow.yaml"
#: The `metavar` and `repeatable` of each option of the scheduled commands, by flag name.
_DECLARATIONS: list[tuple[str, Any]] = [
    (to_flag_name(name), field.json_schema_extra)
    for command in ("ensemble", "tune", "negatives")
    for name, field in COMMANDS[command].model_fields.items()
    if field.json_schema_extra
]
PATH_OPTIONS = {"config"} | {
    name for name, extra in _DECLARATIONS if re.match("PATH|FILE|DIRECTORY", extra["metavar"] or "")
}
REPEATABLE_OPTIONS = {name for name, extra in _DECLARATIONS if extra["repeatable"]}
_SCHEME = re.compile(r"\w[\w+.-]*:")


@dataclass(frozen=True)
class _PathResolver:
    """Resolves relative paths against `directory`, and absolute ones against `file_system`."""

    directory: Path
    file_system: str

    def to_url(self, path: str) -> str:
        path = path.rstrip("/")
        if _SCHEME.match(path):
            return path
        if path.startswith("/") and not self.file_system.startswith("file:"):
            return "/".join(self.file_system.split("/")[:3]) + path
        return f"file://{self.directory / path}"


def _to_url(path: str, info: ValidationInfo) -> str:
    assert isinstance(info.context, _PathResolver)
    return info.context.to_url(path)


def _normalize_options(raw_options: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
    """Key `raw_options` by flag name, and convert their paths to URLs."""
    options = {to_flag_name(key): value for key, value in raw_options.items()}
    for key in PATH_OPTIONS & set(options):
        paths = options[key] if isinstance(options[key], list) else [options[key]]
        options[key] = [_to_url(path, info) for path in paths]
    return options


Location = Annotated[str, AfterValidator(_to_url)]
Options = Annotated[dict[str, Any], AfterValidator(_normalize_options)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", alias_generator=lambda name: name.replace("_", "-"))


class Blend(_Section):
    """The daily DAG."""

    schedule: str = "0 6 * * *"
    output: Location
    asset: str = "recblend_top"
    options: Options = {}
    untuned: Options = {}


class Tune(_Section):
    """The weekly DAG."""

    schedule: str = "0 3 * * 1"
    days_ago: int = Field(7, ge=2)
    windows: int = Field(3, ge=1, le=20)
    truth: Location
    blends: Location
    options: Options = {}


class Negatives(_Section):
    """The DAG that the log's Asset triggers."""

    asset: str
    log: Location
    output: Location
    epochs: int = Field(1, ge=1, le=1000)
    options: Options = {}


class Settings(_Section):
    """A DAG whose section is omitted is not created."""

    start_date: datetime.date
    engine: Literal["spark", "duckdb"] = "spark"
    plan: PlanName = "auto"
    retries: int = 2
    timeout_minutes: float = 120
    wait_hours: float = 6
    max_age_days: int = Field(0, ge=0)
    spark: dict[str, Any] = {}
    models: dict[str, Location] = {}
    blend: Blend | None = None
    tune: Tune | None = None
    negatives: Negatives | None = None

    def get_plan_options(self, command: str) -> dict[str, Any]:
        """Return `plan` as an option, if it is not the default and `command` takes it."""
        has_plan = self.plan != "auto" and "plan" in COMMANDS[command].model_fields
        return {"plan": self.plan} if has_plan else {}


def load_settings() -> Settings:
    """Read and validate the settings. An error appears as the DAGs' import error."""
    file = _find_settings_file()
    raw_settings = yaml.safe_load(file.read_bytes())
    directory = _DAG_DIRECTORY.parent if _CHECKOUT_SETTINGS.is_file() else file.resolve().parent
    spark = raw_settings["spark"] = raw_settings.get("spark") or {}
    for key in {"py_files", "properties_file"} & set(spark):  # spark-submit reads these itself
        paths = spark[key].split(",")
        spark[key] = ",".join(
            path if _SCHEME.match(path) else str(directory / path) for path in paths
        )
    is_embedded = raw_settings.get("engine") == "duckdb"
    file_system = "file:" if is_embedded else get_default_file_system(get_spark_properties(spark))
    return Settings.model_validate(raw_settings, context=_PathResolver(directory, file_system))


def _find_settings_file() -> Path:
    if path := os.environ.get("RECBLEND_AIRFLOW_CONFIG"):
        return Path(path)
    for file in (_DAG_DIRECTORY / "airflow.yaml", _CHECKOUT_SETTINGS):
        if file.is_file():
            return file
    raise FileNotFoundError(
        f"recblend's DAGs have no settings. Copy conf/airflow.yaml into {_DAG_DIRECTORY}, "
        "or name such a file in RECBLEND_AIRFLOW_CONFIG."
    )


def get_spark_properties(spark: dict[str, Any]) -> dict[str, str]:
    """Return the Spark properties of a job that is submitted with these operator arguments."""
    file = spark.get("properties_file")
    stored = parse_properties(Path(file).read_text()) if file else read_spark_defaults()
    return stored | {key: str(value) for key, value in spark.get("conf", {}).items()}
