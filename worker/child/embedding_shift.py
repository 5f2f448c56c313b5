"""A shift that needs only the embedding model: it answers a batch of embeddings, or waits for callers."""

import json
from dataclasses import dataclass

from jobs.completions.embeddings import embeddings_body, parse_embedding_ask
from jobs.store.database import Database
from jobs.store.step_types import Claim, Cost, Outcome, Shift
from jobs.units import counted
from worker.chat.embedding import Embedding
from worker.child.claims import Claims
from worker.child.desk import Desk
from worker.child.embedding_turns import EmbeddingTurns
from worker.child.heartbeat import Heartbeat
from worker.engine.embedder import Embedder


@dataclass
class EmbeddingShift:
    database: Database
    shift: Shift
    model_digest: str
    embedder: Embedder
    desk: Desk
    heartbeat: Heartbeat

    def __post_init__(self) -> None:
        self._turns = EmbeddingTurns(self.desk, self.heartbeat, has_job=not self.shift.is_chat)

    def run(self) -> None:
        if self.shift.is_chat:
            while self.heartbeat.keep_going() and self.desk.wait():
                self._turns.take()
            return
        claims = Claims(self.database, self.shift, self.model_digest, self.heartbeat)
        while self.heartbeat.keep_going() and (claim := claims.take(holding=False)):
            text = claim.input.text
            claims.end(claim, Outcome() if text is None else self._answer(claim, text))
            claims.record()
            self.heartbeat.work = (claims.finished_weight, 0.0, self._turns.job_seconds)

    def _answer(self, claim: Claim, body: str) -> Outcome:
        ask = parse_embedding_ask(json.loads(body))
        embedding = Embedding(self.embedder, ask)
        while not embedding.is_done:
            self.desk.receive()
            self._turns.take()
            with self.heartbeat.cpu_account.charging({claim.attempt_id: 1.0}):
                embedding.advance()
        reply = f"{counted(len(ask.input), 'vector')} of {counted(ask.dimensions, 'number')}"
        answers = {"reply": reply, "response": embeddings_body(ask, embedding.pieces)}
        cost = Cost(embedding.tokens, prefill_seconds=embedding.seconds)
        return Outcome(answers | {"read_tokens": embedding.tokens, "read_share": 1.0}, cost)
