"""A model file's SHA-256, computed once for each version of the file."""

import contextlib
import hashlib
import os
from pathlib import Path

from worker.models.hub import OnProgress
from worker.models.library import shard_files

_CHUNK_BYTES = 2**24
_HEX_DIGITS = 64


def model_digest(path: Path, home: Path, on_progress: OnProgress) -> str:
    """Of all the shards, in order."""
    files = {file.resolve(): file.stat() for file in shard_files(path)}
    version = repr([(os.fsencode(file), s.st_ino, s.st_size, s.st_ctime_ns) for file, s in files.items()])
    note = home / "model-digests" / hashlib.sha256(version.encode()).hexdigest()
    with contextlib.suppress(FileNotFoundError):
        if len(known := note.read_text()) == _HEX_DIGITS:
            return known
    digest, done, total = hashlib.sha256(), 0, sum(status.st_size for status in files.values())
    for file in files:
        with file.open("rb") as opened:
            while chunk := opened.read(_CHUNK_BYTES):
                digest.update(chunk)
                done += len(chunk)
                on_progress(f"Fingerprinting {path.name}", done, total)
    with contextlib.suppress(OSError):  # on a full disk it is computed again next time
        note.parent.mkdir(exist_ok=True)
        note.write_text(digest.hexdigest())
    return digest.hexdigest()
