"""A set of images as one file of eigenimages and coefficients, and back."""

from __future__ import annotations

import logging
import math
import os
from collections import Counter
from dataclasses import asdict
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Backend
from gpucomp.errors import InputError
from gpucomp.execution import Resources, Runtime, fitting, spans
from gpucomp.io import container, images, npy
from gpucomp.io.files import PathLike, real, replacing
from gpucomp.io.images.stacks import is_stack
from gpucomp.io.items import Collection, Items
from gpucomp.io.outputs import Guard
from gpucomp.pca import quantising, solvers
from gpucomp.pca.layout import Layout
from gpucomp.pca.quantising import Quantised
from gpucomp.pca.reading import images_of, read_rows, runtime_for

log = logging.getLogger(__name__)

_KIND, _VERSION = "PCA archive", 1
_TILE_BYTES = 16 << 20
_TILE_FILES = 64
_MOST_PSNR = 100
_LEVELS = np.arange(256, dtype=np.uint8)


class Compressed(NamedTuple):
    """What `compress` achieved.

    Attributes:
        size: The file's bytes, with the mean, the basis and the names.
        ratio: The bytes of the 8-bit pixels, over `size`.
        psnr: In dB, over all the pixels as they decode; infinite if they are exact.
    """

    images: int
    components: int
    size: int
    ratio: float
    psnr: float


class CompressedSet(NamedTuple):
    """A compressed file's contents.

    Attributes:
        names: An entry for each image, or one for a stack.
        values: What each of the 256 grey levels stands for in a stack, in the stack's own type.
    """

    quantised: Quantised
    layout: Layout
    names: list[str]
    stacked: bool
    values: np.ndarray


def compress(
    items: Items,
    path: PathLike,
    components: solvers.Size = solvers.DEFAULT_SIZE,
    *,
    psnr: float | None = None,
    overwrite: bool = False,
    resources: Resources = Resources(),
) -> Compressed:
    """Write `items` to one file, in a count or share of `components`, or to reach `psnr` dB.

    >>> from tempfile import TemporaryDirectory
    >>> from gpucomp.io.samples import faces
    >>> with TemporaryDirectory() as folder:
    ...     compress(faces(), f"{folder}/faces.pcz", psnr=25).psnr >= 25
    True
    """
    if psnr is not None and not 0 < psnr <= _MOST_PSNR:
        raise InputError(f"the PSNR is in decibels, over 0 and up to {_MOST_PSNR}, not {psnr}")
    collection = images_of(items)
    path = Guard(collection.paths(), overwrite).claim(path, _KIND)
    with runtime_for(resources, collection) as runtime:
        rows, positions, layout = read_rows(collection, runtime)
        names, rows = _names(collection, positions), rows.resident(runtime)
        values = _values(collection)
        if psnr is None:
            quantised, error = quantising.for_size(rows, components, runtime)
        else:
            quantised, error = quantising.for_error(rows, 255**2 / 10 ** (psnr / 10), runtime)
    size = _save(path, CompressedSet(quantised, layout, names, collection.is_stack, values))
    reached = 10 * math.log10(255**2 / error) if error else math.inf
    count, kept = quantised.coefficients.shape
    return Compressed(count, kept, size, count * rows.width / size, reached)


def reconstruct(
    path: PathLike, folder: PathLike, *, overwrite: bool = False, resources: Resources = Resources()
) -> list[Path]:
    """Write the images in `path` under their names, inside `folder`, and return the files.

    Without `overwrite` only earlier reconstructions are replaced, as others may be the originals.
    """
    quantised, layout, names, stacked, values = _load(path)
    files, guard = [_target(path, Path(folder), name) for name in names], Guard([path], overwrite)
    targets = [guard.claim(file, "reconstruction", [file.suffix.lower()]) for file in files]
    count = len(quantised.coefficients)
    with Runtime.open(resources, work=count * layout.width * solvers.SECONDS_A_VALUE) as runtime:
        table = runtime.backend.upload(quantised.table())

        def decode(backend: Backend, span: slice) -> np.ndarray:
            coefficients = backend.upload(quantised.coefficients[span])
            pixels = quantising.decode(backend, table, quantised.step, coefficients)
            return backend.download(pixels.astype(np.uint8)).reshape(-1, *layout.shape)

        def write(backend: Backend, span: slice) -> None:
            for target, pixels in zip(targets[span], decode(backend, span), strict=True):
                images.write_image(target, pixels)

        memory = min(_TILE_BYTES, runtime.tile_memory // 4)
        tiles = spans(count, fitting(memory, 4 * layout.width, count if stacked else _TILE_FILES))
        if not stacked:
            list(runtime.map(write, tiles, "writing images", local=True))
            return files
        with replacing(targets[0]) as partial, partial.open("wb") as file:
            npy.write_header(file, values.dtype, (count, *layout.shape))
            for block in runtime.map(decode, tiles, "writing images", local=True):
                file.write((block if values.dtype == np.uint8 else values[block]).data)
    return files


def _names(collection: Collection, positions: np.ndarray) -> list[str]:
    """The paths from the deepest folder that holds them all, with a suffix that can be written."""
    if collection.is_stack:
        name = Path(next(iter(collection.paths()), "images.npy")).name
        return [name if name.lower().endswith(".npy") else f"{name.removesuffix('.gz')}.npy"]
    sources = [collection.sources[position] for position in positions.tolist()]
    files = [os.path.normpath(source) for source in sources if isinstance(source, str)]
    if len(files) < len(sources):
        return [f"{position}.png" for position in positions.tolist()]
    root = os.path.commonpath({Path(file).parent for file in files})
    relative = [Path(file).relative_to(root).as_posix() for file in files]
    names = [name if _is_writable(name) else f"{name}.png" for name in relative]
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        raise InputError(f"{Path(root, name)}: {times} of the images would come back as this file")
    return names


def _values(collection: Collection) -> np.ndarray:
    """The middle of the range of values that went into each grey level."""
    if collection.stack_scale is None:
        if collection.scale.extents:
            log.warning("images that are deeper than 8 bits will come back with 8")
        return _LEVELS
    dtype = collection.sources.dtype
    black, step = collection.stack_scale.levels(dtype)
    middles = black + (_LEVELS + 0.5) * step
    if dtype.kind != "f":
        middles = np.rint(middles).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return middles.astype(dtype)


def _is_writable(name: str) -> bool:
    return Path(name).suffix.lower() in images.WRITABLE


def _target(archive: PathLike, folder: Path, name: str) -> Path:
    """Where `name` goes. Links are followed first, so that none can lead out of the folder."""
    target = folder / name
    plain = "\0" not in name and ".." not in PurePosixPath(name).parts
    if not plain or not real(target).is_relative_to(real(folder)):
        raise InputError(f"{archive}: the image {name!r} would be written outside {folder}")
    return target


def _save(path: PathLike, archive: CompressedSet) -> int:
    quantised, layout, names, stacked, values = archive
    rows = quantised.levels.reshape(len(quantised.levels), *layout.shape)
    # The first eigenimages are smooth, and smaller as differences along one axis or both.
    smooth = np.array([_best_order(row) for row in rows], np.uint8)
    residuals = np.stack(
        [_differences(row, order) for row, order in zip(rows, smooth, strict=True)]
    )
    arrays = {
        "steps": quantised.steps,
        "orders": smooth,
        "levels": _planes(residuals.reshape(len(rows), -1)),
        "coefficients": _planes(quantised.coefficients.T),
        "names": np.frombuffer("\0".join(names).encode(errors="surrogateescape"), np.uint8),
    }
    if values.dtype != np.uint8:
        arrays["values"] = values
    meta = {"layout": asdict(layout), "step": quantised.step, "stacked": stacked}
    return container.save(path, _KIND, _VERSION, meta, arrays)


def _load(path: PathLike) -> CompressedSet:
    with container.opened(path, _KIND, _VERSION) as (_, meta, arrays):
        layout, stacked = Layout.from_meta(meta["layout"]), bool(meta["stacked"])
        steps, step = arrays["steps"].reshape(-1).astype(np.float32), float(meta["step"])
        levels = _integers(arrays["levels"]).reshape(len(steps), *layout.shape)
        for row, order in zip(levels, arrays["orders"].tolist(), strict=True):
            for axis in range(order):
                np.cumsum(row, axis=axis, out=row)
        coefficients = _integers(arrays["coefficients"]).T
        names = arrays["names"].tobytes().decode(errors="surrogateescape").split("\0")
        count, kept = coefficients.shape
        if not coefficients.size or (kept, len(names)) != (len(steps) - 1, 1 if stacked else count):
            raise ValueError("its parts differ in size")
        if not np.isfinite(steps.sum() * step):
            raise ValueError("its steps are not finite")
        if not all(map(is_stack if stacked else _is_writable, names)):
            raise ValueError("it holds a name that is not an image's")
        levels = levels.reshape(len(steps), layout.width)
        quantised = Quantised(levels, steps, coefficients, step)
        return CompressedSet(
            quantised, layout, names, stacked, arrays.get("values", _LEVELS).reshape(256)
        )


def _differences(picture: np.ndarray, order: int) -> np.ndarray:
    """Each value less its neighbour: above for order 1, and then to the left for order 2."""
    for axis in range(order):
        picture = np.diff(picture, axis=axis, prepend=np.int32(0))
    return picture


def _best_order(picture: np.ndarray) -> int:
    return min(range(3), key=lambda order: np.log1p(abs(_differences(picture, order))).sum())


def _planes(values: np.ndarray) -> np.ndarray:
    """int32 as 0, −1, 1, −2, ... counted from 0, and split into as many byte planes as it needs."""
    folded = ((values << 1) ^ (values >> 31)).view(np.uint32)
    shifts = range(0, max(1, int(folded.max()).bit_length()), 8)
    return np.stack([(folded >> shift).astype(np.uint8) for shift in shifts])


def _integers(planes: np.ndarray) -> np.ndarray:
    folded = np.zeros(planes.shape[1:], np.uint32)
    for shift, plane in zip(range(0, 32, 8), planes, strict=False):
        folded |= plane.astype(np.uint32) << shift
    return (folded >> 1).view(np.int32) ^ -(folded & 1).view(np.int32)
