"""Finds the values that a file states outright: those in a mail's headers, and in an electronic invoice."""

import re

from jobs.task.field_lists import DATE, ID, MONEY, TEXT, Field
from worker.spans.support import terms

_INVOICE = re.compile(r"Electronic (?:invoice|credit note)\n")
_MAIL = re.compile(r"(?:Subject: .*\n)?From: .*\n(?:(?:To|Cc|Date): .*(?:\n|\Z))+")
_DISPLAY_NAME = re.compile(r'"?([^"<>@,]*[^\s"<>@,]|(?<=")[^"<>@]+)"? <[^<>]+>')
_PLAIN_WORDS = set(
    terms(
        "the a of this its it who is was when which on by to be that for or with name mail email message invoice bill "
        "document sent wrote must pay paid payment claimed due total amount sum money date last day including tax"
    )
)
# For each type, the names of a field and the labels of the lines that answer it, the best first.
_OF_MAIL: dict[str, dict[str, tuple[str, ...]]] = {
    TEXT: {"sender|from|author": ("From",), "recipient|to": ("To",), "subject": ("Subject",)},
    DATE: {"date|sent|date sent|sent date": ("Date",)},
}
_OF_INVOICE: dict[str, dict[str, tuple[str, ...]]] = {
    TEXT: {"seller|supplier|vendor|issuer|sender|company": ("Seller",), "buyer|customer|recipient": ("Buyer",)},
    ID: {"(?:invoice ?)?(?:number|no|nr|id|)": ("Invoice number",), "(?:order|po) ?(?:number|no|)": ("Order number",)},
    DATE: {
        "(?:payment )?due(?: date)?|deadline|pay by": ("Due date",),
        "(?:invoice |issue )?date|issued": ("Issue date",),
    },
    MONEY: {
        "(?:grand |invoice )?total(?: amount)?|gross": ("Total", "Amount due"),
        "(?:(?:total |amount |balance |sum )?(?:due|owed|payable|to pay))|amount|sum|balance": ("Amount due", "Total"),
        "net(?: total| amount)?|subtotal": ("Net total",),
        "tax|vat": ("Tax",),
    },
}


def stated_value(text: str, field: Field) -> range | None:
    """Return where the start of a document states the field's value, if the field has a plain name, such as `total`."""
    head = text.partition("\n\n")[0]
    known = _OF_INVOICE if _INVOICE.match(head) else _OF_MAIL if _MAIL.match(head) else {}
    name = re.sub(r"[\W_]+", " ", field["name"]).strip().casefold()
    for names, labels in known.get(str(field["type"]), {}).items():
        # A description may ask for something else, as that of a meeting's `date` does.
        is_plain = set(terms(field["description"])) <= _PLAIN_WORDS | set(terms(names))
        for label in labels if is_plain and re.fullmatch(names, name) else ():
            if line := re.search(rf"^{label}: (.+)", head, re.MULTILINE):
                value = (label in ("From", "To") and _DISPLAY_NAME.fullmatch(head, *line.span(1))) or line
                return range(*value.span(1))
    return None
