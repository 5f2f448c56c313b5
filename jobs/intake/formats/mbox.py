"""A mailbox: mails end to end, each after a line that starts with "From ". Each is a member, named for its subject."""

import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import BinaryIO

from jobs.intake.content import DAMAGED, Content, Member, UnpackBudget, Unreadable, check_size
from jobs.intake.formats.eml import subject_of
from jobs.intake.formats.mail import file_name

_HEADER = re.compile(rb"[\w-]+:")
# The time tells it from a sentence that a careless program did not escape.
_SEPARATOR = re.compile(rb"(?:\xef\xbb\xbf)?From (?:.*\d:\d\d|\S*\s*$)")
_ESCAPED = re.compile(rb"^>(>*From )", re.MULTILINE)
_HEAD_BYTES = 64_000
_SUBJECT_CHARACTERS = 80


def read(data: bytes, budget: UnpackBudget) -> Content:
    return read_stream(io.BytesIO(data), budget)


def read_stream(stream: BinaryIO, budget: UnpackBudget) -> Content:
    separators = list(_separators(stream))
    if not separators:
        raise Unreadable(DAMAGED)
    end = stream.seek(0, io.SEEK_END)
    spans = [(start, stop) for (_, start), (stop, _) in pairwise([*separators, (end, end)])]
    budget.check_members(len(spans))
    return Content(members=[Member(_name(stream, *span), partial(_mail, stream, *span)) for span in spans])


def _separators(stream: BinaryIO) -> Iterator[tuple[int, int]]:
    """Where each starts and ends."""
    offset, before = 0, b""
    for line in iter(partial(stream.readline, _HEAD_BYTES), b""):
        if b"From " in before[:8] and _SEPARATOR.match(before[:200]) and _HEADER.match(line):
            yield offset - len(before), offset
        offset, before = offset + len(line), line


def _name(stream: BinaryIO, start: int, stop: int) -> str:
    head = re.split(rb"\n\r?\n", _mail(stream, start, min(stop, start + _HEAD_BYTES)), maxsplit=1)[0]
    return f"{file_name(subject_of(head))[:_SUBJECT_CHARACTERS].strip() or 'message'}.eml"


def _mail(stream: BinaryIO, start: int, stop: int) -> bytes:
    check_size(stop - start)
    stream.seek(start)
    return _ESCAPED.sub(rb"\1", stream.read(stop - start))
