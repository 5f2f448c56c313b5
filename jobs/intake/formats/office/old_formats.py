"""The formats of the 1990s, which only LibreOffice reads well. It converts them where it is installed."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import IO

from jobs.intake.content import LOCKED, Unreadable, check_size
from jobs.intake.formats.office.binary import SIGNATURE, streams_of


@dataclass(frozen=True)
class OldFormat:
    name: str
    suffix: str
    successor: str
    import_filter: str  # Without one, LibreOffice reads a damaged file as plain text.


_WORD_6 = OldFormat("Word 6 or 95", "doc", "docx", "MS WinWord 6.0")
_WORD_PERFECT = OldFormat("WordPerfect", "wpd", "docx", "WordPerfect")
_BY_START = {
    (b"\xffWPC",): _WORD_PERFECT,
    (b"\x9b\xa5\x21\0", b"\xdb\xa5\x2d\0"): OldFormat("Word 1 or 2", "doc", "docx", "MS WinWord 5"),
    (b"\x31\xbe\0\0", b"\x32\xbe\0\0"): OldFormat("Write or Word for DOS", "wri", "docx", "MS_Write"),
    (b"\xfe\x37\0\x1c", b"\xfe\x37\0\x23"): OldFormat("Word 4 or 5 for the Macintosh", "doc", "docx", "Mac_Word"),
    (b"\x09\0\4\0", b"\x09\2\6\0", b"\x09\4\6\0"): OldFormat("Excel 2, 3 or 4", "xls", "xlsx", "MS Excel 4.0"),
}
_WORKS = OldFormat("Microsoft Works", "wps", "docx", "MS_Works")
_BY_STREAM = {"PerfectOffice_MAIN": _WORD_PERFECT, "MN0": _WORKS}
_WORD_6_VERSIONS, _ENCRYPTED = range(101, 106), 1
# The converter needs files. These are in memory, so that no copy of a document reaches a disk.
_MEMORY_FOLDER = "/dev/shm"
_SECONDS = 120
# The converter itself tells the guard its process group, so that there is no moment at which it runs unknown.
_ANNOUNCED = 'echo $$; exec "$@" >/dev/null'
# The second `read` returns when the pipe closes. A dying converter may add a file, so the removal is tried twice.
_GUARD = 'read group && { read _; kill -s KILL -- "-$group"; }; rm -rf "$1" || { sleep 1; rm -rf "$1"; }'
_SETTINGS = """<oor:items xmlns:oor="http://openoffice.org/2001/registry">
<item oor:path="/org.openoffice.Office.Common/Security/Scripting">
<prop oor:name="BlockUntrustedRefererLinks"><value>true</value></prop></item>
<item oor:path="/org.openoffice.Office.Common/Security/Scripting">
<prop oor:name="DisableMacrosExecution"><value>true</value></prop></item>
</oor:items>"""


def old_format(data: bytes) -> OldFormat | None:
    if not data.startswith(SIGNATURE):
        return next((kind for starts, kind in _BY_START.items() if data.startswith(starts)), None)
    streams = streams_of(data, "WordDocument", "PP40", "Header", "PowerPoint Document", *_BY_STREAM, most_bytes=12)
    if "PP40" in streams or {"Header", "PowerPoint Document"} <= streams.keys():
        raise Unreadable("It is in the format of PowerPoint 4 or 95, which is too old to be read. Save it as PPTX.")
    head = streams.get("WordDocument", b"")
    if int.from_bytes(head[2:4], "little") in _WORD_6_VERSIONS:
        if head[11] & _ENCRYPTED:
            raise Unreadable(LOCKED)
        return _WORD_6
    return next((kind for name, kind in _BY_STREAM.items() if name in streams), None)


def converted(data: bytes, kind: OldFormat) -> bytes:
    """Return the file in its successor's format."""
    reason, advice = f"It is in the old format of {kind.name}", f"Save it as {kind.successor.upper()}"
    program = shutil.which("soffice")
    if not os.access(_MEMORY_FOLDER, os.W_OK):
        raise Unreadable(f"{reason}, which is not read on this machine. {advice}.")
    if not program:
        raise Unreadable(f"{reason}, which is read only with LibreOffice. {advice}, or install LibreOffice.")
    with suppress(OSError, subprocess.TimeoutExpired), _guarded_folder() as (name, guard):
        source, profile = Path(name, f"old.{kind.suffix}"), Path(name, "profile")
        source.write_bytes(data)
        (profile / "user").mkdir(parents=True)
        (profile / "user" / "registrymodifications.xcu").write_text(_SETTINGS)
        options = [f"-env:UserInstallation={profile.as_uri()}", "--headless", f"--infilter={kind.import_filter}"]
        _run([program, *options, "--convert-to", kind.successor, source.name], name, guard)
        result = source.with_suffix(f".{kind.successor}")
        check_size(result.stat().st_size)
        return result.read_bytes()
    raise Unreadable(f"{reason}, and LibreOffice could not convert it. {advice}.")


@contextmanager
def _guarded_folder() -> Iterator[tuple[str, IO[bytes] | None]]:
    """Yield a folder and the pipe to its guard, which cleans up even if this process is killed."""
    with (
        tempfile.TemporaryDirectory(dir=_MEMORY_FOLDER, prefix="nightmill-") as name,
        subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "sh", name], stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True
        ) as guard,
    ):
        yield name, guard.stdin


def _run(command: list[str], folder: str, guard: IO[bytes] | None) -> None:
    """Run the converter in a process group of its own, as it starts children that must not outlive it."""
    subprocess.run(
        ["/bin/sh", "-c", _ANNOUNCED, "sh", *command],
        cwd=folder,
        env=os.environ | {"TMPDIR": folder, "HOME": folder},
        stdin=DEVNULL,
        stdout=guard,
        stderr=DEVNULL,
        process_group=0,
        timeout=_SECONDS,
        check=False,
    )
