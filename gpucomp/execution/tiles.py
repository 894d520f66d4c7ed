"""Cutting work into tiles."""


def spans(count: int, size: int) -> list[slice]:
    """`range(count)` in consecutive slices of `size`; the last may be shorter.

    >>> spans(5, 2)
    [slice(0, 2, None), slice(2, 4, None), slice(4, 5, None)]
    """
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def fitting(memory: float, bytes_each: float, most: int) -> int:
    """How many things of `bytes_each` fit in `memory`: at least one, and at most `most`."""
    return max(1, min(most, int(memory // max(bytes_each, 1))))


def even_size(count: int, most: int) -> int:
    """The size that cuts `count` into the fewest tiles of at most `most`, as alike as can be.

    >>> even_size(10, 8)
    5
    """
    tiles = -(-count // most)
    return -(-count // tiles)
