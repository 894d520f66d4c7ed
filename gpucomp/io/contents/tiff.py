"""TIFF's tags, in a TIFF file and as the EXIF of any other."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from gpucomp.io.contents import record, xmp
from gpucomp.io.contents.record import FileContents

Tags: TypeAlias = dict[int, Any]

#: The NumPy type of each of TIFF's, with `2` for a fraction.
_TYPES = {1: "u1", 2: "S1", 3: "u2", 4: "u4", 5: "2u4", 6: "i1", 7: "S1", 8: "i2", 9: "i4"}
_TYPES |= {10: "2i4", 11: "f4", 12: "f8", 13: "u4", 16: "u8", 17: "i8", 18: "u8", 129: "S1"}

_BITS, _COMPRESSION, _PHOTOMETRIC, _DESCRIPTION, _MAKE, _SAMPLES = 258, 259, 262, 270, 271, 277
_SUB_IFDS, _EXTRA_SAMPLES, _SAMPLE_FORMAT, _XMP, _IPTC, _PHOTOSHOP = (
    330,
    338,
    339,
    700,
    33723,
    34377,
)
_EXIF, _PROFILE, _GPS, _TAKEN, _USER_COMMENT, _INTEROP = 34665, 34675, 34853, 36867, 37510, 40965
#: Pairs of tags that give the offsets and lengths of strips, of tiles and of a thumbnail.
_PIXEL_DATA = (273, 279), (324, 325), (513, 514)
#: No compression, CCITT, LZW, Deflate, PackBits, LZMA and Zstandard.
_LOSSLESS = {1, 2, 3, 4, 5, 8, 32773, 32946, 34925, 50000}
_GREY_OR_RGB = {0: 1, 1: 1, 2: 3, 6: 3}  # The bands of each photometric interpretation.
_WORD_PADDING = 16  # Writers align their parts to as much as this.

#: The tags that say how the pixels are stored, or which program stored them.
_HARMLESS = {
    *(11, 254, 255, 256, 257, 258, 259, 262, 266, 273, 274, 277, 278, 279, 282, 283, 284, 296),
    *(305, 317, 322, 323, 324, 325, 338, 339, 347, 513, 514, 529, 530, 531, 532),
    *(36864, 37121, 37122, 40960, 40962, 40963, 59932, 59933),
    *(_EXIF, _GPS, _INTEROP, _PROFILE),  # These are followed.
}
#: Tags that are harmless with these values: page 1 of 1, and the marks of sRGB.
_HARMLESS_VALUES: dict[int, list[tuple[int, ...]]] = {
    297: [(0, 1), (0, 0)],
    40961: [(1,), (65535,)],
}
_SAVED = {306, 36880, 37520}  # When the file was saved.
_SHAPE = re.compile(rb'\{"shape": \[[\d, ]+\]\}\0*')  # What tifffile writes for a description.
_SUBJECTS = {
    tag: subject
    for subject, tags in {
        record.CAPTION: (269, _DESCRIPTION, 285, 40091, 40095),
        record.GEOREFERENCE: (33550, 33922, 34264, 34735, 34736, 34737, 50844),
        record.KEYWORDS: (40094,),
        record.RATING: (18246, 18249),
        record.CREDIT: (315, 33432, 40093, 42032),
        record.COMMENT: (_USER_COMMENT, 40092),
        record.DATE: (_TAKEN, 36868, 36881, 36882, 37521, 37522),
        record.GAMUT: (301, 318, 319, 40961, 42240),
        record.CAMERA: (_MAKE, 272),
    }.items()
    for tag in tags
}


class _Directories:
    """Reads directories of tags, and notes which bytes they account for."""

    def __init__(self, data: bytes) -> None:
        self.data, self.order = data, {b"II": "<", b"MM": ">"}[data[:2]]
        is_big = self._numbers("H", 2) == (43,)
        self.count, self.offset = ("Q", "Q") if is_big else ("H", "I")
        self.width = struct.calcsize(self.offset)
        self.spans, self._seen = [(0, 2 * self.width)], set[int]()

    def _numbers(self, layout: str, at: int) -> tuple[int, ...]:
        return struct.unpack_from(self.order + layout, self.data, at)

    def pages(self) -> Iterator[Tags]:
        (at,) = self._numbers(self.offset, self.width)
        while at:
            tags, at = self.directory(at)
            yield tags

    def directory(self, start: int) -> tuple[Tags, int]:
        """Its tags, as bytes or as tuples of numbers, and the offset of the next directory."""
        if start in self._seen:
            raise ValueError("the directories form a loop")
        self._seen.add(start)
        (count,), tags = self._numbers(self.count, start), {}
        at, budget = start + struct.calcsize(self.count), len(self.data)
        for _ in range(count):
            tag, kind, length, place = self._numbers(f"HH2{self.offset}", at)
            at += 4 + 2 * self.width
            dtype = np.dtype(self.order + _TYPES[kind])
            if (size := length * dtype.itemsize) <= self.width:
                place = at - self.width
            elif (budget := budget - size) < 0:
                raise ValueError("the values overlap")
            if tag in tags:
                raise ValueError("a tag is repeated")
            self.spans.append((place, place + size))
            tags[tag] = _value(np.frombuffer(self.data, dtype, length, place), tag)
        self.spans.append((start, at + self.width))
        for offsets, lengths in _PIXEL_DATA:
            pairs = zip(tags.get(offsets, ()), tags.get(lengths, ()), strict=False)
            self.spans += [(offset, offset + length) for offset, length in pairs]
        return tags, self._numbers(self.offset, at)[0] if at < len(self.data) else 0

    def gaps(self) -> Iterator[bytes]:
        reached = 0
        for start, stop in [*sorted(self.spans), (len(self.data), 0)]:
            if start > reached + _WORD_PADDING or start == len(self.data):
                yield self.data[reached:start]
            reached = max(reached, stop)


def _value(values: np.ndarray, tag: int) -> Any:
    """In one form, whichever types and byte order a writer chose."""
    if values.dtype.itemsize == 1 or tag in (_IPTC, _PHOTOSHOP, _PROFILE, _XMP):
        return values.tobytes()
    if values.ndim == 2:
        return tuple(top / bottom if bottom else 0.0 for top, bottom in values.tolist())
    return tuple(values.tolist())


def add_exif(contents: FileContents, data: bytes) -> bool:
    """Add a block of EXIF, whose second page is a thumbnail. Return whether it names a camera."""
    reader = _Directories(data.removeprefix(b"Exif\0\0"))
    pages = list(reader.pages())
    for tags in pages:
        _add_tags(contents, reader, tags)
    if len(pages) > 2:
        contents.add_extra(record.FRAMES)
    return any(_MAKE in tags for tags in pages)


def add_file(contents: FileContents, data: bytes) -> None:
    reader = _Directories(data)
    tags = next(pages := reader.pages())
    _add_tags(contents, reader, tags)
    contents.lossless = tags.get(_COMPRESSION, (1,))[0] in _LOSSLESS
    if max(tags.get(_BITS, (1,))) > 8 or set(tags.get(_SAMPLE_FORMAT, (1,))) != {1}:
        contents.add_extra(record.BITS)
    has_alpha = tags.get(_EXTRA_SAMPLES) in ((1,), (2,))  # Whether it is opaque is seen later.
    if tags.get(_SAMPLES, (1,))[0] - has_alpha != _GREY_OR_RGB.get(tags[_PHOTOMETRIC][0], 1):
        contents.add_extra(record.BANDS)
    if _SUB_IFDS in tags or next(pages, None) is not None:
        contents.add_extra(record.FRAMES)
    elif tags[_PHOTOMETRIC][0] not in _GREY_OR_RGB:
        contents.add_extra(record.PALETTE if tags[_PHOTOMETRIC] == (3,) else record.UNKNOWN_DATA)
    else:
        for gap in reader.gaps():
            contents.add_loose_bytes(gap)


def _add_tags(contents: FileContents, reader: _Directories, own: Tags) -> None:
    def below(tags: Tags, pointer: int) -> Tags:
        return reader.directory(tags[pointer][0])[0] if tags.get(pointer, (0,))[0] else {}

    settings = below(own, _EXIF)
    for tags, usual in ((own, record.OTHER), (settings, record.CAMERA)):
        for tag, value in tags.items():
            if tag == _XMP:
                xmp.add_xmp(contents, value)
            elif tag == _IPTC:
                xmp.add_iptc(contents, value)
            elif tag == _PHOTOSHOP:
                xmp.add_photoshop(contents, value)
            elif tag == _PROFILE:
                contents.add_profile(value, own.get(_PHOTOMETRIC) in ((0,), (1,)))
            elif tag in _SAVED:
                contents.add_field(record.SAVED, tag, value)
            elif not _is_harmless(tag, value):
                contents.add_field(_SUBJECTS.get(tag, usual), tag, value)
    for tag, value in below(own, _GPS).items():
        if tag:  # The first is the version.
            contents.add_field(record.PLACE, ("GPS", tag), value)
    if below(settings, _INTEROP).get(1) == b"R03\0":
        contents.add_field(record.GAMUT, "interoperability", "Adobe RGB")


def _is_harmless(tag: int, value: Any) -> bool:
    if tag == _DESCRIPTION and isinstance(value, bytes):
        return bool(_SHAPE.fullmatch(value))
    if tag == _USER_COMMENT and isinstance(value, bytes):
        return not value.removeprefix(b"ASCII").removeprefix(b"UNICODE").strip(b"\0 ")
    return tag in _HARMLESS or value in _HARMLESS_VALUES.get(tag, ())
