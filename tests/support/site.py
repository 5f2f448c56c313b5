"""One user's Nightmill: a home, and the real command run in child processes."""

import contextlib
import json
import math
import os
import shutil
import socket
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from unittest import mock

import psutil
from sqlalchemy import text

from jobs.queue.dispatch import assign
from jobs.settings import parse_settings
from jobs.store import energy, queries, registry, shifts
from jobs.store.schema import open_database
from jobs.store.states import WorkerState
from tests.support import ROOT, forking
from tests.support.waiting import until
from worker.child.process import Child
from worker.host.placement import place
from worker.host.power import Sampler
from worker.host.topology import read_machine
from worker.supervisor.loop import Supervisor

NIGHTMILL = str(Path(sys.executable).with_name("nightmill"))
EXAMPLES = ROOT / "examples"
_FAULTS = str(Path(__file__).with_name("faults"))


class _Process(subprocess.Popen):
    def wait(self, timeout=300):
        return super().wait(timeout)


class Site:
    checkout = EXAMPLES.parent

    def __init__(self, root, migrated_home=None, **settings):
        self.root = Path(root)
        self.migrated_home = migrated_home
        self.home = self.root / "home"
        self.settings = {"home": self.home, "meter": "estimate", **settings}  # never this machine's own BMC
        # Locks of its own, so that its workers wait neither for another test's nor for the user's.
        self.settings["core_locks"] = f"test-{uuid.uuid4().hex}"
        if model_dir := os.environ.get("NIGHTMILL_MODEL_DIR"):
            self.settings.setdefault("model_dir", model_dir)
        self.variables = {}
        self.processes = []

    def environment(self):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("NIGHTMILL_")}
        ours = {f"NIGHTMILL_{name.upper()}": str(value) for name, value in self.settings.items()}
        return inherited | ours | self.variables

    def start(self, *arguments, **options):
        """In the background, with stdout and stderr in the file `process.output`."""
        output = self.root / f"output-{len(self.processes)}"
        with output.open("w") as file:
            process = _Process(
                [NIGHTMILL, *map(str, arguments)],
                env=self.environment(),
                cwd=self.root,
                stdout=file,
                stderr=file,
                **options,
            )
        process.output = output
        self.processes.append(process)
        return process

    def __call__(self, *arguments, code=0, **options):
        command = [NIGHTMILL, *map(str, arguments)]
        where = {"env": self.environment(), "cwd": self.root, "timeout": 600}
        if options or self._needs_new_interpreter():
            done = subprocess.run(command, capture_output=True, text=True, **where, **options)
        else:
            done = forking.run(command, **where)
        assert "Traceback" not in done.stderr, done.stderr
        assert code in (done.returncode, None), done.stderr
        return done

    def _needs_new_interpreter(self):
        """A variable may bear on how Python starts. The hub's are read later, and no fault is meant for a fork."""
        return any(not name.startswith("HF_") and value != _FAULTS for name, value in self.variables.items())

    def refusal(self, *arguments, code):
        """The one line that a bad command gets."""
        done = self(*arguments, code=code)
        assert done.stdout == ""
        assert len(done.stderr.splitlines()) == 1, done.stderr
        return done.stderr

    def json(self, *arguments, code=0):
        return json.loads(self(*arguments, "--json", code=code).stdout)

    def submit(self, *arguments):
        """Return the job's id. A new site starts from a copy of `migrated_home`, which spares a migration."""
        is_plain = self.settings["home"] == self.home and "database_url" not in self.settings
        if self.migrated_home and is_plain and not self.home.exists():
            shutil.copytree(self.migrated_home, self.home)
        return int(self("submit", *arguments).stdout)

    def work(self):
        """As `worker --until-idle`, but in this process and with no broker, for tests that are not about those."""
        settings, host, core_set = self.parsed_settings(), socket.gethostname(), place(machine := read_machine())[0]
        worker_id = registry.register(self.database, host, os.getpid())
        child = Child(settings, worker_id, core_set, [core_set])
        with contextlib.closing(Sampler(settings, machine)) as sampler, contextlib.closing(child):
            while True:
                with self.database.read() as connection:
                    if not (due := assign(queries.active_jobs(connection, worker_id), 1)):
                        break
                child.take_shift(due[0].id)
            energy.add_reading(self.database, host, sampler.sample())
        energy.settle(self.database, host)
        registry.check_in(self.database, worker_id, WorkerState.STOPPED)
        shifts.finish_jobs(self.database)

    def do(self, *arguments):
        """Submit a job and `work`. Returns the listing of its results."""
        job_id = self.submit(*arguments)
        self.work()
        return self("results", job_id).stdout

    @contextlib.contextmanager
    def worker_at(self, clock):
        """A worker in a thread, whose time of day is `clock.now`."""
        supervisor = Supervisor(self.parsed_settings(), self.database, now=lambda: clock.now)
        with mock.patch.dict(os.environ, self.environment()), ThreadPoolExecutor(1) as thread:
            running = thread.submit(supervisor.run, until_idle=False)
            try:
                yield
            finally:
                supervisor.stop_requested = True
                running.result(120)

    def rows(self, job="last"):
        rows = [json.loads(line) for line in self("results", job, "--format", "jsonl").stdout.split("\n") if line]
        assert len({row["path"] for row in rows}) == len(rows)
        return {row["path"]: row for row in rows}

    def folder(self, files, name="folder"):
        """`files` is texts by name, or how many different ones to make up."""
        if isinstance(files, int):
            files = {f"{n:04}.txt": f"Note {n} of {name}. " + "The pump runs all night. " * 8 for n in range(files)}
        for path, content in files.items():
            file = self.root / name / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content.encode() if isinstance(content, str) else content)
        return self.root / name

    def parsed_settings(self):
        return parse_settings({name: str(value) for name, value in self.settings.items()})

    @cached_property
    def database(self):
        return open_database(self.parsed_settings())

    def sql(self, query, **parameters):
        with self.database.read() as connection:
            return connection.execute(text(query), parameters).all()

    def reason(self, job="last"):
        return self.json("status", job)["waiting_reason"] or ""

    def inject_faults(self):
        """Make children obey the words in documents; see faults/sitecustomize.py."""
        self.variables["PYTHONPATH"] = _FAULTS

    def count(self, table_and_condition):
        return self.sql(f"SELECT count(*) FROM {table_and_condition}")[0][0]

    def busy_children(self, where="1 = 1"):
        """The living children that hold a step."""
        query = "SELECT pid FROM shifts JOIN attempts ON shift_id = shifts.id WHERE attempts.state = 'running'"
        children = []
        for (pid,) in self.sql(f"{query} AND {where} ORDER BY attempts.id DESC"):
            with contextlib.suppress(psutil.NoSuchProcess):
                if (child := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
                    children.append(child)
        return children

    def busy_child(self, where="1 = 1"):
        return until(lambda: self.busy_children(where), "a child to claim a step")[0]

    def check_books(self, job="last"):
        """Every document is recorded once, and the job's figures are the sum of its rows. Returns the rows."""
        rows, stats = self.rows(job), self.json("stats", job)
        assert stats["documents"]["total"] == len(rows)
        assert not [row for row in rows.values() if row["state"] in ("queued", "running")]
        assert not self.sql(
            "SELECT step_id FROM attempts WHERE state = 'recorded' GROUP BY step_id HAVING count(*) > 1"
        )
        for name in ("prompt_tokens", "cached_tokens", "output_tokens", "prefill_seconds", "decode_seconds"):
            assert math.isclose(stats[name], sum(row[name] for row in rows.values())), name
        in_rows = sum(row["energy_joules"] for row in rows.values())
        assert math.isclose(stats["energy_joules"], in_rows + stats["overhead_joules"])
        return rows

    def close(self):
        for process in self.processes:
            if process.poll() is None:
                for member in family(process):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        member.kill()
                process.wait()
        if "database" in vars(self):
            self.database.close()


def family(process):
    head = psutil.Process(process.pid)
    return [head, *head.children(recursive=True)]
