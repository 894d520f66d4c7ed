"""Class files: each class's name, in order, and the values that stand for it in a mask."""

from __future__ import annotations

import itertools
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from gpucomp.errors import InputError
from gpucomp.io.folders import natural_key
from gpucomp.io.tables.results import UNKNOWN
from gpucomp.io.tables.spreadsheets import Row, check_width, clean_name, read_text, rows_of

Colour: TypeAlias = tuple[int, int, int]
#: An index or grey value, or a colour.
Value: TypeAlias = int | Colour

MOST_CLASSES = 64
#: Six digits are read as a colour.
MOST_VALUE = 99_999

# Okabe and Ito's colours, which stay apart for colour-blind readers, then Tol's muted ones.
_COLOURS = "e69f00 009e73 0072b2 cc79a7 f0e442 56b4e9 d55e00 332288 999933 882255 44aa99 aa4499"
_UNKNOWN_COLOUR = 255, 0, 255
_NAME_HEADS = ("name", "classname", "labelname", "class", "label", "category")
# The columns that may hold a class's value. The first of these that a table has is used.
_VALUE_HEADS = (
    ("red", "green", "blue"),
    ("r", "g", "b"),
    *(
        (head,)
        for head in ("colour", "color", "hex", "rgb", "value", "index", "classid", "id", "code")
    ),
)
_TOTAL = re.compile(r"(grand|sub)?totals?|sum")


@dataclass(frozen=True)
class Classes:
    """Class number k, counted from 1, is `names[k - 1]`, and a mask marks it by `values[k - 1]`.

    Attributes:
        palette: Each class's colour, where its value is an index of the masks' palette.
    """

    names: tuple[str, ...]
    values: tuple[tuple[Value, ...], ...]
    palette: tuple[Colour, ...] = ()

    @classmethod
    def of(cls, given: Any) -> Classes:
        """From a JSON or CSV file, a mapping of names to values, or a list of names.

        >>> Classes.of({"roof": "#ff0000", "grass": 2}).values
        (((255, 0, 0),), (2,))
        """
        if isinstance(given, Classes):
            return given
        source = os.fspath(given) if isinstance(given, str | os.PathLike) else "classes"
        if isinstance(given, str | os.PathLike):
            given = _parsed(read_text(given), source)
        pairs = _pairs(given, source)
        names = tuple(clean_name(name) for name, _ in pairs)
        values = tuple(_values(value, f"{source}: class {name!r}") for name, value in pairs)
        if not 1 <= len(names) <= MOST_CLASSES or not all(names):
            raise InputError(f"{source}: give 2 to {MOST_CLASSES} named classes, not {list(names)}")
        if odd := [name for name in names if re.search(r"[\x00-\x1f\ud800-\udfff]", name)]:
            raise InputError(f"{source}: the name {odd[0]!r} has a character that is not text")
        _check_distinct(names, "name", source)
        _check_distinct([value for some in values for value in some], "value", source)
        return cls(names, values)

    @classmethod
    def named(cls, names: Iterable[str]) -> Classes:
        """In the order of their names. If those are distinct whole numbers, they are the values.

        >>> Classes.named(["30", "4"]).labels, Classes.named(["tree", "Roof"]).names
        ((4, 30), ('Roof', 'tree'))
        """
        ordered = sorted(names, key=lambda name: (natural_key(name.casefold()), name))
        codes = {name: int(name) for name in ordered if re.fullmatch(r"[0-9]{1,5}", name)}
        return cls.of(codes if len({*codes.values()}) == len(ordered) else ordered)

    @property
    def labels(self) -> tuple[int, ...]:
        """Each class's value in a label raster: its code if all have one from 1 to 255."""
        codes = [own[0] for own in self.values if len(own) == 1 and isinstance(own[0], int)]
        kept = len(codes) == len(self) and all(1 <= code <= 255 for code in codes)
        return tuple(codes if kept else range(1, len(self) + 1))

    def by_label(self) -> Classes:
        """In the order of their `labels`."""
        _, names, values = zip(*sorted(zip(self.labels, self.names, self.values, strict=True)))  # noqa: B905
        return Classes(names, values)

    def including(self, name: str | None) -> Classes:
        """With one more class at the end, of a value not yet in use, unless it is there."""
        if not name or name in self.names:
            return self
        taken = {value for some in self.values for value in some}
        spare = next(value for value in itertools.count(len(self) + 1) if value not in taken)
        return Classes((*self.names, name), (*self.values, (spare,)))

    def with_unknown(self) -> Classes:
        """With one more class at the end, for ground that is unlike all that was learnt."""
        taken = {name.casefold() for name in self.names}
        names = itertools.chain([UNKNOWN], (f"{UNKNOWN} ({n})" for n in itertools.count(2)))
        name = next(name for name in names if name not in taken)
        return replace(self.including(name), palette=(*self.colours(), _UNKNOWN_COLOUR))

    def number(self, name: str | None) -> int:
        """A class's number, and 0 for no class."""
        return self.names.index(name) + 1 if name in self.names else 0

    def __len__(self) -> int:
        return len(self.names)

    def to_json(self) -> dict[str, list[str]]:
        """A mapping that `of` reads back."""
        pairs = zip(self.names, self.values, strict=True)
        return {name: [format_value(value) for value in values] for name, values in pairs}

    def colours(self) -> list[Colour]:
        """Each class's colour in its masks if all have one, and else a distinct one."""
        own = [*self.palette] or [some[0] for some in self.values if isinstance(some[0], tuple)]
        if len(own) == len(self):
            return own
        stock = [bytes.fromhex(code) for code in _COLOURS.split()]
        shades = [(*stock[k % len(stock)], 0.8 ** (k // len(stock))) for k in range(len(self))]
        return [(int(r * dim), int(g * dim), int(b * dim)) for r, g, b, dim in shades]


def format_value(value: Value) -> str:
    return "#{:02x}{:02x}{:02x}".format(*value) if isinstance(value, tuple) else str(value)


def parse_json(text: str, source: str, **options: Any) -> Any:
    try:
        return json.loads(text, **options)
    except json.JSONDecodeError as error:
        raise InputError(f"{source}, line {error.lineno}: not valid JSON ({error.msg})") from error
    except RecursionError as error:
        raise InputError(f"{source}: not valid JSON (it is nested too deeply)") from error


def _parsed(text: str, source: str) -> Any:
    if not text.lstrip().startswith(("{", "[")) and not source.lower().endswith(".json"):
        return _from_table(text, source)
    return parse_json(text, source, object_pairs_hook=lambda pairs: _unique(pairs, source))


def _check_distinct(items: Sequence[object], kind: str, source: str) -> None:
    if twice := [item for item, count in Counter(items).items() if count > 1]:
        raise InputError(f"{source}: the {kind} {twice[0]!r} is given twice")


def _unique(pairs: list[tuple[str, Any]], source: str) -> dict[str, Any]:
    _check_distinct([name for name, _ in pairs], "name", source)
    return dict(pairs)


def _from_table(text: str, source: str) -> dict[str, Any]:
    """A class for each row. Titles, remarks in other columns and totals are passed over."""
    rows = [row for row in rows_of(text, source) if not any(map(_TOTAL.fullmatch, row.heads()))]
    header = next(filter(_is_header, rows), None)
    if header:
        rows = [row for row in rows if row.line > header.line and row.cells != header.cells]
        check_width(header, rows, source)
    else:  # Only an empty row tells a title from a class that lacks its value.
        titles = list(itertools.takewhile(lambda row: len(row.filled()) == 1, rows))
        if len(titles) < len(rows) and titles and rows[len(titles)].line > titles[-1].line + 1:
            rows = rows[len(titles) :]
    name_column, value_columns = _columns(header.heads() if header else [], rows, source)
    pairs = []
    for row in rows:
        name = row.cell(name_column)
        value = ",".join(filter(None, map(row.cell, value_columns)))
        if not name or _value(value) is None:
            raise InputError(
                f"{source}, line {row.line}: write a name and its value, as in building,#ff0000 "
                f"or building,1, and not {name!r} and {value!r}. A header is name,value"
            )
        pairs.append((name, value))
    return _unique(pairs, source)


def _is_header(row: Row) -> bool:
    known = {*_NAME_HEADS, *itertools.chain(*_VALUE_HEADS)}.intersection(row.heads())
    return bool(known) and len(row.filled()) > 1 and all(_value(c) is None for c in row.cells)


def _columns(heads: list[str], rows: list[Row], source: str) -> tuple[int, list[int]]:
    """Where the names and the values are: as headed, or else by the one plain reading."""
    filled = sorted({column for row in rows for column in row.filled()})
    parsed = {
        at: [_value(row.cell(at)) is not None for row in rows if row.cell(at)] for at in filled
    }
    named = [heads.index(head) for head in _NAME_HEADS if head in heads]
    headed = [[heads.index(head) for head in some] for some in _VALUE_HEADS if {*some} <= {*heads}]
    free = [column for column in filled if not any(column in columns for columns in headed)]
    name = [*named, *(column for column in free if not all(parsed[column])), *free, 0][0]
    numeric = [column for column in filled if column != name and any(parsed[column])]
    if headed:
        # A colour that was typed without quotes spills into the next columns, which have no head.
        after = itertools.count(headed[0][-1] + 1)
        spill = itertools.takewhile(lambda at: at in numeric and not any(heads[at : at + 1]), after)
        return name, [*headed[0], *spill]
    if len(numeric) > 1 and numeric != list(range(numeric[0], numeric[0] + 3)):
        raise InputError(
            f"{source}: columns {numeric[0] + 1} and {numeric[-1] + 1} could both hold the values; "
            "add a header, such as name,value or id,name,red,green,blue"
        )
    return name, numeric


def _pairs(given: Any, source: str) -> list[tuple[Any, Any]]:
    if isinstance(given, Mapping):
        backwards = all(isinstance(name, str) and _value(name) is None for name in given.values())
        if backwards and all(_value(value) is not None for value in given):
            return [(name, value) for value, name in given.items()]
        return list(given.items())
    if isinstance(given, Iterable) and all(isinstance(name, str) for name in given):
        return [(name, number) for number, name in enumerate(given, 1)]
    raise InputError(f'{source}: map each name to its value, as in {{"building": "#ff0000"}}')


def _value(given: Any) -> Value | None:
    text = re.sub(r"\.0*(?=,|$)", "", str(given).strip().lower())
    if isinstance(given, list | tuple):
        if any(isinstance(part, str | list | tuple) for part in given):
            return None
        text = ",".join(map(str, given))
        if len(given) == 1:
            return None
    if re.fullmatch(r"-?\d{1,5}(\.0*)?", text):
        return int(float(text))
    if match := re.fullmatch(r"(?:#|0x)?([0-9a-f]{6})(?:ff)?|#([0-9a-f]{3})", text):
        red, green, blue = bytes.fromhex(match[1] or "".join(2 * digit for digit in match[2]))
        return red, green, blue
    if match := re.fullmatch(r"(?:rgba?)?\(?(\d+)[, ]+(\d+)[, ]+(\d+)(?:[, ]+255)?\)?", text):
        red, green, blue = map(int, match.groups())
        return (red, green, blue) if max(red, green, blue) < 256 else None
    return None


def _values(given: Any, where: str) -> tuple[Value, ...]:
    """One value, or a list of them. Three numbers are one colour."""
    if (one := _value(given)) is not None:
        return (one,)
    several = isinstance(given, list | tuple) and [type(part) for part in given] != [int] * 3
    values = [_value(part) for part in given] if several else []
    if not values or None in values:
        raise InputError(f'{where}: {given!r} is not an index, "#rrggbb" or [red, green, blue]')
    return tuple(value for value in values if value is not None)
