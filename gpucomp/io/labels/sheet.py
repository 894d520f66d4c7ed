"""Writing a table of labels for a spreadsheet, in the layout of the table that it corrects."""

from __future__ import annotations

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from gpucomp.io.labels.table import GUARDED, ItemFinder, LabelTable
from gpucomp.io.tables import path_cell, text_cell


class SheetRow(NamedTuple):
    """`position` is that of the item which the row names, if it names one."""

    cells: list[str]
    position: int | None = None


class LabelSheet(NamedTuple):
    """A table with a row for every item, into which their labels are yet to be written."""

    rows: list[SheetRow]
    label_column: int = 1
    separator: str = ","

    @classmethod
    def plain(cls, paths: Sequence[str]) -> LabelSheet:
        rows = (SheetRow([path_cell(path), ""], at) for at, path in enumerate(paths))
        return cls([SheetRow(["file", "label"]), *rows])

    @classmethod
    def like(
        cls, table: LabelTable, paths: Sequence[str], folder: Path, moved: Mapping[str, int | None]
    ) -> LabelSheet:
        """With the rows, the columns and the order of `table`. Other items follow its own.

        Args:
            paths: For an item that `table` does not name in a way that holds from `folder`.
            folder: Where the sheet will be saved.
            moved: For the former name of each file that has moved, its position now, if it has one.
        """
        column, label_column, _ = table.interpretation()
        from_folder = ItemFinder(table.names, folder)
        formerly, now = ItemFinder(list(moved), Path(table.source).parent), list(moved.values())
        width = 1 + max(column, label_column)
        rows = []
        for row in table.all_rows:
            cell, position = row.cell(column), None
            if len(found := table.find(cell)) == 1:
                position = found[0]
            elif not found and len(former := formerly(cell)) == 1:
                position = now[former[0]]
                if position is None:
                    continue
            cells = list(row.cells)
            if position is not None:
                cells += [""] * (width - len(cells))
                if from_folder(cell) != [position]:
                    cells[column] = path_cell(paths[position])
            rows.append(SheetRow(cells, position))
        named = {row.position for row in rows}
        last = max((at for at, row in enumerate(rows) if row.position is not None), default=-1)
        width = max(width, len(rows[last].cells))
        rows[last + 1 : last + 1] = (
            SheetRow([path_cell(path) if at == column else "" for at in range(width)], position)
            for position, path in enumerate(paths)
            if position not in named
        )
        # A spreadsheet splits a `.csv` file at commas or, in some countries, at semicolons.
        return cls(rows, label_column, ";" if table.separator == ";" else ",")

    def write(self, path: Path, labels: Sequence[str | None]) -> None:
        """An item whose label is None is left out."""
        lines: list[str] = []
        writer = csv.writer(SimpleNamespace(write=lines.append), delimiter=self.separator)
        for cells, position in self.rows:
            if position is None:
                writer.writerow(cells)
            elif (label := labels[position]) is not None:
                column = self.label_column
                writer.writerow([*cells[:column], _label_cell(label), *cells[column + 1 :]])
        text = "".join(f"{line[:-2]}\n" for line in lines)
        # Excel reads UTF-8 only after a byte order mark. One byte of a file's name that is no UTF-8
        # would have the whole table read in another encoding, so it is written as "?".
        path.write_bytes(text.encode("utf-8" if text.isascii() else "utf-8-sig", "replace"))


def _label_cell(label: str) -> str:
    """
    >>> [_label_cell(label) for label in ("-1", "-ve", "#REF!", "'=")]
    ['-1', "'-ve", "'#REF!", "''="]
    """
    return (
        f"'{label}" if label.startswith(("'", "#")) and GUARDED.match(label) else text_cell(label)
    )
