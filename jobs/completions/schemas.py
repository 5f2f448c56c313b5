"""A JSON schema as a grammar, which llguidance holds the model to at every token."""

import json
from functools import lru_cache
from typing import Any

from llguidance import LLMatcher

from jobs.completions import ApiError

MOST_SCHEMA_BYTES = 100_000
# llguidance follows references by recursion, and overflows the stack somewhere past 3,000 levels.
_MOST_LEVELS = 1000
_MOST_EXACT = 2**53  # it holds numbers as floats
_OPTIONS: Any = {
    "item_separator": ", ",
    "key_separator": ": ",
    "whitespace_flexible": False,  # or a small model may write white space until its tokens run out
    "json_allowed_escapes": 'nrbtf\\"',  # with \u, a key could be written twice, in two spellings
}
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
# Its own dates have a 29 February in every year.
_LEAP = "(0[48]|[2468][048]|[13579][26])"
_REAL_DAY = f"^([0-9]{{4}}-(0[13-9]|1[0-2]|02-([01]|2[0-8]))|([0-9]{{2}}{_LEAP}|{_LEAP}00)-02-29)"


def grammar_for(schema: dict[str, Any]) -> str:
    """A schema with a keyword that could not be kept is refused."""
    text = json.dumps(schema, ensure_ascii=False)
    if len(text.encode()) > MOST_SCHEMA_BYTES:
        raise ApiError(f"A schema may have {MOST_SCHEMA_BYTES:,} bytes at most.", "response_format", "invalid_value")
    return _compile(text)


@lru_cache(maxsize=16)  # the requests of a batch mostly share one
def _compile(text: str) -> str:
    references: dict[str, int] = {}
    schema = _tightened(json.loads(text), 1, references)
    if sum(references.values()) > _MOST_LEVELS:
        raise _refusal(f"its references could lead more than {_MOST_LEVELS:,} levels deep")
    try:
        grammar = LLMatcher.grammar_from_json_schema(json.dumps(schema), overrides=_OPTIONS)
        problem = LLMatcher.validate_grammar(grammar)
    except ValueError as error:
        problem = str(error)
    if problem:
        raise _refusal(problem.strip().splitlines()[0].partition(". Enable ")[0][:300].rstrip(".:"))
    return grammar


def _tightened(schema: Any, level: int, references: dict[str, int]) -> Any:
    """Mends or refuses what llguidance would let slip. Notes the deepest level at which each reference is made."""
    if isinstance(schema, list):
        return [_tightened(one, level + 1, references) for one in schema]
    if not isinstance(schema, dict):
        return schema
    tight: dict[str, Any] = {}
    for keyword, value in schema.items():
        if keyword in _BY_NAME and isinstance(value, dict):
            tight[keyword] = {name: _tightened(one, level + 2, references) for name, one in value.items()}
        elif keyword != "x-guidance":  # its own options, which can loosen a schema
            inner = _tightened(value, level + 1, references)  # a reference may point even into a value
            tight[keyword] = value if keyword in ("const", "enum") else inner
    if isinstance(target := schema.get("$ref"), str):
        references[target] = max(level, references.get(target, 0))
    if _is_inexact([schema.get("const"), schema.get("enum")]):
        raise _refusal(f"it asks for a whole number past {_MOST_EXACT:,}. Make that a string")
    if isinstance(fewest := schema.get("minProperties"), int) and fewest > 1:
        raise _refusal("`minProperties` could be met by one key twice. Use `required`")
    if schema.get("format") in ("date", "date-time") and isinstance(others := tight.get("allOf", []), list):
        tight["allOf"] = [*others, {"pattern": _REAL_DAY}]
    return tight


def _is_inexact(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_is_inexact, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int) and abs(value) > _MOST_EXACT


def _refusal(reason: str) -> ApiError:
    return ApiError(f"This schema could not be kept: {reason}.", "response_format", "invalid_json_schema")
