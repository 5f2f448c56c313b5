"""The time and place of Outlook's appointments and meetings [MS-OXOCAL], and the dates of its tasks [MS-OXOTASK]."""

from datetime import UTC, datetime, timedelta, tzinfo
from uuid import UUID
from zoneinfo import ZoneInfo

from jobs.intake.formats.invitations import Event, Moment
from jobs.intake.formats.outlook_storage import CLASS, Storage

_APPOINTMENT = UUID("00062002-0000-0000-c000-000000000046")
_LOCATION, _START, _END, _ALL_DAY, _RECURRENCE, _START_ZONE = 0x8208, 0x820D, 0x820E, 0x8215, 0x8232, 0x825E
_TASK = UUID("00062003-0000-0000-c000-000000000046")
_TASK_START, _TASK_DUE = 0x8104, 0x8105
_START_TAG, _END_TAG = 0x0060, 0x0061  # Older programs write only these.
_NO_TAG = -1
# A whole day starts at midnight in its sender's zone. This much later, it is that day in UTC from Hawaii to Auckland.
_ZONE_MARGIN = timedelta(hours=13)


def events_of(mail: Storage) -> list[Event]:
    kind = mail.string(CLASS).lower()
    if kind.startswith(("ipm.appointment", "ipm.schedule.meeting")):
        return [_appointment(mail, is_cancelled=kind.endswith(".canceled"))]
    return [_task(mail)] if kind.startswith("ipm.task") else []


def _appointment(mail: Storage, is_cancelled: bool) -> Event:
    tags = mail.named_tags(_APPOINTMENT)

    def tag(number: int) -> int:
        return tags.get(number, _NO_TAG)

    zone = _zone(mail.binary(tag(_START_ZONE)))

    def moment(time: datetime | None) -> Moment | None:
        if time and mail.number(tag(_ALL_DAY)):
            return Moment((time + _ZONE_MARGIN).date())
        return Moment(time.astimezone(zone).replace(tzinfo=None), str(zone)) if time else None

    return Event(
        start=moment(mail.time(tag(_START)) or mail.time(_START_TAG)),
        end=moment(mail.time(tag(_END)) or mail.time(_END_TAG)),
        place=mail.string(tag(_LOCATION)),
        repeats=mail.string(tag(_RECURRENCE)),
        is_cancelled=is_cancelled,
    )


def _zone(definition: bytes) -> tzinfo:
    """Return the zone whose Windows name heads the definition, or else UTC."""
    from icalendar.timezone.windows_to_olson import WINDOWS_TO_OLSON

    characters = int.from_bytes(definition[6:8], "little")
    name = WINDOWS_TO_OLSON.get(definition[8 : 8 + 2 * characters].decode("utf-16-le", "replace"))
    return ZoneInfo(name) if name else UTC


def _task(mail: Storage) -> Event:
    """Return a task's dates. They are stored as midnight in UTC, wherever the task was made."""
    tags = mail.named_tags(_TASK)
    times = (mail.time(tags.get(number, _NO_TAG)) for number in (_TASK_START, _TASK_DUE))
    start, due = (Moment(time.date()) if time else None for time in times)
    return Event(start=start, due=due)
