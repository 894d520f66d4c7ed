"""Pictures of a PCA model, as figures and as one HTML page."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gpucomp.backends import Backend
from gpucomp.fractal.codec import psnr
from gpucomp.io.files import PathLike
from gpucomp.io.items import Collection
from gpucomp.pca import Model
from gpucomp.reports.figures import drawing, show
from gpucomp.reports.page import data_uri, write_page

FIGURES = ("eigenimages.png", "variance.png", "reconstructions.png")
_EIGENIMAGES = 31  # With the mean, four rows of eight.
_COLUMNS = 8
_EXAMPLES = 5
_STAGES = 7
_CURVE_POINTS = 200

#: A few of the images that a model was fitted to: each one's name and vector.
Examples = list[tuple[str, np.ndarray]]


class _Series(NamedTuple):
    """One image, and what it looks like from ever more components."""

    name: str
    original: np.ndarray
    stages: list[tuple[str, np.ndarray]]


def examples(collection: Collection, model: Model) -> Examples:
    """A few evenly spaced images, each the first from its place on that can be read."""
    shown = {}
    for start in np.linspace(0, len(collection) - 1, _EXAMPLES).astype(int).tolist():
        batches = (collection.read_batch([at]) for at in range(start, len(collection)))
        if batch := next((batch for batch in batches if len(batch.items)), None):
            name = collection.names[batch.positions[0]]
            shown[name] = model.layout.vector(Backend().download(batch.items[0]), name)
    return list(shown.items())


def draw(paths: Sequence[PathLike], model: Model, shown: Examples) -> None:
    """Draw each of `FIGURES`, in that order."""
    height, width = model.layout.picture_shape[:2]
    row_inches = 1.1 * float(np.clip(height / width, 0.3, 2)) + 0.3
    panels = _eigenimages(model)
    grid = [panels[start : start + _COLUMNS] for start in range(0, len(panels), _COLUMNS)]
    _draw_grid(paths[0], grid, row_inches)
    _draw_variance(paths[1], model.basis.shares)
    series = [_series(model, *example) for example in shown]
    _draw_grid(paths[2], [[*one.stages, ("original", one.original)] for one in series], row_inches)


def write_report(path: PathLike, model: Model, shown: Examples) -> None:
    basis, series = model.basis, [_series(model, *example) for example in shown]
    counts = np.unique(np.linspace(0, len(basis), _CURVE_POINTS).round().astype(int))
    held = np.concatenate([[0], np.cumsum(basis.shares)])
    write_page(
        path,
        "pca",
        f"Eigenimages of {basis.count:,} images",
        model=model,
        held=held[-1],
        curve=[(count / len(basis), held[count]) for count in counts],
        milestones=[(count, held[count]) for count in _stages(len(basis))],
        eigenimages=_eigenimages(model),
        series=series,
        embed=data_uri,
    )


def _eigenimages(model: Model) -> list[tuple[str, np.ndarray]]:
    """The mean, then each component with zero as mid-grey."""
    basis, picture = model.basis.first(_EIGENIMAGES), model.layout.picture
    return [("mean", picture(basis.mean))] + [
        (f"{number}: {share:.1%}", picture(127.5 + 127.5 * component / abs(component).max()))
        for number, (component, share) in enumerate(
            zip(basis.components, basis.shares, strict=True), 1
        )
    ]


def _stages(count: int) -> list[int]:
    return np.unique(np.geomspace(1, count, _STAGES).round().astype(int)).tolist()


def _series(model: Model, name: str, vector: np.ndarray) -> _Series:
    basis, picture = model.basis, model.layout.picture
    coefficients = basis.components @ (vector - basis.mean).astype(basis.components.dtype)
    original, stages = picture(vector), []
    for count in _stages(len(basis)):
        pixels = picture(basis.first(count).restore(coefficients[:count]))
        quality = "exact" if (pixels == original).all() else f"{psnr(original, pixels):.1f} dB"
        stages.append((f"{count}: {quality}", pixels))
    return _Series(name, original, stages)


def _draw_grid(path: PathLike, grid: list[list[tuple[str, np.ndarray]]], row_inches: float) -> None:
    columns = len(grid[0])
    with drawing(path, 1.2 * columns, row_inches * len(grid)) as figure:
        layout = figure.add_gridspec(len(grid), columns)
        for row, panels in enumerate(grid):
            for column, (title, pixels) in enumerate(panels):
                show(figure.add_subplot(layout[row, column]), pixels, title)


def _draw_variance(path: PathLike, shares: np.ndarray) -> None:
    counts = np.arange(1, len(shares) + 1)
    with drawing(path, 6.4, 3.6) as figure:
        axes = figure.subplots()
        axes.plot([0, *counts], [0, *np.cumsum(shares)], label="held by the first n together")
        axes.stairs(
            shares, np.arange(len(shares) + 1) + 0.5, fill=True, color="C1", label="by each"
        )
        axes.set(xlabel="components", ylabel="share of the variance", ylim=(0, 1.02), xlim=0)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(alpha=0.3)
        axes.legend(loc="best")
