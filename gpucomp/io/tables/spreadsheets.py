"""CSV files as people and spreadsheets save them: any usual separator, titles and empty rows."""

import csv
import io
import logging
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from gpucomp.errors import InputError
from gpucomp.io.files import PathLike

log = logging.getLogger(__name__)

_SEPARATORS = "\t;,|"


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def filled(self) -> list[int]:
        return [column for column, cell in enumerate(self.cells) if cell]

    def heads(self) -> list[str]:
        """The cells as the names of columns, so that `File Name:` and `file_name` are one."""
        return [re.sub(r"[\s_.:-]", "", cell).casefold() for cell in self.cells]


def clean_name(name: object) -> str:
    """A name in one form, so that it is the same typed in, in a file and as a folder."""
    return unicodedata.normalize("NFC", str(name).strip())


def read_text(path: PathLike) -> str:
    """A file as Excel saves it: in UTF-8, in UTF-16 with its mark, or in Windows-1252."""
    from bs4 import UnicodeDammit

    try:
        text = UnicodeDammit(Path(path).read_bytes(), user_encodings=["utf-8", "cp1252"])
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if text.unicode_markup is None or "\0" in text.unicode_markup:
        raise InputError(f"{path}: not a text file; save it as 'CSV UTF-8'")
    if not (encoding := text.original_encoding or "utf-8").startswith("utf"):
        log.info("%s is read as %s; if names look wrong, save it as 'CSV UTF-8'", path, encoding)
    return text.unicode_markup


def separator_of(text: str) -> str:
    """The one that the most lines have."""
    lines = re.sub(r'"[^"]*"', "", text).splitlines()
    return max(_SEPARATORS, key=lambda mark: sum(mark in line for line in lines))


def rows_of(text: str, source: PathLike) -> list[Row]:
    """The rows that are not empty."""
    text = re.sub(r"^sep=.(?=[\r\n])", "", text)  # Excel's hint at the separator.
    separator = separator_of(text)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        rows = [Row(reader.line_num, [clean_name(cell) for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{source}, line {reader.line_num}: not a table ({error})") from error
    return [row for row in rows if any(row.cells)]


def headed(path: PathLike, columns: Sequence[str], refusal: str) -> tuple[list[str], list[Row]]:
    """The heads of the first row that has these `columns`, and the rows of data below it."""
    rows = rows_of(read_text(path), path)
    header = next((row for row in rows if {*columns} <= {*row.heads()}), None)
    if header is None:
        raise InputError(refusal)
    heads = header.heads()
    rows = [row for row in rows if row.line > header.line and row.heads() != heads]
    check_width(header, rows, path)
    return heads, rows


def check_width(header: Row, rows: Iterable[Row], source: PathLike) -> None:
    """Refuse a row that runs past its header, since its cells are then under the wrong heads."""
    for row in rows:
        if any(row.cells[len(header.cells) :]):
            raise InputError(
                f"{source}, line {row.line}: more cells than the header has; "
                "put quotes around a cell that holds the separator"
            )
