"""A tree as Newick or as a picture, and a matrix drawn in its tree's order."""

import logging

import numpy as np

from gpucomp.io.files import PathLike, replacing
from gpucomp.io.items import Items
from gpucomp.io.outputs import FIGURES, NEWICK, Guard
from gpucomp.reports.previews import captions, previews, printable
from gpucomp.similarity import Options, find
from gpucomp.similarity.tree import Family, family

log = logging.getLogger(__name__)

SUFFIXES = (*NEWICK, ".svg", ".png")

_MOST_PICTURES = 500
_MOST_NAMES_IN_PNG = 2000  # At 16 pixels a row, the tallest image that viewers reliably open.
_UNNAMED_ROW = 2
_MOST_NAMES_ON_MATRIX = 100
_MOST_CELLS = 1000


def newick(found: Family) -> str:
    """The tree on one line, with branch lengths and with each item's name in single quotes.

    >>> newick(family([b"same", b"same"]))
    "('[0]':0,'[1]':0);"
    """
    tree, names = found.tree, found.items.names
    parts: list[str] = []
    waiting: list[int | str] = [";", len(tree.lengths) - 1]  # No recursion: a tree can be n deep.
    while waiting:
        if isinstance(node := waiting.pop(), str):
            parts.append(node)
        elif node < tree.leaves:
            parts.append("'" + printable(names[node]).replace("'", "''") + "'")
        else:
            a, b = tree.children[node - tree.leaves].tolist()
            waiting += [f":{tree.lengths[b]:.6g})", b, f":{tree.lengths[a]:.6g},", a, "("]
    return "".join(parts)


def write_tree(found: Family, path: PathLike, *, overwrite: bool = False) -> None:
    """Write Newick, SVG or PNG, as the suffix says. Up to 500 images are shown at their leaves."""
    path = Guard(found.items.paths(), overwrite).claim(path, "tree", SUFFIXES)
    if path.suffix in NEWICK:
        with replacing(path) as partial:
            partial.write_text(newick(found) + "\n", encoding="utf-8")
        return
    from gpucomp.reports import dendrogram

    count, row = len(found.items), None
    leaves = [dendrogram.Leaf(name) for name in captions(found.items.names, 80)]
    if found.items.are_images and count <= _MOST_PICTURES:
        shown = previews(found.items, range(count), 2 * dendrogram.PICTURE)
        leaves = [leaf._replace(pixels=p.pixels) for leaf, p in zip(leaves, shown, strict=True)]
    if path.suffix == ".png" and count > _MOST_NAMES_IN_PNG:
        log.info("a PNG has no room for %d names; an SVG has", count)
        leaves, row = [dendrogram.Leaf("")] * count, _UNNAMED_ROW
    write = dendrogram.write_svg if path.suffix == ".svg" else dendrogram.write_png
    write(dendrogram.lay_out(found.tree, leaves, row), path)


def draw_matrix(
    items: Items, output: PathLike, options: Options = Options(), *, overwrite: bool = False
) -> list[str]:
    """Draw the scores of all pairs beside their tree. Returns the names of the picture's rows."""
    from matplotlib.collections import LineCollection

    from gpucomp.reports import dendrogram, figures

    source = find(items, options.reading)
    output = Guard(source.paths(), overwrite).claim(output, "matrix", FIGURES)
    found = family(source, options)
    order = found.tree.order()
    names, count = [found.items.names[item] for item in order], len(order)
    cells = block_means(found.scores, order)
    # An item's score with itself is extreme, and would leave few shades for the rest.
    others = cells[~np.eye(len(cells), dtype=bool)] if count > 2 else cells
    low, high = np.percentile(others, (0.5, 99.5))
    named = count <= _MOST_NAMES_ON_MATRIX
    side = max(5, 2 + 0.13 * count) if named else 10

    with figures.drawing(output, 1.25 * side + 1, side) as figure:
        branches, grid = figure.subplots(1, 2, width_ratios=(1, 5))
        limits = (-0.5, count - 0.5, count - 0.5, -0.5)
        colours = "viridis_r" if options.measure == "distance" else "viridis"
        image = grid.imshow(cells, colours, vmin=low, vmax=high, extent=limits, aspect="auto")
        name = "context" if options.verifies else options.method
        figure.colorbar(image, label=f"{name} {options.measure}", shrink=0.6)
        labels = [figures.plain(name) for name in captions(names, 24)] if named else []
        grid.set_xticks(range(len(labels)), labels, fontsize=7, rotation=90)
        grid.set_yticks(range(len(labels)), labels, fontsize=7)
        grid.yaxis.tick_right()
        lines = list(dendrogram.forks(found.tree))
        branches.add_collection(LineCollection(lines, color="0.2", linewidth=0.8 if named else 0.3))
        branches.autoscale(axis="x")
        branches.set_ylim(limits[2:])
        branches.set_axis_off()
    return names


def block_means(scores: np.ndarray, order: np.ndarray, most: int = _MOST_CELLS) -> np.ndarray:
    """The matrix in `order`; a large one as the means over blocks of neighbouring items."""
    blocks = np.array_split(order, min(len(order), most))
    rows = np.stack([scores[block].mean(axis=0) for block in blocks])
    return np.stack([rows[:, block].mean(axis=1) for block in blocks], axis=1)
