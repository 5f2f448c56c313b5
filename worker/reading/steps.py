"""What a step on a text does: answer, split the text into parts, or combine the parts' answers."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from jobs.store.records import Material, Outcome, PartAnswer
from jobs.store.states import Kind
from jobs.task import PART_SENTENCES, Task
from worker.engine.model import Interrupted
from worker.reading import language, splitting
from worker.reading.labelling import Scores, pool
from worker.reading.prompts import Subject
from worker.reading.reader import Brief, Reader, Reading

# Each level is at most about half as long as the one before, so this is only a backstop.
_MOST_LEVELS = 30
_EMPTY = "The model wrote an empty summary."


@dataclass(frozen=True)
class Begun:
    """A step that needs the engine."""

    reading: Reading
    outcome: Callable[[], Outcome]  # once the request has finished


def begin(
    reader: Reader, kind: Kind, task: Task, material: Material, keep_going: Callable[[], bool] = lambda: True
) -> Outcome | Begun:
    def count(text: str) -> int:
        if not keep_going():
            raise Interrupted
        return len(reader.vocabulary.plain(text))

    text, is_original = material.text, material.level == 0
    known = Outcome() if is_original or kind is Kind.PART else _from_parts(reader, task, material.parts)
    if not (task.sentences or is_original):
        return known
    if not text:
        return Outcome(error="OCR found no text in it.", skipped=True) if is_original else Outcome(error=_EMPTY)
    if kind is not Kind.PART:
        if is_original and task.max_input_tokens and not _fits(reader, text, task.max_input_tokens):
            text = text[: splitting.head(text, count, task.max_input_tokens)]
        if not _fits(reader, text, reader.part_tokens):
            parts = splitting.split(text, count, reader.part_tokens)
            return Outcome(parts=tuple((part, len(part) / len(material.text)) for part in parts))
        if is_original:
            known = Outcome(read_share=len(text) / len(material.text))
    if material.level > _MOST_LEVELS:
        return Outcome(error="The summaries of its parts do not get any shorter. Try another --model.")
    if kind is Kind.PART and not _fits(reader, text.strip(), reader.room_tokens):
        return Outcome(error="It was split for a larger context than this worker's. Raise NIGHTMILL_CONTEXT_TOKENS.")
    return _ask(reader, kind, task, replace(material, text=text.strip()), known)


def _fits(reader: Reader, text: str, most_tokens: int) -> bool:
    return len(reader.vocabulary.plain(text, limit=most_tokens)) <= most_tokens


def _ask(reader: Reader, kind: Kind, task: Task, material: Material, known: Outcome) -> Begun:
    is_original, is_final = material.level == 0, kind is not Kind.PART
    brief = wanted = None
    if task.sentences:
        wanted = language.as_asked(task.language) if task.language else _own_language(material)
        subject = Subject.SUMMARIES if not is_original else Subject.DOCUMENT if is_final else Subject.PART
        # The questions are in English, so an English text needs no word about it.
        named = "" if wanted.language == "English" and not task.language else wanted.language or "the same language"
        brief = Brief(task.sentences if is_final else PART_SENTENCES, subject, named, is_final)
    reading = reader.read(material.text, brief, labelled=bool(task.labels) and is_original, checked=task.checks_labels)

    def outcome() -> Outcome:
        found = replace(known, cost=reading.cost(), read_tokens=known.read_tokens or reading.text_tokens)
        if reading.asked:
            found = _with_labels(reader, found, reading.asked.choice.raw_scores(), reading.asked.fits())
        if not (reading.summary and wanted):
            return found
        if (is_final or not is_original) and not reading.summary.text:
            return Outcome(error=_EMPTY, cost=found.cost)
        doubt = "The summary breaks off." if reading.summary.cut_short else None
        return replace(
            found,
            summary=reading.summary.text,
            summary_doubt=language.doubt_about(reading.summary.text, wanted) or doubt or known.summary_doubt,
            language=wanted.language,
            script=wanted.script,
        )

    return Begun(reading, outcome)


def _own_language(material: Material) -> language.Wanted:
    """Of a long document, the language of most of its parts: their summaries may have come out in another."""
    if not material.parts:
        return language.as_written(material.text)
    return Counter(language.Wanted(part.language, part.script) for part in material.parts).most_common(1)[0][0]


def _from_parts(reader: Reader, task: Task, parts: tuple[PartAnswer, ...]) -> Outcome:
    silent = sum(part.summary == "" for part in parts) if task.sentences else 0
    known = Outcome(
        summary_doubt=f"{silent} of its {len(parts)} parts gave no summary." if silent else None,
        part_summaries=[part.summary or "" for part in parts] if task.sentences else None,
        read_tokens=sum(part.read_tokens or 0 for part in parts),
        read_share=round(sum(part.share for part in parts), 9),
    )
    return _with_labels(reader, known, *pool(parts)) if task.labels else known


def _with_labels(reader: Reader, outcome: Outcome, scores: Scores, fits: Scores) -> Outcome:
    assert reader.labelling
    return replace(outcome, scores=scores, fits=fits, **vars(reader.labelling.verdict(scores, fits)))
