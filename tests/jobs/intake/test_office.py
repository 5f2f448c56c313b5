"""Documents and workbooks are read as they are shown. test_libreoffice.py has the binary formats."""

import datetime
import io
import random
import re
import shutil
import struct
import sys
import zipfile

import openpyxl
import pytest
import xlwt
from msoffcrypto.format.ooxml import OOXMLFile

from jobs.intake.formats.office.binary import streams_of
from jobs.intake.formats.office.rtf_fonts import html_in
from jobs.intake.tables import workbooks
from tests.support import sample_files as make
from tests.support.ole_files import ole
from tests.support.reading import failure
from tests.support.sample_files import workbook

STRUCK = "Left out: deleted or struck-out text."


@pytest.fixture
def shown(read):
    def shown(name, data):
        (item,) = read(name, data)
        return item.text or item.error, item.note

    return shown


def run(words, look=""):
    return f'<w:r><w:rPr>{look}</w:rPr><w:t xml:space="preserve">{words}</w:t></w:r>'


def tick_box(state):
    return (
        f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData><w:checkBox><w:default w:val="{state}"/></w:checkBox>'
        '</w:ffData></w:fldChar></w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>'
    )


RAISED = '<w:vertAlign w:val="superscript"/>'


@pytest.mark.parametrize(
    ("runs", "text", "note"),
    [
        (f"<w:del><w:r><w:delText>500</w:delText></w:r></w:del><w:ins>{run('640')}</w:ins>", "640", STRUCK),
        (run("500", "<w:strike/>") + run("640"), "640", STRUCK),
        (run("500", "<w:dstrike/>") + run("640"), "640", STRUCK),
        (run("500", '<w:strike w:val="0"/>'), "500", None),
        (run("500", "<w:vanish/>") + run("640"), "640", "Left out: hidden text."),
        (f"{run('4')}<w:r><w:noBreakHyphen/></w:r>{run('7')}", "4-7", None),
        (run("640") + run("1", RAISED) + run("2", RAISED), "640¹²", None),
        (run("640") + run("b", RAISED), "640^b", None),
        (run("1") + run("st", RAISED), "1st", None),
        (tick_box(1) + run("Yes ") + tick_box(0) + run("No"), "[x] Yes [ ] No", None),
        (f'<w:r><w:sym w:font="Symbol" w:char="F0A3"/></w:r>{run("5")}', "≤5", None),
        (run("³5 m", '<w:rFonts w:ascii="Symbol"/>') + run("m"), "≥5 μm", None),
        (run("\uf0fd", '<w:rFonts w:ascii="Wingdings"/>') + run(" Yes"), "[x] Yes", None),
        (
            '<w:r><w:sym w:font="Wingdings 2" w:char="F052"/><w:sym w:font="Wingdings 2" w:char="F0A3"/></w:r>',
            "[x][ ]",
            None,
        ),
    ],
)
def test_docx_runs(shown, runs, text, note):
    assert shown("a.docx", make.word(f"<w:p>{runs}</w:p>")) == (text, note)


@pytest.mark.parametrize(
    ("name", "chunk"),
    [
        ("part.html", "<html><body><p>Rent <s>500</s>640</p></body></html>"),
        ("part.mht", "MIME-Version: 1.0\nContent-Type: text/html; charset=utf-8\n\n<p>Rent 640</p>"),
        ("part.rtf", r"{\rtf1 Rent 640}"),
        ("part.txt", "Rent 640"),
        ("part.docx", make.docx("Rent 640")),
    ],
    ids=lambda value: value if len(value) < 10 else "",
)
def test_a_chunk_is_read_in_its_place(shown, name, chunk):
    body = f'<w:p>{run("Before")}</w:p><w:altChunk r:id="r1"/><w:p>{run("After")}</w:p>'
    assert shown("a.docx", make.word(body, "aFChunk", name, chunk))[0] == "Before\n\nRent 640\n\nAfter"


@pytest.mark.parametrize(
    ("pages", "switch", "words", "text"),
    [
        ("default", "", "Invoice 2041", "Invoice 2041\n\nBody"),
        ("first", "<w:titlePg/>", "Invoice 2041", "Invoice 2041\n\nBody"),
        ("first", "", "Turned off", "Body"),
        ("default", "", "Page 1 of 3", "Body"),
    ],
)
def test_a_header_is_read_if_it_shows_and_says_something(shown, pages, switch, words, text):
    body = f'<w:p>{run("Body")}</w:p><w:sectPr><w:headerReference w:type="{pages}" r:id="r1"/>{switch}</w:sectPr>'
    header = f"<w:hdr {make.WORD_SPACES}><w:p>{run(words)}</w:p></w:hdr>"
    assert shown("a.docx", make.word(body, "header", "header1.xml", header)) == (text, None)


@pytest.mark.parametrize(
    ("body", "text", "note"),
    [
        (r"{\deleted 500}{\revised 640}", "640", STRUCK),
        (r"\deleted 500\deleted0 640", "640", STRUCK),
        (r"\deleted 5{\b 0}0\plain 640", "640", STRUCK),
        (r"{\striked1 500}640", "640", STRUCK),
        (r"{\v 500}640", "640", "Left out: hidden text."),
        (r"4\_7", "4-7", None),
        (r"10{\super 4} and 10\super 5\nosupersub  \{x\}", "10⁴ and 10⁵ {x}", None),
        (r"{\footer VAT 77}{\header Acme\par}Body", "Acme\n\nBody\n\nVAT 77", None),
        (r"Body{\shp{\*\shpinst{\shptxt Box\par}}{\shprslt Box\par}}", "Body\n\nBox", None),
        (r"{\fonttbl{\f0 Arial;}{\f1\fcharset2 Symbol;}}{\f1\'a3}4 {\f1\u-3917\'b3}5 \f1 m\plain m", "≤4 ≥5 μm", None),
        (r'{\field{\*\fldinst SYMBOL 254 \\f "Wingdings" \\s 10}{\fldrslt}} Paid', "[x] Paid", None),
        (r"{\field{\*\fldinst FORMCHECKBOX{\*\formfield{\fftype1\ffres25\ffdefres1}}}{\fldrslt}}Yes", "[x] Yes", None),
        (r"{\field{\*\fldinst FORMCHECKBOX{\*\formfield{\fftype1\ffres0\ffdefres1}}}{\fldrslt}}No", "[ ] No", None),
        (
            r"By {\field{\*\fldinst{\*\formfield{\fftype2\ffres1{\*\ffl Bus}{\*\ffl Rail}}}}{\fldrslt Rail}}",
            "By Rail",
            None,
        ),
    ],
)
def test_rtf(shown, body, text, note):
    assert shown("a.rtf", rf"{{\rtf1\ansi {body}\par}}") == (text, note)


@pytest.mark.parametrize(
    ("inside", "text", "note"),
    [
        (
            "<hp:t>Rent <hp:deleteBegin/>500<hp:deleteEnd/><hp:insertBegin/>640<hp:insertEnd/></hp:t>",
            "Rent 640",
            STRUCK,
        ),
        (
            "<hp:t>Rent <hp:deleteBegin/>5</hp:t></hp:run></hp:p><hp:p><hp:run><hp:t>00<hp:deleteEnd/>640</hp:t>",
            "Rent\n640",
            STRUCK,
        ),
        ('</hp:run><hp:run charPrIDRef="1"><hp:t>500</hp:t></hp:run><hp:run><hp:t>640</hp:t>', "640", STRUCK),
        ('<hp:t>10</hp:t></hp:run><hp:run charPrIDRef="2"><hp:t>4</hp:t>', "10⁴", None),
        ("<hp:t>4<hp:hyphen/>7</hp:t>", "4-7", None),
        ("<hp:dutmal><hp:mainText>契約</hp:mainText><hp:subText>계약</hp:subText></hp:dutmal>", "契約(계약)", None),
        ("<hp:t>성명: </hp:t><hp:edit><hp:text>창고 담당</hp:text></hp:edit>", "성명: 창고 담당", None),
        ('<hp:checkBtn caption="동의" value="CHECKED"/><hp:checkBtn caption="거부"/>', "[x] 동의 [ ] 거부", None),
        ('<hp:textart text="공고"/><hp:pic/>', "공고", "Left out: pictures."),
    ],
)
def test_hwpx(shown, inside, text, note):
    looks = '<hh:charPr id="1"><hh:strikeout shape="SOLID"/></hh:charPr><hh:charPr id="2"><hh:supscript/></hh:charPr>'
    assert shown("a.hwpx", make.hwpx(f"<hp:p><hp:run>{inside}</hp:run></hp:p>", looks=looks)) == (text, note)


def test_hwp_leaves_out_what_is_struck_and_raises_a_superscript(shown):
    data = make.hwp("임대료 500640원, 104개", looks={4: "struck", 7: "plain", 15: "raised", 16: "plain"})
    assert shown("a.hwp", data) == ("임대료 640원, 10⁴개", STRUCK)


def test_hwp_is_refused_by_name_where_its_library_is_missing(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "unhwp", None)
    assert "no build for Arm Linux. Save it as HWPX or PDF." in failure(read("a.hwp", make.hwp("회의록")))


def old_workbook(value, code):
    book = xlwt.Workbook()
    book.add_sheet("Sheet1").write(0, 0, value, xlwt.easyxf(num_format_str=code))
    book.save(data := io.BytesIO())
    return data.getvalue()


DAY = datetime.date(2024, 3, 5)


@pytest.mark.parametrize(
    "code",
    [
        'yyyy"년" m"월" d"일"',
        "yyyy년 m월 d일 aaaa",
        "yyyy年m月d日",
        '[$-411]ggge"年"m"月"d"日"',
        "[DBNum1]yyyy年m月d日",
    ],
)
@pytest.mark.parametrize("kind", ["xlsx", "xls"])
def test_a_date_in_an_east_asian_format_is_a_date(shown, code, kind):
    new = workbook(lambda sheet, look: sheet.write("A1", DAY, look({"num_format": code})))
    assert shown(f"a.{kind}", new if kind == "xlsx" else old_workbook(DAY, code)) == ("2024-03-05", None)


@pytest.mark.parametrize("number", [27, 31, 36, 55, 57])
def test_so_is_one_whose_format_is_named_only_by_number(shown, number):
    data = workbook(lambda sheet, look: sheet.write("A1", 45356, look({"num_format": 14})))
    data = changed(data, "xl/styles.xml", 'numFmtId="14"', f'numFmtId="{number}"')
    assert shown("a.xlsx", data) == ("2024-03-05", None)


def changed(data, part, old, new):
    package = zipfile.ZipFile(io.BytesIO(data))
    parts = {name: package.read(name) for name in package.namelist()}
    parts[part], count = re.subn(old, new, parts[part].decode())
    assert count
    return make.archive(parts)


def test_an_amount_with_its_unit_in_the_format_is_no_date(shown):
    assert shown("a.xls", old_workbook(45356, "#,##0원")) == ("45,356원", None)


@pytest.mark.parametrize(("name", "text"), [("March rents", "March rents\n\n640"), ("Sheet1", "640")])
def test_an_only_sheet_gives_its_name_if_it_was_given_one(shown, name, text):
    assert shown("a.xlsx", workbook(lambda sheet, _: sheet.write("A1", 640), name)) == (text, None)


def test_a_cell_keeps_what_is_not_struck(shown):
    def fill(sheet, look):
        struck = look({"font_strikeout": True})
        sheet.write_rich_string("A1", struck, "500", look({"bold": True}), "640", struck)
        sheet.write("B1", 900, struck)
        sheet.write_rich_string("C1", "10", look({"font_script": 1}), "4")

    assert shown("a.xlsx", workbook(fill)) == ("640 |  | 10⁴", STRUCK)


def test_a_sheet_gives_its_margins_and_boxes_and_names_the_rest(shown):
    def fill(sheet, _):
        sheet.write("A1", 640)
        sheet.set_header('&L&"Arial,Bold"&12Smith && Co&RPage &P of &N')
        sheet.set_footer("&CVAT 77")
        sheet.insert_textbox("C3", "Pay by June")
        sheet.write_comment("A1", "Too low")
        sheet.insert_image("F9", "logo.png", {"image_data": io.BytesIO(make.picture("Logo"))})

    assert shown("a.xlsx", workbook(fill)) == (
        "Smith & Co\n\n640\n\nPay by June\n\nVAT 77",
        "Left out: comments; pictures.",
    )


def unworked(writer, formula):
    if writer == "xlsxwriter":  # it saves a zero
        return workbook(lambda sheet, _: sheet.write_row(0, 0, [600, 40, formula]))
    book = openpyxl.Workbook()
    book.active.append([600, 40, formula])
    book.save(data := io.BytesIO())
    return data.getvalue()


@pytest.mark.parametrize("writer", ["xlsxwriter", "openpyxl"])
def test_a_formula_without_a_value_is_worked_out_or_else_shown(shown, writer):
    assert shown("a.xlsx", unworked(writer, "=SUM(A1:B1)")) == ("600 | 40 | 640", None)
    assert shown("a.xlsx", unworked(writer, "=OURRATE(A1)")) == (
        "600 | 40 | =OURRATE(A1)",
        "Left out: the values of formulas that were saved without any.",
    )


@pytest.mark.slow
def test_a_sheet_of_three_million_cells_is_read_to_its_end(shown):
    cells = "".join(f"<c><v>{column}</v></c>" for column in range(1, 10))
    rows = "".join(f"<row><c><v>{number}</v></c>{cells}</row>" for number in range(300_000))
    data = changed(make.xlsx([[1]]), "xl/worksheets/sheet1.xml", "<row.*</row>", rows)
    text, note = shown("a.xlsx", data)
    assert text.splitlines()[-300_000:] == [f"{n} | 1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 | 9" for n in range(300_000)]
    assert "as it is so large" in note


EXCEL_2003 = """<?xml version="1.0"?><Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet"
xmlns:ss="urn:schemas-microsoft-com:office:spreadsheet"><Worksheet ss:Name="Rents"><Table><Row>
<Cell><Data ss:Type="DateTime">2024-03-05T00:00:00.000</Data></Cell>
<Cell ss:Index="3"><Data ss:Type="Number">640</Data></Cell></Row></Table></Worksheet></Workbook>"""
WORD_2003 = f"""<?xml version="1.0"?><w:wordDocument xmlns:w="http://schemas.microsoft.com/office/word/2003/wordml">
<w:body><w:p>{run("창고 640")}</w:p></w:body></w:wordDocument>"""


@pytest.mark.parametrize(
    ("name", "saved", "text"),
    [
        ("a.xls", "<table><tr><td>창고</td><td>640</td></tr></table>", "창고 | 640"),
        ("a.xls", EXCEL_2003, "Rents\n\n2024-03-05 |  | 640"),
        ("a.xls", "창고\t640", "창고\t640"),
        ("a.doc", "<html><body><p>창고 640</p></body></html>", "창고 640"),
        ("a.doc", WORD_2003, "창고 640"),
    ],
    ids=["html table", "Excel 2003", "tabs", "html", "Word 2003"],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_export_under_an_office_name_is_read(shown, name, saved, text, encoding):
    assert shown(name, saved.encode(encoding)) == (text, None)


def escaped(text, codec):
    return "".join(rf"\'{byte:02x}" for byte in text.encode(codec))


@pytest.mark.parametrize(
    ("charset", "codec", "text"),
    [(129, "cp949", "납품 대금"), (134, "gbk", "办公室"), (128, "cp932", "請求表"), (204, "cp1251", "Счёт")],
)
@pytest.mark.parametrize("form", [r"{{\f1 {}}}", r"\htmlrtf{{\f1\htmlrtf0 {}\htmlrtf}}\htmlrtf0 ", r"\f1 {}\f0 "])
def test_html_inside_rtf_is_decoded_by_each_font(charset, codec, text, form):
    head = rf"{{\rtf1\ansi\ansicpg1252\fromhtml1\deff0{{\fonttbl{{\f0 Arial;}}{{\f1\fcharset{charset} Other;}}}}"
    body = r"{\*\htmltag64 <p>}" + form.format(escaped(text, codec)) + r" caf\'e9}"
    assert html_in((head + body).encode()) == f"<p>{text} café"


@pytest.mark.parametrize(
    ("body", "text"),
    [(r"\u-10179?\u-8704?!", "😀!"), (r"\uc2\u-15916\'c7\'d1!", "쇔!"), (r"\uc0\u8364 5", "€5"), (r"\u60?", "&lt;")],
)
def test_html_inside_rtf_has_its_unicode_without_stand_ins(body, text):
    assert html_in(rf"{{\rtf1\ansi\ansicpg1252\fromhtml1 {body}}}".encode()) == text


CONTROL = "<w:sdt><w:sdtPr/><w:sdtContent>{}</w:sdtContent></w:sdt>"
CUSTOM = '<w:customXml w:element="item"><w:customXmlPr/>{}</w:customXml>'


@pytest.mark.parametrize("wrapper", [CONTROL, CUSTOM, CONTROL.format(CONTROL), CUSTOM.format(CONTROL)])
def test_rows_and_cells_inside_content_controls_are_read(shown, wrapper):
    item, price = (f"<w:tc><w:p>{run(words)}</w:p></w:tc>" for words in ("Pump", "640"))
    rows = wrapper.format(f"<w:tr>{item}{price}</w:tr>") + f"<w:tr>{wrapper.format(price)}{item}</w:tr>"
    assert shown("a.docx", make.word(f"<w:tbl>{rows}</w:tbl>")) == ("Pump | 640\n640 | Pump", None)


def test_a_first_page_header_is_read_where_a_later_section_inherits_it(shown):
    first = '<w:pPr><w:sectPr><w:headerReference w:type="first" r:id="r1"/></w:sectPr></w:pPr>'
    body = f"<w:p>{first}{run('Body')}</w:p><w:sectPr><w:titlePg/></w:sectPr>"
    header = f"<w:hdr {make.WORD_SPACES}><w:p>{run('Annex B')}</w:p></w:hdr>"
    assert shown("a.docx", make.word(body, "header", "header1.xml", header)) == ("Annex B\n\nBody", None)


def test_an_hwp_table_is_read_by_rows_with_merged_cells_in_their_columns(shown):
    cells = [(0, 0, 2, 1, "지역"), (0, 1, 1, 2, "매출"), (1, 1, 1, 1, "상반기"), (1, 2, 1, 1, "하반기")]
    cells += [(2, 0, 1, 2, "합계"), (2, 2, 1, 1, "640")]
    text = "실적\n지역 | 매출\n | 상반기 | 하반기\n합계 |  | 640"
    assert shown("a.hwp", make.hwp("실적", table=make.hwp_table(3, 3, cells))) == (text, None)


def test_an_hwp_table_inside_another_is_read_by_rows(shown):
    inner = (1, 2, [(0, 0, 1, 1, "토너"), (0, 1, 1, 1, "3")])
    assert shown("a.hwp", make.hwp("물품", table=make.hwp_table(1, 1, [(0, 0, 1, 1, inner)])))[0] == "물품\n토너 | 3"


def shape(text, place=None, placeholder=""):
    frame = '<a:xfrm><a:off x="{}" y="{}"/><a:ext cx="{}" cy="{}"/></a:xfrm>'.format(*place) if place else ""
    return (
        f"<p:sp><p:nvSpPr><p:nvPr>{placeholder}</p:nvPr></p:nvSpPr><p:spPr>{frame}</p:spPr>"
        f"<p:txBody><a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:txBody></p:sp>"
    )


PROSE = "is a sentence that is too long to be taken for a label."


@pytest.mark.parametrize(
    "boxes",
    [
        {"Due:": (0, 2, 20, 10), "30 June": (60, 0, 20, 10), "Sum:": (0, 11, 20, 10), "640": (60, 12, 20, 10)},
        {
            "Two offers": (0, 0, 100, 10),
            "Rent": (0, 20, 45, 10),
            f"One {PROSE}": (0, 30, 45, 40),
            "Buy": (50, 20, 45, 10),
            f"Two {PROSE}": (50, 30, 45, 40),
            "Prices of March": (0, 80, 100, 10),
        },
        {"Side": (0, 0, 20, 90), "Top": (30, 0, 60, 40), "Bottom": (30, 50, 60, 40)},
        {"ימין": (60, 0, 20, 10), "שמאל": (0, 0, 20, 10)},
    ],
    ids=["labels", "columns", "side bar", "right to left"],
)
def test_a_slide_is_read_as_laid_out_in_whatever_order_it_was_made(shown, boxes):
    for seed in range(5):
        shapes = random.Random(seed).sample([shape(*box) for box in boxes.items()], len(boxes))
        assert shown("a.pptx", make.presentation("".join(shapes)))[0].split("\n\n") == list(boxes)


def test_a_placeholder_has_its_layout_s_place_and_a_master_gives_only_what_shows(shown):
    body = '<p:ph idx="1"/>'
    shapes = shape("Second", None, body) + shape("First", (0, 0, 90, 10))
    templates = shape("Click to add text", (0, 20, 90, 50), body), shape("Acme Ltd", (0, 90, 90, 10))
    assert shown("a.pptx", make.presentation(shapes, *templates))[0] == "First\n\nSecond\n\nAcme Ltd"
    assert shown("a.pptx", make.presentation(shapes, *templates, 'showMasterSp="0"'))[0] == "First\n\nSecond"


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("0.00;[Red]0.00", "-7.25"),
        ('"$"#,##0.00_);[Red]"$"#,##0.00', "-$7.25"),
        ('0.00" €";[Color10]0.00" €";"nil"', "-7.25 €"),
        ("0.00;[Red]-0.00", "-7.25"),
        ("0.00_);[Red](0.00)", "(7.25)"),
        ('0.00;[Red]"▲"0.00', "▲7.25"),
        ("[Red]0.00", "-7.25"),
    ],
)
@pytest.mark.parametrize("kind", ["xlsx", "xls"])
def test_a_negative_number_has_one_sign_whatever_its_colour(shown, code, text, kind):
    new = workbook(lambda sheet, look: sheet.write("A1", -7.25, look({"num_format": code})))
    assert shown(f"a.{kind}", new if kind == "xlsx" else old_workbook(-7.25, code)) == (text, None)


def test_a_cell_in_wingdings_is_a_sign_and_leaves_the_same_letter_elsewhere(shown):
    def fill(sheet, look):
        sheet.write("A1", "ü", look({"font_name": "Wingdings"}))
        sheet.write("B1", "ü")

    old = xlwt.Workbook()
    sheet = old.add_sheet("Sheet1")
    sheet.write(0, 0, "ü", xlwt.easyxf("font: name Wingdings"))
    sheet.write(0, 1, "ü")
    old.save(data := io.BytesIO())
    assert shown("a.xlsx", workbook(fill)) == shown("a.xls", data.getvalue()) == ("✓ | ü", None)


def test_smart_art_in_a_workbook_is_read(shown):
    package = zipfile.ZipFile(io.BytesIO(workbook(lambda sheet, _: sheet.insert_textbox("A1", "Steps"))))
    parts = {name: package.read(name) for name in package.namelist()}
    parts["xl/drawings/_rels/drawing1.xml.rels"] = make.relationships("diagramData", "../diagrams/data1.xml")
    parts["xl/diagrams/data1.xml"] = "<dataModel><ptLst><pt><t><p><r><t>Order</t></r></p></t></pt></ptLst></dataModel>"
    assert shown("a.xlsx", make.archive(parts))[0] == "Steps\n\nOrder"


@pytest.mark.parametrize(
    ("suffix", "usual", "kind"),
    [
        ("dotx", "document", "template"),
        ("ppsx", "presentation", "slideshow"),
        ("potx", "presentation", "template"),
        ("xltx", "sheet", "template"),
    ],
)
def test_templates_and_shows_are_read(shown, suffix, usual, kind):
    data = {"d": make.docx("Pump"), "p": make.pptx("Pump"), "x": make.xlsx([["Pump"]])}[suffix[0]]
    assert shown(f"a.{suffix}", changed(data, "[Content_Types].xml", rf"\.{usual}\.main", f".{kind}.main"))[0] == "Pump"


def test_a_package_with_backslashes_in_its_names_is_read(shown):
    package = zipfile.ZipFile(io.BytesIO(make.docx("Pump")))
    parts = {name.replace("/", "\\"): package.read(name) for name in package.namelist()}
    assert shown("a.docx", make.archive(parts)) == ("Pump", None)


@pytest.mark.parametrize(
    ("password", "text"), [("VelvetSweatshop", "Pump | 640"), ("secret", "protected by a password")]
)
def test_only_excel_s_built_in_password_is_no_obstacle(shown, password, text):
    OOXMLFile(io.BytesIO(make.xlsx([["Pump", 640]]))).encrypt(password, locked := io.BytesIO())
    assert text in shown("a.xlsx", locked.getvalue())[0]


def test_rows_are_read_under_excel_s_built_in_password():
    OOXMLFile(io.BytesIO(make.xlsx([["Pump", 640]]))).encrypt("VelvetSweatshop", locked := io.BytesIO())
    locked.seek(0)
    assert [list(cells) for _, lines in workbooks._sheets(locked) for _, cells in lines] == [["Pump", 640]]


def test_an_allocation_table_with_entries_beyond_the_file_s_end_is_no_damage(shown):
    data = bytearray(ole({"Workbook": streams_of(old_workbook(640, "0"), "Workbook")["Workbook"]}))
    data[-8:] = struct.pack("<2I", 1, 1)
    assert shown("a.xls", bytes(data)) == ("640", None)


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("a.doc", ole({"WordDocument": b"\xdc\xa5\x68\0" + bytes(600)}), "Word 6 or 95, which is"),
        ("a.doc", ole({"WordDocument": b"\xdc\xa5\x68\0" + bytes(7) + b"\1"}), "password"),
        ("a.wpd", b"\xffWPC" + bytes(600), "WordPerfect"),
        ("a.wps", ole({"MN0": bytes(600)}), "Works"),
        ("a.wri", b"\x31\xbe" + bytes(600), "Write"),
        ("a.xls", b"\x09\4\6\0" + bytes(600), "Excel 2, 3 or 4"),
        ("a.ppt", ole({"PowerPoint Document": bytes(9), "Header": bytes(9)}), "PowerPoint 4 or 95"),
        ("a.ppt", ole({"PowerPoint Document": bytes(9), "Current User": bytes(12) + b"\xdf\xc4\xd1\xf3"}), "password"),
        ("a.odt", make.archive({"content.xml": b"\x93", "META-INF/manifest.xml": "<encryption-data/>"}), "password"),
        ("a.docx", ole({"EncryptedPackage": bytes(200)}), "rights management"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_sound_file_that_is_not_read_gets_the_true_reason(read, monkeypatch, name, data, reason):
    monkeypatch.setattr(shutil, "which", lambda _: None)
    assert reason in failure(read(name, data))
