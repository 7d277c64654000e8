"""The session of a run. Every setting here is a default that the user can override."""

import logging
import os
import re
import signal
import sys
from typing import Any

from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from recblend.backends.frames import get_frame_library
from recblend.backends.protocols import Backend
from recblend.backends.request import BackendRequest, is_under_spark_submit
from recblend.backends.spark import delta, launch
from recblend.backends.spark.executor import SparkExecutor
from recblend.backends.spark.reader import SparkReader
from recblend.backends.spark.writer import SparkWriter
from recblend.errors import RecblendError

_DEFAULTS = {
    "spark.ui.showConsoleProgress": "false",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.legacy.javaCharsets": "true",
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.sql.codegen.useIdInClassName": "false",  # so that the inputs' scans share one class
    "spark.sql.execution.arrow.maxRecordsPerBatch": "50000",
    # Rows that are partitioned by user need no new shuffle for a join on user and item.
    "spark.sql.requireAllClusterKeysForCoPartition": "false",
    "spark.hadoop.mapreduce.fileoutputcommitter.algorithm.version": "1",
}
_LOCAL_DEFAULTS = {
    "spark.ui.enabled": "false",
    "spark.sql.adaptive.enabled": "false",  # the executor sets the partition count itself
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "100000",
}
_LOGGERS = "DataFrameQueryContextLogger", "SQLQueryContextLogger", "py4j", "py4j.clientserver"


def create_backend(request: BackendRequest) -> Backend:
    """Create a backend on the active session. Without one, a command starts its own."""
    frames = [frame for frame in request.frames if get_frame_library(frame) == "pyspark"]
    session = frames[0].sparkSession if frames else SparkSession.getActiveSession()
    owns = session is None and request.command is not None
    session = session or (start_session(request) if owns else SparkSession.builder.getOrCreate())
    executor = SparkExecutor(session, owns=owns)
    return Backend("spark", executor, SparkReader(session), SparkWriter(executor))


def start_session(request: BackendRequest) -> SparkSession:
    """Start a session for a command."""
    if is_under_spark_submit() and request.comet:
        raise RecblendError("Under spark-submit, see conf/spark/comet.properties for Comet.")
    for logger in () if request.verbose else _LOGGERS:
        logging.getLogger(logger).disabled = True
    if not is_under_spark_submit():
        launch.start_jvm(request)
    SparkContext._ensure_initialized()
    java: Any = SparkContext._jvm
    if not request.verbose:
        java.org.apache.spark.SparkConf(False).initializeLogIfNecessary(False, True)
        log4j = java.org.apache.logging.log4j
        log4j.core.config.Configurator.setAllLevels("", log4j.Level.OFF)
    settings = SparkConf().setAll(list(request.settings.items()))
    for key, value in _build_defaults(settings, java).items():
        settings.setIfMissing(key, value)
    if _has_class(java, delta.EXTENSION):
        settings.setIfMissing("spark.sql.catalog.spark_catalog", delta.CATALOG)
        extensions = {*(settings.get("spark.sql.extensions") or "").split(","), delta.EXTENSION}
        settings.set("spark.sql.extensions", ",".join(sorted(filter(None, extensions))))
    if settings.get("spark.app.name") in (None, "pyspark-shell"):
        settings.setAppName(f"recblend {request.command}")
    interrupt_handler = signal.getsignal(signal.SIGINT)
    session = SparkSession.builder.config(conf=settings).getOrCreate()
    signal.signal(signal.SIGINT, interrupt_handler)  # Spark has replaced the handler
    return session


def _build_defaults(settings: SparkConf, java: Any) -> dict[str, str]:
    if not re.fullmatch(r"local(\[.*)?", settings.get("spark.master") or "local"):
        return _DEFAULTS
    # Workers would otherwise run whichever python3 is first on the PATH.
    if not settings.contains("spark.pyspark.python"):
        os.environ["PYSPARK_PYTHON"] = sys.executable
    local_settings = {
        key: value
        for key, value in launch.read_local_settings().items()
        if not key.startswith("spark.driver")
    }
    # Sorts and hash tables get off-heap memory the size of their default fraction of the heap.
    local_settings["spark.memory.offHeap.size"] = str(
        int(0.6 * java.Runtime.getRuntime().maxMemory())
    )
    return _DEFAULTS | _LOCAL_DEFAULTS | local_settings


def _has_class(java: Any, name: str) -> bool:
    loader = java.Thread.currentThread().getContextClassLoader()
    return loader.getResource(name.replace(".", "/") + ".class") is not None


def print_error(text: str) -> None:
    """Print to the JVM's standard error, since spark-submit redirects Python's to stdout."""
    SparkContext._ensure_initialized()
    java: Any = SparkContext._jvm
    java.java.lang.System.err.println(text)
