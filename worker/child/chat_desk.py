"""A child's end of chat. Every shift has a desk, whatever its job, that takes chats with its model.

A server sends `greet`, `ask` and `cancel`. The desk sends a list of `events`, each with the id of its ask: new pieces,
an error, or that the ask is returned. `jobs/openai/chat_router.py` is the other end.
"""

import logging
import queue
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from jobs.completions import ApiError
from jobs.completions.requests import parse_ask
from jobs.queue.celery_app import BrokerDown
from jobs.queue.mailbox import Mailbox, Message, open_mailbox
from jobs.settings import Settings
from jobs.store.chats import ChatUse
from worker.chat.completer import Completer
from worker.chat.completion import Completion
from worker.child.heartbeat import FOR_CHAT, Heartbeat
from worker.engine.request import Request
from worker.engine.runner import Engine

log = logging.getLogger(__name__)
#: For this long after the last answer, a next turn finds the model loaded and the chat's prefix cached.
WARM_SECONDS = 300
_LONGEST_BATCH_SECONDS = 1.5
_REOPEN_SECONDS = 30


@dataclass
class _Call:
    server: str
    completion: Completion
    sent: int  # how many of its pieces the server has


class ChatDesk:
    def __init__(
        self, settings: Settings, name: str, completer: Completer, engine: Engine, heartbeat: Heartbeat
    ) -> None:
        self._settings, self._name = settings, name
        self._completer, self._engine, self._heartbeat = completer, engine, heartbeat
        self._inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._calls: dict[str, _Call] = {}
        self._events: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
        self._mailbox: Mailbox | None = None
        self._answers = self._cached_tokens = self._output_tokens = 0
        self._used_at = self._tried_at = time.monotonic()
        self._is_warm = False
        self._open(is_first_try=True)

    @property
    def is_busy(self) -> bool:
        return bool(self._calls)

    @property
    def idle_seconds(self) -> float:
        return 0.0 if self._calls else time.monotonic() - self._used_at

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
        if self._is_warm and self.idle_seconds > WARM_SECONDS:
            self._is_warm = False
            self._engine.scheduler.forget()

    def report(self, finished: Collection[Request], evicted: Collection[Request]) -> None:
        """Send the servers what the last batch added."""
        for call_id, call in list(self._calls.items()):
            completion = call.completion
            pieces = [vars(piece) for piece in completion.pieces[call.sent :]]
            if pieces:
                self._add_event(call.server, call_id, at=call.sent, pieces=pieces, usage=vars(completion.usage))
                self._output_tokens += len(pieces)
                call.sent += len(pieces)
            if completion.error:
                self._refuse(call.server, call_id, completion.error)
            if completion.request in finished:
                self._answers += not completion.error
                self._end(call_id)
            elif completion.request in evicted:
                completion.renew()
                self._engine.scheduler.add(completion.request)
        self._flush()

    def close(self) -> None:
        """Return unfinished asks to their servers, which have another shift go on from the last token."""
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
        self._engine.longest_batch_seconds = _LONGEST_BATCH_SECONDS  # Any message shows that a server is up.
        if message["kind"] == "cancel" and message["id"] in self._calls:
            self._end(message["id"])
        elif message["kind"] == "ask" and message["id"] not in self._calls:
            self._heartbeat.cpu_account.switch(FOR_CHAT)
            self._begin(message)
            self._heartbeat.cpu_account.rest()

    def _begin(self, message: Message) -> None:
        self._used_at, self._is_warm = time.monotonic(), True
        try:
            ask = parse_ask(message["endpoint"], message["body"])
            completion = self._completer.complete(ask, urgent=True, written=message["written"])
        except ApiError as error:
            self._refuse(message["from"], message["id"], error)
            return
        self._calls[message["id"]] = _Call(message["from"], completion, len(completion.pieces))
        self._engine.scheduler.add(completion.request)

    def _end(self, call_id: str) -> None:
        completion = self._calls.pop(call_id).completion
        self._engine.scheduler.drop(completion.request)
        self._cached_tokens += completion.usage.cached_tokens
        self._used_at = time.monotonic()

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
        work = self._engine.urgent_work
        tokens = (work.prompt_tokens, self._cached_tokens, self._output_tokens)
        self._heartbeat.chat = ChatUse(self._answers, *tokens, work.prefill_seconds + work.decode_seconds)
