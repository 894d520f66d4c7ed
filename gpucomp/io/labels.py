"""Items' labels: their folders' names, a CSV of path and label, or an IDX or `.npy` list.

An item with no label has `UNLABELLED`, the empty string.
"""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from gpucomp.errors import InputError
from gpucomp.io.files import PathLike
from gpucomp.io.images.stacks import StackFile, is_stack
from gpucomp.io.tables.spreadsheets import Row, check_width, clean_name, read_text, rows_of

log = logging.getLogger(__name__)

#: A label for each item, a file of them (CSV or IDX), or None for the names of the items' folders.
Labels: TypeAlias = Sequence[Any] | np.ndarray | PathLike | None
#: One folder or several. The last parts of a folder's path are enough.
Folders: TypeAlias = PathLike | Sequence[PathLike]

UNLABELLED = ""

_LABEL_HEADS = ("label", "class", "category", "person", "target")
_COUNTER_HEADS = ("row", "#", "n", "no")
_PATH_HEAD = re.compile(r"(file|image|img|photo|picture|path)(name|path|id|file)?")
_FAILED_FORMULA = re.compile(r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|SPILL|VALUE)!)")
_GUARD = re.compile(r"^'(?=[-=+@])")  # Keeps a spreadsheet from taking a label for a formula.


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
        return without_folders(names, _LabelTable(names, labels).labels(), unlabelled)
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
        whole, parts = os.path.realpath(path), _parts(path)
        fitting = [folder for folder in holding if os.path.realpath(folder) == whole]
        fitting = fitting or [f for f in holding if _parts(str(f))[-len(parts) :] == parts]
        if not fitting and not Path(path).is_dir():  # It may have been emptied by sorting.
            raise InputError(f"{path}: `unlabelled` takes a folder, and no item is in such a one")
        found += fitting
    return found


def _in_stack(name: str) -> bool:
    stack, _, number = name.rpartition("[")
    return name.endswith("]") and number[:-1].isdigit() and (not stack or is_stack(stack))


def _parts(path: str) -> tuple[str, ...]:
    text = clean_name(path).encode(errors="replace").decode()  # A byte that is no text is a "?".
    return tuple(part for part in text.replace("\\", "/").split("/") if part not in ".")


class _Finder:
    """Finds the items that a cell names, by their path, its last parts or the bare stem."""

    def __init__(self, names: Sequence[str], folder: Path) -> None:
        self.folder = folder
        self.whole = [_parts(os.path.abspath(name)) for name in names]  # noqa: PTH100  Keeps links.
        self.by_leaf: dict[str, list[int]] = defaultdict(list)
        for position, parts in enumerate(self.whole):
            for leaf in {parts[-1], parts[-1].rpartition(".")[0]} - {""}:
                self.by_leaf[leaf].append(position)
        self.exact: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for position, parts in enumerate(self.whole):
            self.exact[parts].append(position)

    def __call__(self, cell: str) -> list[int]:
        parts = _parts(cell)
        if not parts or parts[-1] not in self.by_leaf:
            return []
        for base in (self.folder, Path()):
            path = os.path.abspath(base / cell.replace("\\", "/"))  # noqa: PTH100
            if exact := self.exact.get(_parts(path)):
                return exact
        folders = parts[:-1]
        return [
            position
            for position in self.by_leaf[parts[-1]]
            if self.whole[position][-len(parts) : -1] == folders
        ]


class _LabelTable:
    """A table of paths and labels. Rows that name no item, such as titles, are passed over."""

    def __init__(self, names: Sequence[str], source: PathLike) -> None:
        self.names, self.source = names, source
        self.finder = _Finder(names, Path(source).parent)
        self.find = cache(self.finder)
        self.rows = [row for row in rows_of(read_text(source), source) if len(row.cells) > 1]

    def labels(self) -> list[str]:
        """The labels as the header has them, or else as the table's one plain reading does."""
        naming = self._columns_that_name_items()
        header = self._header(self._surest(naming))
        heads = header.heads() if header else []
        label_column = next((heads.index(head) for head in _LABEL_HEADS if head in heads), None)
        headed = [column for column, head in enumerate(heads) if _PATH_HEAD.fullmatch(head)]
        columns = [column for column in naming if column != label_column]
        if headed:
            columns = [column for column in columns if column in headed] or headed[:1]
        if not columns:
            raise self._names_nothing()
        readings = [self._read(header, at, label_column) for at in self._surest(columns)]
        if any(reading != readings[0] for reading in readings):
            raise InputError(
                f"{self.source}: columns {columns[0] + 1} and {columns[-1] + 1} could both name "
                "the items; add a header, with 'file' and 'label' over the right columns"
            )
        return [readings[0].get(position, UNLABELLED) for position in range(len(self.names))]

    def _names_nothing(self) -> InputError:
        return InputError(
            f"{self.source}: no row names any of the items, such as {self.names[0]}; "
            "it needs file,label rows"
        )

    def _columns_that_name_items(self) -> list[int]:
        """Those that name most of the items or, if none does, any of them."""
        named: dict[int, set[int]] = defaultdict(set)
        for row in self.rows:
            for column in row.filled():
                named[column].update(self.find(row.cells[column]))
        most = [column for column in sorted(named) if len(named[column]) > len(self.names) / 2]
        return most or [column for column in sorted(named) if named[column]]

    def _surest(self, columns: list[int]) -> list[int]:
        """Those with whole file names, if any: row numbers and classes can look like bare stems."""

        def has_suffixes(column: int) -> bool:
            return any("." in row.cell(column) and self.find(row.cell(column)) for row in self.rows)

        return list(filter(has_suffixes, columns)) or columns

    def _header(self, naming: list[int]) -> Row | None:
        """The last row above the items' that has a known head, unless that recurs as a value."""
        above = takewhile(lambda row: not any(self.find(row.cell(at)) for at in naming), self.rows)
        for row in reversed(list(above)):
            others = (other for other in self.rows if other.cells != row.cells)
            known = [
                column
                for column, head in enumerate(row.heads())
                if head in _LABEL_HEADS or _PATH_HEAD.fullmatch(head)
            ]
            if known and len(row.filled()) > 1:
                is_data = any(other.cell(at) == row.cells[at] for other in others for at in known)
                return None if is_data else row
        return None

    def _read(self, header: Row | None, column: int, label_column: int | None) -> dict[int, str]:
        """The label of each item that `column` names, by the item's position."""
        below = (row for row in self.rows if header is None or row.line > header.line)
        rows = [row for row in below if self.find(row.cell(column))]
        if not rows:
            raise self._names_nothing()
        if header:
            check_width(header, rows, self.source)
        if label_column is None:
            others = {other for row in rows for other in row.filled()} - {column}
            heads = dict(enumerate(header.heads() if header else ()))
            if len(others) > 1 or any(heads.get(other) in _COUNTER_HEADS for other in others):
                raise InputError(
                    f"{self.source}: cannot tell which column holds the labels; head it 'label', "
                    "and quote any label that holds a separator"
                )
            label_column = max(others, default=column + 1)
        labels: dict[int, str] = {}
        for row in (row for row in rows if row.cell(label_column)):
            cell, label = row.cells[column], _GUARD.sub("", row.cells[label_column])
            where, positions = f"{self.source}, line {row.line}: {cell}", self.find(cell)
            if _FAILED_FORMULA.fullmatch(label):
                raise InputError(f"{where} has the spreadsheet's error {label} for a label")
            if len({self.finder.whole[position] for position in positions}) > 1:
                first, last = self.names[positions[0]], self.names[positions[-1]]
                raise InputError(f"{where} could be {first} or {last}; give more of its path")
            for position in positions:
                if labels.setdefault(position, label) != label:
                    raise InputError(f"{where} is labelled both {labels[position]!r} and {label!r}")
        return labels
