"""`gpucomp.Index`."""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gpucomp.backends.context.signature import BYTES, IMAGES
from gpucomp.errors import InputError
from gpucomp.execution import Resources, Runtime
from gpucomp.io.files import PathLike, stamp
from gpucomp.io.images import Size, size_of
from gpucomp.io.images.depth import Scale
from gpucomp.io.items import Collection, Items, Reading
from gpucomp.io.labels import UNLABELLED, Folders, Labels, find_folders
from gpucomp.similarity import workload
from gpucomp.similarity.index import catalogue, updates
from gpucomp.similarity.index.catalogue import Catalogue, Entry, Meta
from gpucomp.similarity.index.contents import OpenIndex
from gpucomp.similarity.index.updates import Changes
from gpucomp.similarity.index.writer import Writer
from gpucomp.similarity.options import Options
from gpucomp.similarity.retrieval import searching

log = logging.getLogger(__name__)


class Info(NamedTuple):
    """`recall` is the share of the exact ten nearest that the shortlist finds, if there is one."""

    items: int
    kind: str
    labels: int
    grey: bool
    size: tuple[int, int] | None
    bytes: int
    version: int
    full_size: bool
    with_features: int
    recall: float | None


class Index(OpenIndex):
    """A gallery on disk that holds each item's descriptors, so that the item is read only once.

    It is a folder, made by the first `add`, and can stand wherever a gallery can. Any number of
    processes may read it while one changes it. This object keeps what it has read until then.

    Args:
        grey, resize: Discard colour, and give every image one size, such as `"92x112"`. An index
            keeps the choices that it was first filled with.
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
        resize: Size = None,
        device: str = "auto",
        threads: int | None = None,
        memory: int | str | None = None,
        client: Any = None,
    ) -> None:
        super().__init__(path)
        self.options = Options(
            reading=Reading(grey, size=size_of(resize)),
            resources=Resources(device, threads, memory, client),
        )

    @classmethod
    def with_options(cls, path: PathLike, options: Options) -> Index:
        index = cls(path)
        index.options = options
        return index

    def __repr__(self) -> str:
        return f"Index({os.fspath(self)!r})"

    def __len__(self) -> int:
        return self._meta().items

    def _meta(self) -> Meta:
        """That of an empty index, if none has been made yet."""
        if not catalogue.is_index(self.path):
            return Meta()
        with Catalogue.open(self.path) as opened:
            return opened.meta()

    def info(self) -> Info:
        contents = self.contents()
        meta, labels = contents.meta, set()
        if meta.items:
            labels = set(contents.collection(Reading()).labels()) - {UNLABELLED}
        shortlist = contents.saved.arrays.get("shortlist")
        return Info(
            items=meta.items,
            kind="images" if meta.are_images else "bytes",
            labels=len(labels),
            grey=meta.reading.grey,
            size=meta.reading.size,
            bytes=sum(max(0, stamp(file)[0]) for file in self.path.iterdir()),
            version=meta.version,
            full_size=meta.reading.full_size,
            with_features=int((contents.features.places[:, 1] > 0).sum()),
            recall=None if shortlist is None else round(float(shortlist["recall"][0]), 4),
        )

    def search(self, queries: Items, k: int = 10, **options: Any) -> searching.Matches:
        """The k best matches of each query. `options` are fields of `similarity.Options`."""
        return searching.search(self, queries, k, self._options(options))

    def neighbors(self, k: int = 10, **options: Any) -> searching.Matches:
        """Each item's k nearest other items."""
        return searching.neighbors(self, k, self._options(options))

    def _options(self, changes: dict[str, Any]) -> Options:
        options = replace(self.options, **changes)
        return replace(options, reading=options.reading.over(self.options.reading))

    def add(
        self,
        items: Items,
        labels: Labels = None,
        *,
        names: Sequence[str] | None = None,
        prune: bool = False,
        unlabelled: Folders = (),
    ) -> Changes:
        """Read the items that are new, or whose size or modification time has changed.

        What has been read is kept every second, so an interrupted call goes on when repeated.

        Args:
            labels: By default a file keeps the label that it was given. A new one takes its
                folder's name, unless the index has labels that are not those of folders.
            names: For items in memory. One with the name of an earlier item replaces it.
            prune: Also remove the items, in the folders given, whose files were deleted.
            unlabelled: Folders whose names are no labels.
        """
        found = Collection.of(items, self._reading(), Scale())
        if names is not None and len(names) != len(found):
            raise InputError(f"there are {len(names)} names for {len(found)} items")
        found = found.distinct() if names is None and labels is None else found
        given = None if labels is None else found.labels(labels)
        unlabelled = find_folders(unlabelled, found.names)
        with Runtime.open(resources := self.options.resources, workload.needs(), work=0) as runtime:
            catalogue.create(self.path)
            with Writer.open(self.path, runtime) as writer:
                self._admit(found, writer)
                writer.adopt_features()
                entries = updates.entries_for(found, names, writer)
                work = workload.indexing(found, updates.count_new(entries, writer))
                writer.runtime = runtime.chosen_for(resources, workload.needs(), work)
                changes = updates.update(found, entries, given, unlabelled, writer)
                updates.complete(writer)
                deleted, unavailable = updates.missing(items, writer)
                writer.change([], deleted if prune else [])
        if deleted and not prune:
            log.info("kept %d items whose files are gone; `prune=True` removes them", len(deleted))
        if unavailable:
            log.info(
                "kept %d items, such as %s, whose folder or stack is missing or empty; "
                "name it to `index remove` to take them out",
                *(len(unavailable), unavailable[0].full_name),
            )
        return changes._replace(pruned=len(deleted) if prune else 0)

    def _reading(self) -> Reading:
        asked, meta = self.options.reading, self._meta()
        if not meta.items:
            return asked
        return replace(asked, images=meta.are_images and not asked.raw).over(meta.reading)

    def _admit(self, found: Collection, writer: Writer) -> None:
        """An empty index takes the kind of its first items, and later ones must be read alike."""
        reading, meta = found.reading.conversions(), writer.meta
        if not writer.entries:
            writer.compact()
            signature = (IMAGES if found.are_images else BYTES).id
            writer.meta = replace(writer.meta, signature=signature, reading=reading, scale=Scale())
        elif found.are_images != meta.are_images:
            held = "images" if meta.are_images else "text or other bytes"
            raise InputError(f"{self.path} holds {held}, which {found.names[0]} is not")
        elif meta.are_images and reading != meta.reading:
            raise InputError(
                f"{self.path} was filled with another `grey`, `resize`, `range` or `full_size`: "
                "leave that out, or start a new index"
            )

    def remove(self, items: PathLike | Sequence[PathLike]) -> int:
        """Remove items by path, by folder or by name, and return how many. No file is deleted."""
        targets = [items] if isinstance(items, str | os.PathLike) else items
        with (
            Runtime.open(self.options.resources, work=0) as runtime,
            Writer.open(self.path, runtime) as writer,
        ):
            by_key: dict[str, list[Entry]] = defaultdict(list)
            by_name: dict[str, list[Entry]] = defaultdict(list)
            for entry in writer.entries.values():
                by_name[entry.name].append(entry)
                for key in {entry.path, entry.full_name}:
                    by_key[key].append(entry)
            removed: set[Entry] = set()
            for target in (os.fspath(target) for target in targets):
                found = (
                    by_key.get(updates.absolute(target))
                    or updates.under([target], writer)
                    or by_name.get(target)
                )
                if not target or not found:
                    raise InputError(f"{target}: not in {self.path}; nothing was removed")
                removed.update(found)
            writer.change([], list(removed))
        return len(removed)
