"""Telling a mail's new words from what it quotes, and who wrote which."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobs.intake.formats.html import main_text, whole_text
from jobs.intake.formats.mail import compose
from jobs.intake.normalize import normalize
from worker.spans.mail import messages, new_text

TOP = "Subject: Re: AW: Boiler\nFrom: Bob Ray <bob@example.com>\nTo: ann@example.com\nDate: 4 Mar 2025 09:00\n\n"
NEW = "The engineer can come on Friday and will bring the spare valve."
OLD = "The boiler in the east wing has been leaking since Monday."
ANN = "Ann Lee <ann@example.com>"
WROTE = f"On Mon, Mar 3, 2025 at 10:15 AM {ANN} wrote:"
OUTLOOK = f"From: {ANN}\nSent: Monday, March 3, 2025 10:15 AM\nTo: Bob Ray\nSubject: Boiler"
NOTES = "To: Bob Ray/OPS/Acme@Acme, Cy\nYoung/OPS/Acme@Acme\ncc:\n\nSubject: Boiler"

ATTRIBUTIONS = [
    WROTE,
    "On Mon, Mar 3, 2025 at 10:15 AM Ann Lee <\nann@example.com> wrote:",
    f"On Mar 3, 2025, at 10:15, {ANN}\nwrote:",
    "On 03/03/2025 10:15, Ann Lee wrote:",
    "Ann Lee wrote:",
    f"Am Mo., 3. März 2025 um 10:15 Uhr schrieb {ANN}:",
    "Am 03.03.25 um 10:15 schrieb Ann Lee:",
    f"{ANN} schrieb am Mo., 3. März 2025, 10:15:",
    f"Le lun. 3 mars 2025 à 10:15, {ANN} a écrit :",
    "El lun, 3 mar 2025 a las 10:15, Ann Lee (<ann@example.com>) escribió:",
    f"Il giorno lun 3 mar 2025 alle ore 10:15 {ANN} ha scritto:",
    f"Em seg., 3 de mar. de 2025 às 10:15, {ANN} escreveu:",
    f"Op 3 mrt. 2025 om 10:15 heeft {ANN} het volgende geschreven:",
    f"Den mån 3 mars 2025 kl. 10.15 skrev {ANN}:",
    f"pon., 3 mar 2025 o 10:15 {ANN} napisał(a):",
    f"пн, 3 мар. 2025 г. в 10:15, {ANN}:",
    f"2025年3月3日(月) 10:15 {ANN}:",
    f"{ANN} 于2025年3月3日周一 10:15写道：",
    f"2025년 3월 3일 (월) 오전 10:15, {ANN}님이 작성:",
    f"ma 3.3.2025 klo 10.15 {ANN} kirjoitti:",
]
HEADERS = [
    f"-----Original Message-----\n{OUTLOOK}",
    f"________________________________\n{OUTLOOK}",
    OUTLOOK,
    f"---------- Forwarded message ---------\nFrom: {ANN}\nDate: Mon, Mar 3, 2025\nSubject: Boiler\nTo: Bob Ray",
    f"Begin forwarded message:\n\nFrom: {ANN}\nSubject: Boiler\nDate: 3 March 2025 at 10:15:00 GMT\nTo: Bob Ray",
    "-----Ursprüngliche Nachricht-----\nVon: Ann Lee\nGesendet: 3. März 2025 10:15\nAn: Bob\nBetreff: WG: Boiler",
    "De : Ann Lee\nEnvoyé : lundi 3 mars 2025 10:15\nÀ : Bob Ray\nObjet : TR: Boiler",
    "보낸 사람: Ann Lee\n보낸 날짜: 2025년 3월 3일 월요일 오전 10:15\n받는 사람: Bob\n제목: Boiler",
    "发件人：Ann Lee\n发送时间：2025年3月3日 10:15\n收件人：Bob\n主题：回复：Boiler",
    f"From: Ann Lee on 03/03/2025 10:15 AM\n{NOTES}",
    f"Ann Lee@ACME\n03/03/2025 10:15 AM\n{NOTES}",
    f'"Ann Lee" <ann@example.com> on 03/03/2025 10:15:00 AM\nPlease respond to <ann@example.com>\n{NOTES}',
    f"----- Forwarded by Bob Ray/OPS/Acme on 03/04/2025 09:00\nAM -----\n\n\tAnn Lee\n\t03/03/2025 10:15 AM\n\n{NOTES}",
    f"--- Forwarded by Bob Ray on 03/04/2025 ---\n\nAcme Heating\n\nFrom: Ann Lee      03/03/2025 10:15 AM\n\n{NOTES}",
    f"Received: from a.example by b.example; Mon, 3 Mar\n2025 10:15\nX-Mailer: Pigeon\nFrom: {ANN}\nSubject: Boiler",
]


def said(text):
    return [
        (message.author and message.author.text, " | ".join(text[span.start : span.stop] for span in message.words))
        for message in messages(text)
    ]


@pytest.mark.parametrize("attribution", ATTRIBUTIONS)
def test_a_reply_below_a_quote_is_the_outer_authors_again(attribution):
    text = f"{TOP}{NEW}\n\n{attribution}\n> {OLD}\n\nWe pay for it."
    assert said(text) == [("Bob Ray", f"{NEW} | We pay for it."), ("Ann Lee", OLD)]


@pytest.mark.parametrize("header", HEADERS)
@pytest.mark.parametrize("mark", ["", "> "])
def test_a_header_begins_an_earlier_message(header, mark):
    history = "\n".join(mark + line for line in f"{header}\n\n{OLD}".split("\n"))
    assert said(f"{TOP}{NEW}\n\n{history}") == [("Bob Ray", NEW), ("Ann Lee", OLD)]
    assert said(f"{NEW}\n\n{history}") == [(None, NEW), ("Ann Lee", OLD)]
    assert said(history)[-1] == ("Ann Lee", OLD)
    assert [message.subject.text for message in messages(f"{TOP}{history}")] == ["Boiler", "Boiler"]


@pytest.mark.parametrize(("sender", "author"), [(ANN, "Ann Lee"), ("Ann Lee", None)])
def test_a_header_in_an_unlisted_language_is_known_by_its_shape(sender, author):
    header = f"________\nLähettäjä: {sender}\nLähetetty: 3. maaliskuuta 2025 10.15\nVastaanottaja: Bob\nAihe: Boiler"
    assert said(f"{TOP}{NEW}\n{header}\n\n{OLD}") == [("Bob Ray", NEW), (author, OLD)]


def test_nested_quotes_go_to_the_message_of_their_depth():
    text = f"{TOP}{WROTE}\n> Cy Young wrote:\n>> Is it fixed?\n> Not yet.\n\n{NEW}\n\n> Who pays?\n\nWe do."
    assert said(text) == [
        ("Bob Ray", f"{NEW} | We do."),
        ("Ann Lee", "Not yet. | Who pays?"),
        ("Cy Young", "Is it fixed?"),
    ]


@pytest.mark.parametrize(
    "history",
    [
        f"> {OLD}",
        f"From: Cy Young On Behalf Of Ann Lee\nSent: 3 March 2025 10:15\nTo: All\nSubject: Boiler\n\n{OLD}",
        f"At 10:15 AM 03/03/2025 -0500, you wrote:\n>{OLD}",
        f"----- Forwarded by Cy Young/Acme on 03/04/2025 09:00 AM -----\n\n{OLD}",
        f"{OUTLOOK}\n\n> {OLD}",
        f"> {WROTE}\n>\n>> {OLD}",
    ],
)
def test_words_whose_writer_is_in_doubt_have_no_author(history):
    assert said(f"{TOP}{NEW}\n\n{history}") == [("Bob Ray", NEW), (None, OLD)]


def test_a_quote_with_answers_typed_into_it_has_no_author():
    text = f"{TOP}See my answers below.\n\n{OUTLOOK}\n\nWho pays? We do."
    assert said(text)[1] == (None, "Who pays? We do.")


def test_the_end_of_a_quoted_line_that_was_wrapped_again_stays_in_the_quote():
    quote = "The boiler in the east wing has been leaking since Monday and the floor\nis wet.\n> Please come."
    assert said(f"{TOP}{NEW}\n\n{WROTE}\n> {quote}") == [("Bob Ray", NEW), ("Ann Lee", quote)]


@pytest.mark.parametrize(
    "footer",
    [
        "Thanks,\nBob",
        "Bob",
        "Mit freundlichen Grüßen\nBob Ray\nAcme GmbH",
        "Bob Ray\nHead of Operations\nTel: 555-0100",
        "--\nBob Ray | Acme",
        "Sent from my iPhone",
        " << File: quote.doc >>\n - quote.doc",
        "This e-mail is confidential. If you are not the intended recipient, delete it.\n\nAny e-mail may be read.",
    ],
)
def test_greetings_and_footers_are_no_words(footer):
    assert said(f"{TOP}Hi Ann,\n\n{NEW}\n\n{footer}") == [("Bob Ray", NEW)]


@pytest.mark.parametrize(
    "body",
    [
        "Thanks",
        "Hi Ann, the valve is here.",
        "The contract goes to:\n\nAcme Heating",
        "Here is your order.\n\nThank you!\nTotal: $500\nDue: 3 March",
        "Come along.\n\nWhat: Review\nWhen: 3 March 2025 10:15\nWhere: Room 4\nWho: All",
        "Your train:\n\nFrom: Leeds\nTo: York\nDate: 3 March 2025 10:15",
        "I sent the confidential report to Cy and he got it in error.",
    ],
)
def test_words_that_only_resemble_other_parts_are_kept(body):
    assert said(TOP + body) == [("Bob Ray", body)]


def test_a_postscript_outlasts_the_sign_off():
    assert said(f"{TOP}{NEW}\n\nRegards,\nBob\n\nP.S. Bring a mop.") == [("Bob Ray", f"{NEW} | P.S. Bring a mop.")]


def test_a_memo_is_one_message():
    text = f"ACME LTD\nMEMORANDUM\n\nTO: All staff\n\nFROM: Ann Lee\n\nDATE: 3 March 2025\n\nRE: Boiler\n\n{OLD}"
    assert said(text) == [("Ann Lee", OLD)]


@pytest.mark.parametrize(
    "text",
    [
        "",
        OLD,
        "INVOICE\nFrom: Acme <billing@example.com>\nTo: bob@example.com\nDate: 3 March 2025 10:15\n\nTotal: $500",
        "From: Acme Ltd\n4 Mill Lane\nTo: Bob Ray\nDate: 3 March 2025\n\nTotal: $500",
        f"Customer: {ANN}\nDate: 2025-03-03 10:15\nOrder: 41\nTotal: $500",
        f"On 3 March 2025, the judge wrote:\n\n> {OLD}\n\nThe firm appealed.",
        "----- Forward Contract -----\n\nThe seller shall deliver.",
    ],
)
def test_other_documents_have_no_messages_and_stay_whole(text):
    assert (messages(text), new_text(text)) == ([], text)


def test_labels_go_by_the_new_words_unless_they_are_too_few():
    assert new_text(f"{TOP}{NEW}\n\n{OUTLOOK}\n\n{OLD}") == TOP + NEW
    assert new_text(f"{TOP}FYI\n\n{OUTLOOK}\n\n{OLD}\n\n{WROTE}\n> Older.") == f"{TOP}FYI\n\n{OLD}"


HTML_WROTE = WROTE.replace("<", "&lt;").replace(">", "&gt;")
HTML_OUTLOOK = OUTLOOK.replace("<", "&lt;").replace(">", "&gt;").replace("\n", "<br>")


@pytest.mark.parametrize(
    "html",
    [
        f'<div class="gmail_attr">{HTML_WROTE}<br></div><blockquote class="gmail_quote">{OLD}</blockquote>{NEW}',
        f'<blockquote type="cite"><div>{HTML_WROTE}</div><br><div>{OLD}</div></blockquote><div>{NEW}</div>',
        f'<div>{HTML_WROTE}</div><blockquote type="cite"><pre>{OLD}\n</pre></blockquote><p>{NEW}</p>',
        f'<div>{NEW}</div><hr><div id="divRplyFwdMsg">{HTML_OUTLOOK}<div>&nbsp;</div></div><div>{OLD}</div>',
        f'<blockquote style="margin:0 0 0 40px">{NEW}</blockquote><div>{HTML_WROTE}</div><div>{OLD}</div>',
        f"<p>{NEW}</p>-------- Forwarded Message --------<table><tr><th>Subject:</th><td>Boiler</td></tr>"
        f"<tr><th>From:</th><td>Ann Lee</td></tr></table><br>{OLD}",
    ],
)
def test_html_mail_is_split_like_plain_mail(html):
    text = normalize(compose({"Subject": "Boiler", "From": "Bob Ray"}, whole_text(html, set())))
    assert said(text) == [("Bob Ray", NEW), ("Ann Lee", OLD)]


def test_quotes_are_marked_by_depth_in_html_mail_but_not_in_web_pages():
    html = '<blockquote type="cite">a<br><b>b</b> c<blockquote type="cite">d</blockquote></blockquote>e'
    assert normalize(whole_text(html, set())) == "> a\n> b c\n\n>> d\n\ne"
    assert ">" not in main_text(html, set())


PIECES = [*ATTRIBUTIONS, *HEADERS, *TOP.split("\n"), NEW, "Thanks,", "Bob", "--", "From:", "<<a>>", "P.S. x <<a>>"]
LINES = st.tuples(st.sampled_from(["", "", "> ", ">>", " "]), st.sampled_from(PIECES) | st.text(max_size=12))


@given(st.lists(LINES, max_size=12), st.integers(0, 40), st.sampled_from(["\n", "\n\n", "\r\n"]))
def test_all_parts_are_spans_of_the_text_and_words_never_overlap(lines, cut, line_end):
    text = line_end.join(map("".join, lines))[cut:]
    found = messages(text)
    spans = sorted((span.start, span.stop) for message in found for span in message.words)
    assert all(0 <= start < stop <= len(text) for start, stop in spans)
    assert all(first[1] <= second[0] for first, second in pairwise(spans))
    for passage in filter(None, (part for message in found for part in (message.author, message.subject))):
        assert passage.text == text[passage.start : passage.end] != ""
    assert found or new_text(text) == text
