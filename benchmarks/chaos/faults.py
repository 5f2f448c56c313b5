"""Two workers, and what can befall them."""

import contextlib
import os
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psutil

from benchmarks.chaos.batches import Server
from benchmarks.chaos.commands import Commands
from benchmarks.chaos.corrections import Corrections
from benchmarks.chaos.ledger import open_ledger
from benchmarks.chaos.stock import FIRST_MODEL, SECOND_MODEL, Stock
from tests.support import servers
from tests.support.disks import SmallDisk
from tests.support.site import Site, family
from tests.support.tiny_models import write_model
from tests.support.waiting import until


class Missed(Exception):
    """The command ended before it could be killed."""


class Chaos:
    def __init__(self, root: Path, fleet: bool, seed: int, planted_bugs: list[str]) -> None:
        self._random = random.Random(seed)
        model = write_model(root / FIRST_MODEL, "qwen3moe")
        write_model(root / SECOND_MODEL, "gpt-oss")
        self.site = site = Site(root, model=model, lease_seconds=3, slots=4, context_tokens=2048, turn_seconds=20)
        if planted_bugs:
            paths = filter(None, [str(Path(__file__).with_name("planted")), os.environ.get("PYTHONPATH")])
            os.environ |= {"PYTHONPATH": os.pathsep.join(paths), "PLANTED_BUGS": " ".join(planted_bugs)}
        self.stock = Stock(site, self._random)
        self.commands = Commands(site, self._random)
        self.corrections = Corrections(site, self.stock, self.commands, self._random)
        self._disk = SmallDisk(root / "postgresql" if fleet else site.home, megabytes=600)
        self._servers = [servers.Redis(), servers.Postgres(self._disk.folder)] if fleet else []
        self._faults: list[Callable[[], None]] = [self.kill_child, self.kill_node, self.kill_worker, self.end_worker]
        self._faults += [self.freeze_child, self.freeze_worker, self.pause_job, self.kill_submit]
        self._faults += [self.delete_job, self.fill_disk, self.kill_correct, self.kill_sync, self.kill_server]
        if fleet:
            site.settings |= {"broker_url": self._servers[0].url, "database_url": self._servers[1].new_database()}
        self._faults += [self.restart_redis, self.restart_postgresql] if fleet else [self.lose_messages]
        open_ledger(site)
        cpus = sorted(os.sched_getaffinity(0))
        self._workers = {cpu: site.start("worker", "--cores", cpu) for cpu in (cpus[0], cpus[-1])}
        self.server = Server(site)
        self.syncs: Counter[str] = Counter()
        self.first_night = self.stock.submit(self.stock.new_folder())  # A sync follows the newest night by itself.
        self.stock.submit(self.stock.new_folder())
        self._person = ThreadPoolExecutor(1)
        self._errand: Future[int | None] = self._person.submit(self._sync)

    def throw(self, faults: int, seconds: float) -> Counter[str]:
        thrown: Counter[str] = Counter()
        deadline = time.monotonic() + seconds
        while thrown.total() < faults and time.monotonic() < deadline:
            time.sleep(self._random.uniform(0, 0.6))
            self._victim = self._random.choice(until(self._busy_children, "a child to claim a step", seconds=300))
            fault = self._random.choice(self._faults)
            if fault in (self.kill_correct, self.kill_sync):
                self._errand.result()  # Two commands at once would leave it open which came last.
            else:
                self._keep_person_busy()
            with contextlib.suppress(psutil.NoSuchProcess, Missed):  # it ended first, so that was no fault
                fault()
                thrown[fault.__name__] += 1
                print(time.strftime("%H:%M:%S"), thrown.total(), fault.__name__, file=sys.stderr)
        self._errand.result()
        return thrown

    def close(self) -> None:
        self.site.close()
        subprocess.run(["cp", "-a", self._disk.folder, self.site.root / "disk"])  # for `--keep`
        for server in self._servers:
            server.close()
        self._disk.close()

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
        [(job_id,)] = self.site.sql("SELECT job_id FROM shifts ORDER BY id DESC LIMIT 1")
        for order in ("pause", "resume"):
            self.site(order, job_id, code=None)
            time.sleep(self._random.uniform(0, 1))

    def kill_submit(self) -> None:
        if self.commands.run(*self.stock.new_folder().submit_arguments(), kill=True) is not None:
            raise Missed

    def kill_correct(self) -> None:
        answer = self.corrections.choose()
        if not answer or self.corrections.correct(answer, kill=True) is not None:
            raise Missed

    def kill_sync(self) -> None:
        if self._sync(kill=True) is not None:
            raise Missed

    def kill_server(self) -> None:
        """Just after it has accepted a batch."""
        self.server.send(self.stock.new_folder("batch"))
        time.sleep(self._random.uniform(0, 1.5))
        self.server.restart()

    def delete_job(self) -> None:
        """One that is at work, and shares its texts with a job that is kept. The first try may be killed."""
        twin = [folder for folder in self.stock.kept.values() if folder.kind != "nights"][-1]
        job_id = self.stock.submit(twin, "--priority", 1)
        with contextlib.suppress(AssertionError):
            until(lambda: self.site.count(f"shifts WHERE job_id = {job_id}"), "the job to begin", seconds=3)
        del self.stock.kept[job_id]
        self.stock.deleted.add(job_id)
        self.commands.run("delete", job_id, kill=True)
        self.site("delete", job_id, code=None)

    def fill_disk(self) -> None:
        """The database's."""
        self.site.database.scrub()  # or SQLite has room for a while in the log that it has written before
        self._disk.fill()
        self.commands.run(*self.stock.new_folder().submit_arguments(), kill=True)
        time.sleep(self._random.uniform(0, 4))
        self._disk.empty()
        if self._servers:
            self._servers[1].revive()
            self.site.database.close()

    def lose_messages(self) -> None:
        self.kill_child()  # so that there are messages to lose
        for _ in range(20):
            for message in self.site.home.glob("queue/*.msg"):
                message.unlink(missing_ok=True)
            time.sleep(0.05)

    def restart_redis(self) -> None:
        self._restart(0)

    def restart_postgresql(self) -> None:
        self._restart(1)
        self.site.database.close()

    def _keep_person_busy(self) -> None:
        """A person corrects and syncs in a thread while the faults fall, one command at a time."""
        if self._errand.done():
            self._errand.result()
            answer = self.corrections.choose() if self._random.random() < 0.85 else None
            self._errand = self._person.submit(partial(self.corrections.correct, answer) if answer else self._sync)

    def _sync(self, kill: bool = False) -> int | None:
        code = self.commands.run(*self.stock.inbox.sync_arguments(self.first_night), kill=kill)
        self.syncs["finished" if code == 0 else "killed" if code is None else "refused"] += 1
        return code

    def _node_of_victim(self) -> int:
        try:
            return os.getpgid(self._victim.pid)
        except ProcessLookupError:
            raise psutil.NoSuchProcess(self._victim.pid) from None

    def _busy_children(self) -> list[psutil.Process]:
        """Keeps the queue stocked, so that every fault meets work in flight."""
        if self.site.count("jobs WHERE state IN ('queued', 'running')") < 3:
            self.stock.submit(self.stock.new_folder())
        return list(self.site.busy_children())

    def _replace_worker(self, end: Callable[[subprocess.Popen[bytes]], None]) -> None:
        cpu = self._random.choice(list(self._workers))
        end(self._workers[cpu])
        self._workers[cpu].wait()
        self._workers[cpu] = self.site.start("worker", "--cores", cpu)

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
