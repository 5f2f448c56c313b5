"""What the formats of workbooks have in common."""

import datetime
import io
import re

import anydoc

from jobs.intake.content import Omitted, check_length
from jobs.intake.formats.office.model import convert, row
from jobs.intake.formats.office.package import Element

SHOWS_NOTHING = ";;;"  # as a number format
_DATE, _TIME = "yyyy-mm-dd", "hh:mm:ss"
#: Number formats that a file names only by number, as they depend on the language of Excel. 27 to 58 are East Asian.
LOCAL_FORMATS = {
    **dict.fromkeys((5, 6), "#,##0;(#,##0)"),
    **dict.fromkeys((7, 8), "#,##0.00;(#,##0.00)"),
    **dict.fromkeys((*range(27, 32), *range(34, 37), *range(50, 59), *range(71, 75), 77, 81), _DATE),
    **dict.fromkeys((32, 33, 75, 76), _TIME),
}
_FORMAT_TOKEN = re.compile(
    r"""(?P<numerals>\[(?:DBNum|NatNum|~)[^\]]*\]|^B[12])|(?P<general>G/\w+|Standard)"""
    r"""|(?P<known>"[^"]*"|\[[^\]]*\]|[\\_*].|General|AM/PM|A/P|E[-+]|[-\d#?.,%@$+():/; ymdhs])"""
    r"""|(?P<year>g+e*|e+|r+|b{2,4})|(?P<weekday>a{3,4}|n{2,4})|.""",
    re.IGNORECASE | re.DOTALL,
)
_SECTION = re.compile(r"""(?:"[^"]*"|[\\_*].|[^;])*""", re.DOTALL)
_COLOUR = re.compile(r"\[(?:black|blue|cyan|green|magenta|red|white|yellow|color ?\d+)\]", re.IGNORECASE)
_CONDITION = re.compile(r"\[[<>=]")
_DIGIT = re.compile(r"[0#?]|General", re.IGNORECASE)
_SAYS_NO_SIGN = re.compile(r"""\[[^\[\]]*\]|[_*].|General|[\d#?.,\\"\s]""", re.IGNORECASE)
_MARGIN_CODE = re.compile(r"""&(?:(&)|([LCR])|"[^"]*"|K[0-9A-Fa-f+-]{6}|\d+|[A-Z])""")
_UNNAMED = re.compile(
    r"(?:sheet|tabelle|feuille?|hoja|foglio|blad|planilha|лист|시트|シート|工作表) ?\d*", re.IGNORECASE
)


def plain_format(code: str) -> str:
    """Rewrite a number format in the syntax that anydoc knows. Otherwise it would show a date as a number."""

    def plain(token: re.Match[str]) -> str:
        spelled = {"numerals": "", "general": "General", "known": token[0], "year": "yyyy", "weekday": "ddd"}
        return spelled.get(token.lastgroup or "", f"\\{token[0]}")

    return _with_minus(_FORMAT_TOKEN.sub(plain, code))


def _with_minus(code: str) -> str:
    """Add a minus to a format in which only the colour tells a negative number from a positive one."""
    if not _COLOUR.search(code) or _CONDITION.search(code):
        return code
    positive = next(_SECTION.finditer(code))[0]
    rest = code[len(positive) + 1 :]
    negative = next(_SECTION.finditer(rest))[0]
    signs = set(_SAYS_NO_SIGN.sub("", negative)) - set(_SAYS_NO_SIGN.sub("", positive))
    if signs or not _DIGIT.search(_COLOUR.sub("", negative)):
        return code
    return f"{positive};-{_COLOUR.sub('', negative)}{rest[len(negative) :]}"


def margin_text(code: str) -> str:
    """Return the text of a header or a footer, without its fonts and fields, such as the page number."""
    return _MARGIN_CODE.sub(lambda match: "\n" if match[2] else match[1] or "", code)


def workbook_text(data: bytes, kind: "anydoc.Format", names: list[str], omitted: set[Omitted], more: str) -> str:
    """Return a workbook's text, given the names of its visible sheets."""
    try:
        text = convert(data, kind, omitted, more)
    except anydoc.ResourceLimitError:
        omitted.add(Omitted.NUMBER_FORMATS)
        return _values(data)
    # anydoc names the sheets only where there are several.
    return f"{names[0]}\n\n{text}" if len(names) == 1 and text and not _UNNAMED.fullmatch(names[0]) else text


def _values(data: bytes) -> str:
    """Read a workbook past anydoc's limits with calamine, which takes far less memory but formats only dates."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    lines = []
    characters = 0
    for sheet in book.sheets_metadata:
        if sheet.visible == SheetVisibleEnum.Visible and (cells := book.get_sheet_by_name(sheet.name)).height:
            lines.append(f"\n{sheet.name}\n")
            for values in cells.iter_rows():
                line = row([value if isinstance(value, str) else _shown(value) for value in values])
                if line:
                    lines.append(line)
                    characters += len(line) + 1
                    check_length(characters, "It has at least")
    return "\n".join(lines)


def _shown(value: float | datetime.date | datetime.time | datetime.timedelta) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value).upper()


def stated_formats(styles: Element) -> dict[int, str]:
    """Return the number formats that an XLSX file spells out, by their numbers."""
    return {int(code.get("numFmtId", 0)): code.get("formatCode", "") for code in styles.iterfind("{*}numFmts/*")}
