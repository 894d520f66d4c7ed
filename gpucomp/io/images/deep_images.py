"""The images that Pillow cannot give whole: colour of over 8 bits, and the rarer kinds of TIFF."""

from itertools import islice
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from gpucomp.io import images
from gpucomp.io.images import appearance
from gpucomp.io.images.depth import box_reduced

_WHITE_IS_ZERO, _PALETTE = 0, 3
_SIGNED = 2
_JPEG_2000_START, _JPEG_2000_BITS = b"\xff\x4f\xff\x51", 42  # The SIZ segment, and Ssiz in it.


class StoredPage(NamedTuple):
    """A page as (height, width, bands), and what its file says about showing it."""

    bands: np.ndarray
    orientation: int
    profile: bytes | None


def is_beyond_pillow(image: Image.Image, data: bytes) -> bool:
    """Pillow keeps 8 bits of deep colour, misreads deep and signed TIFFs, and lacks their WebP."""
    if image.format == "TIFF":
        tags = image.getexif()
        deep = np.max(tags.get(ExifTags.Base.BitsPerSample, 8)) > 8 and image.mode != "CMYK"
        signed = np.max(tags.get(ExifTags.Base.SampleFormat, 1)) == _SIGNED
        return bool(deep or signed or image.info.get("compression") == "webp")
    if image.mode not in ("RGB", "RGBA", "LA"):
        return False
    if image.format == "JPEG2000":
        return _jpeg_2000_bits(data) > 8
    if image.format == "PPM":
        return _netpbm_white(image) > 255
    return image.format == "PNG" and data[24] == 16  # The bit depth in IHDR.


def _jpeg_2000_bits(data: bytes) -> int:
    return (data[data.index(_JPEG_2000_START) + _JPEG_2000_BITS] & 0x7F) + 1


def _netpbm_white(image: Any) -> int:
    tile = image.tile[0]
    return int(tile.args[-1]) if tile.codec_name.startswith("ppm") else 255


def _to_16_bits(values: np.ndarray, white: int) -> np.ndarray:
    return np.rint(values * np.float32(65535 / white)).astype(np.uint16)


def deep_colour(image: Any, data: bytes) -> StoredPage:
    """A PNG, JPEG 2000 or PPM file that Pillow has opened."""
    if image.format == "PPM":
        raster, count = data[image.tile[0].offset :], 3 * image.width * image.height
        if data.startswith(b"P3"):
            values = np.fromiter(map(int, raster.split()), np.uint16, count)
        else:
            values = np.frombuffer(raster, ">u2", count)
        bands = _to_16_bits(values, _netpbm_white(image)).reshape(image.height, image.width, 3)
        return StoredPage(bands, 1, None)
    import imagecodecs

    bands = (imagecodecs.png_decode if image.format == "PNG" else imagecodecs.jpeg2k_decode)(data)
    if image.format == "JPEG2000" and bands.dtype == np.uint16:
        bands = _to_16_bits(bands, 2 ** _jpeg_2000_bits(data) - 1)
    return StoredPage(bands, appearance.orientation_of(image), image.info.get("icc_profile"))


def tiff_pages(file: IO[bytes]) -> list[Any]:
    """A TIFF's pages, not yet decoded, less its overviews and masks."""
    import tifffile

    pages = [page.aspage() for page in islice(tifffile.TiffFile(file).pages, images.MAX_PAGES + 1)]
    return [page for page in pages if not (page.is_reduced or page.is_mask)] or [pages[0]]


def shown_bands(page: Any) -> int:
    return 3 if page.samplesperpixel > 4 else page.samplesperpixel


def _bands(page: Any) -> np.ndarray:
    """The `shown_bands` of a TIFF's page. Any others are dropped a strip or a tile at a time."""
    if page.samplesperpixel <= 4:
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        return np.moveaxis(planes, 0, -1).reshape(*planes.shape[1:3], -1)
    bands = np.zeros((page.imagelength, page.imagewidth, 3), page.dtype)
    for values, (band, depth, top, left, _), _ in page.segments(maxworkers=1, buffersize=1 << 24):
        if values is not None and band < 3 and not depth:
            _, height, width, count = values.shape
            part = bands[top : top + height, left : left + width, band : band + count]
            part[...] = values[0, : len(part), : part.shape[1], :3]
    return bands


def decoded(page: Any, factor: int = 1) -> StoredPage:
    """A TIFF's page, with its sides divided by `factor`."""
    bands = _bands(page)
    if page.photometric == _WHITE_IS_ZERO:
        black = 2**page.bitspersample - 1 if bands.dtype.kind == "u" else np.nanmax(bands)
        bands = np.dstack([black - bands[..., 0], bands[..., 1:]])
    elif page.photometric == _PALETTE:
        bands = (page.colormap.T >> 8).astype(np.uint8)[bands[..., 0]]
    if bands.dtype == bool:
        bands = bands * np.uint8(255)
    orientation = int(page.tags.valueof("Orientation", 1))
    return StoredPage(box_reduced(bands, factor), orientation, page.iccprofile)
