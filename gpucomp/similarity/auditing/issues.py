"""The issues of a data set: what each means, and finding them in a gallery that is open."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpucomp.backends import Backend
from gpucomp.errors import InputError
from gpucomp.io.items import Batch, Collection
from gpucomp.similarity.auditing import overlaps, quality
from gpucomp.similarity.auditing.overlaps import COPY, NEARLY, Overlap
from gpucomp.similarity.classification.label_audit import (
    OUTLIER_NEIGHBOURS,
    OUTLYING,
    Audit,
    audited,
    outlier_scores,
)
from gpucomp.similarity.comparison import Comparison
from gpucomp.similarity.gallery.describing import describe
from gpucomp.similarity.retrieval.searching import ranked

#: Each issue, and what it says of an item.
ISSUES = {
    (UNREADABLE := "unreadable"): "It is damaged, or no picture.",
    quality.BLANK: "It has one shade.",
    quality.DARK: "It is far darker than the rest.",
    quality.BRIGHT: "It is washed out or overexposed.",
    quality.BLURRED: "Even its sharpest edges are soft.",
    (DUPLICATE := "duplicate"): "Its own set has a copy of it that is larger, or comes earlier.",
    (CONFLICT := "conflict"): "A copy of it has another label.",
    (LEAK := "leak"): "An earlier set has a copy of it, or a crop that overlaps it.",
    (LABEL := "label"): "The other items surely give it another label.",
    (OUTLIER := "outlier"): "It is far from every other item.",
}

_SURE, _UNLIKELY = 0.9, 0.02  # The probabilities of another label and of the item's own.
#: A label is doubted only if its class is mostly recognised, or the other is seldom given wrongly.
#: Without this, the classes of Caltech-101 that are told apart by meaning gave only false alarms.
_MIN_RECALL, _MIN_PRECISION, _MIN_CLASS = 0.75, 0.9, 5
_FEWEST_FOR_OUTLIERS = 20  # Fewer do not show what is usual.

#: What the reading pass notes of each item: a hash of its values, and a picture's quality.
INSPECTION = np.dtype([("digest", "V16"), ("quality", quality.QUALITY)])


class Flag(NamedTuple):
    """An issue of the item at `position` in the collection. `other` is a position too, or −1."""

    position: int
    issue: str
    other: int
    detail: str


class FoundIssues(NamedTuple):
    """The flags, in the order of `ISSUES`; and the pairs of rows that a split must not part."""

    flags: list[Flag]
    bonds: np.ndarray
    label_audit: Audit | None


def inspect(collection: Collection, batch: Batch) -> list[Any]:
    """The `Describer` that gives each item's `INSPECTION`."""
    found = np.zeros(len(batch.positions), INSPECTION)
    for row, item in enumerate(map(Backend().download, batch.items)):
        values = repr(item.shape).encode() + item.tobytes()
        found["digest"][row] = hashlib.blake2b(values, digest_size=16).digest()
        if collection.are_images:
            found["quality"][row] = quality.measure(item)
    return list(found)


def find_issues(
    within: Comparison, labels: Sequence[str], sets: np.ndarray | None = None
) -> FoundIssues:
    """Audit a gallery. `labels`, of which any may be empty, and `sets` are by position.

    Args:
        sets: The number of each item's set, if there are several. Later sets have later items.
    """
    gallery, items = within.gallery, within.gallery.collection
    inspected, is_there = _inspections(within)
    own_labels = gallery.chosen(labels)
    own_sets = np.zeros(len(gallery), int) if sets is None else sets[gallery.positions]

    rows, by_row = np.flatnonzero(is_there), list[Flag]()
    if items.are_images and len(rows):
        faults = quality.faults(inspected["quality"][rows])
        by_row += (Flag(int(rows[at]), issue, -1, detail) for at, issue, detail in faults)
    is_faulty = np.isin(np.arange(len(gallery)), [flag.position for flag in by_row])

    firsts = np.arange(len(gallery))
    _, first, same = np.unique(inspected["digest"][rows], return_index=True, return_inverse=True)
    firsts[rows] = rows[first][same]
    linked = overlaps.overlaps(within, is_there)

    def size(row: int) -> int:
        return items.size_of(int(gallery.positions[row]))

    by_row += _repeats(firsts, linked, own_sets.tolist(), own_labels, cache(size))

    label_audit = _label_audit(within, labels, own_labels)
    explained = {flag.position for flag in by_row if flag.issue == CONFLICT}
    explained.update(np.flatnonzero(is_faulty | ~is_there).tolist())
    suspects = *_wrong_labels(within, label_audit), *_outliers(within, label_audit)
    by_row += (flag for flag in suspects if flag.position not in explained)

    places = np.append(gallery.positions, -1).tolist()
    flags = list(_unreadable(items, np.setdiff1d(np.arange(len(items)), gallery.positions[rows])))
    flags += (
        Flag(places[row], issue, places[other], detail) for row, issue, other, detail in by_row
    )
    flags.sort(key=lambda flag: list(ISSUES).index(flag.issue))
    bonds = [*enumerate(firsts.tolist()), *(each[:2] for each in linked)]
    return FoundIssues(flags, np.array(bonds, int), label_audit)


def _inspections(within: Comparison) -> tuple[np.ndarray, np.ndarray]:
    """For each row, its `INSPECTION` and whether it has one. An index's items are read now."""
    gallery = within.gallery
    if gallery.extras:
        return np.array(gallery.extras, INSPECTION), np.ones(len(gallery), bool)
    found, is_there = np.zeros(len(gallery), INSPECTION), np.zeros(len(gallery), bool)
    items = gallery.collection.subset(gallery.positions)
    for batch in describe(forgiving(items), None, within.runtime, inspect):
        found[batch.positions], is_there[batch.positions] = batch.extras, True
    return found, is_there


def forgiving(items: Collection) -> Collection:
    """The same items, of which any file may be unreadable, even one that was named."""
    return replace(items, skippable=frozenset(items.paths()))


def _unreadable(items: Collection, positions: np.ndarray) -> Iterator[Flag]:
    for position in positions.tolist():
        cause = "it could not be read"
        try:
            items.read(position)
        except InputError as error:
            cause = str(error).removeprefix(f"{items.names[position]}: ")
        yield Flag(position, UNREADABLE, -1, cause)


def _repeats(
    firsts: np.ndarray,
    linked: list[Overlap],
    sets: list[int],
    labels: list[str],
    size: Callable[[int], int],
) -> Iterator[Flag]:
    """The duplicates, conflicts and leaks, each with its closest partner.

    Args:
        firsts: For each row, the first that has its very values. Such twins share their overlaps.
    """
    twins: dict[int, dict[tuple[int, str], int]] = defaultdict(dict)  # One for each set and label.
    for row, first in enumerate(firsts.tolist()):
        twins[first].setdefault((sets[row], labels[row]), row)
    around = defaultdict(list)
    for a, b, kind, shares, bits in (each for each in linked if each.kind != NEARLY):
        for own, other, share in ((a, b, shares[0]), (b, a, shares[1])):
            words = "a copy" if kind == COPY else "an overlapping crop"
            words += f", which has {share:.0%} of it" if share < 0.98 else ""
            around[int(firsts[own])].append((kind, -share, -bits, int(firsts[other]), words))

    for row, first in enumerate(firsts.tolist()):
        partners = [(COPY, 0, 0, first, "identical"), *sorted(around.get(first, ()))]
        found: dict[str, Flag] = {}
        for kind, _, _, partner, words in partners:
            for other in twins[partner].values():
                if (
                    kind == COPY
                    and sets[other] == sets[row]
                    and other != row
                    and (-size(other), other) < (-size(row), row)
                ):
                    found.setdefault(DUPLICATE, Flag(row, DUPLICATE, other, words))
                if kind == COPY and labels[row] and labels[other] not in ("", labels[row]):
                    both = f"it is {labels[row]}, and its copy is {labels[other]}"
                    found.setdefault(CONFLICT, Flag(row, CONFLICT, other, both))
                if sets[other] < sets[row]:
                    found.setdefault(LEAK, Flag(row, LEAK, other, words))
        yield from found.values()


def _label_audit(within: Comparison, labels: Sequence[str], own: list[str]) -> Audit | None:
    if len(set(own) - {""}) < 2:
        return None
    gallery = within.gallery
    if not all(own):
        gallery = gallery.subset(np.flatnonzero(list(map(bool, own))), within.runtime.backend)
    return audited(replace(within, gallery=gallery, queries=gallery), labels)


def _wrong_labels(within: Comparison, audit: Audit | None) -> Iterator[Flag]:
    """The surest first."""
    if audit is None:
        return
    rows = np.searchsorted(within.gallery.positions, audit.matches.queries.positions)
    is_wrong = (audit.probability >= _SURE) & (audit.label_probability <= _UNLIKELY)
    sizes, votes, hits = (
        np.bincount(classes, minlength=len(audit.classes))
        for classes in (audit.truth, audit.predicted, audit.truth[audit.truth == audit.predicted])
    )
    is_recalled, is_precise = hits >= _MIN_RECALL * sizes, hits >= _MIN_PRECISION * votes
    is_wrong &= is_recalled[audit.truth] | is_precise[audit.predicted]
    is_wrong &= sizes[audit.predicted] >= _MIN_CLASS
    for at in audit.order[is_wrong[audit.order]].tolist():
        near = audit.matches.indices[at]
        example = near[(audit.gallery_classes[near] == audit.predicted[at]).argmax()]
        given, found = (audit.classes[each[at]] for each in (audit.truth, audit.predicted))
        words = f"it is {given}, but looks like {found} ({audit.probability[at]:.0%})"
        yield Flag(int(rows[at]), LABEL, int(rows[example]), words)


def _outliers(within: Comparison, audit: Audit | None) -> Iterator[Flag]:
    if len(within.gallery) < _FEWEST_FOR_OUTLIERS:
        return
    if audit is not None and len(audit.truth) == len(within.gallery):
        scores, near = audit.outlier_score, audit.matches
    else:
        scores = outlier_scores(near := ranked(within, OUTLIER_NEIGHBOURS))
    for row in np.argsort(-scores, kind="stable")[: (scores >= OUTLYING).sum()].tolist():
        words = f"{scores[row]:.1f} deviations further from its nearest than is usual"
        yield Flag(row, OUTLIER, int(near.indices[row, 0]), words)
