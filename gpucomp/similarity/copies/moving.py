"""Moving copies into a folder, and back. No file is replaced, and none is ever without a name."""

from __future__ import annotations

import errno
import filecmp
import os
import secrets
import shutil
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from gpucomp.backends.threads import ordered_map, usable_cores
from gpucomp.errors import InputError
from gpucomp.execution import progress
from gpucomp.io.files import PathLike, exclusive, real
from gpucomp.io.images import decoding
from gpucomp.similarity.copies import journal, sameness, sidecars
from gpucomp.similarity.copies.journal import Move
from gpucomp.similarity.copies.traits import traits_of

_CHECKERS = 4  # Each may hold two whole photographs.


class Moves(NamedTuple):
    """`done` has where each file was and where it is now; `skipped`, a path and the reason."""

    done: list[tuple[str, str]]
    skipped: list[tuple[str, str]]


def check_folder(folder: PathLike, roots: Sequence[str], reference: Iterable[str] = ()) -> Path:
    """The real path of a folder that can take the copies from under `roots`."""
    target = real(folder)
    if any(real(root).is_relative_to(target) for root in roots):
        raise InputError(f"{folder} holds the items themselves; move the copies to another folder")
    if any(target.is_relative_to(real(path)) for path in reference if Path(path).is_dir()):
        raise InputError(f"{folder} lies in the reference, which is never changed")
    existing = next(place for place in (target, *target.parents) if place.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(
            f"{folder}: cannot move files here, as {existing} is not a writable folder"
        )
    journal.read(target)
    return target


def move(
    pairs: Sequence[tuple[str, str]],
    folder: PathLike,
    roots: Sequence[str],
    reference: Sequence[str] = (),
    reviewed: Container[str] = (),
) -> Moves:
    """Of each `(copy, keep)`, move the copy into `folder`, if it is still identical or the same.

    Args:
        roots: The folders that were searched. A file keeps its path below their common parent,
            and stays if a link in them leads to it.
        reference: Files that must stay, and folders whose links must still lead somewhere.
        reviewed: Copies that a person has chosen to move, and that need not be the same.
    """
    target, result = check_folder(folder, roots, reference), Moves([], [])
    if not pairs:
        return result
    with _locked(target), progress.task("moving", len(pairs)) as advance:
        mover = _Mover(target, roots, reference, [keep for _, keep in pairs])
        checks = ordered_map(partial(_check, reviewed), pairs, min(_CHECKERS, usable_cores()))
        for (copy, keep), (states, doubt) in zip(pairs, checks, strict=True):
            try:
                if reason := doubt or mover.obstacle(copy) or mover.doubt_about(keep):
                    result.skipped.append((copy, reason))
                elif states != _states(copy, keep):
                    result.skipped.append((copy, "it or the one to keep has just changed"))
                else:
                    result.done.extend(mover.move(copy, keep))
            except OSError as error:
                result.skipped.append((copy, _cause(error)))
            advance(1)
    return result


def moved(folder: PathLike) -> list[Move]:
    """The files that are in `folder` now, and that `restore` would put back."""
    return [move for move in journal.read(Path(folder)) if (Path(folder) / move.target).is_file()]


def restore(folder: PathLike, copies: Iterable[PathLike] | None = None) -> Moves:
    """Put back the files that were moved into `folder`, unless their places have been taken.

    Args:
        copies: Only the files that had these paths, and their sidecars.
    """
    target, result = real(folder), Moves([], [])
    if not (target / journal.JOURNAL).is_file():
        raise InputError(f"{folder}: no copies were moved to this folder")
    entry = journal.entry_of()
    wanted = None if copies is None else {entry(os.fspath(copy)) for copy in copies}
    with _locked(target):
        blocked = set()
        # A sidecar stays with its copy, and so comes after it.
        for move in sorted(moved(target), key=lambda move: move.source != move.copy):
            if wanted is not None and move.copy not in wanted:
                continue
            here = target / move.target
            try:
                if move.copy in blocked:
                    raise OSError(errno.EEXIST, "its picture could not be put back")
                _relocate(here, Path(move.source), resuming=True)
            except OSError as error:
                blocked.add(move.source)
                result.skipped.append((str(here), _cause(error)))
                continue
            result.done.append((str(here), move.source))
            for parent in Path(move.target).parents[:-1]:
                with suppress(OSError):
                    (target / parent).rmdir()
        if not moved(target):
            (target / journal.JOURNAL).unlink()
    return result


def _locked(folder: Path) -> AbstractContextManager[None]:
    return exclusive(folder / ".gpucomp-moves.lock", f"{folder} is in use by another run", 60)


def _cause(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error)


def _states(*paths: str) -> list[tuple[int, ...]]:
    statuses = [Path(path).stat() for path in paths]
    return [(status.st_ino, status.st_size, status.st_mtime_ns) for status in statuses]


def _equal(first: PathLike, second: PathLike) -> bool:
    filecmp.clear_cache()
    return filecmp.cmp(first, second, shallow=False)


def _check(reviewed: Container[str], pair: tuple[str, str]) -> tuple[list[tuple[int, ...]], str]:
    """The two files' states before they were read, and why the copy must stay, if it must."""
    copy, keep = pair
    try:
        states = _states(copy, keep)
        if copy in reviewed or _equal(copy, keep):
            return states, ""
        ours, theirs = traits_of(copy), traits_of(keep)
        if sameness.may_be_same(ours, theirs):
            both = decoding.decode(copy), decoding.decode(keep), ours, theirs
            if (found := sameness.compare(*both)).same and found.source >= 0:
                return states, ""
    except OSError as error:
        return [], _cause(error)
    except InputError as error:
        return [], str(error)
    return [], f"it is not the same as {keep} now"


class _Mover:
    def __init__(
        self, folder: Path, roots: Sequence[str], reference: Sequence[str], keeps: list[str]
    ) -> None:
        self.folder, self.entry = folder, journal.entry_of()
        self.base = Path(os.path.commonpath(list(map(os.path.abspath, roots))))
        self.begun = {move.target: move.source for move in journal.read(folder)}
        self.staying = {_identity(path) for path in (*reference, *keeps)}
        folders = (path for path in (*roots, *reference) if Path(path).is_dir())
        links = {*reference, *keeps, *_links_under(folders)}
        self.linked = {hop for link in links for hop in self._hops(link)}
        self.sidecars = cache(self._sidecars_in)

    def _hops(self, path: str) -> Iterator[str]:
        """The entries through which a link leads, up to its file."""
        for _ in range(40):
            if not Path(path).is_symlink():
                return
            yield (path := self.entry(str(Path(path).parent / Path(path).readlink())))

    def obstacle(self, path: str) -> str:
        if _identity(path) in self.staying:
            return "it is one to keep"
        if self.entry(path) in self.linked:
            return "a link leads to it"
        return "it is a link, and takes no room" if Path(path).is_symlink() else ""

    def doubt_about(self, keep: str) -> str:
        """A folder of moved copies is there to be deleted, with whatever else it holds."""
        for folder in real(keep).parents:
            if folder == self.folder or (folder / journal.JOURNAL).exists():
                return f"the one to keep lies in {folder}, among moved copies"
        return ""

    def _sidecars_in(self, folder: Path) -> dict[str, list[tuple[str, list[str]]]]:
        """For each file, its sidecars, each with all the files that it belongs to."""
        found = defaultdict(list)
        for sidecar, owners in sidecars.owners(map(str, folder.iterdir())).items():
            for owner in owners:
                found[owner].append((sidecar, owners))
        return found

    def move(self, copy: str, keep: str) -> list[tuple[str, str]]:
        """A sidecar goes with the last file that it belongs to. They go together or not at all."""
        # A link to a folder keeps its own name there. Only `entry` follows a `..` after a link.
        below = Path(os.path.abspath(copy)).parent.relative_to(self.base)  # noqa: PTH100
        copy = self.entry(copy)
        files = [
            sidecar
            for sidecar, owners in self.sidecars(Path(copy).parent).get(copy, ())
            if Path(sidecar).is_file() and not self.obstacle(sidecar)
            and not any(os.path.lexists(owner) for owner in owners if owner != copy)
        ]  # fmt: skip
        moves = [
            Move(file, (below / Path(file).name).as_posix(), copy, self.entry(keep))
            for file in (*files, copy)
        ]
        for source, target, *_ in moves:
            place = self.folder / target
            ours = self.begun.get(target) == source
            if os.path.lexists(place) and not (ours and _equal(source, place)):
                raise FileExistsError(errno.EEXIST, "this name is taken", str(place))
        journal.add(self.folder, moves)
        done: list[tuple[str, str]] = []
        try:
            for source, target, *_ in moves:
                _relocate(Path(source), self.folder / target, self.begun.get(target) == source)
                done.append((source, str(self.folder / target)))
            Path(keep).stat()  # Another run may have moved it meanwhile.
        except OSError:
            for source, target in done:
                _relocate(Path(target), Path(source), False)
            raise
        return done


def _identity(path: str) -> tuple[object, ...]:
    """Equal for two paths to one entry of a folder, as in other case or through another mount."""
    with suppress(OSError):
        folder = Path(path).parent.stat()
        return folder.st_dev, folder.st_ino, Path(path).lstat().st_ino or Path(path).name.lower()
    return ()


def _links_under(folders: Iterable[str]) -> Iterator[str]:
    """The symbolic links in these folders, hidden or not, and in those that they lead to."""
    waiting, seen = list(map(os.path.realpath, folders)), set()
    while waiting:
        if (folder := waiting.pop()) in seen:
            continue
        seen.add(folder)
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_symlink():
                    yield entry.path
                with suppress(OSError):
                    if entry.is_dir() and not Path(folder).is_relative_to(below := real(entry)):
                        waiting.append(str(below))


def _relocate(source: Path, target: Path, resuming: bool) -> None:
    """Give the file its new name, and only then take away the old.

    With `resuming`, a target with the same bytes is taken for this very move, cut short.
    """
    if os.path.lexists(target):
        if not (
            resuming and not target.is_symlink() and target.is_file() and _equal(source, target)
        ):
            raise FileExistsError(errno.EEXIST, "this name is taken", str(target))
        if real(source) == real(target):
            raise FileExistsError(errno.EEXIST, "this is the file itself", str(target))
        source.unlink()
        return
    target.parent.mkdir(parents=True, exist_ok=True)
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
    partial = target.with_name(f".partial-{secrets.token_hex(6)}")
    try:
        with source.open("rb") as old, partial.open("xb") as new:
            with suppress(OSError):
                shutil.copymode(source, partial)
            shutil.copyfileobj(old, new)
            new.flush()
            os.fsync(new.fileno())
        with suppress(OSError):
            shutil.copystat(source, partial)
        if not _equal(source, partial):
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
