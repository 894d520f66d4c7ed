"""Cells of fewer than four pixels."""

import numpy as np
import pytest

from gpucomp import InputError, TextureSegmenter
from gpucomp.geo.boxes import Box
from gpucomp.geo.labels.labelling import Labelling, labelled
from gpucomp.geo.rasters import Raster
from gpucomp.geo.views import View
from gpucomp.texture.recognition.model import TextureOptions
from gpucomp.texture.training import cell_size
from tests.texture.scenes import frame, grid, read, write

rasterio, shapely = map(pytest.importorskip, ["rasterio", "shapely"])


def roads(height, width, seed=0, wide=1):
    """Fields, with roads that are `wide` pixels across."""
    rng, (y, x) = np.random.default_rng(seed), np.indices((height, width))
    truth = 1 + (((y + seed) % 19 < wide) | ((x + 2 * seed) % 23 < wide))
    colours = np.array([(0, 0, 0), (70, 110, 60), (150, 140, 130)])[truth]
    return (colours + rng.normal(0, 5, colours.shape)).astype(np.uint8), truth.astype(np.uint8)


def of_metres(size):
    return grid() @ rasterio.Affine.scale(2 * size)


def test_roads_of_one_pixel_are_kept_in_any_tiles(tmp_path):
    image, truth = roads(64, 64)
    learnt = TextureSegmenter().fit(
        write(tmp_path / "a.tif", image, transform=of_metres(30)), truth
    )
    learnt.save(tmp_path / "m")
    image, truth = roads(70, 300, seed=3)
    path = write(tmp_path / "b.tif", image, transform=of_metres(30))
    labels = learnt.predict(path)
    assert (labels[truth == 2] == 2).mean() > 0.95
    assert (labels[truth == 1] == 1).mean() > 0.98
    TextureSegmenter.load(tmp_path / "m", memory="1MB").segment(path, tmp_path / "out.tif")
    np.testing.assert_array_equal(read(tmp_path / "out.tif")[0], labels)


@pytest.mark.parametrize(
    ("metres", "wide", "options", "cell"),
    [(0.2, 1, {}, 4), (2.5, 1, {}, 4), (5, 9, {}, 2), (10, 9, {}, 1), (10, 9, {"cell": 4}, 4),
     (10, 1, {"recognizer": "paper"}, 4), (None, 1, {}, 1), (None, 3, {}, 2), (None, 6, {}, 4)],
)  # fmt: skip
def test_the_cell_suits_the_pixels_or_else_the_labels(tmp_path, metres, wide, options, cell):
    image, truth = roads(64, 64, wide=wide)
    source = write(tmp_path / "a.tif", image, transform=of_metres(metres)) if metres else image
    data = labelled(source, truth, Labelling())
    assert cell_size.choose(data, TextureOptions(**options)) == cell


def test_a_point_and_the_least_class_shrink_with_the_cell(tmp_path):
    image, truth = roads(64, 64)
    points = frame([shapely.Point(10.5, 10.5), shapely.Point(40.5, 40.5)], label=["a", "b"])
    data = labelled(write(tmp_path / "a.tif", image), points, Labelling())
    for cell, pixels in (4, 137), (2, 37), (1, 9):
        with data.sized(cell).pairs[0][1].opened() as labels:
            assert (labels(Box.whole((64, 64)), 1) == 1).sum() == pixels
    mask = truth * (truth == 1)
    mask[0, :4] = 2
    with pytest.raises(InputError, match="only about 4 pixels in the labels, and learning needs 5"):
        TextureSegmenter(cell=1).fit(image, mask)


@pytest.mark.parametrize("resampling", [(1, 1), (1.5, 0.7)])
def test_a_view_repeats_its_pixels(resampling):
    image = roads(40, 50)[0]
    raster = Raster.of(np.ma.masked_greater(image, 158))
    once, repeated = (View.alone(raster, resampling, times) for times in (1, 4))
    with once.reader() as read_once, repeated.reader() as read_repeated:
        expected, box = read_once(Box.whole(once.shape)).repeated(4), Box(3, 6, 90, 101)
        for found, whole in zip(read_repeated(box), expected.crop(*box.slices), strict=True):
            np.testing.assert_array_equal(found, whole)
