"""What a job asks of a GPU: the primitives that must work there, and the time that it would save.

`auto` weighs that time against the seconds that a GPU takes to start. Times are seconds of one
core, and need only be right within a factor of two or three.
"""

from contextlib import suppress

from gpucomp.backends import Primitives
from gpucomp.backends.cells import Cells
from gpucomp.backends.linalg import LinearAlgebra
from gpucomp.backends.local import Detection, Fitting, Voting
from gpucomp.backends.pixels import Photometry, Resampling
from gpucomp.backends.ranking import Ranking
from gpucomp.errors import InputError
from gpucomp.io.items import Collection
from gpucomp.similarity.index.contents import IndexedItems
from gpucomp.similarity.local.features import THUMBNAIL_SIDE
from gpucomp.similarity.methods.base import Method
from gpucomp.similarity.methods.context import Context

# Measured by `gpucomp bench similarity scale host`.
_SECONDS_A_PAIR = 2e-7
_SECONDS_A_BYTE = 2e-9  # To count a signature.
_SECONDS_TO_SHORTLIST = 2e-4
_SECONDS_TO_DETECT = 6e-3
_SECONDS_TO_VERIFY = 6e-3  # All the candidates of one query.
_FEW_ITEMS = 50  # Whatever their size, these take less time than a GPU does to start.

_SEARCHING = Ranking, Cells, LinearAlgebra
_LOCAL = Resampling, Detection, Voting, Fitting, Photometry


def needs(method: Method | type[Method] = Context) -> tuple[type[Primitives], ...]:
    """They are all checked before a job starts, while it can still go to the CPU."""
    return () if method.on_host else (*method.needs, *_SEARCHING, *_LOCAL)


def describing(items: Collection, local: bool) -> float:
    """The items' signatures and, if `local`, their features. An index has them already."""
    if isinstance(items, IndexedItems):
        return 0
    detecting = _SECONDS_TO_DETECT * (local and _has_features(items))
    return len(items) * (_SECONDS_A_BYTE * _usual_size(items) + detecting)


def searching(gallery: Collection, queries: Collection | None, local: bool) -> float:
    """A search of a gallery that has been described, for queries or else for its own items."""
    asking = gallery if queries is None else queries
    pairs = len(gallery) * len(asking) / (2 if queries is None else 1)
    verifying = len(asking) * _SECONDS_TO_VERIFY * (local and _has_features(asking))
    return (
        _SECONDS_A_PAIR * pairs + verifying + (0 if queries is None else describing(queries, local))
    )


def indexing(items: Collection, new: int) -> float:
    """Adding `items` to an index, which has all but `new` of them."""
    return new * (describing(items, local=True) / len(items) + _SECONDS_TO_SHORTLIST)


def _usual_size(items: Collection) -> int:
    """In bytes as read, or 0 if unknown. One header stands for all, so that it costs no time."""
    if len(items) > _FEW_ITEMS:
        with suppress(InputError):  # An index keeps no item that came from memory.
            return items.size_of(len(items) // 2, items.reading.max_pixels)
    return 0


def _has_features(items: Collection) -> bool:
    """Pictures of unknown size are taken for photographs."""
    if isinstance(items, IndexedItems):
        return items.contents.features.any()
    return items.are_images and not 0 < _usual_size(items) <= 3 * THUMBNAIL_SIDE**2
