"""The text runs, shapes and pictures that slides, documents and sheets share."""

from jobs.intake.content import Omitted
from jobs.intake.formats.office import symbols
from jobs.intake.formats.office.package import Element, attribute, is_on, local_name, remove
from jobs.intake.formats.picture_size import is_large, is_stated_large
from jobs.intake.normalize import LOWER, RAISE


def patch_runs(root: Element, omitted: set[Omitted]) -> None:
    """Remove struck-out runs, mark superscripts and translate signs. A shape and a cell state these differently."""
    for props in root.findall(".//{*}r/{*}rPr"):
        run = props.getparent()
        font = attribute(props.find("{*}latin"), "typeface") or attribute(props.find("{*}rFont"), "val")
        for text in run.iterfind("{*}t"):
            text.text = symbols.as_shown(text.text or "", font, attribute(props.find("{*}sym"), "typeface"))
        is_raised = float(props.get("baseline", "0").rstrip("%")) > 0
        if props.get("strike", "noStrike") != "noStrike" or is_on(props.find("{*}strike")):
            omitted.add(Omitted.STRUCK)
            remove(run)
        elif is_raised or attribute(props.find("{*}vertAlign"), "val") == "superscript":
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
            size = holder.find(path)
            if size is not None and float(size.get("cx", 0)):
                return is_large(float(size.get("cx")), float(size.get("cy", 0)), "emu")
        if local_name(holder) == "twoCellAnchor":
            columns, rows = (
                int(holder.findtext(f"{{*}}to/{{*}}{axis}", "0")) - int(holder.findtext(f"{{*}}from/{{*}}{axis}", "0"))
                for axis in ("col", "row")
            )
            return is_large(64 * (columns + 1), 20 * (rows + 1), "px")  # A cell is usually 64 by 20 pixels.
    return True


def words_in(shape: Element) -> str:
    pieces = shape.iter("{*}p", "{*}br", "{*}t")
    return "".join(piece.text or "" if local_name(piece) == "t" else "\n" for piece in pieces).strip()
