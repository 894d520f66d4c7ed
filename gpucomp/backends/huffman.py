"""The DC coefficient, or mean, of each block of a baseline JPEG, found by skipping the AC ones.

A library decodes every coefficient even for a picture of an eighth the size. Here one look-up skips
all the coefficients that twelve bits hold, which is about three times as fast.

An entry of a table has the bits to skip in its low six bits, `END` if the block ends there, and in
its high byte the coefficients that it passes, or for a mean the bits of its value.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpucomp.backends.jit import Scalar, inline, kernel
from gpucomp.backends.simd import load, store

PEEK, LONGEST = 12, 16
BITS, END = 63, 64
#: The entry for a code of more than `PEEK` bits.
LONG = 64 << 8
#: Room after a scan, into which a damaged block may run before it is noticed.
_SLACK = 512
_COMPONENTS = 3


@intrinsic
def _word(typer: Any, octets: Any, index: Any) -> Any:
    """The big-endian uint64 that starts at `octets[index]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(octets)(context, builder, args[0])
        if context.enable_boundscheck:
            for end in (args[1], builder.add(args[1], args[1].type(7))):
                cgutils.do_boundscheck(context, builder, end, array.nitems)
        address = builder.bitcast(builder.gep(array.data, [args[1]]), ir.IntType(64).as_pointer())
        return builder.bswap(builder.load(address, align=1))

    return types.uint64(octets, types.int64), generate


@kernel
def unstuffed(data: np.ndarray) -> tuple[np.ndarray, int]:
    """The scan that starts `data`, less its stuffing and restart markers, and its length.

    The length is −1 unless the scan ends with the end of the image.
    """
    scan = np.empty(len(data) + _SLACK, np.uint8)
    at = size = 0
    ones, highs = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
    while at + 1 < len(data):
        if at + 8 <= len(data) and not (~_word(data, at) - ones) & _word(data, at) & highs:
            store(scan, size, load(data, at, 8))  # No byte of these is 0xFF.
            at, size = at + 8, size + 8
            continue
        while at + 2 < len(data) and data[at] != 0xFF:
            scan[size] = data[at]
            at, size = at + 1, size + 1
        if data[at] == 0xFF and data[at + 1] == 0:
            scan[size] = 0xFF
            size += 1
        elif data[at] != 0xFF or not 0xD0 <= data[at + 1] <= 0xD7:
            return scan, size if data[at] == 0xFF and data[at + 1] == 0xD9 else -1
        at += 2
    return scan, -1


@inline
def _advanced(scan: np.ndarray, left: Scalar, held: Scalar, at: Scalar, used: Scalar) -> Scalar:
    """Refill what is `left` of a window of `held` bits to 56 or more, from byte `at` on."""
    held -= used
    return left | _word(scan, at) >> np.uint64(held), held | 56, at + ((63 - held) >> 3)


@kernel
def block_means(
    scan: np.ndarray,
    size: int,
    layout: np.ndarray,
    restart: int,
    single: np.ndarray,
    several: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Fill `out`, of (units, blocks a unit), with the blocks' means. False if it is damaged.

    Args:
        layout: For each block of a unit, its component, its two tables, and its mean's step.
        restart: The units after which the means start again from 0, on a new byte.
        single, several: By table, the entry for the next `LONGEST` bits, and for the next `PEEK`.
    """
    last, fresh = np.zeros(_COMPONENTS, np.int64), 0
    for block in range(len(layout)):
        if layout[block, 0] >= _COMPONENTS or max(layout[block, 1], layout[block, 2]) >= len(
            single
        ):
            return False
    window, held, at = _advanced(scan, np.uint64(0), 0, 0, 0)
    for unit in range(len(out)):
        if unit == fresh:
            window, held, at = _advanced(scan, window << np.uint64(held & 7), held, at, held & 7)
            fresh += restart
            last[0] = last[1] = last[2] = 0
        for block in range(len(layout)):
            component, rest = np.uint64(layout[block, 0]), np.uint64(layout[block, 2])
            entry = np.int64(several[layout[block, 1], window >> np.uint64(64 - PEEK)])
            if entry == LONG:
                entry = np.int64(single[layout[block, 1], window >> np.uint64(64 - LONGEST)])
            if not entry or at > size + 8:
                return False
            width = entry >> 8
            value = np.int64(window >> np.uint64(64 - (entry & BITS))) & ((1 << width) - 1)
            mean = last[component] + value + (2 * value < 1 << width) * (1 - (1 << width))
            last[component] = mean
            out[unit, block] = min(max((mean * layout[block, 3] + 1028) >> 3, 0), 255)
            passed: Scalar = 1
            while True:
                left = window << np.uint64(entry & BITS)
                window, held, at = _advanced(scan, left, held, at, entry & BITS)
                if entry & END or passed >= 64:
                    break
                entry = np.int64(several[rest, left >> np.uint64(64 - PEEK)])  # Needs no refill.
                if passed + (entry >> 8) >= 64:  # A long code, or the block may be full.
                    entry = np.int64(single[rest, window >> np.uint64(64 - LONGEST)])
                    if not entry:
                        return False
                passed += entry >> 8
    return at - (held >> 3) == size
