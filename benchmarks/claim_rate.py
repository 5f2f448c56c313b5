"""Documents a second claimed and recorded on PostgreSQL, with inference left out.

Each process claims and records as a child does, beside a real heartbeat. The broker carries one message a
shift, not one a document, so it has no part in this rate.
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from jobs.settings import Settings
from jobs.store import leases
from jobs.store.schema import open_database
from jobs.store.step_types import Cost, Outcome
from jobs.task import Task
from tests.support import records, servers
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


def work(settings: Settings, job_id: int) -> int:
    database = open_database(settings)
    shift = records.new_shift(database, job_id, host=f"host-{os.getpid()}")
    done = 0
    with Heartbeat(database, settings, shift.id) as heartbeat:
        while heartbeat.keep_going() and (claim := records.take(database, shift, holding=True)):
            heartbeat.cpu_account.switch({claim.attempt_id: 1.0})
            leases.finish(database, shift, claim, _ANSWER)
            done += 1
    return done


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=10_000)
    parser.add_argument("--processes", type=int, default=4)
    options = parser.parse_args()
    postgres = servers.Postgres()
    try:
        with tempfile.TemporaryDirectory() as home:
            settings = Settings(home=Path(home), database_url=postgres.new_database())
            database = open_database(settings)
            texts = [f"Document {number}. " + "Some words of it. " * 120 for number in range(options.documents)]
            job_id = records.new_job(database, texts, Task.of(sentences=2, labels=("a", "b")), use_cache=True)
            database.close()
            started = time.perf_counter()
            with ProcessPoolExecutor(options.processes) as pool:
                done = sum(pool.map(work, [settings] * options.processes, [job_id] * options.processes))
            rate = done / (time.perf_counter() - started)
            print(f"{done:,} documents, {options.processes} processes: {rate:.0f} a second")
    finally:
        postgres.close()


if __name__ == "__main__":
    main()
