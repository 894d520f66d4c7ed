"""What a picture's header says about how good a copy it is, and what it may have lost."""

from __future__ import annotations

import builtins
from typing import Any, NamedTuple

import numpy as np
from PIL.JpegImagePlugin import get_sampling

from gpucomp.io.files import stamp
from gpucomp.io.images import appearance, decoding

_EXIF, _TAKEN, _TAKEN_FRACTION = 0x8769, 0x9003, 0x9291
_LOSSLESS = ("PNG", "BMP", "TIFF", "PPM")
#: The steps of a JPEG at quality 60 stand in for those of formats that do not state any.
USUAL_STEPS = 12.0, 24.0


class Encoder(NamedTuple):
    """How a JPEG was saved: its quantisation tables, and Pillow's number for its subsampling."""

    tables: tuple[tuple[int, ...], ...]
    subsampling: int


class Traits(NamedTuple):
    """The size of a picture's first page, upright, and of its file.

    Attributes:
        quantisation: How coarsely its brightness and its colour were quantised at low frequencies,
            as a JPEG's steps. They are 0 if the format loses nothing.
        taken: When the camera took it, or "".
        format: Pillow's name for it, or "".
        orientation: EXIF's number for how a JPEG's stored pixels are turned to be shown.
        profile: The ICC profile of its RGB colours, unless they are sRGB.
    """

    width: int
    height: int
    bytes: int
    pages: int = 1
    quantisation: tuple[float, float] = USUAL_STEPS
    taken: str = ""
    transparent: bool = False
    encoder: Encoder | None = None
    format: str = ""
    orientation: int = 1
    profile: builtins.bytes | None = None

    @property
    def pixels(self) -> int:
        return self.width * self.height

    @property
    def lossless(self) -> bool:
        return not self.quantisation[0]

    @property
    def upright_steps(self) -> np.ndarray:
        """A JPEG's 64 steps of brightness, for the blocks of the upright picture."""
        assert self.encoder is not None
        table = np.array(self.encoder.tables[0], np.float32).reshape(8, 8)
        return (table.T if appearance.is_on_its_side(self.orientation) else table).ravel()

    @property
    def block_origin(self) -> tuple[int, int]:
        """The x and y at which a JPEG's whole blocks begin in the upright picture."""
        first = appearance.upright(np.array([[1, 0], [0, 0]]), self.orientation)
        down, across = np.argwhere(first)[0].tolist()
        return across * self.width % 8, down * self.height % 8

    def as_stored(self, upright: np.ndarray) -> np.ndarray:
        """Upright pixels, turned as this file stores its own."""
        return appearance.upright(upright, {6: 8, 8: 6}.get(self.orientation, self.orientation))


def traits_of(source: str | np.ndarray) -> Traits:
    """The traits of a file, or of pixels in memory."""
    if not isinstance(source, str):
        return Traits(source.shape[1], source.shape[0], source.nbytes)
    size = stamp(source)[0]
    with decoding.opened(source) as image:
        stated = {} if image is None else _stated(image)
        width, height, pages = decoding.header_of(source, image)
    return Traits(width, height, size, pages, **stated)


def _stated(image: Any) -> dict[str, Any]:
    tables = tuple(map(tuple, getattr(image, "quantization", {}).values()))
    profile, see_through = appearance.profile_of(image), image.has_transparency_data
    return {
        "quantisation": _steps(image, tables),
        "taken": _taken(image),
        "transparent": see_through and image.convert("RGBA").getextrema()[3][0] < 255,
        "encoder": Encoder(tables, get_sampling(image)) if tables else None,
        "format": image.format,
        "orientation": appearance.orientation_of(image) if tables else 1,
        "profile": profile if profile and appearance.profile_transform(profile, "RGB") else None,
    }


def _steps(image: Any, tables: tuple[tuple[int, ...], ...]) -> tuple[float, float]:
    if tables:
        luma, chroma = (np.reshape(table, (8, 8))[:3, :3].mean() for table in (tables * 2)[:2])
        return float(luma), float(chroma)
    exact = image.format in _LOSSLESS and "jpeg" not in str(image.info.get("compression"))
    return (0, 0) if exact and image.mode != "P" else USUAL_STEPS


def _taken(image: Any) -> str:
    if "exif" not in image.info:
        return ""
    try:
        tags = image.getexif().get_ifd(_EXIF)
    except Exception:  # noqa: BLE001  Damaged EXIF fails in every way.
        return ""
    time, fraction = (str(tags.get(tag, "")).strip("\0 ") for tag in (_TAKEN, _TAKEN_FRACTION))
    return time and f"{time}.{fraction.rstrip('0')}"
