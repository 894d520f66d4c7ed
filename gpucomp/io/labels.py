"""Items' labels: their folders' names, a CSV of path and label, or an IDX or `.npy` list."""

import csv
import io
import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from gpucomp.errors import InputError
from gpucomp.io.files import PathLike
from gpucomp.io.stacks import StackFile, is_stack

#: A label for each item, a file of them (CSV or IDX), or None for the names of the items' folders.
Labels: TypeAlias = Sequence[Any] | np.ndarray | PathLike | None

_LABEL_HEADS = ("label", "class", "category", "person", "target")


def read_text(path: PathLike) -> str:
    """A UTF-8 file, with or without a byte-order mark."""
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8 ('CSV UTF-8')") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def labels_for(
    names: Sequence[str], labels: Labels = None, positions: np.ndarray | None = None
) -> list[str]:
    """A label, as text, for each of the named items.

    Args:
        positions: The items that need one, if not all do: those that could be read.

    >>> labels_for(["cats/a.png", "dogs/b.png"]), labels_for(["a", "b"], [7, 8], np.array([1]))
    (['cats', 'dogs'], ['8'])
    """
    chosen = range(len(names)) if positions is None else positions.tolist()
    if labels is None or isinstance(labels, str | os.PathLike):
        return _looked_up([names[position] for position in chosen], labels)
    if len(labels) != len(names):
        raise InputError(f"there are {len(labels)} labels for {len(names)} items")
    return [str(labels[position]) for position in chosen]


def _looked_up(names: Sequence[str], source: PathLike | None) -> list[str]:
    if source is None:
        if stacked := next((name for name in names if _in_stack(name)), None):
            raise InputError(f"{stacked} is in no folder that could label it: give `labels`")
        folders = [os.path.dirname(name) for name in names]  # noqa: PTH120  Ten times as fast.
        named = {folder: clean_name(Path(os.path.abspath(folder)).name) for folder in set(folders)}  # noqa: PTH100
        return [named[folder] for folder in folders]
    if is_stack(source):
        values = StackFile(source)[...]
        if values.shape != (len(names),):
            raise InputError(f"{source}: labels of shape {values.shape} for {len(names)} items")
        return [str(value) for value in values.tolist()]
    return _from_table(names, source)


def _in_stack(name: str) -> bool:
    stack, _, number = name.rpartition("[")
    return name.endswith("]") and number[:-1].isdigit() and (not stack or is_stack(stack))


def clean_name(name: object) -> str:
    """A name in one form, so that it is the same typed in, in a file and as a folder."""
    return unicodedata.normalize("NFC", str(name).strip())


def _parts(path: str) -> tuple[str, ...]:
    return tuple(part for part in clean_name(path).replace("\\", "/").split("/") if part not in ".")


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


def _from_table(names: Sequence[str], source: PathLike) -> list[str]:
    """Rows that name no item, such as titles, headers and totals, are passed over."""
    text, find = read_text(source), _Finder(names, Path(source).parent)
    rows, column = _table(text, find, source)
    label_column = _label_column(rows, column, find, source)
    labels: dict[int, str] = {}
    for line, row in rows:
        if len(row) <= max(column, label_column) or not row[label_column]:
            continue
        positions, label = find(row[column]), row[label_column]
        if len({find.whole[position] for position in positions}) > 1:
            raise InputError(
                f"{source}, line {line}: {row[column]} could be {names[positions[0]]} or "
                f"{names[positions[-1]]}; give more of its path"
            )
        for position in positions:
            if labels.setdefault(position, label) != label:
                raise InputError(
                    f"{source}, line {line}: {row[column]} is labelled both "
                    f"{labels[position]!r} and {label!r}"
                )
    if missing := [name for position, name in enumerate(names) if position not in labels]:
        more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        raise InputError(f"{source}: no label for {missing[0]}{more}")
    return [labels[position] for position in range(len(names))]


Rows = list[tuple[int, list[str]]]


def _table(text: str, find: _Finder, source: PathLike) -> tuple[Rows, int]:
    """The numbered rows and the column of paths, under the separator that finds most items."""
    best: tuple[int, Rows, int] = (0, [], 0)
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [clean_name(cell) for cell in row]) for row in reader]
        except csv.Error:
            continue
        for column in range(max((len(row) for _, row in rows), default=0)):
            cells = {row[column] for _, row in rows if len(row) > max(column, 1)}
            # A whole file name outweighs a bare stem, which a row number can look like.
            score = sum(1 + ("." in cell) for cell in cells if find(cell))
            if score > best[0]:
                best = score, rows, column
    if not best[0]:
        raise InputError(f"{source}: no row names any of the items; it needs path,label rows")
    return best[1], best[2]


def _label_column(rows: Rows, column: int, find: _Finder, source: PathLike) -> int:
    data = [number for number, (_, row) in enumerate(rows) if row[column:] and find(row[column])]
    filled = {at for number in data for at, cell in enumerate(rows[number][1]) if cell} - {column}
    if len(filled) == 1:
        return filled.pop()
    for _, row in rows[: data[0]]:
        for head in _LABEL_HEADS:
            if head in (heads := [cell.lower() for cell in row]):
                return heads.index(head)
    raise InputError(
        f"{source}: cannot tell which column holds the labels; head it 'label', "
        "and quote any label that holds a separator"
    )
