"""Items' labels: their folders' names, a CSV of path and label, or an IDX or `.npy` list.

An item with no label has `UNLABELLED`, the empty string.
"""

import logging
import os
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from gpucomp.errors import InputError
from gpucomp.io.files import PathLike
from gpucomp.io.images.stacks import StackFile, is_stack
from gpucomp.io.labels.table import UNLABELLED, LabelTable, path_parts
from gpucomp.io.tables.spreadsheets import clean_name

log = logging.getLogger(__name__)

#: A label for each item, a file of them (CSV or IDX), or None for the names of the items' folders.
Labels: TypeAlias = Sequence[Any] | np.ndarray | PathLike | None
#: One folder or several. The last parts of a folder's path are enough.
Folders: TypeAlias = PathLike | Sequence[PathLike]


def labels_for(names: Sequence[str], labels: Labels = None, unlabelled: Folders = ()) -> list[str]:
    """A label, as text, for each of the named items.

    An item is `UNLABELLED` if its label is blank, None or NaN, if a table does not name it, or if
    it lies loose beside the class folders.

    Args:
        unlabelled: Folders whose names, like those of the folders in them, are no labels.

    >>> labels_for(["pets/cats/a.png", "pets/b.png"]), labels_for("abc", [7, None, 9])
    (['cats', ''], ['7', '', '9'])
    """
    if isinstance(labels, str | os.PathLike) and is_stack(labels):
        source, labels = labels, StackFile(labels)[...]
        if labels.shape != (len(names),):
            raise InputError(f"{source}: labels of shape {labels.shape} for {len(names)} items")
    if labels is None:
        return without_folders(names, folder_names(names), unlabelled, loose=True)
    if isinstance(labels, str | os.PathLike):
        return without_folders(names, LabelTable(names, labels).labels(), unlabelled)
    if len(labels) != len(names):
        raise InputError(f"there are {len(labels)} labels for {len(names)} items")
    return without_folders(names, list(map(_as_text, labels)), unlabelled)


def labelled_positions(names: Sequence[str], labels: Sequence[str]) -> np.ndarray:
    """Where the items with a label are. A note counts the others, which are to be left out."""
    has_label = np.array([label != UNLABELLED for label in labels])
    if not has_label.any():
        raise InputError(
            f"neither {names[0]} nor any item beside it has a label: "
            "put each class in a folder of its own, or give `labels`"
        )
    if not has_label.all():
        log.warning(
            "left out %d of %d items that have no label, such as %s",
            *((~has_label).sum(), len(labels), names[int(has_label.argmin())]),
        )
    return np.flatnonzero(has_label)


def _as_text(label: object) -> str:
    text = str(label)
    is_missing = not isinstance(label, str) and text in ("None", "nan", "<NA>")
    return UNLABELLED if is_missing or text.isspace() else text


def folder_names(names: Sequence[str]) -> list[str]:
    """The name of the folder that each item is in."""
    if stacked := next((name for name in names if _in_stack(name)), None):
        raise InputError(f"{stacked} is in no folder that could label it: give `labels`")
    folders = _folders_of(names)
    named = {folder: clean_name(folder.name) for folder in set(folders)}
    return [named[folder] for folder in folders]


def _folders_of(names: Iterable[str]) -> list[Path]:
    whole = cache(lambda folder: Path(os.path.abspath(folder)))  # noqa: PTH100  Keeps links.
    return [whole(os.path.dirname(name)) for name in names]  # noqa: PTH120  Ten times as fast.


def without_folders(
    names: Sequence[str], labels: list[str], unlabelled: Folders, loose: bool = False
) -> list[str]:
    """The `labels`, less those that are only the name of a folder which is no class.

    Args:
        loose: The folder that holds all the others is no class either.
    """
    if not (unlabelled or loose):
        return labels
    folders, named = _folders_of(names), set(find_folders(unlabelled, names))
    distinct = set(folders)
    no_class = {folder for folder in distinct if named and named & {folder, *folder.parents}}
    if loose and len(distinct) > 1:
        top = min(distinct, key=lambda folder: len(folder.parts))
        if all(folder.is_relative_to(top) for folder in distinct):
            no_class.add(top)
    no_label = {folder: clean_name(folder.name) for folder in no_class}
    pairs = zip(labels, folders, strict=True)
    return [UNLABELLED if label == no_label.get(folder) else label for label, folder in pairs]


def find_folders(wanted: Folders, names: Iterable[str]) -> list[Path]:
    """The whole paths of the `wanted` folders, as the named items spell them."""
    if not wanted:
        return []
    holding = {above for folder in set(_folders_of(names)) for above in (folder, *folder.parents)}
    found: list[Path] = []
    for path in map(str, [wanted] if isinstance(wanted, str | os.PathLike) else wanted):
        whole, parts = os.path.realpath(path), path_parts(path)
        fitting = [folder for folder in holding if os.path.realpath(folder) == whole]
        fitting = fitting or [f for f in holding if path_parts(str(f))[-len(parts) :] == parts]
        if not fitting and not Path(path).is_dir():  # It may have been emptied by sorting.
            raise InputError(f"{path}: `unlabelled` takes a folder, and no item is in such a one")
        found += fitting or [Path(whole)]
    return found


def _in_stack(name: str) -> bool:
    stack, _, number = name.rpartition("[")
    return name.endswith("]") and number[:-1].isdigit() and (not stack or is_stack(stack))
