"""Section 3 of the paper: the few domains that best encode a texture, and no other texture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpucomp.backends.fractal import BLOCKS, Windows
from gpucomp.errors import InputError
from gpucomp.execution import Runtime
from gpucomp.fractal import search

_RESCORED_TOGETHER = 256


@dataclass(frozen=True)
class Learning:
    """How a texture's domains are chosen.

    Attributes:
        coverage: The percentage of a texture's ranges that must be encoded. It sets the threshold.
        max_domains: The most domains kept for a texture.
        min_contrast: Ranges whose standard deviation is under this, in grey levels, are left out.
        ambiguity: A domain is removed if it encodes more than this percentage of another texture.
    """

    coverage: float = 90.0
    max_domains: int = 30
    min_contrast: float = 2.0
    ambiguity: float = 50.0

    def __post_init__(self) -> None:
        if not 1 < self.coverage <= 100:
            raise InputError(f"coverage is a percentage over 1 and up to 100, not {self.coverage}")
        if not 0 <= self.ambiguity <= 100:
            raise InputError(f"ambiguity is a percentage from 0 to 100, not {self.ambiguity}")
        if self.max_domains < 1:
            raise InputError(f"a class needs at least 1 domain, not {self.max_domains}")
        if not self.min_contrast >= 0:
            raise InputError(f"the least contrast must be 0 or more, not {self.min_contrast}")


class Samples(NamedTuple):
    """A texture's ranges, and its domains once reduced: both (count, block, block) grey levels."""

    ranges: np.ndarray
    domains: np.ndarray


class Selection(NamedTuple):
    """What was learnt of one texture.

    Attributes:
        domains: Indices into the texture's domains, in the order of choice. There is at least one.
        threshold: The reconstruction threshold S, in grey levels.
        scores: For each of `domains`, the ranges that it was the first to encode.
        coverage: The share of the ranges that `domains` encode together, from 0 to 1.
        ambiguous: The domains that were chosen, and then removed for encoding another texture.
    """

    domains: np.ndarray
    threshold: float
    scores: np.ndarray
    coverage: float
    ambiguous: np.ndarray


class _Texture(NamedTuple):
    """A texture before the others are considered."""

    chosen: np.ndarray
    words: np.ndarray  # The chosen domains' coverage bits.
    threshold: float
    ranges: int  # How many passed the low-contrast exclusion.
    domains: Windows  # The chosen ones.
    telling: Windows  # The ranges that a flat block would not encode just as well.


def learn(textures: Sequence[Samples], options: Learning, runtime: Runtime) -> list[Selection]:
    """Choose each texture's representative domains. Open the runtime on `Matching`.

    A texture's coverage bits, an eighth of a byte for each domain and range, are held on the host.

    >>> from gpucomp.execution import Resources
    >>> ramp = np.tile(np.arange(8.0), (8, 1))
    >>> ramps = Samples(np.stack([5 * ramp, 9 * ramp.T]), np.stack([ramp % 2, 10 * ramp]))
    >>> with Runtime.open(Resources("cpu")) as runtime:
    ...     (learnt,) = learn([ramps], Learning(), runtime)
    >>> learnt.domains, learnt.coverage
    (array([1]), 1.0)
    """
    shapes = {blocks.shape[1:] for samples in textures for blocks in samples}
    if len(shapes) > 1 or not shapes <= {(side, side) for side in BLOCKS}:
        raise InputError(f"blocks must all be 4 × 4, 8 × 8 or 16 × 16, not {sorted(shapes)}")
    if not all(len(blocks) for samples in textures for blocks in samples):
        raise InputError("each texture needs at least one range and one domain")

    def job(runtime: Runtime) -> list[Selection]:
        learnt = [_select_domains(samples, options, runtime) for samples in textures]
        return [
            _remove_shared_domains(
                texture, [other for other in learnt if other is not texture], options, runtime
            )
            for texture in learnt
        ]

    return runtime.retry_on_out_of_memory(job)


def _select_domains(samples: Samples, options: Learning, runtime: Runtime) -> _Texture:
    """Section 3.2: the threshold from the coverage percentage, then the greedy choice."""
    backend = runtime.backend
    ranges, domains = (Windows.stack(np, blocks).on(backend) for blocks in samples)
    contrasts = backend.download(search.contrasts(runtime, ranges))
    order = np.argsort(contrasts, kind="stable")
    if contrasts.max() >= options.min_contrast:  # A texture as smooth as water keeps all it has.
        order = order[contrasts[order] >= options.min_contrast]
    ranges = ranges.take(backend.upload(order))

    needed = int(np.ceil(len(order) * options.coverage / 100))
    least = np.sort(backend.download(search.least_errors(runtime, domains, ranges)))
    # The margin keeps the range that sets the threshold within it, whatever the rounding.
    threshold = float(np.hypot(least[needed - 1], 2e-3 * contrasts.max()))
    words = search.coverage(runtime, domains, ranges, threshold)
    chosen = _greedy_cover(words, needed, options.max_domains)
    telling = ranges.take(slice(int((contrasts[order] <= threshold).sum()), None))
    kept = domains.take(backend.upload(chosen))
    return _Texture(chosen, words[chosen], threshold, len(order), kept, telling)


def _bit_counts(words: np.ndarray) -> np.ndarray:
    return np.bitwise_count(words).sum(axis=-1, dtype=np.int64)


def _greedy_cover(words: np.ndarray, needed: int, most: int) -> np.ndarray:
    """Take the row with the most bits not yet covered, until `needed` are or `most` are taken.

    Scores only fall, so an old score is a bound: rows are scored again from the top down, until the
    best is up to date. Ties go to the lower index.
    """
    scores, covered = _bit_counts(words), np.zeros(words.shape[1], np.uint64)
    chosen: list[int] = []
    while len(chosen) < most and _bit_counts(covered) < needed:
        order = np.argsort(-scores, kind="stable")
        for start in range(0, len(order), _RESCORED_TOGETHER):
            rows = order[start : start + _RESCORED_TOGETHER]
            if start and scores[order[:start]].max() > scores[rows[0]]:
                break
            scores[rows] = _bit_counts(words[rows] & ~covered)
        best = int(scores.argmax())
        if chosen and not scores[best]:
            break
        chosen.append(best)
        covered |= words[best]
    return np.array(chosen)


def _remove_shared_domains(
    texture: _Texture, others: list[_Texture], options: Learning, runtime: Runtime
) -> Selection:
    """Section 3.3: remove the domains that reconstruct another texture to its own threshold.

    If all of them do, the least ambiguous stays.
    """
    shares = np.zeros(len(texture.chosen))
    for other in others:
        encoded = search.counts(runtime, texture.domains, other.telling, other.threshold)
        shares = np.maximum(shares, runtime.backend.download(encoded) / max(1, len(other.telling)))
    kept = 100 * shares <= options.ambiguity
    kept[shares.argmin()] = True
    covered = _bit_counts(np.bitwise_or.accumulate(texture.words[kept]))
    return Selection(
        texture.chosen[kept],
        texture.threshold,
        np.diff(covered, prepend=0),
        int(covered[-1]) / texture.ranges,
        texture.chosen[~kept],
    )
