"""A PDF is read as it is shown, and what only resembles a fault is left alone."""

import codecs
from textwrap import wrap

import pytest
from PIL import Image

from tests.support.pdf_files import annotation, field, lines, paragraph, pdf, picture, row_by_row, stroke, text

HARBOUR = (
    "The harbour board met on Monday and agreed to dredge the inner basin before the herring season opens in the "
    "autumn. Work starts in May and will cost 40,000 pounds, which the county has promised to lend."
)
SCHOOL = (
    "The village school will close for a week while builders replace the old boiler and mend the windows of the "
    "assembly hall. Parents were told by letter, and lessons go on in the church rooms until then."
)
FERRY = (
    "A new ferry timetable begins next month with two more sailings each day and a late boat on Fridays for those "
    "who work in town. Fares stay as they are, but bicycles will no longer travel free of charge."
)
GERMAN = (
    "Die Schule im Dorf bleibt eine Woche geschlossen, weil Handwerker den Kessel und die Fenster der Aula "
    "erneuern. Die Eltern der Kinder wurden per Brief vom Leiter der Schule über den Umzug informiert."
)
KOREAN = "항만 위원회는 월요일에 회의를 열고 가을 청어 철이 시작되기 전에 내항을 준설하기로 합의했다. "
KOREAN += "공사는 오월에 시작된다."
NOTICE = f"{SCHOOL} {FERRY}"


@pytest.fixture
def row(read):
    return lambda *pages, ocr=False, **rest: read("a.pdf", pdf(*pages, **rest), ocr)[0]


def flat(words):
    return " ".join(words.split())


def shifted(by):
    return lambda letter: chr(ord(letter) + by)


@pytest.mark.parametrize(
    ("words", "misread"),
    [
        pytest.param(HARBOUR, "no map", id="no map"),
        pytest.param(HARBOUR, shifted(0xF000), id="private"),
        pytest.param(HARBOUR, shifted(1), id="one up"),
        pytest.param(HARBOUR, shifted(-29), id="numbers of shapes"),
        pytest.param(HARBOUR, shifted(0x100), id="accented"),
        pytest.param(HARBOUR, lambda letter: codecs.encode(letter, "rot13"), id="cipher"),
        pytest.param(HARBOUR, lambda letter: chr(33 + ord(letter) * 37 % 94), id="shuffled"),
        pytest.param(HARBOUR, lambda letter: chr(0x4E00 + 37 * ord(letter)), id="Chinese"),
        pytest.param(HARBOUR, lambda letter: chr(0x400 + 41 * ord(letter)), id="many scripts"),
        pytest.param(HARBOUR, lambda letter: "\ufffd", id="unknown"),
        pytest.param(KOREAN, lambda letter: chr(ord(letter) - 77) if letter > "가" else letter, id="Korean"),
    ],
)
def test_a_broken_font_is_refused_by_name_or_read_by_ocr(row, words, misread):
    page = paragraph(words, font="B")
    assert "font map is broken" in row(page, misread=misread).error
    assert [type(one) for one in row(paragraph(SCHOOL), page, misread=misread, ocr=True).pages] == [str, bytes]


def test_only_the_pages_with_a_broken_font_are_left_out(row):
    item = row(paragraph(SCHOOL), paragraph(HARBOUR, font="B"), misread=shifted(1))
    assert (item.text, item.note) == (SCHOOL, "1 of 2 pages has a broken font map and was not read. Use --ocr.")


@pytest.mark.parametrize("misread", [shifted(1), shifted(0xF000), "no map"])
def test_a_broken_font_beside_a_sound_one_loses_only_its_own_words(row, misread):
    page = [*paragraph(f"{NOTICE} {GERMAN}"), *paragraph(HARBOUR, y=400, font="B")]
    item = row(page, misread=misread)
    assert flat(item.text.replace("\ufffd", "")) == f"{NOTICE} {GERMAN}"
    assert "--ocr" in item.note
    assert isinstance(row(page, misread=misread, ocr=True).pages[0], bytes)


@pytest.mark.parametrize(
    "words",
    [
        KOREAN,
        "港务委员会星期一开会，同意在秋季鲱鱼季节开始之前疏浚内港。工程将于五月开始，费用由县政府借出。",
        "港湾委員会は月曜日に会議を開き、秋のニシン漁が始まる前に内港を浚渫することで合意した。",
        "สัญญาเช่านี้ทำขึ้นที่กรุงเทพมหานคร ผู้เช่าตกลงชำระค่าเช่าเดือนละ 4,500 บาท",
        "Арендатор платит за лодочный сарай каждый месяц в первый рабочий день.",
        "Każdy człowiek posiada wszystkie prawa i wolności bez względu na jakiekolwiek różnice rasy, płci, języka.",
        "Tất cả mọi người sinh ra đều được tự do và bình đẳng về nhân phẩm và quyền lợi.",
        "mkdir -p /tmp/pkg && chmod 755 /tmp/pkg; gzip -dc pkg.tgz | cpio -idmv; for (idx = 0; idx < max_buf; idx++) "
        "{ buf[idx] = hdr->flg & msk; } mov eax, ebx; jmp fwd; cmp ecx, edx; push ebp; pop ebp; jnz bck; xchg",
        "png jpg gif bmp pdf zip xml csv php dwg dxf wmv mpg wav mkv ogg " * 3 + "GBP CHF JPY HKD",
        "XK-200/B $14.50 QZ-310/F $7.25 WV-118/H $112.00 JB-77/K $3.10 MP-5/G $41.90 #4471 15% VAT",
        "Seal: " + "qZ3+vKx9/JbWm4PfYh7Gc2Dw8XkVj5BzQy1HgF6pMd0 " * 4 + "==",
    ],
    ids=lambda words: ascii(words[:4]),
)
def test_other_scripts_code_and_price_lists_are_no_gibberish(row, words):
    item = row(paragraph(words))
    assert (flat(item.text), item.note) == (words, None)


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ([text("cafe"), text("´", 65), text("noir", 75)], "café noir"),
        ([text("caf"), text("´", 65), text("e noir", 65)], "café noir"),
        ([text("´", 50, 702.5), text("Ecole", 50)], "École"),
        ([text("Die U"), text("¨", 70, 702.5), text("bung", 75)], "Die Übung"),
        ([text("garc"), text("¸", 65), text("on", 70)], "garçon"),
        ([text("na"), text("¨", 60), text("ıve", 60)], "naïve"),
        ([text("ete a Nimes"), text("´", 50), text("´", 60), text("`", 70), text("ˆ", 85)], "été à Nîmes"),
        ([text("don´t run `make` for x^2 in ~user")], "don´t run `make` for x^2 in ~user"),
    ],
)
def test_an_accent_joins_the_letter_under_it(row, page, expected):
    assert row(page).text == expected


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ([text("Rent 640"), text("1", 90, 704, 7), text("net", 99)], "Rent 640¹ net"),
        ([text("10"), text("-3", 60, 704, 7), text("mol", 72)], "10⁻³ mol"),
        ([text("40 m"), text("2", 70, 704, 7), text(", dry", 73.5)], "40 m², dry"),
        ([text("the 1"), text("st", 75, 704, 7), text("of May", 87)], "the 1st of May"),
        ([text("2"), text("n", 55, 704, 7), text("ways", 64)], "2ⁿ ways"),
        ([text("101"), text("2", 65, 698, 7)], "101₂"),
        ([text("Total"), text("640", 200, 702)], "Total 640"),
    ],
)
def test_a_superscript_does_not_join_its_number(row, page, expected):
    assert row(page).text == expected


RENT = text("The rent is 500640 pounds.")


@pytest.mark.parametrize(
    ("page", "annotations"),
    [
        ([RENT, stroke(110, 125, 703)], []),
        ([RENT, "110 702.5 15 0.6 re f"], []),
        ([RENT, stroke(110, 125, 702), stroke(110, 125, 703.5)], []),
        ([RENT, stroke(110, 115, 703), stroke(115, 120, 703), stroke(120, 125, 703)], []),
        ([text("The rent is 500640 pounds.", 0, size=40), "240 710 60 4 re f"], []),
        ([RENT], [annotation("/Subtype /StrikeOut", 110, 697, 15, 12)]),
    ],
)
def test_struck_text_is_left_out_with_a_note(row, page, annotations):
    item = row(page, annotations=annotations, has_form=False)
    assert (item.text, item.note) == ("The rent is 640 pounds.", "Left out: deleted or struck-out text.")


@pytest.mark.parametrize(
    "drawn",
    [
        pytest.param([stroke(110, 125, 698.5)], id="underline"),
        pytest.param([stroke(50, 180, 709)], id="rule above"),
        pytest.param([stroke(20, 400, 703)], id="grid"),
        pytest.param([stroke(x, x + 6, 703) for x in range(20, 400, 9)], id="dashed grid"),
        pytest.param(["0.9 g 110 698 15 9 re f"], id="highlight"),
    ],
)
def test_other_lines_strike_nothing(row, drawn):
    item = row([RENT, *drawn])
    assert (item.text, item.note) == (RENT[-1], None)


@pytest.mark.parametrize(
    ("from_the_left", "expected"),
    [
        ("םויה םתחנ הזוחה", "החוזה נחתם היום"),
        (".(17% סמ ללוכ) 4,500 ריחמה", "המחיר 4,500 (כולל מס 17%)."),
        ("םלשת Acme Israel תרבח", "חברת Acme Israel תשלם"),
        ("$50 דע 4-7 םיפיעס", "סעיפים 4-7 עד $50"),
        ("The word םלוע םולש means hello", "The word שלום עולם means hello"),
        ("12/03/2024 يف دقعلا عيقوت مت", "تم توقيع العقد في 12/03/2024"),
        ("%14 و 7-4 داوملا", "المواد 4-7 و 14%"),
        ("\ufee1\ufefc\ufeb3 ٤٥٠٠ \ufee2\ufe97", "تم ٤٥٠٠ سلام"),
    ],
)
@pytest.mark.parametrize("order", ["whole", "from the left", "from the right"])
def test_hebrew_and_arabic_are_in_reading_order(row, from_the_left, expected, order):
    letters = [text(letter, 50 + 5 * at) for at, letter in enumerate(from_the_left)]
    page = {"whole": [text(from_the_left)], "from the left": letters, "from the right": letters[::-1]}[order]
    assert row(page).text == expected


def test_a_hebrew_table_has_the_cells_of_every_row_from_the_right(row):
    page = row_by_row([["ריחמ", "640", "20"], ["תומכ", "2", "3"], ["טירפ", "הבאשמ", "Pump XL"]], 100)
    assert row(page).text == "פריט כמות מחיר\nמשאבה 2 640\nPump XL 3 20"


@pytest.mark.parametrize(
    ("texts", "width", "layout"),
    [
        pytest.param([HARBOUR, SCHOOL], 40, {}, id="two"),
        pytest.param([HARBOUR, SCHOOL, FERRY], 30, {"step": 170}, id="three"),
        pytest.param([f"{HARBOUR} {FERRY}", SCHOOL], 40, {}, id="uneven"),
        pytest.param([HARBOUR, SCHOOL], 40, {"drop": 3}, id="a little lower"),
        pytest.param([HARBOUR, SCHOOL], 40, {"drop": 5, "pitch": 1.1}, id="half a line lower"),
        pytest.param([GERMAN, GERMAN.replace("Schule", "Kirche")], 40, {}, id="German"),
        pytest.param([f"{KOREAN} {KOREAN}", f"끝으로 {KOREAN} {KOREAN}"], 30, {}, id="Korean"),
    ],
)
@pytest.mark.parametrize("rotate", [0, 90])
def test_columns_drawn_row_by_row_are_read_one_by_one(row, texts, width, layout, rotate):
    title = "News of the parish for the month of March, and of the county"
    columns = row_by_row([wrap(words, width) for words in texts], **layout)
    page = [text(title, y=740), *columns, text("Parish news", y=40), text("Page 1", 500, 40)]
    assert flat(row(page, rotate=rotate).text) == " ".join([title, *texts, "Parish news Page 1"])


@pytest.mark.parametrize(
    "rows",
    [
        [("pump, centrifugal, with base plate", "640.00"), ("seal kit for the pump, with gaskets", "20.00")],
        [
            ("pump, 3 kW, incl. base plate", "sent by road, approx. 3 days"),
            ("seal kit, incl. all gaskets", "sent by post, approx. 2 days"),
        ],
        [
            ("Who repairs the roof of the shed?", "The landlord does, in the spring."),
            ("Who paints the doors of the shed?", "The tenant does, every year."),
        ],
        [
            ("사무용 책상 및 의자 세트 납품 설치", "본관 회의실에 2024. 3. 1. 설치"),
            ("복합기 임대 및 유지 보수 계약 체결", "별관 민원실에 2024. 4. 1. 설치"),
        ],
    ],
)
def test_a_table_keeps_its_rows(row, rows):
    page = row_by_row(zip(*rows * 3, strict=True))
    assert flat(row(page).text) == " ".join(map(" ".join, rows * 3))


PRINT = wrap(HARBOUR, 70)


@pytest.mark.parametrize(
    ("pictures", "y"),
    [
        pytest.param(lambda: [picture(PRINT)], 100, id="notice below"),
        pytest.param(lambda: [picture(PRINT)], 780, id="notice above"),
        pytest.param(lambda: [picture(PRINT, top=40)], 400, id="notice in the middle"),
        pytest.param(lambda: [picture(PRINT, paper=150)], 100, id="grey paper"),
        pytest.param(
            lambda: [picture(PRINT).crop((0, y, 1200, y + 400)) for y in range(0, 1600, 400)], 100, id="strips"
        ),
    ],
)
def test_a_scan_under_a_notice_gets_ocr(row, pictures, y):
    page = [*pictures(), *paragraph(NOTICE, y=y)]
    item = row(page)
    assert flat(item.text) == NOTICE
    assert item.note == "1 of 1 pages has a scan beside its text, and the scan was not read. Use --ocr."
    assert isinstance(row(page, ocr=True).pages[0], bytes)


@pytest.mark.parametrize(
    ("background", "drawn"),
    [
        pytest.param(lambda: picture(["Acme Ltd, 1 Quay Street"], top=40), paragraph(NOTICE, y=550), id="letterhead"),
        pytest.param(lambda: Image.linear_gradient("L"), paragraph(NOTICE, y=550), id="shaded"),
        pytest.param(
            lambda: Image.linear_gradient("L"), lines(["Results", "Sales are up"], y=500, size=30), id="slide"
        ),
        pytest.param(lambda: picture(PRINT), ["3 Tr", *paragraph(NOTICE)], id="has had OCR"),
    ],
)
def test_text_over_a_background_is_no_scan(row, background, drawn):
    item = row([background(), *drawn], ocr=True)
    assert item.text
    assert not item.pages


@pytest.mark.parametrize(
    ("page", "annotations", "expected"),
    [
        (
            lines(["Name:", "Sum:"], pitch=3),
            [field("/FT /Tx /V (640)", 100, 667), field("/FT /Tx /V <FEFFAE40>", 100)],
            "Name: 김\nSum: 640",
        ),
        (
            [text("First:"), text("Last:", 300)],
            [field("/FT /Tx /V (Lee)", 350), field("/FT /Tx /V (Ann)", 100)],
            "First: Ann Last: Lee",
        ),
        (lines(["Street", "Town"], pitch=5), [field("/FT /Tx /V (Quay)", 50, 682)], "Street Quay\nTown"),
        (
            [text("Married?"), text("Yes", 170), text("No", 240)],
            [field("/FT /Btn /V /Off /AS /Off", 155, width=12), field("/FT /Btn /V /On /AS /On", 225, width=12)],
            "Married? [ ] Yes [x] No",
        ),
        ([text("Agreed")], [field("/FT /Btn /V /Yes", 100, width=12)], "Agreed [x]"),
        ([text("Land")], [field("/FT /Ch /Ff 131072 /Opt [[(FR) (France)]] /V (FR)", 100)], "Land France"),
        ([text("Code")], [field("/FT /Tx /Ff 8192 /V (secret)", 100)], "Code"),
        (
            [text("Order")],
            [field(f"/FT /Tx /V ({cell})", 50 + at % 2 * 150, 640 - at // 2 * 20) for at, cell in enumerate("A1B2")],
            "Order\nA 1\nB 2",
        ),
        (
            lines(["Cause:", "Date:"], pitch=3),
            [annotation("/Subtype /FreeText /Contents (Frost)", 100)],
            "Cause: Frost\nDate:",
        ),
    ],
)
@pytest.mark.parametrize("how", [{}, {"has_form": False}, {"rotate": 90}], ids=["form", "pages copied", "on its side"])
def test_what_was_filled_in_stands_beside_its_question(row, page, annotations, expected, how):
    assert row(page, annotations=annotations, **how).text == expected


def test_an_xfa_form_gives_its_questions_and_answers(row):
    xfa = """<xdp:xdp xmlns:xdp="http://ns.adobe.com/xdp/">
      <template xmlns="http://www.xfa.org/schema/xfa-template/3.3/"><subform name="form">
        <draw><value><text>Grant application</text></value></draw>
        <field name="sum"><caption><value><text>Sum asked for:</text></value></caption></field>
        <field name="ok"><ui><checkButton/></ui><caption><value><text>Agreed</text></value></caption></field>
      </subform></template>
      <xfa:datasets xmlns:xfa="http://www.xfa.org/schema/xfa-data/1.0/"><xfa:data>
        <form><sum>4,200</sum><ok>1</ok><purpose>Slipway</purpose></form>
      </xfa:data></xfa:datasets></xdp:xdp>"""
    expected = "Grant application\nSum asked for: 4,200\n[x] Agreed\npurpose: Slipway"
    assert row([text("Please wait...")], xfa=xfa).text == expected
