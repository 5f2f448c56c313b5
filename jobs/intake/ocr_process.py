"""The process behind a `Recognition`: it draws the page on its standard input, and then becomes Tesseract."""

import io
import math
import os
import sys

from PIL import Image

from jobs.intake.confinement import confine, memory_file
from jobs.intake.content import MAX_OCR_PIXELS
from jobs.intake.formats.image import open_image, upright_grey
from jobs.intake.ocr import BLANK_ROW, PHOTO_ROW

_MAX_SIDE_PIXELS = 32_000  # Tesseract's coordinates have 16 bits
_INK_CONTRAST, _DUST_SHARE = 40, 0.0002  # of 255 shades, and of the page
_PHOTO_SHARE = 0.3  # of the page; print covers less


def main() -> None:
    (language,) = confine()
    try:
        bitmap = io.BytesIO()
        picture = _draw(sys.stdin.buffer.read())
        picture.save(bitmap, "PPM")
    except Exception:
        sys.exit(os.EX_DATAERR)
    ink_share = _ink_share(picture)
    if ink_share < _DUST_SHARE:  # Tesseract still looks, as one small word is hardly more ink than dust
        os.write(sys.stdout.fileno(), BLANK_ROW.encode())
    elif ink_share > _PHOTO_SHARE:
        os.write(sys.stdout.fileno(), PHOTO_ROW.encode())
    with memory_file(bitmap.getvalue()) as source:
        os.dup2(source.fileno(), sys.stdin.fileno())
    # Mode 1 turns a page that was scanned sideways. Without the last option, Hangul gets a space after each syllable.
    options = ["-l", language, "--psm", "1", "-c", "preserve_interword_spaces=1"]
    options += ["-c", "tessedit_create_txt=1", "-c", "tessedit_create_tsv=1"]  # the table has each word's confidence
    os.execvp("tesseract", ["tesseract", "stdin", "stdout", *options])


def _ink_share(picture: Image.Image) -> float:
    """Return how much of the picture differs from its commonest shade."""
    shades = picture.convert("L").reduce(2).histogram()
    paper = shades.index(max(shades))
    ink = sum(count for shade, count in enumerate(shades) if abs(shade - paper) > _INK_CONTRAST)
    return ink / sum(shades)


def _draw(page: bytes) -> Image.Image:
    if page.startswith(b"%PDF"):
        import pypdfium2

        from jobs.intake.formats.pdf import draw

        picture = upright_grey(draw(pypdfium2.PdfDocument(page)[0]).to_pil())
    else:
        picture = upright_grey(open_image(page))
    scale = min(math.sqrt(MAX_OCR_PIXELS / (picture.width * picture.height)), _MAX_SIDE_PIXELS / max(picture.size))
    if scale < 1:
        return picture.convert("L").resize((math.ceil(picture.width * scale), math.ceil(picture.height * scale)))
    return picture


if __name__ == "__main__":
    main()
