"""The affine map that most matches between two pictures' features agree with.

Each match has a scale and an angle, so it proposes a whole similarity transform. The best proposals
are refined by least squares, and the winner by matching again near where it puts each feature
(Philbin and others 2007). Nothing is random. It is written here because nearly all pairs are
strangers, and a library's RANSAC, which sees only places, is slowest on those.

Points are rows of x, y, log2 of the scale, the angle and the scale. A picture's first is passed
over. A map is a row (a, b, c, d, e, f) that takes (x, y) to (ax + by + c, dx + ey + f).
"""

import math

import numpy as np

from gpucomp.backends.codes import INDEX, SHIFT
from gpucomp.backends.jit import Scalar, helper, inline, kernel
from gpucomp.backends.simd import popcount

_FARTHEST, _FARTHEST_GUIDED = 34, 42  # Of 128 bits.
_SURE, _WORTHLESS = 20, 46  # An inlier's support falls from 1 to 0 between these distances.
_STRETCH = 3.0
_MOST_MATCHES, _PROPOSALS, _REFINED = 96, 32, 3
_LEAST = 3
_TURN, _OCTAVES = 0.55, 0.6  # How far a match's angle and scale may stray from the map's.
_DRIFT = 0.3  # How far a match may stray from a proposal, for each pixel between them.
_PRIOR = 25.0  # The weight of the proposal in a fit, in square pixels.


@inline
def _wrapped(angle: Scalar) -> Scalar:
    return abs(angle - math.tau * np.rint(angle / math.tau))


@inline
def _slack(ours: np.ndarray, theirs: np.ndarray, zoom: Scalar) -> Scalar:
    """How far a true match may lie from where a fitted map puts it, in their pixels."""
    return 2.5 * max(1.0, zoom) + 0.35 * theirs[4]


@helper
def _tentative(keys: np.ndarray, count: int, pairs: np.ndarray) -> int:
    """Fill `pairs` with (ours, theirs, distance), the nearest first and one to one."""
    partners = np.zeros(count, np.int64)
    for theirs in range(1, len(keys)):
        ours = keys[theirs] & INDEX
        if partners[ours] == 0 or keys[theirs] < keys[partners[ours]]:
            partners[ours] = theirs
    found = 0
    for ours in range(1, count):
        distance = keys[partners[ours]] >> SHIFT
        if partners[ours] and distance <= _FARTHEST:
            at = found
            while at and pairs[at - 1, 2] > distance:
                for column in range(3):
                    pairs[at, column] = pairs[at - 1, column]
                at -= 1
            pairs[at, 0], pairs[at, 1], pairs[at, 2] = ours, partners[ours], distance
            found = min(found + 1, _MOST_MATCHES)
    return found


@helper
def _propose(
    ours: np.ndarray, theirs: np.ndarray, pairs: np.ndarray, seed: int, transform: np.ndarray,
    agree: np.ndarray,
) -> int:  # fmt: skip
    """The similarity `transform` of one match, and the matches that roughly `agree` with it."""
    p, q = ours[pairs[seed, 0]], theirs[pairs[seed, 1]]
    octaves, turn, zoom = q[2] - p[2], q[3] - p[3], q[4] / p[4]
    a, d = zoom * math.cos(turn), zoom * math.sin(turn)
    transform[0], transform[1], transform[2] = a, -d, q[0] - a * p[0] + d * p[1]
    transform[3], transform[4], transform[5] = d, a, q[1] - d * p[0] - a * p[1]
    count = 0
    for at in range(len(pairs)):
        i, j = pairs[at, 0], pairs[at, 1]
        dx, dy = ours[i, 0] - p[0], ours[i, 1] - p[1]
        x, y = a * dx - d * dy, d * dx + a * dy
        miss = (q[0] + x - theirs[j, 0]) ** 2 + (q[1] + y - theirs[j, 1]) ** 2
        agree[at] = (
            (miss < 16 + _DRIFT**2 * (x * x + y * y))
            & (abs(theirs[j, 2] - ours[i, 2] - octaves) < _OCTAVES)
            & (_wrapped(theirs[j, 3] - ours[i, 3] - turn) < _TURN)
        )
        count += agree[at]
    return count


@helper
def _fit(
    ours: np.ndarray, theirs: np.ndarray, pairs: np.ndarray, weights: np.ndarray,
    transform: np.ndarray,
) -> None:  # fmt: skip
    """Weighted least squares. Where the points leave it open, `transform` stays as it is."""
    n = x = y = u = v = xx = xy = yy = xu = yu = xv = yv = 0.0
    for at in range(len(pairs)):
        w, i, j = np.float64(weights[at]), pairs[at, 0], pairs[at, 1]
        px, py, qx, qy = w * ours[i, 0], w * ours[i, 1], theirs[j, 0], theirs[j, 1]
        n, x, y, u, v = n + w, x + px, y + py, u + w * qx, v + w * qy
        xx, xy, yy = xx + px * ours[i, 0], xy + px * ours[i, 1], yy + py * ours[i, 1]
        xu, yu, xv, yv = xu + px * qx, yu + py * qx, xv + px * qy, yv + py * qy
    if n == 0:
        return
    xx, xy, yy = xx - x * x / n + _PRIOR, xy - x * y / n, yy - y * y / n + _PRIOR
    for row, mean, by_x, by_y in ((0, u / n, xu, yu), (3, v / n, xv, yv)):
        along_x = by_x - x * mean + _PRIOR * transform[row]
        along_y = by_y - y * mean + _PRIOR * transform[row + 1]
        transform[row] = (yy * along_x - xy * along_y) / (xx * yy - xy * xy)
        transform[row + 1] = (xx * along_y - xy * along_x) / (xx * yy - xy * xy)
        transform[row + 2] = mean - (transform[row] * x + transform[row + 1] * y) / n


@inline
def _zoom(transform: np.ndarray) -> Scalar:
    return math.sqrt(max(transform[0] * transform[4] - transform[1] * transform[3], 1e-9))


@inline
def _miss(p: np.ndarray, q: np.ndarray, t: np.ndarray) -> Scalar:
    """The squared distance from q to where `t` puts p."""
    across, down = t[0] * p[0] + t[1] * p[1] + t[2], t[3] * p[0] + t[4] * p[1] + t[5]
    return (across - q[0]) ** 2 + (down - q[1]) ** 2


@helper
def _refine(
    ours: np.ndarray, theirs: np.ndarray, pairs: np.ndarray, weights: np.ndarray,
    transform: np.ndarray,
) -> int:  # fmt: skip
    """Reweighted least squares over the pairs that have a weight. Inliers end with one over 0.5."""
    count = 0
    for loose in (3.0, 2.0, 1.0, 1.0):
        _fit(ours, theirs, pairs, weights, transform)
        count, zoom = 0, _zoom(transform)
        for at in range(len(pairs)):
            if weights[at]:
                p, q = ours[pairs[at, 0]], theirs[pairs[at, 1]]
                error = _miss(p, q, transform) / (loose * _slack(p, q, zoom)) ** 2
                weights[at] = 1 / (1 + error * error)
                count += error < 1
    return count


@helper
def _guided(
    ours: np.ndarray, theirs: np.ndarray, our_codes: np.ndarray, their_codes: np.ndarray,
    flip: Scalar, transform: np.ndarray, pairs: np.ndarray,
) -> int:  # fmt: skip
    """Fill `pairs` with each of our features' best match near where `transform` puts it."""
    t, zoom, found = transform, _zoom(transform), 0
    turn, octaves = math.atan2(t[3] - t[1], t[0] + t[4]), math.log2(zoom)
    xs, ys, reach = theirs[:, 0].copy(), theirs[:, 1].copy(), theirs[:, 4].copy()
    for j in range(len(theirs)):
        reach[j] = (2 * _slack(ours[0], theirs[j], zoom)) ** 2
    near = np.zeros(-(-len(theirs) // 8) * 8, np.uint8)
    near_by_eight = near.view(np.uint64)
    reach[0] = -1
    for i in range(1, len(ours)):
        x = np.float32(t[0] * ours[i, 0] + t[1] * ours[i, 1] + t[2])
        y = np.float32(t[3] * ours[i, 0] + t[4] * ours[i, 1] + t[5])
        for j in range(len(xs)):
            near[j] = (xs[j] - x) * (xs[j] - x) + (ys[j] - y) * (ys[j] - y) < reach[j]
        least, partner = _FARTHEST_GUIDED + 1, 0
        for run in range(len(near_by_eight)):
            if not near_by_eight[run]:
                continue
            for j in range(8 * run, 8 * run + 8):
                if near[j] and abs(theirs[j, 2] - ours[i, 2] - octaves) < _OCTAVES:
                    distance = popcount(our_codes[i, 0] ^ their_codes[j, 0])
                    distance += popcount(our_codes[i, 1] ^ their_codes[j, 1] ^ flip)
                    if distance < least and _wrapped(theirs[j, 3] - ours[i, 3] - turn) < _TURN:
                        least, partner = distance, j
        if partner:
            pairs[found, 0], pairs[found, 1], pairs[found, 2] = i, partner, least
            reach[partner] = -1
            found += 1
    return found


@helper
def _consensus(
    ours: np.ndarray, theirs: np.ndarray, our_codes: np.ndarray, their_codes: np.ndarray,
    keys: np.ndarray, flip: Scalar, best: np.ndarray, pairs: np.ndarray,
) -> int:  # fmt: skip
    """Put the map in `best`, and its inliers in `pairs`, and count them."""
    matches = pairs[: _tentative(keys, len(ours), pairs)]
    weights = np.empty(len(pairs), np.float32)
    trial = np.zeros(6)
    support = np.zeros(min(len(matches), _PROPOSALS), np.int64)
    for seed in range(len(support)):
        support[seed] = _propose(ours, theirs, matches, seed, trial, weights)
    most = _LEAST - 1
    for _ in range(min(_REFINED, len(support))):
        seed = 0
        for other in range(len(support)):
            seed = other if support[other] > support[seed] else seed
        if support[seed] <= most:
            break
        support[seed] = 0
        _propose(ours, theirs, matches, seed, trial, weights)
        count = _refine(ours, theirs, matches, weights, trial)
        if count > most:
            most = count
            for at in range(6):
                best[at] = trial[at]
    if most < _LEAST:
        return 0
    for _ in range(3):
        matches = pairs[: _guided(ours, theirs, our_codes, their_codes, flip, best, pairs)]
        for at in range(len(matches)):
            weights[at] = 1
        count = _refine(ours, theirs, matches, weights, best)
        if count <= most or count > len(ours) // 2:
            break
        most = count
    count = 0
    for at in range(len(matches)):
        if weights[at] > 0.5:
            for column in range(3):
                pairs[count, column] = pairs[at, column]
            count += 1
    a, b, d, e = best[0], best[1], best[3], best[4]
    # For stretches s and t, the sum of squares over the determinant is s / t + t / s.
    plausible = a * a + b * b + d * d + e * e < (a * e - b * d) * (_STRETCH + 1 / _STRETCH)
    return count if plausible and count >= _LEAST else 0


@kernel
def fit(
    views: np.ndarray, our_codes: np.ndarray, points: np.ndarray, codes: np.ndarray,
    starts: np.ndarray, keys: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
    """Fit our picture, as it is and mirrored, to each of several others.

    Args:
        views: Our points, and those of our mirror image.
        points, codes: The others' features, one picture after another from each of `starts`.
        keys: From `Codes.match`.

    Returns:
        By other picture and by view: the map, its support, and the number of its inliers. Then
        by view and from each of `starts`, the inliers as pairs of our feature and theirs.
    """
    others = len(starts) - 1
    maps, supports = np.zeros((others, 2, 6)), np.zeros((others, 2))
    counts, inliers = np.zeros((others, 2), np.int64), np.empty((2, len(points), 2), np.int64)
    pairs = np.empty((len(our_codes), 3), np.int64)
    for other in range(others):
        start, stop = starts[other], starts[other + 1]
        for view in range(2):
            flip, best = np.uint64(-view), maps[other, view]
            theirs, their_codes, nearest = (
                points[start:stop],
                codes[start:stop],
                keys[view, start:stop],
            )
            count = _consensus(
                views[view], theirs, our_codes, their_codes, nearest, flip, best, pairs
            )
            counts[other, view] = count
            for at in range(count):
                inliers[view, start + at, 0], inliers[view, start + at, 1] = (
                    pairs[at, 0],
                    pairs[at, 1],
                )
                supports[other, view] += min(
                    1.0, (_WORTHLESS - pairs[at, 2]) / (_WORTHLESS - _SURE)
                )
    return maps, supports, counts, inliers
