"""A finished job of bills, with a field of every type."""

from jobs.task.field_lists import typed_field
from tests.support.nights import store_night
from tests.support.records import new_task

_FIELDS = ("amount:money", "due:date", "sender", "pages:number", "paid:yes-no", "risk:low,mid,high", "fees:money+")
BILLS_TASK = new_task(2, ("invoice", "lease", "other"), fields=tuple(map(typed_field, _FIELDS)), min_confidence=None)


def found(value, currency=..., text=None):
    place = {"text": text or str(value), "start": 0, "end": 1, "confidence": 0.9}
    return {"value": value, **place} | ({} if currency is ... else {"currency": currency})


def bill(path, amount=None, label="invoice", confidence=0.9, text=None, fees=(), **others):
    fields = dict.fromkeys(("due", "sender", "pages", "paid", "risk"))
    fields |= {name: value if isinstance(value, dict) else found(value) for name, value in others.items()}
    fields |= {"amount": amount and found(*amount), "fees": [found(*fee) for fee in fees]}
    row = {"path": path, "text": text or f"The text of {path}.", "label": label, "confidence": confidence}
    return row | {"summary": "Please pay.", "fields": fields}


def bills_job(database):
    """Its rows' paths are the letters a to h."""
    rows = [
        bill("a", (0.1, "EUR"), due="2027-01-15", sender="Émile Ltd", pages=10, paid=True, risk="high"),
        bill("b", (0.2, "EUR"), confidence=0.5, due="2027-02-01", sender="ÉMILE  LTD", pages=9, paid=False, risk="low"),
        bill(
            "c", (918.44, "GBP"), "lease", due="2026-12-31", sender="acme", risk="mid", fees=[(5, "GBP"), (70, "GBP")]
        ),
        bill("d", (640000, "KRW"), "lease", text="임대 보증금을 낸다.", due="2027-01-31", sender="한빛"),
        bill("e", (1200.5, "EUR"), due=found(None, text="3 March"), sender='=Zed "&" Co', fees=[(20, "GBP")]),
        bill("f", (30, None, "$30"), "other", due="2028-01-01"),
        bill("g", None, "other", 0.6),
        {"path": "h", "state": "failed", "error": "It is damaged."},
    ]
    return store_night(database, rows, BILLS_TASK)
