"""The three ways from a tile to each class's score, from 0 to 1, in each of its cells."""

import numpy as np

from gpucomp.backends import Array, Backend
from gpucomp.backends.fractal import Matching
from gpucomp.backends.texture import WHOLE, Network, Texture, Window, enlarge
from gpucomp.geo.boxes import Box
from gpucomp.texture.recognition import features, novelty, paper
from gpucomp.texture.recognition.features import Pyramid
from gpucomp.texture.recognition.matches import DomainMatcher, richness
from gpucomp.texture.recognition.model import TextureModel
from gpucomp.texture.recognition.novelty import Codebook
from gpucomp.texture.recognition.radiometry import PixelTile

#: The primitives to open a runtime on.
NEEDS = (Matching, Texture)
# The passes that spread unknown ground, and the share of it that a cell must then get.
_GROWTH, _GROWN_SHARE = (4, 2, 1), 0.05


def softmax(xp: Array, outputs: Array) -> Array:
    """Over the planes, in place."""
    outputs -= outputs.max(axis=0)
    xp.exp(outputs, out=outputs)
    outputs /= sum(outputs)
    return outputs


class Recognizer:
    """A model on one backend. Once a tile is uploaded, all its work stays there."""

    def __init__(self, model: TextureModel, backend: Backend) -> None:
        self.model, self.backend, self.xp = model, backend, backend.xp
        self.texture = backend.use(Texture)
        self.networks = [Network(*map(backend.upload, network)) for network in model.networks]
        self.matcher = DomainMatcher(backend, self._domains())
        if book := model.codebook:
            centre, steps, codewords = map(backend.upload, book.arrays)
            book = Codebook(centre, steps, codewords, book.radius)
        self.codebook = book

    def _domains(self) -> list[np.ndarray]:
        return list(self.model.domains)

    def scores(self, tile: PixelTile, cells: Box | None = None) -> Array:
        """In a box of the tile's cells, or in all of them."""
        raise NotImplementedError

    def scores_and_novelty(self, tile: PixelTile, cells: Box | None) -> tuple[Array, Array | None]:
        """With a plane that is over 1 on unknown ground, if any of it may be."""
        return self.scores(tile, cells), None

    def probabilities(self, tile: PixelTile, cells: Box | None = None) -> Array:
        return self.calibrated(self.scores(tile, cells))

    def calibrated(self, scores: Array) -> Array:
        """Scores as probabilities. A model of format 1 has no calibration."""
        if not (temperature := self.model.temperature):
            return scores
        logs = self.xp.maximum(scores, 1e-6)
        self.xp.log(logs, out=logs)
        logs *= 1 / temperature
        return softmax(self.xp, logs)

    def assess(
        self, tile: PixelTile, cells: Box | None = None, confidence: bool = True
    ) -> tuple[Array, Array]:
        """The cells' probabilities, and uint8 planes of pixels.

        Those are the class numbers, of which the one after the last is unknown ground, and their
        `confidence` in percent, which is 0 there.
        """
        xp, (scores, novelty) = self.xp, self.scores_and_novelty(tile, cells)
        rivals = probabilities = self.calibrated(scores)
        if novelty is not None:
            unknown = xp.minimum(novelty, 2) * probabilities.max(axis=0)
            rivals = xp.concatenate([probabilities, unknown[None]])
        planes = self.texture.decide(rivals)[: 1 + confidence]
        if novelty is not None and confidence:
            planes[1] *= planes[0] < len(rivals)
        return probabilities, planes

    def labels(self, tile: PixelTile) -> Array:
        return self.assess(tile)[1]


class PooledRecognizer(Recognizer):
    """A network on the features, and a filter that smooths its scores within the image's edges.

    If it was learnt from full masks, a second network also sees what the first said all around.
    """

    def describe(self, tile: PixelTile) -> Pyramid:
        matcher = self.matcher if self.model.options.fractal else None
        return features.describe(self.backend, tile, matcher)

    def inputs(self, pyramid: Pyramid, stage: int) -> list[Array]:
        """The levels that network number `stage` reads."""
        levels = pyramid.levels
        for network in self.networks[:stage]:
            levels = features.with_context(
                self.backend, pyramid, self.class_scores(levels, network)
            )
        return levels

    def class_scores(self, levels: list[Array], network: Network, window: Window = WHOLE) -> Array:
        return softmax(self.xp, self.texture.outputs(levels, network, window))

    def smoothed(self, planes: Array, pyramid: Pyramid, window: Window = WHOLE) -> Array:
        """`planes` hold the cells of `window`."""
        if not self.model.smoothing:
            return planes
        guide = features.guide(self.xp, pyramid.levels[0][:, *window], self.model.radiometry.bands)
        return self.texture.smooth(planes, guide, pyramid.weights[0][window], self.model.smoothing)

    def scores(self, tile: PixelTile, cells: Box | None = None) -> Array:
        return self._scores(self.describe(tile), cells or Box.whole(tile.weights.shape))

    def scores_and_novelty(self, tile: PixelTile, cells: Box | None) -> tuple[Array, Array | None]:
        pyramid, cells = self.describe(tile), cells or Box.whole(tile.weights.shape)
        return self._scores(pyramid, cells), self._novelty(pyramid, cells)

    def _scores(self, pyramid: Pyramid, cells: Box) -> Array:
        """The last network and the filter skip most of a tile's halo, which is only context."""
        near = cells.grown(sum(self.model.smoothing), pyramid.weights[0].shape)
        last = len(self.networks) - 1
        scores = self.class_scores(self.inputs(pyramid, last), self.networks[last], near.slices)
        return self.smoothed(scores, pyramid, near.slices)[:, *cells.within(near)]

    def _novelty(self, pyramid: Pyramid, cells: Box) -> Array | None:
        """A coarse cell on a shore is half land, so what is found is grown up to the edges."""
        if not (book := self.codebook):
            return None
        xp, weights = self.xp, pyramid.weights[-1]
        planes = novelty.descriptors(xp, pyramid.levels[-1], self.model.radiometry.bands)
        plane = book.novelty(xp, planes.reshape(len(planes), -1).T).reshape(1, *weights.shape)
        plane = novelty.without_halos(xp, plane * (weights > 0))
        # The mean of 3 × 3, so that a lone oddity, such as a car, stays known.
        plane = self.texture.smooth(plane, xp.zeros_like(plane), weights, (1,))
        if not self.texture.may_reach(plane, 0.99):
            return None
        for finer in pyramid.weights[-2::-1]:
            plane = enlarge(xp, plane, finer.shape)
        near = cells.grown(sum(_GROWTH), plane.shape[1:])
        seeds = (plane[:, *near.slices] > 1).astype(np.float32)
        guide = features.guide(xp, pyramid.levels[0][:, *near.slices], self.model.radiometry.bands)
        grown = self.texture.smooth(seeds, guide, pyramid.weights[0][near.slices], _GROWTH)
        return grown[0, *cells.within(near)] / _GROWN_SHARE


class _ByDistance(Recognizer):
    """Equations 5 and 6 on the grid of ranges, for some distance from a range to a class."""

    def distances(self, luma: Array) -> tuple[Array, Array]:
        """Each class's distance, from 0 to 1, and its nearest domain."""
        raise NotImplementedError

    def scores(self, tile: PixelTile, cells: Box | None = None) -> Array:
        xp = self.xp
        luma, _ = self.texture.cells(self.backend.upload(tile.pixels))
        distances, nearest = self.distances(luma)
        if self.model.options.richness:
            data = self.backend.upload(tile.weights)
            weights = data[::2, ::2] | data[1::2, ::2] | data[::2, 1::2] | data[1::2, 1::2]
            rich = richness(xp, distances, nearest, weights, max(self.matcher.counts))
            distances = paper.final_distances(xp, distances, rich) / 2
        window = cells.slices if cells else WHOLE
        return enlarge(xp, 1 - distances, tile.weights.shape)[:, *window]


class PaperRecognizer(_ByDistance):
    """The network has an output for each domain, and a class is as near as its best output."""

    def inputs(self, tile: PixelTile) -> Array:
        """The four features, and then what the network must find: each class's nearest domain."""
        luma, _ = self.texture.cells(self.backend.upload(tile.pixels))
        nearest = self.matcher(luma).nearest.astype(np.float32)
        return self.xp.concatenate([paper.block_features(self.xp, luma), nearest])

    def distances(self, luma: Array) -> tuple[Array, Array]:
        xp = self.xp
        outputs = self.texture.outputs([paper.block_features(xp, luma)], self.networks[0])
        classes = xp.split(outputs, np.cumsum(self.matcher.counts)[:-1].tolist())
        best = xp.stack([own.max(axis=0) for own in classes])
        nearest = xp.stack([own.argmax(axis=0).astype(np.int32) for own in classes])
        return 1 - softmax(xp, best), nearest


class CorrelationRecognizer(_ByDistance):
    """One less the best normalised correlation with a class's domains, under any isometry."""

    def _domains(self) -> list[np.ndarray]:
        # With the limit on contrast out of reach, Er² is the range's variance times 1 − ρ².
        return [blocks * np.float32(2**16) for blocks in self.model.domains]

    def distances(self, luma: Array) -> tuple[Array, Array]:
        xp = self.xp
        errors, nearest, contrasts = self.matcher(luma)
        unexplained = xp.minimum(errors / xp.maximum(contrasts, 1e-6), 1)
        return 1 - xp.sqrt(1 - unexplained * unexplained), nearest


def recognizer(model: TextureModel, backend: Backend) -> Recognizer:
    kinds = {
        "pooled": PooledRecognizer,
        "paper": PaperRecognizer,
        "correlation": CorrelationRecognizer,
    }
    return kinds[model.options.recognizer](model, backend)
