"""Scenes that come as several files: one for each band, further layers, and a mask of clouds."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gpucomp.errors import InputError
from gpucomp.geo import bands
from gpucomp.geo.boxes import Box
from gpucomp.geo.patches import Patch, Reader, Scaling
from gpucomp.geo.rasters import Raster
from gpucomp.geo.warping import Warp, mosaic_reader
from gpucomp.io.folders import natural_key

_SAME_GROUND = 0.9  # The share of each that two files have in common. Coarse bands reach further.
#: The words in the names of what Sentinel-2, Landsat and HLS deliver beside a scene's bands.
_BY_PRODUCTS = frozenset(
    "scl qa qa60 bqa msk fmask aot wvp tci pvi thumb saa sza vaa vza "
    "atran cdist drad emis emsd trad urad".split()
)
_BY_RESOLUTION = re.compile(r"R[0-9]+m")  # Sentinel-2 has a folder for each.
# Sentinel-2's scene classes: no data, defective, cloud shadow, two of cloud, and cirrus.
_HIDDEN_SCENE_CLASSES = (0, 1, 3, 8, 9, 10)
# The bits of Landsat Collection 2's QA_PIXEL: fill, dilated cloud, cirrus, cloud and shadow.
_HIDDEN_QUALITY_BITS = 0b11111


@dataclass(frozen=True, eq=False)
class Stack(Raster):
    """The bands of several rasters on one grid. A pixel is data where all of them are.

    Attributes:
        layers: For each layer, the sheets that it is read from.
        masks: Rasters that hide pixels.
        scene: The raster that further layers or masks were added to, if any were.
    """

    layers: tuple[tuple[Warp, ...], ...] = ()
    masks: tuple[Warp, ...] = ()
    scene: Raster | None = None

    @classmethod
    def on(
        cls,
        base: Raster,
        layers: Sequence[Sequence[Raster]],
        names: Sequence[str],
        masks: Sequence[Raster] = (),
    ) -> Stack:
        """On the grid of `base`, and under its name."""
        grid = Raster(base.name, base.shape, base.dtype, base.bands, place=base.place)
        members = [raster for layer in layers for raster in layer]
        scaling = [own for one, *_ in layers for own in one.scaling or [Scaling()] * one.count]
        for first, *rest in layers:
            if odd := [r for r in rest if (r.count, r.scaling) != (first.count, first.scaling)]:
                raise InputError(
                    f"{odd[0].name} and {first.name} are one layer, but differ in their bands, "
                    "scale or offset; merge them into one raster"
                )
        return cls(
            base.name,
            base.shape,
            np.result_type(*(raster.value_type for raster in members)),
            tuple(range(1, len(names) + 1)),
            sequential=any(raster.sequential for raster in members),
            files=tuple(file for raster in (*members, *masks) for file in raster.files),
            place=base.place,
            lossy=base.lossy,
            names=tuple(names),
            scaling=tuple(scaling) if base.scaling else (),
            layers=tuple(tuple(Warp(raster, grid) for raster in layer) for layer in layers),
            masks=tuple(Warp(mask, grid) for mask in masks),
        )

    def identity(self) -> object:
        layers = (*self.layers, self.masks)
        return self.names, [[warp.source.identity() for warp in layer] for layer in layers]

    def without_collar(self, values: Container[float] | None = None, threads: int = 1) -> Raster:
        """With further layers the collar is the scene's own, as those have values there too."""
        if self.scene is None:
            return super().without_collar(values, threads)
        return replace(self, collar=self.scene.without_collar(values, threads).collar)

    @contextmanager
    def reader(self, threads: int = 1) -> Iterator[Reader]:
        if self.array is not None:
            yield Reader(self, None, self.array)
            return
        with ExitStack() as stack:
            layers = [mosaic_reader(layer, smooth=True, stored=False) for layer in self.layers]
            masks = [(mosaic_reader([warp]), _hiding(warp.source)) for warp in self.masks]
            yield _StackReader(
                self,
                [stack.enter_context(layer) for layer in layers],
                [(stack.enter_context(mask), hides) for mask, hides in masks],
            )


_Read = Callable[[Box], tuple[np.ndarray, np.ndarray]]
_Hides = Callable[[np.ndarray], np.ndarray]


class _StackReader(Reader):
    def __init__(
        self, stack: Stack, layers: list[_Read], masks: list[tuple[_Read, _Hides]]
    ) -> None:
        super().__init__(stack, None, None)
        self._layers, self._masks = layers, masks

    def stored(self, box: Box) -> Patch:
        pixels = np.empty((self.raster.count, *box.shape), self.raster.dtype)
        valid, at = np.ones(box.shape, bool), 0
        for read in self._layers:
            values, data = read(box)
            pixels[at : at + len(values)] = values
            at += len(values)
            valid &= data
        for read, hides in self._masks:
            values, data = read(box)
            valid &= ~(hides(values[0]) & data)
        return Patch(pixels, None if valid.all() else valid)


def _words(raster: Raster) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", raster.files[0].stem.lower())) if raster.files else set()


def _hiding(mask: Raster) -> _Hides:
    """What tells, from a mask's values, the pixels that it hides."""
    if "scl" in _words(mask):
        return lambda values: np.isin(values, _HIDDEN_SCENE_CLASSES)
    if {"qa", "pixel"} <= _words(mask):
        return lambda values: values.astype(np.int64) & _HIDDEN_QUALITY_BITS > 0
    return lambda values: values != 0


def check_mask(mask: Raster) -> None:
    """Codes whose meaning is not known would hide the clear ground too."""
    if len(mask.bands) != 1:
        raise InputError(f"{mask.name}: a `cloud_mask` has one band, with 0 for clear ground")
    hides, seen = _hiding(mask), set()
    for pixels, valid in replace(mask, palette=None).probes():
        values = np.unique(pixels[0] if valid is None else pixels[0][valid])
        if not hides(values).all():
            return
        seen.update(values[:3].tolist())
    if len(seen) > 1 and mask.nodata != 0:
        raise InputError(
            f"{mask.name}: this `cloud_mask` would hide everything; make it 0 on clear ground, "
            "or give Sentinel-2's SCL or Landsat's QA_PIXEL under its own name"
        )


def with_layers(
    scene: Raster, layers: Sequence[Sequence[Raster]], masks: Sequence[Raster]
) -> Stack:
    """On the scene's own grid, with the bands of each layer after its own."""
    names = list(scene.names or [""] * scene.count)
    for number, (first, *_) in enumerate(layers, 1):
        names += bands.of_layer(number, first.names or [""] * first.count)
    return replace(Stack.on(scene, [[scene], *layers], names, masks), scene=scene)


def folder_of(raster: Raster) -> Path:
    folder = raster.files[0].parent
    return folder.parent if _BY_RESOLUTION.fullmatch(folder.name) else folder


def is_by_product(raster: Raster) -> bool:
    return bool(_words(raster) & _BY_PRODUCTS)


def band_groups(rasters: Sequence[Raster]) -> list[list[Raster]]:
    """The single-band files, two or more, that lie in one folder and cover the same ground."""
    folders: dict[tuple[Path, str], list[Raster]] = {}
    for raster in rasters:
        is_band = raster.count == 1 and raster.palette is None and not is_by_product(raster)
        if is_band and raster.files and raster.place.transform:
            folders.setdefault((folder_of(raster), str(raster.place.crs)), []).append(raster)
    groups = []
    for files in folders.values():
        corners = np.array(
            [one.place.to_map([[0], [one.shape[0]]], [0, one.shape[1]]) for one in files]
        )
        low, high = corners.min(axis=(2, 3)), corners.max(axis=(2, 3))
        areas, free = (high - low).prod(axis=1), np.ones(len(files), bool)
        while free.any():
            at = free.argmax()
            shared = (np.minimum(high, high[at]) - np.maximum(low, low[at])).clip(0).prod(axis=1)
            same = free & (shared >= _SAME_GROUND * np.maximum(areas, areas[at]))
            groups.append([files[member] for member in np.flatnonzero(same)])
            free &= ~same
    return [group for group in groups if len(group) > 1]


def of_band_files(files: Sequence[Raster]) -> Stack:
    """On the finest grid, with the bands in the order of their names."""
    finest: dict[str, Raster] = {}
    for raster in sorted(files, key=lambda one: -one.area):  # A band may come at several sizes.
        finest.setdefault(re.sub(r"_[0-9]+m$", "", raster.files[0].stem), raster)
    stems = sorted(finest, key=natural_key)
    base = next(iter(finest.values()))
    name = os.path.commonprefix([raster.name for raster in files]) + "*"  # noqa: RUF071
    layers = [[finest[stem]] for stem in stems]
    return Stack.on(replace(base, name=name), layers, bands.of_files(stems))
