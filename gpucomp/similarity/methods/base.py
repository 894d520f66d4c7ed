"""What a method of comparison provides."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gpucomp.backends import Array, Backend, Primitives
from gpucomp.backends.context.signature import Specification
from gpucomp.errors import InputError
from gpucomp.execution import Runtime
from gpucomp.io.items import Collection
from gpucomp.similarity.methods.block import Block

_LONGEST_SIDE = 16384


@dataclass(frozen=True)
class Method(ABC):
    """Reduces each item to a signature, and gives the cost of pairs of signatures.

    A lower cost is a closer pair. `scores` turns costs into the measure that was asked for.

    Attributes:
        level: The number after the colon in the method's name.
    """

    name: str
    level: int
    measure: str = "distance"

    needs: ClassVar[tuple[type[Primitives], ...]] = ()
    dtype: ClassVar[type] = np.float32
    #: Whether the cost of (a, b) is that of (b, a).
    symmetric: ClassVar[bool] = True
    #: Whether pairs need the items themselves, and not only their signatures.
    rereads: ClassVar[bool] = False
    #: Whether `tile` is a matrix product, whose rounding `paired` is free of.
    rounds: ClassVar[bool] = True
    #: Whether it has no work for a GPU.
    on_host: ClassVar[bool] = False

    @property
    def specification(self) -> Specification | None:
        """What the signatures hold, if they are the context coder's.

        Only those can be stored in an index, shortlisted and regressed on.
        """
        return None

    def fitted(self, gallery: Collection, runtime: Runtime) -> Method:
        """This method, ready for the gallery and for the queries of it."""
        return self

    def max_pixels(self, items: Collection) -> float:
        """A larger image is reduced before its signature is computed."""
        return math.inf

    @abstractmethod
    def compute_signatures(
        self, backend: Backend, items: Sequence[Array], names: Sequence[str]
    ) -> Array:
        """A row of the same width for each item."""

    @abstractmethod
    def tile(self, backend: Backend, left: Block, right: Block, approximate: bool = False) -> Array:
        """The costs of all pairs. `approximate` allows half precision, for finding candidates."""

    @abstractmethod
    def paired(self, backend: Backend, left: Block, right: Block) -> Array:
        """The (m, c) costs of each of m `left` items with its own c consecutive `right` items."""

    def scores(self, costs: Array) -> Array:
        return costs if self.measure == "distance" else 0 - costs

    def costs_at(self, distance: float) -> float:
        """The cost of a pair at this distance."""
        return distance

    def batch_bytes(self, backend: Backend) -> float:
        """How many bytes of items to compute the signatures of at once."""
        return backend.tile_flops / 5e4

    def operands(self, backend: Backend, block: Block) -> Array:
        """What an approximate `tile` makes of its right side, for a gallery to keep."""
        return block.signatures(backend)

    def terms(self, block: Block) -> int:
        """The length of the dot product that a pair takes."""
        return block.width

    def side(self, left: Block, right: Block, runtime: Runtime) -> int:
        """The longest side of a tile that is within the budgets of time and memory."""
        terms = self.terms(left)
        timely = math.sqrt(runtime.workers.tile_flops / (2 * terms + 2000))
        # Half of a tile's memory holds 12 bytes a pair and 8 for each term of each operand.
        roomy = (math.sqrt(64 * terms**2 + 6 * runtime.workers.tile_memory) - 8 * terms) / 12
        return max(1, int(min(timely, roomy, _LONGEST_SIDE)))

    def pairs_at_once(self, left: Block, right: Block, runtime: Runtime) -> int:
        """How many pairs to give `paired` in one tile."""
        room = min(runtime.tile_memory, runtime.host_memory, runtime.backend.tile_flops / 200)
        return max(1, int(room / (16 * self.terms(left))))

    def require_images(self, gallery: Collection) -> None:
        if not gallery.are_images:
            raise InputError(
                f"{gallery.names[0]}: not an image, and {self.name} compares only images; "
                "use the context method or a compressor"
            )
