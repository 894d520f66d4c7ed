"""The gallery's copies that are aside. They are known from the journal, so after a restart too."""

from __future__ import annotations

import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from gpucomp.io.files import real, stamp
from gpucomp.io.items import Collection
from gpucomp.reports.previews import printable
from gpucomp.server.inventory import Inventory, card_of, id_of
from gpucomp.server.pictures import ServedItem
from gpucomp.server.workspace import Workspace
from gpucomp.similarity.copies.moving.journal import Move


class MovedCopies:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.aside = workspace, workspace.aside
        self._inside = f"{real(workspace.path)}{os.sep}"

    def _is_ours(self, move: Move) -> bool:
        """The folder may also hold the copies of other galleries, which are not ours to show."""
        if move.copy.startswith(self._inside):
            return True
        return bool(self.workspace.inventory.positions((move.copy, move.keep)))

    def files(self) -> dict[str, Move]:
        return {item: move for item, move in self.aside.moves().items() if self._is_ours(move)}

    def moves(self) -> dict[str, Move]:
        """The copies, without their companions."""
        return {item: move for item, move in self.files().items() if move.source == move.copy}

    def picture(self, item: str) -> ServedItem | None:
        move = self.aside.moves().get(item)
        if move is None or item not in self.aside.ids() or not self._is_ours(move):
            return None
        file = str(self.aside.file(move))
        return ServedItem(Inventory(Collection([file], [file], True)), 0)

    def listed(self, span: slice) -> dict[str, Any]:
        """The latest first."""
        if not span.start:
            self.aside.look_again()
        moves = list(self.moves().items())[::-1]
        companions = defaultdict(list)
        for move in self.files().values():
            if move.source != move.copy:
                companions[move.unit].append(printable(Path(move.source).name))
        rows = [self._row(*pair) | {"companions": companions[pair[1].unit]} for pair in moves[span]]
        return {"total": len(moves), "rows": rows}

    def _row(self, item: str, move: Move) -> dict[str, Any]:
        keeper = card_of(id_of(move.keep), move.keep)
        keeper["moved"] = keeper["id"] in self.aside.ids()
        keeper["gone"] = not (keeper["moved"] or os.path.lexists(move.keep))
        size = stamp(self.aside.file(move))[0]
        return card_of(item, move.copy) | {"bytes": size, "keeper": keeper}
