"""Collections: any mix of files and folders, a stack, or items in memory, all read one way."""

from __future__ import annotations

import hashlib
import logging
import math
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpucomp.errors import InputError, UnreadableError
from gpucomp.io import folders, images
from gpucomp.io.files import stamp
from gpucomp.io.finding import Listing, on_host
from gpucomp.io.images import decoding
from gpucomp.io.images.depth import MOST_VALUES, Scale, extent_of, is_deep, kind_of, union
from gpucomp.io.images.stacks import StackFile
from gpucomp.io.labels import Folders, Labels, labelled_positions, labels_for
from gpucomp.io.reading import Reading

log = logging.getLogger(__name__)

#: A path, an array, a Pillow image or bytes; a list of those; a stack; or a `Collection`.
Items: TypeAlias = Any

_SCANNED_PIXELS = 4096  # An 8-bit file that a scan must decode to know is decoded this small.


class StackItem(NamedTuple):
    stack: Any
    row: int


class Batch(NamedTuple):
    """Some of a collection's items, and the reasons for those that could not be read."""

    positions: np.ndarray
    items: Sequence[np.ndarray]
    skipped: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class Collection:
    """Named items, read on demand as uint8 arrays.

    An image is (height, width) or (height, width, 3), and any other file is (bytes,). A collection
    holds one kind or the other. It can be pickled, and read from several threads.

    Attributes:
        names: Paths as given, `digits.npy[12]` in a stack, or `[12]` for an item in memory.
        sources: For each item its absolute path or its value; or else the stack that holds all.
        are_images: False for text and other bytes.
        skippable: The files found in folders. Only those may be skipped if they are unreadable.
        scale: Brings 16-bit and float images to 8 bits.
        stack_scale: A deep stack is one file, so that all its rows have this one scale.
    """

    names: Sequence[str]
    sources: Any
    are_images: bool
    skippable: Container[str] = frozenset()
    reading: Reading = field(default_factory=Reading)
    scale: Scale = field(default_factory=Scale)
    stack_scale: Scale | None = None
    _reported: set[str] = field(default_factory=set)

    @classmethod
    def of(
        cls, items: Items, reading: Reading = Reading(), scale: Scale | None = None
    ) -> Collection:
        """Find the items, and choose their scale unless a gallery's or a model's is given."""
        if isinstance(items, Collection):
            return items if scale is None else items.scaled(scale)
        listing = items if isinstance(items, Listing) else Listing(items, reading)
        return cls(*listing.found(listing.are_images), reading).scaled(scale)

    def scaled(self, scale: Scale | None = None) -> Collection:
        """These items on the range of their reading, or on `scale`, or else on one chosen here."""
        if self.reading.range is not None:
            scale = Scale.spanning(self.reading.range)
        if not self.is_stack or not is_deep(self.sources):
            return replace(self, scale=scale or Scale.chosen(self._perhaps_deep()))
        extent = union(map(extent_of, self._blocks()))
        scale = scale or Scale({kind_of(self.sources.dtype): extent})
        stack_scale = scale.serving(self.sources.dtype, extent)
        if stack_scale == scale:
            scale = scale.suiting(self._blocks())
        return replace(self, scale=scale, stack_scale=stack_scale)

    def _blocks(self) -> Iterator[np.ndarray]:
        """A stack's rows, some at a time, without any alpha."""
        step = max(1, MOST_VALUES // math.prod(self.sources.shape[1:]))
        for start in range(0, len(self), step):
            block = on_host(self.sources[start : start + step])
            yield block[..., :3] if block.ndim == 4 else block

    def _perhaps_deep(self) -> Iterator[np.ndarray]:
        singles = self.sources if self.are_images and not self.is_stack else ()
        for position, source in enumerate(singles):
            if not isinstance(source, str) or decoding.may_be_deep(source):
                with suppress(UnreadableError):  # It is reported when its turn comes.
                    yield self._read(position, _SCANNED_PIXELS, math.inf)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def is_stack(self) -> bool:
        return hasattr(self.sources, "shape")

    def labels(self, given: Labels = None, unlabelled: Folders = ()) -> list[str]:
        """A label for each item: as given, from a file, or else its folder's name. "" is none."""
        return labels_for(self.names, given, unlabelled)

    def labelled(self, labels: Sequence[str]) -> tuple[Collection, list[str]]:
        """The items that have a label, and their `labels`. A note counts the others."""
        kept = labelled_positions(self.names, labels)
        return self if len(kept) == len(self) else self.only(kept), [labels[at] for at in kept]

    def only(self, positions: np.ndarray) -> Collection:
        """As if the other items had not been given. An index's are still those of an index."""
        return self.subset(positions, may_skip=True)

    def paths(self) -> Iterator[str]:
        """The files that are read, which no output may replace."""
        for source in [self.sources] if self.is_stack else self.sources:
            if path := _file_of(source):
                yield path

    def documents(self) -> Iterator[str]:
        """The `paths` that a table or a page could be. Among a million images there are none."""
        return iter(()) if self.are_images else self.paths()

    def fingerprint(self) -> str:
        """Changes whenever the items, their order or the way they are read does."""
        digest = hashlib.sha256(repr((self.reading, self.scale, list(self.names))).encode())
        for source in [self.sources] if self.is_stack else self.sources:
            if path := _file_of(source):
                digest.update(repr((path, stamp(path))).encode())
            else:
                whole = source.stack[source.row] if isinstance(source, StackItem) else source
                array = np.ascontiguousarray(on_host(whole))
                digest.update(repr((array.shape, array.dtype)).encode())
                digest.update(array.data)
        return digest.hexdigest()

    def subset(self, positions: np.ndarray, may_skip: bool = False) -> Collection:
        """Some of the items, on the same scale as all of them."""
        chosen = positions.tolist()
        sources = [
            StackItem(self.sources, at) if self.is_stack else self.sources[at] for at in chosen
        ]
        names, skippable = [self.names[at] for at in chosen], self.skippable if may_skip else ()
        settings = self.reading, self.scale, self.stack_scale
        return Collection(names, sources, self.are_images, skippable, *settings)

    def distinct(self) -> Collection:
        """Each file once, though it was named twice, or named beside a link to it."""
        if self.is_stack:
            return self
        named = (s if isinstance(s, str) and s not in self.skippable else "" for s in self.sources)
        extra = list(folders.repeated(list(named)))
        return self.subset(np.delete(np.arange(len(self)), extra), True) if extra else self

    def _read(
        self,
        position: int,
        max_pixels: float,
        memory: float,
        finish: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> np.ndarray:
        """One item at its own depth, and then as `finish` converts it if it is an image."""
        name, source = self.names[position], self.sources[position]
        if self.is_stack or isinstance(source, StackItem):
            if not self.is_stack and source.row >= len(source.stack):
                raise UnreadableError(f"{name}: the stack no longer has this row")
            row = source if self.is_stack else source.stack[source.row]
            return finish(images.from_array(on_host(row), name, as_stored=self.reading.as_stored))
        if source is None:
            raise InputError(f"{name} was indexed from memory, so only its signature was kept")
        if not isinstance(source, str):
            return finish(source) if self.are_images else source
        try:
            if self.are_images:
                return decoding.decode(source, max_pixels, memory, self.reading.as_stored, finish)
            if data := decoding.read_bytes(source):
                return np.frombuffer(data, np.uint8)
            raise UnreadableError(f"{source}: the file is empty")
        except UnreadableError as error:
            raise type(error)(str(error).replace(source, name, 1)) from error

    def original(self, position: int, memory: float = math.inf) -> np.ndarray:
        """One item whole and at its own depth, whatever the `reading` would do to it."""
        return self._read(position, math.inf, memory)

    def read(
        self, position: int, max_pixels: float = math.inf, memory: float = math.inf
    ) -> np.ndarray:
        """One item. Raises `UnreadableError` if its file is damaged.

        Args:
            max_pixels: An image is halved until it has no more, unless it is to be resized.
            memory: The bytes that all threads together may be decoding with.
        """
        if self.reading.size:
            max_pixels = max(max_pixels, 16 * math.prod(self.reading.size))
        finish = partial(self._finished, position, max_pixels)
        return self._read(position, max_pixels, memory, finish)

    def _finished(self, position: int, max_pixels: float, pixels: np.ndarray) -> np.ndarray:
        if is_deep(pixels):
            if self.reading.finite and not np.isfinite(pixels).all():
                raise InputError(
                    f"{self.names[position]}: holds NaN or infinite pixels; "
                    "fill them in or leave the image out"
                )
            if self.stack_scale:
                pixels = self.stack_scale.applied(pixels)
            else:
                pixels = self.scale.to_bytes(pixels, may_be_black=self.reading.as_stored)
        pixels = images.reduced(pixels, max_pixels)
        if self.reading.grey:
            pixels = images.to_grey(pixels)
        return images.resize(pixels, *self.reading.size) if self.reading.size else pixels

    def read_batch(
        self,
        which: slice | Sequence[int] | np.ndarray,
        room: float = math.inf,
        max_pixels: float = math.inf,
        memory: float = math.inf,
    ) -> Batch:
        """Several items, leaving out the unreadable ones that may be skipped.

        A uint8 stack that needs no conversion gives its items as one array, on its own device.
        Reading stops early once `room` bytes of files have been decoded.
        """
        wanted = np.arange(*which.indices(len(self))) if isinstance(which, slice) else which
        positions = np.asarray(wanted, np.int64)
        if self.is_stack and math.prod(self.sources.shape[1:3]) <= max_pixels:
            block = self.sources[which if isinstance(which, slice) else positions.tolist()]
            plain = block.ndim == 3 or (block.shape[3] == 3 and not self.reading.grey)
            if block.dtype != np.uint8 or not plain or self.reading.size:
                as_stored, rows = self.reading.as_stored, []
                for item, position in zip(on_host(block), positions.tolist(), strict=True):
                    native = images.from_array(item, "stack", as_stored=as_stored)
                    rows.append(self._finished(position, max_pixels, native))
                block = np.stack(rows)
            return Batch(positions, block, [])
        kept, items, skipped = [], [], []
        for position in positions.tolist():
            if room <= 0:
                break
            try:
                items.append(self.read(position, max_pixels, memory))
                room -= items[-1].nbytes
                kept.append(position)
            except UnreadableError as error:
                if self.reading.strict or self.sources[position] not in self.skippable:
                    raise
                skipped.append(str(error))
        return Batch(np.array(kept, np.int64), items, skipped)

    def size_of(self, position: int, max_pixels: float = math.inf) -> int:
        """About how many bytes `read` gives, without decoding a file. 0 if it is unreadable."""
        if not isinstance(source := self.sources[position], str):
            with suppress(UnreadableError):
                return self.read(position, max_pixels).nbytes
            return 0
        if not self.are_images:
            return max(0, stamp(source)[0])
        with suppress(UnreadableError):
            pixels = math.prod(self.reading.size or decoding.header(source))
            return 3 * pixels // images.reduction(pixels, max_pixels) ** 2
        return 0

    def first(self) -> tuple[int, np.ndarray]:
        """The first readable item and its position."""
        skipped: list[str] = []
        for position in range(len(self)):
            batch = self.read_batch([position])
            if len(batch.positions):
                return position, on_host(batch.items[0])
            skipped += batch.skipped
        raise UnreadableError(f"no item could be read: {skipped[0]}")

    def report(self, skipped: Sequence[str]) -> None:
        """Name and count the files that a pass over the collection had to skip."""
        if skipped and len(skipped) == len(self):
            raise UnreadableError(f"no item could be read: {skipped[0]}")
        if not self._reported.issuperset(skipped):  # A second pass has nothing to add.
            self._reported.update(skipped)
            report_skipped(skipped, len(self))


def _file_of(source: Any) -> str | None:
    source = source.stack if isinstance(source, StackItem) else source
    if isinstance(source, StackFile):
        return str(source.path)
    return source if isinstance(source, str) else None


def report_skipped(reasons: Sequence[str], total: int) -> None:
    """Name and count the files, out of `total`, that could not be read."""
    for reason in reasons:
        log.warning("skipped %s", reason)
    if reasons:
        log.warning("skipped %d of %d files; `strict=True` makes this fatal", len(reasons), total)
