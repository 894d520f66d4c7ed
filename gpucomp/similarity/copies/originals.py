"""Which of a group of edited copies is the original."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from gpucomp.similarity.copies.links import Link
from gpucomp.similarity.copies.searching import Linker
from gpucomp.similarity.copies.traits import Traits

_MOST_GENERATIONS = 3  # This bounds the comparisons for an item.
_CLOSER = 0.25  # Bits: more than the photometric check varies by between equal copies.


def merits(
    linker: Linker,
    neighbours: dict[int, list[int]],
    traits: Callable[[int], Traits],
    followers: Counter[int],
) -> dict[int, tuple[Any, ...]]:
    """Among edits: no frame, caption or lost colour; then the most scene, in the most pixels."""
    spoilt = set()
    scenes: dict[int, float] = {}  # The log of how much each shows, beside the others of its tree.
    for start in neighbours:
        stack = [] if start in scenes else [start]
        scenes.setdefault(start, 0.0)
        while stack:
            item = stack.pop()
            for other in neighbours[item]:
                link = linker.link(item, other)
                assert link is not None
                if link.framed > 0 or link.greyer > 0 or link.marked > 0:
                    spoilt.add(other)
                if other not in scenes:
                    shown = -math.log2(abs(np.linalg.det(link.transform / link.transform[2, 2])))
                    scenes[other] = scenes[item] + (shown if abs(shown) > 0.04 else 0)
                    stack.append(other)

    def merit(item: int) -> tuple[Any, ...]:
        own = traits(item)
        extent = round(scenes[item] + math.log2(max(1, own.pixels)) / 2, 6)
        return item not in spoilt, extent, followers[item], bool(own.taken), -own.quantisation[0]

    return {item: merit(item) for item in scenes}


def put_unedited_first(linker: Linker, trees: list[list[int]]) -> None:
    """In each tree, let the first give way to a picture from which it was plainly edited."""
    for _ in range(_MOST_GENERATIONS):
        linker.compare((item, first) for first, *others in trees for item in others)
        compared, trees = trees, []
        for tree in compared:
            links = ((item, linker.link(tree[0], item)) for item in tree[1:])
            source = next((item for item, link in links if link and link.unedited > 0), None)
            if source is not None:
                tree.remove(source)
                tree.insert(0, source)
                trees.append(tree)


def is_closer(link: Link | None, other: Link | None) -> bool:
    """Whether the first of a picture's two links leads to the likelier source."""
    if link is None or other is None:
        return link is not None
    return (link.same, link.bits) > (other.same, other.bits + _CLOSER)


def with_closest_sources(
    linker: Linker, keeps: dict[int, int], neighbours: dict[int, list[int]], trees: list[list[int]]
) -> dict[int, int]:
    """A crop of one shot may also match the next shot. It joins the one that predicts it best."""
    ranks, closest = {item: at for tree in trees for at, item in enumerate(tree)}, dict(keeps)
    for item in keeps:
        for other in neighbours[item]:
            may_be_keep = other not in keeps and ranks[other] < ranks[item]
            if may_be_keep and is_closer(
                linker.link(item, other), linker.link(item, closest[item])
            ):
                closest[item] = other
    return closest
