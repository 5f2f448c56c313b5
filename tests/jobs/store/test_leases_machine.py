"""Any order of the store's operations keeps its promises. Checked against a model kept in Python."""

from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test
from sqlalchemy import text

from jobs.store import control, leases, removal, shifts
from jobs.store.shifts import rescue_silent
from jobs.store.step_types import Cost, Outcome
from tests.support.records import new_job, new_shift, outcome_of, rows, stats, take

PICK = st.integers(0, 1000)


class StoreMachine(RuleBasedStateMachine):
    def __init__(self, database):
        super().__init__()
        self.database = database
        self.jobs = {}  # id: how many documents
        self.shifts, self.claims = [], []
        self.valid = set()  # the attempts that may still record a result
        self.tokens = Counter()  # by job, of the successes accepted
        self.done = {}  # document id: its row, once it has succeeded
        self.submit(["a", "b", "a", "c"], True)
        self.begin(0)

    def job(self, pick):
        return list(self.jobs)[pick % len(self.jobs)]

    def void(self, lost):
        self.valid -= {claim.attempt_id for shift, claim in self.claims if lost(shift)}

    @rule(texts=st.lists(st.sampled_from("abcde"), min_size=1, max_size=5), use_cache=st.booleans())
    def submit(self, texts, use_cache):
        self.jobs[new_job(self.database, texts, use_cache=use_cache)] = len(texts)

    @rule(pick=PICK)
    def begin(self, pick):
        if shift := new_shift(self.database, self.job(pick)):
            self.shifts.append(shift)
            self.claim(-1, False)

    @rule(pick=PICK, holding=st.booleans())
    def claim(self, pick, holding):
        shift = self.shifts[pick % len(self.shifts)]
        if claim := take(self.database, shift, holding):
            assert not any(old.step_id == claim.step_id and old.attempt_id in self.valid for _, old in self.claims)
            self.claims.append((shift, claim))
            self.valid.add(claim.attempt_id)

    @rule(pick=PICK, fails=st.booleans(), splits=st.booleans())
    def finish(self, pick, fails, splits):
        shift, claim = self.claims[-1 - pick % min(4, len(self.claims))]
        outcome = Outcome(error="Bad.") if fails else outcome_of(summary=f"Of {claim.input.text}.", cost=Cost(pick + 1))
        if splits and not fails and claim.kind != "part":
            outcome = Outcome(parts=(("one", 0.5), ("two", 0.5)))
        try:
            leases.finish(self.database, shift, claim, outcome)
        except leases.ClaimLost:
            assert claim.attempt_id not in self.valid
        else:
            self.valid.remove(claim.attempt_id)
            self.tokens[shift.job_id] += outcome.cost.prompt_tokens
            self.claim(self.shifts.index(shift), True)

    @rule(pick=PICK, crash=st.sampled_from([None, "died"]))
    def end(self, pick, crash):
        shift = self.shifts[pick % len(self.shifts)]
        shifts.end(self.database, shift.id, crash)
        self.void(shift.__eq__)

    @rule()
    def rescue(self):
        rescue_silent(self.database, lease_seconds=-1)
        self.valid.clear()
        shifts.finish_jobs(self.database)

    @rule(pick=PICK, order=st.sampled_from([control.pause, control.resume, control.retry, control.cancel]))
    def give(self, pick, order):
        if order(self.database, self.job(pick)) and order is control.cancel:
            self.void(lambda shift: shift.job_id == self.job(pick))

    @precondition(lambda self: len(self.jobs) > 1)
    @rule(pick=PICK)
    def delete(self, pick):
        job_id = self.job(pick)
        removal.delete_job(self.database, job_id)
        del self.jobs[job_id]
        self.void(lambda shift: shift.job_id == job_id)

    @invariant()
    def every_document_is_there_once_and_success_is_final(self):
        for job_id, total in self.jobs.items():
            found = rows(self.database, job_id)
            assert len(found) == total
            assert sum(row["prompt_tokens"] for row in found) == self.tokens[job_id]
            for row in found:
                assert row["summary"] if row["state"] == "succeeded" else not row["summary"]
                assert row["error"] or row["state"] not in ("failed", "cancelled")
                if row["state"] == "succeeded" or row["id"] in self.done:
                    assert self.done.setdefault(row["id"], row) == row

    def teardown(self):
        """Whatever went before, a worker can bring every job to an end."""
        self.rescue()
        for job_id in self.jobs:
            control.resume(self.database, job_id)
            if shift := new_shift(self.database, job_id):
                while claim := take(self.database, shift):
                    leases.finish(self.database, shift, claim, outcome_of(summary="Done."))
                shifts.end(self.database, shift.id)
            shifts.finish_jobs(self.database)
            totals = stats(self.database, job_id)
            assert totals.state in ("finished", "cancelled")
            assert (totals.documents["queued"], totals.documents["running"]) == (0, 0)
            assert totals.prompt_tokens == self.tokens[job_id]
        with self.database.write() as connection:
            connection.execute(text("DELETE FROM jobs"))


@pytest.mark.slow
def test_the_store_keeps_its_promises_in_any_order_of_events(database):
    run_state_machine_as_test(
        lambda: StoreMachine(database), settings=settings(max_examples=25, stateful_step_count=30)
    )
