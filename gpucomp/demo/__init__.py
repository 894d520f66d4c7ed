"""Each method at work on photographs that ship with scikit-image.

A part is a module with `run(folder, resources) -> Iterator[str]`, which draws its pictures in
`folder` and yields lines that say what it found.
"""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from gpucomp.execution import Resources
from gpucomp.io import container
from gpucomp.io.files import replacing
from gpucomp.io.outputs import Guard

_PARTS = {
    "copies": "Copies and objects",
    "retrieval": "Retrieval by compression",
    "fractal": "Fractal compression",
    "texture": "Texture segmentation",
    "pca": "Eigenfaces",
}


def run(folder: Path, resources: Resources, overwrite: bool = False) -> Iterator[str]:
    """Run every part, and yield what to print.

    The parts draw in a scratch folder, and their files then pass the guard into `folder`.
    """
    guard = Guard(overwrite=overwrite)
    for name, title in _PARTS.items():
        yield title
        with TemporaryDirectory() as scratch:
            for line in import_module(f"{__name__}.{name}").run(Path(scratch), resources):
                yield f"  {line}"
            _deliver(Path(scratch), folder, guard)
    yield f"The pictures are in {folder}"


def _deliver(scratch: Path, folder: Path, guard: Guard) -> None:
    outputs = {}
    for file in sorted(scratch.rglob("*.*")):
        kind = container.kind_of(file) or "demo picture"
        outputs[file] = guard.claim(folder / file.relative_to(scratch), kind, [file.suffix])
    for file, output in outputs.items():
        with replacing(output) as partial:
            partial.write_bytes(file.read_bytes())
