"""Documents of many steps in the store, on SQLite and PostgreSQL alike."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from jobs.store import control, forget, leases, removal, shifts, states, tables
from jobs.store.step_types import Cost, Outcome
from tests.support.records import ANSWER, count, new_job, new_shift, new_task, outcome_of, rows, stats, take


def split(database, shift, parts=3):
    outcome = Outcome(parts=tuple((f"part {number}", 1 / parts) for number in range(1, parts + 1)))
    leases.finish(database, shift, take(database, shift), outcome)


def answer(database, shift, claim):
    outcome = outcome_of(summary=f"<{claim.input.text}>", scores={"a": -1}, cost=Cost(100))
    return leases.finish(database, shift, claim, outcome)


def drain(database, shift):
    while claim := take(database, shift):
        answer(database, shift, claim)


def test_parts_come_before_later_documents_and_are_combined_in_order(database):
    job_id = new_job(database, ["long", "short", "long"], use_cache=True)
    shift = new_shift(database, job_id)
    split(database, shift)
    claims = [take(database, shift) for _ in range(3)]
    assert [answer(database, shift, claim) for claim in reversed(claims)] == ["running", "running", "queued"]
    drain(database, shift)
    first, short, copy = rows(database, job_id)
    assert first["summary"] == copy["summary"] == "<<part 1>\n\n<part 2>\n\n<part 3>>"
    assert [row["prompt_tokens"] for row in (first, short, copy)] == [400, 100, 0]
    assert (stats(database, job_id).prompt_tokens, count(database, tables.parts)) == (500, 0)


def test_parts_that_end_together_are_combined_once(database):
    job_id = new_job(database, 1)
    split(database, new_shift(database, job_id), 40)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda shift: drain(database, shift), [new_shift(database, job_id) for _ in range(4)]))
    [row] = rows(database, job_id)
    assert (row["state"], row["prompt_tokens"], row["summary"].count("part")) == ("succeeded", 4100, 40)


def test_a_part_that_keeps_crashing_fails_its_document_and_a_retry_does_only_that_part(database):
    job_id = new_job(database, ["long", "long"], use_cache=True)
    shift = new_shift(database, job_id)
    split(database, shift)
    answer(database, shift, take(database, shift))
    for _ in range(1 + states.MAX_CRASHES):
        assert take(database, shift).input.number == 2
        shifts.end(database, shift.id, "died")
        shift = new_shift(database, job_id)
    assert control.retry(database, job_id) == 0
    drain(database, shift)
    assert {row["error"] for row in rows(database, job_id)} == {"Part 2: Gave up after 3 attempts alone: died."}
    assert control.retry(database, job_id) == 2
    drain(database, shift)
    assert [(row["state"], row["prompt_tokens"]) for row in rows(database, job_id)] == [
        ("succeeded", 400),
        ("succeeded", 0),
    ]


@pytest.mark.parametrize("copies", [1, 2])
def test_forgetting_a_half_read_document_removes_its_parts_or_leaves_them_to_a_copy(database, copies):
    job_id = new_job(database, ["long"] * copies, use_cache=True)
    shift = new_shift(database, job_id)
    split(database, shift)
    answer(database, shift, take(database, shift))
    forget.forget(database, ["/folder/0.txt"])
    drain(database, shift)
    assert [(row["summary"] or "").count("part") for row in rows(database, job_id)] == [0, 3][:copies]
    assert count(database, tables.parts) == 0


def test_a_document_starts_again_if_the_answer_that_its_parts_relied_on_is_deleted(database):
    donor = new_shift(database, new_job(database, ["long"]))
    leases.finish(database, donor, take(database, donor), ANSWER)
    shift = new_shift(database, new_job(database, ["long"], new_task(2, ("a", "b")), use_cache=True))
    split(database, shift, 2)
    for claim in [take(database, shift) for _ in range(2)]:
        assert not claim.task.writes
        leases.finish(database, shift, claim, outcome_of(scores={"a": -1, "b": -2}))
    removal.delete_job(database, donor.job_id)
    again = take(database, shift)
    assert (again.task.writes, again.input.text, again.input.level) == (True, "long", 0)


def test_a_document_whose_every_part_crashes_is_given_up_after_two(database):
    job_id = new_job(database, 1)
    split(database, new_shift(database, job_id), 50)
    crashes = 0
    while (shift := new_shift(database, job_id)) and take(database, shift):
        crashes += shifts.end(database, shift.id, "died")
    assert (crashes, rows(database, job_id)[0]["error"]) == (8, "Part 1: Gave up after 3 attempts alone: died.")
    control.retry(database, job_id)
    drain(database, shift)
    assert rows(database, job_id)[0]["summary"].count("part") == 50
