"""Starts a command's own JVM, with the JARs and settings that cannot change afterwards."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import pyspark
from py4j.protocol import Py4JJavaError
from pyspark import SparkConf, SparkContext
from pyspark.find_spark_home import _find_spark_home
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from recblend.backends.duckdb.database import get_memory_bytes
from recblend.backends.request import (
    BackendRequest,
    is_under_spark_submit,
    parse_properties,
    read_spark_defaults,
)
from recblend.backends.spark import delta, hadoop
from recblend.errors import InputError, RecblendError
from recblend.storage import listing, paths
from recblend.storage.paths import StoragePath

COMET = "org.apache.datafusion:comet-spark-spark{}_{}:1.2.0"
#: The same as in conf/spark/comet.properties.
COMET_SETTINGS = {
    "spark.plugins": "org.apache.spark.CometPlugin",
    "spark.shuffle.manager": "org.apache.spark.sql.comet.execution.shuffle.CometShuffleManager",
    "spark.memory.offHeap.enabled": "true",
    "spark.memory.offHeap.size": "4g",
}
JAVA_REQUIREMENT = "Spark needs Java 17 or 21"
_JAVA_OPTIONS = "spark.driver.extraJavaOptions"
#: The settings of the JVM that this process has started, or empty.
_jvm_settings: dict[str, str] = {}


def read_local_settings() -> dict[str, str]:
    """Return the settings of fast.properties."""
    return parse_properties((files(__package__) / "fast.properties").read_text())


def start_jvm(request: BackendRequest) -> None:
    """Start Java, with Delta's JARs if the run reads or writes a Delta table."""
    java_home = os.environ.get("JAVA_HOME")
    if not shutil.which(f"{java_home}/bin/java" if java_home else "java"):
        raise RecblendError(f"{JAVA_REQUIREMENT}: install a JDK, or set JAVA_HOME.")
    user_settings = read_spark_defaults() | dict(request.settings)
    is_local = user_settings.get("spark.master", "local").startswith("local")
    if is_local and not os.environ.get("PYSPARK_SUBMIT_ARGS"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    settings = {"spark.driver.memory": f"{max(1024, get_memory_bytes() // 4 // 2**20)}m"}
    if not _has_java_options(user_settings):
        settings[_JAVA_OPTIONS] = read_local_settings()[_JAVA_OPTIONS]
    settings |= (_install_comet(user_settings) if request.comet else {}) | user_settings
    packages = user_settings.get("spark.jars.packages", "")
    delta_settings = settings | {
        "spark.jars.packages": f"{packages},{delta.get_package()}".lstrip(",")
    }
    if "delta-spark" in packages:
        _launch_gateway(settings, request.verbose)
    elif (
        request.creates_delta
        or delta_settings == _jvm_settings
        or _uses_delta(request, paths.resolve_local_path)
    ):
        _launch_gateway(delta_settings, request.verbose)
    else:
        # Only Hadoop can inspect remote paths, and JARs load only when Java starts.
        _launch_gateway(settings, request.verbose)
        with suppress(Py4JJavaError, OSError):  # the run raises and reports the same error
            if _uses_delta(
                request,
                partial(hadoop.resolve_with_settings, _create_hadoop_configuration(request)),
            ):
                _launch_gateway(delta_settings, request.verbose)


def resolve_path(request: BackendRequest, path: str) -> StoragePath:
    """Resolve `path` as the run's session will, which need not have started."""
    try:
        if request.command is None or SparkSession.getActiveSession():
            return hadoop.resolve_path(SparkSession.builder.getOrCreate(), path, request.base)
        if not is_under_spark_submit():
            start_jvm(request)
        return hadoop.resolve_with_settings(
            _create_hadoop_configuration(request), path, request.base
        )
    except Py4JJavaError as error:
        message = error.java_exception.getMessage()
        raise InputError(f"Spark cannot reach {paths.redact_secrets(path)}: {message}") from None


def _create_hadoop_configuration(request: BackendRequest) -> Any:
    SparkContext._ensure_initialized()
    java: Any = SparkContext._jvm
    settings = SparkConf().setAll(list(request.settings.items()))
    return java.org.apache.spark.deploy.SparkHadoopUtil.get().newConfiguration(settings._jconf)


def _uses_delta(
    request: BackendRequest, resolve: Callable[[str, Path | None], StoragePath]
) -> bool:
    table_paths = (
        listing.split_version(path)[0] for path in request.paths if not path.startswith("table:")
    )
    return any(listing.find_delta_tables(resolve(path, request.base)) for path in table_paths)


def _has_java_options(user_settings: Mapping[str, str]) -> bool:
    """Whether the user has set JVM options, with which the defaults could conflict."""
    variables = (os.getenv(name, "") for name in ("JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS"))
    arguments = " ".join([*user_settings, os.environ.get("PYSPARK_SUBMIT_ARGS", "")])
    return (
        "JavaOpt" in arguments
        or "java-opt" in arguments
        or any("GC" in variable for variable in variables)
    )


def _install_comet(user_settings: Mapping[str, str]) -> dict[str, str]:
    """Fetch Comet's JAR, which must be on the JVM's class path, and return Comet's settings."""
    release = ".".join(pyspark.__version__.split(".")[:2])
    package = COMET.format(release, "2.12" if release < "4" else "2.13")
    group, name, version = package.split(":")
    ivy = Path(user_settings.get("spark.jars.ivy", "~/.ivy2" if release < "4" else "~/.ivy2.5.2"))
    jar = ivy.expanduser() / "jars" / f"{group}_{name}-{version}.jar"
    if not jar.exists():
        submit = os.path.join(_find_spark_home(), "bin", "spark-submit")
        arguments = [
            f"--conf={key}={value}" for key, value in user_settings.items() if "spark.jars." in key
        ]
        command = [submit, *arguments, "--packages", package, "--class", "none", "spark-internal"]
        environment = os.environ | {"SPARK_HOME": _find_spark_home()}
        subprocess.run(command, capture_output=True, check=False, env=environment)
    if not jar.exists():
        raise RecblendError(
            f"Cannot fetch {package} from Maven Central. Name a mirror with "
            "--conf spark.jars.repositories=URL, or leave out --comet."
        )
    return COMET_SETTINGS | {"spark.driver.extraClassPath": str(jar)}


def _launch_gateway(settings: Mapping[str, str], verbose: bool) -> None:
    """Start a JVM with `settings`, replacing one that was started with other settings."""
    if settings == _jvm_settings:
        return
    if _jvm_settings:
        old_gateway: Any = SparkContext._gateway
        old_gateway.shutdown()
        old_gateway.proc.stdin.close()  # the JVM exits when its standard input closes
        SparkContext._gateway = SparkContext._jvm = None
        _jvm_settings.clear()
    os.environ.setdefault("SPARK_HOME", _find_spark_home())
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        streams = {"stdout": sys.__stderr__} if verbose else {"stdout": log, "stderr": log}
        try:
            gateway = launch_gateway(SparkConf(False).setAll(list(settings.items())), streams)
        except RuntimeError:
            log.seek(0)
            lines = [line for line in log if line.strip() and not line.lstrip().startswith("at ")]
            raise RecblendError(
                f"The JVM did not start. {JAVA_REQUIREMENT}, and for Delta, Maven Central or a "
                f"mirror in spark.jars.repositories. Its log ends with:\n{''.join(lines[-4:])}"
            ) from None
    SparkContext._gateway, SparkContext._jvm = gateway, gateway.jvm
    _jvm_settings.update(settings)
