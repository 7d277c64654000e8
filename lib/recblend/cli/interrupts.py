"""Ctrl-C stops a command at any moment before it publishes, and leaves no process behind."""

import io
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn


class _State:
    interrupted = False


def _handle_sigint(signal_number: int, frame: object) -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a second one must not abort the cleanup
    _State.interrupted = True
    if "pyspark" in sys.modules:
        sys.stderr = io.StringIO()  # Spark's threads would print how their connections broke
        _terminate_children()
    raise KeyboardInterrupt


def _terminate_children() -> None:
    """Terminate the JVM that this process started, which ignores Ctrl-C, and its workers."""
    import psutil

    def send_signal(signal_number: int, processes: Iterable[psutil.Process]) -> None:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal_number)

    children: set[psutil.Process] = set()
    for stop_signal in (signal.SIGTERM, signal.SIGKILL):
        # Suspend them all first: one that forked just before it exited would leave an orphan.
        while new_children := set(psutil.Process().children(recursive=True)) - children:
            send_signal(signal.SIGSTOP, new_children)
            children |= new_children
        send_signal(stop_signal, children)
        send_signal(signal.SIGCONT, children)
        psutil.wait_procs(children, timeout=2)


@contextmanager
def handle_interrupts() -> Iterator[Callable[[], bool]]:
    """Handle Ctrl-C in this block. Yield a function that returns whether one occurred."""
    _State.interrupted = False
    previous_handler, stderr = signal.signal(signal.SIGINT, _handle_sigint), sys.stderr
    try:
        yield lambda: _State.interrupted
    finally:
        if _State.interrupted:
            print("Interrupted. Nothing was published.", file=stderr)
        else:
            signal.signal(signal.SIGINT, previous_handler)


def ignore_interrupts() -> None:
    """Ignore Ctrl-C from now on, so that publishing is never reported as interrupted."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if _State.interrupted:  # a library suppressed the KeyboardInterrupt
        raise KeyboardInterrupt


def exit_with(code: int) -> NoReturn:
    """Exit with `code`, ignoring Ctrl-C during shutdown."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.exit(code)
