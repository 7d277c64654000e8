"""Standard output for results, standard error for everything else."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from recblend.reporting.escaping import escape_lines


def print_error(text: str) -> None:
    """Write a line to standard error."""
    text = escape_lines(text)
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        from recblend.backends.spark.session import print_error

        print_error(text)
    else:
        with suppress(OSError):
            print(text, file=sys.stderr, flush=True)


class _ErrorStreamHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_error(f"{self.format(record)};\n")


@contextmanager
def log_statements() -> Iterator[None]:
    """Write each SQL statement that an engine runs to standard error."""
    logger, handler = logging.getLogger("recblend"), _ErrorStreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


def print_result(text: str) -> None:
    """Write a result. The run has succeeded even if standard output is closed."""
    if sys.stdout is None:
        return
    text, encoding = escape_lines(text), sys.stdout.encoding or "utf-8"
    if not "─".encode(encoding, "ignore"):
        text = text.replace("─", "-")
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except OSError:
        # Python flushes once more as it exits, and would report the closed pipe then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
