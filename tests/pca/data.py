"""Synthetic data for the PCA tests."""

import numpy as np
from PIL import Image


def decaying(rng, count, width, rate=0.85):
    """Samples whose principal variances fall geometrically, so that each component is distinct."""
    rank = min(count, width)
    left = np.linalg.qr(rng.standard_normal((count, rank)))[0]
    right = np.linalg.qr(rng.standard_normal((width, rank)))[0]
    spread = np.maximum(rate ** np.arange(rank), 0.002)
    return 20 * np.sqrt(count) * (left * spread) @ right.T + rng.uniform(100, 150, width)


def as_bytes(samples):
    return np.rint(samples).clip(0, 255).astype(np.uint8)


def people(rng, count=6, each=5, shape=(12, 10)):
    """`each` noisy views of `count` random patterns, as uint8, and each view's label."""
    patterns = rng.uniform(40, 215, (count, 1, *shape))
    views = as_bytes(patterns + rng.normal(0, 8, (count, each, *shape)))
    return views.reshape(-1, *shape), [f"p{number // each}" for number in range(count * each)]


def write_folders(folder, stack, labels):
    """Save each image as `folder/<label>/<number>.png`."""
    for number, (pixels, label) in enumerate(zip(stack, labels, strict=True)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / label / f"{number}.png")
    return folder


def plaids(rng, count):
    """8 × 8 sums of horizontal and vertical stripes: black is 0, grey 1 and white 2."""
    across, down = rng.integers(0, 2, (2, count, 8), np.uint8)
    return across[:, :, None] + down[:, None, :]
