"""What the checks of all requests share. An option that Nightmill lacks is refused, unless it asks for nothing."""

import json
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from jobs.completions import ApiError

_NEUTRAL: dict[str, tuple[object, ...]] = {
    "n": (1,),
    "best_of": (1,),
    "store": (False,),
    "echo": (False,),
    "suffix": ("",),
    "functions": ([],),
    "function_call": ("none", "auto"),
    "annotations": ([],),
    "modalities": (["text"],),
    "service_tier": ("auto", "default"),
    "reasoning_effort": ("none", "minimal", "low"),  # A model that must think is told to think little.
    "verbosity": ("medium",),
    "include_obfuscation": (False,),
}


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Lenient(Strict):
    model_config = ConfigDict(extra="ignore")


_Form = TypeVar("_Form", bound=Strict)


def options_of(body: object) -> dict[str, Any]:
    if not isinstance(body, dict):
        raise ApiError("The request must be a JSON object.")
    return without_neutral(body)


def without_neutral(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, *_NEUTRAL.get(name, ()))}


def checked(form: type[_Form], options: dict[str, Any]) -> _Form:
    try:
        return form.model_validate(options)
    except ValidationError as error:
        raise _refusal(error) from None


def _refusal(error: ValidationError) -> ApiError:
    problems = error.errors(include_input=False)
    first = next((problem for problem in problems if problem["type"] == "extra_forbidden"), problems[0])
    param = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:60]}" for part in first["loc"])[1:]
    if first["type"] == "extra_forbidden":
        neutral = _NEUTRAL.get(str(first["loc"][-1]))
        exception = f", other than {' or '.join(map(json.dumps, neutral))}" if neutral else ""
        return ApiError(f"Nightmill does not support `{param}`{exception}.", param, "unsupported_parameter")
    if first["type"] == "missing":
        return ApiError(f"`{param}` is missing.", param, "missing_required_parameter")
    reason = "Input should be an object" if first["type"] == "model_type" else first["msg"]
    return ApiError(f"`{param}`: {reason}.", param, "invalid_value")
