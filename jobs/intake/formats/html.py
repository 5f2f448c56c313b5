"""What a reader of a web page reads: no scripts, styles or menus."""

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode

from jobs.intake.content import Content
from jobs.intake.formats.text import decode
from jobs.intake.limits import UnpackBudget

_UNSEEN = re.compile("script|style|template|iframe|noembed|noframes|select|datalist")
_PARAGRAPH = re.compile("title|p|h[1-6]|blockquote|pre|table|[uod]l|section|article|figure|hr")
_LINE = re.compile(
    "div|li|tr|d[td]|(fig)?caption|header|footer|main|aside|nav|address|form|fieldset|legend|details|summary|center"
    "|text(area)?"
)
_MENU_TAGS = ("nav", "header", "footer", "aside", "menu")
_MENU_ROLES = ("navigation", "menu", "menubar", "banner", "contentinfo", "search")
_MENU_NAMES = re.compile(r"(?<![a-z])(nav|navbar|navigation|menu|breadcrumbs?|sidebar|footer|toc|gnb|lnb)(?![a-z])")
_SPACES = re.compile(r"[ \t\r\n\f]+")


def read(data: bytes, budget: UnpackBudget) -> Content:
    return Content([to_text(decode(data))])


def to_text(html: str) -> str:
    root = LexborHTMLParser(html).root
    if root is None:
        return ""
    text = _layout(root, with_menus=False)
    return text if text.strip() else _layout(root, with_menus=True)


def _layout(root: LexborNode, with_menus: bool) -> str:
    pieces: list[str] = []
    gap = ""  # owed before the next words
    # A stack, as old pages never close their tags and nest thousands deep. A string is the gap after an element.
    pending: list[tuple[LexborNode | str, bool]] = [(root, False)]
    while pending:
        node, verbatim = pending.pop()
        if isinstance(node, str):
            gap = _wider(gap, node)
        elif node.is_text_node:
            before, words, after = _words(node.text_content or "", verbatim)
            gap = _wider(gap, before)
            if words:
                pieces += [gap, words]
                gap = after
        elif node.tag == "br":
            gap = "\n\n" if "\n" in gap else "\n"
        elif node.is_element_node and not _UNSEEN.fullmatch(node.tag or "") and (with_menus or not _is_menu(node)):
            around = _gap_around(node.tag or "")
            gap = _wider(gap, around)
            pending.append((around, verbatim))
            verbatim = verbatim or node.tag in ("pre", "textarea", "xmp")
            pending += [(child, verbatim) for child in reversed(list(node.iter(include_text=True)))]
    return "".join(pieces)


def _words(text: str, verbatim: bool) -> tuple[str, str, str]:
    """Between the gaps that it has before and after it."""
    if verbatim:
        return "", text, ""
    text = _SPACES.sub(" ", text)
    return " " if text.startswith(" ") else "", text.strip(" "), " " if text.endswith(" ") else ""


def _gap_around(tag: str) -> str:
    if tag in ("td", "th"):
        return " | "
    return "\n\n" if _PARAGRAPH.fullmatch(tag) else "\n" if _LINE.fullmatch(tag) else ""


def _wider(one: str, other: str) -> str:
    return max(one, other, key=("", " ", " | ", "\n", "\n\n").index)


def _is_menu(node: LexborNode) -> bool:
    """Marked as one, and mostly links: the mark alone is often on a restaurant's menu or an article's heading."""
    attributes = node.attributes
    names = f"{attributes.get('id') or ''} {attributes.get('class') or ''}".lower()
    marked = node.tag in _MENU_TAGS or attributes.get("role") in _MENU_ROLES or _MENU_NAMES.search(names)
    if not marked or node.tag in ("html", "body") or node.css_first("h1, main, article"):
        return False
    return 2 * sum(map(_length, node.css("a[href], script, style"))) >= _length(node)


def _length(node: LexborNode) -> int:
    return len("".join(node.text().split()))
