"""Finished tiles kept on disk, so that an interrupted job goes on where it stopped."""

from __future__ import annotations

import hashlib
import logging
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from gpucomp import __version__
from gpucomp.errors import InputError
from gpucomp.io.files import exclusive, replacing

log = logging.getLogger(__name__)


class Checkpoint:
    """A hidden folder beside an output that holds the work done towards it."""

    def __init__(self, folder: Path) -> None:
        #: Jobs may keep files of their own here, such as the output while it is incomplete.
        self.folder = folder

    @classmethod
    @contextmanager
    def beside(cls, output: Path, *identity: object) -> Iterator[Checkpoint]:
        """The checkpoint of the job that writes `output`.

        The `repr` of `identity` must change with whatever changes the result: the options, and
        each input's `stamp`. Work kept under another identity is dropped. The folder is removed
        when the block ends normally or on bad input, and kept after any other failure.
        """
        root = output.with_name(f".{output.name}.partial")
        text = repr((__version__, identity)).encode(errors="backslashreplace")
        folder = root / hashlib.sha256(text).hexdigest()[:24]
        root.mkdir(parents=True, exist_ok=True)
        finished = False
        try:
            with exclusive(root / "lock", f"{output} is being written by another run", wait=0):
                for stale in root.iterdir():
                    if stale.is_dir() and stale != folder:
                        shutil.rmtree(stale)
                if folder.is_dir() and any(folder.iterdir()):
                    log.info("resuming the interrupted work on %s", output)
                folder.mkdir(exist_ok=True)
                try:
                    yield cls(folder)
                except InputError:
                    finished = True
                    raise
                finished = True
        finally:
            if finished:
                shutil.rmtree(root, ignore_errors=True)

    def save(self, name: str, *arrays: np.ndarray) -> None:
        """Keep `arrays` under `name`, whole or not at all."""
        with replacing(self.folder / f"{name}.npz") as partial:
            np.savez(partial, *arrays)

    def load(self, name: str) -> tuple[np.ndarray, ...] | None:
        """What was saved under `name`, or None if it is missing or damaged and must be redone."""
        try:
            with zipfile.ZipFile(self.folder / f"{name}.npz") as archive:
                if archive.testzip():
                    return None
            with np.load(self.folder / f"{name}.npz") as saved:
                return tuple(saved[f"arr_{number}"] for number in range(len(saved)))
        except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile):
            return None
