"""Tells a line that was wrapped from a line that stands alone, as those of forms, addresses, lists and tables do."""

import re
from collections.abc import Iterator

from worker.spans.sentences import OPENER, looks_finished

LEGAL_FORM = re.compile(r"\b(?:ltd|limited|llp|llc|plc|inc|co(?=\. (?!no|reg))|gmbh|pty|pte|sdn|bhd|s/b)\b", re.I)
# The look-ahead spares the day in "15. März 2027".
NUMBER = r"\(?\d{1,2}(?:\.\d{1,2})*(?: ?\.|\))(?! \w+\.? \d{4})"
LETTER = r"\((?:[a-z]|[ivx]{2,4})\)|[a-z]\)|[a-z]\.(?= *\Z)"
MARK = re.compile(rf"\s*(?:(?:#{{1,6}}|[-*•>]+|{NUMBER}|\d{{1,2}}(?:\.\d)+(?=\s[A-Z])|{LETTER})\s+)*")

_QUOTE_MARKS = re.compile(r"^ *>[> ]*", re.MULTILINE)
_PAGE_NUMBER = r"- ?\d[\d ]{0,3}-|(?i:page ?\d{1,3}(?: ?of ?\d{1,3})?)"
_BETWEEN_PAGES = re.compile(rf"|[-=]{{3,}}|(?P<number>\d{{1,3}}|{_PAGE_NUMBER})")
_FOOTER = r"(?:\n(?![a-z]).{0,44}){0,3}"
# A bare number may be a figure that was filled in, so it counts as a page's only beside a blank line.
_NOT_SHOWN = re.compile(
    rf"(?<=.{{60}}){_FOOTER}\n(?:{_PAGE_NUMBER}){_FOOTER}(?=\n[a-z])|\n *(?:{_PAGE_NUMBER}|[-=]{{3,}})(?=\n)"
    r"|\n *>[> ]*|\n\n *\d{1,3}(?=\n)|\n *\d{1,3}(?=\n\n)"
)
# In "pre-\nand post-war" the hyphen stands for the missing half of a word.
_BROKEN_WORD = re.compile(r"(?<=\w-)\n\s*+(?!(?:and|or|to|und|oder) )")
_BLANK = re.compile(r"_{4,}+(?:\s+_{4,}+)*+")  # of a form that was not filled in
_LABELLED = re.compile(r"[^\W\d][^:.,\n]{0,30}[:：](?:\s|\Z)")
_FIGURE = re.compile(r"(?:[^\w\s]{1,2}|[A-Z]{3} )?\d[\d.,]*[.,]\d+ ?[^\w\s]?|[£$€₩¥]\d+")
_COLUMNS = re.compile(r"[|\t]| (?<=[^\s.?!] ) {2,}\S")
# A comma before a closing quotation mark ends speech, not a cell.
_CELLS = re.compile(r"\t|[,;](?![\"'”’]+(?:\s|\Z))(?:(?<=[^\s\d].)(?=\S)|(?<=\d.)(?=[^\s\d]))| / (?!or\b)")
_SMALL_WORD = re.compile(r"(?<!\S)[^\W\dA-Z_]+[,.;]?(?!\S)")
_LINKS = "a|an|the|of|to|and|or|by|for|with|from|between|in|at|as|its|their|our|your|any|such|shall"
_LINK_IN_CAPITALS = re.compile(rf"\b(?:{_LINKS.upper()}|IS|ARE|NOT?|THIS)\b")
_UNFINISHED = re.compile(rf"(?:\b(?:{_LINKS}|Mrs?\.|Ms\.|Section)|\w[-,])\Z")
_END_OF_ITEM = re.compile(r"(?::|; ?(?:and|or)?)\Z")
_ADDRESS = re.compile(r"\S*?(?:@|://)|www\.")
_OPENS = re.compile(OPENER)
_RULE = re.compile(r"[-=*]{4}")
_NARROWEST, _WIDE, _WIDEST = 45, 90, 300  # of text that is wrapped


def is_table_row(line: str) -> bool:
    return line.startswith("|") or len(_CELLS.findall(line)) > 1


def without_quote_marks(text: str) -> str:
    """Return the text with spaces for the ">" marks of quoted mail, so that every offset holds."""
    return _QUOTE_MARKS.sub(lambda marks: " " * len(marks[0]), text)


def as_one_line(text: str) -> str:
    """Return the text without the line breaks, quote marks, page numbers and long blanks of its layout."""
    if "\n" in text:
        text = _BROKEN_WORD.sub("", _NOT_SHOWN.sub("\n", text))
    return " ".join(_BLANK.sub("___", text).split())


def unwrapped(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each line, joined with the lines that it was wrapped into."""
    raw_lines = text.split("\n")
    lines = [line.lstrip("> ").strip() for line in raw_lines]
    depths = _quote_depths(raw_lines, lines)
    start = end = first = reached = 0
    for index, line in enumerate(lines):
        end += len(raw_lines[index]) + 1
        if index < reached:
            continue
        reached = index + 1
        if line and reached < len(lines):
            above = lines[index - 1]
            is_continued = index > first and not looks_finished(above) and (index > first + 1 or _is_wordy(above))
            # The width is that of the lines nearby, since it changes with each indent, column and forwarded mail.
            width = max(map(len, lines[max(first, index - 2) : index + 3]))
            following = _resumed_at(lines, index, is_continued)
            if not following and _runs_on(line, lines[reached], lines[first], width, is_continued):
                following = reached
            # A reply is never joined to the words that it quotes.
            if following and depths[following] == depths[index]:
                reached = following
                continue
        if line:
            yield start, end - 1
        start, first = end, reached


def _quote_depths(raw_lines: list[str], lines: list[str]) -> list[int]:
    """Count each line's quote marks. The remainder of a quoted line that was wrapped again has lost its own."""
    depths = [marks[0].count(">") if (marks := _QUOTE_MARKS.match(line)) else 0 for line in raw_lines]
    for index in range(1, len(lines) - 1):
        if depths[index - 1] == depths[index + 1] > depths[index] and _begins_small(lines[index + 1]):
            depths[index] = depths[index - 1]
    return depths


def _resumed_at(lines: list[str], index: int, is_continued: bool) -> int | None:
    """Return the line at which a sentence plainly goes on after blank lines, a page's number or its footer."""
    line = lines[index]
    if len(lines[index + 1]) >= _NARROWEST or not (is_continued or len(line) >= _NARROWEST) or looks_finished(line):
        return None
    if _END_OF_ITEM.search(line[-6:]) or line.startswith("#") or _is_tabular(line) or not _is_wordy(line):
        return None
    has_number = has_footer = False
    for after, following in enumerate(lines[index + 1 : index + 10], index + 1):
        if between := _BETWEEN_PAGES.fullmatch(following):
            has_number |= bool(between["number"])
        elif _mark(following) or _is_tabular(following):
            return None
        elif len(following) >= _NARROWEST or looks_finished(following) or _begins_small(following):
            if after == index + 1 or (has_footer and not has_number) or _LABELLED.match(following):
                return None
            is_cut = not has_footer and line[-1] != "," and _UNFINISHED.search(line[-9:])
            is_prose = looks_finished(following) or (len(following) >= _NARROWEST and _is_wordy(following))
            return after if is_prose and (is_cut or _begins_small(following)) else None
        else:
            has_footer = True
    return None


def _runs_on(line: str, following: str, first_line: str, width: int, is_continued: bool) -> bool:
    if not following or _COLUMNS.search(line) or _COLUMNS.search(following) or line.startswith("#"):
        return False
    if _completes_entry(line, following):
        return True
    if _RULE.match(following) or _BETWEEN_PAGES.fullmatch(following):
        return False
    if not (is_continued or _is_wordy(line, 1 if looks_finished(following) or _begins_small(following) else 3)):
        return False
    if is_table_row(following) and not _is_wordy(following, 8):
        return False
    # Lines of one printed width differ more in their count of letters than those of plain text do.
    room = (0.8 if width > _WIDE else 0.9) * width - len(following.split(maxsplit=1)[0])
    is_full = _NARROWEST <= len(line) <= _WIDEST and len(line) >= room
    is_finished, ends_item = looks_finished(line), bool(_END_OF_ITEM.search(line[-6:]))
    is_cut = not ends_item and bool(_UNFINISHED.search(line[-9:]))
    if mark := _mark(following):
        # "(30) days" and "(b) for" may fall at a line's start by chance, but not the next item of a list.
        is_inline = mark[0] == "(" or (mark[0].isdigit() and (is_cut or mark == following))
        return is_inline and is_full and not (is_finished or ends_item) and _shape(mark) != _shape(_mark(first_line))
    if _LABELLED.match(following):
        is_form = is_finished or ends_item or _LABELLED.match(first_line)
        return is_full and not is_form and (is_cut or following[0].islower())
    if is_finished:
        return is_full or (is_continued and is_cut)
    if line[-1] == "," and len(line) < _NARROWEST and not (_is_wordy(following) or looks_finished(following)):
        return False  # a letter's closing, above the name
    if _begins_small(following) or is_cut or (line[-1] == "_" and following[0] == "_"):
        is_narrow_prose = _is_wordy(line) and _is_wordy(following) and (is_cut or looks_finished(following))
        return is_continued or len(line) >= _NARROWEST or (is_narrow_prose and line[-1] != ",")
    if _OPENS.match(following) and not (is_full and line[-9:].isupper() and following[:9].isupper()):
        return False
    # A mail that was wrapped twice has a short remainder after each full line.
    is_remainder = is_continued and not ends_item and width < _WIDE and _is_wordy(following)
    return is_full or is_remainder or (is_continued and not ends_item and following[0] in "(,")


def _completes_entry(line: str, following: str) -> bool:
    """Return whether two short lines are a form's label and figure, a figure and its unit, or halves of a name."""
    if _LABELLED.match(following):
        return False
    if _FIGURE.fullmatch(following):
        return not (line[-1].isdigit() or looks_finished(line))
    if following[0].islower() and _FIGURE.fullmatch(line):
        return True
    is_title = (line.endswith(" AND") or following.startswith("AND ")) and line.isupper() and following.isupper()
    return line[-1].isalpha() and (is_title or bool(LEGAL_FORM.match(following)))


def _is_wordy(line: str, small_words: int = 3) -> bool:
    """Tell running text from an address or a title, which are short and have few words in lower case."""
    if len(line) >= _WIDE and line.count(" ") >= 10:
        return True
    if line.isupper():
        return len(line) >= 60 and len(_LINK_IN_CAPITALS.findall(line)) >= 3
    return len(_SMALL_WORD.findall(line)) >= small_words


def _begins_small(line: str) -> bool:
    """Return whether the line begins with a word in lower case. A web or mail address is not such a word."""
    return line[:3].lstrip('("“')[:1].islower() and not _ADDRESS.match(line)


def _is_tabular(line: str) -> bool:
    return bool(_COLUMNS.search(line)) or is_table_row(line)


def _mark(line: str) -> str:
    return mark[0].strip() if (mark := MARK.match(f"{line[:40]} ")) else ""


def _shape(mark: str) -> str:
    return re.sub(r"[a-z]+", "a", re.sub(r"\d+", "1", mark))
