"""HTML reports of matches and of groups. Each shows a bounded part of its result."""

import numpy as np

from gpucomp.errors import InputError
from gpucomp.io.files import PathLike
from gpucomp.reports import page
from gpucomp.reports.cards import MOST_CARDS, CardMaker, claim
from gpucomp.reports.classification import write_evaluation
from gpucomp.similarity import LinkedGroups, Matches
from gpucomp.similarity.local.features import READ_PIXELS

__all__ = ["write_evaluation", "write_groups", "write_matches"]

_MOST_RANKS = 20
_ALIGNED_SIDE = 180
_MOST_IN_A_GROUP = 20


def write_matches(matches: Matches, path: PathLike, *, overwrite: bool = False) -> None:
    """Each query beside its ranked matches. Of many queries, an even spread is shown."""
    path = claim(path, overwrite, matches.queries, matches.gallery)
    count, k = matches.indices.shape
    ranks = min(k, _MOST_RANKS)
    shown = np.linspace(0, count - 1, min(count, MOST_CARDS // (ranks + 1))).round().astype(int)
    deck = CardMaker()
    rows = deck.rankings(matches, shown.tolist(), ranks)
    for row, rank in np.argwhere(matches.verified[shown, :ranks]).tolist():
        rows[row][rank + 1] = rows[row][rank + 1]._replace(label="verified", verdict="right")
    for row, rank in np.argwhere(matches.partial[shown, :ranks]).tolist():
        rows[row][rank + 1] = rows[row][rank + 1]._replace(label="partial")
    for row, rank in np.argwhere(matches.indirect[shown, :ranks]).tolist():
        rows[row][rank + 1] = rows[row][rank + 1]._replace(label="indirect")
    page.write_page(
        path,
        "matches",
        "Neighbours" if matches.queries is matches.gallery else "Matches",
        rows=rows,
        pictures=deck.pictures,
        aligned=[_aligned(matches, query) for query in shown.tolist()],
        queries=count,
        gallery=len(matches.gallery),
        k=k,
        measure=matches.gallery.method.measure,
    )


def _aligned(matches: Matches, query: int) -> list[str]:
    """The pictures of a query aligned with its best match, if that has a fit and can be read."""
    if matches.fits is None or not (fit := matches.fits.at((query, 0)).inverse()).matched:
        return []
    from gpucomp.reports.alignment import panels

    sides = (matches.gallery, matches.indices[query, 0]), (matches.queries, query)
    try:
        pair = [side.collection.read(int(side.positions[row]), READ_PIXELS) for side, row in sides]
    except InputError:
        return []
    match, asked, both = panels(pair[0], pair[1], fit.transforms, _ALIGNED_SIDE, fit)
    return [page.data_uri(picture, _ALIGNED_SIDE) for picture in (asked, match, both)]


def write_groups(groups: LinkedGroups, path: PathLike, *, overwrite: bool = False) -> None:
    """The largest groups of `cluster` or `groups_within`, a row each."""
    path = claim(path, overwrite, groups.items)
    sizes = np.array([len(group) for group in groups.members if len(group) > 1], int)
    fitting = int((np.minimum(sizes, _MOST_IN_A_GROUP).cumsum() <= MOST_CARDS).sum())
    shown = [group[:_MOST_IN_A_GROUP].tolist() for group in groups.members[:fitting]]
    deck = CardMaker()
    cards = deck.cards(groups.items, (member for group in shown for member in group))
    page.write_page(
        path,
        "groups",
        f"{groups.noun.capitalize()}s",
        noun=groups.noun,
        rows=[[cards[member] for member in group] for group in shown],
        pictures=deck.pictures,
        sizes=sizes.tolist(),
        searched=len(groups.items),
    )
