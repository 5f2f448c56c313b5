"""One module for each family of formats, each with `read(data, budget) -> Content`."""

import importlib
from types import ModuleType

from jobs.errors import first_line
from jobs.intake.content import Unreadable

_SUFFIXES = {
    "text": ".txt .text .md .markdown .rst .csv .tsv",
    "json": ".json .jsonl .ndjson",
    "html": ".html .htm .xhtml",
    "mht": ".mht .mhtml",
    "subtitles": ".srt .vtt",
    "pdf": ".pdf",
    "office": ".docx .docm .doc .pptx .ppt .xlsx .xlsm .xls .odt .ods .odp .rtf .epub",
    "hwp": ".hwp",
    "hwpx": ".hwpx",
    "eml": ".eml",
    "msg": ".msg",
    "tnef": ".tnef",
    "mbox": ".mbox .mbx",
    "archive": ".zip",
    "image": ".png .jpg .jpeg .tif .tiff .bmp .gif .webp",
}
#: These hold only other files. They also have `read_stream(stream, budget)`, so as not to be in memory whole.
CONTAINERS = ("archive", "mbox")
_MODULES = {suffix: module for module, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


def format_of(name: str) -> str | None:
    if name.lower().rpartition("/")[2] == "winmail.dat":
        return "tnef"
    return _MODULES.get(name[name.rfind(".") :].lower()) if "." in name else None


def reader(module: str) -> ModuleType:
    """Imported on first use: a folder of text files should not wait for a PDF library."""
    try:
        return importlib.import_module(f"{__name__}.{module}")
    except (ImportError, OSError) as error:
        raise Unreadable(f"Its reader does not load on this machine ({first_line(error)}). Convert it.") from error
