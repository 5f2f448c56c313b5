"""Divides a text by who is speaking, so that a quote can stand under its own author's name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from worker.spans.mail import is_telling, messages, new_messages
from worker.spans.mail.thread import Message
from worker.spans.passages import Passage
from worker.spans.sentences import looks_finished

_TURN = re.compile(r"^([^\W\d][^:：\n]{0,48})(?::\s+|：\s*)(?=\S)", re.MULTILINE)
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
    if newest.subject and not any(message.words for message in thread):
        subject = range(newest.subject.start, newest.subject.end)
        return [Voice([subject], _with_colon(_sender_and_subject(replace(newest, subject=None))))]
    *notes, main = new_messages(text, [newest, *(message for message in earlier if message.words)])
    # A note such as "FYI" or "Rejected" is too short to take a quote's place, so it becomes part of the heading.
    heading = _with_colon(_sender_and_subject(newest))
    for message, following in pairwise([*notes, main]):
        if message.words:
            heading = _joined(_joined(heading, _note(text, message), " "), _named("Earlier", following), " ")
        else:
            heading = _joined(_sender_and_subject(newest), _named("Forwarded", following), ". ")
    older = (message for message in thread[thread.index(main) + 1 :] if is_telling(text, message))
    return [
        Voice(main.words, heading),
        *(Voice(message.words, _named("Earlier", message), rank) for rank, message in enumerate(older, 1)),
    ]


def transcript_voices(text: str) -> list[Voice]:
    """Return the turns of a transcript, or none. Unlike a form, it has names that recur, and sentences after them."""
    turns = list(_TURN.finditer(text))
    lines = sum(bool(line.strip()) for line in text.split("\n"))
    if len(turns) < max(_FEWEST_TURNS, lines / 2) or len({turn[1] for turn in turns}) > 0.75 * len(turns):
        return []
    ends = [turn.start() for turn in turns[1:]] + [len(text)]
    spoken, sentences = [], 0
    for turn, end in zip(turns, ends, strict=True):
        words = text[turn.end() : end].partition("\n[")[0]  # A bracket begins a remark, or a name in another form.
        sentences += looks_finished(words.rstrip())
        speaker = Heading(f"{turn[1]}:", (Passage(turn[1], *turn.span(1)),))
        spoken.append(Voice([range(turn.end(), turn.end() + len(words))], speaker))
    if 2 * sentences <= len(turns):
        return []
    return [Voice([range(turns[0].start())]), *spoken]


def _sender_and_subject(message: Message) -> Heading:
    sender, subject = message.author, message.subject
    name = Heading(sender.line, (sender,)) if sender else NO_HEADING
    if not subject or len(subject.text) > _LONGEST_SUBJECT:
        return name
    return _joined(name, Heading(f"({subject.line})" if sender else subject.line, (subject,)), " ")


def _with_colon(heading: Heading) -> Heading:
    return Heading(heading.text and f"{heading.text}:", heading.sources)


def _note(text: str, message: Message) -> Heading:
    pieces = tuple(Passage(text[words.start : words.stop], words.start, words.stop) for words in message.words)
    return Heading(f"“{' … '.join(piece.line for piece in pieces)}”", pieces)


def _named(word: str, message: Message) -> Heading:
    if message.author:
        return Heading(f"{word} from {message.author.line}:", (message.author,))
    return Heading(f"{word} mail:")


def _joined(first: Heading, second: Heading, between: str) -> Heading:
    return Heading(between.join(filter(None, (first.text, second.text))), first.sources + second.sources)
