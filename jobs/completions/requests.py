"""Checking a request's body. An option that Nightmill lacks is refused, unless its value asks for nothing."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NoReturn

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from jobs.completions import CHAT, ApiError
from jobs.completions.schemas import grammar_for

MOST_BODY_BYTES = 1_000_000
MOST_DEPTH = 64
_DEFAULT_TEXT_TOKENS = 16  # as at OpenAI
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "n": (1,),
    "best_of": (1,),
    "store": (False,),
    "echo": (False,),
    "suffix": ("",),
    "tools": ([],),
    "tool_choice": ("none", "auto"),
    "parallel_tool_calls": (False, True),
    "functions": ([],),
    "function_call": ("none", "auto"),
    "tool_calls": ([],),
    "annotations": ([],),
    "metadata": ({},),
    "modalities": (["text"],),
    "service_tier": ("auto", "default"),
    "reasoning_effort": ("none",),
    "include_obfuscation": (False,),
}

_Share = Annotated[float, Field(ge=0, le=1)]
_Penalty = Annotated[float, Field(ge=-2, le=2)]
_Tokens = Annotated[int, Field(ge=1, le=2**31)]
_TokenId = Annotated[str, Field(pattern=r"^[0-9]{1,9}$")]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Sampling(_Strict):
    temperature: float = Field(1.0, ge=0, le=2)
    top_p: _Share = 1.0
    top_k: int = Field(0, ge=-1, le=2**31)
    min_p: _Share = 0.0
    frequency_penalty: _Penalty = 0.0
    presence_penalty: _Penalty = 0.0
    logit_bias: dict[_TokenId, Annotated[float, Field(ge=-100, le=100)]] = Field({}, max_length=1024)
    seed: int | None = Field(None, ge=-(2**63), lt=2**64)
    ignore_eos: bool = False


class _Part(_Strict):
    type: Literal["text"]
    text: str


class _Message(_Strict):
    role: Literal["system", "developer", "user", "assistant"]
    content: list[_Part]


class _Schema(_Strict):
    name: str = ""
    description: str = ""
    schema_: dict[str, Any] = Field(alias="schema")
    strict: bool = True  # The schema is enforced either way.


class _Format(_Strict):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _Schema | None = None


class _Streaming(_Strict):
    include_usage: bool = False
    continuous_usage_stats: bool = False


class _Head(_Strict):
    model: str = Field(min_length=1, max_length=200)
    max_tokens: _Tokens | None = None


class _Body(Sampling, _Head):  # The last base is checked first, so a missing model is the first error.
    stop: list[Annotated[str, Field(min_length=1, max_length=1000)]] = Field([], max_length=16)
    response_format: _Format = _Format(type="text")
    stream: bool = False
    stream_options: _Streaming = _Streaming()
    # These only name the caller, and change no answer at OpenAI either.
    user: str = ""
    safety_identifier: str = ""
    prompt_cache_key: str = ""


class _ChatBody(_Body):
    messages: list[_Message] = Field(min_length=1, max_length=2048)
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
    grammar: str | None
    max_tokens: int | None
    top_logprobs: int | None  # None gives no logprobs, and 0 only the chosen token's.
    turns: Sequence[tuple[str, str]] | None = None  # a chat's roles and texts
    prompt: str | None = None  # a text completion's prompt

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


def parse_ask(endpoint: str, body: object) -> Ask:
    """Check the body of a request to CHAT or TEXT. Whether the model exists is left to the caller."""
    if not isinstance(body, dict):
        raise ApiError("The request must be a JSON object.")
    try:
        checked = (_ChatBody if endpoint == CHAT else _TextBody).model_validate(_normalize(body))
    except ValidationError as error:
        raise _refusal(error) from None
    if "stream_options" in checked.model_fields_set and not checked.stream:
        raise ApiError("`stream_options` needs `stream`.", "stream_options")
    grammar = _grammar(checked)
    if isinstance(checked, _TextBody):
        return Ask(
            checked, grammar, checked.max_tokens or _DEFAULT_TEXT_TOKENS, checked.logprobs, prompt=checked.prompt
        )
    if checked.top_logprobs and not checked.logprobs:
        raise ApiError("`top_logprobs` needs `logprobs` to be true.", "top_logprobs")
    max_tokens = min(filter(None, (checked.max_tokens, checked.max_completion_tokens)), default=None)
    return Ask(checked, grammar, max_tokens, checked.top_logprobs if checked.logprobs else None, _turns(checked))


def _turns(body: _ChatBody) -> list[tuple[str, str]]:
    turns: list[tuple[str, str]] = [
        ("system" if message.role == "developer" else message.role, "\n".join(part.text for part in message.content))
        for message in body.messages
    ]
    schema = body.response_format.json_schema
    if schema:
        # Held to a schema that it has not seen, a model begins "3 January" and must go on as the year 3101.
        instruction = f"Answer in JSON that follows this schema:\n{json.dumps(schema.schema_, ensure_ascii=False)}"
        system = turns.pop(0)[1] if turns[0][0] == "system" else ""
        turns.insert(0, ("system", "\n\n".join(filter(None, (system, schema.description, instruction)))))
    return turns


def _grammar(body: _Body) -> str | None:
    form = body.response_format
    if (form.type == "json_schema") != (form.json_schema is not None):
        raise ApiError("The type `json_schema` and the key `json_schema` go together.", "response_format")
    if form.type == "text":
        return None
    for name in ("stop", "ignore_eos"):
        if getattr(body, name):
            raise ApiError(f"`{name}` could break the JSON, so it cannot go with `response_format`.", name)
    return grammar_for(form.json_schema.schema_ if form.json_schema else {"type": "object"})


def _normalize(body: dict[str, Any]) -> dict[str, Any]:
    """Return the body with one spelling for each option that OpenAI accepts in two."""
    body = _without_neutral(body)
    if isinstance(body.get("stop"), str):
        body["stop"] = [body["stop"]]
    if isinstance(body.get("prompt"), list) and len(body["prompt"]) == 1:
        body["prompt"] = body["prompt"][0]
    if isinstance(body.get("messages"), list):
        body["messages"] = [_normalize_message(item) if isinstance(item, dict) else item for item in body["messages"]]
    if isinstance(body.get("stream_options"), dict):
        body["stream_options"] = _without_neutral(body["stream_options"])
    if isinstance(body.get("response_format"), dict):
        form = body["response_format"] = _without_neutral(body["response_format"])
        if isinstance(form.get("json_schema"), dict):
            form["json_schema"] = _without_neutral(form["json_schema"])
    return body


def _normalize_message(message: dict[str, Any]) -> dict[str, Any]:
    message = _without_neutral(message | {"parsed": None})  # The `openai` package copies the content to `parsed`.
    if isinstance(message.get("content"), str):
        message["content"] = [{"type": "text", "text": message["content"]}]
    return message


def _without_neutral(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, *_NEUTRAL.get(name, ()))}


def _refusal(error: ValidationError) -> ApiError:
    problems = error.errors(include_input=False)
    first = next((problem for problem in problems if problem["type"] == "extra_forbidden"), problems[0])
    param = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:60]}" for part in first["loc"])[1:]
    if first["type"] == "extra_forbidden":
        neutral = _NEUTRAL.get(str(first["loc"][-1]))
        exception = f", other than {json.dumps(neutral[0])}" if neutral else ""
        return ApiError(f"Nightmill does not support `{param}`{exception}.", param, "unsupported_parameter")
    if first["type"] == "missing":
        return ApiError(f"`{param}` is missing.", param, "missing_required_parameter")
    reason = "Input should be an object" if first["type"] == "model_type" else first["msg"]
    return ApiError(f"`{param}`: {reason}.", param, "invalid_value")
