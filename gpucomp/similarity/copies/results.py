"""Groups of copies."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.io.files import PathLike
from gpucomp.io.tables import Table
from gpucomp.io.tables.results import Result
from gpucomp.similarity.copies import moving
from gpucomp.similarity.copies.archive import Archive

KEEP, IDENTICAL, SAME, EDITED = RELATIONS = "keep", "identical", "same", "edited"


class Member(NamedTuple):
    """A row of the table.

    Attributes:
        group: From 1.
        relation: `keep`, or how it stands to its group's keep: `identical`, `same` or `edited`.
        shared: The share of the keep that it shows unchanged, from 0 to 1.
        width, height: None for a file that is no picture.
    """

    group: int
    item: str
    relation: str
    shared: float
    edit: str
    width: int | None
    height: int | None
    bytes: int


class Place(NamedTuple):
    """Where a member comes from, and the `Link.transform` from its keep, unless identical."""

    archive: Archive
    position: int
    transform: np.ndarray | None = None

    @property
    def file(self) -> str | None:
        return self.archive.file(self.position)


@dataclass(frozen=True)
class Duplicates(Result):
    """Groups of copies, the largest first. Iterating gives one `Member` after another.

    Attributes:
        groups: Each starts with its `keep`.
        places: For each member of each group, its `Place`.
        searched: The number of items, less those that were skipped.
    """

    groups: list[list[Member]]
    places: list[list[Place]] = field(repr=False)
    items: Archive = field(repr=False)
    reference: Archive | None = field(repr=False)
    searched: int

    def __iter__(self) -> Iterator[Member]:
        return (member for group in self.groups for member in group)

    def table(self) -> Table:
        return Table(Member._fields, self, paths=("item",))

    def summary(self) -> str:
        """One sentence with the counts."""
        counts = Counter(member.relation for member in self)
        spare = sum(member.bytes for member in self if member.relation in (IDENTICAL, SAME))
        among = f"among {self.searched:,} item{'s' * (self.searched != 1)}"
        if not self.groups:
            return f"no copies {among}"
        found = ", ".join(f"{counts[relation]:,} {relation}" for relation in RELATIONS[1:])
        return (
            f"{len(self.groups):,} group{'s' * (len(self.groups) > 1)} {among}: {found}; "
            f"{spare / 1e6:,.1f} MB in identical and same copies"
        )

    def move_to(self, folder: PathLike, groups: Iterable[int] | None = None) -> moving.Moves:
        """Move the `identical` and `same` copies of these groups or of all, with their sidecars."""
        numbers = range(1, len(self.groups) + 1)
        chosen = set(numbers if groups is None else groups)
        if unknown := chosen.difference(numbers):
            raise InputError(f"`groups` are numbered from 1 to {len(numbers)}, not {unknown.pop()}")
        pairs = [
            (place.file, places[0].file)
            for members, places in zip(self.groups, self.places, strict=True)
            for member, place in zip(members, places, strict=True)
            if member.group in chosen and member.relation in (IDENTICAL, SAME)
        ]
        reference = self.reference
        check_move(folder, self.items, reference)
        files = [(copy, keep) for copy, keep in pairs if copy and keep]
        staying = [*filter(None, reference.files()), *reference.roots] if reference else ()
        return moving.move(files, folder, self.items.roots, staying)


def check_move(folder: PathLike, items: Archive, reference: Archive | None) -> None:
    """Refuse items that are no files, and a folder that cannot take their copies."""
    if not all(archive.roots for archive in (items, reference) if archive):
        raise InputError("only files can be moved, and only when the one to keep is a file too")
    moving.check_folder(folder, items.roots, reference.roots if reference else ())
