"""The edges of the match graph whose two pictures were cut from one, as their pixels show."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csgraph

from gpucomp.backends import Backend
from gpucomp.errors import InputError
from gpucomp.execution import spans
from gpucomp.io.items import Collection
from gpucomp.similarity.comparison import Comparison
from gpucomp.similarity.copies import links
from gpucomp.similarity.copies.archive import Picture
from gpucomp.similarity.graph.match_graph import MatchGraph
from gpucomp.similarity.local import features, geometry
from gpucomp.similarity.local.photometric import photometric_check

#: From the strongest: a copy as `duplicates` knows it, two crops of one picture that overlap, and
#: a pair that falls just short of either. A split keeps those together too, to leave a margin.
COPY, CROP, NEARLY = range(3)

# These were chosen by looking at the pairs of a fifth of Caltech-101's classes.
_MIN_SHARED, _MIN_CELLS = 0.1, 24  # Of one of the two pictures.
#: What the median cell must save for a `CROP` along the axes, for any other, and for `NEARLY`.
_UPRIGHT_BITS, _TURNED_BITS, _NEARLY_BITS = 1.4, 1.8, 1.1
_MAX_TILT = 0.02  # An editor crops along the axes, as a camera in a hand does only by chance.
_TURNED_SHARE = 0.6  # Two shots may share a flat background, but hardly as much as this.
_LEAST_COPY_BITS = 0.5  # No copy saves fewer, so most pairs are compared only once.
_PAIRS_A_TILE = 48


class Overlap(NamedTuple):
    """Two rows of a gallery. `shares` has how much of each picture the other one shows."""

    first: int
    second: int
    kind: int
    shares: tuple[float, float]
    bits: float = 0.0


class _Guess(NamedTuple):
    rows: tuple[int, int]
    positions: tuple[int, int]
    transform: np.ndarray
    support: float


def components(count: int, pairs: np.ndarray) -> np.ndarray:
    """For each of `count` items, the number of its connected component under (n, 2) `pairs`."""
    links = coo_array((np.ones(len(pairs), bool), tuple(pairs.reshape(-1, 2).T)), (count, count))
    return csgraph.connected_components(links, directed=False)[1]


def overlaps(within: Comparison, wanted: np.ndarray) -> list[Overlap]:
    """Among the `wanted` rows of the gallery."""
    if not within.verifies or len(within.gallery) < 2:
        return []
    guesses, runtime = list(_guesses(within, wanted)), within.runtime
    # A tile decodes each of its pictures once, so the pairs of one scene go together.
    scenes = components(len(wanted), np.array([guess.rows for guess in guesses], int))
    guesses.sort(key=lambda guess: (scenes[guess.rows[0]], guess.rows))
    tiles = [guesses[span] for span in spans(len(guesses), _PAIRS_A_TILE)]
    work = partial(_checked, within.gallery.collection, runtime.host_memory / 2)
    return [found for part in runtime.on_host().map(work, tiles, "comparing") for found in part]


def _guesses(within: Comparison, wanted: np.ndarray) -> Iterator[_Guess]:
    gallery, seen = within.gallery, set()
    values, edges = gallery.features(within.runtime), MatchGraph.of(within).edges
    wholes = cache(lambda row: features.Features.unpack(features.coarse(values[row])))
    edges = edges[wanted[edges["source"]] & wanted[edges["target"]]]
    for edge in edges[np.argsort(-edges["supports"], kind="stable")]:
        rows, support = (int(edge["source"]), int(edge["target"])), float(edge["supports"])
        if rows in seen or rows[::-1] in seen:
            continue
        seen.add(rows)
        if support >= links.PLAUSIBLE:
            transform = edge["transforms"].astype(float)
        elif (transform := links.whole_transform(*map(wholes, rows))) is None:
            continue
        if max(_shares(transform)) >= _MIN_SHARED:
            yield _Guess(rows, tuple(gallery.positions[list(rows)].tolist()), transform, support)


def _shares(transform: np.ndarray) -> tuple[float, float]:
    first, second = (
        geometry.area(geometry.overlap(way)) for way in (np.linalg.inv(transform), transform)
    )
    return min(1, first), min(1, second)


def _checked(
    items: Collection, memory: float, backend: Backend, tile: list[_Guess]
) -> list[Overlap]:
    picture = cache(lambda at: Picture.of(items.read(at, features.READ_PIXELS, memory)))
    found = []
    for rows, positions, transform, support in tile:
        try:
            first, second = map(picture, positions)
        except InputError:  # It has gone since it was read.
            continue
        fit = photometric_check(first.grey, second.grey, transform)
        shares = _shares(fit.transform)
        if fit.bits >= _LEAST_COPY_BITS and links.link_between(
            first, second, [(fit.transform, support)]
        ):
            found.append(Overlap(*rows, COPY, shares, fit.bits))
        elif fit.bits >= _NEARLY_BITS and fit.cells >= _MIN_CELLS and max(shares) >= _MIN_SHARED:
            is_crop = fit.bits >= _UPRIGHT_BITS and _is_upright(fit.transform)
            is_crop |= fit.bits >= _TURNED_BITS and max(shares) >= _TURNED_SHARE
            found.append(Overlap(*rows, CROP if is_crop else NEARLY, shares, fit.bits))
    return found


def _is_upright(transform: np.ndarray) -> bool:
    corners = geometry.mapped(transform, geometry.CORNERS)
    sides = np.sort(abs(corners - np.roll(corners, 1, axis=0)), axis=1)
    return bool((sides[:, 0] < _MAX_TILT * sides[:, 1]).all())
