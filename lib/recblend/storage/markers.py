"""Marker files that tell a complete directory from one whose publication was interrupted."""

from recblend.storage.paths import StoragePath

SUCCESS = "_SUCCESS"
#: Written to an object store before the first data file. It holds the id of the writing run.
INCOMPLETE = "_recblend.incomplete"


def is_incomplete(directory: StoragePath) -> bool:
    """Whether a run started to publish files in `directory` and has not committed them."""
    if not (directory / INCOMPLETE).exists() or (directory / SUCCESS).exists():
        return False
    log_entries = (directory / "_delta_log").list_entries()
    return not any(entry.path.name.endswith(".json") for entry in log_entries)
