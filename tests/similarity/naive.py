"""Slow twins of the context coder, one sample at a time."""

import math
from collections import Counter

import numpy as np

RING = [(0, -1), (-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1)]


def at(plane, y, x):
    return plane[min(max(y, 0), len(plane) - 1)][min(max(x, 0), len(plane[0]) - 1)]


def luma(plane):
    return [[(77 * r + 150 * g + 29 * b + 128) // 256 for r, g, b in row] for row in plane]


def halved(plane):
    return [
        [
            (sum(at(plane, y + j, x + i) for j in (0, 1) for i in (0, 1)) + 2) // 4
            for x in range(0, len(plane[0]), 2)
        ]
        for y in range(0, len(plane), 2)
    ]


def thumbnail(image):
    def box(n, extent):
        return slice(n * extent // 64, max(n * extent // 64 + 1, (n + 1) * extent // 64))

    def mean(part):
        return (part.sum(axis=(0, 1)) / part[..., 0].size + 0.5).astype(int).tolist()

    height, width, _ = image.shape
    return [[mean(image[box(y, height), box(x, width)]) for x in range(64)] for y in range(64)]


def samples(plane):
    for y, row in enumerate(plane):
        for x, own in enumerate(row):
            yield y, x, own, [at(plane, y + j, x + i) for j, i in RING]


def level(value, cuts):
    return sum(abs(value) >= cut for cut in cuts) * (-1 if value < 0 else 1)


def arc(bits):
    return bits if sum(bits[n] != bits[n - 1] for n in range(8)) <= 2 else None


def image_events(image):
    """For each table, the (context, symbol) of every sample, as tuples with no numbering."""
    image = np.dstack([image] * 3) if image.ndim == 2 else image
    full, small = luma(image.tolist()), thumbnail(image)
    events = [[] for _ in range(10)]
    for _, _, own, ring in samples(full):
        events[0].append(tuple(v > own for v in ring))
    for _, _, own, ring in samples(halved(full)):
        bits = tuple(v > own for v in ring)
        contrast = level(max(ring) - min(ring), (4, 12, 36))
        events[1].append(bits)
        events[2].append(tuple(level(v - own, (2, 8)) for v in ring[::2]))
        events[3].append((own // 32, contrast, arc(bits) and sum(bits)))
    for y, x, own, ring in samples(luma(small)):
        slopes = tuple(level(abs(ring[n + 4] - ring[n]), (4, 8, 16, 32, 64)) for n in (0, 2))
        r, g, b = small[y][x]
        tints = tuple(level(v // 2, (3, 9, 20, 40)) for v in (r - b, 2 * g - r - b))
        events[4].append((own // 32, slopes))
        events[5].append((y // 8, slopes))
        events[6].append((y // 4, own // 16))
        events[7].append("neutral" if tints == (0, 0) else (own // 64, tints))
    for y, x, own, ring in samples(halved(luma(small))):
        dx, dy = ring[4] - ring[0], ring[6] - ring[2]
        strength = abs(dx) + abs(dy)
        edge = strength >= 8 and (strength >= 32, dx < 0, dy < 0, abs(dx) < abs(dy))
        contrast = level(max(ring) - min(ring), (4, 12, 36))
        events[8].append((contrast, arc(tuple(v > own + 2 for v in ring))))
        events[9].append((y // 4, x * 3 // 32, edge))
    return events


def byte_events(data):
    def hashed(run):
        return int.from_bytes(run, "big") * 0x9E3779B1 % 2**32 >> 20

    runs = [[hashed(data[i : i + n]) for i in range(len(data) - n + 1)] for n in (2, 3, 4)]
    return [list(data), *runs]


def bits_per_sample(events, learnt_from, size, smoothing):
    """What `events` cost, one at a time, under the model learnt from other events."""
    counts, seen = Counter(learnt_from), len(learnt_from)
    chances = ((counts[e] / seen + smoothing) / (1 + size * smoothing) for e in events)
    return sum(-math.log2(chance) for chance in chances) / len(events)


def distance(a, b, tables, weights, smoothing):
    total = 0
    for mine, theirs, table, weight in zip(a, b, tables, weights, strict=True):
        for one, other in ((mine, theirs), (theirs, mine)):
            foreign = bits_per_sample(one, other, table.size, smoothing)
            total += weight * (foreign - bits_per_sample(one, one, table.size, smoothing))
    return total
