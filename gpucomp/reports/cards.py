"""Items as small captioned pictures, for the pages that extend `templates/cards.html`."""

from collections.abc import Iterable
from typing import NamedTuple

from gpucomp.io.files import Output, PathLike
from gpucomp.io.outputs import PAGES, Guard
from gpucomp.reports import page
from gpucomp.reports.previews import captions, previews, shortened
from gpucomp.similarity import Matches
from gpucomp.similarity.gallery import Gallery

MOST_CARDS = 600

_SIDE = 112
_CRISP_SIDE = 48  # Smaller images are enlarged on the page, where JPEG's blur would show.
_NAME_LENGTH, CAPTION_LENGTH = 300, 48


class Card(NamedTuple):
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


class CardMaker:
    """Makes the cards of a page, and holds each distinct picture once."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    @property
    def pictures(self) -> list[str]:
        return list(self._numbers)

    def cards(self, items: Gallery, rows: Iterable[int]) -> dict[int, Card]:
        collection, wanted, cards = items.collection, sorted(set(rows)), {}
        positions = items.positions[wanted].tolist()
        names = [collection.names[position] for position in positions]
        # With the two ends of the collection, so that only a folder that all share is left out.
        short = captions([*names, collection.names[0], collection.names[-1]], CAPTION_LENGTH)
        found = previews(collection, positions, _SIDE)
        for row, name, caption, (pixels, text) in zip(wanted, names, short, found, strict=False):
            picture = None
            if pixels is not None:
                uri = page.data_uri(pixels, _SIDE, exact=max(pixels.shape[:2]) <= _CRISP_SIDE)
                picture = self._numbers.setdefault(uri, len(self._numbers))
            cards[row] = Card(shortened(name, _NAME_LENGTH), caption, picture, text)
        return cards

    def rankings(self, matches: Matches, queries: list[int], ranks: int) -> list[list[Card]]:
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


def claim(path: PathLike, overwrite: bool, *sides: Gallery) -> Output:
    inputs = (file for side in sides for file in side.collection.documents())
    return Guard(inputs, overwrite).claim(path, "report", PAGES)
