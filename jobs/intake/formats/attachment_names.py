"""Names an attachment so that its suffix tells its format, which the sender's name for it need not."""

import io
import mimetypes
import re
import zipfile
from collections.abc import Callable
from contextlib import suppress

import olefile

from jobs.intake.formats import format_of

_HEAD_BYTES = 1024
# "Invoice no. 2041" and "Minutes 4.3.2027" have no suffix, whatever follows their dots.
_SUFFIX = re.compile(r"\.(?!\d+$)[a-z\d]{1,8}$", re.IGNORECASE)
_SIGNATURES = {
    ".pdf": rb"\s*%PDF-",
    ".rtf": rb"\{\\rtf",
    ".png": rb"\x89PNG",
    ".jpg": rb"\xff\xd8\xff",
    ".gif": rb"GIF8[79]a",
    ".tif": rb"II\*\0|MM\0\*",
    ".webp": rb"(?s)RIFF....WEBP",
    ".tnef": rb"\x78\x9f\x3e\x22",
}
_TEXT_STARTS = {
    ".html": rb"(?is)(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html)",
    ".xml": rb"<\?xml",
    ".eml": rb"(?i)(?:Received|Return-Path|Delivered-To|MIME-Version|Message-ID):",
}
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_ZIP_FOLDERS = {"word": ".docx", "xl": ".xlsx", "ppt": ".pptx"}
_ZIP_TYPES = {
    b"application/vnd.oasis.opendocument.text": ".odt",
    b"application/vnd.oasis.opendocument.spreadsheet": ".ods",
    b"application/vnd.oasis.opendocument.presentation": ".odp",
    b"application/epub+zip": ".epub",
    b"application/hwp+zip": ".hwpx",
}
_OLE_STREAMS = {
    "WordDocument": ".doc",
    "Workbook": ".xls",
    "PowerPoint Document": ".ppt",
    "EncryptedPackage": ".docx",
    "FileHeader": ".hwp",
    "__properties_version1.0": ".msg",
}
# Python lacks these types, or gives them other suffixes on some systems.
_DECLARED = {"application/xml": ".xml", "text/markdown": ".md", "application/mbox": ".mbox"}
_DECLARED |= {"application/octet-stream": ""}


def file_name(name: str) -> str:
    """Replace the slashes in an attachment's name, which may be a subject or a Windows path."""
    return name.strip().replace("/", "_").replace("\\", "_")


def with_suffix(name: str, declared_type: str, load: Callable[[], bytes]) -> str:
    """Return the name, with the suffix of its content or its declared type if it has none that is read."""
    name = name or "attachment"
    if format_of(name):
        return name
    data = load()
    declared_type = declared_type.partition(";")[0].strip().lower()
    declared = _DECLARED.get(declared_type, mimetypes.guess_extension(declared_type) or "")
    suffix = _by_signature(data) or (declared if format_of(declared) else "")
    # Many kinds of file that are no documents are text or ZIP inside, and a suffix or a type tells those apart.
    if not suffix and not _SUFFIX.search(name):
        suffix = declared or _by_look(data[:_HEAD_BYTES])
    return name if name.lower().endswith(suffix) else name + suffix


def _by_signature(data: bytes) -> str:
    with suppress(Exception):  # A damaged attachment must not fail its mail, and parsers raise anything.
        if data.startswith(b"PK\3\4"):
            return _of_package(zipfile.ZipFile(io.BytesIO(data)))
        if data.startswith(olefile.MAGIC):
            file = olefile.OleFileIO(io.BytesIO(data))
            return next((suffix for stream, suffix in _OLE_STREAMS.items() if file.exists(stream)), "")
    return _first_match(_SIGNATURES, data[:_HEAD_BYTES])


def _of_package(package: zipfile.ZipFile) -> str:
    names = package.namelist()
    if "mimetype" in names:
        return _ZIP_TYPES.get(package.open("mimetype").read(_HEAD_BYTES).strip(), "")
    folders = {name.partition("/")[0] for name in names} if "[Content_Types].xml" in names else set()
    return next((suffix for folder, suffix in _ZIP_FOLDERS.items() if folder in folders), "")


def _by_look(head: bytes) -> str:
    if head.startswith(b"PK\3\4"):
        return ".zip"
    if not head or _CONTROL.search(head):
        return ""
    return _first_match(_TEXT_STARTS, head.removeprefix(b"\xef\xbb\xbf").lstrip()) or ".txt"


def _first_match(patterns: dict[str, bytes], head: bytes) -> str:
    return next((suffix for suffix, pattern in patterns.items() if re.match(pattern, head)), "")
