"""Image files as a viewer shows them, whole or reduced, within a budget of memory."""

from __future__ import annotations

import io
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from gpucomp.errors import DamagedError, UnreadableError
from gpucomp.io import images
from gpucomp.io.files import PathLike, is_installed, stamp
from gpucomp.io.images import appearance, deep_images, jpeg, jpeg_dc, jpeg_xl, png, raw
from gpucomp.io.images.budget import Budget
from gpucomp.io.images.depth import Scale, box_reduced, is_deep
from gpucomp.io.images.opening import JPEG, PNG, TIFF, open_image, page_sizes, stacked_size

_SMALL_FILE = 1 << 20  # Bytes that are not worth counting.
_CAMERA_PIXELS = 8_000_000  # From here on, `jpeg_dc.eighth` repays the tables that it builds.
# Decoding holds the decoder's planes, Pillow's four bytes a pixel, and the array twice.
_BYTES_A_PIXEL, _BYTES_A_DEEP_VALUE = 14, 16
# Deep pages are reduced less than others, as their scale is yet to be chosen from their values.
_DEEP_PAGES_PIXELS = 8_000_000
_RAW_EXPANSION = 2  # A preview is copied out of the file, and may be a bitmap.


class Header(NamedTuple):
    """The upright size of a file's first page, and how many pages or frames it has."""

    width: int
    height: int
    pages: int


# A thread holds a file's bytes while it waits to decode them, so each has a budget of its own.
_files, _pixels = Budget(), Budget()


def read_bytes(path: PathLike) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123  Path() costs 3% of a decode.
            return file.read()
    except OSError as error:
        raise UnreadableError(f"{path}: {error.strerror}") from error


def read_image(path: PathLike, grey: bool = False) -> np.ndarray:
    """An image file on its own, as uint8."""
    pixels = Scale().to_bytes(decode(path))
    return images.to_grey(pixels) if grey else pixels


def looks_like_image(path: PathLike) -> bool:
    """Whether a file's content, whatever its name, starts as an image does."""
    try:
        with Path(path).open("rb") as file:
            if not file.read(12).startswith((PNG, JPEG, b"GIF8", *TIFF, *jpeg_xl.SIGNATURES)):
                open_image(file)
    except Image.DecompressionBombError:
        return True
    except (OSError, SyntaxError, ValueError, EOFError, LookupError, TypeError):
        return False
    return True


def may_be_deep(path: str) -> bool:
    """False for most 8-bit files, without decoding them."""
    if path.lower().endswith((".jpg", ".jpeg", ".heic", *raw.SUFFIXES)):
        return False
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            if (start := file.read(25)).startswith(PNG):
                return start[24] == 16
            if start.startswith(jpeg_xl.SIGNATURES):
                return jpeg_xl.header(start + file.read()).bits > 8
        with Path(path).open("rb") as file:
            image = open_image(file)
            file.seek(0)
            return image.mode[0] in "IF" or deep_images.is_beyond_pillow(image, file.read(1 << 16))
    except Exception:  # noqa: BLE001  Decoding will tell what it is.
        return True


@contextmanager
def opened(path: PathLike) -> Iterator[Any]:
    """A Pillow image for reading the file's metadata, or None for a RAW or another format."""
    with _explained(path), Path(path).open("rb") as file:
        try:
            image = None if raw.holds_sensor_data(file) else open_image(file)
        except Image.UnidentifiedImageError:
            image = None
        yield image


def header(path: PathLike) -> Header:
    with opened(path) as image:
        return header_of(path, image)


def header_of(path: PathLike, image: Any) -> Header:
    """The `header` of a file that has been `opened` as `image`."""
    if image is None:
        if (data := read_bytes(path)).startswith(jpeg_xl.SIGNATURES):
            return Header(*jpeg_xl.header(data)[:2], 1)
        height, width = decode(path, images.MAX_PIXELS, data=data).shape[:2]
        return Header(width, height, 1)
    # Pillow turns a TIFF's size itself, and would decode a PNG to look for a late EXIF chunk.
    tagged = image.format != "TIFF" and (image.format != "PNG" or "exif" in image.info)
    turned = tagged and appearance.is_on_its_side(appearance.orientation_of(image))
    width, height = image.size[::-1] if turned else image.size
    return Header(width, height, len(page_sizes(path, image)))


def decode(
    path: PathLike,
    max_pixels: float = math.inf,
    memory: float = math.inf,
    as_stored: bool = False,
    finish: Callable[[np.ndarray], np.ndarray] = np.asarray,
    data: bytes | None = None,
) -> np.ndarray:
    """An image file as (height, width) or (height, width, 3), upright, at its own depth.

    Pages and frames are set one below another. A camera's RAW file gives its preview.

    Args:
        max_pixels: An 8-bit image is halved until it has no more, by its decoder if that can.
        memory: Wait while the other threads' decoding leaves too little of this many bytes.
        as_stored: Take only the first page, and ignore a colour profile. An extra band of 8 bits is
            transparency, laid on white, and a deeper one is ignored.
        finish: Converts the pixels, while they still count against `memory`.
        data: The file's content, if it is not on disk.
    """
    size = stamp(path)[0] if data is None else 0
    with _files.reserve(size, memory / 2) if size > _SMALL_FILE else nullcontext():
        data = read_bytes(path) if data is None else data
        if not data:
            raise UnreadableError(f"{path}: the file is empty")
        chunks = png.checked_chunks(path, data) if data.startswith(PNG) else None
        if chunks and (pixels := png.decode_plain(data, chunks)) is not None:
            return finish(images.reduced(pixels, max_pixels))
        with ExitStack() as reserved:
            with _explained(path):
                pixels = _Decoder(path, max_pixels, memory, as_stored, reserved).decode(data)
            return finish(pixels)


@contextmanager
def _explained(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (UnreadableError, MemoryError, ImportError):
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableError(f"{path}: over the limit of {images.MAX_PIXELS:,} pixels") from error
    except Image.UnidentifiedImageError as error:
        raise DamagedError(f"{path}: not an image in a known format, or damaged") from error
    except Exception as error:  # Decoders fail in every way on damaged files.
        if cause := getattr(error, "strerror", None):
            raise UnreadableError(f"{path}: {cause}") from error
        raise DamagedError(f"{path}: damaged image ({error})") from error


def _is_shown_whole(data: bytes) -> bool:
    """Without simplejpeg, Pillow may decode a JPEG in which every block has been found."""
    if is_installed("simplejpeg"):
        return False
    return bool(jpeg_dc.eighth(open_image(io.BytesIO(data)), data))


class _Decoder(NamedTuple):
    path: PathLike
    max_pixels: float
    memory: float
    as_stored: bool
    reserved: ExitStack

    def decode(self, data: bytes) -> np.ndarray:
        if data.startswith(jpeg_xl.SIGNATURES):
            return self._jpeg_xl(data)
        if not data.startswith((JPEG, PNG)) and (
            Path(self.path).suffix.lower() in raw.SUFFIXES
            or raw.holds_sensor_data(io.BytesIO(data))
        ):
            return self._raw(data)
        try:
            return self._decode(data)
        except (Image.UnidentifiedImageError, KeyError):
            if data.startswith(TIFF):
                return self._tiff(data)
            raise

    def _reserve(self, size: int) -> None:
        self.reserved.close()  # A second attempt must not wait for what the first one holds.
        self.reserved.enter_context(_pixels.reserve(size, self.memory))

    def _decode(self, data: bytes) -> np.ndarray:
        image = open_image(io.BytesIO(data))
        images.check_size(self.path, *image.size)
        if not deep_images.is_beyond_pillow(image, data):
            return self._by_pillow(image, data)
        if image.format == "TIFF":
            return self._tiff(data)
        self._reserve(3 * _BYTES_A_DEEP_VALUE * math.prod(image.size))
        has_alpha = image.format not in images.MULTISPECTRAL
        return self._shown(deep_images.deep_colour(image, data), has_alpha)

    def _tiff(self, data: bytes) -> np.ndarray:
        with io.BytesIO(data) as file:  # Its pages refer to each other, and would keep it alive.
            pages = deep_images.tiff_pages(file)[: 1 if self.as_stored else None]
            size = stacked_size(
                (page.imagewidth, page.imagelength * page.imagedepth) for page in pages
            )
            bands = max(page.samplesperpixel for page in pages)
            images.check_size(self.path, *size, len(pages), bands)
            chunk = max(math.prod(page.chunks) for page in pages)  # A strip or a tile.
            images.check_size(self.path, chunk // 4, 1)
            most = max(self.max_pixels, _DEEP_PAGES_PIXELS) if len(pages) > 1 else math.inf
            factor = images.reduction(math.prod(size), most)
            largest = max(page.imagewidth * page.imagelength for page in pages)
            pixels = max(largest, math.prod(size) // factor**2)
            shown = pixels * max(map(deep_images.shown_bands, pages))
            self._reserve(_BYTES_A_DEEP_VALUE * max(shown, chunk // 4))
            stored = (deep_images.decoded(page, factor) for page in pages)
            return _stack_pages(map(self._shown, stored))

    def _raw(self, data: bytes) -> np.ndarray:
        self._reserve(_RAW_EXPANSION * len(data))
        picture, orientation = raw.preview(self.path, data, self.max_pixels == math.inf)
        if isinstance(picture, np.ndarray):
            return self._shown(deep_images.StoredPage(np.atleast_3d(picture), orientation, None))
        is_turned = appearance.orientation_of(open_image(io.BytesIO(picture))) != 1
        return appearance.upright(self._decode(picture), 1 if is_turned else orientation)

    def _jpeg_xl(self, data: bytes) -> np.ndarray:
        about = jpeg_xl.header(data)
        bands = 3 + about.extra_channels
        images.check_size(self.path, about.width, about.height, bands=bands)
        self._reserve(_BYTES_A_DEEP_VALUE * bands * about.width * about.height)
        if original := jpeg_xl.original_jpeg(data):
            return self._decode(original)
        frame = jpeg_xl.first_frame(data, about.bits)
        return self._shown(deep_images.StoredPage(frame, 1, about.profile), has_alpha=True)

    def _by_pillow(self, image: Any, data: bytes) -> np.ndarray:
        pages = {0: image.size} if self.as_stored else page_sizes(self.path, image)
        width, height = stacked_size(pages.values())
        factor = images.reduction((width - 1) * (height - 1), self.max_pixels)
        is_camera_size = factor >= 8 and width * height >= _CAMERA_PIXELS
        if is_camera_size and (small := jpeg_dc.eighth(image, data)):
            return images.from_pillow(small, factor // 8, self.as_stored)
        if len(pages) > 1:  # One page whole, and all of them reduced, twice.
            largest = max(map(math.prod, pages.values()))
            self._reserve(_BYTES_A_PIXEL * largest + 6 * width * height // factor**2)
            return self._frames(image, pages, factor)
        least = max(1, width // factor), max(1, height // factor)
        if factor > 1 and (scaled := image.draft(None, least)):
            factor //= min(factor, round(width / scaled[1][2]))
        # All the coefficients of a progressive JPEG are held, whatever the scale.
        coefficients = 6 * width * height if image.info.get("progressive") else 0
        self._reserve(_BYTES_A_PIXEL * math.prod(image.size) + coefficients)
        if image.format in ("JPEG", "MPO") and not _is_shown_whole(data):
            if (pixels := jpeg.decode(image, data)) is not None:
                return self._shown_jpeg(image, pixels, factor)
            image = open_image(io.BytesIO(data + jpeg.END))  # The end marker alone may be missing.
            image.draft(None, least)
        return self._frames(image, pages, factor)

    def _frames(self, image: Any, pages: dict[int, tuple[int, int]], factor: int) -> np.ndarray:
        def frame(number: int) -> np.ndarray:
            image.seek(number)
            shown = image
            if image.format == "GIF" and image.size != pages[number]:  # Viewers clip the frame.
                images.check_size(self.path, image.width, len(pages) * image.height, len(pages))
                shown = image.crop((0, 0, *pages[number]))
            pixels = images.from_pillow(shown, factor, self.as_stored)
            if len(pages) > 1 and is_deep(pixels):  # The first page has 8 bits.
                return Scale().to_bytes(box_reduced(pixels, factor))
            return pixels

        with closing(image):
            return _stack_pages(map(frame, pages))

    def _shown_jpeg(self, image: Any, pixels: np.ndarray, factor: int) -> np.ndarray:
        orientation = appearance.orientation_of(image)
        profile = None if self.as_stored else image.info.get("icc_profile")
        if factor > 1 or (profile and appearance.profile_transform(profile, image.mode)):
            pixels = np.asarray(appearance.in_srgb(Image.fromarray(pixels).reduce(factor), profile))
        return appearance.upright(pixels, orientation)

    def _shown(self, stored: deep_images.StoredPage, has_alpha: bool = False) -> np.ndarray:
        bands, orientation, profile = stored
        pixels = images.from_array(bands, str(self.path), has_alpha, self.as_stored)
        mode = "RGB" if pixels.ndim == 3 else "L"
        profiled = profile and not self.as_stored and appearance.profile_transform(profile, mode)
        if profiled and pixels.dtype in (np.uint8, np.uint16):  # Its white is the largest value.
            narrow = Image.fromarray((pixels >> 8 * (pixels.itemsize - 1)).astype(np.uint8))
            pixels = np.asarray(appearance.in_srgb(narrow, profile))
        if not is_deep(pixels):
            pixels = images.reduced(pixels, self.max_pixels)
        return appearance.upright(pixels, orientation)


def _stack_pages(shown: Iterable[np.ndarray]) -> np.ndarray:
    pages = list(shown)
    if len(pages) == 1:
        return pages[0]
    if len({page.dtype for page in pages}) > 1:
        pages = list(map(Scale().to_bytes, pages))
    if len({page.ndim for page in pages}) > 1:
        pages = list(map(images.to_colour, pages))
    width = max(page.shape[1] for page in pages)
    for number, page in enumerate(pages):
        margins = [(0, 0), (0, width - page.shape[1]), (0, 0)]
        pages[number] = np.pad(page, margins[: page.ndim], "edge")
    return np.concatenate(pages)
