"""`eval` with the right labels in a table's column or in references."""

import json
from itertools import pairwise
from types import SimpleNamespace

import openpyxl
import pytest

from jobs.actions import Progress
from jobs.actions.answer_keys import from_column
from jobs.actions.label_scores import score_labels
from jobs.cli.commands.evaluate import _show_labels
from jobs.intake.file_options import parse_selection, with_label_column
from jobs.intake.walk import walk

BY_COLUMN = ("--rows", "text", "--label-column", "topic")
TICKETS = """text,Topic
The bill is too high.,billing
I was charged twice.,  BILLING
Where is my parcel?,late delivery
It has not come yet.,Late  delivery
The van never came.,latedelivery
Send me the invoice.,billing
Nobody sorted this one.,
,billing
"""


class Listener(Progress):
    def __init__(self):
        self.said = []

    def say(self, line):
        self.said.append(line)


def test_a_table_is_scored_by_a_column_that_the_model_never_sees(site):
    table = site.folder({"tickets.csv": TICKETS}) / "tickets.csv"
    done = site("eval", table, *BY_COLUMN, "--json")
    result, rows = json.loads(done.stdout), site.rows()
    assert "Left out 1 row with nothing in the column 'topic'." in done.stderr and "It has no text" in done.stderr
    truths = dict.fromkeys((2, 3, 7), "billing") | dict.fromkeys((4, 5, 6), "late delivery")
    pairs = [(truth, rows[f"tickets.csv/{number}"]["label"]) for number, truth in truths.items()]
    labels = ["billing", "late delivery"]
    assert result["confusion"] == {truth: {given: pairs.count((truth, given)) for given in labels} for truth in labels}
    assert result["review_share"] == sum(bool(row["review"]) for row in rows.values()) / 6
    texts = {line.split(",")[0] for line in TICKETS.splitlines()[1:7]}
    assert {text for (text,) in site.sql("SELECT content FROM texts")} == texts


def test_a_sample_draws_rows_and_many_labels_print_no_matrix(site):
    lines = "".join(f"Note {number} on the pump.,topic {number}\n" for number in range(20))
    table = site.folder({"notes.csv": f"text,topic\n{lines}"}) / "notes.csv"
    drawn = []
    for seed in (1, 1, 2):
        shown = site("eval", table, *BY_COLUMN, "--sample", 3, "--seed", seed).stdout
        drawn.append(site.rows())
    assert len(drawn[0]) == 3 and drawn[0].keys() == drawn[1].keys() != drawn[2].keys()
    assert all(len(row["scores"]) == 20 for row in drawn[2].values())
    assert "(20)" not in shown and "of 3 rows" in shown and len(shown.splitlines()) < 25


def test_with_many_labels_only_the_commonest_confusions_are_shown(capsys):
    labels = [f"topic {number}" for number in range(77)]
    mistakes = [*pairwise(labels), *[("topic 50", "topic 3")] * 4]
    answers = [(truth, {"label": label, "confidence": 0.9, "review": None}) for truth, label in mistakes]
    _show_labels(score_labels(SimpleNamespace(id=1, model="model", documents_per_hour=0), labels, answers))
    shown = capsys.readouterr().out
    assert "Given\n4 of 5    topic 50     topic 3\n" in shown and "the commonest of 77 confusions" in shown
    assert "Unmarked   0% right: 0 of 80" in shown and len(shown.splitlines()) < 30


def test_right_labels_are_read_from_a_folder_of_workbooks_and_json_lines(site):
    lines = [{"text": "One", "TOPIC": 1.0}, {"text": "Two", "topic": None}, {"text": "Three"}]
    folder = site.folder({"a.jsonl": "\n".join(map(json.dumps, lines)) + "\nno JSON", "notes.txt": "No table"})
    book = openpyxl.Workbook()
    for cells in (["A title"], ["text", "topic"], ["Four", 1], ["Five", 0]):
        book.active.append(cells)
    book.save(folder / "b.xlsx")
    selection, listener = with_label_column(parse_selection({"rows": "text"}), "topic"), Listener()
    key = from_column(site.database, walk([folder]), selection, {}, listener)
    assert key.truths == {"a.jsonl/1": "1", "b.xlsx/3": "1", "b.xlsx/4": "0"} and list(key.labels) == ["0", "1"]
    assert [phrase in " ".join(listener.said) for phrase in ("1 file", "2 rows", "a.jsonl/4")] == [True] * 3


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (
            ("tickets.csv", "--rows", "text", "--label-column", "kind"),
            "no column 'kind'. Its columns are 'text', 'Topic'",
        ),
        (("tickets.csv", "--label-column", "topic"), "needs --rows"),
        (("tickets.csv", *BY_COLUMN, "--rows", "TOPIC"), "the model must not read it"),
        (("tickets.csv", *BY_COLUMN, "--labels", "billings,late delivery"), "Did you mean 'billings'?"),
        (("tickets.csv", *BY_COLUMN, "--labels", "billing,x", "--sample", 1), "tickets.csv/4 has the label"),
        (("tickets.csv", *BY_COLUMN, "--references", "lists.json"), "not both"),
        ((".", *BY_COLUMN, "--include", "t*.csv"), "texts.csv: It has no column 'topic'"),
        (("same.csv", *BY_COLUMN), "make 1 label,"),
        (("many.csv", *BY_COLUMN), "make 201 labels,"),
        (("empty.csv", *BY_COLUMN), "No row has both"),
        (("a.txt", *BY_COLUMN), "no table to read"),
        (("a.txt", "--references", "lists.json"), "must be one name"),
        (("a.txt", "--references", "fields.json"), "gives no `label`"),
        (("a.txt", "--references", "labels.json", "--labels", "a,b"), "a.txt has the label 'memo'"),
    ],
)
def test_right_labels_that_cannot_be_used_are_refused_before_any_work(site, arguments, phrase):
    files = {
        "tickets.csv": TICKETS,
        "texts.csv": "text\nHello\n",
        "same.csv": "text,topic\nHello,a\nBye,A\n",
        "many.csv": "text,topic\n" + "".join(f"Hello,{number}\n" for number in range(201)),
        "empty.csv": "text,topic\nHello, \n",
        "a.txt": "Hello",
        "lists.json": '{"a.txt": {"label": ["a", "b"]}}',
        "fields.json": '{"a.txt": {"total": 3}}',
        "labels.json": '{"a.txt": {"label": "memo"}}',
    }
    site.folder(files, ".")
    assert phrase in site.refusal("eval", *arguments, code=2)
    assert site.count("jobs") == 0


def test_references_give_labels_alone_or_beside_fields(site):
    folder = site.folder({"a.txt": "Pay $5.", "b.txt": "We met.", "c.txt": "A poem.", "unnamed.txt": "Hello."})
    references = {"a.txt": {"label": "Bill", "total": 5}, "b.txt": {"label": "notes"}, "c.txt": {"label": None}}
    site.folder({"right.json": json.dumps(references)}, ".")
    options = ("--references", "right.json", "--labels", "bill,notes")
    alone, rows = site.json("eval", folder, *options), site.rows()
    assert (len(rows), alone["documents"], alone["unfitting_documents"]) == (3, 2, 1)
    assert alone["right"] == (rows["a.txt"]["label"] == "bill") + (rows["b.txt"]["label"] == "notes")
    assert alone["unfitting_caught"] == bool(rows["c.txt"]["review"])
    both = site.json("eval", folder, *options, "--field", "total:money")
    assert both["overall"]["values"] == 1 and both["labels"]["confusion"] == alone["confusion"]
    shown = site("eval", folder, *options, "--field", "total:money").stdout
    assert "Bad and unmarked" in shown and "None fits" in shown


def test_a_document_that_no_label_fits_is_caught_by_a_mark_or_by_other():
    def row(label, review=None):
        return {"label": label, "confidence": 0.9, "review": review}

    answers = [("a", row("a")), (None, row("a")), (None, row("a", "Low.")), (None, row("Other")), (None, row(None))]
    result = score_labels(SimpleNamespace(id=1, model="model", documents_per_hour=0), ["a", "Other"], answers)
    assert (result.unfitting_documents, result.unfitting_caught, result.unlabelled_documents) == (3, 2, 1)
    assert (result.documents, result.accuracy, result.review_documents) == (1, 1, 0)
