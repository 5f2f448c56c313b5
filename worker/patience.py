"""Waiting out a database that is down, locked or full, so that finished work is not thrown away."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from sqlalchemy.exc import DBAPIError

from jobs.store.database import explain, is_outage

log = logging.getLogger(__name__)
T = TypeVar("T")


def patiently(transaction: Callable[[], T], on_wait: Callable[[], object] = lambda: None) -> T:
    """Never gives up. A child that waits here is killed when its worker stops."""
    complained = False
    while True:
        try:
            return transaction()
        except DBAPIError as error:
            if not is_outage(error):
                raise
            if not complained:
                log.warning("Waiting for the database: %s", explain(error))
            complained = True
        on_wait()
        time.sleep(0.5)
