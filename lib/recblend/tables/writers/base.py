"""The steps that all outputs share, and outputs that are one small file."""

from collections.abc import Callable
from dataclasses import dataclass

from recblend.errors import OutputError
from recblend.storage import destinations, staging
from recblend.storage.paths import StoragePath
from recblend.storage.staging import Stage

#: The last step for an output that is built and verified.
Publish = Callable[[], None]
_REPORT_MARK = b'name="generator" content="recblend"'


@dataclass(frozen=True)
class FileOutput:
    """A validated output path for one file."""

    path: StoragePath
    overwrite: bool

    @classmethod
    def from_path(cls, path: StoragePath, overwrite: bool) -> "FileOutput":
        """Validate that a file may be written at `path`."""
        destinations.validate_writable(path)
        staging.recover_output(path)
        if path.is_dir():
            raise OutputError(f"The output {path} is a directory, and should be a file.")
        if path.exists():
            destinations.validate_overwrite(path, overwrite)
        return cls(path, overwrite)

    def stage_text(self, stage: Stage, text: str) -> Publish:
        """Write `text` to the staging directory, and return the step that publishes it."""
        (stage.directory / "file").write_text(text)
        return build_move_step(stage, stage.directory / "file", "", self.overwrite)


def validate_report_output(path: StoragePath, overwrite: bool) -> FileOutput:
    """Validate a report's path. A report may always replace an earlier report."""
    if not path.name.lower().endswith((".html", ".htm")):
        raise OutputError(f"The report {path} should end in .html.")
    if path.exists() and not path.is_dir():
        with path.open() as page:
            overwrite |= _REPORT_MARK in page.read(4096)
    return FileOutput.from_path(path, overwrite)


def validate_recipe_output(path: StoragePath, overwrite: bool) -> FileOutput:
    """Validate the output path of a tuned blend."""
    if not path.name.lower().endswith((".yaml", ".yml")):
        raise OutputError(f"The output {path} is a recipe, and should end in .yaml.")
    return FileOutput.from_path(path, overwrite)


def build_move_step(
    stage: Stage, staged: StoragePath, relative_path: str, overwrite: bool
) -> Publish:
    """Return the step that moves a staged file or directory to its final path."""

    def publish() -> None:
        if not stage.publish(staged, relative_path, replace=overwrite):
            raise OutputError(
                f"Another run wrote {stage.root / relative_path} meanwhile. It is left as it is."
            )

    return publish


def verify_staged_count(stage: Stage, actual: int, expected: int | None, unit: str) -> None:
    """Raise if the staged files hold another number of `unit` than was computed."""
    if actual != expected:
        raise OutputError(
            f"The files staged for {stage.root} hold {actual:,} {unit}, and {expected or 0:,} were "
            "computed, so nothing was published. On a cluster, write to storage that the driver "
            "and all workers share."
        )
