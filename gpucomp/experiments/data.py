"""Reading a data set, and dividing it into a gallery and queries."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpucomp.backends.threads import ordered_map, usable_cores
from gpucomp.errors import InputError
from gpucomp.execution import spans
from gpucomp.experiments.plan import Plan
from gpucomp.io import images
from gpucomp.io.items import Collection, Reading
from gpucomp.io.labels import labels_for

_BATCH = 64
_SIDES = (("gallery", "queries"), ("train", "test"), ("training", "testing"))


class Dataset(NamedTuple):
    """Items in memory, and a label for each."""

    items: Sequence[np.ndarray]
    labels: np.ndarray

    def take(self, positions: np.ndarray) -> Dataset:
        return Dataset([self.items[at] for at in positions], self.labels[positions])


def find(folder: Path, are_images: bool = True) -> Collection:
    """The items under `folder`. Images are read in grey, as in all the papers."""
    found = Collection.of(folder, Reading(grey=True, strict=True))
    if found.are_images != are_images:
        raise InputError(f"{folder}: this experiment needs {'images' if are_images else 'texts'}")
    return found


def load(found: Collection, plan: Plan, labels: Sequence[str] | None = None) -> Dataset:
    """Read every item. Its label is by default the name of its folder."""
    threads = plan.resources.threads or usable_cores()
    batches = ordered_map(found.read_batch, spans(len(found), _BATCH), threads)
    items = [item for batch in batches for item in batch.items]
    return Dataset(items, np.array(labels_for(found.names) if labels is None else labels))


def require_classes(labels: Sequence[str] | np.ndarray, folder: Path, layout: str) -> None:
    """Refuse data with nothing to tell apart, or nothing left to ask once a class is memorised."""
    counts = Counter(labels)
    if len(counts) < 2 or max(counts.values()) < 2:
        raise InputError(f"{folder}: found no two classes with items to spare; it needs {layout}")


def given_split(folder: Path, plan: Plan, are_images: bool = True) -> list[Dataset] | None:
    """The gallery and the queries, if `folder` comes divided into such subfolders by label."""
    for names in _SIDES:
        if all((folder / name).is_dir() for name in names):
            gallery, queries = (load(find(folder / name, are_images), plan) for name in names)
            if len(set(gallery.labels) & set(queries.labels)) < 2:
                raise InputError(
                    f"{folder}: {' and '.join(names)} each need a folder for each label, "
                    "named alike on both sides"
                )
            return [gallery, queries]
    return None


def split(whole: Dataset, share: float) -> list[Dataset]:
    """A gallery of the first `share` of each class, and at least one item; the rest as queries."""
    memorised = np.zeros(len(whole.labels), bool)
    for label in set(whole.labels):
        members = np.flatnonzero(whole.labels == label)
        memorised[members[: max(1, int(share * len(members)))]] = True
    return [whole.take(np.flatnonzero(side)) for side in (memorised, ~memorised)]


def one_size(items: Sequence[np.ndarray], like: np.ndarray) -> list[np.ndarray]:
    """The images resized to the shape of `like`, as correlation needs."""
    return [images.resize(item, *like.shape) for item in items]
