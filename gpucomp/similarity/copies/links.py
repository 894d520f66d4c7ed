"""Whether one picture is a copy of another, and how the two differ."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np

from gpucomp.backends import Backend
from gpucomp.backends.pixels.photometry import warped
from gpucomp.backends.pixels.resampling import resized
from gpucomp.errors import InputError
from gpucomp.io.images.budget import Budget
from gpucomp.io.images.depth import is_deep
from gpucomp.similarity.copies import sameness
from gpucomp.similarity.copies.archive import Archive, Picture
from gpucomp.similarity.copies.sameness import direction
from gpucomp.similarity.copies.sameness.noise import plain_share
from gpucomp.similarity.copies.traits import Traits
from gpucomp.similarity.local import features, geometry
from gpucomp.similarity.local.features import Features
from gpucomp.similarity.local.geometry import CORNERS, area, mapped, overlap
from gpucomp.similarity.local.photometric import (
    PhotometricFit,
    deformable_check,
    in_pixels,
    photometric_checks,
)

#: A transform from one picture to another, and its support.
Guess: TypeAlias = tuple[np.ndarray, float]
#: Two pictures, and the guesses at how they are aligned.
Trial: TypeAlias = tuple[Picture, Picture, list[Guess]]
#: An archive, and a position in it.
Item: TypeAlias = tuple[Archive, int]

#: The support from which a fit is worth checking on the pixels.
PLAUSIBLE = 4.0
#: The bits that two shots of one scene do not reach.
BEYOND_DOUBT = 3.8

_STRONG = 20.0
_LEAST_OVERLAP = 0.4
_LEAST_BITS = 50  # The bits of the median cell, times the number of cells.
_BITS_OF_ANY_MAP = 3.3
_BITS_FROM_BENDING = 1.8  # Bent copies gained 1.9 or more, and other views of a scene 1.7 at most.
_WHOLE_PRINT = 0.8  # The share of one picture that a bent copy shows.
_PLAIN_GROUND = 0.33  # The share of one shade in a screenshot, or behind a thing in a studio.
_NEAR_WHOLE = 22  # Bits between the codes of two whole pictures.
_SIGNED = "source", "added", "sharper", "greyer", "framed", "unedited"
_ONE_FRAME = 0.01  # Of a side: a pixel or two of the pictures that are aligned.
_MIRROR = np.array([[-1.0, 0, 1], [0, 1, 0], [0, 0, 1]])
_BYTES_A_PIXEL = 10  # While two whole pictures are compared.
_whole_pictures = Budget()


class Link(NamedTuple):
    """Two pictures of which one is a copy of the other. Signed fields are + for the second.

    Attributes:
        transform: From the first to the second, between coordinates from 0 to 1.
        seen: Whether their pixels were compared, and not only their features.
        same, equal, source: As in `Sameness`.
        changed, added, sharper, bits: As in `PhotometricFit`.
        recoloured: The median difference of their colours, in levels.
        greyer: ±1 for the one that has lost its colour.
        framed: ±1 for the one that shows the other on a plain ground.
        unedited: ±1 for the one of which the other is a filtered, toned or turned copy. It is not
            sought against a reference, whose picture is the original anyway.
        bent: Whether a smooth warp is needed besides the transform.
    """

    transform: np.ndarray
    seen: float = False
    same: float = False
    equal: float = False
    source: float = 0
    changed: float = 0
    added: float = 0
    sharper: float = 0
    recoloured: float = 0
    greyer: float = 0
    framed: float = 0
    unedited: float = 0
    bits: float = 0
    bent: float = False

    @property
    def marked(self) -> int:
        """±1 for the one with a caption: twice the detail in places, and as much elsewhere."""
        is_local = self.changed > 0.01 and abs(self.added) > 1 and abs(self.sharper) < 0.5
        return int(np.sign(self.added)) * is_local

    def inverse(self) -> Link:
        signed = {name: -getattr(self, name) for name in _SIGNED}
        return self._replace(transform=np.linalg.inv(self.transform), **signed)


def to_row(link: Link | None) -> np.ndarray:
    return np.full(8 + len(Link._fields), np.nan) if link is None else np.append(link[0], link[1:])


def from_row(row: np.ndarray) -> Link | None:
    return None if np.isnan(row[0]) else Link(row[:9].reshape(3, 3), *row[9:].tolist())


def is_whole(transform: np.ndarray, slack: float) -> bool:
    """Whether the two pictures have the same frame, the same way up."""
    return bool(abs(mapped(transform, CORNERS) - CORNERS).max() < slack)


def whole_transform(first: Features, second: Features) -> np.ndarray | None:
    """The identity or a mirror, if the two are alike as wholes, however few blobs they share."""
    if first.value and second.value:
        kept, turned = np.bitwise_count(first.codes[0] ^ second.codes[0]).tolist()
        if kept + min(turned, 64 - turned) <= _NEAR_WHOLE:
            return np.eye(3) if turned <= 32 else _MIRROR
    return None


@dataclass(frozen=True)
class Side:
    """An archive with the features of its items."""

    archive: Archive
    values: Sequence[bytes]


def compare(
    sides: tuple[Side, Side], pairs: Sequence[Sequence[int]], memory: float, backend: Backend
) -> list[Link | None]:
    """For pairs of an item of one side and an item of the other, the link if either is a copy."""
    values = (
        [Features.unpack(features.coarse(side.values[item])) for item in items]
        for side, items in zip(sides, zip(*pairs, strict=True), strict=True)
    )
    found: list[Link | None] = [None] * len(pairs)
    trials: dict[int, Trial] = {}
    for at, guesses in enumerate(hypotheses(next(values), next(values), backend)):
        if not guesses:
            continue
        first, second = (sides[end].archive.picture(pairs[at][end], memory) for end in (0, 1))
        if first and second:
            trials[at] = first, second, guesses
        elif guesses[0][1] >= _STRONG and _needed_bits(*guesses[0]) < 3:
            found[at] = Link(guesses[0][0])
    for at, link in zip(trials, links_between(list(trials.values()), backend), strict=True):
        found[at] = link and _confirmed(link, sides, pairs[at], trials[at][:2], memory)
    return found


def _confirmed(
    link: Link,
    sides: tuple[Side, Side],
    pair: Sequence[int],
    pictures: tuple[Picture, Picture],
    memory: float,
) -> Link | None:
    """A link of two small pictures, with what their files add to it or say against it."""
    items = (sides[0].archive, pair[0]), (sides[1].archive, pair[1])
    unchanged = not link.bent and _looks_unchanged(link, pictures[0].grey, pictures[1].grey)
    filtered = sides[0] is sides[1] and _may_be_filtered(link)
    doubtful = link.bits < BEYOND_DOUBT and not link.framed
    if not (unchanged or filtered or doubtful):
        return link
    traits = [archive.traits(at) for archive, at in items]
    if sameness.are_two_shots(*traits):
        return None if doubtful else link
    if not (unchanged or filtered):
        return link
    room = _BYTES_A_PIXEL * sum(own.pixels for own in traits)
    with _whole_pictures.reserve(room, memory), suppress(InputError):
        if unchanged and (found := _sameness(items, traits, memory)).same:
            return Link(np.eye(3), True, *found)
        if filtered:
            return link._replace(unedited=_unedited(link, items, traits, memory))
    return link


def _may_be_filtered(link: Link) -> bool:
    """Whether the two have one frame, any way round, and nothing else shows which is the edit."""
    corners = mapped(link.transform, CORNERS)
    one_frame = abs(abs(corners - 0.5) - 0.5).max() < _ONE_FRAME
    return bool(one_frame and not (link.greyer or link.marked or link.bent))


def _looks_unchanged(link: Link, first: np.ndarray, second: np.ndarray) -> bool:
    """A generous test on the small grey pictures, which spares most pairs the reading in full."""
    small, large = sorted((first, second), key=np.size)
    toned = link.recoloured > 8 or link.greyer or abs(link.sharper) > 0.25
    if toned or not is_whole(link.transform, 0.004 + 1 / min(small.shape)):
        return False
    pair = small, resized(large, (small.shape[1], small.shape[0]))
    a, b = (cv2.GaussianBlur(grey, (7, 7), 1.5) for grey in pair)
    ranges = (
        cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) for grey in (a, b)
    )
    return bool((cv2.absdiff(a, b) <= 14 + np.minimum(*ranges) // 2).all())


def link_between(first: Picture, second: Picture, guesses: list[Guess]) -> Link | None:
    return links_between([(first, second, guesses)], Backend())[0]


def links_between(trials: Sequence[Trial], backend: Backend) -> list[Link | None]:
    """Each link by the first of the `hypotheses` that holds, short of the check for `same`."""
    links: list[Link | None] = [None] * len(trials)
    tried: list[list[PhotometricFit]] = [[] for _ in trials]
    while due := {
        at: guesses[len(tried[at])]
        for at, (*_, guesses) in enumerate(trials)
        if not links[at] and len(tried[at]) < len(guesses)
    }:
        aligned = [(trials[at][0].grey, trials[at][1].grey, due[at][0]) for at in due]
        for at, found in zip(due, photometric_checks(aligned, backend), strict=True):
            tried[at].append(found)
            needed = max(
                _needed_bits(found.transform, due[at][1]), _LEAST_BITS / max(found.cells, 1)
            )
            if found.bits >= needed and not _share_a_template(*trials[at][:2], found):
                links[at] = _described(*trials[at][:2], found)
    return [
        link or (_bent(first, second, fits) if guesses and guesses[0][1] >= _STRONG else None)
        for link, fits, (first, second, guesses) in zip(links, tried, trials, strict=True)
    ]


def _bent(first: Picture, second: Picture, rigid: list[PhotometricFit]) -> Link | None:
    """The link to a copy under a smooth warp, such as a photograph of a print that is not flat.

    A smooth thing that has turned before a plain ground would pass too, so those are left out.
    """
    if any(plain_share(picture.grey, 3) > _PLAIN_GROUND for picture in (first, second)):
        return None
    needed = max(_BITS_OF_ANY_MAP, max(fit.bits for fit in rigid) + _BITS_FROM_BENDING)
    for transform, *_ in rigid:
        if max(area(overlap(way)) for way in (transform, np.linalg.inv(transform))) > _WHOLE_PRINT:
            found = deformable_check(first.grey, second.grey, transform)
            if found.bits >= needed:
                return _described(first, second, found)._replace(bent=True)
    return None


def _share_a_template(first: Picture, second: Picture, found: PhotometricFit) -> bool:
    """As two screenshots of one app do, which have other content on the same plain ground."""
    return found.replaced > 0.1 and all(
        plain_share(p.grey, 3) > _PLAIN_GROUND for p in (first, second)
    )


def hypotheses(
    ours: Sequence[Features], theirs: Sequence[Features], backend: Backend
) -> list[list[Guess]]:
    """For each of our pictures, the maps to its partner that are worth trying on the pixels."""
    firsts, seconds = ([own.value for own in side] for side in (ours, theirs))
    pairs = np.arange(len(ours))[:, None].repeat(2, axis=1)
    fits = geometry.fit_pairs(backend, firsts, seconds, pairs)
    maps, supports = fits.transforms, fits.supports
    is_exact = [
        support >= _STRONG and is_whole(way, 0.003)
        for way, support in zip(maps, supports, strict=True)
    ]
    # A weak fit is tried the other way round too.
    weak = np.flatnonzero((supports > 0) & (supports < _STRONG))
    back = geometry.fit_pairs(backend, seconds, firsts, pairs[weak])
    better = back.supports > np.maximum(supports[weak], PLAUSIBLE)
    maps[weak[better]] = np.linalg.inv(back.transforms[better])
    supports[weak[better]] = back.supports[better]
    return [
        [(np.eye(3), support)]
        if is_exact[at]
        else _guesses((maps[at], support), ours[at], theirs[at])
        for at, support in enumerate(supports.tolist())
    ]


def _guesses(fitted: Guess, ours: Features, theirs: Features) -> list[Guess]:
    guesses, whole = [fitted] * (fitted[1] >= PLAUSIBLE), whole_transform(ours, theirs)
    if whole is not None and not (guesses and is_whole(guesses[0][0] @ whole, 0.005)):
        guesses.append((whole, 0.0))
    return [guess for guess in guesses if may_overlap(guess[0])]


def may_overlap(transform: np.ndarray) -> bool:
    """False if the boxes of the two outlines already show that too little is shared."""
    left, top, right, bottom = geometry.boxes(np.array([transform, np.linalg.inv(transform)])).T
    return bool(((right - left) * (bottom - top)).max() > 0.97 * _LEAST_OVERLAP)


def _needed_bits(transform: np.ndarray, support: float) -> float:
    """What a copy's median cell must save. The simpler the edit, the less.

    An editor crops along the axes, and keeps one frame within the other. A camera that is held by
    hand hardly ever does either, so that only a near-perfect prediction excuses any other map.
    """
    ways = transform, np.linalg.inv(transform)
    outlines = [mapped(way, CORNERS) for way in ways]
    nested = min(abs(outline - 0.5).max() for outline in outlines) < 0.507
    if not nested and max(area(overlap(way)) for way in ways) < _LEAST_OVERLAP:
        return math.inf
    corners = outlines[0]
    edges = np.sort(abs(corners - np.roll(corners, 1, axis=0)), axis=1)
    if nested and (edges[:, 0] < 0.011 * edges[:, 1]).all():
        return 0.8 if support >= _STRONG else 2.0
    bend = np.hypot(*(corners[0] + corners[2] - corners[1] - corners[3]))
    centred = abs(corners.mean(axis=0) - 0.5).max() < 0.005
    return 2.6 if (nested or centred) and bend < 0.01 * edges[:, 1].max() else _BITS_OF_ANY_MAP


def _described(first: Picture, second: Picture, found: PhotometricFit) -> Link:
    transform, back = found.transform, np.linalg.inv(found.transform)
    # Colours are compared in the frame of the picture that shows less.
    zoomed_in = area(mapped(transform, CORNERS)) > 1
    inner, outer, way = (second, first, back) if zoomed_in else (first, second, transform)
    side = len(inner.colour)
    shown = warped(outer.colour, in_pixels(way, inner.colour, outer.colour), (side, side))
    colours = inner.colour.astype(np.int16), shown.astype(np.int16)
    recoloured = float(abs(np.median(colours[0] - colours[1], axis=(0, 1))).max())
    if abs(abs(mapped(way, CORNERS) - 0.5) - 0.5).max() < 0.02:
        recoloured = float(np.median(abs(colours[0] - colours[1]).max(axis=2)))
    ours, theirs = (
        abs(np.diff(picture.colour.astype(np.int16))).mean() for picture in (first, second)
    )
    greyer = int(theirs < 0.5 < ours / 4) - int(ours < 0.5 < theirs / 4)
    framed = (-1 if zoomed_in else 1) * _is_framed(outer.grey, way)
    return Link(
        transform,
        seen=True,
        changed=found.changed,
        added=found.added,
        sharper=found.sharper,
        recoloured=recoloured,
        greyer=greyer,
        framed=framed,
        bits=found.bits,
    )


def _is_framed(outer: np.ndarray, transform: np.ndarray) -> bool:
    """Whether there is one shade just outside the inner picture, and others just inside it."""
    along = np.linspace(0, 1, 24, endpoint=False)[:, None, None]
    edge = mapped(transform, (CORNERS + along * (np.roll(CORNERS, 1, 0) - CORNERS)).reshape(-1, 2))
    size = np.array(outer.shape[::-1])
    outwards = (edge - edge.mean(axis=0)) * size
    outwards *= 4 / np.hypot(*outwards.T)[:, None]
    outside, inside = ((edge * size + sign * outwards).astype(int) for sign in (1, -1))
    shown = ((outside >= 0) & (outside < size) & (inside >= 0) & (inside < size)).all(axis=1)
    if shown.sum() < 12:
        return False
    shades = [outer[at[shown, 1], at[shown, 0]].astype(int) for at in (outside, inside)]
    plain = [np.mean(abs(values - np.median(shades[0])) <= 8) for values in shades]
    return bool(plain[0] > 0.6 and plain[1] < plain[0] - 0.25)


def _sameness(items: Sequence[Item], traits: list[Traits], memory: float) -> sameness.Sameness:
    if len(paths := [path for archive, at in items if (path := archive.file(at))]) == 2:
        return sameness.compare_files(paths, traits, memory)
    a, b = (archive.items.original(at, memory) for archive, at in items)
    return sameness.compare(a, b, traits[0], traits[1])


def _unedited(link: Link, items: Sequence[Item], traits: list[Traits], memory: float) -> int:
    a, b = (archive.items.original(at, memory) for archive, at in items)
    if is_deep(a) or is_deep(b):  # An export has fewer bits than its master.
        return is_deep(b) - is_deep(a)
    return direction.unedited(a, b, traits[0], traits[1], link.transform)
