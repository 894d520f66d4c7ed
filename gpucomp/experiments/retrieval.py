"""Heidemann and Ritter's figure 3: retrieving photographs of the query's category."""

from pathlib import Path

import numpy as np

from gpucomp.experiments import data, recognition
from gpucomp.experiments.plan import Plan
from gpucomp.experiments.results import Findings, Score
from gpucomp.io.labels import labels_for

TAKES = ("methods",)

_DEPTH = 6
_PUBLISHED = {"gzip": 73.8, "bzip2": 79.6, "correlation": 27.5, "histogram": 56.4}  # At k = 1.
_LAYOUT = "a folder for each category, or Wang's files 0.jpg to 999.jpg"


def run(folder: Path, plan: Plan) -> Findings:
    methods = recognition.methods_of(plan)
    found = data.find(folder)
    labels = _categories(list(found.names))
    data.require_classes(labels, folder, _LAYOUT)
    whole = data.load(found, plan, labels)
    scores = []
    for method in methods:
        items = whole.items
        if method == "correlation":
            items = data.one_size(items, items[0])
        asked = recognition.queries_for(method, np.ones(len(items), bool), plan)
        similar = recognition.similarities(method, [items[at] for at in asked], items, plan)
        similar[np.arange(len(asked)), asked] = -np.inf
        best = np.argsort(-similar, axis=1, kind="stable")[:, : min(_DEPTH, len(items) - 1)]
        success = np.logical_or.accumulate(whole.labels[best] == whole.labels[asked, None], axis=1)
        for k, hits in enumerate(success.T, 1):
            published = _PUBLISHED.get(method) if k == 1 else None
            scores.append(Score.of(method, f"k = {k}", hits, len(items), published))
    notes = [
        f"Each of {len(labels):,} grey images in {len(set(labels))} categories is sought among "
        "the others. For correlation all take the size of the first.",
        "The paper's own 20 categories of 80 Corel images cannot be downloaded, so the data "
        "differs. It also reports over 90% for gzip and bzip2 at k = 4.",
    ]
    return Findings("Queries with their category among k results, in percent", "", scores, notes)


def _categories(names: list[str]) -> list[str]:
    """Wang's set is one folder, in which each hundred numbers is a category."""
    folders, stems = labels_for(names), [Path(name).stem for name in names]
    if len(set(folders)) == 1 and all(stem.isdecimal() for stem in stems):
        return [str(int(stem) // 100) for stem in stems]
    return folders
