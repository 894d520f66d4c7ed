"""The Labels screen: the audit's findings, and corrections saved as a table that `labels` reads."""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpucomp.errors import GpucompError
from gpucomp.io.files import real, replacing
from gpucomp.io.folders import natural_key
from gpucomp.io.outputs import Guard
from gpucomp.io.tables import Table
from gpucomp.io.tables.spreadsheets import clean_name
from gpucomp.reports.previews import printable
from gpucomp.server.inventory import Inventory, id_of
from gpucomp.server.jobs import Job
from gpucomp.server.refusals import Conflict, Refusal, in_words
from gpucomp.server.workspace import Workspace
from gpucomp.similarity.classification.auditing import Audit, audited
from gpucomp.similarity.copies.spare.decisions import Decisions
from gpucomp.similarity.index.stale import content_hash

log = logging.getLogger(__name__)

#: The score from which an item counts as an outlier.
OUTLYING = 3.5
_NEIGHBOURS = 8
_LONGEST_LABEL = 200


class _Labels(NamedTuple):
    """The labels of an inventory's items: as `given`, and as they are `now`.

    Attributes:
        decided: The positions of the items whose labels were corrected or confirmed.
        numbers: Each item's place in `classes`.
    """

    inventory: Inventory
    given: list[str]
    now: list[str]
    decided: set[int]
    classes: list[str]
    numbers: np.ndarray


class _Findings(NamedTuple):
    audit: Audit
    inventory: Inventory
    seen: np.ndarray
    orders: dict[str, np.ndarray]


class LabelsScreen:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.table = workspace, workspace.review / "labels.csv"
        self.auditing: Job[_Findings] = Job(self._audit)
        # For the gallery as it is, and as it was audited.
        self._given = lru_cache(2)(lambda inventory: inventory.items.labels(workspace.labels))
        self._corrected = lru_cache(2)(self._with_decisions)
        self._paths = lru_cache(1)(_paths)
        workspace.on_opened.append(self._bring_up_to_date)

    def _labels(self, inventory: Inventory) -> _Labels:
        return self._corrected(inventory, self.workspace.decisions.read())

    def _with_decisions(self, inventory: Inventory, decisions: Decisions) -> _Labels:
        given = self._given(inventory)
        now, decided = list(given), inventory.positions(decisions.labels)
        for name, position in decided.items():
            now[position] = decisions.labels[name]
        classes = sorted({*given, *now}, key=natural_key)
        number = {label: at for at, label in enumerate(classes)}
        numbers = np.array([number[label] for label in now])
        return _Labels(inventory, given, now, set(decided.values()), classes, numbers)

    def classes(self) -> dict[str, Any]:
        labels = self._labels(self.workspace.inventory)
        shown = labels.numbers[self.workspace.shown(labels.inventory)]
        counts = np.bincount(shown, minlength=len(labels.classes)).tolist()
        rows = [
            {"id": id_of(label), "name": printable(label), "count": count}
            for label, count in zip(labels.classes, counts, strict=True)
        ]
        return {"total": len(shown), "rows": rows}

    def with_label(self, inventory: Inventory, label: str) -> np.ndarray:
        """For each item, whether it has the label with this id."""
        labels = self._labels(inventory)
        return np.array([id_of(own) == label for own in labels.classes])[labels.numbers]

    def _audit(self) -> _Findings:
        edition = self.workspace.up_to_date()
        labels = self._labels(edition.inventory)
        audit = audited(edition.within(), labels.now)
        # What has been decided goes last. What is decided from now on keeps its place.
        decided = np.isin(audit.matches.gallery.positions, list(labels.decided))
        orders = {
            "suspect": audit.order[np.argsort(decided[audit.order], kind="stable")],
            "outliers": np.lexsort((-audit.outlier_score, decided)),
        }
        return _Findings(audit, edition.inventory, self.workspace.keys(edition.inventory), orders)

    def _rows(self, findings: _Findings, labels: _Labels, order: str) -> np.ndarray:
        rows = findings.orders.get(order, findings.orders["suspect"])
        positions = findings.audit.matches.gallery.positions[rows]
        wanted = self.workspace.shown(findings.inventory)[positions]
        if order == "decided":
            wanted &= np.isin(positions, list(labels.decided))
        return rows[wanted]

    def findings(self, order: str, span: slice) -> dict[str, Any]:
        """Items in the `suspect` order, the `outliers` first, or only the `decided` ones."""
        findings = self.auditing.result()
        labels = self._labels(findings.inventory)
        rows = self._rows(findings, labels, order)
        found = [self._finding(findings.audit, labels, row) for row in rows[span].tolist()]
        return {"total": len(rows), "rows": found}

    def summary(self) -> dict[str, Any]:
        findings = self.auditing.result()
        audit, labels = findings.audit, self._labels(findings.inventory)
        rows = self._rows(findings, labels, "suspect")
        decided = self._rows(findings, labels, "decided")
        rows = np.setdiff1d(rows, decided)
        return {
            "suspect": int((audit.truth != audit.predicted)[rows].sum()),
            "outliers": int((audit.outlier_score[rows] >= OUTLYING).sum()),
            "decided": len(decided),
            "corrected": sum(labels.now[at] != labels.given[at] for at in labels.decided),
            "classes": list(map(printable, labels.classes)),
            "table": printable(str(self.table)) if self.table.exists() else None,
            "outdated": self.workspace.has_more_than(findings.seen),
        }

    def _finding(self, audit: Audit, labels: _Labels, row: int) -> dict[str, Any]:
        positions, shown = audit.matches.gallery.positions, self.workspace.shown(labels.inventory)

        def card(position: int) -> dict[str, Any]:
            return labels.inventory.card(position) | {"label": printable(labels.now[position])}

        position, nearest = int(positions[row]), positions[audit.matches.indices[row]]
        return card(position) | {
            "given": printable(labels.given[position]),
            "decided": position in labels.decided,
            "predicted": printable(audit.classes[audit.predicted[row]]),
            "probability": float(audit.probability[row]),
            "outlierScore": float(audit.outlier_score[row]),
            "isOutlier": bool(audit.outlier_score[row] >= OUTLYING),
            "neighbours": list(map(card, nearest[shown[nearest]][:_NEIGHBOURS].tolist())),
        }

    def decide(self, item: str, label: str | None, shown: str) -> None:
        """Give an item a label, or take the decision back. `shown` is the label in the tab."""
        inventory, file = self.workspace.inventory, self.workspace.decisions
        position, known = inventory.position(item), self._labels(inventory)
        name = inventory.full_name(position)
        if label is not None:
            label = {printable(own): own for own in known.classes}.get(label) or _typed(label)
        with file.changing() as old:
            if printable(now := old.labels.get(name, known.given[position])) != shown:
                raise Conflict(f"this label was changed to “{printable(now)}” in another tab")
            labels = {other: own for other, own in old.labels.items() if other != name}
            self._save(inventory, replace(old, labels=labels | ({name: label} if label else {})))

    def _save(self, inventory: Inventory, decisions: Decisions) -> None:
        """Write the table of every item's label, unless somebody has worked on the last one."""
        earlier = content_hash(str(self.table))
        if self.table.exists() and earlier not in decisions.tables:
            raise Conflict(
                f"{self.table} has been edited, so it is left as it is and nothing was saved; "
                "rename it, and give it as `labels` if its labels are the right ones"
            )
        labels = map(_text, self._with_decisions(inventory, decisions).now)
        rows = zip(self._paths(inventory), labels, strict=True)
        output = Guard().claim(self.table, "labels", [".csv"], earlier=lambda _: True)
        with replacing(output) as partial:
            Table(("file", "label"), rows, paths=("file",)).write(partial)
            # Both are ours, so that a kill before the new one has its name does no harm.
            tables = content_hash(str(partial)), earlier
            if (given := self.workspace.labels) == str(real(self.table)):
                given = decisions.given  # The table itself would lack the items that come later.
            self.workspace.decisions.save(replace(decisions, given=given, tables=tables))

    def _bring_up_to_date(self) -> None:
        """The table must have a row for every item, and the gallery may have gained some."""
        inventory, file = self.workspace.inventory, self.workspace.decisions
        try:
            if self.table.exists() and inventory.positions(file.read().labels):
                with file.changing() as decisions:
                    self._save(inventory, decisions)
        except (GpucompError, OSError) as error:
            log.warning("%s", in_words(error))


def _paths(inventory: Inventory) -> list[str]:
    return list(map(_text, inventory.short_paths(range(len(inventory)))))


def _text(name: str) -> str:
    """One byte that is no UTF-8 would have the whole table read in another encoding."""
    return name.encode(errors="replace").decode()


def _typed(label: str) -> str:
    label = clean_name(label)
    if not 0 < len(label) <= _LONGEST_LABEL or printable(label) != label:
        raise Refusal(f"a label is one line of 1 to {_LONGEST_LABEL} characters")
    return label
