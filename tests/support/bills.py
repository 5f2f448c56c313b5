"""A folder of bills with senders, sums and dates around today, for the pages to sum up."""

import random
from datetime import datetime, timedelta

from tests.support.records import new_task

_FIELDS = {"sender": "text", "amount": "money", "due": "date", "issued": "date", "paid": "yes-no"}
BILLS_TASK = new_task(
    2,
    ("invoice", "reminder", "contract", "letter"),
    fields=[{"name": name, "type": kind, "description": ""} for name, kind in _FIELDS.items()],
)
_SENDERS = {"Reed & Sons Ltd": "GBP", "Northgate Energy": "GBP", "Müller GmbH": "EUR", "한빛상사": "KRW"}


def day(days_from_today):
    return (datetime.now().astimezone().date() + timedelta(days_from_today)).isoformat()


def found(value, **more):
    return {"value": value, "text": str(value), "start": None, "end": None, "confidence": 0.9, **more}


def bill(path, sender=None, amount=None, currency="GBP", due=None, paid=False, **columns):
    """`due` counts days from today. The texts of the sum and the date are not as a page shows them."""
    fields = {
        "sender": sender and found(sender),
        "amount": amount and found(amount, currency=currency, text="the sum"),
        "due": None if due is None else found(day(due), text="the day"),
        "issued": found(day(-400)),
        "paid": found(paid, text=None),
    }
    row = {"path": path, "label": "invoice", "confidence": 0.95, "summary": "Please pay by the date shown."}
    return row | {"fields": fields, "change": "unchanged"} | columns


def made_up_bills(count):
    chance = random.Random(3)
    for number in range(count):
        sender, currency = chance.choice(list(_SENDERS.items()))
        amount = chance.randrange(50, 900) * 1000 if currency == "KRW" else chance.randrange(2000, 400_000) / 100
        label = chance.choices(("invoice", "reminder", "contract", "letter"), (9, 3, 2, 1))[0]
        columns = {
            "label": label,
            "confidence": chance.uniform(0.68, 1),
            "change": "unchanged" if number % 9 else "new",
        }
        values = () if label == "letter" else (amount, currency, chance.randrange(-60, 90), chance.random() < 0.4)
        yield bill(f"{label}s/{label}-{number:05}.pdf", sender, *values, **columns)
