"""winmail.dat, in which Outlook wraps a mail's attachments and its formatted body."""

from functools import partial

from tnefparse import TNEF
from tnefparse.tnef import TNEFAttachment

from jobs.intake.content import Content, Member, Omitted, UnpackBudget
from jobs.intake.formats.mail import file_name, outlook_body
from jobs.intake.formats.text import decode


def read(data: bytes, budget: UnpackBudget) -> Content:
    wrapper = TNEF(data, do_checksum=False)
    omitted: set[Omitted] = set()
    plain, html = (_string(body, wrapper.codepage) for body in (wrapper.body, wrapper.htmlbody))
    body = outlook_body(plain, html, lambda: wrapper.rtfbody, omitted)
    members = [Member(_name(file), partial(_attached, file, budget)) for file in wrapper.attachments]
    return Content([body], members, omitted=omitted)


def _name(file: TNEFAttachment) -> str:
    try:
        name = file_name(_string(file.long_filename(), file.codepage))
    except UnicodeDecodeError as error:  # the library takes a short name for UTF-8, whatever the code page
        name = file_name(_string(error.object, file.codepage))
    return f"{name or 'message'}.tnef" if hasattr(file, "embed") else name or "attachment"


def _string(value: str | bytes | None, charset: str | None) -> str:
    return (decode(value, charset) if isinstance(value, bytes) else value or "").rstrip("\0")


def _attached(file: TNEFAttachment, budget: UnpackBudget) -> bytes:
    budget.unpack(len(file.data))
    return bytes(file.data)
