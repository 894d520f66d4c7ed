"""The Duplicates screen: the groups, the user's decisions about them, and the moves."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from gpucomp.execution import progress
from gpucomp.io.files import stamp
from gpucomp.io.items import Reading
from gpucomp.reports import alignment
from gpucomp.reports.page import encoded
from gpucomp.reports.previews import printable
from gpucomp.server.duplicates.groups import CHANGED, DISTINCT, MOVED, Copy, Group, Groups
from gpucomp.server.duplicates.moved import MovedCopies
from gpucomp.server.inventory import id_of, name_filter, searchable
from gpucomp.server.jobs import Job, Meter
from gpucomp.server.pictures import ServedItem
from gpucomp.server.refusals import Conflict, Missing, Refusal
from gpucomp.server.workspace import Workspace
from gpucomp.similarity import copies
from gpucomp.similarity.copies import finding
from gpucomp.similarity.copies.moving.journal import Move
from gpucomp.similarity.copies.results import EDITED, IDENTICAL, KEEP, SAME, SPARE, STAYS

_MOVABLE = IDENTICAL, SAME, STAYS, EDITED
#: The states of the copies that each filter lists.
FILTERS = {
    "all": (*_MOVABLE, CHANGED),
    **{state: (state,) for state in (*_MOVABLE, DISTINCT)},
}
_COMPARED_PIXELS, _DIFFERENCES_SIDE = 4_000_000, 1600
_STALE = "this was changed in another tab; nothing was done, and the page now shows how it stands"


class _Search(NamedTuple):
    """One search.

    Attributes:
        first: The groups as they stood then. They fix the order, so that no row jumps.
        seen: The `Workspace.snapshot` then.
    """

    groups: Groups
    first: list[Group]
    seen: np.ndarray


class DuplicatesScreen:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.moved = workspace, MovedCopies(workspace)
        self.finding: Job[_Search] = Job(self._find)
        self.meter: Meter | None = None
        self._put_back: dict[str, tuple[Move, object]] = {}
        self._changing, self._deciding = threading.Lock(), threading.Lock()
        self._kept = lru_cache(1)(lambda listing, groups, *state: groups.decided(*state))

    def _find(self) -> _Search:
        workspace = self.workspace
        workspace.aside.look_again()
        seen, asked = workspace.snapshot(workspace.inventory), workspace.options.reading
        job = finding.CopySearch.of(
            workspace.source, None, Reading(exclude=asked.exclude), workspace.wishes
        )
        groups = Groups(job.run(workspace.options.resources), workspace.options.resources)
        return _Search(groups, self._decided(groups), np.union1d(seen, groups.inventory.states()))

    def _decided(self, groups: Groups) -> list[Group]:
        workspace = self.workspace
        with self._deciding:  # Another keeper takes a comparison, which two tabs need not repeat.
            state = workspace.decisions.read(), workspace.aside.ids()
            return self._kept(workspace.listings, groups, *state)

    def _group(self, item: str) -> tuple[Groups, Group]:
        groups = self.finding.result().groups
        return groups, self._decided(groups)[groups.number_of(item)]

    def listed(self, relation: str, name: str, span: slice, selected: str) -> dict[str, Any]:
        """The groups that have such copies, those that would free the most space first."""
        found, states = self.finding.result(), FILTERS.get(relation, FILTERS["all"])
        every = self._decided(found.groups)
        numbers = [number for number, group in enumerate(every) if group.those(states)]
        if name:
            fits = name_filter(name)
            numbers = [
                n for n in numbers if any(fits(searchable(c.name)) for c in every[n].members)
            ]
        numbers.sort(key=lambda number: -found.first[number].space(states))
        chosen = found.groups.number_of(selected) if selected in found.groups else -1
        return {
            "total": len(numbers),
            "selected": numbers.index(chosen) if chosen in numbers else None,
            "rows": [self._row(found.groups, every[number], states) for number in numbers[span]],
        }

    def _row(self, groups: Groups, group: Group, states: Sequence[str]) -> dict[str, Any]:
        return {
            "id": group.id,
            "keeper": _card(groups, group.keeper),
            "counts": Counter(copy.state for copy in group.those(states)),
            "bytes": group.space(states),
        }

    def summary(self) -> dict[str, Any]:
        """The counts. `plan` names the safe moves, so that only what a tab showed is done."""
        summary = {
            "moved": len(self.moved.moves()),
            "folder": printable(str(self.workspace.aside.folder)),
        }
        if (found := self.finding.last) is None:
            return summary
        every = self._decided(found.groups)
        return summary | {
            "groups": {
                f: sum(bool(g.those(states)) for g in every) for f, states in FILTERS.items()
            },
            "found": len(every),
            "safe": sum(len(group.those(SPARE)) for group in every),
            "safeBytes": sum(group.space(SPARE) for group in every),
            "plan": _plan(every),
            "movable": bool(found.groups.archive.roots),
            "outdated": self.workspace.has_changed_since(found.seen)
            or any(group.those((CHANGED,)) for group in every),
        }

    def group(self, item: str, shown: str, relation: str) -> dict[str, Any]:
        """A group's members, and the pair of its keeper and the copy `shown`, or a listed one."""
        groups, group = self._group(item)
        keeper = group.keeper
        others = [copy for copy in group.members if copy is not keeper]
        first = (group.those(FILTERS.get(relation, FILTERS["all"])) or others)[0]
        copy = next((other for other in others if other.id == shown), first)
        back = np.eye(3) if copy.transform is None else np.linalg.inv(copy.transform)
        return {
            "id": group.id,
            "members": [_card(groups, member) for member in group.members],
            "keeper": self._details(groups, keeper),
            "copy": self._details(groups, copy),
            "transform": (back / back[2, 2]).tolist() if _is_aligned(copy) else None,
        }

    def _details(self, groups: Groups, copy: Copy) -> dict[str, Any]:
        file = groups.archive.file(copy.position)
        if copy.state == MOVED and (move := self.workspace.aside.moves().get(copy.id)):
            file = str(self.workspace.aside.file(move))
        (path,), (size, modified) = groups.inventory.short_paths([copy.position]), stamp(file or "")
        return _card(groups, copy) | {
            "where": printable(str(PurePath(path).parent)),
            "modified": modified / 1e9 if size >= 0 else None,
            "taken": printable(groups.archive.traits(copy.position).taken[:19]),
        }

    def picture(self, item: str) -> ServedItem | None:
        """A copy that has been moved aside, or a member that the gallery has not listed."""
        found = self.finding.last
        if picture := self.moved.picture(item):
            return picture
        if found and item in found.groups:
            return ServedItem(found.groups.inventory, found.groups.position(item))
        return None

    def differences(self, item: str) -> tuple[bytes, str]:
        """A copy laid on its keeper, in red where they differ."""
        group = self._group(item)[1]
        copy = group.member(item)
        pictures = [self.picture(member.id) for member in (group.keeper, copy)]
        if not _is_aligned(copy):
            raise Missing("these two could not be aligned")
        first, second = (picture.pixels(_COMPARED_PIXELS) for picture in pictures if picture)
        transform = np.eye(3) if copy.transform is None else copy.transform
        side = min(_DIFFERENCES_SIDE, max(800, *first.shape))
        return encoded(alignment.differences(first, second, transform, side), side)

    @contextmanager
    def _change(self) -> Iterator[None]:
        """One change at a time, so that no keeper is replaced while its copies are on their way."""
        if not self._changing.acquire(timeout=2):
            raise Conflict("files are being moved; try again when that has finished")
        try:
            self.workspace.aside.look_again()
            yield
        finally:
            self._kept.cache_clear()  # It also knows which files had gone.
            self._changing.release()

    def keep(self, item: str, is_chosen: bool = True) -> dict[str, Any]:
        """Choose a keeper, or take that choice back. Gives the one that was chosen before."""
        with self._change():
            groups, group = self._group(item)
            copy, file = group.member(item), self.workspace.decisions
            is_absent = copy.state == MOVED or groups.inventory.card(copy.position)["gone"]
            if is_chosen and is_absent:
                raise Conflict(
                    f"{copy.member.item} is not in its place, so it cannot be the keeper"
                )
            with file.changing() as old:
                keepers = old.keepers - {member.name for member in group.members}
                file.save(replace(old, keepers=keepers | {copy.name} if is_chosen else keepers))
            return {"was": group.keeper.id if group.keeper.name in old.keepers else None}

    def set_distinct(self, item: str, keeper: str, distinct: bool) -> None:
        """Mark an item as no duplicate of the keeper that the tab showed, or take the mark away."""
        with self._change():
            group, file = self._group(item)[1], self.workspace.decisions
            copy, kept = group.member(item), group.keeper
            if kept.id != keeper or copy is kept or copy.state == MOVED:
                raise Conflict(_STALE)
            with file.changing() as old:
                pairs = {pair for pair in old.not_duplicates if pair[0] != copy.name}
                pairs.discard((kept.name, copy.name))
                added = {(copy.name, kept.name)} if distinct else set()
                file.save(replace(old, not_duplicates=frozenset(pairs | added)))

    def move(self, keeper: str, items: Sequence[str], reviewed: Sequence[str]) -> dict[str, Any]:
        """Move copies of one keeper. One that is not spare must be among those `reviewed`."""
        with self._change():
            groups, group = self._group(keeper)
            chosen = [group.member(item) for item in dict.fromkeys(items)]
            # A spare copy is compared with its keeper again, but any other was judged by eye.
            by_eye = [copy for copy in chosen if copy.state not in SPARE]
            if group.keeper.id != keeper or any(c.state not in FILTERS["all"] for c in chosen):
                raise Conflict(_STALE)
            for copy in (group.keeper, *by_eye) if by_eye else ():
                if stamp(copy.name) != copy.stamp:
                    raise Conflict(
                        f"{copy.member.item} has changed or gone since the copies were found, "
                        "so nothing was moved; press “Search again”"
                    )
            if any(copy.id not in reviewed or copy.state == CHANGED for copy in by_eye):
                raise Conflict(_STALE)
            return self._move(groups, [(copy, group.keeper) for copy in chosen])

    def move_safe(self, plan: str) -> dict[str, Any]:
        with self._change():
            groups = self.finding.result().groups
            every = self._decided(groups)
            if plan != _plan(every):
                raise Conflict(_STALE)
            return self._move(groups, [(c, g.keeper) for g in every for c in g.those(SPARE)])

    def _move(self, groups: Groups, pairs: list[tuple[Copy, Copy]]) -> dict[str, Any]:
        archive, aside = groups.archive, self.workspace.aside
        files = [(archive.file(a.position) or "", archive.file(b.position) or "") for a, b in pairs]
        if not archive.roots or not all(map(all, files)):
            raise Refusal("only files can be moved, and these items are rows of a stack")
        reviewed = {
            own[0] for own, (copy, _) in zip(files, pairs, strict=True) if copy.state not in SPARE
        }
        with self._metered():
            wishes = self.workspace.wishes
            moves = copies.move(files, aside.folder, archive.roots, (), reviewed, wishes)
        gone = {source for source, _ in moves.done}
        done = [copy.id for copy, _ in pairs if copy.name in gone]
        return _outcome(done, moves)

    def restore(self, items: Sequence[str] | None) -> dict[str, Any]:
        """Put back these copies, or all of this gallery's."""
        workspace = self.workspace
        with self._change():
            wanted = self.moved.files()
            if items is not None:
                units = {wanted[item].unit for item in items if item in wanted}
                wanted = {item: move for item, move in wanted.items() if move.unit in units}
            if not wanted:
                raise Conflict("these files have been put back already, or deleted")
            with self._metered():
                moves = copies.restore(workspace.aside.folder, [m.copy for m in wanted.values()])
        back = {id_of(place) for _, place in moves.done}
        done = [item for item, move in wanted.items() if item in back and move.source == move.copy]
        self._put_back |= {item: (wanted[item], _stamps(wanted[item])) for item in done}
        if None in map(workspace.inventory.find, done):
            workspace.refresh()
        return _outcome(done, moves)

    def move_again(self, items: Sequence[str]) -> dict[str, Any]:
        """Undo a `restore`, if the files and the decisions about them are as it left them."""
        workspace = self.workspace
        with self._change():
            if not items or not self._put_back.keys() >= set(items):
                raise Conflict("the server was restarted since; move them from their groups")
            decisions, wanted = workspace.decisions.read(), []
            staying = decisions.keepers | {name for name, _ in decisions.not_duplicates}
            for move, stamps in (self._put_back[item] for item in items):
                if _stamps(move) != stamps or move.copy in staying:
                    raise Conflict(f"{move.copy} or its keeper has changed, so nothing was moved")
                wanted.append(move)
            files = [(move.copy, move.keep) for move in wanted]
            roots = sorted({move.root.path for move in wanted if move.root})
            with self._metered():
                folder, reviewed = workspace.aside.folder, dict(files)
                moves = copies.move(files, folder, roots, (), reviewed, workspace.wishes)
        gone = {id_of(source) for source, _ in moves.done}
        return _outcome([item for item in items if item in gone], moves)

    @contextmanager
    def _metered(self) -> Iterator[None]:
        self.meter = Meter()
        try:
            with self.workspace.aside.held(), progress.shown(self.meter):
                yield
        finally:
            self.meter = None
            self.workspace.tell_listeners()


def _stamps(move: Move) -> tuple[tuple[int, int], ...]:
    return stamp(move.copy), stamp(move.keep)


def _card(groups: Groups, copy: Copy) -> dict[str, Any]:
    member, card = copy.member, groups.inventory.card(copy.position)
    if copy.has_changed and copy.state != MOVED:  # What was measured no longer holds.
        member = member._replace(width=None, height=None, bytes=stamp(copy.name)[0])
    return card | {
        "gone": card["gone"] and copy.state != MOVED,
        "state": copy.state,
        "edit": "" if copy.state in (KEEP, CHANGED) else member.edit,
        "width": member.width or 0,
        "height": member.height or 0,
        "bytes": member.bytes,
        **({} if groups.archive.are_pictures[copy.position] else {"text": card["name"]}),
    }


def _is_aligned(copy: Copy) -> bool:
    is_known = copy.transform is not None or copy.member.relation in (IDENTICAL, STAYS)
    return is_known and bool(copy.member.width) and copy.state != CHANGED


def _plan(groups: list[Group]) -> str:
    return id_of(repr([(g.keeper.id, [copy.id for copy in g.those(SPARE)]) for g in groups]))


def _outcome(done: list[str], moves: copies.Moves) -> dict[str, Any]:
    left = [{"path": printable(path), "reason": printable(why)} for path, why in moves.skipped]
    return {"done": done, "left": left}
