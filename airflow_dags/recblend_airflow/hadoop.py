"""Paths that only Hadoop's client supports, accessed with the Spark jobs' settings."""

import os
from urllib.parse import urlsplit

from recblend.backends.request import BackendRequest
from recblend.storage.paths import StoragePath
from recblend_airflow import settings

_HADOOP_SCHEMES = ("hdfs", "viewfs", "webhdfs", "swebhdfs")
_AZURE_SCHEMES = ("abfs", "abfss", "wasb", "wasbs")


def is_hadoop_url(url: str) -> bool:
    """Airflow has no HDFS file system, and takes Azure's `container@` for a connection id."""
    parts = urlsplit(url)
    names_account = parts.scheme in _AZURE_SCHEMES and "." in parts.netloc.partition("@")[2]
    return parts.scheme in _HADOOP_SCHEMES or names_account


def locate_path(url: str) -> StoragePath:
    """Start a JVM for Hadoop's client, but no Spark application. It ends with the task."""
    from recblend.backends.spark import delta, launch

    spark = settings.load_settings().spark
    properties = {
        key: value
        for key, value in settings.get_spark_properties(spark).items()
        if key.startswith(("spark.hadoop.", "spark.jars", "spark.driver.extraClassPath"))
    }
    for argument, key in (("jars", "spark.jars"), ("packages", "spark.jars.packages")):
        if spark.get(argument):
            properties[key] = spark[argument].replace("{delta}", delta.get_package())
    # The launch sets variables such as SPARK_LOCAL_IP, which the task's job must not inherit.
    original_names = set(os.environ)
    try:
        return launch.resolve_path(BackendRequest(settings=properties, command="airflow"), url)
    finally:
        for name in set(os.environ) - original_names:
            del os.environ[name]
