"""Giving one file another name, on any drive, so that a kill at any moment leaves it whole."""

from __future__ import annotations

import errno
import filecmp
import hashlib
import os
import re
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from gpucomp.io.files import PathLike, copy_owner, real

PARTIAL = re.compile(r"\.partial-[0-9a-f]{12}")


def are_equal(first: PathLike, second: PathLike) -> bool:
    filecmp.clear_cache()
    return filecmp.cmp(first, second, shallow=False)


def partial_of(target: Path) -> Path:
    """The name of a file on its way to `target`. A later run can find it and clear it away."""
    return target.with_name(f".partial-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]}")


def mirror_folder(folder: Path, model: Path) -> None:
    """Make a folder and those above it, each with the owner and permissions of its counterpart."""
    missing = []
    while not folder.exists():
        missing.append((folder, model))
        folder, model = folder.parent, model.parent
    for folder, model in reversed(missing):
        folder.mkdir(exist_ok=True)
        copy_owner(model, folder)
        with suppress(OSError):
            shutil.copystat(model, folder)  # Unlike `copymode`, it copies access control lists.
            folder.chmod(stat.S_IMODE(folder.stat().st_mode) | stat.S_IRWXU)


def relocate(source: Path, target: Path, resuming: bool) -> None:
    """Give the file its new name, and only then take away the old.

    With `resuming`, a target with the same bytes is taken for this very move, cut short.
    """
    if os.path.lexists(target):
        if not (
            resuming and not target.is_symlink() and target.is_file() and are_equal(source, target)
        ):
            raise FileExistsError(errno.EEXIST, "this name is taken", str(target))
        if real(source) == real(target):
            raise FileExistsError(errno.EEXIST, "this is the file itself", str(target))
        source.unlink()
        return
    mirror_folder(target.parent, source.parent)
    try:
        _rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _copy(source, target)
        _take_away(source, target)


def _rename(source: Path, target: Path) -> None:
    try:
        os.link(source, target)  # Unlike a rename, it fails if the name has just been taken.
    except OSError as error:
        if error.errno in (errno.EEXIST, errno.EXDEV) or os.path.lexists(target):
            raise
        source.rename(target)  # A memory card's file system has no links.
    else:
        _take_away(source, target)


def _take_away(source: Path, target: Path) -> None:
    """Remove the old of a file's two names; or if its folder forbids that, the new."""
    try:
        source.unlink()
    except PermissionError:
        target.unlink()
        raise


def _copy(source: Path, target: Path) -> None:
    """Onto another drive, where it gets its name only once it is whole and on the disk."""
    partial = partial_of(target)
    partial.unlink(missing_ok=True)
    try:
        with source.open("rb") as old, partial.open("xb") as new:
            copy_owner(source, partial)
            with suppress(OSError):
                shutil.copymode(source, partial)
            shutil.copyfileobj(old, new)
            new.flush()
            os.fsync(new.fileno())
        with suppress(OSError):
            shutil.copystat(source, partial)
        if not are_equal(source, partial):
            raise OSError(errno.EIO, "it changed while it was copied", str(source))
        _rename(partial, target)
    finally:
        partial.unlink(missing_ok=True)
    with suppress(OSError):  # Windows cannot flush a folder.
        handle = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
