"""`gpucomp.Index`."""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from gpucomp.backends.context import Contexts
from gpucomp.errors import InputError
from gpucomp.execution import Resources, Runtime
from gpucomp.io.depth import Scale
from gpucomp.io.files import PathLike, stamp
from gpucomp.io.items import Collection, Items, Reading
from gpucomp.io.labels import Labels, labels_for
from gpucomp.similarity import retrieval
from gpucomp.similarity.galleries import Source
from gpucomp.similarity.index import catalogue, updates
from gpucomp.similarity.index.catalogue import Catalogue, Entry
from gpucomp.similarity.index.snapshot import Snapshot, full_name
from gpucomp.similarity.index.updates import Changes
from gpucomp.similarity.index.writer import Writer
from gpucomp.similarity.options import Options

log = logging.getLogger(__name__)


class Info(NamedTuple):
    items: int
    kind: str
    labels: int
    grey: bool
    size: tuple[int, int] | None
    bytes: int
    version: int


class Index:
    """A gallery on disk that holds each item's signature, so that the item is read only once.

    It is a folder, made by the first `add`, and can stand wherever a gallery can. Any number of
    processes may read it while one changes it.

    Args:
        grey: Discard colour. An index keeps the choice that it was first filled with.
        device, threads, memory, client: See `Resources`.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     index = Index(folder)
    ...     _ = index.add([b"the cat sleeps", b"le chat dort"], names=["en", "fr"])
    ...     [found.match for found in index.search([b"le chien dort"], k=1)]
    ['fr']
    """

    def __init__(
        self,
        path: PathLike,
        *,
        grey: bool = False,
        device: str = "auto",
        threads: int | None = None,
        memory: int | str | None = None,
        client: Any = None,
    ) -> None:
        self.path = Path(path)
        self.options = Options(
            reading=Reading(grey), resources=Resources(device, threads, memory, client)
        )

    @classmethod
    def with_options(cls, path: PathLike, options: Options) -> Index:
        index = cls(path)
        index.options = options
        return index

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __repr__(self) -> str:
        return f"Index({os.fspath(self)!r})"

    def __len__(self) -> int:
        if not catalogue.is_index(self.path):
            return 0
        with Catalogue.open(self.path) as opened:
            return opened.meta().items

    def info(self) -> Info:
        snapshot = Snapshot.of(self.path)
        meta, labels = snapshot.meta, {entry.label for entry in snapshot.entries} - {""}
        kind = "images" if meta.are_images else "bytes"
        on_disk = sum(max(0, stamp(file)[0]) for file in self.path.iterdir())
        return Info(
            meta.items,
            kind,
            len(labels),
            meta.reading.grey,
            meta.reading.size,
            on_disk,
            meta.version,
        )

    def search(self, queries: Items, k: int = 10, **options: Any) -> retrieval.Matches:
        """The k best matches of each query. `options` are fields of `similarity.Options`."""
        return retrieval.search(self._source(), queries, k, replace(self.options, **options))

    def neighbors(self, k: int = 10, **options: Any) -> retrieval.Matches:
        """Each item's k nearest other items."""
        return retrieval.neighbors(self._source(), k, replace(self.options, **options))

    def _source(self) -> Source:
        snapshot = Snapshot.of(self.path)
        return Source(snapshot.collection(self.options.reading), snapshot)

    def add(
        self,
        items: Items,
        labels: Labels = None,
        *,
        names: Sequence[str] | None = None,
        prune: bool = False,
    ) -> Changes:
        """Read the items that are new, or whose size or modification time has changed.

        What has been read is kept every second, so an interrupted call goes on when repeated.

        Args:
            labels: By default a file's label is its folder's name, or the one it was given before.
            names: For items in memory. One with the name of an earlier item replaces it.
            prune: Also remove the items, in the folders given, whose files are gone.
        """
        found = Collection.of(items, self._reading(), Scale())
        if names is not None and len(names) != len(found):
            raise InputError(f"there are {len(names)} names for {len(found)} items")
        given = None if labels is None else labels_for(found.names, labels)
        with Runtime.open(self.options.resources, [Contexts]) as runtime:
            catalogue.create(self.path)
            with Writer.open(self.path) as writer:
                self._admit(found, writer)
                entries = updates.entries_for(found, names, given, writer)
                changes = updates.update(found, entries, writer, runtime)
                gone = updates.missing(items, writer)
                if gone and prune:
                    writer.change([], gone)
                elif gone:
                    log.info("kept %d items whose files are gone; --prune removes them", len(gone))
        return changes._replace(pruned=len(gone) if prune else 0)

    def _reading(self) -> Reading:
        if not len(self):
            return self.options.reading
        with Catalogue.open(self.path) as opened:
            return self.options.reading.over(opened.meta().reading)

    def _admit(self, found: Collection, writer: Writer) -> None:
        """An empty index takes the kind of its first items, and later ones must be read alike."""
        reading, meta = found.reading.conversions(), writer.meta
        if not writer.entries:
            writer.compact()
            writer.meta = replace(
                writer.meta, are_images=found.are_images, reading=reading, scale=Scale()
            )
        elif found.are_images != meta.are_images:
            held = "images" if meta.are_images else "text or other bytes"
            raise InputError(f"{self.path} holds {held}, which {found.names[0]} is not")
        elif meta.are_images and reading != meta.reading:
            raise InputError(
                f"{self.path} was filled with another --grey or --resize: "
                "leave the option out, or start a new index"
            )

    def remove(self, items: PathLike | Sequence[PathLike]) -> int:
        """Remove items by path, by folder or by name, and return how many. No file is deleted."""
        targets = [items] if isinstance(items, str | os.PathLike) else items
        with Writer.open(self.path) as writer:
            by_key: dict[str, list[Entry]] = defaultdict(list)
            by_name: dict[str, list[Entry]] = defaultdict(list)
            for entry in writer.entries.values():
                by_name[entry.name].append(entry)
                for key in {entry.path, full_name(entry)}:
                    by_key[key].append(entry)
            doomed: set[Entry] = set()
            for target in (os.fspath(target) for target in targets):
                found = (
                    by_key.get(updates.absolute(target))
                    or updates.under([target], writer)
                    or by_name.get(target)
                )
                if not target or not found:
                    raise InputError(f"{target}: not in {self.path}; nothing was removed")
                doomed.update(found)
            writer.change([], list(doomed))
        return len(doomed)
