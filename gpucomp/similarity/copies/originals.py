"""Which of a group of edited copies is the original."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from gpucomp.similarity.copies.searching import Linker
from gpucomp.similarity.copies.traits import Traits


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
                if link.framed > 0 or link.greyer > 0 or (link.changed > 0.01 and link.added > 1):
                    spoilt.add(other)
                if other not in scenes:
                    shown = -math.log2(abs(np.linalg.det(link.transform / link.transform[2, 2])))
                    scenes[other] = scenes[item] + (shown if abs(shown) > 0.04 else 0)
                    stack.append(other)

    def merit(item: int) -> tuple[Any, ...]:
        own = traits(item)
        extent = round(scenes[item] + math.log2(max(1, own.pixels)) / 2, 6)
        return item not in spoilt, extent, followers[item], bool(own.taken)

    return {item: merit(item) for item in scenes}
