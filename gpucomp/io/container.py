"""The envelope of every single-file format: models, galleries and compressed images.

    "GPUCOMP\\n" | header length (uint32) | JSON header | a zstd frame per array | CRC-32 (uint32)

Numbers are little-endian, and the CRC covers all that comes before it. The header is
`{"kind", "version", "meta", "arrays": {name: [dtype, shape, packed bytes]}}`.
"""

import json
import os
import struct
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.io.files import PathLike, replacing

MAGIC = b"GPUCOMP\n"
_WORD = struct.Struct("<I")
_DAMAGE = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
    struct.error,
)
_PIECE = 1 << 20  # Files pass through memory this many bytes at a time.


class Unpacked(NamedTuple):
    version: int
    meta: dict[str, Any]
    arrays: dict[str, np.ndarray]


def save(
    path: PathLike,
    kind: str,
    version: int,
    meta: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
    level: int = 9,
) -> int:
    """Write one file of `kind`, such as "texture model", and return its size in bytes."""
    import zstandard

    packer, listing = zstandard.ZstdCompressor(level=level), {}
    # The header comes first and holds the frames' sizes, so large frames wait on the same disk.
    with (
        replacing(path) as partial,
        SpooledTemporaryFile(_PIECE, dir=str(partial.parent)) as frames,
    ):
        for name, array in arrays.items():
            stored = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
            data, start = stored.reshape(-1).view(np.uint8), frames.tell()
            packing = packer.compressobj(len(data))
            for at in range(0, len(data), _PIECE):
                frames.write(packing.compress(data[at : at + _PIECE].data))
            frames.write(packing.flush())
            listing[name] = [stored.dtype.str, stored.shape, frames.tell() - start]
        described = {"kind": kind, "version": version, "meta": meta, "arrays": listing}
        header = json.dumps(described, separators=(",", ":")).encode()
        size, checksum = frames.tell(), 0
        frames.seek(0)
        with partial.open("wb") as file:
            for part in chain([MAGIC, _WORD.pack(len(header)), header], _pieces(frames, size)):
                file.write(part)
                checksum = zlib.crc32(part, checksum)
            file.write(_WORD.pack(checksum))
            return file.tell()


def kind_of(path: PathLike) -> str | None:
    """The kind that a file's header states, or None if it is no container."""
    with Path(path).open("rb") as file, suppress(*_DAMAGE):
        if file.read(len(MAGIC)) == MAGIC:
            return str(_header(file)["kind"])
    return None


@contextmanager
def opened(path: PathLike, kind: str, newest: int) -> Iterator[Unpacked]:
    """Read a file of `kind`, up to format version `newest`.

    Build the object inside the block: a missing field or a misshapen array is then reported as
    damage to the file.
    """
    import zstandard

    try:
        yield _read(path, kind, newest)
    except InputError as error:
        if str(path) in str(error):
            raise
        raise InputError(f"{path}: {error}") from error
    except (*_DAMAGE, zstandard.ZstdError) as error:
        raise InputError(f"{path}: this {kind} is damaged ({error!r})") from error


def _read(path: PathLike, kind: str, newest: int) -> Unpacked:
    try:
        with Path(path).open("rb") as file:
            _verify(file, path, kind)
            header = _header(file)
            if header["kind"] != kind:
                raise InputError(f"{path}: this is a {header['kind']}, not a {kind}")
            if header["version"] > newest:
                raise InputError(
                    f"{path}: this {kind} has format version {header['version']}, and this "
                    f"gpucomp reads up to {newest}; upgrade gpucomp"
                )
            arrays = {name: _array(file, *entry) for name, entry in header["arrays"].items()}
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    return Unpacked(header["version"], header["meta"], arrays)


def _header(file: IO[bytes]) -> Any:
    file.seek(len(MAGIC))
    (size,) = _WORD.unpack(file.read(_WORD.size))
    return json.loads(b"".join(_pieces(file, size)))


def _verify(file: IO[bytes], path: PathLike, kind: str) -> None:
    if file.read(len(MAGIC)) != MAGIC:
        raise InputError(f"{path}: not a gpucomp {kind}, or its start is damaged")
    size, checksum = file.seek(-_WORD.size, os.SEEK_END), 0
    file.seek(0)
    for piece in _pieces(file, size):
        checksum = zlib.crc32(piece, checksum)
    if file.read() != _WORD.pack(checksum):
        raise InputError(f"{path}: this {kind} is damaged or cut short (its checksum is wrong)")


def _array(file: IO[bytes], dtype: str, shape: list[int], size: int) -> np.ndarray:
    """The next frame. Memory follows the data, and not a size that the file claims."""
    import zstandard

    raw, unpacking = bytearray(), zstandard.ZstdDecompressor().decompressobj()
    for piece in _pieces(file, size):
        raw += unpacking.decompress(piece)
    return np.frombuffer(raw, dtype).reshape(shape)


def _pieces(file: IO[bytes], size: int) -> Iterator[bytes]:
    while size > 0 and (piece := file.read(min(size, _PIECE))):
        size -= len(piece)
        yield piece
