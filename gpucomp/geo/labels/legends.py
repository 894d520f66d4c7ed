"""Which class each feature of some vector layers marks."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from gpucomp.errors import InputError
from gpucomp.geo.labels.classes import MOST_CLASSES, Classes, format_value
from gpucomp.geo.labels.vectors import IMAGE_FIELD, Layer

log = logging.getLogger(__name__)

CLASS_FIELDS = ("class", "class_name", "classname", "label", "category")
_BY_LAYER = "layer"
_BACKGROUND = "background"
_BOOKKEEPING = re.compile(r"(^|_)(f|g|object)?id$|area|leng|perim", re.IGNORECASE)
_FEW_FEATURES = 16  # Among more, a field that never repeats is no class.


@dataclass(frozen=True)
class Legend:
    """The classes, and for each layer its features' class numbers; 0 marks none.

    Attributes:
        background: The class of all that no feature covers, if there is one.
        assumed: Whether that was not asked for, but follows from there being no other class.
    """

    classes: Classes
    numbers: dict[Layer, np.ndarray]
    background: str | None
    assumed: bool

    @classmethod
    def of(
        cls,
        layers: Sequence[Layer],
        classes: Classes | None,
        field: str | None,
        background: str | None,
    ) -> Legend:
        """Work out from the layers whatever was not given."""
        fields = dict.fromkeys(key for layer in layers for key in layer.columns)
        if field not in (None, _BY_LAYER, *fields):
            raise InputError(
                f"{layers[0].source}: no field {field!r}; it has {', '.join(fields) or 'none'}"
            )
        texts = _texts(layers, classes, field, background)
        counts = Counter(text for column in texts.values() for text in column)
        if classes is None:
            # Names that differ only in case are one class, spelt as it most often is.
            names = {text.casefold(): text for text, _ in counts.most_common()[::-1] if text}
            if not 0 < len(names) <= MOST_CLASSES:
                raise InputError(
                    f"{layers[0].source}: its features name {len(names)} classes, and there may "
                    f"be 1 to {MOST_CLASSES}; give `field` one of {', '.join(fields)}"
                )
            classes = Classes.named(names.values())
        marks = {text: _number(classes, text) for text in counts}
        for number, name in enumerate(classes.names, 1):
            if not background and name.lower() == _BACKGROUND and number not in marks.values():
                background = name
        if assumed := len(classes) == 1 and not background:
            background = _BACKGROUND
            log.info("%s has one class, so all the rest is %r", layers[0].source, background)
        classes = classes.including(background)
        if others := [f"{n} of {text!r}" for text, n in counts.items() if not marks[text] and text]:
            log.warning("left out the features of other classes: %s", ", ".join(others))
        if counts[""]:
            log.warning("left out %d features whose class is blank", counts[""])
        numbers = {layer: np.array([marks[text] for text in texts[layer]]) for layer in layers}
        return cls(classes, numbers, background, assumed)


def _number(classes: Classes, text: str) -> int:
    """The class that a field's value names, or else has the mask value of; 0 if none."""
    if text in classes.names:
        return classes.number(text)
    spellings = [[name.casefold()] for name in classes.names]
    spellings += [[format_value(value) for value in values] for values in classes.values]
    found = (at for at, known in enumerate(spellings) if text.casefold() in known)
    return next((at % len(classes) + 1 for at in found), 0)


def _texts(
    layers: Sequence[Layer], classes: Classes | None, field: str | None, background: str | None
) -> dict[Layer, list[str]]:
    """Each feature's class: from a field, or else the same for its whole layer."""
    several = len({layer.name for layer in layers}) > 1
    sources = Counter(layer.source for layer in layers)
    texts = {}
    for layer in layers:
        if field in layer.columns:
            texts[layer] = layer.columns[field]
        elif field == _BY_LAYER and (several or not classes):
            texts[layer] = [layer.name] * len(layer.shapes)
        elif plain := _plain_field(layer, classes, sources[layer.source] == 1):
            texts[layer] = layer.columns[plain]
    # A field of any name will do if it holds classes that the other layers have.
    known = _words(chain(*texts.values()))
    for layer in layers:
        if layer not in texts:
            naming = [column for column in layer.columns.values() if known.intersection(column)]
            texts[layer] = (
                naming[0]
                if naming
                else [_sole_class(layer, classes, background, several)] * len(layer.shapes)
            )
    return texts


def _plain_field(layer: Layer, classes: Classes | None, alone: bool) -> str | None:
    """The field with a usual name that holds the classes, or is blank.

    Args:
        alone: Whether the layer is the only one in its file.
    """
    columns = layer.columns
    usual = [key for known in CLASS_FIELDS for key in columns if key.lower() == known]
    if classes is not None:
        marking = [key for key in usual if any(_number(classes, v) for v in set(columns[key]))]
        naming = [key for key in columns if _words(classes.names).intersection(columns[key])]
        blank = [key for key in usual if not any(columns[key])]
        return next(iter(marking + naming + blank), None)
    if usual:
        return max(usual, key=lambda key: any(columns[key]))
    # Placemarks have nothing but their names. Those are classes unless they are numbered, all
    # alike, or in folders that could be the classes instead.
    if not alone or [key for key in columns if any(columns[key])] != ["Name"]:
        return None
    names = set(columns["Name"])
    return "Name" if len(names) > 1 and not re.search(r"\d", "".join(names)) else None


def _sole_class(
    layer: Layer, classes: Classes | None, background: str | None, several: bool
) -> str:
    """The class of all of a layer that has no field for it, unless one of its fields might be."""
    columns = layer.columns
    # OpenStreetMap marks a feature's kind as in building=yes.
    tags = [key for key in columns if set(columns[key]) == {"yes"}]
    name = next(iter(tags), layer.name)
    if classes and _number(classes, name):
        return name
    candidates = [
        f"{key} ({', '.join(list(dict.fromkeys(values))[:3])})"
        for key, values in columns.items()
        if _could_be_classes(values) and key != IMAGE_FIELD
        if not (several and _BOOKKEEPING.search(key))
    ]
    if candidates and "building" not in tags and not (classes and background):
        raise InputError(
            f"{layer.source}: which field holds the class? Give `field` one of "
            f'{", ".join(candidates)}; or give `field="{_BY_LAYER}"` if each layer is of one class'
        )
    if not classes:
        return name
    drawn = [own for own in classes.names if own != background and own.lower() != _BACKGROUND]
    if len(drawn) != 1:
        raise InputError(
            f"{layer.source}: no field names the classes {', '.join(classes.names)}; give "
            f"`field` one of its own ({', '.join(columns) or 'it has none'}), or `background` "
            "if all its features are of one class"
        )
    return drawn[0]


def _words(names: Iterable[str]) -> set[str]:
    """The names by which a field can be known as the class. Numbers could be anything."""
    return {name for name in names if name and not name.isdecimal()}


def _could_be_classes(values: list[str]) -> bool:
    distinct = len(set(values))
    return 2 <= distinct <= MOST_CLASSES and (distinct < len(values) or distinct <= _FEW_FEATURES)
