"""The grid of the gallery, and its filters: by folder, label, cluster, issue and name."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from gpucomp.io.labels import UNLABELLED
from gpucomp.reports.previews import printable
from gpucomp.server.inventory import id_of
from gpucomp.server.jobs import Job
from gpucomp.server.labels.ledger import Ledger
from gpucomp.server.workspace import Revision, Workspace
from gpucomp.similarity.auditing.issues import ISSUES, find_issues
from gpucomp.similarity.graph.clustering import cluster_numbers


class Filters(NamedTuple):
    """Ids, but for `name`. An empty one lets every item through."""

    folder: str
    label: str
    cluster: str
    issue: str
    name: str


class Subset(NamedTuple):
    """Some items that a job has found: `members` are their positions, and later their keys.

    Attributes:
        notes: What there is to say of a member, by its id.
    """

    id: str
    name: str
    members: np.ndarray
    meaning: str = ""
    notes: Mapping[str, str] = {}


class _FoundSubsets(NamedTuple):
    subsets: dict[str, Subset]
    seen: np.ndarray
    premise: object


class Facet:
    """The subsets that a job finds. They outlast the listing that they were found in.

    Args:
        premise: Gives what else they depend on, besides the files.
    """

    def __init__(
        self,
        workspace: Workspace,
        find: Callable[[Revision], Iterable[Subset]],
        premise: Callable[[], object] = tuple,
    ) -> None:
        self.workspace, self._find, self._premise = workspace, find, premise
        self.job: Job[_FoundSubsets] = Job(self._run)

    def _run(self) -> _FoundSubsets:
        edition, premise = self.workspace.up_to_date(), self._premise()
        seen, keys = self.workspace.snapshot(edition.inventory), edition.inventory.keys()
        subsets = {own.id: own._replace(members=keys[own.members]) for own in self._find(edition)}
        return _FoundSubsets(subsets, seen, premise)

    def subset(self, wanted: str) -> Subset:
        """The one with this id, which is empty until it has been found."""
        subsets = self.job.last.subsets if self.job.last else {}
        return subsets.get(wanted) or Subset(wanted, "", np.empty(0, np.uint64))

    def listed(self) -> dict[str, Any]:
        found, inventory = self.job.result(), self.workspace.inventory
        here = set(inventory.keys()[self.workspace.shown(inventory)].tolist())
        rows = [
            {"id": own.id, "name": printable(own.name), "meaning": own.meaning, "count": count}
            for own in found.subsets.values()
            if (count := len(here.intersection(own.members.tolist())))
        ]
        outdated = found.premise != self._premise() or self.workspace.has_changed_since(found.seen)
        return {"total": len(here), "rows": rows, "outdated": outdated}


class BrowseScreen:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.workspace = ledger, ledger.workspace
        self.clusters = Facet(self.workspace, _clusters)
        self.issues = Facet(
            self.workspace, self._issues, lambda: ledger.labels(self.workspace.inventory).now
        )

    def items(self, filters: Filters, span: slice) -> dict[str, Any]:
        inventory = self.workspace.inventory
        wanted = inventory.named(filters.name)
        if filters.folder:
            wanted &= inventory.in_folder(filters.folder)
        if filters.label:
            wanted &= self.ledger.labels(inventory).with_label(filters.label)
        if filters.cluster:
            wanted &= np.isin(inventory.keys(), self.clusters.subset(filters.cluster).members)
        issue = self.issues.subset(filters.issue)
        if filters.issue:
            wanted &= np.isin(inventory.keys(), issue.members)
        positions = np.flatnonzero(wanted & self.workspace.shown_at_once(inventory))
        cards = map(inventory.card, positions[span].tolist())
        rows = [card | {"note": issue.notes.get(card["id"], "")} for card in cards]
        return {"total": len(positions), "rows": rows}

    def folders(self, opened: str) -> dict[str, Any]:
        if self.workspace.is_index:  # It is about to be searchable, which this pass would put off.
            self.workspace.opening.wait(1)
        inventory = self.workspace.inventory
        shown = self.workspace.shown(inventory)
        return {"total": int(shown.sum()), "rows": inventory.tree(opened, shown)}

    def classes(self) -> dict[str, Any]:
        labels = self.ledger.labels(self.workspace.inventory)
        shown = labels.numbers[self.workspace.shown(labels.inventory)]
        counts = np.bincount(shown + 1, minlength=len(labels.classes) + 1).tolist()
        rows = [
            {"id": id_of(label), "name": printable(label) or "No label", "count": count}
            for label, count in zip((UNLABELLED, *labels.classes), counts, strict=True)
            if label or count
        ]
        return {"total": len(shown), "rows": rows}

    def _issues(self, edition: Revision) -> Iterable[Subset]:
        inventory = edition.inventory
        flags = find_issues(edition.within(), self.ledger.labels(inventory).now).flags
        for issue, meaning in ISSUES.items():
            own = [flag for flag in flags if flag.issue == issue]
            notes = {
                id_of(inventory.full_name(position)): printable(
                    detail + (f" (see {inventory.path(other)})" if other >= 0 else "")
                )
                for position, _, other, detail in own
            }
            positions = np.array([flag.position for flag in own], int)
            yield Subset(issue, issue.capitalize(), positions, meaning, notes)


def _clusters(edition: Revision) -> Iterable[Subset]:
    """Those of two items or more, the largest first. Each is named after its first item."""
    within = edition.within()
    firsts = cluster_numbers(within)
    order = np.lexsort((firsts, -np.bincount(firsts)[firsts]))
    for members in np.split(
        within.gallery.positions[order], np.flatnonzero(np.diff(firsts[order])) + 1
    ):
        if len(members) > 1:
            card = edition.inventory.card(int(members[0]))
            yield Subset(card["id"], card["name"], members)
