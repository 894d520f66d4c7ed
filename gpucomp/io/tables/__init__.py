"""Tables of results as CSV, in which users' text stays text, as JSON or as Parquet."""

import csv
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TextIO

from gpucomp.io.files import PathLike, replacing
from gpucomp.io.outputs import PARQUET_MARK, TABLES, Guard

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_SPECIAL = re.compile(r'[,"\r\n]|\0[-=+@\t]')
_CELLS_AT_ONCE = 1 << 18
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def path_cell(path: str) -> str:
    """A path that a spreadsheet will not run as a formula, and that still names the same file."""
    return f"./{path}" if path.startswith(_FORMULA_STARTS) else path


def text_cell(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(text) else text


def number_cell(value: float | None) -> str:
    """Seven digits, or all those of a whole number such as a count of bits."""
    if value is None:
        return ""
    return f"{value:.0f}" if 1e6 < abs(value) < 1e17 and value % 1 == 0 else f"{value:.7g}"


class BoxCell(str):
    """A box's left, top, right and bottom, or none. In JSON it is four numbers, or null.

    >>> BoxCell.of([0, 0.25, 0.5, 1])
    '0.000 0.250 0.500 1.000'
    """

    __slots__ = ()

    @classmethod
    def of(cls, edges: Iterable[float]) -> "BoxCell":
        return cls(" ".join(f"{edge:.3f}" for edge in edges))


def _json_value(cell: Any) -> Any:
    return (list(map(float, cell.split())) or None) if isinstance(cell, BoxCell) else cell


@dataclass(frozen=True)
class Table:
    """Rows of text and numbers, which are streamed and never all held.

    Attributes:
        paths: The columns that hold file names.
    """

    header: Sequence[str]
    rows: Iterable[Sequence[Any]]
    paths: Sequence[str] = ()

    def _batches(self) -> Iterator[list[Sequence[Any]]]:
        rows = iter(self.rows)
        return iter(lambda: list(islice(rows, max(1, _CELLS_AT_ONCE // len(self.header)))), [])

    def _cells(self, rows: list[Sequence[Any]]) -> Iterator[list[str]]:
        text = [path_cell if head in self.paths else text_cell for head in self.header]
        for row in rows:
            yield [
                guard(value) if isinstance(value, str) else number_cell(value)
                for guard, value in zip(text, row, strict=True)
            ]

    def records(self) -> Iterator[dict[str, Any]]:
        return (dict(zip(self.header, map(_json_value, row), strict=True)) for row in self.rows)

    def print(self, file: TextIO, as_json: bool = False) -> None:
        """Write CSV, or a JSON list with an object for each row."""
        if not as_json:
            # The writer quotes only the line ends that it writes, so it must write both.
            writer = csv.writer(SimpleNamespace(write=lambda line: file.write(f"{line[:-2]}\n")))
            writer.writerow(self.header)
            for rows in self._batches():
                if (text := _plain_csv(rows)) is None:
                    writer.writerows(self._cells(rows))
                else:
                    file.write(text)
            return
        file.write("[")
        for number, record in enumerate(self.records()):
            file.write(f"{',' if number else ''}\n  {json.dumps(record)}")
        file.write("\n]\n")

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a `.csv`, a `.json` or a `.parquet` file."""
        with replacing(Guard(overwrite=overwrite).claim(path, "table", TABLES)) as partial:
            self.write(partial)

    def write(self, path: Path) -> None:
        """As `save`, but in place and with no guard."""
        if path.suffix.lower() == ".parquet":
            self._write_parquet(path)
            return
        with path.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file:
            self.print(file, path.suffix.lower() == ".json")

    def _write_parquet(self, path: Path) -> None:
        import pyarrow
        from pyarrow import parquet

        def column(values: Sequence[Any]) -> Any:
            try:
                empty = all(value is None for value in values)  # Only counts are ever missing.
                return pyarrow.array(values, pyarrow.int64() if empty else None)
            except UnicodeEncodeError:  # Parquet's text is UTF-8, which some file names are not.
                return pyarrow.array(
                    os.fsencode(v).decode(errors="backslashreplace") for v in values
                )

        tables = (
            pyarrow.table(
                list(map(column, zip(*rows, strict=True))), list(self.header), metadata=PARQUET_MARK
            )
            for rows in self._batches()
        )
        first = next(
            tables, pyarrow.table([[]] * len(self.header), list(self.header), metadata=PARQUET_MARK)
        )
        with parquet.ParquetWriter(path, first.schema, compression="zstd") as writer:
            for table in chain([first], tables):
                writer.write_table(table.cast(first.schema))


def _plain_csv(rows: list[Sequence[Any]]) -> str | None:
    """The rows as CSV, five times as fast as cell by cell, if none needs a quote or a guard."""
    formats = []
    for column in zip(*rows, strict=True):
        kinds = set(map(type, column))
        if (
            kinds <= {str, BoxCell}
            and not _SPECIAL.search("\0" + "\0".join(column))
            and len(rows[0]) > 1
        ):
            formats.append("%s")
        elif kinds <= {int, float, bool} and all(-1e6 <= end(column) <= 1e6 for end in (min, max)):
            formats.append("%.7g")
        else:
            return None
    return "".join(map((",".join(formats) + "\n").__mod__, map(tuple, rows)))
