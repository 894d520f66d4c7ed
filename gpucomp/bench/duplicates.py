"""`duplicates` as a whole process, beside merely decoding the files and beside the PDQ hash."""

import csv
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from gpucomp.backends.threads import ordered_map
from gpucomp.bench.measure import Bench, Measurement
from gpucomp.io.files import is_installed
from gpucomp.io.samples import SCENES, captioned, photograph, screenshot

EDITS: list[Callable[[Image.Image], Image.Image]] = [
    lambda image: image.reduce(2),
    lambda image: image,
    lambda image: image.crop((60, 30, 330, 220)),
    lambda image: image.rotate(7, Image.Resampling.BICUBIC).crop((38, 25, 346, 231)),
    lambda image: image.resize((256, 256)),
    lambda image: ImageEnhance.Contrast(image).enhance(0.6),
    lambda image: captioned(image, "A CAPTION"),
    ImageOps.mirror,
    screenshot,
]


def cases(bench: Bench) -> Iterator[Measurement]:
    yield _camera(bench)
    yield _copies(bench)


def mosaics(count: int, width: int, height: int, side: int) -> Iterator[Image.Image]:
    """Pictures tiled with turned squares of photographs, so that none is a copy of another."""
    sources, rng = [photograph(name) for name in SCENES[:6]], np.random.default_rng(0)
    for _ in range(count):
        pixels = np.empty((height, width, 3), np.uint8)
        for row, column in np.ndindex(height // side, width // side):
            source = sources[rng.integers(len(sources))]
            top, left = (rng.integers(extent - side + 1) for extent in source.shape[:2])
            square = np.rot90(source[top : top + side, left : left + side], int(rng.integers(4)))
            pixels[row * side :, column * side :][:side, :side] = square
        yield Image.fromarray(pixels)


def _camera(bench: Bench) -> Measurement:
    count, side = bench.pick(2, 40, 300), bench.pick(20, 228, 228)
    (folder := bench.folder / "camera").mkdir()
    files = [folder / f"{number}.jpg" for number in range(count)]
    for file, image in zip(files, mosaics(count, 16 * side, 12 * side, side), strict=True):
        image.save(file, quality=88, subsampling="4:2:2")

    def decode(file: Path) -> None:
        with Image.open(file) as image:
            image.load()

    seconds, peer_seconds = bench.race(
        lambda: bench.command("duplicates", folder),
        lambda: list(ordered_map(decode, files, bench.threads)),
        repeats=2,
    )
    size = sum(file.stat().st_size for file in files) / count
    case = f"duplicates, whole process, {count} JPEGs of {192 * side**2 / 1e6:.0f} megapixels"
    peer = "Pillow only decoding them, on all cores"
    return Measurement(case, seconds, peer, peer_seconds, note=f"{size / 1e6:.1f} MB a file")


def _lay_out(folder: Path, count: int) -> None:
    """`count` originals, a copy of each under its name, and a quarter as many strangers."""
    for part in ("originals", "copies", "strangers"):
        (folder / part).mkdir(parents=True)
    for number, image in enumerate(mosaics(count + count // 4, 384, 256, 64)):
        if number < count:
            image.save(folder / f"originals/{number}.jpg")
        part = "copies" if number < count else "strangers"
        EDITS[number % len(EDITS)](image).save(folder / f"{part}/{number}.jpg", quality=85)


def _copies(bench: Bench) -> Measurement:
    _lay_out(folder := bench.folder / "copies", count := bench.pick(4, 200, 750))
    files, table = sorted(folder.rglob("*.jpg")), bench.folder / "groups.csv"
    items, against = (folder / "copies", folder / "strangers"), folder / "originals"
    ours, theirs = [], []
    for _ in range(bench.pick(1, 2, 2)):
        start = sum(os.times()[2:4])
        wall = bench.command("duplicates", *items, "--against", against, "-o", table).seconds
        ours.append(sum(os.times()[2:4]) - start or wall)  # Windows does not time children.
        theirs += [_pdq_seconds(files)] if is_installed("pdqhash") else []
    with table.open(encoding="utf-8") as file:
        rows = [(row["group"], Path(row["item"]).name) for row in csv.DictReader(file)]
    right = len(rows) - len(set(rows))  # An original and its copy have one name.
    wrong = len(rows) - len({group for group, _ in rows}) - right
    return Measurement(
        f"duplicates against a reference, CPU time of the whole process, {len(files):,} files",
        min(ours),
        "PDQ only hashing them, in 8 orientations" if theirs else None,
        min(theirs, default=None),
        note=f"{right / count:.1%} of the copies found, and {wrong} files grouped wrongly",
    )


def _pdq_seconds(files: list[Path]) -> float:
    import pdqhash

    start = time.process_time()
    for file in files:
        with Image.open(file) as image:
            pdqhash.compute_dihedral(np.asarray(image.convert("RGB")))
    return time.process_time() - start
