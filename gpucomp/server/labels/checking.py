"""The Labels screen: each labelled item beside the label that the others suggest for it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpucomp.io.labels import UNLABELLED
from gpucomp.reports.previews import printable
from gpucomp.server.inventory import Inventory
from gpucomp.server.jobs import Job
from gpucomp.server.labels.ledger import ItemLabels, Ledger
from gpucomp.similarity.classification.label_audit import OUTLYING, Audit, audited

_NEIGHBOURS = 8


class _Findings(NamedTuple):
    """`checked` masks the items that took part, and `seen` is the `Workspace.snapshot` then."""

    audit: Audit
    inventory: Inventory
    checked: np.ndarray
    seen: np.ndarray
    orders: dict[str, np.ndarray]


class LabelsScreen:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.workspace = ledger, ledger.workspace
        self.auditing: Job[_Findings] = Job(self._audit)

    def _audit(self) -> _Findings:
        edition = self.workspace.up_to_date()
        labels, seen = (
            self.ledger.labels(edition.inventory),
            self.workspace.snapshot(edition.inventory),
        )
        checked, now = labels.numbers >= 0, labels.now
        if checked.sum() < 2:  # There are still outliers to find.
            checked, now = np.ones_like(checked), [UNLABELLED] * len(now)
        gallery = edition.only(checked)
        audit = audited(replace(edition.within(), gallery=gallery, queries=gallery), now)
        # What has been decided goes last. What is decided from now on keeps its place.
        decided = np.isin(gallery.positions, list(labels.decided))
        orders = {
            "suspect": audit.order[np.argsort(decided[audit.order], kind="stable")],
            "outliers": np.lexsort((-audit.outlier_score, decided)),
        }
        return _Findings(audit, edition.inventory, checked, seen, orders)

    def _rows(self, findings: _Findings, labels: ItemLabels, order: str) -> np.ndarray:
        rows = findings.orders.get(order, findings.orders["suspect"])
        positions = findings.audit.matches.gallery.positions[rows]
        wanted = self.workspace.shown(findings.inventory)[positions]
        if order == "decided":
            wanted &= np.isin(positions, list(labels.decided))
        return rows[wanted]

    def findings(self, order: str, name: str, span: slice) -> dict[str, Any]:
        """Items in the `suspect` order, the `outliers` first, or only the `decided` ones."""
        findings = self.auditing.result()
        labels = self.ledger.labels(findings.inventory)
        rows = self._rows(findings, labels, order)
        rows = rows[findings.inventory.named(name)[findings.audit.matches.gallery.positions[rows]]]
        found = [self._finding(findings, labels, row) for row in rows[span].tolist()]
        return {"total": len(rows), "rows": found}

    def summary(self) -> dict[str, Any]:
        findings = self.auditing.result()
        audit, labels = findings.audit, self.ledger.labels(findings.inventory)
        rows = self._rows(findings, labels, "suspect")
        decided = self._rows(findings, labels, "decided")
        rows = np.setdiff1d(rows, decided)
        is_unchecked = (labels.numbers >= 0) & ~findings.checked
        return {
            "suspect": int((audit.truth != audit.predicted)[rows].sum()),
            "outliers": int((audit.outlier_score[rows] >= OUTLYING).sum()),
            "decided": len(decided),
            "corrected": sum(labels.now[at] != labels.given[at] for at in labels.decided),
            "unlabelled": int((labels.numbers < 0)[self.workspace.shown(labels.inventory)].sum()),
            "classes": list(map(printable, labels.classes)),
            "table": self.ledger.saved_in,
            "outdated": bool(is_unchecked.any()) or self.workspace.has_changed_since(findings.seen),
        }

    def _finding(self, findings: _Findings, labels: ItemLabels, row: int) -> dict[str, Any]:
        audit, shown = findings.audit, self.workspace.shown(labels.inventory)
        positions = audit.matches.gallery.positions

        def card(position: int) -> dict[str, Any]:
            return labels.inventory.card(position) | {"label": printable(labels.now[position])}

        position, nearest = int(positions[row]), positions[audit.matches.indices[row]]
        return card(position) | {
            "given": printable(labels.given[position]),
            "decided": position in labels.decided,
            "hasChanged": labels.inventory.state(position) not in (0, findings.seen[position]),
            "predicted": printable(audit.classes[audit.predicted[row]]),
            "probability": float(audit.probability[row]),
            "outlierScore": float(audit.outlier_score[row]),
            "isOutlier": bool(audit.outlier_score[row] >= OUTLYING),
            "neighbours": list(map(card, nearest[shown[nearest]][:_NEIGHBOURS].tolist())),
        }
