"""Finding the items that paths, folders, stacks and values in memory stand for."""

import logging
import os
import re
from collections.abc import Iterable
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from gpucomp.backends import Backend
from gpucomp.errors import InputError
from gpucomp.io import images
from gpucomp.io.folders import INDEX_STEM, walk
from gpucomp.io.stacks import StackFile, is_stack

log = logging.getLogger(__name__)

_NOTES = ("LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "SOURCE")

on_host = Backend().download


class Found(NamedTuple):
    """The fields of a `Collection`."""

    names: list[str]
    sources: Any
    are_images: bool
    skippable: frozenset[str] = frozenset()


def find(items: Any, raw: bool) -> Found:
    """With `raw`, every file is taken as bytes."""
    if hasattr(items, "shape") and items.dtype != object and items.dtype.kind not in "US":
        return _from_array(items, "")
    single = isinstance(items, str | os.PathLike | bytes | bytearray | Image.Image)
    if not single and not isinstance(items, Iterable):
        raise InputError(f"items are paths, arrays, Pillow images or bytes, not {items!r}")
    given = [items] if single else list(items)
    if not given:
        raise InputError("no items were given")
    stacks = [item for item in given if isinstance(item, str | os.PathLike) and is_stack(item)]
    if stacks and not raw:
        if len(given) > 1:
            raise InputError(f"{stacks[0]}: give a stack on its own, without other items")
        return _from_array(StackFile(_existing(stacks[0])), os.fspath(stacks[0]))
    return _from_list(given, raw)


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


def _from_array(array: Any, name: str) -> Found:
    """A stack, or the one image that an array of shape (h, w), (h, w, 3) or (h, w, 4) is."""
    if array.ndim < 3 or (array.ndim == 3 and array.shape[2] in (3, 4)):
        whole = _in_memory(array[...], name or "array")
        return Found([name or "[0]"], [whole], whole.ndim > 1)
    if not len(array):
        raise InputError(f"{name or 'the array'} holds no images")
    images.from_array(on_host(array[0]), name or "array")
    return Found([f"{name}[{number}]" for number in range(len(array))], array, True)


def _in_memory(item: Any, name: str) -> np.ndarray:
    if isinstance(item, Image.Image):
        return images.from_pillow(item)
    if isinstance(item, bytes | bytearray | memoryview):
        return np.frombuffer(item, np.uint8)
    array = on_host(item)
    return array if array.ndim == 1 and array.dtype == np.uint8 else images.from_array(array, name)


def _from_list(given: list[Any], raw: bool) -> Found:
    names: list[str] = []
    sources: list[Any] = []
    found: set[str] = set()
    listed: set[str] = set()
    in_folders: set[str] = set()
    kinds: dict[bool, str] = {}
    for item in given:
        if not isinstance(item, str | os.PathLike):
            names.append(f"[{len(names)}]")
            sources.append(_in_memory(item, f"item {names[-1]}"))
            kinds.setdefault(sources[-1].ndim > 1, f"item {names[-1]}")
            continue
        path = os.fspath(item)
        if (row := _stack_row(path)) is not None and not raw:
            names.append(path)
            sources.append(row)
            kinds.setdefault(True, path)
            continue
        if is_folder := _existing(path).is_dir():
            files, are_images = _folder(path, raw)
        else:
            files, are_images = [path], not raw and _is_image(path)
        kinds.setdefault(are_images, path)
        # Absolute, so that a Dask worker with another working folder reads the same files.
        here = os.fspath(Path.cwd())
        absolute = [os.path.join(here, file) for file in files]  # noqa: PTH118  Ten times as fast.
        if len(given) > 1:  # A file counts once, however many of the folders hold it.
            keys = list(map(os.path.normpath, absolute))
            new = [key not in (listed if is_folder else in_folders) for key in keys]
            files, absolute = list(compress(files, new)), list(compress(absolute, new))
            listed.update(keys)
            in_folders.update(keys if is_folder else ())
        names += files
        sources += absolute
        found.update(absolute if is_folder else ())
    if len(kinds) > 1:
        raise InputError(
            f"cannot compare images ({kinds[True]}) with other files ({kinds[False]}); "
            "--bytes takes every file as plain bytes"
        )
    return Found(names, sources, True in kinds, frozenset(found))


def _has_image_suffix(path: str) -> bool:
    return path[path.rfind(".") :].lower() in images.SUFFIXES


def _is_image(path: str) -> bool:
    return _has_image_suffix(path) or images.looks_like_image(path)


def _folder(folder: str, raw: bool) -> tuple[list[str], bool]:
    """A folder's images if they are a third or more of its files, and else its other files.

    Notes do not count, nor do captions and annotations that share an image's stem.
    """
    files = list(walk(folder))
    if not files and any(Path(folder).glob(f"{INDEX_STEM}*")):
        raise InputError(f"{folder}: this is an index, which can only stand alone, as a gallery")
    if not files:
        raise InputError(f"{folder}: the folder holds no files")
    if raw:
        return files, False
    pictures = [file for file in files if _is_image(file)]
    taken = set(pictures)
    others = [file for file in files if file not in taken]
    stems = {_stem(file) for file in pictures}
    documents = [file for file in others if not _is_note(file) and _stem(file) not in stems]
    are_images = bool(pictures) and 2 * len(pictures) >= len(documents)
    kept = pictures if are_images else documents or others
    if left := sorted(set(files) - set(kept)):
        more = f" and {len(left) - 1} more" if len(left) > 1 else ""
        log.info("left out %s%s: not %s", left[0], more, "images" if are_images else "documents")
    return kept, are_images


def _stem(file: str) -> str:
    """The path up to the first dot of its name."""
    folder, name = os.path.split(file)
    return f"{folder}/{name.partition('.')[0]}"


def _is_note(file: str) -> bool:
    stem = Path(file).stem
    return stem in _NOTES or stem.lower() == "readme"
