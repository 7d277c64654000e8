"""Reading a recipe file."""

import re
from typing import Any

from recblend.config import recipe
from recblend.errors import InputError
from recblend.storage import paths
from recblend.storage.paths import StoragePath


def read_recipe(path: str, resolved_path: StoragePath | None = None) -> dict[str, Any]:
    """Read the recipe at a local or S3 `path`, or at `resolved_path` if that is given."""
    if resolved_path is None and paths.get_scheme(path) in paths.S3_SCHEMES:
        resolved_path = paths.resolve_s3_path(path)
    try:
        with (
            resolved_path.open()
            if resolved_path
            else open(re.sub("^file:(//)?", "", path), "rb") as file
        ):
            return recipe.parse_recipe(path, file)
    except OSError as error:
        raise InputError(f"Cannot read the recipe {path}: {error.strerror or error}.") from None
