"""The rate that the host allows a device whose own work takes no time. It needs no GPU.

One thread feeds a GPU while the others read and write files. However fast the card, a job takes at
least that thread's own seconds, and at least all the host's seconds divided by its cores.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from PIL import Image

from gpucomp import TextureSegmenter, similarity
from gpucomp.backends.instant import Instant
from gpucomp.backends.threads import blas_threads
from gpucomp.bench.measure import Bench, Measurement
from gpucomp.bench.texture import write_geotiff
from gpucomp.execution import Resources
from gpucomp.io.files import is_installed
from gpucomp.io.samples import SCENES, crops, photograph
from gpucomp.texture.mosaics import mosaic

_CORES = 16  # Those of a usual host of one GPU.
_PHOTOGRAPH = 640, 480


def cases(bench: Bench) -> Iterator[Measurement]:
    yield _neighbors(bench)
    if is_installed("rasterio"):
        yield _segment(bench)


def _neighbors(bench: Bench) -> Measurement:
    count, folder = bench.pick(20, 1000, 4000), bench.folder / "photographs"
    folder.mkdir()
    for number, crop in enumerate(crops(count, 128)[0]):
        Image.fromarray(crop).resize(_PHOTOGRAPH).save(folder / f"{number}.jpg", quality=90)

    def run(resources: Resources) -> None:
        options = similarity.Options(resources=resources)
        similarity.neighbors(folder, 10, options, bench.folder / "neighbors.csv")

    case = "neighbors of {:,} JPEG files of {} × {}".format(count, *_PHOTOGRAPH)
    return _measured(bench, case, run, count, "images")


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
            host = time.process_time() - before[0] - device.device_seconds
            feeding = time.thread_time() - before[1] - device.device_seconds
    rate = amount / max(feeding, host / _CORES)
    note = (
        f"the feeding thread has {feeding / host:.1%} of them; "
        f"{_CORES} such cores would allow {rate:,.0f} {unit} a second"
    )
    return Measurement(f"{case}, the host's CPU seconds", host, note=note)
