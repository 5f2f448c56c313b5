"""A person's answers: giving them, and what they survive."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobs.errors import UsageError
from jobs.results.filters import Filter
from jobs.results.row import result_rows
from jobs.review.edits import Edit, correct
from jobs.store import corrections, leases, removal, tables
from jobs.task.question import Change
from tests.support.answered import INVOICE, QUOTE, answered_job
from tests.support.records import count, new_job, new_shift, new_task, outcome_of, rows, stats, take


def test_a_correction_takes_the_models_place_and_leaves_the_review_list(database):
    job_id = answered_job(database)
    before = rows(database, job_id)[0]
    assert "confidence" in before["review"] and "total" in before["review"]
    changes = correct(database, before["id"], Edit("BILL", {"Total": "1,250.50"}))
    assert changes == [Change("label", "letter", "bill"), Change("fields.total", "EUR 900", "EUR 1,250.50")]
    row = rows(database, job_id)[0]
    assert (row["label"], row["labels"], row["confidence"], row["answered_by"]) == ("bill", ["bill"], 1, "person")
    assert row["by_person"] == ["label", "fields.total"] and row["review"] == "The field total due is uncertain."
    total = row["fields"]["total"]
    assert (total["value"], INVOICE[total["start"] : total["end"]]) == (1250.5, "€1,250.50")
    assert row["model_answers"] == {name: before[name] for name in ("label", "confidence", "labels", "fields")}
    with database.read() as connection:
        assert [one["id"] for one in result_rows(connection, job_id, Filter(("bill",)))] == [row["id"]]
        assert next(result_rows(connection, job_id, uncorrected=True))["review"] == before["review"]
    correct(database, row["id"], Edit(confirm=True))
    assert stats(database, job_id).review_documents == 2
    correct(database, row["id"], Edit(undo=True))
    assert rows(database, job_id)[0] == before


def test_an_undo_is_undone_even_after_a_confirmation(database):
    job_id = answered_job(database)
    correct(database, 1, Edit("bill", summary="My own words."))
    corrected = rows(database, job_id)[0]
    correct(database, 1, Edit(undo=True))
    correct(database, 1, Edit("letter"))
    assert correct(database, 1, Edit(redo=True))[0] == Change("label", "letter", "bill")
    assert rows(database, job_id)[0] == corrected


def test_the_command_confirms_a_label_alone_and_undoes_an_undo(site):
    answered_job(site.database)
    assert "no undone correction" in site("correct", 1, "0.txt", "--redo").stdout
    site("correct", 1, "0.txt", "--label", "letter")
    site("correct", 1, "0.txt", "--undo")
    assert site("correct", 1, "0.txt", "--redo").stdout == "0.txt: label confirmed as letter\n"
    assert site.rows()["0.txt"]["by_person"] == ["label"]


def test_an_undone_correction_goes_with_the_last_job_that_has_its_text(database):
    first, second = answered_job(database), answered_job(database)
    correct(database, 1, Edit(summary="My own words."))
    correct(database, 1, Edit(undo=True))
    removal.delete_job(database, first)
    assert count(database, tables.corrections) == 1
    removal.delete_job(database, second)
    assert count(database, tables.corrections) == count(database, tables.corrected_files) == 0


def test_a_changed_text_that_drops_a_correction_is_marked_for_review(site):
    folder = site.folder({"corrected.txt": "The first note.", "confirmed.txt": "The second note."})
    site.do(folder, "--labels", "x,y")
    before = site.rows()
    correct(site.database, before["corrected.txt"]["id"], Edit("x" if before["corrected.txt"]["label"] == "y" else "y"))
    correct(site.database, before["confirmed.txt"]["id"], Edit(confirm=True))
    for path in before:
        (folder / path).write_text(f"A longer note in {path}.")
    site.do(folder, "--labels", "x,y")
    marked = [path for path, row in site.rows().items() if "had corrected its label" in (row["review"] or "")]
    assert marked == ["corrected.txt"]
    os.utime(folder / "corrected.txt", (1, 1))  # The file is read again, and gives the same text.
    site.do(folder, "--labels", "x,y")
    row = site.rows()["corrected.txt"]
    assert "had corrected its label" in row["review"]
    correct(site.database, row["id"], Edit(confirm=True))
    assert site.rows()["corrected.txt"]["review"] is None


def test_giving_the_answer_that_is_there_confirms_it_with_its_evidence(database):
    job_id = answered_job(database)
    before = rows(database, job_id)[0]
    assert correct(database, before["id"], Edit(summary=f" {QUOTE}\n")) == [Change("summary", QUOTE, QUOTE)]
    row = rows(database, job_id)[0]
    assert (row["by_person"], row["summary_sentences"]) == (["summary"], before["summary_sentences"])


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("total", "$ 80", 80),
        ("total", "1.250,50 €", 1250.5),
        ("total", "-12.50", -12.5),
        ("total", "", None),
        ("total due", "3 June 2027", "2027-06-03"),
        ("total due", "2027년 6월 3일", "2027-06-03"),
        ("total due", "2027-06-03", "2027-06-03"),
        ("paid", "YES", True),
        ("tone", "calm", "Calm"),
        ("sender", "Someone  Else", "Someone Else"),
    ],
)
def test_a_value_is_taken_as_people_type_it(site, name, typed, value):
    job_id = answered_job(site.database)
    correct(site.database, 1, Edit(fields={name: typed}))
    assert (rows(site.database, job_id)[0]["fields"][name] or {}).get("value") == value


@pytest.mark.parametrize(
    ("edit", "phrase"),
    [
        (Edit("bill", {"total due": "03/06/2027"}), "more than one way"),
        (Edit(fields={"total due": "soon"}), "takes a date"),
        (Edit(fields={"total": "12 or 13"}), "takes a sum"),
        (Edit(fields={"tone": "loud"}), "Calm, Angry"),
        (Edit(fields={"tax": "1"}), "no field 'tax'"),
        (Edit("bill,letter"), "no label"),
        (Edit(summary=" "), "empty"),
        (Edit("bill", undo=True), "Undoing"),
    ],
)
def test_a_bad_answer_is_refused_whole(site, edit, phrase):
    answered_job(site.database)
    with pytest.raises(UsageError, match=phrase):
        correct(site.database, 1, edit)
    assert count(site.database, tables.corrections) == 0


@pytest.mark.parametrize(
    ("labels", "label"),
    [(("letter", "Bill", "other", "memo"), "Bill"), (("letter", "other"), "letter"), (("letter", "x", "y"), "letter")],
)
def test_a_label_holds_where_much_the_same_is_asked(site, labels, label):
    answered_job(site.database)
    correct(site.database, 1, Edit("bill"))
    shift = new_shift(site.database, new_job(site.database, [INVOICE] * 2, new_task(0, labels), use_cache=True))
    leases.finish(site.database, shift, take(site.database, shift), outcome_of("letter", 0.5, {}))
    assert [row["label"] for row in rows(site.database, shift.job_id)] == [label] * 2


def test_a_deleted_job_keeps_its_corrections_and_none_of_its_words(database):
    job_id = answered_job(database)
    correct(database, 1, Edit("bill", summary=f"{QUOTE} Mine, on BRIGHTWATER.", confirm=True))
    before = rows(database, job_id)[0]
    removal.delete_job(database, job_id)
    with database.read() as connection:
        kept = repr(connection.execute(tables.corrections.select()).all())
    assert count(database, tables.texts) == 0 and not any(
        word in kept.lower() for word in ("brightwater", "please", "1,250")
    )
    again = rows(database, answered_job(database))[0]
    assert all(again[name] == before[name] for name in ("label", "summary", "fields", "by_person"))


@given(st.text("ab é.\n", max_size=30), st.lists(st.text("abc é.", max_size=12), max_size=3))
def test_a_masked_answer_comes_back_whole(text, strings):
    answer = {"list": strings, "number": 1.5, "nothing": None}
    assert corrections.unmask(json.loads(json.dumps(corrections.mask(answer, text))), text) == answer
    with pytest.raises(corrections.OtherText):
        corrections.unmask(corrections.mask(answer, text), text + "more")


def test_a_correction_follows_its_text_until_it_is_forgotten(site, tiny):
    folder = site.folder({"a.txt": "The first note.", "b.txt": "The second note."})
    site.do(folder, "--labels", "x,y")
    models = site.rows()["a.txt"]["label"]
    right = "x" if models == "y" else "y"
    assert site("correct", "last", folder / "a.txt", "--label", right).stdout == f"a.txt: label {models} → {right}\n"
    site("organize", "last", "sorted")
    assert (site.root / "sorted" / right / "a.txt").exists()

    (folder / "a.txt").rename(folder / "renamed.txt")
    site.submit(folder, "--labels", "x,y")
    row = site.rows()["renamed.txt"]
    assert (row["label"], row["reused"], row["model_answers"]["label"]) == (right, True, models)
    site("delete", 1)
    assert "Kept 1 correction" in site("delete", 2).stderr

    site.do(folder, "--labels", "x,y,z", "--model", tiny["gpt-oss"])
    assert [site.rows()["renamed.txt"][key] for key in ("label", "answered_by")] == [right, "person"]
    site("delete", "last")
    assert "Forgot 1 correction" in site("forget", folder / "renamed.txt").stderr
    assert site.count("corrections") == site.count("corrected_files") == 0


def test_what_cannot_be_corrected_is_refused(site):
    site.submit(site.folder(1), "--labels", "x,y")
    assert "state is queued" in site.refusal("correct", 1, "0000.txt", "--confirm", code=1)
    assert "no row 'other.txt'" in site.refusal("correct", 1, "other.txt", "--confirm", code=1)
    assert "Give a PATH with" in site.refusal("correct", 1, "0000.txt", code=2)
    assert "NAME=VALUE" in site.refusal("correct", 1, "0000.txt", "--field", "total", code=2)
    assert "--no-learn" in site.refusal("submit", "folder", "--labels", "x,y", "--learn", "--no-learn", code=2)


@pytest.mark.slow
def test_eval_scores_the_model_and_not_the_person(site):
    folder = site.folder({"x/a.txt": "The first note.", "y/b.txt": "The second note."})
    before = site.json("eval", folder)
    for path in site.rows():
        site("correct", "last", path, "--label", path[0])
    assert site.json("eval", folder, "--no-learn")["confusion"] == before["confusion"]
    assert {row["answered_by"] for row in site.rows().values()} == {"person"}


@pytest.mark.slow
def test_learning_from_a_deleted_job_labels_other_documents_and_leaves_the_models_answers_reusable(site):
    words = {"x": "harbour boat sail anchor tide", "y": "oven flour bread yeast crust"}

    def notes(name, numbers):
        files = {f"{label}/{n}.txt": f"{own} {own} note{n}" for label, own in words.items() for n in numbers}
        return site.folder(files, name)

    task = ("--labels", "x,y")
    assert "Learned" not in site("submit", notes("seen", range(12)), *task).stderr
    site.work()
    for path, row in site.rows().items():
        correct(site.database, row["id"], Edit(path[0]))
    site("delete", "last")
    site.do(notes("new", range(20, 25)), *task)
    learned = site.rows()
    assert all(row["label"] == path[0] for path, row in learned.items())
    models = {path: (row["model_answers"] or row)["label"] for path, row in learned.items()}
    assert {learned[path]["answered_by"] for path in learned if models[path] != path[0]} == {"learned"}
    site.submit("new", *task, "--no-learn")
    assert {path: row["label"] for path, row in site.rows().items()} == models
    site.submit("new", *task, "--learn")
    assert all(row["reused"] and row["label"] == path[0] for path, row in site.rows().items())
