"""Synthetic scenes, and files of them."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import distance_transform_edt, gaussian_filter

from gpucomp.texture.mosaics import mosaic
from gpucomp.texture.training.settings import TrainingSettings

BRIEF = TrainingSettings(steps=200, folds=2, sample_share=0.17)
NAMES = ("furrows", "trees", "sand")
COLOURS = {"furrows": "#ff0000", "trees": "#00c800", "sand": "#2040ff"}
PALETTE = np.array([(9, 9, 9), (255, 0, 0), (0, 200, 0), (32, 64, 255)], np.uint8)


def textures(side, seed=0):
    """Three RGB textures of one mean colour, so that only texture tells them apart."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:side, :side]
    furrows = 40 * np.sin((x + y) / 1.3) + rng.normal(0, 4, x.shape)
    trees = 250 * gaussian_filter(rng.normal(size=x.shape), 2)
    greys = furrows, trees, rng.normal(0, 12, x.shape)
    tint = np.array([130, 125, 110])
    return [np.clip(grey[..., None] + tint, 1, 254).astype(np.uint8) for grey in greys]


def scene(side=192, seed=0, pieces=6):
    return mosaic(textures(side, seed), side, pieces, seed)


def grid(left=500_000, top=5_500_000):
    return pytest.importorskip("rasterio").Affine(0.5, 0, left, 0, -0.5, top)


def write(path, image, driver="GTiff", mask=None, colormap=None, **options):
    """An array of (height, width[, bands]) as a raster, on a UTM grid unless told otherwise."""
    rasterio = pytest.importorskip("rasterio")
    bands = np.moveaxis(np.atleast_3d(image), 2, 0)
    options = {"crs": "EPSG:32633", "transform": grid(), **options}
    size = {"count": len(bands), "height": image.shape[0], "width": image.shape[1]}
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.open(path, "w", driver, dtype=image.dtype, **size, **options) as file,
    ):
        file.write(bands)
        if mask is not None:
            file.write_mask(mask)
        if colormap is not None:
            file.write_colormap(1, colormap)
    return path


def read(path):
    rasterio = pytest.importorskip("rasterio")
    with warnings.catch_warnings(action="ignore"), rasterio.open(path) as file:
        return file.read()


def write_survey(folder):
    """A small ortho.tif, with its labels as mask.png and classes.json, and as areas."""
    image = np.hstack(textures(64))
    write(folder / "ortho.tif", image)
    Image.fromarray(PALETTE[1:].repeat(64, axis=0)[None].repeat(64, axis=0)).save(
        folder / "mask.png"
    )
    (folder / "classes.json").write_text(json.dumps(COLOURS))
    corners = np.array([(4, -4), (28, -4), (28, -28), (4, -28), (4, -4)]) + np.array(
        [grid().c, grid().f]
    )
    rings = [[(corners + np.array([32 * at, 0])).tolist()] for at in range(len(NAMES))]
    features = [
        {
            "type": "Feature",
            "properties": {"class": name},
            "geometry": {"type": "Polygon", "coordinates": ring},
        }
        for name, ring in zip(NAMES, rings, strict=True)
    ]
    (folder / "areas.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    shapely = pytest.importorskip("shapely")
    boxes = [shapely.box(64 * at + 8, 8, 64 * at + 56, 56) for at in range(len(NAMES))]
    frame(boxes, **{"class": NAMES}).to_file(folder / "areas.gpkg")
    frame([shapely.box(0, 0, 150, 50)]).to_file(folder / "district.gpkg")
    spots = [shapely.Point(x, 30) for x in range(16, 192, 32)]
    frame(spots, **{"class": np.repeat(NAMES, 2)}).to_file(folder / "checked.gpkg")
    for date, pixels in ("2023", image), ("2024", image[::-1]):
        (folder / date).mkdir()
        for at, band in enumerate(np.moveaxis(pixels, 2, 0)):
            write(folder / date / f"T33UXQ_{date}0506_B0{at + 2}.tif", band)
    write(folder / "clouds.tif", np.tri(64, 192, -60, np.uint8))
    frame(boxes, **{"class": ["changed", "same", "same"]}).to_file(folder / "changes.gpkg")


def frame(shapes, **columns):
    """Shapes in pixels, as a GeoDataFrame on the map of `write`."""
    shapely, geopandas = map(pytest.importorskip, ["shapely", "geopandas"])
    placed = shapely.transform(shapes, lambda xy: xy * (0.5, -0.5) + (grid().c, grid().f))
    return geopandas.GeoDataFrame({**columns, "geometry": placed}, crs="EPSG:32633")


def discs(truth, count=4, radius=9, seed=0):
    """A mask of `count` small discs well inside each class of `truth`."""
    rng, mask, (y, x) = np.random.default_rng(seed), np.zeros_like(truth), np.indices(truth.shape)
    for number in np.unique(truth).repeat(count):
        room = distance_transform_edt(np.pad((truth == number) & (mask == 0), 1))[1:-1, 1:-1]
        row, column = rng.choice(np.argwhere(room > radius + 8))
        mask[np.hypot(y - row, x - column) <= radius] = number
    return mask


TINTS = np.array([(0, 0, 0), (45, -5, -45), (-60, -15, -55), (50, 45, 20)])


def coloured(side, seed):
    image, truth = scene(side, seed, pieces=9)
    return np.clip(image // 2 + 50 + TINTS[truth], 1, 254).astype(np.uint8), truth


def small(segmenter, **options):
    copy = replace(segmenter, **{"memory": "1MB", **options})
    copy.model_ = segmenter.model_
    return copy


def tag(path, scale, offset):
    with pytest.importorskip("rasterio").open(path, "r+") as file:
        file.scales, file.offsets = [scale] * file.count, [offset] * file.count
    return path


def with_lake(image, lake):
    """With smooth dark blue water where `lake` is true."""
    ripples = np.random.default_rng(0).integers(2, size=(*lake.shape, 1))
    return np.where(lake[..., None], np.array([20, 45, 90]) + ripples, image).astype(np.uint8)
