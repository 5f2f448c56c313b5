"""A shift's work: claim steps while the engine has room, and record each as it finishes, beside any chat."""

import logging
import time
from collections.abc import Mapping
from functools import partial

from jobs.store import leases
from jobs.store.database import Database
from jobs.store.failures import retry_through_outage
from jobs.store.states import OPEN, Directive
from jobs.store.step_types import Claim, Outcome, Shift
from jobs.task.reply import Reply
from worker.answers import steps
from worker.answers.reader import Reader
from worker.chat.completer import Completer
from worker.child.chat_desk import WARM_SECONDS, ChatDesk
from worker.child.heartbeat import FOR_CHAT, Heartbeat
from worker.child.ocr import read_pages
from worker.engine.request import Request
from worker.engine.runner import Engine
from worker.engine.scheduler import ChatAllowance
from worker.fast.planner import chances_from, plan_round

log = logging.getLogger(__name__)
# Once the queue has run dry, only a rescue or another child's long document can put steps into it.
_DRY_SECONDS = 5
_POLL_SECONDS = 0.2


class ShiftWork:
    def __init__(
        self,
        database: Database,
        shift: Shift,
        model_digest: str,
        reader: Reader | None,
        completer: Completer,
        engine: Engine,
        desk: ChatDesk,
        heartbeat: Heartbeat,
        cores: int,
    ) -> None:
        self._database = database
        self._shift = shift
        self._model_digest = model_digest
        self._reader = reader  # of a job on documents
        self._completer = completer
        self._desk = desk
        self._engine = engine
        self._heartbeat = heartbeat
        self._cores = cores
        self._held: dict[Request, tuple[Claim, steps.Begun]] = {}
        self._pages: list[Claim] = []
        self._started = self._chatted_at = time.monotonic()
        self._allowance = ChatAllowance()  # against the job's work outside the engine
        self._dry_until = 0.0
        self._finished_weight = 0

    def run(self) -> None:
        while self._heartbeat.keep_going():
            self._desk.attend()
            if not self._shift.is_chat:
                self._refill()
            if self._pages:
                self._scan()
            # A job's shift ends with its work, or the job could never finish. Its chats go on in the next shift.
            elif self._held or (self._shift.is_chat and self._desk.is_busy):
                self._turn()
            elif not (self._wait_for_chat() if self._shift.is_chat else self._plan()):
                return
            in_flight = sum(claim.weight * begun.reading.progress for claim, begun in self._held.values())
            seconds = time.monotonic() - self._started - self._heartbeat.chat.engine_seconds  # forecasts go by it
            self._heartbeat.work = (self._finished_weight + in_flight, in_flight, seconds)

    def _turn(self) -> None:
        scheduler = self._engine.scheduler
        finished = self._engine.turn(self._charge)
        evicted, scheduler.evicted = scheduler.evicted, []
        self._desk.report(finished, evicted)
        self._heartbeat.cpu_account.rest()
        self._heartbeat.timeline.work = self._engine.work
        for claim, begun in [self._held.pop(request) for request in finished if not request.urgent]:
            self._finished_weight += claim.weight
            self._record(claim, begun.outcome())
        for claim, begun in [self._held.pop(request) for request in evicted if not request.urgent]:
            if begun.renew:
                begun.renew()
                self._hold(claim, begun)
            else:
                self._begin(claim)

    def _wait_for_chat(self) -> bool:
        """Returns whether to go on. A job that wants the cores has the shift stopped sooner."""
        self._desk.attend(_POLL_SECONDS)
        wanted = self._heartbeat.directive is Directive.WORK and self._desk.idle_seconds < WARM_SECONDS
        return wanted or self._desk.is_busy

    def _chat_meanwhile(self, wait_seconds: float = 0.0) -> None:
        """Give chat its share of the time that the job spends outside the engine, on OCR or on a plan."""
        self._desk.attend(wait_seconds)
        self._allowance.earn(time.monotonic() - self._chatted_at)
        while self._desk.is_busy and self._allowance.seconds > 0:
            started = time.monotonic()
            self._turn()
            self._desk.attend()
            self._allowance.seconds -= time.monotonic() - started
        self._chatted_at = time.monotonic()

    def _scan(self) -> None:
        pages, self._pages = self._pages, []
        for claim, outcome in read_pages(pages, self._heartbeat, self._chat_meanwhile):
            self._finished_weight += claim.weight
            self._record(claim, outcome)
        if self._held and self._heartbeat.keep_going():  # or they would wait for the last page of a long scan
            self._turn()

    def _plan(self) -> bool:
        """With `--fast`, the shift that ends a round plans the next. Returns whether this one did."""
        if not (self._reader and self._shift.task.agreement):
            return False
        self._dry_until = 0.0
        chances = chances_from(self._reader)
        return plan_round(self._database, self._shift, chances, self._heartbeat.keep_going, self._chat_meanwhile)

    def _refill(self) -> None:
        while self._may_claim():
            holding = bool(self._held or self._pages)
            take = partial(leases.claim, self._database, self._shift, self._model_digest, holding)
            claim = retry_through_outage(take, self._heartbeat.keep_going)
            if claim is None:
                self._dry_until = time.monotonic() + _DRY_SECONDS
                return
            self._begin(claim)

    def _begin(self, claim: Claim) -> None:
        if claim.task.questions and claim.input.picture:
            self._pages.append(claim)
        elif not claim.task.questions or claim.input.text is None:
            self._record(claim, Outcome())  # another job has done it, or the store has only to queue its pages
        elif self._reader:
            self._hold(claim, steps.begin(self._reader, claim.task, claim.input, self._heartbeat.keep_going))
        else:
            self._hold(claim, self._completer.begin_step(claim.task.question(Reply).endpoint, claim.input.text))

    def _hold(self, claim: Claim, begun: Outcome | steps.Begun) -> None:
        if isinstance(begun, Outcome):
            self._record(claim, begun)
        else:
            self._held[begun.reading.request] = (claim, begun)
            self._engine.scheduler.add(begun.reading.request)

    def _may_claim(self) -> bool:
        if not self._heartbeat.keep_going() or self._heartbeat.directive is not Directive.WORK:
            return False
        claims = [*self._pages, *(claim for claim, _ in self._held.values())]
        return not claims or (
            self._engine.scheduler.wants_request
            and len(self._pages) < self._cores
            and time.monotonic() >= self._dry_until
            and not any(claim.alone for claim in claims)
        )

    def _charge(self, shares: Mapping[Request, float]) -> None:
        account = self._heartbeat.cpu_account
        if any(request.urgent for request in shares):
            account.switch(FOR_CHAT)
        else:
            account.switch({self._held[request][0].attempt_id: share for request, share in shares.items()})

    def _record(self, claim: Claim, outcome: Outcome) -> None:
        about = f"Job {self._shift.job_id}: document {claim.document_id}"
        try:
            finish = partial(leases.finish, self._database, self._shift, claim, outcome)
            state = retry_through_outage(finish, self._heartbeat.keep_going)
        except leases.ClaimLost:
            log.warning("%s: the result came too late.", about)
            return
        if state in OPEN:
            self._dry_until = 0.0
        if claim.input.number:
            piece = f"{'page' if claim.input.text is None else 'part'} {claim.input.number}"
            log.info("%s, %s %s", about, piece, f"failed. {outcome.error}" if outcome.error else "is done.")
        elif outcome.parts:
            log.info("%s is read in %d parts.", about, len(outcome.parts))
        if state not in OPEN:
            log.info("%s %s", about, f"{state}. {outcome.error or ''}".strip())
