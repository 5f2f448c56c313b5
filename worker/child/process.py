"""A child: one pinned process, which keeps its model loaded from shift to shift."""

import contextlib
import logging
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from jobs.errors import NightmillError, first_line
from jobs.files import FULL, describe_fault
from jobs.intake.ocr import check_ocr
from jobs.intake.walk import printable
from jobs.queue.dispatch import assign, rank_chats
from jobs.settings import Settings
from jobs.store import chats, queries, shifts
from jobs.store.database import Database, SchemaChanged
from jobs.store.failures import cannot_use, is_lasting, retry_through_outage
from jobs.store.registry import Refusal
from jobs.store.step_types import Shift
from jobs.task.reply import Reply
from worker.answers.reader import Reader
from worker.chat.completer import Completer
from worker.child.chat_desk import ChatDesk
from worker.child.desk import Desk
from worker.child.embedding_shift import EmbeddingShift
from worker.child.heartbeat import Heartbeat
from worker.child.shift import ShiftWork
from worker.engine.embedder import Embedder
from worker.engine.loading import interrupter, load_embedder, load_model
from worker.engine.model import Interrupted, Model, ModelError
from worker.engine.runner import Engine, Runner
from worker.engine.shape import read_shape
from worker.host.placement import CoreSet
from worker.host.topology import read_machine
from worker.models import library, tuned
from worker.models.catalogue import EMBEDDING, HubModel, check_fit, describe_missing, parse_any_model, parse_model
from worker.models.hub import FetchError
from worker.models.library import model_digest
from worker.models.memory_fit import MemoryBusy, fit_child
from worker.models.node_memory import NodeMemory, copy_name
from worker.supervisor.pool import NOTE

log = logging.getLogger(__name__)


def _note(line: str) -> None:
    log.warning("%s%s", NOTE, printable(line))


@contextlib.contextmanager
def _loading(model: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = FetchError if error.errno in FULL else ModelError
        raise kind(f"Cannot load {model}. {describe_fault(error)}.") from error


class Child:
    def __init__(
        self,
        settings: Settings,
        worker_id: int,
        core_set: CoreSet,
        core_sets: list[CoreSet],
        planned_bytes: int | None = None,
    ) -> None:
        self._settings = settings
        self._worker_id = worker_id
        self._core_set = core_set
        self._core_sets = core_sets
        self._planned_bytes = planned_bytes  # of memory that was free before any child started
        self._machine = read_machine()
        self._database = Database(settings)
        self._loaded: tuple[str, Model, Runner] | None = None  # with the model file's digest first
        self._opened = contextlib.ExitStack()  # closes all that belongs to that model
        self._embedder: Embedder | None = None

    def take_shift(self, job_id: int) -> None:
        with contextlib.suppress(SchemaChanged):  # The supervisor is about to stop, and says why.
            self._take_shift(job_id)

    def _take_shift(self, job_id: int) -> None:
        shift = retry_through_outage(lambda: self._begin(job_id))
        if shift is None:
            return
        about = "Chat" if shift.is_chat else f"Job {job_id}"
        log.info("%s: work began on CPUs %s with %s.", about, self._core_set, shift.model)
        crash = refusal = None
        try:
            with Heartbeat(self._database, self._settings, shift.id, self._core_set.cpus, shift.is_chat) as heartbeat:
                self._work(shift, heartbeat)
        except (Interrupted, SchemaChanged):
            pass
        except NightmillError as error:
            refusal = Refusal(printable(str(error)), passing=isinstance(error, FetchError | MemoryBusy))
            log.error("%s: this worker cannot take it. %s", about, refusal.reason)
        except Exception as error:
            log.exception("%s: work failed on CPUs %s.", about, self._core_set)
            if isinstance(error, DBAPIError) and is_lasting(error):  # No document is to blame.
                refusal = Refusal(cannot_use(error))
            else:
                crash = f"{type(error).__name__}: {first_line(error)}"
            self._unload()
        retry_through_outage(lambda: shifts.end(self._database, shift.id, crash, refusal))
        log.info("%s: work ended on CPUs %s.", about, self._core_set)

    def _begin(self, job_id: int) -> Shift | None:
        """Begin a shift if the job is due, as a message may be stale. Dispatch resends one that is wrongly dropped."""
        with self._database.read() as connection:
            due = assign(rank_chats(queries.active_jobs(connection, self._worker_id)), 1)
        if not due or due[0].id != job_id:
            return None
        return shifts.begin(self._database, job_id, self._worker_id, os.getpid(), str(self._core_set), time.time())

    def _work(self, shift: Shift, heartbeat: Heartbeat) -> None:
        if shift.task.ocr_language and not shift.task.is_ocr_optional:
            check_ocr(shift.task.ocr_language)
        retry_through_outage(lambda: self._refuse_download(shift), heartbeat.keep_going)
        (self._embed if shift.model == EMBEDDING.name else self._answer)(shift, heartbeat)

    def _answer(self, shift: Shift, heartbeat: Heartbeat) -> None:
        with _loading(shift.model):
            path, digest, model, runner = self._load(shift.model, heartbeat)
            embedder = self._load_embedder(heartbeat) if shift.task.embeds else None
        runner.keep_going = heartbeat.keep_going
        reads_documents = not (shift.is_chat or shift.task.question(Reply))
        reader = Reader(model, shift.task, runner.limits, embedder) if reads_documents else None
        engine = reader.start(runner) if reader else Engine(runner, [])
        completer = Completer(model, engine.scheduler.room_tokens)
        with contextlib.closing(ChatDesk(*self._for_desk(shift, heartbeat), completer, engine)) as desk:
            self._note_loaded(shift, heartbeat, path, digest)
            cores = len(self._core_set.cpus)
            ShiftWork(self._database, shift, digest, reader, completer, engine, desk, heartbeat, cores).run()

    def _embed(self, shift: Shift, heartbeat: Heartbeat) -> None:
        """Work with the embedding model alone. A language model that is loaded stays so, for the next shift."""
        with _loading(shift.model):
            embedder = self._load_embedder(heartbeat)
            digest = model_digest(embedder.path, self._settings.home, interrupter(heartbeat.keep_going))
        with contextlib.closing(Desk(*self._for_desk(shift, heartbeat))) as desk:
            self._note_loaded(shift, heartbeat, embedder.path, digest)
            EmbeddingShift(self._database, shift, digest, embedder, desk, heartbeat).run()

    def _for_desk(self, shift: Shift, heartbeat: Heartbeat) -> tuple[Settings, str, Heartbeat, Callable[[], Embedder]]:
        def load_for_caller() -> Embedder:
            if not (self._embedder or library.find(EMBEDDING, self._settings.model_dir)):
                raise FetchError(f"{EMBEDDING.name} is not downloaded here.")
            with _loading(EMBEDDING.name):
                return self._load_embedder(heartbeat)

        name = retry_through_outage(lambda: self._desk_name(shift), heartbeat.keep_going)
        return self._settings, name, heartbeat, load_for_caller

    def _note_loaded(self, shift: Shift, heartbeat: Heartbeat, path: Path, digest: str) -> None:
        heartbeat.loading = False
        retry_through_outage(
            lambda: shifts.note_loaded(self._database, shift.id, path.name, digest), heartbeat.keep_going
        )

    def _refuse_download(self, shift: Shift) -> None:
        """Leave an HTTP caller's work to the workers that have its models."""
        for model in (parse_any_model(shift.model), EMBEDDING if shift.task.embeds else None):
            if isinstance(model, HubModel) and not library.find(model, self._settings.model_dir):
                with self._database.read() as connection:
                    if shift.is_chat or not queries.job_row(connection, shift.job_id).may_download:
                        raise FetchError(describe_missing(model.name))

    def _desk_name(self, shift: Shift) -> str:
        with self._database.read() as connection:
            return chats.desk_name(connection, shift.id)

    def _load(self, name: str, heartbeat: Heartbeat) -> tuple[Path, str, Model, Runner]:
        settings, on_progress = self._settings, interrupter(heartbeat.keep_going)
        path = library.fetch(parse_model(name), settings, log.info, on_progress)
        check_fit(name, library.size_bytes(path), self._machine.memory_bytes)
        digest = model_digest(path, settings.home, on_progress)
        if self._loaded and self._loaded[0] == digest:
            return path, *self._loaded
        self._unload()
        with contextlib.suppress(OSError):  # This resets the peak memory, so that what is reported is this model's.
            Path("/proc/self/clear_refs").write_text("5")
        tuning, node = tuned.load(settings, path), self._core_set.node
        own_copy = copy_name(digest, node)
        fit = fit_child(settings, name, read_shape(path), tuning, self._core_sets, own_copy, self._planned_bytes)
        with contextlib.ExitStack() as opened:
            local = None
            if fit.has_node_copies:
                neighbours = sum(core_set.node == node for core_set in self._core_sets)
                local = NodeMemory(settings, digest, node, neighbours, fit.child_bytes)
                opened.callback(local.close)
            model = load_model(
                settings,
                path,
                _note,
                heartbeat.keep_going,
                may_copy=fit.may_copy,
                spare_bytes=fit.spare_bytes,
                node=local,
                repack=tuning.repack,
            )
            opened.callback(model.close)
            if tuning != tuned.Tuning():
                log.info("%s runs as tuned: %s.", name, tuning)
            with local.bound() if local else contextlib.nullcontext():
                runner = Runner(model, fit.limits, len(self._core_set.cpus))
            opened.callback(runner.close)
            self._loaded, self._opened = (digest, model, runner), opened.pop_all()
        return path, *self._loaded

    def _load_embedder(self, heartbeat: Heartbeat) -> Embedder:
        if not self._embedder:
            path = library.fetch_embedding(self._settings, log.info, interrupter(heartbeat.keep_going))
            self._embedder = load_embedder(self._settings, path, len(self._core_set.cpus), _note, heartbeat.keep_going)
        self._embedder.keep_going = heartbeat.keep_going
        return self._embedder

    def close(self) -> None:
        self._unload()
        self._database.close()

    def _unload(self) -> None:
        if self._embedder:
            self._embedder.close()
            self._embedder = None
        self._opened.close()
        self._loaded = None
