"""Turns a chat, or a text to go on with, into a completion for the engine."""

import json
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

from jobs.completions import ApiError
from jobs.completions.requests import Ask, parse_ask
from jobs.completions.responses import Response
from jobs.errors import first_line
from jobs.store.step_types import Outcome
from worker.answers.steps import Begun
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
        """Start the completion for a line of a batch, or return its refusal."""
        try:
            ask = parse_ask(endpoint, json.loads(body))
            completion = self.complete(ask)
        except ApiError as error:
            return Outcome(error=str(error))

        def outcome() -> Outcome:
            if completion.error:
                return Outcome(error=str(completion.error), cost=completion.cost())
            reply = "".join(piece.text for piece in completion.pieces).replace("\0", "")
            response = Response(ask).whole(completion.pieces, completion.usage)
            read = {"read_tokens": completion.usage.prompt_tokens, "read_share": 1.0}
            return Outcome({"reply": reply, "response": response} | read, completion.cost())

        return Begun(completion, outcome, completion.renew)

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
        advice = "raise NIGHTMILL_CONTEXT_TOKENS" if most < self._model.trained_context_tokens else "use another model"
        return ApiError(
            f"This model's context is {most:,} tokens, but the prompt has "
            f"{'more' if prompt_tokens > most else f'{prompt_tokens:,}'}{asked}. Ask for less, or {advice}.",
            "messages" if ask.is_chat else "prompt",
            "context_length_exceeded",
        )
