"""Single-linkage groups: the items that chains of pairs within a distance connect."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

import numpy as np

from gpucomp.backends import Backend
from gpucomp.errors import InputError
from gpucomp.execution import Checkpoint
from gpucomp.execution.grid import Tile
from gpucomp.execution.resuming import Journal, joined
from gpucomp.io import tables
from gpucomp.io.files import PathLike
from gpucomp.io.items import Collection, Items
from gpucomp.io.outputs import Guard
from gpucomp.io.tables.results import Result
from gpucomp.similarity.comparison import Comparison, find
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.graph.candidates import is_exact
from gpucomp.similarity.methods.base import Method
from gpucomp.similarity.nearest import structures
from gpucomp.similarity.nearest.grid import grid_of, precise_costs
from gpucomp.similarity.options import Options
from gpucomp.similarity.retrieval.searching import ranked

_LINKS_A_ROUND = 10


@dataclass(frozen=True)
class LinkedGroups(Result):
    """Groups of two or more positions in `items.names`, the largest group first."""

    items: Gallery = field(repr=False)
    members: list[np.ndarray]
    noun: ClassVar[str] = "group"

    def __iter__(self) -> Iterator[list[str]]:
        names = self.items.names
        return ([names[member] for member in group] for group in self.members)

    def collections(self) -> dict[str, Collection]:
        return {"item": self.items.collection}

    def table(self) -> tables.Table:
        rows = ((number, name) for number, group in enumerate(self, 1) for name in group)
        return tables.Table((self.noun, "item"), rows, paths=("item",))


def groups_within(
    gallery: Items,
    within: float,
    options: Options = Options(),
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
) -> LinkedGroups:
    """Group the items that a chain of pairs at a distance of `within` or less connects.

    `output` is written and resumed as by `neighbors`.

    >>> list(groups_within([b"one text", b"another", b"one text"], 0))
    [['[0]', '[2]']]
    """
    if not 0 <= within < math.inf:
        raise InputError(f"the distance must be 0 or more, not {within}")
    if options.measure != "distance":
        raise InputError('`within` is a distance, so it cannot go with `measure="similarity"`')
    source = find(gallery, options.reading).distinct()
    output = Guard(source.paths(), overwrite).table(output)
    with Comparison.resumable(source, options, output, "within", within) as (
        comparison,
        checkpoint,
    ):
        roots = np.arange(len(comparison.gallery))
        if len(roots) > 1 and options.rerank:
            found = ranked(comparison, options.candidates, checkpoint)
            close = found.scores <= within
            roots = _united(roots, np.nonzero(close)[0], found.indices[close])
        elif is_exact(comparison) or len(roots) == 1:
            roots = _linked(comparison, within, checkpoint)
        else:
            roots = _linked_by_shortlist(comparison, within, checkpoint)
        result = LinkedGroups(comparison.gallery, _members(roots))
        if output is not None:
            result.save(output)
    return result


def _members(roots: np.ndarray) -> list[np.ndarray]:
    grouped = np.flatnonzero(np.bincount(roots)[roots] > 1)
    order = grouped[np.argsort(roots[grouped], kind="stable")]
    groups = np.split(order, np.flatnonzero(np.diff(roots[order])) + 1)
    return sorted(filter(len, groups), key=len, reverse=True)


def _linked(comparison: Comparison, within: float, checkpoint: Checkpoint | None) -> np.ndarray:
    """For each item, the first item of its group."""
    items, runtime = comparison.gallery, comparison.runtime
    grid, saved = grid_of(items, items, runtime).resumed(journal := Journal(checkpoint, "groups"))
    roots = saved[0] if saved else np.arange(len(items))
    work = partial(_close_pairs, items.method, items.method.costs_at(within))
    for (rows, columns), _ in grid.map(work, runtime):
        roots[:] = _united(roots, rows, columns)
        journal.snapshot(lambda: [grid.cut, roots])
    return roots


def _linked_by_shortlist(
    comparison: Comparison, within: float, checkpoint: Checkpoint | None
) -> np.ndarray:
    """As `_linked`, in rounds, as in Borůvka's algorithm.

    An item whose every match was close enough asks again, among the groups other than its own.
    """
    items, runtime = comparison.gallery, comparison.runtime
    search = structures.shortlist(items, runtime)
    roots = asking = np.arange(len(items))
    while len(asking):
        others = search.among_others(roots, runtime.backend)
        parts = others.chunks(
            items.block(asking), roots[asking], _LINKS_A_ROUND, runtime, checkpoint
        )
        (rows, costs), checkpoint = joined(parts), None
        close = costs <= items.method.costs_at(within)
        roots = _united(roots, asking[np.nonzero(close)[0]], rows[close])
        asking = asking[close[:, -1]]
    return roots


def _close_pairs(
    method: Method, cost: float, backend: Backend, tile: Tile
) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = map(
        backend.download, backend.xp.nonzero(precise_costs(method, backend, tile) <= cost)
    )
    return rows + tile.rows.start, columns + tile.columns.start


def _united(roots: np.ndarray, these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """The roots once each of `these` is in one group with its partner in `those`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    apart = roots[these] != roots[those]
    if not apart.any():
        return roots
    ends = roots[these[apart]], roots[those[apart]]
    links = coo_array((np.ones(len(ends[0]), bool), ends), shape=(len(roots),) * 2)
    groups = connected_components(links, directed=False)[1]
    return np.unique(groups, return_index=True)[1][groups[roots]]
