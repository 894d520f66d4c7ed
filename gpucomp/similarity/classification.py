"""Labelling queries from a labelled gallery."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from gpucomp.backends import Backend
from gpucomp.errors import InputError
from gpucomp.io.items import Items
from gpucomp.io.labels import Labels
from gpucomp.io.results import Predictions
from gpucomp.similarity.comparison import Comparison, find_both
from gpucomp.similarity.context import ridge
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.options import Options
from gpucomp.similarity.retrieval import Matches, ranked
from gpucomp.similarity.votes import Votes

T = TypeVar("T")


def classify(
    gallery: Items, queries: Items, labels: Labels = None, options: Options = Options()
) -> Predictions:
    """Give each of `queries` one of the labels of `gallery`, which may be an index.

    A score is the ridge vote, near 1 when sure, or else the score of the nearest item.

    >>> classify([b"le chat dort", b"the cat sleeps"], [b"the dog"], ["fr", "en"]).labels
    ['en']
    """
    source, asked = find_both(gallery, queries, options.reading)
    given = source.labels(labels)
    if labels is None and len(set(given)) == 1:
        raise InputError(
            f"every item of the gallery has the label {given[0]!r}: "
            "put each class in a folder of its own, or give `labels`"
        )
    with Comparison.open(source, asked, options) as comparison:
        names, classes = numbered(comparison.gallery.chosen(given))
        votes = vote(comparison, classes)
        scores = votes.strengths[:, 0]
        if not by_ridge(comparison.gallery, classes, options):
            scores = comparison.gallery.method.scores(0 - scores)
        return Predictions(comparison.queries.names, [names[n] for n in votes.winners], scores)


def numbered(labels: Sequence[T]) -> tuple[list[T], np.ndarray]:
    """The distinct labels in the order they first come, and each label's number among them."""
    numbers: dict[T, int] = {}
    classes = np.array([numbers.setdefault(label, len(numbers)) for label in labels])
    return list(numbers), classes


def by_ridge(gallery: Gallery, classes: np.ndarray, options: Options) -> bool:
    """Whether the labels come from regression, and not from the nearest item."""
    possible = gallery.method.specification is not None and not options.rerank
    if options.vote == "ridge" and not possible:
        raise InputError("`vote='ridge'` needs the context method, without `rerank`")
    if options.vote != "auto":
        return options.vote == "ridge"
    # With one text for each class, the nearest is the most likely source, which regression is not.
    return possible and (gallery.collection.are_images or bool(np.median(np.bincount(classes)) > 1))


def vote(
    comparison: Comparison, classes: np.ndarray, k: int = 1, matches: Matches | None = None
) -> Votes:
    """Each query's k best classes. If the queries are the gallery, each is left out of its vote.

    Without regression, a class's vote is the negative of the cost of its nearest item.

    Args:
        matches: The queries' best matches, if they are known.
    """
    queries, gallery, runtime = comparison.queries, comparison.gallery, comparison.runtime
    options = comparison.options
    if not by_ridge(gallery, classes, options):
        found = matches or ranked(comparison, min(k, options.candidates) if options.rerank else k)
        return Votes.among(classes[found.indices], -costs_of(found), k, classes.max() + 1)
    if len(gallery) > ridge.MOST_AT_ONCE:
        if matches is None or matches.indices.shape[1] < ridge.LOCAL_ITEMS:
            matches = ranked(comparison, ridge.LOCAL_ITEMS)
        return ridge.vote_locally(queries, gallery, classes, matches.indices, k, runtime)
    if comparison.within:
        return ridge.left_out(gallery, classes, k, runtime.backend)
    return regression(gallery, classes, runtime.backend).vote(queries, k, runtime)


def costs_of(matches: Matches) -> np.ndarray:
    """The scores of matches, with the lower the closer whatever the measure."""
    return matches.scores if matches.gallery.method.measure == "distance" else 0 - matches.scores


def usual_temperature(votes: Votes, is_ridge: bool) -> float:
    """The nearest items' votes are in the method's own units, so theirs follows their spread."""
    if is_ridge:
        return ridge.TEMPERATURE
    return float(np.mean(votes.strengths[:, 0] - votes.rest)) / 8 or 1.0


def regression(gallery: Gallery, classes: np.ndarray, backend: Backend) -> ridge.Regression:
    """The gallery keeps it, on the host, for the next queries."""
    fit = partial(ridge.Regression.of, gallery, classes, backend)
    return gallery.derived(("regression", classes.tobytes()), lambda: fit().on(Backend())).on(
        backend
    )
