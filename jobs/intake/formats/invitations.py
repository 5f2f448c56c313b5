"""Invitations and tasks: their time, place and due date, as lines that lead the body of their mail."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Any

_WORD = re.compile(r"\w+")
_SAID_SHARE = 0.8  # of a description's words. With these in the body, it is only the body in another form.
_PERIODS = {"HOURLY": "hour", "DAILY": "day", "WEEKLY": "week", "MONTHLY": "month", "YEARLY": "year"}
_WEEKDAYS = {
    name[:2].upper(): name for name in ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
}
_ORDINALS = {"1": "first", "2": "second", "3": "third", "4": "fourth", "5": "fifth", "-1": "last"}


@dataclass(frozen=True)
class Moment:
    """A day, or a time as the clocks of a zone show it. In UTC, a morning in Seoul would be on the day before."""

    time: date
    zone: str = ""

    def __str__(self) -> str:
        day = f"{self.time:%A} {self.time.day} {self.time:%B %Y}"
        return f"{day}, {self.clock()}" if isinstance(self.time, datetime) else day

    def clock(self) -> str:
        return f"{self.time:%H:%M} ({self.zone})" if self.zone else f"{self.time:%H:%M}"


@dataclass(frozen=True)
class Event:
    """A meeting or a task. As in iCalendar, one that lasts whole days ends on the day after its last."""

    start: Moment | None = None
    end: Moment | None = None
    due: Moment | None = None
    place: str = ""
    repeats: str = ""
    title: str = ""
    is_cancelled: bool = False
    description: str = field(default="", compare=False)


def with_events(events: Iterable[Event], subject: str, body: str) -> str:
    """Return the body, led by the events. Programs send one invitation twice, in the body and as a file."""
    distinct = list(dict.fromkeys(events))
    if not distinct:
        return body
    said = set(_WORD.findall(body))
    blocks = []
    for event in distinct:
        lines = {
            "When": _span(event.start, event.end) if event.start else "",
            "Where": event.place,
            "Due": str(event.due or ""),
            "Repeats": event.repeats,
            "What": "" if len(distinct) == 1 and event.title in subject else event.title,
            "Status": "cancelled" if event.is_cancelled else "",
        }
        blocks.append("\n".join(f"{name}: {' '.join(value.split())}" for name, value in lines.items() if value.strip()))
        words = _WORD.findall(event.description)
        if sum(word in said for word in words) < _SAID_SHARE * len(words):
            blocks.append(event.description)
    return "\n\n".join(filter(None, [*blocks, body]))


def _span(start: Moment, end: Moment | None) -> str:
    if end is None or end == start:
        return str(start)
    if not isinstance(end.time, datetime):
        is_one_day = end.time.toordinal() - start.time.toordinal() <= 1
        return str(start) if is_one_day else f"{start} to {Moment(end.time - timedelta(days=1))}"
    if start.zone != end.zone:
        return f"{start} to {end}"
    return f"{Moment(start.time)} to {end.clock() if start.time.toordinal() == end.time.toordinal() else end}"


def is_calendar(name: str) -> bool:
    return name.lower().endswith((".ics", ".vcs"))


def calendar_events(text: str) -> list[Event]:
    """Return the events and tasks of an iCalendar text, or none if it is damaged."""
    from icalendar import Calendar

    try:
        # These must be bytes, as the library would take a string of one line for the name of a file.
        calendars = Calendar.from_ical(text.encode(errors="replace"), multiple=True)
        return [
            _event(item, _text(calendar, "METHOD").upper() == "CANCEL")
            for calendar in calendars
            for item in calendar.walk()
            if item.name in ("VEVENT", "VTODO")
        ]
    except Exception:  # The rest of the mail can still be read, and parsers raise anything.
        return []


def _event(item: Any, is_cancelled: bool) -> Event:
    start, end, due = (_moment(_first(item, name)) for name in ("DTSTART", "DTEND", "DUE"))
    if start and not end and "DURATION" in item:
        end = Moment(start.time + _first(item, "DURATION").dt, start.zone)
    return Event(
        start,
        end,
        due,
        place=_text(item, "LOCATION"),
        repeats=_repeats(_first(item, "RRULE") or {}),
        title=_text(item, "SUMMARY"),
        is_cancelled=is_cancelled or _text(item, "STATUS").upper() == "CANCELLED",
        description=_text(item, "DESCRIPTION"),
    )


def _first(item: Any, name: str) -> Any:
    value = item.get(name)
    return value[0] if isinstance(value, list) else value


def _text(item: Any, name: str) -> str:
    return str(_first(item, name) or "").strip()


def _moment(stated: Any) -> Moment | None:
    if stated is None:
        return None
    if not isinstance(stated.dt, datetime):
        return Moment(date.fromordinal(stated.dt.toordinal()))  # This refuses a value that is no date.
    return Moment(stated.dt.replace(tzinfo=None), str(stated.params.get("TZID") or ("UTC" if stated.dt.tzinfo else "")))


def _repeats(rule: Any) -> str:
    period = _PERIODS.get(rule.get("FREQ", [""])[0])
    if not period:
        return ""
    interval = rule.get("INTERVAL", [1])[0]
    position = "".join(map(str, rule.get("BYSETPOS", ())))
    days = [_weekday(position + day) for day in rule.get("BYDAY", ())]
    days += [f"day {day}" for day in rule.get("BYMONTHDAY", ())]
    words = [f"every {period}" if interval == 1 else f"every {interval} {period}s"]
    words += [f"on {' and '.join(days)}"] if days else []
    words += [f"{count} times" for count in rule.get("COUNT", ())]
    words += [f"until {Moment(date.fromordinal(last.toordinal()))}" for last in rule.get("UNTIL", ())]
    return ", ".join(words)


def _weekday(code: str) -> str:
    name, ordinal = _WEEKDAYS[code[-2:].upper()], _ORDINALS.get(code[:-2].lstrip("+"))
    return f"the {ordinal} {name}" if ordinal else name
