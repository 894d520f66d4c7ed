"""Which of an index's files have changed or been deleted since they were read."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TypeAlias

from gpucomp.io.files import stamp
from gpucomp.io.identical import content_hash
from gpucomp.similarity.index.catalogue import IN_MEMORY, WHOLE_FILE, Entry

DELETED = -1, -1
#: For the position of each stale entry, its file's size and time now, or `DELETED`.
Stale: TypeAlias = Mapping[int, tuple[int, int]]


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


def was_deleted(entry: Entry) -> bool:
    """A stack is like a folder: if it is gone, its drive may only be unmounted."""
    return entry.row == WHOLE_FILE and is_deleted(entry.path)


class Staleness:
    """Finds the stale entries. Threads may share it, as each goes by the answer that it got."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        self._known: Stale = {}
        self._hash = cache(lambda path, now: content_hash(path))

    def check(self, positions: Iterable[int] | None = None) -> Stale:
        """The stale entries.

        Args:
            positions: Look first at these entries and at those known to be stale. Only if that
                brings news, look at all the others.
        """
        known = self._known
        if positions is None or self._among({*positions, *known}) != known:
            known = self._known = self._among(range(len(self.entries)))
        return known

    def _among(self, positions: Iterable[int]) -> Stale:
        found, path, now = {}, None, DELETED
        for position in positions:
            entry = self.entries[position]
            if entry.row == IN_MEMORY:
                continue
            if entry.path != path:  # The rows of a stack follow one another.
                path, now = entry.path, stamp(entry.path)
            if now != entry.stamp and self._differs(entry, now):
                found[position] = now
        return found

    def _differs(self, entry: Entry, now: tuple[int, int]) -> bool:
        if now == DELETED:
            return was_deleted(entry)
        same_size = entry.content and now[0] == entry.size
        return not same_size or self._hash(entry.path, now) != entry.content
