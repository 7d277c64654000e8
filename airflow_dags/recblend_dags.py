"""Airflow DAGs for the daily blend, weekly tuning and negatives. Set up in conf/airflow.yaml."""

import datetime
import sys
from collections.abc import Mapping
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from airflow.providers.standard.sensors.python import PythonSensor
from airflow.sdk import DAG, Asset, Param

# Airflow puts only the top of its DAG directory on sys.path, and this one may be below that.
sys.path.append(str(Path(__file__).parent))

from recblend_airflow import settings, tables, windows
from recblend_airflow.arguments import format_flags, get_run_day, substitute_day
from recblend_airflow.jobs import EmbeddedOperator

from recblend.storage.paths import StoragePath

SETTINGS = settings.load_settings()
GATE = {"min-coverage": 0.95, "min-full": 0.95}
MIN_OVERLAP = 0.1


def _create_dag(name: str, schedule: Any, **params: Param) -> DAG:
    day = Param(None, type=["null", "string"], format="date", description="By default the run's.")
    return DAG(
        f"recblend_{name}",
        schedule=schedule,
        start_date=datetime.datetime.combine(SETTINGS.start_date, datetime.time(), datetime.UTC),
        catchup=False,
        max_active_runs=1,
        params={"day": day, **params},
        default_args={"retries": SETTINGS.retries, "retry_delay": timedelta(minutes=5)},
        tags={"recblend"},
    )


def _configure_job(name: str, **overrides: Any) -> tuple[Any, dict[str, Any]]:
    """Return the engine's operator class, and its arguments for the command `name`."""
    timeout = timedelta(minutes=SETTINGS.timeout_minutes)
    shared = {"task_id": name, "job": name, "execution_timeout": timeout} | overrides
    if SETTINGS.engine == "duckdb":
        return EmbeddedOperator, shared
    from recblend_airflow import spark_jobs

    spark = {"name": f"recblend-{name}"} | spark_jobs.add_defaults(SETTINGS.spark)
    return spark_jobs.SparkOperator, shared | spark


def _is_on_object_store(url: str) -> bool:
    return not StoragePath(url).renames_atomically


def _get_max_concurrent_commits(output: str) -> int | None:
    """On S3, Delta can lose a commit that two of Spark's drivers make at the same time."""
    return 1 if _is_on_object_store(output) else None


def _build_model_arguments(day: date) -> list[str]:
    return [
        "--",
        *(f"{name}={substitute_day(path, day)}" for name, path in SETTINGS.models.items()),
    ]


def _wait_for_models(days_ago: int = 0) -> PythonSensor:
    def are_models_ready(**context: Any) -> bool:
        day, is_waiting = get_run_day(context) - timedelta(days_ago), False
        for name, path in SETTINGS.models.items():
            since = None if "{day}" in path else day - timedelta(SETTINGS.max_age_days)
            if reason := tables.get_wait_reason(substitute_day(path, day), since):
                print(f"Waiting for {name} at {substitute_day(path, day)}: {reason}")
                is_waiting = True
        return not is_waiting

    return PythonSensor(
        task_id="wait_for_models",
        python_callable=are_models_ready,
        mode="reschedule",
        poke_interval=min(300, SETTINGS.wait_hours * 3600),
        timeout=SETTINGS.wait_hours * 3600,
    )


def create_blend_dag(section: settings.Blend, tuning: settings.Tune | None) -> DAG:
    """Wait for the day's tables; blend, gate and publish its partition; emit the Asset."""

    def build_arguments(context: Mapping[str, Any]) -> list[str]:
        day = get_run_day(context)
        tuned_blend = tuning and tables.find_latest_blend(tuning.blends, day)
        print(
            f"Using the blend {tuned_blend}"
            if tuned_blend
            else "No tuned blend is dated before this day."
        )
        options = GATE | SETTINGS.get_plan_options("ensemble")
        options |= ({"config": tuned_blend} if tuned_blend else section.untuned) | section.options
        previous = options.get("previous") or tables.find_previous_lists(
            substitute_day(section.output, day), day
        )
        if previous and not (context["dag_run"].conf or {}).get("accept_change"):
            options = {"previous": previous, "min-overlap": MIN_OVERLAP} | options
        else:
            print("The lists are not compared with earlier ones.")
            for threshold in ("min-overlap", "min-users", "min-agreement"):
                options.pop(threshold, None)
        options |= {"output": section.output, "format": "delta", "partition": f"dt={day}"}
        return [*format_flags(options | {"overwrite": True}, day), *_build_model_arguments(day)]

    accept_change = Param(
        False, type="boolean", description="Publish however much the lists changed."
    )
    operator, job = _configure_job(
        "ensemble",
        arguments=build_arguments,
        outlets=[Asset(section.asset)],
        max_active_tis_per_dag=_get_max_concurrent_commits(section.output),
    )
    with _create_dag("blend", section.schedule, accept_change=accept_change) as dag:
        _wait_for_models() >> operator(**job)
    return dag


def create_tune_dag(section: settings.Tune) -> DAG:
    """Score earlier days' lists against the interactions after them, and write a dated blend."""

    def build_arguments(context: Mapping[str, Any]) -> list[str]:
        day = get_run_day(context)
        days = windows.find_window_days(section, SETTINGS.models, day)
        print(f"Tuning on the lists of {', '.join(map(str, days))}")
        options = SETTINGS.get_plan_options("tune") | section.options
        options |= windows.build_window_options(section, days)
        options |= {"output": f"{section.blends}/{day}.yaml", "overwrite": True}
        models = (f"{name}={windows.insert_placeholder(p)}" for name, p in SETTINGS.models.items())
        return [*format_flags(options, days[-1]), "--", *models]

    operator, job = _configure_job("tune", arguments=build_arguments)
    with _create_dag("tune", section.schedule) as dag:
        _wait_for_models(section.days_ago) >> operator(**job)
    return dag


def create_negatives_dag(section: settings.Negatives) -> DAG:
    """When the log changes, draw each epoch's negatives into a partition of its own."""

    def build_arguments(context: Mapping[str, Any]) -> list[str]:
        day = get_run_day(context)
        # On an object store, only Delta can replace the epochs of the previous run.
        default = {"format": "delta"} if _is_on_object_store(section.output) else {}
        options = default | section.options | {"output": section.output, "overwrite": True}
        return [*format_flags(options, day), "--", f"log={substitute_day(section.log, day)}"]

    operator, job = _configure_job(
        "negatives",
        arguments=build_arguments,
        max_active_tis_per_dag=_get_max_concurrent_commits(section.output),
    )
    with _create_dag("negatives", [Asset(section.asset)]) as dag:
        operator.partial(**job).expand(epoch=list(range(section.epochs)))
    return dag


blend = SETTINGS.blend and create_blend_dag(SETTINGS.blend, SETTINGS.tune)
tune = SETTINGS.tune and create_tune_dag(SETTINGS.tune)
negatives = SETTINGS.negatives and create_negatives_dag(SETTINGS.negatives)
