"""The options that say which files are items, and how they are read."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath

from gpucomp.errors import InputError
from gpucomp.io.images import WHOLE_PIXELS, size_of
from gpucomp.io.images.depth import Extent, check_range


@dataclass(frozen=True)
class Reading:
    """How items are read.

    Attributes:
        grey: Discard colour.
        strict: Fail on an unreadable file found in a folder, instead of skipping it.
        raw: Take every file as plain bytes, even an image.
        size: Resize every image to this (height, width).
        finite: Refuse an image that holds NaN or infinity, instead of making those black or white.
        images: Take a folder's images, however many other files it holds.
        exclude: Glob patterns of the files and folders to leave out.
        full_size: Count signatures on every pixel, and not on a large image reduced.
        range: The values of black and of white in 16-bit and float images.
        as_stored: Read as an index of version 1 was filled. See `decoding.decode`; and a deep
            image keeps the index's scale however dark it is.
    """

    grey: bool = False
    strict: bool = False
    raw: bool = False
    size: tuple[int, int] | None = None
    finite: bool = False
    images: bool = False
    exclude: tuple[str, ...] = ()
    full_size: bool = False
    range: Extent | None = None
    as_stored: bool = False

    def __post_init__(self) -> None:
        patterns = (self.exclude,) if isinstance(self.exclude, str) else tuple(self.exclude)
        object.__setattr__(self, "exclude", patterns)
        for name in ("size", "range"):  # As JSON gives them, they are lists.
            object.__setattr__(self, name, getattr(self, name) and tuple(getattr(self, name)))
        if self.size is not None:
            size_of(self.size)
        if self.range is not None:
            check_range(self.range)
        if self.raw and self.images:
            raise InputError("give `raw=True` or `images=True`, and not both")

    @property
    def max_pixels(self) -> float:
        """The most pixels that a signature is counted on."""
        return math.inf if self.full_size else WHOLE_PIXELS

    def conversions(self) -> Reading:
        """Only the options that change an item's pixels."""
        return replace(self, strict=False, finite=False, images=False, exclude=())

    def over(self, other: Reading) -> Reading:
        """This way of reading, with the conversions of `other` as well."""
        return replace(
            self,
            grey=self.grey or other.grey,
            raw=self.raw or other.raw,
            size=self.size or other.size,
            full_size=self.full_size or other.full_size,
            range=self.range or other.range,
            as_stored=self.as_stored or other.as_stored,
        )

    def excludes(self, path: str) -> bool:
        """Whether a pattern fits the path, or its last parts, in upper or lower case.

        >>> Reading(exclude=("thumbs/", "*.gif")).excludes("photos/2019/Thumbs")
        True
        """
        return any(_whole(path).match(pattern) for pattern in self._patterns)

    @cached_property
    def _patterns(self) -> list[str]:
        globs = (pattern.lower() for pattern in self.exclude if PurePath(pattern).parts)
        return [str(_whole(glob)) if glob.startswith("..") else glob for glob in globs]


def _whole(path: str) -> PurePath:
    return PurePath(os.path.abspath(path).lower())  # noqa: PTH100  A link keeps its own name.
