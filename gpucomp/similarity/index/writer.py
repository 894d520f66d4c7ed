"""Changing an index, one writer at a time."""

from __future__ import annotations

import os
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from gpucomp.execution import Runtime, spans
from gpucomp.io.files import exclusive, replacing
from gpucomp.io.folders import INDEX_STEM
from gpucomp.io.items import Collection
from gpucomp.similarity.index import catalogue
from gpucomp.similarity.index.catalogue import IN_MEMORY, Catalogue, Entry
from gpucomp.similarity.index.snapshot import Signatures
from gpucomp.similarity.methods.context import Context
from gpucomp.similarity.signed import sign_batches

WAIT_SECONDS = 60.0
_COMMIT_SECONDS = 1.0


class Writer:
    """Holds the lock and the entries. Each change is on the disk before it is in the catalogue."""

    def __init__(self, opened: Catalogue) -> None:
        self.catalogue, self.folder = opened, opened.folder
        self.meta, entries = opened.contents()
        opened.connection.rollback()
        Signatures(self.folder, self.meta, [])  # Refuses a file that has been cut short.
        self.entries = {entry[:2]: entry for entry in entries}
        now = catalogue.followed(self.folder, self.meta, entries)
        if moved := [pair for pair in zip(now, entries, strict=True) if pair[0] != pair[1]]:
            self.change([new for new, _ in moved], [old for _, old in moved])

    @classmethod
    @contextmanager
    def open(cls, folder: Path) -> Iterator[Writer]:
        refusal = f"{folder} is being changed by another process"
        with (
            Catalogue.open(folder) as opened,
            exclusive(folder / f"{INDEX_STEM}lock", refusal, WAIT_SECONDS),
        ):
            writer = cls(opened)
            writer.sweep()
            yield writer
            writer.compact()

    def change(self, put: list[Entry], drop: list[Entry]) -> None:
        for entry in drop:
            del self.entries[entry[:2]]
        self.entries.update((entry[:2], entry) for entry in put)
        has_files = any(entry.row != IN_MEMORY for entry in self.entries.values())
        home = os.fspath(self.folder.resolve()) if has_files else ""
        self.meta = replace(self.meta, items=len(self.entries), home=home)
        self.catalogue.commit(self.meta, put, drop)

    def sign(self, collection: Collection, entries: list[Entry], runtime: Runtime) -> list[str]:
        """Store the signature of each item under its entry. Returns why any had to be skipped."""
        method = Context("context", 0, are_images=collection.are_images)
        signed: list[Entry] = []
        skipped: list[str] = []
        due = time.monotonic() + _COMMIT_SECONDS
        with self._appending() as file:

            def commit() -> None:
                file.flush()
                os.fsync(file.fileno())
                self.meta = replace(self.meta, slots=self.meta.slots + len(signed))
                self.change(signed, [])
                signed.clear()

            for batch in sign_batches(collection, method, runtime):
                skipped += batch.skipped
                if not len(batch.positions):
                    continue
                rows = runtime.backend.download(batch.signatures).astype(catalogue.SIGNATURE_TYPE)
                file.write(rows.data)
                for position, row in zip(batch.positions.tolist(), rows, strict=True):
                    slot, checksum = self.meta.slots + len(signed), zlib.crc32(row.data)
                    signed.append(
                        entries[position]._replace(slot=slot, signature_checksum=checksum)
                    )
                if time.monotonic() > due:
                    commit()
                    due = time.monotonic() + _COMMIT_SECONDS
            commit()
        return skipped

    @contextmanager
    def _appending(self) -> Iterator[BinaryIO]:
        path = catalogue.signature_file(self.folder, self.meta.generation)
        try:
            with path.open("r+b") as file:
                file.seek(self.meta.slots * self.meta.signature_bytes)
                file.truncate()  # Whatever a killed run left uncommitted.
                yield file
        except OSError as error:  # On a full disk, give back the space that the catalogue needs.
            os.truncate(path, self.meta.slots * self.meta.signature_bytes)
            raise OSError(error.errno, error.strerror, error.filename or self.folder) from error

    def compact(self) -> None:
        """Copy the live signatures to a new file once they are the smaller part of the old one."""
        if self.meta.slots <= 2 * len(self.entries):
            return
        entries = sorted(self.entries.values(), key=Entry.place)
        old = Signatures(self.folder, self.meta, entries)
        meta = replace(self.meta, generation=self.meta.generation + 1, slots=len(entries))
        with (
            replacing(catalogue.signature_file(self.folder, meta.generation)) as partial,
            partial.open("wb") as file,
        ):
            for span in spans(len(entries), 4096):
                file.write(old[span].data)
        old.close()
        self.meta = meta
        self.change([entry._replace(slot=slot) for slot, entry in enumerate(entries)], [])
        self.sweep()

    def sweep(self) -> None:
        """Delete the files of signatures that nothing points to."""
        current = catalogue.signature_file(self.folder, self.meta.generation)
        for path in self.folder.iterdir():
            if path.suffix == current.suffix and path != current:
                with suppress(PermissionError):  # Windows keeps a file that a reader has open.
                    path.unlink()
