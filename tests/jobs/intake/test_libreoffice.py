"""One letter, one workbook and one slide, saved by LibreOffice in every format that it writes."""

import shutil
import struct
import subprocess

import pytest

from jobs.intake.extract import extract

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")]

SPACES = {name: name for name in ("office", "text", "style", "table", "presentation", "form")} | {
    "draw": "drawing",
    "svg": "svg-compatible",
    "number": "datastyle",
    "fo": "xsl-fo-compatible",
}
LOOKS = """
<style:style style:name="struck" style:family="text">
  <style:text-properties style:text-line-through-style="solid" style:text-line-through-type="single"/></style:style>
<style:style style:name="raised" style:family="text"><style:text-properties style:text-position="super 58%"/>
</style:style>
<style:style style:name="greek" style:family="text"><style:text-properties style:font-name="Symbol"/></style:style>
<style:style style:name="boxes" style:family="text"><style:text-properties style:font-name="Wingdings"/></style:style>
<number:number-style style:name="gain"><number:number number:decimal-places="2" number:min-integer-digits="1"/>
</number:number-style><number:number-style style:name="loss"><style:text-properties fo:color="#ff0000"/>
<number:number number:decimal-places="2" number:min-integer-digits="1"/>
<style:map style:condition="value()&gt;=0" style:apply-style-name="gain"/></number:number-style>
<style:style style:name="result" style:family="table-cell" style:data-style-name="loss"/>
<style:style style:name="hidden" style:family="text"><style:text-properties text:display="none"/></style:style>
<style:style style:name="void" style:family="table-cell">
  <style:text-properties style:text-line-through-style="solid" style:text-line-through-type="single"/></style:style>
<number:date-style style:name="korean" number:language="ko" number:country="KR">
  <number:year number:style="long"/><number:text>년 </number:text><number:month/><number:text>월 </number:text>
  <number:day/><number:text>일</number:text></number:date-style>
<style:style style:name="date" style:family="table-cell" style:data-style-name="korean"/>
<style:style style:name="shown" style:family="table" style:master-page-name="Standard"/>
<style:style style:name="unseen" style:family="table"><style:table-properties table:display="false"/></style:style>
<style:page-layout style:name="paper"><style:header-style/><style:footer-style/></style:page-layout>"""
FONTS = "".join(
    f'<style:font-face style:name="{name}" svg:font-family="{name}" style:font-charset="x-symbol"/>'
    for name in ("Symbol", "Wingdings")
)
MARGINS = """<style:master-page style:name="Standard" style:page-layout-name="paper">
<style:header><text:p>Acme Ltd, invoice 2041</text:p></style:header>
<style:footer><text:p>VAT number 77 301</text:p></style:footer></style:master-page>"""
MARKED = (
    '<text:p>Deposit <text:span text:style-name="struck">900</text:span>950 for 10'
    '<text:span text:style-name="raised">4</text:span> litres, 창고.</text:p>'
)
AS_SHOWN = "Deposit 950 for 10⁴ litres, 창고."
BOX = (
    '<draw:frame text:anchor-type="paragraph" svg:x="8cm" svg:y="9cm" svg:width="9cm" svg:height="2cm">'
    "<draw:text-box><text:p>Pay by 30 June</text:p></draw:text-box></draw:frame>"
)
LETTER = f"""<office:text><text:tracked-changes><text:changed-region text:id="cut"><text:deletion>
<office:change-info><dc:creator>Office</dc:creator><dc:date>2024-03-01T09:00:00</dc:date></office:change-info>
<text:p>500</text:p></text:deletion></text:changed-region></text:tracked-changes>
<text:p>The rent is <text:change text:change-id="cut"/>640 under clauses 4\u20117.</text:p>{MARKED}
<text:p>Signed<text:span text:style-name="hidden"> in secret</text:span> in <text:ruby><text:ruby-base>東京\
</text:ruby-base><text:ruby-text>とうきょう</text:ruby-text></text:ruby>.</text:p>
<text:p>{BOX}</text:p></office:text>"""
WORKBOOK = f"""<office:spreadsheet><table:table table:name="Rents 2024" table:style-name="shown">
<table:shapes>{BOX}</table:shapes><table:table-column table:number-columns-repeated="3"/>
<table:table-row><table:table-cell office:value-type="string">{MARKED}</table:table-cell></table:table-row>
<table:table-row><table:table-cell table:style-name="date" office:value-type="date" office:date-value="2024-03-05"/>
<table:table-cell table:style-name="void" office:value-type="float" office:value="500"/>
<table:table-cell office:value-type="float" office:value="640"/></table:table-row>
<table:table-row table:visibility="collapse"><table:table-cell office:value-type="float" office:value="777"/>
</table:table-row></table:table>
<table:table table:name="Workings" table:style-name="unseen"><table:table-column/><table:table-row>
<table:table-cell office:value-type="float" office:value="888"/></table:table-row></table:table></office:spreadsheet>"""
SLIDE = f"""<office:presentation><draw:page draw:name="one">
<draw:frame svg:x="1cm" svg:y="1cm" svg:width="20cm" svg:height="3cm"><draw:text-box>{MARKED}</draw:text-box>
</draw:frame>{BOX}</draw:page></office:presentation>"""


@pytest.fixture
def saved_as(tmp_path, tmp_path_factory):
    def saved_as(suffix, kind, body, masters=MARGINS):
        spaces = "".join(f' xmlns:{key}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for key, n in SPACES.items())
        source = tmp_path / f"a.fod{kind[0]}"
        source.write_text(
            f'<?xml version="1.0" encoding="UTF-8"?><office:document{spaces} office:version="1.3" '
            'xmlns:field="urn:openoffice:names:experimental:ooo-ms-interop:xmlns:field:1.0" '
            f'xmlns:dc="http://purl.org/dc/elements/1.1/" office:mimetype="application/vnd.oasis.opendocument.{kind}">'
            f"<office:font-face-decls>{FONTS}</office:font-face-decls><office:styles/>"
            f"<office:automatic-styles>{LOOKS}</office:automatic-styles><office:master-styles>{masters}"
            f"</office:master-styles><office:body>{body}</office:body></office:document>"
        )
        profile = f"-env:UserInstallation={(tmp_path_factory.getbasetemp() / 'libreoffice').as_uri()}"
        subprocess.run(["soffice", profile, "--headless", "--convert-to", suffix, source], cwd=tmp_path, check=True)
        (item,) = extract(tmp_path / f"a.{suffix}")
        return [line for line in item.text.splitlines() if line], item.note

    return saved_as


@pytest.mark.parametrize("suffix", ["docx", "doc", "rtf", "odt"])
def test_a_letter(saved_as, suffix):
    lines = ["The rent is 640 under clauses 4-7.", AS_SHOWN, "Signed in 東京(とうきょう).", "Pay by 30 June"]
    assert saved_as(suffix, "text", LETTER) == (
        ["Acme Ltd, invoice 2041", *lines, "VAT number 77 301"],
        "Left out: deleted or struck-out text; hidden text.",
    )


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_a_workbook(saved_as, suffix):
    date = "2024년 3월 5일" if suffix == "ods" else "2024-03-05"  # only ODS keeps a cell's text as it is shown
    lines = ["Rents 2024", "Acme Ltd, invoice 2041", AS_SHOWN, f"{date} |  | 640", "Pay by 30 June"]
    assert saved_as(suffix, "spreadsheet", WORKBOOK) == (
        [*lines, "VAT number 77 301"],
        "Left out: deleted or struck-out text; hidden sheets; hidden rows or columns.",
    )


@pytest.mark.parametrize("suffix", ["pptx", "ppt", "odp"])
def test_a_slide(saved_as, suffix):
    slide = SLIDE.replace("900", "") if suffix == "ppt" else SLIDE  # PPT has no way to strike text out
    lines, _ = saved_as(suffix, "presentation", slide)
    assert lines == [AS_SHOWN, "Pay by 30 June"]


SIGNS = (
    '<text:p><text:span text:style-name="boxes">\uf0fe</text:span> Aged '
    '<text:span text:style-name="greek">\uf0b3</text:span>65</text:p>'
)


def form_field(kind, parameters):
    stated = "".join(f'<field:param field:name="{name}" field:value="{value}"/>' for name, value in parameters)
    names = f'text:name="{kind}{len(stated)}" field:type="vnd.oasis.opendocument.field.{kind}"'
    return f"<field:fieldmark {names}>{stated}</field:fieldmark>"


@pytest.mark.parametrize("suffix", ["docx", "doc", "rtf"])
def test_a_form(saved_as, suffix):
    yes, no = (form_field("FORMCHECKBOX", [("Checkbox_Checked", state)]) for state in ("true", "false"))
    entries = [("Dropdown_ListEntry", entry) for entry in ("Rail", "Ferry", "Air")]
    choice = form_field("FORMDROPDOWN", [*entries, ("Dropdown_Selected", 1)])
    body = f"<office:text><text:p>{yes}Yes {no}No</text:p><text:p>By {choice}.</text:p>{SIGNS}</office:text>"
    ticks = "Yes No" if suffix == "rtf" else "[x] Yes [ ] No"  # LibreOffice saves no tick box's state in RTF.
    assert saved_as(suffix, "text", body, "") == ([ticks, "By Ferry.", "[x] Aged ≥65"], None)


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_a_loss_in_red_and_signs_in_a_cell(saved_as, suffix):
    cells = "".join(
        f'<table:table-cell table:style-name="result" office:value-type="float" office:value="{value}"/>'
        for value in (12.5, -7.25)
    )
    signs = SIGNS.replace("<text:p>", "<text:p>Is ")
    cells += f'<table:table-cell office:value-type="string">{signs}</table:table-cell>'
    row = f"<table:table-row>{cells}</table:table-row>"
    body = f'<office:spreadsheet><table:table table:name="Sheet1">{row}</table:table></office:spreadsheet>'
    assert saved_as(suffix, "spreadsheet", body, "")[0][-1] == "12.50 | -7.25 | Is [x] Aged ≥65"


def frame(left, top, paragraph):
    place = f'svg:x="{left}cm" svg:y="{top}cm" svg:width="8cm" svg:height="2cm"'
    return f"<draw:frame {place}><draw:text-box>{paragraph}</draw:text-box></draw:frame>"


@pytest.mark.parametrize("suffix", ["pptx", "ppt", "odp"])
def test_a_slide_is_read_as_laid_out_with_its_master(saved_as, suffix):
    boxes = frame(1, 9, SIGNS) + frame(12, 2, "<text:p>30 June</text:p>") + frame(1, 2, "<text:p>Due:</text:p>")
    masters = "".join(
        f'<style:master-page style:name="{name}" style:page-layout-name="paper">'
        f"{frame(1, 14, f'<text:p>{name} Ltd</text:p>')}</style:master-page>"
        for name in ("Unused", "Acme")
    )
    body = f'<office:presentation><draw:page draw:master-page-name="Acme">{boxes}</draw:page></office:presentation>'
    assert saved_as(suffix, "presentation", body, masters)[0] == ["Due:", "30 June", "[x] Aged ≥65", "Acme Ltd"]


def test_a_workbook_of_excel_2_is_converted(read):
    records = [(9, struct.pack("<HH", 2, 0x10)), (4, bytes(7) + b"\x06Gasket"), (10, b"")]
    (item,) = read("a.xls", b"".join(struct.pack("<HH", kind, len(body)) + body for kind, body in records))
    assert item.text.endswith("Gasket")
