"""Where sentences end in text that is still being written."""

import re

_CLOSERS = "\"'”’)\\]*」』"
# A stop counts only once the next sentence has begun, which tells "3." in "3.5" from an end.
# Each run of stops is tried once, from its start, or a page of dots would take minutes.
_END = re.compile(
    rf"(?<![.!?।؟])[.!?।؟]++[{_CLOSERS}]*+(?=\s*\n|\s+(?P<next>\S))|(?<![。！？])[。！？]++[{_CLOSERS}]*+(?=.|\n)"
)
# A stop after one of these is no end: a title, a reference, an initial or the number of a list item.
_NEVER_LAST = re.compile(
    r"(?:(?<![\w'’&.-])(?:Mr|Mrs|Ms|Mx|Dr|Prof|St|Mt|Gen|Gov|Sen|Rep|Rev|Lt|Col|Sgt|Capt|Hon|Messrs|Mme|Hr|Fr|Sra?"
    r"|Rs|Nos?|Nr|Art|Sec|Fig|Vol|Ref|approx|ca|cf|vs?|pp?|bzw|e\.g|i\.e|z\.B|[A-Z])|(?:^|\n|: )\s*\d+)\Z"
)
# After one of these it depends on what follows: "in the U.S. The company" has ended, "the U.S. Senate" has not.
_SOMETIMES_LAST = re.compile(
    r"(?<![\w'’&-])(?:Inc|Corp|Ltd|Co|Plc|Bros|Jr|Dept|Ave|etc|al|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec"
    r"|(?:[A-Za-z]+\.)+[A-Za-z])\Z"
)
# Korean "2024. 3. 5." and German "am 3. Oktober".
_DATE = re.compile(r"\d{4}\. ?\d{1,2}(?:\. ?\d{1,2})?\Z|\b(?:am|vom|zum|den|dem|der|bis|im) \d{1,2}\Z")
_YEAR_OF_DATE = re.compile(r"\d{4}\. ?\d{1,2}(?:\.|\Z)")
_SENTENCE_OPENER = re.compile(r"(?:The|This|These|It|Its|He|She|They|However|In|An?|But|Despite) ")
_FINISHED = re.compile(rf"[.!?।؟。！？][{_CLOSERS}]*\Z")


def sentence_ends(text: str) -> list[int]:
    """The offset just past each sentence that is known to be over."""
    return [end.end() for end in _END.finditer(text) if _is_end(text, end)]


def looks_finished(text: str) -> bool:
    return bool(_FINISHED.search(text))


def _is_end(text: str, end: re.Match[str]) -> bool:
    following = end["next"] or ""
    if following.islower():
        return False
    if not end[0].startswith("."):
        return True
    if following.isdigit() and text.endswith(" no", 0, end.start()):
        return False
    before = (text, max(0, end.start() - 14), end.start())
    if _NEVER_LAST.search(*before) or _DATE.search(*before) or _YEAR_OF_DATE.match(text, max(0, end.start() - 4)):
        return False
    if following and _SOMETIMES_LAST.search(*before):
        return bool(_SENTENCE_OPENER.match(text, end.start("next")))
    return True
