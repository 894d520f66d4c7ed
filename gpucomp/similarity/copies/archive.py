"""The items among which copies are sought: pictures and any other files, or an index's."""

from __future__ import annotations

import hashlib
import math
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from gpucomp.backends.pixels.resampling import resized
from gpucomp.errors import InputError
from gpucomp.io import images, kinds
from gpucomp.io.files import stamp
from gpucomp.io.finding import Listing
from gpucomp.io.images.stacks import is_stack
from gpucomp.io.items import Collection, Items, Reading
from gpucomp.similarity.copies.moving import journal
from gpucomp.similarity.copies.spare.units import sidecars
from gpucomp.similarity.copies.traits import Traits, traits_of
from gpucomp.similarity.index.catalogue import Entry
from gpucomp.similarity.index.contents import IndexedItems, contents_of
from gpucomp.similarity.index.stale import DELETED
from gpucomp.similarity.local import features

_COLOUR_SIDE = 32  # Colours are compared only by their median, for which so few pixels do.


class Picture(NamedTuple):
    """What pictures are aligned on: the `working_copy`, never enlarged, and a tiny RGB square."""

    grey: np.ndarray
    colour: np.ndarray

    @classmethod
    def of(cls, pixels: np.ndarray) -> Picture:
        return cls.awaiting(pixels)(features.working_copy(pixels))

    @classmethod
    def awaiting(cls, pixels: np.ndarray) -> Callable[[np.ndarray], Picture]:
        """What makes the picture of `pixels` once their working copy has been made elsewhere."""
        samples = cv2.resize(pixels, (4 * _COLOUR_SIDE,) * 2)  # Far quicker than averaging all.
        colour = images.to_colour(resized(samples, (_COLOUR_SIDE,) * 2))
        area = pixels.shape[0] * pixels.shape[1]
        return lambda working: cls(
            images.to_grey(pixels) if working.size > area else working, colour
        )


class Recent:
    """The pictures that were used last, by name, within a budget. It is pickled empty."""

    def __init__(self, room: float) -> None:
        self.room, self._used, self._lock = room, 0, threading.Lock()
        self._pictures: OrderedDict[str, Picture] = OrderedDict()

    def __reduce__(self) -> tuple[Any, ...]:
        return Recent, (self.room,)

    def clear(self) -> None:
        with self._lock:
            self._pictures.clear()
            self._used = 0

    def get(self, name: str) -> Picture | None:
        with self._lock:
            if name in self._pictures:
                self._pictures.move_to_end(name)
            return self._pictures.get(name)

    def put(self, name: str, picture: Picture) -> None:
        with self._lock:
            if self._pictures.setdefault(name, picture) is picture:
                self._used += picture.grey.nbytes + picture.colour.nbytes
            while self._used > self.room:
                self._used -= sum(part.nbytes for part in self._pictures.popitem(last=False)[1])


@dataclass(frozen=True, eq=False, repr=False)
class Archive:
    """Found, but not read. Sidecars and the copies that were moved away are left out.

    Attributes:
        items: Every item, though only those that `are_pictures` can be read from it.
        roots: The folders that were given, and the folders of the files that were.
        indexed: The index's own view of the items, with `rows` giving each one's place in it.
    """

    items: Collection
    are_pictures: np.ndarray
    roots: tuple[str, ...] = ()
    indexed: IndexedItems | None = None
    rows: np.ndarray | None = None
    recent: Recent = field(default_factory=lambda: Recent(0))

    @classmethod
    def of(cls, items: Items, reading: Reading) -> Archive:
        if contents := contents_of(items):
            return cls._of_index(contents.collection(reading), reading)
        given = items if isinstance(items, list | tuple) else [items]
        paths = [os.fspath(item) for item in given if isinstance(item, str | os.PathLike)]
        if isinstance(items, Collection) or hasattr(items, "shape") or any(map(is_stack, paths)):
            found = Collection.of(items, reading)
            return cls(found, np.full(len(found), found.are_images))
        listed = Collection(*Listing(items, replace(reading, raw=True)).found(False)).distinct()
        names, sources, in_folders = listed.names, listed.sources, listed.skippable
        are_pictures = [
            kinds.kind_of(source) in kinds.PICTURES if isinstance(source, str) else source.ndim > 1
            for source in sources
        ]
        folders = (path if Path(path).is_dir() else Path(path).parent for path in paths)
        roots = tuple(dict.fromkeys(str(Path(folder).absolute()) for folder in folders))
        whole = cls(
            Collection(names, sources, True, in_folders, reading), np.array(are_pictures), roots
        )
        owned = sidecars(filter(None, whole.files()))
        return whole.only([path not in owned for path in whole.files()])._not_set_aside()

    @classmethod
    def _of_index(cls, indexed: IndexedItems, reading: Reading) -> Archive:
        indexed, rows = indexed.checked(), np.arange(len(indexed))
        names, sources = list(indexed.names), list(indexed.sources)
        items = Collection(names, sources, True, indexed.skippable, reading)
        folders = {str(Path(source).parent) for source in sources if isinstance(source, str)}
        drives = groupby(sorted(folders), key=lambda folder: Path(folder).drive)
        roots = tuple(os.path.commonpath(list(own)) for _, own in drives)
        whole = cls(items, np.full(len(items), indexed.are_images), roots, indexed, rows)
        present = [indexed.stale.get(row) != DELETED for row in indexed.rows.tolist()]
        return whole.only(present)._not_set_aside()

    def _not_set_aside(self) -> Archive:
        """Copies that were moved away are about to be deleted, so none may be the one to keep."""
        roots = set(map(os.path.normpath, self.roots))

        @cache
        def moved_into(folder: Path) -> set[str]:
            if not (folder / journal.JOURNAL).exists():
                return set()
            return {str(folder / move.target) for move in journal.read(folder)}

        @cache
        def moved_above(folder: str) -> list[set[str]]:
            above = takewhile(
                lambda each: str(each) not in roots, (Path(folder), *Path(folder).parents)
            )
            return list(filter(None, map(moved_into, above)))

        def is_set_aside(path: str) -> bool:
            return any(path in moved for moved in moved_above(os.path.dirname(path)))  # noqa: PTH120

        return self.only([not (f and is_set_aside(os.path.normpath(f))) for f in self.files()])

    def only(self, wanted: Sequence[bool]) -> Archive:
        kept = np.flatnonzero(wanted)
        if len(kept) == len(self):
            return self
        items, rows = self.items.subset(kept, True), None if self.rows is None else self.rows[kept]
        return replace(self, items=items, are_pictures=self.are_pictures[kept], rows=rows)

    def __len__(self) -> int:
        return len(self.items)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"indexed": None}

    def file(self, position: int) -> str | None:
        """The item's path, unless it is in memory or a stack's row."""
        source = None if self.items.is_stack else self.items.sources[position]
        return source if isinstance(source, str) else None

    def files(self) -> Iterator[str | None]:
        return map(self.file, range(len(self)))

    def protected(self) -> Iterator[str]:
        """The files that no output may replace. A table found in a folder may be an old result."""
        if self.indexed is not None:
            return self.indexed.paths()
        others = {self.file(at) for at in np.flatnonzero(~self.are_pictures).tolist()}
        found = self.items.skippable
        return (path for path in self.items.paths() if not (path in others and path in found))

    def stored(self, position: int) -> Entry | None:
        """The index's entry for the item, if there is one that is up to date."""
        if self.indexed is None or self.rows is None:
            return None
        at = self.rows[position]
        return None if self.indexed.rows[at] in self.indexed.stale else self.indexed.entry(at)

    def known_content(self, position: int) -> tuple[int, str] | None:
        """A file's size and hash, if the index has them."""
        entry = self.stored(position) if self.file(position) else None
        return (entry.size, entry.content) if entry and entry.content else None

    def array_hash(self, position: int) -> str:
        """A hash of the values of an item that is no file, or nothing if they cannot be read."""
        try:
            values = np.ascontiguousarray(self.items.original(position))
        except InputError:
            return ""
        return hashlib.sha256(
            repr((values.shape, values.dtype)).encode() + values.tobytes()
        ).hexdigest()

    def picture(self, position: int, memory: float = math.inf) -> Picture | None:
        """None if it cannot be read now, as when an index's files are unavailable."""
        if (picture := self.recent.get(name := self.items.names[position])) is None:
            try:
                picture = Picture.of(self.items.read(position, features.READ_PIXELS, memory))
            except InputError:
                return None
            self.recent.put(name, picture)
        return picture

    def traits(self, position: int) -> Traits:
        """What cannot be known is 0."""
        try:
            if self.are_pictures[position]:
                return traits_of(self.file(position) or self.items.original(position))
            if self.file(position) is None:
                return Traits(0, 0, self.items.original(position).nbytes)
        except InputError:
            pass
        entry = self.stored(position) if (path := self.file(position)) else None
        return Traits(0, 0, max(0, entry.size if entry else stamp(path or "")[0]))
