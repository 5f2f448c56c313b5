"""Loaded by Python at start-up when this folder is on PYTHONPATH. It makes a child misbehave on cue.

A document that says CRASH aborts the child. One that says HANG blocks it, the first time only. One that says
STALL keeps it busy, making progress but never finishing, for as long as the home has a file named `stall`.
While the home has a file named `deaf`, the next Celery node removes it and consumes nothing.
"""

import os
import sys
import time
from pathlib import Path


def _install(home):
    from worker.reading.reader import Reader

    start, read = Reader.start, Reader.read

    def noting_start(self, runner):
        self.runner = runner
        return start(self, runner)

    def faulty_read(self, text, asked):
        if "CRASH" in text:
            os.abort()
        if "HANG" in text and not (home / "hung").exists():
            (home / "hung").touch()
            time.sleep(3600)
        while "STALL" in text and (home / "stall").exists() and self.runner.keep_going():
            time.sleep(0.05)
        return read(self, text, asked)

    Reader.start, Reader.read = noting_start, faulty_read


if sys.orig_argv[-1] == "worker.node":
    _home = Path(os.environ["NIGHTMILL_HOME"])
    os.register_at_fork(after_in_child=lambda: _install(_home))
    if (_home / "deaf").exists():
        (_home / "deaf").unlink()
        from kombu import Consumer

        Consumer.consume = lambda *_, **__: None
