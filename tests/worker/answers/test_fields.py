"""Fields: as they are asked for, pointed at, stored, exported and scored."""

import csv
import json
from datetime import datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobs.actions.field_scores import Verdict, judge
from jobs.actions.references import read_references
from jobs.errors import UsageError
from jobs.intake.option_files import fields_in_file
from jobs.store import leases
from jobs.store.step_types import Outcome
from jobs.task import Task
from jobs.task.field_lists import typed_field
from jobs.task.fields import SPANS_VERSION, Fields
from jobs.task.question import SCORER_VERSION
from tests.support import sample_files
from tests.support.records import new_job, new_shift, take
from tests.support.scripted_fields import BILL, answer

TOML = '[total]\ntype = "money"\ndescription = "The total to pay"\n\n["긴급"]\ntype = ["low", "high"]\n'
FIELDS = [
    {"name": "total", "type": "money", "description": "The total to pay"},
    {"name": "긴급", "type": ["low", "high"], "description": ""},
]


@pytest.mark.parametrize(
    "saved",
    [
        *(TOML.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16")),
        TOML.replace("\n", " \r\n").replace("money", "Money").replace(" = ", "\xa0= ").encode(),
        TOML.replace("[total]", "[fields.total]").replace('["긴급"]', '[fields."긴급"]').encode(),
        TOML.replace("[total]", '[[field]]\nname = "total"').replace('["긴급"]', '[[field]]\nname = "긴급"').encode(),
        'total = {type = "money", description = "The total to pay"}\n"긴급" = "low, high"'.encode(),
    ],
)
def test_a_fields_file_is_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "fields.toml").write_bytes(saved)
    assert fields_in_file(tmp_path / "fields.toml") == FIELDS


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        ("", "no fields"),
        ("[total]\ntype = money", "line 2"),
        ('[total]\ntyp = "money"', "'typ'"),
        ('[total]\ntype = "cash"', "text, id, date, money"),
        ("[total]\ntype = [1, 2]", "in quotes"),
        ('[total]\ntype = ["a"]', "from 2 to"),
        ("fields = 3", "not a list of fields"),
        ("a = " + "[" * 5000, "not a list of fields"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_fields_file_is_refused_with_the_cause(tmp_path, content, phrase):
    (tmp_path / "fields.toml").write_text(content)
    with pytest.raises(UsageError, match=phrase):
        fields_in_file(tmp_path / "fields.toml")


def test_typed_fields_need_no_summary_and_are_stored_as_given():
    task = Task.parse({"fields": [" total : MONEY :The total to pay", "긴급:low|high"]})
    assert task.questions == (Fields(tuple(FIELDS), "", SPANS_VERSION, SCORER_VERSION),)
    stored = json.loads(json.dumps(task.columns()))
    assert Task.of(sentences=stored["sentences"], labels=stored["labels"], **stored["options"]) == task
    assert [typed_field(one)["type"] for one in ("who", "paid:yes/no")] == ["text", "yes-no"]


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"fields": [":money"]}, "needs a name"),
        ({"fields": ["due:date,total"]}, "Repeat it"),
        ({"fields": ["a:text", "A:date"]}, "duplicate"),
        ({"fields": [f"f{n}" for n in range(51)]}, "at most 50"),
        ({"fields": ["a:text"], "date_order": "dmy"}, "needs a date"),
        ({"fields": ["a:date"], "date_order": "us"}, "dmy, mdy"),
        ({"fields": ["a:date"], "labels": "a,b", "fast": True}, "--fast"),
    ],
)
def test_bad_options_are_refused_with_the_cause(options, phrase):
    with pytest.raises(UsageError, match=phrase):
        Task.parse(options)


@pytest.mark.parametrize(
    ("typed", "said", "value", "text"),
    [
        ("f:money", " £840.00", 840, "£840.00"),
        ("f:money", " 840 pounds", 840, "£840.00"),
        ("f:money", " £800", 840, "£840.00"),
        ("f:date", " April 1, 2027", "2027-04-01", "1 April 2027"),
        ("f:number", " 12.", 12, "12"),
        ("f:text", " CORRAN GLASS LTD.", "Corran Glass Ltd", "Corran Glass Ltd"),
        ("f:text", " Leeds", "Leeds", "Leeds"),
        ("f:yes-no", " Yes.", True, BILL),
        ("f:low,very high", " very high", "very high", BILL),
    ],
)
def test_a_value_is_the_documents_own_however_the_model_words_it(typed, said, value, text):
    found = answer(typed, {said: 1.0})["fields"]["f"]
    assert (found["value"], found["text"]) == (value, text)
    assert BILL[found["start"] : found["end"]] == text


@pytest.mark.parametrize(
    ("kind", "written"), [("text", "Leeds"), ("date", "2 March 2027"), ("money", "£840.00"), ("number", "12")]
)
def test_whatever_the_model_wants_to_say_nothing_is_invented(kind, written):
    picked = set()

    @given(st.text(" £8401.7MarchLd,é", max_size=12), st.integers(0, len(written)))
    def ask(noise, length):
        """The model begins like a value of the document, and goes on at random."""
        if field := answer(f"f:{kind}", {f" {written[:length]}{noise}": 1.0})["fields"]["f"]:
            assert BILL[field["start"] : field["end"]] == field["text"] != "" and 0 <= field["confidence"] <= 1
            picked.add(field["text"])

    ask()
    assert written in picked


def test_a_field_is_null_where_the_text_has_no_such_span_or_the_model_would_say_none_of_them():
    assert answer("f:date", {" 1 April": 1.0}, "No day is named.")["fields"] == {"f": None}
    assert answer("f:text", {" Quex": 1.0})["fields"] == {"f": None}
    assert answer("f:low,high", {" not stated": 0.99, " low": 0.01})["fields"] == {"f": None}


@pytest.mark.parametrize(
    ("text", "answers", "phrase"),
    [
        ("Postage is £840. The rest is three thousand.", {" £3,000": 1.0}, "is uncertain"),
        (BILL, {" £840.00": 0.55, " £700.00": 0.45}, "is uncertain"),
        ("Tom proposed to pay £840 for the panes. Ann refused. They agreed on £700.", {" £840": 1.0}, "refused"),
    ],
)
def test_a_doubtful_value_marks_its_row_without_being_named(text, answers, phrase):
    found = answer("f:money", answers, text)
    assert (
        found["fields"]["f"]["value"] == 840
        and phrase in found["fields_doubt"]["f"]
        and "840" not in found["fields_doubt"]["f"]
    )
    assert answer("f:money", {" £840.00": 1.0})["fields_doubt"] is None


def test_a_field_for_what_is_owed_leans_to_the_sum_that_is_asked_for():
    text, answers = "The van that we saw last week cost £900. Please pay £400.", {" £900": 0.7, " £400": 0.3}
    assert [answer(typed, answers, text)["fields"][typed[:5]]["value"] for typed in ("total:money", "price:money")] == [
        400,
        900,
    ]


@pytest.mark.parametrize(
    ("typed", "new", "old", "value"),
    [("price:money", "£250", "£900", 250), ("engineer", "Zak Young", "Di Moss", "Zak Young")],
)
def test_a_field_leans_to_a_mails_new_words_but_takes_what_only_its_history_has(typed, new, old, value):
    top = "Subject: Re: Boiler\nFrom: Bob Ray <bob@example.com>\n\n"
    top += "There has been a change of plan since you wrote to me. "
    history = f"\n\nOn 3 March 2027 at 10:15, Ann Lee <ann@example.com> wrote:\n> It is {old} for the boiler."
    said = {f" {new}.": 0.4, f" {old}.": 0.6}
    [found] = answer(typed, said, f"{top}It is {new} now.{history}")["fields"].values()
    [only] = answer(typed, said, top + history)["fields"].values()
    assert (found["value"], only["text"]) == (value, old)


def test_fields_are_spans_of_short_long_and_paged_documents_read_once_and_reused(anywhere):
    site = anywhere
    site.settings["context_tokens"] = 2048
    long = "\n\n".join(
        f"Hall {n} 서울 had its pump mended on {n % 28 + 1} May 2027 for £{n + 1}.50." for n in range(60)
    )
    files = {"bill.pdf": sample_files.pdf(["Terms.", BILL]), "long.txt": long, "plain.txt": "Nothing here."}
    folder, options = site.folder(files), ["--field", "total:money", "--field", "due:date"]
    site.do(folder, *options)
    rows = site.check_books()
    assert rows["plain.txt"]["fields"] == {"total": None, "due": None} and rows["plain.txt"]["summary"] is None
    for name, page in (("bill.pdf", 2), ("long.txt", None)):
        text = site("extract", folder / name).stdout
        for found in rows[name]["fields"].values():
            assert (text[found["start"] : found["end"]], found["page"]) == (found["text"], page)
    site.do(folder, *options[2:], *options[:2], "--labels", "a,b")
    again = site.check_books()["bill.pdf"]
    assert (again["fields"], again["fields_reused"], again["label_reused"]) == (rows["bill.pdf"]["fields"], True, False)
    site("forget", folder)
    assert site.count("documents WHERE fields IS NOT NULL OR fields_doubt IS NOT NULL") == site.count("parts") == 0


def span(value, text, **more):
    return {"value": value, **more, "text": text, "start": 0, "end": len(text), "page": None, "confidence": 0.9}


@pytest.fixture
def answered(site):
    task = Task.parse({"fields": ["total:money", "due:date", "state:text", "=paid:yes-no"], "summarize": True})
    shift = new_shift(site.database, new_job(site.database, 2, task))
    fields = {"total": span(-1234.5, "-1.234,50 €", currency="EUR"), "due": span("2027-01-08", "8 January 2027")}
    fields |= {"state": span("=1+1 Ohio", "=1+1 Ohio"), "=paid": None}
    sentences = [
        {"text": "Own words.", "quoted": False, "evidence": [{"text": "Secret proof", "start": 0, "end": 12}]},
        {"text": "Secret quote.", "quoted": True, "evidence": [{"text": "Secret quote.", "start": 13, "end": 26}]},
    ]
    found = {
        "fields": fields,
        "fields_doubt": {"due": "is uncertain"},
        "summary": "Own words. Secret quote.",
        "summary_sentences": sentences,
    }
    for outcome in (Outcome(found), Outcome(error="Bad.")):
        leases.finish(site.database, shift, take(site.database, shift), outcome)
    return site


ADDED = ["total", "total_currency", "due", "field_state", "=paid"]


def test_csv_has_a_column_for_each_field_after_the_summary(answered):
    header, first, second = csv.reader(answered("results", "last", "--format", "csv").stdout.splitlines())
    assert header[3:10] == ["summary", *ADDED[:-1], "'=paid", "review"]
    assert (first[4:9], second[4:9]) == (
        ["-1234.5", "EUR", "2027-01-08", "'=1+1 Ohio", ""],
        [""] * 5,
    )
    assert "total: EUR -1,234.50\n    due: 2027-01-08" in answered("results", "last").stdout


def test_a_workbook_has_real_dates_and_numbers_and_a_plain_sheet(answered):
    answered("results", "last", "--output", "out.xlsx")
    plain, full, *_ = openpyxl.load_workbook(answered.root / "out.xlsx")
    cells = (-1234.5, "EUR", datetime(2027, 1, 8), "=1+1 Ohio", None)  # noqa: DTZ001
    assert [line[4:9] for line in full.values][:2] == [tuple(ADDED), cells]
    assert [line[:-3] for line in plain.values] == [  # the last three are `confirm`, `note` and `stamp`
        ("path", *ADDED, "summary", "review"),
        ("0.txt", *cells, "Own words. Secret quote.", "The field due is uncertain."),
        ("1.txt", *[None] * 6, "Failed. Bad."),
    ]
    assert not [cell for sheet in (full, plain) for line in sheet.rows for cell in line if cell.data_type == "f"]


def test_a_report_can_leave_out_the_documents_own_text(answered):
    def report(*options):
        answered("report", "last", "--output", "night.html", *options)
        page = (answered.root / "night.html").read_text()
        return [text in page for text in ("Own words.", "Secret proof", "Secret quote", "Ohio", "2027-01-08")]

    assert report() == [True] * 5
    assert report("--no-evidence") == [False] * 5
    with answered.database.write() as connection:
        connection.exec_driver_sql("UPDATE jobs SET options = replace(options, 'quoted', 'written')")
    assert report("--no-evidence") == [True, False, True, False, False]  # a written summary stays whole


@pytest.mark.parametrize(
    ("kind", "reference", "found", "verdict"),
    [
        ("text", "MR. D.I.Y. (M) Ltd", span("Mr DIY (M) LTD.", "x"), Verdict.RIGHT),
        ("text", "Acme Ltd", span("Acme", "x"), Verdict.WRONG),
        ("money", "GBP 42,000 a year", span(42000, "£42,000", currency="GBP"), Verdict.RIGHT),
        ("money", "USD 42,000", span(42000, "£42,000", currency="GBP"), Verdict.WRONG),
        ("money", "9", span(9, "RM9.00", currency="MYR"), Verdict.RIGHT),
        ("number", 0, span(0, "0"), Verdict.RIGHT),
        ("date", "25/12/2018", span("2018-12-25", "25 Dec 18"), Verdict.RIGHT),
        ("date", "03/04/27", span("2027-03-04", "03/04/27"), Verdict.RIGHT),
        ("date", "1/12/2027", span("2027-02-11", "11/2/2027"), Verdict.WRONG),
        ("date", "some day", span("2027-02-11", "11/2/2027"), Verdict.WRONG),
        ("yes-no", "No", span(False, ""), Verdict.RIGHT),
        ("date", "", None, Verdict.RIGHT),
        ("date", "2027-01-08", None, Verdict.MISSED),
        ("date", None, span("2027-01-08", "x"), Verdict.UNCALLED),
    ],
)
def test_a_value_is_judged_as_its_type_is_read(kind, reference, found, verdict):
    assert judge(typed_field(f"f:{kind}"), reference, found) is verdict


@pytest.mark.parametrize(
    "saved",
    [
        b'{"./in/a.txt": {"path": "in/a.txt", "Total": "1,50", "due": ""}}',
        'Path,total,due\r\nin/a.txt,"1,50",\r\n,,\r\n'.encode("utf-8-sig"),
        b"path;total;due\nin/a.txt;1,50;",
        "path\ttotal\tdue\nin/a.txt\t1,50\t\n".encode("utf-16"),
    ],
)
def test_references_are_the_same_however_they_were_saved(tmp_path, saved):
    (tmp_path / "right").write_bytes(saved)
    assert read_references(tmp_path / "right") == {"in/a.txt": {"path": "in/a.txt", "total": "1,50", "due": ""}}


@pytest.mark.slow
def test_eval_refuses_references_that_it_cannot_use_before_any_work(site):
    folder = site.folder({"a.txt": BILL})
    for content, phrase in {
        '{"b.txt": {"total": 1}}': "names no file",
        '{"a.txt": {"sum": 1}}': "no values for the field",
        '{"a.txt": {"total": "lots"}}': "not of the field's type",
        "file,total": "no column named path",
        "[1]": "no values by path",
    }.items():
        (site.root / "right").write_text(content)
        assert phrase in site.refusal("eval", folder, "--field", "total:money", "--references", "right", code=2)
    assert "--references" in site.refusal("eval", folder, "--field", "total:money", code=2)


def test_eval_scores_a_real_models_fields(site, smol):
    folder = site.folder({"bill.txt": BILL, "note.txt": "The pump ran all night.", "other.txt": "Not listed."})
    right = {"bill.txt": {"total": "GBP 840", "due": "2027-04-01"}, "note.txt": {"total": None, "due": "2027-01-01"}}
    (site.root / "right.json").write_text(json.dumps(right))
    options = [
        "--field",
        "total:money",
        "--field",
        "due:date:The date to pay by",
        "--model",
        smol,
        "--references",
        "right.json",
    ]
    found = site.json("eval", folder, *options)
    assert (found["documents"], found["fields"]["total"]["right"], found["fields"]["due"]["missed"]) == (2, 2, 1)
    assert "note.txt  due" in site("eval", folder, *options).stdout
