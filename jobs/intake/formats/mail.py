"""What the two formats of mail have in common."""

from contextlib import suppress

import webencodings

from jobs.intake.formats.text import decode

DECORATION = "It is a picture in the body of the mail. To read it, save it as a file and use --ocr."
SEALED = "The body of the mail is encrypted or sealed with S/MIME and was not read. Save it as text."


def compose(subject: str, sender: str, body: str) -> str:
    fields = (("Subject", subject), ("From", sender))
    return "".join(f"{name}: {' '.join(value.split())}\n" for name, value in fields if value.strip()) + "\n" + body


def decode_as(data: bytes, charset: str | None) -> str:
    """Mail programs say EUC-KR for CP949 and Latin-1 for CP1252, as web pages do, and some say nothing true."""
    if charset and charset.lower() not in ("us-ascii", "ascii"):
        known = webencodings.lookup(charset)
        with suppress(UnicodeError, LookupError, ValueError):
            return data.decode(known.codec_info.name if known else charset)
    return decode(data)


def file_name(name: str) -> str:
    """An attachment is no folder, though a subject or a Windows path may have been given as its name."""
    return name.strip().replace("/", "_").replace("\\", "_")
