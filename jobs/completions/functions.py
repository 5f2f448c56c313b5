"""Function calls: how the model is told of the functions, and the grammar that holds its calls to their schemas.

Every model writes a call in the same form, as a line of JSON. So no function passes through a chat template.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from jobs.completions import ApiError
from jobs.completions.checking import Lenient, Strict
from jobs.completions.schemas import grammar_of_rules, rule_for

MOST_CALLS = 16  # in one answer, as a small model may repeat a call for ever
_FORM = '{"name": "the function\'s name", "arguments": {its arguments}}'
_BEFORE_ARGUMENTS = ', "arguments": '
#: Where the model may either call or answer in a `response_format`, this tells the answer from a call.
ANSWER_HEAD = '{"answer": '
_LISTS_ALL_KEYS = {"type", "properties", "required", "title", "description", "$defs", "definitions", "$schema"}


class Function(Strict):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,128}$")]
    description: str = ""
    parameters: dict[str, Any] = Field({"type": "object", "properties": {}})
    strict: bool = True  # The schema is enforced either way.


class Tool(Lenient):  # DocETL puts `strict` and `additionalProperties` here, where OpenAI ignores them.
    type: Literal["function"]
    function: Function


@dataclass(frozen=True, repr=False)
class Calling:
    """The calls that an answer may make."""

    names: tuple[str, ...]
    grammar: str
    #: The answer is free text until the model begins a call. The grammar holds only from there.
    begins_as_text: bool
    instruction: str


def call_opening(name: str) -> str:
    return f'{{"name": {json.dumps(name, ensure_ascii=False)}'


def call_head(name: str) -> str:
    """Return all that comes before a call's arguments."""
    return call_opening(name) + _BEFORE_ARGUMENTS


def calling_for(
    tools: Sequence[Tool], choice: object, is_parallel: bool, answer_schema: dict[str, Any] | None
) -> Calling | None:
    """Return what `tools` and `tool_choice` allow, or None if that is no call."""
    offered = _offered(tools, choice)
    if not offered:
        return None
    is_optional = choice == "auto"
    is_parallel = is_parallel and isinstance(choice, str)
    calls = [
        f'{json.dumps(call_head(function.name))} {_arguments_rule(function, number)} "}}"'
        for number, function in offered.items()
    ]
    start = f"call (GAP call){{0,{MOST_CALLS - 1}}} GAP?" if is_parallel else "call"
    if is_optional and answer_schema is not None:
        start += f' | {json.dumps(ANSWER_HEAD)} {rule_for(answer_schema, "response_format")} "}}"'
    rules = f"start: {start}\ncall: {' | '.join(calls)}\nGAP: /,?[ \\n]{{1,2}}|,/\n"
    functions = list(offered.values())
    return Calling(
        tuple(function.name for function in functions),
        grammar_of_rules(rules, "tools"),
        is_optional and answer_schema is None,
        _instruction(functions, is_optional, is_parallel, answer_schema),
    )


def _offered(tools: Sequence[Tool], choice: object) -> dict[int, Function]:
    """Return the functions that may be called, by their places in `tools`."""
    places: dict[str, int] = {}
    for number, tool in enumerate(tools):
        if places.setdefault(tool.function.name, number) != number:
            param = f"tools[{number}].function.name"
            raise ApiError(f"Two functions are named {tool.function.name}.", param, "invalid_value")
    match choice:
        case "none":
            return {}
        case "required" if not tools:
            raise ApiError("`tool_choice` requires a call, but there are no `tools`.", "tool_choice", "invalid_value")
        case "auto" | "required":
            return {number: tool.function for number, tool in enumerate(tools)}
        case {"type": "function", "function": {"name": str(name)}}:
            if name not in places:
                raise ApiError(f"`tools` has no function {name[:128]!r}.", "tool_choice", "invalid_value")
            return {places[name]: tools[places[name]].function}
    forms = '"none", "auto", "required" or {"type": "function", "function": {"name": NAME}}'
    raise ApiError(f"`tool_choice` must be {forms}.", "tool_choice", "invalid_value")


def _arguments_rule(function: Function, number: int) -> str:
    param = f"tools[{number}].function.parameters"
    schema = {"type": "object"} | (function.parameters or {"properties": {}})
    if schema["type"] != "object":
        raise ApiError(f"`{param}` must have the type `object`.", param, "invalid_value")
    listed, required = schema.get("properties"), schema.get("required", [])
    is_plain = schema.keys() <= _LISTS_ALL_KEYS and isinstance(listed, dict) and isinstance(required, list)
    if is_plain and all(isinstance(key, str) and key in schema["properties"] for key in required):
        schema["additionalProperties"] = False  # The schema would allow a made-up argument, but no function does.
    return rule_for(schema, param)


def _instruction(
    functions: Sequence[Function], is_optional: bool, is_parallel: bool, answer_schema: dict[str, Any] | None
) -> str:
    described = (function.model_dump(exclude={"strict"}) for function in functions)
    lines = ["You can call these functions:", *(json.dumps(each, ensure_ascii=False) for each in described), ""]
    lines.append(f"To call a function, reply with only this JSON: {_FORM}")
    if is_parallel:
        lines.append("For several calls, write one on each line.")
    if not is_optional:
        lines.append("You must reply with a call.")
    elif answer_schema is None:
        lines.append("If no function is needed, or you have its result already, answer in plain words.")
    else:
        lines.append(
            f"If no function is needed, or you have its result already, reply with {ANSWER_HEAD}your answer}}. "
            f"Your answer must follow this schema:\n{json.dumps(answer_schema, ensure_ascii=False)}"
        )
    return "\n".join(lines)
