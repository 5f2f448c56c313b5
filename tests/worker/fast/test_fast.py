"""`--fast` as a user meets it, with real workers."""

import os

import pytest

from jobs.store.shifts import rescue_silent
from tests.support.sample_texts import notes
from tests.support.site import EXAMPLES
from tests.support.waiting import until

CPUS = sorted(os.sched_getaffinity(0))


@pytest.mark.slow
def test_a_real_model_teaches_the_classifier_through_a_killed_worker(site, smol):
    folder, labels = site.folder(notes(240, 2)), ("--labels", "sport,cooking", "--model", smol)
    site.submit(folder, *labels, "--agreement", "90%")
    assert "not measured" in site("stats", "last").stdout
    worker = site.start("worker")
    until(lambda: site.count("documents WHERE state = 'succeeded'"), "the pilot to begin")
    worker.kill()
    worker.wait()
    rescue_silent(site.database, lease_seconds=-1)  # A short lease could run out for the next worker too.
    site("worker", "--until-idle")
    rows, fast = site.check_books(), site.json("stats", "last")["fast"]
    assert fast["answered_by"]["classifier"] > 100 and fast["work_saved"] > 0.4 and fast["promised_agreement"] == 0.9
    assert "by classifier" in site("results", "last").stdout
    assert "90% was asked for" in site("stats", "last").stdout
    site.do(folder, *labels)
    assert sum(row["label"] == rows[path]["label"] for path, row in site.rows().items()) >= 0.9 * 240


@pytest.mark.two_cores
@pytest.mark.slow
def test_two_workers_charge_each_skim_to_its_document_and_skim_no_text_twice(anywhere):
    anywhere.submit(anywhere.folder(notes(120, 2)), "--labels", "a,b", "--agreement", "0.7", "--min-confidence", "0.1")
    for worker in [anywhere.start("worker", "--until-idle", "--cores", cpu) for cpu in (CPUS[0], CPUS[-1])]:
        assert worker.wait(300) == 0
    assert {row["state"] for row in anywhere.check_books().values()} == {"succeeded"}
    spent = "SELECT document_id, prompt_tokens, embedding_seconds FROM steps JOIN attempts ON step_id = steps.id"
    skims = anywhere.sql(f"{spent} WHERE kind = 'skim'")
    assert len(skims) == len({document for document, _, _ in skims}) == 90
    assert all(tokens == 0 and seconds > 0 for _, tokens, seconds in skims)
    assert anywhere.count("documents WHERE vector IS NULL") == 0


def test_a_small_folder_is_read_in_full_and_says_why(site):
    shown = site("run", EXAMPLES, "--labels", "a,b", "--fast").stdout
    assert "12 by full read" in shown and "too few documents" in shown


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--fast", "needs --labels"),
        ("--fast --labels a,b --summarize", "A summary needs the whole"),
        ("--fast --labels a,b --multi-label", "--multi-label needs the whole"),
        ("--labels a,b --agreement 95", "from 0.5 to 1"),
        ("--labels a,b --agreement 0", "from 0.5 to 1"),
    ],
)
def test_what_cannot_be_fast_is_refused(site, options, reason):
    assert reason in site.refusal("submit", EXAMPLES, *options.split(), code=2)
