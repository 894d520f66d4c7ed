"""A model's cross-validated accuracy."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class HeldOut:
    """How the labelled areas were labelled by models that had not learnt from them.

    Attributes:
        confusion: Pixels, with a row for each true class and a column for each class found.
        areas: Each class's areas. One with a single area cannot be held out, and its row is empty.
        map_estimate: The mean recall to expect over the whole map, if the labels are a few areas.
        is_measured: False for a model of format 2 from a few areas, whose `confusion` is that of
            the estimate.
    """

    names: tuple[str, ...]
    confusion: np.ndarray
    areas: tuple[int, ...]
    map_estimate: float | None = None
    is_measured: bool = True

    @property
    def recall(self) -> list[float | None]:
        rows = enumerate(self.confusion.tolist())
        return [row[at] / sum(row) if any(row) else None for at, row in rows]

    @property
    def accuracy(self) -> float | None:
        """The mean recall, from 0 to 1, of the classes that could be held out."""
        known = [recall for recall in self.recall if recall is not None]
        return sum(known) / len(known) if known else None

    def confused(self) -> list[tuple[str, str, float]]:
        """Each class that loses a twentieth or more to another, the other, and that share."""
        shares = self.confusion / np.maximum(self.confusion.sum(axis=1, keepdims=True), 1)
        pairs = [(a, b) for a, b in np.argwhere(shares >= 0.05).tolist() if a != b]
        pairs.sort(key=lambda pair: -shares[pair])
        return [(self.names[a], self.names[b], float(shares[a, b])) for a, b in pairs]

    def stored(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "names"}
        return fields | {"confusion": self.confusion.tolist()}

    def to_json(self) -> dict[str, Any]:
        return {
            "accuracy": self.accuracy,
            "is_measured": self.is_measured,
            "map_estimate": self.map_estimate,
            "recall": dict(zip(self.names, self.recall, strict=True)),
            "areas": dict(zip(self.names, self.areas, strict=True)),
            "confusion": self.confusion.tolist(),
        }
