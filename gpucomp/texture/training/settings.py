"""How much work learning does, and what all its steps share."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpucomp.execution import Resources, Runtime
from gpucomp.texture.recognition.recognizers import NEEDS

_GPU_SECONDS = 5  # What a GPU could take off one core. The networks are trained on the host.


@dataclass(frozen=True)
class TrainingSettings:
    """Those of any learning within `with settings.applied():`. Less is quicker and rougher."""

    steps: int = 1200  # Of gradient descent, for a final network.
    folds: int = 4
    sample_share: float = 1  # Scales every number of examples, views and blocks that is drawn.

    @contextmanager
    def applied(self) -> Iterator[None]:
        token = _APPLIED.set(self)
        try:
            yield
        finally:
            _APPLIED.reset(token)


_APPLIED = ContextVar("training settings", default=TrainingSettings())  # noqa: B039  It is frozen.


class TrainingRun(NamedTuple):
    runtime: Runtime
    rng: np.random.Generator
    settings: TrainingSettings

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.settings.sample_share))


@contextmanager
def training_run(resources: Resources, seed: int) -> Iterator[TrainingRun]:
    """On this machine: a sample would take longer to send to a cluster than to learn from."""
    with Runtime.open(replace(resources, client=None), NEEDS, _GPU_SECONDS) as runtime:
        yield TrainingRun(runtime, np.random.default_rng(seed), _APPLIED.get())
