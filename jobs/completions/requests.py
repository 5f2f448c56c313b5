"""Checking the body of a chat or a text completion."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NoReturn

from pydantic import Field

from jobs.completions import CHAT, ApiError
from jobs.completions.checking import Strict, checked, options_of, without_neutral
from jobs.completions.functions import Calling, Tool, calling_for
from jobs.completions.messages import Message, Turn, normalize_message, turns_of
from jobs.completions.schemas import grammar_for

MOST_BODY_BYTES = 1_000_000
MOST_DEPTH = 64
MOST_PROMPTS = 64
_DEFAULT_TEXT_TOKENS = 16  # as at OpenAI

_Share = Annotated[float, Field(ge=0, le=1)]
_Penalty = Annotated[float, Field(ge=-2, le=2)]
_Tokens = Annotated[int, Field(ge=1, le=2**31)]
_TokenId = Annotated[str, Field(pattern=r"^[0-9]{1,9}$")]


class Sampling(Strict):
    temperature: float = Field(1.0, ge=0, le=2)
    top_p: _Share = 1.0
    top_k: int = Field(0, ge=-1, le=2**31)
    min_p: _Share = 0.0
    frequency_penalty: _Penalty = 0.0
    presence_penalty: _Penalty = 0.0
    logit_bias: dict[_TokenId, Annotated[float, Field(ge=-100, le=100)]] = Field({}, max_length=1024)
    seed: int | None = Field(None, ge=-(2**63), lt=2**64)
    ignore_eos: bool = False


class _Schema(Strict):
    name: str = ""
    description: str = ""
    schema_: dict[str, Any] = Field(alias="schema")
    strict: bool = True  # The schema is enforced either way.


class _Format(Strict):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _Schema | None = None


class _Streaming(Strict):
    include_usage: bool = False
    continuous_usage_stats: bool = False


class _Head(Strict):
    model: str = Field(min_length=1, max_length=200)
    max_tokens: _Tokens | None = None


class _Body(Sampling, _Head):  # The last base is checked first, so a missing model is the first error.
    stop: list[Annotated[str, Field(min_length=1, max_length=1000)]] = Field([], max_length=16)
    response_format: _Format = _Format(type="text")
    stream: bool = False
    stream_options: _Streaming = _Streaming()
    # These name the caller or concern storage, and change no answer at OpenAI either.
    user: str = ""
    safety_identifier: str = ""
    prompt_cache_key: str = ""
    prompt_cache_retention: str = ""
    metadata: dict[str, Any] = Field({})


class _ChatBody(_Body):
    messages: list[Message] = Field(min_length=1, max_length=2048)
    tools: list[Tool] = Field([], max_length=128)
    tool_choice: Any = "auto"
    parallel_tool_calls: bool = True
    max_completion_tokens: _Tokens | None = None
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=20)


class _TextBody(_Body):
    prompt: str
    logprobs: int | None = Field(None, ge=0, le=20)


@dataclass(frozen=True, repr=False)
class Ask:
    """A request that has passed every check that needs no model."""

    options: _Body
    grammar: str | None  # which holds from the first token
    max_tokens: int | None
    top_logprobs: int | None  # None gives no logprobs, and 0 only the chosen token's.
    turns: Sequence[Turn] | None = None  # a chat's
    prompt: str | None = None  # a text completion's prompt
    calling: Calling | None = None

    @property
    def is_chat(self) -> bool:
        return self.turns is not None


def parse_json(data: bytes | str) -> Any:
    """Parse JSON within the limits of size and nesting, refusing strings that cannot be stored or tokenized."""
    if len(data) > MOST_BODY_BYTES:
        raise ApiError(f"A request may have {MOST_BODY_BYTES:,} bytes at most.", status=413, code="request_too_large")
    too_deep = ApiError(f"The JSON is nested more than {MOST_DEPTH} deep.", code="invalid_json")
    try:
        value = json.loads(data, parse_constant=_refuse_constant)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except RecursionError:
        raise too_deep from None
    except UnicodeError:
        raise ApiError("The JSON is not UTF-8, or has half of a surrogate pair.", code="invalid_json") from None
    except ValueError as error:
        raise ApiError(f"This is not valid JSON: {error}.", code="invalid_json") from None
    level = [value]
    for _ in range(MOST_DEPTH + 1):
        containers = (item for item in level if isinstance(item, dict | list))
        level = [item for outer in containers for item in (outer.values() if isinstance(outer, dict) else outer)]
        if not level:
            return value
    raise too_deep


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is no number")


def one_per_prompt(body: Any) -> list[Any]:
    """Return a body for each prompt of a request, as each is answered by itself."""
    prompts = body.get("prompt") if isinstance(body, dict) else None
    if not isinstance(prompts, list):
        return [body]
    if not all(isinstance(prompt, str) for prompt in prompts):
        raise ApiError("`prompt` must be a text or a list of texts, and no token ids.", "prompt", "invalid_value")
    if not 0 < len(prompts) <= MOST_PROMPTS:
        raise ApiError(f"`prompt` may list 1 to {MOST_PROMPTS} texts.", "prompt", "invalid_value")
    return [body | {"prompt": prompt} for prompt in prompts]


def parse_asks(endpoint: str, body: object) -> list[Ask]:
    return [parse_ask(endpoint, each) for each in one_per_prompt(body)]


def parse_ask(endpoint: str, body: object) -> Ask:
    """Check a chat, or a request to TEXT with one prompt. Whether the model exists is left to the caller."""
    normal = _normalize(options_of(body))
    options = checked(_ChatBody, normal) if endpoint == CHAT else checked(_TextBody, normal)
    if "stream_options" in options.model_fields_set and not options.stream:
        raise ApiError("`stream_options` needs `stream`.", "stream_options")
    schema = _answer_schema(options)
    if isinstance(options, _ChatBody):
        return _chat_ask(options, schema)
    grammar = None if schema is None else grammar_for(schema)
    return Ask(options, grammar, options.max_tokens or _DEFAULT_TEXT_TOKENS, options.logprobs, prompt=options.prompt)


def _chat_ask(body: _ChatBody, schema: dict[str, Any] | None) -> Ask:
    if body.top_logprobs and not body.logprobs:
        raise ApiError("`top_logprobs` needs `logprobs` to be true.", "top_logprobs")
    calling = calling_for(body.tools, body.tool_choice, body.parallel_tool_calls, schema)
    named = body.response_format.json_schema
    if calling:
        if body.ignore_eos:
            raise ApiError("`ignore_eos` could break a call, so it cannot go with `tools`.", "ignore_eos")
        grammar, instruction = None if calling.begins_as_text else calling.grammar, calling.instruction
    else:
        grammar = None if schema is None else grammar_for(schema)
        # Held to a schema that it has not seen, a model begins "3 January" and must go on as the year 3101.
        shown = json.dumps(schema, ensure_ascii=False)
        instruction = f"Answer in JSON that follows this schema:\n{shown}" if named else ""
    turns = turns_of(body.messages, "\n\n".join(filter(None, (named.description if named else "", instruction))))
    if grammar is None and body.messages[-1].role == "tool":  # A small model would otherwise write its call again.
        unless = ", unless you need another call" if calling else ""
        turns[-1] = ("user", f"{turns[-1][1]}\n\nNow answer me in plain words{unless}.")
    max_tokens = min(filter(None, (body.max_tokens, body.max_completion_tokens)), default=None)
    return Ask(body, grammar, max_tokens, body.top_logprobs if body.logprobs else None, turns, calling=calling)


def _answer_schema(body: _Body) -> dict[str, Any] | None:
    form = body.response_format
    if (form.type == "json_schema") != (form.json_schema is not None):
        raise ApiError("The type `json_schema` and the key `json_schema` go together.", "response_format")
    if form.type == "text":
        return None
    for name in ("stop", "ignore_eos"):
        if getattr(body, name):
            raise ApiError(f"`{name}` could break the JSON, so it cannot go with `response_format`.", name)
    return form.json_schema.schema_ if form.json_schema else {"type": "object"}


def _normalize(body: dict[str, Any]) -> dict[str, Any]:
    """Return the body with one spelling for each option that OpenAI accepts in two."""
    if isinstance(body.get("stop"), str):
        body["stop"] = [body["stop"]]
    if isinstance(body.get("messages"), list):
        body["messages"] = [normalize_message(item) if isinstance(item, dict) else item for item in body["messages"]]
    if isinstance(body.get("tools"), list):
        body["tools"] = [_without_neutral_in(tool, "function") for tool in body["tools"]]
    if "response_format" in body:
        body["response_format"] = _without_neutral_in(body["response_format"], "json_schema")
    if isinstance(body.get("stream_options"), dict):
        body["stream_options"] = without_neutral(body["stream_options"])
    return body


def _without_neutral_in(options: Any, inner: str) -> Any:
    """Drop what asks for nothing from an object, and from the object under one of its keys."""
    if not isinstance(options, dict):
        return options
    kept = without_neutral(options)
    return kept | {inner: without_neutral(kept[inner])} if isinstance(kept.get(inner), dict) else kept
