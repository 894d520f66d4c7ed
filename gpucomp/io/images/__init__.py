"""One image as an array: its usual form, conversions, and writing it."""

import re
from pathlib import Path
from typing import TypeAlias

import numpy as np
from PIL import Image

from gpucomp.errors import InputError, UnreadableError
from gpucomp.io.files import PathLike, replacing
from gpucomp.io.images import appearance


def suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


#: `"92x112"` as width by height, one number for a square, or a shape of (height, width).
Size: TypeAlias = str | int | tuple[int, int] | None

#: Larger images are refused from their headers. All pages or frames count, and so does each three
#: bands of a multispectral image. Rasters for segmentation have no such limit.
MAX_PIXELS = 150_000_000
#: However small, each page or frame costs about a fifth of a millisecond.
MAX_PAGES = 10_000
#: Images are compared whole up to this size. See `reduction` for larger ones.
WHOLE_PIXELS = 1_100_000

WRITABLE = suffixes("avif bmp gif jfif jp2 jpe jpeg jpg pbm pgm png pnm ppm tif tiff webp")
SUFFIXES = WRITABLE | suffixes("heic heif hif jxl")
#: Not all that Pillow knows: some of its readers start outside programs, or accept plain text.
FORMATS = ("PNG", "JPEG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "JPEG2000", "AVIF")
#: The formats whose fourth band may be infrared.
MULTISPECTRAL = ("TIFF", "JPEG2000")
#: Pillow's ITU-R 601 weights in 65,536ths, so that an array turns as grey as its file would.
LUMA = (19595, 38470, 7471)


def check_size(name: PathLike, width: int, height: int, pages: int = 1, bands: int = 1) -> None:
    """Refuse an image that is over the limits. Its pages together are `height` high."""
    if pages > MAX_PAGES:
        raise UnreadableError(f"{name}: it is over the limit of {MAX_PAGES:,} pages or frames")
    if width * height * (bands / 3 if bands > 4 else 1) > MAX_PIXELS:
        size = f"{width} × {height}" + f" in {bands} bands" * (bands > 4)
        size += f", for its {pages:,} pages or frames together," * (pages > 1)
        raise UnreadableError(f"{name}: {size} is over the limit of {MAX_PIXELS:,} pixels")


def from_pillow(image: Image.Image, factor: int = 1, as_stored: bool = False) -> np.ndarray:
    """Upright pixels as `decoding.decode` gives them. 8-bit ones are reduced by `factor`."""
    may_be_infrared = image.format in MULTISPECTRAL and not as_stored
    indexed = image.mode in ("P", "PA")
    image.load()
    orientation = appearance.orientation_of(image)
    if image.mode[0] in "IF":
        return appearance.upright(from_array(np.asarray(image), "image"), orientation)
    profile = None if as_stored else appearance.profile_of(image)
    mode = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    alpha = None
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = np.asarray(image.getchannel("A"))
        if alpha.min() == 255 or (may_be_infrared and not appearance.is_transparency(alpha)):
            alpha = None
    if image.mode != mode:
        image = image.convert(mode)
    if alpha is None:
        shown = appearance.in_srgb(image.reduce(factor) if factor > 1 else image, profile)
    else:
        colour = np.asarray(appearance.in_srgb(image, profile))
        shown = Image.fromarray(appearance.composite_alpha(colour, alpha, as_stored)).reduce(factor)
    pixels = np.asarray(shown)
    if indexed and (pixels == pixels[..., :1]).all():
        pixels = np.ascontiguousarray(pixels[..., 0])
    return appearance.upright(pixels, orientation)


def from_array(
    array: np.ndarray, name: str, has_alpha: bool = False, as_stored: bool = False
) -> np.ndarray:
    """An array of grey or RGB pixels, perhaps with one more band, as `decoding.decode` gives it.

    Args:
        has_alpha: That band is known to be transparency. Otherwise its values tell.
    """
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name}: pixels must be numbers, not {array.dtype}")
    if array.ndim not in (2, 3) or not array.size or (array.ndim == 3 and array.shape[2] > 4):
        raise InputError(
            f"{name}: an image has the shape (height, width) or (height, width, 1 to 4 channels), "
            f"not {array.shape}"
        )
    if array.dtype == bool:
        array = np.where(array, np.uint8(255), np.uint8(0))
    if array.ndim == 3 and array.shape[2] != 3:
        extra = array[..., -1] if array.shape[2] > 1 else None
        array = array[..., :3] if array.shape[2] == 4 else array[..., 0]
        if extra is not None and (
            extra.dtype == np.uint8 if as_stored else has_alpha or appearance.is_transparency(extra)
        ):
            array = appearance.composite_alpha(array, extra, as_stored)
    return np.ascontiguousarray(array, array.dtype.newbyteorder("="))


def reduction(pixels: int, max_pixels: float) -> int:
    """The least power of two by which the sides must be divided to leave `max_pixels`.

    An image that is over `WHOLE_PIXELS`, and must come under it, goes on to half as many. A
    camera's JPEG is then read at an eighth, which is nearly three times as fast as a quarter.

    >>> [reduction(megapixels * 10**6, WHOLE_PIXELS) for megapixels in (1, 2, 8, 10, 24)]
    [1, 2, 4, 8, 8]
    """
    if max_pixels == WHOLE_PIXELS and pixels > WHOLE_PIXELS:
        max_pixels = WHOLE_PIXELS / 2
    factor = 1
    while pixels > max_pixels * factor**2:
        factor *= 2
    return factor


def reduced(pixels: np.ndarray, max_pixels: float = WHOLE_PIXELS) -> np.ndarray:
    """A uint8 image, halved until it has about `max_pixels` or fewer."""
    height, width = pixels.shape[:2]
    # Less a row and a column, so that what was rounded up when reduced is not halved again.
    factor = reduction((height - 1) * (width - 1), max_pixels)
    return pixels if factor == 1 else np.asarray(Image.fromarray(pixels).reduce(factor))


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """The ITU-R 601 luma of a uint8 image."""
    return np.asarray(Image.fromarray(pixels).convert("L")) if pixels.ndim == 3 else pixels


def to_colour(pixels: np.ndarray) -> np.ndarray:
    return np.repeat(pixels[..., None], 3, axis=2) if pixels.ndim == 2 else pixels


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    if pixels.shape[:2] == (height, width):
        return pixels
    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.LANCZOS))


def describe(pixels: np.ndarray) -> str:
    """An item's size as a message gives it: `92 × 112 grey`, or `300 bytes`."""
    if pixels.ndim == 1:
        return f"{pixels.size:,} bytes"
    return f"{pixels.shape[1]} × {pixels.shape[0]} {'grey' if pixels.ndim == 2 else 'colour'}"


def write_image(path: PathLike, pixels: np.ndarray) -> None:
    """Save uint8 pixels in the format that the suffix names."""
    kind = Image.registered_extensions().get(Path(path).suffix.lower())
    if kind not in FORMATS:
        raise InputError(f"{path}: not the name of an image; end it in .png, .jpg or .tif")
    quality = {"quality": 95} if kind in ("JPEG", "WEBP", "AVIF") else {}
    with replacing(path) as partial:
        Image.fromarray(pixels).save(partial, kind, **quality)


def size_of(resize: Size) -> tuple[int, int] | None:
    """The (height, width) that an argument `resize` asks for, if any.

    >>> size_of("92x112"), size_of(64), size_of((112, 92))
    ((112, 92), (64, 64), (112, 92))
    """
    if resize is None:
        return None
    text = "x".join(map(str, resize[::-1])) if isinstance(resize, tuple | list) else str(resize)
    match = re.fullmatch(r"0*([1-9]\d*)(?:\s*[x×,*]\s*0*([1-9]\d*))?", text.strip().lower())
    if not match:
        raise InputError(f"{text!r} is not a size: write width x height, as in 92x112")
    width, height = int(match[1]), int(match[2] or match[1])
    check_size("`resize`", width, height)
    return height, width
