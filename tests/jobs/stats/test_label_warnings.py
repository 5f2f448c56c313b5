"""The warnings that a job's labels are failing."""

import math
from itertools import cycle, islice

import pytest
from typer import Exit

from jobs.cli.commands.submit import run, try_
from jobs.stats.label_warnings import Confusion, advice_for_few, find_warnings
from jobs.task.label import FITS_NONE
from tests.support.nights import PICTURE, store_night
from tests.support.records import new_task, stats

LABELS = ("bill", "lease", "loan", "memo")


def rows(count, label="bill", confidence=0.95, rival="memo", **columns):
    scores = dict.fromkeys(LABELS, -9.0) | {label: math.log(confidence), rival: math.log(0.9 * (1 - confidence))}
    row = {"label": label, "confidence": confidence, "scores": scores}
    return [row | dict.fromkeys(("labels", "label_doubt", "by_person", "model_answers")) | columns] * count


def reviews(count, models_label, label):
    return rows(count, label, by_person=["label"], model_answers={"label": models_label})


def judge(sample, reviewed=(), total=None, labels=LABELS):
    return find_warnings(labels, sample, reviewed, total or len(sample))


def stored(database, answers, labels=LABELS, **options):
    named = [{"path": f"{number}.txt", "text": f"Text {number}"} | row for number, row in enumerate(answers)]
    return store_night(database, named, new_task(0, labels, **options))


def test_labels_that_keep_being_the_best_two_are_named():
    torn = rows(20, "lease", 0.5, "loan") + rows(15, "loan", 0.6, "lease") + rows(9, "bill", 0.5)
    (warning,) = judge(rows(55) + torn + rows(1, "bill", 0.5, "loan"))
    assert (warning.kind, warning.documents, warning.checked_documents) == ("confused", 45, 100)
    assert warning.confusions == [Confusion(("lease", "loan"), 35), Confusion(("bill", "memo"), 9)]
    assert "'lease' and 'loan' (35)" in warning.problem and "merge" in warning.advice


@pytest.mark.parametrize(
    "sample",
    [
        pytest.param(
            rows(40) + rows(40, "loan") + rows(15, "lease", 0.5) + rows(5, label_doubt=FITS_NONE), id="healthy"
        ),
        pytest.param(rows(99) + rows(1, "loan", 0.5), id="one label has nearly all"),
        pytest.param(rows(9, "lease", 0.4, label_doubt=FITS_NONE), id="a handful"),
        pytest.param(rows(6) + rows(6, "lease", 0.5), id="a share that may be chance"),
        pytest.param(rows(50, "lease", 0.5, "loan", labels=["lease", "loan"]), id="two labels that both fit"),
    ],
)
def test_nothing_is_said_of(sample):
    assert judge(sample) == []


def test_doubts_without_scores_name_no_labels():
    (warning,) = judge(rows(30, "lease", 0.5, scores=None))
    assert warning.confusions == [] and "Describe each label" in warning.advice


def test_documents_that_fit_no_label_call_for_another():
    sample = rows(60) + rows(40, "loan", label_doubt=FITS_NONE)
    (warning,) = judge(sample)
    assert (warning.kind, warning.documents) == ("unfitting", 40)
    assert "'loan'" in warning.problem and "`other`" in warning.advice
    assert "`other`" not in judge(sample, labels=(*LABELS, "Other"))[0].advice


def test_a_label_that_people_keep_overruling_is_named():
    even = rows(50) + rows(50, "lease") + rows(50, "loan")
    reviewed = reviews(7, "loan", "lease") + reviews(2, "loan", "bill") + reviews(3, "loan", "loan")
    (warning,) = judge(even, reviewed + reviews(2, "bill", "loan"), total=10_000)
    assert (warning.kind, warning.documents, warning.checked_documents) == ("overruled", 9, 12)
    assert warning.confusions == [Confusion(("loan", "lease"), 7), Confusion(("loan", "bill"), 2)]
    assert judge(even, reviews(4, "loan", "lease")) == []
    assert judge(even, reviewed + reviews(20, "loan", "loan")) == []
    assert judge(even, reviewed + reviews(9, "bill", "loan") + reviews(9, "lease", "bill"), total=10_000) == []


def test_a_label_that_has_nearly_all_is_blamed_only_if_it_loses_much_of_it():
    reviewed = reviews(20, "bill", "lease")
    assert judge(rows(950) + rows(50, "loan"), reviewed) == []
    assert [warning.kind for warning in judge(rows(30) + reviewed, reviewed)] == ["overruled"]


def test_a_trial_that_is_small_and_doubtful_is_told_to_try_more():
    doubtful = rows(2) + rows(3, "lease", 0.5)
    assert "3 of these 5" in advice_for_few(doubtful, total=500)
    assert advice_for_few(doubtful, total=5) is advice_for_few(rows(3) + rows(2, "lease", 0.5), total=500) is None


def test_a_large_job_is_judged_by_an_even_sample_whatever_it_marks(database):
    later = islice(cycle(rows(3, "lease", 0.5, "loan") + rows(1)), 2000)
    (warning,) = stats(database, stored(database, [*rows(1000), *later], min_confidence=0.0)).label_warnings
    assert warning.checked_documents == 1000 and warning.documents == pytest.approx(500, abs=30)
    assert "of 1,000 sampled documents" in warning.problem


def test_copies_of_a_doubtful_text_count_once(database):
    assert stats(database, stored(database, rows(20) + rows(50, "lease", 0.5, text="The same"))).label_warnings == []


def test_stats_and_the_report_show_the_warning_with_labels_as_text(site):
    label = f"`{PICTURE}`"
    job_id = stored(site.database, rows(12, label, 0.5), labels=(*LABELS, label))
    (warning,) = site.json("stats", job_id)["label_warnings"]
    assert warning["confusions"] == [{"labels": [label, "memo"], "documents": 12}]
    assert warning["problem"] in site("stats", job_id).stdout
    site("report", job_id, "--output", "night.html")
    notice = (site.root / "night.html").read_text().split('label-warning">')[1].split("</p>")[0]
    assert "&lt;img src=" in notice and "<img" not in notice and "<code>&#" not in notice


def test_run_and_try_say_when_labels_cannot_be_told_apart(site, monkeypatch, capfd):
    # The test model's confidence is a matter of chance, so the limit is put where every answer is doubtful.
    monkeypatch.setattr("jobs.stats.label_warnings.DOUBT_BELOW", 1.1)
    for name, value in site.environment().items():
        monkeypatch.setenv(name, value)
    folder = site.folder({f"{number}.txt": f"Note {number}." for number in range(12)})
    for command, options, phrase in [
        (run, {}, "hard to tell apart: 12 of 12"),
        (try_, {"count": 10}, "hard to tell apart: 10 of 10"),
        (try_, {"count": 2}, "too few to judge by"),
    ]:
        with pytest.raises(Exit):
            command([folder], {"labels": "a,b"}, **options)
        assert phrase in capfd.readouterr().out
