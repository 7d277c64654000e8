"""Paths on the local file system, S3, or any other fsspec file system."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

from fsspec.implementations.local import LocalFileSystem

from recblend.errors import InputError

S3_SCHEMES = ("s3", "s3a", "s3n")
_GLOB = re.compile(r"[*?[]")
_ATOMIC_RENAME_SCHEMES = ("file", "hdfs", "viewfs", "webhdfs", "swebhdfs")


@dataclass(frozen=True, order=True)
class StoragePath:
    """An absolute path. A local one has no scheme.

    Unlike `upath.UPath`, it raises on a storage error, and never reports one as a missing path.
    """

    path: str
    fs: Any = field(default=LocalFileSystem(), compare=False, repr=False)

    def __str__(self) -> str:
        return self.path

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=f"{self.path.rstrip('/')}/{name}" if name else self.path)

    @property
    def name(self) -> str:
        """The last segment of the path."""
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        """The parent directory."""
        return replace(self, path=self.path.rpartition("/")[0] or "/")

    def iterate_ancestors(self) -> Iterator[Self]:
        """Yield the ancestor directories, nearest first, up to the root or the bucket."""
        if self.path.partition("://")[2].count("/") or (self.is_local and self.path != "/"):
            yield self.parent
            yield from self.parent.iterate_ancestors()

    @property
    def is_local(self) -> bool:
        """Whether the path is on the local file system."""
        return self.path.startswith("/")

    @property
    def renames_atomically(self) -> bool:
        """False on object stores, where a rename is a copy."""
        return (get_scheme(self.path) or "file") in _ATOMIC_RENAME_SCHEMES

    def contains(self, other: "StoragePath") -> bool:
        """Return whether the other path is this one or lies below it."""
        return f"{other.path}/".startswith(f"{self.path.rstrip('/')}/")

    def _get_type(self) -> str | None:
        """`file` or `directory`, or None if the file system answers "not found".

        Any other error is raised. fsspec's `exists`, `isdir` and `glob` would report it as absence.
        """
        try:
            return str(self.fs.info(self.path)["type"])
        except (FileNotFoundError, NotADirectoryError):
            return None

    def exists(self) -> bool:
        """Return whether the path exists."""
        return self._get_type() is not None

    def is_dir(self) -> bool:
        """Return whether the path is a directory."""
        return self._get_type() == "directory"

    def get_size(self) -> int:
        """Return a file's size in bytes."""
        return int(self.fs.size(self.path))

    def list_entries(self) -> "list[DirectoryEntry]":
        """Return a directory's entries, sorted by name. Symbolic links are followed."""
        entries = []
        for info in self.fs.ls(self.path, detail=True) if self.is_dir() else ():
            child = self / info["name"].rstrip("/").rpartition("/")[2]
            if info.get("islink") and child.exists():
                entries.append(DirectoryEntry(child, child.is_dir(), child.get_size()))
            else:
                entries.append(
                    DirectoryEntry(child, info["type"] == "directory", info["size"] or 0)
                )
        return sorted(entries)

    def expand_glob(self) -> list[Self]:
        """Return this path if it exists, and otherwise its matches as a glob."""
        if self.exists():
            return [self]
        if hasattr(self.fs, "expand_glob"):  # Hadoop has a glob syntax of its own
            return sorted(replace(self, path=path) for path in self.fs.expand_glob(self.path))
        literal_ancestors = (p for p in self.iterate_ancestors() if not _GLOB.search(p.path))
        base = next(literal_ancestors, None)
        if base is None or not _GLOB.search(self.path):
            return []
        patterns = self.path.removeprefix(base.path).strip("/").split("/")
        return sorted({replace(self, path=match.path) for match in _match_glob(base, patterns)})

    def open(self, mode: str = "rb") -> BinaryIO:
        """Open the file in binary mode."""
        return self.fs.open(self.path, mode)

    def open_decompressed(self) -> BinaryIO:
        """Open the file for reading, and decompress it if its extension says so."""
        return self.fs.open(self.path, "rb", compression="infer")

    def write_text(self, text: str) -> None:
        """Write a small file."""
        with self.open("wb") as file:
            file.write(text.encode())

    def make_directory(self) -> None:
        """Create the directory and its ancestors. Object stores need none."""
        if self.renames_atomically:
            self.fs.makedirs(self.path, exist_ok=True)


class DirectoryEntry(NamedTuple):
    """A file or subdirectory in a directory listing."""

    path: StoragePath
    is_dir: bool
    size: int


def _match_glob(base: StoragePath, patterns: Sequence[str]) -> Iterator[StoragePath]:
    """The paths below `base` whose segments match `patterns`. `**` matches any number of them."""
    if not patterns:
        yield base
        return
    pattern, *remaining = patterns
    if not _GLOB.search(pattern):
        if (base / pattern).exists():
            yield from _match_glob(base / pattern, remaining)
        return
    if pattern == "**":
        yield from _match_glob(base, remaining)
    for child, is_dir, _ in base.list_entries():
        if pattern == "**" and is_dir:
            yield from _match_glob(child, patterns)
        elif fnmatchcase(child.name, pattern) and (is_dir or not remaining):
            yield from _match_glob(child, remaining)


def get_scheme(path: str) -> str | None:
    """Return the scheme of a URL, such as `s3`."""
    match = re.match(r"(\w[\w+.-]*):(?=/)", path)
    return match[1] if match else None


def resolve_local_path(path: str, base: Path | None = None) -> StoragePath:
    """Return an absolute local path, with symbolic links resolved."""
    path = os.path.expanduser(re.sub(r"^file:(//)?", "", path))
    return StoragePath(os.path.realpath(os.path.join(base or "", path)))


def resolve_s3_path(path: str) -> StoragePath:
    """Return an S3 path, with the credentials, region and endpoint of the AWS settings."""
    from recblend.storage.s3 import S3FileSystem

    if redact_secrets(path) != path:
        raise InputError("Give S3's keys as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
    key = path.partition("://")[2].rstrip("/")
    if not key:  # pathlib.Path collapses the two slashes
        raise InputError(f"{path} names no bucket. Write s3://BUCKET/KEY, as a string.")
    return StoragePath(f"s3://{key}", S3FileSystem(key.partition("/")[0]))


def locate_without_spark(path: str, base: Path | None = None) -> StoragePath:
    """Return a local or S3 path. Any other URL is an error, and never a local directory's name."""
    if get_scheme(path) in S3_SCHEMES:
        return resolve_s3_path(path)
    if get_scheme(path) not in (None, "file"):
        raise InputError(f"{redact_secrets(path)} is neither a local path nor an s3:// URL.")
    return resolve_local_path(path, base)


def iterate_link_targets(start: StoragePath) -> Iterator[StoragePath]:
    """Yield `start` and each path in the chain of symbolic links that begins at it."""
    yield start
    path = start.path
    while start.is_local and os.path.exists(path):
        path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        yield StoragePath(os.path.normpath(path))
        if not os.path.islink(path):
            return
        path = os.path.join(os.path.dirname(path), os.readlink(path)).rstrip("/")


def redact_secrets(text: str) -> str:
    """Return a path without the user and password that its URL may hold."""
    version_suffix = re.search(r"(@v\d+)?$", text)
    assert version_suffix is not None
    # An S3 secret key may start with digits and a slash, and S3's URLs have no ports.
    not_a_port = "" if text.startswith("s3") else r"(?!\d*/)"
    credentials = rf"(?<=://)[^/@:]*:{not_a_port}[^@]*@([^/]*@)?"
    return re.sub(credentials, "", text[: version_suffix.start()]) + version_suffix[0]
