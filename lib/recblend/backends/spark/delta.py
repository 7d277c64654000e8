"""Delta tables, through Delta's own JARs."""

import re
import shlex
import sys
from collections.abc import Mapping
from urllib.parse import unquote

from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql.types import StructType

from recblend import sql
from recblend.backends.spark import hadoop
from recblend.backends.spark.sources import to_spark_sql
from recblend.errors import OutputError, RecblendError
from recblend.storage import listing
from recblend.storage.paths import StoragePath

EXTENSION = "io.delta.sql.DeltaSparkSessionExtension"
CATALOG = "org.apache.spark.sql.delta.catalog.DeltaCatalog"


def get_package() -> str:
    """Return the Maven coordinates of Delta's JAR for the installed delta-spark and PySpark."""
    from delta import configure_spark_with_delta_pip

    builder = configure_spark_with_delta_pip(SparkSession.Builder())
    return builder._options["spark.jars.packages"]


def require_delta(session: SparkSession) -> None:
    """Raise unless this session can use Delta."""
    if "Delta" not in (session.conf.get("spark.sql.extensions", "") or ""):
        command = shlex.join(["spark-submit", "--packages", get_package(), *sys.argv])
        raise RecblendError(
            f"This run uses Delta, and Spark was started without it. Run:\n{command}"
        )


def read_table(session: SparkSession, table: StoragePath, version: int | None = None) -> DataFrame:
    """Read one `version` of `table`, by default the latest."""
    require_delta(session)
    reader = session.read.format("delta")
    reader = reader if version is None else reader.option("versionAsOf", version)
    return reader.load(hadoop.to_uri(table))


def describe_table(session: SparkSession, table: StoragePath) -> Row:
    """Return a table's `partitionColumns`, `minReaderVersion` and other details."""
    location = sql.quote_literal(hadoop.to_uri(table))
    return session.sql(to_spark_sql(f"describe detail {location}")).collect()[0]


def list_data_files(frame: DataFrame) -> list[str]:
    """Return the paths of the live files of a Delta table's version."""
    return sorted(re.sub("^file:(//)?", "", unquote(uri)) for uri in frame.inputFiles())


def commit_rows(
    rows: DataFrame,
    table: StoragePath,
    partition: Mapping[str, str],
    record: str,
    read_version: int | None,
) -> bool:
    """See `Writer.commit_delta`."""
    require_delta(rows.sparkSession)
    options = {"userMetadata": record}
    if read_version is not None and partition:
        where = " and ".join(
            f"`{name}` = {sql.quote_literal(value)}" for name, value in partition.items()
        )
        options["replaceWhere"] = to_spark_sql(where)
    elif read_version is not None:
        table_schema = read_table(rows.sparkSession, table).schema
        if table_schema.simpleString() != rows.schema.simpleString():
            rows = _copy_column_comments(rows, table, table_schema)
            options["overwriteSchema"] = "true"
    mode = "errorifexists" if read_version is None else "overwrite"
    writer = rows.write.format("delta").mode(mode).options(**options)
    if partition:
        writer = writer.partitionBy(*partition)
    if listing.get_latest_version(table) != read_version:
        return False
    try:
        writer.save(hadoop.to_uri(table))
    except Exception as error:
        if not re.search(
            r"DELTA_(CONCURRENT|PROTOCOL_CHANGED|METADATA_CH|PATH_EXISTS)", str(error)
        ):
            raise
        return False
    return True


def _copy_column_comments(
    rows: DataFrame, table: StoragePath, table_schema: StructType
) -> DataFrame:
    """Prepare `rows` for `overwriteSchema`, which can keep comments but drops every NOT NULL."""
    fields = {field.name: field for field in table_schema if field.name in rows.columns}
    if required_names := [name for name, field in fields.items() if not field.nullable]:
        raise OutputError(
            f"This result has other columns or types than {table}, and Spark would drop the NOT "
            f"NULL constraint of {', '.join(required_names)} with the old schema. "
            "Use --engine duckdb, or another table."
        )
    comments = {name: field.metadata.get("comment") for name, field in fields.items()}
    return rows.select(
        [
            rows[index].alias(name, metadata={"comment": comments[name]})
            if comments.get(name)
            else rows[index]
            for index, name in enumerate(rows.columns)
        ]
    )
