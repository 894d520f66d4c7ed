"""The imagery that a model expects, and making other rasters like it."""

from __future__ import annotations

import logging
import zlib
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpucomp.backends.threads import blas_threads, ordered_map
from gpucomp.errors import InputError
from gpucomp.execution import progress
from gpucomp.geo import bands
from gpucomp.geo.boxes import Box
from gpucomp.geo.patches import Patch
from gpucomp.geo.rasters import Raster
from gpucomp.geo.surveys import Survey
from gpucomp.geo.vectors import Areas
from gpucomp.geo.views import View, mosaics
from gpucomp.texture import appearance
from gpucomp.texture.appearance import Appearance, Exposure
from gpucomp.texture.features import ALIGNMENT, HALO
from gpucomp.texture.radiometry import Radiometry

log = logging.getLogger(__name__)

_SAME_SIZE = 1.1  # Training shows the network larger changes of scale than this.
_COARSEST, _FINEST = 10, 16  # How many times the model's pixel size a raster's may be off.
_SMALL = 16_000_000  # Pixels. A file that is read from the top is decoded once for all its checks.
_BLOCKS = 512


class Scene(NamedTuple):
    """A raster that is ready to be labelled.

    Attributes:
        key: Tells this image from others, whatever its file is called.
        wanted: The areas to label, if not all of the raster.
    """

    view: View
    radiometry: Radiometry
    key: int = 0
    wanted: Areas | None = None


@dataclass(frozen=True, eq=False)
class Imagery:
    """What a model was learnt on. A model of format 1 knows none of it.

    Attributes:
        names: Each band's meaning, or "" for one that has none.
        pixel_size: A pixel's height and width in metres.
    """

    names: tuple[str, ...] = ()
    pixel_size: tuple[float, float] | None = None
    appearance: Appearance | None = None

    @classmethod
    def of(cls, rasters: Sequence[Raster]) -> Imagery:
        """The bands of the first raster that names its own, and the middle pixel size."""
        first = next((raster for raster in rasters if any(raster.names)), rasters[0])
        sizes = sorted(filter(None, (raster.pixel_size for raster in rasters)), key=np.prod)
        return cls(_names(first), sizes[len(sizes) // 2] if sizes else None)

    def arranged(self, raster: Raster, grey: bool) -> Raster:
        """With its bands in the model's order. Bands with no names are taken to be in it."""
        if not self.names or (grey and not set(self.names) <= set(raster.names)):
            return raster
        order = bands.order(raster.names or [""] * raster.count, self.names, raster.name)
        return raster if order == tuple(range(raster.count)) else replace(raster, order=order)

    def scale(self, raster: Raster) -> tuple[float, float]:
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
        threads: int,
        as_is: bool = False,
    ) -> dict[Raster, Scene]:
        """Make each readable raster of those `wanted` ready, or refuse before any work is done.

        The survey's other rasters serve only as their neighbours.

        Args:
            as_is: Take the values and the pixel size as they are, and look for no collar.
        """

        def inspect(raster: Raster) -> tuple[Raster, Scene, Exposure | None] | None:
            with survey.skipping(raster.name):
                return raster, *self._inspected(raster, radiometry, as_is)
            return None

        alone, groups = {}, ([sheet.raster for sheet in some] for some in mosaics(survey.rasters))
        needed = [one for group in groups if any(r in wanted for r in group) for one in group]
        limit = blas_threads(1) if len(needed) > 1 else nullcontext()
        with progress.task("checking the images", len(needed)) as advance, limit:
            for found in ordered_map(inspect, needed, threads):
                alone.update({found[1].view.raster: found} if found else {})
                advance(1)
        scenes, evened = {}, []
        for sheets in mosaics(list(alone)):
            _, first, exposure = alone[sheets[0].raster]
            whole = first.view
            if len(sheets) > 1:
                whole = View.whole(sheets, first.view.scale)
                with survey.skipping(whole.raster.name):
                    exposure = (
                        None if as_is else self._exposure(_blocks(whole.probes()), radiometry)
                    )
            for view in whole.from_each(HALO + ALIGNMENT):
                raster, scene, _ = alone[view.raster]
                scenes[raster] = Scene(view, replace(radiometry, exposure=exposure), scene.key)
                evened += [raster.name] if exposure else []
        resampled = [raster.name for raster, scene in scenes.items() if scene.view.resamples]
        collared = [raster.name for raster, scene in scenes.items() if scene.view.raster.collar]
        _tell("resampled to the model's pixel size", resampled)
        _tell("took a plain collar as no data", collared)
        _tell("evened out the haze or exposure", evened)
        return {raster: scenes[raster] for raster in wanted if raster in scenes}

    def _inspected(
        self, given: Raster, radiometry: Radiometry, as_is: bool
    ) -> tuple[Scene, Exposure | None]:
        raster = self.arranged(given, radiometry.grey)
        radiometry.check_kind(raster)
        held = in_memory(raster)
        key = key_of(held)
        if as_is:
            return Scene(View.alone(replace(raster)), radiometry, key), None
        held, scale = held.without_collar(), self.scale(raster)
        probes = View.alone(held, scale).probes()
        radiometry.check_range(probes, raster.name)
        scene = Scene(View.alone(replace(raster, collar=held.collar), scale), radiometry, key)
        blocks = _blocks(probes)
        if self.appearance and blocks.size and not radiometry.grey:
            stored = zip(raster.order or range(raster.count), self.names, strict=True)
            self.appearance.check(
                lambda order: appearance.described(radiometry.unclipped(blocks[list(order)])),
                self.names,
                [f"band {at + 1} ({name})".removesuffix(" ()") for at, name in stored],
                raster.name,
            )
        return scene, self._exposure(blocks, radiometry)

    def _exposure(self, blocks: np.ndarray, radiometry: Radiometry) -> Exposure | None:
        if not self.appearance or not blocks.size:
            return None
        rows = appearance.described(radiometry.unclipped(blocks))
        return self.appearance.exposure(rows, () if radiometry.grey else self.names)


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


def _tell(done: str, names: list[str]) -> None:
    if names:
        log.info("%s: %s%s", done, names[0], f" and {len(names) - 1} more" * (len(names) > 1))


def in_memory(raster: Raster) -> Raster:
    """Read whole, if it is small and would be decoded from the top for each look at it."""
    if raster.array is not None or not raster.sequential or np.prod(raster.shape) > _SMALL:
        return raster
    with raster.reader() as reader:
        return replace(raster, array=reader.stored(Box.whole(raster.shape)))


def key_of(raster: Raster) -> int:
    """A checksum of the raster's size and of a few pixels near its start."""
    y, x = (min(extent // 2, 256) for extent in raster.shape)
    pixels, valid = replace(raster, collar=None).read(Box(y, x, y, x).grown(64, raster.shape))
    values = pixels if valid is None else np.where(valid, pixels, 0)
    return zlib.crc32(repr(raster.shape).encode() + values.tobytes())
