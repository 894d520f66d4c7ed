"""The votes of the classes for each query, and the probabilities that they stand for."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gpucomp.calibration import Logits

#: How many classes keep a vote of their own, where the votes become probabilities.
LISTED = 16
#: The share of wrong labels that a calibration allows for.
LABEL_NOISE = 0.01

_MOST_CALIBRATING = 2048


@dataclass(frozen=True)
class ClassScores:
    """Each query's best classes. A gallery may have too many to keep a vote for them all.

    Attributes:
        ranking: (queries, k) classes, numbered from 0, the winner first. −1 fills a short row.
        values: (queries, k) their votes. −inf fills a short row.
        rest: (queries,) the vote that stands for each class that is not in the row.
        count: How many classes there are.
    """

    ranking: np.ndarray
    values: np.ndarray
    rest: np.ndarray
    count: int

    @classmethod
    def best_of(cls, table: np.ndarray, k: int) -> ClassScores:
        """The k best of a (queries, classes) table of votes."""
        if k == 1:
            ranking = table.argmax(axis=1)[:, None]
        else:
            ranking = np.argsort(-table, axis=1, kind="stable")[:, :k].copy()
        values, count = np.take_along_axis(table, ranking, axis=1), table.shape[1]
        rest = (table.sum(axis=1) - values.sum(axis=1)) / max(1, count - k)
        return cls(ranking, values, np.minimum(rest, values[:, -1]), count)

    @classmethod
    def among(cls, near: np.ndarray, votes: np.ndarray, k: int, count: int) -> ClassScores:
        """The k best of each query's own `near` classes. Of a repeated class, the first counts."""
        by_class = np.argsort(near, axis=1, kind="stable")
        repeats = np.diff(np.take_along_axis(near, by_class, axis=1), prepend=-2) == 0
        repeated = np.empty(near.shape, bool)
        np.put_along_axis(repeated, by_class, repeats, axis=1)
        near, distinct = np.where(repeated, -1, near), np.where(repeated, -np.inf, votes)
        best = np.argsort(-distinct, axis=1, kind="stable")[:, :k]
        ranking, values = (np.take_along_axis(part, best, axis=1) for part in (near, distinct))
        return cls(ranking, values, votes.min(axis=1), count)

    @classmethod
    def joined(cls, parts: Iterable[ClassScores]) -> ClassScores:
        held = list(parts)
        columns = zip(*((part.ranking, part.values, part.rest) for part in held), strict=True)
        ranking, values, rest = map(np.concatenate, columns)
        return cls(ranking, values, rest, held[0].count)

    def __len__(self) -> int:
        return len(self.ranking)

    def __getitem__(self, rows: np.ndarray | slice) -> ClassScores:
        return ClassScores(self.ranking[rows], self.values[rows], self.rest[rows], self.count)

    @property
    def winners(self) -> np.ndarray:
        return self.ranking[:, 0]

    def of(self, classes: np.ndarray) -> np.ndarray:
        """Each query's vote for one class."""
        listed = np.where(self.ranking == classes[:, None], self.values, -np.inf)
        return np.maximum(listed.max(axis=1), self.rest)

    def overridden(self, rows: np.ndarray, classes: np.ndarray, strength: float) -> ClassScores:
        """These votes, but with `classes` winning at `rows`, by a `strength` above theirs."""
        ranking, values = self.ranking.copy(), self.values.copy()
        near = np.column_stack([classes, ranking[rows]])
        votes = np.column_stack([np.full(len(rows), strength), values[rows]])
        changed = ClassScores.among(near, votes, ranking.shape[1], self.count)
        ranking[rows], values[rows] = changed.ranking, changed.values
        return ClassScores(ranking, values, self.rest, self.count)

    def table(self) -> np.ndarray:
        """The (queries, classes) votes."""
        table = np.repeat(self.rest[:, None].astype(np.float64), self.count, axis=1)
        rows, places = np.nonzero(self.ranking >= 0)
        table[rows, self.ranking[rows, places]] = self.values[rows, places]
        return table

    def logits(self, classes: np.ndarray) -> Logits:
        """The votes as logits, where each query's true class is that in `classes`."""
        listed = self.ranking >= 0
        counts = np.column_stack([listed, self.count - listed.sum(axis=1)])
        return Logits(np.column_stack([self.values, self.rest]), self.of(classes), counts)


def fit_temperature(votes: ClassScores, truth: np.ndarray, usual: float) -> float:
    """The temperature at which the votes best predict `truth`, in which −1 is no evidence.

    A few examples, all labelled rightly, would drive it to 0, so it has a prior about the `usual`.
    """
    rows = np.flatnonzero(truth >= 0)
    rows = rows[:: len(rows) // _MOST_CALIBRATING + 1]
    candidates = usual * np.exp(np.linspace(-4, 4, 81))
    return votes[rows].logits(truth[rows]).fit_temperature(candidates, LABEL_NOISE, prior=2)
