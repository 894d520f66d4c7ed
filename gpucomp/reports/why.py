"""A picture of why two images match, or do not."""

import numpy as np
from matplotlib.figure import SubFigure
from PIL import Image
from scipy.ndimage import gaussian_filter

from gpucomp.io.files import PathLike
from gpucomp.io.outputs import FIGURES, Guard
from gpucomp.reports import alignment, figures
from gpucomp.reports.previews import captions
from gpucomp.similarity import Pair
from gpucomp.similarity.copies.alignment import Alignment, align
from gpucomp.similarity.retrieval.pair import explain

_PANEL_INCHES = 3.8
_BLUR = 1 / 200  # Of the longer side. Single pixels' extra bits are mostly noise.


def draw_why(pair: Pair, path: PathLike, *, overwrite: bool = False) -> None:
    """Draw each image, its bits under the other's model, and their excess over its own.

    If one lies in the other, a first row shows them aligned, and what differs.
    """
    # The only image of a stack is named `stack.npy[0]`.
    files = [*pair.names, *(name.removesuffix("[0]") for name in pair.names)]
    path = Guard(files, overwrite).claim(path, "cost map", FIGURES)
    costs = explain(pair)
    extras = [gaussian_filter(c.extra, _BLUR * max(c.extra.shape)) for c in costs]
    least = min(np.percentile(c.other, 1) for c in costs)
    most = max(np.percentile(c.other, 99) for c in costs)
    reach = max(0.25, *(np.percentile(abs(extra), 99) for extra in extras))
    aspects = [float(np.clip(np.divide(*extra.shape), 0.3, 1.5)) for extra in extras]
    names = captions(pair.names, 36)

    found = align(pair.items[0], pair.items[1]) if pair.distance else None
    heights = [_PANEL_INCHES * max(aspects) + 0.8] * bool(found) + [
        _PANEL_INCHES * sum(aspects) + 1.5
    ]

    with figures.drawing(path, 3 * _PANEL_INCHES, sum(heights)) as whole:
        *above, figure = whole.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        if found:
            _draw_aligned(above[0], pair, found)
        figure.suptitle(f"Distance {pair.distance:.3f} bits a sample: the sum of the extra bits")
        panels = figure.subplots(3, 3, height_ratios=[*aspects, 0.05])
        for row, (this, that) in enumerate([("A", "B"), ("B", "A")]):
            (picture, cross, excess), cost = panels[row], costs[row]
            shrunk = Image.fromarray(pair.items[row]).resize(cost.own.shape[::-1])
            figures.show(picture, np.asarray(shrunk), f"{this}: {names[row]}")
            bits = cross.imshow(cost.other, cmap="magma", vmin=least, vmax=most)
            cross.set_title(f"{cost.other.mean():.3f} bits under {that}'s model", fontsize=9)
            extra = excess.imshow(extras[row], cmap="RdBu_r", vmin=-reach, vmax=reach)
            excess.set_title(f"{cost.extra.mean():.3f} more than under its own", fontsize=9)
            for axes in panels[row]:
                axes.set(xticks=[], yticks=[])
        scales = ((bits, "bits a sample"), (extra, "extra bits, smoothed: red is unlike the other"))
        panels[2, 0].set_axis_off()
        for axes, (drawn, label) in zip(panels[2, 1:], scales, strict=True):
            figure.colorbar(drawn, axes, orientation="horizontal", label=label)


def _draw_aligned(figure: SubFigure, pair: Pair, found: Alignment) -> None:
    copy = f"B is a copy of A: {found.edit}"
    other = "share only a small part" if found.partial else "show the same thing"
    figure.suptitle(copy if found.edit else f"A and B {other}, and neither is a copy")
    pictures = alignment.panels(pair.items[0], pair.items[1], found.transform, 600, found.fit)
    titles = "A, with the shared region", "B, with the shared region", "B laid on A: red differs"
    for axes, picture, title in zip(figure.subplots(1, 3), pictures, titles, strict=True):
        figures.show(axes, picture, title)
