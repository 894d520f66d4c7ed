"""The specification of the context signatures: their tables, weights and layout.

Each table is a histogram. Most of an image's are of local binary patterns (Ojala, Pietikäinen and
Mäenpää 2002) or of gradients, given a context such as brightness or place.

An index stores the id of its signatures' specification. Whatever changes a count needs a new id,
and the earlier specification must then stay, for the indexes that hold it. Weights may change.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

#: A signature holds the square root of each symbol's frequency, as a share of this.
FULL_SCALE = 65535
#: Added to every frequency. Unlike a pseudo-count, it treats items of all sizes alike.
SMOOTHING = 2.0**-14
#: The side of the thumbnail. Its tables do not depend on an image's size.
THUMBNAIL = 64
NEUTRAL = 40  # The chroma symbol of a grey pixel.
SHAPE_TOLERANCE = 2
HASH_MULTIPLIER, HASH_SHIFT = 0x9E3779B1, 20


class ContextTable(NamedTuple):
    """Counts of (context, symbol) pairs, laid out context by context.

    Attributes:
        weight: In the distance. It is fixed, so that a pair's distance depends on nothing else.
        share: Of the spread of a gallery's points, in the regression.
        is_layout: Whether it tells how the picture is laid out, which in a texture is chance.
        least_spread: A table that varies less than this in a gallery is not blown up to its share.
    """

    name: str
    contexts: int
    symbols: int
    weight: float
    share: float
    is_layout: bool = False
    least_spread: float = 0.005

    @property
    def size(self) -> int:
        return self.contexts * self.symbols


@dataclass(frozen=True)
class Specification:
    id: str
    tables: tuple[ContextTable, ...]

    @cached_property
    def starts(self) -> tuple[int, ...]:
        """Where each table starts in a signature, and last the signature's width."""
        return (0, *accumulate(table.size for table in self.tables))

    @property
    def width(self) -> int:
        return self.starts[-1]

    @property
    def weights(self) -> np.ndarray:
        """Each table's share of the distance, which is therefore in bits a sample."""
        weights = np.array([table.weight for table in self.tables])
        return weights / weights.sum()

    def spread(self, values: np.ndarray) -> np.ndarray:
        """A value for each table as a float32 value for each column of a signature."""
        return np.repeat(values, np.diff(self.starts)).astype(np.float32)

    def start(self, name: str) -> int:
        return self.starts[[table.name for table in self.tables].index(name)]


IMAGES = Specification(
    "images/1",
    (
        # The image itself: which of a pixel's eight neighbours are brighter.
        ContextTable("pattern", 1, 256, weight=4, share=3),
        # Its 2 × 2 means: the same pattern.
        ContextTable("half pattern", 1, 256, weight=1, share=1),
        # Errors of predicting from above and below, given those from left and right.
        ContextTable("errors", 25, 25, weight=3, share=3),
        # The pattern whatever its rotation, given brightness and contrast.
        ContextTable("shading", 32, 10, weight=2, share=1.5),
        # The thumbnail.
        ContextTable("slopes by grey", 8, 36, weight=1, share=1, is_layout=True),
        ContextTable("slopes by row", 8, 36, weight=4, share=1, is_layout=True),
        ContextTable("grey by row", 16, 16, weight=1, share=1, is_layout=True),
        # Given brightness. All neutral pixels share one count, so in grey it does not vary at all.
        ContextTable("chroma", 4, 81, weight=2.5, share=7, least_spread=0.3),
        # The thumbnail's 2 × 2 means: a pattern that tolerates two grey levels, given contrast.
        ContextTable("shapes", 4, 59, weight=3, share=1, is_layout=True),
        # Direction and strength, in 8 × 3 cells.
        ContextTable("edges by place", 24, 17, weight=1.5, share=1.5, is_layout=True),
    ),
)
#: Single bytes, then runs of 2, 3 and 4 bytes, hashed.
BYTES = Specification(
    "bytes/1",
    (
        ContextTable("1-grams", 1, 256, weight=1, share=1),
        ContextTable("2-grams", 1, 4096, weight=5, share=5),
        ContextTable("3-grams", 1, 4096, weight=10, share=10),
        ContextTable("4-grams", 1, 4096, weight=4, share=4),
    ),
)
SPECIFICATIONS = {specification.id: specification for specification in (IMAGES, BYTES)}

#: What `kernels/context.cu` is compiled with. A table's name in capitals is where it starts.
DEFINES = {
    **{table.name.upper().replace(" ", "_"): IMAGES.start(table.name) for table in IMAGES.tables},
    "IMAGE_WIDTH": IMAGES.width,
    "RUNS": BYTES.starts[1],
    "HASHED": BYTES.tables[1].size,
    "BYTE_WIDTH": BYTES.width,
    "HASH_MULTIPLIER": HASH_MULTIPLIER,
    "HASH_SHIFT": HASH_SHIFT,
    "THUMBNAIL": THUMBNAIL,
    "NEUTRAL": NEUTRAL,
    "SHAPE_TOLERANCE": SHAPE_TOLERANCE,
}


def _is_one_arc(pattern: int) -> bool:
    rotated = (pattern >> 1) | (pattern & 1) << 7
    return (pattern ^ rotated).bit_count() <= 2


_ARCS = [pattern for pattern in range(256) if _is_one_arc(pattern)]
#: For each pattern, the length of its one arc of brighter neighbours, or 9 if it has several.
ARC_LENGTH = np.array([p.bit_count() if p in _ARCS else 9 for p in range(256)], np.uint8)
#: For each pattern, which of the 58 single arcs it is, or 58.
ARC_NUMBER = np.array([_ARCS.index(p) if p in _ARCS else 58 for p in range(256)], np.uint8)
