"""The chunks of a PNG or a WebP file, and the bare pixels of BMP and Netpbm."""

from __future__ import annotations

import re
import struct
import zlib

from gpucomp.io import marks
from gpucomp.io.contents import record, tiff, xmp
from gpucomp.io.contents.record import FileContents

#: The pixels and their layout, the resolution and the time of saving. Transparency is seen later.
_PNG_HARMLESS = {b"IDAT", b"IEND", b"bKGD", b"iDOT", b"pHYs", b"sBIT", b"sRGB", b"tIME", b"tRNS"}
#: The gamma and the primaries of sRGB, as the PNG specification gives them.
_PNG_SRGB = {
    b"gAMA": struct.pack(">I", 45455),
    b"cHRM": struct.pack(">8I", 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000),
    b"cICP": bytes([1, 13, 0, 1]),
}
_PNG_EXTRAS = {b"PLTE": record.PALETTE, b"acTL": record.FRAMES}
_HARMLESS_TEXTS = {b"Software", b"date:create", b"date:modify", b"date:timestamp"}
_TEXT_SUBJECTS = {
    **dict.fromkeys((b"Title", b"Description"), record.CAPTION),
    **dict.fromkeys((b"Author", b"Copyright"), record.CREDIT),
    b"Comment": record.COMMENT,
    b"Creation Time": record.DATE,
}
_MOST_INFLATED = 1 << 24  # Far more than any profile or text that a program writes.
_NETPBM = re.compile(rb"P([56])\s+(\d+)\s+(\d+)\s+255\s")
_BMP_SRGB = b"", b"BGRs", b" niW"


def add_png(contents: FileContents, data: bytes) -> None:
    contents.lossless, at, name = True, 8, b""
    while name != b"IEND":
        size, name = struct.unpack_from(">I4s", data, at)
        body, at = data[at + 8 : at + 8 + size], at + 12 + size
        if name == b"IHDR":
            if body[8] > 8:
                contents.add_extra(record.BITS)
        elif name == b"iCCP":
            contents.add_profile(_inflated(body.partition(b"\0")[2][1:]), not data[25] & 2)
        elif name == b"eXIf":
            tiff.add_exif(contents, body)
        elif name in (b"tEXt", b"zTXt", b"iTXt"):
            _add_text(contents, name, body)
        elif name in _PNG_SRGB:
            if body != _PNG_SRGB[name]:
                contents.add_field(record.GAMUT, name, body.hex())
        elif name not in _PNG_HARMLESS:
            contents.add_extra(_PNG_EXTRAS.get(name, record.UNKNOWN_DATA))
    contents.add_loose_bytes(data[at:])


def _add_text(contents: FileContents, name: bytes, body: bytes) -> None:
    keyword, _, text = body.partition(b"\0")
    if name == b"zTXt":
        text = _inflated(text[1:])
    elif name == b"iTXt":
        is_packed, text = text[0], text[2:].split(b"\0", 2)[2]
        text = _inflated(text) if is_packed else text
    if keyword == b"XML:com.adobe.xmp":
        xmp.add_xmp(contents, text)
    elif keyword not in _HARMLESS_TEXTS and not marks.is_mark(text):
        contents.add_field(_TEXT_SUBJECTS.get(keyword, record.OTHER), keyword, text)


def _inflated(data: bytes) -> bytes:
    stream = zlib.decompressobj()
    inflated = stream.decompress(data, _MOST_INFLATED)
    if not stream.eof:
        raise ValueError("a compressed chunk is cut short, or too large")
    return inflated


def add_webp(contents: FileContents, data: bytes) -> None:
    at, end = 12, 8 + int.from_bytes(data[4:8], "little")
    while at < end:
        name, size = struct.unpack_from("<4sI", data, at)
        body, at = data[at + 8 : at + 8 + size], at + 8 + size + size % 2
        if name == b"VP8L":
            contents.lossless = True
        elif name == b"ICCP":
            contents.add_profile(body, False)
        elif name == b"EXIF":
            tiff.add_exif(contents, body)
        elif name == b"XMP ":
            xmp.add_xmp(contents, body)
        elif name not in (b"VP8 ", b"VP8X", b"ALPH"):
            is_frame = name in (b"ANIM", b"ANMF")
            contents.add_extra(record.FRAMES if is_frame else record.UNKNOWN_DATA)
    contents.add_loose_bytes(data[at:])


def add_bmp(contents: FileContents, data: bytes) -> None:
    start, header, width, height, _, bits = struct.unpack_from("<IIiiHH", data, 10)
    contents.lossless, stop = True, start + (width * bits + 31) // 32 * 4 * abs(height)
    if bits == 32 and len(set(data[start + 3 : stop : 4])) > 1:
        contents.add_extra(record.BANDS)
    if header < 40 or data[14 : 14 + header][56:60] not in _BMP_SRGB:
        contents.add_extra(record.UNKNOWN_DATA)
    contents.add_loose_bytes(data[stop:])


def add_netpbm(contents: FileContents, data: bytes) -> None:
    contents.lossless = True
    if header := _NETPBM.match(data):
        size = int(header[2]) * int(header[3]) * (3 if header[1] == b"6" else 1)
        contents.add_loose_bytes(data[header.end() + size :])
    else:  # It has a comment, or other than 8 bits.
        contents.add_extra(record.UNKNOWN_DATA)
