"""PDFs that say where each thing is drawn. One standard font stands for any script, through its map to Unicode."""

import textwrap
import zlib
from itertools import zip_longest

from PIL import Image, ImageDraw, ImageFont

from tests.support.sample_files import pdf_of

WIDTH, HEIGHT = 600, 800


def text(words, x=50, y=700, size=10, font="F"):
    """Every character is half as wide as its size. Font B is the one that a test may break."""
    return (font, size, x, y, words)


def lines(rows, x=50, y=700, size=10, pitch=1.4, font="F"):
    return [text(row, x, y - pitch * size * number, size, font) for number, row in enumerate(rows) if row]


def paragraph(words, **where):
    return lines(textwrap.wrap(words, 90), **where)


def row_by_row(columns, step=220, drop=0, pitch=1.4):
    drawn = (lines(rows, 50 + step * number, 700 - drop * number, pitch=pitch) for number, rows in enumerate(columns))
    return [piece for row in zip_longest(*drawn) for piece in row if piece]


def stroke(left, right, y):
    return f"0.5 w {left} {y} m {right} {y} l S"


def picture(rows=(), top=200, paper=255):
    """A whole page with these rows of print, from `top` points down."""
    image = Image.new("L", (2 * WIDTH, 2 * HEIGHT), paper)
    ImageDraw.Draw(image).multiline_text((100, 2 * top), "\n".join(rows), 0, ImageFont.load_default(24))
    return image


def annotation(entries, x, y=697, width=100, height=14):
    return f"<< /Type /Annot {entries} /F 4 /Rect [{x} {y} {x + width} {y + height}] >>"


def field(entries, x, y=697, width=100):
    return annotation(f"/Subtype /Widget /T (at {x} {y}) {entries}", x, y, width)


def pdf(*pages, misread=None, annotations=(), has_form=True, rotate=0, xfa=None):
    """A page lists texts, operators and pictures, the last as strips from the top.

    `misread` gives what font B's map says for a character. With "no map" the font has only numbered shapes.
    """
    objects = [b"", b""]

    def add(entries, stream=None):
        body = entries.encode()
        if stream is not None:
            body = b"<< %s /Length %d >>\nstream\n%s\nendstream" % (body, len(stream), stream)
        objects.append(body)
        return f"{len(objects)} 0 R"

    used = {letter for page in pages for drawn in page if isinstance(drawn, tuple) for letter in drawn[-1]}
    codes = {letter: ord(letter) for letter in used if letter.isascii()}
    codes |= dict(zip(sorted(used - set(codes)), [*range(174, 256), *range(161, 173)], strict=False))
    good = add(_font(add("", _map(codes, str))))
    other = add(_NUMBERED if misread == "no map" else _font(add("", _map(codes, misread or str))))
    notes, kids = " ".join(map(add, annotations)), []
    for page in pages:
        strips = [drawn for drawn in page if isinstance(drawn, Image.Image)]
        content, pictures = [], ""
        for number, strip in enumerate(strips):
            kind = f"/Subtype /Image /Width {strip.width} /Height {strip.height} /ColorSpace /DeviceGray"
            saved = add(f"{kind} /BitsPerComponent 8 /Filter /FlateDecode", zlib.compress(strip.tobytes(), 1))
            pictures += f"/I{number} {saved} "
            high = HEIGHT / len(strips)
            content.append(f"q {WIDTH} 0 0 {high} 0 {HEIGHT - high * (number + 1)} cm /I{number} Do Q")
        for drawn in page:
            if isinstance(drawn, tuple):
                font, size, x, y, words = drawn
                is_numbered = font == "B" and misread == "no map"
                shapes = "".join(f"{codes[one] - 29:04x}" if is_numbered else f"{codes[one]:02x}" for one in words)
                content.append(f"BT /{font} {size} Tf {x} {y} Td <{shapes}> Tj ET")
            elif isinstance(drawn, str):
                content.append(drawn)
        resources = f"/Resources << /Font << /F {good} /B {other} >> /XObject << {pictures} >> >>"
        sheet = f"/MediaBox [0 0 {WIDTH} {HEIGHT}] /Rotate {rotate} /Contents {add('', ' '.join(content).encode())}"
        kids.append(add(f"<< /Type /Page /Parent 2 0 R {sheet} {resources} /Annots [{notes}] >>"))
    form = f"/AcroForm << /Fields [{notes}] >>" if annotations and has_form else ""
    if xfa:
        form = f"/NeedsRendering true /AcroForm << /Fields [] /XFA {add('', xfa.encode())} >>"
    objects[0] = f"<< /Type /Catalog /Pages 2 0 R {form} >>".encode()
    objects[1] = f"<< /Type /Pages /Count {len(kids)} /Kids [{' '.join(kids)}] >>".encode()
    return pdf_of(objects)


_NUMBERED = (
    "<< /Type /Font /Subtype /Type0 /BaseFont /Shapes /Encoding /Identity-H /DescendantFonts [<< /Type /Font "
    "/Subtype /CIDFontType2 /BaseFont /Shapes /DW 500 "
    "/CIDSystemInfo << /Registry (Adobe) /Ordering (Identity) /Supplement 0 >> >>] >>"
)


def _font(to_unicode):
    letters = f"/Encoding /WinAnsiEncoding /FirstChar 0 /LastChar 255 /Widths [{'500 ' * 256}]"
    return f"<< /Type /Font /Subtype /Type1 /BaseFont /Courier {letters} /ToUnicode {to_unicode} >>"


def _map(codes, read_as):
    pairs = " ".join(f"<{code:02x}> <{read_as(letter).encode('utf-16-be').hex()}>" for letter, code in codes.items())
    ranges = "1 begincodespacerange <00> <ff> endcodespacerange"
    return f"begincmap {ranges} {len(codes)} beginbfchar {pairs} endbfchar endcmap".encode()
