"""Finds the numbers in digits, each with its word of scale, its currency sign and the marks that make it negative."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from worker.spans.currencies import codes_of, is_name, sign_ending_at, sign_starting_at
from worker.spans.locales import looks_english
from worker.spans.negatives import DASHES, UNCLEAR_SIGN, Polarity, polarity
from worker.spans.scales import Scale, of_money, of_number, scale_words

UNCLEAR_SCALE = "may stand for thousands, millions or more"
_UNCLEAR_SPACE = "has a space that may mark thousands or part two numbers"

_DIGITS = (
    r"\d{1,3}(?:,\d{2}){0,4}(?:,\d{3}){1,5}(?:\.\d{1,9})?"
    r"|\d{1,3}(?:\.\d{3}){1,5}(?:,\d{1,9})?"
    r"|\d{1,3}(?:['’]\d{2}){0,4}(?:['’\u202f\u2009]\d{3}){1,5}(?:[.,]\d{1,9})?"
    r"|\d{1,15}(?:[.,]\d{1,9})?|(?<!\w)\.\d{1,9}"
)
SMALL_UNITS = {"백": 2, "百": 2, "천": 3, "千": 3}
LARGE_UNITS = {"만": 4, "万": 4, "萬": 4, "억": 8, "億": 8, "亿": 8, "조": 12, "兆": 12}
UNIT = f"[{''.join(SMALL_UNITS | LARGE_UNITS)}]"
# 제5조 is "Article 5".
_IN_UNITS = rf"(?<!제)(?<!제 )(?:\d[\d,.]{{0,9}}{UNIT}{{1,2}} ?){{1,5}}(?:\d[\d,]{{0,4}}(?= ?[원円元]))?(?<! )"
_NUMBER, _SPACED_NUMBER = (
    re.compile(
        rf"(?<!\d)(?<!\d[.,/:€])(?:(?P<units>{_IN_UNITS})|(?P<digits>{digits})(?!\d|[.,:]\d)(?:[.,][-–—]{{1,2}}(?!\w))?)"
    )
    for digits in (_DIGITS, r"[1-9]\d{0,2}(?: \d{3}){1,5}(?:[.,]\d{1,3})?")
)
# Telephone numbers, codes and the rows of tables have groups of three digits too.
_IN_A_SERIES = re.compile(r"(?:[\d)] |[+#-]|(?i:\b(?:tel|phone|fax|no|nr|abn|acn|siren|box))\W{1,3})\Z")
_SERIES_GOES_ON = re.compile(r"[ /-]\d")
# Letters that are joined to a round sum, or a lone "B" or "T".
_MAYBE_SCALE = re.compile(
    r"(?<![.,]\d\d)(?!(?i:ea|each|only|off|per|p[ahmpw]|pcm|[cd]r)\b|[A-Z]{3}\b)[A-Za-z]{1,5}\b| [BT](?![\w&-])"
)
_RANGE = re.compile(r"(?<!\d{3})(?: ?[-–] ?| (?:to|and|or) )[^\w\s]?\d[\d.,]*")
# In right-to-left text, a mark of direction has become a second space.
# A minus or a bracket may stand between a figure and its currency: "£-5.00", "$ (5.00)", "5,00- €", "(5.00) EUR".
_GAP_BEFORE = re.compile(rf" {{0,2}}(?P<mark>[{DASHES}] ?|\(|)\Z")
_GAP_AFTER = re.compile(rf"(?P<mark>(?<=[.,]\d\d)[{DASHES})]|)(?: (?=\S)|  (?=[₪؀-ۿ])|(?<=[KMBT])  |)")
_OF = re.compile(r" (?:d['’]|d[ei] )")  # as in "3 millions d'euros" and "20 de lei"
_CENTS_AFTER_SIGN = re.compile(r"(?<=\d€)\d\d\b")
_NEXT_NUMBER = re.compile(r"( ?)\d+([.,]\d)?")
_SHAPE_OF_A_SUM = re.compile(r"\d[.,'’ ]\d\d")
_CRORE = re.compile(r"(?:₹|Rs\.?|INR) ?[\d,]+(?:\.\d|(?<!,\d{3})\.\d\d)? ?cr", re.IGNORECASE)
CENTS = re.compile(r"[.,](?:\d\d|[-–—]+)\Z")


@dataclass(frozen=True)
class Figure:
    """A number as it is written, with its currency sign and any marks that make it negative."""

    start: int
    end: int
    number: re.Match[str]
    scale: Scale | None
    is_negative: bool
    doubt: str | None
    sign: str  # of its currency
    is_sign_last: bool
    cents: int  # as in 12€50

    @property
    def written(self) -> str:
        """The number and its word of scale."""
        return self.number.string[self.number.start() : self.scale.end if self.scale else self.number.end()]


@dataclass(frozen=True)
class _Sign:
    """A currency's sign, code or name, and its place with all that parts it from the number."""

    start: int
    end: int
    written: str
    mark: str


def find_figures(text: str) -> Iterator[Figure]:
    is_english = looks_english(text)
    offset = last_end = 0
    while number := _NUMBER.search(text, offset):
        prefix = _sign_before(text, last_end, number.start())
        spaced = _SPACED_NUMBER.match(text, number.start()) if number["digits"] else None
        figure = _spaced_figure(spaced, prefix, is_english) if spaced else None
        figure = figure or _figure(number, prefix, is_english)
        offset = figure.number.end() if figure else number.end()
        if figure:
            yield figure
            last_end = offset = figure.end if figure.is_sign_last and not figure.is_negative else offset


def _spaced_figure(number: re.Match[str], prefix: _Sign | None, is_english: bool) -> Figure | None:
    """Return the figure, if its spaces mark thousands. In "2 100.00" the space parts a count from a price."""
    figure, text, digits = _figure(number, prefix, is_english), number.string, number["digits"]
    is_like_a_count_and_price = "." in digits and digits.count(" ") == 1
    if figure and figure.is_sign_last and is_like_a_count_and_price:
        return replace(figure, doubt=figure.doubt or _UNCLEAR_SPACE)
    if not figure or figure.sign or re.search(r",\d\d?\Z", digits):
        return figure
    if _IN_A_SERIES.search(text, max(0, figure.start - 9), figure.start) or _SERIES_GOES_ON.match(text, number.end()):
        return None
    if "," in digits or is_like_a_count_and_price:
        return None
    return figure if digits.endswith("00") else replace(figure, doubt=figure.doubt or _UNCLEAR_SPACE)


def _figure(number: re.Match[str], prefix: _Sign | None, is_english: bool) -> Figure | None:
    text = number.string
    scale = _scale(number, prefix, is_english)
    start, end = number.start(), scale.end if scale else number.end()
    if prefix and prefix.mark == "(" and not _is_bracketed_sum(text, prefix, end):
        prefix = None
    suffix = None if prefix else _sign_after(text, end)
    if suffix and (_belongs_to_next(number, suffix) or (suffix.mark == ")" and text[start - 1 : start] != "(")):
        suffix = None
    cents = _CENTS_AFTER_SIGN.match(text, suffix.end) if suffix else None
    start, end = prefix.start if prefix else start, cents.end() if cents else suffix.end if suffix else end
    if start and text[start - 1].isascii() and text[start - 1].isalpha():
        return None
    beside = prefix or suffix
    sign, mark = (beside.written, beside.mark) if beside else ("", "")
    if mark:
        # In "Price in EUR - 5.00" the dash may only separate.
        is_unclear = mark.endswith(" ") and sign.isalpha() and (start, end) != (0, len(text))
        marked = Polarity(start - (mark == ")"), end + (mark == "("), True, is_unclear)
    else:
        marked = polarity(text, start, end, bool(sign or _SHAPE_OF_A_SUM.search(number[0])))
    if _CRORE.fullmatch(text, start, marked.end):  # beside rupees, "Cr" is also ten million
        marked = replace(marked, is_unclear=True)
    doubt = UNCLEAR_SCALE if _has_unclear_scale(number, scale, bool(prefix)) else None
    doubt = UNCLEAR_SIGN if marked.is_unclear else doubt
    hundredths = int(cents[0]) if cents else 0
    return Figure(marked.start, marked.end, number, scale, marked.is_negative, doubt, sign, bool(suffix), hundredths)


def _sign_before(text: str, earliest: int, start: int) -> _Sign | None:
    gap = _GAP_BEFORE.search(text, max(0, start - 4), start)
    if not gap or (gap[0].startswith("  ") and text[gap.start() - 1 : gap.start()].isascii()):
        return None
    sign = sign_ending_at(text, gap.start())
    if not sign or gap.start() - len(sign) < earliest:
        return None
    return _Sign(gap.start() - len(sign), start, sign, gap["mark"])


def _sign_after(text: str, end: int) -> _Sign | None:
    if (gap := _GAP_AFTER.match(text, end)) and (sign := sign_starting_at(text, gap.end())):
        return _Sign(end, gap.end() + len(sign), sign, gap["mark"])
    if (of := _OF.match(text, end)) and (sign := sign_starting_at(text, of.end())):
        return _Sign(end, of.end() + len(sign), sign, "") if is_name(sign) or text[end - 1].isalpha() else None
    return None


def _scale(number: re.Match[str], prefix: _Sign | None, is_english: bool) -> Scale | None:
    """Return the word after the digits, if it is more likely a multiplier than anything else."""
    text = number.string
    for word in scale_words(text, number.end()) if number[0] == number["digits"] else ():
        sign = prefix or _sign_after(text, word.end)
        if sign and not (prefix and word.word.endswith(".")):
            scale = of_money(word, codes_of(sign.written), not prefix, is_english)
            if scale and _multiplies(number, scale, codes_of(sign.written)):
                return scale
        # A final stop may be the sentence's, and "5 m/s" is a speed.
        elif not (word.word.endswith(".") or text.startswith("/", word.end)) and (scale := of_number(word, is_english)):
            return scale
    return None


def _multiplies(number: re.Match[str], scale: Scale, codes: set[str]) -> bool:
    word = scale.word.lower()
    if word == "cr":  # on a statement, "Rs 500.00 Cr" and "Rs 500 CR" are credits
        return "INR" in codes and scale.word != "CR" and not re.search(r"\.00\Z|,\d{3}\.\d\d", number[0])
    if word == "l":
        return "INR" in codes
    is_joined = scale.end == number.end() + len(word)
    return (
        word not in ("b", "t")
        or is_joined
        or bool(codes & {"TRY", "IDR", "VND", "DKK"} and not CENTS.search(number[0]))
    )


def _has_unclear_scale(number: re.Match[str], scale: Scale | None, is_sign_first: bool) -> bool:
    """Return whether a sum may have a multiplier other than the one that was read."""
    text, end = number.string, number.end()
    if scale:
        # "Cr" is also a credit, and a receipt prints a tax code in "$4.99T".
        word = scale.word.lower()
        return scale.is_unclear or word == "cr" or (word in ("b", "t", "l") and bool(CENTS.search(number[0])))
    if not (is_sign_first and number["digits"]):
        return False
    upper = _RANGE.match(text, end)  # as in "$5 to $10 million"
    words = scale_words(text, upper.end()) if upper else ()
    return bool(_MAYBE_SCALE.match(text, end)) or any(of_money(word, {"USD"}, False, True) for word in words)


def _is_bracketed_sum(text: str, prefix: _Sign, end: int) -> bool:
    """Tell "$(500)" and "USD (500.00)" from "five hundred dollars (500)" and the footnote in "EUR (1)"."""
    sign = prefix.written
    is_code = sign.isupper() and len(sign) <= 3 and _SHAPE_OF_A_SUM.search(text, prefix.end, end)
    return text.startswith(")", end) and bool(is_code or not (sign.isalpha() or is_name(sign)))


def _belongs_to_next(number: re.Match[str], sign: _Sign) -> bool:
    """Return whether the currency sign is the next number's, as in "2 £5" but not in "5 € 2 pieces"."""
    following = _NEXT_NUMBER.match(number.string, sign.end)
    if following and sign.mark:  # a range, as in "5.00-£10.00"
        return True
    if not following or number.string[sign.start] != " " or not sign_ending_at(number.string, sign.end):
        return False
    is_count = number[0].replace(" ", "").isdigit()
    return not following[1] or (bool(following[2] or sign.written in ("£", "RM")) and is_count)
