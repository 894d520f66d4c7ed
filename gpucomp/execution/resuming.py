"""Resuming: finished tiles are kept on disk, so that an interrupted job goes on from there."""

from __future__ import annotations

import hashlib
import logging
import shutil
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from gpucomp import __version__
from gpucomp.errors import InputError
from gpucomp.execution import progress
from gpucomp.execution.resources import Tuning
from gpucomp.io import npy
from gpucomp.io.files import PathLike, real, replacing, sole_writer

T = TypeVar("T")
#: Arrays that mean the same when those of consecutive tiles are joined along their first axis.
Rows: TypeAlias = tuple[np.ndarray, ...]

_SAVE_SPACING = 20  # After a slow save, the next waits this many times as long as it took.

log = logging.getLogger(__name__)


class Checkpoint:
    """A hidden folder beside an output that holds the work done towards it."""

    def __init__(self, place: Path, tuning: Tuning) -> None:
        self._place, self.tuning = place, tuning

    @cached_property
    def folder(self) -> Path:
        """Where the job may keep files of its own, such as the output while it is incomplete.

        Work kept under another identity is dropped only now, so a mistyped command spares it.
        """
        for other in self._place.parent.iterdir():
            if other.is_dir() and other != self._place:
                shutil.rmtree(other)
        self._place.mkdir(exist_ok=True)
        return self._place

    @classmethod
    @contextmanager
    def beside(
        cls, output: PathLike, *identity: object, tuning: Tuning = Tuning()
    ) -> Iterator[Checkpoint]:
        """The checkpoint of the job that writes `output`.

        The `repr` of `identity` must change with whatever changes the result: the options, and
        each input's `stamp`. The folder is removed when the block ends normally or on bad input,
        and kept after any other failure.
        """
        target = real(output)
        root = target.with_name(f".{target.name}.partial")
        text = repr((__version__, identity)).encode(errors="backslashreplace")
        place = root / hashlib.sha256(text).hexdigest()[:24]
        with sole_writer(output, wait=0):
            root.mkdir(exist_ok=True)
            if resuming := place.is_dir() and any(place.iterdir()):
                log.info("resuming the interrupted work on %s", output)
            try:
                yield cls(place, tuning)
            except BaseException as error:
                if isinstance(error, InputError) and not resuming:
                    shutil.rmtree(place, ignore_errors=True)
                if not any(root.glob("*/*")):
                    shutil.rmtree(root, ignore_errors=True)
                raise
            shutil.rmtree(root, ignore_errors=True)

    def save(self, name: str, *arrays: np.ndarray) -> None:
        """Keep `arrays` under `name`, whole or not at all."""
        with replacing(self.folder / f"{name}.npz") as partial:
            np.savez(partial, *arrays)

    def load(self, name: str) -> tuple[np.ndarray, ...] | None:
        """What was saved under `name`, or None if it is missing or damaged and must be redone."""
        try:
            with zipfile.ZipFile(self._place / f"{name}.npz") as archive:
                if archive.testzip():
                    return None
            return npy.unzipped(self._place / f"{name}.npz")
        except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile):
            return None


class Journal:
    """How far a pass over tiles has come, and what it has found. It is saved now and then.

    A pass either `append`s each tile's results or, if tiles add up to one state, saves that with
    `snapshot`. Each record is named by the tile at which it starts, and holds where it ends.

    Attributes:
        done: How many tiles are finished, with those of the records that `replay` has given.
    """

    def __init__(self, checkpoint: Checkpoint | None, name: str) -> None:
        self.checkpoint, self.name, self.done, self._saved = checkpoint, name, 0, 0
        self._unsaved: list[Rows] = []
        self._since, self._save_took = time.monotonic(), 0.0

    def replay(self) -> Iterator[Rows]:
        """The records of earlier runs, as far as they are whole."""
        while self.checkpoint and (record := self.checkpoint.load(f"{self.name}-{self.done}")):
            self.done = self._saved = int(record[0])
            yield record[1:]

    def append(self, rows: Rows, tiles: int = 1) -> None:
        self.done += tiles
        if self.checkpoint:
            self._unsaved.append(rows)
            self._save_if_due(self._saved, lambda: joined(self._unsaved))

    def snapshot(self, state: Callable[[], Sequence[np.ndarray]]) -> None:
        self.done += 1
        self._save_if_due(0, state)

    def _save_if_due(self, start: int, arrays: Callable[[], Sequence[np.ndarray]]) -> None:
        if not (checkpoint := self.checkpoint):
            return
        now, tuning = time.monotonic(), checkpoint.tuning
        if now - self._since >= tuning.save_seconds * max(1, _SAVE_SPACING * self._save_took):
            checkpoint.save(f"{self.name}-{start}", np.array(self.done), *arrays())
            self._saved, self._unsaved, self._since = self.done, [], time.monotonic()
            self._save_took = self._since - now


def resumed(
    checkpoint: Checkpoint | None,
    name: str,
    tiles: Sequence[T] | np.ndarray,
    run: Callable[[Any], Iterable[Rows]],
    covers: Callable[[Rows], int] = lambda rows: 1,
) -> Iterator[Rows]:
    """What `run(tiles)` yields, but the tiles that an earlier run finished come joined, from disk.

    The tiles must not depend on the resources, which may differ when the job goes on.

    Args:
        covers: How many tiles one of the results stands for.
    """
    journal = Journal(checkpoint, name)
    yield from journal.replay()
    for rows in run(tiles[journal.done :]) if journal.done < len(tiles) else ():
        journal.append(rows, covers(rows))
        yield rows


def in_chunks(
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
