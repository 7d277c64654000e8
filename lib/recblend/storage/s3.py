"""S3 as an fsspec file system, with the credentials, region and endpoint of the AWS settings."""

import os
import shutil
import tempfile
from typing import Any

from fsspec.implementations.arrow import ArrowFSWrapper

#: The largest object that one CopyObject request accepts.
MAX_COPY_BYTES = 5 * 10**9
_BUFFER_BYTES = 2**24


def get_endpoint() -> str | None:
    """The endpoint URL that the environment sets in place of Amazon's."""
    return os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL")


class S3FileSystem(ArrowFSWrapper):  # type: ignore[misc]
    """One bucket. Paths are `s3://bucket/key`, where `#`, `?` and `%` are part of the key."""

    cachable = False

    def __init__(self, bucket: str) -> None:
        from pyarrow import fs

        if endpoint := get_endpoint():
            super().__init__(fs.S3FileSystem(endpoint_override=endpoint))
        else:  # from_uri asks S3 for the bucket's region
            super().__init__(fs.S3FileSystem.from_uri(f"s3://{bucket}")[0])

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path.removeprefix("s3://")

    def copy_object(self, source: str, target: str) -> None:
        """Copy with one CopyObject request."""
        self.fs.copy_file(self._strip_protocol(source), self._strip_protocol(target))

    def mv(self, path1: str, path2: str, **_: Any) -> None:
        """Copy a staged object. The source is deleted later, with its staging directory.

        The copy is thus the last request, and an error means that `path2` was not written.
        """
        if self.size(path1) <= MAX_COPY_BYTES:
            self.copy_object(path1, path2)
            return
        # Arrow cannot abort an upload: closing it after a failed download would commit a
        # truncated object. So the download finishes before the multipart upload starts.
        with tempfile.TemporaryFile() as local_copy:
            with self.open(path1, "rb") as source:
                shutil.copyfileobj(source, local_copy, _BUFFER_BYTES)
            local_copy.seek(0)
            with self.open(path2, "wb") as target:
                shutil.copyfileobj(local_copy, target, _BUFFER_BYTES)
