"""Tells a picture that could hold content from a logo, a signature or an icon."""

import re
from contextlib import suppress

#: How PNG, JPEG and GIF begin. Office's binary formats keep them in several places, always as they are.
BITMAP = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff[\xdb\xe0\xe1\xe2\xed\xee]|GIF8[79]a")
_MIN_AREA_CM2 = 26
_MIN_LONG_SIDE_CM, _MIN_SHORT_SIDE_CM = 6, 1.2  # a shorter picture is an emblem, and a thinner one a border
_PER_INCH = {"in": 1, "cm": 2.54, "mm": 25.4, "pt": 72, "px": 96, "twip": 1440, "hwp": 7200, "emu": 914_400}
_LENGTH = re.compile(r"\s*(\d+(?:\.\d+)?|\.\d+)\s*(in|cm|mm|pt|px|)\s*")


def is_large(width: float, height: float, unit: str) -> bool:
    """Return whether a picture that is shown at this size could hold content."""
    short_cm, long_cm = sorted(abs(side) * 2.54 / _PER_INCH[unit] for side in (width, height))
    return short_cm * long_cm >= _MIN_AREA_CM2 and long_cm >= _MIN_LONG_SIDE_CM and short_cm >= _MIN_SHORT_SIDE_CM


def is_stated_large(width: str | None, height: str | None, style: str = "") -> bool | None:
    """Judge by lengths as CSS writes them, or return None if there are none. A lone side is taken for a square's."""
    styled = dict(re.findall(r"(?<![\w-])(width|height)\s*:([^;!]+)", style.lower()))
    stated = (_LENGTH.fullmatch(side or "") for side in (styled.get("width", width), styled.get("height", height)))
    inches = [float(side[1]) / _PER_INCH[side[2] or "px"] for side in stated if side]
    return is_large(inches[0], inches[-1], "in") if inches else None


def has_large_bitmap(data: bytes) -> bool:
    """Judge the pictures in the data by their pixels. One that cannot be measured counts as large."""
    from jobs.intake.formats.image import open_image

    with suppress(Exception):  # Pillow raises anything at all on a bad picture
        starts = [match.start() for match in BITMAP.finditer(data)] or [0]
        return any(is_large(*open_image(data[start : start + 2**18]).size, "px") for start in starts)
    return True
