"""Collections: any mix of files and folders, a stack, or items in memory, all read one way."""

from __future__ import annotations

import copy
import hashlib
import logging
import math
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpucomp.errors import InputError, UnreadableError
from gpucomp.io import images
from gpucomp.io.depth import Depth, is_deep
from gpucomp.io.files import stamp
from gpucomp.io.finding import find, on_host
from gpucomp.io.stacks import StackFile

log = logging.getLogger(__name__)

#: A path, an array, a Pillow image or bytes; a list of those; a stack; or a `Collection`.
Items: TypeAlias = Any

_MANY = 1000
_SCAN_BYTES = 16 << 20
# Threads that meet deep images together share one pass. A fork must not inherit the lock held.
_scanning = SimpleNamespace(lock=threading.RLock())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_scanning, "lock", threading.RLock()))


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
        skippable: frozenset[str] = frozenset(),
    ) -> None:
        self.names, self.sources, self.reading = names, sources, reading
        self.are_images = are_images
        self._skippable = skippable  # Only the files found in folders may be skipped.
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
        names, sources, are_images, skippable = find(items, reading.raw)
        return cls(names, sources, reading, are_images, skippable)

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
                array = np.ascontiguousarray(on_host(source))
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
        part._whole, part._gallery = self, self._gallery
        return part

    def additions(self, positions: np.ndarray, earlier: Depth) -> Collection:
        """Some of the items, on a scale that also holds the range of `earlier` ones."""
        part = copy.copy(self) if len(positions) == len(self) else self.subset(positions)
        part._skippable, part._whole, part._depth, part._earlier = (
            self._skippable,
            None,
            None,
            earlier,
        )
        return part

    def scale_as(self, depth: Depth) -> None:
        """Take `depth` as the range of the deep pixels, without looking at them."""
        self._depth = depth

    def scale_like(self, gallery: Collection | Depth) -> None:
        """Bring deep pixels to 8 bits on the scale of the gallery that these items will query."""
        self._gallery = gallery

    def depth(self) -> Depth:
        """The range of the deep pixels. It costs a pass, made only if there are any."""
        with _scanning.lock:
            if self._depth is None:
                self._depth = self._scan() if self._whole is None else self._whole.depth()
            return self._depth

    def _depth_for(self, pixels: np.ndarray) -> Depth:
        gallery = self._gallery.depth() if isinstance(self._gallery, Collection) else self._gallery
        return gallery.serving(pixels) if gallery and gallery.covers(pixels) else self.depth()

    def known_depth(self) -> Depth:
        """The `depth` if a deep item has been read, and else that of a collection with none."""
        return self._depth or Depth()

    def _scan(self) -> Depth:
        depth = self._earlier
        if self.is_stack:
            step = max(1, _SCAN_BYTES // int(np.prod(self.sources.shape[1:])))
            for start in range(0, len(self) if is_deep(self.sources) else 0, step):
                block = on_host(self.sources[start : start + step])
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
            return images.from_array(on_host(source), name)
        if isinstance(source, StackItem):
            return images.from_array(on_host(source.stack[source.row]), name)
        if source is None:
            raise InputError(f"{name} was indexed from memory, so only its signature was kept")
        if not isinstance(source, str):
            return source
        try:
            if self.are_images:
                return images.decode(source, one_of_many=len(self) >= _MANY)
            if data := images.read_bytes(source):
                return np.frombuffer(data, np.uint8)
            raise UnreadableError(f"{source}: the file is empty")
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
            pixels = self._depth_for(pixels).to_bytes(pixels)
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
                native = (images.from_array(item, "stack") for item in on_host(block))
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
                if self.reading.strict or self.sources[position] not in self._skippable:
                    raise
                skipped.append(str(error))
        return Batch(np.array(kept, np.int64), items, skipped)

    def first(self) -> tuple[int, np.ndarray]:
        """The first readable item and its position."""
        skipped: list[str] = []
        for position in range(len(self)):
            batch = self.read_batch([position])
            if len(batch.positions):
                return position, on_host(batch.items[0])
            skipped += batch.skipped
        raise InputError(f"no item could be read: {skipped[0]}")

    def report(self, skipped: Sequence[str]) -> None:
        """Name and count the files that a pass over the collection had to skip."""
        if skipped and len(skipped) == len(self):
            raise InputError(f"no item could be read: {skipped[0]}")
        if skipped == self._reported:  # A second pass has nothing to add.
            return
        self._reported = skipped
        report_skipped(skipped, len(self))


def report_skipped(reasons: Sequence[str], total: int) -> None:
    """Name and count the files, out of `total`, that could not be read."""
    for reason in reasons:
        log.warning("skipped %s", reason)
    if reasons:
        log.warning("skipped %d of %d files; --strict makes this fatal", len(reasons), total)
