"""Collections: any mix of files and folders, a stack, or items in memory, all read one way."""

from __future__ import annotations

import copy
import hashlib
import logging
import math
import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from gpucomp.backends import is_device_array
from gpucomp.errors import InputError, UnreadableError
from gpucomp.io import images
from gpucomp.io.depth import Depth, is_deep
from gpucomp.io.files import stamp, walk
from gpucomp.io.stacks import StackFile, is_stack

log = logging.getLogger(__name__)

#: A path, an array, a Pillow image or bytes; a list of those; a stack; or a `Collection`.
Items: TypeAlias = Any

_MANY = 1000
_SCAN_BYTES = 16 << 20
_NOTES = ("readme", "license", "licence", "copying", "copyright", "source")
_depth_lock = threading.RLock()


@dataclass(frozen=True)
class Reading:
    """How items are read.

    Attributes:
        grey: Discard colour.
        strict: Fail on an unreadable file found in a folder, instead of skipping it.
        raw: Take every file as plain bytes, even an image.
        size: Resize every image to this (height, width).
        finite: Refuse an image that holds NaN or infinity, instead of making those black or white.
    """

    grey: bool = False
    strict: bool = False
    raw: bool = False
    size: tuple[int, int] | None = None
    finite: bool = False

    def over(self, other: Reading) -> Reading:
        """This way of reading, with the conversions of `other` as well."""
        grey, raw = self.grey or other.grey, self.raw or other.raw
        return replace(self, grey=grey, raw=raw, size=self.size or other.size)


class StackItem(NamedTuple):
    stack: Any
    row: int


class Batch(NamedTuple):
    """Some of a collection's items, and the reasons for those that could not be read."""

    positions: np.ndarray
    items: Sequence[np.ndarray]
    skipped: list[str]


class Collection:
    """Named items, read on demand as uint8 arrays.

    An image is (height, width) or (height, width, 3), and any other file is (bytes,). A collection
    holds one kind or the other. It can be pickled, and read from several threads.

    Attributes:
        names: Paths as given, `digits.npy[12]` in a stack, or `[12]` for an item in memory.
        sources: For each item its absolute path or its value; or else the stack that holds all.
        are_images: False for text and other bytes.
    """

    def __init__(
        self,
        names: Sequence[str],
        sources: Any,
        reading: Reading,
        are_images: bool,
        found: frozenset[str] = frozenset(),
    ) -> None:
        self.names, self.sources, self.reading = names, sources, reading
        self.are_images = are_images
        self._found = found  # Only the files found in folders may be skipped.
        self._depth: Depth | None = None
        self._gallery: Collection | Depth | None = None
        self._whole: Collection | None = None
        self._earlier = Depth()
        self._reported: Sequence[str] = ()

    @classmethod
    def of(cls, items: Items, reading: Reading = Reading()) -> Collection:
        """Find the items. Nothing is decoded yet."""
        if isinstance(items, Collection):
            return items
        if hasattr(items, "shape") and items.dtype != object and items.dtype.kind not in "US":
            return _from_array(items, "", reading)
        single = isinstance(items, str | os.PathLike | bytes | bytearray | Image.Image)
        if not single and not isinstance(items, Iterable):
            raise InputError(f"items are paths, arrays, Pillow images or bytes, not {items!r}")
        given = [items] if single else list(items)
        if not given:
            raise InputError("no items were given")
        stacks = [item for item in given if isinstance(item, str | os.PathLike) and is_stack(item)]
        if stacks and not reading.raw:
            if len(given) > 1:
                raise InputError(f"{stacks[0]}: give a stack on its own, without other items")
            return _from_array(StackFile(_existing(stacks[0])), os.fspath(stacks[0]), reading)
        return _from_list(given, reading)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def is_stack(self) -> bool:
        return not isinstance(self.sources, list)

    def paths(self) -> list[str]:
        """The files that are read, which no output may replace."""
        if self.is_stack:
            return [str(self.sources.path)] if isinstance(self.sources, StackFile) else []
        return [source for source in self.sources if isinstance(source, str)]

    def fingerprint(self) -> str:
        """Changes whenever the items, their order or the way they are read does."""
        digest = hashlib.sha256(repr((self.reading, list(self.names))).encode())
        for source in [self.sources] if self.is_stack else self.sources:
            if isinstance(source, StackItem):
                source = source.stack
            if isinstance(source, str | StackFile):
                path = source if isinstance(source, str) else str(source.path)
                digest.update(repr((path, stamp(path))).encode())
            else:
                array = np.ascontiguousarray(_on_host(source))
                digest.update(repr((array.shape, array.dtype)).encode())
                digest.update(array.data)
        return digest.hexdigest()

    def subset(self, positions: np.ndarray) -> Collection:
        """Some of the items, on the same scale as all of them. None of them may be skipped."""
        chosen = positions.tolist()
        sources = [
            StackItem(self.sources, at) if self.is_stack else self.sources[at] for at in chosen
        ]
        names = [self.names[at] for at in chosen]
        part = Collection(names, sources, self.reading, self.are_images)
        part._whole = self
        return part

    def additions(self, positions: np.ndarray, earlier: Depth) -> Collection:
        """Some of the items, on a scale that also holds the range of `earlier` ones."""
        part = copy.copy(self) if len(positions) == len(self) else self.subset(positions)
        part._found, part._whole, part._depth, part._earlier = self._found, None, None, earlier
        return part

    def scale_as(self, depth: Depth) -> None:
        """Take `depth` as the range of the deep pixels, without looking at them."""
        self._depth = depth

    def scale_like(self, gallery: Collection | Depth) -> None:
        """Bring deep pixels to 8 bits on the scale of the gallery that these items will query."""
        self._gallery, self._depth = gallery, None

    def depth(self) -> Depth:
        """The range of the deep pixels. It costs a pass, made only if there are any."""
        with _depth_lock:
            if self._depth is None:
                depth = self._scan() if self._whole is None else self._whole.depth()
                if self._gallery is not None:
                    gallery = self._gallery
                    depth = (gallery if isinstance(gallery, Depth) else gallery.depth()).serving(
                        depth
                    )
                self._depth = depth
            return self._depth

    def known_depth(self) -> Depth:
        """The `depth` if a deep item has been read, and else that of a collection with none."""
        return self._depth or Depth()

    def _scan(self) -> Depth:
        depth = self._earlier
        if self.is_stack:
            step = max(1, _SCAN_BYTES // int(np.prod(self.sources.shape[1:])))
            for start in range(0, len(self) if is_deep(self.sources) else 0, step):
                block = _on_host(self.sources[start : start + step])
                depth |= Depth.of(block[..., :3] if block.ndim == 4 else block)
            return depth
        for position in range(len(self)):
            try:
                depth |= Depth.of(self._native(position))
            except UnreadableError:
                continue  # It is reported when its turn comes.
        return depth

    def _native(self, position: int) -> np.ndarray:
        name, source = self.names[position], self.sources[position]
        if self.is_stack:
            return images.from_array(_on_host(source), name)
        if isinstance(source, StackItem):
            return images.from_array(_on_host(source.stack[source.row]), name)
        if source is None:
            raise InputError(f"{name} was indexed from memory, so only its signature was kept")
        if not isinstance(source, str):
            return source
        try:
            if self.are_images:
                return images.decode(source, one_of_many=len(self) >= _MANY)
            return np.frombuffer(images.read_bytes(source), np.uint8)
        except UnreadableError as error:
            raise UnreadableError(str(error).replace(source, name, 1)) from error

    def read(self, position: int) -> np.ndarray:
        """One item. Raises `UnreadableError` if its file is damaged."""
        return self._finished(self._native(position), position)

    def _finished(self, pixels: np.ndarray, position: int) -> np.ndarray:
        if not self.are_images:
            return pixels
        if is_deep(pixels):
            if self.reading.finite and not np.isfinite(pixels).all():
                raise InputError(
                    f"{self.names[position]}: holds NaN or infinite pixels; "
                    "fill them in or leave the image out"
                )
            pixels = self.depth().to_bytes(pixels)
        if self.reading.grey:
            pixels = images.to_grey(pixels)
        return images.resize(pixels, *self.reading.size) if self.reading.size else pixels

    def read_batch(
        self, which: slice | Sequence[int] | np.ndarray, room: float = math.inf
    ) -> Batch:
        """Several items, leaving out the unreadable ones that may be skipped.

        A uint8 stack that needs no conversion gives its items as one array, on its own device.
        Reading stops early once `room` bytes of files have been decoded.
        """
        wanted = np.arange(*which.indices(len(self))) if isinstance(which, slice) else which
        positions = np.asarray(wanted, np.int64)
        if self.is_stack:
            block = self.sources[which if isinstance(which, slice) else positions.tolist()]
            plain = block.ndim == 3 or (block.shape[3] == 3 and not self.reading.grey)
            if is_deep(block) or not plain or self.reading.size:
                native = (images.from_array(item, "stack") for item in _on_host(block))
                block = np.stack(list(map(self._finished, native, positions.tolist())))
            return Batch(positions, block, [])
        kept, items, skipped = [], [], []
        for position in positions.tolist():
            if room <= 0:
                break
            try:
                items.append(self.read(position))
                room -= items[-1].nbytes
                kept.append(position)
            except UnreadableError as error:
                if self.reading.strict or self.sources[position] not in self._found:
                    raise
                skipped.append(str(error))
        return Batch(np.array(kept, np.int64), items, skipped)

    def first(self) -> tuple[int, np.ndarray]:
        """The first readable item and its position."""
        skipped: list[str] = []
        for position in range(len(self)):
            batch = self.read_batch([position])
            if len(batch.positions):
                return position, _on_host(batch.items[0])
            skipped += batch.skipped
        raise InputError(f"no item could be read: {skipped[0]}")

    def report(self, skipped: Sequence[str]) -> None:
        """Name and count the files that a pass over the collection had to skip."""
        if skipped and len(skipped) == len(self):
            raise InputError(f"no item could be read: {skipped[0]}")
        if skipped == self._reported:  # A second pass has nothing to add.
            return
        self._reported = skipped
        for reason in skipped:
            log.warning("skipped %s", reason)
        if skipped:
            log.warning(
                "skipped %d of %d files; --strict makes this fatal", len(skipped), len(self)
            )


def _on_host(array: Any) -> np.ndarray:
    return np.asarray(array.get() if is_device_array(array) else array)


def _existing(path: str | os.PathLike[str]) -> Path:
    if not os.fspath(path) or not os.path.exists(path):  # noqa: PTH110  It forgives odd names.
        raise InputError(f"{os.fspath(path)[:200]}: no such file or folder")
    return Path(path)


def _from_array(array: Any, name: str, reading: Reading) -> Collection:
    """A stack, or the one image that an array of shape (h, w), (h, w, 3) or (h, w, 4) is."""
    if array.ndim < 3 or (array.ndim == 3 and array.shape[2] in (3, 4)):
        whole = _in_memory(array[...], name or "array")
        return Collection([name or "[0]"], [whole], reading, whole.ndim > 1)
    if not len(array):
        raise InputError(f"{name or 'the array'} holds no images")
    images.from_array(_on_host(array[0]), name or "array")
    return Collection([f"{name}[{number}]" for number in range(len(array))], array, reading, True)


def _in_memory(item: Any, name: str) -> np.ndarray:
    if isinstance(item, Image.Image):
        return images.from_pillow(item)
    if isinstance(item, bytes | bytearray | memoryview):
        return np.frombuffer(item, np.uint8)
    array = _on_host(item)
    return array if array.ndim == 1 and array.dtype == np.uint8 else images.from_array(array, name)


def _from_list(given: list[Any], reading: Reading) -> Collection:
    names: list[str] = []
    sources: list[Any] = []
    found: set[str] = set()
    kinds: dict[bool, str] = {}
    for item in given:
        if not isinstance(item, str | os.PathLike):
            names.append(f"[{len(names)}]")
            sources.append(_in_memory(item, f"item {names[-1]}"))
            kinds.setdefault(sources[-1].ndim > 1, f"item {names[-1]}")
            continue
        path = os.fspath(item)
        if is_folder := _existing(path).is_dir():
            files, are_images = _folder(path, reading)
        else:
            files, are_images = [path], not reading.raw and _is_image(path)
        kinds.setdefault(are_images, path)
        # Absolute, so that a Dask worker with another working folder reads the same files.
        here = os.fspath(Path.cwd())
        absolute = [os.path.join(here, file) for file in files]  # noqa: PTH118  Ten times as fast.
        names += files
        sources += absolute
        found.update(absolute if is_folder else ())
    if len(kinds) > 1:
        raise InputError(
            f"cannot compare images ({kinds[True]}) with other files ({kinds[False]}); "
            "--bytes takes every file as plain bytes"
        )
    return Collection(names, sources, reading, True in kinds, frozenset(found))


def _has_image_suffix(path: str) -> bool:
    return path[path.rfind(".") :].lower() in images.SUFFIXES


def _is_image(path: str) -> bool:
    return _has_image_suffix(path) or images.looks_like_image(path)


def _folder(folder: str, reading: Reading) -> tuple[list[str], bool]:
    """A folder's images if they are a third or more of its files, and else its other files.

    A third, because images often come with a caption or an annotation file each.
    """
    files = list(walk(folder))
    if not files:
        raise InputError(f"{folder}: the folder holds no files")
    if reading.raw:
        return files, False
    pictures = [file for file in files if _is_image(file)]
    taken = set(pictures)
    others = [file for file in files if file not in taken]
    documents = [file for file in others if Path(file).stem.lower() not in _NOTES]
    are_images = bool(pictures) and 2 * len(pictures) >= len(documents)
    kept = pictures if are_images else documents or others
    if left := sorted(set(files) - set(kept)):
        more = f" and {len(left) - 1} more" if len(left) > 1 else ""
        log.info("left out %s%s: not %s", left[0], more, "images" if are_images else "documents")
    return kept, are_images
