"""Recognition against a gallery that grows: the nearest enrolled person, or "unknown".

Face space finds the candidates, and their pixels decide. The distance within face space is no
basis for a threshold: it shrinks for any image that the components were not fitted to, so that
impostors, and even images of nothing, come closer to the gallery than its own people are to
each other. Distances are RMS differences in grey levels.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from gpucomp.errors import InputError
from gpucomp.execution import Resources, Runtime, fitting, spans, topk
from gpucomp.execution.rows import ALL
from gpucomp.io.items import Items
from gpucomp.io.labels import Labels
from gpucomp.io.tables.results import UNKNOWN, Predictions
from gpucomp.io.tables.spreadsheets import clean_name
from gpucomp.pca import solvers
from gpucomp.pca.basis import project
from gpucomp.pca.classification import Answers
from gpucomp.pca.matrix import Rows
from gpucomp.pca.model import Model
from gpucomp.pca.reading import images_of, read_rows, runtime_for

_PROBES = 1000
# The target for a gallery with one image a person, which shows no distances between genuine pairs.
_FALSE_ACCEPTS = 0.05


class Rates(NamedTuple):
    """Shares from 0 to 1, each None if there was no query to measure it on.

    Attributes:
        false_accepts: Of the impostors, those taken for somebody enrolled.
        false_rejects: Of the enrolled, those called unknown.
        misnamed: Of the enrolled, those taken for somebody else.
    """

    false_accepts: float | None
    false_rejects: float | None
    misnamed: float | None = None


class Calibration(NamedTuple):
    """A threshold, and the rates that it gives on the gallery's own images."""

    threshold: float
    rates: Rates


def enroll(
    model: Model, items: Items, labels: Labels = None, *, resources: Resources = Resources()
) -> Model:
    """`model` with `items` in its gallery. An image that is already there takes its new label.

    >>> from gpucomp.io.samples import faces
    >>> model = enroll(Model.fit(faces(), 20), faces()[:3], ["Ann", "Bo", "Cy"])
    >>> identify(model, faces()[[1, 50]], threshold=10).labels
    ['Bo', None]
    """
    collection = images_of(items)
    collection, given = collection.labelled(collection.labels(labels))
    with runtime_for(resources, collection) as runtime:
        found = read_rows(collection, runtime, model.layout)
        vectors = runtime.backend.download(found.rows.store[ALL, ALL])
    names = [clean_name(given[position]) for position in found.positions]
    if UNKNOWN in names:
        raise InputError(
            f"a label cannot be {UNKNOWN!r}, the answer for those who are not enrolled"
        )
    everyone, vectors = (*model.labels, *names), np.concatenate([model.enrolled, vectors])
    latest = {sha256(vector.data).digest(): number for number, vector in enumerate(vectors)}
    kept = list(latest.values())
    return model.with_gallery(vectors[kept], (everyone[at] for at in kept))


def remove(model: Model, labels: Iterable[str]) -> Model:
    """`model` without the images of these people."""
    leaving = set(map(clean_name, labels))
    if absent := sorted(leaving - set(model.labels)):
        raise InputError(f"{absent[0]!r} is not enrolled")
    kept = [number for number, label in enumerate(model.labels) if label not in leaving]
    return model.with_gallery(model.enrolled[kept], (model.labels[at] for at in kept))


def identify(
    model: Model,
    items: Items,
    threshold: float | None = None,
    *,
    resources: Resources = Resources(),
) -> Answers:
    """Each query's nearest enrolled person, or None if further than `threshold`, and the distance.

    By default the threshold is that of `calibrate`.
    """
    if threshold is None:
        threshold = calibrate(model, resources=resources).threshold
    if not threshold >= 0:
        raise InputError(f"the threshold is a distance, 0 or more, and not {threshold}")
    collection, results = images_of(items), []
    with runtime_for(resources, collection) as runtime:
        gallery = _coefficients(model, runtime)
        asked = read_rows(collection, runtime, model.layout)
        rows, queries = asked.rows, project(model.basis, asked.rows, runtime)
        for span in spans(len(rows), fitting(runtime.host_memory // 4, rows.width, len(rows))):
            pixels = model.enrolled, runtime.backend.download(rows.store[span, ALL])
            results.append(topk.nearest_vectors(gallery, queries[span], runtime, pixels))
    indices, distances = map(np.concatenate, zip(*results, strict=True))
    distances /= np.sqrt(model.layout.width)
    labels = [
        model.labels[index] if distance <= threshold else None
        for index, distance in zip(indices, distances, strict=True)
    ]
    return Answers(asked.names(collection), labels, distances)


def calibrate(
    model: Model, false_accepts: float | None = None, *, resources: Resources = Resources()
) -> Calibration:
    """The threshold at which the two errors are equally common, or `false_accepts` is not passed.

    Each of up to 1,000 gallery images is tried twice: against its owner's other images, and as an
    impostor against everybody else's.
    """
    if false_accepts is not None and not 0 <= false_accepts < 1:
        raise InputError(f"the rate of false accepts is a share under 1, not {false_accepts}")
    with Runtime.open(
        resources, solvers.NEEDS, model.enrolled.size * solvers.SECONDS_A_VALUE
    ) as runtime:
        genuine, impostors = _trials(model, runtime)
    if not len(impostors) and (false_accepts is not None or not len(genuine)):
        raise InputError("one person is too few to calibrate on: enroll more, or give `threshold`")
    if not len(impostors):
        threshold = genuine[-1]
    elif false_accepts is not None or not len(genuine):
        target = _FALSE_ACCEPTS if false_accepts is None else false_accepts
        threshold = np.nextafter(impostors[int(target * len(impostors))], 0)
    else:
        both = np.sort(np.concatenate([genuine, impostors]))
        cuts = (both[:-1] + both[1:]) / 2
        accepted = np.searchsorted(impostors, cuts, "right") / len(impostors)
        rejected = 1 - np.searchsorted(genuine, cuts, "right") / len(genuine)
        threshold = cuts[np.maximum(accepted, rejected).argmin()]
    rates = Rates(_share(impostors <= threshold), _share(genuine > threshold))
    return Calibration(float(threshold), rates)


def error_rates(answers: Predictions, truth: Sequence[object], enrolled: Collection[str]) -> Rates:
    """The errors in `answers`. A query whose `truth` is not among `enrolled` is an impostor."""
    people = set(enrolled)
    pairs = [pair for pair in zip(answers.labels, map(clean_name, truth), strict=True) if pair[1]]
    known = [(found, true) for found, true in pairs if true in people]
    return Rates(
        _share([found is not None for found, true in pairs if true not in people]),
        _share([found is None for found, _ in known]),
        _share([found not in (None, true) for found, true in known]),
    )


def _share(flags: Sequence[bool] | np.ndarray) -> float | None:
    return float(np.mean(flags)) if len(flags) else None


def _coefficients(model: Model, runtime: Runtime) -> np.ndarray:
    if not model.labels:
        raise InputError("nobody is enrolled in this model: run `gpucomp pca enroll` first")
    return project(model.basis, Rows(model.enrolled), runtime)


def _trials(model: Model, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
    """The probes' sorted distances to their owners' nearest other images, and to other people's."""
    gallery = _coefficients(model, runtime)
    owners, numbers = np.unique(model.labels, return_inverse=True)[1], np.arange(len(gallery))
    probes = np.random.default_rng(0).permutation(numbers)[:_PROBES]

    def same_owner(asked: slice, part: slice) -> np.ndarray:
        return owners[probes[asked], None] == owners[part]

    def not_genuine(asked: slice, part: slice) -> np.ndarray:
        return ~same_owner(asked, part) | (probes[asked, None] == numbers[part])

    def distances(excluded: topk.Excluded) -> np.ndarray:
        pixels = model.enrolled, model.enrolled[probes]
        found = topk.nearest_vectors(gallery, gallery[probes], runtime, pixels, excluded)[1]
        return np.sort(found[np.isfinite(found)]) / np.sqrt(model.layout.width)

    return distances(not_genuine), distances(same_owner)
