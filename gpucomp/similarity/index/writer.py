"""Changing an index, one writer at a time."""

from __future__ import annotations

import os
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gpucomp.backends.threads import handed_over
from gpucomp.execution import Runtime, blobs, spans
from gpucomp.io.files import exclusive, replacing, stamp
from gpucomp.io.folders import INDEX_STEM
from gpucomp.io.identical import content_hash
from gpucomp.io.items import Batch, Collection
from gpucomp.similarity.gallery.describing import Descriptors, Extras, describe, local_features
from gpucomp.similarity.index import catalogue, listing
from gpucomp.similarity.index.catalogue import IN_MEMORY, Catalogue, Entry
from gpucomp.similarity.index.contents import Snapshot
from gpucomp.similarity.local import features
from gpucomp.similarity.methods.context import Context
from gpucomp.similarity.nearest import structures

WAIT_SECONDS = 60.0
_COMMIT_SECONDS = 1.0


class Writer:
    """Holds the lock and the entries. Each change is on the disk before it is in the catalogue."""

    def __init__(self, opened: Catalogue, runtime: Runtime) -> None:
        self.catalogue, self.folder, self.runtime = opened, opened.folder, runtime
        self.meta = opened.begin()
        entries = opened.entries(self.meta)
        opened.connection.rollback()
        self.meta = opened.upgraded(self.meta)
        if not listing.is_intact(self.folder, self.meta):
            self.meta = replace(self.meta, derived={}, published=False)
        self.entries = {entry.key: entry for entry in entries}
        now = map(catalogue.follower(self.folder, self.meta), entries)
        if moved := [pair for pair in zip(now, entries, strict=True) if pair[0] != pair[1]]:
            self.change([new for new, _ in moved], [old for _, old in moved])

    @classmethod
    @contextmanager
    def open(cls, folder: Path, runtime: Runtime) -> Iterator[Writer]:
        refusal = f"{folder} is being changed by another process"
        with (
            Catalogue.open(folder) as opened,
            exclusive(folder / f"{INDEX_STEM}lock", refusal, WAIT_SECONDS),
        ):
            writer = cls(opened, runtime)
            writer.sweep()
            yield writer
            writer.compact()
            writer.publish()

    @property
    def method(self) -> Context:
        return Context("context", 0, are_images=self.meta.are_images)

    def change(self, put: Sequence[Entry] = (), drop: Sequence[Entry] = ()) -> None:
        for entry in drop:
            del self.entries[entry.key]
        self.entries.update((entry.key, entry) for entry in put)
        has_files = any(entry.row != IN_MEMORY for entry in self.entries.values())
        home = os.fspath(self.folder.resolve()) if has_files else ""
        published = self.meta.published and not (put or drop)
        self.meta = replace(self.meta, items=len(self.entries), home=home, published=published)
        self.catalogue.commit(self.meta, put, drop)

    def adopt_features(self) -> None:
        """Take on today's local features. Items have none now, unless theirs are comparable."""
        if self.meta.features != features.VERSION:
            catalogue.data_file(self.folder, self.meta.generation, "features").touch()
            lost = () if self.meta.features in features.COMPARABLE else self.entries.values()
            self.meta = replace(self.meta, features=features.VERSION, derived={}, published=False)
            self.change([e._replace(features_size=-1) for e in lost if e.features_size >= 0])

    def describe(self, collection: Collection, entries: list[Entry]) -> list[str]:
        """Store each item's descriptors under its entry. Returns why any had to be skipped.

        Another thread stores them, so that a GPU never waits for the disk.
        """
        download = self.runtime.backend.download
        batches = describe(collection, self.method, self.runtime, _features_and_hashes)
        on_host = (batch._replace(signatures=download(batch.signatures)) for batch in batches)
        return handed_over(on_host, partial(self._store, entries))

    def _store(self, entries: list[Entry], batches: Iterator[Descriptors]) -> list[str]:
        done: list[Entry] = []
        skipped: list[str] = []
        due = time.monotonic() + _COMMIT_SECONDS
        hash_of_stack = cache(content_hash)
        with self._appending() as (signatures, local):

            def commit() -> None:
                for file in (local, signatures):
                    file.flush()
                    os.fsync(file.fileno())
                slots = self.meta.slots + len(done)
                self.meta = replace(self.meta, slots=slots, feature_bytes=local.tell())
                self.change(done)
                done.clear()

            for batch in batches:
                skipped += batch.skipped
                if not len(batch.positions):
                    continue
                rows = np.ascontiguousarray(batch.signatures, catalogue.SIGNATURE_TYPE)
                signatures.write(rows.data)
                theirs = (entries[position] for position in batch.positions.tolist())
                for entry, row, (blob, content) in zip(theirs, rows, batch.extras, strict=True):
                    if entry.row >= 0:
                        content = hash_of_stack(entry.path)
                    elif content and stamp(entry.path) != entry.stamp:  # It changed as it was read.
                        content = ""
                    stored = self.meta.slots + len(done), zlib.crc32(row.data), content
                    done.append(entry.with_descriptors(*stored, *blobs.append(local, blob)))
                if time.monotonic() > due:
                    commit()
                    due = time.monotonic() + _COMMIT_SECONDS
            commit()
        return skipped

    def _sizes(self) -> dict[Path, int]:
        return catalogue.committed_sizes(self.folder, self.meta)

    @contextmanager
    def _appending(self) -> Iterator[list[BinaryIO]]:
        try:
            with ExitStack() as stack:
                files = [stack.enter_context(path.open("r+b")) for path in self._sizes()]
                for file, size in zip(files, self._sizes().values(), strict=True):
                    file.seek(size)
                    file.truncate()  # Whatever a killed run left uncommitted.
                yield list(files)
        except OSError as error:  # On a full disk, give back the space that the catalogue needs.
            for path, size in self._sizes().items():
                os.truncate(path, size)
            raise OSError(error.errno, error.strerror, error.filename or self.folder) from error

    def _contents(self) -> Snapshot:
        """The entries as they stand, in order, on the last edition."""
        return Snapshot(
            self.folder, self.meta, partial(sorted, self.entries.values(), key=Entry.place)
        )

    def compact(self) -> None:
        """Copy the live descriptors to new files once they fill only half of the old ones."""
        if not self.meta.slots or self.meta.slots < 2 * len(self.entries):
            return
        old, generation, entries = self._contents(), self.meta.generation + 1, []
        new_file = partial(catalogue.data_file, self.folder, generation)
        with replacing(new_file("signatures")) as new, new.open("wb") as file:
            file.writelines(old.signatures[span].data for span in spans(len(old.entries), 4096))
        with replacing(new_file("features")) as new, new.open("wb") as file:
            for slot, (entry, blob) in enumerate(zip(old.entries, old.features, strict=True)):
                start, _ = blobs.append(file, blob)
                entries.append(entry._replace(slot=slot, features_start=start))
            meta = replace(self.meta, slots=len(entries), feature_bytes=file.tell())
        del old
        self.meta = replace(meta, generation=generation, derived={}, published=False)
        self.change(entries)
        self.sweep()

    def publish(self) -> None:
        """Bring the search structures up to date, and write them with the entries in order."""
        if self.meta.published or not self.entries:
            return
        contents, edition = self._contents(), self.meta.edition + 1
        gallery = contents.stored(contents.collection(self.meta.reading), self.method)
        arrays = structures.to_save(gallery, self.runtime)
        derived = listing.write(self.folder, edition, contents.entries, arrays)
        del contents, gallery, arrays
        self.meta = replace(self.meta, edition=edition, derived=derived, published=True)
        self.change()
        self.sweep()

    def sweep(self) -> None:
        """Delete the files of descriptors and the editions that nothing points to."""
        edition = (listing.file_of(self.folder, self.meta.edition, n) for n in self.meta.derived)
        live = {
            *self._sizes(),
            *edition,
            catalogue.data_file(self.folder, self.meta.generation, "graph"),
        }
        for path in self.folder.iterdir():
            if (
                path.suffix in (".signatures", ".features", ".graph", ".derived")
                and path not in live
            ):
                with suppress(PermissionError):  # Windows keeps a file that a reader has open.
                    path.unlink()


def _features_and_hashes(collection: Collection, batch: Batch) -> Extras:
    """Files are hashed just after they were decoded, so that the disk is read only once."""
    if collection.is_stack:
        hashes = [""] * len(batch.positions)
    else:
        sources = (collection.sources[position] for position in batch.positions.tolist())
        hashes = [content_hash(source) if isinstance(source, str) else "" for source in sources]
    detect = local_features(collection, batch)
    return lambda backend: list(zip(detect(backend), hashes, strict=True))
