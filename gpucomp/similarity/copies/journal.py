"""The record of what was moved into a folder, and from where.

It is a file of JSON lines, to which a move is added, and flushed to disk, before it is made. It
never says whether a move was finished or undone: the files themselves do.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path, PurePath
from typing import NamedTuple

from gpucomp.errors import InputError

JOURNAL = ".gpucomp-moves.jsonl"
_FORMAT, _VERSION = "gpucomp moves", 1


class Move(NamedTuple):
    """One file's move.

    Attributes:
        source: The absolute path that the file had.
        target: Its path below the folder.
        copy: The absolute path that the copy had: `source`, unless this is its sidecar.
        keep: The absolute path of the file that was kept in the copy's stead.
    """

    source: str
    target: str
    copy: str
    keep: str


def read(folder: Path) -> list[Move]:
    """Every move that was begun, the last for each target."""
    path = folder / JOURNAL
    moves = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        try:
            record = json.loads(line)
        except ValueError:
            continue  # A line that was cut short. Its move was never begun.
        if not isinstance(record, dict) or record.get("format") != _FORMAT:
            raise InputError(f"{path}: not a record of gpucomp's moves")
        if record.get("version") != _VERSION:
            raise InputError(f"{path}: written by a newer gpucomp; upgrade to use it")
        move = Move(*(str(record.get(name, "")) for name in Move._fields))
        target = PurePath(move.target)
        if (
            target.anchor
            or ".." in target.parts
            or not target.parts
            or not PurePath(move.source).is_absolute()
        ):
            raise InputError(f"{path}: damaged, as {move.target!r} is no place in this folder")
        moves[move.target] = move
    return list(moves.values())


def add(folder: Path, moves: Iterable[Move]) -> None:
    records = ({"format": _FORMAT, "version": _VERSION, **move._asdict()} for move in moves)
    with (folder / JOURNAL).open("a", encoding="ascii") as file:
        # The line end comes first, to close a line that a kill may have cut short.
        file.write("".join(f"\n{json.dumps(record)}" for record in records))
        file.flush()
        os.fsync(file.fileno())


def entry_of() -> Callable[[str], str]:
    """Gives a function for the one path of a folder's entry. A link is an entry of its own."""
    real_folder = cache(os.path.realpath)

    def entry(path: str) -> str:
        folder, name = os.path.split(path)
        return os.path.join(real_folder(folder), name)  # noqa: PTH118  Ten times as fast.

    return entry
