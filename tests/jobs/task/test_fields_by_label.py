"""Fields that are asked only of documents with some labels."""

import pytest

from jobs.errors import UsageError
from jobs.results.filters import Filter
from jobs.results.row import result_rows
from jobs.review.edits import Edit, correct
from jobs.store import leases
from jobs.task import Task
from jobs.task.fields import Fields
from tests.support.records import new_job, new_shift, outcome_of, rows, take

LABELS = ["Bill", "letter", "tax, local"]


def task_for(labels, job_labels=LABELS, name="total", **options):
    field = {"name": name, "type": "money"} | ({"labels": labels} if labels else {})
    return Task.parse({"labels": job_labels, "fields": [field], **options})


def answer_as_letter(database, task):
    """Do a job of one text, and return the names of the questions that were asked."""
    shift = new_shift(database, new_job(database, ["Please pay €5."], task, use_cache=True))
    claim = take(database, shift)
    fields = {field["name"]: None for field in task.question(Fields).fields}
    leases.finish(database, shift, claim, outcome_of("letter", 0.9, dict.fromkeys(LABELS, -1.0), fields=fields))
    return [question.name for question in claim.task.questions]


@pytest.mark.parametrize(
    ("typed", "stored"),
    [("bill", ["Bill"]), ("LETTER| bill;", ["Bill", "letter"]), (["Tax, local", "bill"], ["Bill", "tax, local"])],
)
def test_labels_are_stored_as_the_job_spells_them(typed, stored):
    assert task_for(typed).question(Fields).fields[0]["labels"] == stored


def test_a_label_that_the_job_lacks_is_refused():
    with pytest.raises(UsageError, match="'memo', which the job does not have"):
        task_for("bill, memo")
    with pytest.raises(UsageError, match="only for some labels"):
        task_for("bill", None)


def test_the_key_of_such_fields_changes_with_the_question_of_the_label():
    def key(*given, **options):
        return str(task_for(*given, **options).reuse_keys["fields"])

    assert len({key(None), key("bill"), key("letter"), key("bill", LABELS[:2]), key("bill", multi_label=True)}) == 5
    assert key(None) == key(None, LABELS[:2])


def test_the_label_is_asked_again_whenever_such_fields_are(database):
    assert answer_as_letter(database, task_for("bill")) == ["label", "fields"]
    assert answer_as_letter(database, task_for("bill", name="fee")) == ["label", "fields"]
    assert answer_as_letter(database, task_for(None)) == ["fields"]
    assert answer_as_letter(database, task_for("bill", summarize=True)) == ["summary"]


def test_a_new_label_marks_the_fields_that_were_not_asked_until_a_person_gives_them(database):
    def reasons():
        with database.read() as connection:
            return [row["review"] for row in result_rows(connection, 1, Filter(review=True))]

    answer_as_letter(database, task_for("bill"))
    correct(database, 1, Edit("tax, local"))
    assert reasons() == []
    correct(database, 1, Edit("bill"))
    assert reasons() == ["The field total was not looked for, as the model gave the document another label."]
    later = new_job(database, ["Please pay €5."], task_for("bill"), use_cache=True)
    assert [rows(database, later)[0]["review"]] == reasons()
    correct(database, 1, Edit(undo=True))
    assert reasons() == [] and rows(database, later)[0]["review"] is None
    correct(database, 1, Edit("bill", {"total": "5"}))
    assert reasons() == []
