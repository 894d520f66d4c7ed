"""Reading a CSV table of paths and labels, as people and spreadsheets save one."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from gpucomp.errors import InputError
from gpucomp.io.files import PathLike
from gpucomp.io.tables.spreadsheets import (
    Row,
    check_width,
    clean_name,
    read_text,
    rows_of,
    separator_of,
)

UNLABELLED = ""

_LABEL_HEADS = ("label", "class", "category", "person", "target")
_COUNTER_HEADS = ("row", "#", "n", "no")
_PATH_HEAD = re.compile(r"(file|image|img|photo|picture|path)(name|path|id|file)?")
FAILED_FORMULA = re.compile(r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|SPILL|VALUE)!)")
#: The labels that follow an apostrophe in a table, so that a spreadsheet takes them for text.
GUARDED = re.compile(rf"'*([-=+@]|{FAILED_FORMULA.pattern}$)")


def path_parts(path: str) -> tuple[str, ...]:
    text = clean_name(path).encode(errors="replace").decode()  # A byte that is no text is a "?".
    return tuple(part for part in text.replace("\\", "/").split("/") if part not in ".")


class ItemFinder:
    """Finds the items that a cell names, by their path, its last parts or the bare stem."""

    def __init__(self, names: Sequence[str], folder: Path) -> None:
        self.folder = folder
        self.whole = [path_parts(os.path.abspath(name)) for name in names]  # noqa: PTH100  Keeps links.
        self.by_leaf: dict[str, list[int]] = defaultdict(list)
        for position, parts in enumerate(self.whole):
            for leaf in {parts[-1], parts[-1].rpartition(".")[0]} - {""}:
                self.by_leaf[leaf].append(position)
        self.exact: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for position, parts in enumerate(self.whole):
            self.exact[parts].append(position)

    def __call__(self, cell: str) -> list[int]:
        parts = path_parts(cell)
        if not parts or parts[-1] not in self.by_leaf:
            return []
        for base in (self.folder, Path()):
            path = os.path.abspath(base / cell.replace("\\", "/"))  # noqa: PTH100
            if exact := self.exact.get(path_parts(path)):
                return exact
        folders = parts[:-1]
        return [
            position
            for position in self.by_leaf[parts[-1]]
            if self.whole[position][-len(parts) : -1] == folders
        ]


class Interpretation(NamedTuple):
    """One way to read a table: its columns, and the label of each item by its position."""

    path_column: int
    label_column: int
    labels: dict[int, str]


class LabelTable:
    """A table of paths and labels. Rows that name no item, such as titles, are passed over."""

    def __init__(self, names: Sequence[str], source: PathLike) -> None:
        self.names, self.source = names, source
        self.finder = ItemFinder(names, Path(source).parent)
        self.find = cache(self.finder)
        text = read_text(source)
        self.separator, self.all_rows = separator_of(text), rows_of(text, source)
        self.rows = [row for row in self.all_rows if len(row.cells) > 1]

    def labels(self) -> list[str]:
        labels = self.interpretation().labels
        return [labels.get(position, UNLABELLED) for position in range(len(self.names))]

    def interpretation(self) -> Interpretation:
        """As the header says, or else in the table's one plain way."""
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
        if any(reading.labels != readings[0].labels for reading in readings):
            raise InputError(
                f"{self.source}: columns {columns[0] + 1} and {columns[-1] + 1} could both name "
                "the items; add a header, with 'file' and 'label' over the right columns"
            )
        return readings[0]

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

    def _read(self, header: Row | None, column: int, label_column: int | None) -> Interpretation:
        """With the items named in `column`."""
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
            cell, label = row.cells[column], row.cells[label_column]
            where, positions = f"{self.source}, line {row.line}: {cell}", self.find(cell)
            if FAILED_FORMULA.fullmatch(label):
                raise InputError(f"{where} has the spreadsheet's error {label} for a label")
            label = label.removeprefix("'") if GUARDED.match(label) else label
            if len({self.finder.whole[position] for position in positions}) > 1:
                first, last = self.names[positions[0]], self.names[positions[-1]]
                raise InputError(f"{where} could be {first} or {last}; give more of its path")
            for position in positions:
                if labels.setdefault(position, label) != label:
                    raise InputError(f"{where} is labelled both {labels[position]!r} and {label!r}")
        return Interpretation(column, label_column, labels)
