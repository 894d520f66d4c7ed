"""Labelling queries from a labelled gallery."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from gpucomp.errors import InputError
from gpucomp.io.items import Collection, Items
from gpucomp.io.labels import Folders, Labels
from gpucomp.io.tables.results import UNKNOWN, Predictions
from gpucomp.similarity.classification.voting import Voter
from gpucomp.similarity.comparison import Comparison, find_both
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.options import Options

T = TypeVar("T")


@dataclass(frozen=True)
class Classification(Predictions):
    """`Predictions` that know their queries and their examples, and so can be shown.

    Attributes:
        guesses: The label that won each query's vote, even if the query is unknown.
        confidence: Orders the queries from the least confident on, whatever the method.
        gallery_labels: The label of each item of the gallery.
    """

    guesses: list[str] = field(repr=False)
    confidence: np.ndarray = field(repr=False)
    queries: Gallery = field(repr=False)
    gallery: Gallery = field(repr=False)
    gallery_labels: list[str] = field(repr=False)

    def collections(self) -> dict[str, Collection]:
        return {"query": self.queries.collection}


def classify(
    gallery: Items,
    queries: Items,
    labels: Labels = None,
    options: Options = Options(),
    *,
    unknown: bool = False,
    unlabelled: Folders = (),
) -> Classification:
    """Give each of `queries` one of the labels of `gallery`, which may be an index.

    A score is the ridge vote, near 1 when sure, or else the score of the nearest item.
    The items of the gallery that have no label are left out.

    Args:
        unknown: Give the label None to a query that is like none of the classes.
        unlabelled: Folders whose names are no labels.

    >>> classify([b"le chat dort", b"the cat sleeps"], [b"the dog"], ["fr", "en"]).labels
    ['en']
    """
    source, asked = find_both(gallery, queries, options.reading)
    source, given = source.labelled(source.labels(labels, unlabelled))
    if labels is None and len(set(given)) == 1:
        raise InputError(
            f"every item of the gallery has the label {given[0]!r}: "
            "put each class in a folder of its own, or give `labels`"
        )
    if unknown and UNKNOWN in given:
        raise InputError(
            f"a class is called {UNKNOWN!r}, which `unknown=True` says of a query of no class: "
            "give that class another name"
        )
    with Comparison.open(source, asked, options) as comparison:
        given = comparison.gallery.chosen(given)
        names, classes = numbered(given)
        voter = Voter.of(comparison, classes)
        votes = voter.vote(comparison)
        rejected = voter.is_unknown(comparison, votes) if unknown else np.zeros(len(votes), bool)
    guesses, confidence = [names[number] for number in votes.winners], votes.values[:, 0]
    return Classification(
        names=comparison.queries.names,
        labels=[None if out else label for label, out in zip(guesses, rejected, strict=True)],
        scores=confidence if voter.by_ridge else comparison.gallery.method.scores(0 - confidence),
        guesses=guesses,
        confidence=confidence,
        queries=comparison.queries,
        gallery=comparison.gallery,
        gallery_labels=given,
    )


def numbered(labels: Sequence[T]) -> tuple[list[T], np.ndarray]:
    """The distinct labels in the order they first come, and each label's number among them."""
    numbers: dict[T, int] = {}
    classes = np.array([numbers.setdefault(label, len(numbers)) for label in labels])
    return list(numbers), classes
