"""An experiment's figures beside the published ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binomtest

_TOLERANCE = 0.03  # A published figure comes out if ours, or its interval, is this near.


class Score(NamedTuple):
    """One figure. Shares are from 0 to 1.

    Attributes:
        queries: How many queries were scored.
        interval: With 95% confidence, where the figure for all the queries lies. None if they
            were all scored.
    """

    method: str
    setting: str
    share: float
    queries: int
    interval: tuple[float, float] | None = None
    published: float | None = None

    @classmethod
    def of(
        cls, method: str, setting: str, hits: np.ndarray, among: int, published: float | None = None
    ) -> Score:
        """The share of `hits` in a sample of `among` queries. `published` is in percent."""
        interval = wilson(int(hits.sum()), len(hits)) if len(hits) < among else None
        paper = None if published is None else round(published / 100, 4)
        return cls(method, setting, float(hits.mean()), len(hits), interval, paper)

    @property
    def strays(self) -> bool:
        low, high = self.interval or (self.share, self.share)
        paper = self.published
        return paper is not None and not low - _TOLERANCE <= paper <= high + _TOLERANCE


def wilson(hits: int, count: int) -> tuple[float, float]:
    """Wilson's 95% interval, which unlike the normal one stays honest near 0 and 1.

    >>> [round(end, 3) for end in wilson(20, 20)]
    [0.839, 1.0]
    """
    low, high = binomtest(hits, count).proportion_ci(method="wilson")
    return float(low), float(high)


@dataclass(frozen=True)
class Findings:
    """A row for each method and a column for each setting.

    Attributes:
        title: What the figures are.
        heading: What the settings are.
        notes: The protocol, and how the data differs from the paper's.
    """

    title: str
    heading: str
    scores: list[Score]
    notes: list[str]

    @property
    def settings(self) -> list[str]:
        return list(dict.fromkeys(score.setting for score in self.scores))

    def by_method(self) -> dict[str, list[Score]]:
        methods = dict.fromkeys(score.method for score in self.scores)
        return {name: [score for score in self.scores if score.method == name] for name in methods}

    def rows(self) -> Iterator[list[str]]:
        """Cells in percent. Under a method come its intervals and the published figures, if any."""
        for method, scores in self.by_method().items():
            lines: dict[str, Callable[[Score], str]] = {
                method: lambda score: f"{100 * score.share:.1f}",
                "  95% interval": _interval_cell,
                "  published": lambda score: (
                    f"{100 * score.published:.1f}" if score.published else ""
                ),
            }
            for name, cell in lines.items():
                cells = {score.setting: cell(score) for score in scores}
                if any(cells.values()):
                    yield [name, *(cells.get(setting, "") for setting in self.settings)]

    def remarks(self) -> list[str]:
        """The notes, the size of the sample, and each published figure that did not come out."""
        remarks = list(self.notes)
        if sampled := [score.queries for score in self.scores if score.interval]:
            remarks.append(f"A figure with an interval is from a random sample of {sampled[0]:,}.")
        return remarks + [
            f"Not as published: {score.method}, {score.setting}: {score.share:.1%} here and "
            f"{score.published:.1%} in the paper."
            for score in self.scores
            if score.strays
        ]

    def to_json(self) -> dict[str, Any]:
        scores = [score._asdict() for score in self.scores]
        return {"title": self.title, "scores": scores, "notes": self.remarks()}


def _interval_cell(score: Score) -> str:
    return "–".join(f"{100 * end:.1f}" for end in score.interval or ())
