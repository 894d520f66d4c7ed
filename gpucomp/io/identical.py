"""Telling which files hold the same bytes."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from gpucomp.backends.threads import ordered_map
from gpucomp.io.files import stamp

K = TypeVar("K")
#: Like `map`, but perhaps on threads.
Mapper: TypeAlias = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]

_END_BYTES = 1 << 16
_SIZES_AT_ONCE = 64  # Handing a thread one file takes far longer than asking for its size.


def content_hash(path: str) -> str:
    """The first half of the file's SHA-256, or nothing if it cannot be read."""
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError:
        return ""


def twin_hashes(
    paths: Mapping[K, str], mapped: Mapper, known: Mapping[K, tuple[int, str]] | None = None
) -> dict[K, str]:
    """The `content_hash` of each file that holds the same bytes as another, and is not empty.

    A file is read whole only if another has its size and its first and last bytes.

    Args:
        known: The sizes and hashes of some of the files, which are then not even looked at.
    """
    sizes, hashes = (
        dict[K, Any]({at: own[n] for at, own in (known or {}).items()}) for n in (0, 1)
    )
    known_sizes = set(sizes.values())
    ends: dict[K, Any] = {
        at: True for at in paths if known and (sizes.get(at) or _size(paths[at])) in known_sizes
    }
    keys: dict[K, Any] = dict.fromkeys(paths)
    # Each of these is false for an unreadable file.
    for telling, values in ((_size, sizes), (_ends, ends), (content_hash, hashes)):
        asked = [at for at in keys if at not in values]
        step = _SIZES_AT_ONCE if telling is _size else 1
        runs = [[paths[at] for at in asked[n : n + step]] for n in range(0, len(asked), step)]
        told = chain.from_iterable(mapped(partial(_of_each, telling), runs))
        values.update(zip(asked, told, strict=True))
        keys = {at: (key, values[at]) for at, key in keys.items() if values[at]}
        counts = Counter(keys.values())
        keys = {at: key for at, key in keys.items() if counts[key] > 1}
    return {at: key[1] for at, key in keys.items()}


def originals(paths: Mapping[int, str], threads: int) -> dict[int, int]:
    """For the number of each file that repeats an earlier one, the number of the first."""
    hashes = twin_hashes(paths, partial(ordered_map, threads=threads))
    first = {key: at for at, key in reversed(hashes.items())}
    return {at: first[key] for at, key in hashes.items() if first[key] != at}


def _of_each(telling: Callable[[str], Any], paths: list[str]) -> list[Any]:
    return list(map(telling, paths))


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
