"""The inverted file, which finds the few items that share features with a query.

A feature's word is a pair: the nearest of 512 words to its code's first half, and the nearest of
256 to its second half or to that half's inverse (an inverted multi-index, Babenko and Lempitsky
2012). So a feature and its mirror image have one word. The vocabulary is the same for every
collection, and so the file does not depend on the order in which it grew.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from gpucomp.backends import Backend
from gpucomp.backends.codes import INDEX, Codes
from gpucomp.errors import InputError
from gpucomp.execution import spans
from gpucomp.io import npy
from gpucomp.similarity.local import features

INVARIANT_WORDS, FLIPPED_WORDS = 512, 256
WORDS = INVARIANT_WORDS * FLIPPED_WORDS
MOST_ITEMS = 1 << 27

_ITEMS_AT_ONCE, _POSTINGS_AT_ONCE = 512, 1 << 18
_NEAREST = 8  # Of each half's words. Their pairs are visited from the likeliest on.
_PAIRS = np.array(sorted(np.ndindex(_NEAREST, _NEAREST), key=lambda p: (p[0] + 1) * (p[1] + 1)))[
    :40
]
_ENOUGH, _LONGEST = 500, 1500
_WEIGHTS = np.exp(-((np.arange(17) / 9) ** 2)).astype(np.float32)

#: The words, signatures and tags of some features.
_Postings: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]


class Votes(NamedTuple):
    """A query's candidates, the best first."""

    items: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True)
class InvertedFile:
    """The features of `count` items, by word. `backends.local.postings` describes a posting."""

    count: int
    starts: np.ndarray
    signatures: np.ndarray
    tags: np.ndarray

    @classmethod
    def of(cls, values: Sequence[bytes], backend: Backend | None = None) -> InvertedFile:
        """The inverted file of items whose features are `values`, from `features.describe`."""
        empty = cls(0, np.zeros(WORDS + 1, int), np.empty(0, np.uint64), np.empty(0, np.uint32))
        return empty.updated(np.empty(0, int), values, backend or Backend())

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], count: int) -> InvertedFile:
        """The inverse of `arrays`. They may be mapped from disk, and are not copied."""
        starts = np.frombuffer(zlib.decompress(arrays["sizes"].tobytes()), "<u4").cumsum(dtype=int)
        signatures, tags = arrays["signatures"], arrays["tags"]
        fit = signatures.shape == tags.shape == (starts[-1],) and len(starts) == WORDS + 1
        if not fit or arrays["count"].tolist() != [count] or tags.dtype != np.uint32:
            raise ValueError("its arrays do not fit one another")
        return cls(count, starts, signatures, tags)

    def arrays(self) -> dict[str, np.ndarray]:
        """All that needs storing: 12 bytes a feature, and the words' sizes."""
        sizes = zlib.compress(np.diff(self.starts, prepend=0).astype("<u4").tobytes())
        return {
            "count": np.array([self.count]),
            "sizes": np.frombuffer(sizes, np.uint8),
            "signatures": self.signatures,
            "tags": self.tags,
        }

    def updated(self, rows: np.ndarray, values: Sequence[bytes], backend: Backend) -> InvertedFile:
        """The file of `values`, among which this file's items now have these `rows`, or −1.

        It is a counting sort in two passes, so that little is held besides the result.
        """
        if len(values) > MOST_ITEMS:
            raise InputError(f"local features can be searched in up to {MOST_ITEMS:,} items")
        new = np.setdiff1d(np.arange(len(values)), rows)

        def batches() -> Iterator[_Postings]:
            for span in spans(len(self.tags), _POSTINGS_AT_ONCE):
                yield self._renumbered(span, rows)
            for span in spans(len(new), _ITEMS_AT_ONCE):
                yield _postings(new[span], [values[row] for row in new[span].tolist()], backend)

        sizes = np.zeros(WORDS, int)
        for words, _, _ in batches():
            sizes += np.bincount(words, minlength=WORDS)
        starts = np.append(0, sizes.cumsum())
        signatures, tags = np.empty(starts[-1], np.uint64), np.empty(starts[-1], np.uint32)
        free = starts[:-1].copy()  # Where each word's next posting goes.
        for words, *theirs in batches():
            order, sizes = np.argsort(words, kind="stable"), np.bincount(words, minlength=WORDS)
            free += sizes
            places = np.repeat(free - sizes.cumsum(), sizes) + np.arange(len(words))
            signatures[places], tags[places] = (column[order] for column in theirs)
        return InvertedFile(len(values), starts, signatures, tags)

    def _renumbered(self, span: slice, rows: np.ndarray) -> _Postings:
        from gpucomp.backends.local.postings import ITEM_SHIFT

        words = np.repeat(np.arange(WORDS), np.diff(self.starts.clip(span.start, span.stop)))
        items, rest = np.divmod(self.tags[span], 1 << ITEM_SHIFT)
        now = np.append(rows, -1).take(items, mode="clip")  # A damaged tag may name no item.
        kept = now >= 0
        return words[kept], self.signatures[span][kept], ((now << ITEM_SHIFT) | rest)[kept]

    def shortlists(
        self,
        backend: Backend,
        queries: Sequence[bytes],
        k: int,
        owners: np.ndarray | None = None,
        excluded: Sequence[int] | np.ndarray | None = None,
    ) -> list[Votes]:
        """The k items with the most votes from each query, or as many as have any.

        Args:
            owners: A number for each item. Query q passes over the items of `excluded[q]`.
                By default an item's number is its position.
        """
        from gpucomp.backends.jit import read_only
        from gpucomp.backends.local import postings

        counts = np.cumsum([features.count_in(query) for query in queries])
        codes = np.concatenate([features.codes_in(query) for query in queries])
        visits = np.split(probes(backend, codes, len(_PAIRS)), counts[:-1])
        asked = np.split(_signatures(codes), counts[:-1])
        lists = read_only(self.starts), read_only(self.signatures), read_only(self.tags)
        owners = np.arange(self.count) if owners is None else owners.astype(np.int64, copy=False)
        # Only a word that thousands of copies share is cut short, which keeps their cost linear.
        most = max(_LONGEST, 32 * len(self.tags) // WORDS)
        tally, found = np.zeros((self.count, 2 * postings.BINS + 1), np.float32), []
        for number, query in enumerate(queries):
            ours = visits[number], asked[number], _angles([query])
            skipped = owners, -1 if excluded is None else int(excluded[number])
            votes = postings.vote(lists, ours, _WEIGHTS, _ENOUGH, most, *skipped, tally)
            found.append(_best(*votes, k))
        return found


def _postings(items: np.ndarray, values: Sequence[bytes], backend: Backend) -> _Postings:
    from gpucomp.backends.local.postings import ANGLE_BITS, FLIPPED_BITS, ITEM_SHIFT

    codes = np.concatenate([features.codes_in(value) for value in values])
    words, mirrored = np.divmod(probes(backend, codes, 1)[:, 0], 2)
    owners = np.repeat(items, list(map(features.count_in, values)))
    tags = (owners << ITEM_SHIFT) | (mirrored << ANGLE_BITS) | _angles(values)
    return words, _signatures(codes) ^ (FLIPPED_BITS * mirrored.astype(np.uint64)), tags


def _best(items: np.ndarray, scores: np.ndarray, k: int) -> Votes:
    if len(items) > k:
        high = np.flatnonzero(scores >= np.partition(scores, -k)[-k])
        items, scores = items[high], scores[high]
    order = np.lexsort((items, -scores))[:k]
    return Votes(items[order], scores[order])


def probes(backend: Backend, codes: np.ndarray, count: int) -> np.ndarray:
    """Each code's `count` likeliest words, doubled, plus 1 where it must be mirrored to fit."""
    pairs, primitives = _PAIRS[:count], backend.use(Codes)
    invariant, flipped = (
        primitives.nearest(codes[:, half], words, int(pairs.max()) + 1) & INDEX
        for half, words in enumerate(_vocabulary())
    )
    return np.ascontiguousarray(
        (invariant * (2 * FLIPPED_WORDS))[:, pairs[:, 0]] + flipped[:, pairs[:, 1]]
    )


def _signatures(codes: np.ndarray) -> np.ndarray:
    """32 bits from each half."""
    return (codes[:, 0] & np.uint64(0xFFFFFFFF)) | (codes[:, 1] << np.uint64(32))


def _angles(values: Sequence[bytes]) -> np.ndarray:
    return np.concatenate([features.angles_in(value) for value in values]) >> 4


@cache
def _vocabulary() -> tuple[np.ndarray, np.ndarray]:
    """The words of each half. Each of the second half's is followed by its inverse."""
    words = np.array(npy.mapped(Path(__file__).with_name("vocabulary.npy")))
    invariant, flipped = np.split(words, [INVARIANT_WORDS])
    return invariant, np.column_stack([flipped, ~flipped]).ravel()
