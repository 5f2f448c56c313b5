"""What a quoted summary tells of each kind of document, with a scripted model."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobs.store.step_types import StepInput
from jobs.task.summary import Summary
from tests.support.scripted import BYTES, hashed_vector, play, rounds
from worker.answers import Tools
from worker.answers.summary import SummaryAsker
from worker.spans.voices import transcript_voices

INVOICE = """Corran Glass Ltd
INVOICE 5512
Date: 2 March 2027

| Item | Net |
|---|---|
| Panes, 12 | £700.00 |

Subtotal £700.00
Total due £840.00
Please pay by 1 April 2027.

Your previous balance of £2,100.00 was paid on 9 February. Thank you for your custom."""
CONTRACT = """EX-10.2 4 filing102.htm MUTUAL SECRECY AGREEMENT This Agreement is made by and between Orrin Tools, Inc.
and Vale Partners, L.P. on 4 May 2027. 1. PURPOSE. The parties wish to explore a sale of the kiln business, and will
share their accounts. 2. SEVERABILITY. If any term of this Agreement is void, the parties are bound by the rest."""
TOP = "Subject: Re: Boiler\nFrom: Bob Ray <bob@example.com>\nTo: ann@example.com\nDate: 4 Mar 2027 09:00\n\n"
ASKED = "Please pay £4,000 for the new boiler by 1 April 2027, or we cannot order it."
HISTORY = f"\n\nOn 3 March 2027 at 10:15, Ann Lee <ann@example.com> wrote:\n> {ASKED}"
FORWARD = (
    "---------- Forwarded message ---------\nFrom: Ann Lee <ann@example.com>\nDate: 3 March 2027 at 10:15\n"
    f"Subject: Boiler\nTo: Bob Ray <bob@example.com>\n\nHi Bob,\n\n{ASKED}\n\nRegards,\nAnn"
)


def brief(step, count=2, instructions="", **says):
    """The answers of a model that `says` each thing when the question has that word, and else has no idea."""
    question = Summary(count, instructions, "", "quoted")
    asker = SummaryAsker(question, Tools(BYTES, lambda words: list(" ".join(words).encode()), hashed_vector))
    asked = asker.ask(question, StepInput(step) if isinstance(step, str) else step, 2048)
    branches = []
    for branch in rounds(asked):
        put = bytes(branch.feed.tokens).decode()
        play(branch.feed, {" " + next((said for word, said in says.items() if word in put), "not stated"): 1})
        branches.append(branch)
    return json.loads(json.dumps(asked.answer())) | {"written": [bytes(b.tokens[:-1]) for b in branches if b.tokens]}


def summary(*arguments, **says):
    return brief(*arguments, **says)["summary"]


def test_a_bill_is_told_by_its_kind_issuer_total_and_deadline():
    found = brief(INVOICE, kind="invoice", issued="Corran Glass Ltd.", total="£840.00", date="1 April 2027")
    assert found["summary"] == "INVOICE 5512, Corran Glass Ltd — Total due £840.00 … Please pay by 1 April 2027."
    evidence = [[span["text"] for span in sentence["evidence"]] for sentence in found["summary_sentences"]]
    assert evidence == [["Total due £840.00", "INVOICE 5512", "Corran Glass Ltd"], ["Please pay by 1 April 2027."]]


def test_a_receipt_has_its_day_for_a_deadline_and_no_line_item_however_many_quotes_are_wanted():
    text = "KILN CAFE\nRECEIPT\nDATE: 02/03/2027\nTEA 2 7.50\nTOTAL QTY: 2 7.50\nTOTAL 7.50\nCASH 10.00\nCHANGE 2.50"
    said = summary(text, 5, kind="receipt", issued="KILN CAFE.", total="7.50", summary="Two teas")
    assert said == "RECEIPT, KILN CAFE — DATE: 02/03/2027 … TOTAL 7.50"


def test_a_korean_bill_is_told_likewise():
    text = "청구서\n공급자: 솔빛상사\n\n늘 이용해 주셔서 감사합니다.\n\n"
    text += "합계: 550,000원\n대금은 2027년 2월 5일까지 송금해 주시기 바랍니다."
    said = summary(text, kind="invoice", issued="솔빛상사.", total="550,000원", date="2027년 2월 5일")
    assert said == "청구서, 솔빛상사 — 합계: 550,000원 … 대금은 2027년 2월 5일까지 송금해 주시기 바랍니다."


def test_a_contract_is_told_by_its_kind_parties_and_purpose_in_whole_sentences():
    assert summary(CONTRACT, kind="agreement", between="Orrin Tools and Vale", want="explore a sale") == (
        "MUTUAL SECRECY AGREEMENT — This Agreement is made by and between Orrin Tools, Inc. and Vale Partners, L.P. on "
        "4 May 2027. The parties wish to explore a sale of the kiln business, and will share their accounts."
    )


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            "The order is cancelled as of today, so we will pay nothing." + HISTORY,
            "Bob Ray (Boiler): The order is cancelled as of today, so we will pay nothing. Earlier from Ann Lee: ",
        ),
        ("Approved.\n\nSent from my iPhone" + HISTORY, "Bob Ray (Boiler): “Approved.” Earlier from Ann Lee: "),
        (FORWARD, "Bob Ray (Boiler). Forwarded from Ann Lee: "),
        (
            f"I will not pay a penny of this, whatever the engineers say.\n\n> {ASKED}",
            "Bob Ray (Boiler): I will not pay a penny of this, whatever the engineers say. Earlier mail: ",
        ),
    ],
)
@pytest.mark.parametrize("kind", ["email", "invoice"])
def test_each_persons_words_stand_under_their_own_name_though_the_model_dwells_on_the_history(body, expected, kind):
    assert summary(TOP + body, kind=kind, total="£4,000", asks=ASKED, summary=ASKED) == expected + ASKED


def test_one_quote_of_a_reply_is_of_its_new_words():
    new = "The order is cancelled as of today, so we will pay nothing."
    assert summary(TOP + new + HISTORY, 1, asks=ASKED) == f"Bob Ray (Boiler): {new}"


def test_a_mail_of_headers_alone_is_told_by_them():
    assert summary(TOP, asks="a boiler") == summary(TOP + "<<plan.doc>>", asks="a boiler") == "Bob Ray: Boiler"


def test_a_short_refusal_in_the_middle_of_a_thread_is_kept():
    refusal = "\n\nOn 4 March 2027 at 08:00, Cy Young <cy@example.com> wrote:\n> Rejected. Do not pay."
    assert summary(TOP + "FYI" + refusal + HISTORY.replace("\n", "\n> ").replace("> > P", ">> P"), asks=ASKED) == (
        f"Bob Ray (Boiler): “FYI” Earlier from Cy Young: “Rejected. Do not pay.” Earlier from Ann Lee: {ASKED}"
    )


@pytest.mark.parametrize(
    "text",
    [
        "Monday 9:00 The hall opens.\nMonday 9:30 The talk begins.\nMonday 9:45 We eat.\nMonday 10:00 We leave.",
        "Item: panes\nPrice: £700.00\nItem: putty\nPrice: £25.00\nItem: nails\nPrice: £2.00",
    ],
)
def test_an_agenda_or_a_form_is_no_transcript(text):
    assert not transcript_voices(text)


def test_a_quote_from_the_middle_of_a_turn_names_its_speaker():
    text = "Ann: Good morning to you all.\nBob: It rained all day. The north works need a new kiln this year.\n"
    text += "Ann: I doubt that very much.\nBob: We shall see about that."
    assert summary(text, 1, title="A new kiln for the north works") == "Bob: The north works need a new kiln this year."


def test_an_article_is_told_by_its_title_and_the_draft_stops_when_it_has_served():
    text = "Kiln sold\n\nIt rained on the day of the sale. The north works sold its old kiln to a pottery in Hull."
    found = brief(text, 1, kind="news", summary="The north works sold its old kiln to a pottery in Hull for a song.")
    assert found["summary"] == "Kiln sold — The north works sold its old kiln to a pottery in Hull."
    assert found["written"] == [b" The north works sold its old kiln to "]


def test_instructions_choose_the_quotes_whatever_the_kind():
    said = summary(INVOICE, 1, "Give the old balance.", kind="invoice", balance="The previous balance was paid")
    assert said == "Corran Glass Ltd — Your previous balance of £2,100.00 was paid on 9 February."


def test_a_table_is_told_by_its_header():
    assert summary("id,name,town\n1,Ann,Leeds\n2,Bob,York", summary="Bob lives in York.").startswith("id,name,town — ")


@pytest.mark.parametrize(
    ("text", "needed"),
    [
        (
            "It rained. Tom proposed a new kiln for the north works. The board rejected the idea. Lunch followed.",
            "rejected",
        ),
        ("It rained. Tom Hale runs the firm. He wants a new kiln for the north works. Lunch followed.", "Tom Hale"),
        ("It rained.\n\nTom proposed a new kiln for the north works.\n\nThe idea was rejected.\n\nLunch.", "rejected"),
        ("It rained.\n\nWe will not buy:\n- a van\n- a new kiln for the north works\n\nLunch followed.", "not buy"),
        ("It rained. The roof fell in. This means a new kiln for the north works. Lunch followed.", "roof"),
    ],
)
def test_a_quote_brings_along_what_keeps_it_from_misleading(text, needed):
    quote = summary(text, 1, kind="article", summary="A new kiln for the north works.")
    assert needed in quote and "rained" not in quote and "Lunch" not in quote


def long_summary(texts, count=2, instructions="", **says):
    """Each part's model gives the first of the `says` that its own text has, if they are a list."""
    parts = []
    for number, text in enumerate(texts):
        own = {
            word: next((s for s in said if s in text), "not") if isinstance(said, list) else said
            for word, said in says.items()
        }
        parts.append(
            brief(StepInput(text, number=number + 1, offset=len("".join(texts[:number]))), count, instructions, **own)
        )
    found = brief(StepInput("Notes.", 1, parts=parts), count, instructions, whole=says.get("whole", "Nothing."))
    for span in (span for sentence in found["summary_sentences"] for span in sentence["evidence"]):
        assert "".join(texts)[span["start"] : span["end"]] == span["text"]
    return found


def test_a_long_articles_quotes_come_from_all_over_it():
    texts = [f"The pump in hall {number} ran all night. Nobody came to see it.\n\n" for number in range(7)]
    found = long_summary(texts, 3, kind="article", topics="The pump ran.", whole="The pumps in hall 1 and hall 2 ran.")
    assert [sentence["text"].split()[4] for sentence in found["summary_sentences"]] == ["0", "1", "4"]


def test_a_long_contract_is_told_by_its_start_and_never_by_its_boilerplate():
    texts = [CONTRACT, "\nThis Agreement between the parties is governed by the law of Ohio."]
    says = {"kind": "agreement", "between": "Orrin Tools and Vale", "want": "explore a sale"}
    assert long_summary(texts, **says, whole="The law of Ohio.")["summary"] == summary(CONTRACT, **says)


def test_a_long_bill_has_the_total_of_its_last_page_under_the_heading_of_its_first():
    texts = ["Corran Glass Ltd\nINVOICE 5512\nPanes £700.00\nPutty £20.00\n", "Frames £120.00\nTotal due £840.00"]
    found = long_summary(texts, kind="invoice", issued="Corran Glass Ltd.", total=["£840.00"])
    assert found["summary"] == "INVOICE 5512, Corran Glass Ltd — Total due £840.00"


def test_a_long_thread_that_looks_like_a_bill_does_not_give_its_total_to_the_last_writer():
    texts = [
        TOP + "I dispute your bill of £900.00 and will not pay a penny of it." + HISTORY,
        "\nThe total is £4,500.00.",
    ]
    said = long_summary(texts, 1, kind="invoice", total=["£900.00", "£4,500.00"])["summary"]
    assert said == "Bob Ray (Boiler): I dispute your bill of £900.00 and will not pay a penny of it."


def test_a_long_transcript_is_not_quoted_where_a_part_begins_in_the_middle_of_a_turn():
    first = "Ann: We should order the boiler this week.\nBob: No.\nAnn: Why not?\nBob: Let me explain. "
    said = long_summary([first, "I refuse to pay for the boiler."], title="Order the boiler", whole="Refuse the boiler")
    assert "refuse" not in said["summary"]


def test_instructions_choose_among_all_of_a_long_documents_parts():
    texts = ["The weather in the valley was fine.\n\n", "The lease ends with a month of notice."]
    found = long_summary(texts, 1, "Tell how it ends.", whole="It ends with notice.")
    assert found["summary"] == texts[1]


def test_a_long_thread_is_not_quoted_from_a_part_that_does_not_show_who_is_writing():
    texts = [TOP + "The order is cancelled as of today, so we will pay nothing." + HISTORY, "\nI will sue you for it."]
    assert "sue" not in long_summary(texts, 5, asks=ASKED, topics="I will sue you", whole="I will sue you")["summary"]


_PIECES = [*TOP.splitlines(True), *FORWARD.splitlines(True), HISTORY, INVOICE, "\n", "> ", "Ann: ", "Yes. ", "£5.00 "]


@given(
    st.lists(st.sampled_from(_PIECES), max_size=12).map("".join).map(str.strip).filter(bool),
    st.sampled_from(["invoice", "lease", "letter", "minutes", "news"]),
    st.integers(1, 4),
)
def test_any_text_gets_at_most_its_quotes_each_with_evidence_and_none_twice(text, kind, count):
    sentences = brief(text, count, kind=kind, total="£5.00", issued="Ann.")["summary_sentences"]
    assert 1 <= len(sentences) <= count
    for span in (span for sentence in sentences for span in sentence["evidence"]):
        assert text[span["start"] : span["end"]] == span["text"] != ""
    offsets = [at for one in sentences for at in range(one["evidence"][0]["start"], one["evidence"][0]["end"])]
    assert len(offsets) == len(set(offsets))
