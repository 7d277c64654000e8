"""A private staging directory beside the output, and the renames that publish its contents."""

import os
import shutil
import stat
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from filelock import FileLock

from recblend.errors import OutputError
from recblend.storage import object_store
from recblend.storage.paths import StoragePath

_ATTEMPTS = 5
#: Remote file systems have no locks, so there only age tells that a run is dead.
_ABANDONED_AFTER_SECONDS = 48 * 3600


def _get_staging_root(root: StoragePath) -> StoragePath:
    return root.parent / f".{root.name}.recblend"


def _make_lock(run_directory: StoragePath, timeout: float = -1) -> FileLock:
    return FileLock((run_directory / "lock").path, timeout=timeout, thread_local=False)


def recover_output(root: StoragePath) -> None:
    """Delete the staging directories of dead runs, and restore an output that one displaced."""
    for run_directory, _, _ in _get_staging_root(root).list_entries():
        if run_directory.is_local:
            # The operating system releases the lock of a process that has died.
            with suppress(OSError), _make_lock(run_directory, timeout=0):
                _restore_displaced(root, run_directory)
                _delete_directory(run_directory)
            continue
        _restore_displaced(root, run_directory)  # a live run just repeats its swap
        start_time = run_directory.name.partition("-")[0]
        if start_time.isdecimal() and time.time() - int(start_time) > _ABANDONED_AFTER_SECONDS:
            _delete_directory(run_directory)


def find_displaced(root: StoragePath) -> Iterator[tuple[StoragePath, StoragePath]]:
    """Yield each path in `root` that an unfinished swap has displaced, with its old contents.

    `root` may be a glob. Unlike `recover_output`, this writes nothing, so readers can call it.
    """
    if not root.renames_atomically:
        return
    staging_roots = (
        [_get_staging_root(root)] if root.exists() else _get_staging_root(root).expand_glob()
    )
    for staging_root in staging_roots:
        table = staging_root.parent / staging_root.name.removeprefix(".").removesuffix(".recblend")
        with suppress(FileNotFoundError):  # the last run finished and removed the directory
            for run_directory, _, _ in staging_root.list_entries():
                if displaced := _find_displaced_by(run_directory, table):
                    yield displaced


def _find_displaced_by(
    run_directory: StoragePath, table: StoragePath
) -> tuple[StoragePath, StoragePath] | None:
    with suppress(FileNotFoundError):  # the run finished meanwhile
        if (run_directory / "old").exists():
            with (run_directory / "target").open() as file:
                target = table / file.read().decode()
            return None if target.exists() else (target, run_directory / "old")
    return None


def _restore_displaced(root: StoragePath, run_directory: StoragePath) -> None:
    if root.renames_atomically and (run_directory / "old").exists():
        with (run_directory / "target").open() as file:
            move_path(run_directory / "old", root / file.read().decode())
        # If `old` remains, the swap succeeded. A partly deleted `old` must never be restored.
        move_path(run_directory / "old", run_directory / "replaced")


@dataclass(frozen=True)
class Stage:
    """One run's staging directory. `root` is the output, or the table that it is a partition of."""

    root: StoragePath
    directory: StoragePath

    def publish(self, staged: StoragePath, relative_path: str = "", *, replace: bool) -> bool:
        """Move `staged` to its final path. Return False if that exists and `replace` is False."""
        target = self.root / relative_path
        if not target.renames_atomically and staged.is_dir():
            return object_store.publish_directory(staged, target, self.directory.name)
        target.parent.make_directory()
        if target.is_local and target.exists():
            _copy_permissions(target, staged)
        if replace and not staged.is_dir():
            return move_path(staged, target, replace=True)
        for attempt in range(_ATTEMPTS):
            if move_path(staged, target):
                return True
            if not replace:
                return False
            (self.directory / "target").write_text(relative_path)
            move_path(self.directory / "old", self.directory / f"replaced-{attempt}")
            move_path(target, self.directory / "old")
        raise OutputError(f"Other runs keep replacing {target}; this one gave up.")


@contextmanager
def open_stage(root: StoragePath) -> Iterator[Stage]:
    """Create a staging directory, which no other run deletes while this process lives."""
    staging_root = _get_staging_root(root)
    with ExitStack() as locks:
        for attempt in range(1, _ATTEMPTS + 1):
            directory = staging_root / f"{int(time.time())}-{uuid.uuid4().hex[:12]}"
            try:
                directory.make_directory()
                if directory.is_local:
                    locks.enter_context(_make_lock(directory))
                    if root.exists() and not os.stat(root.path).st_mode & stat.S_IROTH:
                        _copy_permissions(root, directory)  # as private as what it will replace
                        os.chmod(directory.path, os.stat(directory.path).st_mode | stat.S_IRWXU)
                (directory / "target").write_text("")
                break
            except FileNotFoundError:  # another run deleted it before it was locked
                if attempt == _ATTEMPTS:
                    raise
        try:
            yield Stage(root, directory)
        finally:
            _restore_displaced(root, directory)
            _delete_directory(directory)
            with suppress(OSError):
                if staging_root.renames_atomically:
                    staging_root.fs.rmdir(staging_root.path)


def move_path(source: StoragePath, target: StoragePath, *, replace: bool = False) -> bool:
    """Rename `source`. Return False if it is missing, or `target` exists without `replace`."""
    try:
        if not source.is_local:
            if not source.exists():
                return False
            if not replace and (target.list_entries() if target.is_dir() else target.exists()):
                return False
            source.fs.mv(source.path, target.path, overwrite=replace)
        elif replace or source.is_dir():
            os.rename(source.path, target.path)  # refuses a directory that is not empty
        else:
            _move_file(source.path, target.path)
    except OSError:
        if (target.exists() and not replace) or not source.exists():
            return False
        raise
    return True


def _move_file(source: str, target: str) -> None:
    try:
        os.link(source, target)  # unlike a rename, never replaces
    except OSError:
        if os.path.exists(target):
            raise
        os.rename(source, target)  # some mounts have no hard links
    else:
        os.unlink(source)


def _delete_directory(directory: StoragePath) -> None:
    if directory.is_local:
        shutil.rmtree(directory.path, ignore_errors=True)
    else:
        with suppress(OSError):
            directory.fs.rm(directory.path, recursive=True)


def _copy_permissions(old: StoragePath, new: StoragePath) -> None:
    """Copy the mode and the owner of `old` to `new`, which replaces it, recursively."""
    status, entries = os.stat(old.path), old.list_entries()
    mode = stat.S_IMODE(status.st_mode)
    files = [entry.path for entry in entries if not entry.is_dir]
    data_files = [file for file in files if file.name[0] not in "._"]
    for child, is_dir, _ in new.list_entries():
        if is_dir and (old / child.name).is_dir():
            _copy_permissions(old / child.name, child)
        elif data_files and not is_dir:
            _copy_permissions(data_files[0], child)
    if new.is_dir() and not old.is_dir():
        mode |= (mode & 0o444) >> 2 | 0o700  # the file's readers may enter the directory
    with suppress(PermissionError):
        os.chown(new.path, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)
    with suppress(PermissionError):  # some mounts have no permissions
        os.chmod(new.path, mode)
