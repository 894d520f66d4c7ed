"""Pictures that have local features: an index of them, its match graph, and how both scale."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np

from gpucomp import Index
from gpucomp.backends.threads import ordered_map
from gpucomp.bench.measure import Bench, Measurement, Process
from gpucomp.io.images import write_image
from gpucomp.similarity import Options

_SIZE, _SHAPES = (384, 288), 400
_QUERIES = 20


def cases(bench: Bench) -> Iterator[Measurement]:
    count = bench.pictures or bench.pick(20, 2000, 100_000)
    tenth = {} if bench.size == "tiny" and not bench.pictures else dict(_steps(bench, count // 10))
    for step, process in _steps(bench, count):
        peer = f"the same of {count // 10:,}, times ten" if tenth else None
        peer_seconds = 10 * tenth[step].seconds if tenth else None
        case = f"{step}, {count:,} pictures"
        yield Measurement(case, process.seconds, peer, peer_seconds, note=process.note)


def _steps(bench: Bench, count: int) -> Iterator[tuple[str, Process]]:
    """Whole commands, but for the query."""
    (folder := bench.folder / f"photographs-{count}").mkdir()
    index, table = folder.with_suffix(".index"), folder.with_suffix(".csv")
    run = partial(bench.command, "duplicates", index, "-o", table)

    def draw(numbers: range) -> None:
        def write(number: int) -> None:
            write_image(folder / f"{number // 1000}/{number}.jpg", _picture(number))

        list(ordered_map(write, numbers, bench.threads))

    draw(range(count))
    yield "index add", bench.command("index", "add", index, folder)
    yield "duplicates, which builds the match graph", run()
    yield "duplicates again", run()
    for command in ("neighbors", "cluster"):
        yield f"{command}, from the match graph", bench.command(command, index, "-o", table)
    draw(range(count, count + count // 100 + 1))
    yield "index add of 1% more", bench.command("index", "add", index, folder)
    yield "duplicates after that", run()
    opened = Index.with_options(index, Options(resources=bench.resources))
    numbers = np.linspace(0, count - 1, bench.pick(2, _QUERIES, _QUERIES)).astype(int)
    queries = [np.ascontiguousarray(_picture(number)[20:, 30:]) for number in numbers.tolist()]
    seconds = bench.seconds(lambda: [opened.search([query]) for query in queries], 2)
    yield "one query of an open index", Process(seconds / len(queries), None)


def _picture(number: int) -> np.ndarray:
    """Of every ten, one is a cropped copy of the one before, and one is a slanted view of it."""
    if number % 10 == 1:
        return np.ascontiguousarray(_picture(number - 1)[24:-24, 40:])
    if number % 10 == 3:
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
