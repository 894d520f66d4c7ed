"""Each method at work on photographs that ship with scikit-image.

A part is a module with `run(folder, resources) -> Iterator[str]`, which draws its pictures in
`folder` and yields lines that say what it found.
"""

import importlib
from collections.abc import Iterator
from pathlib import Path

from gpucomp.execution import Resources
from gpucomp.io.files import check_output

_PARTS = {
    "retrieval": "Retrieval by compression",
    "fractal": "Fractal compression",
    "texture": "Texture segmentation",
    "pca": "Eigenfaces",
}


def run(folder: Path, resources: Resources) -> Iterator[str]:
    """Run every part, and yield what to print."""
    check_output(folder / "retrieval.png")
    for name, title in _PARTS.items():
        yield title
        for line in importlib.import_module(f"{__name__}.{name}").run(folder, resources):
            yield f"  {line}"
    yield f"The pictures are in {folder}"
