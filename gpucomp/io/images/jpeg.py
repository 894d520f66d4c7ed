"""JPEG files: their segments, and decoding that knows whether a file is whole.

libjpeg fills in whatever a file lacks, and only warns. Pillow drops the warning, so simplejpeg
decodes instead. It gives the same pixels.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

START, END = b"\xff\xd8", b"\xff\xd9"
BASELINE, PROGRESSIVE, HUFFMAN_TABLES, SCAN, RESTART_INTERVAL = 0xC0, 0xC2, 0xC4, 0xDA, 0xDD
#: Each scan costs a pass over the picture. Encoders write about ten, and libtiff allows as many.
MAX_SCANS = 100

_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_APPLICATION = 0xE0  # From here on, segments say nothing about the coefficients.
_COLOUR_SPACES = {"L": "GRAY", "RGB": "RGB", "CMYK": "CMYK"}
_DAMAGE = re.compile("premature end|instead of RST|bad (Huffman|arithmetic) code", re.IGNORECASE)
_SURPLUS = "extraneous bytes"
_LOST_SECTOR = bytes(512)


class Segment(NamedTuple):
    """A marker's own number, the bytes that its length covers, and where they end in the file."""

    marker: int
    body: bytes
    end: int


def segments(data: bytes) -> Iterator[Segment]:
    """The segments of the first picture. A scan's data, or junk, may lie between two."""
    at = len(START)
    while (found := _MARKER.search(data, at)) and found[0] != END:
        at = found.end() + max(2, int.from_bytes(data[found.end() : found.end() + 2]))
        yield Segment(found[0][1], data[found.end() + 2 : at], at)


def decode(image: Any, data: bytes) -> np.ndarray | None:
    """The pixels of a JPEG, at the size to which Pillow has opened and drafted it as `image`.

    Returns:
        None for a file with a harmless oddity, which is left to Pillow.

    Raises:
        ValueError: A part of the picture is missing.
    """
    import simplejpeg

    if image.info.get("progressive"):
        _check_scans(data, image.layers)
    if image.mode != "CMYK":
        with suppress(ValueError):
            least = {"min_width": image.width, "min_height": image.height}
            pixels = simplejpeg.decode_jpeg(data, _COLOUR_SPACES[image.mode], **least)
            if pixels.shape[1::-1] == image.size:
                return pixels[..., 0] if image.mode == "L" else pixels
    if not _is_whole(_bare(data), image.mode):
        raise ValueError("a part of the picture is missing")
    return None


def _check_scans(data: bytes, components: int) -> None:
    """A progressive file must give the last bit of all 64 coefficients of each component."""
    scans = [segment.body for segment in segments(data) if segment.marker == SCAN]
    if len(scans) > MAX_SCANS:
        raise ValueError(f"its {len(scans):,} scans are over the limit of {MAX_SCANS}")
    finished = {
        (component, coefficient)
        for scan in scans
        if len(scan) > 3 and not scan[-1] & 15
        for component in scan[1:-3:2]
        for coefficient in range(scan[-3], min(scan[-2], 63) + 1)
    }
    if len(finished) < 64 * components:
        raise ValueError("its last scans are missing")


def _bare(data: bytes) -> bytes:
    """The file up to its end marker, less all that libjpeg might warn of before any damage."""
    parts, is_sequential = [START], True
    for marker, body, end in segments(data):
        is_sequential &= marker & 0xF7 != PROGRESSIVE
        if marker == SCAN and is_sequential:
            body = body[:-3] + b"\0\x3f\0"  # Some phones leave these fields empty.
        if marker < _APPLICATION:
            parts += [bytes([0xFF, marker]), (len(body) + 2).to_bytes(2), body]
        if marker == SCAN:
            following = _MARKER.search(data, end)
            parts.append(data[end : following.start() if following else None])
    return b"".join(parts)


def _is_whole(bare: bytes, mode: str) -> bool:
    """Cameras pad their scans, so bytes may be left over. Zeros may not stand in for any."""
    warning = _warning(bare, mode)
    if _SURPLUS in warning:
        written = bare.rstrip(b"\0")
        warning = _warning(bare[: len(written) + 2], mode)  # Its last code may end in zeros.
        if _SURPLUS in warning and _LOST_SECTOR in written:
            return False
    return not _DAMAGE.search(warning)


def _warning(bare: bytes, mode: str) -> str:
    import simplejpeg

    try:
        simplejpeg.decode_jpeg(bare + END, _COLOUR_SPACES[mode], min_width=1, min_height=1)
    except ValueError as error:
        return str(error)
    return ""
