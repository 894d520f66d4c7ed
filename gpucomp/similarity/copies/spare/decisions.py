"""What the user has decided, in one file that every tab and every later visit shares."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from gpucomp.errors import InputError
from gpucomp.io.files import PathLike, real, replacing, sole_writer, stamp
from gpucomp.io.outputs import Guard

_FORMAT, _VERSION = "gpucomp decisions", 1
_WAIT_SECONDS = 10


@dataclass(frozen=True, eq=False)
class Decisions:
    """Items are known by their `Inventory.full_name`.

    Attributes:
        keepers: The items that were chosen over the rest of their groups.
        not_duplicates: Pairs of a supposed copy and the keeper that it is not a copy of.
        labels: The labels that were corrected or confirmed.
        given: The file of labels that those correct, if they are not the gallery's own.
        tables: The hashes of the last tables of labels, by which an edited one is noticed.
        unlabelled: The folders whose names are no labels.
        contents: The size and hash of each file in `labels`, by which it is known once it moves.
    """

    keepers: frozenset[str] = frozenset()
    not_duplicates: frozenset[tuple[str, str]] = frozenset()
    labels: Mapping[str, str] = field(default_factory=dict)
    given: str | None = None
    tables: tuple[str, ...] = ()
    unlabelled: tuple[str, ...] = ()
    contents: Mapping[str, str] = field(default_factory=dict)


class DecisionFile:
    """Its paths are relative, so that a gallery and its decisions can be moved together."""

    def __init__(self, folder: PathLike) -> None:
        self.path = real(folder) / "decisions.json"
        self._kept, self._lock = (stamp(""), Decisions()), threading.Lock()

    def read(self) -> Decisions:
        """The same object for as long as nothing changes."""
        if (now := stamp(self.path)) != (kept := self._kept)[0]:
            kept = self._kept = now, self._loaded()
        return kept[1]

    @contextmanager
    def changing(self) -> Iterator[Decisions]:
        """Give the latest decisions, and keep other tabs and servers waiting until the `save`."""
        try:
            Guard().claim(self.path, "decisions", [".json"], earlier=lambda _: bool(self._loaded()))
        except InputError as error:
            raise InputError(f"{error}; `review` chooses another folder") from error
        with self._lock, sole_writer(self.path, _WAIT_SECONDS):
            yield self._loaded()

    def save(self, decisions: Decisions) -> None:
        stored = self._stored
        document = {
            "format": _FORMAT,
            "version": _VERSION,
            "keepers": sorted(map(stored, decisions.keepers)),
            "not_duplicates": sorted([stored(a), stored(b)] for a, b in decisions.not_duplicates),
            "labels": {stored(name): label for name, label in decisions.labels.items()},
            "given": decisions.given and stored(decisions.given),
            "tables": decisions.tables,
            "unlabelled": list(map(stored, decisions.unlabelled)),
            "contents": {stored(name): own for name, own in decisions.contents.items()},
        }
        with replacing(self.path) as partial:
            partial.write_text(json.dumps(document, indent=1) + "\n", "ascii")
        self._kept = stamp(self.path), decisions

    def _stored(self, name: str) -> str:
        """A relative path starts with `./`. Any other name stands as it is."""
        if Path(name).anchor != self.path.anchor:
            return name
        return f"./{Path(os.path.relpath(name, self.path.parent)).as_posix()}"

    def _named(self, stored: str) -> str:
        return os.path.normpath(self.path.parent / stored) if stored.startswith("./") else stored

    def _loaded(self) -> Decisions:
        named = self._named
        try:
            document = json.loads(self.path.read_bytes())
            if document["format"] == _FORMAT and document["version"] == _VERSION:
                return Decisions(
                    frozenset(map(named, document["keepers"])),
                    frozenset((named(a), named(b)) for a, b in document["not_duplicates"]),
                    {named(name): str(label) for name, label in document["labels"].items()},
                    document["given"] and named(document["given"]),
                    tuple(document["tables"]),
                    tuple(map(named, document.get("unlabelled", ()))),
                    {named(name): str(own) for name, own in document.get("contents", {}).items()},
                )
            is_newer = document["format"] == _FORMAT
        except (FileNotFoundError, NotADirectoryError):
            return Decisions()
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            is_newer = False
        if is_newer:
            raise InputError(f"{self.path}: written by a newer gpucomp; upgrade to use it")
        raise InputError(f"{self.path}: damaged, or not gpucomp's decisions; mend or rename it")
