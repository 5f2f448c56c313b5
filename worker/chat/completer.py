"""Turns a chat, or a text to go on with, into a completion for the engine."""

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from typing import Any

from jobs.completions import TOO_LONG, ApiError
from jobs.completions.functions import call_head
from jobs.completions.requests import Ask, parse_asks
from jobs.completions.responses import Response, Usage
from jobs.errors import first_line
from jobs.store.step_types import Cost, Outcome
from worker.answers.steps import Begun, added
from worker.answers.template import FAILURES, JOB_DATE, Conversations, token_names
from worker.chat.completion import Completion
from worker.engine.model import Model


class Completer:
    def __init__(self, model: Model, room_tokens: int) -> None:
        self._model = model
        self._vocabulary = model.vocabulary
        self._context_tokens = min(room_tokens, model.trained_context_tokens)

    def complete(self, ask: Ask, urgent: bool = False, written: Sequence[int] = ()) -> Completion:
        prompt = self._prompt(ask, datetime.now().astimezone() if urgent else JOB_DATE)
        left = self._context_tokens - len(prompt)
        if left < max(ask.max_tokens or 0, len(written) + 1):
            raise self._too_long(ask, len(prompt))
        return Completion(self._vocabulary, ask, prompt, ask.max_tokens or left, urgent, written)

    def begin_step(self, endpoint: str, body: str) -> Outcome | Begun:
        """Start the completions for a line of a batch, one prompt after another, or return its refusal."""
        try:
            asks = parse_asks(endpoint, json.loads(body))
            completions = [self.complete(ask) for ask in asks]
        except ApiError as error:
            return Outcome(error=str(error))

        def begin(number: int, spent: Cost) -> Begun:
            return Begun(completions[number], partial(go_on, number, spent), completions[number].renew)

        def go_on(number: int, spent: Cost) -> Outcome | Begun:
            more = completions[number].cost()
            # The completions' clocks began together, so the times of their last tokens do not add up.
            spent = replace(added(spent, more), last_token_seconds=more.last_token_seconds)
            if error := completions[number].error:
                return Outcome(error=str(error), cost=spent)
            return begin(number + 1, spent) if number + 1 < len(asks) else Outcome(_answers(asks, completions), spent)

        return begin(0, Cost())

    @cached_property
    def _conversations(self) -> Conversations:
        if not self._model.chat_template:
            raise ValueError("there is none, so use /v1/completions")
        return Conversations(self._model.chat_template, token_names(self._vocabulary))

    def _prompt(self, ask: Ask, now: datetime) -> list[int]:
        """Tokenize the prompt, stopping soon after the context is full. Only the template's words become markers."""
        try:
            words, texts = self._conversations.cut(ask.turns, now) if ask.turns else (["", ""], [ask.prompt or ""])
        except FAILURES as error:
            reason = first_line(error).rstrip(".")
            raise ApiError(f"The model's chat template refuses these messages: {reason}.", "messages") from None
        tokens = self._vocabulary.with_bos(self._vocabulary.markup(words[0]))
        for text, after in zip(texts, words[1:], strict=True):
            tokens += self._vocabulary.plain(text, self._context_tokens) + self._vocabulary.markup(after)
            if len(tokens) > self._context_tokens:
                break
        if not tokens:
            raise ApiError("`prompt` is empty, and this model has no token to begin with.", "prompt")
        return tokens

    def _too_long(self, ask: Ask, prompt_tokens: int) -> ApiError:
        most = self._context_tokens
        asked = f" and {ask.max_tokens:,} more are asked for" if ask.max_tokens and prompt_tokens < most else ""
        size = f": it has {prompt_tokens:,}{asked}" if prompt_tokens <= most else ""
        advice = "raise NIGHTMILL_CONTEXT_TOKENS" if most < self._model.trained_context_tokens else "use another model"
        # LangChain and LiteLLM know this error by the words "prompt is too long".
        return ApiError(
            f"{TOO_LONG} is {most:,} tokens, and the prompt is too long{size}. Ask for less, or {advice}.",
            "messages" if ask.is_chat else "prompt",
            "context_length_exceeded",
        )


def _answers(asks: Sequence[Ask], completions: Sequence[Completion]) -> dict[str, Any]:
    usage = sum((completion.usage for completion in completions), Usage())
    response = Response(*asks).whole([completion.pieces for completion in completions], usage)
    reply = "\n".join(line for choice in response["choices"] for line in _shown(choice)).replace("\0", "")
    return {"reply": reply, "response": response, "read_tokens": usage.prompt_tokens, "read_share": 1.0}


def _shown(choice: dict[str, Any]) -> list[str]:
    """Return a choice's text and its calls, as a row of results shows them."""
    message = choice.get("message") or {"content": choice["text"]}
    functions = (call["function"] for call in message.get("tool_calls", ()))
    calls = [f"{call_head(function['name'])}{function['arguments']}}}" for function in functions]
    return [message["content"], *calls] if message["content"] else calls
