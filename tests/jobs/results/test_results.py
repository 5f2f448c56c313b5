"""Filtering and exporting results."""

import csv
import os
import pty

import openpyxl
import pytest

from jobs.results import workbook
from jobs.store import leases
from jobs.store.step_types import Outcome
from tests.support.records import new_job, new_shift, new_task, outcome_of, rows, take
from tests.support.site import NIGHTMILL

ANSWERS = [
    outcome_of("정치", 0.95, {}, '=HYPERLINK("http://example.com") 예산이 늘었다.', labels=["정치", "law, tax"]),
    outcome_of("law, tax", 0.4, {}, "[bold]Red\x1b[31m\x9b."),
    outcome_of("Sport", 0.9, {}, "<r>Goal</r>", summary_doubt="The summary is in Latin script, not Hangul."),
    Outcome(error="Bad."),
]


@pytest.fixture
def answered(site):
    task = new_task(2, ("정치", "law, tax", "Sport"), multi_label=True, min_confidence=0.5)
    shift = new_shift(site.database, new_job(site.database, len(ANSWERS) + 1, task))
    for outcome in ANSWERS:
        leases.finish(site.database, shift, take(site.database, shift), outcome)
    return site


def test_results_are_filtered_by_label_state_and_review(answered):
    def numbers(*options):
        found = csv.DictReader(answered("results", "last", "--format", "csv", *options).stdout.splitlines())
        return "".join(row["path"][0] for row in found)

    assert numbers("--label", "law, tax") == "01"
    assert numbers("--label", "sport,정치") == "02"
    assert numbers("--state", "failed,Queued") == "34"
    assert numbers("--review") == "12"
    assert numbers("--review", "--label", "sport") == "2"
    assert "정치, law, tax, Sport" in answered.refusal("results", "last", "--label", "art", code=2)
    assert "Review: Its confidence is below 50%." in answered("results", "last", "--review").stdout
    assert answered.json("stats", "last")["review_documents"] == 2


def test_a_workbook_holds_text_as_text(answered):
    answered("results", "last", "--output", "out.XLSX")
    with (answered.root / "out.XLSX").open("rb") as file:
        heading, *lines = openpyxl.load_workbook(file)["Results"].iter_rows()
    first, _, third, *_ = ({name.value: cell for name, cell in zip(heading, line, strict=True)} for line in lines)
    assert (first["summary"].value, first["summary"].data_type) == (ANSWERS[0].answers["summary"], "s")
    assert (first["confidence"].value, first["labels"].value) == (0.95, "정치; law, tax")
    assert first["finished_at"].is_date and third["summary"].value.strip() == "<r>Goal</r>"


def test_exports_begin_with_the_answers(answered):
    answered("results", "last", "--output", "out.xlsx")
    book = openpyxl.load_workbook(answered.root / "out.xlsx")
    assert book.active.title == "Answers"
    assert next(book.active.values) == ("path", "label", "confidence", "summary", "review", "confirm", "note", "stamp")
    headings = next(csv.reader(answered("results", "last", "--format", "csv").stdout.splitlines()))
    assert headings[:6] == ["path", "label", "confidence", "summary", "review", "state"]
    assert list(next(book["Results"].values)) == headings


def test_rows_past_a_sheets_limit_go_on_in_the_next(answered, monkeypatch):
    monkeypatch.setattr(workbook, "ROWS_PER_SHEET", 2)
    with (answered.root / "out.xlsx").open("wb") as file:
        workbook.write_xlsx(rows(answered.database, 1), file, new_task(2))
    assert [sheet.max_row for sheet in openpyxl.load_workbook(answered.root / "out.xlsx")] == [3, 3, 3, 3, 2, 2]


def test_csv_sent_to_a_file_by_the_shell_opens_in_excel(answered):
    process = answered.start("results", "last", "--format", "csv")
    process.wait()
    assert process.output.read_text().startswith("\ufeffpath,")
    assert "\"'=HYPERLINK" in process.output.read_text()


@pytest.mark.parametrize("form", ["table", "csv", "jsonl"])
def test_control_characters_and_markup_do_nothing_in_a_terminal(answered, form):
    terminal, device = pty.openpty()
    actions = [(os.POSIX_SPAWN_DUP2, device, 1)]
    command = [NIGHTMILL, "results", "last", "--format", form, "--label", "law, tax"]
    os.waitpid(os.posix_spawn(NIGHTMILL, command, answered.environment(), file_actions=actions), 0)
    os.write(device, b"END")
    screen = b""
    while not screen.endswith(b"END"):
        screen += os.read(terminal, 4096)
    os.close(device)
    os.close(terminal)
    assert "[bold]Red\\" in screen.decode() and "\x1b[31m" not in screen.decode() and "\x9b" not in screen.decode()
