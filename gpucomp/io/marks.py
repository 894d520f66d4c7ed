"""The mark by which a picture, a raster or an array is known as a result of gpucomp's.

    gpucomp: <kind> <CRC-32 of all bytes before this text, in hex>

It stands at the file's end, where readers pass over it. An editor drops it or breaks its checksum,
so a result that somebody has worked on counts as theirs.
"""

import os
import re
import struct
import zlib
from pathlib import Path
from typing import IO

_IMAGES = "avif bmp gif jfif jp2 jpe jpeg jpg pbm pgm png pnm ppm tif tiff webp"
_SUFFIXES = frozenset(f".{suffix}" for suffix in [*_IMAGES.split(), "gpkg", "npy", "pdf", "svg"])
_MARK = re.compile(rb"gpucomp: ([\w ]+) ([0-9a-f]{8})")
_TAIL = 128
_PIECE = 1 << 20
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"


def write(file: IO[bytes], suffix: str, kind: str) -> None:
    """Add the mark to a finished file, if its format takes one."""
    if suffix not in _SUFFIXES:
        return
    length, keyword = len(_text(kind, 0)), b"tEXtComment\0"
    file.seek(-len(_PNG_END) if suffix == ".png" else 0, os.SEEK_END)
    if suffix == ".png":
        file.write(struct.pack(">I", len(keyword) - 4 + length) + keyword)
    elif suffix in (".avif", ".jp2"):
        file.write(struct.pack(">I", 8 + length) + b"free")
    else:
        file.write(b"\n<!-- " if suffix == ".svg" else b"\n% ")
    text = _text(kind, _checksum(file, file.tell()))
    file.write(text)
    if suffix == ".png":
        file.write(struct.pack(">I", zlib.crc32(keyword + text)) + _PNG_END)
    elif suffix == ".svg":
        file.write(b" -->\n")


def read(path: Path) -> str | None:
    """The kind of result that `path` is, if it has a mark and is unchanged."""
    with path.open("rb") as file:
        start = file.seek(max(0, path.stat().st_size - _TAIL))
        found = _MARK.search(file.read())
        if found and int(found[2], 16) == _checksum(file, start + found.start()):
            return found[1].decode()
    return None


def is_mark(text: bytes) -> bool:
    """Whether this is a mark and nothing else, as it stands after a picture or in a comment."""
    return bool(_MARK.fullmatch(text.removeprefix(b"\n% ")))


def _text(kind: str, checksum: int) -> bytes:
    return f"gpucomp: {kind} {checksum:08x}".encode()


def _checksum(file: IO[bytes], size: int) -> int:
    """The CRC-32 of the first `size` bytes, after which the file's position is left."""
    file.seek(0)
    checksum = 0
    for start in range(0, size, _PIECE):
        checksum = zlib.crc32(file.read(min(_PIECE, size - start)), checksum)
    return checksum
