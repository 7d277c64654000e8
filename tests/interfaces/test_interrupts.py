"""Ctrl-C, in each phase from the start of a real process to the end of its work."""

import os
import signal
import subprocess
import time

import numpy as np
import pandas as pd
import psutil
import pytest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """With 2,000 negatives for each row, a run lasts much longer than any test."""
    path, rng = tmp_path_factory.mktemp("log") / "log.parquet", np.random.default_rng(0)
    pd.DataFrame(rng.integers(0, 20_000, (200_000, 2)), columns=["user", "item"]).to_parquet(path)
    return path


def list_group_processes(group):
    processes = []
    for process in psutil.process_iter(["status"]):
        try:
            if os.getpgid(process.pid) == group and process.info["status"] != "zombie":
                processes.append(process)
        except ProcessLookupError:
            continue
    return processes


PHASES = {
    "importing": lambda run, directory: any(
        "pydantic" in mapping.path for mapping in run.memory_maps()
    ),
    "java": lambda run, directory: run.children(),
    "writing": lambda run, directory: any(directory.glob(".out.recblend/*/table/**/part-*")),
}


@pytest.mark.parametrize(
    ("engine_name", "phase"),
    [
        ("duckdb", "importing"),
        ("duckdb", "writing"),
        pytest.param("spark", "java", marks=pytest.mark.spark),
        pytest.param("spark", "writing", marks=pytest.mark.spark),
    ],
)
def test_ctrl_c_exits_130_with_one_line_and_leaves_nothing(
    log, tmp_path, engine_name, phase, request
):
    (scratch := tmp_path / "tmp").mkdir()
    arguments = (
        "recblend",
        "negatives",
        log,
        "-n",
        "2000",
        "--output",
        "out",
        "--engine",
        engine_name,
    )
    run = psutil.Popen(
        arguments,
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    while not PHASES[phase](run, tmp_path):
        assert run.poll() is None, run.stderr.read()
        time.sleep(0.01)
    os.killpg(run.pid, signal.SIGINT)
    request.addfinalizer(lambda: [process.kill() for process in list_group_processes(run.pid)])
    messages = [
        line for line in run.communicate(timeout=60)[1].splitlines() if not line.endswith("s)")
    ]
    assert (run.returncode, messages) == (130, ["Interrupted. Nothing was published."])
    assert not list_group_processes(run.pid)
    assert os.listdir(tmp_path) == ["tmp"]
    assert not list(scratch.glob("recblend*"))
