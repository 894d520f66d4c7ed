"""`cluster`: the pictures of each scene or object, the sharpest first."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from gpucomp.backends import Backend
from gpucomp.errors import InputError
from gpucomp.execution import spans
from gpucomp.io import images
from gpucomp.io.files import PathLike
from gpucomp.io.items import Collection, Items
from gpucomp.io.outputs import Guard
from gpucomp.similarity.comparison import Comparison, find
from gpucomp.similarity.graph.clustering import cluster_numbers
from gpucomp.similarity.options import Options
from gpucomp.similarity.retrieval.groups import LinkedGroups

_COMPARED_PIXELS = 640 * 480  # Sharpness is compared at one size, so a reduced copy counts as soft.
_READ_AT_ONCE = 8


class Clusters(LinkedGroups):
    """Every item, in one cluster. Iterating gives each cluster's names, the sharpest first.

    Attributes:
        members: Each cluster's positions in `items.names`. The largest cluster comes first.
    """

    noun = "cluster"

    @property
    def labels(self) -> np.ndarray:
        """The number of each item's cluster, from 1 as in the table."""
        numbers = np.repeat(np.arange(len(self.members)) + 1, list(map(len, self.members)))
        return numbers[np.argsort(np.concatenate(self.members))]


def cluster(
    items: Items,
    options: Options = Options(),
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
) -> Clusters:
    """Group the pictures of one scene or object, and the shots of a burst.

    `items` may be an index. `output` is written and resumed as by `neighbors`.

    >>> from gpucomp.io.samples import photograph
    >>> cat, coffee = photograph("chelsea"), photograph("coffee")
    >>> cluster([cat[:, :300], coffee, cat[:, 60:]]).labels.tolist()
    [1, 2, 1]
    """
    if not options.verifies or options.measure != "distance":
        raise InputError("`cluster` has a method of its own, and takes no other")
    source = find(items, options.reading).distinct()
    output = Guard(source.documents(), overwrite).table(output)
    with Comparison.resumable(source, options, output, "cluster", local=True) as (job, checkpoint):
        firsts = cluster_numbers(job, checkpoint)
        sizes, scores = np.bincount(firsts)[firsts], np.zeros(len(firsts))
        if job.gallery.collection.are_images and len(rows := np.flatnonzero(sizes > 1)):
            tiles = [job.gallery.positions[rows[span]] for span in spans(len(rows), _READ_AT_ONCE)]
            work = partial(_sharpness_of, job.gallery.collection, job.runtime.host_memory / 2)
            parts = job.runtime.on_host().map(work, tiles, "measuring sharpness")
            scores[rows] = [score for part in parts for score in part]
        order = np.lexsort((-scores, firsts, -sizes))
        result = Clusters(job.gallery, np.split(order, np.flatnonzero(np.diff(firsts[order])) + 1))
        if output is not None:
            result.save(output)
    return result


def _sharpness_of(
    items: Collection, memory: float, backend: Backend, positions: np.ndarray
) -> list[float]:
    """An item that cannot be read now, as one of an index may not be, comes last."""
    scores = []
    for position in positions.tolist():
        try:
            scores.append(sharpness(items.read(position, 4 * _COMPARED_PIXELS, memory)))
        except InputError:
            scores.append(-1.0)
    return scores


def sharpness(pixels: np.ndarray) -> float:
    """The deviation of the Laplacian of Gaussian, over the picture's own, so that exposure cancels.

    Smoothing first keeps noise from counting as detail.
    """
    import cv2

    grey = images.to_grey(Backend().download(pixels))
    scale = math.sqrt(_COMPARED_PIXELS / grey.size)
    size = [max(1, round(scale * side)) for side in grey.shape[::-1]]
    grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1)
    return float(cv2.Laplacian(smooth, cv2.CV_32F).std() / (smooth.std() + 1))
