"""Classic zlib, wherever it is to be had.

Many builds of Python have zlib-ng in its place. That looks less hard for matches, and its sizes
label 76% of COIL's views rightly, where classic zlib's label 89%. PyArrow's wheels hold their own.
"""

import hashlib
import zlib
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from gpucomp.errors import GpucompError

_GZIP_SURPLUS = 12  # gzip's header and trailer are this much longer than zlib's.
# Noise in which most matches are short, and its sizes in classic zlib at levels 1, 6 and 9.
_PROBE = bytes(value % 23 for value in hashlib.shake_128(b"gpucomp").digest(20_000))
_CLASSIC_SIZES = {1: 12853, 6: 12306, 9: 12306}


def _standard(level: int) -> Callable[[Any], Any]:
    return partial(zlib.compress, level=level)


def _arrows(level: int) -> Callable[[Any], Any]:
    import pyarrow

    codec = pyarrow.Codec("gzip", level)
    return lambda data: codec.compress(data)[_GZIP_SURPLUS:]


@cache
def _is_classic(start: Callable[[int], Callable[[Any], Any]]) -> bool:
    return all(len(start(level)(_PROBE)) == size for level, size in _CLASSIC_SIZES.items())


def is_standard_classic() -> bool:
    """Whether Python's own `zlib` gives classic zlib's sizes."""
    return _is_classic(_standard)


def compressor(level: int) -> Callable[[Any], Any]:
    """A function for one thread, whose results are as long as classic zlib's."""
    for start in (_standard, _arrows):
        if _is_classic(start):
            return start(level)
    raise GpucompError(
        "the gzip method needs classic zlib, and both Python and PyArrow have zlib-ng here; "
        "install PyArrow's wheel from PyPI, or choose another `method`"
    )
