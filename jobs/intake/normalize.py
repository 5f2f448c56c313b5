"""Normalizes text, so that the same words give the same text whichever program saved them."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import chain

#: A reader puts these around a superscript. They are noncharacters, which Unicode keeps for such use.
RAISE, LOWER = "\ufdd0", "\ufdd1"
_RAISED = re.compile(f"{RAISE}([^{RAISE}{LOWER}\n]*){LOWER}")
_AS_SUPERSCRIPTS = str.maketrans("0123456789+-−–=()n", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾ⁿ")
_HAS_SUPERSCRIPTS = re.compile(r"[-+−–=()n\d,.\s]+")
# Ordinals and abbreviations read the same on the line: 1st, 2ème, Mme, nº.
_READS_AS_IT_IS = re.compile(r"st|nd|rd|th|[eè]?re?s?|[eè]?mes?|es?|lles?|[oa]s?|\W.*|\D.{12,}|", re.IGNORECASE)
_BLOCK_CHARACTERS = 1_000_000
# The end of a line's words, where no hyphen asks for the next line.
_BLOCK_END = re.compile(r"(?<=[\w!-,.-~。])(?=[ \t\r]*\n)")
# A terminal's colour codes, control characters that end no line, lone surrogates, and marks without width.
_NOT_TEXT = re.compile(
    r"\x1b\[[0-9;]{0,32}[mK]|[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\u200b\ufdd0-\ufdef\ufeff\ufffe\uffff]"
)
# Joiners mean something between the letters of other scripts. Mail pads its preview with hundreds of them.
_PADDING = re.compile(
    r"[\u034f\u200c\u200d](?:(?<=[!-~].)[\u034f\u200c\u200d]*|(?<!\S.)[\u034f\u200c\u200d \u2007\xad]*)"
)
_SOFT_HYPHEN = re.compile(r"\xad(?:\n[ \t]*(?=\w))?")
_BLANK_LINES = re.compile(r"\n{3,}")
# In "pre-\nand post-war" the hyphen stands for the missing half of a word.
_LINE_END_HYPHEN = re.compile(r"[-\u2010]\n[ \t]*(?!(?:and|or|to|und|oder) )(?=([^\W\d_]{2,40})(-\w)?)")
_LAST_WORD = re.compile(r"([-/@_]?)([^\W\d_]{2,})\Z")
_COMPOUND = re.compile(r"\b([^\W\d_]{2,40})[-\u2010](?=([^\W\d_]{2,40}))")


def normalize(text: str) -> str:
    return normalize_pages([text])[0]


def normalize_pages(pages: Sequence[str]) -> list[str]:
    """Normalize each page block by block, as every step would otherwise make another copy of a long text."""
    tidied = [list(map(_tidy, _blocks(page))) for page in pages]
    if any(map(_LINE_END_HYPHEN.search, chain(*tidied))):
        compounds = {compound for block in chain(*tidied) for compound in _COMPOUND.findall(block.lower())}
        for blocks in tidied:
            blocks[:] = [_join_hyphens(block, compounds) for block in blocks]
    for blocks in tidied:
        blocks[0] = blocks[0].lstrip()
        blocks[-1] = blocks[-1].rstrip()
    return list(map("".join, tidied))


def _blocks(text: str) -> Iterator[str]:
    start = 0
    while end := _BLOCK_END.search(text, start + _BLOCK_CHARACTERS):
        yield text[start : end.start()]
        start = end.start()
    yield text[start:]


def _tidy(text: str) -> str:
    if RAISE in text:
        text = _RAISED.sub(_superscript, text.replace(LOWER + RAISE, ""))
    text = _tidy_lines(_NOT_TEXT.sub("", text).replace("\xa0", " ").replace("\u2011", "-"))
    if not text.isascii():
        text = unicodedata.normalize("NFC", _tidy_lines(_PADDING.sub("", _SOFT_HYPHEN.sub("", text))))
    return _BLANK_LINES.sub("\n\n", text)


def _superscript(raised: re.Match[str]) -> str:
    """Mark a superscript, so that it does not join the number before it: ten to the fourth is not 104."""
    words = raised[1]
    if _HAS_SUPERSCRIPTS.fullmatch(words):
        return words.translate(_AS_SUPERSCRIPTS)
    return words if _READS_AS_IT_IS.fullmatch(words.strip()) else f"^{words}"


def _tidy_lines(text: str) -> str:
    return "\n".join(map(str.rstrip, text.splitlines()))


def _join_hyphens(text: str, compounds: set[tuple[str, str]]) -> str:
    """Join words split at a line's end. Only lower case is joined, which spares lists, ranges and "COVID-19"."""

    def join(hyphen: re.Match[str]) -> str:
        before = _LAST_WORD.search(text[max(0, hyphen.start() - 40) : hyphen.start()])
        if not (before and before[2][-1].islower() and hyphen[1][0].islower()):
            return hyphen[0]
        # The hyphen belongs to the word if the text spells it so elsewhere, or in a longer chain or an address.
        keeps_hyphen = before[1] or hyphen[2] or (before[2].lower(), hyphen[1].lower()) in compounds
        return hyphen[0][0] if keeps_hyphen else ""

    return _LINE_END_HYPHEN.sub(join, text)
