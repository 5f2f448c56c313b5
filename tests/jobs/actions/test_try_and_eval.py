"""`try` and `eval`."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from jobs.actions import Progress
from jobs.actions.label_scores import score_labels
from jobs.actions.submit import submit
from jobs.actions.trial import try_task
from jobs.intake.changes import Selection
from jobs.store.submission import NewJob
from jobs.task import Task
from tests.support.site import EXAMPLES


def test_try_shows_five_answers_projects_the_rest_and_leaves_nothing(site):
    folder = site.folder(40)
    tried = site.json("try", folder, "--labels", "a,b")
    rows, projection = tried["rows"], tried["projection"]
    assert len(rows) == 5 and all(row["label"] for row in rows)
    assert (projection["documents"], projection["surveyed_files"]) == (40, 40)
    seconds = sum(row["prefill_seconds"] + row["decode_seconds"] + row["embedding_seconds"] for row in rows)
    assert projection["seconds"] * projection["children"] == pytest.approx(8 * seconds, rel=0.02)
    assert projection["energy_joules"] > 7.8 * sum(row["energy_joules"] for row in rows) > 0
    assert (site.count("jobs"), site.count("texts")) == (0, 0)
    assert site.json("status", site.submit(folder, "--labels", "a,b", "--new-only"))["documents"]["queued"] == 40


def test_try_reads_only_the_start_of_a_long_document_and_says_so(site):
    shown = site("try", site.folder({"long.txt": "The pump ran all night. " * 1000, "bad.pdf": "%PDF"}))
    assert "first 9% read" in shown.stdout and "1 document\nTime" in shown.stdout
    assert "bad.pdf" in shown.stderr


@pytest.mark.slow
def test_eval_on_a_real_model_counts_what_results_show(site, smol):
    sorted_already = {"business": ["ferry-merger", "bakery-expansion"], "Sport": ["tennis-injury", "cup-semi-final"]}
    files = {
        f"{label}/deep/{n}.txt": (EXAMPLES / f"{n}.txt").read_text() for label, ns in sorted_already.items() for n in ns
    }
    folder = site.folder(files | {"README.txt": "Loose", "Sport/empty.txt": ""})
    found = site.json("eval", folder, "--model", smol)
    rows = [(path.split("/")[0], row["label"]) for path, row in site.check_books().items() if row["label"]]
    assert (found["documents"], found["unlabelled_documents"]) == (4, 1)
    assert found["right"] == sum(truth == label for truth, label in rows) >= 2
    assert found["confusion"] == {t: {g: rows.count((t, g)) for g in sorted_already} for t in sorted_already}
    assert sum(band["documents"] for band in found["bands"]) == 4
    shown = site("eval", folder, "--model", smol)
    assert (
        f"{found['right']} of 4" in shown.stdout and "(2) business" in shown.stdout and "no subfolder" in shown.stderr
    )


@pytest.mark.slow
def test_eval_takes_fifty_described_labels_and_a_sample(site):
    site.folder({"labels.txt": "".join(f"Topic {n}: All about {n}\n" for n in range(50))}, ".")
    folder = site.folder({f"topic {n}/a.txt": f"Text {n}" for n in range(6)})
    shown = site("eval", folder, "--labels-file", "labels.txt", "--sample", 3, "--multi-label").stdout
    rows = site.check_books()
    assert len(rows) == 3 and "(50)" not in shown
    assert all(len(row["scores"]) == 50 and row["labels"][0] == row["label"] for row in rows.values())
    assert "'topic 2' is not one of the labels" in site.refusal("eval", folder, "--labels", "topic 0,topic 1", code=2)


def test_the_statistics_match_worked_examples():
    def judge(*pairs):
        figures = SimpleNamespace(id=1, model="model", documents_per_hour=0)
        rows = ({"label": label, "confidence": sure, "review": "Low." * (sure < 0.85)} for sure, label in pairs)
        return score_labels(figures, "ab", [("a", row) for row in rows])

    assert judge(*[(0.9, "a")] * 90, *[(0.9, "b")] * 10).accuracy_interval == pytest.approx((0.8256, 0.9448), abs=1e-4)
    assert judge((0.9, "a"), (0.8, "b"), (0.8, "a"), (0.3, "b")).auroc == 3.5 / 4
    marks = judge((0.9, "b"), (0.8, "b"), (0.8, "a"))
    assert (marks.review_documents, marks.wrong_in_review) == (2, 1)
    assert (marks.review_share, marks.unmarked_accuracy) == (2 / 3, 0)
    assert judge((0.5, "a")).unmarked_accuracy is None
    assert judge((0.9, "a")).auroc is None


def test_a_program_can_submit_and_try_with_no_terminal(site, capfd):
    class Listener(Progress):
        def show(self, what, done, total, detail=None):
            shown.add((what, done, total))

        def say(self, line):
            said.append(line)

    shown, said, folder, task = set(), [], site.folder(7), Task.parse({"labels": "a,b"})
    queued = submit(site.parsed_settings(), [folder], NewJob(task), Selection(), Listener())
    assert (queued.documents["queued"], said) == (7, ["Job 1: 7 queued."]) and ("Reading files", 7, 7) in shown
    with ThreadPoolExecutor(1) as thread:
        trial, _ = thread.submit(try_task, site.parsed_settings(), [folder], task, Selection(), 2).result()
    assert (len(trial.rows), trial.projection.documents, capfd.readouterr()) == (2, 7, ("", ""))
