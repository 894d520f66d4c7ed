"""One image, given in any of the forms that the public functions take."""

import math
import os
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from gpucomp.backends import Array, Backend, is_device_array
from gpucomp.errors import InputError
from gpucomp.io import images
from gpucomp.io.images import decoding
from gpucomp.io.items import Collection

#: A path, a Pillow image, or a NumPy or CuPy array.
Picture: TypeAlias = Any


def name_of(picture: Picture) -> str:
    return os.fspath(picture) if isinstance(picture, str | os.PathLike) else "the image"


def pixel_count(picture: Picture) -> int:
    if isinstance(picture, str | os.PathLike) and Path(picture).is_file():
        return math.prod(decoding.header(picture)[:2])
    return math.prod((picture if hasattr(picture, "shape") else as_bytes(picture)).shape[:2])


def as_bytes(picture: Picture) -> np.ndarray:
    """The picture as uint8 on the host, grey or colour, as every command reads it."""
    if isinstance(picture, str | os.PathLike):
        if os.path.isdir(picture):  # noqa: PTH112  It forgives odd names.
            raise InputError(f"{picture}: this is a folder; give one image")
        return decoding.read_image(picture)
    if not isinstance(picture, Image.Image):
        picture = images.from_array(Backend().download(picture), "the image")
    return Collection.of([picture]).read(0)


def grey_levels(picture: Picture, backend: Backend) -> Array:
    """The picture's brightness, as a float32 array of `backend`.

    Files and Pillow images are read as 8 bits. An array keeps its own units.
    """
    xp = backend.xp
    if isinstance(picture, str | os.PathLike | Image.Image):
        picture = images.to_grey(as_bytes(picture))
    elif not (is_device_array(picture) and _is_plain(picture)):
        picture = images.from_array(backend.download(picture), "the image")
    pixels = backend.upload(picture)
    if pixels.ndim == 3:
        luma = sum(pixels[..., at].astype(np.float32) * images.LUMA[at] for at in range(3)) / 65536
        return _finite(xp, xp.floor(luma + 0.5) if pixels.dtype == np.uint8 else luma)
    return _finite(xp, pixels.astype(np.float32))


def _is_plain(array: Array) -> bool:
    shaped = array.ndim == 2 or (array.ndim == 3 and array.shape[2] == 3)
    return bool(shaped and array.size and array.dtype.kind in "iuf")


def _finite(xp: Any, levels: Array) -> Array:
    if not float(xp.abs(levels).max()) < 1e15:  # Its square must fit a float32.
        raise InputError("the image holds NaN, infinite or huge values: replace them first")
    return levels
