"""A camera's JPEG at an eighth of its size, from its DC coefficients alone.

Only whole baseline files are read. For any other the answer is None, and libjpeg decodes it.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from gpucomp.io.images import jpeg


def eighth(image: Any, data: bytes) -> Image.Image | None:
    """Nearly Pillow's own eighth of the `image` that it has opened from `data`, with its `info`."""
    if image.format not in ("JPEG", "MPO") or image.mode not in ("L", "RGB"):
        return None
    try:
        is_ycc = image.info.get("adobe_transform", 1) == 1 and image.layer[0][0] != ord("R")
        scan = _scan_of(data, image) if is_ycc else None
    except (LookupError, ValueError):
        return None
    if small := scan and _means(data, image, scan):
        small.info = image.info
    return small or None


class _Scan(NamedTuple):
    """Where the coded data starts, and the arguments of `huffman.block_means` that describe it."""

    start: int
    layout: np.ndarray
    restart: int
    single: np.ndarray
    several: np.ndarray


def _scan_of(data: bytes, image: Any) -> _Scan | None:
    """Every number that the kernel takes from the file's headers is checked here."""
    segments, start = _segments(data)
    header, components = segments[jpeg.SCAN][0], image.layer
    across, down = components[0][1:3]
    # Pillow lists as many components as the frame's headers have room for, whatever they count.
    counted = header[0] == len(components) == len(image.mode)
    in_order = list(header[1:-3:2]) == [layer[0] for layer in components]
    usual = all(layer[1:3] == (1, 1) for layer in components[len(components) > 1 :])
    if not (jpeg.BASELINE in segments and counted and in_order and usual):
        return None
    if not 0 < across * down <= 4 or len(header) != 4 + 2 * len(components):
        return None
    numbers, single, several = _tables(b"".join(segments[jpeg.HUFFMAN_TABLES]))
    steps = [image.quantization[layer[3]][0] for layer in components]
    layout = [
        (component, numbers[choice >> 4], numbers[16 + (choice & 15)], steps[component])
        for component, choice in enumerate(header[2:-3:2])
        for _ in range(1 if component else across * down)
    ]
    restart = int.from_bytes(segments.get(jpeg.RESTART_INTERVAL, [b""])[-1][:2])
    return _Scan(start, np.array(layout), restart, single, several)


def _means(data: bytes, image: Any, scan: _Scan) -> Image.Image | None:
    import cv2

    from gpucomp.backends import huffman

    start, layout, restart, single, several = scan
    _, across, down, _ = image.layer[0]
    width, height = (-(-side // 8) for side in image.size)
    rows, columns = -(-height // down), -(-width // across)
    means = np.empty((rows * columns, len(layout)), np.uint8)
    coded, size = huffman.unstuffed(np.frombuffer(data, np.uint8)[start:])
    if size < 0 or not huffman.block_means(
        coded, size, layout, restart or len(means), single, several, means
    ):
        return None
    luma = np.empty((rows * down, columns * across), np.uint8)
    for block, (row, column) in enumerate(np.ndindex(down, across)):
        luma[row::down, column::across] = means[:, block].reshape(rows, columns)
    if image.mode == "L":
        return Image.fromarray(luma[:height, :width])
    blue, red = (
        chroma.reshape(rows, columns).repeat(down, 0).repeat(across, 1) for chroma in means.T[-2:]
    )
    colour = cv2.cvtColor(cv2.merge([luma, red, blue]), cv2.COLOR_YCrCb2RGB)
    return Image.fromarray(colour[:height, :width])


def _segments(data: bytes) -> tuple[dict[int, list[bytes]], int]:
    """The contents of the segments up to the first scan, by marker, and where that scan starts."""
    found: dict[int, list[bytes]] = {}
    for marker, body, end in jpeg.segments(data):
        found.setdefault(marker, []).append(body)
        if marker == jpeg.SCAN:
            return found, end
    raise ValueError("no scan")


@lru_cache(8)
def _tables(data: bytes) -> tuple[dict[int, int], np.ndarray, np.ndarray]:
    """The row of each Huffman table by its class and number, and the rows' entries."""
    from gpucomp.backends.huffman import END, LONGEST

    tables = {}
    while data:
        lengths = np.repeat(np.arange(1, LONGEST + 1), list(data[1:17]))
        symbols = np.frombuffer(data, np.uint8, len(lengths), 17).astype(int)
        zeros, widths, of_means = symbols >> 4, symbols & 15, data[0] < 16
        if (symbols if of_means else widths).max() > (11 if of_means else 10):
            raise ValueError("not a baseline table")
        rest = np.where((widths == 0) & (zeros < 15), END, (zeros + 1) << 8)
        entries = (lengths + widths + (widths << 8 if of_means else rest)).astype(np.uint16)
        # Canonical codes fill the table in their order, each as far as its length leaves open.
        spread = [
            np.repeat(values, 1 << (LONGEST - lengths))
            for values in (entries, lengths.astype(np.uint8))
        ]
        tables[data[0]] = [np.pad(values, (0, (1 << LONGEST) - len(values))) for values in spread]
        data = data[17 + len(lengths) :]
    single = np.array([entries for entries, _ in tables.values()])
    several = np.array([_joined(own[0], own[1], key < 16) for key, own in tables.items()])
    return {key: row for row, key in enumerate(tables)}, single, several


def _joined(single: np.ndarray, lengths: np.ndarray, only_one: bool) -> np.ndarray:
    """For any `PEEK` bits, the sum of the entries of all the codes that lie within them."""
    from gpucomp.backends.huffman import BITS, END, LONG, LONGEST, PEEK

    bits, sums = np.arange(1 << PEEK) << (LONGEST - PEEK), np.zeros(1 << PEEK, np.int64)
    going = np.arange(1 << PEEK)
    while len(going):
        ahead = (bits[going] << (sums[going] & BITS)) % (1 << LONGEST)
        fits = (lengths[ahead] > 0) & ((sums[going] & BITS) + lengths[ahead] <= PEEK)
        going, ahead = going[fits], ahead[fits]
        sums[going] += single[ahead]
        going = going[:0] if only_one else going[sums[going] & END == 0]
    return np.where(sums, sums, LONG).astype(np.uint16)
