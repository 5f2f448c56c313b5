"""Web pages and HTML mail, without scripts, styles, hidden text or menus."""

import base64
import re

from selectolax.lexbor import LexborHTMLParser, LexborNode

from jobs.intake.content import Content, Omitted, UnpackBudget
from jobs.intake.formats.hidden_html import length, remove_unseen
from jobs.intake.formats.picture_size import has_large_bitmap, is_stated_large
from jobs.intake.formats.text import decode
from jobs.intake.normalize import LOWER, RAISE

_PARAGRAPH = re.compile("title|p|h[1-6]|blockquote|pre|table|[uod]l|section|article|figure|hr")
_LINE = re.compile(
    "div|li|tr|d[td]|(fig)?caption|header|footer|main|aside|nav|address|form|fieldset|legend|details|summary|center"
    "|text(area)?"
)
_MENU_TAGS = ("nav", "header", "footer", "aside", "menu")
_MENU_ROLES = ("navigation", "menu", "menubar", "banner", "contentinfo", "search")
_MENU_NAMES = re.compile(r"(?<![a-z])(nav|navbar|navigation|menu|breadcrumbs?|sidebar|footer|toc|gnb|lnb)(?![a-z])")
_DECORATION_NAMES = re.compile("logo|icon|signature|avatar|spacer", re.IGNORECASE)
_SPACES = re.compile(r"[ \t\r\n\f]+")
_LINKS_OF_A_SITE = 20  # an invoice, a letter or an export has fewer
_MIN_ARTICLE_SHARE = 0.1  # of a page's text; less is a list of links, or a wrong guess


def read(data: bytes, budget: UnpackBudget) -> Content:
    omitted: set[Omitted] = set()
    return Content([main_text(decode(data), omitted)], omitted=omitted)


def whole_text(html: str, omitted: set[Omitted]) -> str:
    """Return all the visible text of a mail, which has no menus around it."""
    root = _as_shown(html, omitted, is_mail=True).root
    return _layout(root) if root else ""


def main_text(html: str, omitted: set[Omitted]) -> str:
    page = _as_shown(html, omitted)
    if page.root is None:
        return ""
    whole = length(page.root)
    if len(page.css("a[href]")) >= _LINKS_OF_A_SITE:
        article = _article(page)
        if len("".join(article.split())) >= _MIN_ARTICLE_SHARE * whole:
            omitted.discard(Omitted.HIDDEN_TEXT)  # what a site hides is its menus and dialogs
            omitted.add(Omitted.CLUTTER)
            return article
    menus = list(filter(_is_menu, page.css(f"{', '.join(_MENU_TAGS)}, [role], [id], [class]")))
    if menus and max(map(length, menus)) < whole:
        omitted.add(Omitted.CLUTTER)
        for menu in menus:
            menu.decompose(recursive=False)
    return _layout(page.root)


def _as_shown(html: str, omitted: set[Omitted], is_mail: bool = False) -> LexborHTMLParser:
    """Parse the page, remove what is hidden, and spell out superscripts, ruby and form controls."""
    page = LexborHTMLParser(html)
    for node in remove_unseen(page, omitted):
        _enclose(node, RAISE, LOWER)
    for node in page.css("rt"):
        _enclose(node, "(", ")")
    for node in page.css("input, select"):
        node.replace_with(_control_text(node))
    if any(_is_large(picture, is_mail) for picture in page.css("img, svg, canvas")):
        omitted.add(Omitted.PICTURES)
    return page


def _is_large(picture: LexborNode, is_mail: bool) -> bool:
    """Judge by the stated size, then by the pixels, then by the name. A mail measures the pictures that it carries."""
    attributes = {name: value or "" for name, value in picture.attributes.items()}
    stated = is_stated_large(attributes.get("width"), attributes.get("height"), attributes.get("style", ""))
    if stated is not None:
        return stated
    if inline := re.match(r"data:[^,]*;base64,((?:[A-Za-z0-9+/]{4})+)", attributes.get("src", "")):
        return has_large_bitmap(base64.b64decode(inline[1]))
    return not (is_mail or picture.tag == "svg" or _DECORATION_NAMES.search(" ".join(attributes.values())))


def _enclose(node: LexborNode, before: str, after: str) -> None:
    if node.parent and node.first_child and node.last_child:
        node.first_child.insert_before(before)
        node.last_child.insert_after(after)


def _control_text(control: LexborNode) -> str:
    if control.tag == "select":
        chosen = control.css_first("option[selected]")
        return f" {chosen.text()} " if chosen else ""
    kind = (control.attrs.get("type") or "text").lower()
    if kind in ("checkbox", "radio"):
        return " [x] " if "checked" in control.attrs else " [ ] "
    is_typed = kind not in ("hidden", "password", "submit", "button", "reset", "image", "search")
    return f" {control.attrs.get('value') or ''} " if is_typed else ""


def _article(page: LexborHTMLParser) -> str:
    from resiliparse.extract.html2text import extract_plain_text

    text = extract_plain_text(page.html or "", main_content=True, alt_texts=False, comments=False)
    title_node = page.css_first("head > title")
    title = " ".join(title_node.text().split()) if title_node else ""
    return f"{'' if text.startswith(title) else title}\n\n{text}".replace("\t\t", " | ")


def _layout(root: LexborNode) -> str:
    pieces: list[str] = []
    gap = ""  # owed before the next words
    # Old pages nest too deep for recursion, as they never close their tags. A string is the gap after an element.
    pending: list[tuple[LexborNode | str, bool]] = [(root, False)]
    while pending:
        node, verbatim = pending.pop()
        if isinstance(node, str):
            gap = _wider_gap(gap, node)
        elif node.is_text_node:
            before, words, after = _words(node.text_content or "", verbatim)
            gap = _wider_gap(gap, before)
            if words:
                pieces += [gap, words]
                gap = after
        elif node.tag == "br":
            gap = "\n\n" if "\n" in gap else "\n"
        elif node.is_element_node:
            around = _gap_around(node.tag or "")
            gap = _wider_gap(gap, around)
            pending.append((around, verbatim))
            verbatim = verbatim or node.tag in ("pre", "textarea", "xmp")
            pending += [(child, verbatim) for child in reversed(list(node.iter(include_text=True)))]
    return "".join(pieces)


def _words(text: str, verbatim: bool) -> tuple[str, str, str]:
    """Return the gap before a text node, its words, and the gap after it."""
    if verbatim:
        return "", text, ""
    text = _SPACES.sub(" ", text)
    return " " if text.startswith(" ") else "", text.strip(" "), " " if text.endswith(" ") else ""


def _gap_around(tag: str) -> str:
    if tag in ("td", "th"):
        return " | "
    return "\n\n" if _PARAGRAPH.fullmatch(tag) else "\n" if _LINE.fullmatch(tag) else ""


def _wider_gap(gap: str, other: str) -> str:
    return max(gap, other, key=("", " ", " | ", "\n", "\n\n").index)


def _is_menu(node: LexborNode) -> bool:
    """Return whether the node is marked as a menu and is mostly links. A restaurant's menu may have the mark too."""
    attributes = node.attributes
    names = f"{attributes.get('id') or ''} {attributes.get('class') or ''}".lower()
    marked = node.tag in _MENU_TAGS or attributes.get("role") in _MENU_ROLES or _MENU_NAMES.search(names)
    if not marked or node.tag in ("html", "body") or node.css_first("h1, main, article"):
        return False
    return 2 * sum(map(length, node.css("a[href]"))) >= length(node) > 0
