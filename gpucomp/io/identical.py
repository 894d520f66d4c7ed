"""Telling which files hold the same bytes."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from pathlib import Path

from gpucomp.backends.threads import ordered_map
from gpucomp.io.files import stamp

_END_BYTES = 1 << 16


def content_hash(path: str) -> str:
    """The first half of the file's SHA-256, or nothing if it cannot be read."""
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError:
        return ""


def originals(paths: Mapping[int, str], threads: int) -> dict[int, int]:
    """For the number of each file that repeats an earlier one, the number of the first.

    A file is read whole only if another has its size and its first and last bytes.
    """
    in_threads = partial(ordered_map, threads=threads)
    groups = [list(paths)]
    for key, mapped in ((_size, map), (_ends, map), (content_hash, in_threads)):
        groups = _split(groups, paths, key, mapped)
    return {number: group[0] for group in groups for number in group[1:]}


def _split(
    groups: list[list[int]],
    paths: Mapping[int, str],
    key: Callable[[str], Hashable],
    mapped: Callable[..., Iterable[Hashable]],
) -> list[list[int]]:
    """The groups of two or more that also agree in `key`, which is false for an unreadable file."""
    members = [(group[0], number) for group in groups for number in group]
    values, parts = mapped(key, [paths[number] for _, number in members]), defaultdict(list)
    for (first, number), value in zip(members, values, strict=True):
        if value:
            parts[first, value].append(number)
    return [part for part in parts.values() if len(part) > 1]


def _size(path: str) -> int:
    return max(0, stamp(path)[0])


def _ends(path: str) -> int:
    try:
        with Path(path).open("rb") as file:
            head = file.read(_END_BYTES)
            file.seek(max(0, _size(path) - _END_BYTES))
            return hash((head, file.read()))
    except OSError:
        return 0
