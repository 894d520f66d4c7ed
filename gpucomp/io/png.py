"""A short cut for plain 8-bit PNG files, whose decoding is most of the time of a classification.

It is twice as fast as Pillow, and leaves to Pillow whatever is unusual or damaged.
"""

import struct
import zlib

import numpy as np

from gpucomp.backends.unfilter import unfilter

_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_CHANNELS = {b"\x08\0\0\0\0": 1, b"\x08\x02\0\0\0": 3}  # 8 bits, grey or RGB, not interlaced.
# Chunks that change no pixel. Text is not among them, as it may carry an orientation.
_HARMLESS = (b"pHYs", b"gAMA", b"sRGB", b"cHRM", b"iCCP", b"tIME", b"bKGD", b"sBIT")
_MOST_BYTES = 1 << 26


def decode_plain(data: bytes) -> np.ndarray | None:
    """The pixels, or None if this is not a plain and whole PNG file."""
    channels = _CHANNELS.get(data[24:29])
    if not channels or not data.startswith(_START):
        return None
    width, height = struct.unpack_from(">II", data, 16)
    size = height * (width * channels + 1)
    if (
        not (width and 0 < size <= _MOST_BYTES)
        or zlib.crc32(data[12:29]).to_bytes(4) != data[29:33]
    ):
        return None
    parts, at = [], 33
    while (kind := data[at + 4 : at + 8]) != b"IEND":
        length = int.from_bytes(data[at : at + 4])
        if kind == b"IDAT":
            parts.append(data[at + 8 : at + 8 + length])
        elif kind not in _HARMLESS:
            return None
        at += 12 + length
    inflater = zlib.decompressobj()
    try:
        filtered = inflater.decompress(b"".join(parts), size + 1)
    except zlib.error:
        return None
    if len(filtered) != size or not inflater.eof:
        return None
    rows = np.zeros((height, width * channels), np.uint8)
    if not unfilter(np.frombuffer(filtered, np.uint8), channels, rows):
        return None
    return rows if channels == 1 else rows.reshape(height, width, 3)
