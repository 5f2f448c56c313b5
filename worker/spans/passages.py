"""A text as the pieces that can be quoted: its sentences, and its lines where it has none."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from worker.reading.sentences import looks_finished, sentence_ends
from worker.spans import cues

LONGEST_PASSAGE = 600
_PARAGRAPH = re.compile(r"[^\n]+(?:\n[^\n]+)*")
_NUMBER = r"\(?\d{1,2}(?:\.\d{1,2})*[.)](?! \w+\.? \d{4})|\d{1,2}(?:\.\d)+(?= [A-Z])"  # not "15. März 2027"
_MARK = re.compile(rf"\s*(?:(?:#{{1,6}}|[-*•>]+|{_NUMBER}|\([a-z]\))\s+)*")
_LABELLED = re.compile(r"[^\W\d][^:.,\n]{0,30}[:：](?:\s|\Z)")
_FIGURE = re.compile(r"(?:[^\w\s]{1,2}|[A-Z]{3} )?\d[\d.,]*[.,]\d+ ?[^\w\s]?|[£$€₩¥]\d+")
_COLUMNS = re.compile(r"\||\t|\S {3,}\S")
_CELLS = re.compile(r"\t|(?<=[^\s\d])[,;](?=\S)|(?<=\d)[,;](?=[^\s\d])| / ")
_SMALL_WORD = re.compile(r"(?<!\S)[^\W\dA-Z_]+[,.;]?(?!\S)")
_LAST_SPACE = re.compile(r".*\S(?=\s)", re.DOTALL)
_NARROWEST, _WIDEST = 45, 130  # of text that is wrapped


@dataclass(frozen=True, slots=True)
class Passage:
    text: str
    start: int
    end: int

    @property
    def line(self) -> str:
        return " ".join(self.text.split())

    def moved(self, offset: int) -> "Passage":
        return Passage(self.text, self.start + offset, self.end + offset)

    @property
    def is_sentence(self) -> bool:
        return looks_finished(self.text)

    @property
    def is_prose(self) -> bool:
        """As opposed to a title or an address with a stop at its end. Chinese and Japanese have no words to count."""
        small_words = sum(word[0].isalpha() and not word[0].isupper() for word in self.text.split())
        return self.is_sentence and (small_words > 2 or self.text.endswith("。"))


def passages(text: str) -> list[Passage]:
    found = []
    for first, last in _unwrapped(text):
        first = mark.end() if (mark := _MARK.match(text, first, last)) else first
        block = text[first:last].replace("\n", " ")
        # A table's row means nothing in pieces, and the stops in a line of capitals are those of abbreviations.
        is_one = is_table_row(block) or (block.isupper() and len(block) <= _WIDEST)
        ends = [] if is_one else sentence_ends(block)
        for start, end in zip([0, *ends], [*ends, len(block)], strict=True):
            found += [
                Passage(text[first + begin : first + stop], first + begin, first + stop)
                for begin, stop in _within_limit(block, start, end)
            ]
    return [passage for passage in found if any(map(str.isalnum, passage.text))] or found


def is_table_row(line: str) -> bool:
    return line.startswith("|") or len(_CELLS.findall(line)) > 1


def _unwrapped(text: str) -> Iterator[tuple[int, int]]:
    """Each line, together with those that it was wrapped into."""
    for paragraph in _PARAGRAPH.finditer(text):
        lines = paragraph[0].split("\n")
        width = max((len(line) for line in lines if len(line) <= _WIDEST), default=0)
        start = end = paragraph.start()
        for line, following in zip(lines, [*lines[1:], ""], strict=True):
            end += len(line) + 1
            if not _runs_on(line, following.strip(), width):
                yield start, end - 1
                start = end


def _runs_on(line: str, following: str, width: int) -> bool:
    if not following or _COLUMNS.search(line) or _COLUMNS.search(following) or _LABELLED.match(following):
        return False
    if _FIGURE.fullmatch(following) and not (line[-1].isdigit() or looks_finished(line)):
        return True  # a form has its label on the line above
    if cues.LEGAL_FORM.match(following) and line[-1].isalpha():
        return True  # a firm's name that was too long for its line
    if _FIGURE.fullmatch(line) and following[0].islower():
        return True
    small_words = len(_SMALL_WORD.findall(line)) + 2 * looks_finished(following)  # an address or a title has few
    if ((mark := _MARK.match(following)) and mark[0]) or small_words < 3 or is_table_row(following):
        return False
    is_full = _NARROWEST <= len(line) <= _WIDEST and len(line) + 1 + len(following.split()[0]) > 0.9 * width
    return is_full or (following[0].islower() and len(line) >= _NARROWEST and not looks_finished(line))


def _within_limit(block: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    while start < end:
        if block[start].isspace():
            start += 1
            continue
        stop = end
        if end - start > LONGEST_PASSAGE:
            word = _LAST_SPACE.match(block, start, start + LONGEST_PASSAGE)
            stop = word.end() if word else start + LONGEST_PASSAGE
        yield start, start + len(block[start:stop].rstrip())
        start = stop
