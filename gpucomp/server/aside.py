"""The folder into which copies are moved, as its journal describes it."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpucomp.io.files import PathLike, real, stamp
from gpucomp.server.inventory import id_of
from gpucomp.similarity import copies
from gpucomp.similarity.copies.moving.journal import JOURNAL, Move


class Aside:
    """`gpucomp duplicates` and `gpucomp restore` may be using the same folder."""

    def __init__(self, folder: PathLike) -> None:
        self.folder, self._ids = real(folder), frozenset[str]()
        self._moves: dict[str, Move] = {}
        self._stamp: tuple[int, int] | None = None
        self._lock, self._is_held = threading.Lock(), False

    def moves(self) -> dict[str, Move]:
        """The files that are there, by the ids that they had. Of two with one, the later."""
        if not self._is_held and stamp(self.folder / JOURNAL) != self._stamp:
            self.look_again()
        return self._moves

    def ids(self) -> frozenset[str]:
        """The items that have been moved here, and whose names no other file has taken."""
        self.moves()
        return self._ids

    def look_again(self) -> None:
        """For the changes that leave the journal as it is: files that are put back or deleted."""
        with self._lock:
            now, moves = stamp(self.folder / JOURNAL), copies.moved(self.folder)
            found = {id_of(move.source): move for move in moves}
            ids = frozenset(
                item for item, move in found.items() if not os.path.lexists(move.source)
            )
            if ids != self._ids:  # Caches know the same object at once, however large it is.
                self._ids = ids
            self._moves, self._stamp = found, now

    @contextmanager
    def held(self) -> Iterator[None]:
        """While we move files, the journal is read only at the end, and not for each of them."""
        self._is_held = True
        try:
            yield
        finally:
            self._is_held = False
            self.look_again()

    def file(self, move: Move) -> Path:
        return self.folder / move.target
