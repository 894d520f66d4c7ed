"""The user's say in which copy is kept, and in what may be moved."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from gpucomp.errors import InputError
from gpucomp.io.files import PathLike, real
from gpucomp.similarity.copies.spare.decisions import DecisionFile

log = logging.getLogger(__name__)

Folders: TypeAlias = PathLike | Iterable[PathLike]


@dataclass(frozen=True)
class Wishes:
    """Files are known by their real paths.

    Attributes:
        prefer: The folders whose copy is kept, among equally good ones. The first comes first.
        protect: The folders that nothing is moved from.
        keepers, not_duplicates: As in `Decisions`.
    """

    prefer: tuple[Path, ...] = ()
    protect: tuple[Path, ...] = ()
    keepers: frozenset[str] = frozenset()
    not_duplicates: frozenset[tuple[str, str]] = frozenset()

    @classmethod
    def of(cls, prefer: Folders = (), protect: Folders = ()) -> Wishes:
        return cls(_folders(prefer, "prefer"), _folders(protect, "protect"))

    def fingerprint(self) -> str:
        """The wishes decide which pairs are compared, so a checkpoint holds only for the same."""
        return repr((self.prefer, self.protect, sorted(self.keepers), sorted(self.not_duplicates)))

    def with_reviews(self, galleries: Iterable[str], review: PathLike | None = None) -> Wishes:
        """Add what was decided in the page of any of these galleries, or in the folder `review`."""
        files = [DecisionFile(folder) for folder in _folders(review or (), "review")]
        if files and not files[0].path.is_file():
            raise InputError(f"{review}: the page has saved no decisions in this folder")
        beside = (f"{gallery}.review" for gallery in galleries)
        files += map(DecisionFile, filter(os.path.isdir, beside))
        wishes = self
        for file in {file.path: file for file in files}.values():
            decided = file.read()
            if decided.keepers or decided.not_duplicates:
                log.info("following the keepers and marks in %s", file.path.parent)
            wishes = replace(
                wishes,
                keepers=wishes.keepers | decided.keepers,
                not_duplicates=wishes.not_duplicates | decided.not_duplicates,
            )
        return wishes


def _folders(given: Folders, option: str) -> tuple[Path, ...]:
    """A misspelt folder would protect nothing, so each must exist."""
    folders = [given] if isinstance(given, str | os.PathLike) else list(given)
    for folder in folders:
        if not Path(folder).is_dir():
            raise InputError(f"{folder}: no such folder, though `{option}` names it")
    return tuple(map(real, folders))
