"""The fractal codec of the paper's section 2: an image as maps from its own larger blocks.

Each plane is cut into tiles, and each tile into a quadtree of ranges. `tree` says what a code
means, `encoder` chooses one, and `stream` turns it into bytes.
"""

import math
import os
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpucomp.backends.fractal import Matching
from gpucomp.errors import InputError
from gpucomp.execution import Resources, Runtime, as_loaded, spans
from gpucomp.fractal.codec.encoder import analyse, choose_tree
from gpucomp.fractal.codec.planes import TILE, FileHeader
from gpucomp.fractal.codec.tree import ITERATIONS, Quadtree, attractor, deblocked
from gpucomp.fractal.pictures import Picture, as_bytes
from gpucomp.io import container, images
from gpucomp.io.files import PathLike
from gpucomp.io.outputs import Guard

KIND, VERSION = "fractal image", 1
#: From this quality up, chroma is kept at full size.
_FULL_CHROMA = 80
_SEARCH_SECONDS = 3e-7  # Of one core, for each value of the image.


class Encoded(NamedTuple):
    """What a file cost and what it keeps.

    Attributes:
        bytes: The size of the whole file.
        psnr: Of the decoded file against the image, over all channels, in dB. Infinite if exact.
    """

    width: int
    height: int
    bytes: int
    bits_per_pixel: float
    psnr: float


def encode(
    image: Picture,
    path: PathLike,
    *,
    quality: float = 50,
    grey: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    threads: int | None = None,
    memory: int | str | None = None,
    client: Any = None,
) -> Encoded:
    """Compress an image of any size, grey or colour, into the file `path`.

    Args:
        image: A path, a Pillow image or an array. It is brought to 8 bits, without transparency.
        quality: From 1 to 100. Fifteen more halves the quantiser's step.
        grey: Discard colour.
        overwrite: Replace a file even if it is no fractal image.
        device, threads, memory, client: As in `gpucomp.Resources`.

    >>> import pathlib, tempfile
    >>> ramp = np.add.outer(np.arange(50), np.arange(70)).astype(np.uint8)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "ramp.pifs")
    ...     encode(ramp, path).psnr > 40, decode(path).shape
    (True, (50, 70))
    """
    from gpucomp.backends.fractal.arithmetic import ArithmeticEncoder
    from gpucomp.fractal.codec import stream

    if not 1 <= quality <= 100:
        raise InputError(f"quality must be from 1 to 100, not {quality}")
    inputs = [image] if isinstance(image, str | os.PathLike) else []
    path = Guard(inputs, overwrite).claim(path, KIND)
    pixels = images.to_grey(as_bytes(image)) if grey else as_bytes(image)
    height, width = pixels.shape[:2]
    if height * width > images.MAX_PIXELS:
        raise InputError(f"{width} × {height} is over the limit of {images.MAX_PIXELS:,} pixels")
    chroma = 0 if pixels.ndim == 2 else 1 if quality >= _FULL_CHROMA else 2
    layout = FileHeader(width, height, chroma, round(2 * 2 ** ((100 - float(quality)) / 15), 2))

    planes, tiles, writer = (
        layout.separate(pixels),
        layout.tiles(),
        ArithmeticEncoder(stream.CONTEXTS),
    )
    resources = Resources(device, threads, memory, client)
    with Runtime.open(resources, [Matching], pixels.size * _SEARCH_SECONDS) as runtime:
        parts = ((planes[tile.plane][tile.area], tile.step) for tile in tiles)
        for tree in runtime.map(choose_tree, parts, "Encoding", load=analyse, total=len(tiles)):
            stream.write_tree(writer, tree)
        size = container.save(path, KIND, VERSION, asdict(layout), {"code": writer.finish()}, 1)
        fidelity = psnr(pixels, _decode(path, ITERATIONS, runtime))
    return Encoded(width, height, size, 8 * size / (width * height), fidelity)


def decode(
    path: PathLike,
    *,
    iterations: int = ITERATIONS,
    device: str = "auto",
    threads: int | None = None,
    memory: int | str | None = None,
    client: Any = None,
) -> np.ndarray:
    """The image in a file that `encode` wrote, as uint8 of (height, width) or (height, width, 3).

    Args:
        iterations: How often the maps are applied. Four reach the attractor exactly, and fewer show
            the way there.
        device, threads, memory, client: As in `gpucomp.Resources`. The work is done on CPU threads.
    """
    if iterations < 0:
        raise InputError(f"iterations must be 0 or more, not {iterations}")
    with Runtime.open(Resources(device, threads, memory, client), work=0) as runtime:
        return _decode(path, min(iterations, ITERATIONS), runtime)


def psnr(image: np.ndarray, copy: np.ndarray) -> float:
    """The peak signal-to-noise ratio of two uint8 images, in dB."""
    bands = (image[rows].astype(np.int32) - copy[rows] for rows in spans(len(image), TILE))
    error = sum(int((band * band).sum()) for band in bands)
    return 10 * math.log10(255**2 * image.size / error) if error else math.inf


def _decode(path: PathLike, iterations: int, runtime: Runtime) -> np.ndarray:
    from gpucomp.backends.fractal.arithmetic import ArithmeticDecoder
    from gpucomp.fractal.codec import stream

    with container.opened(path, KIND, VERSION) as contents:
        layout = FileHeader(**contents.meta)
        reader = ArithmeticDecoder(stream.CONTEXTS, contents.arrays["code"].view(np.uint8).ravel())
        planes, tiles = [np.empty(shape, np.uint8) for shape in layout.shapes], layout.tiles()
        areas = [planes[tile.plane][tile.area] for tile in tiles]
        trees = (
            stream.read_tree(reader, area.shape, tile.step)
            for tile, area in zip(tiles, areas, strict=True)
        )
        draw = partial(_render, iterations)
        drawn = runtime.map(as_loaded, trees, "Decoding", load=draw, total=len(tiles), local=True)
        for area, pixels in zip(areas, drawn, strict=True):
            area[...] = pixels[: area.shape[0], : area.shape[1]]
        if reader.left:
            raise ValueError("the coded data is longer than the image")
    return layout.combine(planes)


def _render(iterations: int, tree: Quadtree) -> np.ndarray:
    return np.rint(deblocked(attractor(tree, iterations), tree).clip(0, 255)).astype(np.uint8)
