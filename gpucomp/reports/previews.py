"""Thumbnails of items, and their names in a form that can be shown."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image

from gpucomp.backends.threads import ordered_map
from gpucomp.errors import InputError
from gpucomp.io.images import describe
from gpucomp.io.items import Collection

_EXCERPT_BYTES = 240
_READERS = 4  # Each may hold a whole photograph.
# Controls, marks that reverse the text around them, and what XML or UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class Thumbnail(NamedTuple):
    """A reduced image; or else the start of a text, or the reason that there is neither."""

    pixels: np.ndarray | None = None
    text: str = ""


def previews(items: Collection, positions: Iterable[int], side: int) -> list[Thumbnail]:
    """A preview of at most `side` pixels for each of `positions`. An index's files may be gone."""
    return list(ordered_map(partial(preview, items, side), positions, _READERS))


def preview(items: Collection, side: int, position: int) -> Thumbnail:
    """One of the `previews`."""
    try:
        item = items.read(position, max_pixels=16 * side**2)
    except InputError:
        return Thumbnail(text="(cannot be read now)")
    if item.ndim == 1:
        start = item[:_EXCERPT_BYTES].tobytes()
        if b"\0" in start or not start.strip():
            return Thumbnail(text=f"({describe(item)})")
        return Thumbnail(text=printable(" ".join(start.decode("utf-8-sig", "replace").split())))
    image = Image.fromarray(item)
    image.thumbnail((side, side), Image.Resampling.LANCZOS)
    return Thumbnail(np.asarray(image))


def printable(text: str) -> str:
    r"""`text` with whatever cannot be shown on one line written as its escape.

    >>> print(printable("two\nlines, déjà vu"))
    two\nlines, déjà vu
    """
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def shortened(name: str, length: int) -> str:
    """A printable name of at most `length` characters. Its end is what tells it from others."""
    name = printable(name)
    return name if len(name) <= length else f"…{name[1 - length :]}"


def captions(names: Sequence[str], length: int) -> list[str]:
    """The names shortened, less the folder that they share.

    >>> captions(["data/cats/1.png", "data/cows/1.png"], 20)
    ['cats/1.png', 'cows/1.png']
    """
    shared = os.path.commonprefix(list(names))  # noqa: RUF071  Not every name is a path.
    start = shared.rfind(os.sep) + 1
    return [shortened(name[start:], length) for name in names]
