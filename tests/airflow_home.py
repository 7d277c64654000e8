"""Runs the DAGs with `dag.test()`, from a copy of their directory outside the checkout."""

import json
import os
import shutil
import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import yaml
from helpers import ROOT, run_process

_RUNNER = """
import datetime, json, runpy, sys
dags = runpy.run_path(sys.argv[1])
assert "pyspark" not in sys.modules
states = []
for name, logical, conf in json.loads(sys.argv[2]):
    logical = logical and datetime.datetime.fromisoformat(logical + "T06:00+00:00")
    run = dags[name].test(logical_date=logical, run_conf=conf)
    tasks = [[t.task_id, t.state, t.try_number] for t in run.get_task_instances()]
    states.append([run.state, tasks])
print("RESULT", json.dumps(states))
"""


def read_example_settings():
    return yaml.safe_load((ROOT / "conf" / "airflow.yaml").read_text())


@dataclass
class AirflowHome:
    dags: Path
    environment: dict

    @classmethod
    def create(cls, directory):
        dags = directory / "dags" / "recblend_dags_copy"
        shutil.copytree(ROOT / "airflow_dags", dags)
        environment = os.environ | {
            "AIRFLOW_HOME": str(directory / "home"),
            "AIRFLOW__CORE__DAGS_FOLDER": str(dags.parent),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        }
        run_process(sys.executable, "-m", "airflow", "db", "migrate", env=environment)
        return cls(dags, environment)

    def run(self, settings, *runs, **environment):
        """Run each (DAG, logical date, parameters) of `runs`. Return the states and the log."""
        (self.dags / "airflow.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
        if version("apache-airflow").startswith("3.1."):  # its dag.test() does not do this itself
            run_process(
                sys.executable, "-m", "airflow", "dags", "reserialize", env=self.environment
            )
        arguments = "-c", _RUNNER, self.dags / "recblend_dags.py", json.dumps(runs)
        result = run_process(
            sys.executable, *arguments, env=self.environment | environment, timeout=300 * len(runs)
        )
        states = json.loads(result.stdout.rpartition("RESULT")[2].splitlines()[0])
        return states, result.stdout + result.stderr
