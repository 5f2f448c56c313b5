"""A mail's sender, recipients, date and subject, from its file to every kind of result."""

import csv
import random
import struct
from datetime import UTC, datetime, timedelta, timezone
from email import message_from_bytes, policy
from email.utils import format_datetime

import httpx2 as httpx
import openpyxl
import pytest

from jobs.intake.formats.mail_headers import parse_date
from jobs.intake.pool import Extractors
from jobs.store.mail_headers import MAIL_COLUMNS, NO_MAIL, MailHeaders
from tests.support import sample_files as make
from tests.support.browsing import serve
from tests.support.ole_files import ole

TASK = ("--labels", "a,b")
SENT = datetime(2027, 3, 3, 23, 30, tzinfo=UTC)
MAIL = (
    "Subject: =1+1 tapirs\nFrom: =?utf-8?b?6rmA66+87IiY?= <kim@mill.example>\nTo: a@mill.example,\n b@mill.example\n"
    "Cc: c@mill.example\nDate: Thu, 04 Mar 2027 08:30:00 +0900\n\nThe pump is mended.\n"
)
HEADERS = MailHeaders(
    "김민수 <kim@mill.example>", "a@mill.example, b@mill.example, c@mill.example", SENT, "=1+1 tapirs"
)
AS_JSON = HEADERS._replace(mail_date="2027-03-03T23:30:00.000Z")


def headers_of(row):
    return MailHeaders(*(row[name] for name in MAIL_COLUMNS))


def test_each_mail_has_its_own_headers_and_no_other_file_has_any(read):
    outer = message_from_bytes(make.mail("Fwd", "See below", {"a.txt": MAIL.encode()}), policy=policy.default)
    outer.add_attachment(message_from_bytes(MAIL.encode(), policy=policy.default))
    forwarded = MailHeaders("office@example.org", mail_subject="Fwd")
    assert [item.mail for item in read("a.eml", outer.as_bytes())] == [forwarded, NO_MAIL, HEADERS]
    assert [item.mail for item in read("a.mbox", f"From kim Thu Mar 4 08:30:00 2027\n{MAIL}")] == [NO_MAIL, HEADERS]


def test_headers_in_the_body_are_not_the_mails(read):
    assert read("a.eml", f"X-Mailer: none\n\n{MAIL}")[0].mail == NO_MAIL


def test_outlook_mail_falls_back_on_its_own_time_when_the_header_has_none(read):
    ticks = (SENT - datetime(1601, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1) * 10
    streams = make.msg_streams("Pump", "Mended", {"Old": make.msg_streams("Leak", "It drips")}) | {
        "__properties_version1.0": bytes(32) + struct.pack("<HH4xQ", 0x40, 0x39, ticks),
        "__substg1.0_007D001F": "Date: soon\r\n".encode("utf-16-le"),
        "__substg1.0_0E03001F": "Ann\0\x07".encode("utf-16-le"),
    }
    assert [item.mail for item in read("a.msg", ole(streams))] == [
        MailHeaders("office@example.org", "Ann", SENT, "Pump"),
        MailHeaders("office@example.org", mail_subject="Leak"),
    ]


@pytest.mark.parametrize(
    "written",
    [
        "Wed, 3 Mar 2027 23:30:00 -0000",
        "3 Mar 27 18:30 EST",
        "Thu, 4 Mar 2027 08:30:00 KST",
        "Thu Mar 4 00:30:00 CET 2027",
        "Thu, 4 Mar 2027 08:30:00 +0900 (KST)",
        "Thu, 4 Mar 2027 08:30:00 GMT+09:00",
        "Thu, 4 Mar 2027 05:00:00 +05:30",
        "Thu, 4 Mar 2027 12:30:00 AM +0100",
        "Wednesday, March 3, 2027 11:30 PM",
        "Thu, 4 Mar 2027 08:30:00 +0900, Fri, 5 Mar 2027 08:30:00 +0900",
        "2027-03-04T08:30:00+09:00",
    ],
)
def test_a_date_is_read_as_programs_write_it(written):
    assert parse_date(written) == SENT


@pytest.mark.parametrize(
    "written", ["", "soon", "31 Feb 2027 10:00 +0000", "1 Jan 1601 00:00 +0000", "0001-01-01T00:00+09:00", "9" * 5000]
)
def test_what_is_no_date_gives_none(written):
    assert parse_date(written) is None


@pytest.mark.parametrize("zone", ["IST", "XYZ", "Korea Standard Time"])
def test_an_unknown_zone_gives_no_time_rather_than_a_wrong_one(zone):
    assert parse_date(f"Thu, 4 Mar 2027 08:30:00 {zone}") is None


def test_any_date_comes_back_and_a_garbled_one_never_raises():
    chance = random.Random(1)
    for _ in range(1000):
        zone = timezone(timedelta(minutes=15 * chance.randint(-48, 56)))
        time = datetime.fromtimestamp(chance.randrange(2**32), zone)
        written = format_datetime(time)
        assert parse_date(written) == time
        cut = chance.randrange(len(written))
        parse_date(written[:cut] + chance.choice(["", ":", "-", "99999999999", ", "]) + written[cut + 2 :])


@pytest.mark.parametrize("options", [(), ("--new-only",)])
def test_a_night_that_does_not_read_a_mail_again_keeps_its_headers(anywhere, read, monkeypatch, options):
    folder = anywhere.folder({"a.eml": MAIL, "same words.txt": read("a.eml", MAIL)[0].text})
    anywhere.do(folder, *TASK)
    monkeypatch.setattr(Extractors, "_start", None)
    anywhere.do(folder, *TASK, *options)
    present = csv.DictReader(anywhere("results", "last", "--present", "--format", "csv").stdout.splitlines())
    assert [row["mail_date"] for row in present] == [AS_JSON.mail_date, ""]
    for job in (1,) if options else (1, 2):
        assert list(map(headers_of, anywhere.rows(job).values())) == [AS_JSON, NO_MAIL]


def test_a_mail_that_an_earlier_release_stored_gets_its_headers_when_it_is_next_read(site):
    folder = site.folder({"a.eml": MAIL})
    site.do(folder, *TASK)
    with site.database.write() as connection:
        connection.exec_driver_sql("UPDATE documents SET signature = 'old', mail_from = NULL, mail_date = NULL")
    site.do(folder, *TASK, "--new-only")
    assert headers_of(site.rows(1)["a.eml"]) == AS_JSON


def test_a_workbook_has_a_real_date_and_no_formula_and_can_be_handed_back(site):
    site.do(site.folder({"a.eml": MAIL}), *TASK)
    site("results", "last", "--output", "out.xlsx")
    book = openpyxl.load_workbook(site.root / "out.xlsx")
    for sheet in book:
        cells = {heading.value: cell for heading, cell in zip(*sheet.rows, strict=True)}
        assert (cells["mail_subject"].value, cells["mail_subject"].data_type) == ("=1+1 tapirs", "s")
        assert cells["mail_date"].value == SENT.replace(tzinfo=None)
    site("correct", "last", "--from", "out.xlsx")
    assert not site.rows()["a.eml"]["by_person"]


def test_neither_a_report_without_evidence_nor_a_forgotten_row_has_them(site):
    folder = site.folder({"a.eml": MAIL})
    site.do(folder, *TASK)
    site("report", "last", "--no-evidence", "--output", "report.html")
    page = (site.root / "report.html").read_text()
    assert "a.eml" in page and "tapirs" not in page and "mill.example" not in page
    site("forget", folder / "a.eml")
    assert list(map(headers_of, site.rows().values())) == [NO_MAIL]


def test_no_text_still_shows_the_headers(site):
    site.submit(site.folder({"a.eml": MAIL}))
    [row] = httpx.get(serve(site, "--no-text") + "api/jobs/1/results", trust_env=False, timeout=60).json()
    assert [row[name] for name in MAIL_COLUMNS] == list(AS_JSON)
