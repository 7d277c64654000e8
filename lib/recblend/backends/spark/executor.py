"""Plans on Spark."""

import logging
import pickle
import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from recblend.backends.protocols import Executor, ResultRows
from recblend.backends.spark import sources, workers
from recblend.backends.spark.map_users import plan_partitions
from recblend.backends.vectorized import tasks
from recblend.errors import EngineError, InputError, RecblendError
from recblend.plan import (
    InvalidRowsError,
    MapBatches,
    MapUsers,
    PartitionByUser,
    Query,
    Relation,
    TableScan,
    find_user_inputs,
    render_plan,
)

_LOGGER = logging.getLogger(__name__)
ROWS_PER_PARTITION = 750_000
MAX_PARTITIONS = 20_000
#: Spark repeats a persisted frame's plan at each reference, so planning time grows exponentially.
MAX_NESTED_PLANS = 6
PARTITIONS = "spark.sql.shuffle.partitions"
_CAUSES = {
    "No space left on device|Disk quota exceeded|File too large": "The disk is full",
    "Permission denied|Read-only file system|AccessDenied": "Access was refused",
    "getSubject is not supported": "Spark needs Java 17 or 21; set JAVA_HOME to one of them",
    "OutOfMemoryError": "Spark ran out of memory; raise spark.driver.memory or executor.memory",
    "FAILED_READ_FILE|MALFORMED_RECORD|CANNOT_READ_FILE": "An input cannot be read",
    "DELTA_[A-Z_]+|Cannot time travel": "Delta refused",
    "No FileSystem for scheme|FileSystem not match": "Spark lacks the JARs for this file system",
    "No module named '(numpy|pyarrow|pandas|lightgbm)": "Spark's workers lack a Python package",
}


class SparkExecutor(Executor):
    """Runs plans in a session. It changes that session's settings only if it `owns` it."""

    def __init__(self, session: SparkSession, *, owns: bool = False) -> None:
        self.session, self._owns = session, owns
        self._persisted: list[DataFrame] = []
        self._plan_counts: dict[Relation, int] = {}
        self._connected = "connect" in type(session).__module__
        self._core_count = 8 if self._connected else session.sparkContext.defaultParallelism
        setting = session.conf.get(PARTITIONS, None)
        self._fixed_partitions = int(setting) if setting and setting.isdecimal() else None
        if owns and setting is None:
            session.conf.set(PARTITIONS, self._core_count)

    def to_frame(self, relation: Relation, partitions: int | None = None) -> DataFrame:
        """A plan as a DataFrame. All its per-user inputs get the same partitions."""
        partitions = partitions or self._count_partitions(find_user_inputs(relation))
        if isinstance(relation, TableScan):
            return relation.handle
        if isinstance(relation, PartitionByUser):
            return self.to_frame(relation.source).repartition(partitions, "user")
        if isinstance(relation, MapBatches):
            return workers.map_batches(self.to_frame(relation.source), relation)
        if isinstance(relation, MapUsers):
            frame, mapper = plan_partitions(self.session, relation, self._core_count, self.to_frame)
            return workers.map_frame(frame, mapper.compute_rows, relation.schema)
        names: dict[Relation, str] = {}
        # Spark's optimizer fails on some CTEs whose views have CTEs and cached tables of their own.
        text = render_plan(
            relation,
            lambda step: f"select * from {{{names.setdefault(step, f't{len(names)}')}}}",
            cte_keyword=None,
        )
        _LOGGER.debug("%s", text)
        # Dropping a view uncaches the very plan that it names, so each view gets a plan of its own.
        frames = {
            name: self.to_frame(step, partitions).where("true") for step, name in names.items()
        }
        return self.session.sql(sources.to_spark_sql(text), **frames)  # type: ignore[arg-type]

    def _count_partitions(self, inputs: Sequence[PartitionByUser]) -> int:
        if self._fixed_partitions:
            return self._fixed_partitions
        waves = -(
            -sum(user_input.row_count for user_input in inputs)
            // (ROWS_PER_PARTITION * self._core_count)
        )
        count = min(max(waves, 1) * self._core_count, MAX_PARTITIONS)
        if self._owns and inputs:
            self.session.conf.set(PARTITIONS, count)
        return count

    def collect_table(self, relation: Relation) -> pa.Table:
        return _collect_frame(self.to_frame(relation))

    def collect_rows(self, relation: Relation) -> list[dict[str, Any]]:
        return [row.asDict() for row in self.to_frame(relation).collect()]

    def materialize(self, relation: Relation) -> Relation:
        if isinstance(relation, TableScan):
            return relation
        frame, nested_count = self.to_frame(relation), self._count_nested_plans(relation)
        if nested_count > MAX_NESTED_PLANS and not self._connected:
            frame, nested_count = self._truncate_plan(frame), 0
        self._persisted.append(frame.persist())
        scan = TableScan(self._persisted[-1])
        self._plan_counts[scan] = nested_count + 1
        return scan

    def _count_nested_plans(self, relation: Relation) -> int:
        """Return how many plans of persisted frames a plan holds, with every repetition."""
        if isinstance(relation, Query):
            return sum(map(self._count_nested_plans, relation.inputs.values()))
        if isinstance(relation, PartitionByUser | MapBatches):
            return self._count_nested_plans(relation.source)
        return self._plan_counts.get(relation, 0)

    def _truncate_plan(self, frame: Any) -> DataFrame:
        """Return the same rows as a scan of their RDD, whose lineage still allows recomputation."""
        session: Any = self.session
        rows = session._jsparkSession.createDataFrame(frame._jdf.rdd(), frame._jdf.schema())
        return DataFrame(rows, session)

    def materialize_by_user(self, relation: Relation) -> Relation:
        return self.materialize(relation)

    def map_users(self, step: MapUsers) -> tuple[Relation, list[Any]]:
        frame, mapper = plan_partitions(self.session, step, self._core_count, self.to_frame)
        # Spark caches a partition's rows as one binary value, and converts them only on use.
        packed = workers.map_frame(frame, mapper.compute_results, tasks.RESULT_SCHEMA).persist()
        self._persisted.append(packed)
        results = [pickle.loads(row[0]) for row in packed.select("result").collect()]
        if any(isinstance(result, InvalidRowsError) for result in results):
            raise InvalidRowsError
        return TableScan(
            workers.map_frame(packed.select("rows"), tasks.unpack_rows, step.schema)
        ), results

    def to_lazy_frame(self, rows: ResultRows) -> DataFrame:
        return self.to_frame(rows.relation).toDF(*rows.schema.names)

    def to_arrow(self, rows: ResultRows) -> pa.Table:
        return _collect_frame(self.to_lazy_frame(rows))

    def get_progress(self) -> tuple[int, int]:
        tracker = self.session.sparkContext.statusTracker()
        jobs = filter(None, map(tracker.getJobInfo, tracker.getActiveJobsIds()))
        ids = [stage for job in jobs for stage in job.stageIds]
        stages = list(filter(None, map(tracker.getStageInfo, ids)))
        return sum(s.numCompletedTasks for s in stages), sum(s.numTasks for s in stages)

    def translate_error(self, error: Exception) -> RecblendError | None:
        if not isinstance(error, Py4JError | PySparkException):
            return None
        text = str(error)
        for pattern, cause in _CAUSES.items():
            if match := re.search(f"^.*({pattern}).*$", text, re.MULTILINE):
                message = re.sub(r"^.*?(Exception|Error): (.*?(Exception|Error): )*", "", match[0])
                error_type = InputError if cause.startswith("An input") else RecblendError
                return error_type(f"{cause}: {message:.500}")
        lines = [line for line in text.splitlines() if re.search(r"(Exception|Error)\b", line)]
        return EngineError(f"Spark failed: {(lines or [text])[-1]:.500}\n--verbose shows more.")

    def close(self) -> None:
        for frame in reversed(self._persisted):
            frame.unpersist()


def _collect_frame(frame: DataFrame) -> pa.Table:
    if hasattr(frame, "toArrow"):
        return frame.toArrow()
    schema = sources.scan_frame(frame).schema  # Spark 3.5 has no public way to Arrow
    return pa.Table.from_pylist([row.asDict() for row in frame.collect()], schema)
