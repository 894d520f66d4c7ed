"""Rectangles of pixels."""

from __future__ import annotations

from typing import NamedTuple

_STRIP_PIXELS = 4_000_000


class Box(NamedTuple):
    """Rows from `top` and columns from `left`, up to but not including `bottom` and `right`."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> Box:
        return cls(0, 0, shape[0], shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def window(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """As rasterio takes it."""
        return (self.top, self.bottom), (self.left, self.right)

    @property
    def area(self) -> int:
        return self.shape[0] * self.shape[1]

    def moved(self, down: int, across: int) -> Box:
        return Box(self.top + down, self.left + across, self.bottom + down, self.right + across)

    def meeting(self, other: Box) -> Box:
        """What the two share, which may have no area."""
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = min(self.bottom, other.bottom), min(self.right, other.right)
        return Box(top, left, max(top, bottom), max(left, right))

    def grown(self, margin: int, shape: tuple[int, int]) -> Box:
        """With `margin` more on each side, as far as an image of `shape` goes."""
        top, left = max(0, self.top - margin), max(0, self.left - margin)
        bottom, right = min(shape[0], self.bottom + margin), min(shape[1], self.right + margin)
        return Box(top, left, bottom, right)

    def thinned(self, step: int) -> tuple[tuple[slice, slice], Box]:
        """Of every `step`-th row and column of the image: those in this box, and their own box.

        >>> Box(0, 5, 4, 13).thinned(4)
        ((slice(0, None, 4), slice(3, None, 4)), Box(top=0, left=2, bottom=1, right=4))
        """
        kept = slice(-self.top % step, None, step), slice(-self.left % step, None, step)
        return kept, Box(*(-(-edge // step) for edge in self))

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def within(self, outer: Box) -> tuple[slice, slice]:
        """Where this box lies in an array that holds `outer`."""
        return self.moved(-outer.top, -outer.left).slices


def grid(shape: tuple[int, int], height: int, width: int) -> list[Box]:
    """An image of `shape` in boxes of `height` by `width`, row by row; the last may be smaller.

    >>> grid((3, 2), 2, 2)
    [Box(top=0, left=0, bottom=2, right=2), Box(top=2, left=0, bottom=3, right=2)]
    """
    return [
        Box(top, left, min(top + height, shape[0]), min(left + width, shape[1]))
        for top in range(0, shape[0], height)
        for left in range(0, shape[1], width)
    ]


def strips(shape: tuple[int, int]) -> list[Box]:
    """An image of `shape` in bands of whole rows, each of a few megapixels."""
    return grid(shape, max(1, _STRIP_PIXELS // shape[1]), shape[1])
