"""A finished job with every kind of answer, for a person to correct."""

from jobs.store import leases, shifts
from jobs.task.field_lists import typed_field
from tests.support.records import new_job, new_shift, new_task, outcome_of, take

QUOTE = "Please pay €1,250.50 by 6 March 2027."
INVOICE = f"Brightwater Ltd. €900 was paid. {QUOTE}"
_FIELDS = ("total:money", "total due:date", "sender", "paid:yes-no", "tone:Calm,Angry")


def _found(value, words=None, **more):
    start = words and INVOICE.index(words)
    place = {"text": words, "start": start, "end": words and start + len(words), "page": None}
    return {"value": value, **more, **place, "confidence": 0.5}


def answered_job(database):
    """Its first row is of INVOICE. The others are awkward for a spreadsheet program."""
    task = new_task(2, ("bill", "letter", "other", "007"), fields=tuple(map(typed_field, _FIELDS)), min_confidence=None)
    shift = new_shift(database, new_job(database, [INVOICE, f"{INVOICE} Again.", f"{INVOICE} 또."], task))
    evidence = [{"text": QUOTE, "start": INVOICE.index(QUOTE), "end": len(INVOICE)}]
    fields = {"total": _found(900, "€900", currency="EUR"), "total due": _found("2027-03-06", "6 March 2027")}
    fields |= {"sender": _found("Brightwater Ltd", "Brightwater Ltd"), "paid": _found(False), "tone": None}
    odd = {"total": _found(1.234, "€900", currency=None), "sender": _found("0042", "€900"), "paid": _found(True)}
    for label, summary, own in (
        ("letter", QUOTE, fields),
        ("007", '=1+1, "quoted"; and more', fields | odd),
        ("other", "- 임대료는 640원이다.", fields | {"total due": _found("2027-03-25", "2027"), "total": None}),
    ):
        more = {"fields": own, "fields_doubt": {"total": "is uncertain", "total due": "is uncertain"}}
        more["summary_sentences"] = [{"text": summary, "quoted": True, "evidence": evidence}]
        scores = dict.fromkeys(("bill", "letter", "other", "007"), -2.0)
        leases.finish(database, shift, take(database, shift), outcome_of(label, 0.5, scores, summary, **more))
    shifts.end(database, shift.id)
    shifts.finish_jobs(database)
    return shift.job_id
