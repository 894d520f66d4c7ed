"""An inventory of a picture's file, for telling whether another file holds all that it holds.

Each parser has a list of the parts of its format that are known to be harmless, because they only
say how the pixels are stored. Every other part is metadata, or makes the file more than a picture.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Callable
from typing import Any
from xml.etree.ElementTree import ParseError

from gpucomp.errors import UnreadableError
from gpucomp.io.contents import boxes, chunks, record, segments, tiff
from gpucomp.io.contents.record import FileContents
from gpucomp.io.images import decoding, raw

_PARSERS: dict[str, Callable[[FileContents, bytes], None]] = {
    "AVIF": boxes.add_file,
    "BMP": chunks.add_bmp,
    "HEIF": boxes.add_file,
    "JPEG": segments.add_file,
    "MPO": segments.add_file,
    "PNG": chunks.add_png,
    "PPM": chunks.add_netpbm,
    "TIFF": tiff.add_file,
    "WEBP": chunks.add_webp,
}
_MALFORMED = ArithmeticError, LookupError, ParseError, RecursionError, TypeError, ValueError


def contents_of(path: str) -> FileContents:
    """Whatever cannot be parsed counts as data of an unknown kind."""
    contents = FileContents()
    try:
        data = decoding.read_bytes(path)
        if raw.is_raw(path):
            contents = FileContents("RAW", [record.SENSOR_DATA], from_camera=True)
        with decoding.opened(path) as image:
            if image is not None:
                _add_mode(contents, image)
            elif not contents.format and data[:2] in (b"II", b"MM"):
                contents.format = "TIFF"  # With bands or bits that Pillow has no mode for.
        if contents.format in _PARSERS:
            _PARSERS[contents.format](contents, data)
        elif contents.format == "RAW" and data[:2] in (b"II", b"MM"):
            tiff.add_exif(contents, data)
        else:
            contents.add_extra(record.UNLISTED)
    except (*_MALFORMED, struct.error, zlib.error, UnreadableError):
        contents.add_extra(record.UNKNOWN_DATA)
    contents.settle_dates()
    return contents


def _add_mode(contents: FileContents, image: Any) -> None:
    """A palette's indices may be the codes of classes. An opaque alpha band says nothing."""
    contents.format = image.format
    if image.mode in ("P", "PA"):
        contents.add_extra(record.PALETTE)
    elif image.has_transparency_data and image.convert("RGBA").getextrema()[3][0] < 255:
        contents.add_extra(record.TRANSPARENCY)
