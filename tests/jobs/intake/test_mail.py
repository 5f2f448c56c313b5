"""Mail, as each kind of program saves it."""

import base64
import struct
from datetime import UTC, datetime
from email import message_from_bytes, policy
from email.message import EmailMessage

import compressed_rtf
import pytest
from asn1crypto import cms

from jobs.intake.content import Extracted
from jobs.store.mail_headers import MailHeaders
from tests.support import sample_files as make
from tests.support.ole_files import ole
from tests.support.reading import KOREAN, WESTERN, outcomes

HEAD = "Subject: 예산\nFrom: office@example.org\n\n"
PICTURE = make.picture("Hello")


@pytest.mark.parametrize(("name", "maker"), [("a.eml", make.mail), ("a.msg", make.msg)])
def test_a_mail_and_its_attachments_have_rows_of_their_own(read, name, maker):
    files = {
        "회의록.docx": make.docx(KOREAN),
        "bad.pdf": b"%PDF",
        "in.zip": make.archive({"d/a.txt": "A"}),
        "x.exe": b"MZ",
    }
    found = outcomes(read(name, maker("예산", WESTERN, files)))
    assert list(found) == ["", "회의록.docx", "bad.pdf", "in.zip", "in.zip/d/a.txt", "x.exe"]
    assert (found[""], found["회의록.docx"], found["in.zip/d/a.txt"]) == (HEAD + WESTERN, KOREAN, "A")
    assert found["bad.pdf"].startswith("failed: It is damaged")
    assert found["x.exe"].startswith("skipped")


def test_a_forwarded_mail_is_read_with_its_own_attachments(read):
    outer = message_from_bytes(make.mail("예산", "See below"), policy=policy.default)
    outer.add_attachment(message_from_bytes(make.mail("예산", KOREAN, {"a.txt": b"A"}), policy=policy.default))
    found = outcomes(read("a.eml", outer.as_bytes()))
    assert found == {"": HEAD + "See below", "message.eml": HEAD + KOREAN, "message.eml/a.txt": "A"}
    found = outcomes(
        read("a.msg", make.msg("예산", "See", {"Re: a/b": make.msg_streams("예산", KOREAN, {"a.txt": b"A"})}))
    )
    assert found == {"": HEAD + "See", "Re: a_b.msg": HEAD + KOREAN, "Re: a_b.msg/a.txt": "A"}


@pytest.mark.parametrize("charset", ["euc-kr", "ks_c_5601-1987", "cp949"])
@pytest.mark.parametrize("encoded", [False, True])
def test_korean_mail_from_an_old_program_is_read(read, charset, encoded):
    word = f"=?{charset}?B?{base64.b64encode('똠방'.encode('cp949')).decode()}?=" if encoded else "똠방"
    mail = (
        f"Subject: Re: {word}\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n"
        f"--b\r\nContent-Type: text/html; charset={charset}\r\n\r\n<p>똠방각하</p>\r\n"
        f'--b\r\nContent-Type: text/plain; name="{word}.txt"\r\n\r\nA\r\n--b--\r\n'
    )
    assert outcomes(read("a.eml", mail.encode("cp949"))) == {"": "Subject: Re: 똠방\n\n똠방각하", "똠방.txt": "A"}


@pytest.mark.parametrize(
    "body",
    [
        {"__substg1.0_1000001E": "똠방".encode("cp949")},
        {"__substg1.0_10130102": "<p>똠방</p>".encode("cp949")},
        {"__substg1.0_10090102": compressed_rtf.compress(make.rtf("똠방"))},
    ],
    ids=["plain", "html", "rtf"],
)
def test_outlook_mail_is_read_in_its_code_page_whichever_body_it_has(read, body):
    code_page = {"__properties_version1.0": bytes(32) + struct.pack("<HHIQ", 3, 0x3FDE, 0, 949)}
    expected = Extracted(text=HEAD + "똠방", mail=MailHeaders("office@example.org", mail_subject="예산"))
    assert read("a.msg", ole(make.msg_streams("예산", "") | body | code_page)) == [expected]


def test_a_logo_in_a_mail_is_skipped_but_an_attached_scan_is_not(read):
    mail = EmailMessage()
    mail.set_content("See HTML")
    mail.add_alternative('<p>The whole letter</p><img src="cid:logo">', subtype="html")
    mail.get_payload(1).add_related(PICTURE, "image", "png", cid="<logo>")
    mail.add_attachment(PICTURE, "image", "png", filename="scan.png")
    letter, logo, scan = read("a.eml", mail.as_bytes())
    assert (letter.text, logo.state, scan.state) == ("The whole letter", "skipped", "failed")


def test_spaces_after_a_header_do_not_leave_an_attachment_encoded(read):
    mail = make.mail("예산", "Body", {"a.txt": b"Hello"}).replace(b"\n", b"  \r\n").replace(b"\n  \r", b"\n\r")
    assert outcomes(read("a.eml", mail)) == {"": HEAD + "Body", "a.txt": "Hello"}


def test_a_mail_that_was_cut_off_says_so(read):
    mail, _ = read("a.eml", make.mail("예산", "Body", {"a.txt": b"Words " * 99})[:-200])
    assert mail.text == HEAD + "Body"
    assert "damaged" in mail.note


def test_the_date_and_the_recipients_are_read(read):
    head = "Subject: Rent\nFrom: a@example.org\nTo: Büro <b@example.org>, c@example.org\nCc: d@example.org\n"
    head += "Date: Tue, 04 Mar 2025 09:30:00 +0000\n"
    saved = head.replace("Büro", "=?iso-8859-1?q?B=FCro?=").replace(", c@", ",\n c@") + "X-Mailer: x\n\nDue."
    recipients, sent = "Büro <b@example.org>, c@example.org, d@example.org", datetime(2025, 3, 4, 9, 30, tzinfo=UTC)
    expected = Extracted(text=f"{head}\nDue.", mail=MailHeaders("a@example.org", recipients, sent, "Rent"))
    assert read("a.eml", saved) == [expected]

    streams = make.msg_streams("Rent", "Due.") | {"__substg1.0_0C1F001F": "a@example.org".encode("utf-16-le")}
    streams["__properties_version1.0"] += struct.pack("<HHIQ", 0x40, 0x0039, 0, (1741080600 + 11644473600) * 10**7)
    for number, (kind, name, address) in enumerate([(1, "Büro", "b"), (1, "", "c"), (2, "", "d")]):
        prefix = f"__recip_version1.0_#{number:08X}/__"
        streams[f"{prefix}properties_version1.0"] = bytes(8) + struct.pack("<HHIQ", 3, 0x0C15, 0, kind)
        streams[f"{prefix}substg1.0_3001001F"] = (name or f"{address}@example.org").encode("utf-16-le")
        streams[f"{prefix}substg1.0_39FE001F"] = f"{address}@example.org".encode("utf-16-le")
    assert read("a.msg", ole(streams)) == [expected]


@pytest.mark.parametrize(
    ("text", "charset"),
    [("倉庫の賃料は来月から上がります。", "iso-2022-jp"), ("창고 임대료가 오릅니다.", "iso-2022-kr")],
)
def test_mail_in_iso_2022_is_read(read, text, charset):
    word = f"=?{charset}?B?{base64.b64encode(text.encode(charset)).decode()}?="
    saved = f"Subject: {word}\nContent-Type: text/plain; charset={charset}\n\n".encode() + text.encode(charset)
    assert read("a.eml", saved) == [Extracted(text=f"Subject: {text}\n\n{text}", mail=MailHeaders(mail_subject=text))]


@pytest.mark.parametrize(
    ("plain", "html", "body"),
    [
        ("View this mail at https://example.org/" + "x" * 300, "<p>The loan is due.", "The loan is due."),
        ("Sale! The fee is 35.", "<p style='display:none'>Sale!</p>The fee is 35.", "The fee is 35."),
        ("The loan is due.", "<img src=a.png>", "The loan is due."),
        ("", "Fee" + "&zwnj;&nbsp;" * 99, "Fee"),
    ],
    ids=["stub", "hidden", "picture", "padding"],
)
def test_of_two_bodies_the_one_that_is_shown_is_read(read, plain, html, body):
    mail = EmailMessage()
    mail.set_content(plain)
    mail.add_alternative(html, subtype="html")
    outlook = make.msg_streams("예산", plain) | {"__substg1.0_10130102": html.encode()}
    assert read("a.eml", mail.as_bytes())[0].text == body
    assert read("a.msg", ole(outlook))[0].text == HEAD + body


def test_outlook_s_html_inside_rtf_is_read_as_html(read):
    rtf = rb"{\rtf1\ansi\ansicpg1252\fromhtml1{\*\htmltag <p hidden>}Sale{\*\htmltag </p>}\htmlrtf x\htmlrtf0 Caf\'e9}"
    streams = make.msg_streams("예산", "") | {"__substg1.0_10090102": compressed_rtf.compress(rtf)}
    assert read("a.msg", ole(streams))[0].text == HEAD + "Café"


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_signed_mail_is_read_with_its_attachments(read, is_wrapped):
    inner = make.mail("예산", WESTERN, {"a.txt": b"A"})
    if is_wrapped:
        signed = {"version": "v1", "digest_algorithms": [], "signer_infos": []}
        signed["encap_content_info"] = {"content_type": "data", "content": inner}
        stored = cms.ContentInfo({"content_type": "signed_data", "content": signed}).dump()
        mime = b"Content-Type: application/pkcs7-mime\nContent-Transfer-Encoding: base64\n\n" + base64.b64encode(stored)
    else:
        signature = b"\n--s\nContent-Type: application/pkcs7-signature\n\nAA\n--s--\n"
        mime = stored = b"Content-Type: multipart/signed; boundary=s\n\n--s\n" + inner + signature
    streams = make.msg_streams("예산", "", {"smime.p7m": stored})
    streams["__substg1.0_001A001F"] = "IPM.Note.SMIME".encode("utf-16-le")
    whole = {"": HEAD + WESTERN, "a.txt": "A"}
    assert outcomes(read("a.msg", ole(streams))) == outcomes(read("a.eml", HEAD.encode()[:-1] + mime)) == whole


def test_winmail_dat_gives_its_body_and_its_files(read):
    def attribute(level, name, data):
        return struct.pack("<BII", level, name, len(data)) + data + struct.pack("<H", sum(data) & 0xFFFF)

    wrapper = struct.pack("<IH", 0x223E9F78, 1) + attribute(1, 0x69007, struct.pack("<II", 949, 0))
    wrapper += attribute(1, 0x2800C, b"See the lease.\0") + attribute(2, 0x69002, bytes(14))
    wrapper += attribute(2, 0x18010, "계약.txt\0".encode("cp949")) + attribute(2, 0x6800F, KOREAN.encode())
    assert outcomes(read("a.eml", make.mail("예산", "Hello", {"winmail.dat": wrapper}))) == {
        "": HEAD + "Hello",
        "winmail.dat": "See the lease.",
        "winmail.dat/계약.txt": KOREAN,
    }


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_each_mail_in_a_mailbox_has_a_row(read, line_end):
    bodies = ["One.\n\n>From now on, pay.\n\nFrom here on\nNote: none", "Two."]
    mails = [make.mail("예산", bodies[0]), make.mail("예산", bodies[1], {"a.txt": b"A"})]
    box = b"".join(b"From - Tue Mar  4 09:30:00 2025\n" + mail + b"\n" for mail in mails)
    assert outcomes(read("a.mbox", box.replace(b"\n", line_end))) == {
        "": "skipped: The 2 files in it have rows of their own.",
        "예산.eml": HEAD + bodies[0].replace(">", ""),
        "예산 (2).eml": HEAD + bodies[1],
        "예산 (2).eml/a.txt": "A",
    }
