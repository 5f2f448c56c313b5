"""A web page saved as one file, which is a mail in all but name. Word and Excel export these too."""

from jobs.intake.content import DAMAGED, Content, Omitted, UnpackBudget, Unreadable
from jobs.intake.formats.eml import parse, text_of
from jobs.intake.formats.html import main_text


def read(data: bytes, budget: UnpackBudget) -> Content:
    # The first is the page. Any others are its frames, or a workbook's sheets.
    pages = [text_of(part) for part in parse(data).walk() if part.get_content_type() == "text/html"]
    if not pages:
        raise Unreadable(DAMAGED)
    omitted: set[Omitted] = set()
    return Content(["\n\n".join(main_text(page, omitted) for page in pages)], omitted=omitted)
