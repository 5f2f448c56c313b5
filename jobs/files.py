"""Writing files whole, and naming what is wrong with a disk."""

import errno
import os
import secrets
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

FULL = (errno.ENOSPC, errno.EDQUOT)
_ACL = "system.posix_acl_access"
_PROBE_BYTES = 2**16  # more than a transaction of a worker adds


@contextmanager
def replacing(file: Path, mode: str = "w") -> Iterator[Any]:
    """Open a draft that takes the file's place once it is whole. A new file is private to its owner."""
    text: dict[str, Any] = {} if "b" in mode else {"encoding": "utf-8", "newline": ""}
    target = Path(os.path.realpath(file))
    draft = target.with_name(draft_name())
    try:
        if is_stream(file):
            with open(file, mode, opener=_open_private, **text) as out:
                yield out
            return
        with open(draft, mode.replace("w", "x"), opener=_open_private, **text) as out:
            _inherit(target, out.fileno())
            yield out
            out.flush()
            os.fsync(out.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            error.filename = str(file)
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def draft_name() -> str:
    """Return a hidden name, so that a submit of the folder skips a draft that a power failure has left."""
    return f".nightmill-{secrets.token_hex(6)}.draft"


def is_stream(file: Path) -> bool:
    """Return whether the file is a pipe, a device, or a descriptor that the shell has opened, such as /dev/stdout."""
    is_descriptor = str(file.absolute()).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    return is_descriptor or (file.exists() and not file.is_file())


def _inherit(old: Path, handle: int) -> None:
    """Give the draft the old file's owner, group and permissions. A write-protected file is not replaced."""
    if not old.exists():
        return
    os.close(os.open(old, os.O_WRONLY))
    status = old.stat()
    with suppress(OSError):  # only root may give a file away, and some shared drives have no permissions
        os.fchown(handle, -1, status.st_gid)
        os.fchown(handle, status.st_uid, -1)
    # With an access list, the group's bits are only its mask. Alone, they would let the whole group in.
    with suppress(OSError, AttributeError):
        os.setxattr(handle, _ACL, os.getxattr(old, _ACL))
    lost_bits = 0 if os.fstat(handle).st_gid == status.st_gid else stat.S_IRWXG & ~(status.st_mode << 3)
    with suppress(OSError):
        os.fchmod(handle, stat.S_IMODE(status.st_mode) & ~lost_bits)


def try_writing(folder: Path) -> OSError | None:
    """Return the error that writing in the folder gives, if any. Only a real write meets quotas and root's reserve."""
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            for _ in range(2):  # the write that fills a disk is cut short, and only the next one fails
                probe.write(bytes(_PROBE_BYTES))
    except OSError as error:
        error.filename = str(folder)
        return error
    return None


def describe_fault(error: OSError) -> str:
    """Describe a file system error in a sentence that lacks its full stop."""
    path = os.fsdecode(error.filename) if isinstance(error.filename, str | bytes | Path) else ""
    if error.errno in FULL:
        full = "is full" if error.errno == errno.ENOSPC else "is full, as far as your quota goes"
        return f"The disk that holds {path or 'the output'} {full}"
    if error.errno == errno.EROFS and path:
        return f"The disk that holds {path} is read-only"
    if isinstance(error, PermissionError) and path and _is_read_only(Path(path)):
        return f"{path} is read-only{'' if Path(path).exists() else ', or its folder is'}: permission denied"
    return f"{path}: {error.strerror}" if path else str(error)


def _is_read_only(path: Path) -> bool:
    nearest = next(place for place in (path, *path.absolute().parents) if os.path.lexists(place))
    return os.access(nearest, os.R_OK) and not os.access(nearest, os.W_OK)
