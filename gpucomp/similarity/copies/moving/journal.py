"""The record of what was moved into a folder, and from where.

It is a file of JSON lines, to which a move is added, and flushed to disk, before it is made. It
never says whether a move was finished or undone: the files themselves do.
"""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from gpucomp.errors import InputError
from gpucomp.io.files import real

JOURNAL = ".gpucomp-moves.jsonl"
_FORMAT, _VERSION = "gpucomp moves", 2


class Root(NamedTuple):
    """The archive that a file was moved from.

    Attributes:
        path: Its real path.
        inode: Its number on its drive, which a renaming leaves as it is; or 0.
        folder: The real path that the folder of moved copies had then, if that is known.
    """

    path: str
    inode: int = 0
    folder: str = ""


class Move(NamedTuple):
    """One file's move.

    Attributes:
        source: The absolute path that the file had.
        target: Its path below the folder.
        copy: The absolute path that the copy had: `source`, unless this is its companion.
        keep: The absolute path of the file that was kept in the copy's stead.
        root: None if the archive is nowhere to be found now.
    """

    source: str
    target: str
    copy: str
    keep: str
    root: Root | None

    @property
    def unit(self) -> str:
        """The `target` of the copy, which its companions lie beside."""
        return PurePath(self.target).with_name(PurePath(self.copy).name).as_posix()


def read(folder: Path, archive: Path | None = None) -> list[Move]:
    """Every move that was begun, the last for each target, with the paths that hold today.

    Args:
        archive: Where an archive that cannot be found is now.
    """
    path, moves = folder / JOURNAL, dict[str, Move]()
    for line in path.read_bytes().splitlines() if path.exists() else ():
        try:
            move = _parsed(path, json.loads(line))
        except (json.JSONDecodeError, UnicodeDecodeError):
            continue  # A line that was cut short. Its move was never begun.
        except RecursionError as error:
            raise InputError(f"{path}: not a record of gpucomp's moves") from error
        moves.pop(move.target, None)
        moves[move.target] = move
    by_root = defaultdict(list)
    for move in moves.values():
        by_root[move.root].append(move)
    here = real(folder)
    places = {root: _place_of(root, own, here, archive) for root, own in by_root.items() if root}
    lost = {root.path for root, place in places.items() if place is None}
    if archive and len(lost) == 1 and archive not in places.values():  # The user's word will do.
        places = {root: place or archive for root, place in places.items()}
    return [_followed(move, places[move.root]) for move in moves.values() if move.root]


def _parsed(path: Path, record: Any) -> Move:
    if not isinstance(record, dict) or record.get("format") != _FORMAT:
        raise InputError(f"{path}: not a record of gpucomp's moves")
    if record.get("version") not in (1, _VERSION):
        raise InputError(f"{path}: written by a newer gpucomp; upgrade to use it")
    source, target, copy, keep = (str(record.get(name, "")) for name in Move._fields[:4])
    below, was = PurePath(target), PurePath(source)
    if below.anchor or ".." in below.parts or not below.parts or "\0" in target:
        raise InputError(f"{path}: damaged, as {target!r} is no place in this folder")
    if record["version"] == 1:  # Its target was the file's path below the archive.
        depth = len(below.parts) if was.parts[-len(below.parts) :] == below.parts else 1
        root = Root(str(was.parents[depth - 1] if len(was.parents) >= depth else was))
    else:
        inode = record.get("inode") if isinstance(record.get("inode"), int) else 0
        root = Root(str(record.get("root", "")), inode or 0, str(record.get("folder", "")))
    is_below = PurePath(root.path).is_absolute() and PurePath(root.path) in was.parents
    if not (is_below and PurePath(copy).name) or "\0" in source + copy + keep + root.folder:
        raise InputError(f"{path}: damaged, as {source!r} is no place in an archive")
    return Move(source, target, copy, keep, root)


def _place_of(root: Root, moves: list[Move], folder: Path, archive: Path | None) -> Path | None:
    """Where an archive is now: where the user says, where it lay from the folder, or as it was."""
    was = Path(root.path)
    keeps = [Path(m.keep).relative_to(was) for m in moves if Path(m.keep).is_relative_to(was)]
    places = [folder.parent / was.name, folder.parent, was]  # Version 1 does not say how it lay.
    if root.folder:
        places = [was]
        with suppress(ValueError):  # On Windows, no relative path leads to another drive.
            places.insert(0, real(folder / os.path.relpath(was, root.folder)))
    places = [archive, archive / was.name, *places] if archive else places
    places = [place for place in places if os.path.isdir(place)]  # noqa: PTH112  It never raises.
    for place in places:
        if place.stat().st_ino == root.inode != 0 or any(os.path.lexists(place / k) for k in keeps):
            return place
    if archive or (keeps and root.inode):
        return None
    # An empty folder is what a drive that is not mounted leaves.
    named = (place for place in places if place.name == was.name)
    return next((p for p in named if any(p.iterdir()) or not (keeps or root.inode)), None)


def _followed(move: Move, place: Path | None) -> Move:
    if move.root is None or place is None:
        return move._replace(root=None)
    if (was := move.root.path) == str(place):
        return move

    def today(path: str) -> str:
        return str(place / Path(path).relative_to(was)) if Path(path).is_relative_to(was) else path

    root = move.root._replace(path=str(place))
    return Move(today(move.source), move.target, today(move.copy), today(move.keep), root)


def add(folder: Path, moves: Iterable[Move]) -> None:
    def record(move: Move) -> dict[str, Any]:
        root = dict(zip(("root", "inode", "folder"), move.root or (), strict=True))
        return {"format": _FORMAT, "version": _VERSION, **move._asdict(), **root}

    with (folder / JOURNAL).open("a", encoding="ascii") as file:
        # The line end comes first, to close a line that a kill may have cut short.
        file.write("".join(f"\n{json.dumps(record(move))}" for move in moves))
        file.flush()
        os.fsync(file.fileno())


def entry_of() -> Callable[[str], str]:
    """Gives a function for the one path of a folder's entry. A link is an entry of its own."""
    real_folder = cache(os.path.realpath)

    def entry(path: str) -> str:
        folder, name = os.path.split(path)
        return os.path.join(real_folder(folder), name)  # noqa: PTH118  Ten times as fast.

    return entry
