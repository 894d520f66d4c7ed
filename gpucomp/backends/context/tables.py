"""The context coder's tables: what is counted, and where it lies in a signature.

Indexes store signatures, so any change to what is counted needs a new index format version.
"""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

#: A signature holds the square root of each symbol's frequency, as a share of this.
FULL_SCALE = 65535
#: The side of the thumbnail. Its tables do not depend on an image's size.
THUMBNAIL = 64


class Table(NamedTuple):
    """Counts of (context, symbol) pairs, laid out context by context."""

    name: str
    contexts: int
    symbols: int

    @property
    def size(self) -> int:
        return self.contexts * self.symbols


IMAGE_TABLES = (
    # The image itself.
    Table("pattern", 1, 256),  # Which of the eight neighbours are brighter.
    # Its 2 × 2 means.
    Table("half pattern", 1, 256),
    Table("errors", 25, 25),  # Errors of predicting from above and below, given left and right.
    Table("shading", 32, 10),  # The pattern whatever its rotation, given brightness and contrast.
    # The thumbnail.
    Table("slopes by grey", 8, 36),
    Table("slopes by row", 8, 36),
    Table("grey by row", 16, 16),
    Table("chroma", 4, 81),  # Given brightness; all neutral pixels share one count.
    # The thumbnail's 2 × 2 means.
    Table("shapes", 4, 59),  # A pattern that tolerates two grey levels, given contrast.
    Table("edges by place", 24, 17),  # Direction and strength, in 8 × 3 cells.
)
#: Single bytes, then runs of 2, 3 and 4 bytes, hashed.
BYTE_TABLES = (Table("1-grams", 1, 256), *(Table(f"{n}-grams", 1, 4096) for n in (2, 3, 4)))
HASH_MULTIPLIER = 0x9E3779B1
HASH_SHIFT = 20

NEUTRAL = 40  # The chroma symbol of a grey pixel.
SHAPE_TOLERANCE = 2


def starts(tables: tuple[Table, ...]) -> tuple[int, ...]:
    """Where each table starts in a signature, and last the signature's width."""
    return (0, *accumulate(table.size for table in tables))


def _is_one_arc(pattern: int) -> bool:
    rotated = (pattern >> 1) | (pattern & 1) << 7
    return (pattern ^ rotated).bit_count() <= 2


_ARCS = [pattern for pattern in range(256) if _is_one_arc(pattern)]
#: For each pattern, the length of its one arc of brighter neighbours, or 9 if it has several.
ARC_LENGTH = np.array([p.bit_count() if p in _ARCS else 9 for p in range(256)], np.uint8)
#: For each pattern, which of the 58 single arcs it is, or 58.
ARC_NUMBER = np.array([_ARCS.index(p) if p in _ARCS else 58 for p in range(256)], np.uint8)
