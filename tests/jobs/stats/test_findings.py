"""The dates and totals that a job's page opens with."""

from datetime import date

from jobs.results.filters import Filter
from jobs.results.values import Askable
from jobs.stats.findings import fields_of, findings, names_to_read, periods, read_values
from jobs.task.field_lists import parse_fields
from tests.support.bills import found
from tests.support.nights import store_night
from tests.support.records import new_task

TODAY = date(2027, 12, 31)


def findings_of(database, kinds, *answers):
    task = new_task(2, fields=parse_fields(f"{name}:{kind}" for name, kind in kinds.items()))
    rows = [{"path": f"{n}.pdf", "fields": dict.fromkeys(kinds) | fields} for n, fields in enumerate(answers)]
    job_id = store_night(database, rows, task)
    with database.read() as connection:
        chosen = read_values(connection, job_id, task, Filter(), names_to_read(fields_of(task)))
        return findings(connection, task, chosen, fields_of(task), TODAY)


def listed(dates):
    return [(dated.row["path"], dated.days_away) for dated in dates.nearest]


def test_the_field_with_days_to_come_is_first_and_a_list_gives_each_of_its_own(database):
    due, issued = findings_of(
        database,
        {"issued": "date", "due": "date+"},
        {"issued": found("2027-01-01"), "due": [found("2027-11-30"), found("2028-01-02"), found("2028-01-02")]},
        {"due": [found("2027-12-31"), found(None, text="9 April")]},
        {"due": []},
    ).dates
    assert (due.name, listed(due), listed(issued)) == ("due", [("1.pdf", 0), ("0.pdf", 2)], [])
    counts = {period.title: count for period, count in due.counts}
    assert counts == {"This month": 1, "Next month": 1, "From today on": 2, "Past": 1, "No date": 1}


def test_the_latest_dates_are_listed_if_all_are_past(database):
    answers = ({"sent": found("2027-12-01")}, {"sent": found("2027-12-30")})
    sent, never = findings_of(database, {"never": "date", "sent": "date"}, *answers).dates
    assert (sent.has_coming, listed(sent), listed(never)) == (False, [("1.pdf", -1), ("0.pdf", -30)], [])


def test_each_sum_has_its_totals_and_a_plain_number_has_none(database):
    answers = ({"net": found(0.1, currency=code), "year": found(2027)} for code in ("EUR", "EUR", "EUR", "USD"))
    said = findings_of(database, {"net": "money", "year": "number", "tax": "money"}, *answers)
    assert [[line.shown for line in each.overall] for each in said.sums] == [["EUR 0.30", "USD 0.10"], ["no value"]]
    assert said.dates == []


def test_next_month_may_be_in_the_next_year():
    where = {period.title: period.where for period in periods(Askable("due", "date"), TODAY)}
    assert (where["Next month"], where["Next 7 days"]) == (["due=2028-01"], ["due>=2027-12-31", "due<=2028-01-07"])
