"""Small files of each kind."""

import io
import struct
import zlib

import pypdf
from pypdf.generic import ContentStream, DictionaryObject, NameObject


def png(shade=0):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes([0, shade]))) + chunk(b"IEND", b"")
    )


def pdf(*pages, padding=b"", password=None):
    """A page for each text, which may be empty."""

    def named(**members):
        return DictionaryObject({NameObject(f"/{name}"): value for name, value in members.items()})

    writer = pypdf.PdfWriter()
    font = named(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page, stream = writer.add_blank_page(300, 300), ContentStream(None, None)
        page[NameObject("/Resources")] = named(Font=named(F1=font))
        stream.set_data(f"BT /F1 12 Tf 10 100 Td ({text}) Tj ET".encode())
        page.replace_contents(stream)
    if padding:
        writer.add_attachment("padding", padding)
    if password:
        writer.encrypt(password)
    writer.write(out := io.BytesIO())
    return out.getvalue()
