"""Writing files whole or not at all, one writer at a time. `outputs` says which may be written."""

import logging
import mmap
import os
import secrets
import shutil
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from itertools import chain, takewhile
from pathlib import Path
from typing import IO, TypeAlias

from gpucomp.errors import GpucompError
from gpucomp.io import marks

log = logging.getLogger(__name__)

PathLike: TypeAlias = str | os.PathLike[str]

_POLL_SECONDS = 0.01
_PIECE = 1 << 24  # Bytes that are mapped at a time.


@dataclass(frozen=True)
class Output:
    """A path that a `Guard` has cleared for a result of this `kind`. Writers take it as a path."""

    path: Path
    kind: str

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()


def real(path: PathLike) -> Path:
    """Where `path` leads, through any links."""
    return Path(os.path.realpath(path))


def stamp(path: PathLike) -> tuple[int, int]:
    """A file's size and modification time, which change with its content; -1s if it is gone."""
    try:
        status = os.stat(path)  # noqa: PTH116  Called once for each of a million files.
    except OSError:
        return -1, -1
    return status.st_size, status.st_mtime_ns


def make_folders(folder: Path) -> None:
    """As `mkdir` with `parents`, which calls itself for each and so fails on a thousand."""
    missing = takewhile(lambda above: not above.is_dir(), chain([folder], folder.parents))
    for above in reversed(list(missing)):
        above.mkdir(exist_ok=True)


@cache
def is_installed(package: str) -> bool:
    """A GPU machine may lack some dependencies, and its benchmarks must still read plain files."""
    return find_spec(package) is not None


def checksum(file: IO[bytes]) -> int:
    """The CRC-32 of an open file, whose position, which forked processes share, is not used."""
    crc32: Callable[..., int] = zlib.crc32
    if is_installed("imagecodecs"):
        from imagecodecs import deflate_crc32 as crc32  # Three times as fast.

    crc, size = 0, os.fstat(file.fileno()).st_size
    for start in range(0, size, _PIECE):
        length = min(_PIECE, size - start)
        with mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ, offset=start) as piece:
            crc = crc32(piece, crc)
    return crc


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a hidden name, with the same suffix, that becomes `path` if the block succeeds."""
    target = real(path)
    make_folders(target.parent)
    partial = target.with_name(f".partial-{secrets.token_hex(6)}{Path(path).suffix}")
    try:
        if target.exists():  # It may be private, so its successor is too from the start.
            partial.touch(0o600)
        yield partial
        publish(partial, path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def publish(finished: Path, path: PathLike) -> None:
    """Give `finished` the name `path` in one step, with the permissions of the file it replaces.

    If `path` is an `Output`, the file is first marked with its kind.
    """
    target = real(path)
    with finished.open("r+b") as file:
        if isinstance(path, Output):
            marks.write(file, path.suffix, path.kind)
        file.flush()
        os.fsync(file.fileno())
    if target.exists():
        _inherit_permissions(target, finished)
    finished.replace(target)


def copy_owner(old: Path, new: Path) -> None:
    """Give `new` the owner and the group of `old`, as far as we may."""
    with suppress(OSError):  # Some file systems have no owners, and only root can give files away.
        if sys.platform != "win32":
            status = old.stat()
            os.chown(new, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)


def _inherit_permissions(old: Path, new: Path) -> None:
    copy_owner(old, new)
    with suppress(OSError):
        shutil.copystat(old, new)  # Unlike `copymode`, it copies access control lists.
    os.utime(new)


def sole_writer(path: PathLike, wait: float) -> AbstractContextManager[None]:
    """Keep other writers from `path`, after waiting up to `wait` seconds for a turn."""
    target = real(path)
    lock = target.with_name(f".{target.name}.lock")
    return exclusive(lock, f"{path} is being written by another run", wait)


@contextmanager
def exclusive(lock: Path, refusal: str, wait: float) -> Iterator[None]:
    """Hold `lock` against other threads and processes, or raise `refusal` after `wait` seconds.

    The lock dies with the process that holds it, and its file is removed on release.
    """
    deadline, told = time.monotonic() + wait, False
    make_folders(lock.parent)
    while True:
        with lock.open("ab") as file:
            if _acquired(file):
                # A file that the last holder removed after we opened it keeps nobody out.
                if not os.fstat(file.fileno()).st_nlink:
                    continue
                try:
                    yield
                finally:
                    with suppress(OSError):  # Windows removes no open file.
                        lock.unlink()
                return
        if time.monotonic() >= deadline:
            raise GpucompError(refusal)
        if not told:
            log.info("%s; waiting for it to finish", refusal)
            told = True
        time.sleep(_POLL_SECONDS)


def _acquired(file: IO[bytes]) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
