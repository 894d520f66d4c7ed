"""Which of an index's files have changed or been deleted since they were read."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from gpucomp.io.files import stamp
from gpucomp.io.identical import content_hash
from gpucomp.similarity.index.catalogue import IN_MEMORY, WHOLE_FILE, Entry

DELETED = -1, -1


def is_deleted(path: str) -> bool:
    """A file is not deleted if its folder is missing or empty too, as an unmounted drive's is."""
    try:
        Path(path).stat()
    except FileNotFoundError:
        try:
            with os.scandir(Path(path).parent) as others:
                return any(not other.name.startswith(".") for other in others)
        except OSError:
            pass
    except OSError:
        pass
    return False


class Staleness:
    """Remembers the stale entries that it has found.

    Attributes:
        found: For the position of each, its file's size and time now, or `DELETED`.
    """

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        self.found: dict[int, tuple[int, int]] = {}
        self._hash = cache(lambda path, now: content_hash(path))

    def check(self, positions: np.ndarray | None = None) -> bool:
        """Look at these entries' files, or at all, and at the stale ones. True if there is news."""
        asked = (
            range(len(self.entries)) if positions is None else {*positions.tolist(), *self.found}
        )
        found, path, now = {}, None, DELETED
        for position in asked:
            entry = self.entries[position]
            if entry.row == IN_MEMORY:
                continue
            if entry.path != path:  # The rows of a stack follow one another.
                path, now = entry.path, stamp(entry.path)
            if now != entry.stamp and self._differs(entry, now):
                found[position] = now
        news, self.found = found != self.found, found
        return news

    def _differs(self, entry: Entry, now: tuple[int, int]) -> bool:
        if now == DELETED:
            return entry.row == WHOLE_FILE and is_deleted(entry.path)  # A stack is like a folder.
        same_size = entry.content and now[0] == entry.size
        return not same_size or self._hash(entry.path, now) != entry.content
