"""A JSON schema as a grammar, which llguidance holds the model to at every token."""

import json
from functools import lru_cache
from typing import Any

from llguidance import LLMatcher

from jobs.completions.errors import ApiError

MOST_SCHEMA_BYTES = 100_000
# Given free white space, a small model may write it until its tokens run out. The last two would loosen the schema.
_OPTIONS: Any = {
    "item_separator": ", ",
    "key_separator": ": ",
    "whitespace_flexible": False,
    "whitespace_pattern": None,
    "coerce_one_of": False,
    "lenient": False,
}


def grammar_for(schema: dict[str, Any]) -> str:
    """A schema with a keyword that could not be kept is refused."""
    text = json.dumps({name: value for name, value in schema.items() if name != "x-guidance"}, ensure_ascii=False)
    if len(text.encode()) > MOST_SCHEMA_BYTES:
        raise ApiError(f"A schema may have {MOST_SCHEMA_BYTES:,} bytes at most.", "response_format", "invalid_value")
    return _compile(text)


@lru_cache(maxsize=16)  # the requests of a batch mostly share one
def _compile(schema: str) -> str:
    try:
        grammar = LLMatcher.grammar_from_json_schema(schema, overrides=_OPTIONS)
        problem = LLMatcher.validate_grammar(grammar)
    except ValueError as error:
        problem = str(error)
    if problem:
        reason = problem.strip().splitlines()[0][:300].rstrip(".")
        raise ApiError(f"This schema could not be kept: {reason}.", "response_format", "invalid_json_schema")
    return grammar
