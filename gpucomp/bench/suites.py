"""Running the suites, measuring the machine's ceilings, and reporting both."""

import importlib
import logging
import platform
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpucomp.backends.cuda import CudaBackend
from gpucomp.backends.products import Products
from gpucomp.bench.measure import Bench, Measurement
from gpucomp.errors import InputError
from gpucomp.execution import Resources, Runtime

log = logging.getLogger(__name__)

SUITES = ("similarity", "duplicates", "scale", "photographs", "fractal", "texture", "pca", "host")
SIZES = ("tiny", "quick", "full")


class Ceilings(NamedTuple):
    """The best rates measured here: operations a second in matrix products, and bytes in copies."""

    flops: float
    half_flops: float
    traffic: float

    @classmethod
    def of(cls, bench: Bench) -> "Ceilings":
        backend, xp = bench.backend, bench.backend.xp
        side = bench.pick(64, 2048, 3072) * (4 if bench.on_gpu and bench.size != "tiny" else 1)
        square = backend.upload(np.random.default_rng(0).random((side, side), np.float32))
        products = backend.use(Products)
        narrow, other = products.narrow(square), products.narrow(square + 1)
        source, target = xp.ones((2, 16 * side, side // 2), np.float32)

        def copy(start: int, stop: int) -> None:
            target[start:stop] = source[start:stop]

        return cls(
            2 * side**3 / bench.seconds(lambda: square @ square, 5),
            2 * side**3 / bench.seconds(lambda: products.multiply(narrow, other), 5),
            2 * source.nbytes / bench.seconds(lambda: backend.split(copy, len(source)), 5),
        )

    def share(self, found: Measurement) -> float | None:
        """The time that the case's operations or bytes need at least, over the time it took."""
        rate = self.half_flops if found.half else self.flops
        least = max((found.flops or 0) / rate, (found.traffic or 0) / self.traffic)
        return least / found.seconds or None


@dataclass(frozen=True)
class Report:
    device: str
    hardware: str
    threads: int
    ceilings: Ceilings
    measurements: list[Measurement]

    def to_json(self) -> dict[str, Any]:
        cases = [
            {
                **asdict(found),
                "ratio": found.peer_seconds and found.peer_seconds / found.seconds,
                "share_of_ceiling": self.ceilings.share(found),
            }
            for found in self.measurements
        ]
        machine = {"device": self.device, "hardware": self.hardware, "threads": self.threads}
        return {**machine, "ceilings": self.ceilings._asdict(), "cases": cases}

    def lines(self) -> Iterator[str]:
        """A Markdown table, which also reads well in a terminal."""
        flops, half, traffic = (rate / 1e9 for rate in self.ceilings)
        halves = f" ({half:,.0f} in half precision)" if self.device == "cuda" else ""
        yield f"{self.hardware}, {self.threads} threads."
        yield f"Ceilings: {flops:,.0f} GFLOP/s{halves}, {traffic:,.0f} GB/s.\n"
        rows = [["Case", "Seconds", "Peer", "Times as fast", "Of ceiling", "Note"]]
        for case in self.to_json()["cases"]:
            ratio, share = case["ratio"], case["share_of_ceiling"]
            rows.append(
                [
                    case["case"],
                    _figure(case["seconds"]),
                    case["peer"] or "",
                    _figure(ratio) if ratio else "",
                    f"{share:.0%}" if share else "",
                    case["note"] or "",
                ]
            )
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        for row in rows:
            yield f"| {' | '.join(map(str.ljust, row, widths))} |"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def run(
    suites: Sequence[str],
    size: str,
    resources: Resources,
    protocol: Path | None = None,
    pictures: int | None = None,
) -> Report:
    """Run the named suites, or all of them."""
    for kind, given, known in (("suite", suites, SUITES), ("size", [size], SIZES)):
        if unknown := [name for name in given if name not in known]:
            raise InputError(f"unknown {kind} {unknown[0]!r}: use one of {', '.join(known)}")
    with Runtime.open(resources, [Products]) as runtime, tempfile.TemporaryDirectory() as folder:
        backend = runtime.backend
        bench = Bench(resources, backend, Path(folder), size, protocol, pictures)
        hardware = (
            backend.card() if isinstance(backend, CudaBackend) else f"{platform.machine()} CPU"
        )
        ceilings, measurements = Ceilings.of(bench), []
        for suite in suites or SUITES:
            for found in importlib.import_module(f"gpucomp.bench.{suite}").cases(bench):
                log.info("%s: %s s", found.case, _figure(found.seconds))
                measurements.append(found)
            # A shared machine has slow spells, so the ceilings are the best of several tries.
            ceilings = Ceilings(*map(max, ceilings, Ceilings.of(bench)))
    return Report(backend.name, hardware, runtime.threads, ceilings, measurements)
