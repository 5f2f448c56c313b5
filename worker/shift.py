"""A shift's work: claim steps while the engine has room, and record each as it finishes."""

import logging
import time
from collections.abc import Mapping
from functools import partial

from jobs.store import ledger
from jobs.store.database import Database
from jobs.store.records import Claim, Outcome, Shift
from jobs.store.states import Directive
from jobs.task import Task
from worker.engine.engine import Engine
from worker.engine.request import Request
from worker.heartbeat import OVERHEAD, Heartbeat
from worker.patience import patiently
from worker.reading.reader import Reader, Reading, TooLong

log = logging.getLogger(__name__)
# Once the queue has run dry, only a rescue can put steps back into it.
_DRY_SECONDS = 5


class ShiftWork:
    def __init__(
        self, database: Database, shift: Shift, model_digest: str, reader: Reader, engine: Engine, heartbeat: Heartbeat
    ) -> None:
        self._database = database
        self._shift = shift
        self._model_digest = model_digest
        self._reader = reader
        self._engine = engine
        self._heartbeat = heartbeat
        self._held: dict[Request, tuple[Claim, Reading]] = {}
        self._started = time.monotonic()
        self._dry_until = 0.0
        self._finished_weight = 0

    def run(self) -> None:
        while self._heartbeat.keep_going():
            self._refill()
            if not self._held:
                return
            finished = self._engine.turn(self._charge)
            self._heartbeat.tally.switch(OVERHEAD)
            for request in finished:
                claim, reading = self._held.pop(request)
                self._finished_weight += claim.weight
                self._record(claim, reading.outcome())
            in_flight = sum(claim.weight * reading.progress for claim, reading in self._held.values())
            self._heartbeat.work = (
                self._finished_weight + in_flight,
                in_flight,
                time.monotonic() - self._started,
            )

    def _refill(self) -> None:
        while self._may_claim():
            take = partial(ledger.claim, self._database, self._shift, self._model_digest, holding=bool(self._held))
            claim = patiently(take, self._heartbeat.keep_going)
            if claim is None:
                self._dry_until = time.monotonic() + _DRY_SECONDS
                return
            if claim.task == Task():
                self._record(claim, Outcome())
                continue
            try:
                reading = self._reader.read(claim.text, claim.task)
            except TooLong as error:
                self._record(claim, Outcome(error=str(error)))
            else:
                self._held[reading.request] = (claim, reading)
                self._engine.scheduler.add(reading.request)

    def _may_claim(self) -> bool:
        if not self._heartbeat.keep_going() or self._heartbeat.directive is not Directive.WORK:
            return False
        return not self._held or (
            self._engine.scheduler.wants_request
            and time.monotonic() >= self._dry_until
            and not any(claim.alone for claim, _ in self._held.values())
        )

    def _charge(self, shares: Mapping[Request, float]) -> None:
        self._heartbeat.tally.switch({self._held[request][0].attempt_id: share for request, share in shares.items()})

    def _record(self, claim: Claim, outcome: Outcome) -> None:
        try:
            patiently(partial(ledger.finish, self._database, self._shift, claim, outcome), self._heartbeat.keep_going)
        except ledger.ClaimLost:
            log.warning("Job %d: the result for document %d came too late.", self._shift.job_id, claim.document_id)
        else:
            ending = f"failed. {outcome.error}" if outcome.error else "succeeded."
            log.info("Job %d: document %d %s", self._shift.job_id, claim.document_id, ending)
