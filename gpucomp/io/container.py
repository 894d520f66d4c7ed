"""The envelope of every single-file format: models, galleries and compressed images.

    "GPUCOMP\\n" | header length (uint32) | JSON header | a zstd frame per array | CRC-32 (uint32)

Numbers are little-endian, and the CRC covers all that comes before it. The header is
`{"kind", "version", "meta", "arrays": {name: [dtype, shape, packed bytes]}}`.
"""

import json
import struct
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.io.files import PathLike, replacing

MAGIC = b"GPUCOMP\n"
_WORD = struct.Struct("<I")


class Contents(NamedTuple):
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

    packer = zstandard.ZstdCompressor(level=level)
    listing, frames = {}, []
    for name, array in arrays.items():
        stored = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        frames.append(packer.compress(stored.reshape(-1).view(np.uint8).data))
        listing[name] = [stored.dtype.str, stored.shape, len(frames[-1])]
    described = {"kind": kind, "version": version, "meta": meta, "arrays": listing}
    header = json.dumps(described, separators=(",", ":")).encode()
    checksum = 0
    with replacing(path) as partial, partial.open("wb") as file:
        for part in (MAGIC, _WORD.pack(len(header)), header, *frames):
            file.write(part)
            checksum = zlib.crc32(part, checksum)
        file.write(_WORD.pack(checksum))
        return file.tell()


@contextmanager
def opened(path: PathLike, kind: str, newest: int) -> Iterator[Contents]:
    """Read a file of `kind`, up to format version `newest`.

    Build the object inside the block: a missing field or a misshapen array is then reported as
    damage to the file.
    """
    import zstandard

    body = _verified(path, kind)
    try:
        start = len(MAGIC) + _WORD.size
        end = start + _WORD.unpack_from(body, len(MAGIC))[0]
        header = json.loads(bytes(body[start:end]))
        if header["kind"] != kind:
            raise InputError(f"{path}: this is a {header['kind']}, not a {kind}")
        if header["version"] > newest:
            raise InputError(
                f"{path}: this {kind} has format version {header['version']}, and this gpucomp "
                f"reads up to {newest}; upgrade gpucomp"
            )
        arrays = {}
        for name, (dtype, shape, size) in header["arrays"].items():
            start, end = end, end + size
            # Streamed, so that memory follows the data and not a size that the frame claims.
            raw = zstandard.ZstdDecompressor().decompressobj().decompress(body[start:end])
            arrays[name] = np.frombuffer(raw, dtype).reshape(shape).copy()
        yield Contents(header["version"], header["meta"], arrays)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, struct.error, zstandard.ZstdError) as error:
        raise InputError(f"{path}: this {kind} is damaged ({error!r})") from error


def _verified(path: PathLike, kind: str) -> memoryview:
    try:
        with Path(path).open("rb") as file:
            if file.read(len(MAGIC)) != MAGIC:
                raise InputError(f"{path}: not a gpucomp {kind}, or its start is damaged")
            file.seek(0)
            data = memoryview(file.read())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    body = data[: -_WORD.size]
    if data[-_WORD.size :] != _WORD.pack(zlib.crc32(body)):
        raise InputError(f"{path}: this {kind} is damaged or cut short (its checksum is wrong)")
    return body
