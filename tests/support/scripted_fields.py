"""Asking a scripted model for one field."""

import json

from jobs.store.step_types import StepInput
from jobs.task.field_lists import typed_field
from jobs.task.fields import Fields
from jobs.task.vectors import unit
from tests.support.scripted import BYTES, hashed_vector, play, rounds
from worker.answers import Tools
from worker.answers.fields import FieldsAsker
from worker.spans.support import terms

BILL = "Corran Glass Ltd, Leeds\nDate: 2 March 2027\nPanes: 12\n"
BILL += "Subtotal £700.00\nTotal £840.00\nPlease pay by 1 April 2027."


def vector_of_words(text):
    """A stand-in for an embedding, by which texts are close if they share words."""
    return unit(sum((vector - vector.mean() for vector in map(hashed_vector, terms(text))), 0.01 * hashed_vector("")))


def asker_for(typed):
    asker = FieldsAsker(Fields((typed_field(typed),)), Tools(BYTES, lambda words: [], vector_of_words))
    for text, blank in asker.calibration():
        if not text:  # A model of bytes has no token with which to deny a field of an idle text.
            played(blank, {" yes": 0.5, " no": 0.5})
    return asker


def played(asked, answers):
    """The answer, with the excerpts that the model read for it as `read`."""
    for branch in rounds(asked):
        play(branch.feed, answers)
    read = []
    for text, of_excerpt in asked.excerpts():
        read += [text] if of_excerpt.branches else []
        for branch in rounds(of_excerpt):
            play(branch.feed, answers)
    return json.loads(json.dumps(asked.answer())) | {"read": read, "was_asked": bool(asked.branches or read)}


def answer(typed, answers, text=BILL):
    asker = asker_for(typed)
    return played(asker.ask(asker.question, StepInput(text), 2048), answers)


def answer_in_parts(typed, answers, *texts):
    asker, parts = asker_for(typed), []
    for number, text in enumerate(texts):
        step = StepInput(text, number=number + 1, offset=len("".join(texts[:number])))
        parts.append(played(asker.ask(asker.question, step, 2048), answers))
        assert not parts[-1]["was_asked"]
    return played(asker.ask(asker.question, StepInput("", 1, parts=parts), 2048), answers)
