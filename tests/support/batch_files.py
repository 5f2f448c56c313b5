"""Files of requests, and answers to them that take no model."""

import json

from jobs.completions import CHAT
from jobs.completions.requests import parse_ask
from jobs.completions.responses import Piece, Response, Usage
from jobs.store import leases, shifts
from jobs.store.step_types import Cost, Outcome
from tests.support.records import new_shift, take

MODEL = "qwen3moe"  # the name of the site's own


def request(custom_id, text="Is the pump running?", **body):
    body = {"model": MODEL, "messages": [{"role": "user", "content": text}], "max_tokens": 4} | body
    return {"custom_id": custom_id, "method": "POST", "url": CHAT, "body": body}


def jsonl(*lines):
    return "".join(
        f"{one if isinstance(one, str) else json.dumps(one, ensure_ascii=False)}\n" for one in lines
    ).encode()


def records(content):
    """By `custom_id`, in the order of the file."""
    return {record["custom_id"]: record for record in map(json.loads, content.splitlines())}


def echo(body):
    """A request that says `Refuse: ` is refused in the words that follow."""
    ask = parse_ask(CHAT, body)
    if (text := ask.turns[-1][1]).startswith("Refuse: "):
        return Outcome(error=text.removeprefix("Refuse: "))
    response = Response(ask).whole([[Piece(0, reply := f"Heard: {text}", finish_reason="stop")]], Usage(10, 4, 3))
    return Outcome({"reply": reply, "response": response, "read_tokens": 10, "read_share": 1.0}, Cost(6, 4, 3))


def answer(database, job_id, most=10**6, outcome_of=echo):
    """As a worker would, through its claims."""
    shift = new_shift(database, job_id)
    while most and (claim := take(database, shift)):
        leases.finish(database, shift, claim, outcome_of(json.loads(claim.input.text)))
        most -= 1
    shifts.end(database, shift.id)
    shifts.finish_jobs(database)
