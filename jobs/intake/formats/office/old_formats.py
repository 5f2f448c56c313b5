"""The formats of the 1990s, which only LibreOffice reads well. It converts them where it is installed."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jobs.intake.content import LOCKED, Unreadable, check_size
from jobs.intake.formats.office.binary import SIGNATURE, streams_of


@dataclass(frozen=True)
class OldFormat:
    name: str
    suffix: str
    successor: str


_WORD_6 = OldFormat("Word 6 or 95", "doc", "docx")
_WORD_PERFECT = OldFormat("WordPerfect", "wpd", "docx")
_BY_START = {
    (b"\xffWPC",): _WORD_PERFECT,
    (b"\x9b\xa5\x21\0", b"\xdb\xa5\x2d\0"): OldFormat("Word 1 or 2", "doc", "docx"),
    (b"\x31\xbe\0\0", b"\x32\xbe\0\0"): OldFormat("Write or Word for DOS", "wri", "docx"),
    (b"\xfe\x37\0\x1c", b"\xfe\x37\0\x23"): OldFormat("Word 4 or 5 for the Macintosh", "doc", "docx"),
    (b"\x09\0\4\0", b"\x09\2\6\0", b"\x09\4\6\0"): OldFormat("Excel 2, 3 or 4", "xls", "xlsx"),
}
_WORKS = OldFormat("Microsoft Works", "wps", "docx")
_BY_STREAM = {"PerfectOffice_MAIN": _WORD_PERFECT, "MN0": _WORKS}
_WORD_6_VERSIONS, _ENCRYPTED = range(101, 106), 1
# The converter needs files. These are in memory, so that no copy of a document reaches a disk.
_MEMORY_FOLDER = "/dev/shm"
_SECONDS = 120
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
    with suppress(OSError), tempfile.TemporaryDirectory(dir=_MEMORY_FOLDER, prefix="nightmill-") as name:
        source, profile = Path(name, f"old.{kind.suffix}"), Path(name, "profile")
        source.write_bytes(data)
        (profile / "user").mkdir(parents=True)
        (profile / "user" / "registrymodifications.xcu").write_text(_SETTINGS)
        options = [f"-env:UserInstallation={profile.as_uri()}", "--headless", "--convert-to", kind.successor]
        _run([program, *options, source.name], name)
        result = source.with_suffix(f".{kind.successor}")
        check_size(result.stat().st_size)
        return result.read_bytes()
    raise Unreadable(f"{reason}, and LibreOffice could not convert it. {advice}.")


def _run(command: list[str], folder: str) -> None:
    """Run the converter in a process group of its own, as it starts children that must not outlive it."""
    quiet, variables = subprocess.DEVNULL, os.environ | {"TMPDIR": folder, "HOME": folder}
    with subprocess.Popen(
        command, cwd=folder, env=variables, stdin=quiet, stdout=quiet, stderr=quiet, process_group=0
    ) as process:
        try:
            process.wait(_SECONDS)
        except subprocess.TimeoutExpired as error:
            raise TimeoutError from error
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
