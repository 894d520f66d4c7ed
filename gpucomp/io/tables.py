"""CSV output in which users' text stays text."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

from gpucomp.io.files import PathLike, replacing

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def path_cell(path: str) -> str:
    """A path that a spreadsheet will not run as a formula, and that still names the same file."""
    return f"./{path}" if path.startswith(_FORMULA_STARTS) else path


def text_cell(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(text) else text


def number_cell(value: float) -> str:
    return f"{value:.7g}"


def print_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(rows)


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with (
        replacing(path) as partial,
        partial.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file,
    ):
        print_csv(file, header, rows)
