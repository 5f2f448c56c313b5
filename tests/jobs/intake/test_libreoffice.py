"""One letter, one workbook and one slide, saved by LibreOffice in every format that it writes."""

import shutil
import subprocess

import pytest

from jobs.intake.extract import extract

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")]

SPACES = {name: name for name in ("office", "text", "style", "table", "presentation")} | {
    "draw": "drawing",
    "svg": "svg-compatible",
    "number": "datastyle",
}
LOOKS = """
<style:style style:name="struck" style:family="text">
  <style:text-properties style:text-line-through-style="solid" style:text-line-through-type="single"/></style:style>
<style:style style:name="raised" style:family="text"><style:text-properties style:text-position="super 58%"/>
</style:style>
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
    def saved_as(suffix, kind, body):
        spaces = "".join(f' xmlns:{key}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for key, n in SPACES.items())
        source = tmp_path / f"a.fod{kind[0]}"
        source.write_text(
            f'<?xml version="1.0" encoding="UTF-8"?><office:document{spaces} office:version="1.3" '
            f'xmlns:dc="http://purl.org/dc/elements/1.1/" office:mimetype="application/vnd.oasis.opendocument.{kind}">'
            f"<office:automatic-styles>{LOOKS}</office:automatic-styles><office:master-styles>{MARGINS}"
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
