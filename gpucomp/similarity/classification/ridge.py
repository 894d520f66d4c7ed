"""Labelling by kernel ridge regression on the context coder's signatures.

The nearest item decides a label alone. Regression lets all the near items vote, with weights that
discount what they share with other classes. Classes are numbered from 0.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.context.signature import FULL_SCALE, IMAGES, Specification
from gpucomp.backends.linalg import LinearAlgebra
from gpucomp.execution import Runtime, fitting, spans
from gpucomp.similarity.classification.scores import ClassScores
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.methods.block import Block

#: One regression serves a gallery up to this size. Past it, see `vote_locally`.
MOST_AT_ONCE = 4096
LOCAL_ITEMS = 64
#: The temperature that usually turns these votes into probabilities.
TEMPERATURE = 0.08

_RIDGE = 0.005
_CLASS_WEIGHT_POWER = 0.4
# While it costs nothing, float64 keeps a query's votes free of the rounding of its tile.
_PRECISE_VALUES = 1 << 18
# Beside the kernel matrix, of up to 134 MB, other arrays are made this many values at a time.
_VALUES_AT_ONCE = 1 << 21
_GLOBAL_VOTES = 128  # An item keeps this many votes of the global regression. The rest are near 0.

#: The mean squared distance between a gallery's points.
MEAN_SQUARE = 0.5
_SAMPLE = 1024

# Layout counts in full once a pixel's row saves this share of the bits of its grey level. It saves
# a fifth for objects, faces and scenes, and a twentieth for textures, where layout is chance.
_INFORMATIVE_LAYOUT = 0.15
_LEAST_LAYOUT = 0.15


@dataclass(frozen=True)
class Space:
    """Signatures as points: the columns in which the gallery varies, with their means and scales.

    Squared distance between the points is the context distance to second order. Unlike that, it
    gives the positive definite kernel that regression needs.
    """

    columns: Array
    mean: Array
    scales: Array

    @classmethod
    def of(cls, gallery: Gallery, backend: Backend) -> Space:
        assert gallery.method.specification is not None
        sample = gallery.block(np.arange(0, len(gallery), -(-len(gallery) // _SAMPLE)))
        signatures = sample.signatures(Backend())
        scales = signature_scales(signatures, gallery.method.specification)
        return cls.spanning(gallery.block(), signatures.mean(axis=0), scales, backend)

    @classmethod
    def spanning(
        cls, items: Block, mean: np.ndarray, scales: np.ndarray, backend: Backend
    ) -> Space:
        """Without the columns in which all of `items` are equal."""
        first = items[:1].signatures(backend)
        varies = backend.xp.zeros(len(scales), bool)
        for span in spans(len(items), _SAMPLE):
            varies |= (items[span].signatures(backend) != first).any(axis=0)
        columns = np.flatnonzero(backend.download(varies))
        return cls(columns, mean[columns].astype(np.float32), scales[columns]).on(backend)

    def on(self, backend: Backend) -> Space:
        return Space(*map(backend.upload, (self.columns, self.mean, self.scales)))

    def points(self, backend: Backend, part: Block) -> Array:
        points = part.signatures(backend).take(self.columns, axis=1) - self.mean
        points *= self.scales
        return points


def signature_scales(signatures: np.ndarray, spec: Specification) -> np.ndarray:
    """A factor for each column, which gives each table its share of the signatures' spread."""
    roots = signatures.astype(np.float32) / FULL_SCALE
    spreads = 2 * np.add.reduceat(roots.var(axis=0), spec.starts[:-1])
    layout = _layout_weight(roots) if spec == IMAGES else 1.0
    weights = np.empty(len(spreads))
    for number, table in enumerate(spec.tables):
        share = table.share * (layout if table.is_layout else 1)
        weights[number] = share / max(spreads[number], table.least_spread)
    weights *= MEAN_SQUARE / max(float(weights @ spreads), 1.0)
    return spec.spread(np.sqrt(weights) / FULL_SCALE)


def _layout_weight(roots: np.ndarray) -> float:
    table = next(table for table in IMAGES.tables if table.name == "grey by row")
    start = IMAGES.start(table.name)
    joint = np.square(roots[:, start : start + table.size]).reshape(
        -1, table.contexts, table.symbols
    )

    def bits(shares: np.ndarray) -> float:
        return float(-(shares * np.log2(shares + 1e-12)).sum())

    grey = bits(joint.sum(axis=1))
    saved = grey + bits(joint.sum(axis=2)) - bits(joint)
    return float(np.clip((saved / max(grey, 1e-3) / _INFORMATIVE_LAYOUT) ** 2, _LEAST_LAYOUT, 1))


def _rbf_kernel(backend: Backend, a: Array, b: Array) -> Array:
    """exp(−|a − b|²) for all pairs of rows, over any leading axes."""
    xp = backend.xp
    kernel = a @ b.swapaxes(-1, -2)
    kernel *= 2
    kernel -= xp.einsum("...i,...i->...", a, a)[..., :, None]
    kernel -= xp.einsum("...i,...i->...", b, b)[..., None, :]
    return xp.exp(kernel, out=kernel)


def _regularised_kernel(backend: Backend, points: Array) -> Array:
    kernel = _rbf_kernel(backend, points, points).astype(np.float64)
    diagonal = backend.xp.arange(points.shape[-2])
    kernel[..., diagonal, diagonal] = 1 + _RIDGE
    return kernel


def _solver(backend: Backend, points: Array) -> Callable[[Array], Array]:
    """Solves the equations of the `_regularised_kernel` of the points, which is held only once."""
    kernel = backend.xp.empty((len(points), len(points)))
    for span in spans(len(points), _VALUES_AT_ONCE // len(points)):
        before = slice(span.start)
        kernel[span, span] = _regularised_kernel(backend, points[span])
        kernel[span, before] = _rbf_kernel(backend, points[span], points[before])
        kernel[before, span] = kernel[span, before].T
    return backend.use(LinearAlgebra).solver(kernel)


def _class_weights(sizes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A class gathers votes from each of its items, near or not, so a small one needs weight."""
    mean_size = len(classes) / (classes.max() + 1)
    return (mean_size / sizes.clip(1)) ** _CLASS_WEIGHT_POWER


def _one_hot(classes: np.ndarray, among: slice) -> np.ndarray:
    return (classes[:, None] == np.arange(among.start, among.stop)).astype(np.float64)


@dataclass(frozen=True)
class Regression:
    """The regression of the classes on up to `MOST_AT_ONCE` items."""

    space: Space
    points: Array
    coefficients: Array

    @classmethod
    def of(cls, space: Space, examples: Block, classes: np.ndarray, backend: Backend) -> Regression:
        """`examples` has a row for each of `classes`, or the same number of views of each."""
        weights = _class_weights(np.bincount(classes), classes)
        views = len(examples) // len(classes)
        return cls.fitted(space, examples, classes.repeat(views), weights, backend)

    @classmethod
    def fitted(
        cls, space: Space, items: Block, classes: np.ndarray, weights: np.ndarray, backend: Backend
    ) -> Regression:
        """Each item's target is its class's weight for that class, and 0 for the others."""
        points = space.points(backend, items)
        if points.size <= _PRECISE_VALUES:
            points = points.astype(np.float64)
        solve = _solver(backend, points)
        coefficients = backend.xp.empty((len(points), len(weights)), points.dtype)
        for span in spans(len(weights), _VALUES_AT_ONCE // len(points)):
            coefficients[:, span] = solve(backend.upload(_one_hot(classes, span) * weights[span]))
        return cls(space, points, coefficients)

    def on(self, backend: Backend) -> Regression:
        points, coefficients = backend.upload(self.points), backend.upload(self.coefficients)
        return Regression(self.space.on(backend), points, coefficients)

    def vote(self, queries: Block, k: int, runtime: Runtime) -> ClassScores:
        def work(backend: Backend, part: Block) -> Array:
            points = self.space.points(backend, part).astype(self.points.dtype, copy=False)
            return _rbf_kernel(backend, points, self.points) @ self.coefficients

        def job(runtime: Runtime) -> ClassScores:
            size = fitting(runtime.tile_memory / 4, 4 * sum(self.points.shape), 2048)
            size = min(size, max(256, -(-len(queries) // (4 * runtime.backend.lanes))))
            parts = [queries[span] for span in spans(len(queries), size)]
            tables = map(runtime.backend.download, runtime.map(work, parts, "voting", local=True))
            return ClassScores.joined(ClassScores.best_of(table, k) for table in tables)

        return runtime.retry_on_out_of_memory(job)


def leave_one_out(
    space: Space,
    examples: Block,
    classes: np.ndarray,
    k: int,
    backend: Backend,
    rows: np.ndarray | None = None,
) -> ClassScores:
    """The votes for the first view of each example, or of `rows`, from all the other examples.

    With H the inverse of the ridged kernel, the residuals of a group g of rows, when the regression
    is fitted without them, are H[g, g]⁻¹ (H Y)[g]. So nothing is fitted twice.
    """
    sizes, views = np.bincount(classes), len(examples) // len(classes)
    rows = np.arange(len(classes)) if rows is None else rows
    solve = _solver(backend, space.points(backend, examples))
    by_class, firsts = np.argsort(classes, kind="stable"), np.cumsum(sizes) - sizes

    def votes_for(some: np.ndarray) -> ClassScores:
        group = (some[:, None] * views + np.arange(views)).ravel()
        units = backend.upload((np.arange(len(examples))[:, None] == group).astype(np.float64))
        inverse = backend.download(solve(units)).T.reshape(len(some), views, len(classes), views)
        coefficients = np.zeros((len(some), views, len(sizes)))
        sums = np.add.reduceat(inverse.sum(axis=3)[..., by_class], firsts[sizes > 0], axis=2)
        coefficients[..., sizes > 0] = sums
        residuals = np.linalg.solve(inverse[np.arange(len(some)), :, some], coefficients)[:, 0]
        targets = _one_hot(classes[some], slice(0, len(sizes)))
        weights = _class_weights(sizes - targets, classes)
        return ClassScores.best_of((targets - residuals) * weights, k)

    at_once = max(1, _VALUES_AT_ONCE // (len(examples) * views))
    return ClassScores.joined(votes_for(rows[span]) for span in spans(len(rows), at_once))


def vote_locally(
    queries: Gallery,
    gallery: Gallery,
    classes: np.ndarray,
    nearest: np.ndarray,
    own_rows: np.ndarray | None,
    k: int,
    runtime: Runtime,
) -> ClassScores:
    """Votes in a large gallery, for the classes of each query's `nearest` rows.

    A global regression g, fitted to a sample, gives the broad shape of the classes. Each query q
    then has a local regression, with weights w, on what g gets wrong about its nearest items j:

        vote(q) = g(q) + Σ w[q, j] · (one_hot(class of j) − g(j))

    Args:
        own_rows: If the queries are items of the gallery, their rows in it.
    """
    space = Space.of(gallery, runtime.backend)
    weights = runtime.retry_on_out_of_memory(
        partial(_local_weights, space, queries, gallery, nearest)
    )
    sizes = np.bincount(classes)
    count = len(sizes)
    near_classes, votes = classes[nearest], np.empty(nearest.shape, np.float32)
    for asked, sample in _samples(len(queries), len(gallery), own_rows):
        global_votes = _global_votes(space, gallery.block(sample), classes[sample], count, runtime)
        neighbours, places = np.unique(nearest[asked], return_inverse=True)
        places = places.reshape(len(asked), -1)
        labels = _sparse(classes[neighbours, None], np.ones((len(neighbours), 1)), count)
        residuals = labels - global_votes(gallery.block(neighbours))
        for span in spans(len(asked), MOST_AT_ONCE):
            rows = asked[span]
            local_weights = _sparse(places[span], weights[rows], len(neighbours))
            total = global_votes(queries.block(rows)) + local_weights @ residuals
            votes[rows] = total[np.arange(len(rows))[:, None], near_classes[rows]].toarray()
    votes *= _class_weights(sizes, classes)[near_classes]
    found = ClassScores.among(near_classes, votes, k, count)
    return replace(found, rest=np.minimum(found.rest, 0))  # A class with no near item has no vote.


def _samples(
    queries: int, items: int, own_rows: np.ndarray | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Groups of queries, each with an even sample of the gallery for its global regression.

    No item may be in the sample that votes on it. So when the queries are the gallery's own, the
    odd rows are sampled for the even ones, and the even for the odd.
    """
    rows = np.arange(items)
    groups = [(np.arange(queries), rows)]
    if own_rows is not None:
        groups = [(np.flatnonzero(own_rows % 2 != odd), rows[odd::2]) for odd in (0, 1)]
    for asked, pool in groups:
        if len(asked):
            picks = np.linspace(0, len(pool) - 1, min(len(pool), MOST_AT_ONCE)).astype(int)
            yield asked, pool[picks]


def _global_votes(
    space: Space, sample: Block, classes: np.ndarray, count: int, runtime: Runtime
) -> Callable[[Block], Any]:
    """The regression on a sample with these `classes`, as sparse (items, `count`) votes."""
    sampled, numbers = np.unique(classes, return_inverse=True)
    regression = Regression.fitted(space, sample, numbers, np.ones(len(sampled)), runtime.backend)

    def votes_for(items: Block) -> Any:
        votes = regression.vote(items, _GLOBAL_VOTES, runtime)
        return _sparse(sampled[votes.ranking], votes.values, count)

    return votes_for


def _sparse(columns: np.ndarray, values: np.ndarray, width: int) -> Any:
    """The sparse matrix whose every row has its `values` at its `columns`."""
    from scipy.sparse import csr_array

    starts = np.arange(0, columns.size + 1, columns.shape[1])
    cells = values.astype(np.float32).ravel(), columns.ravel(), starts
    return csr_array(cells, shape=(len(columns), width))


def _local_weights(
    space: Space, queries: Gallery, gallery: Gallery, rows: np.ndarray, runtime: Runtime
) -> np.ndarray:
    """The weight of each of its `rows` in each query's own regression."""

    def work(backend: Backend, span: slice) -> Array:
        near = space.points(backend, gallery.block(rows[span].ravel()))
        near = near.reshape(*rows[span].shape, len(space.columns))
        towards = _rbf_kernel(backend, near, space.points(backend, queries.block(span))[:, None])
        return backend.use(LinearAlgebra).solve(
            _regularised_kernel(backend, near), towards.astype(np.float64)
        )[..., 0]

    room = min(runtime.tile_memory / 2, runtime.backend.tile_flops / 2000)
    size = fitting(room, 8 * rows.shape[1] * gallery.signatures.shape[1], len(rows))
    results = runtime.map(work, spans(len(rows), size), "voting", local=True)
    return runtime.backend.download(runtime.backend.xp.concatenate(list(results)))
