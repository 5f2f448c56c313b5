"""Fields that are lists or ids: as they are asked for, shown, corrected and scored."""

import csv
import json
import os
from datetime import date
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

import nightmill
from jobs.actions.field_scores import Verdict, fields_to_score, judge, score_fields
from jobs.cli.commands.evaluate import _show_fields
from jobs.errors import UsageError
from jobs.review.edits import Edit, correct
from jobs.task import Task
from jobs.task.field_lists import parse_fields, typed_field
from jobs.task.fields import Fields
from jobs.task.question import Correction
from tests.support.listed import DEED, found, listed_job
from tests.support.records import rows


def values(database, name, key="value"):
    return [value[key] for value in rows(database, 1)[0]["fields"][name]]


@pytest.mark.parametrize(
    ("given", "kind", "many"),
    [
        ("f:+", "text", True),
        ("f: ID [] :the orders", "id", True),
        ("f:date+", "date", True),
        ("f:A+,B+", ["A+", "B+"], False),
        ({"name": "f", "type": "money+"}, "money", True),
        ({"name": "f", "many": " Yes"}, "text", True),
        ({"name": "f", "many": True}, "text", True),
        ({"name": "f", "many": "", "labels": ""}, "text", False),
        ({"name": "f", "type": "yes-no", "many": False, "labels": []}, "yes-no", False),
    ],
)
def test_a_list_is_asked_for_in_several_ways(given, kind, many):
    (field,) = parse_fields([given])
    assert field["type"] == kind and field.keys() - {"name", "type", "description"} == ({"many"} if many else set())
    assert parse_fields([field]) == (field,)


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ("f:yes-no+", "cannot be a list"),
        ("f:low,high[]", "cannot be a list"),
        ({"name": "f", "type": ["a", "b"], "many": True}, "cannot be a list"),
        ({"name": "f", "many": "some"}, "true or false"),
        ({"name": "f", "labels": [1]}, "in quotes"),
        ("f:text+,g:date", "takes one field"),
        ("f:dates+", "The types are"),
    ],
)
def test_a_bad_list_is_refused(given, error):
    with pytest.raises(UsageError, match=error):
        parse_fields([given])


def test_a_list_is_another_question_than_one_value():
    one, many = (Task.parse({"fields": [typed]}) for typed in ("f", "f:+"))
    assert one.reuse_keys != many.reuse_keys
    of_list = Correction("fields.f", many.question(Fields).correctable()["fields.f"], [found("Mia Holt")])
    assert many.question(Fields).name_for(of_list) == "fields.f"
    for other in ("f", "f:a,b"):
        assert Task.parse({"fields": [other]}).question(Fields).name_for(of_list) is None


def test_lists_show_in_every_format(site):
    listed_job(site.database)
    assert values(site.database, "sums", "page") == [2, 2] and values(site.database, "fees") == []
    assert rows(site.database, 1)[0]["fields"]["signed"]["page"] == 2
    listing = site("results", 1).stdout
    assert "sums: EUR 900; USD 1.234" in listing and "fees: not found" in listing and "signed: yes" in listing
    line = exported(site)[1]
    cells = [line[name] for name in ("parties", "sums", "sums_currency", "days", "fees", "no", "signed")]
    assert cells == ["Reed; Sons Ltd; Ōta & Co", "900; 1.234", "EUR; USD", "2027-03-06; 9 April", "", "AB 12/7", "True"]
    assert "Ōta" in Fields.searched(rows(site.database, 1)[0]["fields"])


def test_a_typed_list_keeps_the_values_that_it_had_and_finds_the_new_ones(database):
    listed_job(database)
    typed = {"parties": "mia holt ;Reed; Sons Ltd;;", "sums": "USD 1.234; 75", "days": "9 April", "no": "ab12/7"}
    correct(database, 1, Edit(fields=typed))
    assert values(database, "parties", "text") == ["Mia Holt", "Reed; Sons Ltd"]
    assert values(database, "sums") == [1.234, 75] and values(database, "sums", "currency") == ["USD", "EUR"]
    assert values(database, "days", "start") == [DEED.index("9 April")]
    assert rows(database, 1)[0]["fields"]["no"]["text"] == "AB 12/7"
    correct(database, 1, Edit(fields={"parties": "", "days": []}))
    assert values(database, "parties") == values(database, "days") == []
    for bad, error in (
        ({"days": "2027-01-01; soon"}, "soon"),
        ({"no": ["1"]}, "one value"),
        ({"fees": "1;" * 201}, "200"),
    ):
        with pytest.raises(UsageError, match=error):
            correct(database, 1, Edit(fields=bad))


def test_python_gives_a_list_value_by_value(site):
    listed_job(site.database)
    typed = {"parties": ["Reed", "Sons Ltd", "Ōta & Co"], "days": (date(2027, 4, 9),), "fees": [1.125, 3, 3]}
    with mock.patch.dict(os.environ, site.environment(), clear=True):
        nightmill.get_job(1).correct("deed.pdf", fields=typed)
    assert values(site.database, "parties") == typed["parties"] and values(site.database, "fees") == typed["fees"]
    assert values(site.database, "days", "text") == ["9 April 2027"]


def exported(site):
    file = site.root / "out.csv"
    site("results", 1, "--output", file)
    with file.open(encoding="utf-8-sig", newline="") as lines:
        return file, next(csv.DictReader(lines))


def correct_cells(site, **cells):
    file, line = exported(site)
    with file.open("w", encoding="utf-8", newline="") as out:
        csv.writer(out).writerows([line, (line | cells).values()])
    site("correct", 1, "--from", file)
    return rows(site.database, 1)[0]["by_person"]


def test_only_the_changed_cells_of_lists_are_corrections(site):
    listed_job(site.database)
    book = site.root / "out.xlsx"
    site("results", 1, "--output", book)
    site("correct", 1, "--from", book)
    assert correct_cells(site) is None
    assert correct_cells(site, parties="Reed; Sons Ltd; Mia Holt") == ["fields.parties"]
    assert values(site.database, "parties") == ["Reed; Sons Ltd", "Mia Holt"]


@pytest.mark.parametrize(
    ("cells", "sums", "currencies"),
    [
        ({"sums": "1.234"}, [1.234], ["USD"]),
        ({"sums": "75; 900; 1.234"}, [75, 900, 1.234], ["EUR", "EUR", "USD"]),
        ({"sums_currency": "GBP"}, [900, 1.234], ["GBP", "GBP"]),
        ({"sums": "5; 6", "sums_currency": "CHF; CAD"}, [5, 6], ["CHF", "CAD"]),
        ({"sums": ""}, [], []),
    ],
)
def test_each_sum_of_a_corrected_cell_has_its_own_currency(site, cells, sums, currencies):
    listed_job(site.database)
    correct_cells(site, **cells)
    assert (values(site.database, "sums"), values(site.database, "sums", "currency")) == (sums, currencies)


def answers(*given, **more):
    return [{"value": value, "text": str(value), **more} for value in given]


@pytest.mark.parametrize(
    ("kind", "reference", "answer", "verdict"),
    [
        ("+", "b; Ōta and Co.", answers("ŌTA & CO", "B"), Verdict.RIGHT),
        ("+", json.dumps(["a; b"]), answers("a; b"), Verdict.RIGHT),
        ("+", ["a", "a"], answers("a"), Verdict.WRONG),
        ("+", [], [], Verdict.RIGHT),
        ("+", None, answers("a"), Verdict.UNCALLED),
        ("+", ["a"], [], Verdict.MISSED),
        ("money+", [5, "5 EUR"], answers(5, currency="EUR") + answers(5, currency="USD"), Verdict.RIGHT),
        ("date+", "6 March 2027", answers("2027-03-06"), Verdict.RIGHT),
        ("id", "ab 12-3", answers("AB12-3")[0], Verdict.RIGHT),
        ("id", "AB1-23", answers("AB12-3")[0], Verdict.WRONG),
    ],
)
def test_a_list_is_right_if_it_has_the_right_values_in_any_order(kind, reference, answer, verdict):
    assert judge(typed_field(f"f:{kind}"), reference, answer) is verdict


def test_the_values_of_all_lists_are_counted_together(capsys):
    references = {"a": {"f": "p; q; r; s", "ok": "no"}, "b": {"f": ["t"], "ok": "no"}}
    question = fields_to_score(Task.parse({"fields": ["f:+", "ok:yes-no"]}), references, Path("right.json"))
    signed = found(True, "Both have signed.")
    lists = {"a": answers("p", "q", "x"), "b": answers("t")}
    answered = [{"path": path, "review": None, "fields": {"f": each, "ok": signed}} for path, each in lists.items()]
    result = score_fields(SimpleNamespace(id=1, model="m", documents_per_hour=0), question, answered, references)
    score = result.overall.lists
    assert (score.right_share, score.precision, score.recall, score.f1) == (1 / 2, 3 / 4, 3 / 5, 2 / 3)
    assert result.fields["f"].lists == score and result.fields["ok"].lists is None
    assert [mistake.found for mistake in result.mistakes] == [["p", "q", "x"], True, True]
    _show_fields(result)
    printed = " ".join(capsys.readouterr().out.split())
    assert "f 50% 75% 60% 67%" in printed and "p; q; x" in printed
