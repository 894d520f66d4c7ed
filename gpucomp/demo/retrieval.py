"""Find where crops came from, among crops that share no pixel with them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gpucomp import similarity
from gpucomp.execution import Resources
from gpucomp.io.images import write_image
from gpucomp.io.samples import SCENES, TEXTURES, photograph
from gpucomp.reports.figures import drawing, show

_SIDE = 80
_SHOWN = ("astronaut", "chelsea", "coffee", "brick")
_MATCHES = 7
_RIGHT, _WRONG = "#1a8a5a", "#d1495b"


def lay_out(folder: Path) -> None:
    """Cut the photographs into `gallery/<photograph>/` and `queries/<photograph>/`."""
    for name in SCENES + TEXTURES:
        pixels = photograph(name)
        places = np.ndindex(*(extent // _SIDE for extent in pixels.shape[:2]))
        for number, (row, column) in enumerate(places):
            side = "gallery" if (row + column) % 3 else "queries"
            crop = pixels[row * _SIDE :, column * _SIDE :][:_SIDE, :_SIDE]
            write_image(folder / side / name / f"{number}.png", crop)


def run(folder: Path, resources: Resources) -> Iterator[str]:
    lay_out(folder)
    options = similarity.Options(resources=resources)
    result = similarity.evaluate(folder / "gallery", folder / "queries", options=options)
    found = result.matches
    yield (
        f"{len(found.queries)} crops in queries/ were sought among {len(found.gallery)} others "
        f"in gallery/, from {len(result.classes)} photographs."
    )
    yield (
        f"The best match is from the right one for {result.success[1]:.0%}, "
        f"and classify names it for {result.accuracy:.0%}."
    )
    with drawing(folder / "retrieval.png", 1.15 * (_MATCHES + 1), 1.35 * len(_SHOWN)) as figure:
        for axes, name in zip(figure.subplots(len(_SHOWN), _MATCHES + 1), _SHOWN, strict=True):
            own = np.flatnonzero(result.truth == result.classes.index(name))
            query = own[len(own) // 2]
            show(axes[0], found.queries.item(query), "query")
            matches, scores = found.indices[query, :_MATCHES], found.scores[query]
            sources = [result.classes[number] for number in result.gallery_classes[matches]]
            for rank, pixels in enumerate(map(found.gallery.item, matches)):
                show(axes[rank + 1], pixels, f"{scores[rank]:.2f} bits")
                colour = _RIGHT if sources[rank] == name else _WRONG
                axes[rank + 1].spines[:].set(color=colour, linewidth=3)
            yield f"{name:<10} -> {sources[0]:<10} {scores[0]:.2f} extra bits a sample"
    yield "retrieval.png shows their matches: green from the same photograph, red from another."
