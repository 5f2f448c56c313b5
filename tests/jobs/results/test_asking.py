"""Choosing, sorting and totalling rows by their fields."""

import csv
import io
import json
from datetime import date
from decimal import Decimal

import httpx2 as httpx
import openpyxl
import pytest
from sqlalchemy import insert

import nightmill
from jobs.errors import UsageError
from jobs.results.filters import Filter, find_folder
from jobs.results.row import result_page, result_rows
from jobs.results.totals import totals
from jobs.review.conditions import parse_where
from jobs.review.edits import Edit, correct
from jobs.store.tables import left_out
from jobs.task.field_lists import parse_fields
from tests.support.browsing import serve
from tests.support.nights import store_night
from tests.support.records import new_task
from tests.support.typed_fields import BILLS_TASK, bill, bills_job, found


def wanted(*where, task=BILLS_TASK, **more):
    return Filter(where=parse_where(task, where, date(2027, 1, 10)), **more)


def paths(database, *where, **more):
    with database.read() as connection:
        return "".join(row["path"] for row in result_rows(connection, 1, wanted(*where, **more)))


def added_up(database, field, by=None, *where):
    with database.read() as connection:
        return totals(connection, 1, wanted(*where), field, by)


CHOSEN = {
    "due<2027-02-01": "acd",
    " Due ≤ 1 Feb 2027": "abcd",
    "due>=15/01/2027": "abdf",
    "due=2027년 1월 31일": "d",
    "due=2027-01": "ad",
    "due>January 2027": "bf",
    "due<=2027": "abcd",
    "due=this month": "ad",
    "due=last month": "c",
    "due<today": "c",
    "due<=today+5": "ac",
    "due=": "egh",
    "due!=": "abcdf",
    "amount>0": "abcdef",
    "amount>=0.2 EUR": "be",
    "amount=1.200,50 €": "e",
    "amount<£1,000": "c",
    "amount>500eur": "e",
    "amount=$30": "f",
    "amount_currency=krw": "d",
    "sender=emile ltd": "ab",
    "sender!=Émile Ltd": "cdefgh",
    "sender~'한'": "d",
    "sender~%": "",
    "sender!~e": "dfgh",
    "pages>9": "a",
    "paid=no": "b",
    "paid!=yes": "bcdefgh",
    "risk>=MID": "ac",
    "fees>50": "c",
    "fees=": "abdfgh",
    "label=Lease": "cd",
    "labels!=invoice": "cdfgh",
    "confidence<60%": "b",
    "confidence<=0,6": "bg",
    "state=failed": "h",
    "finished_at=": "abcdefgh",
}
SORTED = {
    "due": "cadbfegh",
    "-due": "fbdacegh",
    "-amount": "ebacdfgh",
    "pages": "bacdefgh",
    "risk": "bcadefgh",
    "fees": "ceabdfgh",
    "-fees": "ceabdfgh",
    "Sender, -due": "ecbadfgh",
    "-label,amount": "fgcdabeh",
}


def test_rows_are_chosen_and_sorted_by_each_type(database):
    bills_job(database)
    assert {where: paths(database, where) for where in CHOSEN} == CHOSEN
    assert {order: paths(database, order=order) for order in SORTED} == SORTED
    assert paths(database, "due>2026", "label=invoice", order="-due", words="pay") == "ba"
    with database.read() as connection:
        pages = [result_page(connection, 1, wanted("due<2028", order="-due"), start, 3) for start in (0, 3, 6)]
    assert ["".join(row["path"] for row in page.rows) for page in pages] == ["bda", "c", ""]
    assert {(page.total, page.uncompared) for page in pages} == {(4, 3)}


def test_a_sum_is_compared_in_one_currency_only(database):
    bills_job(database)
    with pytest.raises(UsageError, match=r"has sums in \$, EUR, GBP, KRW. Name one currency, as in 'amount>500 EUR'"):
        paths(database, "amount>500")
    assert paths(database, "amount>500", "amount_currency=EUR") == paths(database, "amount>500", "label=invoice") == "e"
    assert paths(database, "amount<1", "amount>0 EUR") == "ab"


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ("amount", "put it in quotes"),
        ("dew<2027", "no field or column 'dew'. The job has the fields amount, amount_currency, due,"),
        ("due<soon", "due takes a date such as"),
        ("due<2027-02-30", "due takes a date such as"),
        ("due<1/2/2027", "more than one way"),
        ("due<", "needs a value"),
        ("due~2027", "compares due by"),
        ("due>2026 and due<2028", "Repeat it"),
        ("sender=acme, paid=no", "Repeat it"),
        ("amount>lots", "takes a sum"),
        ("amount>5 XYZ", "takes a sum"),
        ("amount>NaN", "takes a sum"),
        ("pages>1-2", "takes a number"),
        ("paid=maybe", "takes yes or no"),
        ("risk=severe", "takes low, mid, high"),
        ("label=memo", "takes invoice, lease, other"),
        ("confidence>70", "from 0 to 1"),
        ("sender=\0", "control characters"),
    ],
)
def test_a_condition_that_cannot_be_meant_is_refused(where, words):
    with pytest.raises(UsageError, match=words):
        wanted(where)


def test_a_field_may_have_any_name(database):
    names = ["납기", 'say "when"', "a.b[0]", "x<y", "back\\slash", "it's, so", "state"]
    task = new_task(0, fields=parse_fields([{"name": name, "type": "number"} for name in names]))
    rows = [{"path": str(n), "fields": {name: found(n) for name in names}} for n in (1, 2, 3)]
    store_night(database, rows, task)
    for name in [*names[:-1], "field_state"]:
        assert paths(database, f"{name}>1", task=task, order=f"-{name}") == "32"


def test_totals_are_exact_and_never_cross_currencies(database):
    bills_job(database)
    by_sender = added_up(database, "amount", "sender")
    assert [(line.group, line.shown, line.rows, line.to_review) for line in by_sender.lines] == [
        ('=Zed "&" Co', "EUR 1,200.50", 1, 0),
        ("Émile Ltd", "EUR 0.30", 2, 1),
        ("acme", "GBP 918.44", 1, 0),
        ("한빛", "KRW 640,000", 1, 0),
        (None, "$ 30", 1, 0),
        (None, "no value", 2, 1),
    ]
    assert by_sender.overall[0].total == Decimal("1200.8")
    assert by_sender.notes == [
        "No amount: 2 of 8 rows.",
        "Marked for review: 2 of 8 rows.",
        "Added up apart, as the currency is not known: 1 of 8 rows.",
    ]
    for by in ("sender", "label", "due:month", "paid", "risk", "amount", "pages"):
        assert all(len(paths(database, *line.where)) == line.rows for line in added_up(database, "amount", by).lines)
    by_month = added_up(database, "amount", "due:month", "due=2027")
    assert [(line.group, line.currency) for line in by_month.lines] == [
        ("2027-01", "EUR"),
        ("2027-01", "KRW"),
        ("2027-02", "EUR"),
    ]
    assert [added_up(database, name).lines[0].shown for name in ("fees", "pages")] == ["GBP 95", "19"]
    for field, by, words in (("due", None, "which due is not"), ("amount", "sender:year", "only of a date")):
        with pytest.raises(UsageError, match=words):
            added_up(database, field, by)


def test_a_total_says_that_it_counts_copies(database):
    store_night(database, [bill(name, (5, "EUR"), text="The same.") for name in "ab"], BILLS_TASK)
    assert added_up(database, "amount").notes == ["Counted, though another row has the same text: 1 of 2 rows."]


def test_unknown_currencies_are_kept_apart_by_their_signs(database):
    texts = ("$5", "US $5", "5kr", "5 pesos", "five", "5m")
    store_night(database, [bill(text, (5, None, text)) for text in texts], BILLS_TASK)
    assert [line.shown for line in added_up(database, "amount").lines] == ["kr 5", "peso 5", "$ 10", "10"]


def test_a_corrected_sum_keeps_its_sign(database):
    texts = ("$1,200", "¥700", "9 kr", "9 pesos")
    store_night(database, [bill(text, (9, None, text), fees=[(9, None, text)]) for text in texts], BILLS_TASK)
    for typed in ("1", "2"):
        for id_ in range(1, 5):
            correct(database, id_, Edit(fields={"amount": typed, "fees": typed}))
    for name in ("amount", "fees"):
        assert [line.shown for line in added_up(database, name).lines] == ["kr 2", "peso 2", "$ 2", "¥ 2"]
    correct(database, 1, Edit(fields={"amount": "2 kr"}))
    correct(database, 2, Edit(fields={"amount": "2 EUR"}))
    assert [line.shown for line in added_up(database, "amount").lines] == ["EUR 2", "kr 4", "peso 2"]


def test_a_sum_without_a_code_is_found_as_it_is_written_and_as_it_is_totalled(database):
    texts = ("500 pesos", "500 kr.", "500 kroner", "Rs. 500", "500 dinars", "¥500")
    store_night(database, [bill(text, (500, None, text)) for text in texts], BILLS_TASK)
    assert [paths(database, f"amount={text}") for text in texts] == list(texts)
    assert {paths(database, f"amount={line.shown}") for line in added_up(database, "amount").lines} == set(texts)
    assert paths(database, "amount_currency=pesos") == "500 pesos"


def test_a_total_leads_to_just_the_rows_that_it_added(database):
    pound, bare = (5, "GBP"), (5, None)
    sums = [(5, None, "$5"), (5, None, "¥5"), (5, "USD"), (5, None, "5 pesos"), bare, (1.125, "KWD"), None]
    fees = [[pound], [pound, (7, "GBP")], [(7, "GBP"), pound], [pound, bare], [bare], [(5, None, "$5")], []]
    rows = [
        bill(name, amount, confidence=1 / (place + 3), fees=its, pages=(1.125, 1125, -1.125)[place % 3])
        | {"labels": ["invoice", "lease"][: 1 + place % 2]}
        for place, (name, amount, its) in enumerate(zip("abcdefg", sums, fees, strict=True))
    ]
    store_night(database, rows, BILLS_TASK)
    for field in ("amount", "fees"):
        for by in (None, "amount", "fees", "pages", "labels", "confidence", "amount_currency", "fees_currency"):
            for line in added_up(database, field, by).lines:
                again = added_up(database, field, None, *line.where)
                assert again.rows == line.rows, line
                assert line.shown in [each.shown for each in again.lines], line
    assert paths(database, 'fees=["gbp 7", "GBP 5.00"]') == "bc"
    with pytest.raises(UsageError, match="In a list, fees takes"):
        wanted('fees=["lots"]')


def test_a_list_of_dates_is_grouped_by_its_periods(database):
    task = new_task(0, fields=parse_fields([{"name": "days", "type": "date", "many": True}]), date_order="dmy")
    days = {"a": ["2027-01-02"], "b": ["2027-01-05", "2027-02-01"], "c": ["2027-01-02", "2027-01-03"]}
    store_night(database, [{"path": name, "fields": {"days": list(map(found, days[name]))}} for name in days], task)
    for by, groups in (("days:month", ["ac", "b"]), ("days", ["a", "c", "b"])):
        assert [
            paths(database, *line.where, task=task) for line in added_up(database, "read_tokens", by).lines
        ] == groups


def test_a_moved_file_is_searched_by_the_path_that_is_shown(database):
    store_night(database, [bill("old/bill", text="One."), bill("kept", text="Two.")], BILLS_TASK)
    night = store_night(database, [bill("fresh", text="Three.")], BILLS_TASK)
    seen = [(1, "Büro/bill", "moved"), (2, "kept", "unchanged")]
    with database.write() as connection:
        for id_, path, change in seen:
            connection.execute(insert(left_out).values(job_id=night, document_id=id_, path=path, change=change))
        found_by = {
            words: [row["path"] for row in result_rows(connection, night, Filter(words=words, present=True))]
            for words in ("BURO invoice", "old", "kept", "fresh")
        }
        assert find_folder(connection, night, "Büro", present=True) == "Büro"
    assert found_by == {"BURO invoice": ["Büro/bill"], "old": [], "kept": ["kept"], "fresh": ["fresh"]}


def test_corrected_values_are_the_ones_that_count(database):
    bills_job(database)
    correct(database, 7, Edit(fields={"amount": "99.70 EUR", "due": "2020-05-05"}))
    assert paths(database, "due<2027", order="due") == "gc"
    assert added_up(database, "amount").overall[0].shown == "EUR 1,300.50"
    assert paths(database, words="2020-05-05 EUR 99.70") == "g"


def test_present_asks_of_the_files_of_earlier_nights_too(site):
    options = ("--labels", "a,b", "--new-only")
    folder = site.folder({"old.txt": "The pump.", "moved.txt": "The valve."})
    site.do(folder, *options)
    (folder / "moved.txt").rename(folder / "zed.txt")
    (folder / "new.txt").write_text("The tap.")
    site.do(folder, *options)
    asked = ("--present", "--where", "path!~old", "--sort", "state,-path", "--format", "jsonl")
    assert [json.loads(line)["path"] for line in site("results", 1, *asked).stdout.splitlines()] == [
        "zed.txt",
        "new.txt",
    ]
    assert "old.txt" in site("results", 2, "--present", "--search", "pump").stdout
    assert "zed.txt" in site("results", 2, "--present", "--search", "zed").stdout
    assert "every file that job 2 saw" in site("report", 1, "--present").stderr
    assert "old.txt" in (site.root / "nightmill-job-2.html").read_text()


def test_the_command_line_and_python_give_the_same(site, monkeypatch):
    bills_job(site.database)
    done = site("results", 1, "--where", "due<2027-02-01", "--sort", "-due", "--format", "csv")
    assert [line["path"] for line in csv.DictReader(done.stdout.splitlines())] == ["d", "a", "c"]
    assert done.stderr.startswith("Left out: 3 rows with no value")
    table = site("results", 1, "--total", "amount", "--by", "label", "--label", "invoice").stdout
    assert [line.split() for line in table.splitlines()][1:] == [
        [name, "EUR", "1,200.80", "3", "1"] for name in ("invoice", "Total")
    ]
    site("results", 1, "--total", "amount", "--by", "sender", "--output", "sums.csv")
    assert (site.root / "sums.csv").read_text().splitlines()[2] == "Émile Ltd,EUR,0.30,2,0,1"
    site("results", 1, "--total", "amount", "--output", "sums.xlsx")
    assert openpyxl.load_workbook(site.root / "sums.xlsx").active["C2"].value == 1200.8
    for options in (("--by", "label"), ("--sort", "dew"), ("--where", "amount>5"), ("--gone", "--where", "due=")):
        site.refusal("results", 1, *options, "--output", "none.csv", code=2)
    assert not (site.root / "none.csv").exists()

    for name, value in site.environment().items():
        monkeypatch.setenv(name, value)
    job = nightmill.get_job(1)
    assert [row["path"] for row in job.results(where="due<2027-02-01", sort="-due")] == ["d", "a", "c"]
    assert job.totals("amount", by="label", search="invoice").overall[0].total == Decimal("1200.8")
    job.save(site.root / "few.jsonl", where=["paid=yes"])
    assert json.loads((site.root / "few.jsonl").read_text())["path"] == "a"
    with pytest.raises(nightmill.UsageError, match="`where` knows no field"):
        job.results(where="dew=1")


def test_the_routes_choose_total_and_send_files(site):
    bills_job(site.database)
    options = ("--where", "amount>0", "--sort", "-due")
    chosen = {"where": "amount>0", "order": "-due", "limit": 2}
    with httpx.Client(base_url=serve(site), trust_env=False, timeout=60) as web:

        def get(**more):
            return web.get("api/jobs/last/results", params=chosen | more)

        first = get()
        following = web.get(first.links["next"]["url"])
        assert [row["path"] for row in first.json() + following.json()] == list("fbda")
        assert (first.headers["X-Total-Count"], first.headers["X-Uncompared"]) == ("6", "2")
        for form in ("csv", "jsonl"):
            site("results", 1, *options, "--output", f"out.{form}")
            sent = get(format=form)
            assert sent.content == (site.root / f"out.{form}").read_bytes()
            assert sent.headers["Content-Disposition"] == f'attachment; filename="nightmill-job-1.{form}"'
        sheet = openpyxl.load_workbook(io.BytesIO(get(format="xlsx").content)).active
        assert [cell.value for cell in sheet["A"][1:]] == list("fbdace")
        assert sheet["A2"].hyperlink.target == str(web.base_url.join("/jobs/1?row=6"))
        assert get(format="csv", where="sender=nobody").text.count("\n") == 1
        for bad in ({"format": "pdf"}, {"format": "csv", "where": "amount>5"}, {"order": "dew"}):
            assert get(**bad).status_code == 422
        assert [row["path"] for row in get(q="invoice").json()] == ["b", "a"]
        line = web.get("api/jobs/1/totals?total=amount&by=sender&where=sender~mile").json()["lines"][0]
        assert (line["total"], line["currency"], line["rows"]) == ("0.30", "EUR", 2)
        assert web.get("api/jobs/1/totals?total=sender").status_code == 422
        assert web.get("openapi.json").is_success


@pytest.mark.parametrize(("options", "count"), [((), 1), (("--no-text",), 0)])
def test_texts_are_searched_unless_the_server_withholds_them(site, options, count):
    site.submit(site.folder({"a.txt": "임대 보증금을 낸다.", "b.txt": "The pump."}), "--labels", "x,y")
    with httpx.Client(base_url=serve(site, *options), trust_env=False, timeout=60) as web:
        assert len(web.get("api/jobs/1/results?q=보증금").json()) == count
        assert web.get("api/jobs/1/results?q=보증금&format=jsonl").text.count("\n") == count
        assert web.get("api/jobs/1/totals?q=보증금&total=read_tokens").json()["rows"] == count
