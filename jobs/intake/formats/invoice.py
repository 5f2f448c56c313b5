"""Electronic invoices in UBL and CII (Peppol, XRechnung, ZUGFeRD, Factur-X), as labelled lines and a table.

Workers take fields from these lines, so the heading, the labels and the forms of dates and sums must not change.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any

from lxml import etree

from jobs.intake.content import Content, Skipped, UnpackBudget, Unreadable
from jobs.intake.formats.invoice_paths import CII, CREDIT_CODES, OLD_CII_NAMES, UBL, Form, Syntax, Value

NO_INVOICE = "It is XML, but no UBL or CII invoice. If it is a document, save it as PDF, DOCX or text."
_UBL_ROOT = re.compile(r"\{urn:oasis:names:specification:ubl:schema:xsd:[^}]*\}(SelfBilled)?(Invoice|CreditNote)")
_CII_ROOT = re.compile(r"\{[^}]*\}CrossIndustryInvoice|\{[^}]*:invoice:[^}]*\}CrossIndustryDocument")
_ENVELOPE = "}StandardBusinessDocument"  # Peppol sends an invoice inside one.
# An attached file is one long text, which needs `huge_tree`. That is safe, as no entity is ever expanded.
_SAFE = {"resolve_entities": False, "load_dtd": False, "no_network": True, "huge_tree": True}
_OPENING_BYTES = 64_000
_NUMBER = re.compile(r"([-+]?)(?=\.?[0-9])([0-9]*)(?:\.([0-9]*))?")
_DATE = re.compile(r"([0-9]{4})-?([0-9]{2})-?([0-9]{2})")


def read(data: bytes, budget: UnpackBudget) -> Content:
    if not is_invoice(data):
        raise Skipped(NO_INVOICE)
    return Content([text_of(data)])


def is_invoice(data: bytes) -> bool:
    """Tell by the opening alone, so that other XML is skipped quickly, however long or damaged it is."""
    parser = etree.XMLPullParser(["start"], **_SAFE)
    with suppress(etree.XMLSyntaxError):
        parser.feed(data[:_OPENING_BYTES].lstrip())
    root = next((element for _, element in parser.read_events()), None)
    return root is not None and _invoice_in(root) is not None


def text_of(data: bytes) -> str:
    """Return the text of a file that `is_invoice` accepts."""
    try:
        root = etree.fromstring(data.lstrip(), etree.XMLParser(remove_comments=True, remove_pis=True, **_SAFE))
    except etree.XMLSyntaxError as error:
        raise Unreadable(f"It is an invoice whose XML is damaged in line {error.lineno}. Get another copy.") from None
    if next(root.iter(etree.Entity), None) is not None:
        raise Unreadable("It is an invoice whose XML has entities of its own, which are not read. Get another copy.")
    root = _invoice_in(root)
    syntax = UBL if _UBL_ROOT.fullmatch(root.tag) else CII
    for element in root.iter(etree.Element):
        name = element.tag.rpartition("}")[2]
        element.tag = OLD_CII_NAMES.get(name, name)
    return "\n".join(_lines(root, syntax))


def _invoice_in(root: Any) -> Any:
    candidates = root.iterchildren(etree.Element) if root.tag.endswith(_ENVELOPE) else [root]
    return next((one for one in candidates if _UBL_ROOT.fullmatch(one.tag) or _CII_ROOT.fullmatch(one.tag)), None)


def _lines(root: Any, syntax: Syntax) -> Iterator[str]:
    def plain(value: Value) -> str:
        return _Writer().first(root, value)

    is_credit = root.tag.endswith("CreditNote") or plain(syntax.type_code) in CREDIT_CODES
    # The standards have a credit note's sums positive, but some programs write them negative already.
    total = plain(syntax.head["Total"]) or plain(syntax.head["Amount due"])
    writer = _Writer(plain(syntax.currency).upper(), is_credit and "-" not in total)
    yield "Electronic credit note" if is_credit else "Electronic invoice"
    for label, value in syntax.head.items():
        texts = writer.each(root, value) if value.repeats else [writer.first(root, value)]
        yield from (f"{label}: {text}" for text in dict.fromkeys(texts) if text)
    yield from _table([writer.row(item, syntax.columns) for item in root.xpath(syntax.items)])


def _table(rows: list[dict[str, str]]) -> Iterator[str]:
    headings = [heading for heading in (rows[0] if rows else ()) if any(row[heading] for row in rows)]
    if headings:
        yield from ("", " | ".join(headings))
        yield from (" | ".join(row[heading] for heading in headings) for row in rows)


@dataclass(frozen=True)
class _Writer:
    """Writes an invoice's values, each on one line, so that no value can pass for a line with another label."""

    currency: str = ""
    negates: bool = False

    def row(self, item: Any, columns: Mapping[str, Value]) -> dict[str, str]:
        return {heading: self.first(item, value) for heading, value in columns.items()}

    def first(self, holder: Any, value: Value) -> str:
        return next(self.each(holder, value), "")

    def each(self, holder: Any, value: Value) -> Iterator[str]:
        for path in value.paths:
            found = holder.xpath(path)
            if value.form is Form.SUM:  # The tax may be given again in the seller's own currency.
                found.sort(key=lambda element: self._currency_of(element) != self.currency)
            yield from filter(None, (self._written(one, value.form) for one in found))

    def _written(self, found: Any, form: Form) -> str:
        parts = [found] if isinstance(found, str) else found.itertext()
        text = ", ".join(filter(None, (" ".join(part.split()) for part in parts)))
        if form is Form.DATE and (day := _DATE.match(text)):
            with suppress(ValueError):
                return date(*map(int, day.groups())).isoformat()
        if form in (Form.SUM, Form.PRICE, Form.NUMBER) and (number := _NUMBER.fullmatch(text)):
            whole, decimals = number[2].lstrip("0") or "0", (number[3] or "").rstrip("0")
            is_negative = (number[1] == "-") != (self.negates and form is Form.SUM)
            sign = "-" if is_negative and (whole != "0" or decimals) else ""
            if form is Form.NUMBER:
                return f"{sign}{whole}.{decimals}".rstrip(".")
            return f"{self._currency_of(found)} {sign}{whole}.{decimals:0<2}".lstrip()
        return text

    def _currency_of(self, element: Any) -> str:
        return "".join(element.get("currencyID", "").split()).upper() or self.currency
