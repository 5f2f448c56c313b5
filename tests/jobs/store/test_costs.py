"""What claiming, resubmitting and correcting cost the database, counted in statements and in SQLite's instructions."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from sqlalchemy import event, select

from jobs.review.edits import Edit, correct
from jobs.settings import Settings
from jobs.store import control, leases, shifts, submission, tables
from jobs.store.forget import forget
from jobs.store.states import Directive
from tests.support.records import ANSWER, DIGEST, document, new_job, new_shift, new_task, rows, status, take
from worker.child.claims import AHEAD_SECONDS, MOST_AT_ONCE, Claims
from worker.child.heartbeat import Heartbeat

on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)
on_postgresql = pytest.mark.parametrize("database", ["postgresql"], indirect=True)


@contextmanager
def counting(database):
    cost = SimpleNamespace(statements=0, instructions=0)

    def tick():
        cost.instructions += 100

    def note(_connection, cursor, *_):
        cost.statements += 1
        if database.is_sqlite:
            cursor.connection.set_progress_handler(tick, 100)

    event.listen(database.engine, "before_cursor_execute", note)
    yield cost
    event.remove(database.engine, "before_cursor_execute", note)


def claims_of(database, job_id):
    """Return a shift's `Claims`, with its heartbeat and a clock that the test moves."""
    shift, clock = new_shift(database, job_id), SimpleNamespace(seconds=0.0)
    heartbeat = Heartbeat(database, Settings(), shift.id)
    return Claims(database, shift, DIGEST, heartbeat, lambda: clock.seconds), heartbeat, clock


def answer_all(database, job_id):
    claims, *_ = claims_of(database, job_id)
    while claim := claims.take(holding=False):
        claims.end(claim, ANSWER)


def running(database, job_id):
    with database.read() as connection:
        return len(connection.execute(select(tables.steps.c.id).filter_by(job_id=job_id, state="running")).all())


def several(database, shift, holding=True):
    return leases.claim(database, shift, DIGEST, holding, most_steps=10, most_weight=10**9)


def test_quick_steps_share_their_statements_and_their_copies_get_the_answer(database):
    job_id = new_job(database, [f"text {number % 990}" for number in range(1000)], use_cache=True)
    with counting(database) as cost:
        answer_all(database, job_id)
    assert cost.statements < 1500
    assert [(row["summary"], row["reused"]) for row in rows(database, job_id)] == [
        ("Done.", number >= 990) for number in range(1000)
    ]


@on_sqlite
@pytest.mark.parametrize("step_seconds", [2.0, 0.1, 0.0])
def test_a_shift_claims_ahead_only_what_it_gets_through_in_a_moment(database, step_seconds):
    count = 100 if step_seconds else 800
    job_id = new_job(database, count)
    claims, _, clock = claims_of(database, job_id)
    most = 0
    while claim := claims.take(holding=False):
        most = max(most, running(database, job_id))
        clock.seconds += step_seconds
        claims.end(claim, ANSWER)
    assert most <= (max(1, AHEAD_SECONDS / step_seconds) if step_seconds else MOST_AT_ONCE)
    assert (most > 1) == (step_seconds < AHEAD_SECONDS)


@on_sqlite
def test_long_documents_after_short_ones_are_left_to_other_shifts(database):
    job_id = new_job(database, [f"text {number} " * (1 if number < 100 else 9000) for number in range(110)])
    claims, *_ = claims_of(database, job_id)
    while len((claim := claims.take(holding=False)).input.text) < 100:
        claims.end(claim, ANSWER)
    assert running(database, job_id) == 1


@on_sqlite
def test_a_shift_that_is_to_drain_finishes_what_it_has_claimed_and_claims_no_more(database):
    job_id = new_job(database, 200)
    claims, heartbeat, _ = claims_of(database, job_id)
    while claim := claims.take(holding=False):
        if running(database, job_id) > 3:
            heartbeat.directive = Directive.DRAIN
        claims.end(claim, ANSWER)
    claims.record()
    counts = status(database, job_id).documents
    assert counts["running"] == 0 and counts["queued"] > 100


def test_steps_that_were_claimed_together_run_alone_after_a_crash_and_their_late_results_are_refused(database):
    job_id = new_job(database, 3)
    frozen = new_shift(database, job_id)
    stale = several(database, frozen)
    shifts.end(database, frozen.id, "died")
    assert [claim.alone for claim in several(database, new_shift(database, job_id), holding=False)] == [True]
    assert leases.finish_together(database, frozen, [(claim, ANSWER) for claim in stale]) == {}
    assert (len(stale), status(database, job_id).documents["succeeded"]) == (3, 0)


def test_results_that_come_together_after_a_cancel_are_refused(database):
    shift = new_shift(database, new_job(database, 3))
    claimed = several(database, shift)
    control.cancel(database, shift.job_id)
    assert leases.finish_together(database, shift, [(claim, ANSWER) for claim in claimed]) == {}


@on_postgresql
def test_recording_several_steps_never_waits_for_one_while_it_holds_the_others(database):
    shift = new_shift(database, new_job(database, 3))
    first, locked, last = claimed = several(database, shift)
    with database.write() as other:
        other.execute(select(tables.steps).filter_by(id=locked.step_id).with_for_update())
        states = leases.finish_together(database, shift, [(claim, ANSWER) for claim in claimed])
    assert states.keys() == {first.attempt_id, last.attempt_id}
    assert leases.finish(database, shift, locked, ANSWER) == "succeeded"


@on_postgresql
def test_postgresql_keeps_the_plans_of_claims_where_no_pooler_is_in_between(database):
    shift = new_shift(database, new_job(database, 3))
    while take(database, shift):
        pass
    with database.write() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM pg_prepared_statements").scalar_one()


@on_sqlite
def test_resubmitting_repeated_texts_takes_work_in_proportion_to_their_number(database, monkeypatch):
    monkeypatch.setattr(submission, "BATCH_ROWS", 20)

    def instructions(count):
        texts = [f"answer {number % 4} of {count}" for number in range(count)]
        answer_all(database, new_job(database, texts, use_cache=True))
        with counting(database) as submitting:
            assert status(database, new_job(database, texts, use_cache=True)).reused_documents == count
        job = submission.NewJob(new_task(2), model_digest=DIGEST)
        with counting(database) as previewing:
            assert submission.preview(database, job, (document("a", text) for text in texts)).reused_documents == count
        return submitting.instructions, previewing.instructions

    assert all(large < 6 * small for small, large in zip(instructions(200), instructions(800), strict=True))


def test_correcting_a_repeated_text_takes_no_statement_for_each_copy(database):
    job_id = new_job(database, ["yes", "no"] * 200, use_cache=True)
    answer_all(database, job_id)
    with counting(database) as cost:
        correct(database, rows(database, job_id)[0]["id"], Edit(summary="Agreed."))
    assert cost.statements < 50
    with counting(database) as cost:
        again = new_job(database, ["yes", "no"] * 200, use_cache=True)
    assert cost.statements < 80
    for id_ in (job_id, again):
        assert [row["summary"] for row in rows(database, id_)] == ["Agreed.", "Done."] * 200


def test_forgetting_queued_documents_takes_no_statement_for_each(database):
    new_job(database, 400, use_cache=True)
    with counting(database) as cost:
        assert forget(database, ["/folder"]).rows == 400
    assert cost.statements < 60
