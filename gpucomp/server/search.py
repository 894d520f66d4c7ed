"""The Search screen: an item's or an upload's matches, for the whole of it or for a box."""

from __future__ import annotations

import math
import threading
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.io.images import decoding
from gpucomp.io.items import Items
from gpucomp.reports.page import data_uri
from gpucomp.server.inventory import Inventory, id_of
from gpucomp.server.pictures import MOST_PIXELS, ServedItem
from gpucomp.server.refusals import Missing, Refusal
from gpucomp.server.workspace import Revision, Workspace
from gpucomp.similarity.comparison import Comparison, find_queries
from gpucomp.similarity.index.stale import is_deleted
from gpucomp.similarity.local.features import QUERY_PIXELS
from gpucomp.similarity.local.geometry import outlines
from gpucomp.similarity.retrieval.searching import Matches, matched

MOST_MATCHES = 240
_QUERY_SIDE = 1200
_LEAST_BOX = 8  # Pixels.


class QueryBox(NamedTuple):
    """A part of a picture, in coordinates that run from 0 to 1 across it."""

    left: float = 0
    top: float = 0
    right: float = 1
    bottom: float = 1

    @classmethod
    def parse(cls, text: str) -> QueryBox | None:
        """None stands for the whole picture.

        >>> QueryBox.parse("0,0.25,0.5,1")
        QueryBox(left=0.0, top=0.25, right=0.5, bottom=1.0)
        """
        if not text:
            return None
        try:
            left, top, right, bottom = map(float, text.split(","))
            if 0 <= left < right <= 1 and 0 <= top < bottom <= 1:
                return cls(left, top, right, bottom)
        except ValueError:
            pass
        raise Refusal("the box does not lie within the picture; draw it again")

    def cut(self, pixels: np.ndarray) -> np.ndarray:
        height, width = pixels.shape[:2]
        rows = slice(int(self.top * height), math.ceil(self.bottom * height))
        part = pixels[rows, int(self.left * width) : math.ceil(self.right * width)]
        if pixels.ndim > 1 and min(part.shape[:2]) < _LEAST_BOX:
            raise Refusal(f"the box is under {_LEAST_BOX} pixels across; draw a larger one")
        return np.ascontiguousarray(part)

    def placed(self, corners: np.ndarray) -> np.ndarray:
        """Points of the part, in the whole picture."""
        return corners * (self.right - self.left, self.bottom - self.top) + (self.left, self.top)


class SearchScreen:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._turn = threading.Lock()  # One search uses every core, and may hold a huge picture.

    def for_item(self, item: str, box: QueryBox | None, k: int) -> dict[str, Any]:
        edition, inventory = self.workspace.opening.result(), self.workspace.inventory
        position, note = inventory.position(item), ""
        with self._turn:
            try:
                query: Items = inventory.items.subset(np.array([position]))
                if box:
                    query = [box.cut(ServedItem(inventory, position).pixels())]
                comparison = edition.asking(query)
            except (InputError, Missing) as error:
                if box or (stored := _as_stored(edition, item)) is None:
                    raise Missing(str(error)) from error
                comparison = stored
                note = "This file cannot be read now. These are the matches of what it held."
            found = self._matches(edition, comparison, box, k, item)
        return found | {"query": inventory.card(position), "note": note}

    def for_upload(self, data: bytes, name: str, box: QueryBox | None, k: int) -> dict[str, Any]:
        """The upload is decoded in memory, and is forgotten with the answer."""
        edition = self.workspace.opening.result()
        items = edition.inventory.items
        decoded = partial(decoding.decode, name, as_stored=items.reading.as_stored, data=data)
        with self._turn:
            if items.are_images:
                pixels = decoded(MOST_PIXELS if box else QUERY_PIXELS)
                whole = find_queries(items, [pixels])
                card = {"picture": data_uri(ServedItem(Inventory(whole), 0).pixels(), _QUERY_SIDE)}
                query = box.cut(pixels) if box else decoded(items.reading.max_pixels)
                asked = edition.asking([query])
                if asked.verifies and not box:  # As a file would be, it is read again, but closer.
                    asked = replace(asked, queries=replace(asked.queries, collection=whole))
            elif data:
                asked, box = edition.asking([data]), None
                card = {"text": Inventory(asked.queries.collection).card(0)["text"]}
            else:
                raise Refusal(f"{name}: the file is empty")
            found = self._matches(edition, asked, box, k, "")
        return found | {"query": card | {"name": name}, "note": ""}

    def _matches(
        self, edition: Revision, comparison: Comparison, box: QueryBox | None, k: int, itself: str
    ) -> dict[str, Any]:
        """The best k, less the query itself and the files that have been moved or deleted."""
        inventory, wanted = edition.inventory, k + bool(itself)
        while True:
            found = matched(comparison, wanted)
            rows = found.indices[0]
            positions = found.gallery.positions[rows].tolist()
            fates = [self._fate(inventory, position, itself) for position in positions]
            kept = [rank for rank, fate in enumerate(fates) if fate == "here"][:k]
            if len(kept) < k and len(rows) == wanted < 2 * MOST_MATCHES:
                wanted *= 2
            elif again := comparison.refreshed(rows[kept]):
                comparison = again
            else:
                break
        unranked = len(found.gallery) - len(rows)
        return {
            "matches": [
                inventory.card(positions[r]) | _match(found, r, box or QueryBox()) for r in kept
            ],
            "deleted": fates.count("deleted"),
            "more": len(kept) == k < min(MOST_MATCHES, fates.count("here") + unranked),
        }

    def _fate(self, inventory: Inventory, position: int, itself: str) -> str:
        item, file = id_of(inventory.full_name(position)), inventory.file(position)
        if item == itself:
            return "itself"
        if item in self.workspace.aside.ids():
            return "moved"
        return "deleted" if file and is_deleted(file) else "here"


def _as_stored(edition: Revision, item: str) -> Comparison | None:
    """The search for an item by the descriptors that the gallery holds of it, if it does."""
    within, position = edition.within(), edition.inventory.find(item)
    gallery, runtime = within.gallery, within.runtime
    if not len(rows := np.flatnonzero(gallery.positions == position)):
        return None
    known = [gallery.features(runtime)[rows[0]] if gallery.has_features(runtime) else b""]
    query = replace(gallery.subset(rows, runtime.backend), known_features=known)
    return replace(within, queries=query)


def _match(found: Matches, rank: int, box: QueryBox) -> dict[str, Any]:
    """The score, and for a match with a fit the corners of what is shared, in it and the query."""
    match = {"score": float(found.scores[0, rank]), "verified": bool(found.verified[0, rank])}
    match["indirect"] = bool(found.indirect[0, rank])
    if found.fits is None or not (fit := found.fits.at((0, rank))).matched:
        return match
    in_query, in_match = outlines(fit)
    return match | {
        "partial": bool(fit.partial),
        "outline": in_match.round(4).tolist(),
        "inQuery": box.placed(in_query).round(4).tolist(),
    }
