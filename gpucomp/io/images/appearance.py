"""What a viewer does to stored pixels: orientation, colour profiles and transparency."""

import io
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from gpucomp.io.images.colour import named_profile

# For each EXIF orientation: whether to transpose, and then the steps down and across.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
_BACKGROUNDS = (1.0, 0.0, 0.5)  # White, black and grey, in order of preference.
_HIDDEN = 0.1  # Colours this close to the background, as a share of white, vanish in it.
_MOST_HIDDEN = 0.1  # The share of an outline that may vanish.
_STRIP_PIXELS = 1 << 18


def orientation_of(image: Image.Image) -> int:
    """The EXIF orientation, or 1 for upright if there is none that can be read."""
    with suppress(Exception):  # Pillow's parser fails in many ways on junk, and viewers ignore it.
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def is_on_its_side(orientation: int) -> bool:
    return orientation in _TURNS and _TURNS[orientation][0]


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation not in _TURNS:
        return pixels
    transposed, down, across = _TURNS[orientation]
    return np.ascontiguousarray((pixels.swapaxes(0, 1) if transposed else pixels)[::down, ::across])


def profile_of(image: Image.Image) -> bytes | None:
    """An image's ICC profile, or else one for the colours that its `nclx` box names."""
    if not (profile := image.info.get("icc_profile")) and (nclx := image.info.get("nclx_profile")):
        return named_profile(nclx["color_primaries"], nclx["transfer_characteristics"])
    return profile


@lru_cache(32)
def profile_transform(profile: bytes, mode: str) -> Any:
    """From `mode` under an ICC `profile` to sRGB; None if that changes nothing or is damaged."""
    from PIL import ImageCms

    try:
        transform = ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
        )
    except (OSError, ImageCms.PyCMSError):
        return None
    colours = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    probe = Image.fromarray(colours).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > 2 else None


def in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """An `L`, `RGB` or `CMYK` image as `L` or `RGB`, in the colours that its profile means."""
    transform = profile and profile_transform(profile, image.mode)
    shown = transform.apply(image) if transform else image
    mode = "L" if image.mode == "L" else "RGB"
    return shown if shown.mode == mode else shown.convert(mode)


def white_of(pixels: np.ndarray) -> float:
    return 1.0 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max


def is_transparency(band: np.ndarray) -> bool:
    """Whether an extra band is alpha, and not infrared or height, which are seldom saturated.

    Its tags do not tell, because GDAL marks any fourth band as alpha. An empty band is padding.
    """
    return bool(4 * np.count_nonzero(band == white_of(band)) >= np.count_nonzero(band) > 0)


def composite_alpha(colour: np.ndarray, alpha: np.ndarray, over_white: bool = False) -> np.ndarray:
    """`colour` laid over white, or over black or grey if its outline would vanish in white."""
    opaque, white = white_of(alpha), white_of(colour)
    see_through = alpha < opaque
    if not see_through.any():
        return colour
    background = white * (1.0 if over_white else _background(colour, alpha, see_through))
    shown = colour.copy()
    for rows in _strips(alpha):
        where = see_through[rows]
        shares = alpha[rows][where] / np.float32(opaque)
        for band in np.moveaxis(np.atleast_3d(shown[rows]), 2, 0):
            mixed = background + shares * (band[where].astype(np.float32) - background)
            band[where] = mixed if colour.dtype.kind == "f" else np.rint(mixed)
    return shown


def _strips(plane: np.ndarray) -> list[slice]:
    """Runs of rows that are small enough to hold as floats."""
    step = max(1, _STRIP_PIXELS // plane.shape[1])
    return [slice(top, top + step) for top in range(0, len(plane), step)]


def _background(colour: np.ndarray, alpha: np.ndarray, see_through: np.ndarray) -> float:
    near = np.pad(see_through, 1)
    near = see_through | near[2:, 1:-1] | near[:-2, 1:-1] | near[1:-1, 2:] | near[1:-1, :-2]
    near &= alpha > 0
    hidden = np.zeros(len(_BACKGROUNDS))
    for rows in _strips(alpha):
        outline = np.atleast_3d(colour[rows])[near[rows]] / np.float32(white_of(colour))
        hidden += [(abs(outline - shade) < _HIDDEN).all(axis=1).sum() for shade in _BACKGROUNDS]
    return _BACKGROUNDS[np.maximum(hidden, _MOST_HIDDEN * np.count_nonzero(near)).argmin()]
