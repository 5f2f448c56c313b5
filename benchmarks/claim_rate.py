"""Documents a second claimed and recorded, with inference left out.

Each process claims and records as a child does, beside a real heartbeat. The broker carries one message a
shift, not one a document, so it has no part in this rate.
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from jobs.settings import Settings
from jobs.store.schema import open_database
from jobs.store.step_types import Cost, Outcome
from jobs.task import Task
from tests.support import records, servers
from worker.child.claims import Claims
from worker.child.heartbeat import Heartbeat

_ANSWER = Outcome(
    {
        "label": "a",
        "confidence": 0.9,
        "scores": {"a": -0.1, "b": -2.4},
        "summary": "A summary of the usual length. " * 9,
    },
    Cost(600, 600, 70, 4, 2),
)


def work(settings: Settings, job_id: int, is_singly: bool, _process: int) -> int:
    database = open_database(settings)
    shift = records.new_shift(database, job_id, host=f"host-{os.getpid()}")
    done = 0
    with Heartbeat(database, settings, shift.id) as heartbeat:
        claims = Claims(database, shift, records.DIGEST, heartbeat)
        while heartbeat.keep_going() and (claim := claims.take(holding=True)):
            heartbeat.cpu_account.switch({claim.attempt_id: 1.0})
            claims.end(claim, _ANSWER, is_work=not is_singly)
            done += 1
    return done


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=10_000)
    parser.add_argument("--processes", type=int, default=4)
    parser.add_argument("--sqlite", action="store_true", help="in place of PostgreSQL")
    parser.add_argument("--singly", action="store_true", help="one step at a time, as when the model is slow")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, ExitStack() as stack:
        url = None if options.sqlite else stack.enter_context(closing(servers.Postgres())).new_database()
        settings = Settings(home=Path(home), database_url=url)
        database = open_database(settings)
        texts = [f"Document {number}. " + "Some words of it. " * 120 for number in range(options.documents)]
        job_id = records.new_job(database, texts, Task.of(sentences=2, labels=("a", "b")), use_cache=True)
        database.close()
        started = time.perf_counter()
        with ProcessPoolExecutor(options.processes) as pool:
            done = sum(pool.map(partial(work, settings, job_id, options.singly), range(options.processes)))
        rate = done / (time.perf_counter() - started)
        print(f"{done:,} documents, {options.processes} processes: {rate:.0f} a second")


if __name__ == "__main__":
    main()
