"""Pictures that have local features: an index of them, its match graph, and how both scale."""

import csv
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from gpucomp import Index
from gpucomp.backends.threads import ordered_map
from gpucomp.bench.measure import Bench, Measurement
from gpucomp.io.images import write_image
from gpucomp.similarity import Options

_SIZE, _SHAPES = (384, 288), 400
_QUERIES = 20
_CROP, _VIEW = 1, 3


def cases(bench: Bench) -> Iterator[Measurement]:
    count = bench.pictures or bench.pick(20, 2000, 100_000)
    alone = bench.size == "tiny" and not bench.pictures
    tenth = {} if alone else {step.case: step.seconds for step in _steps(bench, count // 10)}
    for step in _steps(bench, count):
        peer = f"the same of {count // 10:,}, times ten" if tenth else None
        peer_seconds = 10 * tenth[step.case] if tenth else None
        case = f"{step.case}, {count:,} pictures"
        yield replace(step, case=case, peer=peer, peer_seconds=peer_seconds)


def _steps(bench: Bench, count: int) -> Iterator[Measurement]:
    """Whole commands, but for the query."""
    (folder := bench.folder / f"photographs-{count}").mkdir()
    index, table = folder.with_suffix(".index"), folder.with_suffix(".csv")

    def draw(numbers: range) -> None:
        def write(number: int) -> None:
            write_image(folder / f"{number // 1000}/{number}.jpg", _picture(number))

        list(ordered_map(write, numbers, bench.threads))

    def add(case: str) -> Measurement:
        process = bench.command("index", "add", index, folder)
        return Measurement(case, process.seconds, note=process.note)

    def run(command: str, case: str) -> Measurement:
        process = bench.command(command, index, "-o", table)
        note = "; ".join(filter(None, [process.note, _accuracy(table, count)]))
        return Measurement(command + case, process.seconds, note=note)

    draw(range(count))
    yield add("index add")
    yield run("duplicates", ", which builds the match graph")
    yield run("duplicates", " again")
    yield from (run(command, ", from the match graph") for command in ("neighbors", "cluster"))
    draw(range(count, count + count // 100 + 1))
    yield add("index add of 1% more")
    yield run("duplicates", " after that")
    opened = Index.with_options(index, Options(resources=bench.resources))
    numbers = np.linspace(0, count - 1, bench.pick(2, _QUERIES, _QUERIES)).astype(int)
    queries = [np.ascontiguousarray(_picture(number)[20:, 30:]) for number in numbers.tolist()]
    seconds = bench.seconds(lambda: [opened.search([query]) for query in queries], 2)
    yield Measurement("one query of an open index", seconds / len(queries))


def _accuracy(table: Path, count: int) -> str:
    """What a table's groups, clusters or verified matches join, among `count` of the pictures."""
    groups: dict[str, list[str]] = defaultdict(list)
    with table.open(encoding="utf-8") as file:
        for line, row in enumerate(csv.DictReader(file)):
            if "item" in row:
                groups[row.get("group") or row["cluster"]].append(row["item"])
            elif row["verified"] == "1":
                groups[str(line)] += row["query"], row["match"]
    numbers = (sorted(int(Path(name).stem) for name in names) for names in groups.values())
    pairs = {pair for own in numbers for pair in pairwise(own) if pair[1] < count}
    kinds = Counter(second % 10 if second == first + 1 else None for first, second in pairs)
    crops, views = (kinds[kind] / max(1, len(range(kind, count, 10))) for kind in (_CROP, _VIEW))
    wrong = len(pairs) - kinds[_CROP] - kinds[_VIEW]
    return f"joins {crops:.1%} of the crops, {views:.1%} of the slanted views and {wrong} others"


def _picture(number: int) -> np.ndarray:
    """Of every ten, one is a cropped copy of the one before, and one is a slanted view of it."""
    if number % 10 == _CROP:
        return np.ascontiguousarray(_picture(number - 1)[24:-24, 40:])
    if number % 10 == _VIEW:
        slant = np.array([[1.1, 0.15, -30], [-0.08, 1.15, -5], [2e-4, 3e-4, 1]])
        return cv2.warpPerspective(_picture(number - 1), slant, _SIZE)
    # The dead leaves model: shapes that hide one another have the statistics of photographs.
    rng, pixels = np.random.default_rng(number), np.full((*_SIZE[::-1], 3), 128, np.uint8)
    radii = np.sort(np.minimum(5 / np.sqrt(rng.random(_SHAPES)), 120))[::-1, None, None]
    corners = rng.random((_SHAPES, 1, 2)) * _SIZE + radii * rng.normal(size=(_SHAPES, 5, 2))
    colours = rng.integers(0, 180, (_SHAPES, 1)) + rng.integers(
        0, rng.integers(1, 76, 3), (_SHAPES, 3)
    )
    for outline, colour in zip(corners.astype(np.int32), colours.tolist(), strict=True):
        cv2.fillPoly(pixels, [outline], colour)
    return cv2.GaussianBlur(pixels, (3, 3), rng.uniform(0.4, 1))
