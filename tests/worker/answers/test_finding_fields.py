"""Lists, ids, stated values, evidence and excerpts, with a scripted model; and fields that wait for the label."""

import pytest

from jobs.task.field_lists import typed_field
from tests.support.scripted_fields import BILL, answer, answer_in_parts
from worker.answers.fields import LONGEST_WHOLE_TEXT
from worker.spans.ids import find_ids

FILLER = "".join(f"The pump in hall {number} was looked at, and nothing was found amiss.\n\n" for number in range(70))
NO_HIRE = "Neither party shall hire any employee of the other for a year."
PARTIES = "This Agreement is between ORRIN TOOLS, INC., a Delaware corporation, and Vale\nPartners (the Buyer).\n\n"
MAIL = 'Subject: Boiler\nFrom: "Ray, Bob" <bob@example.com>\nTo: ann@example.com\n'
MAIL += "Date: Thu, 4 Mar 2027 09:00:00 -0800\n\nCy Young says that it will come on 9 March 2027."
INVOICE = "Electronic invoice\nInvoice number: RE 2027/41\nIssue date: 2027-03-02\nDue date: 2027-04-01\n"
INVOICE += "Seller: Corran Glass Ltd\nTotal: EUR 840.00\nAmount due: EUR 340.00\n\n| Panes | EUR 700.00 |\n"


def values(found):
    [answered] = found["fields"].values()
    return [each["value"] for each in answered] if isinstance(answered, list) else answered and answered["value"]


def test_a_list_has_the_documents_own_names_in_its_order_each_once_and_without_remarks():
    said = " Buyer: **Vale Partners**\n- Orrin Tools, Inc., a Delaware corporation\n"
    said += "- Vale Partners (buyer)\n- the parties\n\n"
    found = answer("parties:text+", {said: 1}, PARTIES + "So say the parties.")
    assert values(found) == ["ORRIN TOOLS, INC.", "Vale Partners"] and not found["fields_doubt"]
    assert all(PARTIES[each["start"] : each["end"]] == each["text"] for each in found["fields"]["parties"])


def test_a_list_invents_nothing_and_is_marked_if_the_model_did():
    found = answer("parties:text+", {" Vale Partners\n- Quex Ltd": 1}, PARTIES)
    assert values(found) == ["Vale Partners"] and "may lack" in found["fields_doubt"]["parties"]


@pytest.mark.parametrize(("typed", "text"), [("parties:text+", PARTIES), ("deadlines:date+", "No day is named.")])
def test_a_list_is_empty_if_there_is_none(typed, text):
    found = answer(typed, {" None": 1}, text)
    assert values(found) == [] and not found["fields_doubt"]


def test_a_list_of_dates_or_sums_has_those_that_the_model_names_however_it_spells_them():
    assert values(answer("deadlines:date+", {" April 1, 2027 (to pay)": 1})) == ["2027-04-01"]
    assert values(answer("totals:money+", {" £840\n- £700.00": 1})) == [700, 840]


@pytest.mark.parametrize(
    ("typed", "said", "text", "expected"),
    [
        (
            "present:+",
            " Ann Lee: chair\n\n- Bob Ray: clerk",
            "Ann Lee (chair), Bob Ray (clerk).",
            ["Ann Lee", "Bob Ray"],
        ),
        ("prices:money+", " £10\n- £10\n- £25", "Tea is £10, jam £10 and ham £25.", [10, 25]),
        ("budgets:money+", " $5 million", "The fee is $5 and the budget $5 million.", [5_000_000]),
        ("invoices:id+", " RE 2027 0041", "Rechnung RE 2027 0041", ["RE 2027 0041"]),
        ("ids:id+", "", "Rechnung RE 2027 0041", ["RE 2027 0041"]),
    ],
)
def test_a_list_takes_no_role_for_a_name_no_piece_for_a_value_and_no_repeat_for_its_end(typed, said, text, expected):
    assert values(answer(typed, {said: 1}, text)) == expected


def test_a_long_list_of_names_in_a_long_text_is_read_whole():
    names = [f"Member Number {number} of the Town Council" for number in range(30)]
    [excerpt] = answer("attendees:+", {" None": 1}, "\n\n".join(["Attendees", *names, FILLER]))["read"]
    assert all(name in excerpt for name in names)


def test_all_the_dates_of_a_long_document_need_no_model():
    found = answer_in_parts(
        "dates:date+", {}, BILL + "\n\n" + FILLER, FILLER + "Signed on 2 March 2027 and 5 May 2027."
    )
    assert values(found) == ["2027-03-02", "2027-04-01", "2027-05-05"] and not found["was_asked"]


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("Invoice no. BW-20931, order #4471.", ["BW-20931", "4471"]),
        ("Invoice No:12345, Nr.:2027-0041, No.777", ["12345", "2027-0041", "777"]),
        ("INV-001,250.00 for 12,500 bricks", ["INV-001"]),
        ("Case 4:27-cv-01234 of 2027/A/17", ["4:27-cv-01234", "2027/A/17"]),
        ("Rechnung RE 2027 0041", ["RE 2027", "RE 2027 0041", "2027", "2027 0041", "0041"]),
        ("청구번호: HB-2026-1187입니다", ["HB-2026-1187"]),
        ("Date: Thu, 4 Mar 2027 09:00:00 -0800", []),
        ("Pay £1,284.00 or 15% by 03/04/2027 at 10am. Tel: 020 7629 3561, a17@example.com", []),
    ],
)
def test_an_id_is_no_date_time_sum_telephone_number_or_address(text, ids):
    assert [span.value for span in find_ids(text)] == ids


def test_id_may_still_be_a_choice():
    assert typed_field("kind:ID,passport")["type"] == ["ID", "passport"]


def test_an_id_leans_to_the_number_beside_its_label():
    text = "Unit 4471 Mill Road\nInvoice: 5512"
    assert values(answer("invoice_number:id", {" 4471": 0.7, " 5512": 0.3}, text)) == "5512"


@pytest.mark.parametrize(
    ("text", "typed", "value"),
    [
        (MAIL, "sender", "Ray, Bob"),
        (MAIL, "recipient", "ann@example.com"),
        (MAIL, "date:date", "2027-03-04"),
        (INVOICE, "total:money", 840),
        (INVOICE, "amount:money:The sum of money to be paid or claimed", 340),
        (INVOICE.replace("Total: EUR 840.00\n", ""), "total:money", 340),
        (INVOICE, "due:date", "2027-04-01"),
        (INVOICE, "invoice_number:id", "RE 2027/41"),
    ],
)
def test_what_a_file_states_outright_is_not_asked_however_long_it_is(text, typed, value):
    for found in (answer(typed, {}, text), answer(typed, {}, text + FILLER), answer_in_parts(typed, {}, text, FILLER)):
        assert (values(found), found["was_asked"], found["fields_doubt"]) == (value, False, None)


def test_another_field_of_a_mail_is_asked():
    for typed in ("delivery:date", "date:date:The day of the delivery"):
        assert values(answer(typed, {" 9 March 2027": 1}, MAIL)) == "2027-03-09"


@pytest.mark.parametrize(
    ("rest", "total"),
    [
        ("ROUNDING -0.02\nTOTAL 31.00\nCASH 50.00", 31),
        ("CASH 31.50\nCHANGE 0.48", 31.02),
        ("CASH 31.00", 31.02),
        ("ROUNDING 31.00", 31),
    ],
)
def test_a_total_is_the_one_after_rounding(rest, total):
    assert values(answer("total:money", {" 31.02": 1}, f"TOTAL 31.02\n{rest}")) == total


def test_a_law_is_named_without_the_words_before_it():
    text = "This is governed by the laws of the State of New York."
    assert values(answer("law", {" the State of New York.": 1}, text)) == "New York"
    assert values(answer("plaintiff", {" the State of New York.": 1}, text)) == "the State of New York"


@pytest.mark.parametrize(
    ("typed", "said", "value"),
    [
        ("no_hire:yes-no:May neither party hire an employee of the other?", " yes", True),
        ("ban:hire,compete", " hire", "hire"),
    ],
)
def test_a_yes_or_a_choice_has_the_passage_that_decides_it_and_a_long_document_is_read_only_there(typed, said, value):
    texts = (FILLER, f"{FILLER[:2000]}.\n\n{NO_HIRE}\n\n{FILLER}")
    assert len(FILLER) > LONGEST_WHOLE_TEXT
    for found in (answer_in_parts(typed, {said: 1}, *texts), answer(typed, {said: 1}, "".join(texts))):
        [field], [excerpt] = found["fields"].values(), found["read"]
        assert field["value"] == value and NO_HIRE in field["text"] == "".join(texts)[field["start"] : field["end"]]
        assert NO_HIRE in excerpt and len(excerpt) < 1500


@pytest.mark.parametrize(
    ("clause", "question", "yes", "value"),
    [
        (NO_HIRE, "May neither party hire an employee?", 0.45, True),
        (NO_HIRE, "May a party hire an employee?", 0.1, False),
        ("", "May the pump be sold?", 0.55, False),
        ("", "May the pump be sold?", 0.95, True),
        ("", "직원을 고용할 수 없습니까?", 0.55, True),
    ],
)
def test_where_the_model_wavers_a_long_text_says_yes_only_if_a_passage_stands_out(clause, question, yes, value):
    text = f"{FILLER}{clause}\n\n{FILLER}"
    assert values(answer(f"f:yes-no:{question}", {" yes": yes, " no": 1 - yes}, text)) is value


def test_a_long_document_is_asked_for_a_sum_only_where_it_has_one():
    found = answer_in_parts("fee:money", {" £5": 1}, FILLER, "The fee is £5.\n\n", FILLER)
    assert (found["fields"]["fee"]["start"], found["read"]) == (len(FILLER) + 11, ["The fee is £5."])
    assert not answer_in_parts("fee:money", {" £5": 1}, FILLER, FILLER)["was_asked"]


def test_a_field_for_one_label_is_asked_only_of_the_documents_that_get_it_short_or_long(site):
    site.settings["context_tokens"] = 3072
    toml = "".join(f'[of_{label}]\ntype = "money"\nlabels = ["{label}"]\n' for label in "ab")
    (site.root / "fields.toml").write_text(toml + '[sums]\ntype = "money"\nmany = true\nlabels = ["a", "b"]\n')
    site.do(
        site.folder({"short.txt": BILL, "long.txt": FILLER + BILL}), "--labels", "a,b", "--fields-file", "fields.toml"
    )
    for row in site.check_books().values():
        other = "b" if row["label"] == "a" else "a"
        assert row["fields"][f"of_{other}"] is None and row["fields"][f"of_{row['label']}"]["value"] in (700, 840)
        assert [found["value"] for found in row["fields"]["sums"]] == [700, 840]
