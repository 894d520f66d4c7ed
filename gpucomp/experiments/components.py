"""What the experiments on principal components share."""

from collections.abc import Sequence

import numpy as np

from gpucomp import pca
from gpucomp.errors import InputError
from gpucomp.execution import Runtime
from gpucomp.experiments.data import Dataset
from gpucomp.experiments.plan import Plan
from gpucomp.experiments.results import Score

NO_FIGURE = "The paper on PCA describes this use but gives no figure for it."


def scores(gallery: Dataset, queries: Dataset, sizes: Sequence[int], plan: Plan) -> list[Score]:
    """For each number of components, the two classifiers' accuracy and the variance kept."""
    shapes = sorted({item.shape for side in (gallery, queries) for item in side.items})
    if len(shapes) > 1:
        one, other = (f"{width} × {height}" for height, width in shapes[:2])
        raise InputError(f"the experiment needs images of one size, not both {one} and {other}")
    count = len(queries.labels)
    asked = queries.take(plan.drawn(np.ones(count, bool)))
    known, unknown = np.stack(gallery.items), np.stack(asked.items)
    with Runtime.open(plan.resources, pca.NEEDS) as runtime:
        basis = pca.fit(pca.Rows.of(known.reshape(len(known), -1)), pca.UpTo(max(sizes)), runtime)
    found, variances = [], []
    for size in dict.fromkeys(min(size, len(basis)) for size in sizes):
        for classifier in ("nearest", "linear"):
            answers = pca.classify(
                known,
                unknown,
                gallery.labels,
                components=size,
                classifier=classifier,
                resources=plan.resources,
            )
            hits = np.array(answers.labels) == asked.labels
            found.append(Score.of(classifier, str(size), hits, count))
        kept = float(basis.shares[:size].sum())
        variances.append(Score("variance kept", str(size), kept, len(known)))
    return found + variances
