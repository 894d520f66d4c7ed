"""How much of an experiment to run."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpucomp.errors import InputError
from gpucomp.execution import Resources


@dataclass(frozen=True)
class Plan:
    """What is left empty takes the experiment's own default.

    Attributes:
        sample: Score the slow methods on this many random queries, and not on all.
        methods: The similarity methods to run.
        spacings: The degrees between the memorised views of an object.
        classes: The `classes.json` that gives the masks' colours.
    """

    sample: int | None = None
    methods: tuple[str, ...] = ()
    spacings: tuple[int, ...] = ()
    classes: Path | None = None
    resources: Resources = Resources()

    def __post_init__(self) -> None:
        if self.sample is not None and self.sample < 1:
            raise InputError(f"`sample` must be 1 or more, not {self.sample}")

    def drawn(self, eligible: np.ndarray) -> np.ndarray:
        """The positions of a sample of the true entries of `eligible`, in order.

        Samples are the head of one fixed shuffle. So a larger one holds a smaller, and those of
        overlapping sets share all the queries that they can.
        """
        shuffled = np.random.default_rng(0).permutation(len(eligible))
        return np.sort(shuffled[eligible[shuffled]][: self.sample])
