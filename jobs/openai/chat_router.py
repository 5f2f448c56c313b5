"""Routes each chat to the desk (`worker/child/desk.py`) of a child that has its model, and the answer back.

Embeddings go to any desk, as their model fits beside every other. So they never make a child change its model.
The tokens received so far are all that is needed to go on, so a chat outlives a lost message, a shift and a child.
"""

import asyncio
import math
import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy.exc import DBAPIError

from jobs.completions import EMBEDDING_MODEL, ApiError
from jobs.completions.responses import Piece, Usage
from jobs.errors import NightmillError
from jobs.queue.celery_app import BrokerDown
from jobs.queue.mailbox import Mailbox, Message, open_mailbox
from jobs.settings import Settings
from jobs.store import chats
from jobs.store.chats import Outlook
from jobs.store.database import Database
from jobs.store.failures import cannot_use

MOST_OPEN_CHATS = 128
_WAIT_SECONDS = 60  # for a child with the model
_ASK_AGAIN_SECONDS = 5
_WANT_AGAIN_SECONDS = 5
_MOST_LOSSES = 2  # A chat that loses more desks with no token between may be what kills them.


@dataclass(eq=False, repr=False)
class Call:
    model: str
    endpoint: str
    body: Any
    answers: asyncio.Queue[tuple[list[Piece], Usage] | ApiError] = field(default_factory=asyncio.Queue)
    written: list[int] = field(default_factory=list)
    desk: str | None = None
    id: str = ""  # It is new for each desk, so that what an earlier desk still sends is ignored.
    since: float = field(default_factory=time.monotonic)  # when it began to wait for a desk, or last heard from it
    losses: int = 0

    async def next(self) -> tuple[list[Piece], Usage]:
        answer = await self.answers.get()
        if isinstance(answer, ApiError):
            raise answer
        return answer

    async def rest(self, pieces: list[Piece], usage: Usage) -> tuple[list[Piece], Usage]:
        """Return the whole answer, given what `next` has returned of it."""
        while not pieces[-1].finish_reason:
            more, usage = await self.next()
            pieces += more
        return pieces, usage


def _unavailable(message: str, code: str, retry_seconds: float = 10) -> ApiError:
    return ApiError(message, None, code, 503, max(1, math.ceil(retry_seconds)))


def _reason_to_give_up(outlook: Outlook, model: str, waited_seconds: float) -> ApiError | None:
    """Return the error for a chat that no child has taken, or None if it should go on waiting."""
    is_late = waited_seconds > _WAIT_SECONDS
    if model in outlook.loading:
        message = "The model is still being loaded. Try again soon."
        return _unavailable(message, "model_loading") if is_late else None
    if model in outlook.desks.values():
        return _unavailable("The workers cannot be reached through the broker.", "no_worker") if is_late else None
    able = [worker for worker in outlook.workers if model == EMBEDDING_MODEL or worker.only_model in (None, model)]
    if not able:
        which = " for this model" if outlook.workers else ""
        return _unavailable(f"No worker is running{which}. Start one with `nightmill worker`.", "no_worker")
    if all(worker.opens_at for worker in able):
        opens_at = min(worker.opens_at for worker in able if worker.opens_at)
        message = f"The workers' window is closed until {opens_at.isoformat(timespec='minutes')}."
        return _unavailable(message, "window_closed", (opens_at - outlook.now).total_seconds())
    reasons = [worker.refusals.get(model) or worker.trouble for worker in able if not worker.opens_at]
    if all(reasons):
        return _unavailable(f"No worker can answer with this model now. {reasons[0]}", "model_unavailable", 60)
    message = "The workers are busy with another model, for a job or a chat. Try again soon."
    return _unavailable(message, "model_unavailable") if is_late else None


class ChatRouter:
    """Holds the open chats. It runs on the event loop, and hands what could block to a thread."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self.database = settings, database
        self._mailbox: Mailbox | None = None
        self._calls: list[Call] = []
        self._placed: dict[str, Call] = {}
        self._desks: dict[str, str] = {}  # the model of each desk that has been greeted
        self._cannot_embed: set[str] = set()  # desks
        self._outbox: asyncio.Queue[tuple[str, Message]] = asyncio.Queue()
        self._needed = asyncio.Event()
        self._chatted: set[str] = set()  # the models used since the workers were last told
        self._told: dict[str, int] = {}
        self._told_at = 0.0

    @asynccontextmanager
    async def running(self, _app: object = None) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(work()) for work in (self._watch, self._post)]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            if self._mailbox:
                self._mailbox.close()
            if self._told:  # The workers would otherwise hold the cores for chats that are gone.
                with suppress(DBAPIError, NightmillError):
                    chats.want(self.database, dict.fromkeys(self._told, 0))

    def open(self, model: str, endpoint: str, bodies: Sequence[Any]) -> list[Call]:
        """Open a call for each of a request's bodies, or none at all."""
        if len(self._calls) + len(bodies) > MOST_OPEN_CHATS:
            message = f"{len(self._calls)} chats are being answered or waiting. Try again soon, or send a batch."
            raise ApiError(message, None, "queue_full", 429, retry_seconds=5)
        calls = [Call(model, endpoint, body) for body in bodies]
        for call in calls:
            self._calls.append(call)
            self._place(call)
            if not self._is_guest(call):
                self._chatted.add(model)
        return calls

    def close(self, call: Call, error: ApiError | None = None) -> None:
        if call.desk:
            self._outbox.put_nowait((call.desk, {"kind": "cancel", "id": call.id}))
        self._end(call, error)

    def close_all(self) -> None:
        for call in list(self._calls):
            self.close(call, _unavailable("The server is stopping.", "server_stopping"))

    def _end(self, call: Call, error: ApiError | None = None) -> None:
        self._take_back(call)
        if call in self._calls:
            self._calls.remove(call)
        if error:
            call.answers.put_nowait(error)

    def _take_back(self, call: Call) -> None:
        self._placed.pop(call.id, None)
        call.desk, call.since = None, time.monotonic()

    def _desks_for(self, call: Call) -> list[str]:
        if call.model == EMBEDDING_MODEL:
            return [name for name in self._desks if name not in self._cannot_embed]
        return [name for name, model in self._desks.items() if model == call.model]

    def _is_guest(self, call: Call) -> bool:
        """Return whether a shift with another model has the call, which then needs no child of its own."""
        return bool(call.desk) and self._desks.get(call.desk or "") != call.model

    def _place(self, call: Call) -> None:
        load = Counter(other.desk for other in self._calls)
        desks = self._desks_for(call)
        if not desks:
            self._needed.set()
            return
        call.desk, call.id = min(desks, key=lambda name: load[name]), secrets.token_hex(8)
        self._placed[call.id] = call
        self._ask(call)

    def _ask(self, call: Call) -> None:
        assert call.desk
        call.since = time.monotonic()
        request = {"id": call.id, "endpoint": call.endpoint, "body": call.body, "written": list(call.written)}
        self._outbox.put_nowait((call.desk, {"kind": "ask"} | request))

    def _lose(self, desk: str, is_orderly: bool = False) -> None:
        self._desks.pop(desk, None)
        self._cannot_embed.discard(desk)
        for call in [call for call in self._calls if call.desk == desk]:
            call.losses += not is_orderly
            self._take_back(call)
            if call.losses > _MOST_LOSSES:
                self._end(call, ApiError("The workers keep stopping while they answer this request.", status=500))
        self._needed.set()

    async def _post(self) -> None:
        while True:
            desk, message = await self._outbox.get()
            if self._mailbox and desk in self._desks and not await asyncio.to_thread(self._mailbox.send, desk, message):
                self._lose(desk)

    def _receive(self, message: Message) -> None:
        for event in message["events"]:
            call = self._placed.get(event["id"])
            if not call:
                self._outbox.put_nowait((message["from"], {"kind": "cancel", "id": event["id"]}))
            elif "error" in event:
                self._end(call, ApiError(*event["error"]))
            elif event.get("returned"):
                self._lose(message["from"], is_orderly=True)
            elif event.get("declined") or event["at"] != len(call.written):  # In the second case a message was lost.
                if event.get("declined"):
                    self._cannot_embed.add(message["from"])
                self._take_back(call)
                self._place(call)
            else:
                self._deliver(call, [Piece(**piece) for piece in event["pieces"]], Usage(**event["usage"]))

    def _deliver(self, call: Call, pieces: list[Piece], usage: Usage) -> None:
        call.since, call.losses = time.monotonic(), 0
        call.written += [piece.token for piece in pieces]
        call.answers.put_nowait((pieces, usage))
        if pieces[-1].finish_reason:
            self._end(call)

    async def _watch(self) -> None:
        while True:
            self._needed.clear()
            # Only these may be refused for what is seen now. The others came after the look began.
            unplaced = [call for call in self._calls if not call.desk]
            try:
                await self._connect()
                outlook = await asyncio.to_thread(chats.look, self.database)
                await self._follow(outlook)
                for call in unplaced:
                    # An answer that has begun waits out a job's turn, however long that takes.
                    waited_seconds = 0 if call.written else time.monotonic() - call.since
                    refusal = _reason_to_give_up(outlook, call.model, waited_seconds)
                    if refusal and not call.desk:
                        self._end(call, refusal)
                await self._tell_workers()
            except (DBAPIError, BrokerDown, NightmillError) as error:
                for call in [call for call in self._calls if not call.desk]:
                    self._end(call, _unavailable(_explain(error), "no_worker"))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._needed.wait(), 1 if all(call.desk for call in self._calls) else 0.1)

    async def _connect(self) -> None:
        loop = asyncio.get_running_loop()

        def on_message(message: Message) -> None:
            with suppress(RuntimeError):  # The loop is closed when the server stops.
                loop.call_soon_threadsafe(self._receive, message)

        if not self._mailbox:
            self._mailbox = await asyncio.to_thread(open_mailbox, self._settings, secrets.token_hex(12), on_message)

    async def _follow(self, outlook: Outlook) -> None:
        """Greet the new desks, take the chats from those that are gone, and place all that can be."""
        assert self._mailbox
        for desk in self._desks.keys() - outlook.desks.keys():
            self._lose(desk)
        for desk in outlook.desks.keys() - self._desks.keys():
            if await asyncio.to_thread(self._mailbox.send, desk, {"kind": "greet"}):
                self._desks[desk] = outlook.desks[desk]
        for call in self._calls:
            if not call.desk and self._desks_for(call):
                self._place(call)
            elif call.desk and time.monotonic() - call.since > _ASK_AGAIN_SECONDS:
                self._ask(call)  # A desk that has the chat already ignores this.

    async def _tell_workers(self) -> None:
        """Record the demand for each model when a chat needs a child, when the last one ends, and at intervals."""
        counts = dict(Counter(call.model for call in self._calls if not self._is_guest(call)))
        is_due = (counts or self._chatted) and time.monotonic() - self._told_at > _WANT_AGAIN_SECONDS
        if is_due or counts.keys() != self._told.keys():
            ended = dict.fromkeys([*self._told, *self._chatted], 0)
            self._chatted = set()
            await asyncio.to_thread(chats.want, self.database, ended | counts)
            self._told, self._told_at = counts, time.monotonic()


def _explain(error: Exception) -> str:
    if isinstance(error, DBAPIError):
        return cannot_use(error)
    return f"The broker is unreachable: {error}" if isinstance(error, BrokerDown) else str(error)
