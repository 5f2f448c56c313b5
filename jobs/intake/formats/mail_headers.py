"""Turns a mail's decoded headers into the values of its row."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from jobs.intake.normalize import normalize
from jobs.store.mail_headers import MailHeaders

# Programs write a date outside these years, such as one in 1601 or 4501, when they have none.
_YEARS = range(1901, 4500)
_DATE_CHARACTERS = 100
# The standard parser would drop an offset such as GMT+09:00 without a word, and take "PM" for a zone.
_OFFSET = re.compile(r"(:\d\d) ?(?:GMT|UTC?)? ?([+-])(\d\d?):?(\d\d)?\b.*")
_ZONE_NAME = re.compile(r"(:\d\d) ?\(?([^\W\d]+)\)?")
# RFC 5322 defines the North American names. Others with several meanings, such as IST and BST, are left out.
_NAMES_BY_OFFSET = {
    "-1000": "HST", "-0900": "AKST", "-0800": "PST AKDT", "-0700": "MST PDT", "-0600": "CST MDT", "-0500": "EST CDT",
    "-0400": "EDT", "-0300": "ADT BRT", "+0000": "UT UTC GMT Z WET", "+0100": "CET MET MEZ WEST WAT",
    "+0200": "CEST MEST MESZ EET SAST", "+0300": "EEST MSK EAT", "+0500": "PKT", "+0700": "ICT WIB",
    "+0800": "HKT SGT AWST", "+0900": "KST JST", "+0930": "ACST", "+1000": "AEST", "+1030": "ACDT", "+1100": "AEDT",
    "+1200": "NZST", "+1300": "NZDT",
}  # fmt: skip
_OFFSETS = {name: offset for offset, names in _NAMES_BY_OFFSET.items() for name in names.split()}
_TWELVE_HOURS = re.compile(r"\b(\d\d?)((?::\d\d){1,2}) ?([AP])M\b", re.IGNORECASE)


def row_values(headers: Mapping[str, str]) -> MailHeaders:
    def value(*names: str) -> str | None:
        lines = (" ".join(normalize(headers[name]).split()) for name in names)
        return ", ".join(filter(None, lines)) or None

    return MailHeaders(value("From"), value("To", "Cc"), parse_date(headers["Date"]), value("Subject"))


def parse_date(header: str) -> datetime | None:
    """Return the time in UTC, or None if there is none or its zone is unknown. A time with no zone counts as UTC."""
    written = " ".join(header[:_DATE_CHARACTERS].split())
    for parse in (datetime.fromisoformat, _parse_mail_date):
        with suppress(ValueError, OverflowError, LookupError):
            time = parse(written)
            if time.year in _YEARS:
                return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    return None


def _parse_mail_date(written: str) -> datetime:
    written = _TWELVE_HOURS.sub(lambda time: f"{int(time[1]) % 12 + 12 * (time[3] in 'Pp')}{time[2]}", written)
    written = _OFFSET.sub(lambda zone: f"{zone[1]} {zone[2]}{zone[3]:0>2}{zone[4] or '00'}", written)
    written = _ZONE_NAME.sub(lambda zone: f"{zone[1]} {_OFFSETS[zone[2].upper()]} ", written)
    return parsedate_to_datetime(written)
