"""The sheet that is handed over, and handed back."""

import shutil
import subprocess
from datetime import datetime

import openpyxl
import pytest

from jobs.results import workbook
from jobs.review.sheet_files import is_unedited, sum_marks_of
from tests.support.nights import store_night
from tests.support.records import new_task, rows
from tests.support.typed_fields import BILLS_TASK, bill, bills_job


def exported(site):
    site("results", "last", "--output", "night.xlsx")
    book = openpyxl.load_workbook(site.root / "night.xlsx")
    return book, {cell.value: cell.column_letter for cell in book.active[1]}


def offered(book, column):
    (rule,) = (rule for rule in book.active.data_validations.dataValidation if f"{column}2" in rule)
    if rule.formula1.startswith('"'):
        return rule.formula1.strip('"').split(",")
    sheet, cells = rule.formula1.split("!")
    return [cell.value for cell in book[sheet][cells][0]]


def test_the_sheet_has_what_a_reader_needs_by_type(site):
    bills_job(site.database)
    book, at = exported(site)
    sheet = book.active
    assert " ".join(at) == (
        "path label confidence amount amount_currency due sender pages paid risk fees fees_currency "
        "summary review confirm note stamp"
    )
    assert [sheet[f"{at[name]}3"].value for name in ("confidence", "amount", "due", "review")] == [
        0.5,
        0.2,
        datetime.fromisoformat("2027-02-01"),
        "Its confidence is below 70%.",
    ]
    assert [sheet[f"{at['amount']}{row}"].number_format for row in (4, 5)] == ["#,##0.00", "#,##0"]
    assert [sheet[f"{at['paid']}{row}"].value for row in (2, 3, 4)] == ["yes", "no", None]
    assert offered(book, at["risk"]) == ["low", "mid", "high"]
    assert offered(book, at["confirm"])[0] == "label"
    assert all(cell.data_type != "f" for each in book for line in each for cell in line)


def test_any_number_of_labels_is_offered_and_a_path_leads_to_its_file(site):
    labels = ["path", "=A1", *(f"label, number {number}" for number in range(198))]
    store_night(site.database, [{"path": "100% #1 가.pdf", "label": "path", "confidence": 1}], new_task(0, labels))
    book, at = exported(site)
    assert offered(book, at["label"]) == labels
    assert book.active["A2"].hyperlink.target == "FILE:///srv/contracts/100%25%20%231%20%EA%B0%80.pdf"
    assert site.json("correct", 1, "--from", "night.xlsx") == {"changes": [], "problems": []}


def test_paths_past_the_limit_of_links_are_plain(site, monkeypatch):
    bills_job(site.database)
    monkeypatch.setattr(workbook, "LINKS_PER_SHEET", 1)
    with (site.root / "out.xlsx").open("wb") as file:
        workbook.write_xlsx([row | {"link": "http://mill/"} for row in rows(site.database, 1)], file, BILLS_TASK)
    cells = openpyxl.load_workbook(site.root / "out.xlsx").active["A"][1:3]
    assert [(cell.value, bool(cell.hyperlink)) for cell in cells] == [("a", True), ("b", False)]


def test_only_changes_are_printed_and_what_was_confirmed_is_counted_by_name(site):
    bills_job(site.database)
    book, at = exported(site)
    book.active[f"{at['label']}2"] = "lease"
    for row, mark in ((2, "x"), (3, "All"), (4, "label"), (5, "summary")):
        book.active[f"{at['confirm']}{row}"] = mark
    for name in at.keys() - {"path", "label", "amount", "due", "confirm"}:
        book.active.column_dimensions[at[name]].hidden = True
    book.save(site.root / "night.xlsx")
    done = site("correct", 1, "--from", "night.xlsx")
    assert done.stdout == "a: label invoice → lease\n"
    assert done.stderr.splitlines() == [
        "Confirmed as right: due in 2 rows, label in 2 rows, summary in 1 row.",
        "Not confirmed where the column is hidden: summary, amount, sender, pages, paid, risk, fees.",
        "8 rows: 1 corrected, 3 only confirmed, 4 left alone.",
    ]
    assert sorted(site.rows()["b"]["by_person"]) == ["fields.due", "label"]


def test_a_yes_in_an_old_sheet_is_no_edit_but_a_changed_one_is(site):
    bills_job(site.database)
    site("correct", 1, "c", "--field", "paid=yes")
    book, at = exported(site)
    site("correct", 1, "c", "--undo")
    book.active[f"{at['paid']}2"] = "no"
    book.save(site.root / "night.xlsx")
    assert site("correct", 1, "--from", "night.xlsx").stdout == "a: paid yes → no\n"


def test_a_sum_that_comes_back_as_it_was_shown_is_no_edit():
    def is_as_shown(cell, exported):
        return is_unedited(cell, exported, "", sum_marks_of([(cell, exported)]))

    assert all(is_as_shown(cell, 1200.5) for cell in ("1,200.50", "1.200,50", "1\xa0200,50", "1'200.50"))
    assert is_as_shown("640,000", 640000)
    assert not any(is_as_shown(cell, 1200.5) for cell in ("1,200.05", "120,050", "1,200"))


def test_a_fraction_that_looks_like_the_grouped_number_is_an_edit(site):
    store_night(site.database, [bill("a", (1859, "EUR"), pages=1234)], BILLS_TASK)
    book, at = exported(site)
    book.active[f"{at['amount']}2"], book.active[f"{at['pages']}2"] = 1.859, 1.234
    book.save(site.root / "night.xlsx")
    site("correct", 1, "--from", "night.xlsx")
    assert [site.rows()["a"]["fields"][name]["value"] for name in ("amount", "pages")] == [1.859, 1.234]


def test_in_csv_the_other_sums_tell_whether_one_is_grouped(site):
    store_night(site.database, [bill("a", (1859, "EUR"), pages=1234), bill("b", (1200.5, "EUR"))], BILLS_TASK)

    def is_noticed(amount, pages, other):
        (site.root / "night.csv").write_text(f"path;amount;pages\na;{amount};{pages}\nb;{other};\n")
        return any(site.json("correct", 1, "--from", "night.csv", code=None).values())

    assert not is_noticed("1.859", "1234", "1.200,50")
    assert not is_noticed("1,859", "1234", "1,200.50")
    for typed, other in (("1.859", "1,200.50"), ("1.859", "1200.5"), ("1,859", "1.200,50")):
        assert is_noticed(typed, "1234", other)
        assert site.rows()["a"]["fields"]["amount"]["value"] == 1.859
        site("correct", 1, "a", "--undo")
    assert is_noticed("1859", "1.234", "1.200,50")


def test_a_sum_that_no_other_explains_is_reported_and_not_lost(site):
    store_night(site.database, [bill("a", (1859, "EUR")), bill("b", (640000, "KRW"))], BILLS_TASK)

    def outcome(amount):
        (site.root / "night.csv").write_text(f"path;amount\na;{amount}\nb;640,000\n")
        return site.json("correct", 1, "--from", "night.csv", code=None)

    assert outcome("1859") == {"changes": [], "problems": []}
    for typed in ("1.859", "1,859"):
        (problem,) = outcome(typed)["problems"]
        assert problem.startswith(f"a (row 2): Its amount {typed} may be") and f"type {typed}0." in problem
        assert site.rows()["a"]["fields"]["amount"]["value"] == 1859
        assert not outcome(f"{typed}0")["problems"]
        assert site.rows()["a"]["fields"]["amount"]["value"] == 1.859
        site("correct", 1, "a", "--undo")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_libreoffice_keeps_a_column_hidden_and_sums_as_they_are(site):
    store_night(site.database, [bill("a", (1234567.5, "EUR"), due="2027-01-02")], BILLS_TASK)
    book, at = exported(site)
    book.active[f"{at['confirm']}2"] = "x"
    book.active.column_dimensions[at["summary"]].hidden = True
    book.save(site.root / "night.xlsx")
    office = ["soffice", f"-env:UserInstallation=file://{site.root}/profile", "--headless", "--convert-to"]
    for form in ("ods", "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,true"):
        subprocess.run([*office, form, "night.xlsx"], cwd=site.root, check=True, capture_output=True)
    assert "hidden: summary." in site("correct", 1, "--from", "night.ods").stderr
    assert "1,234,567.50" in (site.root / "night.csv").read_text()
    assert "0 corrected" in site("correct", 1, "--from", "night.csv").stderr
