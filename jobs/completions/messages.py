"""A chat's messages as turns of plain text, in the three roles that every chat template knows."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from jobs.completions import ApiError
from jobs.completions.checking import Lenient, Strict, without_neutral
from jobs.completions.functions import call_head

Turn = tuple[str, str]  # a role and a text
# Clients add these to an answer, and then send the answer back as it is.
_CLIENTS_OWN = dict.fromkeys(("parsed", "provider_specific_fields"))


class _Part(Strict):
    type: Literal["text"]
    text: str


class _Called(Lenient):
    name: str
    arguments: str


class _Call(Lenient):  # Clients add keys such as `index` and `parsed_arguments`.
    id: str
    type: Literal["function"] = "function"
    function: _Called


class Message(Strict):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: list[_Part]
    name: str = Field("", max_length=256)
    tool_calls: list[_Call] = Field([])
    tool_call_id: str | None = None


def normalize_message(message: dict[str, Any]) -> dict[str, Any]:
    message = without_neutral(message | _CLIENTS_OWN)
    if message.get("role") == "assistant":
        message.setdefault("content", [])
    if isinstance(message.get("content"), str):
        message["content"] = [{"type": "text", "text": message["content"]}]
    return message


def turns_of(messages: Sequence[Message], instruction: str) -> list[Turn]:
    """Return the turns, with the instruction at the end of the system's."""
    grouped: list[tuple[str, list[str]]] = []
    called: dict[str | None, str] = {}
    follows_result = False
    for number, message in enumerate(messages):
        role = {"developer": "system", "tool": "user"}.get(message.role, message.role)
        text = _text(message, f"messages[{number}]", called)
        called |= {call.id: call.function.name for call in message.tool_calls}
        if follows_result and role == "user":  # Some templates refuse two turns of the user in a row.
            grouped[-1][1].append(text)
        else:
            grouped.append((role, [text]))
        follows_result = message.role == "tool"
    turns = [(role, "\n\n".join(texts)) for role, texts in grouped]
    if instruction:
        system = turns.pop(0)[1] if turns[0][0] == "system" else ""
        turns.insert(0, ("system", "\n\n".join(filter(None, (system, instruction)))))
    return turns


def _text(message: Message, param: str, called: dict[str | None, str]) -> str:
    text = "\n".join(part.text for part in message.content)
    if message.tool_calls and message.role != "assistant":
        raise ApiError("Only the assistant's messages have `tool_calls`.", f"{param}.tool_calls", "invalid_value")
    if message.role == "tool":
        if message.tool_call_id not in called:
            param += ".tool_call_id"
            raise ApiError(f"`{param}` must be the id of a call in an earlier message.", param, "invalid_value")
        return f"The function {called[message.tool_call_id]} returned:\n{text}"
    if message.role == "user" and message.name:  # The model would copy a name before its own turns.
        return f"{message.name}: {text}"
    calls = (f"{call_head(call.function.name)}{call.function.arguments or '{}'}}}" for call in message.tool_calls)
    return "\n".join(filter(None, (text, *calls)))
