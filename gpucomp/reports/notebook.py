"""A result as a notebook shows it: the start of its table, with a thumbnail beside each name."""

from contextlib import suppress
from functools import cache, partial
from html import escape
from itertools import islice
from pathlib import Path
from typing import Any

from gpucomp.errors import InputError
from gpucomp.io.items import Collection
from gpucomp.io.tables.results import Result
from gpucomp.reports.page import data_uri
from gpucomp.reports.previews import Thumbnail, previews, shortened

_ROWS = 20
_SIDE = 64
_TEXT_LENGTH = 60


def html_of(result: Result) -> str:
    """An HTML fragment with no script and no style sheet, as notebooks strip both."""
    table, collections = result.table(), result.collections()
    rows = list(islice(table.rows, _ROWS + 1))
    writers = [
        cache(partial(_item, collections.get(column))) if column in table.paths else _value
        for column in table.header
    ]
    lines = ["".join(f"<th>{escape(column)}</th>" for column in table.header)]
    for row in rows[:_ROWS]:
        cells = (write(value) for write, value in zip(writers, row, strict=True))
        lines.append("".join(f"<td>{cell}</td>" for cell in cells))
    more = f"<p>These are the first {_ROWS} rows. <code>to_frame()</code> has them all.</p>"
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f"<table>{body}</table>{more if len(rows) > _ROWS else ''}"


def _value(value: Any) -> str:
    text = f"{value:.4g}" if isinstance(value, float) else str(value)
    return escape(shortened(text, _TEXT_LENGTH))


def _item(items: Collection | None, name: str) -> str:
    pixels, text = _preview(items, name)
    if pixels is None:
        return f"{_value(name)}<br><small>{escape(text[:_TEXT_LENGTH])}</small>"
    return f'<img src="{data_uri(pixels, _SIDE)}" alt=""><br>{_value(name)}'


def _preview(items: Collection | None, name: str) -> Thumbnail:
    """A file is opened by its name, which spares a search through a large index."""
    with suppress(InputError):
        if Path(name).is_file():
            return previews(Collection.of(name), [0], _SIDE)[0]
    if items is not None and name in items.names:
        return previews(items, [items.names.index(name)], _SIDE)[0]
    return Thumbnail()
