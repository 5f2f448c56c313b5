"""Makers of small files of each kind that Nightmill reads."""

import io
import struct
import zipfile
import zlib
from email.message import EmailMessage
from xml.sax.saxutils import escape

import xlsxwriter
from PIL import Image, ImageDraw, ImageFont

from tests.support.ole_files import ole

_OFFICE = "http://schemas.openxmlformats.org"
WORD_SPACES = f'xmlns:w="{_OFFICE}/wordprocessingml/2006/main" xmlns:r="{_OFFICE}/officeDocument/2006/relationships"'
_HWP_LOOKS = {"plain": 0, "struck": 1 << 18, "raised": 1 << 15}


def drawing(text):
    """Black on white, large enough for OCR. The font has Latin letters only."""
    font = ImageFont.load_default(40)
    *_, width, height = ImageDraw.Draw(Image.new("L", (1, 1))).multiline_textbbox((0, 0), text, font, spacing=16)
    image = Image.new("L", (max(1200, int(width) + 120), max(400, int(height) + 120)), "white")
    ImageDraw.Draw(image).multiline_text((60, 60), text, "black", font, spacing=16)
    return image


def saved(image, kind="PNG", **options):
    data = io.BytesIO()
    image.save(data, kind, **options)
    return data.getvalue()


def picture(text):
    return saved(drawing(text))


def pdf(pages, scanned=frozenset(), stamp="", locked=False):
    """A page for each text, in Latin-1. Those in `scanned`, counted from 0, are pictures, with `stamp` as text."""
    objects = [b"<< /Type /Catalog /Pages 2 0 R >>", b"", b"<< /Subtype /Type1 /BaseFont /Helvetica %s >>" % _LATIN]

    def add(entries, stream=None):
        body = b"<< %s >>" % entries
        if stream is not None:
            body = b"<< %s /Length %d >>\nstream\n%s\nendstream" % (entries, len(stream), stream)
        objects.append(body)
        return b"%d 0 R" % len(objects)

    kids = []
    for number, text in enumerate(pages):
        size, pictures = (612, max(792, 14 * text.count("\n") + 100)), b""
        if number in scanned:
            image = drawing(text)
            size = (image.width * 72 // 300, image.height * 72 // 300)
            entries = b"/Subtype /Image /Width %d /Height %d /ColorSpace /DeviceGray /BitsPerComponent 8" % image.size
            pictures = b"/XObject << /Scan %s >>" % add(
                entries + b" /Filter /FlateDecode", zlib.compress(image.tobytes())
            )
            content = b"q %d 0 0 %d 0 0 cm /Scan Do Q " % size + _written(stamp, 24)
        else:
            content = _written(text, size[1] - 40)
        resources = b"/Resources << /Font << /F 3 0 R >> %s >>" % pictures
        box = b"/MediaBox [0 0 %d %d]" % size
        kids.append(add(b"/Type /Page /Parent 2 0 R %s %s /Contents %s" % (box, resources, add(b"", content))))
    objects[1] = b"<< /Type /Pages /Count %d /Kids [%s] >>" % (len(kids), b" ".join(kids))
    lock = b"/Encrypt " + add(b"/Filter /Standard /V 1 /R 2 /P -4 /O <%s> /U <%s>" % (_HASH, _HASH)) if locked else b""
    return pdf_of(objects, lock)


_LATIN = b"/Type /Font /Encoding /WinAnsiEncoding"
_HASH = b"ab" * 32


def pdf_of(objects, trailer=b""):
    """The objects are numbered from 1, which is the catalogue."""
    data, table = b"%PDF-1.4\n", b"0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    count = len(objects) + 1
    end = b"trailer\n<< /Size %d /Root 1 0 R %s >>\nstartxref\n%d\n%%%%EOF\n" % (count, trailer, len(data))
    return data + b"xref\n0 %d\n" % count + table + end


def _written(text, top):
    lines = b"".join(b"<%s> Tj T* " % line.encode("cp1252").hex().encode() for line in text.splitlines())
    return b"BT /F 11 Tf 14 TL 40 %d Td %s ET" % (top, lines)


def archive(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as packed:
        for name, content in files.items():
            method = zipfile.ZIP_STORED if name == "mimetype" else zipfile.ZIP_DEFLATED
            packed.writestr(zipfile.ZipInfo(name), content, method)
    return data.getvalue()


def relationships(kind, target):
    return (
        f'<Relationships xmlns="{_OFFICE}/package/2006/relationships">'
        f'<Relationship Id="r1" Type="{_OFFICE}/officeDocument/2006/relationships/{kind}" Target="{target}"/>'
        "</Relationships>"
    )


def _office_package(main, kind, parts):
    types = (
        f'<Types xmlns="{_OFFICE}/package/2006/content-types">'
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        f'<Override PartName="/{main}" ContentType="application/vnd.openxmlformats-officedocument.{kind}.main+xml"/>'
        "</Types>"
    )
    return archive({"[Content_Types].xml": types, "_rels/.rels": relationships("officeDocument", main)} | parts)


def _paragraphs(text, template):
    return "".join(template.format(escape(paragraph)) for paragraph in text.split("\n\n"))


def docx(text):
    return word(_paragraphs(text, '<w:p><w:r><w:t xml:space="preserve">{}</w:t></w:r></w:p>'))


def word(body, kind=None, name=None, part=None):
    """A DOCX from the XML of its body, which may refer to one more part as "r1"."""
    parts = {"word/document.xml": f"<w:document {WORD_SPACES}><w:body>{body}</w:body></w:document>"}
    if part:
        parts |= {"word/_rels/document.xml.rels": relationships(kind, name), f"word/{name}": part}
    return _office_package("word/document.xml", "wordprocessingml.document", parts)


def pptx(text):
    return presentation(f"<p:sp><p:txBody>{_paragraphs(text, '<a:p><a:r><a:t>{}</a:t></a:r></a:p>')}</p:txBody></p:sp>")


def presentation(shapes, layout="", master="", attributes=""):
    """A PPTX of one slide, from the XML of its shapes and of those of its layout and its master."""
    spaces = (
        f'xmlns:p="{_OFFICE}/presentationml/2006/main" xmlns:a="{_OFFICE}/drawingml/2006/main" '
        f'xmlns:r="{_OFFICE}/officeDocument/2006/relationships"'
    )

    def page(tag, shapes, attributes=""):
        return f"<p:{tag} {spaces} {attributes}><p:cSld><p:spTree>{shapes}</p:spTree></p:cSld></p:{tag}>"

    slides = '<p:sldIdLst><p:sldId id="256" r:id="r1"/></p:sldIdLst>'
    parts = {
        "ppt/presentation.xml": f"<p:presentation {spaces}>{slides}</p:presentation>",
        "ppt/_rels/presentation.xml.rels": relationships("slide", "slides/slide1.xml"),
        "ppt/slides/slide1.xml": page("sld", shapes, attributes),
        "ppt/slides/_rels/slide1.xml.rels": relationships("slideLayout", "../slideLayouts/one.xml"),
        "ppt/slideLayouts/one.xml": page("sldLayout", layout),
        "ppt/slideLayouts/_rels/one.xml.rels": relationships("slideMaster", "../slideMasters/one.xml"),
        "ppt/slideMasters/one.xml": page("sldMaster", master),
    }
    return _office_package("ppt/presentation.xml", "presentationml.presentation", parts)


def xlsx(rows):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return data.getvalue()


def odt(text):
    space = "urn:oasis:names:tc:opendocument:xmlns"
    content = (
        f'<office:document-content xmlns:office="{space}:office:1.0" xmlns:text="{space}:text:1.0"><office:body>'
        f"<office:text>{_paragraphs(text, '<text:p>{}</text:p>')}</office:text></office:body></office:document-content>"
    )
    return archive({"mimetype": "application/vnd.oasis.opendocument.text", "content.xml": content})


def rtf(text):
    """As Korean WordPad saves it: in CP949, byte by byte."""
    body = "".join(chr(byte) if 32 <= byte < 92 else rf"\'{byte:02x}" for byte in text.encode("cp949"))
    head = r"{\rtf1\ansi\ansicpg949\deff0{\fonttbl{\f0\fnil\fcharset129 Gulim;}}\f0 "
    return (head + body.replace(r"\'0a\'0a", r"\par ") + r"\par}").encode()


def epub(text):
    container = (
        '<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container"><rootfiles>'
        '<rootfile full-path="book.opf" media-type="application/oebps-package+xml"/></rootfiles></container>'
    )
    package = (
        '<package xmlns="http://www.idpf.org/2007/opf" version="3.0"><metadata/><manifest>'
        '<item id="one" href="one.xhtml" media-type="application/xhtml+xml"/></manifest>'
        '<spine><itemref idref="one"/></spine></package>'
    )
    page = f'<html xmlns="http://www.w3.org/1999/xhtml"><body>{_paragraphs(text, "<p>{}</p>")}</body></html>'
    parts = {"META-INF/container.xml": container, "book.opf": package, "one.xhtml": page}
    return archive({"mimetype": "application/epub+zip"} | parts)


def hwpx(*sections, looks=""):
    """Each section is the XML of its paragraphs; `hwpx_paragraphs` makes it from text."""
    spaces = (
        'xmlns:hs="http://www.hancom.co.kr/hwpml/2011/section" xmlns:hp="http://www.hancom.co.kr/hwpml/2011/paragraph"'
    )
    numbers = range(len(sections))
    items = "".join(
        f'<opf:item id="section{n}" href="Contents/section{n}.xml" media-type="application/xml"/>' for n in numbers
    )
    spine = "".join(f'<opf:itemref idref="section{n}"/>' for n in numbers)
    parts = {
        "mimetype": "application/hwp+zip",
        "Contents/header.xml": f'<hh:head xmlns:hh="http://www.hancom.co.kr/hwpml/2011/head">{looks}</hh:head>',
        "Contents/content.hpf": '<opf:package xmlns:opf="http://www.idpf.org/2007/opf/">'
        f"<opf:manifest>{items}</opf:manifest><opf:spine>{spine}</opf:spine></opf:package>",
    }
    return archive(parts | {f"Contents/section{n}.xml": f"<hs:sec {spaces}>{sections[n]}</hs:sec>" for n in numbers})


def hwpx_paragraphs(text):
    return _paragraphs(text, "<hp:p><hp:run><hp:t>{}</hp:t></hp:run></hp:p>")


def _hwp_record(tag, level, data):
    return struct.pack("<I", tag | level << 10 | len(data) << 20) + data


def _hwp_paragraph(text, level=0, looks=None):
    units = (text + "\r").encode("utf-16-le")
    changes = ({0: "plain"} | (looks or {})).items()
    return (
        _hwp_record(66, level, struct.pack("<I18x", len(units) // 2))
        + _hwp_record(67, level + 1, units)
        + _hwp_record(68, level + 1, b"".join(struct.pack("<II", at, list(_HWP_LOOKS).index(n)) for at, n in changes))
    )


def hwp_table(rows, columns, cells, level=0):
    """The records of a table. A cell is its row, its column, how many of each it spans, and a text or a table."""
    counts = [sum(cell[0] == row for cell in cells) for row in range(rows)]
    records = _hwp_paragraph("\x0b\u6c20\u7462\0\0\0\0\x0b", level) + _hwp_record(71, level + 1, b" lbt" + bytes(42))
    records += _hwp_record(77, level + 2, struct.pack(f"<4xHH10x{rows}H4x", rows, columns, *counts))
    for row, column, height, width, held in cells:
        records += _hwp_record(72, level + 2, struct.pack("<I4x4H22x", 1, column, row, width, height))
        records += _hwp_paragraph(held, level + 2) if isinstance(held, str) else hwp_table(*held, level + 2)
    return records


def hwp(text, locked=False, looks=None, table=b""):
    """`looks` names the look that starts at each place in a paragraph."""
    record = _hwp_record
    section = b"".join(_hwp_paragraph(paragraph, 0, looks) for paragraph in text.split("\n\n")) + table
    shapes = b"".join(record(21, 1, struct.pack("<42xiI24x", 1000, bits)) for bits in _HWP_LOOKS.values())
    header = b"HWP Document File".ljust(32, b"\0") + struct.pack("<II", 0x05000300, 3 if locked else 1)
    streams = {"DocInfo": record(16, 0, struct.pack("<H24x", 1)) + shapes, "BodyText/Section0": section}
    packed = {name: zlib.compress(data, wbits=-15) for name, data in streams.items()}
    return ole({"FileHeader": header.ljust(256, b"\0")} | packed)


def mail(subject, body, attachments=None):
    message = EmailMessage()
    message["Subject"], message["From"] = subject, "office@example.org"
    message.set_content(body)
    for name, data in (attachments or {}).items():
        message.add_attachment(data, "application", "octet-stream", filename=name)
    return message.as_bytes()


def msg(subject, body, attachments=None):
    return ole(msg_streams(subject, body, attachments))


def msg_streams(subject, body, attachments=None):
    """An attachment is bytes, or the streams of another mail."""
    strings = {"0037": subject, "0C1F": "office@example.org", "1000": body}
    streams = {f"__substg1.0_{tag}001F": text.encode("utf-16-le") for tag, text in strings.items() if text}
    for number, (name, data) in enumerate((attachments or {}).items()):
        prefix = f"__attach_version1.0_#{number:08X}/__substg1.0_"
        streams[prefix + "3707001F"] = name.encode("utf-16-le")
        if isinstance(data, bytes):
            streams[prefix + "37010102"] = data
        else:
            streams |= {f"{prefix}3701000D/{path}": stream for path, stream in data.items()}
    return streams | {"__properties_version1.0": bytes(32)}


def workbook(fill, name=None):
    with xlsxwriter.Workbook(data := io.BytesIO(), {"in_memory": True}) as book:
        fill(book.add_worksheet(name), book.add_format)
    return data.getvalue()
