"""Dates, sums and passages, as documents really write them."""

from datetime import date
from decimal import Decimal
from itertools import pairwise

import pytest
from babel.dates import format_date
from babel.numbers import format_currency
from hypothesis import given
from hypothesis import strategies as st

from jobs.intake.normalize import normalize
from jobs.task.question import join_pages, page_at
from worker.spans.amounts import find_money, find_numbers
from worker.spans.dates import find_dates
from worker.spans.passages import passages
from worker.spans.phrases import find_phrases, whole_phrase
from worker.spans.quoting import Aim, Quoter

PIECES = [
    "1",
    "12",
    "2027",
    "000",
    ",",
    ".",
    " ",
    "\n",
    "\n\n",
    "-",
    "/",
    "£",
    "€",
    "원",
    "만",
    "년",
    "월",
    "일",
    "May ",
]
PIECES += ["million", "m", "He ", "It was rejected. ", "Total: ", "| ", "# ", "٣", "²", "。", "ſ", "K", "İ", "'"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=30).map("".join).map(normalize)


@pytest.mark.parametrize(
    "written",
    [
        *("2027-01-18", "2027/1/18", "2027. 1. 18", "18.01.2027", "18. 1. 2027", "18/01/27", "1/18/2027", "18-01-27"),
        *(
            "18 January 2027",
            "18th Jan. 2027",
            "January 18, 2027",
            "18-JAN-27",
            "18 JAN 27",
            "18th day of January 2027",
        ),
        *("18. Januar 2027", "18 janvier 2027", "18 de enero de 2027", "18 января 2027", "18\nJanuary 2027"),
        *("2027년 1월 18일", "2027年1月18日"),
    ],
)
def test_a_date_in_any_usual_form(written):
    text = f"Order 4417 is due ({written}) at 10:30, for 9.00."
    [found] = find_dates(text)
    assert (text[found.start : found.end], found.value, found.doubt) == (written, "2027-01-18", None)


@given(
    st.dates(date(1970, 1, 1), date(2060, 1, 1)),
    st.sampled_from(["en_US", "en_GB", "de", "fr", "es", "it", "nl", "pl", "pt", "ru", "ko", "ja", "zh"]),
    st.sampled_from(["medium", "long", "full"]),
)
def test_any_day_is_read_as_its_country_writes_it(day, locale, length):
    assert [one.value for one in find_dates(format_date(day, length, locale))] == [day.isoformat()]


@pytest.mark.parametrize(
    "text", ["00 9.00", "10.0.12.27", "31/02/2027", "3 out of 5", "Room 2 may be free", "07-5547360"]
)
def test_what_only_looks_like_a_date_is_none(text):
    assert find_dates(text) == []


@pytest.mark.parametrize(
    ("before", "order", "value", "is_doubted"),
    [
        ("", "", "2027-04-03", True),
        ("", "mdy", "2027-03-04", False),
        ("", "ymd", "2003-04-27", False),
        ("Sent 02/25/27.", "", "2027-03-04", False),
        ("Sent 25/02/27.", "mdy", "2027-04-03", False),
        ("Sent 25/02/27, or was it 02/26/27?", "", "2027-04-03", True),
    ],
)
def test_an_ambiguous_date_is_settled_by_the_document_then_the_option_or_else_doubted(before, order, value, is_doubted):
    found = find_dates(f"{before} Pay by 03/04/27.", order)[-1]
    assert (found.value, bool(found.doubt)) == (value, is_doubted)


@pytest.mark.parametrize(
    ("text", "value", "is_doubted"),
    [
        ("16 December 2026. Pay by Friday 8 January.", "2027-01-08", False),
        ("2026년 12월 16일 발행. 1월 8일까지", "2027-01-08", False),
        ("16 December 2026. Pay by June 1.", "2027-06-01", True),
        ("A customer since 4 May 2015. Written 1 March 2027. Pay by 15 June.", "2015-06-15", True),
        ("Pay by 8 January.", None, True),
    ],
)
def test_a_date_without_a_year_takes_the_nearest_and_none_is_made_up(text, value, is_doubted):
    found = find_dates(text)[-1]
    assert (found.value, bool(found.doubt)) == (value, is_doubted)


@pytest.mark.parametrize(
    ("written", "value", "currency"),
    [
        ("£1,482.00", 1482, "GBP"),
        ("GBP 1,482", 1482, "GBP"),
        ("1.234,56 €", 1234.56, "EUR"),
        ("1 234,56 EUR", 1234.56, "EUR"),
        ("1.234 €", 1234, "EUR"),
        ("CHF 1'234.50", 1234.5, "CHF"),
        ("₩15,000", 15000, "KRW"),
        ("4,950,000원", 4_950_000, "KRW"),
        ("1억 2천만 원", 120_000_000, "KRW"),
        ("3万5000円", 35000, "JPY"),
        ("₹12,34,567", 1_234_567, "INR"),
        ("RM33.90", 33.9, "MYR"),
        ("$1.5 million", 1_500_000, "USD"),
        ("£40k", 40000, "GBP"),
        ("A$20", 20, "AUD"),
        ("250 euros", 250, "EUR"),
        ("-£400.00", -400, "GBP"),
        ("99 kr", 99, None),
        ("￥１２，０００", 12000, "JPY"),
        ("1 500 Euros", 1500, "EUR"),
        ("25 000 $", 25000, "USD"),
        ("CHF 12 500", 12500, "CHF"),
        ("1 234.56 EUR", 1234.56, "EUR"),
        ("12€50", 12.5, "EUR"),
        ("1.250,- €", 1250, "EUR"),
        ("2,5 Mio. €", 2_500_000, "EUR"),
        ("15 k€", 15000, "EUR"),
        ("€12.50", 12.5, "EUR"),
        ("△5,000円", -5000, "JPY"),
        ("327.00", 327, None),
    ],
)
def test_a_sum_in_any_usual_form(written, value, currency):
    [found] = find_money(f"On 08.01.2027 at 10:30, 3 boxes of A4 at 12% off came to {written} in all.")
    assert (found.value, found.currency) == (value, currency)
    assert found.end - found.start == len(written)


@given(
    st.decimals(Decimal("0.01"), Decimal("99999999.99"), places=2),
    st.sampled_from(
        [("en_GB", "GBP"), ("de", "EUR"), ("fr", "EUR"), ("de_CH", "CHF"), ("en_IN", "INR"), ("pl", "PLN")]
    ),
)
def test_any_sum_is_read_as_its_country_writes_it(value, country):
    locale, currency = country
    [found] = find_money(format_currency(value, currency, locale=locale).replace("\xa0", " "))
    assert (found.value, found.currency) == (float(value), currency)


@pytest.mark.parametrize(
    ("text", "sums"),
    [
        ("합계 15,000원 10% 할인, 2개", [(15000, "KRW")]),
        ("Total 500 EUR 30 days net", [(500, "EUR")]),
        ("2 EUR 5.00", [(5, "EUR")]),
        ("Lieferung am 15.03. um 10.30 Uhr, Gesamt 1.200 €", [(1200, "EUR")]),
        ("제5조 100만원", [(1_000_000, "KRW")]),
        ("Invoice,Date,Count,Amount\n1001,2027-01-08,2,150.00", [(150, None)]),
        ("Total $500.00. Our CAD drawings are attached.", [(500, "USD")]),
        ("Total: $500.00 CAD\nPaid in USD: $370.00", [(500, "CAD"), (370, "USD")]),
        ("发票合计 ¥1,200.00", [(1200, "CNY")]),
        ("USD 1 MİO", [(1_000_000, "USD")]),
    ],
)
def test_a_sum_takes_nothing_from_the_figures_and_words_beside_it(text, sums):
    assert [(one.value, one.currency) for one in find_money(text)] == sums


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("令和10年1月8日", ["2028-01-08"]),
        ("２０２７／０１／０８, 8. Mrz 2027, 8  fevrier  2027", ["2027-01-08", "2027-03-08", "2027-02-08"]),
        ("Rechnung vom 20.12.2026, zahlbar bis 15.01.", ["2026-12-20", "2027-01-15"]),
        ("Order 20270105. DATE: 20270108", ["2027-01-08"]),
        ("01.03.27-31.03.27", ["2027-03-01", "2027-03-31"]),
        ("Sort code 12-25-40. Sent 01-26-27. Due 03/04/2027", ["2027-01-26", "2027-04-03"]),
        ("id,date,sum\n1001,2027-01-08,150.00", ["2027-01-08"]),
    ],
)
def test_dates_among_other_figures(text, days):
    assert [one.value for one in find_dates(text)] == days


def test_the_document_settles_a_currency_and_a_decimal_mark():
    assert [(one.value, one.currency) for one in find_money("All in CAD.\n2 $5.00\nTotal 10.00")] == [
        (5, "CAD"),
        (10, "CAD"),
    ]
    assert [one.value for one in find_money("1 100.00, less 12.50%")] == [100]
    assert [one.value for one in find_numbers("1.234 kg, for 5,50")] == [1234, 5.5]
    assert [one.value for one in find_numbers("1.234 kg, for 5.50 at -3 degrees, 5m off")] == [1.234, 5.5, -3, 5]
    assert find_numbers("1.234 kg")[0].doubt and find_money("€1.859 a litre")[0].doubt


@given(TEXTS)
def test_every_span_lies_in_the_text_and_no_passage_is_lost(text):
    for find in (find_dates, find_money, find_numbers):
        assert all(0 <= one.start < one.end <= len(text) for one in find(text))
    assert all(phrase.start < min(phrase.ends) <= len(text) for phrase in find_phrases(text))
    quoter = Quoter(text)
    for _ in range(3):
        quoter.take_nearest(text[:20], Aim(lead=0.2, request=0.1, grows=True))
    for found in (passages(text), sorted((quote.passage for quote in quoter.quotes), key=lambda one: one.start)):
        assert all(one.text == text[one.start : one.end] == one.text.strip() != "" for one in found)
        assert all(first.end <= second.start for first, second in pairwise(found))
        assert bool(found) == bool(text.strip())


@pytest.mark.parametrize(
    ("line", "pointed_at", "whole"),
    [
        ("GOLDEN KEY (M) SDN BHD 789417-W", "KEY", "GOLDEN KEY (M) SDN BHD"),
        ("24 HOUR MART\nPTY LTD 4471-U", "PTY LTD 4471-U", "24 HOUR MART PTY LTD"),
        ("CASHIER: ANN TIME: 09:44", "ANN", "ANN"),
        ("KILN WORKS SDN BHD(728384-M)", "KILN", "KILN WORKS SDN BHD"),
        ("KILN WORKS SDN BHD (CO. NO:20154-T)", "KILN", "KILN WORKS SDN BHD"),
        ("INVOICE FROM ACME LTD TO BETA CORP", "ACME", "ACME LTD"),
        ("INVOICE NO BW-20931", "BW-20931", "BW-20931"),
        ("Signed by Colin Reeve", "Colin", "Colin"),
    ],
)
def test_a_name_in_a_line_of_capitals_is_not_cut(line, pointed_at, whole):
    text = f"First line\n{line}\nLAST LINE"
    [phrase] = (phrase for phrase in find_phrases(text) if phrase.start == text.index(pointed_at))
    assert whole_phrase(text, phrase, phrase.start + len(pointed_at)).value == whole


@given(st.lists(st.sampled_from(["", "a", "bb\n\nb"]), max_size=6))
def test_each_character_is_on_its_own_page_whichever_are_blank(pages):
    text, starts = join_pages(pages)
    for number, page in enumerate(pages, 1):
        assert text[starts[number - 1] :].startswith(page)
        assert {page_at(starts, starts[number - 1] + place) for place in range(len(page))} <= {number}
