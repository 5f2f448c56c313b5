"""A shift's work: claim steps while the engine has room, and record each as it finishes, beside any chat."""

import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

from jobs.store.database import Database
from jobs.store.states import StepKind
from jobs.store.step_types import Claim, Outcome, Shift
from jobs.task.reply import Reply
from worker.answers import steps
from worker.answers.reader import Reader
from worker.chat.completer import Completer
from worker.child.chat_desk import ChatDesk
from worker.child.claims import Claims
from worker.child.embedding_turns import EmbeddingTurns
from worker.child.heartbeat import FOR_CHAT, Heartbeat
from worker.child.ocr import read_pages
from worker.engine.model import Interrupted
from worker.engine.request import Request
from worker.engine.runner import Engine
from worker.engine.scheduler import ChatAllowance
from worker.fast.planner import plan_round
from worker.fast.skimming import label_vectors, skim


@dataclass
class ShiftWork:
    database: Database
    shift: Shift
    model_digest: str
    reader: Reader | None  # None unless the job is on documents
    completer: Completer
    engine: Engine
    desk: ChatDesk
    heartbeat: Heartbeat
    cores: int

    def __post_init__(self) -> None:
        self._held: dict[Request, tuple[Claim, steps.Begun]] = {}
        self._pages: list[Claim] = []
        self._chatted_at = time.monotonic()
        self._embedding_turns = EmbeddingTurns(self.desk, self.heartbeat, has_job=not self.shift.is_chat)
        self._allowance = ChatAllowance()  # Chat earns it while the job works outside the engine.
        self._claims = Claims(self.database, self.shift, self.model_digest, self.heartbeat)

    def run(self) -> None:
        try:
            self._work()
        except Interrupted:
            self._claims.record()
            raise

    def _work(self) -> None:
        while self.heartbeat.keep_going():
            self.desk.receive()
            self._embedding_turns.take()
            if not self.shift.is_chat:
                self._refill()
            if self._pages:
                self._run_ocr()
            # A job's shift ends with its work, or the job could never finish. Its chats go on in the next shift.
            elif self._held or (self.shift.is_chat and self.desk.is_chatting):
                self._turn()
            elif not (self.desk.wait() if self.shift.is_chat else self._plan()):
                return
            self._report_work()

    def _report_work(self) -> None:
        in_flight = sum(claim.weight * begun.reading.progress for claim, begun in self._held.values())
        seconds = self._embedding_turns.job_seconds
        self.heartbeat.work = (self._claims.finished_weight + in_flight, in_flight, seconds)

    def _turn(self) -> None:
        scheduler = self.engine.scheduler
        finished = self.engine.turn(self._charge)
        evicted, scheduler.evicted = scheduler.evicted, []
        self.desk.report(finished, evicted)
        self.heartbeat.cpu_account.rest()
        self.heartbeat.timeline.work = self.engine.work
        for claim, begun in [self._held.pop(request) for request in finished if not request.urgent]:
            with self._charging(claim):
                outcome = begun.outcome()
            if isinstance(outcome, Outcome):
                self._claims.end(claim, outcome)
            else:
                self._hold(claim, outcome)
        for claim, begun in [self._held.pop(request) for request in evicted if not request.urgent]:
            if begun.renew:
                begun.renew()
                self._hold(claim, begun)
            else:
                self._begin(claim)
        self._claims.record()

    def _chat_meanwhile(self, wait_seconds: float = 0.0) -> None:
        """Give chat its share of the time that the job spends outside the engine, on OCR, skims or a plan."""
        self.desk.receive(wait_seconds)
        self._allowance.earn(time.monotonic() - self._chatted_at)
        while self.desk.is_chatting and self._allowance.seconds > 0:
            started = time.monotonic()
            self._turn()
            self.desk.receive()
            self._allowance.seconds -= time.monotonic() - started
        self._embedding_turns.take()
        self._chatted_at = time.monotonic()

    def _run_ocr(self) -> None:
        pages, self._pages = self._pages, []
        for claim, outcome in read_pages(pages, self.heartbeat, self._chat_meanwhile):
            self._claims.end(claim, outcome)
            self._claims.record()
        if self._held and self.heartbeat.keep_going():  # Held steps must not wait for the last page of a long scan.
            self._turn()

    def _plan(self) -> bool:
        """Plan the next round of `--fast` if this shift ended the last, and return whether it did."""
        if not (self.reader and self.shift.task.agreement):
            return False
        self._claims.expect_more()
        vectors = partial(label_vectors, self.reader, self.shift.task)
        return plan_round(self.database, self.shift, vectors, self.heartbeat.keep_going, self._chat_meanwhile)

    def _refill(self) -> None:
        while self._may_claim() and (claim := self._claims.take(holding=bool(self._held or self._pages))):
            self._begin(claim)
        self._claims.record()

    def _begin(self, claim: Claim) -> None:
        if claim.task.questions and claim.input.picture:
            self._pages.append(claim)
        elif not claim.task.questions or claim.input.text is None:
            # Another job has done it, or the store has only to queue its pages.
            self._claims.end(claim, Outcome(), is_work=False)
        elif self.reader and claim.kind is StepKind.SKIM:
            with self._charging(claim):
                outcome = skim(self.reader, claim.input.text)
            self._record_unread(claim, outcome)
        elif self.reader:
            with self._charging(claim):
                begun = steps.begin(self.reader, claim.task, claim.input, self.heartbeat.keep_going)
            if isinstance(begun, Outcome) and not begun.parts:
                self._record_unread(claim, begun)
            else:
                self._hold(claim, begun)
        else:
            self._hold(claim, self.completer.begin_step(claim.task.question(Reply).endpoint, claim.input.text))

    def _record_unread(self, claim: Claim, outcome: Outcome) -> None:
        """Record a step that needed no turn of the engine. Thousands of those may follow one another."""
        self._claims.end(claim, outcome)
        self._report_work()
        self._chat_meanwhile()

    def _hold(self, claim: Claim, begun: Outcome | steps.Begun) -> None:
        if isinstance(begun, Outcome):
            self._claims.end(claim, begun, is_work=False)
        else:
            self._held[begun.reading.request] = (claim, begun)
            self.engine.scheduler.add(begun.reading.request)

    def _may_claim(self) -> bool:
        if not self.heartbeat.keep_going():
            return False
        claims = [*self._pages, *(claim for claim, _ in self._held.values())]
        return not claims or (
            self.engine.scheduler.wants_request
            and len(self._pages) < self.cores
            and not self._claims.is_dry
            and not any(claim.alone for claim in claims)
        )

    def _charging(self, claim: Claim) -> AbstractContextManager[None]:
        """Charge the step for what is done outside the engine's batches, such as embedding its text."""
        return self.heartbeat.cpu_account.charging({claim.attempt_id: 1.0})

    def _charge(self, shares: Mapping[Request, float]) -> None:
        account = self.heartbeat.cpu_account
        if any(request.urgent for request in shares):
            account.switch(FOR_CHAT)
        else:
            account.switch({self._held[request][0].attempt_id: share for request, share in shares.items()})
