"""The text of shapes and the size of pictures, which documents, slides and sheets write alike."""

from jobs.intake.content import Omitted
from jobs.intake.formats.office.package import Element, local_name, remove
from jobs.intake.formats.picture_size import is_large, is_stated_large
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


def note_pictures(root: Element, omitted: set[Omitted]) -> None:
    """Add pictures to `omitted` if the part shows a large one, as a drawing or in the older VML."""
    shapes = (image.getparent() for image in root.iter("{*}imagedata"))
    is_in_vml = any(is_stated_large(None, None, shape.get("style", "")) is not False for shape in shapes)
    if is_in_vml or any(map(_is_large, root.iter("{*}blip"))):
        omitted.add(Omitted.PICTURES)


def _is_large(image: Element) -> bool:
    """Judge by the nearest size around the image. A slide's background and a bullet are decoration."""
    for holder in image.iterancestors():
        if local_name(holder) in ("bg", "buBlip"):
            return False
        for path in ("{*}spPr/{*}xfrm/{*}ext", "{*}extent", "{*}ext"):
            if (size := holder.find(path)) is not None and float(size.get("cx", 0)):
                return is_large(float(size.get("cx")), float(size.get("cy", 0)), "emu")
        if local_name(holder) == "twoCellAnchor":
            columns, rows = (
                int(holder.findtext(f"{{*}}to/{{*}}{axis}", "0")) - int(holder.findtext(f"{{*}}from/{{*}}{axis}", "0"))
                for axis in ("col", "row")
            )
            return is_large(64 * (columns + 1), 20 * (rows + 1), "px")  # the usual size of a cell
    return True


def words_in(shape: Element) -> str:
    pieces = shape.iter("{*}p", "{*}br", "{*}t")
    return "".join(piece.text or "" if local_name(piece) == "t" else "\n" for piece in pieces).strip()
