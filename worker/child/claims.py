"""A shift's dealings with the queue. Quick steps are claimed and recorded several at a time, and slow ones singly."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from jobs.store import leases
from jobs.store.database import Database
from jobs.store.failures import retry_through_outage
from jobs.store.states import OPEN, Directive, State
from jobs.store.step_types import Claim, Outcome, Shift
from worker.child.heartbeat import Heartbeat

log = logging.getLogger(__name__)
#: A shift claims at once what it gets through in this time, so it keeps no more than that from other children.
AHEAD_SECONDS = 0.5
MOST_AT_ONCE = 64
_MEMORY_SECONDS = 5
# Once the queue has run dry, only a rescue or another child's long document can put steps into it.
_DRY_SECONDS = 5


class Pace:
    """The steps and the weight that a shift has lately finished. Older ones count for less."""

    def __init__(self) -> None:
        self._steps = self._weight = self._at = 0.0

    def add(self, weight: int, now: float) -> None:
        self._fade(now)
        self._steps += 1
        self._weight += weight

    def ahead(self, now: float) -> tuple[int, float]:
        """Return the most steps, and the most weight, to claim at once."""
        self._fade(now)
        share = AHEAD_SECONDS / _MEMORY_SECONDS
        return max(1, min(MOST_AT_ONCE, int(share * self._steps))), share * self._weight

    def _fade(self, now: float) -> None:
        kept = math.exp((self._at - now) / _MEMORY_SECONDS)
        self._steps, self._weight, self._at = kept * self._steps, kept * self._weight, now


class Claims:
    def __init__(
        self,
        database: Database,
        shift: Shift,
        model_digest: str,
        heartbeat: Heartbeat,
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        self.finished_weight = 0
        self._database = database
        self._shift = shift
        self._model_digest = model_digest
        self._heartbeat = heartbeat
        self._now = now
        self._pace = Pace()
        self._ready: deque[Claim] = deque()
        self._ended: list[leases.Ended] = []
        self._dry_until = 0.0

    @property
    def is_dry(self) -> bool:
        """Return whether the queue was empty a moment ago."""
        return self._now() < self._dry_until

    def expect_more(self) -> None:
        self._dry_until = 0.0

    def take(self, holding: bool) -> Claim | None:
        """Return the next step. A shift that is `holding` others gets none that must run alone."""
        if not self._ready and self._heartbeat.directive is Directive.WORK:
            self.record()
            limits = self._pace.ahead(self._now())
            claim = partial(leases.claim, self._database, self._shift, self._model_digest, holding, *limits)
            self._ready.extend(retry_through_outage(claim, self._heartbeat.keep_going))
            self._dry_until = 0.0 if self._ready else self._now() + _DRY_SECONDS
        return self._ready.popleft() if self._ready else None

    def end(self, claim: Claim, outcome: Outcome, is_work: bool = True) -> None:
        """Keep the outcome for `record`. Only a step that `is_work` tells how fast the shift is."""
        self._ended.append((claim, outcome))
        if is_work:
            self.finished_weight += claim.weight
            self._pace.add(claim.weight, self._now())

    def record(self) -> None:
        """Record the steps that have ended. Call it before anything slow, as a crash would lose them."""
        ended, self._ended = self._ended, []
        together = partial(leases.finish_together, self._database, self._shift, ended)
        states = retry_through_outage(together, self._heartbeat.keep_going)
        for claim, outcome in ended:
            about = f"Job {self._shift.job_id}: document {claim.document_id}"
            try:
                alone = partial(leases.finish, self._database, self._shift, claim, outcome)
                state = states.get(claim.attempt_id) or retry_through_outage(alone, self._heartbeat.keep_going)
            except leases.ClaimLost:
                log.warning("%s: the result came too late.", about)
                continue
            if state in OPEN:
                self.expect_more()
            _log(about, claim, outcome, state)


def _log(about: str, claim: Claim, outcome: Outcome, state: State) -> None:
    if claim.input.number:
        piece = f"{'page' if claim.input.text is None else 'part'} {claim.input.number}"
        log.info("%s, %s %s", about, piece, f"failed. {outcome.error}" if outcome.error else "is done.")
    elif outcome.parts:
        log.info("%s is read in %d parts.", about, len(outcome.parts))
    if state not in OPEN:
        log.info("%s %s", about, f"{state}. {outcome.error or ''}".strip())
