"""Find where crops came from, among crops that share no pixel with them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gpucomp import similarity
from gpucomp.execution import Resources
from gpucomp.io.samples import SCENES, TEXTURES, photograph
from gpucomp.reports.figures import drawing, show

_SIDE = 80
_SHOWN = ("astronaut", "chelsea", "coffee", "motorcycle_left", "brick")
_MATCHES = 7
_RIGHT, _WRONG = "#1a8a5a", "#d1495b"


def run(folder: Path, resources: Resources) -> Iterator[str]:
    sides: tuple[list[tuple[np.ndarray, str]], ...] = [], []
    for name in SCENES + TEXTURES:
        pixels = photograph(name)
        for row, column in np.ndindex(*(extent // _SIDE for extent in pixels.shape[:2])):
            crop = pixels[row * _SIDE :, column * _SIDE :][:_SIDE, :_SIDE]
            sides[(row + column) % 3 == 0].append((crop, name))
    (gallery, known), (queries, truth) = (map(list, zip(*side, strict=True)) for side in sides)

    result = similarity.evaluate(
        gallery, queries, known, truth, similarity.Options(resources=resources)
    )
    yield (
        f"{len(queries)} crops were sought among {len(gallery)} other crops of "
        f"{len(result.classes)} photographs."
    )
    yield (
        f"The best match is from the right one for {result.success[1]:.0%}, "
        f"and classify names it for {result.accuracy:.0%}."
    )

    with drawing(folder / "retrieval.png", 1.15 * (_MATCHES + 1), 1.35 * len(_SHOWN)) as figure:
        for axes, name in zip(figure.subplots(len(_SHOWN), _MATCHES + 1), _SHOWN, strict=True):
            query = truth.index(name) + truth.count(name) // 2
            show(axes[0], queries[query], "query")
            matches = zip(result.matches.indices[query], result.matches.scores[query], strict=True)
            for panel, (match, bits) in zip(axes[1:], matches, strict=False):
                show(panel, gallery[match], f"{bits:.2f} bits")
                panel.spines[:].set(color=_RIGHT if known[match] == name else _WRONG, linewidth=3)
            best, bits = result.matches.indices[query, 0], result.matches.scores[query, 0]
            yield f"{name:<16} -> {known[best]:<16} {bits:.2f} bits a sample"
    yield "retrieval.png shows their matches: green from the same photograph, red from another."
