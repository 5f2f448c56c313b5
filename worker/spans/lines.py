"""Tells a line that was wrapped from a line that stands alone, as those of forms, addresses, lists and tables do."""

import re
from collections.abc import Iterator

from worker.spans.sentences import OPENER, looks_finished

LEGAL_FORM = re.compile(r"\b(?:ltd|limited|llp|llc|plc|inc|co(?=\. (?!no|reg))|gmbh|pty|pte|sdn|bhd|s/b)\b", re.I)
# The look-ahead spares the day in "15. März 2027".
NUMBER = r"\(?\d{1,2}(?:\.\d{1,2})*(?: ?\.|\))(?! \w+\.? \d{4})|\d{1,2}(?:\.\d)+(?= [A-Z])"
LETTER = r"\((?:[a-z]|[ivx]{2,4})\)|[a-z]\)"
MARK = re.compile(rf"\s*(?:(?:#{{1,6}}|[-*•>]+|{NUMBER}|{LETTER})\s+)*")
PAGE_NUMBER = r"- ?\d[\d ]{0,3}-|(?i:page) \d{1,3}(?: of \d{1,3})?"

_BETWEEN_PAGES = re.compile(rf"|\d{{1,3}}|[-_=]{{3,}}|{PAGE_NUMBER}")
_LABELLED = re.compile(r"[^\W\d][^:.,\n]{0,30}[:：](?:\s|\Z)")
_FIGURE = re.compile(r"(?:[^\w\s]{1,2}|[A-Z]{3} )?\d[\d.,]*[.,]\d+ ?[^\w\s]?|[£$€₩¥]\d+")
_COLUMNS = re.compile(r"[|\t]| (?<=[^\s.?!] ) {2,}\S")
_CELLS = re.compile(r"\t|[,;](?:(?<=[^\s\d].)(?=\S)|(?<=\d.)(?=[^\s\d]))| / ")
_SMALL_WORD = re.compile(r"(?<!\S)[^\W\dA-Z_]+[,.;]?(?!\S)")
_LINKS = "a|an|the|of|to|and|or|by|for|with|from|between|in|at|as|its|their|our|your|any|such|shall"
_LINK_IN_CAPITALS = re.compile(rf"\b(?:{_LINKS.upper()}|IS|ARE|NOT?|THIS)\b")
_UNFINISHED = re.compile(rf"(?:\b(?:{_LINKS}|Mrs?\.|Ms\.|Section)|\w[-,])\Z")
_END_OF_ITEM = re.compile(r"(?::|; ?(?:and|or)?)\Z")
_OPENS = re.compile(OPENER)
_RULE = re.compile(r"[-=*]{4}")
_NARROWEST, _WIDE, _WIDEST = 45, 90, 300  # of text that is wrapped


def is_table_row(line: str) -> bool:
    return line.startswith("|") or len(_CELLS.findall(line)) > 1


def unwrapped(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each line, joined with the lines that it was wrapped into."""
    raw_lines = text.split("\n")
    lines = [line.strip() for line in raw_lines]
    lengths = [len(line) for line in lines]
    start = end = first = reached = 0
    for index, line in enumerate(lines):
        end += len(raw_lines[index]) + 1
        if index < reached:
            continue
        reached = index + 1
        if line and reached < len(lines):
            is_continued = index > first and _is_wordy(lines[index - 1])
            # The width is that of the lines nearby, since it changes with each indent, column and forwarded mail.
            width = max(lengths[max(first, index - 2) : index + 3])
            if resumed := _resumed_at(lines, index, is_continued):
                reached = resumed
                continue
            if _runs_on(line, lines[reached], lines[first], width, is_continued):
                continue
        if line:
            yield start, end - 1
        start, first = end, reached


def _resumed_at(lines: list[str], index: int, is_continued: bool) -> int | None:
    """Return the line at which a sentence plainly goes on after blank lines or a page's number."""
    line = lines[index]
    for after in range(index + 1, min(index + 8, len(lines))):
        if not _BETWEEN_PAGES.fullmatch(following := lines[after]):
            break
    else:
        return None
    if after == index + 1 or looks_finished(line) or _END_OF_ITEM.search(line[-6:]) or _mark(following):
        return None
    if _LABELLED.match(following) or _is_tabular(line) or _is_tabular(following) or line.startswith("#"):
        return None
    is_prose = _is_wordy(line) and (is_continued or len(line) >= _NARROWEST)
    is_cut = _begins_small(following) or (line[-1] != "," and _UNFINISHED.search(line[-9:]) and _is_wordy(following))
    return after if is_prose and is_cut else None


def _runs_on(line: str, following: str, first_line: str, width: int, is_continued: bool) -> bool:
    if not following or _COLUMNS.search(line) or _COLUMNS.search(following) or line.startswith("#"):
        return False
    is_finished = looks_finished(line)
    if _FIGURE.fullmatch(following) and not (line[-1].isdigit() or is_finished):
        return True  # a form has its label on the line above
    if LEGAL_FORM.match(following) and line[-1].isalpha() and not _LABELLED.match(following):
        return True  # a firm's name that was too long for its line
    if following[0].islower() and _FIGURE.fullmatch(line):
        return not _LABELLED.match(following)
    if _RULE.match(following) or _BETWEEN_PAGES.fullmatch(following):
        return False
    if not (is_continued or _is_wordy(line, 1 if looks_finished(following) or _begins_small(following) else 3)):
        return False
    if is_table_row(following) and not _is_wordy(following, 8):
        return False
    # Lines of one printed width differ more in their count of letters than those of plain text do.
    room = (0.8 if width > _WIDE else 0.9) * width - len(following.split(maxsplit=1)[0])
    is_full = _NARROWEST <= len(line) <= _WIDEST and len(line) >= room
    ends_item = bool(_END_OF_ITEM.search(line[-6:]))
    is_cut = not ends_item and bool(_UNFINISHED.search(line[-9:]))
    if mark := _mark(following):
        # "(30) days" and "(b) for" may fall at a line's start by chance, but not the next item of a list.
        is_inline = mark[0] == "(" or (mark[0].isdigit() and is_cut)
        return is_inline and is_full and not (is_finished or ends_item) and _shape(mark) != _shape(_mark(first_line))
    if _LABELLED.match(following):
        is_form = is_finished or ends_item or _LABELLED.match(first_line)
        return is_full and not is_form and (is_cut or following[0].islower())
    if is_finished:
        return is_full or (is_continued and is_cut)
    if _begins_small(following) or is_cut:
        is_narrow_prose = _is_wordy(line) and _is_wordy(following) and (is_cut or looks_finished(following))
        return is_continued or len(line) >= _NARROWEST or (is_narrow_prose and line[-1] != ",")
    if _OPENS.match(following) and not (is_full and line[-9:].isupper() and following[:9].isupper()):
        return False
    # A mail that was wrapped twice has a short remainder after each full line.
    is_remainder = is_continued and not ends_item and width < _WIDE and _is_wordy(following)
    return is_full or is_remainder or (is_continued and not ends_item and following[0] in "(,")


def _is_wordy(line: str, small_words: int = 3) -> bool:
    """Tell running text from an address or a title, which are short and have few words in lower case."""
    if len(line) >= _WIDE and line.count(" ") >= 10:
        return True
    if line.isupper():
        return len(line) >= 60 and len(_LINK_IN_CAPITALS.findall(line)) >= 3
    return len(_SMALL_WORD.findall(line)) >= small_words


def _begins_small(line: str) -> bool:
    """Return whether the line begins with a word in lower case. A web or mail address is not such a word."""
    return line[0].islower() and not re.match(r"\S*?(?:@|://)|www\.", line)


def _is_tabular(line: str) -> bool:
    return bool(_COLUMNS.search(line)) or is_table_row(line)


def _mark(line: str) -> str:
    return mark[0].strip() if (mark := MARK.match(line)) else ""


def _shape(mark: str) -> str:
    return re.sub(r"[a-z]+", "a", re.sub(r"\d+", "1", mark))
