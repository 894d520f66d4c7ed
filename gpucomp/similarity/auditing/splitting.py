"""A stratified split of a data set in which no cluster lies on both sides."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.io.files import PathLike
from gpucomp.io.tables import Table, spreadsheets
from gpucomp.io.tables.results import Result

TRAIN, TEST = "train", "test"


class Assignment(NamedTuple):
    """A row of a `Split`. An item with no label has an empty one."""

    item: str
    label: str
    split: str


@dataclass(frozen=True)
class Split(Result):
    """The side of each readable item. Iterating gives each `Assignment`."""

    names: list[str]
    labels: list[str]
    is_test: np.ndarray

    @property
    def train(self) -> list[str]:
        return [row.item for row in self if row.split == TRAIN]

    @property
    def test(self) -> list[str]:
        return [row.item for row in self if row.split == TEST]

    def __iter__(self) -> Iterator[Assignment]:
        sides = (TEST if is_test else TRAIN for is_test in self.is_test.tolist())
        return map(Assignment, self.names, self.labels, sides)

    def table(self) -> Table:
        return Table(Assignment._fields, self, paths=("item",))

    def summary(self) -> str:
        """One sentence with the counts, which names the classes that lie on one side only."""
        tested = int(self.is_test.sum())
        sides = [{row.label for row in self if row.split == side} for side in (TRAIN, TEST)]
        total = len(self.names)
        text = f"{total - tested:,} to train and {tested:,} to test ({tested / total:.1%})"
        if lopsided := sorted((sides[0] ^ sides[1]) - {""}):
            more = f" and {len(lopsided) - 3:,} more" if len(lopsided) > 3 else ""
            text += f"; too few clusters for both sides in {', '.join(lopsided[:3])}{more}"
        return text


def check_share(share: float) -> None:
    if not 0 < share < 1:
        raise InputError(f"`split` is the test set's share, between 0 and 1, not {share}")


def stratified(clusters: np.ndarray, labels: Sequence[str], share: float, seed: int) -> np.ndarray:
    """Whether each item is for testing. Whole clusters are drawn until each class has its share.

    The draw is in random order, so that large clusters are not all on one side.

    >>> stratified(np.array([0, 0, 1, 2, 3, 4]), "aaaabb", 0.5, 0).sum().item()
    3
    """
    members: dict[int, Counter[str]] = defaultdict(Counter)
    for cluster, label in zip(clusters.tolist(), labels, strict=True):
        members[cluster][label] += 1
    sizes = Counter(labels)
    lacking = {label: min(max(1, round(share * n)), n - 1) for label, n in sizes.items()}
    drawn, order = Counter[str](), np.random.default_rng(seed).permutation(list(members)).tolist()
    chosen = set()
    for may_overshoot in (False, True):
        for cluster in (cluster for cluster in order if cluster not in chosen):
            own = members[cluster].items()
            if may_overshoot:
                # It must bring the classes nearer to their shares, and leave some of each to train.
                is_nearer = sum(abs(lacking[c] - n) - abs(lacking[c]) for c, n in own) <= 0
                fits = is_nearer and any(lacking[c] > 0 for c, _ in own)
                fits &= all(drawn[c] + n < sizes[c] for c, n in own)
            else:
                fits = all(n <= lacking[c] for c, n in own)
            if fits:
                chosen.add(cluster)
                for label, count in own:
                    lacking[label] -= count
                    drawn[label] += count
    return np.isin(clusters, list(chosen))


def read_split(path: PathLike) -> tuple[list[list[str]], bool]:
    """The items of each set of a saved split, with `train` first; and whether it has labels."""
    refusal = f"{path}: not a split, which has the columns item and split"
    heads, rows = spreadsheets.headed(path, ("item", "split"), refusal)
    item, side = heads.index("item"), heads.index("split")
    sets: dict[str, list[str]] = {TRAIN: []}
    for row in rows:
        if not (row.cell(item) and row.cell(side)):
            raise InputError(f"{path}, line {row.line}: the row needs an item and a split")
        sets.setdefault(row.cell(side).casefold(), []).append(row.cell(item))
    labels = (row.cell(at) for row in rows for at, head in enumerate(heads) if head == "label")
    return list(filter(None, sets.values())), any(labels)
