"""Reading handwritten digits from their principal components."""

from pathlib import Path

from gpucomp.errors import InputError
from gpucomp.experiments import components, data
from gpucomp.experiments.plan import Plan
from gpucomp.experiments.results import Findings
from gpucomp.io.folders import walk
from gpucomp.io.images.stacks import is_stack
from gpucomp.io.labels import labels_for

TAKES = ()

_SIZES = (5, 10, 20, 50)
_LEARNT = 6 / 7  # As in MNIST.


def run(folder: Path, plan: Plan) -> Findings:
    if not (sides := _as_shipped(folder, plan) or data.given_split(folder, plan)):
        whole = data.load(data.find(folder), plan)
        data.require_classes(whole.labels, folder, "MNIST's four files, or a folder for each digit")
        sides = data.split(whole, _LEARNT)
    gallery, queries = sides
    notes = [
        f"{len(queries.labels):,} digits are read after learning from {len(gallery.labels):,}.",
        components.NO_FIGURE,
    ]
    scores = components.scores(gallery, queries, _SIZES, plan)
    return Findings("Digits read, in percent", "components", scores, notes)


def _as_shipped(folder: Path, plan: Plan) -> list[data.Dataset] | None:
    """MNIST's training and test sets, gzipped or not, if `folder` holds IDX files."""
    files = [Path(file) for file in walk(folder) if is_stack(file)]

    def named(start: str) -> Path:
        for file in files:
            if file.name.startswith(start):
                return file
        raise InputError(f"{folder}: MNIST has four files, and the one named {start}... is missing")

    sides = []
    for side in ("train", "t10k") if files else ():
        found = data.find(named(f"{side}-images"))
        labels = labels_for(found.names, named(f"{side}-labels"))
        sides.append(data.load(found, plan, labels))
    return sides or None
