"""Tables as people save them, from `--rows` to the results beside their columns."""

import csv
import io
import json
import tracemalloc
import zipfile
from datetime import date, datetime

import openpyxl
import pytest
import xlsxwriter
import xlwt
from sqlalchemy import select

from jobs.errors import UsageError
from jobs.intake.changes import Selection, documents_for
from jobs.intake.extract import Extraction
from jobs.intake.tables import Columns
from jobs.intake.walk import walk
from jobs.results.beside import beside_table
from jobs.results.row import result_rows
from jobs.store import submission
from jobs.store.submission import NewJob
from jobs.store.tables import documents
from tests.support.records import new_task

GRID = [["ID", "Customer", "Body"], ["T-1", "Zoë", 'Grüße, the "pump"; it leaks.\nAgain.'], ["T-2", "Jo", "Café | bar"]]
TEXTS = {"T-1": GRID[1][2], "T-2": GRID[2][2]}
BY_ID = Columns(("body",), "id")
OPTIONS = ("--rows", "body", "--id-column", "id")


def delimited(grid, separator=",", encoding="utf-8", line_end="\r\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_end).writerows(grid)
    return text.getvalue().encode(encoding)


def workbook(sheets, finish=lambda book: None, **options):
    with xlsxwriter.Workbook(data := io.BytesIO(), options) as book:
        for name, grid in sheets.items():
            sheet = book.add_worksheet(name)
            for number, cells in enumerate(grid):
                sheet.write_row(number, 0, cells)
        finish(book)
    return data.getvalue()


def old_workbook(grid):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Tickets")
    for number, cells in enumerate(grid):
        for place, cell in enumerate(cells):
            sheet.write(number, place, cell)
    book.save(data := io.BytesIO())
    return data.getvalue()


def json_lines(grid):
    return "".join(json.dumps(dict(zip(grid[0], cells, strict=True))) + "\n" for cells in grid[1:]).encode()


@pytest.fixture
def table(tmp_path):
    def read(name, data, columns=BY_ID):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return {item.member: item for item in Extraction(False, columns=columns).of(tmp_path / name)}

    return read


def texts(items):
    return {member: item.text for member, item in items.items()}


UNTIDY = [["Tickets, March"], [], ["Body"], [" id ", "Customer", "BODY"], GRID[1], ["", "", ""], [], GRID[2], []]
SAVED = {
    "plain.csv": delimited(GRID),
    "semicolons.csv": b"sep=;\r\n" + delimited(GRID, ";", "cp1252"),
    "bom.csv": delimited(GRID, encoding="utf-8-sig"),
    "unicode.tsv": delimited(GRID, "\t", "utf-16"),
    "bars.CSV": delimited(GRID, "|", line_end="\n"),
    "untidy.csv": delimited(UNTIDY, ";"),
    "joined.csv": delimited([*GRID[:2], GRID[0], GRID[2]]),
    "export.xls": delimited(GRID, "\t"),
    "shared.xlsx": workbook({"Tickets": UNTIDY}),
    "inline.xlsx": workbook({"Tickets": GRID, "Empty": []}, constant_memory=True),
    "old.xls": old_workbook(UNTIDY),
    "lines.jsonl": b"\xef\xbb\xbf" + json_lines(GRID).replace(b"\n", b"\r\n\r\n"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_gives_the_same_rows_however_it_was_saved(table, name):
    items = table(name, SAVED[name])
    assert texts(items) == TEXTS
    assert [list(item.cells.values()) for item in items.values()] == GRID[1:]
    is_weak_guess = name == "semicolons.csv"  # it is short, and not in Unicode
    assert all(bool(item.note) == is_weak_guess and not item.error for item in items.values())


@pytest.mark.parametrize("name", ["untidy.csv", "shared.xlsx", "old.xls"])
def test_without_ids_rows_have_the_numbers_that_a_spreadsheet_shows(table, name):
    assert list(table(name, SAVED[name], Columns(("body",)))) == ["5", "8"]


def test_xls_rows_keep_their_numbers_below_empty_ones(table):
    assert list(table("a.xls", old_workbook([[], [], *GRID]), Columns(("body",)))) == ["4", "5"]


def test_in_a_table_of_one_column_commas_are_text(table):
    items = table("a.csv", 'Answer\nGood, but slow; ok\n"Two\nlines"\n', Columns(("answer",)))
    assert texts(items) == {"2": "Good, but slow; ok", "3": "Two\nlines"}


def test_an_old_code_page_is_noticed_far_into_the_file(table):
    grid = [["id", "body"], *([n, "plain " * 200] for n in range(1000)), ["k", "다음 달부터 창고 임대료가 오릅니다."]]
    assert table("a.csv", delimited(grid, encoding="cp949"))["k"].text == grid[-1][1]


def test_several_columns_make_one_text(table):
    assert table("a.csv", SAVED["plain.csv"], Columns(("customer", "body"), "id"))["T-2"].text == "Jo\n\nCafé | bar"


@pytest.mark.parametrize(
    ("name", "data", "said"),
    [
        ("a.csv", "Title\nID;Text;Date\n1;a;b\n", "no column 'body'. Its columns are 'ID', 'Text', 'Date'."),
        ("a.csv", "No,Body\n1,a\n", "no column 'id'. Its columns are 'No', 'Body'."),
        ("a.xlsx", workbook({"A": [["id", "Text"], [1, "a"]]}), "no column 'body'. Its columns are 'id', 'Text'."),
        ("a.jsonl", '{"id": 1}\n{"id": 2, "text": "a"}\n', "no column 'body'. Its columns are 'id', 'text'."),
        ("a.jsonl", '[\n{"id": 1},\n]', "No line of it is a JSON object"),
        ("a.csv", "id,body\n7,a\n8,b\n 7 ,c\n", "The id '7' is in row 2 and again in row 4."),
        ("a.jsonl", '{"id": 7, "body": "a"}\n{"id": 7.0, "body": "b"}', "The id '7' is in row 1 and again in row 2."),
        ("a.csv", "id,body,body\n1,a,b\n", "Columns 2 and 3 are both named 'body'."),
        ("a.csv", 'id,body\n1,a\n2,"open\n3,b\n', "In row 3, a cell starts with a quote"),
        ("a.csv", f"id,body\n{'x' * 501},a\n", "The id in row 2 is over 500"),
        ("a.csv", bytes(range(256)) * 4, "not text"),
        ("a.xlsx", SAVED["shared.xlsx"][:-200], "damaged"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_table_that_cannot_be_trusted_fails_whole_and_says_why(table, name, data, said):
    [(member, item)] = table(name, data).items()
    assert (member, item.state) == ("", "failed") and said in item.error


def test_a_bad_row_is_named_and_the_rest_are_read(table):
    items = table("a.csv", "id,body,by\n1,cut, here,Jo\n2, ,Jo\n,no id,Jo\n4,short\n../5,up,Jo\n2027/6,fine,Jo\n")
    assert {member: item.state for member, item in items.items()} == {
        "1": "failed",
        "2": "skipped",
        "(row 4)": "queued",
        "4": "queued",
        "..%2F5": "queued",
        "2027/6": "queued",
    }
    assert "more cells" in items["1"].error and "no text in 'body'" in items["2"].error
    assert "no id" in items["(row 4)"].note and "fewer cells" in items["4"].note
    assert items["1"].cells == {"id": "1", "body": "cut", "by": "here", "column 4": "Jo"}

    lines = '{"id": 1, "Body": "a \\ud83d", "n": NaN, "tags": [1]}\n{"id": 2, "bo\n{"id": 3}\n'
    items = table("a.jsonl", lines)
    assert [item.state for item in items.values()] == ["queued", "failed", "skipped"]
    assert items["1"].cells == {"id": 1, "Body": "a \ufffd", "n": None, "tags": [1]}


def test_cells_of_a_workbook_keep_their_meaning(table):
    def finish(book):
        sheet = book.worksheets()[0]
        sheet.write(1, 0, 42, book.add_format({"num_format": "00000"}))
        sheet.write(1, 2, date(2027, 1, 31), book.add_format({"num_format": 14}))
        sheet.write(1, 3, datetime(2027, 1, 31, 9, 30), book.add_format({"num_format": "d.m.yy hh:mm"}))  # noqa: DTZ001
        sheet.write(1, 4, 0.1 + 0.2, book.add_format({"num_format": '0.00 "days";[Red]0'}))
        sheet.write_formula(2, 1, '=C2&"x"')
        sheet.write_formula(3, 1, '=C2&"x"', value="Worked out")

    grid = [["id", "body", "day", "at", "", "day"], [0, "a\r\nb _x000D_", 0, 0, 0, True], [17], [1234567890123]]
    items = table("a.xlsx", workbook({"A": grid}, finish))
    assert items["00042"].cells == {
        "id": "00042",
        "body": "a\r\nb _x000D_",
        "day": "2027-01-31",
        "at": "2027-01-31 09:30:00",
        "column 5": 0.3,
        "day (2)": True,
    }
    assert "without a value" in items["17"].error and items["1234567890123"].text == "Worked out"


def test_every_sheet_is_read_or_named(table):
    sheets = {"Cover": [["Made by", "Jo"]], "March": GRID, "April": GRID[:2], "Old": GRID}
    items = table("a.xlsx", workbook(sheets, lambda book: book.worksheets()[3].hide()))
    assert list(items) == ["", "T-1", "T-2", "April/T-1"]
    assert "'Cover' was not read" in items[""].error and "'Old' is hidden" in items[""].error


@pytest.mark.slow
def test_bad_options_and_tables_are_refused_and_leave_no_job(site):
    folder = site.folder({"t.csv": SAVED["plain.csv"], "a.txt": "A letter"})
    assert "t.csv: It has no column 'text'" in site.refusal("submit", folder / "t.csv", "--rows", "text", code=2)
    assert "needs --rows" in site.refusal("submit", folder, "--id-column", "id", code=2)
    assert "name of a column" in site.refusal("submit", folder, "--rows", " ", code=2)
    assert "no table" in site.refusal("submit", folder / "a.txt", "--rows", "body", code=2)
    assert site.count("documents") == 0
    assert "t.csv: It has no column 'text'" in site("submit", folder, "--rows", "text").stderr
    assert {path: row["state"] for path, row in site.rows().items()} == {"a.txt": "queued", "t.csv": "failed"}
    assert site("extract", folder / "t.csv", *OPTIONS).stdout.endswith("==> T-2 <==\nCafé | bar\n")


def submit(database, file, columns=BY_ID, task=None, new_only=False):
    """The job's id, and the paths that it has."""
    job = NewJob(task or new_task(2))
    by_file = documents_for(database, job, walk([file]), Selection(new_only, columns=columns))
    job_id = submission.submit(database, job, (item for items in by_file for item in items))
    with database.read() as connection:
        return job_id, [row["path"] for row in result_rows(connection, job_id)]


def test_a_table_night_after_night(database, tmp_path):
    (file := tmp_path / "t.csv").write_bytes(delimited([*GRID, ["T-3", "Al", ""]]))
    every = ["t.csv/T-1", "t.csv/T-2", "t.csv/T-3"]
    assert submit(database, file, None)[1] == ["t.csv"]
    assert submit(database, file, new_only=True)[1] == every
    assert submit(database, file, new_only=True)[1] == []
    assert submit(database, file, None)[1] == ["t.csv"]
    assert submit(database, file, Columns(("customer",), "id"), new_only=True)[1] == every
    assert submit(database, file, task=new_task(3), new_only=True)[1] == every
    file.write_bytes(delimited([GRID[0], ["T-4", "Bo", TEXTS["T-1"]], GRID[1], ["T-2", "Jo", "Edited"]]))
    assert submit(database, file, new_only=True)[1] == ["t.csv/T-4", "t.csv/T-2"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "write"), [("a.csv", delimited), ("a.jsonl", json_lines), ("a.xlsx", lambda grid: workbook({"A": grid}))]
)
def test_reading_takes_no_more_memory_for_more_rows(tmp_path, name, write):
    def peak_bytes(count):
        grid = [["id", "body"], *([n, f"{n} " + "pump " * 100] for n in range(count))]
        (tmp_path / name).write_bytes(write(grid))
        tracemalloc.start()
        try:
            assert sum(1 for item in Extraction(False, columns=BY_ID).of(tmp_path / name) if item.text) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak_bytes(1)  # the imports
    assert peak_bytes(6000) < peak_bytes(1000) + 200_000


def test_new_only_does_not_renew_rows_one_by_one(database, tmp_path):
    """Each renewal would go through all the rows of the file."""
    (file := tmp_path / "t.csv").write_bytes(delimited(GRID))
    submit(database, file)
    file.write_bytes(delimited(GRID, ";") + b"\n")
    by_file = documents_for(database, NewJob(new_task(2)), walk([file]), Selection(True, columns=BY_ID))
    assert [(item.touched, item.document_id) for items in by_file for item in items] == [(None, 1), (None, 2)]


def test_the_columns_of_all_tables_stand_beside_the_answers_under_names_of_their_own(database, tmp_path):
    (folder := tmp_path / "in").mkdir()
    (folder / "a.csv").write_text("ID,Body,Label,original_Label\n1,One,old,older\n")
    (folder / "b.jsonl").write_text('{"ID": 2, "Body": "Two", "tags": [1, {"a": null}]}\n')
    (folder / "c.txt").write_text("A letter")
    task = new_task(0, ["a", "b"])
    job_id, whole_id = submit(database, folder, task=task)[0], submit(database, folder, None, task)[0]
    with database.read() as connection:
        headings, lines = beside_table(connection, job_id, result_rows(connection, job_id), task)
        assert headings[:5] == ["original_ID", "Body", "original_original_Label", "original_Label", "tags"]
        assert headings[5:] == ["label", "confidence", "review", "state", "error", "note", "path", "id", "stamp"]
        assert [[*line[:5], line[-3]] for line in lines] == [
            ["1", "One", "old", "older", None, "a.csv/1"],
            [2, "Two", None, None, '[1, {"a": null}]', "b.jsonl/2"],
            [None, None, None, None, None, "c.txt"],
        ]
        with pytest.raises(UsageError, match="no rows of a table"):
            beside_table(connection, whole_id, [], task)


@pytest.mark.slow
def test_results_are_written_beside_the_original_columns(site):
    grid = [*GRID, ["T-3", "=1+1", "Due on 31 January 2027."], ["T-4", "Al", ""]]
    file = site.folder({"t.xlsx": workbook({"A": grid}, strings_to_formulas=False)}) / "t.xlsx"
    site.do(file, *OPTIONS, "--labels", "fault,other", "--field", "due:date")
    labels = [row["label"] for row in site.rows().values()]
    assert all(labels[:3]) and labels[3] is None

    def written(name):
        site("results", "last", "--with-columns", "--output", site.root / name)
        return site.root / name

    lines = [json.loads(line) for line in written("out.jsonl").read_text().splitlines()]
    assert [(one["original_ID"], one["Customer"], one["label"]) for one in lines] == [
        (cells[0], cells[1], label) for cells, label in zip(grid[1:], labels, strict=True)
    ]
    with written("out.csv").open(encoding="utf-8-sig", newline="") as text:
        rows = list(csv.DictReader(text))
    assert (rows[0]["Body"], rows[0]["path"], rows[2]["Customer"]) == (TEXTS["T-1"], "t.xlsx/T-1", "'=1+1")
    sheet = openpyxl.load_workbook(written("out.xlsx")).worksheets[0]
    assert [cell.value for cell in sheet[1]] == list(rows[0]) == list(lines[0])
    assert (sheet["B4"].value, sheet["B4"].data_type, sheet["D2"].value) == ("=1+1", "s", labels[0])


@pytest.mark.slow
def test_the_present_table_is_written_whole_after_a_night_with_nothing_new(site):
    file = site.folder({"t.csv": "id,body\n1,One\n2,\n3,Three\n"}) / "t.csv"
    submit(site.database, file)
    file.write_text("id,body\n4,Four\n1,One\n2,\n")
    submit(site.database, file)
    changes = {path: row["change"] for path, row in site.rows().items()}
    assert changes == {"t.csv/4": "new", "t.csv/1": "unchanged", "t.csv/2": "unchanged"}
    assert submit(site.database, file, new_only=True)[1] == []
    lines = csv.DictReader(site("results", "last", "--present", "--with-columns").stdout.splitlines())
    assert [line["body"] for line in lines] == ["One", "", "Four"]


@pytest.mark.parametrize("text", ["A text", ""])
def test_forget_removes_a_rows_cells(site, text):
    file = site.folder({"t.csv": f"id,customer,body\n1,Jo,{text}\n2,Al,Another\n"}) / "t.csv"
    submit(site.database, file)
    site("forget", file / "1")
    assert site.sql("SELECT path FROM documents WHERE cells IS NOT NULL") == [("t.csv/2",)]


def test_new_only_brings_the_other_cells_of_a_known_row_up_to_date(database, tmp_path):
    (file := tmp_path / "t.csv").write_text("id,status,body\n1,open,One\n2,open,One\n")
    submit(database, file)
    file.write_text("id,status,body\n1,closed,One\n2,open,One\n")
    assert submit(database, file, new_only=True)[1] == []
    with database.read() as connection:
        stored = connection.scalars(select(documents.c.cells).order_by(documents.c.id))
        assert [cells["status"] for cells in stored] == ["closed", "open"]


def test_a_hidden_row_of_an_xls_is_doubted(table):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Tickets")
    for number, text in enumerate(["body", "plain", "hidden", "last"], 1):
        sheet.write(number, 0, text)
    sheet.row(3).hidden = True
    book.save(data := io.BytesIO())
    items = table("a.xls", data.getvalue(), Columns(("body",)))
    assert [item.text for item in items.values() if item.doubt] == ["hidden"]


def test_a_hidden_row_of_an_ods_is_doubted(table):
    def row(text, attributes=""):
        cell = f'<table:table-cell office:value-type="string"><text:p>{text}</text:p></table:table-cell>'
        return f"<table:table-row {attributes}>{cell}</table:table-row>"

    rows = '<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>' + row("body")
    rows += row("twice", 'table:number-rows-repeated="2"') + row("hidden", 'table:visibility="filter"') + row("last")
    spaces = " ".join(f'xmlns:{name}="urn:{name}"' for name in ("office", "table", "text"))
    sheet = f'<table:table table:name="A">{rows}</table:table>'
    with zipfile.ZipFile(data := io.BytesIO(), "w") as package:
        package.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        package.writestr("META-INF/manifest.xml", "<manifest/>")
        package.writestr("content.xml", f"<office:document-content {spaces}>{sheet}</office:document-content>")
    items = table("a.ods", data.getvalue(), Columns(("body",)))
    assert [item.text for item in items.values() if item.doubt] == ["hidden"]


@pytest.mark.parametrize(("encoding", "doubted"), [("cp1252", ["2"]), ("utf-8", []), ("utf-8-sig", []), ("utf-16", [])])
def test_a_weak_guess_of_the_encoding_marks_the_rows_that_depend_on_it(table, encoding, doubted):
    items = table("a.csv", "id,body\n1,Tea\n2,Café\n".encode(encoding))
    assert [member for member, item in items.items() if item.doubt] == doubted
