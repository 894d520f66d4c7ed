"""Classifying images by their coefficients."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gpucomp.errors import InputError
from gpucomp.execution import Resources, topk
from gpucomp.io.files import PathLike
from gpucomp.io.items import Collection, Items
from gpucomp.io.labels import Labels, folder_names, labelled_positions, labels_for
from gpucomp.io.tables.results import Predictions
from gpucomp.pca import solvers
from gpucomp.pca.basis import project
from gpucomp.pca.reading import images_of, read_rows, runtime_for

CLASSIFIERS = ("nearest", "linear")


class Answers(Predictions):
    """`Predictions` that unpack as `names, labels, scores`, like this package's other results."""

    def __iter__(self) -> Iterator[Any]:
        return iter((self.names, self.labels, self.scores))


def classify(
    gallery: Items,
    queries: Items,
    labels: Labels = None,
    *,
    components: solvers.Size = solvers.DEFAULT_SIZE,
    classifier: str = "nearest",
    spectrum: bool = False,
    resources: Resources = Resources(),
) -> Answers:
    """Fit components to the labelled `gallery`, and label each query by its coefficients.

    Args:
        classifier: `nearest` scores a query by its distance to the nearest gallery image, in grey
            levels (RMS). `linear` is logistic regression, and scores it by a probability.
        spectrum: Work on Fourier magnitudes, for images that are not aligned.

    >>> from gpucomp.io.samples import faces
    >>> classify(faces(), faces()[[7, 3]] // 8 * 8, range(100), components=20).labels
    ['7', '3']
    """
    if classifier not in CLASSIFIERS:
        raise InputError(f"unknown classifier {classifier!r}: use nearest or linear")
    gallery, queries = images_of(gallery), images_of(queries)
    gallery, given = gallery.labelled(gallery.labels(labels))
    with runtime_for(resources, gallery, queries) as runtime:
        known = read_rows(gallery, runtime, spectrum=spectrum)
        classes = np.array(given, object)[known.positions]
        asked = read_rows(queries, runtime, known.layout)
        rows = known.rows.resident(runtime)
        basis = solvers.fit(rows, components, runtime)
        seen, new = project(basis, rows, runtime), project(basis, asked.rows, runtime)
        if classifier == "linear":
            found, scores = _linear(seen, classes, new)
        else:
            nearest, distances = topk.nearest_vectors(seen, new, runtime)
            found, scores = classes[nearest], distances / np.sqrt(rows.width)
    return Answers(asked.names(queries), found.tolist(), scores)


def true_labels(
    answers: Predictions,
    queries: Collection,
    source: PathLike | None,
    known: Iterable[str],
    open_set: bool = False,
) -> list[str] | None:
    """The labels to judge `answers` by: those in the file `source`, or else the folders' names.

    Folders count only if they are named like `known` labels: all of them or, with `open_set`, any.
    """
    if source is not None:
        truth = labels_for(answers.names, source)
        labelled_positions(answers.names, truth)  # For its note: the others are not judged.
        return truth
    if queries.is_stack:
        return None
    folders, known = folder_names(answers.names), set(known)
    return folders if (any if open_set else all)(name in known for name in folders) else None


def _linear(
    seen: np.ndarray, classes: np.ndarray, new: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.linear_model import LogisticRegression

    names, targets = np.unique(classes, return_inverse=True)
    if len(names) < 2:
        raise InputError(f"every gallery image is labelled {names[0]!r}: a classifier needs two")
    # One scale for all, since whitening would weigh the noise in the last components as the first.
    scale = float(seen.std()) or 1.0
    model = LogisticRegression(max_iter=1000).fit(seen / scale, targets)
    probabilities = model.predict_proba(new / scale)
    return names[probabilities.argmax(axis=1)], probabilities.max(axis=1)
