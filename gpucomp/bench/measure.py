"""What a benchmark case is given, and what it reports."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gpucomp.backends import Backend
from gpucomp.backends.threads import usable_cores
from gpucomp.errors import GpucompError
from gpucomp.execution import Resources

_SETTLE_SECONDS = 0.2  # BLAS's threads spin on after a call, and would slow whatever is timed next.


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
        half: Whether a GPU does the operations in half precision, which has a higher ceiling.
    """

    case: str
    seconds: float
    peer: str | None = None
    peer_seconds: float | None = None
    flops: float | None = None
    traffic: float | None = None
    note: str | None = None
    half: bool = False


# The kernel's own record of the peak, since getrusage's starts from the parent's.
_CHILD = """
import atexit, pathlib
from gpucomp.cli import main
status = pathlib.Path("/proc/self/status")
if status.exists():
    atexit.register(lambda: print(status.read_text().partition("VmHWM:")[2].split()[0]))
main()
"""


class Process(NamedTuple):
    """The wall time of a whole command, and its peak resident bytes where the system tells."""

    seconds: float
    peak: int | None

    @property
    def note(self) -> str | None:
        return None if self.peak is None else f"peak {self.peak / 1e9:.2f} GB"


@dataclass(frozen=True)
class Bench:
    """The setting of a run. A suite is a module with `cases(bench) -> Iterator[Measurement]`.

    Attributes:
        folder: Scratch space for the data that cases make for themselves.
        size: `tiny` only shows that the cases run, `quick` takes a few seconds a case, and `full`
            has the sizes that the docs report. A GPU gets larger cases at each.
        protocol: A folder with `gallery/` and `queries/` to classify, in place of made-up ones.
        pictures: How many the suite `photographs` has, whatever the size.
    """

    resources: Resources
    backend: Backend
    folder: Path
    size: str = "quick"
    protocol: Path | None = None
    pictures: int | None = None

    @property
    def on_gpu(self) -> bool:
        return self.backend.name == "cuda"

    def pick(self, tiny: int, quick: int, full: int) -> int:
        return {"tiny": tiny, "quick": quick, "full": full}[self.size]

    @property
    def threads(self) -> int:
        return self.resources.threads or usable_cores()

    def race(self, *runs: Callable[[], object], repeats: int = 3) -> list[float]:
        """The least time of each of `runs`. They take turns, so a slow spell hits them alike."""
        rounds = 1 if self.size == "tiny" else repeats
        times = [[self._once(run) for run in runs] for _ in range(rounds)]
        return [min(own) for own in zip(*times, strict=True)]

    def seconds(self, run: Callable[[], object], repeats: int = 3) -> float:
        """The least time of `repeats` runs. The first, which may compile, is usually not it."""
        return self.race(run, repeats=repeats)[0]

    def _once(self, run: Callable[[], object]) -> float:
        if self.size != "tiny":
            time.sleep(_SETTLE_SECONDS)
        start = time.perf_counter()
        run()
        self.backend.synchronize()
        return time.perf_counter() - start

    def command(self, *words: object) -> Process:
        """Run `gpucomp WORDS` in a new process, on this run's device and threads."""
        flags = ["--device", self.backend.name]
        if self.resources.threads:
            flags += ["--threads", str(self.resources.threads)]
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", _CHILD, *map(str, words), *flags],
            capture_output=True,
            text=True,
            check=False,
        )
        seconds = time.perf_counter() - start
        if done.returncode:
            raise GpucompError(f"gpucomp {words[0]} failed: {done.stderr.strip()}")
        last = "".join(done.stdout.split()[-1:])
        return Process(seconds, 1024 * int(last) if sys.platform == "linux" else None)
