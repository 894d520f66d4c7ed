"""Labelling by kernel ridge regression on the context coder's signatures.

The nearest item decides a label alone, and by every table alike. Regression lets all the near
items vote, with weights that discount what they share with other classes. Its kernel is
exp(−γ d), where d is the squared distance between signatures. That is the context distance to
second order, and unlike it gives a positive definite kernel.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.context.tables import FULL_SCALE, starts
from gpucomp.execution import Runtime, fitting, spans
from gpucomp.similarity.methods.context import Context
from gpucomp.similarity.signed import Part, Signed

#: One regression serves a gallery up to this size. Past it, each query has one on its nearest.
MOST_AT_ONCE = 4096
LOCAL_ITEMS = 64

_GAMMA = 0.5  # For d scaled to a mean of 1 over the gallery's pairs.
_RIDGE = 0.005
# A class gathers votes from each of its items, near or not. Dividing by its size to this power
# keeps a class with few examples from losing its own queries to one with many.
_BALANCE = 0.4

# Each table's share of that mean, and whether it describes the thumbnail's layout.
_SHARES = {
    "pattern": (3, False),
    "half pattern": (1, False),
    "errors": (3, False),
    "shading": (1.5, False),
    "slopes by grey": (1, True),
    "slopes by row": (1, True),
    "grey by row": (1, True),
    "chroma": (7, False),
    "shapes": (1, True),
    "edges by place": (1.5, True),
    "1-grams": (1, False),
    "2-grams": (5, False),
    "3-grams": (10, False),
    "4-grams": (4, False),
}
# A table that barely varies is not blown up to its share. Chroma does not vary at all in grey.
_LEAST_SPREAD = {"chroma": 0.3}
_ANY_SPREAD = 0.005
# Layout counts in full once a pixel's row saves this share of the bits of its grey level. It saves
# a fifth for objects, faces and scenes, and a twentieth for textures, where layout is chance.
_TELLING_LAYOUT = 0.15
_LEAST_LAYOUT = 0.15


class Votes(NamedTuple):
    """Each query's class, and its vote: near 1 for a sure one, and near 0 for a guess."""

    classes: np.ndarray
    strengths: np.ndarray


@dataclass(frozen=True)
class Space:
    """Signatures as points whose squared distances are γ d, less the columns that tell nothing."""

    columns: Array
    mean: Array
    scales: Array

    @classmethod
    def of(cls, gallery: Signed, backend: Backend) -> Space:
        method = gallery.method
        assert isinstance(method, Context)
        sample = gallery.part(np.arange(0, len(gallery), -(-len(gallery) // 1024)))
        roots = sample.signatures(Backend()).astype(np.float32) / FULL_SCALE
        spreads = 2 * np.add.reduceat(roots.var(axis=0), starts(method.tables)[:-1])
        layout = _layout_weight(roots, method) if method.are_images else 1.0
        weights = np.empty(len(spreads))
        for number, table in enumerate(method.tables):
            share, is_layout = _SHARES[table.name]
            least = _LEAST_SPREAD.get(table.name, _ANY_SPREAD)
            weights[number] = share * (layout if is_layout else 1) / max(spreads[number], least)
        weights *= _GAMMA / max(float(weights @ spreads), 1.0)
        scales = method.spread(np.sqrt(weights) / FULL_SCALE)
        columns = np.arange(len(scales))
        if len(gallery) <= MOST_AT_ONCE:
            every = gallery.part(slice(0, len(gallery))).signatures(Backend())
            columns = np.flatnonzero(every.max(axis=0) > every.min(axis=0))
        mean = roots.mean(axis=0) * FULL_SCALE
        return cls(columns, mean[columns], scales[columns]).on(backend)

    def on(self, backend: Backend) -> Space:
        return Space(*map(backend.upload, (self.columns, self.mean, self.scales)))

    def points(self, backend: Backend, part: Part) -> Array:
        points = part.signatures(backend).take(self.columns, axis=1) - self.mean
        points *= self.scales
        return points


def _layout_weight(roots: np.ndarray, method: Context) -> float:
    number = [table.name for table in method.tables].index("grey by row")
    table, start = method.tables[number], starts(method.tables)[number]
    joint = np.square(roots[:, start : start + table.size]).reshape(
        -1, table.contexts, table.symbols
    )

    def bits(shares: np.ndarray) -> float:
        return float(-(shares * np.log2(shares + 1e-12)).sum())

    grey = bits(joint.sum(axis=1))
    saved = grey + bits(joint.sum(axis=2)) - bits(joint)
    return float(np.clip((saved / max(grey, 1e-3) / _TELLING_LAYOUT) ** 2, _LEAST_LAYOUT, 1))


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


def _handicaps(sizes: Array, classes: np.ndarray) -> Array:
    return (len(classes) / (int(classes.max()) + 1) / sizes.clip(1, None)) ** _BALANCE


def _winners(votes: Array) -> tuple[Array, Array]:
    return votes.argmax(axis=1), votes.max(axis=1)


def _gathered(results: list[tuple[Array, Array]], backend: Backend) -> Votes:
    return Votes(
        *(backend.download(backend.xp.concatenate(part)) for part in zip(*results, strict=True))
    )


@dataclass(frozen=True)
class Regression:
    """The regression of the classes, numbered from 0, on a whole gallery."""

    space: Space
    points: Array
    coefficients: Array

    @classmethod
    def of(cls, gallery: Signed, classes: np.ndarray, backend: Backend) -> Regression:
        space, points, kernel, targets = cls._system(gallery, classes, backend)
        targets *= _handicaps(targets.sum(axis=0), classes)
        return cls(space, points, backend.xp.linalg.solve(kernel, targets).astype(np.float32))

    @classmethod
    def left_out(cls, gallery: Signed, classes: np.ndarray, backend: Backend) -> Votes:
        """Each item's votes from the regression on all the others, in closed form."""
        _, _, kernel, targets = cls._system(gallery, classes, backend)
        inverse = backend.xp.linalg.inv(kernel)
        votes = targets - inverse @ targets / inverse.diagonal()[:, None]
        votes *= _handicaps(targets.sum(axis=0) - targets, classes)
        return _gathered([_winners(votes)], backend)

    @staticmethod
    def _system(gallery: Signed, classes: np.ndarray, backend: Backend) -> tuple[Array, ...]:
        space = Space.of(gallery, backend)
        points = space.points(backend, gallery.part(slice(0, len(gallery))))
        targets = backend.upload(classes[:, None] == np.arange(classes.max() + 1))
        return space, points, _ridged(backend, points), targets.astype(np.float64)

    def on(self, backend: Backend) -> Regression:
        points, coefficients = backend.upload(self.points), backend.upload(self.coefficients)
        return Regression(self.space.on(backend), points, coefficients)

    def vote(self, queries: Signed, runtime: Runtime) -> Votes:
        def work(backend: Backend, part: Part) -> tuple[Array, Array]:
            kernel = _kernel(backend, self.space.points(backend, part), self.points)
            return _winners(kernel @ self.coefficients)

        def job(runtime: Runtime) -> Votes:
            size = fitting(runtime.tile_memory / 4, 4 * sum(self.points.shape), 4096)
            size = min(size, max(256, -(-len(queries) // (4 * runtime.backend.lanes))))
            parts = map(queries.part, spans(len(queries), size))
            return _gathered(list(runtime.map(work, parts, "voting", local=True)), runtime.backend)

        return runtime.shrinking(job)


def vote_locally(
    queries: Signed, gallery: Signed, classes: np.ndarray, rows: np.ndarray, runtime: Runtime
) -> Votes:
    """The votes of a regression for each query on its own `rows` of the gallery."""
    space = Space.of(gallery, runtime.backend)
    handicaps = runtime.backend.upload(_handicaps(np.bincount(classes), classes))

    def job(runtime: Runtime) -> Votes:
        each = 8 * rows.shape[1] * gallery.store.shape[1]
        size = fitting(
            min(runtime.tile_memory / 2, runtime.backend.tile_flops / 2000), each, len(rows)
        )
        tiles = [
            (queries.part(span), gallery.part(rows[span].ravel()), classes[rows[span]])
            for span in spans(len(rows), size)
        ]
        results = runtime.map(partial(_local_votes, space, handicaps), tiles, "voting", local=True)
        return _gathered(list(results), runtime.backend)

    return runtime.shrinking(job)


def _local_votes(
    space: Space, handicaps: Array, backend: Backend, tile: tuple[Part, Part, np.ndarray]
) -> tuple[Array, Array]:
    xp, classes = backend.xp, backend.upload(tile[2])
    near = space.points(backend, tile[1]).reshape(*classes.shape, -1)
    towards = _kernel(backend, near, space.points(backend, tile[0])[:, None])
    weights = xp.linalg.solve(_ridged(backend, near), towards.astype(np.float64))
    votes = ((classes[:, :, None] == classes[:, None, :]).astype(np.float64) @ weights)[..., 0]
    winners, strengths = _winners(votes * handicaps[classes])
    return classes[xp.arange(len(classes)), winners], strengths
