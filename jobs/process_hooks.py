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


_lock = threading.Lock()
_takers: Counter[str] = Counter()
_as_found: dict[str, tuple[int, bool]] = {}


@contextmanager
def diverted(name: str, handler: logging.Handler, level: int | None = None) -> Iterator[None]:
    """Its lines go to the handler and not to the root's. Threads may overlap, so the last to leave puts it back."""
    logger = logging.getLogger(name)
    with _lock:
        _as_found.setdefault(name, (logger.level, logger.propagate))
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
                found_level, logger.propagate = _as_found.pop(name)
                logger.setLevel(found_level)
            logger.removeHandler(handler)
