"""Where chat reaches a child. Every shift has a desk, whatever its job, for chats with its model.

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
#: For so long after the last answer, a next turn finds the model loaded and the chat's beginning computed.
WARM_SECONDS = 300
_LONGEST_BATCH_SECONDS = 1.5
_REOPEN_SECONDS = 30


@dataclass
class _Call:
    server: str
    completion: Completion
    sent: int  # of its pieces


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

    def attend(self, wait_seconds: float = 0.0) -> None:
        """Take in the messages that have come."""
        if not self._mailbox and time.monotonic() - self._tried_at > _REOPEN_SECONDS:
            self._open()
        try:
            while True:
                self._take(self._inbox.get(timeout=wait_seconds))
                wait_seconds = 0
        except queue.Empty:
            self._flush()
        if self._is_warm and self.idle_seconds > WARM_SECONDS:
            self._is_warm = False
            self._engine.scheduler.forget()

    def report(self, finished: Collection[Request], evicted: Collection[Request]) -> None:
        """After each batch, send what it added."""
        for call_id, call in list(self._calls.items()):
            completion = call.completion
            if pieces := completion.pieces[call.sent :]:
                self._tell(
                    call.server, call_id, at=call.sent, pieces=[*map(vars, pieces)], usage=vars(completion.usage)
                )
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
        """The servers take what is unfinished to another shift, which goes on from the last token."""
        for call_id, call in self._calls.items():
            self._tell(call.server, call_id, returned=True)
        self._flush()
        if self._mailbox:
            self._mailbox.close()

    def _open(self, is_first_try: bool = False) -> None:
        self._tried_at = time.monotonic()
        try:
            self._mailbox = open_mailbox(self._settings, self._name, self._inbox.put)
        except BrokerDown as error:  # no reason to hold up a job
            if is_first_try:
                log.info("Chat cannot reach this worker process for now: %s", error)

    def _take(self, message: Message) -> None:
        self._engine.longest_batch_seconds = _LONGEST_BATCH_SECONDS  # any message shows that a server is up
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
        self._tell(server, call_id, error=[str(error), error.param, error.code, error.status])

    def _tell(self, server: str, call_id: str, **event: object) -> None:
        self._events[server].append({"id": call_id, **event})

    def _flush(self) -> None:
        events, self._events = self._events, defaultdict(list)
        for server, own in events.items():
            if not (self._mailbox and self._mailbox.send(server, {"events": own})):
                for call_id in [call_id for call_id, call in self._calls.items() if call.server == server]:
                    self._end(call_id)
        work = self._engine.urgent_work
        tokens = (work.prompt_tokens, self._cached_tokens, self._output_tokens)
        self._heartbeat.chat = ChatUse(self._answers, *tokens, work.prefill_seconds + work.decode_seconds)
