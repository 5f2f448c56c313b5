"""Claims, results and rescue, on SQLite and PostgreSQL alike."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import select

from jobs import migrations
from jobs.errors import NightmillError
from jobs.store import leases, queries, registry, shifts, states, submission, tables
from jobs.store.database import REVISION
from jobs.store.registry import Refusal
from jobs.store.search import text_index
from jobs.store.shifts import HeartbeatUpdate, rescue_silent
from jobs.store.states import Directive
from tests.support.records import ANSWER, count, new_job, new_shift, outcome_of, rows, stats, status, take
from tests.support.waiting import until


def test_migrations_build_exactly_the_tables(database):
    with database.read() as connection:
        options = {"include_name": lambda name, *_: not (name or "").startswith(text_index.NAME)}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), tables.metadata) == []
    assert ScriptDirectory(migrations.__path__[0]).get_current_head() == REVISION


def test_a_job_is_hidden_until_it_is_whole_and_equal_texts_are_stored_once(database):
    def found():
        for number in range(1200):
            yield f"text {number % 7}"
        assert count(database, tables.documents) >= 1000
        with database.read() as connection:
            assert queries.job_ids(connection) == []

    job_id = new_job(database, found())
    assert status(database, job_id).documents["queued"] == 1200
    assert count(database, tables.texts) == 7


def test_a_submit_that_waits_on_one_slow_file_shows_that_it_is_alive(database, monkeypatch):
    monkeypatch.setattr(submission, "TOUCH_SECONDS", 0.01)

    def touched():
        with database.read() as connection:
            return connection.scalar(select(tables.jobs.c.touched_at > tables.jobs.c.submitted_at))

    def found():
        until(touched, "a sign of life")
        yield "text"

    assert status(database, new_job(database, found())).documents["queued"] == 1


def test_an_interrupted_submit_leaves_nothing(database):
    def found():
        yield from (f"text {number}" for number in range(600))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        new_job(database, found())
    assert [count(database, table) for table in (tables.jobs, tables.steps, tables.texts)] == [0, 0, 0]
    with database.read() as connection, pytest.raises(NightmillError, match="no jobs yet"):
        queries.find_job(connection, "last")


def test_shifts_that_race_never_get_the_same_step(database):
    job_id = new_job(database, 60)

    def work(shift):
        done = []
        while claim := take(database, shift):
            leases.finish(database, shift, claim, ANSWER)
            done.append(claim.input.text)
        shifts.end(database, shift.id)
        return done

    with ThreadPoolExecutor(4) as pool:
        texts = [text for done in pool.map(work, [new_shift(database, job_id) for _ in range(4)]) for text in done]
    assert sorted(texts) == sorted(f"text {number}" for number in range(60))
    assert shifts.finish_jobs(database) == [job_id]
    totals = stats(database, job_id)
    assert (totals.prompt_tokens, totals.output_tokens, totals.busy_seconds) == (6000, 1200, 180)
    assert (totals.prefill_tokens_per_second, totals.decode_tokens_per_second) == (50, 20)


def test_a_rescued_shift_can_record_nothing_and_claim_nothing(database):
    job_id = new_job(database, 2)
    frozen = new_shift(database, job_id)
    stale = take(database, frozen)
    assert rescue_silent(database, lease_seconds=3600) == []
    assert [shift.id for shift in rescue_silent(database, lease_seconds=0)] == [frozen.id]
    second = new_shift(database, job_id)
    fresh = take(database, second)
    assert (fresh.step_id, fresh.attempt) == (stale.step_id, 2)
    with pytest.raises(leases.ClaimLost):
        leases.finish(database, frozen, stale, outcome_of(summary="Late."))
    assert take(database, frozen) is None
    assert shifts.heartbeat(database, frozen.id, HeartbeatUpdate(0, 1, {})) is Directive.STOP
    leases.finish(database, second, fresh, ANSWER)
    with pytest.raises(leases.ClaimLost):
        leases.finish(database, second, fresh, outcome_of(summary="Again."))
    assert rows(database, job_id)[0]["summary"] == "Done."


def test_a_heartbeat_that_comes_while_a_rescue_is_under_way_saves_the_shift(database, monkeypatch):
    shift, end = new_shift(database, new_job(database, 1)), shifts.end
    claim = take(database, shift)
    with database.write() as connection:
        connection.execute(tables.shifts.update().values(heartbeat_at=datetime(2020, 1, 1, tzinfo=UTC)))

    def end_after_a_heartbeat(*arguments, **options):
        shifts.heartbeat(database, shift.id, HeartbeatUpdate(0, 1, {}))
        return end(*arguments, **options)

    monkeypatch.setattr(shifts, "end", end_after_a_heartbeat)
    assert rescue_silent(database, lease_seconds=3600) == []
    leases.finish(database, shift, claim, ANSWER)
    assert status(database, shift.job_id).documents["succeeded"] == 1


def test_one_child_that_makes_way_is_enough_for_one_urgent_document(database):
    slow, worker_id = new_job(database, 9), registry.register(database, "host", 1)
    registry.check_in(database, worker_id, states.WorkerState.RUNNING, [[0], [1], [2]], None, None)
    busy = [shifts.begin(database, slow, worker_id, pid, "0", 0.0) for pid in (2, 3, 4)]
    urgent = new_job(database, ["urgent"], priority=1)

    def coming():
        with database.read() as connection:
            return queries.children_coming(connection, urgent)

    assert coming() == 0
    shifts.direct(database, busy[0].id, Directive.STOP)
    assert coming() == 1
    shifts.end(database, busy[0].id)
    assert coming() == 1
    loading = shifts.begin(database, urgent, worker_id, 2, "0", 0.0)
    assert coming() == 1
    take(database, loading)
    assert coming() == 0


def test_only_crashes_alone_count_against_a_document(database):
    job_id = new_job(database, 2)
    shift = new_shift(database, job_id)
    assert take(database, shift) and take(database, shift, holding=True)
    shifts.end(database, shift.id, "died")
    for _ in range(states.MAX_CRASHES):
        shift = new_shift(database, job_id)
        assert take(database, shift, holding=True) is None
        claim = take(database, shift)
        assert (claim.input.text, claim.alone) == ("text 0", True)
        shifts.end(database, shift.id, "died")
    first, second = rows(database, job_id)
    assert (first["state"], first["error"]) == ("failed", "Gave up after 3 attempts alone: died.")
    assert second["state"] == "queued"


def test_handing_steps_back_costs_nothing(database):
    job_id = new_job(database, 1)
    for _ in range(2 * states.MAX_CRASHES):
        shift = new_shift(database, job_id)
        assert not take(database, shift).alone
        shifts.end(database, shift.id)
    assert status(database, job_id).documents["queued"] == 1
    assert shifts.finish_jobs(database) == []


def test_a_model_that_kills_the_child_while_loading_pauses_the_job(database):
    job_id, worker_id = new_job(database), registry.register(database, "host", 1)
    while shift := shifts.begin(database, job_id, worker_id, 2, "0", 0.0):
        shifts.end(database, shift.id, "killed")
    now = status(database, job_id)
    assert (now.state, now.documents["queued"]) == ("paused", 3)
    assert "failed to load 3 times" in now.error


def test_a_crash_between_the_load_and_the_first_claim_does_not_repeat_for_ever(database):
    job_id, worker_id = new_job(database), registry.register(database, "host", 1)
    for _ in range(20):
        if shift := shifts.begin(database, job_id, worker_id, 2, "0", 0.0):
            shifts.note_loaded(database, shift.id, "model.gguf", "digest")
            shifts.end(database, shift.id, "killed")
    now = status(database, job_id)
    assert (now.state, now.documents["queued"], count(database, tables.shifts)) == ("paused", 3, 6)
    assert "before taking a document" in now.error


def test_the_eta_is_the_work_left_over_the_speed_of_live_shifts(database):
    job_id = new_job(database, 4)
    assert status(database, job_id).eta_seconds is None
    shift = new_shift(database, job_id)
    claim = take(database, shift)
    leases.finish(database, shift, claim, ANSWER)
    report = HeartbeatUpdate(0, 1, {}, work_done=2 * claim.weight, work_in_flight=claim.weight, work_seconds=30)
    shifts.heartbeat(database, shift.id, report)
    now = status(database, job_id)
    assert (now.progress, now.eta_seconds) == (0.5, 30)


def test_a_model_that_crashes_on_every_document_pauses_the_job(database):
    job_id, worker_id = new_job(database, 50), registry.register(database, "host", 1)
    while shift := shifts.begin(database, job_id, worker_id, 2, "0", 0.0):
        shifts.note_loaded(database, shift.id, "model.gguf", "digest")
        take(database, shift)
        shifts.end(database, shift.id, "killed")
    now = status(database, job_id)
    assert (now.state, now.documents["queued"]) == ("paused", 46)
    assert "Every document tried has crashed" in now.error


def test_a_download_that_failed_is_tried_again_later_and_pauses_nothing(database):
    job_id, worker_id = new_job(database), registry.register(database, "host", 1)
    shift = shifts.begin(database, job_id, worker_id, 2, "0", 0.0)
    shifts.end(database, shift.id, refusal=Refusal("The hub answered 503.", passing=True))

    def served():
        registry.expire_refusals(database, worker_id)
        with database.read() as connection:
            return [job.id for job in queries.active_jobs(connection, worker_id)]

    assert served() == []
    now = status(database, job_id)
    assert now.state == "running" and "answered 503" in now.waiting_reason
    with database.write() as connection:
        connection.execute(tables.refusals.update().values(expires_at=now.submitted_at))
    assert served() == [job_id]
