"""The tick boxes and drop-down lists of a form in Word's binary format, which keeps them in its data stream."""

import struct

from jobs.intake.formats.office.symbols import tick_box

_HEADER_BYTES, _VERSION = 68, 0xFFFFFFFF
_TICK_BOX, _LIST = 1, 2
_UNCHANGED = 25  # as the result of a field, which then shows its default
_STRINGS_BEFORE_LIST = 5  # a format, two kinds of help and two macros


def field_text(data: bytes, offset: int) -> str:
    """Return what the field at this offset shows, or nothing if it is of another kind or is cut short."""
    at = offset + _HEADER_BYTES + 10

    def number() -> int:
        nonlocal at
        at += 2
        return int(struct.unpack_from("<H", data, at - 2)[0])

    def skip_string(end_bytes: int) -> None:
        nonlocal at
        characters = number()
        at += 2 * characters + end_bytes

    try:
        version, bits = struct.unpack_from("<IH", data, offset + _HEADER_BYTES)
        kind, result = bits & 3, bits >> 2 & 31
        if version != _VERSION or kind not in (_TICK_BOX, _LIST):
            return ""
        skip_string(2)  # its name
        default = number()
        chosen = default if result == _UNCHANGED else result
        if kind == _TICK_BOX:
            return tick_box(bool(chosen))
        for _ in range(_STRINGS_BEFORE_LIST):
            skip_string(2)
        _, entries, _ = number(), number(), number()
        if chosen >= min(entries, _UNCHANGED):
            return ""
        for _ in range(chosen):
            skip_string(0)
        characters = min(number(), 255)
        return data[at : at + 2 * characters].decode("utf-16-le", "replace")
    except struct.error:
        return ""
