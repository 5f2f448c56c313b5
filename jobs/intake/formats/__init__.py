"""The table of formats. Each has a function `(data, budget) -> Content` that reads it."""

import importlib
from collections.abc import Callable
from typing import Any, cast

from jobs.errors import first_line
from jobs.intake.content import Content, UnpackBudget, Unreadable

_SUFFIXES = {
    "text.read": ".txt .text .md .markdown .rst .csv .tsv",
    "text.read_json": ".json .jsonl .ndjson",
    "text.read_subtitles": ".srt .vtt",
    "html.read": ".html .htm .xhtml",
    "pdf.read": ".pdf",
    "invoice.read": ".xml",
    "office.read": ".docx .docm .dotx .dotm .doc .dot .pptx .pptm .ppsx .ppsm .potx .potm .ppt .pps .xlsx .xlsm .xltx "
    ".xltm .xls .xlt .odt .ods .odp .rtf .epub .wpd .wps .wri",
    "hancom.read_hwp": ".hwp",
    "hancom.read_hwpx": ".hwpx",
    "mail.read_eml": ".eml",
    "mail.read_mht": ".mht .mhtml",
    "mail.read_mbox": ".mbox .mbx",
    "outlook.read_msg": ".msg",
    "outlook.read_tnef": ".tnef",
    "archive.read": ".zip",
    "image.read": ".png .jpg .jpeg .tif .tiff .bmp .gif .webp",
}
#: These formats hold only other files. Their readers take a stream, so that the file is never in memory whole.
CONTAINERS = ("archive.read", "mail.read_mbox")
_READERS = {suffix: reader_name for reader_name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


def format_of(name: str) -> str | None:
    """Return the "module.function" that reads a file of this name, or None if there is none."""
    if name.lower().rpartition("/")[2] == "winmail.dat":
        return "outlook.read_tnef"
    return _READERS.get(name[name.rfind(".") :].lower()) if "." in name else None


def reader(name: str) -> Callable[[Any, UnpackBudget], Content]:
    """Import a reader on first use, so that a folder of text files does not wait for a PDF library."""
    module, _, function = name.rpartition(".")
    try:
        return cast(Callable[..., Content], getattr(importlib.import_module(f"{__name__}.{module}"), function))
    except (ImportError, OSError) as error:
        raise Unreadable(f"Its reader does not load on this machine ({first_line(error)}). Convert it.") from error
