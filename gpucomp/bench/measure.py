"""What a benchmark case is given, and what it reports."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gpucomp.backends import Backend
from gpucomp.execution import Resources


@dataclass(frozen=True)
class Measurement:
    """One row of `gpucomp bench`.

    Attributes:
        case: What ran, with its size.
        seconds: From host data to host result, so transfers count.
        peer: What it is compared with, timed in the same run on the same data.
        flops: Floating-point operations that the method needs, a multiply-add being two.
        traffic: Bytes that the method must move through main memory.
        note: Anything else that was measured, such as a recall or a peak of memory.
    """

    case: str
    seconds: float
    peer: str | None = None
    peer_seconds: float | None = None
    flops: float | None = None
    traffic: float | None = None
    note: str | None = None


@dataclass(frozen=True)
class Bench:
    """The setting of a run. A suite is a module with `cases(bench) -> Iterator[Measurement]`.

    Attributes:
        folder: Scratch space for the data that cases make for themselves.
        size: `tiny` only shows that the cases run, `quick` takes a few seconds a case, and `full`
            has the sizes that the docs report. A GPU gets larger cases at each.
    """

    resources: Resources
    backend: Backend
    folder: Path
    size: str = "quick"

    @property
    def on_gpu(self) -> bool:
        return self.backend.name == "cuda"

    def pick(self, tiny: int, quick: int, full: int) -> int:
        return {"tiny": tiny, "quick": quick, "full": full}[self.size]

    def seconds(self, run: Callable[[], object], repeats: int = 3) -> float:
        """The least time of `repeats` runs. The first, which may compile, is usually not it."""
        times = []
        for _ in range(1 if self.size == "tiny" else repeats):
            start = time.perf_counter()
            run()
            self.backend.synchronize()
            times.append(time.perf_counter() - start)
        return min(times)
