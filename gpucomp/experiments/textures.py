"""Heidemann and Ritter's figure 2: matching each view of a texture with its partner."""

import re
from pathlib import Path

import numpy as np

from gpucomp.errors import InputError
from gpucomp.experiments import data, recognition
from gpucomp.experiments.plan import Plan
from gpucomp.experiments.results import Findings, Score
from gpucomp.io.labels import labels_for

TAKES = ("methods",)

_PUBLISHED = {"gzip": 78.0, "bzip2": 75.0, "correlation": 6.0, "histogram": 49.0}
_MAKERS_NAME = re.compile(r"[A-Za-z]+\.\d{4}")  # As in Bark.0000.ppm.


def run(folder: Path, plan: Plan) -> Findings:
    methods = recognition.methods_of(plan)
    (gallery, queries), how = _views(folder, plan)
    scores, count = [], len(queries.labels)
    for method in methods:
        asked = queries.take(recognition.queries_for(method, np.ones(count, bool), plan))
        sides = [asked.items, gallery.items]
        if method == "correlation":
            sides = [data.one_size(side, gallery.items[0]) for side in sides]
        best = recognition.similarities(method, sides[0], sides[1], plan).argmax(axis=1)
        hits = gallery.labels[best] == asked.labels
        scores.append(Score.of(method, "matched", hits, count, _PUBLISHED.get(method)))
    notes = [
        f"{count:,} grey views are sought among {len(gallery.labels):,}: {how}.",
        "The paper's 50 pairs from VisTex, each two photographs of 512 × 512, are not listed in "
        "it, so the data differs.",
    ]
    return Findings("Textures matched with their partner, in percent", "", scores, notes)


def _views(folder: Path, plan: Plan) -> tuple[list[data.Dataset], str]:
    """The memorised views and the unknown ones, and how they were chosen."""
    if given := data.given_split(folder, plan):
        return given, "the folder's own split"
    found = data.find(folder)
    folders = labels_for(found.names)
    as_shipped = all(_MAKERS_NAME.fullmatch(Path(name).stem) for name in found.names)
    if 1 < len(set(folders)) < len(folders) and not as_shipped:
        return data.split(data.load(found, plan), 0), "each folder's first image is memorised"
    if len(found) < 2:
        raise InputError(f"{folder}: the experiment needs the images of two textures or more")
    images, labels = data.load(found, plan, found.names)
    middles = [(image, *(extent // 2 for extent in image.shape)) for image in images]
    first = data.Dataset([image[:y, :x] for image, y, x in middles], labels)
    second = data.Dataset([image[y:, x:] for image, y, x in middles], labels)
    return [first, second], "a pair is the top left and the bottom right quarter of one image"
