"""Divides a text by who is speaking, so that a quote can stand under its own author's name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from worker.spans.mail import is_telling, messages
from worker.spans.mail.thread import Message
from worker.spans.passages import Passage

_TURN = re.compile(r"^([^\W\d][^:：\n]{0,48})[:：] ?(?=\S)", re.MULTILINE)
_FEWEST_TURNS = 4
_LONGEST_SUBJECT = 200


@dataclass(frozen=True)
class Heading:
    """The words that stand before a quote, such as a title or a name, and the spans that they come from."""

    text: str = ""
    sources: tuple[Passage, ...] = ()


NO_HEADING = Heading()


@dataclass(frozen=True)
class Voice:
    """One message of a mail, one turn of a transcript, or the whole of any other text."""

    words: Sequence[range]
    heading: Heading = NO_HEADING
    #: It is quoted only when the voices of lower rank have nothing more to say.
    rank: int = 0


def mail_voices(text: str) -> list[Voice]:
    """Return a mail's messages, the newest first, or none if the text is no mail."""
    thread = messages(text)
    if not thread:
        return []
    newest, *earlier = thread
    telling = [message for message in earlier if is_telling(text, message)]
    earlier = telling or [message for message in earlier if message.words]
    heading = _sender_and_subject(newest)
    voices = [Voice(message.words, _named("Earlier", message), rank) for rank, message in enumerate(earlier, 1)]
    if is_telling(text, newest) or not earlier:
        return [Voice(newest.words, _joined(heading, Heading(":"), "") if heading.text else heading), *voices]
    # A note such as "FYI" or "Approved" is too short to take a quote's place, so it becomes part of the heading.
    note = tuple(Passage(text[words.start : words.stop], words.start, words.stop) for words in newest.words)
    if note:
        heading = _joined(heading, Heading(f"“{' '.join(piece.line for piece in note)}”", note), ": ")
    heading = _joined(heading, _named("Earlier" if note else "Forwarded", earlier[0]), " " if note else ". ")
    return [Voice(earlier[0].words, heading), *voices[1:]]


def transcript_voices(text: str) -> list[Voice]:
    """Return the turns of a transcript, or none. Its lines begin with names that recur, whereas a form's do not."""
    turns = list(_TURN.finditer(text))
    lines = sum(bool(line.strip()) for line in text.split("\n"))
    if len(turns) < max(_FEWEST_TURNS, lines / 2) or len({turn[1] for turn in turns}) > 0.75 * len(turns):
        return []
    ends = [turn.start() for turn in turns[1:]] + [len(text)]
    spoken = [
        Voice([range(turn.end(), end)], Heading(f"{turn[1]}:", (Passage(turn[1], *turn.span(1)),)))
        for turn, end in zip(turns, ends, strict=True)
    ]
    return [Voice([range(turns[0].start())]), *spoken]


def _sender_and_subject(message: Message) -> Heading:
    sender, subject = message.author, message.subject
    name = Heading(sender.line, (sender,)) if sender else NO_HEADING
    if not subject or len(subject.text) > _LONGEST_SUBJECT:
        return name
    return _joined(name, Heading(f"({subject.line})" if sender else subject.line, (subject,)), " ")


def _named(word: str, message: Message) -> Heading:
    if message.author:
        return Heading(f"{word} from {message.author.line}:", (message.author,))
    return Heading(f"{word} mail:")


def _joined(first: Heading, second: Heading, between: str) -> Heading:
    return Heading(between.join(filter(None, (first.text, second.text))), first.sources + second.sources)
