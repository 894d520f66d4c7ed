"""How to make new tables like `projection.npy` and `vocabulary.npy`, from synthetic pictures.

The shipped ones are frozen data, as stored codes and words depend on every bit of them. These
functions give tables as good, but not the same, and those need a new `features.VERSION`.
"""

import numpy as np
from PIL import Image, ImageDraw

from gpucomp.backends import Backend
from gpucomp.backends.local import Detection, Voting
from gpucomp.backends.local.detection import root_sift
from gpucomp.backends.local.layout import INDEX
from gpucomp.backends.local.voting import FLIPPED_WORDS, INVARIANT_WORDS
from gpucomp.backends.pixels import Resampling
from gpucomp.similarity.local import features

_WHITENING = 0.3
_COMPONENTS = 32


def dead_leaves(rng: np.random.Generator, width: int = 384, height: int = 288) -> np.ndarray:
    """RGB pixels of shapes that hide one another, which have the statistics of photographs."""
    image = Image.new("RGB", (2 * width, 2 * height), "grey")
    draw, count = ImageDraw.Draw(image), 1500
    radii = np.minimum(8 / np.sqrt(rng.random(count)), 200) * (width * height / 384 / 288) ** 0.5
    centres = rng.random((count, 2)) * image.size
    colours = rng.integers(0, 196, (count, 1)) + rng.integers(0, 60, (count, 3))
    for centre, radius, colour in zip(centres, radii, colours.tolist(), strict=True):
        turns = np.sort(rng.random(rng.integers(3, 12))) * 2 * np.pi
        outline = np.column_stack([np.cos(turns), np.sin(turns)]) @ rng.normal(0, radius, (2, 2))
        draw.polygon((centre + outline).ravel().tolist(), tuple(colour))
    return np.asarray(image.reduce(2))


def projection(pictures: int = 100, seed: int = 0) -> np.ndarray:
    """The (129, 128) array: 64 hyperplanes that mirroring keeps, and 64 that it turns round."""
    rng = np.random.default_rng(seed)
    greys = (features.prepared(dead_leaves(rng), features.QUERY) for _ in range(pictures))
    copies = (Resampling(Backend()).working_copies([grey]) for grey in greys if grey)
    found = map(Detection(Backend()).describe, copies)
    rows = root_sift(np, np.concatenate([own[1:] for *_, own in found])).astype(np.float64)
    # Seen from a blob's own direction, a mirror swaps the rows of cells and the sense of angles.
    mirror = np.eye(128)[np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()]
    invariant = _hyperplanes(rows, (np.eye(128) + mirror) / 2, rng)
    flipped = _hyperplanes(rows, (np.eye(128) - mirror) / 2, rng)
    thresholds = np.concatenate([np.median(rows @ invariant, axis=0), np.zeros(64)])
    return np.vstack([np.hstack([invariant, flipped]), thresholds]).astype(np.float16)


def _hyperplanes(rows: np.ndarray, subspace: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Two random rotations of the partly whitened principal components within `subspace`."""
    variances, axes = np.linalg.eigh(np.cov((rows @ subspace).T))
    whitened = axes[:, -_COMPONENTS:] / variances[-_COMPONENTS:] ** _WHITENING
    rotations = [np.linalg.qr(rng.normal(size=(_COMPONENTS,) * 2))[0][:, :32] for _ in range(2)]
    return whitened @ np.hstack(rotations)


def vocabulary(pictures: int = 600, seed: int = 1) -> np.ndarray:
    """The uint64 words for the codes' first halves, followed by those for their second halves."""
    rng = np.random.default_rng(seed)
    values = [features.describe(dead_leaves(rng)) for _ in range(pictures)]
    invariant, flipped = features.batch_of(values).codes.T
    return np.concatenate(
        [
            _k_majority(invariant, INVARIANT_WORDS, False, rng),
            _k_majority(flipped, FLIPPED_WORDS, True, rng),
        ]
    )


def _k_majority(
    halves: np.ndarray, count: int, either_way: bool, rng: np.random.Generator
) -> np.ndarray:
    """k-means on bits. With `either_way`, a word also stands for its inverse."""
    words = rng.choice(halves, count, replace=False)
    for _ in range(15):
        choices = np.concatenate([words, ~words]) if either_way else words
        nearest = Voting(Backend()).nearest(halves, choices, 1)[:, 0] & INDEX
        members = np.where(nearest < count, halves, ~halves)
        signs = np.unpackbits(members.view(np.uint8)).reshape(-1, 64) - 0.5
        sums = np.column_stack([np.bincount(nearest % count, bit, count) for bit in signs.T])
        words = np.packbits(sums > 0, axis=1).view("<u8")[:, 0]
    return words
