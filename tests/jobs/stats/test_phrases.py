"""What `stats`, `plan` and the progress line say first."""

import re
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from jobs.stats.figures import Prices
from jobs.stats.phrases import describe_line, describe_night, describe_tonight, describe_waiting
from jobs.stats.tonight import Night, next_night
from jobs.store import registry
from tests.support.records import new_job, stats, status

NOON = datetime(2027, 1, 1, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)
NIGHT = Night(NOON, NOON + 10 * HOUR, NOON + 18 * HOUR)


@pytest.fixture
def in_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def job(site, in_utc):
    """Three documents that end so many hours after noon."""
    queued = status(site.database, new_job(site.database))
    return lambda hours, **more: replace(
        queued, eta_seconds=3600 * hours, expected_finish_at=NOON + hours * HOUR, **more
    )


def test_the_last_job_decides_whether_the_work_fits(job):
    assert re.fullmatch(
        "fits tonight: done about 03:30 .*, 2 h 30 min before the window closes",
        describe_tonight([job(15.5), job(11)], NIGHT),
    )
    late = describe_tonight([job(11), job(35)], NIGHT)
    assert late.startswith("does not fit tonight: the window closes at 06:00; done about 23:00")
    assert describe_tonight([job(3)], None).endswith("in 3 h 00 min")
    unknown = replace(job(0), expected_finish_at=None)
    assert describe_tonight([job(1), unknown], NIGHT).startswith("not known")
    monday = Night(NOON, NOON + 82 * HOUR, NOON + 90 * HOUR)
    assert describe_tonight([job(83)], monday).startswith("fits the night of Monday")


def test_a_worker_that_is_yet_to_start_will_wait_for_the_window(job):
    night = replace(NIGHT, is_awaited=True)
    assert describe_tonight([job(7, eta_needs_worker=True)], night).startswith("fits tonight: done about 05:00")
    assert describe_tonight([job(9)], night) == "does not fit tonight: the window closes at 06:00"
    assert describe_tonight([job(12, not_before=NOON + 11 * HOUR)], night).startswith("fits tonight: done about 00:00")


def test_the_line_and_a_nights_worth(site, job):
    spent = replace(stats(site.database, 1), read_documents=123, wall_seconds=600, energy_joules=7200, cost=0.5)
    assert describe_line(job(2), None, NIGHT) == "0 of 3 documents, 2 h 00 min left, fits tonight"
    assert describe_line(job(19), spent, NIGHT).endswith("left, $0.50 so far (estimated), does not fit tonight")
    assert ", 2.0 Wh so far (estimated), done about 14:00" in describe_line(job(2), replace(spent, cost=None), None)
    assert (
        describe_night(spent, NIGHT) == "about 5,900 documents like job 1's in 8 h (22:00 to 06:00), for about $24.00"
    )
    one = job(2, expected_energy_joules=3.6e6, expected_energy_source="ipmi", expected_energy_scope="machine")
    assert describe_waiting([one, one], Prices(0.3)).startswith("6 documents in 2 jobs, for about $0.60 and 2,000.0 Wh")
    assert "$" not in describe_waiting([one], Prices(0.3, 1.0))


def test_the_workers_windows_come_before_the_setting(database):
    def night(setting):
        with database.read() as connection:
            found = next_night(connection, "model", setting)
        return found and (found.seconds / 3600, found.is_awaited)

    def window(opens, closes):
        now = datetime.now(UTC)
        return f"{now + opens * HOUR:%H:%M}-{now + closes * HOUR:%H:%M} UTC"

    assert (night(None), night(window(2, 5))) == (None, (3, True))
    registry.register(database, "other", 1, only_model="another", window=window(1, 2))
    registry.register(database, "always", 1)
    assert (night(None), night(window(2, 5))) == (None, (3, False))
    for hours in ((2, 4), (3, 8), (12, 14)):
        registry.register(database, "host", 1, window=window(*hours))
    assert night(window(2, 5)) == (pytest.approx(6, abs=0.02), False)


@pytest.mark.slow
def test_stats_and_plan_open_with_plain_words(site):
    def opening(*command):
        return dict(re.split(" {2,}", line) for line in site(*command).stdout.split("\n\n")[0].splitlines())

    site.settings |= {"window": "00:00-24:00", "price_per_kwh": 0.3}
    assert opening("plan")["A night"].startswith("not known until")
    assert not list(site.home.glob("*.db")) + list(site.home.glob("*.sqlite*"))
    site.do(site.folder(3), "--labels", "a,b")
    done = opening("stats", 1)
    assert list(done)[:4] == ["Job 1", "Time", "Cost", "A night"] and done["Cost"].startswith("$")
    site.submit(site.folder(2, "more"), "--labels", "a,b")
    for found in (opening("stats", 2), opening("stats"), opening("plan")):
        assert found["To do"].startswith("2 documents of job 2") and "tonight" in found["Outlook"]
        assert "token" not in str(found)
    assert "like job 1's" in opening("plan")["A night"]
    assert list(opening("plan", "--params", "1B")) == ["Model", "Memory", "Best here"]
