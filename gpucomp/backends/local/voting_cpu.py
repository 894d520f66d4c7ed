"""The kernels of `Voting` in Numba."""

import math

import numpy as np

from gpucomp.backends.jit import kernel
from gpucomp.backends.local.layout import NO_KEY, SHIFT
from gpucomp.backends.local.voting import (
    CELL,
    DISTANCE_BITS,
    DRIFT,
    FLIPPED_BITS,
    FLIPPED_WORDS,
    ITEM_SHIFT,
    MAX_DISTANCE,
    MAX_HITS,
    MAX_ITEMS,
    MAX_OCTAVES,
    MAX_TURN,
    PERIOD,
    SEEDS,
    SLACK,
    SLOT_BITS,
)
from gpucomp.backends.simd import popcount, prefetch

_FLIPPED = np.uint64(FLIPPED_BITS)
_f = np.float32


@kernel
def nearest_words(
    halves: np.ndarray, words: np.ndarray, count: int, k: int, out: np.ndarray
) -> None:
    keys = np.empty(count, np.int32)
    for row in range(len(halves)):
        half = halves[row]
        for word in range(count):
            keys[word] = (popcount(half ^ words[word]) << SHIFT) | word
        floor = np.int32(0)
        for place in range(k):
            # Keys below the floor wrap round to the top, so no lane needs a test.
            least = np.uint32(NO_KEY)
            for word in range(count):
                least = min(least, np.uint32(keys[word] - floor))
            out[row, place] = least + floor
            floor = np.int32(out[row, place] + 1)


@kernel
def find_hits(
    asked: np.ndarray, ours: np.ndarray, invariant: np.ndarray, flipped: np.ndarray,
    starts: np.ndarray, signatures: np.ndarray, tags: np.ndarray, poses: np.ndarray,
    owners: np.ndarray, order: np.ndarray, weight_of: np.ndarray, limits: np.ndarray,
    keys: np.ndarray, hit_poses: np.ndarray, weights: np.ndarray,
) -> None:  # fmt: skip
    """Fill a row of `keys`, `hit_poses` and `weights` for each feature. A spare key is −1."""
    items, enough, longest = limits[0], limits[3], limits[4]
    lists, near = np.empty((len(order), 3), np.int64), np.empty((2, enough + longest), np.int64)
    counts = np.empty((2, MAX_HITS + 1), np.int64)  # Of each distance; and then each hit's item.
    for n in range(len(asked)):
        # Each step has a loop of its own, so that its loads wait for memory side by side.
        visited = seen = found = 0
        while visited < len(order) and seen < enough:
            second = flipped[n, order[visited, 1]]
            word = invariant[n, order[visited, 0]] * FLIPPED_WORDS + (second >> 1)
            size = min(starts[word + 1] - starts[word], longest)
            lists[visited, 0], lists[visited, 1], lists[visited, 2] = starts[word], size, second & 1
            visited, seen = visited + 1, seen + size
            prefetch(signatures, starts[word])
            prefetch(signatures, starts[word] + 8)
        for visit in range(visited):
            start, mirrored = lists[visit, 0], lists[visit, 2]
            signature = ours[n] ^ _FLIPPED if mirrored else ours[n]
            for at in range(start, start + lists[visit, 1]):
                distance = popcount(signatures[np.uint64(at)] ^ signature)
                near[0, np.uint64(found)] = at << 8 | mirrored << 7 | distance
                found += distance <= MAX_DISTANCE
        # A counting sort by distance.
        for at in range(MAX_DISTANCE + 2):
            counts[0, at] = 0
        for hit in range(found):
            counts[0, (near[0, hit] & 127) + 1] += 1
        for at in range(MAX_DISTANCE):
            counts[0, at + 1] += counts[0, at]
        for hit in range(found):
            place = counts[0, near[0, hit] & 127]
            near[1, place], counts[0, near[0, hit] & 127] = near[0, hit], place + 1
        for hit in range(min(found, MAX_HITS)):
            prefetch(tags, near[1, hit] >> 8)
            prefetch(poses, near[1, hit] >> 8)
        kept, mass = 0, _f(1)
        for hit in range(found):
            at, distance = near[1, hit] >> 8, near[1, hit] & 127
            counts[1, kept] = item = tags[at] >> ITEM_SHIFT
            if kept == MAX_HITS:
                break
            # A damaged tag may name no item.
            if item < items and (owners[item] if limits[5] else item) != asked[n, 1]:
                pair = asked[n, 0] * MAX_ITEMS + item
                keys[n, kept] = (
                    pair << DISTANCE_BITS | distance
                ) << SLOT_BITS | n * MAX_HITS + kept
                hit_poses[n, kept] = (tags[at] & 127 ^ near[1, hit] >> 1 & 64) << 16 | poses[at]
                weights[n, kept] = weight_of[asked[n, 2], distance]
                kept, mass = kept + 1, mass + weight_of[0, distance]
        # A feature that matches everywhere, or often in one item, says little (Jégou 2009).
        for hit in range(kept):
            burst = 0
            for other in range(kept):
                burst += counts[1, other] == counts[1, hit]
            weights[n, hit] /= np.sqrt(mass * _f(burst))
        for hit in range(kept, MAX_HITS):
            keys[n, hit] = -1


@kernel
def score_items(
    groups: np.ndarray, keys: np.ndarray, poses: np.ndarray, weights: np.ndarray,
    points: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """The score of each run of `keys`, which are one query's hits in one item."""
    hits = np.empty((8, len(keys) + 1), np.float32)
    for group in range(len(groups)):
        count, whole, best = 0, _f(0), _f(0)
        for at in range(groups[group, 0], groups[group, 1]):
            slot = keys[at] & ((1 << SLOT_BITS) - 1)
            n, hit = slot // MAX_HITS, slot % MAX_HITS
            pose, weight = poses[n, hit], weights[n, hit]
            if points[n, 0] == 0:
                whole = max(whole, weight)
                continue
            sign = _f(1 - 2 * (pose >> 22))
            angle = points[n, 3] * _f(1 / math.tau)
            hits[0, count], hits[1, count] = sign * points[n, 0], points[n, 1]
            hits[2, count], hits[3, count] = _f(CELL) * _f(pose & 63), _f(CELL) * _f(pose >> 6 & 63)
            hits[4, count] = _f(pose >> 12 & 31) * _f(0.25) - _f(0.875) - points[n, 2]
            theirs = (_f(pose >> 17 & 31) + _f(0.5)) * _f(1 / 32)
            hits[5, count] = theirs - (angle if sign > 0 else _f(0.5) - angle)
            hits[6, count], hits[7, count] = sign, weight
            count, best = count + 1, max(best, weight)
        for seed in range(min(count, SEEDS) if count > 1 else 0):
            x0, y0, u0, v0 = hits[0, seed], hits[1, seed], hits[2, seed], hits[3, seed]
            octaves, turns, sign, total = hits[4, seed], hits[5, seed], hits[6, seed], _f(0)
            zoom, radians = np.exp2(octaves), turns * _f(math.tau)
            a, d = zoom * np.cos(radians), zoom * np.sin(radians)
            for at in range(count):
                dx, dy, turn = hits[0, at] - x0, hits[1, at] - y0, hits[5, at] - turns
                x, y = a * dx - d * dy, d * dx + a * dy
                across, down = u0 + x - hits[2, at], v0 + y - hits[3, at]
                across -= _f(PERIOD) * np.rint(across * _f(1 / PERIOD))
                down -= _f(PERIOD) * np.rint(down * _f(1 / PERIOD))
                reach = min(_f(SLACK**2) + _f(DRIFT**2) * (x * x + y * y), _f((PERIOD / 4) ** 2))
                agrees = (across * across + down * down < reach) & (hits[6, at] == sign)
                agrees &= abs(turn - np.rint(turn)) < _f(MAX_TURN / math.tau)
                agrees &= abs(hits[4, at] - octaves) < _f(MAX_OCTAVES)
                total += hits[7, at] if agrees else _f(0)
            best = max(best, total)
        out[group] = whole + best
