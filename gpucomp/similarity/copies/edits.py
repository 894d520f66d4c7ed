"""An edit in words."""

from __future__ import annotations

import math

import numpy as np

from gpucomp.similarity.copies.links import Link
from gpucomp.similarity.copies.traits import Traits
from gpucomp.similarity.local.geometry import CORNERS, area, mapped, overlap


def shared(link: Link) -> float:
    """The share of the first picture that the second shows unchanged."""
    return min(1, area(overlap(np.linalg.inv(link.transform)))) * (1 - link.changed)


def in_words(link: Link, original: Traits, copy: Traits) -> str:
    """How the second picture of a link was made from the first.

    >>> half = np.diag([2.0, 1, 1])
    >>> in_words(Link(half, seen=True, greyer=1), Traits(400, 300, 0), Traits(100, 150, 0))
    'cropped to 50%, resized to 50%, grey'
    """
    if not link.seen:
        return "matched by features alone, as a file is away"
    if not (original.pixels and copy.pixels):
        return "a file has gone since it was compared"
    words = _geometry(link, original, copy)
    if link.same:
        return ", ".join(words) or "saved again"
    if link.bent:
        words.append("bent")
    if link.greyer:
        words.append("grey" if link.greyer > 0 else "in colour")
    elif link.recoloured > 5:
        words.append("colours changed")
    elif abs(link.sharper) > 0.15:
        words.append("sharpened" if link.sharper > 0 else "blurred")
    if link.changed > 0.01:
        words.append("captioned or marked" if link.marked > 0 else "changed in places")
    if original.pages != copy.pages:
        words.append("another number of pages")
    if original.taken and copy.taken and original.taken[:19] != copy.taken[:19]:
        words.append("taken at another time")
    if all(word.startswith("resized") for word in words):
        words.append("small differences")
    return ", ".join(words)


def _geometry(link: Link, original: Traits, copy: Traits) -> list[str]:
    words, transform = [], link.transform
    kept, filled = (area(overlap(way)) for way in (np.linalg.inv(transform), transform))
    if kept < 0.985:
        words.append(f"cropped to {kept:.0%}")
    if filled < 0.97:
        words.append(
            "inside a frame or a screenshot" if link.framed > 0 else "part of a wider picture"
        )
    corners = mapped(transform, CORNERS) * (copy.width, copy.height * copy.pages)
    across = (corners[1] - corners[0] + corners[2] - corners[3]) / (2 * original.width)
    down = (corners[3] - corners[0] + corners[2] - corners[1]) / (
        2 * original.height * original.pages
    )
    zooms, signed_area = (
        np.hypot(*np.array([across, down]).T),
        across[0] * down[1] - across[1] * down[0],
    )
    turn = round(math.degrees(math.atan2(-down[0], down[1])))
    skewed = abs(across @ down) > 0.04 * zooms.prod()
    if signed_area < 0:
        words.append("flipped" if abs(turn) == 180 else "mirrored")
        turn = 0 if abs(turn) == 180 else turn
    if np.hypot(*(corners[0] + corners[2] - corners[1] - corners[3])) > 0.04 * np.ptp(corners):
        words.append("in perspective")
    elif skewed:
        words.append("skewed")
    elif turn:
        sense = "" if abs(turn) == 180 else " right" if turn > 0 else " left"
        words.append(f"turned {abs(turn)} degrees{sense}")
    zoom = math.sqrt(abs(signed_area))
    if zooms.max() > 1.04 * zooms.min() and not link.same:
        words.append("stretched")
    elif (original.pixels != copy.pixels) if link.same else abs(zoom - 1) > 0.02:
        words.append(f"resized to {zoom:.0%}")
    return words
