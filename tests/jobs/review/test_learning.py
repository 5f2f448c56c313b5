"""How corrections reach the rows of later jobs, in a real database and with scripted models."""

from dataclasses import replace
from functools import partial

import pytest
from sqlalchemy import select, update

from benchmarks import learning as benchmark
from jobs.review.edits import Edit, correct
from jobs.review.learning import learn
from jobs.store import forget, removal, submission, tables
from jobs.store.submission import NewJob
from jobs.task import Task
from tests.support import topics
from tests.support.records import DIGEST, count, document, new_shift, rows
from worker.answers.scorer import best, normalized

SEEN, NEW = topics.folder(40, words=40, seed=1), topics.folder(40, words=40, seed=2)


def misled(claim):
    """Answer as a model that doubts much, and takes law for sea."""
    outcome = topics.answer(claim)
    if claim.kind == "skim":
        return outcome
    scores = {label: score / 3 for label, score in outcome.answers["scores"].items()}
    scores = normalized(scores | {"sea": max(scores["sea"], scores["law"] + 0.3)})
    label, confidence = best(scores)
    labels = [label, "zoo"] if claim.task.questions[0].multi_label and label != "zoo" else None
    changes = {"label": label, "confidence": confidence, "scores": scores, "labels": labels}
    return replace(outcome, answers=outcome.answers | changes)


def submit(database, texts, name="new", say=lambda words: None, **options):
    job = NewJob(Task.parse({"labels": topics.LABELS, **options}), model="model", model_digest=DIGEST)
    files = (document(f"{name}/{number}.txt", text) for number, text in enumerate(texts))
    return submission.submit(database, job, files, partial(learn, say))


def finish(database, job_id):
    if shift := new_shift(database, job_id):
        (topics.work if shift.task.agreement else topics.read_round)(database, shift, misled)
    return rows(database, job_id)


def run(database, texts, name="new", **options):
    return finish(database, submit(database, texts, name, **options))


def review(database):
    for row, text in zip(run(database, SEEN, "seen"), SEEN, strict=True):
        correct(database, row["id"], Edit(topics.full_label(text)))


def share_right(results, texts=NEW):
    return sum(row["label"] == topics.full_label(text) for row, text in zip(results, texts, strict=True)) / len(texts)


def answers(results):
    return [(row["label"], round(row["confidence"], 6), row["answered_by"]) for row in results]


def column(database, name):
    with database.read() as connection:
        return connection.scalars(select(name)).all()


def test_the_benchmark_replays_a_stored_job(database, capsys):
    job = NewJob(Task.parse({"labels": topics.LABELS}), model="model", model_digest=DIGEST)
    files = [document(f"{topics.full_label(text)}/{number}.txt", text) for number, text in enumerate(SEEN + NEW)]
    job_id = submission.submit(database, job, files, partial(learn, lambda words: None))
    finish(database, job_id)
    with database.read() as connection:
        benchmark.print_table([benchmark.read_folder(connection, job_id)], seeds=1)
    assert "| 10 a label, at random | +" in capsys.readouterr().out


def test_without_corrections_nothing_is_said_or_stored(database):
    said = []
    assert {row["answered_by"] for row in run(database, NEW, say=said.append)} == {"full_read"}
    assert (said, count(database, tables.lessons), set(column(database, tables.documents.c.leaning))) == ([], 0, {None})


@pytest.mark.parametrize("off", [{"no_learn": True}, {"learn": False}])
def test_corrections_teach_unless_that_is_turned_off(database, off):
    review(database)
    said = []
    assert share_right(run(database, NEW, say=said.append)) >= 0.9
    assert said == ["Learned from 40 reviewed documents."]
    untaught = run(database, NEW, **off)
    assert share_right(untaught) < 0.8 and {row["answered_by"] for row in untaught} == {"full_read"}


def test_fresh_reused_and_copied_rows_learn_the_same_whatever_else_the_folder_has(database):
    review(database)
    fresh = run(database, NEW * 2)
    assert answers(fresh[:40]) == answers(fresh[40:])
    reused = run(database, NEW[:5] + topics.folder(60, shares=(1, 0, 0, 0), words=40, seed=3))[:5]
    assert all(row["reused"] for row in reused) and answers(reused) == answers(fresh[:5])


def test_corrections_with_no_vector_and_no_text_teach_by_their_words_until_the_text_is_read_again(database):
    review(database)
    removal.delete_job(database, 1)
    raw_scores = {"farm": -0.1, "law": -690.0, "sea": -20.0, "zoo": -9.0}
    with database.write() as connection:
        connection.execute(update(tables.corrections).values(vector=None, scores=raw_scores))
    assert count(database, tables.texts) == 0
    assert share_right(run(database, NEW)) >= 0.9
    run(database, SEEN, "seen")
    assert all(column(database, tables.corrections.c.vector))
    assert raw_scores not in column(database, tables.corrections.c.scores)


def test_forgetting_a_reviewed_file_removes_its_vector_and_all_sums_of_it(database):
    review(database)
    finished, waiting = submit(database, NEW[:20]), submit(database, NEW[20:], "later")
    before = finish(database, finished)
    vector = column(database, tables.corrections.c.vector)[0]
    forget.forget(database, ["/folder/seen/0.txt"])
    assert vector not in column(database, tables.corrections.c.vector) + column(database, tables.documents.c.vector)
    assert count(database, tables.lessons) == 0
    assert share_right(finish(database, waiting), NEW[20:]) >= 0.9
    for row in before:
        correct(database, row["id"], Edit("zoo"))
        correct(database, row["id"], Edit(undo=True))
    assert answers(rows(database, finished)) == answers(before)


def test_an_undone_correction_that_goes_with_its_job_takes_the_sums_of_its_vector_along(database):
    review(database)
    submit(database, NEW[:20])
    correct(database, rows(database, 1)[0]["id"], Edit(undo=True))
    assert count(database, tables.lessons) == 1
    removal.delete_job(database, 1)
    assert count(database, tables.lessons) == 0


def test_with_several_labels_the_best_is_learned_and_the_others_stay(database):
    review(database)
    results = run(database, NEW, multi_label=True)
    assert share_right(results) >= 0.9
    assert all(row["labels"][0] == row["label"] and row["labels"].count("zoo") == 1 for row in results)


def test_fast_agrees_with_a_full_read_that_has_learned(database):
    review(database)
    texts = topics.folder(300, words=40, seed=4)
    fast = run(database, texts, agreement=0.9)
    assert sum(row["answered_by"] == "classifier" for row in fast) > 100
    full = run(database, texts)
    assert sum(guessed["label"] == read["label"] for guessed, read in zip(fast, full, strict=True)) >= 270
    assert share_right(fast, texts) > 0.85
