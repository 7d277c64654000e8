"""Engine selection. An engine is imported only after it has been selected."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from recblend.backends.frames import get_frame_library
from recblend.backends.protocols import Backend
from recblend.backends.request import (
    BackendRequest,
    get_default_file_system,
    is_under_spark_submit,
    read_spark_defaults,
)
from recblend.errors import InputError
from recblend.storage import paths
from recblend.storage.paths import S3_SCHEMES, StoragePath, get_scheme


def select_engine(request: BackendRequest) -> str:
    """Return `duckdb` or `spark`."""
    requirement = _find_spark_requirement(request)
    if requirement and request.engine == "duckdb":
        raise InputError(f"{requirement} needs Spark, and cannot go with --engine duckdb.")
    if request.engine != "auto":
        return request.engine
    has_s3a_path = any(get_scheme(path) in ("s3a", "s3n") for path in request.paths)
    return (
        "spark"
        if requirement or has_s3a_path or is_under_spark_submit() or _is_spark_configured()
        else "duckdb"
    )


def _find_spark_requirement(request: BackendRequest) -> str | None:
    if request.settings or request.comet:
        return "--master, --conf or --comet"
    if any(get_frame_library(frame) == "pyspark" for frame in request.frames):
        return "A Spark DataFrame"
    for path in request.paths:
        if path.startswith("table:") or get_scheme(path) not in (None, "file", *S3_SCHEMES):
            return f"A path that starts with {path.partition(':')[0]}:"
    return None


def _is_spark_configured() -> bool:
    """Whether the environment names a master, or a default file system that is not local."""
    defaults = read_spark_defaults()
    return (
        "spark.master" in defaults
        or "--master" in os.environ.get("PYSPARK_SUBMIT_ARGS", "")
        or not get_default_file_system(defaults).startswith("file:")
    )


def resolve_path(request: BackendRequest, path: str) -> StoragePath:
    """Resolve `path` as the selected engine will, before the backend is open."""
    if select_engine(replace(request, paths=[path, *request.paths])) == "spark":
        from recblend.backends.spark import launch

        return launch.resolve_path(request, path)
    return paths.locate_without_spark(path, request.base)


def resolve_recipe_path(request: BackendRequest, path: str) -> StoragePath | None:
    """Resolve a recipe's `path`. Return None for a local file, which takes precedence."""
    return (
        None if get_scheme(path) == "file" or os.path.exists(path) else resolve_path(request, path)
    )


@contextmanager
def open_backend(request: BackendRequest) -> Iterator[Backend]:
    """Open the selected backend, and translate its exceptions into recblend's."""
    if select_engine(request) == "spark":
        from recblend.backends.spark import session

        backend = session.create_backend(request)
    else:
        from recblend.backends.duckdb.backend import create_backend

        backend = create_backend()
    try:
        yield backend
    except Exception as error:
        if request.verbose or not (translated := backend.executor.translate_error(error)):
            raise
        raise translated from error
    finally:
        backend.executor.close()
