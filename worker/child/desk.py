"""A child's end of the API. Every shift has a desk, whatever its job and model, that takes requests for embeddings.

A server sends `greet`, `ask` and `cancel`. The desk sends a list of `events`, each with the id of its ask: new pieces,
an error, or that the ask is returned or declined. `jobs/openai/chat_router.py` is the other end.
"""

import logging
import queue
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from jobs.completions import ApiError
from jobs.completions.embeddings import parse_embedding_ask
from jobs.completions.responses import Piece, Usage
from jobs.errors import NightmillError
from jobs.queue.celery_app import BrokerDown
from jobs.queue.mailbox import Mailbox, Message, open_mailbox
from jobs.settings import Settings
from jobs.store.chats import ChatUse
from jobs.store.states import Directive
from worker.chat.embedding import Embedding
from worker.child.heartbeat import FOR_CHAT, Heartbeat
from worker.engine.embedder import Embedder

log = logging.getLogger(__name__)
#: For this long after the last answer, a next turn finds the model loaded and the chat's prefix cached.
WARM_SECONDS = 300
_POLL_SECONDS = 0.2
_REOPEN_SECONDS = 30


@dataclass
class Call:
    server: str
    sent: int  # how many of its pieces the server has


class Desk:
    def __init__(
        self, settings: Settings, name: str, heartbeat: Heartbeat, load_embedder: Callable[[], Embedder]
    ) -> None:
        self._settings, self._name = settings, name
        self._heartbeat, self._load_embedder = heartbeat, load_embedder
        self._inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._calls: dict[str, Call] = {}
        self._embeddings: dict[str, Embedding] = {}  # in the order of their next turns
        self._events: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
        self._mailbox: Mailbox | None = None
        self._use = ChatUse()
        self._used_at = self._tried_at = time.monotonic()
        self._open(is_first_try=True)

    @property
    def is_embedding(self) -> bool:
        return bool(self._embeddings)

    def receive(self, wait_seconds: float = 0.0) -> None:
        """Handle the messages that have arrived, waiting up to `wait_seconds` for the first."""
        if not self._mailbox and time.monotonic() - self._tried_at > _REOPEN_SECONDS:
            self._open()
        try:
            while True:
                self._handle(self._inbox.get(timeout=wait_seconds))
                wait_seconds = 0
        except queue.Empty:
            self._flush()

    def wait(self) -> bool:
        """Wait briefly for an ask, and return whether a shift that has no job should go on."""
        self.receive(0.0 if self._calls else _POLL_SECONDS)
        is_warm = time.monotonic() - self._used_at < WARM_SECONDS
        return bool(self._calls) or (is_warm and self._heartbeat.directive is Directive.WORK)

    def embed(self) -> None:
        """Embed one window of one request. They take turns, so that a query does not wait for a thousand texts."""
        call_id = next(iter(self._embeddings))
        embedding = self._embeddings[call_id] = self._embeddings.pop(call_id)
        tokens, seconds = embedding.tokens, embedding.seconds
        with self._heartbeat.cpu_account.charging(FOR_CHAT):
            embedding.advance()
        self._count(prompt_tokens=embedding.tokens - tokens, engine_seconds=embedding.seconds - seconds)
        self._send_new(call_id, embedding.pieces, Usage())
        if embedding.is_done:
            self._count(answers=1)
            self._end(call_id)
        self._flush()

    def close(self) -> None:
        """Return unfinished asks to their servers, which have another shift go on from the last piece."""
        for call_id, call in self._calls.items():
            self._add_event(call.server, call_id, returned=True)
        self._flush()
        if self._mailbox:
            self._mailbox.close()

    def _open(self, is_first_try: bool = False) -> None:
        self._tried_at = time.monotonic()
        try:
            self._mailbox = open_mailbox(self._settings, self._name, self._inbox.put)
        except BrokerDown as error:  # This is no reason to hold up a job.
            if is_first_try:
                log.info("Chat cannot reach this worker process for now: %s", error)

    def _handle(self, message: Message) -> None:
        if message["kind"] == "cancel" and message["id"] in self._calls:
            self._end(message["id"])
        elif message["kind"] == "ask" and message["id"] not in self._calls:
            self._used_at = time.monotonic()
            try:
                with self._heartbeat.cpu_account.charging(FOR_CHAT):
                    self._begin(message)
            except ApiError as error:
                self._refuse(message["from"], message["id"], error)

    def _begin(self, message: Message) -> None:
        ask = parse_embedding_ask(message["body"])
        try:
            embedder = self._load_embedder()
        except NightmillError as error:  # Another machine may have the model, and this shift's job does without.
            log.info("Embeddings are left to other workers. %s", error)
            self._add_event(message["from"], message["id"], declined=True)
            return
        self._embeddings[message["id"]] = Embedding(embedder, ask, message["written"])
        self._calls[message["id"]] = Call(message["from"], len(message["written"]))

    def _end(self, call_id: str) -> None:
        del self._calls[call_id]
        self._embeddings.pop(call_id, None)
        self._used_at = time.monotonic()

    def _count(self, **more: Any) -> None:
        self._use = replace(self._use, **{name: getattr(self._use, name) + added for name, added in more.items()})

    def _send_new(self, call_id: str, pieces: Sequence[Piece], usage: Usage) -> int:
        """Send the pieces that the server lacks, and return how many those are."""
        call = self._calls[call_id]
        new = [vars(piece) for piece in pieces[call.sent :]]
        if new:
            self._add_event(call.server, call_id, at=call.sent, pieces=new, usage=vars(usage))
            call.sent += len(new)
        return len(new)

    def _refuse(self, server: str, call_id: str, error: ApiError) -> None:
        self._add_event(server, call_id, error=[str(error), error.param, error.code, error.status])

    def _add_event(self, server: str, call_id: str, **event: object) -> None:
        self._events[server].append({"id": call_id, **event})

    def _flush(self) -> None:
        events, self._events = self._events, defaultdict(list)
        for server, server_events in events.items():
            if not (self._mailbox and self._mailbox.send(server, {"events": server_events})):
                for call_id in [call_id for call_id, call in self._calls.items() if call.server == server]:
                    self._end(call_id)
        self._heartbeat.chat = self._use
