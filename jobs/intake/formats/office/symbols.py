"""Fonts such as Symbol and Wingdings, which show signs in the places of letters."""

import re

#: It finds the name of such a font in a file's bytes, and so spares the other files a closer look.
FONT_NAME = re.compile(rb"Symbol|W(?:ing|eb)dings")
_TICKED, _EMPTY = "[x]", "[ ]"
_PRIVATE = 0xF000  # Windows also gives a sign this number plus its place.
_PLACES = range(0x21, 0x100)
_PRIVATE_SIGNS = re.compile("[\uf020-\uf0ff]+")


def _from(place: int, signs: str) -> dict[int, str]:
    return dict(enumerate(signs, place))


_SYMBOL = (
    _from(0x21, "!∀#∃%&∋()*+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}~")
    | _from(0xA0, "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪")
    | _from(0xF1, "⟩∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭")
)
_WINGDINGS = (
    _from(0x22, "✂")
    | _from(0x28, "☎☎✉✉")
    | _from(0x43, "👍👎☜☞☝☟")
    | _from(0x4A, "☺😐☹")
    | _from(0x80, "⓪①②③④⑤⑥⑦⑧⑨⑩⓿❶❷❸❹❺❻❼❽❾❿")
    | _from(0xA1, "○○○◉◉")
    | _from(0xAB, "★")
    | _from(0xD7, "◄►▲▼")
    | _from(0xDF, "←→↑↓↖↗↙↘←→↑↓↖↗↙↘⇦⇨⇧⇩⬄⇳")
    | _from(0xFB, "✗✓")
    | dict(zip(b"lmn\x9e\x9f\xa7stuvw", "●○■•••◆◆◆◆◆", strict=True))
    | dict.fromkeys(b"opqr\xa8", _EMPTY)
    | dict.fromkeys(b"x\xfd\xfe", _TICKED)
)
_WINGDINGS_2 = (
    _from(0x27, "☎")
    | _from(0x3C, "👍👎")
    | _from(0x4F, "✗✓")
    | _from(0x69, "⓪①②③④⑤⑥⑦⑧⑨⑩⓿❶❷❸❹❺❻❼❽❾❿")
    | _from(0x95, "•••●○○○◉◉")
    | _from(0xA0, "■■■")
    | dict.fromkeys(b"*05\xa3\xa4", _EMPTY)
    | dict.fromkeys(b"QRST", _TICKED)
)
_WINGDINGS_3 = _from(0x21, "←→↑↓↖↗↙↘") | _from(0x66, "←→↑↓↖↗↙↘↔↕▲▼△▽◀▶◁▷")
_WEBDINGS = _from(0x33, "◀▶▲▼") | dict(zip(b"acgnr", ("✓", _EMPTY, "■", "●", "✗"), strict=True))


def _table(signs: dict[int, str]) -> dict[int, str]:
    """Map each character that may stand for a place to its sign. A mere ornament becomes a space."""
    return {
        code: signs.get(place, " ")
        for place in _PLACES
        for code in (place, _PRIVATE + place, ord(bytes([place]).decode("cp1252", "ignore") or chr(place)))
    } | {_PRIVATE + ord(" "): " "}


_TABLES = {
    "symbol": _table(_SYMBOL),
    "wingdings": _table(_WINGDINGS),
    "wingdings 2": _table(_WINGDINGS_2),
    "wingdings 3": _table(_WINGDINGS_3),
    "webdings": _table(_WEBDINGS),
}


def has_signs(font: str) -> bool:
    return font.lower() in _TABLES


def as_shown(text: str, font: str, private_font: str = "") -> str:
    """Return what a font shows for a text. A slide may name another font for the private-use characters."""
    if has_signs(private_font):
        text = _PRIVATE_SIGNS.sub(lambda signs: as_shown(signs[0], private_font), text)
    return text.translate(_TABLES[font.lower()]) if has_signs(font) else text


def tick_box(is_ticked: bool) -> str:
    return f"{_TICKED if is_ticked else _EMPTY} "
