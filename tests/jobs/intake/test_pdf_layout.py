"""A PDF's page is read as it is laid out, in whatever order it was drawn."""

import random
from textwrap import wrap

import pytest

from tests.support.pdf_files import HEIGHT, WIDTH, field, lines, pdf, stroke, text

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
TITLE = "News of the parish for the month of March, and of the county at large"
SELLER, BUYER = ["Acme Ltd", "12 Quay Street", "Falmouth", "TR11 3JT"], ["Bo Lee", "Hafenweg 4", "20095 Hamburg"]
# Each turns the drawing so that a viewer, which turns the page by the key, shows it upright.
TURNS = {0: "", 90: f"0 1 -1 0 {HEIGHT} 0 cm", 180: f"-1 0 0 -1 {WIDTH} {HEIGHT} cm", 270: f"0 -1 1 0 0 {WIDTH} cm"}


def table(rows, xs, y=700, pitch=1.4):
    return [
        cell for x, cells in zip(xs, zip(*rows, strict=True), strict=True) for cell in lines(cells, x, y, 10, pitch)
    ]


def column(words, x, y=700, width=40, size=10):
    return lines(wrap(words, width), x, y, size)


def justified(words, x, width):
    drawn = []
    *full, last = wrap(words, width)
    for number, line in enumerate(full):
        left, stretch = x, (width - len(line)) / max(1, line.count(" "))
        for word in line.split():
            drawn.append(text(word, left, 700 - 14 * number))
            left += 5 * (len(word) + 1 + stretch)
    return [*drawn, text(last, x, 700 - 14 * len(full))]


@pytest.fixture
def readings(read):
    """Return the texts of a page as it is given, backwards, shuffled, and turned each way."""

    def texts(page):
        orders = [page, page[::-1], *(random.Random(seed).sample(page, len(page)) for seed in range(6))]
        files = [pdf(order) for order in orders]
        files += [pdf([TURNS[turn], *orders[2]], rotate=shown) for turn in (90, 180, 270) for shown in (0, turn)]
        return {read("a.pdf", file)[0].text for file in files}

    return texts


FORMS = {
    "labels far from their values": (
        table([("Date:", "Jan 1, 2022"), ("Due Date:", "Jan 31, 2022"), ("Balance Due:", "$127.50")], (50, 480)),
        ["Date: Jan 1, 2022", "Due Date: Jan 31, 2022", "Balance Due: $127.50"],
    ),
    "a larger value": ([text("Total"), text("£912.00", 300, size=18)], ["Total £912.00"]),
    "a value below its label": (
        [*lines(["Due Date:", "Jan 31, 2022"]), *lines(["Balance", "£912.00"], y=650)],
        ["Due Date: Jan 31, 2022", "Balance £912.00"],
    ),
    "values below a row of labels": (
        table([("Issued", "Due", "Total"), ("2 March 2027", "1 April 2027", "£912.00")], (50, 200, 350)),
        ["Issued 2 March 2027", "Due 1 April 2027", "Total £912.00"],
    ),
    "rows of labels and of values in turn": (
        table([("Name:", "Born:"), ("Bo Lee", "4 May 1990"), ("Town:", "Since:"), ("Truro", "2011")], (50, 250)),
        ["Name: Bo Lee", "Born: 4 May 1990", "Town: Truro", "Since: 2011"],
    ),
    "a table": (
        table([("Item", "Qty", "Sum"), ("Pump", "2", "640.00"), ("Seal", "", "20.00")], (50, 250, 350)),
        ["Item Qty Sum", "Pump 2 640.00", "Seal 20.00"],
    ),
    "items with notes between them": (
        table(
            [("Item", "Qty", "Sum"), ("Pump", "2", "640"), ("Note: used", "", ""), ("Seal", "3", "200")], (50, 250, 350)
        ),
        ["Item Qty Sum", "Pump 2 640", "Note: used", "Seal 3 200"],
    ),
    "a table of words": (
        table([("Name", "Bo Lee"), ("Street", "12 Quay Street"), ("Town", "Salem, OR 97301")], (50, 250)),
        ["Name Bo Lee", "Street 12 Quay Street", "Town Salem, OR 97301"],
    ),
    "a table with numbered names": (
        table([("Desk", "Room"), *((f"Model {n}", f"Office {n}") for n in range(1, 5))], (50, 250)),
        ["Desk Room", *(f"Model {n} Office {n}" for n in range(1, 5))],
    ),
    "wrapped cells": (
        table([("Strong white", "40", "1,040.00"), ("flour", "", ""), ("Rye flour", "8", "244.00")], (50, 250, 350)),
        ["Strong white flour 40 1,040.00", "Rye flour 8 244.00"],
    ),
    "cells centred between rules": (
        [
            *(stroke(40, 500, y) for y in (712, 682, 666)),
            *lines(["Pump for the", "Harbour Works"]),
            text("640.00", 400, 693),
            *table([("Seal", "20.00")], (50, 400), 671),
        ],
        ["Pump for the Harbour Works 640.00", "Seal 20.00"],
    ),
    "terms and their meanings": (
        [text("Harbour"), *column(HARBOUR, 200), text("School", y=600), *column(SCHOOL, 200, 600)],
        [f"Harbour {HARBOUR}", f"School {SCHOOL}"],
    ),
    "addresses side by side": ([*lines(SELLER), *lines(BUYER, 350)], [*SELLER, *BUYER]),
    "addresses under headings": (
        [*lines(["Bill to:", *SELLER]), *lines(["Ship to:", *BUYER], 350)],
        ["Bill to: Acme Ltd", *SELLER[1:], "Ship to: Bo Lee", *BUYER[1:]],
    ),
    "an address beside labels, over a table": (
        [
            *lines(SELLER),
            *table([("Invoice", "R-2041"), ("Date", "02.03.2027"), ("Due", "01.04.2027")], (350, 450)),
            *table([("Pump", "2", "640.00"), ("Seal", "3", "20.00")], (50, 350, 450), 630),
        ],
        [*SELLER, "Invoice R-2041", "Date 02.03.2027", "Due 01.04.2027", "Pump 2 640.00", "Seal 3 20.00"],
    ),
    "a note beside the totals": (
        [*column(FERRY, 50), *table([("Net:", "760.00"), ("VAT:", "152.00"), ("Total:", "912.00")], (380, 480))],
        None,
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_labels_tables_and_addresses_are_read_as_laid_out(readings, name):
    page, expected = FORMS[name]
    (found,) = readings(page)
    if expected:
        assert found.splitlines() == expected
    else:
        assert found.endswith("free of charge.\nNet: 760.00\nVAT: 152.00\nTotal: 912.00")


PROSE = {
    "a title, a footnote and a foot": (
        [
            *(text("Parish news", y=770), text("Page 4", 450, 770), text(TITLE, y=730, size=14)),
            *(*column(HARBOUR, 50), *column(SCHOOL, 270), text("1 See the minutes.", y=605, size=8)),
            *(text("March", y=40), text("Truro", 450, 40)),
        ],
        ["Parish news Page 4", TITLE, HARBOUR, "1 See the minutes.", SCHOOL, "March Truro"],
    ),
    "three columns": (
        [
            text(TITLE, y=730),
            *column(HARBOUR, 50, width=30),
            *column(SCHOOL, 220, 695, 30),
            *column(FERRY, 390, width=30),
        ],
        [TITLE, HARBOUR, SCHOOL, FERRY],
    ),
    "a figure at the top of a column": (
        [*column(f"{HARBOUR} {FERRY} {HARBOUR}", 50), text("Figure 1: The quay", 300, 610), *column(SCHOOL, 270, 580)],
        [HARBOUR, FERRY, HARBOUR, "Figure 1: The quay", SCHOOL],
    ),
    "a caption across the columns": (
        [
            *column(HARBOUR, 50),
            *column(SCHOOL, 270),
            text(TITLE, y=600),
            *column(FERRY, 50, 570),
            *column(HARBOUR, 270, 570),
        ],
        [HARBOUR, SCHOOL, TITLE, FERRY, HARBOUR],
    ),
    "columns of two lines": (
        [*column(HARBOUR[:70], 50), *column("lessons go on in the church rooms until the boiler is new.", 270)],
        [HARBOUR[:70].strip(), "lessons go on in the church rooms until the boiler is new."],
    ),
    "a side bar": (
        [*lines(["Editor", "Bo Lee", "Office", "Open daily"]), *column(HARBOUR, 200)],
        ["Editor Bo Lee Office Open daily", HARBOUR],
    ),
}


@pytest.mark.parametrize("name", PROSE)
def test_columns_of_prose_are_read_one_by_one(readings, name):
    page, expected = PROSE[name]
    assert {" ".join(found.split()) for found in readings(page)} == {" ".join(expected)}


@pytest.mark.parametrize("width", [22, 30, 45])
def test_the_stretched_spaces_of_justified_columns_part_nothing(read, width):
    page = [*justified(HARBOUR, 50, width), *justified(FERRY, 70 + 5 * width, width)]
    assert read("a.pdf", pdf(page))[0].text.split() == f"{HARBOUR} {FERRY}".split()


@pytest.mark.parametrize("seed", range(10))
def test_any_table_of_sums_keeps_its_rows(readings, seed):
    chance = random.Random(seed)
    names = [word.capitalize() for word in HARBOUR.split() if word.isalpha()]
    sums = range(chance.randint(1, 3))
    rows = [
        (" ".join(chance.sample(names, chance.randint(1, 3))), *(f"{chance.uniform(1, 9999):.2f}" for _ in sums))
        for _ in range(chance.randint(3, 20))
    ]
    page = table(rows, (50, 250, 350, 450)[: len(rows[0])], pitch=chance.uniform(1.1, 3))
    assert readings(page) == {"\n".join(map(" ".join, rows))}


def test_hebrew_labels_stand_before_their_values_on_the_left(read):
    page = [*lines(["12/03/2024", "640"], 100), *lines([":ךיראת", ":םוכס"], 400)]
    assert read("a.pdf", pdf(page))[0].text == "תאריך: 12/03/2024\nסכום: 640"


def test_text_up_the_margin_stays_whole_and_comes_last(read):
    margin = ["q 0 1 -1 0 30 600 cm", text("Printed in Truro", 0, 0), "Q"]
    found = read("a.pdf", pdf([*margin, *column(HARBOUR, 50)]))[0].text
    assert found.split() == f"{HARBOUR} Printed in Truro".split()


def test_a_tilted_page_keeps_its_rows(read):
    rows = [(f"Delivery of flour in week {week}", f"{week}40.00") for week in range(1, 7)]
    page = ["1 0.025 -0.025 1 0 0 cm", *table(rows, (50, 450))]
    assert read("a.pdf", pdf(page))[0].text.splitlines() == list(map(" ".join, rows))


def test_an_entry_above_all_text_comes_first(read):
    page = lines(["Signed", "Dated"], pitch=3)[::-1]
    assert read("a.pdf", pdf(page, annotations=[field("/FT /Tx /V (Copy)", 50, 760)]))[0].text == "Copy\nSigned\nDated"


def test_digits_drawn_one_below_the_other_are_not_one_number(read):
    rows = [("Pump", "2"), ("Seal", "3"), ("Hose", "1"), ("Clip", "8"), ("Bolt", "4")]
    assert read("a.pdf", pdf(table(rows, (50, 250))))[0].text.splitlines() == list(map(" ".join, rows))
