"""A job through the library: read frames of one type, call it, and write its result.

python benchmarks/library.py pandas|polars|spark JOB OUTPUT INPUT... [--truth PATH]
"""

import argparse
import importlib
from pathlib import Path

import recblend


def get_reader(frame_library):
    if frame_library != "spark":
        return importlib.import_module(frame_library).read_parquet
    from pyspark.sql import SparkSession

    return SparkSession.builder.getOrCreate().read.parquet


def write_frame(frame_library, frame, directory):
    if frame_library == "spark":
        frame.write.parquet(str(directory))
    else:
        directory.mkdir(parents=True)
        (frame.to_parquet if frame_library == "pandas" else frame.write_parquet)(
            directory / "part-0.parquet"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("frame_library", "job", "output"):
        parser.add_argument(name)
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--truth")
    arguments = parser.parse_args()
    read, job, output = get_reader(arguments.frame_library), arguments.job, Path(arguments.output)
    tables = {Path(path).name: read(path) for path in arguments.inputs}
    if job in ("evaluate", "overlap", "tune"):
        getattr(recblend, job)(tables, read(arguments.truth))
    elif job == "candidates":
        write_frame(
            arguments.frame_library,
            recblend.candidates(tables, truth=read(arguments.truth)),
            output,
        )
    elif job == "negatives":
        rows = recblend.sample_negatives(*tables.values(), n=8, layout="triplet")
        write_frame(arguments.frame_library, rows, output)
    elif job == "split":
        for name, part in recblend.split(*tables.values())._asdict().items():
            write_frame(arguments.frame_library, part, output / name)
    else:
        write_frame(arguments.frame_library, recblend.ensemble(tables, method=job), output)


if __name__ == "__main__":
    main()
