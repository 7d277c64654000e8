"""From a log to lists in two commands: their time, and recall@10 on the period after the log.

python benchmarks/backtest.py LOG.parquet 21d
python benchmarks/backtest.py LOG.parquet 1 --peer-python RECTOOLS_VENV/bin/python

The log has user, item and timestamp. With a number of days, the last period of that length is the
test, and repeats are hits. With a count, each user's last items are, and seen items are left out.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import pandas as pd

import recblend


def split_log(log, size):
    """Return the history, and the later pairs of the users who have one."""
    log = log[["user", "item", "timestamp"]].sample(frac=1, random_state=0)
    log = log.sort_values("timestamp", kind="stable")
    if size.isdecimal():
        is_test = log.groupby("user").cumcount(ascending=False) < int(size)
    else:
        is_test = log.timestamp.max() - log.timestamp < pd.Timedelta(days=int(size[:-1]))
    history, test = log[~is_test], log[is_test]
    return history, test.loc[test.user.isin(history.user), ["user", "item"]].drop_duplicates()


def list_commands(size, peer_python):
    """Return each contender's commands, which read history.parquet and write its own name."""
    recblend_command = Path(sys.executable).with_name("recblend")
    log = "--seen" if size.isdecimal() else "--history", "history.parquet"
    tune = "tune", *log, "--backtest", size, "--retrieve", "all", "--output", "blend.yaml"
    ensemble = "ensemble", *log, "--config", "blend.yaml", "--output", "recblend"
    commands = {"recblend": [[recblend_command, *tune], [recblend_command, *ensemble]]}
    if peer_python:
        script = Path(__file__).resolve().with_name("rectools_two_stage.py")
        commands["rectools"] = [[peer_python, script, "history.parquet", size, "rectools"]]
    return commands


@click.command(help=__doc__)
@click.argument("log")
@click.argument("size")
@click.option("--peer-python", help="The absolute path of a Python with rectools[catboost].")
def main(log, size, peer_python):
    history, test = split_log(pd.read_parquet(log), size)
    with tempfile.TemporaryDirectory() as directory:
        history.to_parquet(f"{directory}/history.parquet", index=False)
        for name, commands in list_commands(size, peer_python).items():
            start = os.times()
            for command in commands:
                subprocess.run(command, cwd=directory, check=True, stdout=sys.stderr)
            end = os.times()
            recall = recblend.evaluate({name: f"{directory}/{name}"}, test).loc[name, "recall@10"]
            seconds, cpu_seconds = end.elapsed - start.elapsed, sum(end[2:4]) - sum(start[2:4])
            print(f"{name}: recall@10 {recall:.4f}, {seconds:.1f} s, {cpu_seconds:.1f} CPU s")


if __name__ == "__main__":
    main()
