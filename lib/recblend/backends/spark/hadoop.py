"""An fsspec adapter for Hadoop's file systems, so that paths resolve as they do in Spark."""

import datetime
import io
import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

from fsspec import AbstractFileSystem
from py4j.protocol import Py4JJavaError
from pyspark import SparkContext
from pyspark.sql import SparkSession

from recblend.errors import InputError
from recblend.storage.paths import StoragePath, get_scheme, resolve_local_path

_NOT_FOUND_EXCEPTIONS = ("FileNotFoundException", "ParentNotDirectoryException")


def to_uri(path: StoragePath) -> str:
    """Return `path` as a URI for Spark's writers."""
    return f"file:{path.path}" if path.is_local else path.path


def to_escaped_uri(path: StoragePath) -> str:
    """Return `path` as a URI for Spark's readers, which expand unescaped globs."""
    return re.sub(r"([][{}*?\\])", r"\\\1", to_uri(path))


def resolve_path(session: SparkSession | None, path: str, base: Path | None = None) -> StoragePath:
    """Resolve `path` as Spark does. `session` is None over Spark Connect, which has no Hadoop."""
    if session is not None:
        context: Any = session.sparkContext
        return resolve_with_settings(context._jsc.hadoopConfiguration(), path, base)
    if get_scheme(path) not in (None, "file"):
        raise InputError(f"Over Spark Connect, read {path} with spark.read and pass the DataFrame.")
    return resolve_local_path(path, base)


def resolve_with_settings(settings: Any, path: str, base: Path | None) -> StoragePath:
    """Resolve `path`, by default on the `fs.defaultFS` of the Hadoop configuration `settings`."""
    scheme = get_scheme(path) or ("file" if base else get_scheme(settings.get("fs.defaultFS")))
    if scheme == "file":
        return resolve_local_path(path, base)
    file_system = HadoopFileSystem(path, settings)
    return StoragePath(file_system.qualify_path(path), file_system)


def _translate_java_errors(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        try:
            return method(*arguments, **keywords)
        except Py4JJavaError as error:
            message = error.java_exception.toString()
            is_missing = message.partition(":")[0].endswith(_NOT_FOUND_EXCEPTIONS)
            raise (FileNotFoundError if is_missing else OSError)(message) from None

    return wrapper


class HadoopFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """The file system of one URL, reached through the JVM. Paths are absolute URLs."""

    cachable = False

    def __init__(self, url: str, settings: Any) -> None:
        super().__init__()
        gateway: Any = SparkContext._gateway
        self._gateway, self._hadoop = gateway, gateway.jvm.org.apache.hadoop.fs
        self._fs = self._hadoop.Path(url).getFileSystem(settings)

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path

    def _to_java_path(self, path: str) -> Any:
        return self._hadoop.Path(f"{path}/")  # a bucket's root needs the slash

    def qualify_path(self, path: str) -> str:
        """Return the absolute URL of `path`."""
        return str(self._fs.makeQualified(self._hadoop.Path(path)).toString())

    @_translate_java_errors
    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return _describe_status(self._fs.getFileStatus(self._to_java_path(path)))

    @_translate_java_errors
    def ls(self, path: str, detail: bool = True, **_: Any) -> list[dict[str, Any]]:
        return [
            _describe_status(status) for status in self._fs.listStatus(self._to_java_path(path))
        ]

    @_translate_java_errors
    def modified(self, path: str) -> datetime.datetime:
        milliseconds = self._fs.getFileStatus(self._to_java_path(path)).getModificationTime()
        return datetime.datetime.fromtimestamp(milliseconds / 1000, datetime.UTC)

    @_translate_java_errors
    def expand_glob(self, path: str) -> list[str]:
        """Return the URLs that match a glob in Hadoop's syntax, which includes `{a,b}`."""
        return [
            _describe_status(status)["name"]
            for status in self._fs.globStatus(self._to_java_path(path)) or []
        ]

    @_translate_java_errors
    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        self._fs.mkdirs(self._to_java_path(path))

    @_translate_java_errors
    def rm(self, path: str, recursive: bool = False, maxdepth: None = None) -> None:
        self._fs.delete(self._to_java_path(path), recursive)

    def rmdir(self, path: str) -> None:
        self.rm(path)

    @_translate_java_errors
    def mv(self, path1: str, path2: str, overwrite: bool = False, **_: Any) -> None:
        source, target, fs = self._to_java_path(path1), self._to_java_path(path2), self._fs
        if StoragePath(path1).renames_atomically:
            # FileSystem.rename would nest a directory inside one that appeared meanwhile.
            rename = self._hadoop.Options.Rename
            rename_options = self._gateway.new_array(rename, 1)
            rename_options[0] = (
                rename.OVERWRITE if overwrite or StoragePath(path2, self).is_dir() else rename.NONE
            )
            context = self._hadoop.FileContext.getFileContext(fs.getUri(), fs.getConf())
            context.rename(source, target, rename_options)
        elif overwrite:  # an object appears atomically when its upload ends
            self._hadoop.FileUtil.copy(fs, source, fs, target, True, fs.getConf())
        elif not fs.rename(source, target):
            raise OSError(f"{path1} cannot be moved to {path2}")

    @_translate_java_errors
    def _open(self, path: str, mode: str = "rb", **_: Any) -> Any:
        if mode == "rb":
            return io.BufferedReader(
                _JavaStream(self._fs.open(self._to_java_path(path)), self.size(path)), 2**16
            )
        return _JavaStream(self._fs.create(self._to_java_path(path), True), 0)


def _describe_status(status: Any) -> dict[str, Any]:
    entry_type = "directory" if status.isDirectory() else "file"
    return {"name": status.getPath().toString(), "type": entry_type, "size": status.getLen()}


class _JavaStream(io.RawIOBase):
    """A Java input or output stream."""

    def __init__(self, stream: Any, size: int) -> None:
        self._stream, self._size, self._position = stream, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0, /) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    @_translate_java_errors
    def readinto(self, buffer: Any, /) -> int:
        if self._position >= self._size:
            return 0
        self._stream.seek(self._position)
        data = self._stream.readNBytes(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    @_translate_java_errors
    def write(self, data: Any, /) -> int:
        self._stream.write(bytearray(data))
        return len(data)

    @_translate_java_errors
    def close(self) -> None:
        if not self.closed:
            self._stream.close()
        super().close()
