"""Voting in an inverted file, with Hamming embedding and a check of the geometry.

A query's feature visits its likeliest words, and its hits are the postings there with the nearest
signatures (Jégou, Douze and Schmid 2008). A posting holds its feature's place, scale and angle, so
each hit proposes a similarity transform. An item's score is the most weight that agrees with one
of those. So a few hits on a small thing outweigh many that are scattered.

A feature's word is a pair: the nearest of 512 words to its code's mirror-invariant half, and the
nearest of 256 to its mirror-flipped half or to that half's inverse (an inverted multi-index,
Babenko and Lempitsky 2012). So a feature and its mirror image have one word.
"""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from gpucomp.backends.base import Array, Primitives
from gpucomp.backends.local.layout import INDEX, FeatureBatch, Kernels, chunks

INVARIANT_WORDS, FLIPPED_WORDS = 512, 256
WORDS = INVARIANT_WORDS * FLIPPED_WORDS
#: The bits of a signature that mirroring inverts.
FLIPPED_BITS = 0xFFFFFFFF00000000
#: A tag is an item, a bit for a code that was mirrored to reach its word, and 6 bits of a pose.
ITEM_SHIFT = 7
MAX_ITEMS = 1 << (32 - ITEM_SHIFT)
#: A pose is 5 bits each of angle and of scale, and 6 each of y and of x in cells of this many
#: pixels. Places wrap round, which no true match minds, so they are as fine in a long picture.
CELL, PERIOD = 6.0, 6.0 * 64
#: The most hits of one feature, and the most bits of 64 in which their signatures may differ.
MAX_HITS, MAX_DISTANCE = 32, 18
#: An item's hits that propose a transform, the nearest first.
SEEDS = 24
#: How far a hit may stray from a proposal: in radians, in octaves, in pixels, and in pixels more
#: for each pixel between the two. Tighter ones lost other views of Oxford's buildings.
MAX_TURN, MAX_OCTAVES, SLACK, DRIFT = 0.55, 0.6, 10.0, 0.35
#: From the top, a hit's key is its query, its item, its distance and its slot among the hits.
DISTANCE_BITS, SLOT_BITS = 5, 23

# A hit's weight by its distance. The geometry tells true from false, so a blob's falls slowly.
# A whole picture's has no geometry, and must alone find the copies of a picture without texture.
_DISTANCES = np.arange(MAX_DISTANCE + 1)
_WEIGHTS = np.array([np.exp(-((_DISTANCES / 18) ** 2)), 4 * np.exp(-((_DISTANCES / 9) ** 2))], "f4")


class Effort(NamedTuple):
    """A feature visits up to `words`, and no further one once it has seen so many `postings`."""

    words: int
    postings: int


class Postings(NamedTuple):
    """The features of all items, by word.

    Attributes:
        starts: Where each word's postings start, and where the last one's end.
        signatures: uint64, with 32 bits from each half of a code.
        tags: uint32. See `ITEM_SHIFT`.
        poses: uint16, with the bits of a pose that its tag has no room for.
    """

    starts: Array
    signatures: Array
    tags: Array
    poses: Array


@cache
def probe_order(count: int) -> np.ndarray:
    """The `count` likeliest pairs of ranks among each half's nearest words, the likeliest first."""
    side = math.isqrt(2 * count)
    pairs = sorted(np.ndindex(side, side), key=lambda pair: (pair[0] + 1) * (pair[1] + 1))
    return np.array(pairs[:count], np.int32)


def signatures_of(codes: np.ndarray) -> np.ndarray:
    return (codes[:, 0] & np.uint64(0xFFFFFFFF)) | (codes[:, 1] << np.uint64(32))


class Voting(Kernels, Primitives):
    """A `vocabulary` is the invariant halves' words, and then each flipped one and its inverse."""

    cuda = "gpucomp.backends.local.cuda:CudaVoting"
    source = "voting"
    most_at_once = 1 << 11  # Features. A key has room for the hits of 2¹⁷, in 512 queries.

    def nearest(self, halves: np.ndarray, words: np.ndarray, k: int) -> Array:
        """On the backend, the (n, k) keys of each uint64's nearest `words`, the nearest first."""
        keys = self.xp.empty((len(halves), k), np.int32)
        halves, words = (self.backend.upload(np.array(array)) for array in (halves, words))
        self.run("nearest_words", halves, words, np.int32(len(words)), np.int32(k), keys)
        return keys

    def _words(self, codes: np.ndarray, vocabulary: np.ndarray, k: int) -> list[Array]:
        halves = zip(codes.T, np.split(vocabulary, [INVARIANT_WORDS]), strict=True)
        return [self.nearest(half, words, k) & INDEX for half, words in halves]

    def postings(
        self, batch: FeatureBatch, items: np.ndarray, vocabulary: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The word, signature, tag and pose of each feature of some pictures, which are `items`."""
        xp, download = self.xp, self.backend.download
        invariant, flipped = self._words(batch.codes, vocabulary, 1)
        words, mirrored = np.divmod(download((invariant * (2 * FLIPPED_WORDS) + flipped)[:, 0]), 2)
        x, y, scales, angles, _ = batch.points(self.backend).T
        fields = (x / CELL, 6), (y / CELL, 6), (xp.clip(4 * scales + 4, 0, 31), 5)
        poses = (angles * np.float32(256 / math.tau) + 0.5).astype(np.int32) >> 3
        for values, width in fields[::-1]:
            poses = poses << width | values.astype(np.int32) & ((1 << width) - 1)
        poses = download(poses)
        tags = np.repeat(items, batch.counts) << ITEM_SHIFT | mirrored << 6 | poses >> 16
        signatures = signatures_of(batch.codes) ^ mirrored.astype(np.uint64) * FLIPPED_BITS
        return words, signatures, tags.astype(np.uint32), poses.astype(np.uint16)

    def resident(self, postings: Postings) -> Postings:
        """`postings` as `vote` takes them."""
        from gpucomp.backends.jit import read_only

        return Postings(*map(read_only, postings))

    def vote(
        self,
        postings: Postings,
        vocabulary: np.ndarray,
        queries: FeatureBatch,
        owners: np.ndarray | int,
        excluded: np.ndarray,
        effort: Effort,
        k: int,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The query, the item and the score of each query's k best items, by query and by score.

        Args:
            owners: An int64 for each item, or the number of items if each is its own owner.
                Query q passes over the items of `excluded[q]`.
        """
        xp, upload, download = self.xp, self.backend.upload, self.backend.download
        order, starts = probe_order(effort.words), np.append(0, queries.counts.cumsum())
        # Only a word that thousands of copies share is cut short, which keeps their cost linear.
        longest = max(1500, 32 * len(postings.tags) // WORDS)
        count, owners = (
            (owners, np.empty(0, int)) if isinstance(owners, int) else (len(owners), owners)
        )
        limits = count, len(order), order.max() + 1, effort.postings, longest, len(owners)
        shared = upload(owners), upload(order), upload(_WEIGHTS), upload(np.array(limits, np.int64))
        points, found = queries.points(self.backend), []
        for span in chunks(np.maximum(queries.counts, 1 << 8), self.at_once()):
            rows = slice(starts[span.start], starts[span.stop])
            asking = np.repeat(np.arange(span.stop - span.start), queries.counts[span])
            is_whole = np.diff(asking, prepend=-1)
            asked = np.column_stack([asking, excluded[span][asking], is_whole > 0]).astype(np.int64)
            codes, shape = queries.codes[rows], (len(asked), MAX_HITS)
            keys, poses = xp.empty(shape, np.int64), xp.empty(shape, np.int32)
            weights, words = xp.empty(shape, np.float32), self._words(codes, vocabulary, limits[2])
            signatures, hits = upload(signatures_of(codes)), (keys, poses, weights)
            self.run("find_hits", upload(asked), signatures, *words, *postings, *shared, *hits)
            keys = xp.sort(keys[keys >= 0])
            pairs = keys >> (SLOT_BITS + DISTANCE_BITS)
            edges = xp.concatenate([xp.full(1, -1), pairs, xp.full(1, -1)])
            edges = xp.flatnonzero(edges[1:] != edges[:-1])
            groups = xp.stack([edges[:-1], edges[1:]], axis=1)
            scores = xp.empty(len(groups), np.float32)
            self.run("score_items", groups, keys, poses, weights, points[rows], scores)
            pairs = pairs[groups[:, 0]]
            # A positive float sorts as its bits do. Ties go to the lower item.
            ranks = (pairs // MAX_ITEMS << 31) + (
                0x7FFFFFFF - scores.view(np.int32).astype(np.int64)
            )
            ranks = xp.sort(ranks << SLOT_BITS | xp.arange(len(ranks)))
            whose = ranks >> (31 + SLOT_BITS)
            best = ranks[xp.arange(len(ranks)) - xp.searchsorted(whose, whose) < k]
            best &= (1 << SLOT_BITS) - 1
            query, item = np.divmod(download(pairs[best]), MAX_ITEMS)
            found.append((span.start + query, item, download(scores[best])))
        query, item, score = map(np.concatenate, zip(*found, strict=True))
        return query, item, score

    def probe(self) -> list[Array]:
        rng = np.random.default_rng(0)
        vocabulary = rng.integers(0, 1 << 64, INVARIANT_WORDS + 2 * FLIPPED_WORDS, np.uint64)
        codes = rng.integers(0, 1 << 64, (30, 2), np.uint64)[np.arange(45) % 30]
        places = rng.integers(0, 1 << 16, (30, 3), np.uint16)[np.arange(45) % 30] & 0xFF3F
        batch = FeatureBatch(codes, places, np.array([9, 15, 21]), np.full((3, 2), 200))
        words, *columns = self.postings(batch, np.arange(3), vocabulary)
        order = np.argsort(words, kind="stable")
        starts = np.searchsorted(words[order], np.arange(WORDS + 1))
        postings = self.resident(Postings(starts, *(column[order] for column in columns)))
        asked = batch, np.arange(3), np.array([0, -1, -1]), Effort(5, 50), 2
        return [words, columns[0], *self.vote(postings, vocabulary, *asked)]
