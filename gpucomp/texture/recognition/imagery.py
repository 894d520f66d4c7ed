"""The imagery that a model expects, and making other rasters like it."""

from __future__ import annotations

import logging
import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple, TypeVar

import numpy as np

from gpucomp.backends import Backend
from gpucomp.backends.texture import CELL
from gpucomp.backends.threads import blas_threads
from gpucomp.errors import InputError
from gpucomp.execution import Runtime
from gpucomp.geo import bands
from gpucomp.geo.boxes import Box
from gpucomp.geo.labels.vectors import VectorTruth
from gpucomp.geo.patches import Conversion, Patch, Scaling
from gpucomp.geo.rasters import Raster
from gpucomp.geo.sheets import mosaics, with_outer_collars
from gpucomp.geo.surveys import Survey
from gpucomp.geo.views import View
from gpucomp.texture.recognition import appearance
from gpucomp.texture.recognition.appearance import Appearance
from gpucomp.texture.recognition.features import ALIGNMENT, HALO
from gpucomp.texture.recognition.radiometry import DEPTHS, Radiometry, depth_of

log = logging.getLogger(__name__)

T = TypeVar("T")

_SAME_SIZE = 1.1  # Training shows the network larger changes of scale than this.
_COARSEST, _FINEST = 10, 16  # How many times the model's pixel size a raster's may be off.
_SMALL = 64_000_000  # Bytes. A file that is read from the top is decoded once for all its checks.
_BLOCKS, _LEAST_BLOCKS = 512, 32


class Scene(NamedTuple):
    """A raster that is ready to be labelled.

    Attributes:
        key: Tells this image from others, whatever its file is called.
        wanted: The areas to label, if not all of the raster.
    """

    view: View
    radiometry: Radiometry
    key: int = 0
    wanted: VectorTruth | None = None


@dataclass(frozen=True, eq=False)
class Imagery:
    """What a model was learnt on. A model of format 1 knows none of it.

    Attributes:
        names: Each band's meaning, or "" for one that has none.
        pixel_size: A pixel's height and width in metres.
        scaling: Each band's scale and offset tags, if it was learnt from files.
        cell: The side of the finest cells, in those pixels.
    """

    names: tuple[str, ...] = ()
    pixel_size: tuple[float, float] | None = None
    appearance: Appearance | None = None
    scaling: tuple[Scaling, ...] = ()
    cell: int = CELL

    @classmethod
    def of(cls, rasters: Sequence[Raster], cell: int = CELL) -> Imagery:
        """The bands of the first raster that names its own, and the middle pixel size."""
        first = next((raster for raster in rasters if any(raster.names)), rasters[0])
        sizes = sorted(filter(None, (raster.pixel_size for raster in rasters)), key=np.prod)
        middle = sizes[len(sizes) // 2] if sizes else None
        return cls(_names(first), middle, None, first.scaling, cell)

    def view(self, raster: Raster, grey: bool, depth: str, as_is: bool = False) -> View:
        """With the model's order of bands, its units, its pixel size and its cells."""
        raster = self._converted(self._arranged(raster, grey), depth)
        return View.alone(raster, (1, 1) if as_is else self._resampling(raster), CELL // self.cell)

    def _converted(self, raster: Raster, depth: str) -> Raster:
        """To the stored values that the learnt files would have for the same measurements.

        A band with no tags has no offset. If it is of whole numbers, those are counts, on whatever
        scale the other side states.
        """
        if not self.scaling or not raster.scaling:
            return raster
        own = [raster.scaling[at] for at in raster.order or range(raster.count)]
        wanted = self.scaling if len(self.scaling) == len(own) else self.scaling[:1] * len(own)
        steps, is_stated = [], True
        for (scale, offset), (unit, origin) in zip(own, wanted, strict=True):
            if (scale == 1 and raster.dtype.kind != "f") or (unit == 1 and DEPTHS[depth] != "f4"):
                steps.append(Scaling(1, round(offset / scale - origin / unit, 6)))
                is_stated = False
            else:
                steps.append(Scaling(scale / unit, (offset - origin) / unit))
        if set(steps) == {Scaling()}:
            return raster
        is_other = is_stated and depth_of(raster.dtype) != depth
        dtype = np.dtype(DEPTHS[depth]) if is_other else raster.dtype
        return replace(raster, conversion=Conversion(tuple(steps), dtype))

    def _arranged(self, raster: Raster, grey: bool) -> Raster:
        """With its bands in the model's order. Bands with no names are taken to be in it."""
        if not self.names or (grey and not set(self.names) <= set(raster.names)):
            return raster
        order = bands.order(raster.names or [""] * raster.count, self.names, raster.name)
        return raster if order == tuple(range(raster.count)) else replace(raster, order=order)

    def _resampling(self, raster: Raster) -> tuple[float, float]:
        """The model's pixel, in the raster's pixels."""
        if not self.pixel_size or not (own := raster.pixel_size):
            return 1, 1
        down, across = (float(f"{a / b:.4g}") for a, b in zip(self.pixel_size, own, strict=True))
        if max(down, across, 1 / down, 1 / across) < _SAME_SIZE:
            return 1, 1
        if not 1 / _COARSEST <= min(down, across) <= max(down, across) <= _FINEST:
            raise InputError(
                f"{raster.name}: its pixels of {own[1]:.3g} m are too far from the model's "
                f"{self.pixel_size[1]:.3g} m; learn a model at this resolution"
            )
        return down, across

    def scenes(
        self,
        survey: Survey,
        wanted: Collection[Raster],
        radiometry: Radiometry,
        runtime: Runtime,
        as_is: bool = False,
    ) -> dict[Raster, Scene]:
        """Make each readable raster of those `wanted` ready, or refuse before any work is done.

        The survey's other rasters serve only as their neighbours. Files that had to be decoded
        whole keep their pixels, in up to a quarter of the memory.

        Args:
            as_is: Take the values and the pixel size as they are, and look for no collar.
        """
        groups = ([sheet.raster for sheet in some] for some in mosaics(survey.rasters))
        needed = [one for group in groups if any(r in wanted for r in group) for one in group]
        sizes = np.cumsum([_is_small(one) * one.pixel_bytes * one.area for one in needed])
        kept = set(compress(needed, sizes <= runtime.host_memory // 4 * (not runtime.cluster)))
        threads = max(1, runtime.threads // max(1, len(needed)))

        def inspect(raster: Raster) -> list[tuple[Raster, Scene]]:
            return [(raster, self._inspect(raster, radiometry, as_is, raster in kept, threads))]

        with blas_threads(1):  # Its threads only slow down products as small as the mixture's.
            found = read_each(survey, needed, inspect, "checking the images", runtime)
        alone = {scene.view.raster: (raster, scene) for raster, scene in found}
        scenes = {}
        for sheets in mosaics(list(alone)):
            members = [alone[sheet.raster] for sheet in sheets]
            _, first = members[0]
            whole = first.view.of_mosaic(with_outer_collars(sheets))
            shared = first.radiometry
            if len(sheets) > 1 and not as_is:
                with survey.skipping(whole.raster.name):
                    shared = self._with_exposure(radiometry, whole.probes())
            for view, (raster, scene) in zip(
                whole.from_each(HALO + ALIGNMENT), members, strict=True
            ):
                scenes[raster] = Scene(view, shared, scene.key)
        scenes = {raster: scenes[raster] for raster in wanted if raster in scenes}
        for done, holds in _NOTES.items():
            if names := [raster.name for raster, scene in scenes.items() if holds(scene)]:
                more = f" and {len(names) - 1} more" if len(names) > 1 else ""
                log.info("%s: %s%s", done, names[0], more)
        if not self.scaling and any(own.offset for one in scenes for own in one.scaling):
            log.warning("the images' offset is ignored, as the model records none of its own")
        return scenes

    def _inspect(
        self, given: Raster, radiometry: Radiometry, as_is: bool, keep: bool, threads: int
    ) -> Scene:
        view = self.view(given, radiometry.grey, radiometry.depth, as_is)
        radiometry.check_kind(raster := view.raster)
        held = in_memory(raster)
        key = image_checksum(held)
        if not as_is:
            held = held.without_collar(threads=threads)
            probes = view.of(held).probes(threads)
            radiometry.check_range(probes, raster.name)
            radiometry = self._with_exposure(
                radiometry, probes, None if radiometry.grey else raster
            )
        held = replace(held, array=held.array if keep else raster.array)
        return Scene(view.of(held), radiometry, key)

    def _with_exposure(
        self, radiometry: Radiometry, probes: list[Patch], checked: Raster | None = None
    ) -> Radiometry:
        """With the exposure that the probes need. The bands of `checked` must be as expected."""
        if not self.appearance or (blocks := _blocks(probes)).shape[1] < _LEAST_BLOCKS:
            return radiometry

        def block_statistics(order: Sequence[int]) -> np.ndarray:
            return appearance.block_statistics(radiometry.unclipped(blocks[list(order)]))

        names = () if radiometry.grey else self.names
        compared = self.appearance.compare(block_statistics(range(len(blocks))), names)
        if checked:
            stored = zip(checked.order or range(checked.count), names, strict=True)
            titles = [f"band {at + 1} ({name})".removesuffix(" ()") for at, name in stored]
            self.appearance.check(compared, block_statistics, titles, checked.name)
        return replace(radiometry, exposure=self.appearance.exposure(compared, names))


_NOTES: dict[str, Callable[[Scene], object]] = {
    "resampled to the model's pixel size": lambda scene: scene.view.resamples,
    "converted to the model's scale and offset": lambda scene: scene.view.raster.conversion,
    "took a plain collar as no data": lambda scene: scene.view.raster.collar,
    "evened out the haze or exposure": lambda scene: scene.radiometry.exposure,
}


def _names(raster: Raster) -> tuple[str, ...]:
    is_photograph = raster.count == 3 and (raster.dtype == np.uint8 or raster.palette is not None)
    if any(raster.names):
        return raster.names
    return bands.RGB if is_photograph else ("",) * raster.count


def _blocks(probes: list[Patch]) -> np.ndarray:
    """(bands, blocks, 64) of the values of blocks drawn from the probes' data."""
    rng, found = np.random.default_rng(0), []
    for pixels, valid in probes:
        if valid is None or valid.any():
            data = np.ones(pixels.shape[1:], bool) if valid is None else valid
            found.append(appearance.blocks(pixels, data, _BLOCKS // len(probes), rng))
    return np.concatenate(found, axis=1) if found else np.empty((0, 0, 0))


def read_each(
    survey: Survey,
    rasters: Sequence[Raster],
    read: Callable[[Raster], list[T]],
    label: str,
    runtime: Runtime,
) -> list[T]:
    """All that `read` finds in those of the survey's `rasters` that are not damaged."""

    def attempt(backend: Backend, raster: Raster) -> list[T]:
        with survey.skipping(raster.name):
            return read(raster)
        return []

    found = runtime.on_host().map(attempt, rasters, label, local=True)
    return [one for some in found for one in some]


def _is_small(raster: Raster) -> bool:
    return raster.array is None and raster.sequential and raster.area * raster.pixel_bytes <= _SMALL


def in_memory(raster: Raster) -> Raster:
    """Read whole, if it is small and would be decoded from the top for each look at it."""
    if not _is_small(raster):
        return raster
    with raster.reader() as reader:
        return replace(raster, array=reader.stored(Box.whole(raster.shape)))


def image_checksum(raster: Raster) -> int:
    """A checksum of the raster's size and of a few pixels near its start."""
    y, x = (min(extent // 2, 256) for extent in raster.shape)
    pixels, valid = replace(raster, collar=None, conversion=None).read(
        Box(y, x, y, x).grown(64, raster.shape)
    )
    values = pixels if valid is None else np.where(valid, pixels, 0)
    return zlib.crc32(repr(raster.shape).encode() + values.tobytes())
