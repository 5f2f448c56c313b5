"""Tells the stop that ends a sentence from the stop of an abbreviation, an initial or a number."""

import re

_CLOSERS = "\"'”’)\\]*」』"
#: Words that have a capital only where they begin a sentence.
OPENER = (
    r"(?:Th(?:e|is|ese|ose|ere|ey|at)|Its?|He|She|We|Our|Your?|However|In|An?|But|Despite|Each|Either|Neither|Both|All"
    r"|Any|Such|No|Nothing|If|As|For|Upon|Unless|Except|During|Notwithstanding|Please|When|What|THE|THIS) "
)

# A stop counts only once the next sentence has begun, which tells "3." in "3.5" from an end.
# Each run of stops is tried once, from its start, or a page of dots would take minutes.
_END = re.compile(
    rf"[.!?।؟](?<![.!?।؟].)[.!?।؟]*+[{_CLOSERS}]*+(?=\s*\n|\s+(?P<next>\S))"
    rf"|[。！？](?<![。！？].)[。！？]*+[{_CLOSERS}]*+(?=.|\n)"
)
# A stop after one of these is no end: a title, a reference or the number of a list item.
_NEVER_LAST = re.compile(
    r"(?:(?<![\w'’&.-])(?:Mr|Mrs|Ms|Mx|Dr|Prof|St|Mt|Gen|Gov|Sen|Rep|Rev|Lt|Col|Sgt|Capt|Hon|Messrs|Mme|Hr|Fr|Sra?"
    r"|MRS?|DR|Rs|Nos?|Nr|Art|Sec|Fig|Vol|Ref|Attn|approx|ca|cf|vs?|pp?|bzw|e\.g|i\.e|z\.B)|(?:^|\n|: )\s*\d+)\Z"
)
# After one of these it depends on what follows: "in the U.S. The company" has ended, "the U.S. Senate" has not.
_SOMETIMES_LAST = re.compile(
    r"(?<![\w'’&-])(?:(?i:Inc|Corp|Ltd|Co|Plc|Pty|Pte|Sdn|Bhd|Bros|Jr|Esq|Dept|Ave|Blvd|Rd|Ste|Bldg|etc|seq)|al"
    r"|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec|(?:[A-Za-z]{1,4}\.)+[A-Za-z])\Z"
)
_BEFORE_FIGURE = re.compile(r"\b(?:nos?|ext|tel|fax|ph|apt|para|sec|art|ex|ch|reg|abs|jan|feb|aug|sept?|oct|nov|dec)\Z")
_INITIAL = re.compile(r"(?<![\w'’&.-])[A-Z]\Z")
_LETTERED_PART = re.compile(r"(?i:Exhibit|Schedule|Annex|Appendix|Attachment) [A-Z]\Z")
# Korean "2024. 3. 5." and German "am 3. Oktober".
_DATE = re.compile(r"\d{4}\. ?\d{1,2}(?:\. ?\d{1,2})?\Z|\b(?:am|vom|zum|den|dem|der|bis|im) \d{1,2}\Z")
_YEAR_OF_DATE = re.compile(r"\d{4}\. ?\d{1,2}(?:\.|\Z)")
_CLAUSE = r"\d{1,2}(?: ?\.|(?:\.\d{1,2})+\.?) +[A-Z“\"]"
_NEW_SENTENCE = re.compile(rf"(?:\([a-z]{{1,4}}\) +|[A-Z]\. +)?{OPENER}|(?:Section )?{_CLAUSE}")
_FINISHED = re.compile(rf"[.!?।؟。！？][{_CLOSERS}]*\Z")


def sentence_ends(text: str) -> list[int]:
    """Return the offset just past each sentence that is known to be over, in text that may be still growing."""
    return [end.end() for end in _END.finditer(text) if _is_end(text, end)]


def looks_finished(text: str) -> bool:
    return bool(_FINISHED.search(text, max(0, len(text) - 8)))


def _is_end(text: str, end: re.Match[str]) -> bool:
    following = end["next"] or ""
    if following.islower() or following in (",", ";", ")"):
        return False
    if not end[0].startswith("."):
        return True
    # Text from a scan or a PDF often has a space before the stop, as in "INC ."
    before = text[max(0, end.start() - 16) : end.start()].removesuffix(" ")
    is_new = bool(following and _NEW_SENTENCE.match(text, end.start("next")))
    if _INITIAL.search(before):
        return bool(_LETTERED_PART.search(before)) or (is_new and before[-3:-2].isalpha())
    if _NEVER_LAST.search(before) or (following.isdigit() and not is_new and _BEFORE_FIGURE.search(before.lower())):
        return False
    if before[-1:].isdigit():
        return not _DATE.search(before) and (is_new or not _YEAR_OF_DATE.match(text, max(0, end.start() - 4)))
    return is_new or not (following and _SOMETIMES_LAST.search(before))
