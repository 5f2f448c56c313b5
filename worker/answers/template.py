"""The model's own chat template, cut at the places where a user's text goes."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache, cached_property
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, Undefined
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import missing

from jobs.errors import first_line
from worker.engine.model import Model, ModelError
from worker.engine.vocabulary import Vocabulary

# Stands in for the user's turn, so that no document or label ever passes through Jinja.
_HOLE = "NIGHTMILL-USER-TURN"
_ANSWER = "NIGHTMILL-ANSWER"
_SPACE = "\x1f"  # white space that no template writes, and one that trims its messages takes off
# A template is a program from a model's file, and can fail as any program can.
FAILURES = (TemplateError, TypeError, ValueError, ArithmeticError, LookupError, RecursionError)
_OPEN_THOUGHT = re.compile(r"<((?:\w+[:|])?think(?:ing|[_:]\w+)?)>\s*\Z")
_OTHER_THOUGHTS = {"[THINK]": "[/THINK]", "<|START_THINKING|>": "<|END_THINKING|>"}
_FINAL_RESPONSE = "[BEGIN FINAL RESPONSE]"
#: Some templates tell the model the date. In a job it is always this one, so that tomorrow's answer is the same.
JOB_DATE = datetime(2026, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Frame:
    before: list[int]  # the tokens before the user's words
    after: list[int]  # the tokens between the user's words and the answer

    def question(self, vocabulary: Vocabulary, words: tuple[str, str]) -> list[int]:
        """Return the tokens of a question that ends the user's turn, and of the opening words of its answer."""
        return vocabulary.plain(words[0]) + self.after + vocabulary.plain(words[1])


def frame_for(model: Model, system: str) -> Frame:
    if not model.chat_template:
        raise ModelError(f"{model.path} has no chat template. Use an instruction-tuned model.")
    vocabulary = model.vocabulary
    try:
        before, after = split_template(model.chat_template, system, token_names(vocabulary))
    except FAILURES as error:
        raise ModelError(f"Cannot use the chat template of {model.path}: {first_line(error)}") from error
    return Frame(vocabulary.with_bos(vocabulary.markup(before)), vocabulary.markup(after))


def token_names(vocabulary: Vocabulary) -> dict[str, str]:
    return {"bos_token": vocabulary.text(vocabulary.bos), "eos_token": vocabulary.text(vocabulary.eos)}


class Conversations:
    """The template's own words around the turns of any chat."""

    def __init__(self, template: str, names: dict[str, str]) -> None:
        self._chat, _ = _first_usable_chat(template, _ANSWER, names)

    def cut(self, turns: Sequence[tuple[str, str]], now: datetime = JOB_DATE) -> tuple[list[str], list[str]]:
        """Return the template's words, and the turns' texts that go between them. It may raise any of FAILURES."""
        if self._chat.turns[0][0] != "system" and [role for role, _ in turns[:2]] == ["system", "user"]:
            turns = [("user", f"{turns[0][1]}\n\n{turns[1][1]}"), *turns[2:]]
        holes = [(role, f"{_SPACE}{_HOLE}-{number}-{_SPACE}") for number, (role, _) in enumerate(turns)]
        rendered = replace(self._chat, turns=holes).render(now=now)
        pieces = re.split(rf"{_HOLE}-(\d+)-", rendered.replace(_SPACE, ""))
        words, numbers = pieces[::2], list(map(int, pieces[1::2]))
        lost = set(range(len(turns))) - set(numbers)
        if lost:
            raise ValueError(f"it has no place for a {turns[min(lost)][0]} message there")
        texts = [turns[number][1] if _SPACE in rendered else turns[number][1].strip() for number in numbers]
        words[-1] = _skip_reasoning(self._chat.template, words[-1]) or words[-1] + self._answer_lead
        return words, texts

    @cached_property
    def _answer_lead(self) -> str:
        after = self._chat.render().partition(_HOLE)[2]
        return _open_answer(self._chat, after).removeprefix(after)


def split_template(template: str, system: str, names: dict[str, str]) -> tuple[str, str]:
    chat, text = _first_usable_chat(template, system, names)
    before, after = text.split(_HOLE)
    return before, _skip_reasoning(template, after) or _open_answer(chat, after)


def reasoning_switches(template: str) -> dict[str, object]:
    """Return every publisher's variable that turns reasoning off. A template ignores those it does not know."""
    return {
        "enable_thinking": False,
        "thinking": False,
        "reasoning": False,
        "disable_reasoning": True,
        "thinking_mode": "disabled",
        "thinking_budget": 0,
        "reasoning_effort": "no_think" if re.search(r"""["']no_think["']""", template) else "low",
        "reasoning_strength": "low",
    }


@dataclass(frozen=True)
class _Chat:
    template: str
    names: dict[str, str]
    turns: list[tuple[str, str]]
    has_parts: bool  # a message's content is a list of typed parts, not a string

    def render(self, *more_turns: tuple[str, str], now: datetime = JOB_DATE) -> str:
        return _compiled(self.template).render(
            messages=[
                {"role": role, "content": [{"type": "text", "text": text}] if self.has_parts else text}
                for role, text in (*self.turns, *more_turns)
            ],
            add_generation_prompt=True,
            raise_exception=refuse,
            strftime_now=now.strftime,
            date_string=now.strftime("%d %b %Y"),
            datetime=now.strftime("%b %d %Y"),
            **reasoning_switches(self.template),
            **self.names,
        )


@cache
def _compiled(template: str) -> Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"], undefined=_Blank
    )
    environment.filters["tojson"] = _to_json
    # These tags mark text for training, and mean nothing in a prompt.
    return environment.from_string(re.sub(r"(\{%-?\s*(?:end)?)generation(\s*-?%\})", r"\1with\2", template))


class _Blank(Undefined):
    """An unset variable that adds nothing to a string, as in llama.cpp."""

    def __add__(self, other: object) -> Any:
        # A missing key stays an error: TranslateGemma would be told to translate from nothing into nothing.
        is_variable = self._undefined_obj is missing
        return other if is_variable and isinstance(other, str) else self._fail_with_undefined_error()

    __radd__ = __add__


def _to_json(value: object, ensure_ascii: bool = False, indent: int | None = None, **options: Any) -> str:
    """Replace Jinja's `tojson`, which is for web pages: it escapes `<`, sorts keys and lacks `json.dumps`'s options."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **options)


def refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _first_usable_chat(template: str, system: str, names: dict[str, str]) -> tuple[_Chat, str]:
    """Find a form of chat that the template renders faithfully, and return it with its text.

    Gemma 2 and early Mistral refuse a system turn, others drop it, and some read only typed parts.
    """
    failures: list[Exception] = []
    for has_parts in (False, True):
        for turns in ([("system", system), ("user", _HOLE)], [("user", f"{system}\n\n{_HOLE}")]):
            chat = _Chat(template, names, turns, has_parts)
            try:
                text = chat.render()
            except FAILURES as error:
                failures.append(error)
                continue
            is_printed_list = f"{_HOLE}'}}]" in text
            if text.count(_HOLE) == 1 and system.strip() in text.replace(_HOLE, "") and not is_printed_list:
                return chat, text
            failures.append(ValueError("it does not show the user's message exactly once"))
    raise failures[1]  # This is the failure of the plainest chat: one string from the user.


def _skip_reasoning(template: str, after: str) -> str | None:
    """Return `after` with the thinking closed, for models that cannot be told not to think. Otherwise None."""
    stripped = after.rstrip()
    if "<|channel|>" in template and stripped.endswith("<|start|>assistant"):
        return stripped + "<|channel|>final<|message|>"
    if stripped.endswith("<think>"):
        return stripped + "\n\n</think>\n\n"
    if thought := _OPEN_THOUGHT.search(after):
        return f"{after}</{thought[1]}>"
    for opening, closing in _OTHER_THOUGHTS.items():
        if stripped.endswith(opening):
            return after + closing
    if _FINAL_RESPONSE in template and _FINAL_RESPONSE not in after:
        return f"{after}{_FINAL_RESPONSE}\n"
    return None


def _open_answer(chat: _Chat, after: str) -> str:
    """Extend `after` with what the template puts before an answer, or the model might begin with a thought."""
    try:
        # An earlier answer, because Qwen3 gives the last one an empty thought even in models that never think.
        text = chat.render(("assistant", _ANSWER), ("user", "Go on."))
    except FAILURES:
        return after
    lead, answer, _ = text.partition(_HOLE)[2].partition(_ANSWER)
    # A mere space is left to the model, whose first token holds it.
    return lead if answer and lead.startswith(after) and lead[len(after) :].strip() else after
