"""Drawing a tree with a row for each item.

Matplotlib takes a millisecond for each label and stops at 65,536 pixels, so one layout is written
directly as SVG or PNG.
"""

import math
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gpucomp.io.files import PathLike, replacing
from gpucomp.reports.page import data_uri
from gpucomp.similarity.tree import Tree

#: The side of a leaf's picture, in pixels.
PICTURE = 40

_FONT_SIZE, _TEXT_ROW = 12, 16
_BRANCHES_WIDTH, _MARGIN, _SCALE_HEIGHT, _GAP = 640, 16, 32, 5
_INK = "#333333"


class Leaf(NamedTuple):
    name: str
    pixels: np.ndarray | None = None


class Drawing(NamedTuple):
    """Positions are pixels from the top left.

    Attributes:
        forks: (lines, 4, 2) the corners of each line.
        labels: What to draw at each point, which is the middle of its left edge.
    """

    width: int
    height: int
    forks: np.ndarray
    labels: list[tuple[float, float, Leaf]]


def forks(tree: Tree) -> np.ndarray:
    """(n − 1, 4, 2) for each inner node, the line from one child to the other as (depth, row)."""
    rows, depths = np.zeros(len(tree.lengths)), tree.depths()
    rows[tree.order()] = np.arange(tree.leaves)
    for node, pair in enumerate(tree.children, tree.leaves):
        rows[node] = rows[pair].mean()
    (first, second), own = tree.children.T, np.arange(tree.leaves, len(rows))
    across, down = np.c_[first, own, own, second], np.c_[first, first, second, second]
    return np.stack([depths[across], rows[down]], axis=2)


def lay_out(tree: Tree, leaves: list[Leaf], row: float | None = None) -> Drawing:
    """`row` is the height of an item's row. By default it fits the item's name or picture."""
    pictured = any(leaf.pixels is not None for leaf in leaves)
    row = row or (PICTURE + 2 if pictured else _TEXT_ROW)
    depths = tree.depths()
    deepest = depths.max() or 1.0
    stretch, top = _BRANCHES_WIDTH / deepest, _MARGIN + _SCALE_HEIGHT + row / 2
    labels = [
        (_MARGIN + _GAP + stretch * depths[item], top + row * place, leaves[item])
        for place, item in enumerate(tree.order())
    ]
    unit = 10.0 ** math.floor(math.log10(deepest / 2))
    end = _MARGIN + stretch * unit
    bar = [(_MARGIN, _MARGIN), (_MARGIN, _MARGIN + 4), (end, _MARGIN + 4), (end, _MARGIN)]
    labels.append((end + _GAP, _MARGIN + 2, Leaf(f"a distance of {unit:g}")))
    font = _font()
    width = max(x + _indent(leaf) + font.getlength(leaf.name) for x, _, leaf in labels)
    lines = np.concatenate([forks(tree) * (stretch, row) + (_MARGIN, top), [bar]])
    return Drawing(int(width + 2 * _MARGIN), int(top + row * tree.leaves + _MARGIN), lines, labels)


def _font() -> ImageFont.FreeTypeFont:
    path = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    return ImageFont.truetype(path, _FONT_SIZE)


def _indent(leaf: Leaf) -> int:
    return 0 if leaf.pixels is None else PICTURE + _GAP


def write_svg(drawing: Drawing, path: PathLike) -> None:
    """Names are text, so a browser can search them."""

    def add(tag: str, **values: object) -> ElementTree.Element:
        return ElementTree.SubElement(svg, tag, {key: str(value) for key, value in values.items()})

    width, height = str(drawing.width), str(drawing.height)
    svg = ElementTree.Element(
        "svg",
        xmlns="http://www.w3.org/2000/svg",
        width=width,
        height=height,
        viewBox=f"0 0 {width} {height}",
        style=f"font: {_FONT_SIZE}px 'DejaVu Sans', sans-serif",
    )
    add("rect", width=width, height=height, fill="white")
    lines = (" ".join(f"{x:.1f},{y:.1f}" for x, y in fork) for fork in drawing.forks.tolist())
    add("path", d="".join(f"M{line}" for line in lines), fill="none", stroke=_INK)
    for x, y, leaf in drawing.labels:
        if leaf.pixels is not None:
            box = {"x": round(x), "y": round(y - PICTURE / 2), "width": PICTURE, "height": PICTURE}
            add("image", href=data_uri(leaf.pixels), **box)
        add("text", x=round(x + _indent(leaf)), y=round(y + _FONT_SIZE / 3)).text = leaf.name
    with replacing(path) as partial:
        ElementTree.ElementTree(svg).write(partial, "utf-8")


def write_png(drawing: Drawing, path: PathLike) -> None:
    pictured = any(leaf.pixels is not None for _, _, leaf in drawing.labels)
    image = Image.new("RGB" if pictured else "L", (drawing.width, drawing.height), "white")
    pen, font = ImageDraw.Draw(image), _font()
    for fork in drawing.forks:
        pen.line(fork.ravel().tolist(), _INK)
    for x, y, leaf in drawing.labels:
        if leaf.pixels is not None:
            picture = Image.fromarray(leaf.pixels)
            picture.thumbnail((PICTURE, PICTURE))
            image.paste(picture, (round(x), round(y - picture.height / 2)))
        pen.text((x + _indent(leaf), y), leaf.name, "black", font, anchor="lm")
    with replacing(path) as partial:
        image.save(partial, "png")
