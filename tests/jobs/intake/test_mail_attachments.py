"""Invitations, attachments whose names tell nothing, and mail that was saved as UTF-16."""

import base64
import random
import struct
from datetime import UTC, datetime, timedelta
from email import message_from_bytes, policy
from functools import partial
from uuid import UUID

import pytest

from tests.support import sample_files as make
from tests.support.ole_files import ole
from tests.support.reading import KOREAN, outcomes

utc = partial(datetime, tzinfo=UTC)
HEAD = "Subject: Audit\nFrom: office@example.org\n\n"
WORDS = "The kiln is due for its service."
APPOINTMENT, TASK = UUID("00062002-0000-0000-c000-000000000046"), UUID("00062003-0000-0000-c000-000000000046")
MEETING = "DTSTART;TZID=Asia/Seoul:20270304T080000\nDTEND;TZID=Asia/Seoul:20270304T093000\nLOCATION:Room 4\\, 본관"
MEETING_LINES = "When: Thursday 4 March 2027, 08:00 to 09:30 (Asia/Seoul)\nWhere: Room 4, 본관"


def calendar(lines, kind="VEVENT"):
    return f"BEGIN:VCALENDAR\nBEGIN:{kind}\n{lines}\nEND:{kind}\nEND:VCALENDAR\n".encode()


def with_parts(*parts):
    """Each part is its bytes, its type and its name."""
    mail = message_from_bytes(make.mail("Audit", "Bring keys."), policy=policy.default)
    for data, kind, name in parts:
        mail.add_attachment(data, *kind.split("/"), filename=name)
    return mail.as_bytes()


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (f"{MEETING}\nSUMMARY:Audit\nDESCRIPTION:Bring keys", MEETING_LINES),
        (f"{MEETING}\nSUMMARY:Tour\nDESCRIPTION:Wear boots.", f"{MEETING_LINES}\nWhat: Tour\n\nWear boots."),
        ("DTSTART;VALUE=DATE:20270304\nDTEND;VALUE=DATE:20270305", "When: Thursday 4 March 2027"),
        ("DTSTART;VALUE=DATE:20270304\nDURATION:P2D", "When: Thursday 4 March 2027 to Friday 5 March 2027"),
        (
            "DTSTART:20270304T230000Z\nDURATION:PT2H\nSTATUS:CANCELLED",
            "When: Thursday 4 March 2027, 23:00 to Friday 5 March 2027, 01:00 (UTC)\nStatus: cancelled",
        ),
        (
            "DTSTART;TZID=Mill Time:20270304T090000\nRRULE:FREQ=MONTHLY;INTERVAL=2;BYDAY=1TH;UNTIL=20271104T090000Z",
            "When: Thursday 4 March 2027, 09:00 (Mill Time)\n"
            "Repeats: every 2 months, on the first Thursday, until Thursday 4 November 2027",
        ),
    ],
)
def test_an_invitation_that_is_sent_twice_leads_the_body_once(read, lines, expected):
    parts = (calendar(lines), "text/calendar", None), (calendar(lines), "application/octet-stream", "invite.ics")
    [item] = read("a.eml", with_parts(*parts))
    assert (item.text, item.note) == (f"{HEAD}{expected}\n\nBring keys.", None)


def test_a_task_keeps_its_due_date(read):
    saved = b"Subject: Audit\nContent-Type: text/calendar\n\n" + calendar("DUE;VALUE=DATE:20270304", "VTODO")
    assert outcomes(read("a.eml", saved)) == {"": "Subject: Audit\n\nDue: Thursday 4 March 2027"}


def test_a_calendar_that_is_attached_in_outlook_is_read(read):
    saved = make.msg("Audit", "Bring keys.", {"a.ics": calendar(MEETING)})
    assert outcomes(read("a.msg", saved)) == {"": f"{HEAD}{MEETING_LINES}\n\nBring keys."}


def test_a_damaged_calendar_never_fails_its_mail_or_goes_without_a_note(read):
    chance, whole = random.Random(1), calendar(f"{MEETING}\nRRULE:FREQ=WEEKLY;BYDAY=TH")
    for _ in range(60):
        cut = chance.randrange(len(whole))
        damaged = whole[:cut] + whole[cut + chance.randint(1, 30) :]
        item = read("a.eml", with_parts((damaged, "text/calendar", "a.ics")))[0]
        assert item.text.endswith("Bring keys.") and (item.note or item.text != f"{HEAD}Bring keys.")


def outlook_item(kind, property_set, properties):
    streams = make.msg_streams("Audit", "Bring keys.") | {"__substg1.0_001A001F": kind.encode("utf-16-le")}
    entries = struct.pack("<IHH", next(iter(properties)), 3 << 1, 99)  # The same number, in another set.
    for index, (number, value) in enumerate(properties.items()):
        entries += struct.pack("<IHH", number, 4 << 1, index)
        tag = 0x8000 + index
        if isinstance(value, str):
            streams[f"__substg1.0_{tag:04X}001F"] = value.encode("utf-16-le")
        elif isinstance(value, bytes):
            streams[f"__substg1.0_{tag:04X}0102"] = value
        elif isinstance(value, datetime):
            ticks = (value - utc(1601, 1, 1)) // timedelta(microseconds=1) * 10
            streams["__properties_version1.0"] += struct.pack("<HH4xQ", 0x40, tag, ticks)
        else:
            streams["__properties_version1.0"] += struct.pack("<HH4xQ", 0x0B, tag, value)
    names = {"00020102": bytes(16) + property_set.bytes_le, "00030102": entries}
    return ole(streams | {f"__nameid_version1.0/__substg1.0_{tag}": data for tag, data in names.items()})


TIMES = {0x820D: utc(2027, 3, 3, 23), 0x820E: utc(2027, 3, 4, 0, 30)}
SEOUL = struct.pack("<4H", 0x102, 48, 2, 19) + "Korea Standard Time".encode("utf-16-le") + bytes(68)


@pytest.mark.parametrize(
    ("kind", "property_set", "properties", "expected"),
    [
        ("IPM.Schedule.Meeting.Request", APPOINTMENT, TIMES | {0x8208: "Room 4, 본관", 0x825E: SEOUL}, MEETING_LINES),
        (
            "IPM.Schedule.Meeting.Canceled",
            APPOINTMENT,
            TIMES,
            "When: Wednesday 3 March 2027, 23:00 to Thursday 4 March 2027, 00:30 (UTC)\nStatus: cancelled",
        ),
        (
            "IPM.Appointment",
            APPOINTMENT,
            {0x820D: utc(2027, 3, 3, 15), 0x820E: utc(2027, 3, 4, 15), 0x8215: 1},
            "When: Thursday 4 March 2027",
        ),
        ("IPM.Task", TASK, {0x8104: utc(4501, 1, 1), 0x8105: utc(2027, 3, 4)}, "Due: Thursday 4 March 2027"),
    ],
)
def test_outlooks_meetings_and_tasks_keep_their_times(read, kind, property_set, properties, expected):
    saved = outlook_item(kind, property_set, properties)
    assert outcomes(read("a.msg", saved)) == {"": f"{HEAD}{expected}\n\nBring keys."}


FILES = {
    ".pdf": make.pdf([WORDS]),
    ".docx": make.docx(WORDS),
    ".xlsx": make.xlsx([[WORDS]]),
    ".odt": make.odt(WORDS),
    ".rtf": make.rtf(WORDS),
    ".hwp": make.hwp(WORDS),
    ".msg": make.msg("Kiln", WORDS),
    ".html": f"<!DOCTYPE html><p>{WORDS}".encode(),
    ".txt": WORDS.encode(),
}


@pytest.mark.parametrize("suffix", FILES)
@pytest.mark.parametrize(("name", "maker"), [("a.eml", make.mail), ("a.msg", make.msg)])
def test_an_attachment_without_a_suffix_is_known_by_its_content(read, name, maker, suffix):
    mail, attachment = read(name, maker("Audit", "See.", {"Order no. 17": FILES[suffix]}))
    assert (mail.note, attachment.member) == (None, f"Order no. 17{suffix}")
    assert WORDS in attachment.text


@pytest.mark.parametrize(
    ("data", "kind", "name", "member", "is_read"),
    [
        (FILES[".pdf"], "text/plain", "scan.dat", "scan.dat.pdf", True),
        (b"a,b", "text/csv", "Stock of 4.3.2027", "Stock of 4.3.2027.csv", True),
        (b"Started", "text/plain", "pump.log", "pump.log.txt", True),
        (make.archive({"a.txt": "A"}), "application/octet-stream", "tool.jar", "tool.jar", False),
        (b"solid cube", "application/octet-stream", "cube.stl", "cube.stl", False),
        (b"PK\3\4\0", "application/octet-stream", "cut.off", "cut.off", False),
        (b"\0\1\2", "application/octet-stream", "data", "data", False),
    ],
)
def test_an_unknown_suffix_yields_only_to_a_signature_or_a_declared_type(read, data, kind, name, member, is_read):
    mail, attachment = read("a.eml", with_parts((data, kind, name)))
    assert (attachment.member, bool(attachment.text), mail.note is None) == (member, is_read, is_read)


@pytest.mark.parametrize("mark", ["\ufeff", ""])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_mail_saved_as_utf_16_is_read_whatever_its_parts_declare(read, encoding, mark):
    spelled = base64.b64encode("회의록".encode("euc-kr")).decode()
    part = "--b\r\nContent-Type: text/plain; charset=euc-kr\r\n"
    saved = (
        f"{mark}Subject: 예산\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n{part}\r\n{KOREAN}\r\n"
        f"{part}Content-Transfer-Encoding: base64\r\n\r\n{spelled}\r\n--b--"
    )
    assert outcomes(read("a.eml", saved.encode(encoding))) == {"": f"Subject: 예산\n\n{KOREAN}\n\n회의록"}
