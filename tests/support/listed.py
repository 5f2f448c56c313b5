"""A finished job whose fields are lists, with an id and a yes-no that has its evidence."""

from jobs.task import Task
from tests.support.nights import span, store_night

DEED = (
    "Deed AB 12/7 between Reed; Sons Ltd and Ōta & Co, with Mia Holt as witness. "
    "Pay €900 on 6 March 2027 and USD 1.2340 on 9 April 2027. A fee of €75 is extra. Both have signed."
)
DEED_TASK = Task.parse({"fields": ["parties:+", "sums:money+", "days:date+", "fees:number+", "no:id", "signed:yes-no"]})


def found(value, words=None, **more):
    return {"value": value, **more, **span(DEED, words or value), "confidence": 0.9}


def listed_job(database):
    fields = {
        "parties": [found("Reed; Sons Ltd"), found("Ōta & Co")],
        "sums": [found(900, "€900", currency="EUR"), found(1.234, "USD 1.2340", currency="USD")],
        "days": [found("2027-03-06", "6 March 2027"), found(None, "9 April")],
        "fees": [],
        "no": found("AB 12/7"),
        "signed": found(True, "Both have signed."),
    }
    row = {"path": "deed.pdf", "text": DEED, "fields": fields, "page_starts": [0, DEED.index("Pay")]}
    return store_night(database, [row], DEED_TASK)
