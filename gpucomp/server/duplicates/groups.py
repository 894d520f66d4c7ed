"""Groups of copies as they stand after the user's decisions and moves."""

from __future__ import annotations

import os
from collections.abc import Container, Iterable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpucomp.execution import Resources
from gpucomp.io.files import stamp
from gpucomp.server.inventory import Inventory, id_of
from gpucomp.server.refusals import Missing
from gpucomp.similarity.copies import Duplicates, Member
from gpucomp.similarity.copies.archive import Archive
from gpucomp.similarity.copies.finding import CopySearch
from gpucomp.similarity.copies.results import EDITED, KEEP, Location
from gpucomp.similarity.copies.spare.decisions import Decisions
from gpucomp.similarity.index.stale import DELETED

#: The states of a copy, besides its relation to the keeper.
MOVED, GONE, DISTINCT, CHANGED = "moved", "gone", "distinct", "changed"


class Copy(NamedTuple):
    """A member of a group.

    Attributes:
        name: Its `Inventory.full_name`, at `position`.
        state: `member.relation` while it waits for a decision, or else `MOVED`, `GONE` or
            `DISTINCT`; or `CHANGED` if it or its keeper has been edited since they were compared.
            A keeper that has gone stays the keeper, so that its copies stay too.
        transform: From the keeper to it, if that is known and they are not identical.
        stamp: Its file's size and time when it was found.
    """

    id: str
    name: str
    position: int
    member: Member
    state: str
    transform: np.ndarray | None
    stamp: tuple[int, int]

    @property
    def has_changed(self) -> bool:
        return self.stamp[0] >= 0 and stamp(self.name) not in (self.stamp, DELETED)


class Group(NamedTuple):
    """`members` are in the order in which they were found, whichever is the keeper now."""

    members: list[Copy]

    @property
    def id(self) -> str:
        return self.members[0].id

    @property
    def keeper(self) -> Copy:
        return next(copy for copy in self.members if copy.state == KEEP)

    def those(self, states: Container[str]) -> list[Copy]:
        return [copy for copy in self.members if copy.state in states]

    def space(self, states: Container[str]) -> int:
        return sum(copy.member.bytes for copy in self.those(states))

    def member(self, item: str) -> Copy:
        for copy in self.members:
            if copy.id == item:
                return copy
        raise Missing("this item is not in the group")


class Groups:
    """What one search for copies found. It never changes."""

    def __init__(self, found: Duplicates, resources: Resources) -> None:
        self.archive, self.inventory = found.items, Inventory(found.items.items)
        self._resources, self._wishes = resources, found.wishes
        self._found = [
            list(map(self._copy, members, places))
            for members, places in zip(found.groups, found.places, strict=True)
        ]
        self._numbers = {copy.id: at for at, group in enumerate(self._found) for copy in group}
        self._against = lru_cache(None)(self._compared)

    def _copy(self, member: Member, place: Location) -> Copy:
        name, known = self.inventory.full_name(place.position), stamp(place.file or "")
        return Copy(
            id_of(name), name, place.position, member, member.relation, place.transform, known
        )

    def __contains__(self, item: str) -> bool:
        return item in self._numbers

    def number_of(self, item: str) -> int:
        """The group of any of its members."""
        if item not in self._numbers:
            raise Missing("this item is in no group of copies now")
        return self._numbers[item]

    def position(self, item: str) -> int:
        return Group(self._found[self.number_of(item)]).member(item).position

    def decided(self, decisions: Decisions, moved: Container[str]) -> list[Group]:
        """Every group, given the ids of the items that have been `moved`."""
        rejected = {name for name, _ in decisions.not_duplicates}

        def group(number: int, found: list[Copy]) -> Group:
            here = [copy for copy in found if copy.id not in moved] or found[:1]
            keeper = next((copy for copy in here if copy.name in decisions.keepers), here[0])
            if keeper is not found[0]:
                found = self._against(number, keeper.id, frozenset(copy.id for copy in here))

            def state(copy: Copy) -> str:
                if copy.id == keeper.id:
                    return KEEP
                if copy.id in moved:
                    return MOVED
                if self.archive.file(copy.position) and not os.path.lexists(copy.name):
                    return GONE
                reversed_ = (keeper.name, copy.name) in decisions.not_duplicates
                if copy.name in rejected or reversed_:
                    return DISTINCT
                return CHANGED if copy.has_changed or keeper.has_changed else copy.member.relation

            return Group([copy._replace(state=state(copy)) for copy in found])

        return [group(number, found) for number, found in enumerate(self._found)]

    def _compared(self, number: int, keeper: str, here: frozenset[str]) -> list[Copy]:
        """A group's members against another keeper. No relation is inferred: each is verified."""
        members = self._found[number]
        kept = [copy for copy in members if copy.id == keeper]
        others = [copy for copy in members if copy.id in here and copy.id != keeper]
        linked = {}
        if others:
            others.sort(key=lambda copy: copy.position)
            job = CopySearch(
                self._archive_of(others), self._archive_of(kept), self._wishes, within=False
            )
            found = job.run(self._resources)
            for rows, places in zip(found.groups, found.places, strict=True):
                for member, place in zip(rows[1:], places[1:], strict=True):
                    linked[others[place.position].id] = member, place.transform

        def against(copy: Copy) -> Copy:
            unverified = copy.member._replace(
                relation=EDITED, edit="" if copy.id == keeper else "not matched with this keeper"
            )
            member, transform = linked.get(copy.id, (unverified, None))
            return copy._replace(member=member, transform=transform)

        return list(map(against, members))

    def _archive_of(self, copies: Iterable[Copy]) -> Archive:
        wanted = np.zeros(len(self.archive), bool)
        wanted[[copy.position for copy in copies]] = True
        return replace(self.archive.only(wanted.tolist()), indexed=None, rows=None)
