"""JPEG XL files. imagecodecs decodes them, but tells nothing of their size or colours before."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpucomp.io.images import colour

_CODESTREAM, _CONTAINER = b"\xff\x0a", b"\0\0\0\x0cJXL \r\n\x87\n"
SIGNATURES = (_CODESTREAM, _CONTAINER)
_HEADER_BYTES = 1 << 12
_RATIOS = ((1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))  # Width to height.
_SRGB = 1, 13  # Primaries and transfer function, numbered as in ITU-T H.273.


class ImageHeader(NamedTuple):
    """What ISO/IEC 18181-1 puts before the first frame.

    Attributes:
        width, height: Of the upright picture.
        lossy: Its colours are stored in XYB, which only lossy coding uses.
        extra_channels: Alpha, depth, spot colours and so on.
        profile: An ICC profile for its colours, unless they are sRGB or are not named.
    """

    width: int
    height: int
    bits: int = 8
    lossy: bool = True
    extra_channels: int = 0
    animated: bool = False
    profile: bytes | None = None


class _Bits:
    def __init__(self, data: bytes) -> None:
        self.left = int.from_bytes(data, "little")

    def take(self, count: int = 1) -> int:
        value, self.left = self.left & ((1 << count) - 1), self.left >> count
        return value

    def choice(self, *forms: int | tuple[int, int]) -> int:
        """The standard's U32: one of four forms, each a constant or (bits, offset)."""
        form = forms[self.take(2)]
        return form if isinstance(form, int) else self.take(form[0]) + form[1]

    def enum(self) -> int:
        return self.choice(0, 1, (4, 2), (6, 18))

    def size(self, is_preview: bool = False) -> tuple[int, int]:
        in_eights = self.take()

        def side() -> int:
            if is_preview and in_eights:
                return 8 * self.choice(16, 32, (5, 1), (9, 33))
            if is_preview:
                return self.choice((6, 1), (8, 65), (10, 321), (12, 1345))
            if in_eights:
                return 8 * (self.take(5) + 1)
            return self.choice((9, 1), (13, 1), (18, 1), (30, 1))

        height, ratio = side(), self.take(3)
        return height * _RATIOS[ratio - 1][0] // _RATIOS[ratio - 1][1] if ratio else side(), height

    def depth(self) -> int:
        if not self.take():
            return self.choice(8, 10, 12, (6, 1))
        bits, _exponent = self.choice(32, 16, 24, (6, 1)), self.take(4)
        return bits

    def skip_animation(self) -> None:
        self.choice(100, 1000, (10, 1), (30, 1))
        self.choice(1, 1001, (8, 1), (10, 1))
        self.choice(0, (3, 0), (16, 0), (32, 0))
        self.take()

    def skip_channel(self) -> None:
        if self.take():
            return
        kind, _bits, _shift = self.enum(), self.depth(), self.choice(0, 3, 4, (3, 1))
        self.take(8 * self.choice(0, (4, 0), (5, 16), (10, 48)))  # Its name.
        self.take({0: 1, 2: 64}.get(kind, 0))  # Alpha's premultiplication, or a spot's colour.
        if kind == 5:
            self.choice(1, (2, 0), (4, 3), (8, 19))

    def colours(self) -> tuple[int, int]:
        """Named primaries and a named transfer function. Any others are taken for sRGB."""
        is_default, has_profile, space, white = self.take(), self.take(), self.enum(), self.enum()
        if is_default or has_profile or space != 0 or white != 1:  # Only RGB under D65.
            return _SRGB
        primaries = self.enum()
        if primaries == 2 or self.take():  # Coordinates, or a gamma.
            return _SRGB
        return 12 if primaries == 11 else primaries, self.enum()  # H.273 numbers P3 by its white.


def _boxes(data: bytes) -> Iterator[tuple[bytes, int]]:
    """The name of each box of a container, and where its content starts."""
    at = 0
    while data.startswith(_CONTAINER) and at + 8 <= len(data):
        size, name = struct.unpack_from(">I4s", data, at)
        yield name, at + (16 if size == 1 else 8)
        size = int.from_bytes(data[at + 8 : at + 16]) if size == 1 else size
        at += size if size >= 8 else len(data)


def header(data: bytes) -> ImageHeader:
    starts = (at + 4 * (name == b"jxlp") for name, at in _boxes(data) if name in (b"jxlc", b"jxlp"))
    start = next(starts, 0)
    if not data.startswith(_CODESTREAM, start):
        raise ValueError("it has no JPEG XL codestream")
    bits = _Bits(data[start + 2 : start + _HEADER_BYTES])
    size, animated = bits.size(), False
    if bits.take():
        return ImageHeader(*size)
    if bits.take():
        size = size[::-1] if bits.take(3) >= 4 else size
        for is_preview in (False, True):
            if bits.take():
                bits.size(is_preview)
        if animated := bool(bits.take()):
            bits.skip_animation()
    depth, _narrow, extra = bits.depth(), bits.take(), bits.choice(0, 1, (4, 2), (12, 1))
    for _ in range(extra):
        bits.skip_channel()
    lossy = bool(bits.take())
    return ImageHeader(*size, depth, lossy, extra, animated, colour.named_profile(*bits.colours()))


def original_jpeg(data: bytes) -> bytes | None:
    """The JPEG that was packed into this file without loss, with its profile and EXIF, if any."""
    import imagecodecs

    packed = any(name == b"jbrd" for name, _ in _boxes(data))
    return bytes(imagecodecs.jpegxl_decode_jpeg(data, numthreads=1)) if packed else None


def first_frame(data: bytes, bits: int) -> np.ndarray:
    """Upright, as (height, width, bands). Deep integers fill 16 bits."""
    import imagecodecs

    bands = np.atleast_3d(imagecodecs.jpegxl_decode(data, 0, numthreads=1))
    bands = bands[..., :3] if bands.shape[2] > 4 else bands
    if bands.dtype.kind == "u" and bits != 8 * bands.itemsize:
        stretch = np.float32(np.iinfo(bands.dtype).max / (2**bits - 1))
        return np.rint(bands * stretch).astype(bands.dtype)
    return bands
