"""Making few labels go further: the same chips turned, scaled and relit."""

import numpy as np
from PIL import Image

from gpucomp.backends.texture import CELL
from gpucomp.texture.chips import Chip
from gpucomp.texture.radiometry import PixelTile

# Standard deviations of logarithms: exposure, each band's own gain, and contrast about mid-grey.
_EXPOSURE, _CAST, _CONTRAST = 0.12, 0.025, 0.12
# The share of views that are turned and scaled, and the deviation of the scale's logarithm. Without
# them, the features give away the training scenes' own furrows and sharpness.
_TURNED, _ZOOM = 0.5, 0.2


def augmented(chip: Chip, rng: np.random.Generator) -> Chip:
    """The chip as another flight might have shown it."""
    if rng.random() < _TURNED:
        chip = _turned(chip, rng.uniform(0, np.pi / 2), np.exp(rng.normal(0, _ZOOM)))
    return chip._replace(tile=relit(chip.tile, rng))


def _turned(chip: Chip, angle: float, zoom: float) -> Chip:
    """Turned about its middle and scaled. What comes in at the corners is its mirror image."""
    cos, sin = np.cos(angle) / zoom, np.sin(angle) / zoom
    turn, size = np.array([[cos, -sin], [sin, cos]]), np.array(chip.labels.shape[::-1])
    margins = np.maximum(np.ceil((np.abs(turn) @ size - size) / 2), 0).astype(int) + 1
    shift = margins + size / 2 - turn @ size / 2

    def moved(plane: np.ndarray, scale: int, resampling: Image.Resampling) -> np.ndarray:
        padded = Image.fromarray(np.pad(plane, scale * margins[::-1, None], mode="symmetric"))
        matrix = np.column_stack([turn, scale * shift]).ravel().tolist()
        return np.asarray(
            padded.transform(plane.shape[::-1], Image.Transform.AFFINE, matrix, resampling)
        )

    pixels = np.stack([moved(band, CELL, Image.Resampling.BILINEAR) for band in chip.tile.pixels])
    weights, labels, areas = (
        moved(plane, 1, Image.Resampling.NEAREST)
        for plane in (chip.tile.weights.view(np.uint8), chip.labels, chip.areas)
    )
    return Chip(PixelTile(pixels, weights > 0), labels, areas)


def relit(tile: PixelTile, rng: np.random.Generator) -> PixelTile:
    exposure, contrast = np.exp(rng.normal(0, (_EXPOSURE, _CONTRAST)))
    pixels = np.empty_like(tile.pixels)
    for band, out in zip(tile.pixels, pixels, strict=True):
        curve = 128 * (np.arange(256) / 128) ** contrast * exposure * np.exp(rng.normal(0, _CAST))
        table = np.clip(curve + 0.5, 0, 255).astype(np.uint8)
        out.reshape(-1)[:] = np.frombuffer(band.tobytes().translate(table.tobytes()), np.uint8)
    return PixelTile(pixels, tile.weights)
