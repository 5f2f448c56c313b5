"""One turn as a job's planner: claim it, look, decide, and write the move."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

from jobs.store.database import Database
from jobs.store.failures import retry_through_outage
from jobs.store.fast import Entry, Move, RoundProgress, rounds, shortcuts
from jobs.store.leases import ClaimLost
from jobs.store.states import MAX_CRASHES
from jobs.store.step_types import Shift
from jobs.task.vectors import Vector
from worker.engine.model import Interrupted

log = logging.getLogger(__name__)
_GUESSED_CHARACTERS = 6000
_CRASHED = "Planning kept crashing, so the rest was read in full; see worker.log."


def plan_round(
    database: Database,
    shift: Shift,
    label_vectors: Callable[[], Vector],
    keep_going: Callable[[], bool],
    give_way: Callable[[], None] = lambda: None,
) -> bool:
    """Plan the next round if one is due, and return whether it was. After an outage it resumes from the database.

    `label_vectors` returns a row for each of the task's labels. `give_way` is called between the stages, with no
    transaction open.
    """

    def check() -> None:
        if not keep_going():
            raise Interrupted

    def plan() -> bool:
        claimed = rounds.claim(database, shift)
        if claimed is None:
            return False
        progress, crashes = claimed
        if crashes >= MAX_CRASHES:
            move = Move(progress.noting(_CRASHED), is_last=True)
        else:
            move = _decide(database, shift, progress, label_vectors(), check, give_way)
        give_way()
        rounds.carry_out(database, shift, move, check)
        counts = (len(move.skims), "the rest" if move.is_last else len(move.reads), len(move.accepted))
        log.info("Job %d: skimming %d, reading %s in full, and answering %d by shortcut.", shift.job_id, *counts)
        return True

    try:
        return retry_through_outage(plan, keep_going)
    except ClaimLost:
        return False


def _decide(
    database: Database,
    shift: Shift,
    progress: RoundProgress,
    label_vectors: Vector,
    check: Callable[[], None],
    give_way: Callable[[], None],
) -> Move:
    # SciPy takes time and memory, which other jobs are spared.
    from jobs.learning.fingerprints import fingerprint
    from worker.fast.guessing import guess_labels
    from worker.fast.policy import Policy

    def fingerprints(entries: Sequence[Entry]) -> list[bytes]:
        check()
        give_way()
        with database.read() as connection:
            by_id = shortcuts.starts(connection, [entry.document_id for entry in entries], _GUESSED_CHARACTERS)
        return [fingerprint(by_id.get(entry.document_id, "")) for entry in entries]

    give_way()
    with database.read() as connection:
        entries = shortcuts.survey(connection, shift)
    guess = partial(guess_labels, shift.task, entries, label_vectors, fingerprints)
    return Policy(shift.task, entries, guess, shift.job_id).next_move(progress)
