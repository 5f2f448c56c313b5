"""Word, PowerPoint, Excel, OpenDocument, RTF and EPUB, each known by its content.

anydoc reads them all. It passes over some of what an author sees, such as headers, and reads some of what they do not,
such as deletions. So a module for each format first rewrites those parts into a form that anydoc reads rightly, and
has `text_of(data, omitted) -> str`.
"""

import importlib

import anydoc

from jobs.intake.content import DAMAGED, LOCKED, Content, Omitted, UnpackBudget, Unreadable
from jobs.intake.formats import reader
from jobs.intake.formats.archive import charge_package
from jobs.intake.formats.office.ole import SIGNATURE

_MODULES = {"odt": "odf", "ods": "odf", "odp": "odf"}  # the others have the name of their format


def read(data: bytes, budget: UnpackBudget) -> Content:
    charge_package(data, budget)
    kind: str | None = anydoc.format_from_bytes(data)
    if kind == "pdf" or not (kind or data.startswith((b"PK\3\4", SIGNATURE))):
        return reader("pdf.read" if kind else "office.exports.read")(data, budget)
    if kind == "xlsx" and data.startswith(SIGNATURE):
        kind = "xls"
    omitted: set[Omitted] = set()
    try:
        if kind is None:
            anydoc.to_document(data, "docx")  # a password hides the kind, and any kind's reader then says so
            kind = "docx"
        text = importlib.import_module(f"{__name__}.{_MODULES.get(kind, kind)}").text_of(data, omitted)
    except anydoc.EncryptedError as error:
        raise Unreadable(LOCKED) from error
    except anydoc.ResourceLimitError as error:
        raise Unreadable(f"It is past its reader's limit {error.limit}. Split it into smaller files.") from error
    except anydoc.ConvertError as error:
        raise Unreadable(DAMAGED) from error
    return Content([text], omitted=omitted)
