"""The papers' experiments, on data that the user has downloaded.

An experiment is a module with `run(data, plan) -> Findings`, and `TAKES`: the optional parts of a
`Plan` that it heeds.
"""

import importlib
from pathlib import Path

from gpucomp.errors import InputError
from gpucomp.experiments.plan import Plan
from gpucomp.experiments.results import Findings, Score
from gpucomp.io.files import PathLike

__all__ = ["NAMES", "Findings", "Plan", "Score", "reproduce"]

NAMES = (
    "coil",
    "textures",
    "retrieval",
    "languages",
    "buildings",
    "surveys",
    "eigenfaces",
    "digits",
)


def reproduce(name: str, data: PathLike, plan: Plan = Plan()) -> Findings:
    """Run one of `NAMES` on the folder `data`."""
    if name not in NAMES:
        raise InputError(f"unknown experiment {name!r}: use one of {', '.join(NAMES)}")
    if not Path(data).is_dir():
        raise InputError(f"{data}: not a folder; download the data set and unpack it first")
    experiment = importlib.import_module(f"{__name__}.{name}")
    given = {"methods": plan.methods, "spacings": plan.spacings, "classes": plan.classes}
    for option, value in given.items():
        if value and option not in experiment.TAKES:
            raise InputError(f"the {name} experiment takes no `{option}`")
    findings: Findings = experiment.run(Path(data), plan)
    return findings
