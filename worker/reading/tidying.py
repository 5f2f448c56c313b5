"""Taking out of a model's answer what is not summary: reasoning, openings, list marks and loops."""

import re

_THOUGHT = re.compile(r"<(think|thinking|reasoning)>.*?(?:</\1>|\Z)|\[THINK\].*?(?:\[/THINK\]|\Z)", re.DOTALL)
_OPENING = re.compile(
    r"""(?:\s+
    | (?:Sure|Certainly|Of\ course|Okay|OK|Alright|Absolutely)[,.!](?=\s|\Z)
    | (?i:here(?:['’]s|\ is|\ are)|below\ is|the\ following\ is|let\ me|let['’]s|the\ user\ (?:wants|asks|is\ asking)
        |(?:I|we)\ (?:will|need\ to))\b [^.:\n]{0,80}? (?:summar|sentence) [^.:\n]{0,80} [.:\n]
    | (?i:here(?:['’]s|\ is|\ are)) [^.:\n]{0,80} :(?=\s)
    | (?:다음은|아래는) [^.:\n]{0,40} 요약 [^.:\n]{0,20} [.:\n]
    | (?:\#+\ *)? \**(?i:summary|요약)\** (?::\**|\n)
    )*""",
    re.VERBOSE,
)
# Asked for two sentences, a model may number them.
_LIST_MARK = re.compile(r"^ *(?:\d{1,2}[.)]|[-*•]) +", re.MULTILINE)
_REST_OF_WORD = re.compile(r"\w*(?=\s)")
_LONGEST_LOOP = 120
# Shorter runs are honest text: "very, very", "1,000,000,000".
_FEWEST_TURNS, _FEWEST_LOOP_CHARACTERS = 3, 24


def tidy(written: str) -> str:
    return _LIST_MARK.sub("", _OPENING.sub("", _THOUGHT.sub("", written), 1)).lstrip()


def before_loop(text: str, sentence_ends: list[int]) -> int | None:
    """If the text has begun to repeat itself, the length of what is not a repeat."""
    sentences = [
        text[start:end].strip().casefold() for start, end in zip([0, *sentence_ends], sentence_ends, strict=False)
    ]
    if sentences and sentences[-1] in sentences[:-1]:
        return sentence_ends[-2]
    for period in range(1, min(_LONGEST_LOOP, len(text) // _FEWEST_TURNS) + 1):
        turns = max(_FEWEST_TURNS, -(-_FEWEST_LOOP_CHARACTERS // period))
        if text.endswith(text[-period:] * turns):
            end = len(text) - period * (turns - 1)
            return word.end() if (word := _REST_OF_WORD.match(text, end, end + period)) else end
    return None
