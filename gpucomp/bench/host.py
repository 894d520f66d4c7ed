"""The rate that the host allows a device whose own work takes no time. It needs no GPU.

One thread feeds a GPU while the others read and write files. However fast the card, a job takes at
least that thread's own seconds, and at least all the host's seconds divided by its cores. Where
`FEEDERS` threads share a step, one's share of it is added to the feeding thread's seconds.
"""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from PIL import Image

from gpucomp import Index, TextureSegmenter, duplicates, similarity
from gpucomp.backends.instant import Instant
from gpucomp.backends.threads import blas_threads
from gpucomp.bench.duplicates import EDITS, mosaics
from gpucomp.bench.measure import Bench, Measurement
from gpucomp.bench.texture import write_geotiff
from gpucomp.execution import Resources
from gpucomp.execution.runtime import FEEDERS
from gpucomp.io.files import is_installed
from gpucomp.io.samples import SCENES, photograph
from gpucomp.similarity import Options
from gpucomp.texture.mosaics import mosaic

_CORES = 16  # Those of a usual host of one GPU.
_PHOTOGRAPH, _SQUARE = (640, 480), 40
_COPY_EVERY = 10


def cases(bench: Bench) -> Iterator[Measurement]:
    yield from _photographs(bench)
    if is_installed("rasterio"):
        yield _segment(bench)


def _photographs(bench: Bench) -> Iterator[Measurement]:
    """The commands that read a whole folder. Copies are then compared in full, by the host."""
    count, folder = bench.pick(12, 500, 4000), bench.folder / "host-photographs"
    folder.mkdir()
    files, indexes = [folder / f"{number}.jpg" for number in range(count)], itertools.count()
    for file, image in zip(files, mosaics(count, *_PHOTOGRAPH, _SQUARE), strict=True):
        image.save(file, quality=90)

    def index_add(resources: Resources) -> None:
        path = bench.folder / f"host-{next(indexes)}.index"
        Index.with_options(path, Options(resources=resources)).add(folder)

    def neighbors(resources: Resources) -> None:
        similarity.neighbors(folder, 10, Options(resources=resources), bench.folder / "host.csv")

    def copies(resources: Resources) -> None:
        duplicates(folder, **resources.keywords())

    def beside_decoding(job: str, run: Callable[[Resources], None]) -> Measurement:
        case = "{}, {:,} JPEGs of {} × {}".format(job, count, *_PHOTOGRAPH)
        found, start = _measured(bench, case, run, count, "images"), time.process_time()
        for file in files:
            with Image.open(file) as image:
                image.load()
        seconds = time.process_time() - start
        note = f"{found.seconds / seconds:.1f} times decoding; {found.note}"
        return replace(found, peer="Pillow only decoding them", peer_seconds=seconds, note=note)

    yield beside_decoding("index add", index_add)
    yield beside_decoding("neighbors", neighbors)
    yield beside_decoding("duplicates", copies)
    for number, at in enumerate(range(1, count, _COPY_EVERY)):
        with Image.open(files[at - 1]) as image:
            EDITS[number % len(EDITS)](image).resize(_PHOTOGRAPH).save(files[at], quality=85)
    yield beside_decoding(f"duplicates with a copy in {_COPY_EVERY}", copies)


def _segment(bench: Bench) -> Measurement:
    scene, truth = mosaic(
        [photograph(name) for name in SCENES[:4]], bench.pick(256, 1024, 1024), 24
    )
    side, survey = bench.pick(300, 6144, 12_288), bench.folder / "survey.tif"
    segmenter = TextureSegmenter(classes=SCENES[:4], device="cpu").fit(scene, truth)
    write_geotiff(survey, scene, side)

    def run(resources: Resources) -> None:
        segmenter.set_params(**resources.keywords()).segment(
            survey, bench.folder / "survey-labels.tif"
        )

    case = f"texture segment of a deflated GeoTIFF of {side:,} × {side:,}"
    return _measured(bench, case, run, side * side / 1e6, "megapixels")


def _measured(
    bench: Bench, case: str, run: Callable[[Resources], None], amount: float, unit: str
) -> Measurement:
    """The CPU seconds of the last run. The first has loaded the libraries and the kernels."""
    for _ in range(bench.pick(1, 2, 2)):
        device = Instant()
        with blas_threads(1):  # So that the device's work is all on the feeding thread's clock.
            before = time.process_time(), time.thread_time()
            run(replace(bench.resources, device=device, client=None))
            host = time.process_time() - before[0] - sum(device.device_seconds.values())
            main = threading.current_thread()
            clocks = device.thread_seconds | {main: time.thread_time() - before[1]}
    own = {thread: seconds - device.device_seconds[thread] for thread, seconds in clocks.items()}
    feeding = own.pop(main) + sum(own.values()) / FEEDERS
    rate = amount / max(feeding, host / _CORES)
    note = (
        f"the feeding thread has {feeding / host:.1%} of them; "
        f"{_CORES} such cores would allow {rate:,.0f} {unit} a second"
    )
    return Measurement(f"{case}, the host's CPU seconds", host, note=note)
