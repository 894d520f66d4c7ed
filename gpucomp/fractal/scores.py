"""The error of every domain on every range, and the domains' scores: equations 3 and 4."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from gpucomp.backends import Array, Backend, is_device_array
from gpucomp.backends.fractal import BLOCKS, Matching, Windows
from gpucomp.backends.fractal.windows import places
from gpucomp.errors import InputError
from gpucomp.execution import Resources, Runtime
from gpucomp.fractal import search
from gpucomp.fractal.pictures import Picture, grey_levels, name_of, pixel_count

#: `error_matrix` refuses a result of more pairs than this, which is 16 GB.
MAX_PAIRS = 4_000_000_000
_SECONDS_A_TERM = 3e-11  # Of one core, for each domain and each pixel of a range.


def error_matrix(
    image: Picture,
    *,
    block: int = 8,
    step: int = 4,
    device: str = "auto",
    threads: int | None = None,
    memory: int | str | None = None,
    client: Any = None,
) -> Array:
    """Er(D, R): the least RMS error with which each domain encodes each range, in grey levels.

    The least is over the 8 isometries, any luminance, and any contrast within ±0.99.

    Args:
        image: A path, a Pillow image, or an array. Colour is reduced to its luma. An array keeps
            its own units, and a CuPy array gives a CuPy result.
        block: The side of a range: 4, 8 or 16. Ranges are the whole blocks of that grid.
        step: Domains are the windows of twice that side at every `step` pixels.
        device, threads, memory, client: As in `gpucomp.Resources`. The result is not counted.

    Returns:
        float32 of (domains, ranges), both in row-major order.

    >>> ramp = np.add.outer(np.arange(16), np.arange(20)).astype(np.uint8)
    >>> error_matrix(ramp).round(3)
    array([[0., 0., 0., 0.],
           [0., 0., 0., 0.]], dtype=float32)
    """

    def job(runtime: Runtime) -> Array:
        domains, ranges = _blocks(image, block, step, runtime.backend)
        shape = len(domains), len(ranges)
        if shape[0] * shape[1] > MAX_PAIRS:
            raise InputError(
                f"{name_of(image)}: its {shape[0]:,} domains × {shape[1]:,} ranges would take "
                f"{4e-9 * shape[0] * shape[1]:.0f} GB; use domain_scores, a crop or a larger step"
            )
        errors = (runtime.backend.xp if is_device_array(image) else np).empty(shape, np.float32)
        search.errors(runtime, domains, ranges, errors)
        return errors

    return _run(job, image, block, step, Resources(device, threads, memory, client))


def domain_scores(
    image: Picture,
    threshold: float,
    *,
    block: int = 8,
    step: int = 4,
    min_contrast: float = 0.0,
    device: str = "auto",
    threads: int | None = None,
    memory: int | str | None = None,
    client: Any = None,
) -> Array:
    """How many ranges each domain encodes with Er ≤ `threshold`. The matrix is never stored.

    Args:
        threshold: An RMS error, in grey levels.
        min_contrast: Ranges whose standard deviation is under this are not counted.
        image, block, step, device, threads, memory, client: As in `error_matrix`.

    Returns:
        An int64 map, whose cell (i, j) is the domain with its top left at (i · step, j · step).

    >>> ramp = np.add.outer(np.arange(16), np.arange(20)).astype(np.uint8)
    >>> domain_scores(ramp, 1.0)
    array([[4, 4]])
    """
    for name, value in ("threshold", threshold), ("min_contrast", min_contrast):
        if not (isinstance(value, Real) and float(value) >= 0):
            raise InputError(f"{name} is in grey levels and must be 0 or more, not {value!r}")

    def job(runtime: Runtime) -> Array:
        xp = runtime.backend.xp
        domains, ranges = _blocks(image, block, step, runtime.backend)
        contrasts = search.contrasts(runtime, ranges)
        counted = contrasts >= min_contrast * (1 - 1e-6)  # Rounding must not drop an exact tie.
        # At zero contrast any domain encodes a range to within the range's standard deviation.
        hard = xp.flatnonzero(counted & (contrasts > threshold * (1 + 1e-6)))
        ranges = ranges.take(hard[xp.argsort(contrasts[hard])])
        # Under this share of a range's contrast, float32 would blur the threshold.
        precise = threshold < float(contrasts.max()) / 128
        scores = search.counts(
            runtime, domains, ranges, threshold, float if precise else np.float32
        )
        scores += counted.sum() - len(hard)
        scores = scores.reshape([places(side, 2 * block, step) for side in domains.image.shape])
        return scores if is_device_array(image) else runtime.backend.download(scores)

    return _run(job, image, block, step, Resources(device, threads, memory, client))


def _run(
    job: Callable[[Runtime], Array], image: Picture, block: int, step: int, resources: Resources
) -> Array:
    if not isinstance(block, Integral) or block not in BLOCKS:
        raise InputError(f"block must be 4, 8 or 16, not {block!r}")
    if not isinstance(step, Integral) or step < 1:
        raise InputError(f"step must be a whole number of pixels, 1 or more, not {step!r}")
    work = (pixel_count(image) / int(step)) ** 2 * _SECONDS_A_TERM
    with Runtime.open(resources, [Matching], work) as runtime:
        return runtime.retry_on_out_of_memory(job)


def _blocks(image: Picture, block: int, step: int, backend: Backend) -> tuple[Windows, Windows]:
    levels, block = grey_levels(image, backend), int(block)
    height, width = levels.shape
    if min(height, width) < 2 * block:
        raise InputError(
            f"{name_of(image)}: {width} × {height} is too small for block {block}, "
            f"whose domains are {2 * block} × {2 * block}"
        )
    step = min(int(step), max(height, width))
    return Windows.reduced(backend.xp, levels, block, step), Windows.grid(backend.xp, levels, block)
