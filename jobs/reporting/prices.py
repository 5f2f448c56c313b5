"""From energy and time to money."""

from dataclasses import dataclass
from typing import Self

from jobs.settings import Settings

JOULES_PER_KWH = 3.6e6


@dataclass(frozen=True)
class Prices:
    per_kwh: float | None = None
    per_hour: float | None = None  # of one machine
    currency: str = "$"

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.price_per_kwh, settings.price_per_hour, settings.currency)

    def cost(self, joules: float, machine_seconds: float) -> float | None:
        """The two prices add up. None with neither."""
        if self.per_kwh is None and self.per_hour is None:
            return None
        return (self.per_kwh or 0) * joules / JOULES_PER_KWH + (self.per_hour or 0) * machine_seconds / 3600


def per_million(cost: float | None, tokens: int) -> float | None:
    return 1e6 * cost / tokens if cost is not None and tokens else None
