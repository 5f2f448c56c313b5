"""`nightmill extract`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit

from jobs.cli import options
from jobs.cli.terminal import say
from jobs.errors import NightmillError, UsageError
from jobs.intake.file_options import parse_columns
from jobs.intake.tables import NO_TABLE, is_table
from jobs.store.states import State
from jobs.task.question import join_pages

if TYPE_CHECKING:
    from jobs.intake.content import Extracted


def extract(
    file: Annotated[Path, Argument(metavar="FILE", help="The file to read.", parser=options.path)],
    ocr: bool = False,
    no_ocr: bool = False,
    ocr_language: str | None = None,
    rows: list[str] | None = None,
    id_column: str | None = None,
) -> None:
    """Print the text that the model would read, and that of any files inside."""
    from jobs.actions.submit import prepare_ocr
    from jobs.intake.pool import Extractors

    columns = parse_columns(rows, id_column)
    if columns and not is_table(file.name):
        raise UsageError.naming("{} is no table. " + NO_TABLE, file)
    language = prepare_ocr(*options.parse_ocr_flags(ocr, no_ocr, ocr_language))
    with Extractors(ocr=bool(language), columns=columns) as extractors:
        any_text = False
        for item in next(extractors.each([str(file.absolute())])):
            any_text |= _show(item, file, language, after_text=any_text)
    raise Exit(0 if any_text else 1)


def _show(item: "Extracted", file: Path, language: str, after_text: bool) -> bool:
    """Print a document's text, or the reason that it has none. Return whether it has any."""
    name = f"{file}/{item.member}" if item.member else file
    try:
        text, unsure = _text_of(item, language)
    except NightmillError as error:
        if item.member or item.state is State.FAILED or item.file_rows == 1:
            say(f"{name}: {error} {item.note or ''}".rstrip())
        return False
    if item.member:
        gap = "\n" if after_text else ""
        print(f"{gap}==> {item.member} <==")
    print(text, flush=True)
    if item.note:
        say(f"{name}: {item.note}")
    if unsure:
        say(f"{name}: OCR may have misread page {', '.join(map(str, unsure))}. Check --ocr-language.")
    return True


def _text_of(item: "Extracted", language: str) -> tuple[str, list[int]]:
    """Return the document's text, and the numbers of the pages that OCR is unsure of."""
    from jobs.intake.ocr import Recognition

    unsure = []

    def read(number: int, page: bytes) -> str:
        with closing(Recognition(page, language)) as recognition:
            words = recognition.text()
            if words and recognition.is_unsure():
                unsure.append(number)
            return words

    pages = (page if isinstance(page, str) else read(number, page) for number, page in enumerate(item.pages, 1))
    text = item.text or join_pages(pages)[0]
    if not text:
        raise NightmillError(item.error or "OCR found no text in it.")
    return text, unsure
