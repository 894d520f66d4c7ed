"""Labelling by kernel ridge regression on the context coder's signatures.

The nearest item decides a label alone. Regression lets all the near items vote, with weights that
discount what they share with other classes. Classes are numbered from 0.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.execution import Runtime, fitting, spans
from gpucomp.similarity.block import Block
from gpucomp.similarity.context.space import Space
from gpucomp.similarity.gallery import Gallery

#: One regression serves a gallery up to this size. Past it, see `vote_locally`.
MOST_AT_ONCE = 4096
LOCAL_ITEMS = 64

_RIDGE = 0.005
# A class gathers votes from each of its items, near or not. Dividing by its size to this power
# keeps a class with few examples from losing its own queries to one with many.
_BALANCE = 0.4
_MOST_SAMPLED_CLASSES = 128  # Of more, a sample of the gallery has too few examples each.


class Votes(NamedTuple):
    """Each query's class, and its vote: near 1 for a sure one, and near 0 for a guess."""

    classes: np.ndarray
    strengths: np.ndarray


def _kernel(backend: Backend, a: Array, b: Array) -> Array:
    """exp(−|a − b|²) for all pairs of rows, over any leading axes."""
    xp = backend.xp
    kernel = a @ b.swapaxes(-1, -2)
    kernel *= 2
    kernel -= xp.einsum("...i,...i->...", a, a)[..., :, None]
    kernel -= xp.einsum("...i,...i->...", b, b)[..., None, :]
    return xp.exp(kernel, out=kernel)


def _ridged(backend: Backend, points: Array) -> Array:
    kernel = _kernel(backend, points, points).astype(np.float64)
    diagonal = backend.xp.arange(points.shape[-2])
    kernel[..., diagonal, diagonal] = 1 + _RIDGE
    return kernel


def _handicaps(sizes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return (len(classes) / (classes.max() + 1) / sizes.clip(1)) ** _BALANCE


def _one_hot(classes: np.ndarray, count: int) -> np.ndarray:
    return (classes[:, None] == np.arange(count)).astype(np.float64)


@dataclass(frozen=True)
class Regression:
    """The regression of the classes on up to `MOST_AT_ONCE` items."""

    space: Space
    points: Array
    coefficients: Array

    @classmethod
    def of(cls, gallery: Gallery, classes: np.ndarray, backend: Backend) -> Regression:
        sizes = np.bincount(classes)
        targets = _one_hot(classes, len(sizes)) * _handicaps(sizes, classes)
        whole = gallery.block()
        return cls.fitted(Space.of(gallery, backend), whole, targets, backend)

    @classmethod
    def fitted(
        cls, space: Space, items: Block, targets: np.ndarray, backend: Backend
    ) -> Regression:
        points = space.points(backend, items)
        coefficients = backend.xp.linalg.solve(_ridged(backend, points), backend.upload(targets))
        return cls(space, points, coefficients.astype(np.float32))

    def on(self, backend: Backend) -> Regression:
        points, coefficients = backend.upload(self.points), backend.upload(self.coefficients)
        return Regression(self.space.on(backend), points, coefficients)

    def tallies(self, items: Block, runtime: Runtime) -> Iterator[np.ndarray]:
        """Every class's vote, for some of the items at a time."""

        def work(backend: Backend, part: Block) -> Array:
            points = self.space.points(backend, part)
            return _kernel(backend, points, self.points) @ self.coefficients

        size = fitting(runtime.tile_memory / 4, 4 * sum(self.points.shape), 2048)
        size = min(size, max(256, -(-len(items) // (4 * runtime.backend.lanes))))
        parts = [items[span] for span in spans(len(items), size)]
        return map(runtime.backend.download, runtime.map(work, parts, "voting", local=True))

    def vote(self, queries: Gallery, runtime: Runtime) -> Votes:
        def job(runtime: Runtime) -> Votes:
            tallies = self.tallies(queries.block(), runtime)
            winners = [(votes.argmax(axis=1), votes.max(axis=1)) for votes in tallies]
            return Votes(*map(np.concatenate, zip(*winners, strict=True)))

        return runtime.shrinking(job)


def left_out(gallery: Gallery, classes: np.ndarray, backend: Backend) -> Votes:
    """Each item's votes from the regression on all the others, in closed form."""
    points = Space.of(gallery, backend).points(backend, gallery.block())
    sizes = np.bincount(classes)
    targets = _one_hot(classes, len(sizes))
    inverse = backend.xp.linalg.inv(_ridged(backend, points))
    votes = targets - backend.download(
        inverse @ backend.upload(targets) / inverse.diagonal()[:, None]
    )
    votes *= _handicaps(sizes - targets, classes)
    return Votes(votes.argmax(axis=1), votes.max(axis=1))


def vote_locally(
    queries: Gallery, gallery: Gallery, classes: np.ndarray, rows: np.ndarray, runtime: Runtime
) -> Votes:
    """Votes in a large gallery, in which `rows` are each query's nearest.

    A regression on a sample of the gallery gives the broad shape of the classes. Each query then
    has a regression of its own, on what that one gets wrong about its nearest.
    """
    space, sizes = Space.of(gallery, runtime.backend), np.bincount(classes)
    weights = runtime.shrinking(partial(_local_weights, space, queries, gallery, rows))
    near = classes[rows]
    votes = np.concatenate(
        [
            np.einsum("qij,qj->qi", near[span, :, None] == near[span, None], weights[span])
            for span in spans(len(rows), 1024)
        ]
    )
    # No item may be in the sample that votes on it, so each half has a sample of the other.
    every = np.arange(len(gallery))
    halves = [(every[::2], every[1::2]), (every[1::2], every[::2])]
    groups = halves if queries is gallery else [(np.arange(len(queries)), every)]
    for asked, among in groups if len(sizes) <= _MOST_SAMPLED_CLASSES else []:
        sample = among[np.linspace(0, len(among) - 1, min(len(among), MOST_AT_ONCE)).astype(int)]
        targets = _one_hot(classes[sample], len(sizes))
        broad = Regression.fitted(space, gallery.block(sample), targets, runtime.backend)
        involved, places = np.unique(rows[asked], return_inverse=True)
        own, theirs = (
            np.concatenate(list(broad.tallies(part, runtime)))
            for part in (queries.block(asked), gallery.block(involved))
        )
        for column, weight in zip(places.reshape(len(asked), -1).T, weights[asked].T, strict=True):
            own -= weight[:, None] * theirs[column]
        votes[asked] += np.take_along_axis(own, near[asked], axis=1)
    votes *= _handicaps(sizes, classes)[near]
    return Votes(near[np.arange(len(near)), votes.argmax(axis=1)], votes.max(axis=1))


def _local_weights(
    space: Space, queries: Gallery, gallery: Gallery, rows: np.ndarray, runtime: Runtime
) -> np.ndarray:
    """The weight of each of its `rows` in each query's own regression."""

    def work(backend: Backend, span: slice) -> Array:
        near = space.points(backend, gallery.block(rows[span].ravel()))
        near = near.reshape(*rows[span].shape, len(space.columns))
        towards = _kernel(backend, near, space.points(backend, queries.block(span))[:, None])
        return backend.xp.linalg.solve(_ridged(backend, near), towards.astype(np.float64))[..., 0]

    room = min(runtime.tile_memory / 2, runtime.backend.tile_flops / 2000)
    size = fitting(room, 8 * rows.shape[1] * gallery.signatures.shape[1], len(rows))
    results = runtime.map(work, spans(len(rows), size), "voting", local=True)
    return runtime.backend.download(runtime.backend.xp.concatenate(list(results)))
