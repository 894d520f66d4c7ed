"""The Unlabelled screen: the items with no label, by the class that `classify` would give them.

The suggestions are learnt again after each change, in rounds. A tab keeps to the round that it
shows until its user is done with it, so that no picture comes into view unseen.
"""

from __future__ import annotations

import secrets
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpucomp.io.labels import UNLABELLED
from gpucomp.reports.previews import printable
from gpucomp.server.inventory import Inventory, id_of
from gpucomp.server.jobs import Job
from gpucomp.server.labels.ledger import Ledger
from gpucomp.server.workspace import Revision
from gpucomp.similarity.classification.classifying import numbered
from gpucomp.similarity.classification.scores import LISTED
from gpucomp.similarity.classification.voting import Voter
from gpucomp.similarity.gallery import Gallery

_ROUNDS_KEPT = 64


class _Round(NamedTuple):
    """Suggestions, the surest first.

    Attributes:
        learnt: The `_lesson` that they come from.
        keys: The items' ids, as numbers.
        numbers: The place of each one's suggested label in `classes`.
    """

    id: str
    learnt: int
    keys: np.ndarray = np.empty(0, np.uint64)
    classes: tuple[str, ...] = ()
    numbers: np.ndarray = np.empty(0, int)
    probabilities: np.ndarray = np.empty(0)


class UnlabelledScreen:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.workspace = ledger, ledger.workspace
        self.learning: Job[_Round] = Job(self._learn)
        self._rounds: dict[str, _Round] = {}
        self._asked: tuple[Revision, np.ndarray, Gallery] | None = None

    def _lesson(self) -> int:
        """Changes when there is something new to learn from."""
        decided = frozenset(self.workspace.decisions.read().labels.items())
        return hash((self.workspace.listings, self.workspace.aside.ids(), decided))

    def _learn(self) -> _Round:
        self.workspace.opening.wait()
        found = _Round(secrets.token_hex(4), self._lesson())
        edition = self.workspace.opening.result()
        inventory, labels = edition.inventory, self.ledger.labels(edition.inventory)
        is_here = self.workspace.shown(inventory) & (inventory.states() != 0)
        examples = edition.only(is_here & (labels.numbers >= 0))
        names, classes = numbered(examples.chosen(labels.now))
        if len(names) > 1 and len(
            queries := self._queries(edition, is_here & (labels.numbers < 0))
        ):
            comparison = replace(edition.within(), gallery=examples, queries=queries)
            voter = Voter.of(comparison, classes)
            votes = voter.vote(comparison, LISTED)
            shares = votes.logits(votes.winners).probabilities(voter.temperature(comparison))
            order = np.lexsort((-votes.values[:, 0], -shares))
            keys = inventory.keys()[queries.positions[order]]
            found = _Round(*found[:2], keys, tuple(names), votes.winners[order], shares[order])
        self._rounds = dict([*self._rounds.items(), (found.id, found)][-_ROUNDS_KEPT:])
        return found

    def _queries(self, edition: Revision, wanted: np.ndarray) -> Gallery:
        """The last round's if they will do, since a gallery keeps what was read from its files."""
        if not wanted.any():
            return edition.only(wanted)
        if self._asked is None or self._asked[0] is not edition or (wanted & ~self._asked[1]).any():
            self._asked = edition, wanted, edition.only(wanted)
        return self._asked[2]

    def _waiting(self, found: _Round, label: str) -> tuple[np.ndarray, np.ndarray]:
        """The items that wait under the label with this id, and how sure that is of each."""
        inventory = self.workspace.inventory
        positions, rows, unsuggested = self._open(found, inventory)
        if label == id_of(UNLABELLED):
            return unsuggested, np.zeros(len(unsuggested))
        number = next((at for at, own in enumerate(found.classes) if id_of(own) == label), -1)
        is_own = found.numbers[rows] == number
        return positions[is_own], found.probabilities[rows[is_own]]

    def _open(self, found: _Round, inventory: Inventory) -> tuple[np.ndarray, ...]:
        """Of the items with no label now: those in the round, their rows in it, and the others."""
        labels, survey = self.ledger.labels(inventory), inventory.survey()
        is_open = (labels.numbers < 0) & self.workspace.shown(inventory)
        places = np.searchsorted(survey.keys, found.keys).clip(max=len(inventory) - 1)
        positions = survey.order[places]
        # A class whose examples have all been taken back is suggested no longer.
        exists = np.isin(found.classes, labels.classes)[found.numbers]
        rows = np.flatnonzero((survey.keys[places] == found.keys) & is_open[positions] & exists)
        is_open[positions[rows]] = False
        return positions[rows], rows, np.flatnonzero(is_open)

    def _round(self, shown: str) -> _Round:
        return self._rounds.get(shown) or self.learning.result()

    def items(self, label: str, shown: str, span: slice) -> dict[str, Any]:
        positions, shares = self._waiting(self._round(shown), label)
        pairs = zip(positions[span].tolist(), shares[span].tolist(), strict=True)
        rows = [self.workspace.inventory.card(at) | {"probability": share} for at, share in pairs]
        return {"total": len(positions), "rows": rows}

    def summary(self, label: str, shown: str) -> dict[str, Any]:
        """The classes as the latest round has them, but for the one that a tab shows a round of."""
        inventory, latest = self.workspace.inventory, self.learning.result()
        labels, (_, rows, unsuggested) = (
            self.ledger.labels(inventory),
            self._open(latest, inventory),
        )
        counts = np.bincount(latest.numbers[rows], minlength=len(latest.classes)).tolist()
        count_of = dict(zip(latest.classes, counts, strict=True)) | {UNLABELLED: len(unsuggested)}
        waiting, newest = (self._waiting(own, label)[0] for own in (self._round(shown), latest))
        return {
            "round": latest.id,
            "total": len(rows) + len(unsuggested),
            "rows": [
                {
                    "id": id_of(own),
                    "name": printable(own),
                    "count": len(waiting) if id_of(own) == label else count_of.get(own, 0),
                }
                for own in (*labels.classes, UNLABELLED)
            ],
            "differing": len(np.setxor1d(waiting, newest)),
            "hasLearnt": latest.learnt == self._lesson(),
            "table": self.ledger.saved_in,
        }
