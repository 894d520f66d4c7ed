"""Many same-size images in one file: a `.npy` array or an MNIST IDX file."""

import gzip
import math
import re
import struct
import zlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from gpucomp.errors import InputError
from gpucomp.io import npy
from gpucomp.io.files import PathLike

_IDX_NAME = re.compile(r"(idx\d-\w+|\.idx\d?|-ubyte)(\.gz)?$", re.IGNORECASE)
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def is_stack(path: PathLike) -> bool:
    name = Path(path).name
    return name.lower().endswith(".npy") or bool(_IDX_NAME.search(name))


class RowNames(Sequence[str]):
    """`digits.npy[0]`, `digits.npy[1]` and so on, made when asked for: there may be millions."""

    def __init__(self, name: str, count: int) -> None:
        self.name, self.rows = name, range(count)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return [self[row] for row in self.rows[at]]
        return f"{self.name}[{self.rows[at]}]"


class StackFile:
    """An array on disk, indexed like one, that holds no more in memory than was asked for.

    A `.npy` file is mapped afresh for each read, since the pages of a lasting map would all count
    as resident. An IDX file, usually gzipped, is read whole.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).absolute()

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.whole().shape

    @cached_property
    def dtype(self) -> np.dtype:
        return self.whole().dtype.newbyteorder("=")

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @cached_property
    def _idx(self) -> np.ndarray:
        return read_idx(self.path)

    @cached_property
    def _npy_layout(self) -> dict[str, Any]:
        """What the header says, which is parsed once and not for each read."""
        array = npy.mapped(self.path)
        order = "C" if array.flags.c_contiguous else "F"
        return {"dtype": array.dtype, "shape": array.shape, "offset": array.offset, "order": order}

    def whole(self) -> np.ndarray:
        """The array itself, mapped or held, and in the file's byte order."""
        if self.path.suffix.lower() != ".npy":
            return self._idx
        try:
            return np.memmap(self.path, mode="r", **self._npy_layout)
        except (OSError, ValueError, EOFError, SyntaxError, TokenError, OverflowError) as error:
            raise InputError(f"{self.path}: not a readable .npy array ({error})") from error

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        return np.array(self.whole()[key], self.dtype, order="C")


def read_idx(path: PathLike) -> np.ndarray:
    """The array in an IDX file, gzipped or not."""
    try:
        data = Path(path).read_bytes()
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
        zero, code, rank = struct.unpack_from(">HBB", data)
        shape = struct.unpack_from(f">{rank}I", data, 4)
    except (OSError, EOFError, zlib.error, struct.error) as error:
        raise InputError(f"{path}: not a readable IDX file ({error})") from error
    if zero or code not in _IDX_TYPES:
        raise InputError(f"{path}: not an IDX file")
    dtype, start = np.dtype(_IDX_TYPES[code]), 4 + 4 * rank
    if len(data) - start != math.prod(shape) * dtype.itemsize:
        raise InputError(f"{path}: cut short or damaged, as its header gives the shape {shape}")
    return np.frombuffer(data, dtype, offset=start).reshape(shape)
