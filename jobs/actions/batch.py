"""The way from a file of requests to a queued job. It is read twice: to check every line, and to store them."""

import hashlib
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from jobs.actions import SILENT, Progress
from jobs.actions.served_models import model_at_hand, served_model
from jobs.actions.submit import prepare_job
from jobs.answers.reply import Reply
from jobs.errors import NightmillError
from jobs.intake.batch_file import BatchReader, Fault, Request
from jobs.settings import Settings
from jobs.store import submission
from jobs.store.database import Database
from jobs.store.states import State
from jobs.store.submission import NewDocument, NewJob
from jobs.task import Task


@dataclass(frozen=True)
class Source:
    name: str  # the job's `source`, and the `file` of its rows
    open: Callable[[], io.BufferedReader]


class Intake:
    """One batch on its way in. With `own_model`, that of the settings answers, whichever the lines name.

    A server gives its database as `served_from`, and then the model is never downloaded.
    """

    def __init__(
        self,
        settings: Settings,
        source: Source,
        endpoint: str = "",
        own_model: bool = False,
        served_from: Database | None = None,
    ) -> None:
        self._settings, self._source = settings, source
        self._may_download = served_from is None
        find_model = partial(model_at_hand, settings, served_from) if served_from else partial(served_model, settings)
        replacement = Path(settings.model or "").name.removesuffix(".gguf") if own_model else ""
        self._new_reader = partial(BatchReader, find_model, endpoint, replacement)
        self._checked, self._requests, self._own_model = self._new_reader(), 0, own_model

    @property
    def model(self) -> str:
        """As callers name it. It is known once `faults` has found none."""
        return self._checked.model

    def faults(self) -> Iterator[Fault]:
        for item in self._checked.read(self._source.open()):
            if isinstance(item, Fault):
                yield item
            else:
                self._requests += 1

    def queue(
        self,
        database: Database,
        job: NewJob,
        progress: Progress = SILENT,
        works_here: bool = False,
        on_publish: Callable[[Connection, int], None] = lambda connection, job_id: None,
    ) -> int:
        """Queue the batch, and return its job's id."""
        settings = self._settings
        if not self._own_model:
            settings = replace(settings, model=served_model(settings, self.model))
        # No question of ours takes room in the context. Whether a request fits is for the worker to say.
        job = prepare_job(settings, database, [], replace(job, task=Task()), progress, works_here, self._may_download)
        job = replace(job, task=Task((Reply(self._checked.endpoint),)), use_cache=False, source=self._source.name)
        return submission.submit(database, job, self._documents(progress), on_publish=on_publish)

    def _documents(self, progress: Progress) -> Iterator[NewDocument]:
        done, changed = 0, NightmillError(f"{self._source.name} changed while it was being read. Nothing is queued.")
        for done, item in enumerate(self._new_reader().read(self._source.open()), 1):
            if isinstance(item, Fault):
                raise changed
            progress.show("Storing requests", done, self._requests)
            yield self._document(item)
        if done != self._requests:
            raise changed

    def _document(self, request: Request) -> NewDocument:
        encoded = request.body.encode()
        return NewDocument(
            request.custom_id,
            self._source.name,
            State.QUEUED,
            text_digest=hashlib.sha256(encoded).hexdigest(),
            text_bytes=len(encoded),
            text=request.body,
            member=request.custom_id,
        )
