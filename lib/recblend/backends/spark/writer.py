"""Writing results on Spark."""

from collections.abc import Mapping, Sequence

from pyspark.sql import functions as F

from recblend.backends import types
from recblend.backends.protocols import ResultRows, Writer
from recblend.backends.spark import delta, hadoop, sources
from recblend.backends.spark.executor import SparkExecutor
from recblend.plan import Relation
from recblend.storage.paths import StoragePath


class SparkWriter(Writer):
    """Writes with Spark's own writers."""

    def __init__(self, executor: SparkExecutor) -> None:
        self._executor = executor

    def write_parquet(self, rows: ResultRows, directory: StoragePath) -> None:
        self._executor.to_lazy_frame(rows).write.parquet(hadoop.to_uri(directory))

    def write_lines(
        self, lines: Relation, order: Sequence[str], use_gzip: bool, directory: StoragePath
    ) -> None:
        frame = self._executor.to_frame(lines).repartition(1).sortWithinPartitions(*order)
        writer = frame.select("line").write.option("maxRecordsPerFile", 0)
        writer.text(hadoop.to_uri(directory), compression="gzip" if use_gzip else "none")

    def require_delta(self) -> None:
        delta.require_delta(self._executor.session)

    def validate_delta_writable(self, table: StoragePath) -> None:
        """Delta's own JARs write every table feature."""

    def commit_delta(
        self,
        rows: ResultRows,
        table: StoragePath,
        partition: Mapping[str, str],
        record: str,
        read_version: int | None,
    ) -> bool:
        frame = self._executor.to_frame(rows.relation)
        columns = [
            F.col(name).cast(sources.to_spark_type(types.to_portable_type(data_type)))
            for name, data_type in zip(frame.columns, rows.schema.types, strict=True)
        ]
        frame = frame.select(columns).toDF(*rows.schema.names)
        return delta.commit_rows(frame, table, partition, record, read_version)
