"""Groups of copies."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.io.files import PathLike
from gpucomp.io.results import Result
from gpucomp.io.tables import Table
from gpucomp.similarity.copies import moving
from gpucomp.similarity.copies.archive import Archive

KEEP, IDENTICAL, SAME, EDITED = RELATIONS = "keep", "identical", "same", "edited"


class Member(NamedTuple):
    """A row of the table.

    Attributes:
        group: From 1.
        relation: `keep`, or how it stands to its group's keep: `identical`, `same` or `edited`.
        shared: The share of the keep that it shows unchanged, from 0 to 1.
        width, height: 0 for a file that is no picture.
    """

    group: int
    item: str
    relation: str
    shared: float
    edit: str
    width: int
    height: int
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
    """

    groups: list[list[Member]]
    places: list[list[Place]] = field(repr=False)
    items: Archive = field(repr=False)
    reference: Archive | None = field(repr=False)

    def __iter__(self) -> Iterator[Member]:
        return (member for group in self.groups for member in group)

    def table(self) -> Table:
        return Table(Member._fields, self, paths=("item",))

    def summary(self) -> str:
        """One sentence with the counts."""
        counts = Counter(member.relation for member in self)
        spare = sum(member.bytes for member in self if member.relation in (IDENTICAL, SAME))
        if not self.groups:
            return f"no copies among {len(self.items):,} item{'s' * (len(self.items) != 1)}"
        found = ", ".join(f"{counts[relation]:,} {relation}" for relation in RELATIONS[1:])
        return (
            f"{len(self.groups):,} group{'s' * (len(self.groups) > 1)} among {len(self.items):,} "
            f"items: {found}; {spare / 1e6:,.1f} MB in identical and same copies"
        )

    def move_to(self, folder: PathLike, groups: Iterable[int] | None = None) -> moving.Moves:
        """Move the `identical` and `same` copies of these groups or of all, with their sidecars."""
        pairs = [
            (place.file, self.places[number - 1][0].file)
            for number in (range(1, len(self.groups) + 1) if groups is None else groups)
            for member, place in zip(self.groups[number - 1], self.places[number - 1], strict=True)
            if member.relation in (IDENTICAL, SAME)
        ]
        files = [(copy, keep) for copy, keep in pairs if copy and keep]
        if len(files) < len(pairs):
            raise InputError("only files can be moved, and only when the one to keep is a file too")
        reference = self.reference
        return moving.move(
            files,
            folder,
            self.items.roots,
            [*filter(None, reference.files()), *reference.roots] if reference else (),
        )
