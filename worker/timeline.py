"""Cuts a shift into stretches of about a minute, each with its tokens, temperature and clock speed."""

import time
from collections.abc import Collection

from jobs.settings import Settings
from jobs.store.records import Stretch, Work
from worker.host import sensors

_STRETCH_SECONDS = 60


class Timeline:
    def __init__(self, settings: Settings, cpus: Collection[int]) -> None:
        self.work = Work()  # the engine's, since the shift began
        self._hwmon_dir = settings.hwmon_dir
        self._cpus = cpus
        self._since = time.time()
        self._stored = Work()

    def due(self, now: float, is_last: bool) -> Stretch | None:
        work = self.work - self._stored
        if not (work.prompt_tokens or work.decoded_tokens) or not (is_last or now - self._since >= _STRETCH_SECONDS):
            return None
        return Stretch(
            self._since, now, work, sensors.temperature_celsius(self._hwmon_dir), sensors.clock_mhz(self._cpus)
        )

    def forget(self, stored: Stretch | None) -> None:
        if stored:
            self._since, self._stored = stored.until, self._stored + stored.work
