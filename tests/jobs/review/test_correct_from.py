"""Edits made in an export, as spreadsheet programs save it."""

import csv
import shutil
import subprocess
from datetime import date

import openpyxl
import pytest

from jobs.review.edits import Edit, correct
from jobs.review.sheet_files import is_unedited, yes_or_no
from tests.support.answered import answered_job


@pytest.fixture
def site(site):
    answered_job(site.database)
    return site


def changes(site, file, code=0):
    done = site.json("correct", 1, "--from", file, code=code)
    return {(one["path"], one["name"]): one["after"] for one in done["changes"]}, done["problems"]


def exported_lines(site, job=1):
    (site.root / "night.csv").unlink(missing_ok=True)
    site("results", job, "--output", "night.csv")
    with (site.root / "night.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save_csv(site, lines, encoding="utf-8", **dialect):
    with (site.root / "night.csv").open("w", encoding=encoding, errors="replace", newline="") as file:
        writer = csv.DictWriter(file, list(lines[0]), **dialect)
        writer.writeheader()
        writer.writerows(lines)
    return "night.csv"


@pytest.mark.parametrize("name", ["night.csv", "night.xlsx"])
def test_an_export_that_nobody_touched_changes_and_confirms_nothing(site, name):
    site("results", 1, "--output", name)
    site("correct", 1, "0.txt", "--label", "bill", "--field", "total=5")  # so that the export is out of date
    assert changes(site, name) == ({}, [])


def test_edits_in_either_sheet_of_a_workbook_are_taken_once(site):
    site("results", 1, "--output", "night.xlsx")
    book = openpyxl.load_workbook(site.root / "night.xlsx")

    def put(sheet, row, heading, value):
        column = [cell.value for cell in book[sheet][1]].index(heading) + 1
        book[sheet].cell(row + 2, column).value = value

    put("Answers", 0, "label", " Bill ")
    put("Answers", 0, "total due", date(2027, 6, 3))
    put("Results", 0, "total", 1250.5)
    put("Results", 0, "sender", None)
    put("Answers", 1, "label", "bill")
    put("Results", 1, "label", "other")
    put("Answers", 2, "confirm", "x")
    book.save(site.root / "night.xlsx")
    found, problems = changes(site, "night.xlsx", code=1)
    assert {name: after for (path, name), after in found.items() if path == "0.txt"} == {
        "label": "bill",
        "fields.total": "EUR 1,250.50",
        "fields.total due": "2027-06-03",
        "fields.sender": "not found",
    }
    assert problems == ["1.txt (Results row 3): Its label is both 'bill' and 'other'."]
    assert [row["review"] is None for row in site.rows().values()] == [True, False, True]
    assert ("0.txt", "label") not in changes(site, "night.xlsx", code=1)[0]


def test_csv_as_a_german_excel_saves_it_sorted_and_filtered(site):
    lines = exported_lines(site)[::-1]
    for line in lines:
        line["total due"] = ".".join(line["total due"].split("-")[::-1])
        line["total"] = line["total"].replace(".", ",")
        line["paid"] = {"True": "WAHR", "False": "FALSCH"}[line["paid"]]
        line |= {name: line[name].lstrip("0") for name in ("label", "labels", "sender")}
    lines[2] |= {"total due": "03.06.2027", "total": "1250,5", "total_currency": "USD"}
    assert changes(site, save_csv(site, lines, "cp1252", delimiter=";")) == (
        {("0.txt", "fields.total"): "USD 1,250.50", ("0.txt", "fields.total due"): "2027-06-03"},
        [],
    )


def test_each_row_that_cannot_be_used_is_named_and_the_rest_are_taken(site):
    first, second, third = exported_lines(site)
    lines = [
        first | {"label": "memo"},
        second | {"stamp": "n99-0"},
        third | {"label": "bill"},
        third | {"path": "x.txt"},
    ]
    found, problems = changes(site, save_csv(site, lines), code=1)
    assert found == {("2.txt", "label"): "bill"}
    assert sorted(one.partition(":")[0] for one in problems) == ["0.txt (row 2)", "1.txt (row 3)", "x.txt (row 5)"]


def test_an_older_export_brings_back_no_older_correction(site):
    site("correct", 1, "0.txt", "--label", "bill")
    exported_lines(site)
    site("correct", 1, "0.txt", "--label", "other")
    assert changes(site, "night.csv") == ({}, [])


@pytest.mark.parametrize("cells", [{"confirm": "x"}, {"confirm": "label"}, {"label": "007"}])
def test_an_answer_that_changed_since_the_export_is_a_conflict(site, cells):
    first, *_ = exported_lines(site)
    correct(site.database, 1, Edit("bill"))
    found, (problem,) = changes(site, save_csv(site, [first | cells]), code=1)
    assert found == {} and problem.startswith(
        "0.txt (row 2): It has changed since you saw it: its label is now 'bill'."
    )
    assert (site.rows()["0.txt"]["label"], site.rows()["0.txt"]["by_person"]) == ("bill", ["label"])


def test_a_sheet_that_is_handed_in_twice_is_no_conflict(site):
    first, *_ = exported_lines(site)
    sheet = save_csv(site, [first | {"label": "bill", "total": "5", "confirm": "x"}])
    assert changes(site, sheet) == changes(site, sheet)


def test_a_line_confirms_only_the_answers_that_it_names_or_shows(site):
    first, second, _ = exported_lines(site)
    correct(site.database, 1, Edit(summary="Another's."))
    assert changes(site, save_csv(site, [first | {"confirm": "Label"}])) == ({("0.txt", "label"): "letter"}, [])
    narrow = {heading: second[heading] for heading in ("path", "label", "stamp")} | {"confirm": "x"}
    assert changes(site, save_csv(site, [narrow])) == ({("1.txt", "label"): "007"}, [])


def test_an_unknown_word_confirms_nothing_and_is_named(site):
    first, second, _ = exported_lines(site)
    lines = [first | {"confirm": "wrong", "label": "bill"}, second | {"confirm": "nein"}]
    found, (problem,) = changes(site, save_csv(site, lines), code=1)
    assert found == {("0.txt", "label"): "bill"}
    assert problem.startswith("0.txt (row 2): 'wrong' under `confirm` confirms nothing.")


def test_only_known_words_are_yes_or_no():
    assert all(map(yes_or_no, ["X", " ok ", True, 1.0, "WAHR", "Oui", "✔️", "네"]))
    assert {yes_or_no(cell) for cell in (None, "", False, 0, "Nein", "FAUX")} == {False}
    assert {yes_or_no(cell) for cell in ("wrong", "?", "✗", "not ok", 2)} == {None}


def test_a_text_with_a_date_in_it_stays_a_text(site):
    lines = [line | {"total due": "/".join(line["total due"].split("-")[::-1])} for line in exported_lines(site)]
    lines[0]["sender"] = "Order of 5 May 2027"
    assert changes(site, save_csv(site, lines)) == ({("0.txt", "fields.sender"): "Order of 5 May 2027"}, [])


def test_copies_are_corrected_once_and_must_agree(site):
    site.do(site.folder(dict.fromkeys(("a.txt", "b.txt"), "The same.")), "--labels", "x,y,z")
    lines = [{"path": "a.txt", "label": "x"}, {"path": "b.txt", "label": "y"}, {"path": "b.txt", "label": "z"}]
    assert "is both" in site("correct", "last", "--from", save_csv(site, lines), code=1).stderr
    lines = [line | {"confirm": "x"} for line in exported_lines(site, "last")]
    disputed = [lines[0], lines[1] | {"label": "x" if lines[1]["label"] == "y" else "y"}]
    assert "changed in a copy" in site("correct", "last", "--from", save_csv(site, disputed), code=1).stderr
    site("correct", "last", "--from", save_csv(site, lines))
    assert site.count("corrections") == 1


def test_a_cell_that_a_code_page_may_have_garbled_is_not_taken(site):
    site("correct", 1, "0.txt", "--field", "sender=Müller")
    found, problems = changes(site, save_csv(site, exported_lines(site), "mac_roman"), code=None)
    assert found == {} and all("UTF-8" in problem for problem in problems)


@pytest.mark.parametrize(
    ("exported", "saved", "is_edit"),
    [
        ("4006381333932", "4.00638E+12", False),
        ("4006381333931", "4006381333937", True),
        ("1234567890123456", 1234567890123450, False),
        (1234.56789012345, "1234.567890", False),
        (1250.5, "1250", True),
        ("2027-03-01", "3/1/2027", False),
        ("01/03/2027", "03/01/2027", True),
        ("3-4", "4-Mar", False),
        ("3-4", "3-5", True),
        ("Łódź", "?ód?", False),
        ("Lodz", "Lodz?", True),
        (None, "", False),
        ("word", "", True),
    ],
)
def test_what_a_spreadsheet_does_by_itself_is_no_edit(exported, saved, is_edit):
    assert is_unedited(saved, exported, "") != is_edit


def test_paths_and_labels_alone_will_do(site):
    assert changes(site, save_csv(site, [{"Path": "1.txt", "Label": "bill"}], "utf-16", delimiter="\t")) == (
        {("1.txt", "label"): "bill"},
        [],
    )


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", b"PK\3\4 cut short", b"\0\1\2\xff" * 50])
def test_another_kind_of_file_is_refused(site, content):
    (site.root / "other.xlsx").write_bytes(content)
    assert "--from takes" in site.refusal("correct", 1, "--from", "other.xlsx", code=2)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_what_libreoffice_saves_holds_only_the_persons_edit(site):
    site("results", 1, "--output", "night.xlsx")
    book = openpyxl.load_workbook(site.root / "night.xlsx")
    book["Answers"]["B2"] = "bill"
    book.save(site.root / "night.xlsx")
    office = ["soffice", f"-env:UserInstallation=file://{site.root}/profile", "--headless", "--convert-to"]
    for form in ("xlsx", "ods", "csv"):
        subprocess.run(
            [*office, form, "--outdir", "saved", "night.xlsx"], cwd=site.root, check=True, capture_output=True
        )
        assert changes(site, f"saved/night.{form}") == ({("0.txt", "label"): "bill"}, [])
        site("correct", 1, "0.txt", "--undo")
