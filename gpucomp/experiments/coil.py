"""Heidemann and Ritter's figure 1: recognising the objects of COIL-100 from a few views."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from gpucomp.errors import InputError
from gpucomp.experiments import data, recognition
from gpucomp.experiments.plan import Plan
from gpucomp.experiments.results import Findings, Score
from gpucomp.io.labels import labels_for

TAKES = ("methods", "spacings")

_METHODS = ("gzip:1", "gzip", "gzip:9", "bzip2", "correlation", "histogram", "context")
# Each is a multiple of the first, so that the others cost almost no further pairs.
_SPACINGS = (20, 40, 60, 120, 180, 360)
_PUBLISHED = {
    ("gzip", 10): 99.4,
    ("gzip:1", 20): 97.17,
    ("gzip", 20): 98.30,
    ("gzip:9", 20): 98.28,
    ("bzip2", 20): 90.19,
    ("correlation", 20): 94.72,
    ("histogram", 20): 89.9,
    ("gzip", 120): 82.0,
}
_MAKERS_NAME = re.compile(r"(obj\d+)__\d+")
_LAYOUT = "files named as obj7__35.png, or a folder of views for each object"


def run(folder: Path, plan: Plan) -> Findings:
    spacings = sorted(set(plan.spacings or _SPACINGS))
    methods = recognition.methods_of(plan, _METHODS)
    found = data.find(folder)
    labels, angles = _poses(list(found.names))
    data.require_classes(labels, folder, _LAYOUT)
    memorised = np.array([_memorised(angles, spacing, folder) for spacing in spacings])
    views = data.load(found, plan, labels)
    scores = []
    for method in methods:
        outcomes = _hits(method, views, memorised, plan)
        for spacing, known, hits in zip(spacings, memorised, outcomes, strict=True):
            published = _PUBLISHED.get((method, spacing))
            scores.append(Score.of(method, f"{spacing}°", hits, (~known).sum(), published))
    objects = len(set(labels))
    notes = [
        f"{len(labels):,} grey views of {objects} objects. The views at multiples of the spacing "
        "are memorised, and each of the others takes the label of its most similar one."
    ]
    if (objects, len(labels)) != (100, 7200):
        notes.append("This is not the paper's data, which is 7,200 views of 100 objects.")
    return Findings("Objects recognised, in percent", "spacing", scores, notes)


def _poses(names: list[str]) -> tuple[list[str], np.ndarray]:
    """Each view's object, and its angle in degrees.

    The last number of a name is its angle, unless the numbers only count the views, as in COIL-20.
    Those are taken to go once round in equal steps.
    """
    stems = [Path(name).stem for name in names]
    labels = [
        named[1] if (named := _MAKERS_NAME.fullmatch(stem)) else folder
        for stem, folder in zip(stems, labels_for(names), strict=True)
    ]
    numbers = []
    for name, stem in zip(names, stems, strict=True):
        if not (found := re.findall(r"\d+", stem)):
            raise InputError(f"{name}: its name gives no angle; the experiment needs {_LAYOUT}")
        numbers.append(int(found[-1]))
    angles, objects = np.array(numbers, float), np.array(labels)
    if (np.diff(np.unique(angles)) == 1).any():
        for label in set(labels):
            own = angles[objects == label]
            angles[objects == label] = (own - own.min()) * 360 / (np.ptp(own) + 1)
    return labels, angles


def _memorised(angles: np.ndarray, spacing: int, folder: Path) -> np.ndarray:
    if not 0 < spacing <= 360:
        raise InputError(f"`spacings` is in degrees, from 1 to 360, not {spacing}")
    known = angles % spacing == 0
    if known.all() or not known.any():
        raise InputError(
            f"{folder}: a spacing of {spacing}° memorises {'every' if known.any() else 'no'} "
            "view; give another `spacings`"
        )
    return known


def _hits(method: str, views: data.Dataset, memorised: np.ndarray, plan: Plan) -> list[np.ndarray]:
    """For each row of `memorised`, which of its queries are recognised. No pair is scored twice."""
    asked = [recognition.queries_for(method, ~known, plan) for known in memorised]
    spacings_of: dict[int, list[int]] = defaultdict(list)
    for spacing, queries in enumerate(asked):
        for query in queries.tolist():
            spacings_of[query].append(spacing)
    alike: dict[bytes, list[int]] = defaultdict(list)  # Queries that need the same views.
    for query, spacings in spacings_of.items():
        alike[memorised[spacings].any(axis=0).tobytes()].append(query)

    hits = np.zeros(memorised.shape, bool)
    for needed, group in alike.items():
        columns = np.flatnonzero(np.frombuffer(needed, bool))
        left, right = views.take(np.array(group)), views.take(columns)
        scores = recognition.similarities(method, left.items, right.items, plan)
        for spacing, known in enumerate(memorised[:, columns]):
            best = np.where(known, scores, -np.inf).argmax(axis=1)
            hits[spacing, group] = right.labels[best] == left.labels
    return [row[queries] for row, queries in zip(hits, asked, strict=True)]
