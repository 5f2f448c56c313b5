"""Word, PowerPoint, Excel, OpenDocument, RTF and EPUB, each recognized by its content.

anydoc reads them all, but skips some visible text, such as headers, and reads some invisible text, such as deletions.
So each format's module has a `text_of(data, omitted) -> str` that patches the file before anydoc reads it.
"""

import importlib

import anydoc

from jobs.intake.content import DAMAGED, LOCKED, Content, Omitted, UnpackBudget, Unreadable
from jobs.intake.formats import reader
from jobs.intake.formats.office.binary import SIGNATURE
from jobs.intake.formats.office.old_formats import converted, old_format
from jobs.intake.formats.office.opening import decrypted, regular

# The other formats' modules are named for them.
_MODULES = {"doc": "binary.doc", "ppt": "binary.ppt", "xls": "binary.xls"}
_MODULES |= {"odt": "odf", "ods": "odf", "odp": "odf"}


def read(data: bytes, budget: UnpackBudget) -> Content:
    if old := old_format(data):
        data = converted(data, old)
    try:
        return _read(regular(data, budget), budget)
    except anydoc.EncryptedError:
        data = decrypted(data)
    try:
        return _read(regular(data, budget), budget)
    except anydoc.EncryptedError as error:
        raise Unreadable(LOCKED) from error


def _read(data: bytes, budget: UnpackBudget) -> Content:
    kind: str | None = anydoc.format_from_bytes(data)
    if kind == "pdf" or not (kind or data.startswith((b"PK\3\4", SIGNATURE))):
        return reader("pdf.read" if kind else "office.exports.read")(data, budget)
    if kind == "xlsx" and data.startswith(SIGNATURE):
        kind = "xls"
    omitted: set[Omitted] = set()
    try:
        if kind is None:
            anydoc.to_document(data, "docx")  # A password hides the format, and any format's reader reports it.
            kind = "docx"
        text = importlib.import_module(f"{__name__}.{_MODULES.get(kind, kind)}").text_of(data, omitted)
    except anydoc.EncryptedError:
        raise
    except anydoc.ResourceLimitError as error:
        raise Unreadable(f"It is past its reader's limit {error.limit}. Split it into smaller files.") from error
    except anydoc.ConvertError as error:
        raise Unreadable(DAMAGED) from error
    return Content([text], omitted=omitted)
