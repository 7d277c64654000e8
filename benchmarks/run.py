"""Time each case's contenders as whole processes, interleaved, and report medians.

python benchmarks/run.py [CASE...] [--only CONTENDER,...] [--repeats 3] [--plot FILE.png]
"""

import compileall
import contextlib
import json
import os
import re
import shutil
import tempfile
import threading
import time

import click
import duckdb
import numpy as np
import pandas as pd
import psutil
from cases import BENCHMARKS, BLENDS, CASES, DATA, OUT
from matplotlib.figure import Figure

RESULTS = DATA / "results.jsonl"


def measure_process(arguments):
    """The seconds of a whole process, and the peak memory of it and its children in GB."""
    shutil.rmtree(OUT, ignore_errors=True)
    ended, peak = threading.Event(), [0]

    def watch_memory(process):
        while not ended.wait(0.5):
            with contextlib.suppress(psutil.Error):
                tree = [process, *process.children(recursive=True)]
                peak.append(sum(child.memory_info().rss for child in tree))

    with tempfile.TemporaryFile("w+") as out:
        started = time.perf_counter()
        process = psutil.Popen(list(map(str, arguments)), stdout=out, stderr=out)
        threading.Thread(target=watch_memory, args=[process]).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        ended.set()
        out.seek(0)
        output = out.read()
    if status:
        raise SystemExit(f"{arguments} failed:\n{output[-3000:]}")
    if scaled := re.search(r'"scaled_seconds": ([\d.]+)', output):  # a peer timed on a sample
        seconds = float(scaled[1])
    return {"seconds": seconds, "memory": max(*peak, usage.ru_maxrss * 1024) / 1e9}


def read_top_scores():
    """Tools order equal scores differently, so results are compared by each user's scores."""
    rows = duckdb.read_parquet([str(file) for file in OUT.glob("*.parquet")])
    return rows.order("user, score").select("score").fetchnumpy()["score"]


def plot_medians(medians, path, cases):
    figure = Figure((3.6 * len(cases), 2.6), layout="constrained")
    for index, case in enumerate(cases, 1):
        axes, times = (
            figure.add_subplot(1, len(cases), index),
            medians.loc[case].seconds.sort_values(),
        )
        colours = ["#2b6cb0" if name.startswith("recblend") else "#8793a3" for name in times.index]
        axes.bar_label(axes.barh(times.index, times, color=colours), fmt="%.1f", padding=2)
        axes.set(title=case, xlabel="seconds, whole process", xmargin=0.3)
        axes.invert_yaxis()
    figure.savefig(path, dpi=110)


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--only", default="")
@click.option("--repeats", default=3)
@click.option("--plot", "plot_path")
def main(cases, only, repeats, plot_path):
    compileall.compile_dir(BENCHMARKS.parent / "lib", quiet=1)  # as an installation does
    cases = cases or ("zscore-3M", "zscore-25M", "borda-25M")
    for case in cases if repeats else ():
        contenders = {n: w for n, w in CASES[case]().items() if not only or n in only.split(",")}
        expected = None
        for run_index, name in enumerate([*contenders] * repeats):
            result = {"case": case, "contender": name, **measure_process(contenders[name])}
            print(*(f"{v:.2f}" if isinstance(v, float) else v for v in result.values()), flush=True)
            if case in BLENDS and run_index < len(contenders):
                scores = read_top_scores()
                expected = scores if expected is None else expected
                # The peers have no rule for equal scores within a list.
                assert np.isclose(scores, expected, atol=1e-6).mean() > 0.9999, name
            with RESULTS.open("a") as file:
                print(json.dumps(result), file=file)
    runs = pd.read_json(RESULTS, lines=True).groupby(["case", "contender"], sort=False)
    medians = runs.median().assign(runs=runs.size())
    medians["ratio"] = medians.groupby("case").seconds.transform("first") / medians.seconds
    print(f"\nAll runs in {RESULTS}:\n{medians.loc[list(cases)].round(2).to_string()}")
    if plot_path:
        plot_medians(medians, plot_path, cases)


if __name__ == "__main__":
    main()
