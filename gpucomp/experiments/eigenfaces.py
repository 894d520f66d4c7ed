"""Recognising faces by their coefficients on the eigenfaces."""

from pathlib import Path

from gpucomp.experiments import components, data
from gpucomp.experiments.plan import Plan
from gpucomp.experiments.results import Findings

TAKES = ()

_SIZES = (5, 10, 20, 50, 100)


def run(folder: Path, plan: Plan) -> Findings:
    how = "the folder's own split"
    if not (sides := data.given_split(folder, plan)):
        whole = data.load(data.find(folder), plan)
        data.require_classes(whole.labels, folder, "a folder of images for each person")
        sides, how = data.split(whole, 0.5), "the first half of each person's images"
    gallery, queries = sides
    notes = [
        f"{len(queries.labels):,} faces of {len(set(gallery.labels))} people are recognised from "
        f"{len(gallery.labels):,} others: {how}.",
        components.NO_FIGURE,
    ]
    scores = components.scores(gallery, queries, _SIZES, plan)
    return Findings("Faces recognised, in percent", "eigenfaces", scores, notes)
