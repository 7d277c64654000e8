"""Killed and racing runs, and staged files that are not whole."""

import multiprocessing
import os
import shutil
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
from helpers import QUICK_JVM, SAMPLE_MODELS, embedded, snapshot_files
from servers import kill_process_tree

from recblend.backends.duckdb.writer import DuckDBWriter
from recblend.backends.spark.writer import SparkWriter
from recblend.errors import OutputError
from recblend.storage import staging
from recblend.storage.paths import StoragePath
from recblend.tables.writers.base import build_move_step


def publish(root, text, overwrite=True, before_publish=lambda: None):
    with staging.open_stage(root) as stage:
        built = stage.directory / "table"
        built.make_directory()
        for name in ("part-0.parquet", "part-1.parquet"):
            (built / name).write_text(text)
        before_publish()
        build_move_step(stage, built, "", overwrite)()


def read_contents(root):
    return [file.read_text() for file in sorted(Path(root.path).glob("part-*"))]


def publish_and_die(root, last):
    steps = iter(range(100))

    def wrap_with_kill(function):
        return lambda *a, **k: os._exit(9) if next(steps) == last else function(*a, **k)

    for name in ("rename", "mkdir", "rmdir", "unlink"):
        setattr(os, name, wrap_with_kill(getattr(os, name)))
    publish(root, "new")


def test_a_kill_at_any_step_leaves_old_or_new(tmp_path):
    root, outcomes = StoragePath(str(tmp_path / "top")), []
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(
        [
            "pytest",
            "pandas",
            "helpers",
            "recblend.backends.duckdb.engine",
            "recblend.backends.spark.engine",
        ]
    )
    for last in range(100):
        publish(root, "old")
        child = processes.Process(target=publish_and_die, args=(root, last))
        child.start()
        child.join()
        staging.recover_output(root)
        outcomes.append(tuple(read_contents(root)))
        assert not list(tmp_path.glob(".top.recblend/*"))
        if child.exitcode == 0:
            break
    assert set(outcomes) == {("old", "old"), ("new", "new")}
    assert os.listdir(tmp_path) == ["top"]


def test_racing_runs_never_mix_or_clear_each_other(tmp_path):
    root = StoragePath(str(tmp_path / "top"))

    def publish_competitor():
        staging.recover_output(root)
        publish(root, "rival")

    with pytest.raises(OutputError, match="Another run"):
        publish(root, "mine", overwrite=False, before_publish=publish_competitor)
    assert read_contents(root) == ["rival", "rival"]
    publish(root, "mine", before_publish=publish_competitor)
    assert read_contents(root) == ["mine", "mine"]
    assert os.listdir(tmp_path) == ["top"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["duckdb", pytest.param("spark", marks=pytest.mark.spark)])
@embedded
def test_a_real_sigkill_while_writing_leaves_a_whole_output(run_command, name):
    run_command("ensemble", SAMPLE_MODELS[0], "-k 2 --output top")
    arguments = [
        "recblend",
        "ensemble",
        SAMPLE_MODELS[0],
        "-k",
        "5",
        "--output",
        "top",
        "--overwrite",
    ]
    arguments += (
        ["--conf", f"spark.driver.extraJavaOptions={QUICK_JVM[1]}"] if name == "spark" else []
    )
    run = psutil.Popen([*arguments, "--engine", name])
    while not any(Path().glob(".top.recblend/*/table")):
        assert run.poll() is None, "the run ended before it could be killed"
        time.sleep(0.0005)
    kill_process_tree(run)
    assert os.listdir(".top.recblend")
    staging.recover_output(StoragePath(os.path.realpath("top")))
    assert set(pd.read_parquet("top").groupby("user").size()) in ({2}, {5})
    run_command("ensemble", SAMPLE_MODELS[0], "-k 3 --output top --overwrite")
    assert len(pd.read_parquet("top")) == 900
    assert os.listdir() == ["top"]


@pytest.mark.parametrize("output", ["top", "top.csv", "top --format delta"])
def test_files_that_the_driver_cannot_see_are_refused(run_command, engine, output, monkeypatch):
    """Without a shared disk, workers write to their own, and the driver gets a bare _SUCCESS."""
    run_command("ensemble", SAMPLE_MODELS[0], "-k 2 --output", output, on="duckdb")
    before = snapshot_files()

    def wrap_without_files(write):
        def write_and_delete(self, *arguments):
            write(self, *arguments)
            directory = Path(arguments[-1].path)
            shutil.rmtree(directory)
            directory.mkdir()
            (directory / "_SUCCESS").touch()

        return write_and_delete

    writer_class = SparkWriter if engine == "spark" else DuckDBWriter
    for method in ("write_parquet", "write_lines"):
        monkeypatch.setattr(writer_class, method, wrap_without_files(getattr(writer_class, method)))
    message = run_command("ensemble", SAMPLE_MODELS[0], "--overwrite --output", output, code=2)
    assert "storage that the driver and all workers share" in message
    assert snapshot_files() == before
