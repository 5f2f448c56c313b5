"""Taking over the stop signals and a logger for a while, in a process that may be another program's."""

import logging
import os
import signal
import stat
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress


class Stopped(SystemExit):
    """Raised for SIGTERM or a closed terminal, as KeyboardInterrupt is for Ctrl-C."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.number = number


@contextmanager
def on_signals(act: Callable[[int], None], *numbers: int) -> Iterator[None]:
    """Call `act` on SIGTERM, SIGHUP and the given signals while the block runs."""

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
    """Raise Stopped on the first stop signal only. The kernel and the shell each send SIGHUP."""
    received: list[int] = []

    def stop(number: int) -> None:
        received.append(number)
        if len(received) == 1:
            raise Stopped(number)

    with on_signals(stop):
        yield


def _leave_terminal() -> None:
    """Send output to /dev/null, as a closed terminal fails every write and no longer passes `isatty`."""
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        for handle in (1, 2):
            with suppress(OSError):
                if stat.S_ISCHR(os.fstat(handle).st_mode):
                    os.dup2(nowhere.fileno(), handle)


_lock = threading.Lock()
_takers: Counter[str] = Counter()
_original_state: dict[str, tuple[int, bool]] = {}


@contextmanager
def diverted(name: str, handler: logging.Handler, level: int | None = None) -> Iterator[None]:
    """Send a logger's lines to the handler and not the root's. Of overlapping threads, the last restores the logger."""
    logger = logging.getLogger(name)
    with _lock:
        _original_state.setdefault(name, (logger.level, logger.propagate))
        _takers[name] += 1
        logger.addHandler(handler)
        logger.setLevel(logger.level if level is None else level)
        logger.propagate = False
    try:
        yield
    finally:
        with _lock:
            _takers[name] -= 1
            if not _takers[name]:
                original_level, logger.propagate = _original_state.pop(name)
                logger.setLevel(original_level)
            logger.removeHandler(handler)
