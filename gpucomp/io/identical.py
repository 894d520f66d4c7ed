"""Telling which files hold the same bytes."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Mapping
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
    keys: dict[int, Hashable] = dict.fromkeys(paths)
    for telling in (_size, _ends, content_hash):  # Each is false for an unreadable file.
        values = ordered_map(telling, [paths[number] for number in keys], threads)
        keys = {at: (keys[at], value) for at, value in zip(keys, values, strict=True) if value}
        counts = Counter(keys.values())
        keys = {at: key for at, key in keys.items() if counts[key] > 1}
    first = {key: at for at, key in reversed(keys.items())}
    return {at: first[key] for at, key in keys.items() if first[key] != at}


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
