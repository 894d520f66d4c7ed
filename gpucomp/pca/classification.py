"""Classifying images by their coefficients."""

import numpy as np

from gpucomp.errors import InputError
from gpucomp.execution import Resources, Runtime
from gpucomp.io.items import Items
from gpucomp.io.labels import Labels
from gpucomp.pca import nearest, solvers
from gpucomp.pca.basis import project
from gpucomp.pca.nearest import Answers
from gpucomp.pca.reading import images_of, read_rows

CLASSIFIERS = ("nearest", "linear")
_CANDIDATES = 4  # Enough to make up for float32's rounding.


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
    with Runtime.open(resources, nearest.NEEDS) as runtime:
        known = read_rows(gallery, runtime, spectrum=spectrum)
        classes = np.array(nearest.labels_for(gallery, known.positions, labels), object)
        asked = read_rows(queries, runtime, known.layout)
        rows = known.rows.resident(runtime)
        basis = solvers.fit(rows, components, runtime)
        seen, new = project(basis, rows, runtime), project(basis, asked.rows, runtime)
        if classifier == "linear":
            found, scores = _linear(seen, classes, new)
        else:
            candidates = nearest.shortlist(seen, new, _CANDIDATES, runtime)
            indices, distances = nearest.closest(seen, new, candidates)
            found, scores = classes[indices], distances / np.sqrt(rows.width)
    return Answers(nearest.names_at(queries, asked.positions), found.tolist(), scores)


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
