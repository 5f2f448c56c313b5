"""What a step on a text does: answer, split the text into parts, or combine the parts' answers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

from jobs.store.step_types import Cost, Outcome, StepInput
from jobs.task import Task
from worker.answers import NoAnswer, splitting
from worker.answers.reader import Reader
from worker.engine.model import Interrupted
from worker.engine.request import Request

# Each level is at most about half as long as the one before, so this is only a backstop.
_MOST_LEVELS = 30


class Underway(Protocol):
    @property
    def request(self) -> Request: ...

    @property
    def progress(self) -> float: ...


@dataclass(frozen=True)
class Begun:
    """A step that needs the engine."""

    reading: Underway
    outcome: Callable[[], Outcome]  # to be called once the request has finished
    #: Replaces an evicted request with one that goes on where it stopped. Without this, the step begins again.
    renew: Callable[[], None] | None = None


def begin(
    reader: Reader, task: Task, step: StepInput, keep_going: Callable[[], bool] = lambda: True
) -> Outcome | Begun:
    def count(text: str) -> int:
        if not keep_going():
            raise Interrupted
        return len(reader.vocabulary.plain(text))

    def fits(text: str, most_tokens: int) -> bool:
        return len(reader.vocabulary.plain(text, limit=most_tokens)) <= most_tokens

    text = whole = step.text or ""
    is_original = step.level == 0
    known = _from_parts(reader, task, step) if step.parts else {}
    if not (is_original or task.rereads):
        return Outcome(known)
    if is_original and not text:
        return Outcome(error="OCR found no text in it.", skipped=True)
    if not step.number:
        if is_original and task.max_input_tokens and not fits(text, task.max_input_tokens):
            text = text[: splitting.head(text, count, task.max_input_tokens)]
        if not fits(text, reader.part_tokens):
            parts = splitting.split(text, count, reader.part_tokens)
            return Outcome(parts=tuple((part, len(part) / len(whole)) for part in parts))
        if is_original:
            known = {"read_share": len(text) / len(whole)}
    elif not fits(text.strip(), reader.room_tokens):
        return Outcome(error="It was split for a larger context than this worker's. Raise NIGHTMILL_CONTEXT_TOKENS.")
    if step.level > _MOST_LEVELS:
        return Outcome(error="The summaries of its parts do not get any shorter. Try another --model.")
    try:
        return _ask(reader, task, replace(step, text=text), known)
    except NoAnswer as error:
        return Outcome(error=str(error))


def _from_parts(reader: Reader, task: Task, step: StepInput) -> dict[str, Any]:
    known = {"read_tokens": sum(part["read_tokens"] or 0 for part in step.parts)}
    known["read_share"] = round(sum(part["share"] for part in step.parts), 9)
    for question in task.questions:
        known |= reader.askers[question.name].combine(step.parts)
    return known


def _ask(reader: Reader, task: Task, step: StepInput, known: dict[str, Any]) -> Outcome | Begun:
    due = [question for question in task.questions if question.rereads or step.level == 0]
    before = reader.embedding_seconds
    asked = [reader.askers[question.name].ask(question, step, reader.part_tokens) for question in due]
    embedding_seconds = reader.embedding_seconds - before

    def outcome(read_tokens: int, cost: Cost) -> Outcome:
        before = reader.embedding_seconds
        try:
            answers = {name: value for each in asked for name, value in each.answer().items() if value is not None}
        except NoAnswer as error:
            return Outcome(error=str(error), cost=cost)
        cost = replace(cost, embedding_seconds=embedding_seconds + reader.embedding_seconds - before)
        return Outcome({"read_tokens": read_tokens} | known | answers, cost)

    if not any(each.branches for each in asked):  # For example, only a date is wanted and the text has none.
        return outcome(0, Cost())
    reading = reader.read(step.text or "", asked)
    return Begun(reading, lambda: outcome(reading.text_tokens, reading.cost()))
