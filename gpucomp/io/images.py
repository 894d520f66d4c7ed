"""One image, from a file, a Pillow image or an array, as it looks in a viewer."""

import io
import re
import warnings
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from gpucomp.errors import InputError, UnreadableError
from gpucomp.io.depth import Depth
from gpucomp.io.files import PathLike, replacing

#: Larger images are refused from their header. Rasters for segmentation have no such limit.
MAX_PIXELS = 150_000_000

_SUFFIXES = "avif bmp gif heic jfif jp2 jpe jpeg jpg pbm pgm png pnm ppm tif tiff webp"
SUFFIXES = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())
WRITABLE = SUFFIXES - {".heic"}
#: Pillow's ITU-R 601 weights in 65,536ths, so that an array turns as grey as its file would.
LUMA = (19595, 38470, 7471)
# Not all that Pillow knows: some of its readers start outside programs, or accept plain text.
_FORMATS = ("PNG", "JPEG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "JPEG2000", "AVIF")
_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_TIFF_SIGNATURES = _SIGNATURES[3:]
_PILLOW_ERRORS = (OSError, SyntaxError, ValueError, EOFError, KeyError, IndexError, TypeError)


def looks_like_image(path: PathLike) -> bool:
    """Whether a file's content, whatever its name, starts as an image does."""
    try:
        with Path(path).open("rb") as file:
            if file.read(4).startswith(_SIGNATURES):
                return True
            Image.open(file, formats=_FORMATS)
    except Image.DecompressionBombError:
        return True
    except _PILLOW_ERRORS:
        return False
    return True


def read_bytes(path: PathLike) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123  Path() costs 3% of a decode.
            return file.read()
    except OSError as error:
        raise UnreadableError(f"{path}: {error.strerror}") from error


def decode(path: PathLike, one_of_many: bool = False) -> np.ndarray:
    """An image file as (height, width) or (height, width, 3), upright, at its own depth.

    `one_of_many` says that it is worth loading a compiled decoder, which gives the same pixels.
    """
    data = read_bytes(path)
    if one_of_many and data.startswith(_SIGNATURES[0]):
        from gpucomp.io.png import decode_plain

        if (pixels := decode_plain(data)) is not None:
            return pixels
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        _check_size(path, *image.size)
        if _beyond_pillow(image, data):
            return _decode_with_gdal(path)
        return from_pillow(image)
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableError(f"{path}: over the limit of {MAX_PIXELS:,} pixels") from error
    except _PILLOW_ERRORS as error:
        if data.startswith(_TIFF_SIGNATURES):  # Pillow knows only the commoner kinds of TIFF.
            return _decode_with_gdal(path)
        cause = f"damaged image ({error})"
        if isinstance(error, Image.UnidentifiedImageError):
            cause = "not an image in a known format, or damaged" if data else "the file is empty"
        raise UnreadableError(f"{path}: {cause}") from error


def read_image(path: PathLike, grey: bool = False) -> np.ndarray:
    """An image file on its own, as uint8."""
    pixels = decode(path)
    pixels = Depth.of(pixels).to_bytes(pixels)
    return to_grey(pixels) if grey else pixels


def _check_size(name: PathLike, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableError(
            f"{name}: {width} × {height} is over the limit of {MAX_PIXELS:,} pixels"
        )


def _beyond_pillow(image: Image.Image, data: bytes) -> bool:
    """Pillow keeps only the high byte of deep colour, and scrambles deep TIFFs stored by band."""
    several = image.mode in ("RGB", "RGBA", "LA")
    if image.format != "TIFF":
        return several and image.format == "PNG" and data[24] == 16  # The bit depth in IHDR.
    tags = image.getexif()
    by_band = tags.get(ExifTags.Base.PlanarConfiguration) == 2
    return (several or by_band) and bool(np.max(tags.get(ExifTags.Base.BitsPerSample, 8)) > 8)


def _decode_with_gdal(path: PathLike) -> np.ndarray:
    import rasterio

    try:
        with warnings.catch_warnings(
            action="ignore", category=rasterio.errors.NotGeoreferencedWarning
        ):
            source = rasterio.open(Path(path).absolute())
        with source:
            _check_size(path, source.width, source.height)
            bands = source.read([1, 2, 3] if source.count >= 3 else [1])
    except rasterio.errors.RasterioError as error:
        raise UnreadableError(f"{path}: damaged image ({error.__cause__ or error})") from error
    return from_array(np.moveaxis(bands, 0, -1), str(path))


def from_pillow(image: Image.Image) -> np.ndarray:
    """Upright pixels, with transparency laid over white."""
    image.load()
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode == "F" or image.mode.startswith("I"):
        return from_array(np.asarray(image), "image")
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    indexed = image.mode in ("P", "PA")
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    pixels = np.asarray(image if image.mode == mode else image.convert(mode))
    if indexed and (pixels == pixels[..., :1]).all():
        return np.ascontiguousarray(pixels[..., 0])
    return pixels


def from_array(array: np.ndarray, name: str) -> np.ndarray:
    """An array of grey, grey and alpha, RGB or RGBA pixels in the form that `decode` gives."""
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
        if array.dtype == np.uint8 and array.shape[2] > 1:
            return from_pillow(Image.fromarray(array))
        array = array[..., :3] if array.shape[2] == 4 else array[..., 0]
    return np.ascontiguousarray(array, array.dtype.newbyteorder("="))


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
    if kind not in _FORMATS:
        raise InputError(f"{path}: not the name of an image; end it in .png, .jpg or .tif")
    quality = {"quality": 95} if kind in ("JPEG", "WEBP", "AVIF") else {}
    with replacing(path) as partial:
        Image.fromarray(pixels).save(partial, kind, **quality)


def parse_size(text: str) -> tuple[int, int]:
    """The (height, width) of a size written as width by height, or as one number for a square.

    >>> parse_size("92x112"), parse_size("64")
    ((112, 92), (64, 64))
    """
    match = re.fullmatch(r"0*([1-9]\d*)(?:\s*[x×,*]\s*0*([1-9]\d*))?", text.strip().lower())
    if not match:
        raise InputError(f"{text!r} is not a size: write width x height, as in 92x112")
    width, height = int(match[1]), int(match[2] or match[1])
    _check_size("--resize", width, height)
    return height, width
