"""Units: a picture with its companions, which are the files beside it that share its stem."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, lru_cache
from typing import NamedTuple

from gpucomp.io import images, kinds
from gpucomp.io.images import raw

#: A file follows those of an earlier kind that share its stem. Every other kind comes last.
_ORDER = kinds.IMAGE, kinds.RAW, kinds.VIDEO
_NOUNS = "picture", "RAW file", "video", "sidecar"
_SIDECARS = images.suffixes("aae dop jgw json modd moff pgw pp3 prj tfw thm txt wld xml xmp")
_REMEMBERED_UNITS = 256


class _Part(NamedTuple):
    """A file of a unit. `of` is the picture that a name such as `a.jpg.json` singles out."""

    path: str
    rank: int
    of: str

    def accompanies(self, other: _Part) -> bool:
        if self.path == other.path or not self.rank or self.rank < other.rank:
            return False
        return bool(other.rank) or self.of in ("", other.path.lower())


def _stem(path: str) -> tuple[str, str]:
    """The stem that a unit shares, in lower case; and the whole name that this one extends.

    >>> _stem("A.JPG"), _stem("a.tif.aux.xml"), _stem("a.b.xmp")
    (('a', ''), ('a', 'a.tif'), ('a.b', ''))
    """
    name = stem = os.path.splitext(path.lower())[0]  # noqa: PTH122  Ten times as fast.
    while kinds.by_name(path) != kinds.IMAGE and (parts := os.path.splitext(name))[1]:  # noqa: PTH122
        if kinds.by_name(name) in _ORDER:
            return parts[0], name
        name = parts[0]
    return stem, ""


def sidecars(paths: Iterable[str]) -> set[str]:
    """Those of the files that only describe a picture or a video among them.

    >>> sorted(sidecars(["a.jpg", "a.cr2", "a.xmp", "a.jpg.json", "b.txt"]))
    ['a.jpg.json', 'a.xmp']
    """
    paths = list(paths)
    found = [path for path in paths if path[path.rfind(".") :].lower() in _SIDECARS]
    stems = {_stem(path)[0] for path in paths if found and kinds.by_name(path) in _ORDER}
    return {path for path in found if _stem(path)[0] in stems}


class Units:
    """The units on the disk, whether or not their files were searched. A folder is listed once."""

    def __init__(self) -> None:
        self._families = cache(self._listed)
        self._parts = lru_cache(_REMEMBERED_UNITS)(self._ranked)

    @staticmethod
    def _listed(folder: str) -> dict[str, tuple[str, ...]]:
        found = defaultdict(list)
        with suppress(FileNotFoundError), os.scandir(folder or os.curdir) as entries:
            for entry in entries:
                if not entry.is_dir():
                    path = os.path.join(folder, entry.name)  # noqa: PTH118
                    found[_stem(path)[0]].append(path)
        return {stem: tuple(sorted(paths)) for stem, paths in found.items() if len(paths) > 1}

    @staticmethod
    def _ranked(paths: tuple[str, ...]) -> list[_Part]:
        ranks = {path: _rank(path) for path in paths}
        pictures = {path.lower() for path in paths if not ranks[path]}
        owners = {path: owner if (owner := _stem(path)[1]) in pictures else "" for path in paths}
        return [
            _Part(path, ranks[path], owners[path]) for path in sorted(paths, key=ranks.__getitem__)
        ]

    def _family(self, path: str) -> tuple[_Part, list[_Part]]:
        folder, name = os.path.split(path)
        path = os.path.join(folder, name)  # noqa: PTH118  Ten times as fast.
        parts = self._parts(self._families(folder).get(_stem(path)[0], ()))
        own = (part for part in parts if part.path.lower() == path.lower())
        return max(own, key=lambda part: part.path == path, default=_Part(path, 0, "")), parts

    def companions(self, path: str) -> list[str]:
        """The files that go with this one: a RAW file first, then a video, then the sidecars."""
        own, parts = self._family(path)
        return [part.path for part in parts if part.accompanies(own)]

    def leaders(self, path: str) -> list[str]:
        """The files that this one goes with. It never moves without the last of them."""
        own, parts = self._family(path)
        return [part.path for part in parts if part.rank < own.rank and own.accompanies(part)]

    def going_with(self, path: str, has_gone: Callable[[str], bool] = lambda _: False) -> list[str]:
        """The companions that belong to nothing else once this file goes."""
        going = [path]
        for part in self.companions(path):
            if all(other in going or has_gone(other) for other in self.leaders(part)):
                going.append(part)
        return going[1:]

    def size(self, path: str) -> int:
        """How many other files its unit has."""
        return len(self.companions(path)) + len(self.leaders(path))

    def noun(self, path: str) -> str:
        """What to call a companion."""
        return _NOUNS[self._family(path)[0].rank]


def _rank(path: str) -> int:
    kind = kinds.RAW if raw.is_raw(path) else kinds.kind_of(path)
    return _ORDER.index(kind) if kind in _ORDER else len(_ORDER)
