"""`audit_dataset`, and its result."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.io.items import Collection, Items
from gpucomp.io.labels import Folders, Labels, find_folders
from gpucomp.io.tables import Table
from gpucomp.io.tables.results import Result
from gpucomp.similarity.auditing import splitting
from gpucomp.similarity.auditing.issues import ISSUES, Flag, find_issues, forgiving, inspect
from gpucomp.similarity.auditing.overlaps import components
from gpucomp.similarity.auditing.splitting import Split
from gpucomp.similarity.classification.label_audit import Audit
from gpucomp.similarity.comparison import Comparison, find, find_queries
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.graph.clustering import cluster_numbers
from gpucomp.similarity.index.contents import IndexedItems
from gpucomp.similarity.options import Options


class Issue(NamedTuple):
    """A row of a `DatasetAudit`. `other` is the item that shows the issue, or is empty."""

    item: str
    issue: str
    other: str
    detail: str


@dataclass(frozen=True)
class DatasetAudit(Result):
    """What is wrong with a data set. Iterating gives each `Issue`, with one kind after another.

    Attributes:
        gallery: The readable items of all the sets, and `labels` the label of each, or "".
        clusters: For each of those, a number that it shares with its copies and its other views.
        label_audit: The check of every label, as `similarity.audit` gives it; None if there are
            fewer than two classes.
    """

    gallery: Gallery = field(repr=False)
    flags: list[Flag] = field(repr=False)
    labels: list[str] = field(repr=False)
    clusters: np.ndarray = field(repr=False)
    label_audit: Audit | None = field(repr=False)

    @property
    def counts(self) -> dict[str, int]:
        """How many items have each of the issues."""
        counts = Counter(flag.issue for flag in self.flags)
        return {issue: counts[issue] for issue in ISSUES}

    def __iter__(self) -> Iterator[Issue]:
        names = self.gallery.collection.names
        for position, issue, other, detail in self.flags:
            yield Issue(names[position], issue, names[other] if other >= 0 else "", detail)

    def collections(self) -> dict[str, Collection]:
        return dict.fromkeys(("item", "other"), self.gallery.collection)

    def table(self) -> Table:
        return Table(Issue._fields, self, paths=("item", "other"))

    def summary(self) -> str:
        """One sentence with the counts."""
        total, flagged = len(self.gallery.collection), len({flag.position for flag in self.flags})
        counts = ", ".join(f"{n:,} {issue}" for issue, n in self.counts.items() if n)
        text = f"{flagged:,} of {total:,} items have an issue" + (counts and f": {counts}")
        if self.label_audit is None:
            return f"{text}; no labels were checked, as there are fewer than two classes"
        unlabelled = self.labels.count("")
        return f"{text}; {unlabelled:,} have no label" if unlabelled else text

    def split(self, share: float = 0.2, seed: int = 0) -> Split:
        """Divide all the readable items, with about this `share` of each class for testing."""
        splitting.check_share(share)
        is_test = splitting.stratified(self.clusters, self.labels, share, seed)
        return Split(self.gallery.names, self.labels, is_test)


def audit_dataset(
    train: Items,
    *later: Items,
    labels: Labels | Sequence[Labels] = None,
    unlabelled: Folders = (),
    options: Options = Options(),
) -> DatasetAudit:
    """Find the faulty pictures, copies, leaks, wrong labels and outliers of a data set.

    Args:
        train, later: Its sets. An item is a leak if an earlier set has it.
        labels: As for `classify`, for all the items; or a list with the labels of each set. By
            default they are the folders' names, and there need be none.
        unlabelled: Folders whose names are no labels.

    >>> from gpucomp.io.samples import photograph
    >>> cat, coffee = photograph("chelsea"), photograph("coffee")
    >>> for issue in audit_dataset([cat, coffee, cat // 8], [coffee[:, 100:]]):
    ...     print(issue[:3])
    ('[2]', 'dark', '')
    ('[2]', 'duplicate', '[0]')
    ('[3]', 'leak', '[1]')
    """
    if not options.verifies:
        raise InputError("an audit has a method of its own, and takes no other")
    first = find(train, options.reading)
    sets = [first, *(find_queries(first, each) for each in later)]
    items = _joined(sets)
    given = _labels(sets, items, labels, unlabelled)
    with Comparison.open(items, None, options, local=True, extra=inspect) as within:
        found = find_issues(within, given, np.arange(len(sets)).repeat(list(map(len, sets))))
        scenes = np.column_stack([np.arange(len(within.gallery)), cluster_numbers(within)])
        clusters = components(len(scenes), np.vstack([scenes, found.bonds]))
    gallery = within.gallery
    return DatasetAudit(gallery, found.flags, gallery.chosen(given), clusters, found.label_audit)


def _joined(sets: list[Collection]) -> Collection:
    """An index on its own stays one, so that its graph serves. Items in memory are numbered on."""
    if len(sets) == 1 and isinstance(sets[0], IndexedItems):
        return sets[0]
    if len(sets) == 1:
        return forgiving(sets[0])
    parts = [own.subset(np.arange(len(own))) for own in sets]
    names = enumerate(chain.from_iterable(part.names for part in parts))
    renamed = [f"[{at}]" if name[0] == "[" and name[1:-1].isdigit() else name for at, name in names]
    sources = [source for part in parts for source in part.sources]
    return forgiving(replace(parts[0], names=renamed, sources=sources))


def _labels(
    sets: list[Collection], items: Collection, given: Labels | Sequence[Labels], unlabelled: Folders
) -> list[str]:
    unlabelled = find_folders(unlabelled, items.names)
    if given is None:
        found = [_own_labels(own, unlabelled) for own in sets]
        # The one folder of a flat set is no class, unless another set has classes of that name.
        classes = {label for own in found if len(set(own)) > 1 for label in own}
        return [label if label in classes else "" for own in found for label in own]
    if isinstance(given, str | os.PathLike) or len(sets) == 1 or len(given) != len(sets):
        return (sets[0] if len(sets) == 1 else items).labels(given, unlabelled)
    pairs = zip(sets, given, strict=True)
    return [label for own, each in pairs for label in own.labels(each, unlabelled)]


def _own_labels(items: Collection, unlabelled: Folders) -> list[str]:
    try:
        return items.labels(None, unlabelled)
    except InputError:  # A stack's rows and items in memory are in no folder.
        return [""] * len(items)
