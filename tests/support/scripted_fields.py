"""Asking a scripted model for one field."""

from jobs.store.step_types import StepInput
from jobs.task.field_lists import typed_field
from jobs.task.fields import Fields
from tests.support.scripted import BYTES, hashed_vector, play, rounds
from worker.answers import Tools
from worker.answers.fields import FieldsAsker

BILL = "Corran Glass Ltd, Leeds\nDate: 2 March 2027\nPanes: 12\n"
BILL += "Subtotal £700.00\nTotal £840.00\nPlease pay by 1 April 2027."


def asker_for(typed):
    fields = Fields((typed_field(typed),))
    asker = FieldsAsker(fields, Tools(BYTES, lambda words: [], hashed_vector))
    for _, blank in asker.calibration() if fields.embeds else ():
        for branch in blank.branches:
            play(branch.feed, {" yes": 0.5, " no": 0.5})
        blank.answer()
    return asker


def answer(typed, answers, text=BILL, offset=0):
    asker = asker_for(typed)
    asked = asker.ask(asker.question, StepInput(text, number=1, offset=offset), 2048)
    for branch in rounds(asked):
        play(branch.feed, answers)
    return asked.answer()
