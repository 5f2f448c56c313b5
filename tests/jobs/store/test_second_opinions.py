"""A job's second pass, in real SQL."""

from dataclasses import replace
from datetime import timedelta

import pytest
from sqlalchemy import select, update

from jobs.stats.figures import Prices, model_stats
from jobs.stats.phrases import describe_progress
from jobs.store import control, corrections, history, leases, queries, registry, removal, shifts
from jobs.store.fast import Guess, Move, RoundProgress, rounds
from jobs.store.forget import forget
from jobs.store.registry import Refusal
from jobs.store.step_types import Cost, Outcome
from jobs.store.submission import NewJob
from jobs.store.tables import attempts, documents, parts, texts
from jobs.store.tables import shifts as shift_rows
from jobs.task import Task
from tests.support.records import DIGEST, count, new_job, new_shift, new_task, outcome_of, rows, stats, status

LARGE = "digest-of-the-large-model"
PLAIN = new_task(labels=("a", "b"), min_confidence=None)
TASK = replace(PLAIN, second_opinion="large", second_digest=LARGE)
TEXTS = ["0.6", "0.9", "0.5", "0.65"]  # Each text is the first model's confidence.
SECOND = outcome_of("b", 0.8, {"a": -2.0, "b": -0.2}, cost=Cost(prompt_tokens=100), vector="v")


def submit(database, texts=TEXTS, task=TASK, **options):
    return new_job(database, texts, task, **{"use_cache": True} | options)


def take(database, shift):
    return next(iter(leases.claim(database, shift, LARGE if shift.is_second else DIGEST, False)), None)


def first_answer(text):
    if text == "bad":
        return Outcome(error="It is bad.")
    return outcome_of("a", float(text), {"a": -0.5, "b": -1.0}, cost=Cost(prompt_tokens=10))


def do_pass(database, job, answer=None):
    """Work through the pass that the job is in, and return the texts that the model was asked of."""
    shift, asked = new_shift(database, job), []
    answer = answer or ((lambda text: SECOND) if shift.is_second else first_answer)
    while claim := take(database, shift):
        asked += [claim.input.text] if claim.task.questions else []
        leases.finish(database, shift, claim, answer(claim.input.text) if claim.task.questions else Outcome())
    shifts.end(database, shift.id)
    shifts.finish_jobs(database)
    return asked


def in_second_pass(database, texts=TEXTS, **options):
    do_pass(database, job := submit(database, texts, **options))
    return job


def column(database, job, name):
    return [row[name] for row in rows(database, job)]


def correct(database, job, place, label):
    document_id = column(database, job, "id")[place]
    with database.write() as connection:
        corrections.save(connection, corrections.lock(connection, document_id), TASK, {"label": [label]}, None)
    return document_id


def test_only_doubtful_rows_are_asked_again_most_doubtful_first(database):
    job = in_second_pass(database)
    between = status(database, job)
    assert (between.state, between.documents["succeeded"]) == ("running", 4)
    assert describe_progress(between) == "4 of 4 files, 3 waiting for a second opinion"
    assert column(database, job, "label") == ["a"] * 4
    assert column(database, job, "review")[0].endswith("It is waiting for a second opinion.")

    assert do_pass(database, job) == ["0.5", "0.6", "0.65"]
    doubtful, sure, *_ = rows(database, job)
    names = ("label", "model", "answered_by", "second_opinion", "prompt_tokens", "review")
    assert [doubtful[name] for name in names] == ["b", "large", "second_opinion", "given", 110, None]
    assert [sure[name] for name in names] == ["a", "model", "full_read", None, 10, None]
    assert doubtful["first_answers"] == {"label": "a", "confidence": 0.6, "labels": ["a"]}
    assert (status(database, job).state, status(database, job).exit_code) == ("finished", 0)


def test_each_model_has_its_own_figures(database):
    do_pass(database, job := in_second_pass(database))
    figures = stats(database, job)
    assert (figures.read_documents, figures.prompt_tokens) == (4, 340)
    expected = [("model", 4, 40), ("large", 3, 300)]
    assert [(each.model, each.read_documents, each.prompt_tokens) for each in figures.models] == expected
    with database.read() as connection:
        by_model = model_stats(connection, [figures], Prices())
    assert [(each.model, each.read_documents, each.prompt_tokens) for each in by_model] == sorted(expected)


def test_job_without_doubt_has_no_second_pass(database):
    assert status(database, in_second_pass(database, ["0.9"])).state == "finished"


def test_row_that_stays_doubtful_is_asked_only_once(database):
    job = in_second_pass(database, ["0.5"])
    do_pass(database, job, first_answer)
    assert status(database, job).state == "finished"
    assert column(database, job, "review") == ["Its confidence is below 70%."]


def test_fields_are_ordered_by_their_weakest_value(database):
    task = new_task(fields=[{"name": "who", "type": "text", "description": ""}], second_opinion="large")

    def answer(text):
        found = {"value": text, "text": text, "start": 0, "end": 3, "confidence": float(text)}
        return Outcome({"fields": {"who": found}, "fields_doubt": {"who": "is uncertain"} if text < "0.6" else None})

    do_pass(database, job := submit(database, ["0.5", "0.9", "0.2"], task), answer)
    assert do_pass(database, job, answer) == ["0.2", "0.5"]


def test_pass_changes_only_once_and_only_when_no_shift_is_left(database):
    job = submit(database, ["0.5"])
    shift = new_shift(database, job)
    leases.finish(database, shift, take(database, shift), first_answer("0.5"))
    assert (shifts.finish_jobs(database), take(database, shift)) == ([], None)
    shifts.end(database, shift.id, "the worker process died")
    assert shifts.finish_jobs(database) == shifts.finish_jobs(database) == []
    assert do_pass(database, job) == ["0.5"]


def test_second_pass_goes_to_the_workers_of_its_model(database):
    quick, large = (registry.register(database, "host", 1, only_model=model) for model in ("model", "large"))
    in_second_pass(database)
    with database.read() as connection:
        assert queries.active_jobs(connection, quick) == []
        assert [(job.model, job.ready_steps) for job in queries.active_jobs(connection, large)] == [("large", 3)]


@pytest.mark.parametrize(("use_cache", "asked"), [(True, 1), (False, 2)])
def test_copies_share_a_second_opinion(database, use_cache, asked):
    job = in_second_pass(database, ["0.5", "0.5"], use_cache=use_cache)
    assert len(do_pass(database, job)) == asked
    assert column(database, job, "label") == ["b", "b"]
    assert column(database, job, "reused") == [False, use_cache]


def test_later_jobs_reuse_each_models_own_answer(database):
    do_pass(database, job := in_second_pass(database))
    again, plain = submit(database), submit(database, task=PLAIN)
    assert status(database, again).state == status(database, plain).state == "finished"
    for name in ("label", "confidence", "model", "first_answers"):
        assert column(database, again, name) == column(database, job, name)
    assert column(database, plain, "confidence") == list(map(float, TEXTS))
    assert column(database, plain, "label") == ["a"] * 4


def test_opinions_outlive_their_night_until_the_next_has_taken_them(database):
    do_pass(database, in_second_pass(database))
    tonight = submit(database, [*TEXTS, "0.1"])
    assert removal.retire_nights(database, tonight, keep=1)
    assert do_pass(database, tonight) == do_pass(database, tonight) == ["0.1"]
    assert column(database, tonight, "label") == ["b", "a", "b", "b", "b"]


def test_worker_reuses_an_opinion_that_the_submit_could_not_look_up(database):
    do_pass(database, in_second_pass(database))
    again = submit(database, task=replace(TASK, second_digest=""))
    assert do_pass(database, again) == []
    assert column(database, again, "label") == ["b", "a", "b", "b"]


def test_answers_of_a_job_with_the_large_model_serve_as_second_opinions(database):
    shift = new_shift(database, submit(database, ["0.5"], PLAIN, model="large", model_digest=LARGE))
    leases.finish(database, shift, *leases.claim(database, shift, LARGE, False), SECOND)
    job = in_second_pass(database, ["0.5"])
    assert do_pass(database, job) == []
    assert column(database, job, "label") == ["b"]


def test_persons_answer_wins_and_spares_the_second_model(database):
    job = in_second_pass(database)
    correct(database, job, 0, "a")
    shift = new_shift(database, job)
    in_flight = take(database, shift)
    document_id = correct(database, job, 2, "a")
    leases.finish(database, shift, in_flight, SECOND)
    shifts.end(database, shift.id)
    assert do_pass(database, job) == ["0.65"]
    assert column(database, job, "answered_by") == ["person", "full_read", "person", "second_opinion"]
    assert column(database, job, "second_opinion") == [None, None, "given", "given"]
    late = rows(database, job)[2]
    assert (late["label"], late["model_answers"]["label"], late["first_answers"]["confidence"]) == ("a", "b", 0.5)
    with database.write() as connection:
        corrections.undo(connection, corrections.lock(connection, document_id), TASK)
    assert column(database, job, "label")[2] == "b"


def test_failed_opinion_leaves_the_first_answer_and_can_be_retried(database):
    job = in_second_pass(database, ["0.5", "0.5"])
    do_pass(database, job, lambda text: Outcome(error="It wrote nothing."))
    for row in rows(database, job):
        assert (row["state"], row["label"], row["model"], row["error"]) == ("succeeded", "a", "model", None)
        assert row["review"].endswith("Its second opinion failed, so this is the first answer. It wrote nothing.")
    assert (status(database, job).state, status(database, job).exit_code) == ("finished", 3)
    assert control.retry(database, job) == 2
    assert do_pass(database, job) == ["0.5"]
    assert column(database, job, "review") == [None, None]
    assert column(database, job, "label") == ["b", "b"]


def test_text_that_crashes_the_second_model_keeps_its_first_answer(database):
    job = in_second_pass(database, ["0.5"])
    for _ in range(4):
        shift = new_shift(database, job)
        take(database, shift)
        assert column(database, job, "state") == ["succeeded"]
        shifts.end(database, shift.id, "the worker process died")
    assert shifts.finish_jobs(database) == [job]
    [row] = rows(database, job)
    assert (row["label"], row["second_opinion"]) == ("a", "failed")
    assert "Gave up after 3 attempts" in row["review"]


def test_second_model_that_no_worker_can_use_ends_the_job(database):
    job = submit(database)
    worker = registry.register(database, "host", 1, only_job_id=job)
    do_pass(database, job)
    with database.write() as connection:  # The worker of the first pass has gone.
        connection.exec_driver_sql(f"UPDATE workers SET state = 'stopped' WHERE id != {worker}")
    shifts.end(database, shifts.begin(database, job, worker, 2, "0", 0.0).id, refusal=Refusal("It does not fit."))
    assert shifts.finish_jobs(database) == [job]
    assert column(database, job, "review")[0].endswith("first answer. It does not fit.")
    assert control.retry(database, job) == 3
    assert len(do_pass(database, job)) == 3


def test_retry_in_the_second_pass_waits_for_the_first_model(database):
    job = in_second_pass(database, ["bad", "0.5"])
    assert control.retry(database, job) == 1
    assert do_pass(database, job) == ["0.5"]
    assert do_pass(database, job, lambda text: first_answer("0.1")) == ["bad"]
    assert column(database, job, "model") == ["model", "large"]
    assert do_pass(database, job) == ["bad"]
    assert (status(database, job).state, column(database, job, "model")) == ("finished", ["large", "large"])


def test_paused_second_pass_goes_on_where_it_was(database):
    job = in_second_pass(database)
    shift = new_shift(database, job)
    leases.finish(database, shift, take(database, shift), SECOND)
    take(database, shift)
    control.pause(database, job)
    shifts.end(database, shift.id)
    assert shifts.finish_jobs(database) == []
    control.resume(database, job)
    assert do_pass(database, job) == ["0.6", "0.65"]


@pytest.mark.parametrize("is_second", [False, True])
def test_cancelled_opinions_are_said_and_left_to_the_next_night(database, is_second):
    job = in_second_pass(database, TEXTS[:2]) if is_second else submit(database, TEXTS[:2])
    shift = new_shift(database, job)
    while not is_second and (claim := take(database, shift)):
        leases.finish(database, shift, claim, first_answer(claim.input.text))
    late = take(database, shift)
    control.cancel(database, job)
    if late:
        with pytest.raises(leases.ClaimLost):
            leases.finish(database, shift, late, SECOND)
    assert column(database, job, "state") == ["succeeded"] * 2
    assert column(database, job, "review")[0].endswith("was cancelled, so this is the first answer.")

    def done_for(task):
        with database.read() as connection:
            return [row.file for row in history.rows_of_same_task(connection, NewJob(task, model="model"))]

    assert done_for(TASK) == ["/folder/1.txt"]
    assert len(done_for(PLAIN)) == 2
    assert done_for(replace(TASK, second_opinion="another")) == []


def test_forgotten_row_loses_both_answers_and_leaves_its_step_to_a_copy(database):
    job = in_second_pass(database, ["0.5", "0.5", "0.6"])
    forget(database, ["/folder/0.txt", "/folder/2.txt"])
    assert do_pass(database, job) == ["0.5"]
    assert column(database, job, "second_opinion") == [None, "given", None]
    forget(database, ["/folder/1.txt"])
    with database.read() as connection:
        left = connection.execute(select(*documents.c["first_answers", "second_key", "second_model"])).all()
    assert (left, count(database, texts)) == ([(None, None, None)] * 3, 0)


def test_long_document_keeps_its_first_answer_until_its_parts_are_combined(database):
    job = in_second_pass(database, ["0.5"])
    shift = new_shift(database, job)
    for outcome in (Outcome(parts=(("0.", 0.5), ("5", 0.5))), SECOND, Outcome(error="It wrote nothing.")):
        leases.finish(database, shift, take(database, shift), outcome)
        assert column(database, job, "label") == ["a"]
    assert column(database, job, "review")[0].endswith("Part 2: It wrote nothing.")
    shifts.end(database, shift.id)
    control.retry(database, job)
    assert do_pass(database, job) == ["5", ""]
    assert (column(database, job, "label"), count(database, parts)) == (["b"], 0)


def test_doubtful_shortcut_of_fast_gets_a_second_opinion(database):
    job = submit(database, ["0.9", "0.8"], replace(TASK, agreement=0.9))
    shift = new_shift(database, job)
    rounds.claim(database, shift)
    guess = {column(database, job, "id")[0]: Guess("a", 0.6)}
    rounds.carry_out(database, shift, Move(RoundProgress(), accepted=guess, is_last=True))
    shifts.end(database, shift.id)
    assert do_pass(database, job) == ["0.8"]
    saved = stats(database, job).fast.work_saved
    assert do_pass(database, job) == ["0.9"]
    assert column(database, job, "answered_by") == ["second_opinion", "full_read"]
    assert stats(database, job).fast.work_saved == saved


def test_eta_counts_both_models_once_both_have_worked(database):
    def give_paces():
        """The first model does a document in 10 s, and the second in 100 s."""
        with database.write() as connection:
            for row in connection.execute(select(shift_rows)).all():
                seconds = 100 if row.second_model else 10
                done = {"work_done": TASK.weight(3), "work_seconds": seconds}
                done["heartbeat_at"] = row.started_at + timedelta(seconds=seconds)
                connection.execute(update(shift_rows).filter_by(id=row.id).values(done))
            connection.execute(update(attempts).values(energy_joules=1.0, energy_source="estimate"))

    job = in_second_pass(database, ["0.5"])
    give_paces()
    control.pause(database, job)
    waiting = submit(database, ["0.1", "0.2", "0.3"])
    assert describe_progress(status(database, waiting)).endswith("not counting second opinions")
    assert status(database, waiting).eta_seconds == pytest.approx(30, abs=0.2)

    control.resume(database, job)
    do_pass(database, job)
    give_paces()
    before = status(database, waiting)
    assert (before.eta_seconds, before.expected_energy_joules) == pytest.approx((30 + 100, 3 + 1), abs=0.2)
    assert (before.progress, before.eta_lacks_second_pass) == (0, False)
    do_pass(database, waiting)
    assert status(database, waiting).eta_seconds == pytest.approx(300, abs=0.2)


def test_task_is_stored_whole():
    stored = TASK.columns()
    assert Task.of(sentences=0, labels=stored["labels"], **stored["options"]).second_digest == LARGE
    assert "second_opinion" not in PLAIN.columns()["options"]
