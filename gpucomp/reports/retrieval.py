"""HTML reports of matches, groups and evaluations. Each shows a bounded part of its result."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.io.files import Output, PathLike
from gpucomp.io.outputs import PAGES, Guard
from gpucomp.reports import page
from gpucomp.reports.previews import captions, previews, shortened
from gpucomp.similarity import Evaluation, Groups, Matches
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.local.features import READ_PIXELS

_MOST_CARDS = 600
_MOST_RANKS = 20
_ALIGNED_SIDE = 180
_MOST_IN_A_GROUP = 20
_MOST_CLASSES = 25
_MOST_MISTAKES = 40
_RANKS_OF_A_MISTAKE = 7
_SIDE = 112
_CRISP_SIDE = 48  # Smaller images are enlarged on the page, where JPEG's blur would show.
_NAME_LENGTH, _CAPTION_LENGTH = 300, 48


class _Card(NamedTuple):
    """An item on a page.

    Attributes:
        picture: A position in the page's `pictures`, or None if `text` stands for the item.
        label: Its class.
        verdict: The style of its frame.
    """

    name: str
    caption: str
    picture: int | None
    text: str
    detail: str = ""
    label: str = ""
    verdict: str = ""


class _Deck:
    """Makes the cards of a page, and holds each distinct picture once."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    @property
    def pictures(self) -> list[str]:
        return list(self._numbers)

    def cards(self, items: Gallery, rows: Iterable[int]) -> dict[int, _Card]:
        collection, wanted, cards = items.collection, sorted(set(rows)), {}
        positions = items.positions[wanted].tolist()
        names = [collection.names[position] for position in positions]
        # With the two ends of the collection, so that only a folder that all share is left out.
        short = captions([*names, collection.names[0], collection.names[-1]], _CAPTION_LENGTH)
        found = previews(collection, positions, _SIDE)
        for row, name, caption, (pixels, text) in zip(wanted, names, short, found, strict=False):
            picture = None
            if pixels is not None:
                uri = page.data_uri(pixels, _SIDE, exact=max(pixels.shape[:2]) <= _CRISP_SIDE)
                picture = self._numbers.setdefault(uri, len(self._numbers))
            cards[row] = _Card(shortened(name, _NAME_LENGTH), caption, picture, text)
        return cards

    def rankings(self, matches: Matches, queries: list[int], ranks: int) -> list[list[_Card]]:
        """For each of `queries`, its own card and then those of its best matches."""
        indices, scores = matches.indices[queries, :ranks], matches.scores[queries, :ranks]
        asked = self.cards(matches.queries, queries)
        found = self.cards(matches.gallery, indices.ravel().tolist())
        rows = []
        for query, best, values in zip(queries, indices.tolist(), scores.tolist(), strict=True):
            details = (f"#{rank} · {value:.5g}" for rank, value in enumerate(values, 1))
            cards = (found[at]._replace(detail=d) for at, d in zip(best, details, strict=True))
            rows.append([asked[query]._replace(detail="query", verdict="query"), *cards])
        return rows


def _claim(path: PathLike, overwrite: bool, *sides: Gallery) -> Output:
    inputs = (file for side in sides for file in side.collection.paths())
    return Guard(inputs, overwrite).claim(path, "report", PAGES)


def write_matches(matches: Matches, path: PathLike, *, overwrite: bool = False) -> None:
    """Each query beside its ranked matches. Of many queries, an even spread is shown."""
    path = _claim(path, overwrite, matches.queries, matches.gallery)
    count, k = matches.indices.shape
    ranks = min(k, _MOST_RANKS)
    shown = np.linspace(0, count - 1, min(count, _MOST_CARDS // (ranks + 1))).round().astype(int)
    deck = _Deck()
    rows = deck.rankings(matches, shown.tolist(), ranks)
    for cards, verified in zip(rows, matches.verified[shown, :ranks], strict=True):
        for place in np.flatnonzero(verified) + 1:
            cards[place] = cards[place]._replace(label="verified", verdict="right")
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
    """The pictures of a query aligned with its best match, if that is verified and can be read."""
    if matches.transforms is None or not matches.verified[query, 0]:
        return []
    from gpucomp.reports.alignment import panels

    sides = (matches.gallery, matches.indices[query, 0]), (matches.queries, query)
    try:
        pair = [side.collection.read(int(side.positions[row]), READ_PIXELS) for side, row in sides]
    except InputError:
        return []
    back = np.linalg.inv(matches.transforms[query, 0])
    match, asked, both = panels(pair[0], pair[1], back, _ALIGNED_SIDE)
    return [page.data_uri(picture, _ALIGNED_SIDE) for picture in (asked, match, both)]


def write_groups(groups: Groups, path: PathLike, *, overwrite: bool = False) -> None:
    """The largest groups of near-duplicates, a row each."""
    path = _claim(path, overwrite, groups.items)
    sizes = np.array([len(group) for group in groups.members], int)
    fitting = int((np.minimum(sizes, _MOST_IN_A_GROUP).cumsum() <= _MOST_CARDS).sum())
    shown = [group[:_MOST_IN_A_GROUP].tolist() for group in groups.members[:fitting]]
    deck = _Deck()
    cards = deck.cards(groups.items, (member for group in shown for member in group))
    page.write_page(
        path,
        "groups",
        "Near-duplicates",
        rows=[[cards[member] for member in group] for group in shown],
        pictures=deck.pictures,
        sizes=sizes.tolist(),
        searched=len(groups.items),
    )


def write_evaluation(evaluation: Evaluation, path: PathLike, *, overwrite: bool = False) -> None:
    """The figures, the confusion matrix, and the worst mistakes beside their best matches."""
    matches = evaluation.matches
    path = _claim(path, overwrite, matches.queries, matches.gallery)
    worst = _mistakes(evaluation)[:_MOST_MISTAKES].tolist()
    deck, mistakes = _Deck(), []
    rankings = deck.rankings(matches, worst, _RANKS_OF_A_MISTAKE)
    for query, (own, *cards) in zip(worst, rankings, strict=True):
        truth, row = evaluation.truth[query], [own]
        classes = evaluation.gallery_classes[matches.indices[query]]
        for card, found in zip(cards, classes, strict=False):
            verdict = "right" if found == truth else "wrong"
            row.append(card._replace(label=_class_name(evaluation, found), verdict=verdict))
        taken_for = _class_name(evaluation, evaluation.predicted[query])
        mistakes.append((_class_name(evaluation, truth), taken_for, row))
    names, counts = _confusion(evaluation)
    page.write_page(
        path,
        "evaluation",
        "Evaluation",
        result=evaluation,
        wrong=int((evaluation.truth != evaluation.predicted).sum()),
        names=names,
        counts=counts,
        mistakes=mistakes,
        pictures=deck.pictures,
    )


def _class_name(evaluation: Evaluation, number: int) -> str:
    return shortened(evaluation.classes[number], _CAPTION_LENGTH)


def _mistakes(evaluation: Evaluation) -> np.ndarray:
    """The wrong queries. The worst has its own class furthest down, and a wrong one closest."""
    matches = evaluation.matches
    wrong = np.flatnonzero(evaluation.truth != evaluation.predicted)
    others = evaluation.gallery_classes[matches.indices[wrong]] != evaluation.truth[wrong, None]
    depth = np.logical_and.accumulate(others, axis=1).sum(axis=1)
    sign = 1 if matches.gallery.method.measure == "distance" else -1
    return wrong[np.lexsort((sign * matches.scores[wrong, 0], -depth))]


def _confusion(evaluation: Evaluation) -> tuple[list[str], list[list[int]]]:
    """The columns' names and the counts, for the classes that take part in the most mistakes.

    Any other classes share a last column, and have no row.
    """
    truth, predicted, count = evaluation.truth, evaluation.predicted, len(evaluation.classes)
    wrong = truth != predicted
    involved = np.bincount(np.concatenate([truth[wrong], predicted[wrong]]), minlength=count)
    kept = np.sort(np.argsort(-involved, kind="stable")[:_MOST_CLASSES])
    place = np.full(count, len(kept))
    place[kept] = np.arange(len(kept))
    counts = np.zeros((len(kept) + 1,) * 2, int)
    np.add.at(counts, (place[truth], place[predicted]), 1)
    names = [_class_name(evaluation, number) for number in kept]
    if count > len(kept):
        names.append("(others)")
    return names, counts[: len(kept), : len(names)].tolist()
