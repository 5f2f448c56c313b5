"""What a step on a text does: answer, split the text into parts, or combine the parts' answers."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

from jobs.store.step_types import Cost, Outcome, StepInput
from jobs.task import Task
from jobs.task.question import AnswerKind, Values
from worker.answers import Asked, Asker, NoAnswer, after, splitting
from worker.answers.reader import Reader, Reading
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
    #: To be called once the request has finished. It may begin another request of the same step.
    outcome: "Callable[[], Outcome | Begun]"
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
        return _ask(reader, task, step, known)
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
    return _ask(reader, task, replace(step, text=text), known)


def _from_parts(reader: Reader, task: Task, step: StepInput) -> dict[str, Any]:
    known = {"read_tokens": sum(part["read_tokens"] or 0 for part in step.parts)}
    known["read_share"] = round(sum(part["share"] for part in step.parts), 9)
    for question in task.questions:
        known |= reader.askers[question.name].combine(step.parts)
    return known


def _ask(reader: Reader, task: Task, step: StepInput, known: dict[str, Any]) -> Outcome | Begun:
    """Go through the step's readings, one request after another."""
    readings = _readings(reader, task, step, known)

    def go_on(cost: Cost, finished: Reading | None = None) -> Outcome | Begun:
        cost = added(cost, finished.cost()) if finished else cost
        before = reader.embedding_seconds

        def spent() -> Cost:
            return replace(cost, embedding_seconds=cost.embedding_seconds + reader.embedding_seconds - before)

        try:
            reading = next(readings)
        except StopIteration as end:
            return Outcome(end.value, spent())
        except NoAnswer as error:
            return Outcome(error=str(error), cost=spent())
        return Begun(reading, partial(go_on, spent(), reading))

    return go_on(Cost())


def _readings(reader: Reader, task: Task, step: StepInput, known: dict[str, Any]) -> Generator[Reading, None, Values]:
    """Yield the reading of the step's text and those of any excerpts, and return the answers."""
    asked = _questions(reader, task, step, known)
    text_tokens = excerpt_tokens = 0
    if any(each.branches for each in asked):  # There may be none, as when only a date is wanted and the text has none.
        reading = reader.read(step.text or "", asked)
        yield reading
        text_tokens = reading.text_tokens
    for text, of_excerpt in (pair for each in asked for pair in each.excerpts()):
        if of_excerpt.branches:
            fitting = splitting.head(text, lambda start: len(reader.vocabulary.plain(start)), reader.part_tokens)
            reading = reader.read(text[:fitting], [of_excerpt], is_excerpt=True)
            yield reading
            excerpt_tokens += reading.text_tokens
    answers = {name: value for each in asked for name, value in each.answer().items() if value is not None}
    return known | {"read_tokens": known.get("read_tokens", text_tokens) or excerpt_tokens} | answers


def _questions(reader: Reader, task: Task, step: StepInput, known: dict[str, Any]) -> list[Asked]:
    asked: dict[str, Asked] = {}
    for question in task.questions:
        asker = reader.askers[question.name]
        if step.level and not (question.rereads or (step.parts and asker.asks_of_parts)):
            continue

        def ask(earlier: Values, asker: Asker[Any] = asker, question: AnswerKind = question) -> Asked:
            return asker.given(earlier, step).ask(question, step, reader.part_tokens)

        first = next((asked.pop(name) for name in question.depends_on if name in asked), None)
        asked[question.name] = after(first, ask, asker.longest()) if first else ask(known)
    return list(asked.values())


def added(cost: Cost, more: Cost) -> Cost:
    """Return the cost of two requests, one after the other. The first token is that of the first."""
    sums: dict[str, Any] = {name: (value or 0) + (getattr(more, name) or 0) for name, value in vars(cost).items()}
    return replace(Cost(**sums), first_token_seconds=cost.first_token_seconds or more.first_token_seconds)
