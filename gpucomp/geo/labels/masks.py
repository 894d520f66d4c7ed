"""Masks: rasters whose colours, palette indices or values mark the classes."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Protocol, TypeAlias

import numpy as np

from gpucomp.errors import InputError
from gpucomp.geo.boxes import Box, strips
from gpucomp.geo.labels.classes import (
    MOST_CLASSES,
    MOST_VALUE,
    Classes,
    Colour,
    Value,
    format_value,
)
from gpucomp.geo.patches import Reader
from gpucomp.geo.rasters import Raster

log = logging.getLogger(__name__)

#: The uint8 class numbers of every `step`-th pixel of a box, from `step // 2` on. 0 is unlabelled.
ReadLabels: TypeAlias = Callable[[Box, int], np.ndarray]

#: JPEG moves a flat colour by a level or two, and by many more near an edge.
_LEAST_SLACK, _MOST_SLACK = 3, 24
_BLACK = 0, 0, 0


class Truth(Protocol):
    """The known classes of one raster."""

    def opened(self) -> AbstractContextManager[ReadLabels]:
        """For reading many boxes, from the top down."""

    def sized(self, cell: int, exact_points: bool = False) -> Truth:
        """With any points and lines as wide as suits cells of so many pixels."""
        return self

    def has_points(self) -> bool:
        return False


def strided(array: np.ndarray, step: int) -> np.ndarray:
    return array[..., step // 2 :: step, step // 2 :: step]


@dataclass(frozen=True)
class Sample(Truth):
    """An image that shows one class throughout."""

    number: int

    @contextmanager
    def opened(self) -> Iterator[ReadLabels]:
        yield lambda box, step: strided(np.full(box.shape, self.number, np.uint8), step)


@dataclass(frozen=True)
class LayeredTruth:
    """The labels `over`, and where those leave a pixel unlabelled, the labels `under`."""

    over: Truth
    under: Truth

    def sized(self, cell: int, exact_points: bool = False) -> Truth:
        return replace(self, over=self.over.sized(cell, exact_points))

    def has_points(self) -> bool:
        return self.over.has_points()

    @contextmanager
    def opened(self) -> Iterator[ReadLabels]:
        with self.over.opened() as upper, self.under.opened() as lower:
            yield lambda box, step: np.where(own := upper(box, step), own, lower(box, step))


@dataclass(frozen=True)
class Renumbered(Truth):
    """Class k of `truth` becomes `numbers[k]`."""

    truth: Truth
    numbers: np.ndarray

    @contextmanager
    def opened(self) -> Iterator[ReadLabels]:
        with self.truth.opened() as read:
            yield lambda box, step: self.numbers[read(box, step)]


@dataclass(frozen=True)
class Mask(Truth):
    """Values that are not among `classes` get the number `rest`. No-data is unlabelled."""

    raster: Raster
    classes: Classes
    rest: int = 0

    @contextmanager
    def opened(self) -> Iterator[ReadLabels]:
        raster = self.raster
        if any(raster.nodata in values for values in self.classes.values):
            raster = replace(raster, nodata=None)  # Naming a value as a class outweighs the mark.
        slack = self._slack() if raster.lossy else 0
        with raster.reader() as reader:
            yield lambda box, step: self._numbers(*_codes(reader, box, step), slack)

    def _numbers(self, codes: np.ndarray, valid: np.ndarray | None, slack: int) -> np.ndarray:
        numbers = np.zeros(codes.shape, np.uint8)
        for number, values in enumerate(self.classes.values, 1):
            for code in (code for value in values for code in self._codes_of(value)):
                marked = _near(codes, code, slack) if slack else codes == code
                numbers += marked * np.uint8(number) * (numbers == 0)
        numbers += (numbers == 0) * np.uint8(self.rest)
        return numbers if valid is None else numbers * valid

    def _slack(self) -> int:
        """How far a pixel may be from a class's value, and be nearer to no other, nor to black."""
        painted = [own for k, own in enumerate(self.classes.values, 1) if k != self.rest]
        colours = {_as_colour(value) for values in painted for value in values} | {(0, 0, 0)}
        gaps = [np.abs(np.subtract(*pair)).max() for pair in itertools.combinations(colours, 2)]
        slack = min([_MOST_SLACK, *(int(gap - 1) // 2 for gap in gaps)])
        if slack < _LEAST_SLACK:
            raise InputError(
                f"{self.raster.name}: JPEG cannot keep values as close as these classes' apart; "
                "save the mask as PNG"
            )
        return slack

    def _codes_of(self, value: Value) -> list[int]:
        raster = self.raster
        if len(raster.bands) >= 3:
            red, green, blue = _as_colour(value)
            return [red << 16 | green << 8 | blue]
        if not isinstance(value, tuple):
            return [1] if value == 255 and _is_one_bit(raster) else [value]
        if raster.palette is not None:
            return np.flatnonzero((raster.palette[:, :3] == value).all(axis=1)).tolist()
        return [value[0]] if len(set(value)) == 1 else []


def _as_colour(value: Value) -> Colour:
    return value if isinstance(value, tuple) else (value, value, value)


def _near(codes: np.ndarray, code: int, slack: int) -> np.ndarray:
    codes = codes.astype(np.int32, copy=False)
    gaps = (np.abs((codes >> shift & 255) - (code >> shift & 255)) for shift in (0, 8, 16))
    return np.asarray(np.logical_and.reduce([gap <= slack for gap in gaps]))


def _is_one_bit(raster: Raster) -> bool:
    palette = raster.palette
    return palette is not None and palette[1, :3].min() == 255 and not palette[2:, :3].any()


def mask_of(image: Raster, given: object, name: str) -> Raster:
    """Open the mask of `image`, and check that it lies on it pixel for pixel."""
    mask = Raster.of(given, name)
    if mask.shape != image.shape:
        raise InputError(
            f"{mask.name}: this mask is {mask.shape[1]} × {mask.shape[0]}, but {image.name} is "
            f"{image.shape[1]} × {image.shape[0]}; a mask must have its image's size"
        )
    if mask.place.transform is not None and image.place.transform is not None:
        corners = np.array([(0, image.shape[1]), (0, image.shape[0]), (1, 1)])
        moved = np.linalg.solve(image.place.matrix, mask.place.matrix @ corners)
        if not np.allclose(moved, corners, atol=0.5):
            raise InputError(
                f"{mask.name}: this mask lies elsewhere on the map than {image.name}; "
                "warp it to that raster's grid"
            )
    if len(mask.bands) > 4 or (len(mask.bands) >= 3 and mask.dtype.kind == "f"):
        raise InputError(f"{mask.name}: a mask has one band of values, or colours of whole numbers")
    palette = mask.palette
    if palette is not None and mask.nodata is not None and 0 <= mask.nodata < len(palette):
        palette = palette.copy()
        palette[int(mask.nodata), 3] = 255
    # GIS tools mark 0 as no-data by habit, so whether a value is a class is left to the classes.
    return replace(mask, nodata=None if mask.nodata == 0 else mask.nodata, palette=palette)


def _codes(reader: Reader, box: Box, step: int) -> tuple[np.ndarray, np.ndarray | None]:
    """One number for each pixel: its value, or its colour as 0xRRGGBB."""
    pixels, valid = reader.stored(box)
    pixels, valid = strided(pixels, step), None if valid is None else strided(valid, step)
    if len(pixels) < 3:
        return pixels[0], valid
    colours = pixels[:3].astype(np.int32)
    if pixels.dtype == np.uint16:  # An editor's 16-bit export has 257 times the colours picked.
        colours = np.where(colours > 255, (colours + 128) // 257, colours)
    red, green, blue = colours
    return red << 16 | green << 8 | blue, valid


def _present(mask: Raster) -> Iterator[int]:
    with mask.reader() as reader:
        for strip in strips(mask.shape):
            codes, valid = _codes(reader, strip, 1)
            codes = codes.ravel() if valid is None else codes[valid]
            starts = np.concatenate([codes[:1], codes[1:][codes[1:] != codes[:-1]]])
            for code in np.unique(starts)[: MOST_CLASSES + 2].tolist():
                if code % 1 or (len(mask.bands) < 3 and abs(code) > MOST_VALUE):
                    raise InputError(
                        f"{mask.name}: a mask holds whole numbers up to {MOST_VALUE:,}, not {code}"
                    )
                yield int(code)


def _value_of(mask: Raster, code: int) -> Value:
    if len(mask.bands) >= 3:
        red, green, blue = code >> 16, code >> 8 & 255, code & 255
    elif mask.count == 3 and mask.palette is not None:
        red, green, blue = mask.palette[code, :3].tolist()
    else:
        return code
    return red if red == green == blue and mask.palette is None else (red, green, blue)


def classes_in(masks: Sequence[Raster], has_rest: bool) -> Classes:
    """A class for each value or palette index in `masks`, named by it and in its order.

    0 or black is unlabelled, or the rest, unless it is needed as the second class.
    """
    found, indexed = set[Value](), set[tuple[int | None, Value]]()
    for mask in masks:
        if mask.lossy:
            raise InputError(
                f"{mask.name}: JPEG has blurred this mask's values; name those that are classes "
                "with `classes`, or save it as PNG"
            )
        for code in _present(mask):
            found.add(value := _value_of(mask, code))
            indexed.add((code if len(mask.bands) < 3 and mask.count == 3 else None, value))
            if len(found) > MOST_CLASSES:
                raise InputError(
                    f"{mask.name}: over {MOST_CLASSES} different values, as in a mask with "
                    "soft edges; name those that are classes with `classes`"
                )
    if palette := _shared_palette(indexed):
        found = set(palette)
    elif any(isinstance(value, tuple) for value in found):
        found = set(map(_as_colour, found))
    if len(marked := found - {0, (0, 0, 0)}) + has_rest > 1:
        found = marked
    if len(found) + has_rest < 2:
        raise InputError(
            f"{masks[0].name}: the masks hold one value only; mark two classes or more"
        )
    ordered = sorted(found)
    if 0 not in found and palette.get(0, _BLACK) != _BLACK:
        log.warning("%s: index 0 is unlabelled; if it is a class, give `classes`", masks[0].name)
    names, values = tuple(map(format_value, ordered)), tuple((value,) for value in ordered)
    return Classes(names, values, tuple(palette[value] for value in ordered if palette))


def _shared_palette(indexed: set[tuple[int | None, Value]]) -> dict[Value, Colour]:
    """Each index's colour, if all the masks have palettes whose indices can be class codes.

    An editor that makes up a palette gives a colour any index, and black too.
    """
    palette: dict[Value, Colour] = {k: _as_colour(own) for k, own in indexed if k is not None}
    is_black_moved = palette.get(0, _BLACK) != _BLACK and _BLACK in palette.values()
    return palette if len(palette) == len(indexed) and not is_black_moved else {}
