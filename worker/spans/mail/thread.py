"""Finds the headers of the messages in a mail, and who wrote the lines below each."""

import re
from dataclasses import dataclass, field
from itertools import chain, pairwise

from worker.spans.mail.words import Line, is_card, is_name, own_words
from worker.spans.passages import Passage
from worker.spans.sentences import looks_finished

_LONGEST_INTRODUCTION = 400  # characters; it bounds the patterns that try every split of a line
_MOST_FIELDS = 30
_LETTERHEAD_LINES = 12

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
# These decide who wrote a line, so they are stricter than those of `lines.py`. An mbox escapes "From " with a ">".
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


@dataclass(frozen=True)
class Message:
    """One person's words in a mail: the new text, or a mail that it quotes or forwards."""

    author: Passage | None  # the display name, else the address; None unless it is known for sure
    subject: Passage | None  # without "Re:" and the like
    words: tuple[range, ...]


@dataclass
class _Part:
    """A message while it is being read. It opens with a header, whose lines end before the line `body`."""

    body: int = 0
    author: Passage | None = None
    subject: Passage | None = None
    proves_mail: bool = False
    is_attribution: bool = False
    stretches: list[list[Line]] = field(default_factory=list)


class Thread:
    """Finds the headers in a text, and gives each other line to the message that holds its depth of quoting."""

    def __init__(self, text: str) -> None:
        self.text = text
        # With spaces for its quote marks, a quoted header reads like any other and keeps its offsets.
        self.bare = _QUOTE_MARKS.sub(lambda marks: " " * len(marks[0]), text)
        self.lines: list[Line] = []
        offset = 0
        for line in self.bare.split("\n"):
            start, words = offset + len(line) - len(line.lstrip()), line.strip()
            self.lines.append(Line(words, start, start + len(words), text.count(">", offset, start)))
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
        found = [Message(part.author, part.subject, tuple(own_words(part.stretches, part.author))) for part in parts]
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

    def _line(self, number: int) -> Line:
        return self.lines[number] if 0 <= number < len(self.lines) else Line("", len(self.text), len(self.text), 0)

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
            if looks_finished(line.text) and not is_name(line.text):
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
                is_caption = is_card([self._line(below)]) and not self._line(below).text.startswith("--")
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
        return _Part(body) if is_ruled and is_name(fields[0].text) and len(fields) <= 5 and not date else None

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
            if not role and "subject" in values and not (self._label(number + 1)[0] or is_card([self.lines[number]])):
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
            pieces = [piece for piece in before + after if is_name(words[slice(*piece)].strip(", \n"))]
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
