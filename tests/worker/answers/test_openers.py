"""Answers that a model gives in bold, italics or quotes."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from jobs.store.step_types import StepInput
from jobs.task.field_lists import typed_field
from jobs.task.fields import Fields
from tests.support import scripted_fields
from tests.support.scripted import BYTES, play, rounds
from tests.support.scripted_fields import BILL, vector_of_words
from worker.answers import Tools
from worker.answers.briefing import Briefer, Briefing
from worker.answers.fields import FieldsAsker
from worker.answers.label_scores import LabelTree, Scoring
from worker.answers.pointing import Option, Pointing, spelled
from worker.answers.writing import Writing

# As in a real vocabulary, a space goes with what follows it, and a mark with the stop after it.
JOINED = [
    " **",
    "**",
    "**.",
    ".**",
    '".',
    " “",
    "”",
    " not",
    "not",
    " £",
    *(f" {chr(code)}" for code in range(33, 127)),
]
PIECES = [*(bytes([byte]) for byte in range(256)), *(piece.encode() for piece in JOINED)]
END = len(PIECES)
MARKS = [("**", "**"), ("*", "*"), ('"', '"'), ("“", "”")]


def tokenize(text):
    data, tokens = text.encode(), []
    while data:
        piece = max(filter(data.startswith, PIECES), key=len)
        tokens.append(PIECES.index(piece))
        data = data[len(piece) :]
    return tokens


WORDS = SimpleNamespace(
    markers={END},
    piece=PIECES.__getitem__,
    plain=tokenize,
    by_lower_piece={
        low.lower(): [n for n, piece in enumerate(PIECES) if piece.lower() == low.lower()] for low in PIECES
    },
    begins_word=np.array([piece.lstrip(b" ")[:1].isalnum() or piece == b" " for piece in PIECES] + [False]),
)
TOOLS = Tools(WORDS, lambda words: [], vector_of_words)


def say(branch, answers):
    """Returns the number of tokens fed."""
    scripts = [([*tokenize(answer), END], chance) for answer, chance in answers.items()]
    fed, pending = 0, [(branch.feed, [])]
    while pending:
        feed, written = pending.pop()
        weights = np.full(END + 1, 1e-12)
        for tokens, chance in scripts:
            if tokens[: len(written)] == written:
                weights[tokens[len(written)]] += chance
        fed += len(feed.tokens)
        pending += [(after, [*written, *after.tokens]) for after in feed.then(np.log(weights).astype(np.float32))]
    assert fed <= branch.most_tokens + sum(branch.copies_tokens)
    return fed


def field(typed, answers):
    asker = FieldsAsker(Fields((typed_field(typed),)), TOOLS)

    def played(asked, script):
        for branch in rounds(asked):
            say(branch, script)
        return asked.answer()

    for text, asked in asker.calibration():
        played(asked, {" **not stated**": 1.0} if text else {" **yes**": 0.5, " **no**": 0.5})
    (found,) = played(asker.ask(asker.question, StepInput(BILL), 2048), answers)["fields"].values()
    return found


@pytest.mark.parametrize(("opener", "closer"), [*MARKS, ('**"', '"**')])
@pytest.mark.parametrize(
    ("typed", "written", "value"),
    [
        ("company", "Corran Glass Ltd", "Corran Glass Ltd"),
        ("total:money", "£840.00", 840),
        ("due:date", "1 April 2027", "2027-04-01"),
    ],
)
def test_a_marked_value_is_found_as_surely_as_a_plain_one(typed, written, value, opener, closer):
    found = field(typed, {f" {opener}{written}{closer}.": 0.99, f" {written}.": 0.01})
    assert found["value"] == value
    assert found["confidence"] == pytest.approx(field(typed, {f" {written}.": 1.0})["confidence"], abs=0.01)


@pytest.mark.parametrize("typed", ["company", "total:money"])
@pytest.mark.parametrize(("opener", "closer"), MARKS)
def test_a_marked_denial_is_heard(typed, opener, closer):
    assert field(typed, {f" {opener}not stated{closer}": 0.9, " £840.00": 0.05, " Leeds.": 0.05}) is None


def test_a_marked_text_that_the_document_lacks_is_refused():
    assert field("company", {" **Zzyzx**": 1.0}) is None


@pytest.mark.parametrize(("opener", "closer"), MARKS)
def test_a_marked_yes_and_a_marked_choice_are_answers(opener, closer):
    yes = {f" {opener}Yes{closer}": 0.999, " no": 0.001}
    assert field("paid:yes/no", yes)["value"] is True
    choice = {f" {opener}glass{closer}": 0.6, f" {opener}yes{closer}": 0.4}
    assert field("trade:glass,wood", choice)["value"] == "glass"


def test_a_label_has_the_chances_of_its_marked_and_its_plain_form():
    scoring = Scoring(LabelTree(["tax", "tax return", "sport"], WORDS), [])
    say(scoring, {" **tax**": 0.2, " **Tax return**.": 0.4, " **taxi**": 0.1, " sport": 0.2, " tax": 0.1})
    chances = {label: math.exp(score) for label, score in scoring.raw_scores().items()}
    assert chances == pytest.approx({"tax": 0.3, "tax return": 0.4, "sport": 0.2}, abs=1e-4)


@pytest.mark.parametrize("others", [{" **no**": 0.4, " yes": 0.6}, {" **no**": 0.01, " yes": 0.005, " well": 0.985}])
def test_an_opener_that_is_outweighed_or_unlikely_changes_nothing(others):
    def outcome(answers):
        scoring = Scoring(LabelTree(["yes", "no"], WORDS), [])
        pointing = Pointing(WORDS, [], [Option(spelled(word), word) for word in ("yes", "no")])
        fed = say(scoring, answers), say(pointing, answers)
        return [*fed, *scoring.raw_scores().values(), len(pointing.left), pointing.confidence]

    unmarked = {answer.replace("*", "#"): chance for answer, chance in others.items()}
    assert outcome(others) == pytest.approx(outcome(unmarked))


def test_a_kind_in_bold_is_the_documents_kind():
    briefer = Briefer(TOOLS)
    text = "Ann Lee lets the flat to Bo Kim. The rent is due each month."
    briefing = Briefing(briefer, StepInput(text), 2, briefer.draft(("", "")), is_steered=False)
    asked = briefing.rounds()
    say(next(asked)[0], {" **Contract**": 0.99, " letter": 0.01})
    next(asked)
    assert briefing.kept([])["kind"] == "contract"


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (" **Acme** sold *two* mills. It grew.", "Acme sold two mills."),
        (" **Sales rose.** Costs fell.", "Sales rose."),
        (" **Sales rose. Costs fell.**", "Sales rose."),
        (" *Sales rose. Costs fell.*", "Sales rose."),
        (" **Here is a summary:**\n\n* **Sales** rose. Costs fell.", "Sales rose."),
        (" **예산**이 늘었다. 서버를 바꾼다.", "예산이 늘었다."),
        (" It copies 2**8 or 3 * 4 * 5 *.txt files. Then it stops.", "It copies 2**8 or 3 * 4 * 5 *.txt files."),
    ],
)
def test_a_summary_is_plain_text(written, expected):
    writing = Writing(BYTES, [], 1)
    play(writing.feed, {written: 1.0})
    assert writing.text == expected


def test_a_draft_goes_on_after_a_heading_in_bold():
    draft = Writing(BYTES, [], 1, most_words=8)
    play(draft.feed, {" **Subject:**\n**Rent for May**": 1.0})
    assert draft.text == "Subject: Rent for May"


@pytest.mark.parametrize(("opener", "closer"), MARKS)
def test_the_items_of_a_list_may_be_marked(opener, closer):
    def listed(typed, *items):
        written = "\n-".join(f" {item}".replace("<", opener).replace(">", closer) for item in items)
        answer = scripted_fields.answer(typed, {written: 1.0})
        assert not answer["fields_doubt"]
        return [each["value"] for each in next(iter(answer["fields"].values()))]

    assert listed("charges:money[]", "<£700.00>", "<£840>") == [700, 840]
    assert listed("firms:text[]", "Total: <Corran>") == ["Corran"]
    assert listed("firms:text[]", "<None>") == []
