"""The kernels of `Fitting` in Numba.

`codes` are by half and then by feature. A job's `keys` are those of our nearest feature to each of
theirs. A row of `matches` is our x and y, theirs, their scale, its support, and the ratio of the
scales in octaves and the turn in radians.
"""

import math

import numpy as np

from gpucomp.backends.jit import Scalar, helper, inline, kernel
from gpucomp.backends.local.fitting import (
    DRIFT,
    INLIERS,
    MAX_DISTANCE,
    MAX_GUIDED_DISTANCE,
    MAX_OCTAVES,
    MAX_TURN,
    MIN_INLIERS,
    PRIOR,
    PROPOSAL_SLACK,
    PROPOSALS,
    REFINED,
    SLACK,
    SLACK_BY_SCALE,
    SUPPORT,
    SURE,
    TENTATIVE,
    WORTHLESS,
)
from gpucomp.backends.local.layout import INDEX, NO_KEY, SHIFT
from gpucomp.backends.simd import bits, convert, load, popcount, splat, store

_RUN, _NIBBLES = 32, 32
_BANDS, _BAND_PIXELS = 128, 4
_f = np.float32


@kernel
def match_codes(pairs: np.ndarray, codes: np.ndarray, length: int, keys: np.ndarray) -> None:
    """A row of `pairs` is a job and then its mirrored twin.

    For a run of their features, a table holds the distances from each value of each four bits. So
    one of our codes takes 32 additions for the whole run, which is twice as fast as counting bits.
    """
    table = np.empty(_NIBBLES * 16 * _RUN, np.uint8)
    nibbles, least = np.empty(_NIBBLES * _RUN, np.uint8), np.empty(2 * _RUN, np.uint16)
    for n in range(len(pairs)):
        ours, count, theirs, their_count = pairs[n, 0], pairs[n, 1], pairs[n, 2], pairs[n, 3]
        rows = np.empty(count * _NIBBLES, np.uint16)
        for i in range(count):
            for at in range(_NIBBLES):
                value = np.int64(codes[at >> 4, ours + i]) >> 4 * (at & 15) & 15
                rows[i * _NIBBLES + at] = (16 * at + value) * _RUN
        for first in range(0, their_count, _RUN):
            width = min(_RUN, their_count - first)
            for j in range(width):
                keys[pairs[n, 5] + first + j] = keys[pairs[n, 11] + first + j] = NO_KEY
                for at in range(_NIBBLES):
                    value = np.int64(codes[at >> 4, theirs + first + j]) >> 4 * (at & 15) & 15
                    nibbles[at * _RUN + j] = value
            for row in range(_NIBBLES * 16):
                differ = load(nibbles, (row >> 4) * _RUN, _RUN) ^ (row & 15)
                twos = differ - (differ >> 1 & 5)
                store(table, row * _RUN, (twos & 3) + (twos >> 2))
            for start in range(1, count, 256):  # An index of 8 bits leaves a key in 16.
                plain = mirrored = splat(np.uint16(0xFFFF), _RUN)
                for i in range(start, min(start + 256, count)):
                    invariant = flipped = splat(np.uint8(0), _RUN)
                    for at in range(_NIBBLES // 2):
                        place = np.uint64(i * _NIBBLES + at)
                        invariant += load(table, rows[place], _RUN)
                        flipped += load(table, rows[place + np.uint64(_NIBBLES // 2)], _RUN)
                    plain = min(plain, convert(invariant + flipped, np.uint16) << 8 | (i - start))
                    turned = convert(invariant + 64 - flipped, np.uint16)
                    mirrored = min(mirrored, turned << 8 | (i - start))
                store(least, 0, plain)
                store(least, _RUN, mirrored)
                for view in range(2):
                    for j in range(width):
                        slot, key = pairs[n, 5 + 6 * view] + first + j, least[view * _RUN + j]
                        keys[slot] = min(keys[slot], (key >> 8 << SHIFT) + start + (key & 255))


@inline
def _strays(radians: Scalar) -> Scalar:
    return abs(radians - _f(math.tau) * np.rint(radians * _f(1 / math.tau))) >= _f(MAX_TURN)


@inline
def _zoom(model: np.ndarray) -> Scalar:
    return math.sqrt(max(model[0] * model[4] - model[1] * model[3], 1e-9))


@inline
def _band(x: Scalar) -> Scalar:
    """The first and the last band take all that lies beyond them, and the first a NaN too."""
    return np.int64(min(x * _f(1 / _BAND_PIXELS), _f(_BANDS - 1))) if x > 0 else 0


@kernel
def match_guided(
    jobs: np.ndarray, points: np.ndarray, codes: np.ndarray, length: int, models: np.ndarray,
    keys: np.ndarray,
) -> None:  # fmt: skip
    """Only our features that a job's model puts near one of theirs can match it.

    Ours are sorted into bands by where they are expected, so that few need to be looked at.
    """
    for n in range(len(jobs)):
        ours, count, theirs, sign, t = jobs[n, 0], jobs[n, 1], jobs[n, 2], jobs[n, 4], models[n]
        zoom, turn = _zoom(t), math.atan2(t[3] - t[1], t[0] + t[4]) + (sign < 0) * math.pi
        octaves, flip = math.log2(zoom), np.uint64(sign >> 1)
        expected = np.empty((2, count + _RUN), np.float32)
        order, ends = np.empty(count, np.int64), np.empty(_BANDS + 1, np.int64)
        for band in range(_BANDS + 1):
            ends[band] = 0
        for placing in range(2):  # A counting sort, after which a band ends where the next starts.
            for i in range(1, count):
                x, y = sign * points[ours + i, 0], points[ours + i, 1]
                u, v = _f(t[0] * x + t[1] * y + t[2]), _f(t[3] * x + t[4] * y + t[5])
                at = ends[_band(u) + 1 - placing]
                ends[_band(u) + 1 - placing] += 1
                if placing:
                    expected[0, at], expected[1, at], order[at] = u, v, i
            for band in range(0 if placing else _BANDS):
                ends[band + 1] += ends[band]
        for j in range(theirs, theirs + jobs[n, 3]):
            reach = _f(2 * (SLACK * max(1.0, zoom) + SLACK_BY_SCALE * points[j, 4]))
            u, v = points[j, 0], points[j, 1]
            key: Scalar = np.int64(NO_KEY)
            lowest, stop = _band(u - reach), ends[_band(u + reach)]
            for first in range(ends[lowest - 1] if lowest else 0, stop, _RUN):
                across = load(expected, first, _RUN) - u
                down = load(expected, count + _RUN + first, _RUN) - v
                near = bits(across * across + down * down < reach * reach)
                width: Scalar = min(stop - first, _RUN)
                near &= (np.uint64(1) << np.uint64(width)) - np.uint64(1)
                while near:
                    rest = near & (near - np.uint64(1))
                    i, near = order[first + popcount((near ^ rest) - np.uint64(1))], rest
                    agrees = abs(points[j, 2] - _f(points[ours + i, 2] + octaves)) < MAX_OCTAVES
                    agrees &= not _strays(_f(points[j, 3] - sign * points[ours + i, 3] - turn))
                    distance = popcount(codes[0, ours + i] ^ codes[0, j])
                    distance += popcount(codes[1, ours + i] ^ codes[1, j] ^ flip)
                    key = min(key, distance << SHIFT | i if agrees else NO_KEY)
            keys[jobs[n, 5] + j - theirs] = key


@helper
def _propose(matches: np.ndarray, seed: int, model: np.ndarray, weights: np.ndarray) -> int:
    """The similarity transform of one match, and a weight of 1 for those that roughly agree."""
    x0, y0, u0, v0 = matches[seed, 0], matches[seed, 1], matches[seed, 2], matches[seed, 3]
    octaves, turn, count = matches[seed, 6], matches[seed, 7], 0
    a, d = np.exp2(octaves) * np.cos(turn), np.exp2(octaves) * np.sin(turn)
    model[0], model[1], model[2] = a, -d, u0 - a * x0 + d * y0
    model[3], model[4], model[5] = d, a, v0 - d * x0 - a * y0
    for at in range(len(matches)):
        dx, dy = matches[at, 0] - x0, matches[at, 1] - y0
        x, y = a * dx - d * dy, d * dx + a * dy
        across, down = u0 + x - matches[at, 2], v0 + y - matches[at, 3]
        agrees = across * across + down * down < _f(PROPOSAL_SLACK**2) + _f(DRIFT**2) * (
            x * x + y * y
        )
        agrees &= abs(matches[at, 6] - octaves) < _f(MAX_OCTAVES)
        agrees &= not _strays(matches[at, 7] - turn)
        weights[at] = agrees
        count += agrees
    return count


@helper
def _refine(matches: np.ndarray, model: np.ndarray, weights: np.ndarray) -> int:
    """Reweighted least squares over the matches with a weight. Inliers end with one over 0.5."""
    count = 0
    for step in range(4):
        n = x = y = u = v = xx = xy = yy = xu = yu = xv = yv = 0.0
        for at in range(len(matches)):
            w, px, py = np.float64(weights[at]), matches[at, 0], matches[at, 1]
            wx, wy, qx, qy = w * px, w * py, matches[at, 2], matches[at, 3]
            n, x, y, u, v = n + w, x + wx, y + wy, u + w * qx, v + w * qy
            xx, xy, yy = xx + wx * px, xy + wx * py, yy + wy * py
            xu, yu, xv, yv = xu + wx * qx, yu + wy * qx, xv + wx * qy, yv + wy * qy
        if n == 0:
            return 0
        xx, xy, yy = xx - x * x / n + PRIOR, xy - x * y / n, yy - y * y / n + PRIOR
        for row, mean, by_x, by_y in ((0, u / n, xu, yu), (3, v / n, xv, yv)):
            along_x = by_x - x * mean + PRIOR * model[row]
            along_y = by_y - y * mean + PRIOR * model[row + 1]
            model[row] = (yy * along_x - xy * along_y) / (xx * yy - xy * xy)
            model[row + 1] = (xx * along_y - xy * along_x) / (xx * yy - xy * xy)
            model[row + 2] = mean - (model[row] * x + model[row + 1] * y) / n
        count, slack, loose = 0, SLACK * max(1.0, _zoom(model)), max(3 - step, 1)
        for at in range(len(matches)):
            if weights[at]:
                px, py = matches[at, 0], matches[at, 1]
                across = model[0] * px + model[1] * py + model[2] - matches[at, 2]
                down = model[3] * px + model[4] * py + model[5] - matches[at, 3]
                allowed = loose * (slack + SLACK_BY_SCALE * matches[at, 4])
                error = (across * across + down * down) / (allowed * allowed)
                weights[at] = 1 / (1 + error * error)
                count += error < 1
    return count


@helper
def _one_to_one(keys: np.ndarray, partners: np.ndarray, guided: int) -> int:
    """Put keys of their features first in `partners`: all if `guided`, or else the nearest."""
    for i in range(len(partners)):
        partners[i] = NO_KEY
    farthest, found = MAX_GUIDED_DISTANCE if guided else MAX_DISTANCE, 0
    for j in range(1, len(keys)):
        if keys[j] >> SHIFT <= farthest:
            partners[keys[j] & INDEX] = min(partners[keys[j] & INDEX], keys[j] & ~INDEX | j)
    for i in range(1, len(partners)):
        if partners[i] != NO_KEY:
            key, at = partners[i], found
            while not guided and at and partners[at - 1] > key:
                partners[at], at = partners[at - 1], at - 1
            partners[at], found = key, found + 1 if guided else min(found + 1, TENTATIVE)
    return found


@kernel
def find_consensus(
    jobs: np.ndarray, points: np.ndarray, keys: np.ndarray, partners: np.ndarray,
    all_matches: np.ndarray, weights: np.ndarray, models: np.ndarray, guided: int,
) -> None:  # fmt: skip
    """Find each job's model. If `guided`, refine it instead, and put its inliers first."""
    trial, agreeing = np.empty(8, np.float64), np.empty(PROPOSALS, np.int64)
    for n in range(len(jobs)):
        ours, theirs, sign, slot, model = jobs[n, 0], jobs[n, 2], jobs[n, 4], jobs[n, 5], models[n]
        found = _one_to_one(
            keys[slot : slot + jobs[n, 3]], partners[slot : slot + jobs[n, 1]], guided
        )
        matches = all_matches[slot : slot + found]
        for at in range(found):
            j, distance = partners[slot + at] & INDEX, partners[slot + at] >> SHIFT
            i, j = ours + (keys[slot + j] & INDEX), theirs + j
            matches[at, 0], matches[at, 1] = sign * points[i, 0], points[i, 1]
            matches[at, 2], matches[at, 3], matches[at, 4] = (
                points[j, 0],
                points[j, 1],
                points[j, 4],
            )
            matches[at, 5] = min(1.0, (WORTHLESS - distance) / (WORTHLESS - SURE))
            matches[at, 6] = points[j, 2] - points[i, 2]
            matches[at, 7] = points[j, 3] - sign * points[i, 3] - (sign < 0) * math.pi
            weights[at] = 1
        if guided:
            _refine(matches, model, weights)
            count, support = 0, 0.0
            for at in range(found):
                if weights[at] > 0.5:
                    for column in range(6):
                        matches[count, column] = matches[at, column]
                    count, support = count + 1, support + matches[at, 5]
            model[INLIERS], model[SUPPORT] = count, support
            continue
        proposals, most = min(found, PROPOSALS), MIN_INLIERS - 1
        for seed in range(proposals):
            agreeing[seed] = _propose(matches, seed, trial, weights)
        for _ in range(min(REFINED, proposals)):
            best: Scalar = np.int64(0)
            for other in range(proposals):
                best = other if agreeing[other] > agreeing[best] else best
            if agreeing[best] <= most:
                break
            agreeing[best] = 0
            _propose(matches, best, trial, weights)
            count = _refine(matches, trial, weights)
            if count > most:
                model[INLIERS] = most = count
                for at in range(6):
                    model[at] = trial[at]
