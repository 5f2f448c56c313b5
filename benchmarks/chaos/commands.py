"""Commands that may fail or be killed."""

import random
import subprocess
from collections import defaultdict

from tests.support import forking
from tests.support.site import NIGHTMILL, Site


class Commands:
    def __init__(self, site: Site, chance: random.Random) -> None:
        self._site, self._chance = site, chance
        self._seconds = defaultdict[object, float](lambda: 1.0)  # about how long each command takes
        self.tracebacks: list[str] = []

    def run(self, *arguments: object, kill: bool = False) -> int | None:
        """Return the exit code, or None if the command was killed."""
        name = arguments[0]
        seconds = self._seconds[name] * self._chance.uniform(0.3, 1) if kill else 600
        command = [NIGHTMILL, *map(str, arguments)]
        try:
            done = forking.run(command, self._site.environment(), self._site.root, seconds)
        except subprocess.TimeoutExpired:
            if not kill:
                raise
            self._seconds[name] *= 1.2  # The kills must reach a command's writes, however busy the machine is.
            return None
        if kill:
            self._seconds[name] *= 0.6
        if "Traceback" in done.stderr:
            self.tracebacks.append(done.stderr)
        return int(done.returncode)
