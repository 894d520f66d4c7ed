"""Segmentation beside scikit-image's features and forest, and on a GPU beside plain CuPy."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpucomp.backends.texture import NARROW, WIDE
from gpucomp.bench.measure import Bench, Measurement
from gpucomp.geo.boxes import Box, grid
from gpucomp.geo.labels.labelling import Labelling, labelled
from gpucomp.geo.rasters import Raster
from gpucomp.io.files import is_installed
from gpucomp.io.samples import SCENES, photograph
from gpucomp.texture.inference import segmentation
from gpucomp.texture.inference.tiling import Labeller
from gpucomp.texture.mosaics import mosaic
from gpucomp.texture.recognition.model import TextureModel, TextureOptions
from gpucomp.texture.recognition.recognizers import PooledRecognizer
from gpucomp.texture.training import learning

_CLASSES = SCENES[:4]
_FOREST_SAMPLES = 20_000
_MOMENT_FLOPS = 60  # For a pixel.


class _Peer(NamedTuple):
    """`run` segments a sample of so many pixels."""

    name: str
    run: Callable[[], object]
    pixels: int


def cases(bench: Bench) -> Iterator[Measurement]:
    scene, truth = mosaic([photograph(name) for name in _CLASSES], bench.pick(256, 1024, 1024), 24)
    data = labelled(scene, truth, Labelling(_CLASSES))
    model = learning.learn(data, TextureOptions(), bench.resources).model
    if bench.on_gpu:
        side = bench.pick(300, 16_384, 32_768)
        peer = _plain(bench, model, _repeated(scene, bench.pick(256, 3072, 3072)))
    else:
        side, peer = bench.pick(300, 6144, 10_000), _forest(bench, scene, truth)

    def measured(case: str, side: int, run: Callable[[], object]) -> Measurement:
        area, (seconds, sample) = side * side, bench.race(run, peer.run, repeats=2)
        size = f"{case}, {side:,} × {side:,} RGB, {len(_CLASSES)} classes"
        scaled = sample * area / peer.pixels
        note = f"{area / seconds / 1e6:.1f} megapixels a second"
        return Measurement(size, seconds, peer.name, scaled, _flops(model) * area, 4 * area, note)

    predict = partial(segmentation.predict, Labeller(model), Raster.of(_repeated(scene, side)))
    yield measured("segment an array", side, lambda: predict(bench.resources))
    # On a GPU, decoding would set the pace.
    if bench.on_gpu or not all(map(is_installed, ("rasterio", "zstandard"))):
        return
    side, paths = bench.pick(300, 8192, 20_000), [bench.folder / n for n in ("model", "scene.tif")]
    model.save(paths[0])
    write_geotiff(paths[1], scene, side)
    words = "texture", "segment", *paths, "-o", bench.folder / "labels.tif", "--memory", "1GB"
    runs = []
    case = "texture segment --memory 1GB, whole process, a deflated GeoTIFF"
    found = measured(case, side, lambda: runs.append(bench.command(*words)))
    yield replace(found, note=", ".join(filter(None, [found.note, runs[-1].note])))


def _repeated(scene: np.ndarray, side: int) -> np.ndarray:
    copies = -(-side // len(scene))
    return np.tile(scene, (copies, copies, 1))[:side, :side]


def _flops(model: TextureModel) -> float:
    """For one pixel, without the halo."""
    count, guides = len(model.labels), model.radiometry.bands + 2
    first = sum(n / 4**level for level, n in enumerate(model.widths)) + 2 * count / 3
    network = 2 * (first * WIDE + WIDE * NARROW + NARROW * count) + 6 * WIDE
    smoothing = 8 * (3 * guides + 2 * count + 3) * len(model.smoothing)
    return (len(model.networks) * network + smoothing) / 16 + _MOMENT_FLOPS * 4 / 3


def _forest(bench: Bench, scene: np.ndarray, truth: np.ndarray) -> _Peer:
    """scikit-image's trainable segmentation. Like gpucomp, it classifies one pixel in 16."""
    from skimage.feature import multiscale_basic_features
    from sklearn.ensemble import RandomForestClassifier

    def described() -> np.ndarray:
        planes = multiscale_basic_features(
            scene, sigma_min=1, sigma_max=16, channel_axis=-1, workers=bench.threads
        )
        return planes[2::4, 2::4].reshape(-1, planes.shape[2])

    rows, labels = described(), truth[2::4, 2::4].ravel()
    drawn = np.random.default_rng(0).choice(len(rows), bench.pick(500, 5000, _FOREST_SAMPLES))
    forest = RandomForestClassifier(50, max_depth=10, n_jobs=bench.threads, random_state=0)
    forest.fit(rows[drawn], labels[drawn])
    name = "scikit-image's features and forest, scaled from a sample"
    return _Peer(name, lambda: forest.predict(described()), truth.size)


def _plain(bench: Bench, model: TextureModel, scene: np.ndarray) -> _Peer:
    """One tile through the primitives' plain forms, with its transfers."""
    backend = copy.copy(bench.backend)
    backend.use = lambda family: family(backend)  # type: ignore[method-assign]
    plain = PooledRecognizer(model, backend)
    patch = Raster.of(scene).read(Box.whole(scene.shape))
    return _Peer(
        "plain CuPy, scaled from a sample",
        lambda: bench.backend.download(plain.labels(model.radiometry.tile(patch))[0]),
        patch.pixels[0].size,
    )


def write_geotiff(path: Path, scene: np.ndarray, side: int) -> None:
    import rasterio

    bands, place = np.moveaxis(scene, 2, 0), rasterio.Affine(0.2, 0, 500_000, 0, -0.2, 5_500_000)
    layout = {
        "tiled": True,
        "compress": "deflate",
        "zlevel": 1,
        "predictor": 2,
        "num_threads": "all_cpus",
    }
    with rasterio.open(
        path, "w", "GTiff", side, side, 3, "EPSG:32633", place, "uint8", **layout
    ) as file:
        for box in grid((side, side), *scene.shape[:2]):
            file.write(bands[:, : box.shape[0], : box.shape[1]], window=box.window)
