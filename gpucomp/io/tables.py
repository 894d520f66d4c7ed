"""Tables of results as CSV, in which users' text stays text, or as JSON."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, TextIO

from gpucomp.io.files import PathLike, replacing
from gpucomp.io.outputs import TABLES, Guard

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def path_cell(path: str) -> str:
    """A path that a spreadsheet will not run as a formula, and that still names the same file."""
    return f"./{path}" if path.startswith(_FORMULA_STARTS) else path


def text_cell(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(text) else text


def number_cell(value: float) -> str:
    """Seven digits, or all those of a whole number such as a count of bits."""
    return f"{value:.0f}" if 1e6 < abs(value) < 1e17 and value % 1 == 0 else f"{value:.7g}"


@dataclass(frozen=True)
class Table:
    """Rows of text and numbers, which are streamed and never all held.

    Attributes:
        paths: The columns that hold file names.
    """

    header: Sequence[str]
    rows: Iterable[Sequence[Any]]
    paths: Sequence[str] = ()

    def _cells(self) -> Iterator[list[str]]:
        text = [path_cell if head in self.paths else text_cell for head in self.header]
        for row in self.rows:
            yield [
                guard(value) if isinstance(value, str) else number_cell(value)
                for guard, value in zip(text, row, strict=True)
            ]

    def records(self) -> Iterator[dict[str, Any]]:
        return (dict(zip(self.header, row, strict=True)) for row in self.rows)

    def print(self, file: TextIO, as_json: bool = False) -> None:
        """Write CSV, or a JSON list with an object for each row."""
        if not as_json:
            # The writer quotes only the line ends that it writes, so it must write both.
            writer = csv.writer(SimpleNamespace(write=lambda line: file.write(f"{line[:-2]}\n")))
            writer.writerow(self.header)
            writer.writerows(self._cells())
            return
        file.write("[")
        for number, record in enumerate(self.records()):
            file.write(f"{',' if number else ''}\n  {json.dumps(record)}")
        file.write("\n]\n")

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a `.csv` or a `.json` file."""
        output = Guard(overwrite=overwrite).claim(path, "table", TABLES)
        with (
            replacing(output) as partial,
            partial.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file,
        ):
            self.print(file, output.suffix == ".json")
