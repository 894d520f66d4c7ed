"""Choosing the keep among files that look the same, and asking the rule about each of the rest."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from gpucomp.io.images import raw
from gpucomp.similarity.copies.archive import Archive
from gpucomp.similarity.copies.links import Link
from gpucomp.similarity.copies.sameness import Sameness
from gpucomp.similarity.copies.searching import Linker
from gpucomp.similarity.copies.spare.rule import Held, Judge
from gpucomp.similarity.copies.traits import Traits

#: How many keeps a set of look-alikes may have, and how often each may give way to its source.
#: This bounds the comparisons for an item. Whatever is left over stays.
_ROUNDS = 3


class Verdict(NamedTuple):
    """The item that another was checked against, and why that other `stays`, if it does."""

    keep: int
    stays: str = ""


def sameness_of(link: Link | None) -> Sameness:
    return Sameness(bool(link.same), bool(link.equal), int(link.source)) if link else Sameness()


def standing(judge: Judge, path: str | None) -> tuple[Any, ...]:
    """Among equally good copies, the one with the least of this is the keep."""
    if path is None:
        return ()
    file, custody = Path(path), judge.custody(path)
    return (
        file.is_symlink() or not file.exists() or bool(custody.trash),
        -judge.units.size(path),
        custody.preference,
        not custody.is_protected,
        bool(custody.library),  # An application may thin out its library, or be removed.
        len(file.stem),
    )


class KeepChooser:
    """Gives the verdicts within one archive.

    Args:
        twins: For each item that is not the first with its bytes, that first, which has the links.
    """

    def __init__(
        self,
        archive: Archive,
        linker: Linker,
        judge: Judge,
        twins: Mapping[int, int],
        traits: Callable[[int], Traits],
    ) -> None:
        self.file, self.linker, self.judge = archive.file, linker, judge
        self.twins, self.traits = twins, traits
        self._standing = cache(lambda item: standing(judge, archive.file(item)))
        self._identical = self._by_bytes([*twins, *set(twins.values())])
        self._verdicts: dict[int, Verdict] = {}
        self._leaving: set[str | None] = set()

    def first(self, item: int) -> int:
        return self.twins.get(item, item)

    def verdicts(self, trees: list[list[int]], gone: Container[int]) -> dict[int, Verdict]:
        """For all but the keeps of these trees of `same` links, and of the sets of twins.

        Args:
            gone: The items that are spare already, and so have no part in this.
        """
        identical = self._by_bytes(
            t for own in self._identical.values() for t in own if t not in gone
        )
        sets = [[t for item in tree for t in identical.pop(item, [item])] for tree in trees]
        sets += identical.values()
        # A video or a RAW that leaves with its picture can be no keep, which shows only afterwards.
        for _ in range(2):
            self._verdicts = {}
            left = self._settle([self._ranked(items) for items in sets])
            self._settle([twins for items in left for twins in self._by_bytes(items).values()])
            self._leaving = leaving(self.judge, self.file, self._verdicts)
            if not any(self.file(keep) in self._leaving for keep, _ in self._verdicts.values()):
                break
        return self._verdicts

    def _by_bytes(self, items: Iterable[int]) -> dict[int, list[int]]:
        found = defaultdict(list)
        for item in items:
            found[self.first(item)].append(item)
        return found

    def _ranked(self, items: list[int]) -> list[int]:
        """The likeliest keep first. This is only the order of trial: the pixels show the source."""
        are_identical = len(set(map(self.first, items))) == 1

        def rank(item: int) -> tuple[Any, ...]:
            path, richness = self.file(item), (0, 0, 0)
            if not are_identical:
                contents = self.judge.contents(self.file(self.first(item)))
                pixels = self.traits(self.first(item)).pixels
                richness = -pixels, -bool(contents.extras), -len(contents.metadata)
            chosen = self.judge.is_keeper(path), not are_identical and self.is_master(item)
            return (
                *(not each for each in chosen),
                path in self._leaving,
                richness,
                self._standing(item),
                item,
            )

        return sorted(items, key=rank)

    def is_master(self, item: int) -> bool:
        """A RAW file with no JPEG of its own is the source, however small its preview is."""
        if (path := self.file(item)) is None or not raw.is_raw(path):
            return False
        twins = map(self.file, self._identical.get(self.first(item), [item]))
        return not any(twin and self.judge.units.leaders(twin) for twin in twins)

    def _settle(self, sets: list[list[int]]) -> list[list[int]]:
        """Judge each set's items against its best, and then those that stay against their best."""
        for _ in range(_ROUNDS):
            sets = unsettled = [items for items in sets if len(items) > 1]
            for _ in range(_ROUNDS):
                self._compare(unsettled)
                unsettled = [items for items in unsettled if self._promote_source(items)]
            self._compare(unsettled)
            sets = [
                [item for item in rest if not self._is_spare(item, keep)] for keep, *rest in sets
            ]
        return sets

    def _compare(self, sets: list[list[int]]) -> None:
        pairs = ((self.first(item), self.first(keep)) for keep, *rest in sets for item in rest)
        self.linker.compare(pair for pair in pairs if pair[0] != pair[1])

    def _pixels(self, copy: int, keep: int) -> Sameness | None:
        pair = self.first(copy), self.first(keep)
        return None if pair[0] == pair[1] else sameness_of(self.linker.link(*pair))

    def _held(self, item: int, pixels: Sameness | None) -> Held:
        return Held(self.file(item), self.traits(self.first(item)).pixels if pixels else 0)

    def _promote_source(self, items: list[int]) -> bool:
        """Put first an item from which the first can be made, and not the other way round."""

        def can_be_made(copy: int, keep: int) -> bool:
            pixels = self._pixels(copy, keep)
            pair = self._held(copy, pixels), self._held(keep, pixels)
            return pixels is None or not self.judge.lost_picture(*pair, pixels)

        best = items[0]
        sources = (item for item in items[1:] if can_be_made(best, item) > can_be_made(item, best))
        source = next(sources, None)
        if source is None or self.judge.is_keeper(self.file(best)) or self.is_master(best):
            return False
        items.remove(source)
        items.insert(0, source)
        return True

    def _is_spare(self, copy: int, keep: int) -> bool:
        pixels = self._pixels(copy, keep)
        if pixels is not None and not pixels.same:
            return False
        stays = self.judge.why_stays(self._held(copy, pixels), self._held(keep, pixels), pixels)
        if not stays or copy not in self._verdicts:
            self._verdicts[copy] = Verdict(keep, stays)
        return not stays


def leaving(
    judge: Judge, file: Callable[[int], str | None], verdicts: Mapping[int, Verdict]
) -> set[str | None]:
    """The companions that would go with the spare copies."""
    units = judge.units
    spare = filter(None, (file(item) for item, verdict in verdicts.items() if not verdict.stays))
    going = {path for path in spare if not units.leaders(path)}
    return {part for path in going for part in units.going_with(path, going.__contains__)}
