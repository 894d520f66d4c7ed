"""Finding the items that paths, folders, stacks and values in memory stand for."""

import logging
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from gpucomp.backends import Backend
from gpucomp.errors import InputError, UnreadableError
from gpucomp.io import folders, images
from gpucomp.io.images.stacks import RowNames, StackFile, is_stack
from gpucomp.io.kinds import DOCUMENT, IMAGE, NOTE, PICTURES, counted, kinds_of
from gpucomp.io.reading import Reading

log = logging.getLogger(__name__)

on_host = Backend().download


class Found(NamedTuple):
    """The first fields of a `Collection`."""

    names: Sequence[str]
    sources: Any
    are_images: bool
    skippable: frozenset[str] = frozenset()


class ListedPath(str):
    """A path from a list of many. Its file counts as one that was found in a folder."""

    __slots__ = ()


class _Candidate(NamedTuple):
    """`value` holds the item if it is no file. `named` is False for a file found in a folder."""

    name: str
    value: np.ndarray | None = None
    named: bool = True


class Listing:
    """Everything that some arguments stand for, before images or other files are chosen from it."""

    def __init__(self, items: Any, reading: Reading) -> None:
        self.reading = reading
        self._stack: Found | None = None
        self._candidates: list[_Candidate] = []
        self._left_out: list[str] = []
        if hasattr(items, "shape") and items.dtype != object and items.dtype.kind not in "US":
            self._stack = _from_array(items, "", reading)
            return
        given = _as_list(items)
        stacks = [item for item in given if isinstance(item, str | os.PathLike) and is_stack(item)]
        if stacks and not reading.raw:
            if len(given) > 1:
                raise InputError(f"{stacks[0]}: give a stack on its own, without other items")
            stack = StackFile(_existing(stacks[0]))
            self._stack = _from_array(stack, os.fspath(stacks[0]), reading)
            return
        for item in given:
            self._add(item)
        if not self._candidates:
            why = f"left out {counted(self._left_out)}" if self._left_out else "it is empty"
            if not Path(given[0]).is_dir():
                raise InputError(f"{given[0]}: `exclude` leaves this file out, so nothing is left")
            raise InputError(f"{given[0]}: the folder holds no files to read ({why})")
        self._merge_links()
        files = [found.name for found in self._candidates if found.value is None]
        own = [DOCUMENT] * len(files) if reading.raw else kinds_of(files)
        kinds = (IMAGE if kind in PICTURES else kind for kind in own)
        self._kinds = [
            next(kinds) if value is None else IMAGE if value.ndim > 1 else DOCUMENT
            for _, value, _ in self._candidates
        ]

    def _add(self, item: Any) -> None:
        if not isinstance(item, str | os.PathLike):
            name = f"[{len(self._candidates)}]"
            value = _in_memory(item, f"item {name}", self.reading)
            self._candidates.append(_Candidate(name, value))
            return
        path = str(os.fspath(item))
        if not self.reading.raw and (row := _stack_row(path)) is not None:
            self._candidates.append(_Candidate(path, row))
        elif not _existing(path).is_dir():
            if not self._is_excluded(path):
                self._candidates.append(_Candidate(path, named=not isinstance(item, ListedPath)))
        elif any(Path(path).glob(f"{folders.INDEX_STEM}*")) and not any(folders.walk(path)):
            raise InputError(f"{path}: this is an index, which can only stand alone, as a gallery")
        else:
            files = folders.walk(path, self._is_excluded, self._skip_folder)
            self._candidates += (_Candidate(file, named=False) for file in files)

    def _is_excluded(self, path: str) -> bool:
        if excluded := self.reading.excludes(path):
            self._left_out.append("excluded folder" if Path(path).is_dir() else "excluded file")
        return excluded

    def _skip_folder(self, error: OSError) -> None:
        if self.reading.strict:
            raise UnreadableError(f"{error.filename}: {error.strerror}") from error
        log.warning("skipped %s: %s", error.filename, error.strerror)
        self._left_out.append("unreadable folder")

    def _merge_links(self) -> None:
        """A file found in a folder counts once, however many names and folders lead to it."""
        if all(found.named for found in self._candidates):
            return
        files = [at for at, found in enumerate(self._candidates) if found.value is None]
        for at, kept in folders.repeated([self._candidates[at].name for at in files]).items():
            extra, first = self._candidates[files[at]], self._candidates[files[kept]]
            if not (extra.named and first.named):
                self._candidates[files[at]] = _Candidate("")
                self._left_out += ["link"] * (Path(extra.name) != Path(first.name))
        self._candidates = [found for found in self._candidates if found.name]

    @property
    def are_images(self) -> bool:
        """Named items tell. Otherwise images must be a third of the images and documents."""
        if self._stack is not None:
            return self._stack.are_images
        pairs = zip(self._candidates, self._kinds, strict=True)
        named = {kind for found, kind in pairs if found.named} & {IMAGE, DOCUMENT}
        if self.reading.images and (self.has_images or not named):
            return True
        if named:
            return IMAGE in named
        pictures = self._kinds.count(IMAGE)
        return pictures > 0 and 2 * pictures >= self._kinds.count(DOCUMENT)

    @property
    def has_images(self) -> bool:
        return self._stack.are_images if self._stack is not None else IMAGE in self._kinds

    def found(self, are_images: bool) -> Found:
        """The images, or else the other files. One note says what that leaves out."""
        if self._stack is not None:
            return self._stack
        unwanted = (IMAGE, *((NOTE, "sidecar") if DOCUMENT in self._kinds else ()))
        kept, left = [], []
        for found, kind in zip(self._candidates, self._kinds, strict=True):
            if kind == IMAGE if are_images else found.named or kind not in unwanted:
                kept.append(found)
                continue
            left.append(kind)
            if found.named and kind == DOCUMENT and not self.reading.images:
                raise mixed(self._candidates[self._kinds.index(IMAGE)].name, found.name)
        if not kept:
            raise InputError(f"{self._candidates[0].name}: no images here, only {counted(left)}")
        if left or self._left_out:
            hint = "; `images=True` takes the images" if IMAGE in left else ""
            log.info("left out %s%s", counted(left + self._left_out), hint)
        # Absolute, so that a Dask worker with another working folder reads the same files.
        here, join = os.fspath(Path.cwd()), os.path.join
        sources: list[Any] = [
            join(here, name) if value is None else value for name, value, _ in kept
        ]
        in_folders = (
            source for source, found in zip(sources, kept, strict=True) if not found.named
        )
        return Found([found.name for found in kept], sources, are_images, frozenset(in_folders))


def mixed(image: str, other: str) -> InputError:
    return InputError(
        f"cannot compare images ({image}) with other files ({other}); "
        "`raw=True` takes every file as plain bytes"
    )


def _as_list(items: Any) -> list[Any]:
    if isinstance(items, str | os.PathLike | bytes | bytearray | Image.Image):
        return [items]
    if not isinstance(items, Iterable):
        raise InputError(f"items are paths, arrays, Pillow images or bytes, not {items!r}")
    if not (given := list(items)):
        raise InputError("no items were given")
    return given


def _existing(path: str | os.PathLike[str]) -> Path:
    if not os.fspath(path) or not os.path.exists(path):  # noqa: PTH110  It forgives odd names.
        raise InputError(f"{os.fspath(path)[:200]}: no such file or folder")
    if not Path(path).is_file() and not Path(path).is_dir():
        raise InputError(f"{path}: a pipe or a device cannot be read twice; save it to a file")
    return Path(path)


def _stack_row(path: str) -> np.ndarray | None:
    """The image that a name such as `digits.npy[12]` stands for."""
    match = re.fullmatch(r"(.+)\[(\d+)\]", path)
    if not match or not is_stack(match[1]):
        return None
    stack = StackFile(_existing(match[1]))
    if stack.ndim < 3 or int(match[2]) >= len(stack):
        raise InputError(f"{path}: no such item, as the stack has the shape {stack.shape}")
    return images.from_array(stack[int(match[2])], path)


def _from_array(array: Any, name: str, reading: Reading) -> Found:
    """A stack, or the one image that an array of shape (h, w), (h, w, 3) or (h, w, 4) is."""
    if array.ndim < 3 or (array.ndim == 3 and array.shape[2] in (3, 4)):
        whole = _in_memory(array[...], name or "array", reading)
        return Found([name or "[0]"], [whole], whole.ndim > 1)
    if not len(array):
        raise InputError(f"{name or 'the array'} holds no images")
    images.from_array(on_host(array[0]), name or "array")
    return Found(RowNames(name, len(array)), array, True)


def _in_memory(item: Any, name: str, reading: Reading) -> np.ndarray:
    if isinstance(item, Image.Image):
        return images.from_pillow(item, as_stored=reading.as_stored)
    if isinstance(item, bytes | bytearray | memoryview):
        return np.frombuffer(item, np.uint8)
    array = on_host(item)
    if array.ndim == 1 and array.dtype == np.uint8:
        return array
    return images.from_array(array, name, as_stored=reading.as_stored)
