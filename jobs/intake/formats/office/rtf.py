"""Rich Text Format."""

import re
from dataclasses import dataclass, replace

from jobs.intake.content import Omitted
from jobs.intake.formats.office.model import BODY, FOOTER, HEADER, convert
from jobs.intake.formats.office.rtf_fonts import group_end, sign_of_field, spelled, with_signs
from jobs.intake.formats.office.symbols import tick_box
from jobs.intake.formats.picture_size import is_large
from jobs.intake.normalize import LOWER, RAISE

_MISREAD = re.compile(rb"\\(?:deleted|v|super|shptxt|(?:head|foot)er[lrf]?)(?![a-z])")
_WORDS = rb"deleted|v|striked?|super|sub|nosupersub|plain|(?:head|foot)er[lrf]?|shptxt|bin|par|line|cell"
_TOKEN = re.compile(rb"\\[\\{}]|[{}]|\\(" + _WORDS + rb")(?![a-z])(-?\d{1,10})? ?")
_RUBY_FIELD = re.compile(rb"\\\*\s*\\fldinst(?=(?:[\s{}]|\\[a-z]+-?\d*){0,80}EQ \\\\\* jc)")
_WORD_ART = re.compile(rb"\{\\sp\s*\{\\sn gtextUNICODE\}\s*\{\\sv ([^{}]*)\}\s*\}")
_PICTURE = re.compile(rb"\\pict(?![a-z])(?=(.{0,4000}?)[0-9a-fA-F]{16}|)", re.DOTALL)  # and the words before its bytes
_SECTIONS = {b"head": HEADER, b"foot": FOOTER, b"shpt": BODY}
_UNREAD_FIELD = re.compile(rb"\\fftype[12]|SYMBOL +\d")
_FORM_NUMBER = re.compile(rb"\\ff(type|res|defres)(\d{1,10})")
_LIST_ENTRY = re.compile(rb"\{\\\*\\ffl(?![a-z]) ?((?:\\.|[^\\{}])*)\}", re.DOTALL)
_UNCHANGED = 25  # as the result of a form's field, which then shows its default


@dataclass(frozen=True)
class _Formatting:
    """The formatting that applies inside an RTF group."""

    gone: frozenset[bytes] = frozenset()  # the control words that hide or delete its text
    is_raised: bool = False
    margin: tuple[str, int] | None = None  # of a header, a footer or a text box: its kind, and where it starts

    def after(self, word: bytes, is_on: bool) -> "_Formatting":
        if word == b"plain":
            return replace(self, gone=frozenset(), is_raised=False)
        if word in (b"super", b"sub", b"nosupersub"):
            return replace(self, is_raised=is_on and word == b"super")
        return replace(self, gone=self.gone | {word} if is_on else self.gone - {word})


def text_of(data: bytes, omitted: set[Omitted]) -> str:
    if rb"\annotation" in data:
        omitted.add(Omitted.COMMENTS)
    if rb"\objdata" in data:
        omitted.add(Omitted.OBJECTS)
    if any(map(_is_large, _PICTURE.findall(data))):
        omitted.add(Omitted.PICTURES)
    seen: set[Omitted] = set()
    data = _with_field_results(with_signs(data))
    data = _WORD_ART.sub(rb"{\\shptxt \1}", _RUBY_FIELD.sub(rb"\\fldrslt", data))
    if rb"\shptxt" in data:
        data = data.replace(rb"{\shprslt", rb"{\*\unread")  # It repeats the text for older programs.
    text = convert(_patched(data) if _MISREAD.search(data) else data, "rtf", seen)
    if Omitted.STRUCK in seen and re.search(rb"\\v(?![a-z0])", data):
        seen.add(Omitted.HIDDEN_TEXT)
        if not re.search(rb"\\(?:deleted|strike)", data):
            seen.remove(Omitted.STRUCK)
    omitted |= seen
    return text


def _with_field_results(data: bytes) -> bytes:
    """Replace tick boxes, drop-down lists and inserted symbols, whose fields have no result, with what they show."""
    pieces, done, searched = [], 0, 0
    while mark := _UNREAD_FIELD.search(data, searched):
        start = data.rfind(rb"{\field", searched, mark.start())
        end = group_end(data, start) if start >= 0 else 0
        if end > mark.start() and (result := _field_result(data[start:end])) is not None:
            pieces += [data[done:start], result]
            done = end
        searched = max(end, mark.end())
    return b"".join([*pieces, data[done:]])


def _field_result(field: bytes) -> bytes | None:
    stated = {word: int(number) for word, number in _FORM_NUMBER.findall(field)}
    chosen = stated.get(b"res", _UNCHANGED)
    if chosen == _UNCHANGED:
        chosen = stated.get(b"defres", 0)
    match stated.get(b"type"):
        case 1:
            return spelled(tick_box(bool(chosen)))
        case 2:
            return b"{%s}" % b"".join(_LIST_ENTRY.findall(field)[chosen : chosen + 1])
    return sign_of_field(field)


def _is_large(picture: bytes) -> bool:
    stated = {word: int(number) for word, number in re.findall(rb"\\pic([a-z]+)(\d{1,10})", picture)}
    width = stated.get(b"wgoal", 0) * stated.get(b"scalex", 100) / 100
    height = stated.get(b"hgoal", 0) * stated.get(b"scaley", 100) / 100
    return not (width and height) or is_large(width, height, "twip")


def _patched(data: bytes) -> bytes:
    """Strike out deleted and hidden text, and move headers, footers and text boxes to the end."""
    pieces: list[bytes] = []
    margins: list[bytes] = []
    formats, position = [_Formatting()], 0
    while (token := _TOKEN.search(data, position)) and not (token[0] == b"}" and len(formats) <= 2):
        pieces.append(data[position : token.start()])
        position, word, props = token.end(), token[1], formats[-1]
        if token[0] == b"{":
            formats.append(replace(props, margin=None) if props.margin else props)
            pieces.append(b"{")
        elif token[0] == b"}":
            formats.pop()
            pieces.append(_change_of_level(props, formats[-1]))
            if props.margin:
                kind, start = props.margin
                margins += [rb"\par\pard\plain ", _mark(kind), rb"\par{", *pieces[start:], rb"\par}"]
                del pieces[start:]
            pieces.append(b"}")
        elif word is None or word == b"bin":
            position += max(0, int(token[2] or 0))
            pieces.append(data[token.start() : position])
        elif word in (b"par", b"line", b"cell"):
            pieces.append(_mark(LOWER) + token[0] + _mark(RAISE) if props.is_raised else token[0])
        elif word[:4] in _SECTIONS:
            kind = next((outer.margin[0] for outer in formats if outer.margin), _SECTIONS[word[:4]])
            formats[-1] = replace(props, margin=(kind, len(pieces)))
        else:
            formats[-1] = props.after(word, token[2] != b"0")
            pieces += [_change_of_level(props, formats[-1]), token[0]]
            if props.gone or formats[-1].gone:
                pieces.append(rb"\strike%d " % bool(formats[-1].gone))
    return b"".join([*pieces, data[position : token.start() if token else None], *margins, b"}"])


def _change_of_level(before: _Formatting, after: _Formatting) -> bytes:
    return b"" if before.is_raised == after.is_raised else _mark(RAISE if after.is_raised else LOWER)


def _mark(character: str) -> bytes:
    return rb"{\strike0\uc0\u%d }" % (ord(character) - 0x10000)
