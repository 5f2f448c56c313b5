"""Finds the parts of a page or a mail that its styles hide or strike out."""

import re
from collections.abc import Iterator
from contextlib import suppress

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from jobs.intake.content import Omitted

_ZERO = r"(?:0*\.)?0+[a-z%]*\s*(?:[;!]|$)"
_HIDDEN = re.compile(
    r"(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*(?:hidden|collapse)|color\s*:\s*transparent"
    rf"|opacity\s*:\s*{_ZERO}|(?:left|top|text-indent)\s*:\s*-\d{{4,}})"
)
_ZERO_SIZE = re.compile(rf"(?<![\w-])(?:max-)?(?:height|width)\s*:\s*(?:{_ZERO}|1px)")
_CLIPPED = re.compile(r"overflow(?:-[xy])?\s*:\s*hidden")
_TINY = re.compile(rf"font-size\s*:\s*(?:{_ZERO}|[01](?:\.\d+)?p[xt])")
_SHOWN = re.compile(r"display\s*:\s*(?!none)\w|visibility\s*:\s*visible|opacity\s*:\s*(?:1|0?\.\d*[1-9])")
_STRUCK = re.compile(r"text-decoration[\w-]*\s*:[^;]*line-through")
_RAISED = re.compile(r"vertical-align\s*:\s*super")
_COLOUR = re.compile(r"(?<![\w-])color\s*:\s*([^;!]+)")
_BACKGROUND = re.compile(r"background(?:-color|-image)?\s*:\s*([^;!]+)")
_WHITE = re.compile(r"white|#fff|#ffffff|rgb\(255,255,255\)")
_CSS_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->", re.DOTALL)
_SCREENS = ("all", "screen")
_PREVIEW_LETTERS = 150  # Most automated mail hides a line for the inbox to show.
_MAX_RULES = 300  # each takes a pass over the page


def remove_unseen(page: LexborHTMLParser, omitted: set[Omitted]) -> list[LexborNode]:
    """Remove hidden and struck-out elements, and return the superscript elements, which the same styles identify."""
    styles = _styles(page)
    is_scripted = bool(page.css_first("script"))
    is_plain = not _has_backgrounds(page, styles)
    page.strip_tags(["script", "style", "template", "iframe", "noembed", "noframes", "datalist", "rp"])
    page_length = length(page.root)
    removed = {node.mem_id: (node, Omitted.STRUCK) for node in page.css("del, s, strike")}
    for node, style in styles:
        if node.tag in ("html", "body"):
            continue
        if _STRUCK.search(style):
            removed[node.mem_id] = node, Omitted.STRUCK
        # A page that hides most of itself does so until its script has run.
        elif _is_hidden(node, style, is_plain) and not (is_scripted and 2 * length(node) > page_length):
            removed[node.mem_id] = node, Omitted.HIDDEN_TEXT
    for node, why in removed.values():
        letters = sum(map(str.isalnum, node.text()))
        if letters:
            omitted.add(Omitted.HIDDEN_WORDS if why is Omitted.HIDDEN_TEXT and letters < _PREVIEW_LETTERS else why)
    raised = [*page.css("sup"), *(node for node, style in styles if _RAISED.search(style) and node.tag != "sup")]
    for node, _ in removed.values():
        node.decompose(recursive=False)
    return raised


def _styles(page: LexborHTMLParser) -> list[tuple[LexborNode, str]]:
    """Return each element that has a relevant style, with its cascaded declarations."""
    styled = {node.mem_id: (node, ["display:none"]) for node in page.css("[hidden]:not([hidden=until-found])")}
    sheets = (sheet for sheet in page.css("style") if (sheet.attrs.get("media") or "all").strip().lower() in _SCREENS)
    rules = [rule for sheet in sheets for rule in _rules(sheet.text())]
    patterns = (_HIDDEN, _CLIPPED, _TINY, _STRUCK, _RAISED)
    marking = [rule for rule in rules if any(kind.search(rule[1]) for kind in patterns)][:_MAX_RULES]
    for selector, declarations in marking:
        for node in _select(page, selector):
            styled.setdefault(node.mem_id, (node, []))[1].append(declarations)
    if styled:
        for selector, declarations in [rule for rule in rules if _SHOWN.search(rule[1])][:_MAX_RULES]:
            # A rule for all elements of a kind gives way to one for a class.
            for node in _select(page, selector) if re.search(r"[.#\[]", selector) else ():
                if node.mem_id in styled and declarations not in styled[node.mem_id][1]:
                    styled[node.mem_id][1].append(declarations)
    for node in page.css("[style], font[color]"):
        colour = f"color:{node.attrs['color']};" if node.attrs.get("color") else ""
        styled.setdefault(node.mem_id, (node, []))[1].append(f"{colour}{node.attrs.get('style') or ''}".lower())
    return [(node, _cascade(declarations)) for node, declarations in styled.values()]


def _cascade(blocks: list[str]) -> str:
    """Merge blocks of declarations, keeping the winning value of each property."""
    declarations = (declaration.partition(":") for block in blocks for declaration in block.split(";"))
    ordered = sorted(declarations, key=lambda declaration: "!important" in declaration[2])
    return ";".join(map(":".join, {name.strip(): value.strip() for name, _, value in ordered}.items()))


def _rules(sheet: str) -> Iterator[tuple[str, str]]:
    """Yield the rules that always apply. Those inside `@media` are for print or for phones."""
    depth, selector, before = 0, "", ""
    for piece in re.split(r"([{}])", _CSS_COMMENT.sub("", sheet)):
        if piece == "{":
            depth += 1
            selector = before.rpartition(";")[2].strip() if depth == 1 else ""
        elif piece == "}":
            if selector and not selector.startswith("@"):
                yield selector, before.lower()
            depth, selector = max(0, depth - 1), ""
        before = piece


def _select(page: LexborHTMLParser, selector: str) -> list[LexborNode]:
    with suppress(SelectolaxError):
        return page.css(selector)
    return []


def _is_hidden(node: LexborNode, style: str, is_plain: bool) -> bool:
    if _HIDDEN.search(style) or (_ZERO_SIZE.search(style) and _CLIPPED.search(style)):
        return True
    colour, background = _COLOUR.search(style), _BACKGROUND.search(style)
    page_colour = "white" if is_plain else None
    behind = _colour(background[1]) if background else page_colour
    is_unreadable = _TINY.search(style) or (colour and _colour(colour[1]) == behind)
    # Layouts set both on a wrapper, and set them back inside it.
    return bool(is_unreadable) and all(inner == node for inner in node.css("[style], [class], font, a"))


def _has_backgrounds(page: LexborHTMLParser, styles: list[tuple[LexborNode, str]]) -> bool:
    sheets = [*(sheet.text().lower() for sheet in page.css("style")), *(style for _, style in styles)]
    colours = [colour for sheet in sheets for colour in _BACKGROUND.findall(sheet)]
    colours += [node.attrs["bgcolor"] or "" for node in page.css("[bgcolor]")]
    is_unknown = page.css_first("link[rel~=stylesheet i], [background]")
    return bool(is_unknown) or any(_colour(colour) != "white" for colour in colours)


def _colour(value: str) -> str:
    value = "".join(value.lower().split())
    return "white" if _WHITE.fullmatch(value) else value


def length(node: LexborNode | None) -> int:
    """Count the node's characters, other than spaces."""
    return len("".join(node.text().split())) if node else 0
