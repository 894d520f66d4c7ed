"""`gpucomp.duplicates`."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from gpucomp.errors import InputError
from gpucomp.execution import Checkpoint, Resources, Runtime
from gpucomp.io.files import PathLike
from gpucomp.io.items import Items, Reading
from gpucomp.io.outputs import Guard
from gpucomp.similarity.copies import edits, grouping, reading
from gpucomp.similarity.copies.archive import Archive, Recent
from gpucomp.similarity.copies.journal import entry_of
from gpucomp.similarity.copies.links import Side
from gpucomp.similarity.copies.results import (
    EDITED,
    IDENTICAL,
    KEEP,
    RELATIONS,
    SAME,
    Duplicates,
    Member,
    Place,
)
from gpucomp.similarity.copies.searching import Linker
from gpucomp.similarity.copies.traits import Traits

_RECENT_SHARE = 0.3  # Of the memory budget.


def duplicates(
    items: Items,
    against: Items | None = None,
    *,
    output: PathLike | None = None,
    overwrite: bool = False,
    exclude: tuple[str, ...] = (),
    strict: bool = False,
    device: str = "auto",
    threads: int | None = None,
    memory: int | str | None = None,
    client: Any = None,
) -> Duplicates:
    """Group the copies among `items`, each group with one to keep.

    Args:
        items: Pictures and any other files, a stack, or an index.
        against: Look only for copies of this reference's items, which are then the ones to keep.
        output: A file to `save` the table to. Finished tiles are kept beside it, so that the same
            call goes on from there after an interruption.

    >>> from gpucomp.io.samples import photograph
    >>> cat = photograph("chelsea")
    >>> for member in duplicates([cat[:, ::-1][:180], cat, photograph("coffee"), cat]):
    ...     print(member.item, member.relation, member.edit or "-")
    [1] keep -
    [3] identical -
    [0] edited cropped to 60%, mirrored
    """
    job = Job.of(items, against, Reading(strict=strict, exclude=exclude))
    return job.run(Resources(device, threads, memory, client), job.guard(overwrite).table(output))


@dataclass(frozen=True)
class Job:
    """The items of a search for copies, found but not yet read."""

    items: Archive
    reference: Archive | None

    @classmethod
    def of(cls, items: Items, against: Items | None, how: Reading = Reading()) -> Job:
        """A file of the reference that lies among the items is not a copy of itself."""
        found = Archive.of(items, how)
        if against is None:
            return cls(found, None)
        reference, entry = Archive.of(against, how), entry_of()
        taken = {entry(path) for path in reference.files() if path}
        found = found.only([not (path and entry(path) in taken) for path in found.files()])
        if not len(found):
            raise InputError("every item is a file of the reference itself; leave out `against`")
        return cls(found, reference)

    def archives(self) -> list[Archive]:
        return [self.items] if self.reference is None else [self.items, self.reference]

    def guard(self, overwrite: bool) -> Guard:
        return Guard(chain.from_iterable(map(Archive.protected, self.archives())), overwrite)

    def run(self, resources: Resources, output: PathLike | None = None) -> Duplicates:
        identity = (archive.items.fingerprint() for archive in self.archives())
        resumable = (
            nullcontext()
            if output is None
            else Checkpoint.beside(output, "copies", *identity, tuning=resources.tuning)
        )
        with resumable as checkpoint, Runtime.open(resources, work=0) as runtime:
            room = _RECENT_SHARE * runtime.host_memory / len(self.archives())
            archives = [replace(archive, recent=Recent(room)) for archive in self.archives()]
            grouped = _Grouping(archives, runtime, checkpoint)
            groups = list(grouped.groups())
            for archive in archives:
                archive.recent.clear()
            members = [[member for member, _ in group] for group in groups]
            places = [[place for _, place in group] for group in groups]
            result = Duplicates(members, places, self.items, self.reference, grouped.searched)
            if output is not None:
                result.save(output)
        return result


class _Grouping:
    """Copies come from the first of the `archives`, and the items to keep from the last."""

    def __init__(
        self, archives: list[Archive], runtime: Runtime, checkpoint: Checkpoint | None
    ) -> None:
        self.items, self.kept = archives[0], archives[-1]
        self.traits: dict[Archive, Callable[[int], Traits]] = {a: cache(a.traits) for a in archives}
        hashes = reading.contents(archives, runtime)
        firsts = [_firsts(*pair) for pair in zip(archives, hashes, strict=True)]
        #: For each item that is not the first with its bytes, that first.
        self.twins = {at: firsts[0][key] for at, key in hashes[0].items() if firsts[0][key] != at}
        self.identical: dict[int, int] = self.twins
        if self.kept is not self.items:
            self.identical = {
                at: firsts[1][key] for at, key in hashes[0].items() if key in firsts[1]
            }
        wanted = np.ones(len(self.items), bool)
        wanted[[*self.twins, *self.identical]] = False
        asked = np.flatnonzero(wanted & self.items.are_pictures)
        self.sources: dict[int, int] = {}
        if self.kept is self.items:
            found = reading.described(self.items, wanted, runtime, checkpoint)
            side = Side(self.items, found.values)
            matcher = reading.matcher(self.items, found, runtime)
            self.linker = Linker((side, side), matcher, runtime, checkpoint)
            twins = Counter(self.twins.values())
            self.keeps, self.sources = grouping.within(
                self.linker, asked, twins, self.traits[self.items]
            )
        else:
            everything = np.full(len(self.kept), len(asked) > 0)
            known = reading.described(self.kept, everything, runtime, checkpoint)
            matcher = reading.matcher(self.kept, known, runtime)
            found = reading.described(self.items, wanted, runtime, checkpoint, as_queries=True)
            sides = Side(self.items, found.values), Side(self.kept, known.values)
            self.linker = Linker(sides, matcher, runtime, checkpoint)
            self.keeps = grouping.against(self.linker, asked)
        # An unreadable file was still searched for by its bytes, if it turned out to have a twin.
        self.searched = len(self.items) - len(found.skipped.difference(self.twins.values()))

    def groups(self) -> Iterator[list[tuple[Member, Place]]]:
        members = defaultdict(list)
        for item in sorted({*self.keeps, *self.twins, *self.identical}):
            keep = self.keeps.get(self.twins.get(item, item), self.identical.get(item))
            if keep is not None:
                members[keep].append(item)
        order = sorted(members, key=lambda keep: (-len(members[keep]), keep))
        numbers = {keep: number for number, keep in enumerate(order, 1)}
        for keep, number in numbers.items():
            rows = [self._copy(number, item, keep) for item in members[keep]]
            rows.sort(key=lambda row: RELATIONS.index(row[0].relation))
            edit = ""
            if (source := self.sources.get(keep)) in numbers:
                edit = f"from group {numbers[source]}: {self._copy(0, keep, source)[0].edit}"
            yield [self._row(number, Place(self.kept, keep), KEEP, 1.0, edit), *rows]

    def _copy(self, number: int, item: int, keep: int) -> tuple[Member, Place]:
        if self.identical.get(item) == keep:
            return self._row(number, Place(self.items, item), IDENTICAL, 1.0, "")
        link = self.linker.link(self.twins.get(item, item), keep)
        assert link is not None
        link = link.inverse()
        edit = edits.in_words(link, self.traits[self.kept](keep), self.traits[self.items](item))
        relation = SAME if link.same and link.source <= 0 else EDITED
        place = Place(self.items, item, link.transform)
        return self._row(number, place, relation, round(edits.shared(link), 2), edit)

    def _row(
        self, number: int, place: Place, relation: str, shared: float, edit: str
    ) -> tuple[Member, Place]:
        archive, position, _ = place
        name, traits = archive.items.names[position], self.traits[archive](position)
        size = traits.width or None, traits.height or None, traits.bytes
        return Member(number, name, relation, shared, edit, *size), place


def _firsts(archive: Archive, hashes: dict[int, str]) -> dict[str, int]:
    """The one to keep of each set of identical items: a real file, and then the shortest name."""

    def plainness(position: int) -> tuple[bool, int]:
        path = archive.file(position)
        if path is None:
            return False, 0
        return Path(path).is_symlink() or not Path(path).exists(), len(Path(path).name)

    sets = defaultdict(list)
    for position, key in hashes.items():
        sets[key].append(position)
    return {key: own[0] if len(own) == 1 else min(own, key=plainness) for key, own in sets.items()}
