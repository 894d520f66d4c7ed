"""Seeded damage to every kind of file. `GPUCOMP_FUZZ=20` makes twenty times as much.

Numba checks no bounds unless it is told to, and its cache does not know the difference:

    NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(mktemp -d) pytest tests/fuzz
"""

import os
from contextlib import contextmanager

from gpucomp import GpucompError

EFFORT = int(os.environ.get("GPUCOMP_FUZZ", "1"))


def garbled(data, rng, start=0, stop=None):
    """`data` with one kind of damage, which begins between `start` and `stop`."""
    at = int(rng.integers(start, stop or len(data)))
    size = min(int(rng.choice([1, 2, 8, 512])), len(data) - at)
    new = [
        rng.bytes(size),
        rng.bytes(size),
        bytes(size),
        b"\xff" * size,
        bytes([data[at] ^ 1 << rng.integers(8)]) + data[at + 1 : at + size],
    ]
    if (kind := rng.integers(len(new) + 2)) < len(new):
        return data[:at] + new[kind] + data[at + size :]
    return data[:at] if kind == len(new) else data[:at] + data[at + size :]


@contextmanager
def may_refuse(name):
    """Lets an error through only if it names the file, and no kernel has left its arrays."""
    try:
        yield
    except GpucompError as error:
        cause = error
        while cause := cause.__cause__ or cause.__context__:
            if str(cause) == "index is out of bounds":  # Numba's words.
                raise
        if name not in str(error):
            raise
