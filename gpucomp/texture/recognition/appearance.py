"""What the learnt imagery looks like, so that another flight can be matched to it or refused.

A block of pixels is described by its bands' mean levels and its contrast, and a Gaussian mixture
models those. Haze and exposure are an affine map of the levels, and the likeliest map undoes them.
The mixture has every kind of ground in it, so a raster of fields alone is not stretched to a town.
"""

from __future__ import annotations

import functools
import itertools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpucomp.errors import InputError

_BLOCK = np.arange(0, 16, 2)
_COMPONENTS, _FITTED, _NOISE = 16, 6000, 4.0
_SCORED = 256
_OUTLIER = 12.0  # No block counts as less likely than a typical one by more than this, in nats.
_GAINS = 1.12 ** np.arange(-5, 7)
_SHIFT_STEP, _SPARE_STEPS = 8, 4
_BLUE_HAZE = {"red": 5, "green": 1, "blue": -6}  # A step in undoing the tint of haze.
_TINT_STEPS = 12  # For each factor of e in the gain.
_LEAST_MARGIN = 0.7
_FAMILIAR = 2.0  # Ground that no exposure brings this near to typical is new, and is left alone.
# These three part the clear coasts of the manual's surveys from their hazed and darkened tiles.
_KNOWN = 4.0  # A block within this many nats of typical is known ground.
_ENOUGH_KNOWN, _FEW_BLOCKS = 0.15, 4  # The share of such blocks that can decide alone.
_PLAIN = 10  # Grey levels. Blocks whose means differ by less are one surface.
_SWAP_MARGIN = 3.0
_MOST_SWAPPED = 13  # Bands. Among more, neighbours are too alike for a swap to matter.


class Exposure(NamedTuple):
    """A band's level becomes `gain * (level - 128) + 128 + shift`."""

    gain: float
    shifts: tuple[float, ...]


class Likelihoods(NamedTuple):
    """Blocks' mean log-likelihood as they are, and under the likeliest exposure."""

    rows: np.ndarray
    plain: float
    best: float
    exposure: Exposure


def blocks(
    pixels: np.ndarray, eligible: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """(bands, blocks, 64): up to `count` blocks of `pixels` whose middles are `eligible`.

    Args:
        eligible: One flag for each pixel, or for each cell of 4 × 4.
    """
    step = round(pixels.shape[1] / len(eligible))
    drawn = rng.integers(np.count_nonzero(eligible), size=count)
    drawn = drawn if eligible.all() else np.flatnonzero(eligible)[drawn]
    middles = step * np.column_stack(np.divmod(drawn, eligible.shape[1])) + step // 2
    rows, columns = (
        np.clip(middles[:, n, None] + _BLOCK - 7, 0, pixels.shape[n + 1] - 1) for n in (0, 1)
    )
    block = rows[:, :, None], columns[:, None]
    values = np.stack([band[block] for band in pixels]).reshape(len(pixels), count, -1)
    return values if step > 1 or eligible.all() else values[:, eligible[block].all(axis=(1, 2))]


def block_statistics(levels: np.ndarray) -> np.ndarray:
    """For blocks of grey levels, a row of the bands' means and then of their mean deviation."""
    levels = levels.astype(np.float32)
    return np.column_stack([levels.mean(axis=2).T, levels.std(axis=2).mean(axis=0)])


def _points(rows: np.ndarray, gain: float = 1) -> np.ndarray:
    means, contrast = rows[:, :-1], rows[:, -1]
    return np.column_stack([gain * (means - 128), 20 * np.log(gain * contrast + 1)])


@dataclass(frozen=True, eq=False)
class Appearance:
    """The mixture. Its arrays have a row for each component.

    Attributes:
        whitening: Takes a point's offset from `means` to independent standard deviates.
        peaks: The logarithm of each component's weighted density at its mean.
        typical: The mean log-likelihood of the learnt blocks.
        margin: By how much, in nats a block, an exposure must be likelier than none.
        ignores_unknown: Whether unknown ground is left out of that. Format 2 counted it.
    """

    means: np.ndarray
    whitening: np.ndarray
    peaks: np.ndarray
    typical: float = 0.0
    margin: float = _LEAST_MARGIN
    ignores_unknown: bool = True

    @classmethod
    def fit(
        cls, rows: np.ndarray, classes: Sequence[np.ndarray], names: Sequence[str], seed: int
    ) -> Appearance:
        """From `block_statistics` of all the imagery, and from those of each class."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        points = _points(rows[:: 1 + len(rows) // _FITTED]).astype(np.float64)
        count = min(_COMPONENTS, 1 + len(points) // 100)
        mixture = GaussianMixture(
            count, reg_covar=_NOISE, max_iter=15, init_params="k-means++", random_state=seed
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            whitening = mixture.fit(points).precisions_cholesky_
        peaks = np.log(mixture.weights_) + np.log(whitening.diagonal(axis1=1, axis2=2)).sum(axis=1)
        fitted = cls(*(part.astype(np.float32) for part in (mixture.means_, whitening, peaks)))
        fitted = replace(fitted, typical=float(fitted._each(points).mean()))
        # No class, seen on its own, may pass for another under a different light.
        compared = [fitted.compare(own, names) for own in classes if len(own)]
        gains = [own.best - own.plain for own in compared]
        return replace(fitted, margin=max([_LEAST_MARGIN, *(1.25 * gain for gain in gains)]))

    def _deviates(self, points: np.ndarray) -> np.ndarray:
        """(components, dimensions, points)."""
        offsets = points.T.astype(np.float32, order="C") - self.means[..., None]
        return np.asarray(self.whitening.swapaxes(1, 2) @ offsets)

    def _each(self, points: np.ndarray) -> np.ndarray:
        return np.asarray((self.peaks[:, None] - _half_squares(self._deviates(points))).max(axis=0))

    def _likelihood(self, rows: np.ndarray) -> float:
        return float(self._each(_points(_thinned(rows))).clip(self.typical - _OUTLIER).mean())

    def compare(self, rows: np.ndarray, names: Sequence[str]) -> Likelihoods:
        """Try a grid of exposures on `block_statistics`, whose bands have these `names`."""
        bands, found, some = rows.shape[1] - 1, [], _thinned(rows)
        for gain, shifts in _exposures(tuple(names) or ("",) * bands):
            scores = self._shifted(_points(some, gain), shifts) + bands * np.log(gain)  # Jacobian.
            found.append((float(scores.max()), gain, tuple(shifts[scores.argmax()].tolist())))
        best, gain, shift = max(found, key=lambda own: own[0])
        return Likelihoods(rows, self._likelihood(rows), best, Exposure(gain, shift))

    def _shifted(self, points: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """The points' mean log-likelihood under each shift.

        In each component, peak − |deviate + move|² / 2 is one product for all the pairs.
        """
        moves = self.whitening[:, :-1].swapaxes(1, 2) @ shifts.T.astype(np.float32)
        deviates = self._deviates(points)
        own, cost = self.peaks[:, None] - _half_squares(deviates), _half_squares(moves)
        left = np.hstack([-moves, -cost[:, None], np.ones_like(cost)[:, None]])
        right = np.hstack([deviates, np.ones_like(own)[:, None], own[:, None]])
        densities = np.full((len(shifts), len(points)), self.typical - _OUTLIER, np.float32)
        for of_shifts, of_points in zip(left, right, strict=True):
            np.maximum(densities, of_shifts.T @ of_points, out=densities)
        return np.asarray(densities.mean(axis=1))

    def exposure(self, compared: Likelihoods, names: Sequence[str]) -> Exposure | None:
        """What makes the blocks look as the learnt ones do, or None if they do already.

        Some exposure makes even a sea look like land. So ground that is known as it is must gain by
        it too, and where there is little of that, one plain surface is no evidence.
        """
        if not self._is_needed(compared):
            return None
        rows, (gain, shifts) = compared.rows, compared.exposure
        if not self.ignores_unknown:
            return compared.exposure
        before, points = self._each(_points(rows)), _points(rows, gain)
        points[:, :-1] += shifts
        after = (self._each(points) + len(shifts) * np.log(gain)).clip(self.typical - _OUTLIER)
        known = before > self.typical - _KNOWN
        gained = (after - before)[known].sum() / max(known.sum(), _FEW_BLOCKS)
        if known.mean() < _ENOUGH_KNOWN:
            spread = np.ptp(np.percentile(rows[:, :-1].mean(axis=1), (10, 90)))
            return compared.exposure if gained > -_OUTLIER / 2 and spread > _PLAIN else None
        if gained > self.margin:
            return compared.exposure
        own = self.compare(rows[known], names)
        return own.exposure if self._is_needed(own) else None

    def _is_needed(self, compared: Likelihoods) -> bool:
        return compared.best > max(self.typical - _FAMILIAR, compared.plain + self.margin)

    def check(
        self,
        compared: Likelihoods,
        statistics_in: Callable[[Sequence[int]], np.ndarray],
        titles: Sequence[str],
        source: str,
    ) -> None:
        """Refuse bands that are swapped, or of which some lie far off while the others fit.

        Args:
            described_in: Gives the raster's `block_statistics` with its bands in some order.
            titles: What to call each band in a message.
        """
        if compared.plain > self.typical - _SWAP_MARGIN:
            return
        needed = max(compared.best + _SWAP_MARGIN, self.typical - _SWAP_MARGIN)
        scores = {order: self._likelihood(statistics_in(order)) for order in _swaps(len(titles))}
        if scores and max(scores.values()) > needed:
            order = max(scores, key=scores.__getitem__)
            *some, last = (titles[at] for at, found in enumerate(order) if at != found)
            moved = f"{', '.join(some)} and {last}"
            raise InputError(
                f"{source}: {moved} seem to have changed places since the model was learnt; put "
                "the bands in the model's order, or give `as_is=True`"
            )
        spreads = np.linalg.norm(np.linalg.inv(self.whitening), axis=1)[:, :-1]
        low = (self.means[:, :-1] - 2 * spreads).min(0)
        high = (self.means[:, :-1] + 2 * spreads).max(0)
        reach = np.maximum(high - low, 64) / 2
        least, most = np.percentile(compared.rows[:, :-1] - 128, (5, 95), axis=0)
        far = (least > high + reach) | (most < low - reach)
        if far.any() and ((least < high) & (most > low)).any():
            at = int(far.argmax())
            raise InputError(
                f"{source}: {titles[at]} lies far {'above' if least[at] > high[at] else 'below'} "
                "anything that the model was learnt on; give it the same units and datum, learn "
                "a model on this raster, or give `as_is=True`"
            )


def _half_squares(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(np.square(vectors).sum(axis=1) / 2)


@functools.cache
def _exposures(names: tuple[str, ...]) -> list[tuple[float, np.ndarray]]:
    """Each gain to try on bands of these names, with its shifts as (shifts, bands)."""
    untint, found = np.array([_BLUE_HAZE.get(name, 0) for name in names]), []
    for gain in _GAINS.tolist():
        # From keeping black as it is, as exposure does, to keeping white, as haze does.
        steps = round(128 * abs(gain - 1) / _SHIFT_STEP) + _SPARE_STEPS
        tints = round(_TINT_STEPS * np.log(gain)) if gain > 1 and untint.any() else 0
        tilts = np.arange(1 + tints)[:, None] * untint
        shifts = tilts + _SHIFT_STEP * np.arange(-steps, steps + 1)[:, None, None]
        found.append((gain, shifts.reshape(-1, len(names))))
    return found


def _thinned(rows: np.ndarray) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), _SCORED)).astype(int)]


def _swaps(bands: int) -> list[tuple[int, ...]]:
    """Every other order of a few bands; of more, each exchange of two and the reverse."""
    plain = tuple(range(bands))
    if bands <= 5:
        return list(itertools.permutations(plain))[1:]
    pairs = itertools.combinations(plain, 2) if bands <= _MOST_SWAPPED else ()
    return [*(tuple({a: b, b: a}.get(at, at) for at in plain) for a, b in pairs), plain[::-1]]
