"""`try` and `eval`."""

import pytest

from jobs.reporting.evaluation import auroc, wilson_interval
from tests.site import EXAMPLES


def test_try_shows_five_answers_projects_the_rest_and_leaves_nothing(site):
    folder = site.folder(40)
    tried = site.json("try", folder, "--labels", "a,b")
    rows, projection = tried["rows"], tried["projection"]
    assert len(rows) == 5 and all(row["label"] for row in rows)
    assert (projection["documents"], projection["surveyed_files"]) == (40, 40)
    seconds = sum(row["prefill_seconds"] for row in rows)
    assert projection["seconds"] * projection["children"] == pytest.approx(8 * seconds, rel=0.02)
    assert projection["energy_joules"] > 7.8 * sum(row["energy_joules"] for row in rows) > 0
    assert (site.count("jobs"), site.count("texts")) == (0, 0)
    assert site.json("status", site.submit(folder, "--labels", "a,b", "--new-only"))["documents"]["queued"] == 40


def test_try_reads_only_the_start_of_a_long_document_and_says_so(site):
    shown = site("try", site.folder({"long.txt": "The pump ran all night. " * 1000, "bad.pdf": "%PDF"}))
    assert "first 9% read" in shown.stdout and "1 document\nTime" in shown.stdout
    assert "bad.pdf" in shown.stderr


def test_eval_on_a_real_model_counts_what_results_show(site, smol):
    sorted_by_hand = {"business": ["ferry-merger", "bakery-expansion"], "Sport": ["tennis-injury", "cup-semi-final"]}
    files = {
        f"{label}/deep/{n}.txt": (EXAMPLES / f"{n}.txt").read_text() for label, ns in sorted_by_hand.items() for n in ns
    }
    folder = site.folder(files | {"README.txt": "Loose", "Sport/empty.txt": ""})
    found = site.json("eval", folder, "--model", smol)
    rows = [(path.split("/")[0], row["label"]) for path, row in site.check_books().items() if row["label"]]
    assert (found["documents"], found["unlabelled_documents"]) == (4, 1)
    assert found["right"] == sum(truth == label for truth, label in rows) >= 2
    assert found["confusion"] == {t: {g: rows.count((t, g)) for g in sorted_by_hand} for t in sorted_by_hand}
    assert sum(band["documents"] for band in found["bands"]) == 4
    shown = site("eval", folder, "--model", smol)
    assert (
        f"{found['right']} of 4" in shown.stdout and "(2) business" in shown.stdout and "no subfolder" in shown.stderr
    )


def test_eval_takes_fifty_described_labels_and_a_sample(site):
    site.folder({"labels.txt": "".join(f"Topic {n}: All about {n}\n" for n in range(50))}, ".")
    folder = site.folder({f"topic {n}/a.txt": f"Text {n}" for n in range(6)})
    shown = site("eval", folder, "--labels-file", "labels.txt", "--sample", 3, "--multi-label").stdout
    rows = site.check_books()
    assert len(rows) == 3 and "Mistakes" in shown
    assert all(len(row["scores"]) == 50 and row["labels"][0] == row["label"] for row in rows.values())
    assert "'topic 2' is not one of the labels" in site.refusal("eval", folder, "--labels", "topic 0,topic 1", code=2)


def test_the_statistics_match_worked_examples():
    assert wilson_interval(90, 100) == pytest.approx((0.8256, 0.9448), abs=1e-4)
    assert auroc([(0.9, True), (0.8, False), (0.8, True), (0.3, False)]) == 3.5 / 4
    assert auroc([(0.9, True)]) is None
