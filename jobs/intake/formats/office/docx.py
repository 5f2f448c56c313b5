"""Word's XML format."""

import copy
import re
from collections.abc import Iterator

from lxml import etree

from jobs.intake.content import Omitted, UnpackBudget, Unreadable
from jobs.intake.formats import office
from jobs.intake.formats.office import symbols
from jobs.intake.formats.office.drawingml import note_pictures
from jobs.intake.formats.office.model import FOOTER, HEADER, convert
from jobs.intake.formats.office.package import Element, Package, attribute, is_on, local_name, new_element, remove
from jobs.intake.normalize import LOWER, RAISE

_MISREAD = re.compile(
    rb":(?:noBreakHyphen|sym|ruby|checkBox|ddList|vanish|vertAlign|rStyle|altChunk|textpath|delText"
    rb"|(?:head|foot)erReference|sdt|customXml)\b"
)


def text_of(data: bytes, omitted: set[Omitted]) -> str:
    package = Package(data)
    main = package.main_part("word/document.xml")
    related = list(package.related(main))
    parts = {kind: name for _, kind, name in related}
    if b":t>" in package.read(parts.get("comments", "")):
        omitted.add(Omitted.COMMENTS)
    styles = parts.get("styles", "")
    has_hiding_styles = b":vanish" in package.read(styles)
    fonts = _fonts_of_styles(package.tree(styles)) if symbols.FONT_NAME.search(package.read(styles)) else {}
    has_sign_styles = any(map(symbols.has_signs, fonts.values()))
    for name in (main, parts.get("footnotes", ""), parts.get("endnotes", "")):
        source = package.read(name)
        if b"blip" in source or b"imagedata" in source:  # A picture in a header or a footer is only stationery.
            note_pictures(package.tree(name), omitted)
        if (
            _MISREAD.search(source)
            or symbols.FONT_NAME.search(source)
            or (source and (has_hiding_styles or has_sign_styles))
        ):
            root = package.edit(name)
            body = root.find("{*}body")
            if name == main and body is not None:
                names = {key: name for key, _, name in related}
                _insert_chunks(body, package, names, omitted)
                _append_headers_and_footers(body, package, names, parts.get("settings", ""))
            _unwrap_rows_and_cells(root)
            _translate_signs(root, fonts if has_sign_styles else {})
            has_styles = has_hiding_styles or root.find(".//{*}rStyle") is not None
            _patch_runs(root, package.tree(styles if has_styles else ""), omitted)
            _remove_deleted_paragraphs(root, omitted)
    return convert(package.saved(), "docx", omitted)


def _insert_chunks(body: Element, package: Package, names: dict[str, str], omitted: set[Omitted]) -> None:
    """Insert the text of each altChunk, an embedded file that Word merges in when it opens the document."""
    for chunk in list(body.iter("{*}altChunk")):
        try:
            # Each is read once, and so the limit on unpacking holds for each.
            content = office.read(package.read(names.pop(attribute(chunk, "id"), "")), UnpackBudget())
        except Unreadable:
            omitted.add(Omitted.OBJECTS)
            continue
        omitted.update(content.omitted)
        for page in content.pages:
            chunk.addprevious(_paragraph(body, page if isinstance(page, str) else ""))


def _append_headers_and_footers(body: Element, package: Package, names: dict[str, str], settings: str) -> None:
    """Append the headers and footers in use. Those for first and even pages are stored even when turned off."""
    for reference in list(_margins_in_use(body, is_on(package.tree(settings).find("{*}evenAndOddHeaders")))):
        body.append(_paragraph(body, HEADER if local_name(reference) == "headerReference" else FOOTER))
        margin = package.tree(names.pop(attribute(reference, "id"), ""))
        # The first choice of a drawing names its namespace by a prefix, which a move would lose.
        for choice in margin.findall(".//{*}Choice"):
            if choice.getnext() is not None:
                remove(choice)
        body.extend(map(copy.deepcopy, margin))


def _margins_in_use(body: Element, has_even_pages: bool) -> Iterator[Element]:
    """Yield each reference that some section shows. A section inherits those that it does not state."""
    unshown: dict[tuple[str, bool, bool], Element] = {}
    for section in body.iter("{*}sectPr"):
        for reference in section.iterchildren("{*}headerReference", "{*}footerReference"):
            pages = attribute(reference, "type")
            unshown[local_name(reference), pages == "first", pages == "even"] = reference
        for kind, is_first, is_even in list(unshown):
            if (not is_first or is_on(section.find("{*}titlePg"))) and (not is_even or has_even_pages):
                yield unshown.pop((kind, is_first, is_even))


def _unwrap_rows_and_cells(root: Element) -> None:
    """Take rows and cells out of content controls and custom XML, inside which anydoc does not look for them."""
    for holder in root.iter("{*}tbl", "{*}tr"):
        wrappers = list(holder.iterchildren("{*}sdt", "{*}customXml"))
        for wrapper in wrappers:
            wrappers += wrapper.iterchildren("{*}sdt", "{*}sdtContent", "{*}customXml")
            wrapper.tag = "unwrapped"
    etree.strip_tags(root, "unwrapped")


def _font(props: Element | None) -> str:
    fonts = None if props is None else props.find("{*}rFonts")
    return attribute(fonts, "ascii") or attribute(fonts, "asciiTheme") or attribute(fonts, "hAnsi")


def _fonts_of_styles(styles: Element) -> dict[str, str]:
    fonts: dict[str, str] = {}
    for style in styles.iterfind("{*}style"):
        inherited = fonts.get(attribute(style.find("{*}basedOn"), "val"), "")
        fonts[attribute(style, "styleId")] = _font(style.find("{*}rPr")) or inherited
    return fonts


def _translate_signs(root: Element, by_style: dict[str, str]) -> None:
    if not by_style and not any(symbols.has_signs(name) for fonts in root.iter("{*}rFonts") for name in fonts.values()):
        return
    for run in root.iter("{*}r"):
        font = _font(run.find("{*}rPr"))
        if by_style and not font:
            styles = run.find("{*}rPr/{*}rStyle"), next(run.iterancestors("{*}p"), run).find("{*}pPr/{*}pStyle")
            font = next(filter(None, (by_style.get(attribute(style, "val")) for style in styles)), "")
        if symbols.has_signs(font):
            for text in run.iterfind("{*}t"):
                text.text = symbols.as_shown(text.text or "", font)


def _patch_runs(root: Element, styles: Element, omitted: set[Omitted]) -> None:
    by_style = {attribute(style, "styleId"): style.find("{*}rPr") for style in styles.iterfind("{*}style")}
    hiding = {key for key, props in by_style.items() if props is not None and is_on(props.find("{*}vanish"))}
    for style in [style for style in root.iterfind(".//{*}p/{*}pPr/{*}pStyle") if attribute(style, "val") in hiding]:
        for run in style.getparent().getparent().findall(".//{*}r"):
            if _words(run) and run.find("{*}rPr/{*}vanish") is None:
                omitted.add(Omitted.HIDDEN_TEXT)
                remove(run)
    for props in {mark.getparent() for mark in root.iter("{*}vanish", "{*}vertAlign", "{*}rStyle")}:
        run, inherited = props.getparent(), by_style.get(attribute(props.find("{*}rStyle"), "val"))
        texts = [text for text in run.iterfind("{*}t") if text.text]
        if texts and is_on(_property("vanish", props, inherited)):
            omitted.add(Omitted.HIDDEN_TEXT)
            remove(run)
        elif attribute(_property("vertAlign", props, inherited), "val") == "superscript":
            for text in texts:
                text.text = f"{RAISE}{text.text}{LOWER}"
    for holder, text in list(_unread_marks(root)):
        if local_name(holder.getparent()) == "r":
            holder.addprevious(_text(holder.getparent(), text))


def _remove_deleted_paragraphs(root: Element, omitted: set[Omitted]) -> None:
    """Remove deleted paragraphs, which would keep their list numbers and shift those of later items."""
    if root.find(".//{*}delText") is not None:
        omitted.add(Omitted.STRUCK)
    for mark in root.findall(".//{*}p/{*}pPr/{*}rPr/{*}del"):
        paragraph = next(mark.iterancestors("{*}p"))
        if {local_name(child) for child in paragraph} <= {"pPr", "del", "bookmarkStart", "bookmarkEnd", "proofErr"}:
            remove(paragraph)


def _unread_marks(root: Element) -> Iterator[tuple[Element, str]]:
    """Yield each element that shows as text but is not stored as text, with that text."""
    for mark in root.iter("{*}noBreakHyphen", "{*}sym", "{*}ruby", "{*}checkBox", "{*}ddList", "{*}textpath"):
        match local_name(mark):
            case "noBreakHyphen":
                yield mark, "-"
            case "sym":
                font, sign = attribute(mark, "font"), chr(int(attribute(mark, "char", "20"), 16))
                is_unknown = "\ue000" <= sign <= "\uf8ff" and not symbols.has_signs(font)
                yield mark, " " if is_unknown else symbols.as_shown(sign, font)
            case "ruby":
                yield mark, f"{_words(mark.find('{*}rubyBase'))}({_words(mark.find('{*}rt'))})"
            case "checkBox":
                state = mark.find("{*}checked")
                is_ticked = is_on(mark.find("{*}default") if state is None else state)
                yield mark.getparent().getparent(), symbols.tick_box(is_ticked)
            case "ddList":
                entries, chosen = mark.findall("{*}listEntry"), int(attribute(mark.find("{*}result"), "val", "0"))
                yield mark.getparent().getparent(), "".join(attribute(e, "val") for e in entries[chosen : chosen + 1])
            case "textpath" if mark.get("string"):  # WordArt, and a watermark such as DRAFT
                yield next(mark.iterancestors("{*}pict"), mark), f"{mark.get('string')} "


def _property(name: str, props: Element, inherited: Element | None) -> Element | None:
    direct = props.find(f"{{*}}{name}")
    return inherited.find(f"{{*}}{name}") if direct is None and inherited is not None else direct


def _words(element: Element | None) -> str:
    return "" if element is None else "".join(text.text or "" for text in element.iter("{*}t"))


def _text(beside: Element, words: str) -> Element:
    text = new_element(beside, "t")
    text.text = re.sub(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]", "", words)  # XML cannot hold these characters.
    return text


def _paragraph(beside: Element, words: str) -> Element:
    paragraph, run = new_element(beside, "p"), new_element(beside, "r")
    paragraph.append(run)
    for line in words.splitlines():
        run.extend([_text(beside, line), new_element(beside, "br")])
    return paragraph
