"""A passage is a whole sentence, however its document was laid out."""

import textwrap
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from worker.spans.passages import LONGEST_PASSAGE, passages

CONTRACT = [
    "This Agreement is made on May 4, 2027 between Harbor Mills, Inc. (“Harbor”), Pine Ridge Partners, L.P. and "
    "First Meadow Bank, N.A., each of which has its offices in the U.S. and is known here as a “Party”.",
    "Each Party shall return the papers of the other within thirty (30) days of a request, unless (a) the law forbids "
    "it or (b) the Disclosing Party has agreed in writing that the Receiving Party may keep them.",
    "NO PARTY IS LIABLE TO THE OTHER FOR ANY LOSS OF PROFIT OR OF GOODWILL THAT ARISES IN THE COURSE OF THE TALKS, "
    "AND THE PAPERS ARE GIVEN AS THEY ARE, WITH NO WARRANTY OF ANY KIND AS TO THE TRUTH OF THE FIGURES IN THEM.",
    "Notices go to Mr. Alan B. Reed by 5 p.m. on the day before.",
]
OPEN_LINE = "The tenant shall keep the garden and the paths in good order and shall pay for"


def lines_of(text: str) -> list[str]:
    return [passage.line for passage in passages(text)]


def test_passages_are_sentences_across_wrapped_lines_and_lines_where_there_are_none():
    text = (
        "ACME LTD\n12 High Street\n\n1. The Landlord lets the premises to the Tenant for five years from\n"
        "1 May 2027. The rent is paid to Mr. Jones on the first of each month by\nThe Bank.\n\n"
        "- Name: Ann\n| Ink. Black. | 4 |\n|---|---|\nT-1,Ann,It broke. Mend it."
    )
    assert [one.line for one in passages(text)] == [
        "ACME LTD",
        "12 High Street",
        "The Landlord lets the premises to the Tenant for five years from 1 May 2027.",
        "The rent is paid to Mr. Jones on the first of each month by The Bank.",
        "Name: Ann",
        "| Ink. Black. | 4 |",
        "T-1,Ann,It broke. Mend it.",
    ]
    for whole in (
        "15. März 2027 ist der letzte Tag.",
        "12.50 Total due",
        "Pay Rs. 500 now.",
        "My bill, no. 63, is due.",
        "MR. FIX CO. (M) SDN. BHD.",
    ):
        assert [one.text for one in passages(whole)] == [whole]
    assert max(len(one.text) for one in passages("word " * 1000)) <= LONGEST_PASSAGE


@pytest.mark.parametrize("width", [70, 78, 100, 130, 180, 250])
@pytest.mark.parametrize("quote_marks", ["", "> ", ">> "])
def test_sentences_are_whole_at_any_width_and_depth_of_quoting(width, quote_marks):
    assert lines_of(textwrap.indent(textwrap.fill(" ".join(CONTRACT), width), quote_marks)) == CONTRACT


@pytest.mark.parametrize("quote_marks", ["", "> "])
def test_a_mail_that_was_wrapped_twice_is_joined(quote_marks):
    text = f"{quote_marks}{OPEN_LINE}\nall\n{quote_marks}repairs to the fence."
    assert lines_of(text) == [f"{OPEN_LINE} all repairs to the fence."]


def test_a_reply_is_not_joined_to_the_words_that_it_quotes():
    assert lines_of(f"> {OPEN_LINE}\nno, that was never agreed.") == [OPEN_LINE, "no, that was never agreed."]


@pytest.mark.parametrize("gap", ["\n\n", "\n-2-\n", "\n\n7\n\n", "\nPage 2 of 9\nGARDEN LEASE\n", "\nLease\n- 3 -\n"])
def test_a_sentence_goes_on_after_a_page_break(gap):
    assert lines_of(f"{OPEN_LINE}{gap}all repairs.") == [f"{OPEN_LINE} all repairs."]


def test_a_figure_on_a_line_of_its_own_is_still_shown():
    assert lines_of(f"{OPEN_LINE}\n12\nnew trees.") == [f"{OPEN_LINE} 12 new trees."]


@pytest.mark.parametrize(("broken", "shown"), [("NON-\nSTOP care", "NON-STOP care"), ("pre-\nand", "pre- and")])
def test_a_hyphen_at_the_end_of_a_line_keeps_its_word_together(broken, shown):
    assert lines_of(f"{OPEN_LINE} {broken} later work.") == [f"{OPEN_LINE} {shown} later work."]


@pytest.mark.parametrize("number", ["2.", "3 .", "4.1.", "(a)", "(iv)", "Section 4.", "B."])
@pytest.mark.parametrize("before", ["It is set out below.", "It is owed to Harbor Inc.", "It ends in May 2027."])
def test_the_number_of_a_clause_never_ends_the_sentence_before_it(before, number):
    assert lines_of(f"{before} {number} The parties agree.") == [before, "The parties agree."]


@pytest.mark.parametrize(
    "expected",
    [
        ["EXHIBIT C MUTUAL SECRECY AGREEMENT", "This Agreement is made today."],
        ["EX-4.1 2 lease.htm GARDEN AGREEMENT", "THIS AGREEMENT is made today."],
        ["CONFIDENTIALITY.", "Each party keeps the secret.", "Purpose.", "They wish to trade."],
        ["WHEREAS, Ann owns a mill; and", "WHEREAS, Bo has grain;", "NOW, THEREFORE, they agree."],
        [
            "It was sold to HARBOR, INC . (“Harbor”) by Sol S.A. and Elm L.L.C.",
            "The price is in Exhibit A.",
            "Bo paid.",
        ],
        ['"It is late," said Ann.', '"It is not," said Bo.'],
        ["Prices fell.", "2.5 GB now costs a pound."],
        ["THIS AGREEMENT is made today."],
        ["Rooms: 1. Thanks."],
        ["Subject: Meeting This Friday"],
    ],
)
def test_running_text_is_split_at_titles_headings_and_recitals_only(expected):
    assert lines_of(" ".join(expected)) == expected


@pytest.mark.parametrize("space", [" ", "\n"])
def test_the_first_clause_is_parted_from_the_words_that_announce_it(space):
    opening = "For the reasons that are given above, the two parties agree as follows:"
    assert lines_of(f"{opening}{space}1.{space}TERM. It is a year.") == [opening, "TERM.", "It is a year."]


@pytest.mark.parametrize(
    "expected",
    [
        ["Harbor Mills, Inc.", "12 Quay Road", "Leeds LS1 4AB", "Attention: General Counsel"],
        ["Dear Ann,", "thanks for the keys.", "Best wishes,", "Bo"],
        ["GREEN GROCER", "GOODS SOLD ARE NOT RETURNABLE OR EXCHANGEABLE", "THANK YOU"],
        ["Subject: the keys to the shed and to the gate at the back", "cc: Ann", "Date: Monday"],
        ["合同已经签署。", "请付款。", "회의는 끝났다.", "Er kam am 3. Oktober."],
    ],
)
def test_lines_that_stand_alone_stay_apart(expected):
    assert lines_of("\n".join(expected)) == expected


def test_a_long_sentence_is_whole_up_to_the_limit_and_then_cut_at_a_semicolon():
    duty = "the tenant shall sweep, weed and water the yard; "
    assert len(passages(f"{duty * 28}and that is all.")) == 1
    first, _ = passages(f"{duty * 40}and that is all.")
    assert first.text.endswith("yard;")


@given(st.lists(st.sampled_from([OPEN_LINE, "\n", "\n", "> ", " ", "1.", "(a) ", "-2-", "TERMS ", "This ", ":", "."])))
def test_passages_are_exact_slices_in_order(pieces):
    text = "".join(pieces)
    found = passages(text)
    assert all(one.text == text[one.start : one.end] == one.text.strip() != "" for one in found)
    assert all(first.end <= second.start for first, second in pairwise(found))
    assert sum(one.line.count("tenant") for one in found) == text.count("tenant")
