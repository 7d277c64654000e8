"""Loading exactly the listed files, through local copies where Spark cannot read the originals."""

import atexit
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, reduce
from itertools import groupby

from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql import types as T

from recblend.backends.scratch import ScratchDirectory
from recblend.backends.spark import hadoop
from recblend.errors import InputError
from recblend.storage import partitions
from recblend.storage.listing import DataFile
from recblend.storage.paths import StoragePath
from recblend.storage.text import (
    copy_as_utf8,
    get_compression,
)

WIDE_ENCODINGS = ("utf-16", "utf-32")
_JAVA_NAMES = {"ascii": "UTF-8", "cp949": "MS949", "mac-roman": "MacRoman"}
_JAVA_NAMES |= {"iso8859-1": "ISO-8859-1"}
_JAVA_NAMES |= {
    f"utf-{bits}-{end}": f"UTF-{bits}{end}" for bits in (16, 32) for end in ("le", "be")
}
#: Spark 4 decodes only these charsets, unless the session has `_LEGACY_CHARSETS_KEY` set.
_STANDARD_CHARSETS = {"iso-8859-1", "utf-8", "utf-16", "utf-16be", "utf-16le", "utf-32"}
_LEGACY_CHARSETS_KEY = "spark.sql.legacy.javaCharsets"


def load_files(
    session: SparkSession,
    files: Sequence[DataFile],
    partition_columns: Sequence[str],
    file_schema: T.StructType,
    read: Callable[[DataFrameReader, list[str]], DataFrame],
) -> DataFrame:
    """Read exactly these files, with their partitions' values as text."""

    def get_table_root(file: DataFile) -> StoragePath | None:
        return partitions.split_partition(file.path.parent)[0] if partition_columns else None

    schema = T.StructType(
        [*file_schema, *(T.StructField(name, T.StringType()) for name in partition_columns)]
    )
    files = [make_visible(session, file) for file in files]
    frames = []
    for root, group in groupby(files, get_table_root):
        reader = session.read.schema(schema)
        reader = reader.option("basePath", hadoop.to_uri(root)) if root else reader
        frames.append(read(reader, [hadoop.to_escaped_uri(file.path) for file in group]))
    return reduce(lambda left, right: left.union(right), frames)


@cache
def _get_scratch_directory() -> ScratchDirectory:
    # The library's results are lazy, so what they read must last as long as the process.
    scratch = ScratchDirectory()
    atexit.register(scratch.close)
    return scratch


def _make_temporary_file(session: SparkSession, file: DataFile, reason: str) -> DataFile:
    """Return a path in a temporary directory, which only local executors can read."""
    master = session.conf.get("spark.master", "") or ""
    if not (file.path.is_local and master.startswith("local")):
        raise InputError(f"Spark cannot read {file.path} on a cluster, because {reason}.")
    root = StoragePath(str(_get_scratch_directory().make_directory()))
    directory = root / partitions.format_directory(file.partition)
    directory.make_directory()
    return replace(file, path=directory / f"part{re.sub('[^.a-z0-9]', '', file.path.name)}")


def make_visible(session: SparkSession, file: DataFile) -> DataFile:
    """Return `file`, or a symbolic link to it if Spark would skip or reject its name."""
    if not re.search("^[._]|:", file.path.name):
        return file
    reason = "its name starts with . or _, or holds a colon. Rename it"
    link = _make_temporary_file(session, file, reason)
    os.symlink(file.path.path, link.path.path)
    return link


def _copy_as_utf8(session: SparkSession, file: DataFile, encoding: str) -> DataFile:
    reason = f"of its encoding ({encoding}) or compression. Save it as UTF-8 text"
    if not supports_encoding(session, encoding):
        reason += f", or set {_LEGACY_CHARSETS_KEY}=true"
    copy = _make_temporary_file(session, file, reason)
    copy = replace(copy, path=copy.path.parent / "part")
    copy_as_utf8(file.path, encoding, copy.path.path)
    return copy


def supports_encoding(session: SparkSession, encoding: str) -> bool:
    """Return whether the session can decode `encoding`."""
    return (
        _JAVA_NAMES.get(encoding, encoding).lower() in _STANDARD_CHARSETS
        or session.version.startswith("3.")
        or str(session.conf.get(_LEGACY_CHARSETS_KEY)).lower() == "true"
    )


def make_readable(
    session: SparkSession, files: Sequence[DataFile], encoding: str, *, by_line: bool
) -> tuple[Sequence[DataFile], str]:
    """Return files that the session can find and decode, and their Java charset."""
    if (
        not supports_encoding(session, encoding)
        or (by_line and encoding.startswith(WIDE_ENCODINGS))
        or any(get_compression(file.path) not in (None, "gzip", "bz2") for file in files)
    ):
        return [_copy_as_utf8(session, file, encoding) for file in files], "UTF-8"
    return [make_visible(session, file) for file in files], _JAVA_NAMES.get(encoding, encoding)


def describe_files(files: Sequence[DataFile]) -> str:
    """Name `files` in an error message."""
    return str(files[0].path) if len(files) == 1 else f"{files[0].path}, or a file like it,"
