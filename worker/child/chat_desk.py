"""The desk of a shift that has a language model, which also takes chats with that model."""

import time
from collections.abc import Callable, Collection

from jobs.completions import EMBEDDINGS
from jobs.completions.requests import parse_ask
from jobs.queue.mailbox import Message
from jobs.settings import Settings
from worker.chat.completer import Completer
from worker.chat.completion import Completion
from worker.child.desk import WARM_SECONDS, Call, Desk
from worker.child.heartbeat import Heartbeat
from worker.engine.embedder import Embedder
from worker.engine.request import Request
from worker.engine.runner import Engine

_LONGEST_BATCH_SECONDS = 1.5


class ChatDesk(Desk):
    def __init__(
        self,
        settings: Settings,
        name: str,
        heartbeat: Heartbeat,
        load_embedder: Callable[[], Embedder],
        completer: Completer,
        engine: Engine,
    ) -> None:
        super().__init__(settings, name, heartbeat, load_embedder)
        self._completer, self._engine = completer, engine
        self._completions: dict[str, Completion] = {}
        self._counted = engine.urgent_work
        self._chatted_at: float | None = None  # None while no chat's prompt is cached

    @property
    def is_chatting(self) -> bool:
        return bool(self._completions)

    def receive(self, wait_seconds: float = 0.0) -> None:
        super().receive(wait_seconds)
        if self._chatted_at and not self._completions and time.monotonic() - self._chatted_at > WARM_SECONDS:
            self._chatted_at = None
            self._engine.scheduler.forget()

    def report(self, finished: Collection[Request], evicted: Collection[Request]) -> None:
        """Send the servers what the last batch added."""
        work, self._counted = self._engine.urgent_work - self._counted, self._engine.urgent_work
        self._count(prompt_tokens=work.prompt_tokens, engine_seconds=work.prefill_seconds + work.decode_seconds)
        for call_id, completion in list(self._completions.items()):
            self._count(output_tokens=self._send_new(call_id, completion.pieces, completion.usage))
            if completion.error:
                self._refuse(self._calls[call_id].server, call_id, completion.error)
            if completion.request in finished:
                self._count(answers=not completion.error)
                self._end(call_id)
            elif completion.request in evicted:
                completion.renew()
                self._engine.scheduler.add(completion.request)
        self._flush()

    def _handle(self, message: Message) -> None:
        self._engine.longest_batch_seconds = _LONGEST_BATCH_SECONDS  # Any message shows that a server is up.
        super()._handle(message)

    def _begin(self, message: Message) -> None:
        if message["endpoint"] == EMBEDDINGS:
            super()._begin(message)
            return
        ask = parse_ask(message["endpoint"], message["body"])
        completion = self._completer.complete(ask, urgent=True, written=message["written"])
        self._completions[message["id"]] = completion
        self._calls[message["id"]] = Call(message["from"], len(completion.pieces))
        self._engine.scheduler.add(completion.request)

    def _end(self, call_id: str) -> None:
        super()._end(call_id)
        if completion := self._completions.pop(call_id, None):
            self._engine.scheduler.drop(completion.request)
            self._count(cached_tokens=completion.usage.cached_tokens)
            self._chatted_at = time.monotonic()
