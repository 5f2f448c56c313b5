"""The functions of PDFium that are called for each word or object, without the checks that triple a call's time.

Their arguments must be integers, PDFium's own pointers, or made by `ctypes.byref`.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import pypdfium2.raw as raw


def _unchecked(function: Any) -> Callable[..., Any]:
    unchecked: Any = ctypes.PYFUNCTYPE(function.restype)(ctypes.cast(function, ctypes.c_void_p).value or 0)
    unchecked.argtypes = None
    return unchecked  # type: ignore[no-any-return]


character_box = _unchecked(raw.FPDFText_GetLooseCharBox)
character_origin = _unchecked(raw.FPDFText_GetCharOrigin)
character_object = _unchecked(raw.FPDFText_GetTextObject)
count_runs = _unchecked(raw.FPDFText_CountRects)
page_object = _unchecked(raw.FPDFPage_GetObject)
object_type = _unchecked(raw.FPDFPageObj_GetType)
object_font = _unchecked(raw.FPDFTextObj_GetFont)
