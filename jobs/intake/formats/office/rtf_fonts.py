"""RTF's text, whose bytes mean what their font says: by its code page, or as the signs of a font such as Symbol."""

import html
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from jobs.intake.formats.office import symbols
from jobs.intake.formats.text import decode

_TOKEN = re.compile(rb"\\([a-zA-Z]+)(-?\d{1,10})? ?|\\'([0-9a-fA-F]{2})|\\(.)|([{}])|([^\\{}\r\n]+)", re.DOTALL)
_BRACE = re.compile(rb"\\.|[{}]", re.DOTALL)
_FONT_TABLE = re.compile(rb"\{\s*\\fonttbl")
_FONT = re.compile(rb"\\f(\d{1,10})([^;]*)")
_NOT_NAME = re.compile(rb"\{\\\*[^{}]*\}|\\[a-z]+-?\d* ?|[{}\r\n]")
_SYMBOL_FIELD = re.compile(rb'SYMBOL +(\d{1,5}) +\\\\f +"([^"]{1,32})"')
_CODE_PAGES = {0: 1252, 77: 10000, 128: 932, 129: 949, 130: 1361, 134: 936, 136: 950, 161: 1253, 162: 1254, 163: 1258}
_CODE_PAGES |= {177: 1255, 178: 1256, 186: 1257, 204: 1251, 222: 874, 238: 1250, 254: 437, 255: 850}  # by character set
_UTF_8 = 65001
_CODECS = {10000: "mac_roman", 936: "gb18030", 20127: "utf-8", 28591: "cp1252", _UTF_8: "utf-8"}
_UNSHOWN = {b"fonttbl", b"colortbl", b"stylesheet", b"info", b"pntext", b"listtext", b"pict", b"sp", b"fldinst"}
_SPACING = {b"par": "\n", b"line": "\n", b"tab": "\t", b"emdash": "—", b"endash": "–", b"bullet": "•"}
_SPACING |= {b"lquote": "‘", b"rquote": "’", b"ldblquote": "“", b"rdblquote": "”", b"~": " ", b"_": "-"}


@dataclass(frozen=True)
class _Font:
    name: str = ""
    code_page: int | None = None


@dataclass(frozen=True)
class _Group:
    font: _Font
    stand_ins: int = 1  # bytes that follow a Unicode character, for programs that know none
    is_shown: bool = True
    is_rtf_only: bool = False
    is_html_tag: bool = False


@dataclass(frozen=True)
class _Text:
    start: int
    end: int
    value: bytes | str
    group: _Group


def html_in(data: bytes) -> str:
    """Return the HTML that Outlook wrapped in RTF [MS-OXRTFEX], which is everything not marked as RTF only."""
    if rb"\fromhtml" not in data[:1000]:
        return ""
    page = _number(rb"\\ansicpg", data[:1000])
    texts = (text for text in _texts(data) if not text.group.is_rtf_only)
    pieces = []
    # The bytes of one letter come as several tokens, so each run is decoded whole. Tags have the document's code page.
    for (font, is_bytes), run in groupby(
        texts, lambda text: (_Font() if text.group.is_html_tag else text.group.font, isinstance(text.value, bytes))
    ):
        values = [text.value for text in run]
        if is_bytes:
            raw = b"".join(value for value in values if isinstance(value, bytes))
            words = _decoded(raw, 1252 if symbols.has_signs(font.name) else font.code_page or page)
        else:
            words = "".join(value for value in values if isinstance(value, str))
        shown = symbols.as_shown(words, font.name)
        pieces.append(shown if is_bytes else html.escape(shown, quote=False))
    return "".join(pieces).encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def with_signs(data: bytes) -> bytes:
    """Rewrite the text in fonts such as Symbol as the Unicode characters that it shows."""
    if not any(symbols.has_signs(font.name) for font in _fonts(data).values()):
        return data
    pieces, done = [], 0
    for text in _texts(data):
        if symbols.has_signs(text.group.font.name):
            words = text.value if isinstance(text.value, str) else text.value.decode("latin-1")
            if words not in ("\n", "\t"):
                pieces += [data[done : text.start], spelled(symbols.as_shown(words, text.group.font.name))]
                done = text.end
    return b"".join([*pieces, data[done:]])


def sign_of_field(field: bytes) -> bytes | None:
    """Return the character that a SYMBOL field names. Word leaves the field's result empty."""
    named = _SYMBOL_FIELD.search(field)
    return spelled(symbols.as_shown(chr(int(named[1])), named[2].decode("latin-1"))) if named else None


def spelled(text: str) -> bytes:
    units = struct.iter_unpack("<h", text.encode("utf-16-le", "surrogatepass"))
    return rb"{\uc0 %s}" % b"".join(rb"\u%d " % unit for (unit,) in units)


def group_end(data: bytes, start: int) -> int:
    """Return the offset after the group that opens at `start`."""
    depth = 0
    for brace in _BRACE.finditer(data, start):
        depth += (brace[0] == b"{") - (brace[0] == b"}")
        if not depth:
            return brace.end()
    return len(data)


def _number(word: bytes, data: bytes) -> int | None:
    stated = re.search(word + rb"(\d{1,10})", data)
    return int(stated[1]) if stated else None


def _decoded(raw: bytes, page: int | None) -> str:
    try:
        return raw.decode(_CODECS.get(page or 0, f"cp{page}"), "replace")
    except LookupError:
        return raw.decode() if raw.isascii() else decode(raw)


def _fonts(data: bytes) -> dict[int | None, _Font]:
    table = _FONT_TABLE.search(data)
    is_utf_8 = _number(rb"\\ansicpg", data[:1000]) == _UTF_8
    fonts: dict[int | None, _Font] = {}
    for number, entry in _FONT.findall(data, table.end(), group_end(data, table.start())) if table else ():
        charset = _number(rb"\\fcharset", entry)
        page = None if charset is None or (is_utf_8 and not charset) else _CODE_PAGES.get(charset)
        name = _NOT_NAME.sub(b"", entry).strip().decode("latin-1")
        fonts[int(number)] = _Font(name, _number(rb"\\cpg", entry) or page)
    return fonts


def _texts(data: bytes) -> Iterator[_Text]:
    """Yield each token that is text. The stand-ins for a Unicode character come as empty text."""
    fonts = _fonts(data)
    usual = fonts.get(_number(rb"\\deff", data[:1000]), _Font())
    groups, position, stand_ins = [_Group(usual)], 0, 0
    while token := _TOKEN.search(data, position):
        word, digits, byte, symbol, brace, plain = token.groups()
        group, position = groups[-1], token.end()
        value: bytes | str | None = None
        if brace:
            stand_ins = 0
            if brace == b"{":
                groups.append(group)
            elif len(groups) > 1:
                groups.pop()
        elif plain or byte or symbol in (b"\\", b"{", b"}"):
            raw = plain or symbol or bytes([int(byte, 16)])
            value, stand_ins = raw[stand_ins:] or "", max(0, stand_ins - len(raw))
        elif word == b"u" and digits:
            value, stand_ins = chr(int(digits) % 0x10000), group.stand_ins
        elif word == b"bin":
            position += max(0, int(digits or 0))
        elif (word or symbol) in _SPACING:
            value = _SPACING[word or symbol]
        elif word in (b"f", b"plain"):
            groups[-1] = replace(group, font=fonts.get(int(digits), usual) if digits else usual)
        else:
            groups[-1] = _after(group, word or symbol, digits)
        if value is not None and group.is_shown:
            yield _Text(token.start(), position, value, group)


def _after(group: _Group, word: bytes, digits: bytes | None) -> _Group:
    if word in _UNSHOWN or word == b"*":
        return replace(group, is_shown=False)
    match word:
        case b"uc":
            return replace(group, stand_ins=max(0, int(digits or 1)))
        case b"htmlrtf":
            return replace(group, is_rtf_only=digits != b"0")
        case b"htmltag":
            return replace(group, is_shown=True, is_rtf_only=False, is_html_tag=True)
        case b"shptxt":
            return replace(group, is_shown=True)
    return group
