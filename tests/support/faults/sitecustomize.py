"""Loaded by Python at start-up when this folder is on PYTHONPATH. It makes a child misbehave on cue.

A document that says CRASH aborts the child. One that says HANG blocks it, the first time only. One that says
STALL keeps it busy, making progress but never finishing, for as long as the home has a file named `stall`.
While the home has a file named `deaf`, the next Celery node removes it and consumes nothing.
A batch that begins while it has a file named `crawl` sleeps for that many seconds at each node of its graph,
and notes them in `crawling`.
A worker that starts while it has a file named `linger` keeps its children however long they are idle.
A submit never gets past a file that says only BLOCK.
"""

import contextlib
import math
import os
import sys
import time
from pathlib import Path


def _install(home):
    from worker.answers.reader import Reader
    from worker.engine.runner import Runner

    start, read, run = Reader.start, Reader.read, Runner.run

    def noting_start(self, runner):
        self.runner = runner
        return start(self, runner)

    def faulty_read(self, text, asked, **options):
        if "CRASH" in text:
            os.abort()
        if "HANG" in text and not (home / "hung").exists():
            (home / "hung").touch()
            time.sleep(3600)
        while "STALL" in text and (home / "stall").exists() and self.runner.keep_going():
            time.sleep(0.05)
        return read(self, text, asked, **options)

    def crawling_run(self, batch):
        keep_going = self.keep_going
        with contextlib.suppress(FileNotFoundError, ValueError):
            if seconds := float((home / "crawl").read_text()):
                (home / "crawling").write_text(str(seconds))
                self.keep_going = lambda: time.sleep(seconds) or keep_going()
        try:
            return run(self, batch)
        finally:
            self.keep_going = keep_going

    Reader.start, Reader.read, Runner.run = noting_start, faulty_read, crawling_run


if sys.orig_argv[-1] == "worker.node":
    _home = Path(os.environ["NIGHTMILL_HOME"])
    os.register_at_fork(after_in_child=lambda: _install(_home))
    if (_home / "deaf").exists():
        (_home / "deaf").unlink()
        from kombu import Consumer

        Consumer.consume = lambda *_, **__: None
elif sys.orig_argv[2:3] == ["worker"] and Path(os.environ["NIGHTMILL_HOME"], "linger").exists():
    from worker.supervisor import loop

    loop._LINGER_SECONDS = math.inf
elif "jobs.intake.pool" in sys.orig_argv:
    from jobs.intake.formats import text

    _read = text.read
    text.read = lambda data, budget: time.sleep(3600) if data == b"BLOCK" else _read(data, budget)
