"""What the experiments on recognition by compression share."""

import logging
from collections.abc import Sequence

import numpy as np

from gpucomp.experiments.plan import Plan
from gpucomp.similarity import methods, pairwise
from gpucomp.similarity.methods.compressors import CODECS

log = logging.getLogger(__name__)

#: The paper's four, and ours.
METHODS = ("gzip", "bzip2", "correlation", "histogram", "context")

_MANY_BYTES = 1e10  # Five minutes of gzip on one core.


def methods_of(plan: Plan, default: Sequence[str] = METHODS) -> list[str]:
    """The methods to run, each spelled one way: `GZIP:6` is `gzip`."""
    found = map(methods.named, plan.methods or default)
    spelled = (m.name if m == methods.named(m.name) else f"{m.name}:{m.level}" for m in found)
    return list(dict.fromkeys(spelled))


def queries_for(method: str, eligible: np.ndarray, plan: Plan) -> np.ndarray:
    """The positions of the queries: a sample for a compressor, and all for the fast methods."""
    slow = methods.named(method).name in CODECS
    return plan.drawn(eligible) if slow else np.flatnonzero(eligible)


def similarities(
    method: str, left: Sequence[np.ndarray], right: Sequence[np.ndarray], plan: Plan
) -> np.ndarray:
    """The paper's measure for every pair, with a row for each of `left`."""
    joined = len(left) * len(right) * (left[0].size + right[0].size)
    if methods.named(method).name in CODECS and joined > _MANY_BYTES:
        quicker = "a smaller `sample`" if plan.sample else "`sample=50`"
        log.info("%s has %.0f GB to compress; %s is quicker", method, joined / 1e9, quicker)
    scores: np.ndarray = pairwise(
        left, right, method=method, measure="similarity", **plan.resources.keywords()
    )
    return scores
