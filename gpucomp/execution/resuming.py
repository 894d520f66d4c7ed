"""Tiles whose results are rows, kept in a checkpoint as they come."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias, TypeVar

import numpy as np

from gpucomp.execution.checkpoint import Checkpoint

T = TypeVar("T")
#: Arrays that mean the same when those of consecutive tiles are joined along their first axis.
Rows: TypeAlias = tuple[np.ndarray, ...]

_SECONDS = 2.0


def resumed(
    checkpoint: Checkpoint | None,
    name: str,
    tiles: Sequence[T],
    run: Callable[[Sequence[T]], Iterable[Rows]],
) -> Iterator[Rows]:
    """What `run(tiles)` yields, but the tiles that an earlier run finished come joined, from disk.

    The tiles must not depend on the resources, which may differ when the job goes on.
    """
    done = 0
    while checkpoint and (saved := checkpoint.load(f"{name}-{done}")):
        done = int(saved[0])
        yield saved[1:]
    unsaved, since = [], time.monotonic()
    for rows in run(tiles[done:]) if done < len(tiles) else ():
        if checkpoint:
            unsaved.append(rows)
            if time.monotonic() - since >= _SECONDS:
                joined = map(np.concatenate, zip(*unsaved, strict=True))
                checkpoint.save(f"{name}-{done}", np.array(done + len(unsaved)), *joined)
                done, unsaved, since = done + len(unsaved), [], time.monotonic()
        yield rows
