"""Electronic invoices, alone and inside a PDF."""

import random
import re

import pytest

from jobs.intake.formats.invoice import NO_INVOICE
from tests.support import sample_files as make
from tests.support.invoices import TEXT, cii, in_pdf, ubl


def zugferd_1():
    text = cii().replace("urn:un:unece:uncefact:data:standard:CrossIndustryInvoice:100", "urn:ferd:X:invoice:1p0")
    text = text.replace("CrossIndustryInvoice", "CrossIndustryDocument").replace("IssuerAssignedID", "ID")
    text = text.replace("r:Exchanged", "r:HeaderExchanged").replace("r:SupplyChain", "r:SpecifiedSupplyChain")
    text = re.sub("(Header|Line)Monetary", "Monetary", text)
    return re.sub("(Applicable|Specified)(Header|Line)Trade", r"\1SupplyChainTrade", text)


@pytest.mark.parametrize(
    "saved",
    [
        ubl(),
        cii(),
        zugferd_1(),
        ubl().encode("utf-8-sig"),
        cii().encode("utf-16"),
        ('\r\n<?xml version="1.0" encoding="ISO-8859-1"?>' + ubl()).encode("latin-1"),
        f'<StandardBusinessDocument xmlns="urn:x"><Header/>{ubl()}</StandardBusinessDocument>',
    ],
    ids=["UBL", "CII", "ZUGFeRD 1", "BOM", "UTF-16", "Latin-1", "envelope"],
)
def test_an_invoice_gives_the_same_lines_in_every_syntax(read, saved):
    [item] = read("a.XML", saved)
    assert (item.text, item.note) == (TEXT, None)


@pytest.mark.parametrize(
    "saved",
    [ubl("CreditNote", 381), ubl(code=381), cii(381), re.sub(r"(?<!Charge)(Amount[^<>]*>)(?=[1-9])", r"\1-", cii(381))],
    ids=["UBL", "UBL by its code", "CII", "negative already"],
)
def test_the_sums_of_a_credit_note_are_negative(read, saved):
    lines = read("a.xml", saved)[0].text.splitlines()
    assert lines[0] == "Electronic credit note" and lines[-1] == "Flour | 9600 | EUR 0.125 | EUR -1200.00"
    assert {"Tax: EUR -228.00", "Total: EUR -1428.00", "Amount due: EUR -1234.50"} < set(lines)


@pytest.mark.parametrize(
    "saved", ["<a>Hello</a>", "<Invoice><ID>1</ID></Invoice>", "<a><b></a>", "Words", b"\0\xff", " "]
)
def test_other_xml_is_skipped(read, saved):
    [item] = read("a.xml", saved)
    assert (item.state, item.error) == ("skipped", NO_INVOICE)


def test_an_invoice_that_is_cut_short_fails(read):
    [item] = read("a.xml", ubl()[:-40])
    assert item.state == "failed" and "damaged" in item.error


def test_no_entity_is_expanded(read, tmp_path):
    (tmp_path / "other.txt").write_text("Private")
    for value in (f'SYSTEM "{(tmp_path / "other.txt").as_uri()}"', '"Private"'):
        [item] = read("a.xml", f"<!DOCTYPE Invoice [<!ENTITY e {value}>]>" + ubl().replace("F-88", "&e;"))
        assert item.state == "failed" and "entities" in item.error


def test_odd_values_leave_an_invoice_readable(read):
    chance = random.Random(1)
    odd = ["", " ", "-", ".", "1e999999", "NaN", "-0", "20271399", "9" * 5000, "<x/>", "1,5"]
    for _ in range(60):
        saved = re.sub(r"(?<=>)[^<\n]+(?=</)", lambda _: chance.choice(odd), chance.choice([ubl(), cii()]))
        text = read("a.xml", saved)[0].text
        assert text.startswith("Electronic invoice") and "-0.00" not in text


def test_an_invoice_in_a_pdf_opens_its_first_page_and_has_no_row(read):
    attached = {"factur-x.xml": cii(), "xrechnung.xml": ubl(), "hours.txt": "Six hours"}
    item, hours = read("a.pdf", in_pdf(make.pdf(["Front", "Back"]), attached))
    assert (item.text, item.note, hours.member) == (f"{TEXT}\n\nFront\n\nBack", None, "hours.txt")
    assert item.page_starts == [0, item.text.index("Back")]


def test_an_invoice_in_a_scan_is_read_without_ocr(read):
    [item] = read("a.pdf", in_pdf(make.pdf(["Front"], scanned={0}), {"factur-x.xml": cii()}))
    assert item.text == TEXT and item.note.startswith("1 of 1 pages is a scan")


def test_several_invoices_or_a_damaged_one_in_a_pdf_have_rows_of_their_own(read):
    several = read("a.pdf", in_pdf(make.pdf(["Cover"]), {"a.xml": cii(), "b.xml": cii().replace("F-88", "F-89")}))
    assert [item.text[:5] for item in several] == ["Cover", "Elect", "Elect"]
    cover, damaged = read("a.pdf", in_pdf(make.pdf(["Cover"]), {"factur-x.xml": cii()[:-40]}))
    assert (cover.text, damaged.state) == ("Cover", "failed")


def test_only_attached_xml_that_is_not_read_marks_its_mail(read):
    mail, invoice = read("a.eml", make.mail("Bill", "See there.", {"a.xml": ubl().encode()}))
    assert (mail.doubt, invoice.text) == (None, TEXT)
    mail, other = read("a.eml", make.mail("Bill", "See there.", {"a.xml": b"<order/>"}))
    assert "not read" in mail.doubt and other.state == "skipped"
