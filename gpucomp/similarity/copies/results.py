"""Groups of copies."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.io.files import PathLike
from gpucomp.io.tables import Table
from gpucomp.io.tables.results import Result
from gpucomp.similarity.copies.archive import Archive
from gpucomp.similarity.copies.moving.aside import Moves, check_folder
from gpucomp.similarity.copies.moving.journal import entry_of
from gpucomp.similarity.copies.moving.mover import move
from gpucomp.similarity.copies.spare.units import Units
from gpucomp.similarity.copies.spare.wishes import Wishes

RELATIONS = "keep", "identical", "same", "stays", "edited"
KEEP, IDENTICAL, SAME, STAYS, EDITED = RELATIONS
#: The relations of the copies whose deletion loses nothing.
SPARE = IDENTICAL, SAME


class Member(NamedTuple):
    """A row of the table.

    Attributes:
        group: From 1.
        relation: `keep`, or how it stands to its group's keep: `identical` or `same` if it is
            spare, `stays` if it looks the same but is not spare, or `edited`.
        edit: What was done to it, and why it stays, as in "resized to 50%, but has the only date".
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


class Location(NamedTuple):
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
        places: For each member of each group, its `Location`.
        searched: The number of items, less those that were skipped.
    """

    groups: list[list[Member]]
    places: list[list[Location]] = field(repr=False)
    items: Archive = field(repr=False)
    reference: Archive | None = field(repr=False)
    searched: int
    wishes: Wishes = field(default=Wishes(), repr=False)

    def __iter__(self) -> Iterator[Member]:
        return (member for group in self.groups for member in group)

    def table(self) -> Table:
        return Table(Member._fields, self, paths=("item",))

    def table_after(self, moves: Moves) -> Table:
        """The table, with where each member went and what went with it, or why it did not go."""
        done, refused, entry = dict(moves.done), dict(moves.skipped), entry_of()
        units = Units()

        def outcome(place: Location) -> tuple[Any, ...]:
            source = entry(place.file or "")
            target = done.get(source)
            parts = units.companions(target) if target else []
            return (
                target,
                [part for part in parts if part in targets],
                refused.get(place.file or ""),
            )

        targets, places = set(done.values()), chain.from_iterable(self.places)
        rows = ((*member, *outcome(place)) for member, place in zip(self, places, strict=True))
        return Table((*Member._fields, "moved_to", "moved_with", "refused"), rows)

    def summary(self) -> str:
        """One sentence with the counts."""
        counts = Counter(member.relation for member in self)
        spare = sum(member.bytes for member in self if member.relation in SPARE)
        among = f"among {self.searched:,} item{'s' * (self.searched != 1)}"
        if not self.groups:
            return f"no copies {among}"
        found = ", ".join(f"{counts[relation]:,} {relation}" for relation in (*SPARE, EDITED))
        if staying := counts[STAYS]:
            found += f", {staying:,} that look{'s' * (staying == 1)} the same but must stay"
        return (
            f"{len(self.groups):,} group{'s' * (len(self.groups) > 1)} {among}: {found}; "
            f"{spare / 1e6:,.1f} MB in identical and same copies"
        )

    def move_to(self, folder: PathLike, groups: Iterable[int] | None = None) -> Moves:
        """Move the `identical` and `same` copies of these groups or of all, with companions."""
        numbers = range(1, len(self.groups) + 1)
        chosen = set(numbers if groups is None else groups)
        if unknown := chosen.difference(numbers):
            raise InputError(f"`groups` are numbered from 1 to {len(numbers)}, not {unknown.pop()}")
        pairs = [
            (place.file, places[0].file)
            for members, places in zip(self.groups, self.places, strict=True)
            for member, place in zip(members, places, strict=True)
            if member.group in chosen and member.relation in SPARE
        ]
        files = [(copy, keep) for copy, keep in pairs if copy and keep]
        return move_pairs(files, folder, self.items, self.reference, self.wishes)


def move_pairs(
    pairs: Sequence[tuple[str, str]],
    folder: PathLike,
    items: Archive,
    reference: Archive | None,
    wishes: Wishes,
    keeps: Sequence[str] = (),
) -> Moves:
    """Move the first of each pair, but no file of the reference and none of these `keeps`."""
    check_move(folder, items, reference)
    staying = [*filter(None, reference.files()), *reference.roots] if reference else ()
    return move(pairs, folder, items.roots, [*staying, *keeps], wishes=wishes)


def check_move(folder: PathLike, items: Archive, reference: Archive | None) -> None:
    """Refuse items that are no files, and a folder that cannot take their copies."""
    if not all(archive.roots for archive in (items, reference) if archive):
        raise InputError("only files can be moved, and only when the one to keep is a file too")
    check_folder(folder, items.roots, reference.roots if reference else ())
