"""The patches to Office's binary formats, and the OLE container in which they are handed to anydoc.

Each patch has a comment, "anydoc fault:", and can go when that fault is fixed. `container_of` goes with the last.
"""

import io
import struct
from collections.abc import Mapping

SIGNATURE = bytes.fromhex("d0cf11e0a1b11ae1")
_SECTOR_BYTES = 4096  # also the least size of a stream, so that none needs the table of small sectors
_PER_SECTOR = _SECTOR_BYTES // 4
_TABLES_IN_HEADER = 109
_END, _FREE, _TABLE = 0xFFFFFFFE, 0xFFFFFFFF, 0xFFFFFFFD
_STREAM, _ROOT = 2, 5


def streams_of(data: bytes, *wanted: str, most_bytes: int = -1, is_strict: bool = False) -> dict[str, bytes]:
    """Return those of the wanted top-level streams that exist. A storage with content counts as an empty stream."""
    import olefile

    file = olefile.OleFileIO(io.BytesIO(data), olefile.DEFECT_INCORRECT if is_strict else olefile.DEFECT_FATAL)
    paths = {path[0].lower(): path for path in file.listdir()}
    present = ((name, paths[name.lower()]) for name in wanted if name.lower() in paths)
    return {name: file.openstream(path).read(most_bytes) if len(path) == 1 else b"" for name, path in present}


def container_of(streams: Mapping[str, bytes]) -> bytes:
    """Build an OLE file from the streams, padding them with zeros, which these formats allow."""
    names = sorted(streams, key=lambda name: (len(name), name.upper()))
    sectors: list[bytes] = []
    chain: list[int] = []

    def add(data: bytes) -> tuple[int, int]:
        first, count = len(chain), len(data) // _SECTOR_BYTES + 1
        sectors.append(data.ljust(count * _SECTOR_BYTES, b"\0"))
        chain.extend([*range(first + 1, first + count), _END])
        return first, count * _SECTOR_BYTES

    entries = [_entry("Root Entry", _ROOT, _FREE, 1, _END, 0)]
    for number, name in enumerate(names, 1):
        entries.append(_entry(name, _STREAM, number + 1 if number < len(names) else _FREE, _FREE, *add(streams[name])))
    directory, _ = add(b"".join(entries))
    tables = range(len(chain), len(chain) + len(chain) // (_PER_SECTOR - 1) + 1)
    header = SIGNATURE + struct.pack("<16x5H6x", 0x3E, 4, 0xFFFE, 12, 6)
    header += struct.pack("<9I", 1, len(tables), directory, 0, _SECTOR_BYTES, _END, 0, _END, 0)
    header += _numbers([*tables], _TABLES_IN_HEADER)
    table = _numbers(chain + [_TABLE] * len(tables), _PER_SECTOR * len(tables))
    return b"".join([header.ljust(_SECTOR_BYTES, b"\0"), *sectors, table])


def _entry(name: str, kind: int, following: int, child: int, start: int, size_bytes: int) -> bytes:
    spelled = f"{name}\0".encode("utf-16-le")
    return struct.pack("<64sHBBIII36xIQ", spelled, len(spelled), kind, 1, _FREE, following, child, start, size_bytes)


def _numbers(values: list[int], count: int) -> bytes:
    return struct.pack(f"<{count}I", *values, *[_FREE] * (count - len(values)))
