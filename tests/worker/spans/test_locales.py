"""Dates, sums and numbers are found again as each language writes them."""

import random
import unicodedata
from datetime import date
from decimal import Decimal

import pytest
from babel import Locale
from babel.dates import format_date
from babel.numbers import format_compact_decimal, format_currency, format_decimal, get_currency_name
from unicode_rbnf import RbnfEngine

from jobs.task.languages import LANGUAGES
from worker.spans.amounts import find_money, find_numbers
from worker.spans.dates import find_dates
from worker.spans.locales import home_currencies
from worker.spans.number_words import read_number

CODES = [language.code for language in LANGUAGES]


def sums(text):
    return [(span.value, span.currency) for span in find_money(text)]


@pytest.mark.parametrize("language", CODES)
def test_dates_of_every_length(language):
    for month in range(1, 13):
        day = date(2027, month, 13 + month)
        for length in ("short", "medium", "long", "full"):
            written = format_date(day, length, language)
            found = find_dates(written, "ymd" if language == "ko" else "")
            assert [span.value for span in found] == [day.isoformat()], written


@pytest.mark.parametrize("language", CODES)
def test_sums_with_a_symbol_a_code_or_a_name(language):
    for code in (*home_currencies(language), "EUR", "CHF"):
        for value in (21, 12500, 1234567):
            number = format_decimal(value, locale=language)
            named = format_currency(value, code, locale=language, format_type="name")
            for written in (named, f"{number} {code}", f"{number} {get_currency_name(code, value, language)}"):
                assert sums(written) == [(value, code)], written
            written = format_currency(value, code, locale=language)
            [found] = find_money(written)
            assert found.value == value, written
            assert found.currency == code or found.shared_sign, written


@pytest.mark.parametrize("language", CODES)
def test_words_of_scale(language):
    code = min(home_currencies(language))
    for value in (25_000, 2_500_000, 7_000_000, 3_000_000_000):
        for length in ("short", "long"):
            written = format_compact_decimal(value, format_type=length, locale=language, fraction_digits=1)
            assert sums(f"{written} {code}") == [(value, code)], written
        assert [span.value for span in find_numbers(written)] == [value], written


@pytest.mark.parametrize(("language", "zero"), [("ar_EG", "٠"), ("fa", "۰"), ("hi", "०"), ("bn", "০"), ("th", "๐")])
def test_native_digits_and_separators(language, zero):
    digits = {ord(str(digit)): ord(zero) + digit for digit in range(10)}
    assert unicodedata.decimal(zero) == 0
    number = format_decimal(Decimal("1234567.5"), locale=Locale.parse(language), numbering_system="default")
    assert sums(f"{number.translate(digits)} EUR") == [(1234567.5, "EUR")]
    assert find_dates(format_date(date(2027, 3, 14), "long", language).translate(digits))[0].value == "2027-03-14"


@pytest.mark.parametrize("language", [code for code in CODES if code != "bn"])  # CLDR spells no Bengali numbers.
def test_numbers_in_words(language):
    engine, chance = RbnfEngine.for_language(language), random.Random(1)
    for value in (chance.randrange(1, 1000) * 10 ** chance.randrange(5) for _ in range(25)):
        written = engine.format_number(value).text
        assert read_number(written, language) == value, written


@pytest.mark.parametrize(
    ("written", "value", "currency"),
    [
        *(("£3 750.00", 3750, "GBP"), ("USD 24 000", 24000, "USD"), ("71 300 PLN", 71300, "PLN")),
        *(("7 millions d'euros", 7e6, "EUR"), ("€ 4 miljoen", 4e6, "EUR"), ("R$ 5 mil", 5000, "BRL")),
        *(("Rp 5 M", 5e9, "IDR"), ("3 тыс. руб.", 3000, "RUB"), ("900 рублей", 900, "RUB"), ("60 грн", 60, "UAH")),
        *(("20 de lei", 20, "RON"), ("85 TL", 85, "TRY"), ("90 Swiss francs", 90, "CHF"), ("3.250 BHD", 3.25, "BHD")),
        *(("۳٫۲۵۰ USD", 3.25, "USD"), ("9 U.S. dollars", 9, "USD"), ("오백이십만 원", 5_200_000, "KRW")),
        *(("two hundred and six pounds", 206, "GBP"), ("Ten Thousand and 50/100 Dollars", 10000.5, "USD")),
        *(("forty dollars and twenty-five cents", 40.25, "USD"), ("zweitausendfünfhundert Euro", 2500, "EUR")),
        *(("five lakh rupees", 5e5, "INR"), ("2.5bn euros", 2.5e9, "EUR"), ("6bn kronor", 6e9, "SEK")),
        *(("deux millions d'euros", 2e6, "EUR"), ("三万五千円", 35000, "JPY"), ("пятьсот рублей", 500, "RUB")),
    ],
)
def test_a_sum_is_found_whole_and_no_piece_of_it(written, value, currency):
    [found] = find_money(f"Anna: {written} (ok)")
    assert (found.value, found.currency, found.end - found.start) == (value, currency, len(written))


@pytest.mark.parametrize(
    "text",
    [
        *(
            "Use a 12 font for 2 real cases.",
            "They won 5 games at Euro 2004.",
            "3 livres",
            "12 South Street",
            "two new shares",
            "3 gold medals",
            "5 рубашек",
        ),
        *(
            "several hundred dollars",
            "half a million dollars",
            "one point five million dollars",
            "신입 사원",
            "단위: 백만원",
        ),
    ],
)
def test_ordinary_words_are_no_sums(text):
    assert sums(text) == []


@pytest.mark.parametrize(
    ("text", "values"),
    [
        *(("We sold 48 000 tiles.", [48000]), ("Ink 2 100.00", [2, 100]), ("Tel: 555 123 456", [555, 123, 456])),
        *(("Take the 2 bin bags.", [2]), ("$5 Mr Smith paid", [5])),
    ],
)
def test_a_space_or_a_word_changes_a_number_only_where_it_is_a_part_of_it(text, values):
    assert [span.value for span in find_numbers(text)] == values


@pytest.mark.parametrize(
    "written",
    [
        *("May 21 , 2026", "21 / 05 / 2026", '21" May 2026', "2026-May-21", "'26. 5. 21", "21 de mayo del 2026"),
        *("21 tháng 5 năm 2026", "21° maggio 2026", "21 พฤษภาคม 2569", "21 พ.ค. 69", "21st day of May , 2026"),
        *("21st day of May 2026", "May __21__, 2026", "21 st day of May, 2026", "twenty-first day of May, 2026"),
    ],
)
def test_a_date_as_people_and_scanners_leave_it(written):
    [found] = find_dates(f"Signed this {written} by both.")
    assert (found.value, found.doubt, found.end - found.start) == ("2026-05-21", None, len(written))
