"""How chat and jobs share a worker, as the database shows it: turns between models, the status and stalls."""

from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select, update

from jobs.queue.dispatch import make_way, rank_chats
from jobs.store import chats, leases, queries, registry, shifts, tables
from jobs.store.chats import CHAT_USE, ChatUse
from jobs.store.shifts import HeartbeatUpdate
from jobs.store.states import Directive, JobState, WorkerState
from jobs.store.turns import CHAT_TURN_SECONDS, Turn, is_jobs_turn
from tests.support.notifying import change, go_round, stalls_if_left
from tests.support.records import ANSWER, DIGEST, new_job, new_shift, status, take


@pytest.mark.parametrize(("loading_seconds", "in_flight_seconds"), [(0, 0), (5, 40), (200, 100)])
def test_a_job_keeps_a_third_of_the_time_whatever_a_change_of_models_costs(loading_seconds, in_flight_seconds):
    turns, is_chat, seconds = [], True, 0
    while len(turns) < 20:
        seconds += 1
        job_seconds = 0 if is_chat else max(0, seconds - loading_seconds - in_flight_seconds)
        turn = Turn(is_chat, seconds - job_seconds, job_seconds, may_end=seconds > loading_seconds)
        if is_jobs_turn([*turns, turn]) == is_chat:
            turns.append(turn)
            is_chat, seconds = not is_chat, 0
    job_seconds, lost_seconds = sum(turn.job_seconds for turn in turns), sum(turn.lost_seconds for turn in turns)
    assert 1 / 3 <= job_seconds / (job_seconds + lost_seconds) < 0.35
    assert all(turn.lost_seconds > loading_seconds for turn in turns if turn.is_chat)


def test_chat_that_never_writes_anything_still_has_to_make_way():
    assert [is_jobs_turn([Turn(True, seconds, may_end=False)]) for seconds in (100, 600)] == [False, True]


def ago(seconds):
    return datetime.now(UTC) - timedelta(seconds=seconds)


def chat_shift(database, children=1):
    """Begin a shift that has answered a chat with a model of its own. Return its id and its worker's."""
    chats.want(database, {"other": 1})
    worker_id = registry.register(database, "host", 1)
    registry.check_in(database, worker_id, WorkerState.RUNNING, [[cpu] for cpu in range(children)])
    with database.read() as connection:
        chat_id = connection.scalar(select(tables.jobs.c.id).where(tables.jobs.c.state == JobState.CHAT))
    shift = shifts.begin(database, chat_id, worker_id, 2, "0", 0.0)
    shifts.note_loaded(database, shift.id, "other.gguf", DIGEST)
    shifts.heartbeat(database, shift.id, HeartbeatUpdate(0, 1, {CHAT_USE: 1.0}, chat=ChatUse(answers=1)))
    return shift.id, worker_id


@pytest.mark.parametrize(
    ("waited_seconds", "children", "makes_way"),
    [(1, 1, False), (CHAT_TURN_SECONDS + 1, 1, True), (CHAT_TURN_SECONDS + 1, 2, False)],
)
def test_chat_gives_up_the_only_child_once_a_job_has_waited_a_turn(database, waited_seconds, children, makes_way):
    job_id = new_job(database)
    with database.write() as connection:
        connection.execute(update(tables.jobs).values(submitted_at=ago(waited_seconds)))
    shift_id, worker_id = chat_shift(database, children)
    change(database, tables.shifts, started_at=ago(3600))
    with database.read() as connection:
        order = make_way(rank_chats(queries.active_jobs(connection, worker_id)), queries.live_shifts(connection), 600)
    assert order == ((shift_id, Directive.STOP) if makes_way else None)
    assert "answering chat" in status(database, job_id).waiting_reason


def test_the_status_says_that_chat_slows_a_job_and_its_eta_allows_for_that(database):
    job_id = new_job(database)
    shift = new_shift(database, job_id)
    shifts.heartbeat(database, shift.id, HeartbeatUpdate(0, 1, {}, work_done=1, work_seconds=10))
    alone = status(database, job_id)
    chats.want(database, {"model": 2})
    slowed = status(database, job_id)
    assert "Chat is slowing it" in slowed.waiting_reason
    assert slowed.eta_seconds == pytest.approx(3 * alone.eta_seconds, rel=0.01)
    change(database, tables.jobs, touched_at=ago(3600))
    assert status(database, job_id).waiting_reason is alone.waiting_reason is None


def test_chat_with_another_model_does_not_excuse_a_stall(database, hook):
    new_job(database, notify=(hook.url,))
    chat_shift(database)
    assert stalls_if_left(database, hook) == 1
    assert "answering chat" in hook.messages[0]["message"]


def test_a_job_beside_chat_has_stalled_unless_it_finishes_steps_itself(database, hook):
    shift = new_shift(database, new_job(database, notify=(hook.url,)))
    chats.want(database, {"model": 1})
    assert stalls_if_left(database, hook) == 1
    assert "Chat is slowing it" in hook.messages[0]["message"]
    leases.finish(database, shift, take(database, shift), ANSWER)
    go_round(database)
    assert stalls_if_left(database, hook) == 0
