"""NumPy's own files, read safely on any thread, and written a few rows at a time."""

import threading
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

from gpucomp.io.files import PathLike

# NumPy parses a header with `ast`. In some releases of Python 3.11 and 3.12, two threads that do so
# at once can raise SystemError, as they share a recursion counter. Ruff therefore bans `np.load`
# elsewhere.
_parsing = threading.Lock()


def mapped(path: PathLike) -> np.memmap:
    """The array in a `.npy` file, mapped for reading."""
    with _parsing:
        return np.lib.format.open_memmap(path, mode="r")


def unzipped(path: PathLike) -> tuple[np.ndarray, ...]:
    """The arrays in a `.npz` file, in the order in which they were saved."""
    with _parsing, np.load(path) as archive:
        return tuple(archive.values())


def write_header(file: IO[bytes], dtype: DTypeLike, shape: tuple[int, ...]) -> None:
    """Start a `.npy` file. The bytes of its rows are to follow."""
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
