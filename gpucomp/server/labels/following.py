"""Finding the files that the user has labelled, even if they have been moved or renamed since."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

from gpucomp.io.files import stamp
from gpucomp.io.identical import content_hash
from gpucomp.io.labels import folder_names
from gpucomp.server.inventory import Inventory, id_of
from gpucomp.server.workspace import Workspace
from gpucomp.similarity.copies.spare.decisions import Decisions


class Follower:
    def __init__(self) -> None:
        self._hash = cache(lambda path, now: content_hash(path))
        self._by_size = lru_cache(3)(_by_size)

    def content(self, path: str) -> str:
        """A file's size and hash. A row of a stack has none."""
        now = stamp(path)
        return f"{now[0]} {self._hash(path, now)}" if now[0] >= 0 else ""

    def located(
        self, decisions: Decisions, inventory: Inventory, given: Sequence[str], workspace: Workspace
    ) -> dict[int, str]:
        """For the position of each labelled item, its name in `decisions`."""
        here = inventory.positions(decisions.labels)
        found = {position: name for name, position in here.items()}
        for name, content in decisions.contents.items():
            if name in here or name not in decisions.labels or id_of(name) in workspace.aside.ids():
                continue
            for position in self._by_size(inventory).get(content.partition(" ")[0], ()):
                path = inventory.full_name(position)
                if position in found or _was_sorted(name, path, given[position]):
                    continue
                if self.content(path) == content:
                    found[position] = name
                    break
        return found


def _by_size(inventory: Inventory) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for position in range(len(inventory)):
        positions[str(stamp(inventory.path(position))[0])].append(position)
    return positions


def _was_sorted(old: str, new: str, given: str) -> bool:
    """Moving a file into another class's folder is a later decision. Renaming its folder is not."""
    before, after = folder_names([old, new])
    return before != after == given and Path(old).parent.is_dir()
