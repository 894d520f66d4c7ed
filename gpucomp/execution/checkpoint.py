"""Finished tiles kept on disk, so that an interrupted job goes on where it stopped."""

from __future__ import annotations

import hashlib
import logging
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np

from gpucomp import __version__
from gpucomp.errors import InputError
from gpucomp.io import npy
from gpucomp.io.files import PathLike, real, replacing, sole_writer

log = logging.getLogger(__name__)


class Checkpoint:
    """A hidden folder beside an output that holds the work done towards it."""

    def __init__(self, place: Path) -> None:
        self._place = place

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
    def beside(cls, output: PathLike, *identity: object) -> Iterator[Checkpoint]:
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
                yield cls(place)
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
