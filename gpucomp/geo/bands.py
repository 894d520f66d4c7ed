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
_NUMBERED = re.compile(r"(?<![a-z0-9])b(?:and)?0*([0-9]{1,3}a?)(?![a-z0-9])")
_DATE = re.compile(r"(19|20)[0-9]{2}-?[01][0-9]-?[0-3][0-9](t[0-9]{6})?")
_LAYER = re.compile(r"layer [0-9]+: ")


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


def numbered(name: str) -> str | None:
    """The sensor's band that a name holds, if it holds one.

    >>> numbered("T33UXQ_20240506_B08"), numbered("LC08_SR_B4"), numbered("dsm")
    ('b8', 'b4', None)
    """
    found = _NUMBERED.findall(name.lower())
    return f"b{found[-1]}" if found else None


def of_files(stems: Sequence[str]) -> tuple[str, ...]:
    """A name for the band in each of a scene's files, without the scene's own name or its date.

    >>> of_files(["S2_20240506_B02", "S2_20240506_B8A"]), of_files(["x_2000_10", "x_2000_red"])
    (('b2', 'b8a'), ('10', 'red'))
    """
    words = [re.findall(r"[^\W_]+", _DATE.sub(" ", stem.lower())) for stem in stems]
    shared, names = set(words[0]).intersection(*words), list[str]()
    for stem, own in zip(stems, words, strict=True):
        rest = " ".join(word for word in own if word not in shared)
        names.append(numbered(stem) or _meaning(rest) or rest)
    # Several dates in one folder repeat their bands.
    repeats = (names[:at].count(name) for at, name in enumerate(names))
    return tuple(f"{name} ({n + 1})" if n and name else name for name, n in zip(names, repeats))  # noqa: B905


def of_layer(number: int, names: Sequence[str]) -> tuple[str, ...]:
    """The names of a further layer's bands, which no band of the scene itself can have."""
    return tuple(f"layer {number}: {name or f'band {at}'}" for at, name in enumerate(names, 1))


def _split(name: str) -> tuple[str, str]:
    """The layer that a band is of, and its name there, spelt in one way."""
    layer = found[0] if (found := _LAYER.match(name)) else ""
    own = name.removeprefix(layer)
    return layer, (_NUMBERED.fullmatch(own) and numbered(own)) or own


def _contradict(name: str, other: str) -> bool:
    """Whether two names are plainly those of different bands."""
    pair = [_split(one)[1] for one in (name, other)]
    plain = all(one in _COLOURS for one in pair) or all(map(_NUMBERED.fullmatch, pair))
    return plain and pair[0] != pair[1]


def true_colour(names: Sequence[str]) -> list[int] | None:
    """Where red, green and blue are. Sentinel-2 and Landsat 8 number them 4, 3 and 2."""
    for colours in RGB, ("b4", "b3", "b2"):
        if set(colours) <= set(names):
            return [names.index(colour) for colour in colours]
    return None


def order(names: Sequence[str], wanted: Sequence[str], source: str) -> tuple[int, ...]:
    """Which of the bands `names` stands for each of those `wanted`, counted from 0.

    Bands of the same name are matched, and the others keep their order. Spare bands are left out
    only if all those wanted are found by name.

    >>> order(("blue", "green", "red", ""), ("red", "green", "blue", "height"), "a.tif")
    (2, 1, 0, 3)
    """
    if any(re.search(r"^b[0-9a]+ \(2\)$", name) and name not in wanted for name in names):
        raise InputError(f"{source}: its files repeat a band; give each date a folder of its own")
    keys = [_split(name) for name in wanted]
    found = {_split(name): at for at, name in enumerate(names) if name}
    matched = {name: found[key] for name, key in zip(wanted, keys, strict=True) if key in found}
    if len(names) != len(wanted) != len(matched):
        lacking = [name for name in wanted if name not in matched]
        advice = "learn a model on these bands, or one with `grey=True`"
        if _LAYER.match(lacking[-1]):
            advice = "give the same further `layers` as in learning"
        elif matched and all(lacking):
            advice = f"it lacks {', '.join(lacking)}"
        raise InputError(
            f"{source}: it has {len(names)} band(s), but the model was learnt on {len(wanted)}; "
            + advice
        )
    rest = (at for at in range(len(names)) if at not in matched.values())
    chosen = tuple(matched[name] if name in matched else next(rest) for name in wanted)
    for at, name in zip(chosen, wanted, strict=True):
        if _contradict(name, names[at]):
            raise InputError(
                f"{source}: band {at + 1} is {names[at]}, and none is {name}, which the model "
                "was learnt on; learn a model on these bands"
            )
    return chosen
