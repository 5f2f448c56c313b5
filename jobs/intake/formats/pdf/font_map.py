"""Detects gibberish from fonts that map their glyphs to the wrong letters, or to none."""

import ctypes
import re
import unicodedata
from collections import defaultdict
from functools import cache
from itertools import pairwise

import pypdfium2.raw as raw

from jobs.intake.formats.pdf import fast_calls
from jobs.intake.formats.pdf.page_text import Line, PageText

# Control characters and private ones. Two or three together may be bullets or icons.
_NOT_TEXT = "\x00-\x08\x0e-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd"
_NOT_TEXT_RUN = re.compile(f"[{_NOT_TEXT}](?: ?[{_NOT_TEXT}]){{5,}}")
_UNKNOWN = re.compile(f"[{_NOT_TEXT}\ufffe?]")
_REPEATED = re.compile(r"(\W)(?: ?\1){2,}")  # leaders, rules and rows of boxes
_SIGN_IN_WORD = re.compile(r"""[A-Za-z][\x00-\x1f!"#$%&=^`{}~](?=[A-Za-z])""")
_RARE_SIGN = re.compile(r"""[!"#$%&*+;<=>?@\[\\\]^`{|}~]""")
_CAPITAL_IN_WORD = re.compile("[a-z][A-Z]")
_PLAIN_WORD = re.compile(r"(?<!\S)[!-~]?[A-Za-z]+[!-~]?(?!\S)")
_BEYOND_ASCII = re.compile("[\xa1-\u024f]")
_EAST_ASIAN = re.compile("[\u3400-\u9fff\uac00-\ud7a3]")
# Of each character set, the part that holds those in everyday use.
_EVERYDAY = {
    "gb2312": (0xB0A1, 0xD7F9),
    "big5": (0xA440, 0xC67E),
    "euc_jp": (0xB0A1, 0xCFD3),
    "euc_kr": (0xB0A1, 0xC8FE),
}
# In any language written in Latin letters these are over half of the letters. In a cipher they are two in five.
_COMMONEST = "aeinorstlu"
_LANGUAGE_SHARE = 0.52
_PLAIN_BYTES = f"{_COMMONEST}{_COMMONEST.upper()}0123456789 .,".encode()
_SAMPLE_CHARACTERS = 600
_MIN_CHARACTERS = 20
_MIN_PART = 60  # of a page that is otherwise sound; a bar code has fewer characters


def remove_gibberish(page: PageText) -> float:
    """Replace the text in broken fonts with U+FFFD, and return its share of the page's text."""
    lines = [line for line in page.lines() if line]
    doubtful = [line for line in lines if _is_doubtful(page.text[line[0] : line[-1] + 1])]
    least = max(_MIN_CHARACTERS, min(_MIN_PART, 0.3 * len(page.text)))
    if sum(map(len, doubtful)) < least:
        return 0
    by_font: dict[int | None, list[Line]] = defaultdict(list)
    for line in lines:
        by_font[_font(page, page.neighbour(line[len(line) // 2] + 1, -1) or 0)].append(line)
    broken = {
        font for font, in_font in by_font.items() if sum(map(len, in_font)) >= least and _is_gibberish(page, in_font)
    }
    if not broken:
        # A page may be in many fonts, with too little in each to judge.
        return len(by_font) > 1 and 2 * sum(map(len, doubtful)) > len(page.text) and _is_gibberish(page, lines)
    inked = page.inked(range(len(page.text)))
    lost = [index for index in inked if _font(page, index) in broken]
    for index in lost:
        page.shown[index] = "\ufffd"
    return len(lost) / max(1, len(inked))


def _is_doubtful(line: str) -> bool:
    """Return whether a line has many uncommon characters. This quick test spares most pages the full one."""
    return len(line.encode("ascii", "replace").translate(None, _PLAIN_BYTES)) > 0.33 * len(line)


def _font(page: PageText, index: int) -> int | None:
    font = fast_calls.object_font(fast_calls.character_object(page.handle, index))
    return ctypes.addressof(font.contents) if font else None


def _is_gibberish(page: PageText, lines: list[Line]) -> bool:
    lines = lines[:: 1 + sum(map(len, lines)) // _SAMPLE_CHARACTERS]
    whole = " ".join(page.text[line[0] : line[-1] + 1] for line in lines)
    sample = _REPEATED.sub(r"\1", whole)
    inked = "".join(sample.split(" "))
    if len(_UNKNOWN.findall(inked)) > 0.3 * len(inked):
        return True
    if len(inked) < _MIN_CHARACTERS:
        return False
    letters = "".join(filter(str.isalpha, inked.lower()))
    if _share(_COMMONEST, letters) >= _LANGUAGE_SHARE + 0.05:
        return False
    # With no map at all, PDFium takes a shape's number for its letter. Old programs did number them so.
    probes = page.inked(line[len(line) * third // 3] for line in lines for third in range(3))
    has_no_map = 2 * sum(raw.FPDFText_HasUnicodeMapError(page.handle, index) == 1 for index in probes) > len(probes)
    if has_no_map and len(letters) >= _MIN_CHARACTERS and _share(_COMMONEST, letters) < _LANGUAGE_SHARE:
        return True
    return _is_jumble(sample, inked) or _is_cipher(sample, letters) or _has_strange_letters(inked, letters)


def _is_jumble(sample: str, inked: str) -> bool:
    """Return whether symbols stand for letters or spaces. Code has as many, but with words between them."""
    if len(_SIGN_IN_WORD.findall(sample)) > max(2 + sample.count(" "), 0.08 * len(inked)):
        return True
    signs = _RARE_SIGN.findall(inked)
    if len(set(signs)) >= 6 and sum(map(str.isalpha, inked)) < 0.15 * len(inked) and len(signs) > 0.25 * len(inked):
        return True
    is_mixed = len(_CAPITAL_IN_WORD.findall(sample)) > 0.04 * len(inked)
    return is_mixed and len(set(signs)) >= 4 and len(signs) > 0.08 * len(inked)


def _is_cipher(sample: str, letters: str) -> bool:
    """Return whether the sample has the word shapes of prose but not its letter frequencies."""
    words = _PLAIN_WORD.findall(sample)
    is_prose = len(words) > 0.8 * len(sample.split()) and len(set(words)) >= 10 and len(set(map(len, words))) >= 6
    if not (is_prose and letters.isascii() and len(letters) >= 50):
        return False
    return _share(_COMMONEST, letters) + _share("aeiouy", letters) < (0.8 if len(letters) >= 120 else 0.7)


def _has_strange_letters(inked: str, letters: str) -> bool:
    """Return whether the letters are nearly all accented, are very rare, or keep changing script."""
    if letters.isascii():
        return False
    accented, east_asian = _BEYOND_ASCII.findall(inked), set(_EAST_ASIAN.findall(letters))
    if len(accented) > 0.7 * len(inked) and len(set(accented)) >= 12:
        return True
    if len(east_asian) >= 15:
        return sum(map(_is_everyday, east_asian)) < 0.6 * len(east_asian)
    scripts = [unicodedata.name(letter, "").partition(" ")[0] for letter in letters[:100]]
    return len(set(scripts)) >= 5 and sum(script != other for script, other in pairwise(scripts)) > 0.5 * len(scripts)


@cache
def _is_everyday(letter: str) -> bool:
    return any(low <= int.from_bytes(letter.encode(name, "ignore")) <= high for name, (low, high) in _EVERYDAY.items())


def _share(some: str, letters: str) -> float:
    return sum(map(letters.count, some)) / max(1, len(letters))


def mark_lost_words(text: str) -> str:
    """Replace each run of control or private characters with U+FFFD, which the row's note reports."""
    return _NOT_TEXT_RUN.sub("\ufffd", text)
