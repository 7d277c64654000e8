"""Small tables for tests, and functions that run the real programs."""

import json
import random
import subprocess
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "conf" / "sample"
SAMPLE_MODELS = [SAMPLE / f"{name}.csv" for name in ("als", "ease", "lightgcn")]
QUICK_JVM = ["--driver-java-options", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"]
#: For tests of code that the engines share, and for those that concern Spark alone.
embedded = pytest.mark.parametrize("engine", ["duckdb"], indirect=True)
on_spark = pytest.mark.parametrize("engine", ["spark"], indirect=True)


def make_scores(rows):
    return pd.DataFrame(rows, columns=["user", "item", "score"])


def make_pairs(rows):
    return pd.DataFrame(rows, columns=["user", "item"])


def collect_rows(frame):
    """Return a frame's rows as tuples, sorted, with arrays as lists."""
    frame = frame.to_pandas() if hasattr(frame, "to_pandas") else frame
    rows = frame.itertuples(index=False) if isinstance(frame, pd.DataFrame) else frame.collect()
    return sorted(
        tuple(value.tolist() if hasattr(value, "tolist") else value for value in row)
        for row in rows
    )


def read_delta(path, version=None):
    table = DeltaTable(Path(path).resolve().as_uri(), version)
    return pa.RecordBatchReader.from_stream(table.scan()).read_pandas()


def snapshot_files():
    """Return the bytes of every file below the working directory, by path."""
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def write_table(path, frame):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    (frame.to_csv if path.suffix == ".csv" else frame.to_parquet)(path, index=False)
    return path


def generate_models(seed, users=25, items=12, models=3, positive=False):
    """Generate lists with ties, repeated rows, missing users and every length from 1."""
    rng = random.Random(seed)

    def draw_score():
        value = rng.choice([1.0, 2.0, 2.0, rng.random(), rng.random() * 10])
        return value if positive else value - 3

    return {
        f"m{model}": [
            (user, rng.randrange(items), draw_score())
            for user in range(users)
            for _ in range(rng.choice([0, 1, 2, 5, 9, 14]))
        ]
        for model in range(models)
    }


def make_frames(models):
    return {name: make_scores(rows) for name, rows in models.items()}


def run_process(*arguments, code=0, timeout=600, **options):
    result = subprocess.run(
        list(map(str, arguments)), capture_output=True, text=True, timeout=timeout, **options
    )
    assert result.returncode == code, result.stdout[-3000:] + result.stderr[-3000:]
    return result


def submit_job(job, *arguments, spark=(), **options):
    """Run `job` with spark-submit and the flags `spark`, and return its JSON summary."""
    script = ROOT / "jobs" / f"{job}.py"
    return json.loads(
        run_process(
            "spark-submit", *QUICK_JVM, *spark, script, *arguments, "--json", **options
        ).stdout
    )
