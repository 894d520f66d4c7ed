"""The HTML report of groups of copies. It shows a bounded part of the result."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from gpucomp.backends.threads import ordered_map
from gpucomp.errors import InputError
from gpucomp.io.files import PathLike
from gpucomp.io.outputs import PAGES, Guard
from gpucomp.reports import alignment, page
from gpucomp.reports.previews import shortened
from gpucomp.similarity.copies.results import EDITED, Duplicates, Location, Member

_MOST_CARDS, _MOST_IN_A_GROUP = 400, 16
_SIDE = 180
_READ_PIXELS = 2_500_000  # Enough to see a changed digit on a page.
_READERS = 4
_NAME_LENGTH = 300


class _Card(NamedTuple):
    """`pictures` are data URIs: none for a file that is no picture, and two for an edited copy."""

    member: Member
    name: str
    pictures: list[str]


def write_duplicates(found: Duplicates, path: PathLike, *, overwrite: bool = False) -> None:
    """Each group in a row. An edited copy is also shown aligned with the one to keep."""
    archives = filter(None, (found.items, found.reference))
    inputs = chain.from_iterable(archive.protected() for archive in archives)
    path = Guard(inputs, overwrite).claim(path, "report", PAGES)
    sizes = np.array([len(group) for group in found.groups], int)
    count = int((np.minimum(sizes, _MOST_IN_A_GROUP).cumsum() <= _MOST_CARDS).sum())
    groups = zip(found.groups[:count], found.places, strict=False)
    rows = list(ordered_map(lambda group: _cards(*group), groups, _READERS))
    summary = found.summary()
    page.write_page(
        path, "duplicates", "Duplicates", rows=rows, sizes=sizes.tolist(), summary=summary
    )


def _cards(members: list[Member], places: list[Location]) -> list[_Card]:
    """Of a large group, the keep and an even spread of the rest, so that each relation shows."""
    shown = np.unique(np.linspace(0, len(members) - 1, _MOST_IN_A_GROUP).round().astype(int))
    keep = _read(places[0], _READ_PIXELS)
    cards: list[_Card] = []
    for member, place in ((members[at], places[at]) for at in shown.tolist()):
        edited = member.relation == EDITED
        pixels = _read(place, _READ_PIXELS if edited else 16 * _SIDE**2) if cards else keep
        if pixels is None:
            pictures = []
        elif edited and keep is not None and place.transform is not None:
            pictures = alignment.panels(keep, pixels, place.transform, _SIDE)[1:]
        else:
            pictures = [alignment.fitted(pixels, _SIDE)]
        uris = [page.data_uri(picture, _SIDE) for picture in pictures]
        cards.append(_Card(member, shortened(member.item, _NAME_LENGTH), uris))
    return cards


def _read(place: Location, max_pixels: int) -> np.ndarray | None:
    try:
        if place.archive.are_pictures[place.position]:
            return place.archive.items.read(place.position, max_pixels)
    except InputError:
        pass
    return None
