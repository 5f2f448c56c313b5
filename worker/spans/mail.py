"""Tells the parts of a mail apart: who wrote which words, and what is only a header, a signature or a disclaimer."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby, pairwise

from worker.spans.passages import Passage, looks_finished

_FEWEST_LETTERS = 40  # of new words that can tell what a mail is about
_LONGEST_INTRODUCTION = 400  # characters; it bounds the patterns that try every split of a line
_MOST_FIELDS = 30
_LETTERHEAD_LINES = 12
_SIGNATURE_LINES = 14

_LABELS = {
    "from": "from|von|de|da|van|från|fra|od|от|от кого|差出人|送信者|发件人|寄件者|보낸사람",
    "to": "to|an|à|a|pour|para|aan|till|til|do|кому|宛先|收件人|收件者|받는사람",
    "cc": "cc|kopie|copie|kopia|kopi|dw|копия|抄送|副本|참조",
    "date": "date|sent|datum|gesendet|envoyé|fecha|enviado|enviado el|enviada em|data|inviato|verzonden|skickat|sendt"
    "|dato|wysłano|дата|отправлено|日付|日時|送信日時|日期|时间|发送时间|寄件日期|날짜|보낸날짜",
    "subject": "subject|re|betreff|objet|sujet|asunto|oggetto|assunto|onderwerp|ämne|emne|temat|тема|件名|主题|主旨"
    "|제목",
}
_ROLES = {label.replace(" ", ""): role for role, labels in _LABELS.items() for label in labels.split("|")}
_ROUTING = re.compile(r"(?:x|content)-[\w-]+|received|return-path|message-id|mime-version|reply-to|sen(?:der|tby)|bcc")
_FIELD = re.compile(r"\*?([^\W\d][\w -]{0,26})[:：](?!//)\*?\s*(?:\| )?")  # Thunderbird sets fields in a table.
_SECOND_COLUMN = re.compile(r"(?<=   )(To|cc|Subject):\s*")  # Notes may print the sender to the left of these.
_REPLY_MARKS = re.compile(
    r"(?i)(?:(?:re|fwd?|aw|wg|tr|rv|res|enc|r|i|sv|vs|vb|antw|odp|pd|отв|回复|答复|转发|返信|転送|회신|답장|전달)"
    r"(?:\[\d+\])? ?[:：]\s*)*+"
)
_QUOTE_MARKS = re.compile(r"(?m)^(?!>From )(?:[ \t]{0,4}>)++")
_ADDRESS = re.compile(r"(?<![\w.+'-])\w[\w.+'-]*+@[\w-]++(?:\.[\w-]++)+")
_TIME = re.compile(
    r"(?<![\d.])\d\d?[:h.]\d\d(?::\d\d)?(?![.]?\d)(?:\s(?i:[ap]\.?\s?m\b\.?|uhr\b))?(?:\s(?:[A-Z]{1,3}T\b|UTC))?"
    r"(?:\s?[+-]\d\d:?\d\d)?"
)
_DATE = re.compile(r"(?<!\d)(?:\d{1,4}[/.-]\d\d?[/.-]\d{2,4}|(?:19|20)\d\d)(?!\d)")
_SEPARATOR = re.compile(
    r"(?i)-{2,}+ ?forwarded by [^\n]*?(?:\n[^\n]*?)?--+|begin forwarded message:"
    r"|-{2,}+ ?(?=[\w ]{0,30}(?:mess?a|mensa|mail|nachricht|bericht|meddel|melding|wiadomo|сообщ|邮件|メッセージ|메))"
    r"(?=[\w ]{0,30}(?:origin|forward|urspr|weiterg|transf|reenv|inoltr|encamin|oorspr|doorg|vi[dg][ae]re|op+rin|orygin"
    r"|przekaz|исходн|пересыл|原始|转发|元の|転送|원본|전달))[\w ]++--+"
)
_NOTES_SENDER = re.compile(
    r"(?:From:\s*+)?(?P<sender>\S[^\n]*?)(?:\s++Sent by:[^\n]*+)?\s++(?:(?:on|-)\s++)?[\d/.-]{8,10}\s++\d\d?:\d\d"
    r"(?::\d\d)?(?:\s++[AP]M)?(?: [A-Z]{3,4}\b)?(?:\s++(?:Sent by:|Phone No:|Please respond to)[^\n]*+)*+"
    r"\s++(?=(?:To|An|Pour|Para) ?:)"
)
_WROTE = re.compile(
    r"(?i)\b(?:wrote|writes|schrieb|a\sécrit|escribió|ha\sscritto|escreveu|schreef|skrev|napisał(?:\(a\)|a)?|pisze"
    r"|пишет|(?:на)?писал(?:\(а\)|а)?|heeft|het\svolgende)(?!\w)|写道|寫道|のメール|(?:さん)?[はが]書きました|님이\s작성"
)
_ON_BEHALF = re.compile(r"(?i)\b(?:on behalf of|im auftrag von|de la part de|en nombre de|per conto di|em nome de) ")
_NAME = re.compile(r"""[\s,*"']*+(?P<name>(?:[^\s"<>\[(@/;:*]++(?:\s{1,2}+(?!\s)|\n *+)?)++)""")
_NOBODY = ("you", "i", "he", "she", "they", "we", "du", "sie", "vous")
_ANSWERED_WITHIN = re.compile(
    r"(?i)\b(?:(?:my|see) (?:answers|comments|responses|replies)|answered) (?:\w+ ){0,2}(?:below|in-?line|in red)"
    r"|\b(?:answers|comments|responses) (?:are )?(?:in-?line|in (?:red|blue|bold|caps))\b"
)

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


@dataclass(frozen=True)
class Message:
    """One person's words in a mail: the new text, or a mail that it quotes or forwards."""

    author: Passage | None  # the display name, else the address; None unless it is known for sure
    subject: Passage | None  # without "Re:" and the like
    words: tuple[range, ...]


@dataclass(frozen=True, slots=True)
class _Line:
    """A line without its quote marks and outer spaces."""

    text: str
    start: int
    end: int
    depth: int


@dataclass
class _Part:
    """A message while it is being read. It opens with a header, whose lines end before the line `body`."""

    body: int = 0
    author: Passage | None = None
    subject: Passage | None = None
    proves_mail: bool = False
    is_attribution: bool = False
    stretches: list[list[_Line]] = field(default_factory=list)


def messages(text: str) -> list[Message]:
    """Return a mail's messages, the newest first. A text that shows no sign of being a mail gives none."""
    return _Thread(text).read()[1]


def new_text(text: str) -> str:
    """Return a mail's top headers and new words, and earlier words if those are too few. Other text is unchanged."""
    headers, found = _Thread(text).read()
    pieces: list[str] = []
    letters = 0
    for message in found:
        words = [text[span.start : span.stop] for span in message.words]
        pieces += words
        # A Chinese, Japanese or Korean character says as much as three letters.
        letters += sum(3 if letter >= "\u3040" else 1 for letter in "".join(words) if letter.isalpha())
        if letters >= _FEWEST_LETTERS:
            break
    return "\n\n".join(filter(None, [headers, *pieces])) or text


class _Thread:
    """Finds the headers in a text, and gives each other line to the message that holds its depth of quoting."""

    def __init__(self, text: str) -> None:
        self.text = text
        # With spaces for its quote marks, a quoted header reads like any other and keeps its offsets.
        self.bare = _QUOTE_MARKS.sub(lambda marks: " " * len(marks[0]), text)
        self.lines: list[_Line] = []
        offset = 0
        for line in self.bare.split("\n"):
            start, words = offset + len(line) - len(line.lstrip()), line.strip()
            self.lines.append(_Line(words, start, start + len(words), text.count(">", offset, start)))
            offset += len(line) + 1

    def read(self) -> tuple[str, list[Message]]:
        """Return the top headers as they are written, and the messages."""
        top = self._top()
        parts, owners, last_owner, number = [top], {0: top}, None, top.body
        while number < len(self.lines):
            line = self.lines[number]
            if line.text and (part := self._header(number)):
                depth = self._place(part, number, owners)
                owners = {outer: owner for outer, owner in owners.items() if outer < depth} | {depth: part}
                parts.append(part)
                last_owner, number = None, part.body
                continue
            depth = self._depth(number)
            if line.text and depth not in owners:
                parts.append(owners.setdefault(depth, _Part()))
            if line.text and owners[depth] is not last_owner:
                last_owner = owners[depth]
                last_owner.stretches.append([])
            if last_owner:
                last_owner.stretches[-1].append(line)
            number += 1
        if not any(part.proves_mail for part in parts):
            return "", []
        for newer, older in pairwise(parts):
            # Answers typed into an unmarked quote differ from it only by their colour, which is lost.
            is_unmarked = len({part.stretches[0][0].depth if part.stretches else -1 for part in (newer, older)}) == 1
            if is_unmarked and _ANSWERED_WITHIN.search(" ".join(line.text for line in chain(*newer.stretches))):
                older.author = None
        headers = self.text[: self.lines[top.body - 1].end] if top.body else ""
        found = [Message(part.author, part.subject, tuple(_words(part))) for part in parts]
        return headers, found[:1] + [message for message in found[1:] if message.author or message.words]

    def _place(self, part: _Part, number: int, owners: dict[int, _Part]) -> int:
        """Return the depth of the words below a header, and forget its author if they could be another's."""
        depth = self.lines[number if part.is_attribution else part.body - 1].depth
        if self._line(self._next(part.body)).depth <= depth:
            return depth
        # "On ... wrote:" stands outside the quote that it introduces, but Apple Mail puts it inside. Below other
        # headers, the marks may be on the writer's words or on a quote that the writer begins with.
        if not part.is_attribution or depth not in owners:
            part.author = None
        return depth + part.is_attribution

    def _line(self, number: int) -> _Line:
        return self.lines[number] if 0 <= number < len(self.lines) else _Line("", len(self.text), len(self.text), 0)

    def _next(self, number: int) -> int:
        """Return the number of the first line with words, from this one on."""
        while number < len(self.lines) and not self.lines[number].text:
            number += 1
        return number

    def _line_after(self, number: int, offset: int) -> int:
        while number < len(self.lines) and self.lines[number].start < offset:
            number += 1
        return number

    def _depth(self, number: int) -> int:
        """Return a line's depth. A quoted line that was wrapped again leaves its last words without the marks."""
        before, line, after = (self._line(number + step) for step in (-1, 0, 1))
        was_cut = len(before.text) >= 55 and len(before.text) + len(line.text.partition(" ")[0]) >= 68
        runs_on = line.text[:1].islower() or (after.depth == before.depth and len(line.text) < 25)
        return max(before.depth, line.depth) if was_cut and runs_on and not looks_finished(before.text) else line.depth

    def _top(self) -> _Part:
        """Read the text's own header. Only a memo's, which tells no time of day, may stand below a letterhead."""
        first = number = self._next(0)
        for _ in range(_LETTERHEAD_LINES):
            line = self._line(number)
            if line.depth or _SEPARATOR.match(line.text[:_LONGEST_INTRODUCTION]) or self._notes_header(number):
                break
            if part := self._block(number, is_expected=True):
                is_memo = part.subject and not _TIME.search(self.text, 0, self._line(part.body).start)
                return part if number == first or is_memo else _Part()
            if looks_finished(line.text) and not _is_name(line.text):
                break
            number = self._next(number + 1)
        return _Part()

    def _header(self, number: int) -> _Part | None:
        line = self.lines[number]
        if separator := _SEPARATOR.match(self.bare, line.start, line.start + _LONGEST_INTRODUCTION):
            body = self._line_after(number, separator.end())
            below = self._next(body)
            if part := self._notes_header(below) or self._block(below, is_expected=True):
                return part
            for _ in range(2):  # Notes may put a logo and the name of a department first.
                is_caption = _is_card([self._line(below)]) and not self._line(below).text.startswith("--")
                below = self._next(below + 1) if is_caption else below
                if part := self._notes_header(below):
                    return part
            return _Part(body, proves_mail=True)
        return self._notes_header(number) or self._block(number) or self._attribution(number)

    def _notes_header(self, number: int) -> _Part | None:
        """Read a header of Lotus Notes, which gives the sender and the time without labels."""
        start = self._line(number).start
        is_dated = any(":" in line.text and _DATE.search(line.text[-40:]) for line in self.lines[number : number + 3])
        found = is_dated and _NOTES_SENDER.match(self.bare, start, start + _LONGEST_INTRODUCTION)
        if not found or found["sender"].endswith(":"):
            return None
        body, values, _ = self._fields(self._line_after(number, found.end()))
        if not values.keys() & {"cc", "subject"}:
            return None
        # A colon in the name shows that the header was set in columns, which have run together.
        author = None if re.search(r"(?<!mailto):", found["sender"]) else self._author(*found.span("sender"))
        return _Part(body, author, self._subject(values.get("subject")), True)

    def _block(self, number: int, is_expected: bool = False) -> _Part | None:
        """Read a run of "Label: value" lines. An invoice has those too, but neither a subject nor a time of day."""
        body, values, fields = self._fields(number)
        if len(fields) < 2:
            return None
        sender, date = values.get("from"), values.get("date")
        author = self._author(sender.start, sender.end) if sender else None
        is_timed = bool(date and _is_moment(date.text))
        addresses = sum("@" in values[role].text for role in values.keys() & {"from", "to"})
        if "subject" in values:
            is_header = (sender and (is_expected or is_timed)) or addresses or {"to", "cc"} <= values.keys()
            return _Part(body, author, self._subject(values["subject"]), True) if is_header else None
        if is_expected and sender and len(fields) == len(values) and (is_timed or (addresses == 2 and not date)):
            return _Part(body, author, None, True)
        if len(fields) < 4 or not _is_moment(fields[1].text):
            return None
        # In any language, Outlook and Gmail give the sender first and the time second.
        has_sender = bool(_ADDRESS.search(fields[0].text)) and fields[0].text.endswith((">", "]"))
        has_recipient = any("@" in value.text for value in fields[2:4])
        is_ruled = any(self._line(number - up).text.startswith(("____", "----")) for up in (1, 2))
        if has_sender and (has_recipient or is_ruled):
            return _Part(body, self._author(fields[0].start, fields[0].end), None, has_recipient)
        return _Part(body) if is_ruled and _is_name(fields[0].text) and len(fields) <= 5 and not date else None

    def _label(self, number: int) -> tuple[str | None, int]:
        """Return the role of a line's label, which is "" for an unknown one, and the offset of its value."""
        line = self._line(number)
        if found := _FIELD.match(line.text) or _SECOND_COLUMN.search(line.text):
            label = found[1].lower().replace(" ", "")
            return "routing" if _ROUTING.fullmatch(label) else _ROLES.get(label, ""), line.start + found.end()
        return None, line.start

    def _fields(self, first: int) -> tuple[int, dict[str, Passage], list[Passage]]:
        """Return the line after a run of fields, the values of the known ones by role, and all the values."""
        values: dict[str, Passage] = {}
        fields: list[Passage] = []
        body = number = first
        while len(fields) < _MOST_FIELDS:
            role, start = self._label(number)
            if role is None or role in values or self.lines[number].depth != self.lines[first].depth:
                break
            if number > body and (not role or (role == "from" and self._label(number + 1)[0])):
                break  # After a blank line, this is the body or the next header.
            if not role and number == first and not _is_moment(self._line(number + 1).text):
                break  # Unknown labels begin a header only as a sender and a time.
            if not role and "subject" in values and not (self._label(number + 1)[0] or _is_card([self.lines[number]])):
                break
            body = self._field_end(number, role)
            fields.append(self._passage(start, self.lines[body - 1].end))
            if role not in ("", "routing"):
                values[role] = fields[-1]
            number = self._next(body)
        return body, values, fields

    def _field_end(self, number: int, role: str) -> int:
        """Return the line after a field, which may have been wrapped."""
        line, end = self.lines[number], number + 1
        while role and self._line(end).text and self.lines[end].depth <= line.depth and self._label(end)[0] is None:
            end += 1
        if role != "subject" and self._label(end)[0]:
            return end
        if role == "subject":
            return end if end == number + 2 and 66 <= len(line.text) <= 80 and not line.depth else number + 1
        return next((rest for rest in range(number + 1, end) if not re.search("[@;=]", self.lines[rest].text)), end)

    def _attribution(self, number: int) -> _Part | None:
        """Read a line such as "On 3 May 2026 at 10:15, Ann Lee <ann@example.com> wrote:", which may be wrapped."""
        line, following, body = self.lines[number], self._line(number + 1), number + 1
        if not line.text.endswith((":", "：")):
            if not following.text.endswith((":", "：")) or looks_finished(line.text) or _DATE.search(following.text):
                return None
            if not (_DATE.search(line.text) and _TIME.search(f"{line.text} {following.text}")):
                return None
            body += 1
        start, end = line.start, self.lines[body - 1].end - 1
        if end - start > _LONGEST_INTRODUCTION:
            return None
        words = self.bare[start:end]
        verbs, address = list(_WROTE.finditer(words)), _ADDRESS.search(words)
        is_quoted = self._line(self._next(body)).depth > line.depth
        is_bracketed = bool(address and ">" in words[address.end() :])
        is_sure = sum(map(bool, (verbs, _is_moment(words), address and (verbs or is_quoted or is_bracketed)))) > 1
        if not (is_sure or (verbs and (is_quoted or _DATE.search(words)))):
            return None
        # The name is in what the date and the verb leave over: the piece with the address, else the last with a name.
        cuts = sorted(cut.span() for cut in (*verbs, *_TIME.finditer(words), *_DATE.finditer(words)))
        pieces = [(left[1], right[0]) for left, right in pairwise([(0, 0), *cuts, (len(words), 0)])]
        if address:
            pieces = [piece for piece in pieces if piece[0] <= address.start() < piece[1]] or [address.span()]
        elif verbs:
            after = [piece for piece in pieces if piece[0] == verbs[0].end() and verbs[0][0] != "wrote"]
            before = [piece for piece in pieces if piece[1] == verbs[0].start()]
            pieces = [piece for piece in before + after if _is_name(words[slice(*piece)].strip(", \n"))]
        author = self._author(start + pieces[0][0], start + pieces[0][1], in_sentence=True) if pieces else None
        return _Part(body, author, None, is_sure, is_attribution=True)

    def _author(self, start: int, end: int, in_sentence: bool = False) -> Passage | None:
        """Return the display name of a sender, else the address."""
        end = min(end, start + _LONGEST_INTRODUCTION)
        if _ON_BEHALF.search(self.bare, start, end):
            return None  # An assistant writes for the one named second, but a mailing list only relays.
        address, found = _ADDRESS.search(self.bare, start, end), _NAME.match(self.bare, start, end)
        if found and not (address and address.start() < found.end()):
            words = list(re.finditer(r"\S+", found["name"]))
            while in_sentence and len(words) > 1 and words[0][0].islower() and not found["name"].islower():
                del words[0]  # It is a verb or a preposition in some language.
            name = found["name"][words[0].start() :].rstrip(" \t\n,'")
            first = found.start("name") + words[0].start()
            is_doubtful = in_sentence and (len(words) > 5 or any(map(str.isdigit, name)))
            name = name if in_sentence else name.partition("\n")[0].rstrip()
            if any(map(str.isalpha, name)) and name.lower() not in _NOBODY and not is_doubtful:
                return self._passage(first, first + len(name))
        return self._passage(*address.span()) if address else None

    def _subject(self, value: Passage | None) -> Passage | None:
        marks = value and _REPLY_MARKS.match(value.text)
        return (
            self._passage(value.start + marks.end(), value.end) if value and marks and marks[0] != value.text else None
        )

    def _passage(self, start: int, end: int) -> Passage:
        return Passage(self.text[start:end], start, end)


def _is_moment(words: str) -> bool:
    return bool(_TIME.search(words) and _DATE.search(words))


def _is_name(words: str) -> bool:
    parts = words.lstrip("-–~ ").split()
    is_short = 0 < len(parts) <= 4 and len(words) <= (40 if words.isascii() or len(parts) > 1 else 12)
    names = (part for part in parts if part not in ("and", "&", "van", "von", "de", "der"))
    return is_short and all(re.fullmatch(r"[^\W\d][\w.,'’-]*", name) and not name[0].islower() for name in names)


def _words(part: _Part) -> Iterator[range]:
    """Yield the runs of lines that are left of a message without all that surrounds its words."""
    stretches = [[line for line in stretch if line.text] for stretch in part.stretches]
    kept = [line for stretch in part.stretches for line in _without_boilerplate(stretch)]
    postscript = next((number for number, line in enumerate(kept) if _POSTSCRIPT.match(line.text)), len(kept))
    first = int(bool(kept) and _is_greeting(kept[0].text))
    wanted = set(kept[first : _sign_off(kept[:postscript], first, part.author)] + kept[postscript:] or kept)
    for stretch in stretches:
        for is_wanted, run in groupby(stretch, wanted.__contains__):
            if is_wanted:
                lines = list(run)
                stubs = _LAST_STUBS.search(lines[-1].text[-_LONGEST_INTRODUCTION:])
                yield range(lines[0].start, lines[-1].end - (len(stubs[0]) if stubs else 0))


def _without_boilerplate(stretch: list[_Line]) -> Iterator[_Line]:
    """Yield the lines that are no rule, attachment stub or disclaimer, nor in a signature below "--"."""
    marks = (number for number, line in enumerate(stretch) if line.text == "--")
    end = next((n for n in marks if len(stretch) - n <= _SIGNATURE_LINES and _is_card(stretch[n + 1 : n + 2])), None)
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
        return not rest or (_is_name(rest) and not rest.endswith("."))
    return line.endswith((",", "-", "様", "님,")) and _is_name(line.rstrip(" ,-"))


def _is_card(lines: list[_Line]) -> bool:
    """Return whether the lines could be those of a business card, which has no sentences."""
    return all(
        len(line.text) <= 120 and sum(word.isalpha() and word.islower() for word in line.text.split()) < 4
        for line in lines
    )


def _sign_off(lines: list[_Line], first: int, author: Passage | None) -> int:
    """Return the number of the line at which the closing words or the writer's name and card begin."""
    names = re.findall(r"\w{3,}", author.text.lower()) if author else []
    for number in range(max(first + 1, len(lines) - _SIGNATURE_LINES), len(lines)):
        before, line, card = lines[number - 1], lines[number].text, lines[number + 1 :]
        if not _is_card(card) or before.text.endswith(":"):
            continue
        if closing := _CLOSING.match(line):
            name = line[closing.end() :].strip() or (card[0].text if card else "")
            if _is_name(name) or len(name) < 4:
                return number
        is_apart = lines[number].start - before.end > 1 + 2 * before.depth or looks_finished(before.text)
        if is_apart and _is_name(line) and not (looks_finished(line) and len(line.split()[-1]) > 2):
            is_author = any(name in names for name in re.findall(r"\w+", line.lower()))
            if (is_author and len(card) < 3) or not card or any(_CONTACT.search(below.text) for below in card):
                return number
    return len(lines)
