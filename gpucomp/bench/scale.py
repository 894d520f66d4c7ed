"""`neighbors` as a whole process on large collections: its time, its memory and its recall."""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gpucomp.bench.measure import Bench, Measurement
from gpucomp.bench.similarity import WIDTH
from gpucomp.io.samples import crops


def cases(bench: Bench) -> Iterator[Measurement]:
    small, large = bench.pick(40, 10_000, 10_000), bench.pick(150, 100_000, 100_000)
    images = crops(large, 64)[0]
    for count in (small, large):
        np.save(bench.folder / f"{count}.npy", images[:count])
    del images

    exact = _neighbors(bench, small, "exact")
    yield exact
    peer, peer_seconds = "exact, scaled from the smaller", exact.seconds * (large / small) ** 2
    every_pair = bench.on_gpu or bench.size != "quick"  # It takes minutes on a CPU.
    if every_pair:
        yield (exact := _neighbors(bench, large, "exact"))
        peer, peer_seconds = "exact", exact.seconds
    short = _neighbors(bench, large, "shortlist")
    notes = [short.note]
    if every_pair:
        found, best = (_scores(bench.folder / f"{kind}.csv") for kind in ("shortlist", "exact"))
        notes.append(f"recall {(found <= best[:, -1:]).mean():.1%}")
    yield Measurement(
        short.case, short.seconds, peer, peer_seconds, note=", ".join(filter(None, notes))
    )


def _neighbors(bench: Bench, count: int, kind: str) -> Measurement:
    stack, output = bench.folder / f"{count}.npy", bench.folder / f"{kind}.csv"
    budget = [] if bench.on_gpu else ["--memory", "2GB"]
    process = bench.command("neighbors", stack, "-k", 10, f"--{kind}", "-o", output, *budget)
    case = f"neighbors of {count:,} crops of 64 × 64, {kind}"
    flops = count * (count - 1) * 2 * WIDTH if kind == "exact" else None
    return Measurement(case, process.seconds, flops=flops, note=process.note, half=True)


def _scores(path: Path) -> np.ndarray:
    with path.open(newline="", encoding="utf-8") as file:
        return np.array([float(row["score"]) for row in csv.DictReader(file)]).reshape(-1, 10)
