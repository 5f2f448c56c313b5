"""Signals that ask a command to stop."""

import os
import signal
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress


class Stopped(SystemExit):
    """What KeyboardInterrupt is to Ctrl-C, for SIGTERM and a closed terminal."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.number = number


@contextmanager
def on_signals(act: Callable[[int], None], *numbers: int) -> Iterator[None]:
    """Of these signals and of SIGTERM and SIGHUP."""

    def handle(number: int, _frame: object) -> None:
        if number == signal.SIGHUP:
            _leave_terminal()
        act(number)

    # Under nohup, SIGHUP is ignored and stays so.
    hang_up = [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN else []
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # no other may handle signals
            for number in (*numbers, signal.SIGTERM, *hang_up):
                stack.callback(signal.signal, number, signal.signal(number, handle))
        yield


@contextmanager
def raising_stopped() -> Iterator[None]:
    """Only once: the kernel and the shell each send SIGHUP, and the second would break into the clearing up."""
    received: list[int] = []

    def stop(number: int) -> None:
        received.append(number)
        if len(received) == 1:
            raise Stopped(number)

    with on_signals(stop):
        yield


def _leave_terminal() -> None:
    """Once it has closed, every write to it fails, and it no longer says that it is one."""
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        for handle in (1, 2):
            with suppress(OSError):
                if stat.S_ISCHR(os.fstat(handle).st_mode):
                    os.dup2(nowhere.fileno(), handle)
