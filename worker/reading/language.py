"""Which language a summary should be in."""

from dataclasses import dataclass
from functools import cache

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from jobs.languages import find_language, script_of

_SURE = 0.99
# In less, the detector takes one language of a script for another. Some scripts leave no such choice.
_FEWEST_LETTERS = 60
_ONLY_LANGUAGE = {"Hangul": "Korean", "Japanese": "Japanese", "Chinese": "Chinese", "Thai": "Thai", "Greek": "Greek"}


@dataclass(frozen=True)
class TargetLanguage:
    language: str | None  # its English name. None is whichever the text is in.
    script: str | None  # None is not checked


def as_asked(language: str) -> TargetLanguage:
    known = find_language(language)
    return TargetLanguage(language, known.script if known else None)


def as_written(text: str) -> TargetLanguage:
    script = script_of(text)
    if script in _ONLY_LANGUAGE:
        return TargetLanguage(_ONLY_LANGUAGE[script], script)
    code, chance = _detector().classify(text)
    found = find_language("no" if code in ("nb", "nn") else code)
    is_sure = found and (code == "en" or (chance >= _SURE and sum(map(str.isalpha, text)) >= _FEWEST_LETTERS))
    return TargetLanguage(found.name if found and is_sure and found.script == script else None, script)


def doubt_about(summary: str, wanted: TargetLanguage) -> str | None:
    script = script_of(summary)
    if wanted.script and script and script != wanted.script:
        return f"The summary is in {script} script, not {wanted.script}."
    return None


@cache
def _detector() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
