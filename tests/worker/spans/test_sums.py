"""The sign and the currency of a sum, in a document and in a typed correction."""

import pytest

from jobs.errors import UsageError
from jobs.review.field_values import parse_field_value
from jobs.store import reuse
from jobs.task import Task, fields
from jobs.task.field_lists import typed_field
from jobs.task.fields import Fields
from tests.support.scripted_fields import answer, answer_in_parts
from worker.spans.amounts import find_money, find_numbers

TORONTO = "12 King St W, Toronto, Ontario, Canada."


def last_sum(text):
    span = find_money(text)[-1]
    return span.value, bool(span.doubt)


@pytest.mark.parametrize(
    "text",
    [
        *(f"Credit note 13. Total: {dash}{space}£120.00" for dash in "-‐‑‒–—−－" for space in ("", " ")),
        *(f"Total £120.00{dash}\nThank you" for dash in "-–−"),
        *("Credit note 12. Total: (£120.00)", "Total: £(120.00)", "Total $ (120)", "Total (120.00) EUR"),
        *("| Total | (120.00) |", "Total      (120,00 €)", "Closing balance (£120.00)", "Total:\n(£120.00)"),
        *(
            "Total balance: £120.00 CR",
            "Balance 120.00CR on 1 May",
            "Balance CR £120.00",
            "Rs 120.00 (Cr).",
            "$120.00 CAD CR",
        ),
        *("Ihr Saldo beträgt 120,00- EUR.", "Summe 120,00 €-", "Total: £120.00 -", "Total £ - 120.00"),
    ],
)
def test_a_credit_is_negative(text):
    assert last_sum(text) == (-120, False)


@pytest.mark.parametrize(
    "text",
    [
        *("£5 (£120 with tax)", "one hundred and twenty dollars ($120)", "the fee (£120.00) is due"),
        *("Pay the fee (£120.00).", "One Hundred Twenty Dollars\n($120.00)", "It costs €140 (£120) a year."),
        *("£5 - £120", "£5-£120", "5.00–120.00 €", "5.00-£120.00", "Delivery - £120.00", "1 May 2027 - £120.00"),
        *("Costs:\n- £120.00 for delivery", "- Ink\n- £120.00", "Preis: 120,-", "Preis: 120,– €", "Rs 120/-"),
        *("The fee—£120—is due", "Total: £120.00 - thank you", "£120.00 DR", "£120.00 CREDIT CARD", "5.00 CR 120.00"),
    ],
)
def test_a_dash_or_bracket_with_another_use_leaves_a_sum_positive(text):
    assert last_sum(text) == (120, False)


@pytest.mark.parametrize(
    "text",
    [
        "Total (£120.00)",
        "Delivery (£120.00)",
        "Discount - £120.00",
        "Total - £120.00",
        "Fee: £5 -£10",
        "Due $1,250.00 (USD 920.00)",
        "Total\n- £120.00",
        "Ink 120.00 -",
        "₹120 Cr raised",
    ],
)
def test_a_mark_that_may_be_a_minus_is_doubted(text):
    assert find_money(text)[-1].doubt


@pytest.mark.parametrize(
    "text",
    [
        *("$5MM", "$5 MM", "$5mm.", "$5mn", "$5 mln", "£0.005bn", "$0.005B", "5MM USD", "$5M/yr", "$5,000k/year"),
        *("a $5-million loan", "$5\nmillion", "5 millones €", "₹50L", "Rs 50 lakhs", "Rs. 0.5 crores", "5 Mio. €"),
    ],
)
def test_a_multiplier_beside_a_currency_is_read(text):
    assert last_sum(text) == (5_000_000, False)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *(("₹5 Cr raised", 50_000_000), ("Rs 1.25cr", 12_500_000), ("Rs 500.00 Cr paid", -500)),
        *(("$5 mil", 5_000_000), ("$2.75B", 2_750_000_000), ("$5 B", 5), ("$5mrn", 5), ("$5 to $10 million", 5)),
        *(("You are £120 in credit.", -120), ("It is in credit by £120.", -120), ("A credit balance of $120", -120)),
        *(("You are £120 overdrawn.", 120), ("We gave a £120 credit.", 120)),
    ],
)
def test_an_unclear_multiplier_or_a_credit_in_words_is_doubted(text, value):
    span = find_money(text)[0]
    assert (span.value, bool(span.doubt)) == (value, True)


@pytest.mark.parametrize("text", ["$5ea", "£5pcm", "$5 T-shirt", "£5 in credit card fees", "5.00 mm", "$5 to $10"])
def test_other_letters_leave_a_sum_as_it_is(text):
    assert next((span.value, span.doubt) for span in find_money(text)) == (5, None)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("Change: (1,200)\nDrift: - 3\nStock 4.50-", [-1200, -3, -4.5]),
        ("(1) Give thirty (30) days, see pages 4 - 6.\n- 2 copies\nTel: (020) 555", [1, 30, 4, 6, 2, 20, 555]),
    ],
)
def test_a_number_is_negative_by_the_same_marks(text, values):
    assert [span.value for span in find_numbers(text)] == values


def test_a_sum_that_stands_with_both_signs_goes_by_its_label_or_is_doubted():
    said = {" £120.00": 1.0}
    labelled = answer("total:money", said, "Returned chair £120.00\nTotal: (£120.00)")
    assert (labelled["fields"]["total"]["value"], labelled["fields"]["total"]["text"]) == (-120, "(£120.00)")
    assert "negative" in answer("f:money", said, "Chair: £120.00\nDesk: (£120.00)")["fields_doubt"]["f"]


@pytest.mark.parametrize(
    ("heading", "sign", "currency", "is_doubted"),
    [
        (f"{TORONTO} GST/HST included.", "$", "CAD", False),
        ("Halifax NS B3H 4R2", "$", "CAD", False),
        ("billing@maple.ca", "$", "CAD", False),
        ("1 George St, Sydney, Australia. GST included.", "$", "AUD", False),
        ("ABN 51 824 753 556", "$", "AUD", False),
        ("www.kiwi.co.nz", "$", "NZD", False),
        ("1 Raffles Place, Singapore 048616", "$", "SGD", False),
        ("8 Queen's Road, Central, Hong Kong", "$", "HKD", False),
        ("RFC: ABC010203XY9", "$", "MXN", False),
        ("Storgata 1, 0155 Oslo, Norge", "kr ", "NOK", False),
        ("Colombo 3, Sri Lanka", "Rs. ", "LKR", False),
        ("sales@dragon.com.cn", "¥", "CNY", False),
        (f"{TORONTO} All prices are in US dollars.", "$", "USD", False),
        (TORONTO, "US$", "USD", False),
        (TORONTO, "USD $", "USD", False),
        (TORONTO, "£", "GBP", False),
        ("Santa Fe, New Mexico. Ontario, CA 91761. ann@dmv.state.ca.us", "$", "USD", False),
        ("We ship to Canada, and to France, Australia.", "$", "USD", False),
        (f"{TORONTO} HST included.\nBill to: Austin, TX 78701", "$", "CAD", True),
        ("We met in Sydney, Australia.", "$", "USD", True),
        ("Argentina, which is in debt, pays.", "$", "USD", False),
        ("Sydney Australia", "$", "USD", True),
        ("GST included.", "$", "USD", True),
        ("To: a@oak.com, b@oak.com, c@maple.ca", "$", "USD", True),
    ],
)
def test_a_shared_sign_follows_the_documents_country(heading, sign, currency, is_doubted):
    span = find_money(f"{heading}\nTotal due: {sign}1,250.00")[-1]
    assert (span.value, span.currency, bool(span.doubt)) == (1250, currency, is_doubted)


@pytest.mark.parametrize(
    ("first", "last", "currency", "is_doubted"),
    [
        (TORONTO, "It is $5.00.", "CAD", False),
        ("Sydney NSW 2000", "It is $5.00 with GST.", "AUD", False),
        (TORONTO, "It is $5.00 USD.", "USD", False),
        (TORONTO, "Austin, TX 78701. It is $5.00.", "CAD", True),
    ],
)
def test_the_country_may_be_in_another_part_than_the_sum(first, last, currency, is_doubted):
    whole = answer_in_parts("f:money", {" $5.00": 1.0}, first, last)
    assert (whole["fields"]["f"]["currency"], bool(whole["fields_doubt"])) == (currency, is_doubted)


def test_a_long_document_keeps_its_country_from_part_to_part(site):
    site.settings["context_tokens"] = 2048
    long = "\n\n".join([TORONTO, *(f"The pump in hall {n} was mended." for n in range(150)), "Total: ($120.00)"])
    site.do(site.folder({"long.txt": long}), "--field", "total:money")
    total = site.rows()["long.txt"]["fields"]["total"]
    assert (total["value"], total["currency"], site.count("steps") > 2) == (-120, "CAD", True)


def corrected(typed, text="", previous=None, kind="money"):
    return parse_field_value(Fields((typed_field(f"f:{kind}"),)), "fields.f", typed, {"currency": previous}, text)


@pytest.mark.parametrize("kind", ["money", "number"])
@pytest.mark.parametrize(
    "typed", ["(120.00)", "(120)", "- 120.00", "— 120", "120-", "120.00 -", "120 CR", "(£120)", "EUR - 120", "-120 EUR"]
)
def test_a_typed_credit_is_negative(typed, kind):
    assert corrected(typed, kind=kind)["value"] == -120


@pytest.mark.parametrize("typed", ["(120.00", "--120", "-(120)"])
def test_a_typed_sum_with_a_stray_mark_is_refused(typed):
    with pytest.raises(UsageError, match="takes a sum"):
        corrected(typed)


@pytest.mark.parametrize(
    ("typed", "previous", "currency"),
    [("$7", None, "CAD"), ("7", "EUR", "EUR"), ("5", None, "CAD"), ("5", "AUD", "AUD"), ("$5 USD", "CAD", "USD")],
)
def test_a_typed_sum_takes_the_currency_that_it_leaves_open_from_the_row_or_document(typed, previous, currency):
    assert corrected(typed, f"{TORONTO} Total: $5.00", previous)["currency"] == currency


def test_only_the_keys_of_fields_change_with_their_version(monkeypatch):
    def keys():
        tasks = (Task.parse({"fields": [f"f:{kind}"], "labels": "a,b"}) for kind in ("money", "date", "yes-no"))
        return [key for task in tasks for _, key in sorted(reuse.answer_keys(task, "model", "text").items())]

    present = keys()
    monkeypatch.setattr(fields, "SPANS_VERSION", 0)
    assert [old == new for old, new in zip(keys(), present, strict=True)] == [False, True] * 3


def test_new_only_finds_outdated_sums_again_and_keeps_labels_and_corrections(site):
    folder = site.folder({"a.txt": "Total: (£120.00)", "b.txt": "Total: £5.00"})
    options = ("--field", "total:money", "--labels", "x,y", "--new-only")
    site.do(folder, *options)
    site("correct", "last", "b.txt", "--field", "total=7")
    with site.database.write() as connection:  # as a release before SPANS_VERSION left it
        connection.exec_driver_sql("UPDATE jobs SET options = json_remove(options, '$.spans_version')")
        connection.exec_driver_sql("UPDATE documents SET fields_key = 'older'")
    site.do(folder, *options)
    assert [
        (row["fields"]["total"]["value"], row["fields_reused"], row["label_reused"]) for row in site.rows().values()
    ] == [
        (-120, False, True),
        (7, False, True),
    ]
    assert not site.rows(site.submit(folder, *options))
