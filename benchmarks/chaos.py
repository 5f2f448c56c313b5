"""Throw random faults at two workers, then check that every document was recorded exactly once.

The model has random weights, so that the time goes to faults and not to inference. The lease is 3 s.
"""

import argparse
import contextlib
import os
import random
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import psutil

from tests import servers
from tests.site import Site, family
from tests.tiny_models import write_model
from tests.waiting import until

_JOB_DOCUMENTS = 150


class Chaos:
    def __init__(self, root: Path, fleet: bool, seed: int) -> None:
        self._random = random.Random(seed)
        self._site = Site(root, model=write_model(root / "tiny.gguf", "qwen3moe"), lease_seconds=3, slots=4)
        self._servers = [servers.Redis(), servers.Postgres()] if fleet else []
        self._faults: list[Callable[[], None]] = [self.kill_child, self.kill_node, self.kill_worker, self.end_worker]
        self._faults += [self.freeze_child, self.freeze_worker, self.pause_job, self.kill_submit]
        if fleet:
            self._site.settings |= {"broker_url": self._servers[0].url, "database_url": self._servers[1].new_database()}
        self._faults += [self.restart_redis, self.restart_postgresql] if fleet else [self.lose_messages]
        self._submits = 0
        cpus = sorted(os.sched_getaffinity(0))
        self._workers = {cpu: self._site.start("worker", "--cores", cpu) for cpu in (cpus[0], cpus[-1])}

    def run(self, faults: int) -> bool:
        thrown: Counter[str] = Counter()
        try:
            while thrown.total() < faults:
                time.sleep(self._random.uniform(0, 0.6))
                self._victim = self._random.choice(until(self._busy_children, "a child to claim a step"))
                fault = self._random.choice(self._faults)
                with contextlib.suppress(psutil.NoSuchProcess):  # it ended first, so that was no fault
                    fault()
                    thrown[fault.__name__] += 1
            print(", ".join(f"{name} {count}" for name, count in sorted(thrown.items())))
            return self._audit()
        finally:
            self._site.close()
            for server in self._servers:
                server.close()

    def kill_child(self) -> None:
        self._victim.kill()

    def kill_node(self) -> None:
        # Each node leads a process group, which holds its children.
        psutil.Process(self._node_of_victim()).kill()

    def kill_worker(self) -> None:
        self._replace_worker(subprocess.Popen.kill)

    def end_worker(self) -> None:
        self._replace_worker(subprocess.Popen.terminate)

    def freeze_child(self) -> None:
        self._freeze([self._victim])

    def freeze_worker(self) -> None:
        self._freeze(family(self._random.choice(list(self._workers.values()))))

    def pause_job(self) -> None:
        [(job_id,)] = self._site.sql("SELECT job_id FROM shifts ORDER BY id DESC LIMIT 1")
        for order in ("pause", "resume"):
            self._site.start(order, job_id).wait()

    def kill_submit(self) -> None:
        submit = self._site.start("submit", self._folder(), "--labels", "a,b")
        time.sleep(self._random.uniform(0.5, 3))
        submit.kill()

    def lose_messages(self) -> None:
        self.kill_child()  # so that there are messages to lose
        for _ in range(20):
            for message in self._site.home.glob("queue/*.msg"):
                message.unlink(missing_ok=True)
            time.sleep(0.05)

    def restart_redis(self) -> None:
        self._restart(0)

    def restart_postgresql(self) -> None:
        self._restart(1)
        self._site.database.close()

    def _node_of_victim(self) -> int:
        try:
            return os.getpgid(self._victim.pid)
        except ProcessLookupError:
            raise psutil.NoSuchProcess(self._victim.pid) from None

    def _busy_children(self) -> list[psutil.Process]:
        """Keeps the queue stocked, so that every fault meets work in flight."""
        active = "jobs.state IN ('queued', 'running')"
        if self._site.count(f"steps JOIN jobs ON jobs.id = job_id WHERE steps.state = 'queued' AND {active}") < 60:
            self._site.submit(self._folder(), "--summarize", "--labels", "a,b", "--no-cache")
        return list(self._site.busy_children())

    def _folder(self) -> str:
        self._submits += 1
        return str(self._site.folder(_JOB_DOCUMENTS, f"folder-{self._submits}"))

    def _replace_worker(self, end: Callable[[subprocess.Popen[bytes]], None]) -> None:
        cpu = self._random.choice(list(self._workers))
        end(self._workers[cpu])
        self._workers[cpu].wait()
        self._workers[cpu] = self._site.start("worker", "--cores", cpu)

    def _freeze(self, processes: list[psutil.Process]) -> None:
        for act, seconds in ((psutil.Process.suspend, self._random.uniform(0.5, 7)), (psutil.Process.resume, 0)):
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    act(process)
            time.sleep(seconds)

    def _restart(self, which: int) -> None:
        self._servers[which].stop()
        time.sleep(self._random.uniform(0, 3))
        self._servers[which].start()

    def _audit(self) -> bool:
        site = self._site
        jobs = [job["id"] for job in site.json("status")]
        with contextlib.suppress(subprocess.TimeoutExpired):  # what is left then is stuck
            site.start("status", "--watch", "--json").wait(timeout=600)
        ended = {job["id"] for job in site.json("status") if job["finished_at"]}
        rows = [site.check_books(job) if job in ended else site.rows(job) for job in jobs]
        states = Counter(row["state"] for job in rows for row in job.values())
        faults = {
            "lost": _JOB_DOCUMENTS * len(jobs) - states.total(),
            "doubled": site.count("attempts WHERE state = 'recorded'") - states["succeeded"],
            "stuck": states["queued"] + states["running"],
            "jobs that never ended": len(jobs) - len(ended),
        }
        attempts = dict(site.sql("SELECT state, count(*) FROM attempts GROUP BY state"))
        print(f"{states.total()} documents in {len(jobs)} jobs: {faults}; attempts: {attempts}")
        # Three random kills can land on one document that runs alone, which looks the same as its own crash.
        print(f"{states['failed']} failed after three crashes")
        return not any(faults.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set_up", choices=["single", "fleet"])
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder for the home and logs, to look at afterwards")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = options.keep or Path(scratch)
        root.mkdir(exist_ok=True)
        raise SystemExit(not Chaos(root, options.set_up == "fleet", options.seed).run(options.faults))


if __name__ == "__main__":
    main()
