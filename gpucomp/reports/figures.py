"""Matplotlib figures, with no window and no global state."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpucomp.io.files import PathLike, replacing


@contextmanager
def drawing(path: PathLike, width: float, height: float) -> Iterator[Figure]:
    """A figure of this size in inches, saved to `path` when the block ends."""
    figure = Figure(figsize=(width, height), dpi=110, layout="constrained")
    yield figure
    with replacing(path) as partial, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # It is drawn as a box.
        figure.savefig(partial)


def plain(text: str) -> str:
    """A user's text in a form that Matplotlib draws as it is, and not as mathematics."""
    return text.encode(errors="replace").decode().replace("$", r"\$")


def show(axes: Axes, pixels: np.ndarray, title: str = "") -> None:
    """Draw a uint8 image with no ticks."""
    axes.imshow(pixels, cmap="gray", vmin=0, vmax=255)
    axes.set_title(plain(title), fontsize=9)
    axes.set(xticks=[], yticks=[])
