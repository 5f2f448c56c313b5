"""Whether a page's text is gibberish. A font says which letter each shape is, and may say it wrongly or not at all."""

import re

import pypdfium2.raw as raw

from jobs.intake.formats.pdf.page_text import PageText

# Control characters and private ones. Two or three together may be bullets or icons.
_NO_LETTERS = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd]")
_RUN_OF_THEM = re.compile(f"{_NO_LETTERS.pattern}(?: ?{_NO_LETTERS.pattern}){{5,}}")
_SIGN_IN_WORD = re.compile(r"""[A-Za-z][!"#$%&^`{}~](?=[A-Za-z])""")
_WORD = re.compile(r"[a-z]{3,}")
# In any language written in Latin letters these are over half of the letters. In a cipher they are two in five.
_COMMONEST = "aeinorstlu"
_CIPHER_SHARE, _LANGUAGE_SHARE = 0.47, 0.52
_SAMPLE_CHARACTERS = 600
_LEAST_CHARACTERS = 20


def is_gibberish(page: PageText) -> bool:
    step = max(1, len(page.text) // _SAMPLE_CHARACTERS)
    sample = " ".join(page.text.split("\r\n")[::step])
    inked = len(sample) - sample.count(" ")
    if inked < _LEAST_CHARACTERS:
        return False
    if len(_NO_LETTERS.findall(sample)) > 0.3 * inked:
        return True
    probes = page.inked(range(0, len(page.text), max(1, len(page.text) // 8)))
    # With no map at all, PDFium takes a shape's number for its letter. Old programs did number them so.
    if 2 * sum(raw.FPDFText_HasUnicodeMapError(page.handle, index) == 1 for index in probes) > len(probes):
        letters = "".join(filter(str.isalpha, sample.lower()))
        if len(letters) >= _LEAST_CHARACTERS and _common_share(letters) < _LANGUAGE_SHARE:
            return True
    # A map that is out by a few places has a sign where each space should be.
    if len(_SIGN_IN_WORD.findall(sample)) > max(2 + sample.count(" "), 0.08 * inked):
        return True
    words = _WORD.findall(sample)
    letters = "".join(words)
    is_enough = len(letters) >= max(100, inked / 2) and len(set(words)) >= 15 and len(set(letters)) >= 15
    return is_enough and _common_share(letters) < _CIPHER_SHARE


def _common_share(letters: str) -> float:
    return sum(map(letters.count, _COMMONEST)) / len(letters)


def mark_lost_words(text: str) -> str:
    """Where only some of a page is in such a font. The row's note tells of this character."""
    return _RUN_OF_THEM.sub("\ufffd", text)
