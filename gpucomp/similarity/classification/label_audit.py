"""Finding the labels that may be wrong, and the items that are like no other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.io.folders import natural_key
from gpucomp.io.items import Collection, Items
from gpucomp.io.labels import Labels
from gpucomp.io.tables import Table
from gpucomp.io.tables.results import Result
from gpucomp.similarity.classification import ridge
from gpucomp.similarity.classification.classifying import numbered
from gpucomp.similarity.classification.scores import LISTED
from gpucomp.similarity.classification.voting import DEPTH, Voter, costs_of
from gpucomp.similarity.comparison import Comparison, find
from gpucomp.similarity.options import Options
from gpucomp.similarity.retrieval.searching import Matches, ranked

OUTLIER_NEIGHBOURS = 3  # More than one, so that two copies of a stray picture still stand out.
#: The score from which an item is an outlier: Iglewicz and Hoaglin's (1993) limit.
OUTLYING = 3.5
_MAD_TO_DEVIATION = 1.4826


class Finding(NamedTuple):
    """A row of an `Audit`."""

    item: str
    label: str
    predicted: str
    probability: float
    label_probability: float
    outlier_score: float
    nearest: str
    nearest_label: str


@dataclass(frozen=True)
class Audit(Result):
    """Each item's label beside the one that the other items predict for it.

    The arrays are in the order of `names`. Iterating gives each `Finding`, the most suspect first.

    Attributes:
        classes: The names of the classes, in natural order.
        truth, predicted: Positions in `classes` of each item's label, and of `classify`'s for it.
        probability, label_probability: Of the predicted label, and of the item's own.
        outlier_score: How much further than usual it lies from its nearest, in standard deviations.
        matches: Each item's best matches, and `gallery_classes` the class of each gallery item.
    """

    classes: list[str]
    truth: np.ndarray
    predicted: np.ndarray
    probability: np.ndarray
    label_probability: np.ndarray
    outlier_score: np.ndarray
    matches: Matches = field(repr=False)
    gallery_classes: np.ndarray = field(repr=False)

    @property
    def names(self) -> list[str]:
        return self.matches.queries.names

    @property
    def accuracy(self) -> float:
        return float((self.truth == self.predicted).mean())

    @property
    def order(self) -> np.ndarray:
        """The items' rows: those that are most surely of another class, and then the least sure."""
        lead_of_another = self.probability - self.label_probability
        return np.lexsort((self.label_probability, -lead_of_another, self.truth == self.predicted))

    def __iter__(self) -> Iterator[Finding]:
        names, gallery_names = self.names, self.matches.gallery.names
        for row in self.order.tolist():
            nearest = self.matches.indices[row, 0]
            yield Finding(
                names[row],
                self.classes[self.truth[row]],
                self.classes[self.predicted[row]],
                float(self.probability[row]),
                float(self.label_probability[row]),
                float(self.outlier_score[row]),
                gallery_names[nearest],
                self.classes[self.gallery_classes[nearest]],
            )

    def collections(self) -> dict[str, Collection]:
        return {"item": self.matches.queries.collection, "nearest": self.matches.gallery.collection}

    def table(self) -> Table:
        return Table(Finding._fields, self, paths=("item", "nearest"))


def audit(gallery: Items, labels: Labels = None, options: Options = Options()) -> Audit:
    """Label each item of `gallery`, which may be an index, from all the others.

    Unlike `evaluate`, it needs only each item's nearest, so a large gallery uses its shortlist.

    >>> from gpucomp.io.samples import crops
    >>> images, labels = crops(60, 96)
    >>> labels[7] = labels[8]
    >>> next(iter(audit(images, labels))).item
    '[7]'
    """
    source = find(gallery, options.reading)
    source, given = source.labelled(source.labels(labels))
    with Comparison.open(source, None, options) as comparison:
        return audited(comparison, given)


def audited(comparison: Comparison, labels: Sequence[str]) -> Audit:
    """The `audit` of a gallery that is open, given a label for each item of its collection."""
    labelled = Numbered.of(comparison, labels, labels)
    depth = ridge.LOCAL_ITEMS if len(comparison.gallery) > ridge.MOST_AT_ONCE else DEPTH
    near = ranked(comparison, depth)
    return audit_of(comparison, labelled, near, near)


class Numbered(NamedTuple):
    """The labels of a comparison's readable items, as positions in `classes`."""

    classes: list[str]
    gallery_classes: np.ndarray
    truth: np.ndarray

    @classmethod
    def of(cls, comparison: Comparison, known: Sequence[str], wanted: Sequence[str]) -> Numbered:
        known, wanted = comparison.gallery.chosen(known), comparison.queries.chosen(wanted)
        if comparison.within and len(known) < 2:
            raise InputError("leaving one out needs a gallery of two items or more")
        names = sorted({*known, *wanted}, key=natural_key)
        number = {name: at for at, name in enumerate(names)}
        return cls(names, *(np.array([number[name] for name in side]) for side in (known, wanted)))


def audit_of(comparison: Comparison, labelled: Numbered, near: Matches, matches: Matches) -> Audit:
    """The audit of a comparison's queries.

    Args:
        near: Their best matches by the method alone, whose scores are on one scale.
        matches: Their best matches, among which verified ones may come first.
    """
    # The vote numbers only the gallery's classes, and does so as `classify` does.
    voters, voting = numbered(labelled.gallery_classes.tolist())
    voter = Voter.of(comparison, voting)
    votes = voter.vote(comparison, LISTED, matches)
    voter_of = np.full(len(labelled.classes), -1)
    voter_of[voters] = np.arange(len(voters))
    own = voter_of[labelled.truth]
    has_examples = (own >= 0) & (np.bincount(voting)[own] > comparison.within)

    temperature = voter.fitted_temperature(votes, np.where(has_examples, own, -1))
    return Audit(
        labelled.classes,
        labelled.truth,
        np.array(voters)[votes.winners],
        votes.logits(votes.winners).probabilities(temperature),
        np.where(own >= 0, votes.logits(own).probabilities(temperature), 0.0),
        outlier_scores(near),
        replace(matches, indices=matches.indices[:, :DEPTH], scores=matches.scores[:, :DEPTH]),
        labelled.gallery_classes,
    )


def outlier_scores(near: Matches) -> np.ndarray:
    """Standard scores by the median and its absolute deviation, which outliers cannot move.

    A divergence is like a squared distance, and has a long upper tail that its root has not. In
    eight sets of up to 400 pictures, the root put 17 of their own beyond 3.5, instead of 50.
    """
    costs = costs_of(near)[:, :OUTLIER_NEIGHBOURS].mean(axis=1)
    values = np.sign(costs) * np.sqrt(abs(costs))
    offsets = values - np.median(values)
    return offsets / (_MAD_TO_DEVIATION * np.median(abs(offsets)) or offsets.std() or 1.0)
