"""What a job asks of the device. The emulator shows no time, and these counts stand in for it.

Which calls wait is read from the source of CuPy 14.
"""

from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

#: The host must learn something from the device to size or check the result of these.
WAITING = set(
    """argwhere bincount compress delete extract flatnonzero histogram histogram2d histogramdd
    intersect1d nanmax nanmin nonzero place setdiff1d setxor1d trim_zeros union1d unique
    unique_all unique_counts unique_inverse unique_values unravel_index""".split()
)
#: These run nothing on the device.
VIEWS = set(
    """array_split atleast_1d atleast_2d broadcast_arrays broadcast_to expand_dims moveaxis ravel
    reshape result_type split squeeze swapaxes transpose view""".split()
)


@dataclass
class Traffic:
    """Counts since `counted` was entered.

    Attributes:
        launches: Kernels queued, CuPy's own included. Each costs the feeding thread some
            microseconds.
        causes: For each kind of call, how often it made the host wait until the device was idle.
    """

    launches: int = 0
    bytes_up: int = 0
    bytes_down: int = 0
    causes: Counter = field(default_factory=Counter)

    @property
    def waits(self):
        return self.causes.total()


_open = []


@contextmanager
def counted():
    """Count the traffic of a block. Warm the job up first, as a family's first use probes it."""
    _open.append(traffic := Traffic())
    try:
        yield traffic
    finally:
        _open.pop()


def record(*, launches=0, wait=None, bytes_up=0, bytes_down=0):
    for traffic in _open:
        traffic.launches += launches
        traffic.bytes_up += bytes_up
        traffic.bytes_down += bytes_down
        if wait:
            traffic.causes[wait] += 1


def record_call(name, args):
    """A call of CuPy's function or method `name`, whose device arrays are NumPy's in `args`."""
    waits = name in WAITING or (name == "where" and len(args) == 1)
    waits |= name == "repeat" and any(isinstance(counts, np.ndarray) for counts in args[1:])
    record(launches=name not in VIEWS, wait=name if waits else None)


def record_indexing(key, assigning):
    """A boolean mask is counted on the device, and the count is read back."""
    parts = key if isinstance(key, tuple) else (key,)
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    masked = any(array.dtype == bool for array in arrays)
    record(launches=assigning or bool(arrays), wait="boolean mask" if masked else None)
