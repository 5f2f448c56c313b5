"""Labels and fields files as spreadsheets, JSON and YAML."""

import csv
import json

import openpyxl
import pytest

from jobs.errors import UsageError
from jobs.intake.option_files import fields_in_file, labels_in_file

TITLES = [
    [],
    [["Our plan"]],
    [["Labels"]],
    [["Fields"], []],
    [["Our plan, as agreed"], ["Version 2"], [], []],
    [[], ["Our plan", "May 2027"], []],
]
FIELDS = [
    {"name": "total", "type": "money", "description": "To pay", "labels": ["invoice"]},
    {"name": "parties", "type": "text", "description": "", "many": True},
]


@pytest.fixture(params=["csv ,", "csv ;", "tsv \t", "xlsx "])
def saved(request, tmp_path):
    suffix, mark = request.param.split(" ")

    def save(rows):
        file = tmp_path / f"list.{suffix}"
        if mark:
            width = max(map(len, rows))
            with file.open("w", newline="", encoding="utf-8-sig") as opened:
                csv.writer(opened, delimiter=mark).writerows(row + [""] * (width - len(row)) for row in rows)
        else:
            book = openpyxl.Workbook()
            for row in rows:
                book.active.append([None, *row])
            book.save(file)
        return file

    return save


@pytest.mark.parametrize("headings", [["label", "description"], ["Category:", "Meaning"]])
def test_a_title_above_the_headings_is_no_label(saved, headings):
    for title in TITLES:
        file = saved([*title, headings, ["memo", "A note"], ["name", ""]])
        assert labels_in_file(file) == {"memo": "A note", "name": ""}


@pytest.mark.parametrize(
    "rows",
    [
        [["spam"], ["ham"], ["label"], ["memo"], ["loan"]],
        [["Plan"], ["Label"], ["memo"], ["loan"]],
        [["Our plan"], ["Category"], ["memo"], ["loan"]],
        [["Plan"], [], ["Name"], ["memo"], ["loan"]],
        [["Plan"], ["Label", "Remarks"], ["memo", "A note"], ["loan", "Money"]],
        [["Plan"], [], ["memo", "A note"], ["loan", "Money"]],
    ],
)
def test_what_may_be_a_title_or_a_label_is_refused_until_headings_settle_it(saved, rows):
    with pytest.raises(UsageError, match="may be a title or a label"):
        labels_in_file(saved(rows))
    assert list(labels_in_file(saved([["label", "description"], *rows]))) == [row[0] for row in rows if row]


def test_a_title_that_is_set_off_from_the_heading_label_is_no_label(saved):
    assert list(labels_in_file(saved([["Plan"], [], ["Label"], ["memo"], ["loan"]]))) == ["memo", "loan"]


@pytest.mark.parametrize(("written", "description"), [("null", ""), ("~", ""), ("'null'", "null")])
def test_null_in_yaml_is_no_description(tmp_path, written, description):
    (file := tmp_path / "fields.yaml").write_text(f"total: {{type: money, description: {written} }}")
    assert fields_in_file(file)[0]["description"] == description


@pytest.mark.parametrize(
    "rows", [[["address"], ["name"], ["phone"], ["mail"]], [["other"], ["memo", "A note"], [], ["loan", "Money"]]]
)
def test_a_first_label_is_not_taken_for_a_title(saved, rows):
    assert list(labels_in_file(saved(rows))) == [row[0] for row in rows if row]


def test_fields_come_from_a_table_with_or_without_a_title(saved):
    rows = [["total", "money", "To pay", "", "invoice"], ["parties", "", "", True]]
    for title in TITLES:
        assert fields_in_file(saved([*title, ["Field", "Type", "Description", "Many", "Labels"], *rows])) == FIELDS


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps(FIELDS)),
        (
            "a.yaml",
            "fields:\n  total: {type: money, description: To pay, labels: [invoice]}\n  parties:\n    many: yes",
        ),
        ("a.toml", '[total]\ntype = "money"\ndescription = "To pay"\nlabels = ["invoice"]\n[parties]\nmany = true'),
    ],
)
def test_many_and_labels_are_read_in_every_form(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert fields_in_file(tmp_path / name) == FIELDS


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "total,money", "headed `name`"),
        ("a.csv", "name,typ\ntotal,money", "'typ'"),
        ("a.csv", "name,type\nlevel,low,high", "more cells"),
        ("a.csv", "", "no fields"),
        ("a.xlsx", "name,type", "no XLSX"),
        ("a.json", "3", "not a list of fields"),
        ("a.json", '"total"', "has no name"),
        ("a.yaml", "total: [", "line 1"),
        ("a.yaml", "a: &x date\nb: *x", "alias"),
        ("a.yaml", "a: date\na: money", "twice"),
        ("a.yaml", "? [a]\n: date", "not a list of fields"),
        ("a.yml", "", "no fields"),
    ],
)
def test_a_bad_fields_file_names_the_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=cause):
        fields_in_file(tmp_path / name)
