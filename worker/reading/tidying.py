"""Taking out of a model's answer what is not summary: reasoning, openings, list marks and loops."""

import re

from jobs.languages import LANGUAGES
from worker.reading.sentences import sentence_ends

_LEAD = re.compile(
    r"""(?:\s+
    | <(think|thinking|reasoning)>.*?(?:</\1>|\Z) | \[THINK\].*?(?:\[/THINK\]|\Z)
    | (?:Sure|Certainly|Of\ course|Okay|OK|Alright|Absolutely)[,.!](?=\s|\Z)
    | (?:\#+\ *)? \**(?i:summary|요약)\** (?::\**|\n)
    )*""",
    re.VERBOSE | re.DOTALL,
)
_OTHER_WORDS = "|".join(re.escape(language.summary) for language in LANGUAGES if language.code != "en")
# A first sentence, or the words before a colon, that speaks of the answer and not of the document.
_OPENING = re.compile(
    rf"""(?:here(?:['’]s|\ is|\ are)\b.*:\Z
    | (?:here(?:['’]s|\ is|\ are)|below\ is|the\ following\ is|다음은|아래는)\ .*(?:summary(?!\ judg)|요약)
    | .{{3,40}}(?<![a-z])(?:{_OTHER_WORDS})(?![a-z]).{{0,30}}:\Z
    | (?:so,?\ )?(?:let\ me|let['’]s|I\ (?:will|need\ to)|we\ need\ to|the\ user\ (?:wants|asks|is\ asking))\b
      .*\b(?:a\ (?:\w+\ )?summary|summari[sz]e|figure\ out|think\ about)\b
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_LONGEST_OPENING = 160
_COLON_OR_BREAK = re.compile(r":(?=\s)|\n")
# Asked for two sentences, a model may number them.
_LIST_MARK = re.compile(r"(?:^ *[-*•]|(?:\A1|(?<=\n) *\d{1,2})[.)]) +", re.MULTILINE)
_REST_OF_WORD = re.compile(r"\w*(?=\s)")
_LONGEST_LOOP = 120
# Shorter runs are honest text: "very, very", "1,000,000,000".
_FEWEST_TURNS, _FEWEST_LOOP_CHARACTERS = 3, 24


def tidy(written: str) -> str:
    while True:
        written = _LEAD.sub("", written, 1)
        start = written[:_LONGEST_OPENING]
        ends = [*sentence_ends(start), *(found.end() for found in _COLON_OR_BREAK.finditer(start))]
        if not (ends and _OPENING.match(start[: min(ends)])):
            return _LIST_MARK.sub("", written)
        written = written[min(ends) :]


def before_loop(text: str, ends: list[int]) -> int | None:
    """If the text has begun to repeat itself, the length of what is not a repeat."""
    sentences = [text[start:end].strip().casefold() for start, end in zip([0, *ends], ends, strict=False)]
    if sentences and sentences[-1] in sentences[:-1]:
        return ends[-2]
    for period in range(1, min(_LONGEST_LOOP, len(text) // _FEWEST_TURNS) + 1):
        turns = max(_FEWEST_TURNS, -(-_FEWEST_LOOP_CHARACTERS // period))
        if text.endswith(text[-period:] * turns):
            end = len(text) - period * (turns - 1)
            return word.end() if (word := _REST_OF_WORD.match(text, end, end + period)) else end
    return None
