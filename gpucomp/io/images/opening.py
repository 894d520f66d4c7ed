"""Opening a file in Pillow, and sizing its pages against the limits. Nothing is decoded yet."""

import ctypes
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import count
from typing import IO, Any

from PIL import Image

from gpucomp.io import images
from gpucomp.io.files import PathLike

#: The signatures with which files start.
PNG, JPEG = b"\x89PNG", b"\xff\xd8\xff"
TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_SUBFILE_TYPE, _OVERVIEW_OR_MASK, _TILE_WIDTH, _TILE_LENGTH = 254, 0b101, 322, 323
_NCLX, _AVIF_HEADER = re.compile(rb"colrnclx\0(.)\0(.)", re.DOTALL), 1 << 14


@cache
def _with_heif() -> tuple[str, ...]:
    import pillow_heif

    pillow_heif.register_heif_opener()
    return (*images.FORMATS, "HEIF")


@cache
def _silence_libtiff() -> None:
    """Pillow's libtiff prints each error that it also reports, with no file's name."""
    with suppress(OSError, AttributeError):
        ctypes.CDLL(Image.core.__file__).TIFFSetErrorHandler(None)


def open_image(file: IO[bytes]) -> Any:
    file.seek(0)
    start = file.read(12)
    is_heif = start[4:8] == b"ftyp" and start[8:] in _HEIF_BRANDS
    start += file.read(_AVIF_HEADER) if start[4:8] == b"ftyp" else b""
    image = Image.open(file, formats=_with_heif() if is_heif else images.FORMATS)
    if image.format == "TIFF":
        _silence_libtiff()
    if image.format == "AVIF" and (nclx := _NCLX.search(start)):  # Pillow does not pass it on.
        names = "color_primaries", "transfer_characteristics"
        image.info["nclx_profile"] = dict(zip(names, map(ord, nclx.groups()), strict=True))
    return image


def page_sizes(path: PathLike, image: Any) -> dict[int, tuple[int, int]]:
    """The sizes of the frames that a viewer shows, by their numbers, if they are within limits.

    A JPEG's further frames are previews, or maps of gain.
    """
    if image.format not in ("TIFF", "HEIF"):
        frames = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        images.check_size(path, image.width, frames * image.height, frames)
        return dict.fromkeys(range(frames), image.size)
    pages, first = {}, (image.tell(), image.size)
    for number in count():
        images.check_size(path, 0, 0, number)
        try:
            image.seek(number)
        except EOFError:
            break
        except SyntaxError:  # Pillow has no mode for a mask.
            continue
        tags = getattr(image, "tag_v2", {})
        images.check_size(path, tags.get(_TILE_WIDTH, 0), tags.get(_TILE_LENGTH, 0))
        if not tags.get(_SUBFILE_TYPE, 0) & _OVERVIEW_OR_MASK:
            pages[number] = image.size
    image.seek(first[0])
    pages = pages or dict([first])
    images.check_size(path, *stacked_size(pages.values()), len(pages))
    return pages


def stacked_size(sizes: Iterable[tuple[int, int]]) -> tuple[int, int]:
    """The width and height of pages that are set one below another."""
    widths, heights = zip(*sizes, strict=True)
    return max(widths), sum(heights)
