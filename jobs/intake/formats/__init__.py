"""One module for each family of formats, each with `read(data, budget) -> Content`."""

import importlib
from collections.abc import Callable

from jobs.errors import first_line
from jobs.intake.content import Content, Unreadable
from jobs.intake.limits import UnpackBudget

_SUFFIXES = {
    "text": ".txt .text .md .markdown .rst .csv .tsv",
    "json": ".json .jsonl .ndjson",
    "html": ".html .htm .xhtml",
    "pdf": ".pdf",
    "office": ".docx .docm .doc .pptx .ppt .xlsx .xlsm .xls .odt .ods .odp .rtf .epub",
    "hwp": ".hwp",
    "hwpx": ".hwpx",
    "eml": ".eml",
    "msg": ".msg",
    "archive": ".zip",
    "image": ".png .jpg .jpeg .tif .tiff .bmp .gif .webp",
}
_MODULES = {suffix: module for module, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


def format_of(name: str) -> str | None:
    return _MODULES.get(name[name.rfind(".") :].lower()) if "." in name else None


def reader(module: str) -> Callable[[bytes, UnpackBudget], Content]:
    """Imported on first use: a folder of text files should not wait for a PDF library."""
    try:
        read: Callable[[bytes, UnpackBudget], Content] = importlib.import_module(f"{__name__}.{module}").read
    except (ImportError, OSError) as error:
        raise Unreadable(f"Its reader does not load on this machine ({first_line(error)}). Convert it.") from error
    return read
