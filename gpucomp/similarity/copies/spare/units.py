"""Units: a picture with its companions, which are the files beside it that share its stem."""

from __future__ import annotations

import os
import re
import unicodedata
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from gpucomp.io import images, kinds
from gpucomp.io.images import raw

#: A file follows those of an earlier kind that share its stem. Every other kind comes last.
_ORDER = kinds.IMAGE, kinds.RAW, kinds.VIDEO
_NOUNS = "picture", "RAW file", "video", "sidecar"
#: These only ever describe a picture, so that none is moved on its own.
_SIDECARS = images.suffixes(
    "aae acr cof cop cos dop jgw modd moff nksc on1 pgw pp3 tfw thm wld xmp"
)
#: These do if they share a picture's stem.
_DOCUMENTS = images.suffixes("json prj txt xml")
#: How programs depart from the stem, and the name that a unit's part would have had otherwise.
_SPELLINGS = [
    (re.compile(pattern), usual)
    for pattern, usual in (
        (r"^img_o(\d+\.aae)$", r"img_\1"),  # Apple's adjustments.
        (r"_hevc(\.mov)$", r"\1"),  # A Live Photo's video from iCloud.
        (r"(\.mp|\.raw-\d\d\.[\w.]+)(\.(jpg|dng))", r"\2"),  # A Pixel's motion photo and RAW.
        (r"(\.\w+)(\.[\w-]+)?(\(\d+\))\.json$", r"\3\1.json"),  # Takeout's numbered names.
    )
]
_DARKTABLE_VERSION = re.compile(r"_\d\d$")
_TAKEOUT_STEM = 46  # Google Takeout cuts the stems of its JSON files at this length.
#: The subfolders in which Nikon, Capture One and gThumb keep a picture's sidecar.
_SIDECAR_FOLDERS = "NKSC_PARAM", "CaptureOne/Settings*", ".comments"
_REMEMBERED_UNITS = 256


class _Part(NamedTuple):
    """A file of a unit. `of` is the picture that a name such as `a.jpg.json` singles out."""

    path: str
    rank: int
    of: str

    def accompanies(self, other: _Part) -> bool:
        if self.path == other.path or not self.rank or self.rank < other.rank:
            return False
        return bool(other.rank) or self.of in ("", _usual(other.path))


def _stem(path: str) -> tuple[str, str]:
    """The stem that a unit shares, in one spelling; and the whole name that this one extends.

    >>> _stem("A.JPG"), _stem("a.tif.aux.xml"), _stem("a.b.xmp"), _stem("a.jpg(1).json")
    (('a', ''), ('a', 'a.tif'), ('a.b', ''), ('a(1)', 'a(1).jpg'))
    """
    path = _usual(path)
    name = stem = os.path.splitext(path)[0]  # noqa: PTH122  Ten times as fast.
    while kinds.by_name(path) != kinds.IMAGE and (parts := os.path.splitext(name))[1]:  # noqa: PTH122
        if kinds.by_name(name) in _ORDER:
            return parts[0], name
        name = parts[0]
    return stem, ""


def _usual(path: str) -> str:
    folder, name = os.path.split(unicodedata.normalize("NFC", path).lower())
    for pattern, usual in _SPELLINGS:
        name = pattern.sub(usual, name)
    return os.path.join(folder, name)  # noqa: PTH118


def sidecars(paths: Iterable[str]) -> set[str]:
    """Those of the files that only describe a picture or a video.

    >>> sorted(sidecars(["a.jpg", "a.cr2", "c.xmp", "a.jpg.json", "b.txt"]))
    ['a.jpg.json', 'c.xmp']
    """
    suffixes = {path: path[path.rfind(".") :].lower() for path in paths}
    documents = [path for path, suffix in suffixes.items() if suffix in _DOCUMENTS]
    stems = {_stem(path)[0] for path in suffixes if documents and kinds.by_name(path) in _ORDER}
    found = {path for path, suffix in suffixes.items() if suffix in _SIDECARS}
    return found | {path for path in documents if _stem(path)[0] in stems}


def _families(folder: str) -> dict[str, tuple[str, ...]]:
    """For each name in a folder that shares its stem, the paths of all that do."""
    by_stem = defaultdict(list)
    with suppress(FileNotFoundError), os.scandir(folder or os.curdir) as entries:
        for entry in entries:
            if not entry.is_dir():
                by_stem[_stem(entry.name)[0]].append(entry.name)
    stems = sorted(by_stem)
    for stem in stems:  # A sidecar with no file of its stem may have had its name altered.
        if all(name.lower().endswith((".xmp", ".json")) for name in by_stem[stem]):
            owner = _DARKTABLE_VERSION.sub("", stem)
            if len(stem) == _TAKEOUT_STEM and (after := bisect(stems, stem)) < len(stems):
                owner = stems[after] if stems[after].startswith(stem) else os.path.splitext(stem)[0]  # noqa: PTH122
            if owner != stem and by_stem.get(owner):
                by_stem[owner] += by_stem[stem]
                by_stem[stem] = []
    shared = (sorted(names) for names in by_stem.values() if len(names) > 1)
    found = {}
    for names in shared:
        paths = tuple(os.path.join(folder, name) for name in names)  # noqa: PTH118
        found.update(dict.fromkeys(map(_usual, names), paths))
    return found


def _filed_away(folder: str) -> dict[str, str]:
    """For each name that has a sidecar in a subfolder, that subfolder."""
    files = (file for place in _SIDECAR_FOLDERS for file in Path(folder).glob(f"{place}/*"))
    return {_usual(file.stem): file.relative_to(folder).parts[0] for file in files}


class Units:
    """The units on the disk, whether or not their files were searched. A folder is listed once."""

    def __init__(self) -> None:
        self._families, self._filed_away = cache(_families), cache(_filed_away)
        self._parts = lru_cache(_REMEMBERED_UNITS)(self._ranked)

    @staticmethod
    def _ranked(paths: tuple[str, ...]) -> list[_Part]:
        ranks = {path: _rank(path) for path in paths}
        pictures = {_usual(path) for path in paths if not ranks[path]}
        owners = {path: owner if (owner := _stem(path)[1]) in pictures else "" for path in paths}
        ordered = sorted(paths, key=ranks.__getitem__)
        return [_Part(path, ranks[path], owners[path]) for path in ordered]

    def _family(self, path: str) -> tuple[_Part, list[_Part]]:
        folder, name = os.path.split(path)
        parts = self._parts(self._families(folder).get(_usual(name), ()))
        own = (part for part in parts if _usual(Path(part.path).name) == _usual(name))
        exact = max(own, key=lambda part: Path(part.path).name == name, default=_Part(path, 0, ""))
        return exact, parts

    def sidecar_folder(self, path: str) -> str:
        """The subfolder in which a program keeps a sidecar of this file, if one does."""
        folder, name = os.path.split(path)
        filed = self._filed_away(folder)
        return filed.get(_usual(name), "") if filed else ""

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
        return (
            len(self.companions(path)) + len(self.leaders(path)) + bool(self.sidecar_folder(path))
        )

    def role(self, path: str) -> tuple[str, bool]:
        """What a companion is, and whether its name gives it to the RAW and not to the picture."""
        return self.noun(path), kinds.by_name(_stem(path)[1]) == kinds.RAW

    def noun(self, path: str) -> str:
        """What to call a companion."""
        return _NOUNS[self._family(path)[0].rank]


def _rank(path: str) -> int:
    kind = kinds.RAW if raw.is_raw(path) else kinds.kind_of(path)
    return _ORDER.index(kind) if kind in _ORDER else len(_ORDER)
