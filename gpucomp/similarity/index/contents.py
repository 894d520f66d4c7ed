"""An index as it stood at one commit, for reading."""

from __future__ import annotations

import hashlib
import logging
import os
import threading
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from gpucomp.errors import InputError
from gpucomp.execution import Runtime
from gpucomp.execution.blobs import Blobs
from gpucomp.execution.mapped import Mapped
from gpucomp.execution.rows import resident
from gpucomp.io.files import PathLike
from gpucomp.io.images.depth import Scale
from gpucomp.io.images.stacks import StackFile
from gpucomp.io.items import Collection, Items, Reading, StackItem
from gpucomp.io.labels import Folders, Labels, labels_for, without_folders
from gpucomp.similarity.gallery import Gallery, Saved
from gpucomp.similarity.gallery.rereading import revised
from gpucomp.similarity.index import catalogue, listing
from gpucomp.similarity.index.cache import Cache
from gpucomp.similarity.index.catalogue import IN_MEMORY, WHOLE_FILE, Catalogue, Entry, Meta
from gpucomp.similarity.index.listing import FEATURES, SLOT
from gpucomp.similarity.index.signatures import Signatures
from gpucomp.similarity.index.stale import DELETED, Stale, Staleness
from gpucomp.similarity.local import features
from gpucomp.similarity.methods.base import Method

log = logging.getLogger(__name__)


class Snapshot:
    """The entries, the stored descriptors, and the gallery that they last gave."""

    def __init__(self, folder: Path, meta: Meta, catalogued: Callable[[], Sequence[Entry]]) -> None:
        """`catalogued` gives the entries in order. It is not called if an edition lists them."""
        self.folder, self.meta, self.saved = folder, meta, Saved()
        edition = listing.read(folder, meta)
        if edition and meta.published:
            entries, numbers, structures = edition
            self.saved = Saved(structures)
        else:
            entries = catalogued()
            numbers = listing.numbers_of(entries)
            if edition:  # An item that has kept its slot has not changed since.
                row_of_slot = np.full(meta.slots, -1)
                row_of_slot[numbers[:, SLOT]] = np.arange(len(entries))
                rows = row_of_slot.take(edition.numbers[:, SLOT], mode="clip")
                self.saved = Saved(edition.structures, rows)
        if len(numbers) != meta.items:
            raise catalogue.damaged(folder, "entries are missing")
        self.entries: Sequence[Entry] = Mapped(catalogue.follower(folder, meta), entries)
        self.signatures = Signatures(folder, meta, numbers)
        self.features = self._features(numbers[:, FEATURES])
        self.stale = Staleness(self.entries)
        self._lock = threading.Lock()
        self._last: tuple[Any, Gallery] | None = None

    @classmethod
    def of(cls, path: PathLike) -> Snapshot:
        with Catalogue.open(Path(path)) as opened:
            meta = opened.begin()
            return cls(opened.folder, meta, partial(opened.entries, meta))

    def _features(self, places: np.ndarray) -> Blobs:
        if self.meta.features not in features.COMPARABLE:
            return Blobs.blank(len(places))
        path = catalogue.data_file(self.folder, self.meta.generation, "features")
        damaged = partial(
            catalogue.damaged, self.folder, f"local features in {path.name} are wrong"
        )
        return Blobs(path.open("rb"), places, damaged)

    def collection(self, asked: Reading) -> IndexedItems:
        """The indexed items where they lie, read as they were indexed and as `asked` besides."""
        entries, rows = self.entries, np.arange(len(self.entries))
        if asked.exclude:

            @cache
            def is_within_excluded(folder: PurePath) -> bool:
                return any(asked.excludes(str(above)) for above in (folder, *folder.parents))

            def is_kept(path: str) -> bool:
                return not (asked.excludes(path) or is_within_excluded(PurePath(path).parent))

            rows = np.flatnonzero([is_kept(entry.path) for entry in entries])
            if entries and not len(rows):
                raise InputError(f"{self.folder}: `exclude` fits every item, or a folder above it")
            entries = Mapped(self.entries.__getitem__, rows.tolist())
        if not entries:
            raise InputError(f"{self.folder}: the index is empty; fill it with `gpucomp index add`")
        found = collection_of(entries, self.meta, asked.over(self.meta.reading))
        values = (getattr(found, part.name) for part in fields(found))
        return IndexedItems(*values, contents=self, rows=rows)

    def stored(self, items: IndexedItems, method: Method) -> Gallery:
        """The gallery of every entry, whatever has become of its file."""
        positions = np.arange(len(self.entries))
        return Gallery(items, positions, method, self.signatures, self.features, self.saved)

    def gallery(self, items: IndexedItems, method: Method, runtime: Runtime) -> Gallery:
        """The stored gallery, put right for the entries that `items` know to be stale."""
        with self._lock:
            some = items.rows.tobytes() if len(items) < len(self.entries) else None
            key = method, items.reading, Path.cwd(), type(runtime.backend), items.stale, some
            if self._last is None or self._last[0] != key:
                gallery = self.stored(items, method)
                if items.stale or len(items) < len(self.entries):
                    gallery = self._revised(gallery, items, runtime)
                if "shortlist" not in self.saved.arrays:  # With one, a query reads few rows.
                    gallery = replace(gallery, signatures=resident(gallery.signatures, runtime))
                self._last = key, gallery
            return self._last[1]

    def _revised(self, stored: Gallery, items: IndexedItems, runtime: Runtime) -> Gallery:
        """Without the excluded and the deleted files, and with the changed ones read again."""
        rows = np.where(np.isin(items.rows, list(items.stale)), -1, items.rows)
        changed = np.isin(items.rows, [at for at, now in items.stale.items() if now != DELETED])
        gallery = revised(stored, items, rows, np.flatnonzero(changed), runtime)
        if not len(gallery):
            raise InputError(f"{self.folder}: every file of the index has been deleted")
        if (rows < 0).any():
            log.info(
                "%s is out of date, which `index add --prune` mends: "
                "%d changed and read again, %d moved or deleted and left out",
                *(self.folder, changed[gallery.positions].sum(), len(items) - len(gallery)),
            )
        if (
            self.meta.features not in features.COMPARABLE
        ):  # No item has any, so a changed one gets none.
            return replace(gallery, known_features=Blobs.blank(len(gallery)))
        return gallery


@dataclass(frozen=True, eq=False, repr=False)
class IndexedItems(Collection):
    """An index's items.

    Attributes:
        rows: The numbers of their entries, as some may be excluded.
        stale: The entries that were stale when these items were `checked`.
    """

    contents: Snapshot = field(kw_only=True)
    rows: np.ndarray = field(kw_only=True)
    stale: Stale = field(kw_only=True, default_factory=dict)

    def checked(self, positions: Sequence[int] | None = None) -> IndexedItems:
        """These items after a look at their files, or at some. See `Staleness.check`."""
        entries = None if positions is None else self.rows[list(positions)].tolist()
        return replace(self, stale=self.contents.stale.check(entries))

    def keys(self, positions: np.ndarray) -> np.ndarray:
        """A number for each item's stored descriptors, or −1 if its file has changed since."""
        rows, signatures = self.rows[positions], self.contents.signatures
        keys = signatures.slots[rows] << 32 | signatures.checksums[rows]
        return np.where(np.isin(rows, list(self.stale)), -1, keys)

    def cache(self, kind: str) -> Cache:
        """The place for what has been worked out about the items, by their `keys`."""
        folder, generation = self.contents.folder, self.contents.meta.generation
        return Cache(catalogue.data_file(folder, generation, "graph"), kind)

    def entry(self, position: int) -> Entry:
        return self.contents.entries[self.rows[position]]

    def entries(self) -> Iterator[Entry]:
        return map(self.contents.entries.__getitem__, self.rows.tolist())

    def serves(self, method: Method) -> bool:
        """Whether the stored signatures are this method's, of the items read this way."""
        meta = self.contents.meta
        read_alike = not meta.are_images or self.reading.conversions() == meta.reading
        return read_alike and method.specification == meta.specification

    def scaled(self, scale: Scale | None = None) -> Collection:
        return self

    def distinct(self) -> Collection:
        return self

    def only(self, positions: np.ndarray) -> Collection:
        some = self.subset(positions)
        return replace(self, names=some.names, sources=some.sources, rows=self.rows[positions])

    def labels(self, given: Labels = None, unlabelled: Folders = ()) -> list[str]:
        names = [entry.full_name for entry in self.entries()]
        if given is not None:
            return labels_for(names, given, unlabelled)
        # Only the whole index shows which files are loose, since they may be added one by one.
        stored = [entry.label for entry in self.entries()]
        return without_folders(names, stored, unlabelled, loose=True)

    def paths(self) -> Iterator[str]:
        yield from map(os.fspath, self.contents.folder.iterdir())
        yield from {entry.path for entry in self.entries() if entry.row != IN_MEMORY}

    def fingerprint(self) -> str:
        state = self.contents.meta, self.reading, self.contents.stale.check()
        checksums = np.ascontiguousarray(self.contents.signatures.checksums)
        return hashlib.sha256(repr(state).encode() + checksums.tobytes()).hexdigest()

    def __reduce__(self) -> tuple[Any, ...]:
        return Collection, tuple(getattr(self, part.name) for part in fields(Collection))


class _Everything(Container[str]):
    def __contains__(self, _: object) -> bool:
        return True


def collection_of(entries: Sequence[Entry], meta: Meta, reading: Reading) -> Collection:
    here, stack = os.fspath(Path.cwd()), cache(StackFile)

    def name(entry: Entry) -> str:
        """The path as given if it still leads to the item from here, and else the whole one."""
        leads_to = os.path.normpath(os.path.join(here, entry.name))  # noqa: PTH118  Ten times as fast.
        return (
            entry.name if entry.row == IN_MEMORY or leads_to == entry.full_name else entry.full_name
        )

    def source(entry: Entry) -> Any:
        if entry.row >= 0:
            return StackItem(stack(entry.path), entry.row)
        return entry.path if entry.row == WHOLE_FILE else None

    scale = Scale.spanning(reading.range) if reading.range else meta.scale
    names, sources = Mapped(name, entries), Mapped(source, entries)
    return Collection(
        names, sources, meta.are_images and not reading.raw, _Everything(), reading, scale
    )


class OpenIndex:
    """An index's folder, whose contents are kept until a writer commits."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self._kept: tuple[Any, Snapshot] | None = None

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": None}

    def contents(self) -> Snapshot:
        with Catalogue.open(self.path) as opened:
            state = opened.meta(), opened.stamp(), self.path.resolve()
        if (kept := self._kept) is None or kept[0] != state:
            kept = self._kept = state, Snapshot.of(self.path)
        return kept[1]


def contents_of(items: Items) -> Snapshot | None:
    """The contents of the index that `items` stands for, if it stands for one."""
    only = items[0] if isinstance(items, list | tuple) and len(items) == 1 else items
    if isinstance(only, OpenIndex):
        return only.contents()
    is_index = isinstance(only, str | os.PathLike) and catalogue.is_index(only)
    return Snapshot.of(only) if is_index else None
