"""PowerPoint's XML format."""

import re

from jobs.intake.content import Omitted
from jobs.intake.formats.office.drawingml import mend_runs, note_pictures, words_in
from jobs.intake.formats.office.model import FOOTER, convert
from jobs.intake.formats.office.package import Package

_SLIDE = re.compile(r".*/(?:slides|notesSlides)/[^/]+\.xml")
_RAISED = re.compile(rb"""baseline=["'][1-9]""")
_FOOTER = re.compile(rb"""type=["']ftr""")


def text_of(data: bytes, omitted: set[Omitted]) -> str:
    package, footers = Package(data), []
    for name in package.sizes:
        if "/comments/" in name:
            omitted.add(Omitted.COMMENTS)
        elif _SLIDE.fullmatch(name):
            if b"blip" in package.read(name):
                note_pictures(package.tree(name), omitted)
            if _RAISED.search(package.read(name)):
                mend_runs(package.edit(name), omitted)
            if _FOOTER.search(package.read(name)):
                shapes = package.tree(name).iter("{*}sp")
                footers += [words_in(shape) for shape in shapes if shape.find(".//{*}ph[@type='ftr']") is not None]
    return convert(package.saved(), "pptx", omitted, "".join(FOOTER + footer for footer in footers))
