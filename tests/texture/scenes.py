"""Synthetic scenes, and files of them."""

import json
import warnings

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
