"""Pictures of the domain scores and of the codec."""

from collections.abc import Mapping

import numpy as np
from matplotlib.patches import Rectangle

from gpucomp.io.files import PathLike
from gpucomp.reports.figures import drawing, show

_PANEL_INCHES = 4.5
_MOST_PIXELS = 1500  # Along a side. Matplotlib needs tens of bytes for each pixel that it is given.


def _thinned(values: np.ndarray) -> np.ndarray:
    every = -(-max(values.shape[:2]) // _MOST_PIXELS)
    return values[::every, ::every]


def _panel_height(pixels: np.ndarray) -> float:
    return _PANEL_INCHES * float(np.clip(pixels.shape[0] / pixels.shape[1], 0.4, 1.8)) + 0.4


def draw_scores(
    path: PathLike, grey: np.ndarray, scores: np.ndarray, threshold: float, block: int, step: int
) -> None:
    """A uint8 image with its best domain outlined, beside each domain's score at its centre."""
    (height, width), (rows, columns) = grey.shape, scores.shape
    with drawing(path, 2 * _PANEL_INCHES + 1, _panel_height(grey)) as figure:
        picture, chart = figure.subplots(1, 2, sharex=True, sharey=True)
        start = block - step / 2
        extent = start, start + columns * step, start + rows * step, start
        drawn = chart.imshow(_thinned(scores), "magma", extent=extent)
        chart.set_title(f"Ranges encoded within {threshold:g} grey levels", fontsize=9)
        figure.colorbar(drawn, ax=chart, shrink=0.9)

        show(picture, _thinned(grey), "The image and its best domain")
        picture.images[0].set_extent((0, width, height, 0))
        top, left = divmod(int(scores.argmax()), columns)
        side = 2 * block
        picture.add_patch(Rectangle((left * step, top * step), side, side, fill=False, color="red"))


def draw_decodings(path: PathLike, panels: Mapping[str, np.ndarray]) -> None:
    """uint8 images of one size in a row, each under its title."""
    height = _panel_height(next(iter(panels.values())))
    with drawing(path, _PANEL_INCHES * len(panels), height) as figure:
        for axes, title in zip(figure.subplots(1, len(panels)), panels, strict=True):
            show(axes, panels[title], title)
