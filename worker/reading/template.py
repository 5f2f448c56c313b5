"""The model's own chat template, cut at the place where a user's text goes."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from jobs.errors import first_line
from worker.engine.model import Model, ModelError

# Stands in for the user's turn, so that no document or label ever passes through Jinja.
_HOLE = "NIGHTMILL-USER-TURN"


@dataclass(frozen=True)
class Frame:
    before: list[int]  # up to the user's words
    after: list[int]  # from their end to the first word of the answer


def frame_for(model: Model, system: str) -> Frame:
    if not model.chat_template:
        raise ModelError(f"{model.path} has no chat template. Use an instruction-tuned model.")
    vocabulary = model.vocabulary
    names = {"bos_token": vocabulary.text(vocabulary.bos), "eos_token": vocabulary.text(vocabulary.eos)}
    try:
        before, after = split_template(model.chat_template, system, names)
    except (TemplateError, TypeError, ValueError) as error:
        raise ModelError(f"Cannot use the chat template of {model.path}: {first_line(error)}") from error
    opening = vocabulary.markup(before)
    if vocabulary.wants_bos and opening[:1] != [vocabulary.bos]:
        opening.insert(0, vocabulary.bos)
    return Frame(opening, vocabulary.markup(after))


def split_template(template: str, system: str, names: dict[str, str]) -> tuple[str, str]:
    try:
        text = _render(template, [("system", system), ("user", _HOLE)], names)
    except TemplateError:  # Gemma 2 and early Mistral refuse a system turn.
        text = _render(template, [("user", f"{system}\n\n{_HOLE}")], names)
    if text.count(_HOLE) != 1:
        raise ValueError("it does not show the user's message exactly once")
    before, after = text.split(_HOLE)
    return before, _skip_reasoning(template, after)


def _render(template: str, turns: list[tuple[str, str]], names: dict[str, str]) -> str:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    # These tags mark text for training, and mean nothing in a prompt.
    template = re.sub(r"(\{%-?\s*(?:end)?)generation(\s*-?%\})", r"\1with\2", template)
    return environment.from_string(template).render(
        messages=[{"role": role, "content": content} for role, content in turns],
        add_generation_prompt=True,
        enable_thinking=False,
        reasoning_effort="low",
        raise_exception=refuse,
        strftime_now=datetime.now().astimezone().strftime,
        **names,
    )


def refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _skip_reasoning(template: str, after: str) -> str:
    """For models that cannot be told not to think, start the answer past the thinking."""
    if "<|channel|>" in template and after.rstrip().endswith("<|start|>assistant"):
        return after.rstrip() + "<|channel|>final<|message|>"
    if after.rstrip().endswith("<think>"):
        return after.rstrip() + "\n\n</think>\n\n"
    return after
