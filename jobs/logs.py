"""Taking over a logger for a while, in a process that may be another program's."""

import logging
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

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
