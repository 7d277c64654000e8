"""Fault injection that is too slow for the test suite.

\b
python benchmarks/faults.py kill [--moments 20]   SIGKILL across a Parquet, CSV and Delta write
python benchmarks/faults.py disk                  a file size limit, as on a full disk
python benchmarks/faults.py race                  two runs for one output
python benchmarks/faults.py dags                  two days of the DAGs on a local S3 server
python benchmarks/faults.py requests              an S3 error at each request of a run
"""

import contextlib
import io
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import generate
import pandas as pd
import psutil

from recblend import cli

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

import s3_faults
import servers
from dags_on_s3 import run_two_days
from helpers import read_delta

OUTPUTS = {"parquet": ["top"], "csv": ["top.csv"], "delta": ["delta", "--format", "delta"]}
READERS = {"parquet": pd.read_parquet, "csv": pd.read_csv, "delta": read_delta}
USERS, QUIET = 2_000, {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def build_arguments(k, output_format, engine="duckdb"):
    flags = "-k", str(k), "--engine", engine, "--overwrite", "--output", *OUTPUTS[output_format]
    return ["ensemble", "data/m0", *flags]


def read_list_length(output_format):
    """Assert that the output is complete, and return its k."""
    sizes = READERS[output_format](OUTPUTS[output_format][0]).groupby("user").size()
    assert (len(sizes), sizes.nunique()) == (USERS, 1), f"the {output_format} output is incomplete"
    return int(sizes.iloc[0])


def run_in_process(arguments, code=0):
    with contextlib.redirect_stdout(io.StringIO()):
        assert cli.run(arguments) == code


def wait_until(condition, process):
    while not condition() and process.poll() is None:
        time.sleep(0.001)
    return time.monotonic()


def inject_kills(engine, moments):
    """Kill runs at `moments` times, spread from the start of staging to its end."""
    for index, (output_format, output) in enumerate(OUTPUTS.items()):
        staging, duration, outcomes = Path(f".{output[0]}.recblend"), None, []
        count = len(range(index, moments, len(OUTPUTS)))
        for moment in [None, *range(count)]:
            run_in_process(build_arguments(2, output_format))
            assert not staging.exists(), "the next run did not clean up"
            arguments = "recblend", *build_arguments(5, output_format, engine)
            process = subprocess.Popen(arguments, start_new_session=True, **QUIET)
            start_time = wait_until(staging.exists, process)
            if moment is None:
                duration = (
                    wait_until(lambda staging=staging: not staging.exists(), process) - start_time
                )
            else:
                time.sleep(1.15 * duration * (moment + 0.5) / count)
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            if not Path(output[0]).exists():  # between the two renames
                run_in_process(["ensemble", "data/m0", "--output", output[0]], code=2)
            outcomes.append({2: "old", 5: "new"}[read_list_length(output_format)])
        run_in_process(build_arguments(2, output_format))
        assert not staging.exists()
        print(engine, output_format, *outcomes[1:], flush=True)


def inject_full_disk(engine, moments):
    """From the start of staging, the run can write no file over 100 kB."""
    run_in_process(build_arguments(2, "csv"))
    process = psutil.Popen(
        ["recblend", *build_arguments(50, "csv", engine)], stderr=subprocess.PIPE, text=True
    )
    wait_until(Path(".top.csv.recblend").exists, process)
    for member in [process, *process.children()]:
        member.rlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    print(engine, process.communicate()[1].splitlines()[-1], f"(exit {process.returncode})")
    assert (process.returncode, read_list_length("csv")) == (2, 2)


def inject_race(engine, moments):
    for output_format in OUTPUTS:
        runs = [
            subprocess.Popen(["recblend", *build_arguments(k, output_format, engine)], **QUIET)
            for k in (3, 4)
        ]
        print(
            engine,
            output_format,
            "exits",
            [process.wait() for process in runs],
            "k",
            read_list_length(output_format),
            flush=True,
        )


def run_dags(engine, moments):
    """On Spark this fetches 600 MB of JARs."""
    run_two_days(engine, Path(engine).resolve())
    print(engine, "ran the three DAGs for two days")


def inject_s3_errors(engine, moments):
    """Every scenario, with one failed request and with an outage. The embedded engine only."""
    if engine != "duckdb":
        return
    with (
        servers.start_s3_server() as (client, direct),
        servers.start_fault_proxy(direct) as (proxy, proxied),
    ):
        os.environ.update(proxied)
        for name in s3_faults.SCENARIOS:
            for is_outage in (False, True):
                count = s3_faults.fail_each_request(client, proxy, name, is_outage)
                print(name, "outage" if is_outage else "one error", count, "requests", flush=True)


FAULTS = {
    "kill": inject_kills,
    "disk": inject_full_disk,
    "race": inject_race,
    "dags": run_dags,
    "requests": inject_s3_errors,
}


@click.command(help=__doc__)
@click.argument("faults", nargs=-1, type=click.Choice(list(FAULTS)))
@click.option("--engine", "engines", multiple=True, default=["duckdb", "spark"])
@click.option("--moments", default=20)
def main(faults, engines, moments):
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        generate.generate_models("data", users=USERS, models=1)
        for engine in engines:
            for fault in faults:
                FAULTS[fault](engine, moments)


if __name__ == "__main__":
    main()
