"""The segments of a JPEG file."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gpucomp.io.contents import record, tiff, xmp
from gpucomp.io.contents.record import FileContents

_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_END, _SCAN, _APP1, _APP2, _APP13, _COMMENT = 0xD9, 0xDA, 0xE1, 0xE2, 0xED, 0xFE
_FRAMES = {0xC0, 0xC1, 0xC2, 0xC9, 0xCA}
_TABLES = {0xC4, 0xCC, 0xDB, 0xDD}
_EXIF, _XMP = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0"
_PROFILE, _PHOTOSHOP = b"ICC_PROFILE\0", b"Photoshop 3.0\0"
#: For each marker, the segments that only describe the encoding, or hold a thumbnail.
_HARMLESS = {
    0xE0: re.compile(rb"JF(IF|XX)\0.*", re.DOTALL),
    0xEC: re.compile(rb"Ducky\0\x01\0\x04.{4}\0*", re.DOTALL),
    0xEE: re.compile(rb"Adobe.{7}", re.DOTALL),
    _COMMENT: re.compile(
        rb"(CREATOR: gd-jpeg v[\d.]+ \(using IJG JPEG v\d+\), (default quality|quality = \d+)"
        rb"|Lavc[\d.]+|Created with (The )?GIMP|AppleMark|LEAD Technologies Inc\. V[\d.]+"
        rb"|File written by Adobe Photoshop. [\d.]+)[\s\0]*"
    ),
}


def add_file(contents: FileContents, data: bytes) -> None:
    profile, is_grey = b"", False
    for number, (marker, body) in enumerate(_segments(contents, data)):
        if marker in _FRAMES:
            is_grey = body[5] == 1
            if body[0] != 8 or body[5] not in (1, 3):
                contents.add_extra(record.BITS if body[0] != 8 else record.BANDS)
        elif marker == _APP1 and body.startswith(_EXIF):
            # A camera puts EXIF first, where most programs put JFIF.
            contents.from_camera |= tiff.add_exif(contents, body) and number == 0
        elif marker == _APP1 and body.startswith(_XMP):
            xmp.add_xmp(contents, body[len(_XMP) :])
        elif marker == _APP2 and body.startswith(_PROFILE):
            profile += body[len(_PROFILE) + 2 :]
        elif marker == _APP2 and body.startswith(b"MPF\0"):
            contents.add_extra(record.FRAMES)
        elif marker == _APP13 and body.startswith(_PHOTOSHOP):
            xmp.add_photoshop(contents, body[len(_PHOTOSHOP) :])
        elif marker in _HARMLESS and _HARMLESS[marker].fullmatch(body):
            continue
        elif marker == _COMMENT:
            contents.add_field(record.COMMENT, "comment", body)
        elif marker != _SCAN and marker not in _TABLES:
            contents.add_extra(record.UNKNOWN_DATA)
    if profile:
        contents.add_profile(profile, is_grey)


def _segments(contents: FileContents, data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each marker and its body. What lies between them, or after the end, goes to `contents`."""
    at, marker = 2, 0
    while found := _MARKER.search(data, at):
        if marker != _SCAN:
            contents.add_loose_bytes(data[at : found.start()])
        marker, at = found[0][1], found.end()
        if marker == _END:
            contents.add_loose_bytes(data[at:])
            return
        start, at = at + 2, at + int.from_bytes(data[at : at + 2])
        yield marker, data[start:at]
    contents.add_extra(record.UNKNOWN_DATA)  # With no end marker, anything may follow the scan.
