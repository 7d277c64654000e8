"""Running a function of ours in Spark's Python workers."""

import io
import pickle
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import pyarrow as pa

from recblend.plan import BatchFunction, MapBatches

_ROWS_PER_TABLE = 200_000


def map_batches(frame: Any, step: MapBatches) -> Any:
    """Return a `MapBatches` step as a DataFrame."""
    frame = frame.sortWithinPartitions("user") if step.needs_whole_users else frame
    return map_frame(frame, _Task(step.function, step.schema, step.needs_whole_users), step.schema)


def map_frame(
    frame: Any, function: Callable[[Any], Iterable[pa.RecordBatch]], schema: pa.Schema
) -> Any:
    """As `mapInArrow`, but the code travels with the function, for workers that lack recblend."""
    from pyspark import cloudpickle

    from recblend.backends.spark.sources import to_spark_type

    task = cloudpickle.dumps(function)
    code = _zip_package()

    def run_task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        import importlib.util
        import sys
        import tempfile

        if importlib.util.find_spec("recblend") is None:
            with tempfile.NamedTemporaryFile(suffix=".zip") as archive:
                archive.write(code)
                archive.flush()
                sys.path.append(archive.name)
                yield from pickle.loads(task)(batches)
                sys.path.remove(archive.name)
        else:
            yield from pickle.loads(task)(batches)

    return frame.mapInArrow(run_task, to_spark_type(pa.struct(schema)))


@cache
def _zip_package() -> bytes:
    """Return recblend's source as a zip file."""

    def add_files(directory: Any, path: str) -> None:
        for child in directory.iterdir():
            if child.is_dir():
                add_files(child, f"{path}/{child.name}")
            elif child.name.endswith(".py"):
                archive.writestr(f"{path}/{child.name}", child.read_bytes())

    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        add_files(files("recblend"), "recblend")
    return data.getvalue()


@dataclass(frozen=True)
class _Task:
    function: BatchFunction
    schema: pa.Schema
    whole_users: bool

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        tables = (pa.Table.from_batches([batch]) for batch in batches if len(batch))
        for table in self.function(_regroup_by_user(tables) if self.whole_users else tables):
            yield from table.cast(self.schema).to_batches()


def _regroup_by_user(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Regroup rows that are in order of user, so that no user's are split."""
    pending: list[pa.Table] = []
    for table in tables:
        last = table["user"].index(table["user"][-1]).as_py()
        if last and sum(map(len, pending)) >= _ROWS_PER_TABLE:
            yield pa.concat_tables([*pending, table[:last]])
            pending, table = [], table[last:]
        pending.append(table)
    if pending:
        yield pa.concat_tables(pending)
