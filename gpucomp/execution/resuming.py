"""Tiles whose results are rows, kept in a checkpoint as they come."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias, TypeVar

import numpy as np

from gpucomp.execution import progress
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
    covers: Callable[[Rows], int] = lambda rows: 1,
) -> Iterator[Rows]:
    """What `run(tiles)` yields, but the tiles that an earlier run finished come joined, from disk.

    The tiles must not depend on the resources, which may differ when the job goes on.

    Args:
        covers: How many tiles one of the results stands for.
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
                reached = done + sum(map(covers, unsaved))
                checkpoint.save(f"{name}-{done}", np.array(reached), *joined(unsaved))
                done, unsaved, since = reached, [], time.monotonic()
        yield rows


def in_stretches(
    label: str, count: int, size: int, work: Callable[[slice], Rows], checkpoint: Checkpoint | None
) -> Iterator[Rows]:
    """The `work` on `count` items, `size` at a time, as one task. It gives a row for each item."""

    def run(todo: Sequence[int]) -> Iterator[Rows]:
        with progress.task(label, len(todo)) as advance:
            for start in todo[::size]:
                rows = work(slice(start, min(start + size, count)))
                advance(len(rows[0]))
                yield rows

    return resumed(checkpoint, label, range(count), run, covers=lambda rows: len(rows[0]))


def joined(parts: Iterable[Rows]) -> Rows:
    return tuple(map(np.concatenate, zip(*parts, strict=True)))
