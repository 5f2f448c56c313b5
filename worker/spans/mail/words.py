"""Trims a message to its writer's words, without the greeting, signature, disclaimer and stubs of attachments."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from worker.spans.passages import Passage
from worker.spans.sentences import looks_finished

_SIGNATURE_LINES = 14
_LONGEST_STUBS = 400  # characters at the end of a line

_STUB = r"<<[^<>]{1,200}>>|<Embedded [^<>]{1,60}>|\(See attached file: [^()]{1,200}\)|\[(?:cid|image):[^\[\]]{1,200}\]"
_NOISE = re.compile(
    rf"(?i)(?:(?:{_STUB}|- [^<]{{1,100}}\.(?:docx?|xlsx?|pptx?|pdf|dat|html?|vcf|jpe?g|gif|zip|txt|rtf|wpd))\s*+)++"
    r"|[-_=*~ ]++|\**(?:confidentiality notice|disclaimer)[*:]*|please respond to [^\s@]++@\S++"
    r"|(?:sent from|get|von meinem|envoyé de|enviado|inviato da|verzonden|verstuurd|skickat|sendt|wysłane|отправлено"
    r"|发自|나의|(?=iphone(?:から|에서)))[\w ]{0,14}(?:iphone|ipad|android|blackberry|galaxy|samsung|outlook for)"
    r"[\w ]{0,20}\.?"
)
_LAST_STUBS = re.compile(rf"(?: *+(?:{_STUB})){{1,9}}\Z")
_SECRET = re.compile(r"(?i)confiden[tcz]|privileg|vertro?u|vertraul|riservat|fortrolig|poufn|конфиденц|機密|保密|기밀")
_MISDELIVERED = re.compile(
    r"(?i)intended (?:recipient|solely|only)|(?:mail|message|communication|transmission|this|it) in error|irrtümlich"
    r"|par erreur|por error|per errore|por engano|abusievelijk|niet voor u|av misstag|ved en fe[ji]l|omyłkow|по ошибке"
    r"|誤って|误收|잘못 (?:전송|수신)"
)
_THE_MAIL = re.compile(r"(?i)\b(?:e-?mail|mess?ag|mensa|information|communication|transmission|nachricht|bericht)")
_DISCLAIMER_START = re.compile(
    r"(?i)confidentiality|disclaimer|notice|(?:this|the|diese|ce|cet|cette|est[ae]|quest[ao]|dit|deze|de[nt]{2}[ae]) "
    r"(?:e-?mail|mess?ag|mensa|information|communication|contents|electronic|transmission|nachricht|cou?rr|bericht)"
)
_GREETING = re.compile(
    r"(?i)(?:hi|hello|hey|dear|good (?:morning|afternoon|evening)|hallo|lieber?|sehr geehrter?|guten tag|bonjour"
    r"|ch[eè]re?|hola|estimad[oa]|ciao|gentile|olá|prezad[oa]|beste|hoi|hej|hei|cześć|dzień dobry|привет"
    r"|здравствуйте|你好|您好|안녕하세요)\b(?: (?:all|team|everyone|there|zusammen)\b)?"
)
_CLOSING = re.compile(
    r"(?i)(?:(?:(?:many|best|kind|warm|with|very|yours|all the) ){0,2}(?:thanks?(?:[ -]you| again)?|thx|regards|rgds"
    r"|wishes|best|cheers|sincerely(?: yours)?|truly|faithfully)|(?:\w+ ){0,2}(?:grüßen?|gruß|cordialement|saludos?"
    r"|saluti|groet(?:en)?|hälsningar|hilsen)|danke|merci|gracias|grazie|atentamente|atenciosamente|obrigad[oa]|mvh"
    r"|pozdrawiam|с уважением|спасибо|よろしくお願い(?:いた)?します|谢谢|감사합니다)\b[,.!。]*+"
)
_CONTACT = re.compile(r"(?i)@|www\.|https?:|\d{3}[ .-]\d{4}\b|\+\d\d|\b(?:tel|fax|phone)\b|\bx\d{4}")
_POSTSCRIPT = re.compile(r"(?i)p\.? ?s\b")


@dataclass(frozen=True, slots=True)
class Line:
    """A line without its quote marks and outer spaces."""

    text: str
    start: int
    end: int
    depth: int


def is_name(words: str) -> bool:
    parts = words.lstrip("-–~ ").split()
    is_short = 0 < len(parts) <= 4 and len(words) <= (40 if words.isascii() or len(parts) > 1 else 12)
    names = (part for part in parts if part not in ("and", "&", "van", "von", "de", "der"))
    return is_short and all(re.fullmatch(r"[^\W\d][\w.,'’-]*", name) and not name[0].islower() for name in names)


def own_words(stretches: list[list[Line]], author: Passage | None) -> Iterator[range]:
    """Yield the runs of lines that are left of a message without all that surrounds its words."""
    kept = [line for stretch in stretches for line in _without_boilerplate(stretch)]
    postscript = next((number for number, line in enumerate(kept) if _POSTSCRIPT.match(line.text)), len(kept))
    first = int(bool(kept) and _is_greeting(kept[0].text))
    wanted = set(kept[first : _sign_off(kept[:postscript], first, author)] + kept[postscript:] or kept)
    for stretch in stretches:
        for is_wanted, run in groupby((line for line in stretch if line.text), wanted.__contains__):
            if is_wanted:
                lines = list(run)
                stubs = _LAST_STUBS.search(lines[-1].text[-_LONGEST_STUBS:])
                yield range(lines[0].start, lines[-1].end - (len(stubs[0]) if stubs else 0))


def _without_boilerplate(stretch: list[Line]) -> Iterator[Line]:
    """Yield the lines that are no rule, attachment stub or disclaimer, nor in a signature below "--"."""
    marks = (number for number, line in enumerate(stretch) if line.text == "--")
    end = next((n for n in marks if len(stretch) - n <= _SIGNATURE_LINES and is_card(stretch[n + 1 : n + 2])), None)
    has_words = is_in_footer = False
    for is_text, run in groupby(stretch[:end], lambda line: bool(line.text) and not _NOISE.fullmatch(line.text)):
        lines = list(run) if is_text else []
        paragraph = " ".join(line.text for line in lines)
        if _SECRET.search(paragraph) and _MISDELIVERED.search(paragraph):
            starts = (number for number, line in enumerate(lines) if _DISCLAIMER_START.match(line.text))
            # Someone who writes in the first person has something to say about a mistake.
            lines = lines[: next(starts, None if re.search(r"\bI\b", paragraph) else 0)]
            is_in_footer = has_words
        elif is_in_footer and _THE_MAIL.search(paragraph):
            continue  # A disclaimer may go on for several paragraphs.
        has_words = has_words or bool(lines)
        yield from lines


def _is_greeting(line: str) -> bool:
    if hello := _GREETING.match(line):
        rest = line[hello.end() :].strip(" ,:!-")
        return not rest or (is_name(rest) and not rest.endswith("."))
    return line.endswith((",", "-", "様", "님,")) and is_name(line.rstrip(" ,-"))


def is_card(lines: list[Line]) -> bool:
    """Return whether the lines could be those of a business card, which has no sentences."""
    return all(
        len(line.text) <= 120 and sum(word.isalpha() and word.islower() for word in line.text.split()) < 4
        for line in lines
    )


def _sign_off(lines: list[Line], first: int, author: Passage | None) -> int:
    """Return the number of the line at which the closing words or the writer's name and card begin."""
    names = re.findall(r"\w{3,}", author.text.lower()) if author else []
    for number in range(max(first + 1, len(lines) - _SIGNATURE_LINES), len(lines)):
        before, line, card = lines[number - 1], lines[number].text, lines[number + 1 :]
        if not is_card(card) or before.text.endswith(":"):
            continue
        if closing := _CLOSING.match(line):
            name = line[closing.end() :].strip() or (card[0].text if card else "")
            if is_name(name) or len(name) < 4:
                return number
        is_apart = lines[number].start - before.end > 1 + 2 * before.depth or looks_finished(before.text)
        if is_apart and is_name(line) and not (looks_finished(line) and len(line.split()[-1]) > 2):
            is_author = any(name in names for name in re.findall(r"\w+", line.lower()))
            if (is_author and len(card) < 3) or not card or any(_CONTACT.search(below.text) for below in card):
                return number
    return len(lines)
