"""What a `try` that is killed leaves behind."""

import pytest

from jobs.store import removal
from tests.support.site import family


@pytest.mark.slow
def test_the_job_and_texts_of_a_killed_try_are_swept_away_and_those_of_a_live_one_are_not(site):
    site.inject_faults()
    site.home.mkdir()
    (site.home / "stall").touch()
    trial = site.start("try", site.folder({"a.txt": "STALL"}), "--labels", "a,b")
    site.busy_child()
    with site.database.write() as connection:
        connection.exec_driver_sql("UPDATE jobs SET touched_at = '2020-01-01 00:00:00'")
    removal.sweep(site.database)
    assert (site.count("jobs"), site.count("texts")) == (1, 1)
    for process in family(trial):
        process.kill()
    trial.wait()
    removal.sweep(site.database, dead_seconds=0)
    assert (site.count("jobs"), site.count("texts")) == (0, 0)
