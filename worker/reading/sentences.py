"""Where sentences end in text that is still being written."""

import re

_CLOSERS = "\"'”’)\\]*」』"
# A stop counts only once the next sentence has begun, which tells "3." in "3.5" from an end.
_END = re.compile(rf"[.!?।؟]+[{_CLOSERS}]*(?=\s*\n|\s+(?P<next>\S))|[。！？]+[{_CLOSERS}]*(?=[^{_CLOSERS}])")
# Stops that usually have more of the sentence after them, even before a capital or a digit.
_ABBREVIATION = re.compile(
    r"(?:(?<![\w'’&-])(?:Mr|Mrs|Ms|Mx|Dr|Prof|St|Mt|Gen|Gov|Sen|Rep|Rev|Lt|Col|Sgt|Capt|Hon|Messrs|Mme|Hr|Fr|Sr|Sra"
    r"|Nos?|Nr|Art|Sec|Fig|Vol|Ref|Jan|Feb|Aug|Sept?|Oct|Nov|Dec|approx|ca|cf|vs?|pp?|al|bzw|e\.g|i\.e"
    r"|[A-Z]|(?:[A-Za-z]\.)+[A-Z])"
    r"|(?:^|\n|: )\s*\d+)\Z"  # or the number of a list item
)
_SENTENCE_OPENER = re.compile(r"(?:The|This|These|It|Its|He|She|They|However|In|An?|But|Despite) ")
_FINISHED = re.compile(rf"[.!?।؟。！？][{_CLOSERS}]*\Z")


def sentence_ends(text: str) -> list[int]:
    """The offset just past each sentence that is known to be over."""
    return [end.end() for end in _END.finditer(text) if _is_end(text, end)]


def looks_finished(text: str) -> bool:
    return bool(_FINISHED.search(text))


def _is_end(text: str, end: re.Match[str]) -> bool:
    if not end[0].startswith("."):
        return not (end["next"] or "").islower()
    if (end["next"] or "").islower():
        return False
    abbreviation = _ABBREVIATION.search(text, max(0, end.start() - 12), end.start())
    if not abbreviation:
        return True
    # "... in the U.S. The company" has ended; "the U.S. Senate" has not.
    return "." in abbreviation[0] and (end["next"] is None or bool(_SENTENCE_OPENER.match(text, end.start("next"))))
