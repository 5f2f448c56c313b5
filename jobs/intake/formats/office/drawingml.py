"""The text of shapes, which slides and sheets write alike."""

from jobs.intake.content import Omitted
from jobs.intake.formats.office.package import Element, local_name, remove
from jobs.intake.normalize import LOWER, RAISE


def mend_runs(root: Element, omitted: set[Omitted]) -> None:
    for look in root.findall(".//{*}r/{*}rPr"):
        run = look.getparent()
        if look.get("strike", "noStrike") != "noStrike":
            omitted.add(Omitted.STRUCK)
            remove(run)
        elif float(look.get("baseline", "0").rstrip("%")) > 0:
            for text in run.iterfind("{*}t"):
                text.text = f"{RAISE}{text.text or ''}{LOWER}"


def words_in(shape: Element) -> str:
    pieces = shape.iter("{*}p", "{*}br", "{*}t")
    return "".join(piece.text or "" if local_name(piece) == "t" else "\n" for piece in pieces).strip()
