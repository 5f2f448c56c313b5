"""Finding damage in a packed file, without reading all of it at every start."""

import hashlib
import json
import math
import os
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from jobs.files import replacing
from worker.models.hub import OnProgress

BLOCK_BYTES = 2**22
STARTS_PER_ROUND = 32


def extend(checksums: list[int], offset: int, piece: bytes) -> None:
    """Add the piece at this offset of a file to the CRC-32s of the file's blocks."""
    rest = memoryview(piece)
    while rest:
        if offset % BLOCK_BYTES == 0:
            checksums.append(0)
        part = rest[: BLOCK_BYTES - offset % BLOCK_BYTES]
        checksums[-1] = zlib.crc32(part, checksums[-1])
        offset, rest = offset + len(part), rest[len(part) :]


def verify(
    path: Path, size: int, checksums: Sequence[int], home: Path, on_progress: OnProgress, whole: bool = False
) -> bool:
    """Return whether the first `size` bytes of the file match the checksums.

    A file that has been written or replaced since its last check is read in full. Of any other, only the next
    share is read, so that decay which leaves no trace in the inode is found within a round of starts.
    """
    # The record is kept in the home, as the model folder may be read-only.
    record = home / "model-checks" / hashlib.sha256(os.fsencode(path)).hexdigest()
    first, count = 0, len(checksums)
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            version = [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
            with suppress(OSError, ValueError, TypeError):
                checked_version, next_block = json.loads(record.read_bytes())
                if checked_version == version and not whole:
                    first, count = int(next_block), math.ceil(count / STARTS_PER_ROUND)
            for done in range(count):
                on_progress(f"Checking {path.name}", done * BLOCK_BYTES, count * BLOCK_BYTES)
                block = (first + done) % len(checksums)
                offset = file.seek(block * BLOCK_BYTES)
                if zlib.crc32(file.read(min(BLOCK_BYTES, size - offset))) != checksums[block]:
                    return False  # the record stays, so every later check begins with this share too
    except OSError:
        return False
    with suppress(OSError):  # on a full disk, the same is checked again next time
        record.parent.mkdir(exist_ok=True)
        with replacing(record) as out:  # A sibling that read half a record would check the whole file.
            json.dump([version, (first + count) % len(checksums)], out)
    return True
