"""A real file system that is small enough to fill."""

import os
import subprocess
from contextlib import suppress


class SmallDisk:
    def __init__(self, folder, megabytes):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self._filler = folder, folder / ".filler"
        command = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode=711", "tmpfs", folder]
        if subprocess.run(command, capture_output=True).returncode:
            raise PermissionError("mounting a tmpfs takes root")

    def fill(self, leave_bytes=0):
        with self._filler.open("ab", buffering=0) as filler:
            with suppress(OSError):
                while True:
                    filler.write(bytes(2**20))
            filler.truncate(max(0, os.fstat(filler.fileno()).st_size - leave_bytes))

    def empty(self):
        self._filler.unlink()

    def make_read_only(self):
        subprocess.run(["mount", "-o", "remount,ro", self.folder], check=True)

    def close(self):
        subprocess.run(["umount", "--lazy", self.folder], check=True)
