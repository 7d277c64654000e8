"""The benchmarks: for each case, its contenders' command lines. The first is the baseline."""

import importlib.util
import os
import sys
from functools import partial
from pathlib import Path

import generate
import pandas as pd
import pyarrow.csv
import pyarrow.parquet
from deltalake import write_deltalake

BENCHMARKS = Path(__file__).resolve().parent
DATA = Path(os.environ.get("RECBLEND_BENCH_DATA", BENCHMARKS.parent / "out" / "bench"))
OUT = DATA / "result"
SUBMIT = ["spark-submit", "--driver-memory", "4g"]
SIZES = {
    "3M": ("m3", {"users": 31_360, "length": 20}),
    "25M": ("m25", {}),
    "100M": ("m100", {"users": 400_000}),
    "250M": ("m250", {"users": 1_000_000}),
}
TRIPLETS = "-n", "8", "--layout", "triplet"


def generate_data(kind, name, **shape_options):
    if not (DATA / name).exists():
        generate.GENERATORS[kind](DATA / f"{name}.draft", **shape_options)
        (DATA / f"{name}.draft").rename(DATA / name)
    return DATA / name


def generate_models(size, variant="", **shape_options):
    """The directory that holds `truth` and `seen`, and the models' tables."""
    name, shape = SIZES[size]
    directory = generate_data(
        "models", f"{name}-{variant}" if variant else name, **shape | shape_options
    )
    return directory, [directory / f"m{m}" for m in range(shape_options.get("models", 5))]


def build_textbook_command(job, *arguments):
    return [*SUBMIT, BENCHMARKS / "textbook.py", job, OUT, *arguments]


def build_peer_command(tool, *inputs):
    return [sys.executable, BENCHMARKS / "peers.py", tool, OUT / "part-0.parquet", *inputs]


def build_interface_commands(job, inputs, flags=(), call=None):
    """One job as the command, by spark-submit, and as the library on each kind of frame."""
    library = [BENCHMARKS / "library.py"]
    arguments = call or job, OUT, *inputs
    return {
        "recblend": ["recblend", job, *inputs, *flags],
        "recblend-pandas": [sys.executable, *library, "pandas", *arguments],
        "recblend-polars": [sys.executable, *library, "polars", *arguments],
        "recblend-spark": ["recblend", job, *inputs, *flags, "--engine", "spark"],
        "recblend-spark-submit": [
            *SUBMIT,
            BENCHMARKS.parent / "jobs" / f"{job}.py",
            *inputs,
            *flags,
        ],
        "recblend-spark-library": [*SUBMIT, *library, "spark", *arguments],
    }


def build_blend_case(method, size, variant="", **shape_options):
    tables, flags = (
        generate_models(size, variant, **shape_options)[1],
        ["--method", method, "--output", OUT],
    )
    suffix = "_borda" if method == "borda" else ""
    return {
        "textbook": build_textbook_command(method, *tables),
        **build_interface_commands("ensemble", tables, flags, method),
        "recblend-sql": ["recblend", "ensemble", *tables, *flags, "--plan", "sql"],
        "recblend-spark-submit-vectorized": [
            *SUBMIT,
            BENCHMARKS.parent / "jobs" / "ensemble.py",
            *tables,
            *flags,
            "--plan",
            "vectorized",
        ],
        "recblend-comet": ["recblend", "ensemble", *tables, *flags, "--comet"],
        **{tool: build_peer_command(tool + suffix, *tables) for tool in ("duckdb", "polars")},
    }


def convert_tables(tables, suffix, write):
    for table in tables:
        if not table.with_suffix(suffix).exists():
            write(pyarrow.parquet.read_table(table), table.with_suffix(suffix))
    return [table.with_suffix(suffix) for table in tables]


def build_variants_case():
    """`zscore` on 25M rows that come in other ways."""
    directory, tables = generate_models("25M")
    inputs = {
        "plain": tables,
        "shuffled": generate_models("25M", "shuffled", shuffled=True)[1],
        "text-ids": generate_models("25M", "text", text=True)[1],
        "15-models": generate_models("25M", "15", users=33_334, models=15)[1],
        "csv": convert_tables(tables, ".csv", pyarrow.csv.write_csv),
        "delta": [
            *convert_tables(tables, ".delta", lambda t, to: write_deltalake(to, t)),
            "--format=delta",
        ],
        "seen": [*tables, "--seen", directory / "seen"],
    }
    flags = "--method", "zscore", "--output", OUT
    return {
        name: ["recblend", "ensemble", *arguments, *flags] for name, arguments in inputs.items()
    }


def build_rules_case(method):
    """A blend of 25M rows, without rules and with caps, pins, boosts and a quota."""
    directory = generate_data("rules", "rules")
    plain = ["recblend", "ensemble", *generate_models("25M")[1], "--method", method]
    plain += ["--output", OUT]
    rules = ["--catalog", directory / "catalog", "--max-per", "brand=2,genre=3"]
    rules += ["--pin", directory / "pins", "--boost", directory / "boosts", "--min-from", "m4=6"]
    return {"recblend": plain, "recblend-rules": [*plain, *rules]}


def build_sample_case():
    tables = (
        BENCHMARKS.parent / "conf" / "sample" / f"{m}.csv" for m in ("als", "ease", "lightgcn")
    )
    return {"recblend": ["recblend", "ensemble", *tables, "--output", OUT]}


def build_negatives_case():
    log = generate_data("log", "log5")
    commands = {"textbook": build_textbook_command("negatives", log)}
    commands |= build_interface_commands("negatives", [log], [*TRIPLETS, "--output", OUT])
    return commands | (
        {"lenskit": build_peer_command("lenskit", log)}
        if importlib.util.find_spec("lenskit")
        else {}
    )


def build_negatives_time_aware_case():
    """The log of `negatives` with times, sampled without and with them."""
    arguments = "recblend", "negatives", generate_data("log", "log5-timed", timed=True), *TRIPLETS
    plain = [*arguments, "--output", OUT]
    return {"recblend": plain, "recblend-time-aware": [*plain, "--time-aware"]}


def build_evaluate_case(size):
    directory, tables = generate_models(size)
    commands = {
        tool: build_peer_command(tool, directory / "truth", *tables)
        for tool in ("pytrec_eval", "ranx")
    }
    return commands | build_interface_commands(
        "evaluate", [*tables, "--truth", directory / "truth"]
    )


def build_backtest_case(user_count):
    """The two commands from a timed log, with about 50 events for each user, to lists."""
    log = "--history", generate_data("log", f"log{user_count}-timed", users=user_count, timed=True)
    recipe = DATA / f"backtest{user_count}.yaml"
    search = "--backtest", "14d", "--retrieve", "all"
    return {
        "recblend-tune": ["recblend", "tune", *log, *search, "--output", recipe, "--overwrite"],
        "recblend-ensemble": ["recblend", "ensemble", *log, "--config", recipe, "--output", OUT],
    }


def build_tune_case():
    directory, tables = generate_models("3M")
    arguments = (
        "recblend",
        "tune",
        *tables,
        "--truth",
        directory / "truth",
        "--output",
        OUT / "blend.yaml",
    )
    return {
        "textbook": build_textbook_command("zscore", *tables),
        "recblend": arguments,
        "recblend-grid": [*arguments, "--method", "borda", "--depth", "20", "--step", "0.1"],
        "ranx-grid": build_peer_command("ranx_tuning", directory / "truth", *tables),
    }


def build_interfaces_case(job, users):
    """Each other job by every interface, on data unlike the blend's: text ids and other lengths."""
    if job in ("negatives", "split"):
        log = generate_data("log", f"log{users}-text", users=users, per_user=30, text=True, seed=1)
        return build_interface_commands(
            job, [log], [*(TRIPLETS if job == "negatives" else ()), "--output", OUT]
        )
    directory, tables = generate_models(
        "3M", f"text{users}", users=users, length=30, models=4, text=True, seed=1
    )
    output = {"tune": ["--output", OUT / "blend.yaml"], "candidates": ["--output", OUT]}
    return build_interface_commands(
        job, [*tables, "--truth", directory / "truth"], output.get(job, ())
    )


def build_extremes_case():
    DATA.mkdir(parents=True, exist_ok=True)
    catalog, log, heavy = (DATA / f"{name}.parquet" for name in ("catalog", "heavy-log", "heavy"))
    pd.DataFrame({"item": range(10_000_000)}).to_parquet(catalog)
    pd.DataFrame({"user": 1, "item": range(0, 10_000_000, 10)}).to_parquet(log)
    pd.DataFrame({"user": 1, "item": range(5_000_000), "score": range(5_000_000)}).to_parquet(heavy)
    flags = log, "--catalog", catalog, "-n", "32", "--layout", "triplet", "--output", OUT
    return {
        "1M-positives": ["recblend", "negatives", *flags, "--strategy", "popularity"],
        "5M-row-list": ["recblend", "ensemble", heavy, "--method", "zscore", "--output", OUT],
    }


BLENDS = {
    f"{m}-{size}": partial(build_blend_case, m, size) for m in ("zscore", "borda") for size in SIZES
}
BLENDS |= {
    f"zscore-{size}-{variant}": partial(
        build_blend_case, "zscore", size, variant, **{variant: True}
    )
    for size, variant in (("25M", "shuffled"), ("25M", "text"), ("250M", "shuffled"))
}
CASES = {
    **BLENDS,
    "variants": build_variants_case,
    **{f"rules-{method}": partial(build_rules_case, method) for method in ("zscore", "borda")},
    "sample": build_sample_case,
    "negatives": build_negatives_case,
    "tune": build_tune_case,
    "backtest-3M": partial(build_backtest_case, 60_000),
    "backtest-30M": partial(build_backtest_case, 600_000),
    "extremes": build_extremes_case,
    "negatives-time-aware": build_negatives_time_aware_case,
    **{f"evaluate-{size}": partial(build_evaluate_case, size) for size in ("3M", "25M")},
    **{
        f"{job}-{size}": partial(build_interfaces_case, job, users)
        for job in ("evaluate", "overlap", "candidates", "tune", "negatives", "split")
        for size, users in (("small", 1_000), ("large", 30_000))
    },
}
