"""The command line. This file imports little, so that Ctrl-C is handled from the first moment."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from recblend.cli import console, interrupts
from recblend.errors import RecblendError


def run(arguments: Sequence[str], base: Path | None = None) -> int:
    """Run one command and return its exit code. Relative paths start at `base`, if given."""
    with interrupts.handle_interrupts() as is_interrupted:
        try:
            from recblend.cli import parsing

            if parsed := parsing.parse_arguments(arguments):
                from recblend.cli import running

                running.run_command(*parsed, base)
        except BaseException as error:
            if is_interrupted():  # a library may have wrapped the KeyboardInterrupt
                return 130
            if not isinstance(error, RecblendError):
                raise
            console.print_error(f"Error: {error}")
            return error.exit_code
    return 0


def main() -> NoReturn:
    """The `recblend` command."""
    interrupts.exit_with(run(sys.argv[1:]))


def submit(script: str) -> NoReturn:
    """Run the command that a script in jobs/ is named after; without arguments, on its recipe."""
    name, root = Path(script).stem, Path(script).resolve().parents[1]
    if sys.argv[1:]:
        interrupts.exit_with(run([name, *sys.argv[1:]]))
    console.print_error(
        f"No arguments: running conf/{name}.yaml, which ships set to the bundled sample."
    )
    interrupts.exit_with(run([name, "--config", str(root / "conf" / f"{name}.yaml")], root))
