"""Child processes for work on files that cannot be trusted: limited, silent, and never outliving their parent."""

import fcntl
import os
import resource
import select
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from jobs.intake.content import MAX_MEMORY_BYTES

_ONE_THREAD = {"OMP_THREAD_LIMIT": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Confined:
    """A child process that runs `module`, which must call `confine` before all else."""

    def __init__(self, module: str, arguments: Sequence[str], stdin: int, stdout: int) -> None:
        watched, held = os.pipe()
        self._lifeline = os.fdopen(held, "wb")
        try:
            self.process = subprocess.Popen(
                # -P keeps the working directory, where a user's jobs.py may lie, off the import path.
                [sys.executable, "-Pm", module, str(watched), *arguments],
                stdin=stdin,
                stdout=stdout,
                stderr=subprocess.DEVNULL,
                pass_fds=[watched],
                env=os.environ | _ONE_THREAD,
            )
        except BaseException:
            self._lifeline.close()  # which ends a process that had started by the time of a Ctrl-C
            raise
        finally:
            os.close(watched)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self._lifeline.close()


def memory_file(data: bytes = b"") -> BinaryIO:
    """Return a file in memory. Unlike a pipe it never blocks its writer, and it leaves nothing on disk."""
    file = os.fdopen(os.memfd_create("page"), "w+b")
    file.write(data)
    file.seek(0)
    return file


def confine() -> list[str]:
    """Limit this child process, and return its arguments. The limits hold across an exec."""
    # Ctrl-C and systemd signal the whole group. The parent decides what stops, or the file would get the blame.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    _die_with_parent(int(sys.argv[1]))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold the document
    with suppress(ValueError):  # a lower limit is in force
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    return sys.argv[2:]


def _die_with_parent(lifeline: int) -> None:
    """Have the kernel kill this process when the pipe's other end closes, even if it is stuck in C.

    PR_SET_PDEATHSIG would fire as soon as the thread that started this process ended.
    """
    if sys.platform == "linux":
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    closed = select.poll()
    closed.register(lifeline)
    if closed.poll(0):
        sys.exit(1)
