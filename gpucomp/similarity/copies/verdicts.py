"""The course of a search for copies, from the items to the rows of each group."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path

import numpy as np

from gpucomp.errors import DamagedError, InputError
from gpucomp.execution import Checkpoint, Runtime
from gpucomp.execution.mapped import Mapped
from gpucomp.io.images import raw
from gpucomp.similarity.copies import edits, grouping, reading
from gpucomp.similarity.copies.archive import Archive
from gpucomp.similarity.copies.keeps import KeepChooser, Verdict, leaving, sameness_of, standing
from gpucomp.similarity.copies.links import Link, Side
from gpucomp.similarity.copies.results import (
    EDITED,
    IDENTICAL,
    KEEP,
    RELATIONS,
    SAME,
    STAYS,
    Location,
    Member,
)
from gpucomp.similarity.copies.searching import Linker
from gpucomp.similarity.copies.spare.rule import Held, Judge
from gpucomp.similarity.copies.spare.wishes import Wishes
from gpucomp.similarity.copies.traits import Traits

log = logging.getLogger(__name__)

_EDIT = "is edited"  # Why a copy stays that was never put to the rule.
_MOST_TWINS_TRIED = 16  # Of a reference's identical files, for one that has the copy's companions.


class _Files:
    """An archive, with what is known of its files.

    Attributes:
        identical: The items that have each hash, in their order.
        twins: For each item that is not the first with its bytes, that first.
    """

    def __init__(self, archive: Archive, hashes: dict[int, str]) -> None:
        self.archive, self.hashes, self.file = archive, hashes, archive.file
        self.identical = defaultdict(list)
        for item, key in hashes.items():
            self.identical[key].append(item)
        self.twins = {twin: first for first, *rest in self.identical.values() for twin in rest}
        self.traits: Callable[[int], Traits] = cache(archive.traits)

    def first(self, item: int) -> int:
        return self.twins.get(item, item)

    def forget_damaged(self, unreadable: set[int]) -> set[int]:
        """A damaged picture is never the keep, not even of its own twins. Return those items."""
        damaged = set()
        for item in sorted(unreadable & self.hashes.keys()):
            try:
                if not raw.is_raw(self.file(item) or ""):  # It may only be of a new camera.
                    self.archive.items.original(item)
            except DamagedError:
                damaged.update(own := self.identical.pop(self.hashes[item], []))
                for twin in own[1:]:
                    log.warning("skipped %s: damaged", self.archive.items.names[twin])
                    del self.twins[twin]
            except InputError:
                continue
        return damaged


class Verdicts:
    """Copies come from the first of the `archives`. A second one is the reference.

    Attributes:
        searched: The number of items, less those that were skipped.
    """

    def __init__(
        self,
        archives: list[Archive],
        wishes: Wishes,
        within: bool,
        runtime: Runtime,
        checkpoint: Checkpoint | None,
    ) -> None:
        self.runtime, self.checkpoint = runtime, checkpoint
        sides = list(map(_Files, archives, reading.contents(archives, runtime)))
        self.items, self.reference = items, reference = sides[0], sides[-1]
        hashes = {side.file(at) or "": key for side in sides for at, key in side.hashes.items()}
        self.judge = Judge(wishes, archives[0].roots, hashes)
        #: The verdicts against the reference and among the items, and the links behind each.
        self.verdicts: tuple[dict[int, Verdict], dict[int, Verdict]] = {}, {}
        self.linkers: dict[_Files, Linker] = {}
        self._linked: dict[int, int] = {}  # The reference's item that each was compared with.

        wanted = np.ones(len(items.archive), bool)
        wanted[list(items.twins)] = False
        if reference is items:
            found = reading.described(items.archive, wanted, runtime, checkpoint)
        else:
            found = self._against(wanted)
        damaged = items.forget_damaged(found.skipped)
        if within:
            self._within(found, wanted & items.archive.are_pictures)
        self._hold_companions()
        # A file that is too large to read was still searched for by its bytes, if it has a twin.
        unread = found.skipped.difference(items.twins.values()) | damaged
        self.searched = len(items.archive) - len(unread)

    def _against(self, wanted: np.ndarray) -> reading.Described:
        """Judge the items against the reference, and leave `wanted` only those that stay."""
        items, reference, work = self.items, self.reference, (self.runtime, self.checkpoint)
        held = {at: key for at, key in items.hashes.items() if key in reference.identical}
        wanted[list(held)] = False
        asked = np.flatnonzero(wanted & items.archive.are_pictures)
        needed = np.full(len(reference.archive), len(asked) > 0)
        needed[[reference.identical[key][0] for key in held.values()]] = True
        known = reading.described(reference.archive, needed, *work)
        reference.forget_damaged(known.skipped)
        wanted[[items.first(at) for at, key in held.items() if key not in reference.identical]] = (
            True
        )
        found = reading.described(items.archive, wanted, *work, step="queries")
        sides = Side(items.archive, found.values), Side(reference.archive, known.values)
        self.linkers[reference] = Linker(sides, known, *work)
        originals = grouping.against(self.linkers[reference], asked)

        @cache
        def keeps_with(key: str) -> list[int]:
            own = reference.identical.get(key, [])
            return sorted(own, key=lambda at: standing(self.judge, reference.file(at)))

        for item in range(len(items.archive)):
            if (original := originals.get(items.first(item))) is not None:
                self._judge_against(
                    item, keeps_with(reference.hashes.get(original, "")) or [original], original
                )
            elif keeps := keeps_with(held.get(item, "")):
                self._judge_against(item, keeps, None)
        return found

    def _judge_against(self, item: int, keeps: list[int], linked: int | None) -> None:
        """`keeps` are identical to the item itself, or to the one that it is `linked` with."""
        items, reference, pixels, sizes = self.items, self.reference, None, (0, 0)
        if linked is not None:
            self._linked[item] = linked
            pixels = sameness_of(self.linkers[reference].link(items.first(item), linked))
            if not pixels.same:
                self.verdicts[0][item] = Verdict(keeps[0], _EDIT)
                return
            sizes = items.traits(items.first(item)).pixels, reference.traits(linked).pixels
        verdicts = []
        for keep in keeps[:_MOST_TWINS_TRIED]:
            pair = map(Held, (items.file(item), reference.file(keep)), sizes)
            verdicts.append(Verdict(keep, self.judge.why_stays(next(pair), next(pair), pixels)))
        self.verdicts[0][item] = min(verdicts, key=lambda verdict: bool(verdict.stays))

    def _within(self, found: reading.Described, wanted: np.ndarray) -> None:
        """Judge among themselves the items that the reference does not make spare."""
        items, (against, verdicts) = self.items, self.verdicts
        spare = {item for item, verdict in against.items() if not verdict.stays}
        wanted[list(spare)] = False
        if spare:
            every = found.values
            values = Mapped(lambda at: every[at] if wanted[at] else b"", range(len(wanted)))
            found = found._replace(values=values, rows=np.where(wanted, found.rows, -1))
        side = Side(items.archive, found.values)
        linker = self.linkers[items] = Linker((side, side), found, self.runtime, self.checkpoint)
        candidates = linker.candidates(np.flatnonzero(wanted))
        chooser = KeepChooser(items.archive, linker, self.judge, items.twins, items.traits)
        verdicts.update(chooser.verdicts(grouping.same_trees(linker, candidates), spare))

        def top(item: int) -> int:
            while item in verdicts:
                item = verdicts[item].keep
            return item

        heads, tops = np.arange(len(wanted)), {}
        for item in verdicts:
            keep = top(item)
            heads[items.first(item)], tops[items.first(keep)] = items.first(keep), keep
        followers = Counter(int(heads[items.first(item)]) for item in verdicts)

        def is_chosen(head: int) -> bool:
            item = tops.get(head, head)
            return self.judge.is_keeper(items.file(item)) or chooser.is_master(item)

        unmatched = {item: own for item, own in candidates.items() if item not in against}
        originals = grouping.among_edits(
            linker, unmatched, heads, followers, items.traits, is_chosen
        )
        for head, original in originals.items():
            if (item := tops.get(head, head)) not in against:
                verdicts[item] = Verdict(tops.get(original, original), _EDIT)

    def _hold_companions(self) -> None:
        """A unit moves whole or not at all, so no verdict may part it."""
        units, file = self.judge.units, self.items.file
        keeps = {file(verdict.keep) for verdict in self.verdicts[1].values()}

        def hold(reason_of: Callable[[str], str]) -> None:
            for verdicts in self.verdicts:
                for item, (keep, stays) in verdicts.items():
                    if not stays and (path := file(item)):
                        verdicts[item] = Verdict(keep, reason_of(path))

        def belongs(others: list[str]) -> str:
            return f"belongs with {Path(others[0]).name}" if others else ""

        hold(lambda path: belongs([part for part in units.going_with(path) if part in keeps]))
        going = leaving(self.judge, file, self.verdicts[0] | self.verdicts[1])
        hold(lambda path: "" if path in going else belongs(units.leaders(path)))

    def groups(self) -> Iterator[list[tuple[Member, Location]]]:
        """The reference's groups, and then those among the items. Each kind has the largest first.

        An item that heads a group is not also a member of another, unless that is a reference's.
        """
        (against, within), items = self.verdicts, self.items
        members = _by_keep(against), _by_keep(_listed(within))
        groups = [
            (side, keep, own)
            for side, by in zip((self.reference, items), members, strict=True)
            for keep, own in by.items()
        ]
        numbers = {(side, keep): number for number, (side, keep, _) in enumerate(groups, 1)}
        for number, (side, keep, own) in enumerate(groups, 1):
            verdicts = within if side is items else against
            rows = [self._copy(number, item, side, verdicts[item]) for item in own]
            rows.sort(key=lambda row: RELATIONS.index(row[0].relation))
            edit = ""
            if side is items and (verdict := within.get(keep) or against.get(keep)):
                source = items if keep in within else self.reference
                name = Path(source.archive.items.names[verdict.keep]).name
                origin = numbers.get((source, verdict.keep))
                edit = self._copy(0, keep, source, verdict)[0].edit
                edit = f"from {f'group {origin}' if origin else name}: {edit}"
            yield [_row(number, side, keep, KEEP, edit), *rows]

    def _link(self, item: int, side: _Files, keep: int) -> Link | None:
        """From the keep to the item, unless they are identical."""
        ours = self.items.first(item)
        theirs = side.first(keep) if side is self.items else self._linked.get(item)
        if theirs is None or (side is self.items and ours == theirs):
            return None
        link = self.linkers[side].link(ours, theirs)
        assert link is not None
        return link.inverse()

    def _copy(
        self, number: int, item: int, side: _Files, verdict: Verdict
    ) -> tuple[Member, Location]:
        keep, stays = verdict
        link, relation, edit = self._link(item, side, keep), IDENTICAL, ""
        if link is not None:
            relation = SAME if link.same else EDITED
            edit = edits.in_words(link, side.traits(keep), self.items.traits(item))
        if stays == _EDIT:
            stays = "was not checked against this keep" if relation == SAME else ""
        if stays:
            relation, edit = STAYS, f"{edit or IDENTICAL}, but {stays}"
        return _row(number, self.items, item, relation, edit, link)


def _listed(verdicts: Mapping[int, Verdict]) -> dict[int, Verdict]:
    """The verdicts of the items that head no group. An item does if one that it keeps does not."""
    kept, heads = _by_keep(verdicts), dict[int, bool]()

    def is_head(item: int) -> bool:
        if item not in heads:
            heads[item] = True  # Two edits may each be found to come from the other.
            heads[item] = not all(map(is_head, kept.get(item, ())))
        return heads[item]

    return {item: verdict for item, verdict in verdicts.items() if not is_head(item)}


def _by_keep(verdicts: Mapping[int, Verdict]) -> dict[int, list[int]]:
    members = defaultdict(list)
    for item in sorted(verdicts):
        members[verdicts[item].keep].append(item)
    return dict(sorted(members.items(), key=lambda group: (-len(group[1]), group[0])))


def _row(
    number: int, side: _Files, item: int, relation: str, edit: str, link: Link | None = None
) -> tuple[Member, Location]:
    name, traits = side.archive.items.names[item], side.traits(item)
    shared = round(edits.shared(link), 2) if link else 1.0
    size = traits.width or None, traits.height or None, traits.bytes
    place = Location(side.archive, item, link.transform if link else None)
    return Member(number, name, relation, shared, edit, *size), place
