"""The boxes and items of a HEIF file, which is what HEIC and AVIF are."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from typing import NamedTuple

from gpucomp.io.contents import record, tiff, xmp
from gpucomp.io.contents.record import FileContents

_STRUCTURE = {b"dinf", b"hdlr", b"idat", b"iinf", b"iloc", b"iprp", b"iref", b"pitm"}
_PICTURES = {b"av01", b"grid", b"hvc1"}
_HARMLESS_PROPERTIES = {b"imir", b"irot", b"ispe", b"pasp", b"pixi"}
_VIDEOS = {b"moov", b"mpvd"}
#: ITU-T H.273's codes for the primaries and the curve of sRGB, and for "unspecified".
_SRGB_PRIMARIES, _SRGB_CURVES = (1, 2), (1, 2, 6, 13)
_BLOCK = 64  # An encoder pads a picture to whole blocks, and crops that away again.


class _Box(NamedTuple):
    name: bytes
    body: bytes


def add_file(contents: FileContents, data: bytes) -> None:
    boxes = list(_boxes(data))
    meta = list(_boxes(dict(boxes)[b"meta"][4:]))
    parts = dict(meta)
    items = dict(_item_types(parts[b"iinf"]))
    extents = dict(_extents(parts[b"iloc"], data, parts.get(b"idat", b"")))
    for item, kind in items.items():
        body = extents.get(item, b"")
        if kind == b"Exif":
            contents.from_camera |= tiff.add_exif(contents, body[4 + int.from_bytes(body[:4]) :])
        elif kind == b"mime":
            xmp.add_xmp(contents, body)
        elif kind not in _PICTURES:
            contents.add_extra(record.GAIN_MAP if kind == b"tmap" else record.UNKNOWN_DATA)
    _add_properties(contents, list(_boxes(dict(_boxes(parts[b"iprp"]))[b"ipco"])))

    primary = int.from_bytes(parts[b"pitm"][4:])
    shown = {primary}
    for kind, source, targets in _references(parts.get(b"iref", bytes(4))):
        if kind == b"thmb" or (kind == b"dimg" and source == primary):
            shown.update([source] if kind == b"thmb" else targets)
    if any(kind in _PICTURES and item not in shown for item, kind in items.items()):
        contents.add_extra(record.FRAMES)

    for name, body in (*boxes, *meta):
        if name in (b"free", b"skip"):
            contents.add_loose_bytes(body)
        elif name not in (b"ftyp", b"meta", b"mdat", *_STRUCTURE):
            contents.add_extra(record.VIDEO if name in _VIDEOS else record.UNKNOWN_DATA)
    stored = sum(len(body) for name, body in (*boxes, *meta) if name in (b"mdat", b"idat"))
    if stored > sum(len(extents.get(item, b"")) for item in items):
        contents.add_extra(record.UNKNOWN_DATA)


def _add_properties(contents: FileContents, properties: list[_Box]) -> None:
    sizes = [struct.unpack(">4xII", body) for name, body in properties if name == b"ispe"]
    for name, body in properties:
        if name in (b"hvcC", b"av1C"):
            if body[17] & 7 if name == b"hvcC" else body[2] & 0x40:
                contents.add_extra(record.BITS)
        elif name == b"colr" and body.startswith(b"nclx"):
            primaries, curve = struct.unpack_from(">HH", body, 4)
            if primaries not in _SRGB_PRIMARIES or curve not in _SRGB_CURVES:
                contents.add_field(record.GAMUT, "nclx", (primaries, curve))
        elif name == b"colr":
            contents.add_profile(body[4:], body[20:24] == b"GRAY")
        elif name == b"auxC":
            contents.add_extra(record.GAIN_MAP if b"gainmap" in body else record.BANDS)
        elif name == b"clap":
            across, per_across, down, per_down = struct.unpack_from(">4I", body)
            width, height = max(sizes)
            if max(width - across / per_across, height - down / per_down) >= _BLOCK:
                contents.add_extra(record.UNKNOWN_DATA)
        elif name not in _HARMLESS_PROPERTIES:
            contents.add_extra(record.UNKNOWN_DATA)


def _boxes(data: bytes) -> Iterator[_Box]:
    at = 0
    while at < len(data):
        (size, name), start = struct.unpack_from(">I4s", data, at), at + 8
        if size == 1:
            (size,), start = struct.unpack_from(">Q", data, start), start + 8
        end = at + size if size else len(data)
        if not start <= end <= len(data):
            raise ValueError("a box does not fit in the file")
        yield _Box(name, data[start:end])
        at = end


def _item_types(iinf: bytes) -> Iterator[tuple[int, bytes]]:
    for _, entry in _boxes(iinf[8 if iinf[0] else 6 :]):
        yield struct.unpack_from(">4xH2x4s" if entry[0] == 2 else ">4xI2x4s", entry)


def _references(iref: bytes) -> Iterator[tuple[bytes, int, tuple[int, ...]]]:
    number = "I" if iref[0] else "H"
    for kind, body in _boxes(iref[4:]):
        source, count = struct.unpack_from(head := f">{number}H", body)
        yield kind, source, struct.unpack_from(f">{count}{number}", body, struct.calcsize(head))


def _extents(iloc: bytes, file: bytes, idat: bytes) -> Iterator[tuple[int, bytes]]:
    """Each item's bytes, which lie in the file or in its `idat` box."""
    stream, version, budget = io.BytesIO(iloc[6:]), iloc[0], len(file)
    (offsets, lengths), (bases, indices) = divmod(iloc[4], 16), divmod(iloc[5], 16)

    def number(size: int) -> int:
        if len(raw := stream.read(size)) < size:
            raise ValueError("the list of items is cut short")
        return int.from_bytes(raw)

    for _ in range(number(4 if version == 2 else 2)):
        item = number(4 if version == 2 else 2)
        source = idat if version and number(2) else file
        number(2)  # Which file it is in.
        base, pieces = number(bases), []
        for _ in range(number(2)):
            number(indices if version else 0)
            start, length = base + number(offsets), number(lengths)
            if not 0 < length <= budget:
                raise ValueError("the items overlap")
            budget -= length
            pieces.append(source[start : start + length])
        yield item, b"".join(pieces)
