"""A scan's pages. Its text is stored empty, and filled in when OCR has read the last of them."""

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from jobs.store.search import text_index
from jobs.store.search.words import terms_by_slice
from jobs.store.step_types import StepInput
from jobs.store.tables import pages, scan_notes, texts
from jobs.task.question import join_pages

#: Until the pages are joined, these noncharacters end a page that OCR is unsure of, and one that is bare paper.
UNSURE, BLANK = "\ufdd5", "\ufdd6"
_MOST_PAGES_NAMED = 10
_ADVICE = "If it is in another language, give --ocr-language."
_TEXT = select(texts.c.content).where(texts.c.digest == bindparam("digest"))


def stored_text(connection: Connection, digest: str) -> str:
    return str(connection.execute(_TEXT, {"digest": digest}).scalar_one())


def text_length(connection: Connection, digest: str) -> int:
    length = select(func.length(texts.c.content)).where(texts.c.digest == digest)
    return int(connection.execute(length).scalar_one())


def whole_text(connection: Connection, digest: str) -> StepInput:
    """Return the stored text, or else the numbers of the pages that OCR has yet to read."""
    text = stored_text(connection, digest)
    if text:
        return StepInput(text)
    unread = select(pages.c.number).where(pages.c.text_digest == digest, pages.c.content.is_(None))
    numbers = tuple(connection.scalars(unread.order_by(pages.c.number)))
    if numbers:
        return StepInput(unread_pages=numbers)
    return StepInput(stored_text(connection, digest))  # another job may have read the last page this instant


def picture(connection: Connection, digest: str, number: int) -> bytes | None:
    page = select(pages.c.picture).where(pages.c.text_digest == digest, pages.c.number == number)
    content: bytes | None = connection.scalar(page)
    return content


def save_page(connection: Connection, digest: str, number: int, text: str) -> None:
    # The lock makes the second of two steps that end together see both pages.
    connection.execute(select(texts.c.digest).where(texts.c.digest == digest).with_for_update(key_share=True))
    of_text = pages.c.text_digest == digest
    page = update(pages).where(of_text, pages.c.number == number, pages.c.content.is_(None))
    if not connection.execute(page.values(content=text, picture=None)).rowcount:
        return
    if connection.scalar(select(pages.c.number).where(of_text, pages.c.content.is_(None)).limit(1)) is None:
        in_order = select(*pages.c["number", "content"]).where(of_text).order_by(pages.c.number)
        read = {page.number: page.content for page in connection.execute(in_order)}
        numbers = range(1, max(read) + 1)  # a blank page has no row
        whole, starts = join_pages(read.get(n, "").rstrip(UNSURE + BLANK) for n in numbers)
        connection.execute(update(texts).where(texts.c.digest == digest).values(content=whole))
        if whole:
            text_index.add(connection, {digest: terms_by_slice(whole)})
            empty = _naming("OCR read nothing on", [n for n, content in read.items() if not content])
            unsure = _naming("OCR may have misread", [n for n, content in read.items() if content.endswith(UNSURE)])
            note = " ".join(filter(None, (empty, unsure, (empty or unsure) and _ADVICE)))
            connection.execute(insert(scan_notes).values(text_digest=digest, note=note, page_starts=starts))
        connection.execute(delete(pages).where(of_text))


def _naming(fault: str, numbers: list[int]) -> str:
    more = f" and {len(numbers) - _MOST_PAGES_NAMED} more" if len(numbers) > _MOST_PAGES_NAMED else ""
    return f"{fault} page {', '.join(map(str, numbers[:_MOST_PAGES_NAMED]))}{more}." if numbers else ""
