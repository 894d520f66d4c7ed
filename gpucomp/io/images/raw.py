"""Camera RAW files: knowing one by its content, and the preview that it holds."""

import io
import struct
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from gpucomp.errors import UnreadableError
from gpucomp.io import images
from gpucomp.io.files import PathLike

#: Not `.raw`, which names any bare array too.
SUFFIXES = images.suffixes(
    "3fr arw cr2 cr3 crw dcr dng erf fff gpr iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl "
    "sr2 srf srw x3f"
)

# The signatures of the makers' own containers, by their offsets.
_SIGNATURES = {
    0: (b"FUJIFILM", b"IIRO\x08\0", b"IIRS\x08\0", b"MMOR\0\0", b"IIU\0", b"\0MRM", b"FOVb"),
    4: (b"ftypcrx ",),
    6: (b"HEAPCCDR",),
    8: (b"CR\x02\0", b"IIIICwaR", b"MMMMRawC"),
}
# All other RAW files are TIFFs, whose first directory or one below it describes a sensor.
_BYTE_ORDERS = {b"II*\0": "<", b"MM\0*": ">"}
_COMPRESSION, _PHOTOMETRIC, _SUBIFDS = 259, 262, 330
_SENSOR_TAGS = {33421, 33422, 50706}  # CFARepeatPatternDim, CFAPattern and DNGVersion.
_SENSOR_PHOTOMETRICS = (32803, 34892)  # A colour filter array, and linear raw.
_MAKERS_COMPRESSIONS = (32767, 32769, 32770, 32772, 34713, 65000, 65535)
_MOST_SUBIFDS = 16
_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # EXIF's, for each of LibRaw's flips.


class EmbeddedPreview(NamedTuple):
    """A JPEG's bytes, or pixels, and the EXIF orientation in which the camera was held."""

    picture: bytes | np.ndarray
    orientation: int


def is_raw(path: PathLike) -> bool:
    """Whether a file is a camera's RAW, by its suffix or else by its content."""
    if Path(path).suffix.lower() in SUFFIXES:
        return True
    with suppress(OSError), Path(path).open("rb") as file:
        return holds_sensor_data(file)
    return False


def holds_sensor_data(file: IO[bytes]) -> bool:
    file.seek(0)
    start = file.read(16)
    if any(start.startswith(known, offset) for offset, known in _SIGNATURES.items()):
        return True
    if not (order := _BYTE_ORDERS.get(start[:4])):
        return False
    with suppress(struct.error):
        first = _directory(file, order, *struct.unpack_from(f"{order}I", start, 4))
        count, offset = first.get(_SUBIFDS, (0, 0))
        if _describes_sensor(first) or not count:
            return _describes_sensor(first)
        file.seek(offset)
        count = min(count, _MOST_SUBIFDS)
        below = struct.unpack(f"{order}{count}I", file.read(4 * count)) if count > 1 else [offset]
        return any(_describes_sensor(_directory(file, order, offset)) for offset in below)
    return False


def _directory(file: IO[bytes], order: str, offset: int) -> dict[int, tuple[int, int]]:
    """For each tag of a TIFF directory, its count and its value or the offset of its values."""
    file.seek(offset)
    (size,) = struct.unpack(f"{order}H", file.read(2))
    entries = struct.iter_unpack(f"{order}HHI4s", file.read(12 * size))
    return {
        tag: (count, struct.unpack_from(order + ("H" if kind == 3 else "I"), value)[0])
        for tag, kind, count, value in entries
    }


def _describes_sensor(tags: dict[int, tuple[int, int]]) -> bool:
    return (
        not _SENSOR_TAGS.isdisjoint(tags)
        or tags.get(_PHOTOMETRIC, (0, 0))[1] in _SENSOR_PHOTOMETRICS
        or tags.get(_COMPRESSION, (0, 0))[1] in _MAKERS_COMPRESSIONS
    )


def preview(name: PathLike, data: bytes, check_sensor: bool = False) -> EmbeddedPreview:
    """The largest preview in a RAW file. One that has none is developed at half its size.

    Args:
        check_sensor: Also unpack the sensor's data, which is slow but finds a file cut short.
    """
    import rawpy

    try:
        with rawpy.imread(io.BytesIO(data)) as raw:
            sizes = raw.sizes
            images.check_size(name, sizes.raw_width, sizes.raw_height)
            if check_sensor:
                with suppress(rawpy.LibRawFileUnsupportedError):  # A newer way of packing it.
                    raw.unpack()
            orientation = _ORIENTATIONS[sizes.flip & 7]
            with suppress(rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
                return EmbeddedPreview(raw.extract_thumb().data, orientation)
            return EmbeddedPreview(raw.postprocess(half_size=True, use_camera_wb=True), 1)
    except rawpy.LibRawFileUnsupportedError as error:
        raise UnreadableError(f"{name}: not a camera RAW file that LibRaw knows") from error
    except rawpy.LibRawError as error:
        raise ValueError("a part of this camera RAW file is missing or wrong") from error
