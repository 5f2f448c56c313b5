"""One pinned process. It keeps its model loaded from shift to shift."""

import logging
import os
import time
from dataclasses import dataclass

from jobs.errors import NightmillError, first_line
from jobs.queue.dispatch import assign
from jobs.settings import Settings
from jobs.store import ledger, queries
from jobs.store.database import Database, database_url
from jobs.store.records import Shift
from worker.engine.engine import limits_for
from worker.engine.model import Interrupted, Model
from worker.engine.runner import Runner
from worker.heartbeat import Heartbeat
from worker.host.placement import CoreSet, wants_private_copy
from worker.host.topology import read_machine
from worker.models import library
from worker.models.catalogue import parse_model
from worker.reading.reader import Reader
from worker.shift import ShiftWork

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Loaded:
    name: str
    model: Model
    runner: Runner


class Child:
    def __init__(self, settings: Settings, worker_id: int, core_set: CoreSet, core_sets: list[CoreSet]) -> None:
        self._settings = settings
        self._worker_id = worker_id
        self._core_set = core_set
        self._core_sets = core_sets
        self._database = Database(database_url(settings))
        self._loaded: _Loaded | None = None

    def take_shift(self, job_id: int) -> None:
        since = time.time()
        shift = self._is_due(job_id) and ledger.begin_shift(
            self._database, job_id, self._worker_id, os.getpid(), str(self._core_set), since
        )
        if not shift:
            return
        log.info("Job %d: shift %d began on CPUs %s with %s.", job_id, shift.id, self._core_set, shift.model)
        crash = None
        try:
            with Heartbeat(self._database, self._settings, shift.id, since) as heartbeat:
                self._work(shift, heartbeat)
        except Interrupted:
            pass
        except NightmillError as error:
            log.error("Job %d is paused. %s", job_id, error)
            ledger.halt_job(self._database, job_id, str(error))
        except Exception as error:
            log.exception("Job %d: shift %d failed.", job_id, shift.id)
            crash = f"{type(error).__name__}: {first_line(error)}"
            self._unload()
        ledger.end_shift(self._database, shift.id, crash)
        log.info("Job %d: shift %d ended.", job_id, shift.id)

    def _is_due(self, job_id: int) -> bool:
        """A message may be old or a second copy. If it is dropped wrongly, dispatch sends another."""
        with self._database.read() as connection:
            return [job.id for job in assign(queries.active_jobs(connection, self._worker_id), 1)] == [job_id]

    def _work(self, shift: Shift, heartbeat: Heartbeat) -> None:
        loaded = self._load(shift.model, heartbeat)
        loaded.runner.keep_going = heartbeat.keep_going
        reader = Reader(loaded.model, shift.task, loaded.runner.limits.context_tokens)
        engine = reader.start(loaded.runner)
        heartbeat.loading = False
        ledger.note_loaded(self._database, shift, loaded.model.path.name)
        ShiftWork(self._database, shift, reader, engine, heartbeat).run()

    def _load(self, name: str, heartbeat: Heartbeat) -> _Loaded:
        if self._loaded and self._loaded.name == name:
            return self._loaded
        self._unload()
        settings = self._settings

        def on_progress(_what: str, _done: float, _total: float | None) -> None:
            if not heartbeat.keep_going():
                raise Interrupted

        path = library.fetch(parse_model(name), settings.model_dir, log.info, on_progress)
        private_copy = wants_private_copy(read_machine(), self._core_sets, library.size_bytes(path))
        model = Model.load(path, private_copy, heartbeat.keep_going)
        try:
            limits = limits_for(model, settings.context_tokens, settings.batch_tokens, settings.slots)
            self._loaded = _Loaded(name, model, Runner(model, limits, len(self._core_set.cpus)))
        except BaseException:
            model.close()
            raise
        return self._loaded

    def _unload(self) -> None:
        if self._loaded:
            self._loaded.runner.close()
            self._loaded.model.close()
            self._loaded = None
