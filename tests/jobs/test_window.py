from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobs.errors import UsageError
from jobs.window import parse_since, parse_start, parse_window


def utc(text):
    return text and datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("window", "now", "opening"),
    [
        ("22:00-06:00 UTC", "2027-01-04 21:59:59", "2027-01-04 22:00"),
        ("22:00-06:00 UTC", "2027-01-04 22:00", None),
        ("22:00 – 6:00 UTC", "2027-01-05 05:59:59", None),
        ("22:00-06:00 UTC", "2027-01-05 06:00", "2027-01-05 22:00"),
        ("09:00-17:00 Asia/Seoul", "2027-01-04 08:00", "2027-01-05 00:00"),
        # 2027-01-08 is a Friday: its night runs into Saturday, and Sunday's does not open.
        ("Mon-Fri 22:00-06:00 UTC", "2027-01-09 05:00", None),
        ("Mon-Fri 22:00-06:00 UTC", "2027-01-09 23:00", "2027-01-11 22:00"),
        ("mon-fri 22:00-06:00 UTC", "2027-01-11 05:00", "2027-01-11 22:00"),
        ("Saturday, Sun 00:00-24:00 UTC", "2027-01-10 00:00", None),
        ("Fri-Mon 00:00-24:00 UTC", "2027-01-12 00:00", "2027-01-15 00:00"),
        # Berlin's clocks go forward on 28 March and back on 31 October.
        ("22:00-06:00 Europe/Berlin", "2027-03-28 03:59", None),
        ("22:00-06:00 Europe/Berlin", "2027-03-28 04:00", "2027-03-28 20:00"),
        ("22:00-06:00 Europe/Berlin", "2027-10-31 04:59", None),
        ("22:00-06:00 Europe/Berlin", "2027-10-31 05:00", "2027-10-31 21:00"),
        ("02:30-05:00 Europe/Berlin", "2027-03-28 01:00", "2027-03-28 01:30"),
        ("22:00-02:30 Europe/Berlin", "2027-10-31 01:15", "2027-10-31 21:00"),
        ("Sun 02:30-03:00 Europe/Berlin", "2027-03-21 12:00", "2027-04-04 00:30"),
    ],
)
def test_when_a_window_next_opens(window, now, opening):
    assert parse_window(window).next_opening(utc(now)) == utc(opening)


@given(
    st.datetimes(
        utc("2026-01-01").replace(tzinfo=None), utc("2029-01-01").replace(tzinfo=None), timezones=st.just(UTC)
    ),
    st.lists(st.times().map(lambda clock: f"{clock:%H:%M}"), min_size=2, max_size=2, unique=True),
    st.sampled_from(["", "Sun", "Sat-Tue"]),
    st.sampled_from(["America/New_York", "Australia/Lord_Howe", "America/Santiago", ""]),
)
def test_a_window_is_closed_until_its_next_opening_and_open_then(now, ends, days, zone):
    window = parse_window(f"{days} {'-'.join(ends)} {zone}")
    opening = window.next_opening(now)
    assert window.next_opening(opening or now) is None
    assert opening is None or window.next_opening(opening - timedelta(microseconds=1)) == opening


@pytest.mark.parametrize(
    "typed", ["", "22-6", "22:00", "24:01-06:00", "22:60-06:00", "22:00-22:00", "Fry 1:00-2:00", "1:00-2:00 ../x"]
)
def test_a_bad_window_is_refused(typed):
    with pytest.raises(UsageError):
        parse_window(typed)


def test_a_start_time_is_the_next_time_the_clock_shows_it():
    assert parse_start("22:00 UTC", utc("2027-01-04 18:00")) == utc("2027-01-04 22:00")
    assert parse_start("22:00 UTC", utc("2027-01-04 22:00:30")) == utc("2027-01-04 22:00")
    assert parse_start("6:00 Asia/Seoul", utc("2027-01-04 22:00")) == utc("2027-01-05 21:00")


def test_a_cut_off_is_a_date_or_a_span():
    assert parse_since("2 weeks", utc("2027-01-15")) == parse_since("2027-01-01T01:00+01:00", None) == utc("2027-01-01")
