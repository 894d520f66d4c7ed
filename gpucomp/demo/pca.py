"""Eigenfaces of a hundred faces: what they look like, and how they compress and recognise."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gpucomp import pca
from gpucomp.execution import Resources
from gpucomp.io import samples
from gpucomp.reports import pca as views

_COMPONENTS = 40
_ENROLLED = 70
_NOISE = 15


def run(folder: Path, resources: Resources) -> Iterator[str]:
    faces = samples.faces()
    model = pca.Model.fit(faces, _COMPONENTS, resources=resources)
    shown = [(f"face {number}", faces[number].reshape(-1)) for number in range(3)]
    drawn = [folder / f"pca-{name}" for name in views.FIGURES]
    views.draw(drawn, model, shown)
    yield (
        f"{_COMPONENTS} eigenfaces hold {model.basis.shares.sum():.0%} of the variance of "
        f"{len(faces)} faces ({', '.join(path.name for path in drawn)})."
    )

    with tempfile.TemporaryDirectory() as scratch:
        done = pca.compress(faces, Path(scratch, "faces.pcz"), psnr=25, resources=resources)
    yield f"At {done.psnr:.0f} dB the faces shrink {done.ratio:.1f} times, with the basis counted."

    # There is one photograph of each person, so the second sight of them is a noisy copy.
    names = [f"person {number}" for number in range(len(faces))]
    noisy = model.layout.picture(
        np.random.default_rng(0).normal(faces, _NOISE).reshape(len(faces), -1)
    )
    model = pca.enroll(model, faces[:_ENROLLED], names[:_ENROLLED], resources=resources)
    labels = pca.identify(model, noisy, resources=resources).labels
    named = sum(map(str.__eq__, names, map(str, labels)))
    yield (
        f"From noisy copies, {named} of the {_ENROLLED} enrolled people are named, and "
        f"{labels[_ENROLLED:].count(None)} of {len(faces) - _ENROLLED} impostors rejected."
    )
