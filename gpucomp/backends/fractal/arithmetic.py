"""An adaptive binary arithmetic coder for small integers. It is serial, so it runs on the host.

A value v, from 0 to 65,534, is cut into the bit length of v + 1, in unary, and that number's lower
bits. Each of those decisions has its own running probability in each context.
"""

import numpy as np

from gpucomp.backends.jit import helper, kernel

_LONGEST = 15
_DECISIONS = 5 * (_LONGEST + 1)  # A length's own, and four for its lower bits.
_ONE = 1 << 16
_MEMORY = 120  # Decisions that a probability averages over, once it has seen as many.
_WORD = 0xFFFFFFFF
_LOW, _HIGH, _CODE, _AT, _READING = range(5)


@helper
def _decide(state: np.ndarray, data: np.ndarray, odds: np.ndarray, bit: int) -> int:
    """Write `bit`, or read one. `odds` holds the probability of a 1, and how many were seen."""
    low, high = state[_LOW], state[_HIGH]
    middle = low + (high - low) * odds[0] // _ONE
    if state[_READING]:
        bit = 1 if state[_CODE] <= middle else 0
    if bit:
        high = middle
        odds[0] += (_ONE - odds[0]) // (odds[1] + 2)
    else:
        low = middle + 1
        odds[0] -= odds[0] // (odds[1] + 2)
    odds[1] += odds[1] < _MEMORY
    while low >> 24 == high >> 24:
        at = state[_AT]
        if state[_READING]:
            state[_CODE] = (state[_CODE] << 8 & _WORD) | (data[at] if at < len(data) else 0)
        else:
            data[at] = low >> 24
        low, high, state[_AT] = low << 8 & _WORD, (high << 8 & _WORD) | 0xFF, at + 1
    state[_LOW], state[_HIGH] = low, high
    return bit


@kernel
def _code(
    state: np.ndarray, data: np.ndarray, model: np.ndarray, contexts: np.ndarray, values: np.ndarray
) -> None:
    for at in range(len(values)):
        odds, given, length = model[contexts[at]], values[at] + 1, 0
        while length < _LONGEST and _decide(state, data, odds[5 * length], given >> (length + 1)):
            length += 1
        value = 1
        for place in range(length - 1, -1, -1):
            decision = 5 * length + 1 + (value if value < 4 else 0)
            value = 2 * value + _decide(state, data, odds[decision], given >> place & 1)
        values[at] = value - 1


class _Coder:
    def __init__(self, contexts: int, code: int, at: int, reading: bool) -> None:
        self._state = np.array([0, _WORD, code, at, reading], np.int64)
        self._model = np.tile(np.array([_ONE // 2, 0], np.int64), (contexts, _DECISIONS, 1))

    def _run(self, data: np.ndarray, contexts: np.ndarray, values: np.ndarray) -> None:
        _code(self._state, data, self._model, contexts.astype(np.int64).ravel(), values)


class ArithmeticEncoder(_Coder):
    """Codes arrays one after another. `contexts` is how many there are.

    >>> writer = ArithmeticEncoder(1)
    >>> writer.write(np.zeros(3, int), np.array([5, 0, 300]))
    >>> ArithmeticDecoder(1, writer.finish()).read(np.zeros(3, int))
    array([  5,   0, 300])
    """

    def __init__(self, contexts: int) -> None:
        super().__init__(contexts, 0, 0, reading=False)
        self._written = bytearray()

    def write(self, contexts: np.ndarray, values: np.ndarray) -> None:
        # A decision ends 4 bytes at most.
        room = np.empty(values.size * 2 * _LONGEST * 4, np.uint8)
        self._state[_AT] = 0
        self._run(room, contexts, values.astype(np.int64).ravel())
        self._written += room[: self._state[_AT]].data

    def finish(self) -> np.ndarray:
        return np.frombuffer(self._written + int(self._state[_LOW]).to_bytes(4), np.uint8)


class ArithmeticDecoder(_Coder):
    """Reads what an `ArithmeticEncoder` wrote, given the same contexts in the same order."""

    def __init__(self, contexts: int, data: np.ndarray) -> None:
        super().__init__(contexts, int.from_bytes(data[:4].tobytes()), 4, reading=True)
        self._data = data

    def read(self, contexts: np.ndarray) -> np.ndarray:
        values = np.zeros(contexts.size, np.int64)
        self._run(self._data, contexts, values)
        if self.left < 0:
            raise ValueError("the coded data ends too soon")
        return values.reshape(contexts.shape)

    @property
    def left(self) -> int:
        """Bytes not yet read. It is 0 after the last value."""
        return len(self._data) - int(self._state[_AT])
