"""The folder into which copies are moved, as its journal describes it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from gpucomp.io.files import PathLike, real, stamp
from gpucomp.server.inventory import id_of
from gpucomp.similarity import copies
from gpucomp.similarity.copies.journal import JOURNAL, Move


class Aside:
    """`gpucomp duplicates` and `gpucomp restore` may be using the same folder."""

    def __init__(self, folder: PathLike) -> None:
        self.folder, self.changes = real(folder), 0
        self._kept: tuple[Any, dict[str, Move]] = None, {}

    def moves(self) -> dict[str, Move]:
        """The copies that are there, by the ids that they had. The same object until a change."""
        if (now := stamp(self.folder / JOURNAL)) != self._kept[0]:
            self.look_again(now)
        return self._kept[1]

    def look_again(self, now: tuple[int, int] | None = None) -> None:
        """For the changes that leave the journal as it is: files that are put back or deleted."""
        now = now or stamp(self.folder / JOURNAL)
        moves = (move for move in copies.moved(self.folder) if move.source == move.copy)
        found = {id_of(move.copy): move for move in moves}
        is_news = found != self._kept[1]
        self._kept = now, found if is_news else self._kept[1]
        self.changes += is_news

    def file(self, move: Move) -> Path:
        return self.folder / move.target
