"""PNG files: their checksums, and a quick decoder for the small and plain ones."""

import zlib
from contextlib import suppress

import numpy as np

from gpucomp.errors import DamagedError
from gpucomp.io.files import PathLike, is_installed

# PNG chunks that may bring transparency, a profile, frames or an orientation.
_TELLING_CHUNKS = {b"tRNS", b"iCCP", b"acTL", b"eXIf", b"iTXt", b"zTXt"}
_SMALL_PNG = 1 << 20  # Pixels.


def checked_chunks(path: PathLike, data: bytes) -> set[bytes]:
    """The names of a PNG file's chunks. Neither decoder looks at the checksums of the pixels."""
    names, start, view = set(), 8, memoryview(data)
    while start < len(data) and b"IEND" not in names:
        end = start + 8 + int.from_bytes(data[start : start + 4])
        names.add(name := data[start + 4 : start + 8])
        checksum = data[end : end + 4]
        if name in (b"IHDR", b"IDAT") and zlib.crc32(view[start + 4 : end]).to_bytes(4) != checksum:
            raise DamagedError(f"{path}: damaged image (it is cut short, or fails its checksum)")
        start = end + 4
    return names


def decode_plain(data: bytes, chunks: set[bytes]) -> np.ndarray | None:
    """A small, whole PNG file of 8-bit grey or RGB that holds nothing else for a viewer to heed.

    libspng is nearly twice as fast as Pillow on those.
    """
    plain = data[24:26] in (b"\x08\0", b"\x08\x02") and chunks.isdisjoint(_TELLING_CHUNKS)
    is_small = int.from_bytes(data[16:20]) * int.from_bytes(data[20:24]) <= _SMALL_PNG
    if not (plain and is_small and is_installed("imagecodecs")):
        return None
    import imagecodecs

    with suppress(RuntimeError, ValueError):
        return imagecodecs.spng_decode(data)
    return None
