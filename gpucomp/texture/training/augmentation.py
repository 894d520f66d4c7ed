"""Making few labels go further: the same chips turned and relit, and collages of samples."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from gpucomp.backends.texture import CELL
from gpucomp.texture.recognition.radiometry import PixelTile
from gpucomp.texture.training.chips import Chip, class_counts

# Standard deviations of logarithms: exposure, each band's own gain, and contrast about mid-grey.
_EXPOSURE, _CAST, _CONTRAST = 0.12, 0.025, 0.12
# The share of views that are turned and scaled, and the deviation of the scale's logarithm. Without
# them, the features give away the training scenes' own furrows and sharpness.
_TURNED, _ZOOM = 0.5, 0.2
_COARSENED, _COARSER = 0.12, (2, 5)  # The share of views that lose detail, and by what factor.
_COLLAGE_SIDE, _COLLAGE_PIECES = 256, 7
_SWATCH_CELLS = 24  # The most from a swatch's centre to its edge.


def augment(chip: Chip, rng: np.random.Generator) -> Chip:
    """The chip as another flight might have shown it."""
    # Only a model that knows its pixel size is ever given resampled rasters. One with
    # finer cells needs all the detail that there is.
    view = chip.view
    coarse = view and view.repeat == 1 and view.raster.place.transform and rng.random() < _COARSENED
    if rng.random() < _TURNED:
        chip = _rotate_and_zoom(chip, rng.uniform(0, np.pi / 2), np.exp(rng.normal(0, _ZOOM)))
    tile = _degrade_resolution(chip.tile, rng.uniform(*_COARSER)) if coarse else chip.tile
    return chip._replace(tile=jitter_colours(tile, rng))


def _degrade_resolution(tile: PixelTile, factor: float) -> PixelTile:
    """As it would be if taken with larger pixels, and resampled."""
    size = tile.pixels.shape[:0:-1]
    small = [max(1, round(extent / factor)) for extent in size]
    bands = [
        Image.fromarray(band).resize(small, Image.Resampling.BOX).resize(size)
        for band in tile.pixels
    ]
    return PixelTile(np.array(bands), tile.weights)


def _rotate_and_zoom(chip: Chip, angle: float, zoom: float) -> Chip:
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


def jitter_colours(tile: PixelTile, rng: np.random.Generator) -> PixelTile:
    exposure, contrast = np.exp(rng.normal(0, (_EXPOSURE, _CONTRAST)))
    pixels = np.empty_like(tile.pixels)
    for band, out in zip(tile.pixels, pixels, strict=True):
        curve = 128 * (np.arange(256) / 128) ** contrast * exposure * np.exp(rng.normal(0, _CAST))
        table = np.clip(curve + 0.5, 0, 255).astype(np.uint8)
        out.reshape(-1)[:] = np.frombuffer(band.tobytes().translate(table.tobytes()), np.uint8)
    return PixelTile(pixels, tile.weights)


def collages(
    chips: Sequence[Chip], classes: int, count: int, rng: np.random.Generator
) -> list[Chip]:
    """Chips pieced together from samples, which each hold one class and are one area.

    Samples never show where two classes meet. From them alone, a network would
    learn that the wide context is always right, and would blur every border.
    """
    cells = class_counts(chips, classes)
    y, x = np.mgrid[:_COLLAGE_SIDE, :_COLLAGE_SIDE].astype(np.float32)
    weights, made = np.ones((_COLLAGE_SIDE // CELL,) * 2, bool), []
    for _ in range(count):
        seeds = rng.uniform(0, _COLLAGE_SIDE, (_COLLAGE_PIECES, 2)).tolist()
        reaches = rng.uniform(0.5, 2, _COLLAGE_PIECES).tolist()
        distances = [np.hypot(y - a, x - b) * r for (a, b), r in zip(seeds, reaches, strict=True)]
        pieces = np.argmin(distances, axis=0)
        numbers = np.resize(rng.permutation(classes) + 1, _COLLAGE_PIECES).astype(np.uint8)
        pixels = np.empty((len(chips[0].tile.pixels), *pieces.shape), np.uint8)
        areas = np.empty(_COLLAGE_PIECES, np.int32)
        for piece, number in enumerate(numbers.tolist()):
            chip = chips[rng.choice(len(chips), p=cells[:, number] / cells[:, number].sum())]
            np.copyto(pixels, _swatch(chip, number, rng), where=pieces == piece)
            areas[piece] = chip.areas.max()
        middles = pieces[2::CELL, 2::CELL]
        made.append(Chip(PixelTile(pixels, weights), numbers[middles], areas[middles]))
    return made


def _swatch(chip: Chip, number: int, rng: np.random.Generator) -> np.ndarray:
    """A large square inside the class, mirrored until it is as large as a collage."""
    from scipy.ndimage import distance_transform_cdt

    depth = distance_transform_cdt(np.pad(chip.labels == number, 1))[1:-1, 1:-1]
    depth = np.minimum(depth, _SWATCH_CELLS)
    row, column = rng.choice(np.argwhere(depth >= 0.7 * depth.max()))
    side = CELL * (2 * depth[row, column] - 1)
    steps = (np.arange(_COLLAGE_SIDE) + rng.integers(2 * side, size=(2, 1))) % (2 * side)
    rows, columns = np.minimum(steps, 2 * side - 1 - steps) - CELL * (depth[row, column] - 1)
    return chip.tile.pixels[:, CELL * row + rows][:, :, CELL * column + columns]
