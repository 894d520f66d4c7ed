"""The matrix of domains × ranges, cut into tiles that fit the budget and reduced tile by tile."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.fractal import PANEL, Matching, Windows
from gpucomp.execution import Runtime, fitting, spans

Spans = tuple[slice, slice]

# Domains and ranges in a CPU core's tile: the domains stay in the L2 cache, and it takes a tenth
# of a second. A faster device gets more of both, up to four times the ranges.
_CORE_DOMAINS, _CORE_RANGES = 2048, 16384
# A block is held about this many times over while it is prepared.
_COPIES = 4


def _tiles(
    runtime: Runtime, domains: Windows, ranges: Windows, dtype: Any, pair_bytes: float
) -> list[Spans]:
    speed = runtime.workers.tile_flops / Backend.tile_flops
    most = int(_CORE_DOMAINS * speed), int(_CORE_RANGES * min(speed, 4))
    each = _COPIES * ranges.block**2 * np.dtype(dtype).itemsize
    share = runtime.workers.tile_memory / 2
    width = PANEL * fitting(share, each * PANEL, most[1] // PANEL)
    height = fitting(share, each + pair_bytes * min(width, len(ranges)), most[0])
    return list(product(spans(len(domains), height), spans(len(ranges), width)))


def _work(
    reduction: str,
    arguments: tuple[float, ...],
    dtype: Any,
    domains: Windows,
    ranges: Windows,
    backend: Backend,
    tile: Spans,
) -> Any:
    matching = backend.use(Matching)
    rows = matching.domains(domains.take(tile[0]).on(backend), dtype)
    columns = matching.ranges(ranges.take(tile[1]).on(backend), dtype)
    return getattr(matching, reduction)(rows, columns, *arguments)


def _reduced(
    runtime: Runtime,
    domains: Windows,
    ranges: Windows,
    reduction: str,
    *arguments: float,
    dtype: Any = np.float32,
    pair_bytes: float = 0,
) -> Iterator[tuple[Spans, Any]]:
    """Each tile, with what the method of `Matching` named `reduction` makes of it."""
    tiles = _tiles(runtime, domains, ranges, dtype, pair_bytes)
    work = partial(_work, reduction, arguments, dtype, domains, ranges)
    return zip(tiles, runtime.map(work, tiles, "Matching domains"), strict=True)


def contrasts(runtime: Runtime, windows: Windows) -> Array:
    """Each window's standard deviation."""
    matching = runtime.backend.use(Matching)
    found = matching.xp.empty(len(windows), np.float64)
    size = fitting(runtime.memory, _COPIES * 8 * windows.block**2, 1 << 16)
    for part in spans(len(windows), size):
        found[part] = matching.ranges(windows.take(part)).contrasts
    return found


def errors(runtime: Runtime, domains: Windows, ranges: Windows, out: Array) -> None:
    """Fill `out`, an array of the host or of the backend, with Er in double precision."""
    backend = runtime.backend
    fetch = backend.download if isinstance(out, np.ndarray) else backend.upload
    # Finished tiles wait their turn, so up to three are held for each that is being computed.
    for tile, found in _reduced(runtime, domains, ranges, "errors", dtype=float, pair_bytes=12):
        out[tile] = fetch(found)


def counts(
    runtime: Runtime, domains: Windows, ranges: Windows, threshold: float, dtype: Any = np.float32
) -> Array:
    """For each domain, how many of the ranges have Er ≤ `threshold`."""
    scores = runtime.backend.xp.zeros(len(domains), np.int64)
    for (rows, _), found in _reduced(runtime, domains, ranges, "counts", threshold, dtype=dtype):
        scores[rows] += found
    return scores


def coverage(runtime: Runtime, domains: Windows, ranges: Windows, threshold: float) -> np.ndarray:
    """`Matching.coverage`, on the host."""
    words = np.empty((len(domains), -(-len(ranges) // PANEL)), np.uint64)
    tiles = _reduced(runtime, domains, ranges, "coverage", threshold, pair_bytes=3 / 8)
    for (rows, columns), found in tiles:
        words[rows, columns.start // PANEL :][:, : found.shape[1]] = runtime.backend.download(found)
    return words


def least_errors(runtime: Runtime, domains: Windows, ranges: Windows) -> Array:
    """For each range, its least Er over the domains."""
    xp = runtime.backend.xp
    least = xp.full(len(ranges), np.inf, np.float32)
    for (_, columns), (found, _) in _reduced(runtime, domains, ranges, "nearest"):
        least[columns] = xp.minimum(least[columns], found)
    return least
