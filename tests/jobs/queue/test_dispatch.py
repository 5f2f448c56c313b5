from datetime import UTC, datetime

from jobs.queue.celery_app import queue_name
from jobs.queue.dispatch import assign, make_way, rank_chats
from jobs.store.queries import LiveShift, WaitingJob
from jobs.store.states import Directive


def job(number, queued=50, live=0, last_shift=None, priority=0, model=None):
    last_shift_at = last_shift and datetime.fromtimestamp(last_shift, UTC)
    return WaitingJob(number, model or f"model {number}", priority, True, queued, live, last_shift_at)


def shift(number, job_id, age_seconds, directive=Directive.WORK):
    return LiveShift(number, job_id, 1, 1, directive, age_seconds, 0)


def assigned(jobs, idle_children):
    return [job.id for job in assign(jobs, idle_children)]


def test_children_are_spread_over_jobs_and_no_job_gets_more_than_it_has_steps():
    assert assigned([job(1), job(2, queued=1), job(3, queued=0)], 4) == [1, 2, 1, 1]


def test_the_job_that_has_waited_longest_goes_next():
    assert assigned([job(1, last_shift=200), job(2, last_shift=100)], 1) == [2]


def test_a_shift_makes_way_when_its_turn_is_up_and_only_if_a_job_waits():
    jobs = [job(1, live=1, last_shift=1), job(2)]
    assert make_way(jobs, [shift(7, 1, 599)], 600) is None
    assert make_way(jobs, [shift(7, 1, 601)], 600) == (7, Directive.DRAIN)
    assert make_way(jobs[:1], [shift(7, 1, 9999)], 600) is None


def test_a_job_with_every_child_gives_one_up_at_once_and_only_one():
    jobs = [job(1, live=2, last_shift=1), job(2)]
    assert make_way(jobs, [shift(7, 1, 5), shift(8, 1, 9)], 600) == (8, Directive.DRAIN)
    assert make_way(jobs, [shift(7, 1, 5), shift(8, 1, 9, Directive.DRAIN)], 600) is None


def test_model_files_of_one_name_have_queues_of_their_own():
    assert queue_name("/a/My Model.gguf").startswith("nightmill-my-model-gguf-")
    assert queue_name("/a/My Model.gguf") != queue_name("/b/My Model.gguf")


def test_jobs_that_share_a_model_take_shorter_turns():
    jobs = [job(1, live=1, last_shift=1, model="same"), job(2, model="same")]
    assert make_way(jobs, [shift(7, 1, 121)], 600) == (7, Directive.DRAIN)


def test_a_higher_priority_gets_every_child_at_once_and_never_makes_way():
    assert assigned([job(1), job(2, priority=1)], 2) == [2, 2]
    assert make_way([job(1, live=1), job(2, priority=1)], [shift(7, 1, 0)], 600) == (7, Directive.STOP)
    assert make_way([job(1, live=2, priority=1), job(2)], [shift(7, 1, 9999), shift(8, 1, 9999)], 600) is None


def chat(open_chats, live=0, is_recent=True, model="chatty", number=9):
    return WaitingJob(number, model, 0, is_recent, open_chats, live, None, is_chat=True)


def test_chat_stops_a_job_of_any_priority_on_another_model_but_takes_only_one_child():
    jobs = rank_chats([job(1, live=2, priority=1000), chat(5)])
    assert make_way(jobs, [shift(7, 1, 1), shift(8, 1, 0)], 600) == (7, Directive.STOP)
    jobs = rank_chats([job(1, live=1, priority=1000), chat(5, live=1)])
    assert make_way(jobs, [shift(7, 1, 0), shift(8, 9, 9999)], 600) is None


def test_chat_spreads_over_idle_children():
    assert assigned(rank_chats([chat(3)]), 4) == [9, 9, 9]
    assert assigned(rank_chats([job(1, queued=0, live=1, model="chatty"), chat(2)]), 4) == [9]


def test_a_job_with_the_chats_model_is_never_stopped_or_kept_waiting_for_it():
    assert make_way(rank_chats([job(1, live=1, model="chatty"), chat(5)]), [shift(7, 1, 9999)], 600) is None
    waiting = [job(1, model="chatty"), chat(5, live=1)]
    assert make_way(rank_chats(waiting), [shift(7, 9, 0)], 600) == (7, Directive.STOP)
    assert assigned(rank_chats([job(1, model="chatty"), chat(5)]), 1) == [1]


def test_chat_does_not_wait_for_the_turn_of_a_job_with_its_model():
    jobs = rank_chats([job(1, live=1, last_shift=1), job(2, model="chatty"), chat(1)])
    assert (make_way(jobs, [shift(7, 1, 0)], 600), assigned(jobs, 1)) == ((7, Directive.STOP), [2])


def test_a_pause_in_a_chat_holds_its_model_against_jobs_for_a_while_but_not_against_another_chat():
    shifts = [shift(7, 9, 0)]
    assert make_way(rank_chats([job(1), chat(0, live=1)]), shifts, 600) is None
    assert make_way(rank_chats([job(1), chat(0, live=1, is_recent=False)]), shifts, 600) == (7, Directive.STOP)
    assert make_way(rank_chats([chat(0, live=1), chat(1, model="other", number=8)]), shifts, 600) == (7, Directive.STOP)


def test_a_chat_does_not_stop_the_job_whose_shift_is_answering_another():
    jobs = [job(1, live=1, model="chatty"), chat(1), chat(1, model="other", number=8)]
    assert make_way(rank_chats(jobs), [shift(7, 1, 0)], 600) is None
    assert make_way(rank_chats([jobs[0], chat(0), jobs[2]]), [shift(7, 1, 0)], 600) == (7, Directive.STOP)
