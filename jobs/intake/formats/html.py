"""Web pages and HTML mail as a browser shows them: without scripts, styles, hidden text or menus."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from jobs.intake.content import Content, Omitted, UnpackBudget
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
_LINE_START = re.compile(r"\n(?!\n)")
_MAX_QUOTE_DEPTH = 20  # Every line repeats its marks, so unclosed tags could multiply the text.
_LINKS_OF_A_SITE = 20  # an invoice, a letter or an export has fewer
_MIN_ARTICLE_SHARE = 0.1  # of a page's text; less is a list of links, or a wrong guess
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


def read(data: bytes, budget: UnpackBudget) -> Content:
    omitted: set[Omitted] = set()
    return Content([main_text(decode(data), omitted)], omitted=omitted)


def whole_text(html: str, omitted: set[Omitted]) -> str:
    """Return all the visible text of a mail, which has no menus around it. Quoted mail gets ">" marks."""
    root = _as_shown(html, omitted, is_mail=True).root
    return _layout(root, marks_quotes=True) if root else ""


def main_text(html: str, omitted: set[Omitted]) -> str:
    page = _as_shown(html, omitted)
    if page.root is None:
        return ""
    whole = _length(page.root)
    if len(page.css("a[href]")) >= _LINKS_OF_A_SITE:
        article = _article(page)
        if len("".join(article.split())) >= _MIN_ARTICLE_SHARE * whole:
            omitted.discard(Omitted.HIDDEN_TEXT)  # A site hides only its menus and dialogs.
            omitted.add(Omitted.CLUTTER)
            return article
    menus = list(filter(_is_menu, page.css(f"{', '.join(_MENU_TAGS)}, [role], [id], [class]")))
    if menus and max(map(_length, menus)) < whole:
        omitted.add(Omitted.CLUTTER)
        for menu in menus:
            menu.decompose(recursive=False)
    return _layout(page.root)


def _as_shown(html: str, omitted: set[Omitted], is_mail: bool = False) -> LexborHTMLParser:
    """Parse the page, remove what is hidden, and spell out superscripts, ruby and form controls."""
    page = LexborHTMLParser(html)
    for node in _remove_unseen(page, omitted):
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


def _layout(root: LexborNode, marks_quotes: bool = False) -> str:
    pieces: list[str] = []
    gap = ""  # It is written only when more words follow.
    # Old pages nest too deep for recursion, as they never close their tags. A string is the gap after an element.
    pending: list[tuple[LexborNode | str, bool, int]] = [(root, False, 0)]
    while pending:
        node, verbatim, depth = pending.pop()
        if isinstance(node, str):
            gap = _wider_gap(gap, node)
        elif node.is_text_node:
            before, words, after = _words(node.text_content or "", verbatim)
            gap = _wider_gap(gap, before)
            if words:
                piece = gap + words
                pieces.append(_LINE_START.sub(f"\n{'>' * depth} ", piece) if depth else piece)
                gap = after
        elif node.tag == "br":
            gap = "\n\n" if "\n" in gap else "\n"
        elif node.is_element_node:
            around = _gap_around(node.tag or "")
            gap = _wider_gap(gap, around)
            pending.append((around, verbatim, depth))
            verbatim = verbatim or node.tag in ("pre", "textarea", "xmp")
            depth = min(depth + (marks_quotes and _is_quoted_mail(node)), _MAX_QUOTE_DEPTH)
            pending += [(child, verbatim, depth) for child in reversed(list(node.iter(include_text=True)))]
    return "".join(pieces)


def _is_quoted_mail(node: LexborNode) -> bool:
    """Tell a quoted mail from other block quotes, which mail programs also use to indent the writer's own words."""
    if node.tag != "blockquote":
        return False
    return (node.attrs.get("type") or "").lower() == "cite" or "_quote" in (node.attrs.get("class") or "")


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
    return 2 * sum(map(_length, node.css("a[href]"))) >= _length(node) > 0


def _remove_unseen(page: LexborHTMLParser, omitted: set[Omitted]) -> list[LexborNode]:
    """Remove hidden and struck-out elements, and return the superscript elements, which the same styles identify."""
    styles = _styles(page)
    is_scripted = bool(page.css_first("script"))
    is_plain = not _has_backgrounds(page, styles)
    page.strip_tags(["script", "style", "template", "iframe", "noembed", "noframes", "datalist", "rp"])
    page_length = _length(page.root)
    removed = {node.mem_id: (node, Omitted.STRUCK) for node in page.css("del, s, strike")}
    for node, style in styles:
        if node.tag in ("html", "body"):
            continue
        if _STRUCK.search(style):
            removed[node.mem_id] = node, Omitted.STRUCK
        # A page that hides most of itself does so until its script has run.
        elif _is_hidden(node, style, is_plain) and not (is_scripted and 2 * _length(node) > page_length):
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


def _length(node: LexborNode | None) -> int:
    """Count the node's characters, other than spaces."""
    return len("".join(node.text().split())) if node else 0
