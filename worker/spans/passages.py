"""Splits a text into sentences, into passages that can be quoted, and into phrases that a text field can hold."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from worker.spans import Span, cues

LONGEST_PASSAGE = 600
LONGEST_PHRASE = 160

_CLOSERS = "\"'”’)\\]*」』"
# A stop counts only once the next sentence has begun, which tells "3." in "3.5" from an end.
# Each run of stops is tried once, from its start, or a page of dots would take minutes.
_END = re.compile(
    rf"(?<![.!?।؟])[.!?।؟]++[{_CLOSERS}]*+(?=\s*\n|\s+(?P<next>\S))|(?<![。！？])[。！？]++[{_CLOSERS}]*+(?=.|\n)"
)
# A stop after one of these is no end: a title, a reference, an initial or the number of a list item.
_NEVER_LAST = re.compile(
    r"(?:(?<![\w'’&.-])(?:Mr|Mrs|Ms|Mx|Dr|Prof|St|Mt|Gen|Gov|Sen|Rep|Rev|Lt|Col|Sgt|Capt|Hon|Messrs|Mme|Hr|Fr|Sra?"
    r"|Rs|Nos?|Nr|Art|Sec|Fig|Vol|Ref|approx|ca|cf|vs?|pp?|bzw|e\.g|i\.e|z\.B|[A-Z])|(?:^|\n|: )\s*\d+)\Z"
)
# After one of these it depends on what follows: "in the U.S. The company" has ended, "the U.S. Senate" has not.
_SOMETIMES_LAST = re.compile(
    r"(?<![\w'’&-])(?:Inc|Corp|Ltd|Co|Plc|Bros|Jr|Dept|Ave|etc|al|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec"
    r"|(?:[A-Za-z]+\.)+[A-Za-z])\Z"
)
# Korean "2024. 3. 5." and German "am 3. Oktober".
_DATE = re.compile(r"\d{4}\. ?\d{1,2}(?:\. ?\d{1,2})?\Z|\b(?:am|vom|zum|den|dem|der|bis|im) \d{1,2}\Z")
_YEAR_OF_DATE = re.compile(r"\d{4}\. ?\d{1,2}(?:\.|\Z)")
_SENTENCE_OPENER = re.compile(r"(?:The|This|These|It|Its|He|She|They|However|In|An?|But|Despite) ")
_FINISHED = re.compile(rf"[.!?।؟。！？][{_CLOSERS}]*\Z")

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

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff"
_START = re.compile(rf"[{_UNSPACED}]|(?<![\w'’])\w|(?<=[{_UNSPACED}])\w|(?<!\S)[+#£$€₩¥](?=\w)")
# A Korean name runs into its particle, so it may end after any syllable.
_PHRASE_END = re.compile(rf"[{_UNSPACED}\uac00-\ud7a3]|\w(?![^\W{_UNSPACED}\uac00-\ud7a3])|[)%]")
_NAME_WORD = r"(?!(?:FROM|TO|BY|FOR|AT|IN|INVOICE|RECEIPT)\b)(?:[(&]|[A-Z])[A-Z&().'’/-]*+(?!\w| ?:)"
_CAPITALS = re.compile(rf"(?:^\d{{1,3}} )?(?<!\S){_NAME_WORD}(?:\s{_NAME_WORD})*", re.MULTILINE)


def sentence_ends(text: str) -> list[int]:
    """Return the offset just past each sentence that is known to be over, in text that may be still growing."""
    return [end.end() for end in _END.finditer(text) if _is_end(text, end)]


def looks_finished(text: str) -> bool:
    return bool(_FINISHED.search(text))


def _is_end(text: str, end: re.Match[str]) -> bool:
    following = end["next"] or ""
    if following.islower():
        return False
    if not end[0].startswith("."):
        return True
    if following.isdigit() and text.endswith(" no", 0, end.start()):
        return False
    before = (text, max(0, end.start() - 14), end.start())
    if _NEVER_LAST.search(*before) or _DATE.search(*before) or _YEAR_OF_DATE.match(text, max(0, end.start() - 4)):
        return False
    if following and _SOMETIMES_LAST.search(*before):
        return bool(_SENTENCE_OPENER.match(text, end.start("next")))
    return True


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
        """Tell a sentence from a title or an address with a stop. Chinese and Japanese have no spaced words."""
        small_words = sum(word[0].isalpha() and not word[0].isupper() for word in self.text.split())
        return self.is_sentence and (small_words > 2 or self.text.endswith("。"))


def passages(text: str) -> list[Passage]:
    """Return the text's sentences, and its lines where it has no sentences."""
    pieces = []
    for first, last in _unwrapped(text):
        if mark := _MARK.match(text, first, last):
            first = mark.end()
        block = text[first:last].replace("\n", " ")
        # A table's row means nothing in pieces, and the stops in a line of capitals are those of abbreviations.
        stays_whole = is_table_row(block) or (block.isupper() and len(block) <= _WIDEST)
        ends = [] if stays_whole else sentence_ends(block)
        for start, end in pairwise([0, *ends, len(block)]):
            for begin, stop in _within_limit(block, start, end):
                pieces.append(Passage(text[first + begin : first + stop], first + begin, first + stop))
    return [passage for passage in pieces if any(map(str.isalnum, passage.text))] or pieces


def is_table_row(line: str) -> bool:
    return line.startswith("|") or len(_CELLS.findall(line)) > 1


def _unwrapped(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each line, joined with the lines that it was wrapped into."""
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
    mark = _MARK.match(following)
    if (mark and mark[0]) or small_words < 3 or is_table_row(following):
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


@dataclass(frozen=True)
class Phrase:
    """A word at which a text field may begin, and the word ends in the same passage at which it may stop."""

    start: int
    ends: tuple[int, ...]
    passage: Passage


def find_phrases(text: str) -> list[Phrase]:
    phrases = []
    for passage in passages(text):
        ends = [end.end() for end in _PHRASE_END.finditer(text, passage.start, passage.end)]
        for start in (word.start() for word in _START.finditer(text, passage.start, passage.end)):
            reachable = tuple(end for end in ends if start < end <= start + LONGEST_PHRASE)
            if reachable:
                phrases.append(Phrase(start, reachable, passage))
    return phrases


def whole_phrase(text: str, phrase: Phrase, end: int) -> Span:
    """Return the phrase's span. In capitals a model cannot see where a name begins or ends, so take all its words."""
    start, within = phrase.start, phrase.passage
    if within.text.isupper():
        runs = (run.span() for run in _CAPITALS.finditer(text, within.start, within.end))
        start, end = next(
            (run for run in runs if run[0] <= start < run[1] and (end <= run[1] or _ends_name(text, run[1]))),
            (start, end),
        )
    return Span(start, end, " ".join(text[start:end].split()))


def _ends_name(text: str, end: int) -> bool:
    """Return whether a firm's legal form ends here, so that what follows is its number or address."""
    return bool(cues.LEGAL_FORM.fullmatch(text[:end].split()[-1].rstrip(".")))
