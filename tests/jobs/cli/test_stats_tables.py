from jobs.store import leases, shifts
from jobs.store.step_types import Cost
from tests.support.records import new_job, new_shift, outcome_of, take


def test_less_than_a_second_of_ocr_or_embedding_is_not_shown_as_zero(site):
    job_id = new_job(site.database, 1)
    shift = new_shift(site.database, job_id)
    cost = Cost(100, prefill_seconds=1, ocr_seconds=0.4, embedding_seconds=0.02)
    leases.finish(site.database, shift, take(site.database, shift), outcome_of(summary="Done.", cost=cost))
    shifts.end(site.database, shift.id)
    assert "400 ms of OCR, 20.0 ms of embedding" in site("stats", job_id).stdout
