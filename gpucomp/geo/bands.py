"""What a raster's bands mean, and putting them in the order of another's."""

import re
from collections.abc import Sequence

from gpucomp.errors import InputError

RGB = ("red", "green", "blue")

_COLOURS = {
    "red edge": r"red.?edge",
    "nir": r"nir|near.?(infra.?red|ir)|infra.?red",
    "red": r"red|^r$",
    "green": r"green|^g$",
    "blue": r"blue|^b$",
}


def meanings(descriptions: Sequence[str | None], roles: Sequence[str] = ()) -> tuple[str, ...]:
    """A name for each band, or "" where it has none of its own.

    Descriptions come before GDAL's roles, which are red, green and blue unless it is told not to.

    >>> meanings(["Blue (490 nm)", "B8 Near-infrared", "DSM", None], RGB + ("undefined",))
    ('blue', 'nir', 'dsm', '')
    """
    names = [_meaning((text or "").strip().lower()) for text in descriptions]
    if not _COLOURS.keys() & names:
        for at, role in enumerate(roles):
            names[at] = role if role in _COLOURS else names[at]
    return tuple(name if names.count(name) == 1 else "" for name in names)


def _meaning(text: str) -> str:
    for colour, pattern in _COLOURS.items():
        if re.search(rf"(?<![a-z])({pattern})(?![a-z])", text):
            return colour
    return "" if re.fullmatch(r"(band|layer)?\W*_?\d*", text) else text


def order(names: Sequence[str], wanted: Sequence[str], source: str) -> tuple[int, ...]:
    """Which of the bands `names` stands for each of those `wanted`, counted from 0.

    Bands of the same name are matched, and the others keep their order. Spare bands are left out
    only if all those wanted are found by name.

    >>> order(("blue", "green", "red", ""), ("red", "green", "blue", "height"), "a.tif")
    (2, 1, 0, 3)
    """
    matched = {name: at for at, name in enumerate(names) if name and name in wanted}
    if len(names) != len(wanted) != len(matched):
        raise InputError(
            f"{source}: it has {len(names)} band(s), but the model was learnt on {len(wanted)}; "
            "learn a model on these bands, or one with `grey=True`"
        )
    rest = (at for at in range(len(names)) if at not in matched.values())
    chosen = tuple(matched[name] if name in matched else next(rest) for name in wanted)
    for at, name in zip(chosen, wanted, strict=True):
        if name != names[at] and name in _COLOURS and names[at] in _COLOURS:
            raise InputError(
                f"{source}: band {at + 1} is {names[at]}, and none is {name}, which the model "
                "was learnt on; learn a model on these bands"
            )
    return chosen
