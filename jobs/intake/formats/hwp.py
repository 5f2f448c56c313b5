"""Hancom's binary format, HWP 5."""

import io
import zlib

import olefile

from jobs.intake.content import DAMAGED, LOCKED, Content, Omitted, Unreadable
from jobs.intake.formats import hwpx
from jobs.intake.limits import UnpackBudget

_COMPRESSED, _PASSWORD, _FOR_DISTRIBUTION = 1, 2, 4  # bits of the header's flags
_NO_LIBRARY = (
    "HWP 5 is not read on this machine: its library, unhwp, has no build for Arm Linux. Save it as HWPX or PDF."
)
_CHUNK_BYTES = 10_000_000


def read(data: bytes, budget: UnpackBudget) -> Content:
    if data.startswith(b"PK"):  # renamed, for a web form that takes only .hwp
        return hwpx.read(data, budget)
    if data.startswith((b"HWP Document File V", b"<?xml", b"\xef\xbb\xbf<?xml")):
        raise Unreadable("It is in HWP 3 or HWPML, which are not read. Save it as HWPX.")
    file = olefile.OleFileIO(io.BytesIO(data), raise_defects=olefile.DEFECT_INCORRECT)
    flags = file.openstream("FileHeader").read()[36]
    if flags & _PASSWORD:
        raise Unreadable(LOCKED)
    if flags & _FOR_DISTRIBUTION:
        raise Unreadable("It is a copy-protected document for distribution. Ask for a plain copy, or a PDF.")
    if flags & _COMPRESSED:
        for path in file.listdir():
            if path[0] in ("DocInfo", "BodyText"):
                _charge(file.openstream(path).read(), budget)
    try:
        import unhwp
    except (ImportError, OSError) as error:
        raise Unreadable(_NO_LIBRARY) from error
    with unhwp.parse_bytes(data) as document:
        return Content([document.text], omitted={Omitted.PICTURES} if file.exists("BinData") else ())


def _charge(packed: bytes, budget: UnpackBudget) -> None:
    """A stream does not state its unpacked size."""
    unpacker = zlib.decompressobj(wbits=-15)
    while not unpacker.eof:
        chunk = unpacker.decompress(packed, _CHUNK_BYTES)
        if not chunk and not unpacker.eof:
            raise Unreadable(DAMAGED)
        budget.unpack(len(chunk))
        packed = unpacker.unconsumed_tail
