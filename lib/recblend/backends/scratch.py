"""A private temporary directory, which remains only if its process is killed."""

import os
import shutil
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = "recblend-scratch-"


class ScratchDirectory:
    """A new directory under TMPDIR. Creating one deletes those of terminated processes."""

    def __init__(self) -> None:
        for marker in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/held"):
            with suppress(OSError):
                if marker.parent.lstat().st_uid == os.getuid():
                    with FileLock(marker.with_name("lock"), timeout=0):
                        shutil.rmtree(marker.parent)
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX))
        self._lock = FileLock(self.path / "lock", thread_local=False)
        self._lock.acquire()
        # Cleanup skips a directory without this marker, whose owner may not have the lock yet.
        (self.path / "held").touch()

    def make_directory(self) -> Path:
        """Create an empty subdirectory."""
        directory = self.path / uuid.uuid4().hex
        directory.mkdir()
        return directory

    def close(self) -> None:
        """Delete the directory and its contents."""
        shutil.rmtree(self.path, ignore_errors=True)
        self._lock.release()
