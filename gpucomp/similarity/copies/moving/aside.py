"""The folder of moved copies: what it may hold, and putting them back."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from gpucomp.errors import InputError
from gpucomp.io.files import PathLike, exclusive, real
from gpucomp.similarity.copies.moving import journal
from gpucomp.similarity.copies.moving.journal import JOURNAL, Move
from gpucomp.similarity.copies.moving.transfer import PARTIAL, partial_of, relocate

_LOCK, _WAIT_SECONDS = ".gpucomp-moves.lock", 60
#: What a file manager leaves in a folder that was only looked at.
_TRACES = {".ds_store", ".directory", "desktop.ini", "thumbs.db"}


class Moves(NamedTuple):
    """`done` has where each file was and where it is now; `skipped`, a path and the reason."""

    done: list[tuple[str, str]]
    skipped: list[tuple[str, str]]

    def to_json(self) -> dict[str, Any]:
        return {
            "done": [{"from": old, "to": new} for old, new in self.done],
            "skipped": [{"path": path, "reason": reason} for path, reason in self.skipped],
        }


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
    check_holds_only_moves(target)
    return target


def check_holds_only_moves(folder: Path) -> None:
    """The user will delete this folder, so nothing else may be in it."""
    if stranger := next(_strangers(folder), None):
        raise InputError(
            f"{folder} holds {stranger.relative_to(folder)}, which was not moved there; "
            "give `move_to` a new or empty folder"
        )


def _files(folder: Path) -> Iterator[Path]:
    """All that is no folder, hidden or not."""
    waiting = [folder] if folder.is_dir() else []
    while waiting:
        for path in waiting.pop().iterdir():
            if path.is_dir() and not path.is_symlink():
                waiting.append(path)
            else:
                yield path


def _strangers(folder: Path) -> Iterator[Path]:
    files = list(_files(folder))  # First, as another run records each move before it makes it.
    ours = {folder / name for name in (JOURNAL, _LOCK, *(m.target for m in journal.read(folder)))}
    ours |= {parent for path in ours for parent in path.parents}
    for path in files:
        name = path.name.removeprefix("._")  # macOS keeps a file's attributes under this name.
        is_trace = name.lower() in _TRACES or PARTIAL.fullmatch(name)
        if not (is_trace or path.parent / name in ours):
            yield path


@contextmanager
def opened(folder: Path) -> Iterator[None]:
    """Keep other runs out, and clear away the partial files that a killed one has left."""
    with exclusive(folder / _LOCK, f"{folder} is in use by another run", _WAIT_SECONDS):
        partials = [path for path in _files(folder) if PARTIAL.fullmatch(path.name)]
        for path in (*partials, *(partial_of(Path(move.source)) for move in moved(folder))):
            with suppress(OSError):
                path.unlink()
        yield


def cause(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error)


def moved(folder: PathLike, archive: Path | None = None) -> list[Move]:
    """The files that are in `folder` now, in the order in which they came."""
    moves = journal.read(Path(folder), archive)
    return [move for move in moves if os.path.lexists(Path(folder) / move.target)]


def restore(
    folder: PathLike, copies: Iterable[PathLike] | None = None, *, archive: PathLike | None = None
) -> Moves:
    """Put back the files that were moved into `folder`, unless their places have been taken.

    Args:
        copies: Only the files that had these paths, and their companions.
        archive: Where the archive is now, if it was moved without the folder.
    """
    target, result, entry = real(folder), Moves([], []), journal.entry_of()
    if not (target / JOURNAL).is_file():
        raise InputError(f"{folder}: no copies were moved to this folder")
    if archive is not None and not Path(archive).is_dir():
        raise InputError(f"{archive}: no such folder, though `archive` names it")
    wanted = None if copies is None else {entry(os.fspath(copy)) for copy in copies}
    with opened(target):
        moves = moved(target, None if archive is None else real(archive))
        moves = [move for move in moves if wanted is None or move.copy in wanted]
        if lost := next((move for move in moves if move.root is None), None):
            raise InputError(
                f"nothing was put back, as the archive that held {lost.source} is missing or not "
                "mounted; if it has moved, give its new place as `archive`"
            )
        blocked = set()
        # The latest move of a name is undone first. Companions stay with their copy, so follow it.
        moves.reverse()
        for move in sorted(moves, key=lambda move: move.source != move.copy):
            here = target / move.target
            try:
                if move.unit in blocked:
                    raise OSError(errno.EEXIST, "its picture could not be put back")
                relocate(here, Path(move.source), resuming=True)
            except OSError as error:
                blocked.add(move.target)
                result.skipped.append((str(here), cause(error)))
                continue
            result.done.append((str(here), move.source))
            for parent in Path(move.target).parents[:-1]:
                with suppress(OSError):
                    (target / parent).rmdir()
        strangers = list(_strangers(target))
        if wanted is None:
            result.skipped.extend((str(path), "the record does not name it") for path in strangers)
        if not (strangers or moved(target)):
            (target / JOURNAL).unlink()
    return result
