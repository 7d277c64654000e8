"""Publishing a directory on an object store, which has no atomic rename.

The order is: the `INCOMPLETE` marker, the data files, and `_SUCCESS`, which is the commit. Readers
refuse a directory that is incomplete, and the next run discards its files.
"""

from contextlib import suppress

from recblend.storage import markers
from recblend.storage.markers import INCOMPLETE, SUCCESS
from recblend.storage.paths import StoragePath


def publish_directory(source: StoragePath, target: StoragePath, run_id: str) -> bool:
    """Move the files of `source` to `target`. False if another run wrote or took over `target`."""
    if has_files(target) and not markers.is_incomplete(target):
        return False
    (target / INCOMPLETE).write_text(run_id)
    if (target / SUCCESS).exists():  # another run committed since the first check
        remove_marker(target)
        return False
    try:
        _delete_contents(target)
        if not _move_contents(source, target, run_id):
            return False
        (target / SUCCESS).write_text("")
    except OSError:
        with suppress(OSError):  # if the rollback fails too, the marker remains
            if _is_owner(target, run_id):
                _delete_contents(target)
                remove_marker(target)
        raise
    remove_marker(target)
    return True


def has_files(directory: StoragePath) -> bool:
    """Whether any file lies below `directory`. A deleted object can leave an empty prefix."""
    return any(not is_dir or has_files(child) for child, is_dir, _ in directory.list_entries())


def remove_marker(directory: StoragePath) -> None:
    """Delete the `INCOMPLETE` marker if possible. After a commit, a leftover one is ignored."""
    with suppress(OSError):
        directory.fs.rm((directory / INCOMPLETE).path)


def _is_owner(directory: StoragePath, run_id: str) -> bool:
    """Of concurrent runs, the last one to write the marker owns the directory."""
    try:
        with (directory / INCOMPLETE).open() as marker:
            return marker.read().decode() == run_id
    except FileNotFoundError:
        return False


def _move_contents(source: StoragePath, target: StoragePath, run_id: str) -> bool:
    entries = [entry for entry in source.list_entries() if entry.path.name != SUCCESS]
    for child, is_dir, _ in entries:
        if not _is_owner(target, run_id):
            return False
        if not is_dir:
            child.fs.mv(child.path, (target / child.name).path)
        elif not publish_directory(child, target / child.name, run_id):
            return False
    # A run that lost the directory may have completed one more copy.
    expected_sizes = {child.name: size for child, is_dir, size in entries if not is_dir}
    actual_sizes = {child.name: size for child, is_dir, size in target.list_entries() if not is_dir}
    actual_sizes.pop(INCOMPLETE, None)
    return actual_sizes == expected_sizes and _is_owner(target, run_id)


def _delete_contents(directory: StoragePath) -> None:
    """Delete all but the marker. A subdirectory is marked incomplete before it loses a file."""
    entries = sorted(directory.list_entries(), key=lambda entry: entry.path.name != SUCCESS)
    for child, is_dir, _ in entries:
        if is_dir:
            (child / INCOMPLETE).write_text("")
            _delete_contents(child)
        if child.name != INCOMPLETE:
            child.fs.rm(child.path, recursive=is_dir)
