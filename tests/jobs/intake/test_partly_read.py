"""A document that was only partly read is marked for review, and a logo is no reason."""

import base64
import io
import json
import random
import shutil
from email.message import EmailMessage

import pytest
from PIL import Image, ImageDraw

from jobs.intake.content import InMemory
from jobs.intake.extract import Extraction
from jobs.intake.tables import Columns
from tests.support import pdf_files
from tests.support import sample_files as make
from tests.support.sample_files import workbook

TEXT = "Invoice 12 from Acme Ltd, for the new pump and its seals."
LOGO, SCREENSHOT = (180, 70), (700, 260)  # in pixels, at 96 to the inch
needs_tesseract = pytest.mark.skipif(not shutil.which("tesseract"), reason="apt-get install tesseract-ocr")


def png(width, height):
    return make.saved(Image.new("L", (width, height), "grey"))


def in_docx(width, height):
    drawing = f'<inline xmlns="urn:drawing"><extent cx="{9525 * width}" cy="{9525 * height}"/><blip/></inline>'
    return make.word(f"<w:p><w:r><w:t>{TEXT}</w:t><w:drawing>{drawing}</w:drawing></w:r></w:p>")


def in_xlsx(width, height):
    def fill(sheet, _):
        sheet.write("A1", TEXT)
        scale = {"x_scale": 0.25, "y_scale": 0.25}  # the size on the page counts, not the pixels
        sheet.insert_image("A3", "a.png", {"image_data": io.BytesIO(png(4 * width, 4 * height)), **scale})

    return workbook(fill)


def in_rtf(width, height):
    return rf"{{\rtf1 {TEXT}{{\pict\pngblip\picwgoal{15 * width}\pichgoal{15 * height} {png(9, 9).hex()}}}}}"


def in_hwpx(width, height):
    picture = f'<hp:pic><hp:sz width="{75 * width}" height="{75 * height}"/></hp:pic>'
    return make.hwpx(f"<hp:p><hp:run><hp:t>{TEXT}</hp:t>{picture}</hp:run></hp:p>")


def in_pdf(width, height, y=300):
    picture = f"q {0.75 * width} 0 0 {0.75 * height} 40 {y} cm BI /W 1 /H 1 /CS /G /BPC 8 ID x EI Q"
    return pdf_files.pdf([("F", 11, 40, 600, TEXT), picture])


def in_html(width, height):
    return f"<p>{TEXT}<img src='data:image/png;base64,{base64.b64encode(png(width, height)).decode()}'>"


def in_mail(width, height, stated=""):
    mail = EmailMessage()
    mail.set_content(f"<p>{TEXT}<img src='cid:a@b' {stated}>", "html")
    mail.add_related(png(width, height), "image", "png", cid="<a@b>", disposition="inline")
    return mail.as_bytes()


def with_hidden_row():
    def fill(sheet, _):
        sheet.write_column("A1", [TEXT, "Total: 4,500.00 EUR"])
        sheet.set_row(1, options={"hidden": True})

    return workbook(fill)


MAKERS = {
    "a.docx": in_docx,
    "a.xlsx": in_xlsx,
    "a.rtf": in_rtf,
    "a.hwpx": in_hwpx,
    "a.pdf": in_pdf,
    "a.html": in_html,
    "a.eml": in_mail,
}


@pytest.mark.parametrize("name", MAKERS)
def test_a_large_picture_is_a_doubt_and_a_logo_is_not_even_noted(read, name):
    assert read(name, MAKERS[name](*SCREENSHOT))[0].doubt == "Left out: pictures."
    with_logo = read(name, MAKERS[name](*LOGO))[0]
    assert TEXT in with_logo.text and (with_logo.note, with_logo.doubt) == (None, None)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("letterhead.pdf", in_pdf(700, 100, y=pdf_files.HEIGHT - 90)),
        ("sharp-logo.eml", in_mail(*SCREENSHOT, stated="width=140")),
        ("struck.html", f"<p>{TEXT}<s>500</s>"),
        ("preview.html", f"<p hidden>Your invoice is here<p>{TEXT}"),
        ("western.txt", f"{TEXT} {TEXT} It costs £640.".encode("cp1252")),
    ],
    ids=lambda value: value if isinstance(value, str) and "<" not in value else "",
)
def test_what_takes_nothing_from_the_text_is_no_doubt(read, name, data):
    item = read(name, data)[0]
    assert TEXT in item.text and item.doubt is None


@pytest.mark.parametrize(
    ("name", "data", "doubt"),
    [
        ("a.eml", make.mail("Invoice", TEXT, {"total.pages": b"x"}), "kinds that are not read"),
        ("a.html", f"<p hidden>{4 * TEXT}<p>{TEXT}", "hidden text"),
        ("a.txt", "Счёт 12".encode("cp1251"), "encoding was guessed"),
        ("a.txt", f"{TEXT} Köln, Zürich, Málaga".encode() + b"\xff", "could not be decoded"),
    ],
    ids=["attachment", "hidden text", "code page", "stray byte"],
)
def test_text_that_is_missing_or_guessed_is_a_doubt(read, name, data, doubt):
    assert doubt in read(name, data)[0].doubt


def test_a_hidden_or_struck_row_of_a_table_is_a_doubt():
    def fill(sheet, look):
        struck = look({"font_strikeout": True})
        sheet.write_column("A1", ["text", "plain", "hidden"])
        sheet.set_row(2, options={"hidden": True})
        sheet.write("A4", "struck", struck)
        sheet.write_rich_string("A5", "partly ", struck, "struck")

    rows = Extraction(ocr=False, columns=Columns(("text",))).of(InMemory("a.xlsx", workbook(fill)))
    assert [row.text for row in rows if row.doubt] == ["hidden", "struck", "partly struck"]


def marked(site):
    """Return the paths that `--review` gives, once the rows are seen to agree with it."""
    paths = {
        json.loads(line)["path"]
        for line in site("results", "last", "--review", "--format", "jsonl").stdout.splitlines()
    }
    assert paths == {path for path, row in site.rows().items() if row["review"]}
    return paths


def test_a_partly_read_document_is_marked_also_when_its_answer_is_reused(anywhere):
    site = anywhere
    files = {"mixed.pdf": make.pdf([TEXT, "Total"], {1}), "row.xlsx": with_hidden_row(), "logo.xlsx": in_xlsx(*LOGO)}
    folder = site.folder(files)
    for _ in range(2):
        site.do(folder, "--field", "total:money", "--no-ocr")
        assert marked(site) == {"mixed.pdf", "row.xlsx"}
    row = site.rows()["row.xlsx"]
    assert row["reused"] and row["review"] == "Left out: hidden rows or columns."


def test_the_mark_stays_until_a_person_has_checked_every_answer(site):
    site.do(site.folder({"row.xlsx": with_hidden_row()}), "--labels", "invoice,lease", "--field", "total:money")
    site("correct", "last", "row.xlsx", "--label", "lease")
    assert marked(site) == {"row.xlsx"}
    site("correct", "last", "row.xlsx", "--field", "total=4,500.00 EUR")
    assert marked(site) == set()


def scribbles():
    image, chance = make.drawing("").resize((1200, 700)), random.Random(1)
    for y in range(80, 640, 70):
        for x in range(60, 1100, 26):
            points = [(x + chance.randrange(20), y + chance.randrange(30)) for _ in range(4)]
            ImageDraw.Draw(image).line(points if chance.random() > 0.2 else [], "black", 3)
    return make.saved(image)


@needs_tesseract
def test_a_scan_that_ocr_turns_into_nonsense_is_marked_and_one_with_a_blank_back_is_not(site):
    folder = site.folder({"duplex.pdf": make.pdf([TEXT, ""], {0, 1}), "scribbles.png": scribbles()})
    site.do(folder, "--ocr", "--field", "total:money")
    assert marked(site) == {"scribbles.png"}
    reason = site.rows()["scribbles.png"]["review"]
    assert "OCR may have misread page 1." in reason and "--ocr-language" in reason
    assert not any("\ufdd5" in text or "\t" in text for (text,) in site.sql("SELECT content FROM texts"))
