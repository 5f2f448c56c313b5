"""Pictures, which only OCR can read."""

import io
from functools import partial

from PIL import Image, ImageOps

from jobs.intake.content import MAX_PIXELS, Content, Scan, UnpackBudget, Unreadable

# Left to itself Pillow tries every format it knows, and hands some to other programs.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")
Image.MAX_IMAGE_PIXELS = None  # `_check_pixels` gives a clearer error.


def read(data: bytes, budget: UnpackBudget) -> Content:
    picture = open_image(data)
    # Further frames in other formats are animation or previews.
    pages = getattr(picture, "n_frames", 1) if picture.format == "TIFF" else 1
    if pages == 1:
        return Content([Scan(partial(_whole, picture, data))])
    return Content([Scan(partial(_page, picture, number)) for number in range(pages)])


def open_image(data: bytes) -> Image.Image:
    picture = Image.open(io.BytesIO(data), formats=_FORMATS)
    _check_pixels(picture)
    return picture


def upright_grey(picture: Image.Image) -> Image.Image:
    picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith("I"):  # Converting 16 bits to 8 would clip them.
        picture = picture.convert("I").point(lambda value: value / 257)
    if picture.has_transparency_data:  # Transparent pixels are often black underneath.
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture if picture.mode == "1" else picture.convert("L")


def _whole(picture: Image.Image, data: bytes) -> bytes:
    picture.load()  # Decoding it now reports damage at submission, not during OCR.
    return data


def _page(picture: Image.Image, number: int) -> bytes:
    picture.seek(number)
    _check_pixels(picture)
    saved = io.BytesIO()
    upright_grey(picture).save(saved, "PNG", compress_level=3)
    return saved.getvalue()


def _check_pixels(picture: Image.Image) -> None:
    pixels = picture.width * picture.height
    if pixels > MAX_PIXELS:
        raise Unreadable(f"It has {pixels / 1e6:,.0f} megapixels; the limit is {MAX_PIXELS / 1e6:.0f}. Scale it down.")
