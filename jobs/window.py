"""Times as people type them: a nightly window, a start time, a cut-off date."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from jobs.errors import UsageError

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_CLOCK = r"(\d{1,2})[:.](\d\d)"
_WINDOW = re.compile(rf"(?P<days>\D*?)\s*{_CLOCK}\s*[-–~]\s*{_CLOCK}(?:\s+(?P<zone>\S+))?")
_AGO = re.compile(r"(\d{1,5})\s*(h|hours?|d|days?|w|weeks?)", re.IGNORECASE)


@dataclass(frozen=True)
class Window:
    """The hours in which a worker works. A night belongs to the weekday on which it opens."""

    opens: time
    closes: time
    weekdays: frozenset[int]
    zone: tzinfo | None  # None is local time

    def next_opening(self, now: datetime) -> datetime | None:
        """Return when the window next opens, or None while it is open."""
        opens, _ = self.next_span(now)
        return opens if now < opens else None

    def last_span(self, now: datetime) -> tuple[datetime, datetime]:
        """Return the opening and closing of the last night that is over."""
        span = self.next_span(now - timedelta(days=16))
        while (following := self.next_span(span[1]))[1] <= now:
            span = following
        return span

    def next_span(self, now: datetime) -> tuple[datetime, datetime]:
        """Return the opening and closing of the night under way, or else of the next."""
        today = now.astimezone(self.zone).date()
        for day in (today + timedelta(days=offset) for offset in range(-1, 16)):
            opens = _instant(day, self.opens, self.zone)
            closes = _instant(day + timedelta(days=self.closes <= self.opens), self.closes, self.zone)
            if day.weekday() in self.weekdays and opens < closes and now < closes:
                return opens, closes
        raise AssertionError("a window opens within two weeks")


def _instant(day: date, clock: time, zone: tzinfo | None) -> datetime:
    """Convert a local time to UTC. A repeated time means its first pass, and a skipped one moves with the clocks."""
    return datetime.fromtimestamp(datetime.combine(day, clock, zone).timestamp(), UTC)


def parse_window(typed: str) -> Window:
    """Parse `[DAYS] HH:MM-HH:MM [ZONE]`, such as `Mon-Fri 22:00-06:00 Europe/Berlin`."""
    match = _WINDOW.fullmatch(typed.strip())
    if not match:
        raise UsageError(f"A window looks like 22:00-06:00 or 'Mon-Fri 22:00-06:00 Europe/Berlin', not {typed!r}.")
    opens, closes = _clock(match[2], match[3]), _clock(match[4], match[5])
    if opens == closes and match[4] != "24":
        raise UsageError(f"The window {typed!r} ends when it begins. For whole days, use 00:00-24:00.")
    return Window(opens, closes, _weekdays(match["days"]), _zone(match["zone"]))


def usable_windows(typed: Iterable[str | None]) -> list[Window]:
    """Parse workers' windows, leaving out any whose time zone this machine does not know."""
    windows = []
    for text in filter(None, typed):
        with suppress(UsageError):
            windows.append(parse_window(text))
    return windows


def parse_start(typed: str | datetime, now: datetime) -> datetime:
    """Parse an ISO date and time, or `HH:MM [ZONE]` for the next time that the clock shows it."""
    match = re.fullmatch(rf"{_CLOCK}(?:\s+(\S+))?", typed.strip()) if isinstance(typed, str) else None
    if not match:
        return _iso(typed, "{at} takes 22:00, '22:00 Asia/Seoul' or '2027-01-31 22:00'")
    clock, zone = _clock(match[1], match[2]), _zone(match[3])
    today = now.astimezone(zone).date()
    # Typed within the minute itself, it means now and not tomorrow.
    starts = (_instant(today + timedelta(days=offset), clock, zone) for offset in (0, 1))
    return next(start for start in starts if start + timedelta(minutes=1) > now)


def parse_since(typed: str | date | timedelta, now: datetime, option: str = "{modified_since}") -> datetime:
    """Parse an ISO date, with a time or without, or a span back from now such as `7d`."""
    if isinstance(typed, timedelta):
        return now - min(abs(typed), timedelta(days=99_999))
    if isinstance(typed, str) and (ago := _AGO.fullmatch(typed.strip())):
        return now - timedelta(hours=int(ago[1]) * {"h": 1, "d": 24, "w": 168}[ago[2][0].lower()])
    return _iso(typed, f"{option} takes 2027-01-31, '2027-01-31 18:00', 12h, 7d or 2w")


def _iso(typed: str | date, forms: str) -> datetime:
    try:
        if isinstance(typed, str):
            return datetime.fromisoformat(typed.strip()).astimezone(UTC)
        return (typed if isinstance(typed, datetime) else datetime.combine(typed, time())).astimezone(UTC)
    except (ValueError, OverflowError):
        raise UsageError.naming(forms + ", not {!r}.", typed) from None


def _clock(hours: str, minutes: str) -> time:
    if int(minutes) > 59 or int(hours) * 60 + int(minutes) > 24 * 60:
        raise UsageError(f"{hours}:{minutes} is not a time of day.")
    return time(int(hours) % 24, int(minutes))


def _zone(name: str | None) -> tzinfo | None:
    try:
        return ZoneInfo(name) if name else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UsageError(f"Unknown time zone {name!r}. Use a name such as Europe/Berlin or UTC.") from None


def _weekdays(typed: str) -> frozenset[int]:
    days: set[int] = set()
    for part in re.sub(r"\s*(-|–|\.\.)\s*", "-", typed).replace(",", " ").split():
        first, _, last = part.partition("-")
        start = _weekday(first)
        days.update((start + offset) % 7 for offset in range((_weekday(last or first) - start) % 7 + 1))
    return frozenset(days or range(7))


def _weekday(typed: str) -> int:
    for number, name in enumerate(_DAYS):
        if len(typed) >= 2 and name.startswith(typed.lower()):
            return number
    raise UsageError(f"{typed!r} is not a weekday. Use Mon, Tue and so on, as in Mon-Fri or Sat,Sun.")
