"""What a picture's header says about how good a copy it is, and what it may have lost."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpucomp.io import decoding
from gpucomp.io.files import stamp

_EXIF, _TAKEN, _TAKEN_FRACTION = 0x8769, 0x9003, 0x9291
_LOSSLESS = ("PNG", "BMP", "TIFF", "PPM")
# The steps of a JPEG at quality 60 stand in for those of formats that do not state any.
_USUAL_STEPS = 12.0, 24.0


class Traits(NamedTuple):
    """
    Attributes:
        steps: How coarsely its brightness and its colour were quantised at low frequencies, as a
            JPEG's steps. They are 0 if the format loses nothing.
        taken: When the camera took it, or "".
    """

    width: int
    height: int
    bytes: int
    pages: int = 1
    steps: tuple[float, float] = _USUAL_STEPS
    taken: str = ""
    transparent: bool = False

    @property
    def pixels(self) -> int:
        return self.width * self.height


def traits_of(source: str | np.ndarray) -> Traits:
    """The traits of a file, or of pixels in memory."""
    if not isinstance(source, str):
        return Traits(source.shape[1], source.shape[0], source.nbytes)
    width, height, pages = decoding.header(source)
    known = Traits(width, height, stamp(source)[0], pages)
    with decoding.opened(source) as image:
        if image is None:
            return known._replace(steps=(0, 0))
        transparent = image.has_transparency_data
        return known._replace(steps=_steps(image), taken=_taken(image), transparent=transparent)


def _steps(image: Any) -> tuple[float, float]:
    if tables := list(getattr(image, "quantization", {}).values()):
        luma, chroma = (np.reshape(table, (8, 8))[:3, :3].mean() for table in (tables * 2)[:2])
        return float(luma), float(chroma)
    exact = image.format in _LOSSLESS and "jpeg" not in str(image.info.get("compression"))
    return (0, 0) if exact and image.mode != "P" else _USUAL_STEPS


def _taken(image: Any) -> str:
    if "exif" not in image.info:
        return ""
    try:
        tags = image.getexif().get_ifd(_EXIF)
    except Exception:  # noqa: BLE001  Damaged EXIF fails in every way.
        return ""
    time, fraction = (str(tags.get(tag, "")).strip("\0 ") for tag in (_TAKEN, _TAKEN_FRACTION))
    return time and f"{time}.{fraction.rstrip('0')}"
