"""A collection's items as a page knows them: by id and by folder.

An id is a hash of the item's real path. It is never a row, so that an id which a tab or a bookmark
holds means the same file after `index add` or a restart, or else nothing.
"""

from __future__ import annotations

import hashlib
import os
import re
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from gpucomp.execution import progress, spans
from gpucomp.io.files import stamp
from gpucomp.io.folders import natural_key
from gpucomp.io.items import Collection, StackItem
from gpucomp.io.tables.spreadsheets import clean_name
from gpucomp.reports.previews import preview, printable
from gpucomp.server.refusals import Missing
from gpucomp.similarity.copies.moving.journal import entry_of

_FEW_ITEMS, _AT_ONCE = 10_000, 2000
_ID = re.compile(r"[0-9a-f]{16}")


def id_of(full_name: str) -> str:
    return hashlib.blake2b(full_name.encode(errors="surrogatepass"), digest_size=8).hexdigest()


class _Survey(NamedTuple):
    """What takes a pass over every item. `keys` are the ids, sorted, and `order` their items."""

    keys: np.ndarray
    order: np.ndarray
    folders: list[PurePath]
    folder_numbers: np.ndarray
    root: PurePath | None


class Inventory:
    """Showing the first items needs no pass over the others, however many they are."""

    def __init__(self, items: Collection) -> None:
        self.items, self._entry = items, entry_of()
        self._handed_out: dict[str, int] = {}
        self._survey: _Survey | None = None
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self.items)

    def _place(self, position: int) -> tuple[str | None, str]:
        """The item's file, if it has one, and what follows that in its name."""
        items = self.items
        source = StackItem(items.sources, position) if items.is_stack else items.sources[position]
        if isinstance(source, StackItem):
            return str(source.stack.path), f"[{source.row}]"
        return (source, "") if isinstance(source, str) else (None, items.names[position])

    def file(self, position: int) -> str | None:
        """The file that holds the item, which may be a stack."""
        return self._place(position)[0]

    def path(self, position: int) -> str:
        """The item's whole name, through the links by which the gallery reaches it."""
        file, rest = self._place(position)
        return (file or "") + rest

    def full_name(self, position: int) -> str:
        """The same however the gallery was named, as in the journal of moves."""
        return self._resolved(*self._place(position))

    def _resolved(self, file: str | None, rest: str) -> str:
        return self._entry(file) + rest if file else rest

    def card(self, position: int) -> dict[str, Any]:
        """What a page needs to show an item."""
        file, rest = self._place(position)
        card = card_of(id_of(self._resolved(file, rest)), (file or "") + rest)
        now = stamp(file) if file else (0, 0)
        card |= {"gone": now[0] < 0, "version": id_of(repr(now))}
        if self._survey is None:
            self._handed_out[card["id"]] = position
        if not self.items.are_images:
            card["text"] = preview(self.items, 1, position).text
        return card

    def find(self, item: str) -> int | None:
        """The position of the item with this id."""
        if (position := self._handed_out.get(item)) is not None or not _ID.fullmatch(item):
            return position
        survey, key = self.survey(), np.uint64(int(item, 16))
        at = min(int(np.searchsorted(survey.keys, key)), len(self) - 1)
        return int(survey.order[at]) if survey.keys[at] == key else None

    def position(self, item: str) -> int:
        if (position := self.find(item)) is None:
            raise Missing("this item is no longer in the gallery")
        return position

    def positions(self, full_names: Iterable[str]) -> dict[str, int]:
        """Those of the named items that are here."""
        found = ((name, self.find(id_of(name))) for name in full_names)
        return {name: position for name, position in found if position is not None}

    def keys(self) -> np.ndarray:
        """Each item's id, as a number."""
        survey, keys = self.survey(), np.empty(len(self), np.uint64)
        keys[survey.order] = survey.keys
        return keys

    def state(self, position: int) -> int:
        """A number that changes when the item's file does. It is 0 if that is gone."""
        file, rest = self._place(position)
        now = stamp(file) if file else (0, 0)
        return 0 if now[0] < 0 else hash((self._resolved(file, rest), now))

    def states(self) -> np.ndarray:
        return np.fromiter(map(self.state, range(len(self))), np.int64, len(self))

    def named(self, text: str) -> np.ndarray:
        """For each item, whether its file's name holds each word of `text`."""
        if not text.strip():
            return np.ones(len(self), bool)
        return np.fromiter(map(name_filter(text), self._names), bool, len(self))

    @cached_property
    def _names(self) -> list[str]:
        return [searchable(self.path(position)) for position in range(len(self))]

    def all_but(self, items: Iterable[str]) -> np.ndarray:
        """For each item, whether its id is not among these."""
        wanted = np.ones(len(self), bool)
        wanted[[at for at in map(self.find, items) if at is not None]] = False
        return wanted

    @property
    def is_at_hand(self) -> bool:
        """Whether the `survey` has been made, or would take no time to speak of."""
        return self._survey is not None or len(self) <= _FEW_ITEMS

    def survey(self) -> _Survey:
        with self._lock:
            if self._survey is None:
                self._survey, self._handed_out = self._surveyed(), {}
            return self._survey

    def _surveyed(self) -> _Survey:
        keys, numbers = np.empty(len(self), np.uint64), np.empty(len(self), np.int32)
        number_of: dict[str, int] = {}
        with progress.task("listing", len(self)) as advance:
            for span in spans(len(self), _AT_ONCE):
                for position in range(span.start, span.stop):
                    file, rest = self._place(position)
                    keys[position] = int(id_of(self._resolved(file, rest)), 16)
                    folder = (file or rest).rpartition(os.sep)[0]
                    numbers[position] = number_of.setdefault(folder, len(number_of))
                advance(span.stop - span.start)
        folders, order = [PurePath(folder) for folder in number_of], np.argsort(keys)
        try:
            root = PurePath(os.path.commonpath(folders))
        except ValueError:  # They are on several drives, or some were indexed from memory.
            root = None
        return _Survey(keys[order], order, folders, numbers, root)

    def _lineage(self, folder: PurePath) -> list[PurePath]:
        """The folders from just below the root down to this one."""
        root = self.survey().root
        return [*reversed(folder.parents), folder][0 if root is None else len(root.parts) or 1 :]

    def short_paths(self, positions: Iterable[int]) -> Iterator[str]:
        """The paths from the name of the root on, which stay true when the gallery is moved."""
        root = self.survey().root
        # If the root's name recurred, one such path could be the end of another.
        plain = root is not None and root.is_absolute() and root.name and not self._recurs(root)
        start = len(str(root)) - len(root.name) if root and plain else 0
        return (self.path(position)[start:] for position in positions)

    def _recurs(self, root: PurePath) -> bool:
        return any(root.name in own.parts[len(root.parts) :] for own in self.survey().folders)

    def in_folder(self, folder: str) -> np.ndarray:
        """For each item, whether it lies in the folder with this id, at any depth."""
        survey = self.survey()
        inside = [folder in map(_folder_id, self._lineage(own)) for own in survey.folders]
        return np.array(inside)[survey.folder_numbers]

    def tree(self, opened: str, shown: np.ndarray) -> list[dict[str, Any]]:
        """The rows of the tree of folders, unfolded down to one, with counts of `shown` items."""
        survey, counts = self.survey(), Counter[PurePath]()
        children: dict[PurePath | None, set[PurePath]] = defaultdict(set)
        own_counts = np.bincount(survey.folder_numbers[shown], minlength=len(survey.folders))
        for folder, count in zip(survey.folders, own_counts.tolist(), strict=True):
            lineage = self._lineage(folder) if count else []
            for parent, child in zip([None, *lineage], lineage, strict=False):
                counts[child] += count
                children[parent].add(child)
        unfolded = next((self._lineage(f) for f in counts if _folder_id(f) == opened), [])

        def rows(parent: PurePath | None, depth: int) -> Iterable[dict[str, Any]]:
            for folder in sorted(children[parent], key=lambda folder: natural_key(folder.name)):
                yield {
                    "id": _folder_id(folder),
                    "name": printable(folder.name or str(folder)),
                    "count": counts[folder],
                    "depth": depth,
                    "unfolded": folder in unfolded if children[folder] else None,
                }
                if folder in unfolded:
                    yield from rows(folder, depth + 1)

        return list(rows(None, 0))


def searchable(path: str) -> str:
    """A file's name, as a `name_filter` takes it."""
    return clean_name(path.rpartition(os.sep)[2]).casefold()


def name_filter(text: str) -> Callable[[str], bool]:
    """Tells whether a name holds each word of `text`, in upper or lower case.

    >>> name_filter("jpg CAFÉ")(searchable("Café 2.JPG"))
    True
    """
    words = clean_name(text).casefold().split()
    return lambda name: all(word in name for word in words)


def _folder_id(folder: PurePath) -> str:
    return id_of(str(folder))


def card_of(item: str, path: str) -> dict[str, Any]:
    name, folder = PurePath(path).name or path, PurePath(path).parent.name
    return {
        "id": item,
        "name": printable(name),
        "folder": printable(folder),
        "path": printable(path),
    }
