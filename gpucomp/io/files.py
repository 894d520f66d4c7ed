"""Writing outputs whole or not at all, one writer at a time."""

import logging
import os
import secrets
import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeAlias

from gpucomp.errors import GpucompError, InputError

log = logging.getLogger(__name__)

PathLike: TypeAlias = str | os.PathLike[str]


def _real(path: PathLike) -> Path:
    return Path(os.path.realpath(path))


def stamp(path: PathLike) -> tuple[int, int]:
    """A file's size and modification time, which change with its content; -1s if it is gone."""
    try:
        status = os.stat(path)  # noqa: PTH116  Called once for each of a million files.
    except OSError:
        return -1, -1
    return status.st_size, status.st_mtime_ns


def check_output(
    path: PathLike, inputs: Iterable[PathLike] = (), suffixes: Collection[str] = ()
) -> Path:
    """Refuse, before any work, an output that is an input, is no file or has the wrong suffix."""
    output = Path(path)
    if suffixes and output.suffix.lower() not in suffixes:
        raise InputError(f"{output}: the output's name must end in {' or '.join(suffixes)}")
    if output.exists():
        if not output.is_file():
            raise InputError(f"{output}: not a file; give the name of a file to write")
        if any(Path(source).exists() and output.samefile(source) for source in inputs):
            raise InputError(f"{output}: this is one of the inputs; write to another name")
    folder = next(parent for parent in _real(output).parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{output}: cannot write here, as {folder} is not a writable folder")
    return output


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a hidden name, with the same suffix, that becomes `path` if the block succeeds."""
    target = _real(check_output(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".partial-{secrets.token_hex(6)}{Path(path).suffix}")
    try:
        yield partial
        publish(partial, target)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def publish(finished: Path, path: PathLike) -> None:
    """Flush `finished` to the disk, then give it the name `path` in one step."""
    with finished.open("r+b") as file:
        os.fsync(file.fileno())
    finished.replace(_real(path))


@contextmanager
def exclusive(lock: Path, refusal: str, wait: float) -> Iterator[None]:
    """Hold `lock` against other threads and processes, or raise `refusal` after `wait` seconds.

    SQLite's file lock works on every platform and dies with the process that holds it.
    """
    start, told = time.monotonic(), False
    with closing(sqlite3.connect(lock, timeout=0.2, isolation_level=None)) as connection:
        while True:
            try:
                connection.execute("PRAGMA journal_mode = OFF")
                connection.execute("BEGIN EXCLUSIVE")
                break
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise GpucompError(f"{lock}: {error}") from error
                if time.monotonic() - start >= wait:
                    raise GpucompError(refusal) from error
            if not told:
                log.info("%s; waiting for up to %.0f s", refusal, wait)
                told = True
        yield
