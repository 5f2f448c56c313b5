"""A JSON schema as a grammar, which llguidance holds the model to at every token."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from llguidance import LLMatcher

from jobs.completions import ApiError

MOST_SCHEMA_BYTES = 100_000
# llguidance follows references by recursion, and overflows the stack somewhere past 3,000 levels.
_MOST_LEVELS = 1000
_MOST_EXACT = 2**53  # llguidance holds numbers as floats.
_OPTIONS: Any = {
    "item_separator": ", ",
    "key_separator": ": ",
    "whitespace_flexible": False,  # A small model may otherwise write white space until its tokens run out.
    "json_allowed_escapes": 'nrbtf\\"',  # With \u, a key could be written twice, in two spellings.
}
# A place in our own rules would mean nothing to the caller.
_PLACE = re.compile(r"^(at \d+\(\d+\): )?(failed to compile JSON schema: )?")
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
# The `date` format of llguidance allows 29 February in every year.
_LEAP = "(0[48]|[2468][048]|[13579][26])"
_REAL_DAY = f"^([0-9]{{4}}-(0[13-9]|1[0-2]|02-([01]|2[0-8]))|([0-9]{{2}}{_LEAP}|{_LEAP}00)-02-29)"


class _Unenforceable(Exception):
    """A schema cannot be kept, for the reason given."""


def grammar_for(schema: dict[str, Any]) -> str:
    """Compile a JSON schema to a grammar. A schema with a keyword that cannot be enforced is refused."""
    return grammar_of_rules(f"start: {rule_for(schema, 'response_format')}", "response_format")


def rule_for(schema: dict[str, Any], param: str) -> str:
    """Return the Lark expression that matches a schema's JSON. A refusal names `param`."""
    text = json.dumps(schema, ensure_ascii=False)
    if len(text.encode()) > MOST_SCHEMA_BYTES:
        raise ApiError(f"A schema may have {MOST_SCHEMA_BYTES:,} bytes at most.", param, "invalid_value")
    with _refusing(param):
        return _rule(text)


def grammar_of_rules(rules: str, param: str) -> str:
    with _refusing(param):
        return _compile(rules)


@contextmanager
def _refusing(param: str) -> Iterator[None]:
    try:
        yield
    except _Unenforceable as reason:
        raise ApiError(f"The schema in `{param}` could not be kept: {reason}.", param, "invalid_json_schema") from None


@lru_cache(maxsize=128)  # The requests of a batch, and the turns of an agent, mostly share their schemas.
def _rule(text: str) -> str:
    references: dict[str, int] = {}
    schema = _tightened(json.loads(text), 1, references)
    if sum(references.values()) > _MOST_LEVELS:
        raise _Unenforceable(f"its references could lead more than {_MOST_LEVELS:,} levels deep")
    rule = f"%json {json.dumps(schema | {'x-guidance': _OPTIONS})}"
    _compile(f"start: {rule}")
    return rule


@lru_cache(maxsize=16)
def _compile(rules: str) -> str:
    grammar = LLMatcher.grammar_from_lark(rules)
    if problem := LLMatcher.validate_grammar(grammar):
        reason = _PLACE.sub("", problem.strip().splitlines()[0])
        raise _Unenforceable(reason.partition(". Enable ")[0][:300].rstrip(".:"))
    return grammar


def _tightened(schema: Any, level: int, references: dict[str, int]) -> Any:
    """Tighten or refuse what llguidance would not enforce, and note the deepest level of each reference."""
    if isinstance(schema, list):
        return [_tightened(item, level + 1, references) for item in schema]
    if not isinstance(schema, dict):
        return schema
    tight: dict[str, Any] = {}
    for keyword, value in schema.items():
        if keyword in _BY_NAME and isinstance(value, dict):
            tight[keyword] = {name: _tightened(item, level + 2, references) for name, item in value.items()}
        elif keyword != "x-guidance":  # These options of llguidance can loosen a schema.
            inner = _tightened(value, level + 1, references)  # A reference may point even into a value.
            tight[keyword] = value if keyword in ("const", "enum") else inner
    if isinstance(schema.get("$ref"), str):
        references[schema["$ref"]] = max(level, references.get(schema["$ref"], 0))
    if _is_inexact([schema.get("const"), schema.get("enum")]):
        raise _Unenforceable(f"it asks for a whole number past {_MOST_EXACT:,}. Make that a string")
    if isinstance(schema.get("minProperties"), int) and schema["minProperties"] > 1:
        raise _Unenforceable("`minProperties` could be met by one key twice. Use `required`")
    if schema.get("format") in ("date", "date-time") and isinstance(tight.setdefault("allOf", []), list):
        tight["allOf"].append({"pattern": _REAL_DAY})
    return tight


def _is_inexact(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_is_inexact, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int) and abs(value) > _MOST_EXACT
