"""From a tile's pixels to its labels: statistics of cells, a pyramid, and a network over it.

Arrays are stacks of planes, (planes, height, width). A cell is 4 × 4 pixels, and each level of the
pyramid has cells of twice the side. Past an array's edge, its edge is repeated.

The tuned forms do the same operations in the same order for every cell, wherever in the array it
lies. That is what makes labels independent of the tiling, to the last bit.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from gpucomp.backends.base import Array, Primitives

CELL = 4
#: The units in a network's first and second layers.
WIDE, NARROW = 64, 32
#: The planes that `moments` gives.
MOMENTS = 10
#: ITU-R 601, in 256ths, so that brightness and its 2 × 2 means are exact in float32.
LUMA = (77 / 256, 150 / 256, 29 / 256)
#: Gradients and ripples of about this many grey levels are noise.
NOISE = 0.3
#: The widest spacing of a pass of `smooth`, in cells.
WIDEST_STEP = 8

#: Some rows and columns of cells.
Window: TypeAlias = tuple[slice, slice]
WHOLE: Window = slice(None), slice(None)


class Network(NamedTuple):
    """Two hidden layers of rectified units. Weights are float32 of (inputs, outputs).

    Attributes:
        first: For the planes of all levels, the finest level's first.
    """

    first: Array
    first_bias: Array
    second: Array
    second_bias: Array
    last: Array
    last_bias: Array

    def by_level(self, levels: Sequence[Array]) -> list[Array]:
        """The rows of `first` that each level's planes go through."""
        starts = accumulate(map(len, levels), initial=0)
        return [self.first[start:stop] for start, stop in pairwise(starts)]


def luma_weights(bands: int) -> np.ndarray:
    """The share of each of the first bands in brightness."""
    return np.array(LUMA if bands >= 3 else [1 / bands] * bands, np.float32)


def enlarge(xp: Array, planes: Array, shape: tuple[int, int]) -> Array:
    """Bilinear interpolation to the next finer level, which has `shape`."""
    for size in shape:
        padded = xp.concatenate([planes[:, :1], planes, planes[:, -1:]], axis=1) * 0.25
        finer = xp.stack([0.75 * planes + padded[:, :-2], 0.75 * planes + padded[:, 2:]], axis=2)
        planes = finer.reshape(len(planes), -1, planes.shape[2])[:, :size].swapaxes(1, 2)
    return planes


def _blocks(plane: Array, side: int) -> Array:
    return plane.reshape(*plane.shape[:-2], -1, side, plane.shape[-1] // side, side)


class Texture(Primitives):
    cpu = "gpucomp.backends.texture.cpu:CpuTexture"
    cuda = "gpucomp.backends.texture.cuda:CudaTexture"

    def cells(self, pixels: Array) -> tuple[Array, Array]:
        """Of uint8 bands of whole cells: each pixel's brightness, and each band's cell means."""
        values = pixels.astype(np.float32)
        luma = sum(float(w) * band for w, band in zip(luma_weights(len(pixels)), values))  # noqa: B905
        return luma, _blocks(values, CELL).mean(axis=(2, 4))

    def moments(self, luma: Array) -> tuple[Array, Array]:
        """The texture in each cell of a float32 image, and the image at half the size.

        With Scharr's gradient m·exp(iθ) and the Laplacian l, the planes are the cell's means of m,
        m·cos 2θ, m·sin 2θ, m·cos 4θ and m·sin 4θ; and the mean of l·|l| relative to that of l²,
        which tells ridges from ruts. Then come four sizes, each raised by its noise so that it has
        a logarithm: the means of m and |l|, and the greatest and least pixels' gaps from the mean.
        """
        xp = self.xp
        p = xp.pad(luma, 1, mode="edge")
        dx, dy = p[:, 2:] - p[:, :-2], p[2:] - p[:-2]
        gx = (3 * (dx[:-2] + dx[2:]) + 10 * dx[1:-1]) / 32
        gy = (3 * (dy[:, :-2] + dy[:, 2:]) + 10 * dy[:, 1:-1]) / 32
        ripple = luma - (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]) / 4
        m = xp.sqrt(gx * gx + gy * gy + 1e-4)
        cos, sin, size = (gx * gx - gy * gy) / m, 2 * gx * gy / m, xp.abs(ripple)
        terms = [m, cos, sin, (cos * cos - sin * sin) / m, 2 * cos * sin / m, size]
        *means, ripples, signed, square, mean = (
            _blocks(term, CELL).mean(axis=(1, 3))
            for term in (*terms, ripple * size, size * size, luma)
        )
        cells = _blocks(luma, CELL)
        extremes = cells.max(axis=(1, 3)) - mean, mean - cells.min(axis=(1, 3))
        sizes = means[0] + NOISE, ripples + NOISE, extremes[0] + 1, extremes[1] + 1
        planes = xp.stack([*means, signed / (square + NOISE), *sizes])
        return planes, _blocks(luma, 2).mean(axis=(1, 3))

    def shrink(self, planes: Array, weights: Array) -> tuple[Array, Array]:
        """The next coarser level, as means under [1, 3, 3, 1] and `weights`, and its weights."""
        xp = self.xp
        both = xp.concatenate([planes * weights, weights[None]])
        for size in weights.shape:
            p = xp.pad(both, ((0, 0), (1, 1 + size % 2), (0, 0)), mode="edge")
            both = (p[:, :-3:2] + p[:, 3::2] + 3 * (p[:, 1:-2:2] + p[:, 2:-1:2])).swapaxes(1, 2) / 8
        means = both[:-1] / xp.maximum(both[-1], 1e-30)
        return xp.ascontiguousarray(means), xp.ascontiguousarray(both[-1])

    def outputs(self, levels: Sequence[Array], network: Network, window: Window = WHOLE) -> Array:
        """The network's outputs in the finest cells of `window`, given all the levels there.

        Interpolation and the first layer are both linear, so each level goes through its share of
        that layer at its own size, and only the sum is enlarged. The wide context is nearly free.
        """
        shares, sums = network.by_level(levels), network.first_bias.reshape(1, 1, WIDE)
        for planes, share in zip(levels[:0:-1], shares[:0:-1], strict=True):
            sums = self._spread(planes, share, sums)
        return self._finish(levels[0], shares[0], sums, network)[:, *window]

    def _spread(self, planes: Array, share: Array, coarser: Array) -> Array:
        """The first layer's sums as (height, width, WIDE): this level's, plus the coarser ones."""
        if coarser.size > WIDE:
            coarser = enlarge(self.xp, coarser.transpose(2, 0, 1), planes.shape[1:])
            coarser = coarser.transpose(1, 2, 0)
        own = planes.reshape(len(planes), -1).T @ share
        return own.reshape(*planes.shape[1:], WIDE) + coarser

    def _finish(self, planes: Array, share: Array, coarser: Array, network: Network) -> Array:
        xp = self.xp
        wide = xp.maximum(self._spread(planes, share, coarser), 0).reshape(-1, WIDE)
        narrow = xp.maximum(wide @ network.second + network.second_bias, 0)
        outputs = network.last.T @ narrow.T + network.last_bias[:, None]
        return outputs.reshape(-1, *planes.shape[1:])

    def smooth(self, planes: Array, guide: Array, weights: Array, steps: Sequence[int]) -> Array:
        """An edge-avoiding à-trous filter: for each step, a mean of 3 × 3 cells that far apart.

        A neighbour counts its weight over (1 + d²)², where d is its distance from the middle cell
        in the planes of `guide`. The middle cell counts 1, and a place past the edge nothing.
        """
        xp, (height, width) = self.xp, weights.shape
        for step in steps:
            sums, total = planes.copy(), xp.ones_like(weights)
            padded = [
                xp.pad(part, ((0, 0), (step,) * 2, (step,) * 2))
                for part in (planes, guide, weights[None])
            ]
            for y, x in np.ndindex(3, 3):
                if (y, x) != (1, 1):
                    near = (part[:, y * step :, x * step :][:, :height, :width] for part in padded)
                    values, place, (weight,) = near
                    share = weight / xp.square(1 + xp.square(place - guide).sum(axis=0))
                    sums += share * values
                    total += share
            planes = sums / total
        return planes

    def may_reach(self, planes: Array, level: float) -> bool:
        """False only if all values are under `level`. A device is not made to wait for that."""
        return True

    def in_pixels(self, scores: Array) -> Array:
        """Planes of cells, interpolated bilinearly to each pixel."""
        for size in scores.shape[1:]:
            place = np.clip((np.arange(size * CELL) + 0.5) / CELL - 0.5, 0, size - 1)
            before = self.backend.upload(place.astype(np.int64))
            part = self.backend.upload((place % 1).astype(np.float32)[:, None])
            near, far = scores[:, before], scores[:, self.xp.minimum(before + 1, size - 1)]
            scores = (near + part * (far - near)).swapaxes(1, 2)
        return scores

    def decide(self, scores: Array) -> Array:
        """From each class's score in each cell, 0 to 1, two uint8 planes of pixels.

        The first has the number, from 1, of the class whose interpolated score is the highest, and
        the second has that score in percent.
        """
        scores = self.in_pixels(scores)
        planes = [scores.argmax(axis=0) + 1, scores.max(axis=0) * 100 + 0.5]
        return self.xp.stack([plane.astype(np.uint8) for plane in planes])

    def probe(self) -> list[Array]:
        rng, upload = np.random.default_rng(0), self.backend.upload

        def noise(*shape: int) -> Array:
            return upload(rng.normal(0, 0.3, shape).astype(np.float32))

        luma, means = self.cells(upload(rng.integers(256, size=(3, 12, 20), dtype=np.uint8)))
        coarse, weights = self.shrink(means / 255, abs(noise(3, 5)))
        sizes = (6, WIDE), (WIDE,), (WIDE, NARROW), (NARROW,), (NARROW, 3), (3,)
        outputs = self.outputs([means / 255, coarse], Network(*(noise(*size) for size in sizes)))
        labels = self.decide(upload((rng.integers(65, size=(3, 2, 3)) / 64).astype(np.float32)))
        smoothed = self.smooth(outputs, noise(2, 3, 5), abs(noise(3, 5)), (2, 1))
        return [luma, means, *self.moments(luma), coarse, weights, outputs, smoothed, labels]
